//! Threads that end early, run on, or come in great numbers.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use pmuon::region::{self, Report, Thread};
use pmuon::{Count, Status};
use pmuon_testkit::{in_own_process, require, touch_pages};
use rustix::process::{Resource, Rlimit, setrlimit};

use super::{assert_rows, measured, warm_this_thread};
use crate::support::{assert_says, exact};

/// Waits until the thread is quite gone.
fn on_thread(name: &str, work: impl FnOnce() + Send) {
    let warmed = || {
        warm_this_thread();
        work();
    };
    thread::scope(|scope| {
        thread::Builder::new().name(name.into()).spawn_scoped(scope, warmed).unwrap().join().unwrap()
    });
}

fn named<'a>(report: &'a Report, name: &str) -> &'a Thread {
    report.threads.iter().find(|thread| thread.name == name).unwrap()
}

fn open_descriptors() -> usize {
    std::fs::read_dir("/proc/self/fd").unwrap().count()
}

#[test]
fn regions_are_kept_for_each_thread_and_summed() {
    require!(Counting);
    in_own_process(|| {
        let report = measured("page-faults", || {
            on_thread("tidy", || {
                pmuon::region!("job");
                touch_pages(5);
            });
            on_thread("hasty", || {
                region::begin("job");
                touch_pages(7);
            });
        });
        assert_rows(&named(&report, "tidy").regions, &[("job", 1, 5, 5)]);
        // The thread's own end may take faults too.
        let (hasty, both) = (&named(&report, "hasty").regions[0], &report.regions[0]);
        assert!(hasty.open == 1 && exact(hasty.inclusive[0]) >= 7, "{report}");
        assert_eq!((both.calls, both.open, exact(both.inclusive[0])), (2, 1, 5 + exact(hasty.inclusive[0])));
        assert!(report.threads.len() == 2 && report.threads.iter().all(|thread| !thread.running));
    });
}

#[test]
fn regions_of_a_running_thread_count_up_to_its_latest_mark() {
    require!(Counting);
    in_own_process(|| {
        let (barrier, mut early) = (Barrier::new(2), Report::default());
        let work = || {
            warm_this_thread();
            pmuon::region!("serve");
            for _ in 0..3 {
                pmuon::region!("request");
                touch_pages(2);
            }
            pmuon::region!("wait");
            touch_pages(9);
            barrier.wait();
            barrier.wait();
        };
        let late = measured("page-faults", || {
            thread::scope(|scope| {
                scope.spawn(work);
                barrier.wait();
                early = region::report();
                barrier.wait();
            });
        });
        assert_rows(&early.regions[..2], &[("serve", 1, 6, 0), ("serve/request", 3, 6, 6)]);
        assert_eq!(Vec::from_iter(early.regions.iter().map(|row| row.open)), [1, 0, 1]);
        assert_eq!((early.regions[2].inclusive[0].value(), early.threads[0].running), (None, true));
        assert_says(early, &["`serve`, `wait`: still open, on a thread that runs on"]);
        assert!(late.regions[2].inclusive[0].value() >= Some(9) && late.notes.is_empty(), "{late}");
    });
}

#[test]
fn regions_can_be_reported_while_a_thread_makes_new_ones() {
    require!(Counting);
    in_own_process(|| {
        let (names, is_done) =
            (Vec::from_iter((0..50).map(|number| number.to_string())), AtomicBool::new(false));
        let work = || {
            for name in names.iter().cycle().take(500) {
                pmuon::region!(name);
                pmuon::region!("inner");
            }
            is_done.store(true, Relaxed);
        };
        let report = measured("task-clock", || {
            thread::scope(|scope| {
                scope.spawn(work);
                let mut calls = 0;
                while !is_done.load(Relaxed) {
                    let report = region::report();
                    let mut counts = report.regions.iter().flat_map(|row| &row.inclusive);
                    assert!(counts.all(|count| count.status() != Status::Estimated));
                    let before =
                        std::mem::replace(&mut calls, report.total("inner").map_or(0, |row| row.calls));
                    assert!(before <= calls);
                    thread::yield_now();
                }
            });
        });
        assert_eq!((report.regions.len(), report.total("inner").unwrap().calls), (100, 500));
    });
}

#[test]
fn regions_sum_the_threads_after_the_first_thousand_and_leak_no_descriptor() {
    require!(Counting);
    // Under emulation so many threads take too long.
    let threads = if pmuon_testkit::lab().is_some() { 5 } else { 1005 };
    in_own_process(|| {
        let before = open_descriptors();
        let report = measured("page-faults", || {
            for _ in 0..threads {
                on_thread("brief", || {
                    pmuon::region!("job");
                    touch_pages(2);
                });
            }
        });
        assert_eq!(open_descriptors(), before);
        assert_rows(&report.regions, &[("job", threads, 2 * threads, 2 * threads)]);
        assert_eq!(report.threads.len() as u64, threads.min(1001));
        if threads > 1000 {
            assert_rows(&named(&report, "5 other threads").regions, &[("job", 5, 10, 10)]);
        }
    });
}

#[test]
fn regions_of_a_thread_without_descriptors_have_calls_and_no_counts() {
    require!(Counting);
    in_own_process(|| {
        let report = measured("page-faults,duration_time", || {
            on_thread("lucky", || drop(region::enter("job")));
            setrlimit(Resource::Nofile, Rlimit { current: Some(0), maximum: Some(0) }).unwrap();
            on_thread("starved", || drop(region::enter("job")));
        });
        let has_values =
            |counts: &[Count]| Vec::from_iter(counts.iter().map(|count| count.value().is_some()));
        assert_eq!(has_values(&named(&report, "lucky").regions[0].inclusive), [true, true]);
        assert_eq!(
            (report.regions[0].calls, has_values(&report.regions[0].inclusive)),
            (2, vec![false, true])
        );
        assert_says(report, &["1 thread could not count `page-faults`", "ulimit -n"]);
    });
}
