//! Targets that start and end threads all the while.

use pmuon::{Counters, Target};
use pmuon_testkit::{Script, require};

use crate::support::{Known, nap, spawn_paused, work};

const ATTEMPTS: u32 = 20;

/// Runs `attempt` many times, with the tracepoint held open, as its last close is slow.
fn repeatedly(script: &Script, attempt: impl Fn(&Known)) {
    let known = Known::without_faults(script.breakpoint());
    let _held = known.builder().stopped().open(Target::ThisThread).unwrap();
    // A race that shows once in hundreds of attempts takes a longer run to find.
    (0..pmuon_testkit::attempts(ATTEMPTS, 1000)).for_each(|_| attempt(&known));
}

fn chains() -> Script {
    Script::new(format!("churn 4 ( {} ) wait wait", work(1)))
}

#[test]
fn threads_born_during_the_attach_are_counted_once() {
    require!(Breakpoints);
    let starter = format!("threads 1 ( repeat 25 ( threads 1 ( hold {} ) sleep 200 ) )", work(1));
    let script = Script::new(format!("{starter} {starter} ready wait wait"));
    repeatedly(&script, |known| {
        let mut running = script.start();
        let mut counters = known.builder().open(Target::Process(running.pid())).unwrap();
        running.await_ready();
        running.advance();
        known.assert(counters.read().unwrap(), 50);
    });
}

#[test]
fn chains_of_short_lived_threads_are_counted_once() {
    require!(Breakpoints);
    let script = chains();
    repeatedly(&script, |known| {
        let mut running = script.start();
        let mut counters = known.builder().open(Target::Process(running.pid())).unwrap();
        running.advance();
        known.assert(counters.read().unwrap(), 4);
    });
}

/// Leaves `counters` running, after switching them often.
fn flicker(counters: &mut Counters) {
    for _ in 0..10 {
        counters.stop().unwrap();
        nap(1);
        counters.start().unwrap();
        counters.read().unwrap();
    }
}

#[test]
fn start_and_stop_reach_threads_that_are_being_born() {
    require!(Breakpoints);
    let script = chains();
    repeatedly(&script, |known| {
        for units in [4, 0] {
            let (mut counters, mut workload, mut running) = spawn_paused(&known.builder(), &script);
            flicker(&mut counters);
            if units == 0 {
                counters.stop().unwrap();
            }
            running.advance();
            drop(running);
            assert!(workload.wait().unwrap().status.success());
            known.assert(counters.read().unwrap(), units);
        }
    });
}
