//! Samplers and overflows that are opened without end, or when something has run out.

use std::fs;

use pmuon::sample::SideBand;
use pmuon::{Error, Target};
use pmuon_testkit::{FreshPages, Script, attempts, in_own_process, moment, require};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::leaks::Holdings;
use crate::routes::*;
use crate::support::*;

type Open = Box<dyn Fn(Target) -> pmuon::Result<()>>;

/// Opens and closes a sampler, and an overflow by each route.
fn ways_to_open() -> Vec<Open> {
    let builder = fault_sampler().ring_bytes(4096).side_band(SideBand::SYMBOLS);
    let mut ways: Vec<Open> = vec![Box::new(move |target| builder.open(target)?.finish().map(drop))];
    for route in ROUTES {
        ways.push(Box::new(move |target| {
            route.try_listen(&faults().ring_bytes(4096).on(target), |_| {}).map(drop)
        }));
    }
    ways
}

fn resident_pages() -> u64 {
    fs::read_to_string("/proc/self/statm").unwrap().split(' ').nth(1).unwrap().parse().unwrap()
}

#[test]
fn descriptors_and_memory_stay_flat_over_many_opens() {
    require!(Counting);
    in_own_process(|| {
        let ways = ways_to_open();
        let open_each = |times| (0..times).flat_map(|_| &ways).try_for_each(|open| open(Target::ThisThread));
        open_each(20).unwrap();
        let (held, pages) = (Holdings::now(), resident_pages());
        open_each(attempts(50, 250_000)).unwrap();
        let grown = resident_pages().saturating_sub(pages) * page_size();
        assert_eq!(Holdings::now(), held);
        assert!(grown < 1 << 20, "{grown} bytes more");
    });
}

#[test]
fn at_any_limit_on_descriptors_the_error_says_so_and_nothing_stays_open() {
    require!(Counting);
    in_own_process(|| {
        let (held, original) = (Holdings::now(), getrlimit(Resource::Nofile));
        for (open, target) in ways_to_open()
            .iter()
            .flat_map(|open| [Target::ThisThread, Target::ThisProcess].map(|target| (open, target)))
        {
            let is_enough = |most: &u64| {
                setrlimit(Resource::Nofile, Rlimit { current: Some(*most), ..original }).unwrap();
                let outcome = open(target.clone());
                setrlimit(Resource::Nofile, original).unwrap();
                let is_clear = |error: &Error| {
                    ["descriptors", "Too many open files"].iter().any(|why| error.to_string().contains(why))
                };
                assert!(outcome.as_ref().err().is_none_or(is_clear), "{most}: {outcome:?}");
                assert_eq!(Holdings::now(), held, "{most}");
                outcome.is_ok()
            };
            assert!((0..original.current.unwrap()).find(is_enough) > Some(3));
        }
        let listener = Route::Signal.listen(&faults());
        FreshPages::new(10 * PERIOD).read(10 * PERIOD);
        assert!(listener.finish().len() >= 10);
    });
}

#[test]
fn a_target_that_execs_during_the_attach_is_sampled_once() {
    require!(Counting);
    for attempt in 0..attempts(4, 1000) {
        let pause = moment(attempt, std::time::Duration::from_millis(3)).as_micros();
        let after = Script::new(format!("{} wait pages 500", stay())).argv().join(" ");
        let mut target =
            Script::new(format!("threads 40 ( hold ) join ready sleep {pause} exec {after}")).start();
        let mut sampler = fault_sampler().period(1).open(Target::Process(target.pid())).unwrap();
        target.await_ready();
        assert!(target.finish().success());
        let faults = last_faults(&mut sampler);
        assert_eq!(faults.iter().filter(|fault| script_pages(500).contains(&fault.address)).count(), 500);
    }
}

#[test]
fn a_target_that_exits_during_the_attach_ends_the_sampling_or_is_named() {
    require!(Counting);
    for attempt in 0..attempts(4, 1000) {
        let pause = moment(attempt, std::time::Duration::from_millis(3)).as_micros();
        let target = Script::new(format!("threads 40 ( hold ) join ready sleep {pause} exit 0")).start();
        let follow = [pmuon::Follow::Children, pmuon::Follow::Nothing][attempt as usize % 2];
        let (builder, process) = (fault_sampler().follow(follow), Target::Process(target.pid()));
        let sampled = builder.open(process.clone()).and_then(|mut sampler| {
            while sampler.wait()?.is_some() {}
            Ok(sampler.totals())
        });
        let notified = faults().masked().on(process).open().and_then(|mut notifier| notifier.finish(|_| {}));
        for outcome in [sampled, notified] {
            let is_right =
                outcome.as_ref().map_or_else(|it| matches!(it, Error::NoSuchTask(_)), |it| it.is_complete());
            assert!(is_right, "{outcome:?}");
        }
    }
}
