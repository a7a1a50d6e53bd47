//! Starting, stopping, resetting, taking differences and grouping.

use std::thread;
use std::time::{Duration, Instant};

use pmuon::{Cause, Counters, Follow, Status, Target};
use pmuon_testkit::{Script, Watched, require};

use crate::support::{Known, WRITES, exact, missing, nap, repeated, spawn_paused, value_of, work, work_here};

/// Does 1, 2, 4 and so on units between its `wait`s, so that a sum tells which were counted.
fn doubling() -> Script {
    Script::new(format!("wait wait {}", [1, 2, 4, 8, 16].map(|units| work(units) + " wait ").concat()))
}

/// Calls `test` with counters on [`doubling`] and a way to advance it, whether or not they are inherited.
fn on_doubling(stopped: bool, test: impl Fn(&Known, &mut Counters, &mut dyn FnMut())) {
    let script = doubling();
    let known = Known::new(script.breakpoint());
    for follow in [Follow::Nothing, Follow::Children] {
        let mut running = script.start();
        running.advance();
        let builder = if stopped { known.builder().stopped() } else { known.builder() };
        let mut counters = builder.follow(follow).open(Target::Process(running.pid())).unwrap();
        test(&known, &mut counters, &mut || running.advance());
    }
}

#[test]
fn only_the_work_between_start_and_stop_is_counted() {
    require!(Counting);
    on_doubling(true, |known, counters, advance| {
        advance();
        let before = counters.read().unwrap().row("page-faults").unwrap();
        assert_eq!(missing(before, Status::NotScheduled), Cause::NeverStarted);
        counters.start().unwrap();
        advance();
        counters.stop().unwrap();
        advance();
        counters.stop().unwrap();
        known.assert(counters.read().unwrap(), 2);
        counters.start().unwrap();
        advance();
        counters.start().unwrap();
        advance();
        known.assert(counters.read().unwrap(), 2 + 8 + 16);
    });
}

#[test]
fn reset_starts_from_zero_whether_running_or_stopped() {
    require!(Counting);
    on_doubling(false, |known, counters, advance| {
        advance();
        counters.reset().unwrap();
        known.assert(counters.last_read(), 0);
        advance();
        known.assert(counters.read().unwrap(), 2);
        counters.stop().unwrap();
        counters.reset().unwrap();
        advance();
        known.assert(counters.read().unwrap(), 0);
        assert_eq!(counters.elapsed(), Duration::ZERO);
        counters.start().unwrap();
        advance();
        known.assert(counters.lap().unwrap(), 8);
    });
}

#[test]
fn laps_and_differences_leave_the_total_alone() {
    require!(Counting);
    on_doubling(false, |known, counters, advance| {
        advance();
        known.assert(counters.lap().unwrap(), 1);
        advance();
        let earlier = counters.read().unwrap().clone();
        advance();
        known.assert(counters.lap().unwrap(), 2 + 4);
        known.assert(counters.lap().unwrap(), 0);
        advance();
        known.assert(&counters.read().unwrap().since(&earlier), 4 + 8);
        known.assert(counters.last_read(), 15);
    });
}

#[test]
fn reset_forgets_what_exited_threads_added() {
    require!(Breakpoints);
    let script =
        Script::new(format!("wait threads 3 ( {} ) fork ( {0} ) wait threads 1 ( {0} ) wait", work(5)));
    let (known, mut running) = (Known::without_faults(script.breakpoint()), script.start());
    let mut counters = known.builder().open(Target::Process(running.pid())).unwrap();
    running.advance();
    known.assert(counters.read().unwrap(), 20);
    counters.reset().unwrap();
    assert!(running.finish().success());
    known.assert(counters.read().unwrap(), 5);
}

#[test]
fn a_stopped_command_is_counted_from_the_start_call() {
    require!(Breakpoints);
    let script = Script::new(format!("{} threads 1 ( hold {} ) wait fork ( {} )", work(1), work(2), work(4)));
    let known = Known::without_faults(script.breakpoint());
    let (mut counters, mut workload, running) = spawn_paused(&known.builder().stopped(), &script);
    counters.start().unwrap();
    drop(running);
    assert!(workload.wait().unwrap().status.success());
    known.assert(counters.read().unwrap(), 6);
}

#[test]
fn a_command_has_counts_as_soon_as_it_is_spawned() {
    require!(Counting);
    for _ in 0..50 {
        let (mut counters, mut workload) =
            Counters::builder("task-clock").spawn(Script::new("").command()).unwrap();
        let clock = value_of(counters.read().unwrap(), "task-clock");
        workload.wait().unwrap();
        // The first can be 0: `exec` closes the descriptor that `spawn` waits on before it starts the counters.
        let at_exit = value_of(counters.read().unwrap(), "task-clock");
        assert!(0 < at_exit && clock <= at_exit, "{clock} and then {at_exit}");
    }
}

#[test]
fn elapsed_time_leaves_out_the_pauses() {
    require!(Counting);
    let began = Instant::now();
    let mut counters = Counters::builder("task-clock").open(Target::ThisThread).unwrap();
    thread::sleep(Duration::from_millis(5));
    counters.stop().unwrap();
    let at_most = began.elapsed();
    nap(5);
    let (elapsed, counts) = (counters.elapsed(), counters.read().unwrap());
    assert!((Duration::from_millis(5)..=at_most).contains(&elapsed), "{elapsed:?}");
    assert!(u128::from(value_of(counts, "task-clock")) < elapsed.as_nanos());
}

#[test]
fn groups_pinned_and_exclusive_events_count_the_same() {
    require!(Breakpoints);
    let watched = Watched::default();
    let event = watched.breakpoint();
    for list in [
        format!("{{{event},task-clock,page-faults}}"),
        format!("{{task-clock,{event}}},{{page-faults,cpu-clock}}"),
        format!("{{page-faults,{event}}}:D,task-clock"),
        format!("{event}:D,task-clock:D"),
        format!("{{task-clock,{event}}}:e"),
        format!("task-clock:e,{event}:e"),
    ] {
        let counts = pmuon::measure(&list, || work_here(&watched, 10)).unwrap().1;
        let row = counts.rows().find(|row| row.name().starts_with(&event)).unwrap();
        assert_eq!(exact(row.count()), 10 * WRITES, "{list}");
        assert!(counts.rows().all(|row| row.count().status() == Status::Exact), "{counts}");
        let clock = counts.rows().find(|row| row.name().starts_with("task-clock")).unwrap();
        assert!(exact(clock.count()) > 0, "{list}");
    }
}

#[test]
fn a_row_in_the_same_case_is_found_first() {
    require!(Counting);
    let ((), counts) = pmuon::measure("faults:up,faults:uP", || ()).unwrap();
    let found = |name| counts.row(name).unwrap().name();
    assert_eq!(
        [found("faults:uP"), found("faults:up"), found("FAULTS:up")],
        ["faults:uP", "faults:up", "faults:up"]
    );
}

#[test]
fn the_members_of_a_group_are_read_at_one_moment() {
    require!(Counting);
    let running = Script::new("ready repeat 100000 ( touch 100 )").start();
    let mut counters = Counters::builder("{page-faults,task-clock,minor-faults}")
        .open(Target::Process(running.pid()))
        .unwrap();
    for _ in 0..20 {
        nap(1);
        let times: Vec<_> = counters.read().unwrap().rows().map(|row| row.count().enabled_ns()).collect();
        assert_eq!(times, [times[0]; 3]);
    }
}

#[test]
fn a_list_longer_than_any_one_group_is_counted_in_full() {
    require!(Counting);
    let mut running = Script::new("wait wait touch 33 wait").start();
    running.advance();
    let mut counters =
        Counters::builder(repeated("page-faults", 150)).open(Target::Thread(running.pid())).unwrap();
    running.advance();
    assert_eq!(counters.read().unwrap().rows().map(|row| exact(row.count())).collect::<Vec<_>>(), [33; 150]);
}
