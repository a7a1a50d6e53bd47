//! Nothing is left behind by a drop, or harmed by a `fork`.

use std::fs;

use pmuon::sample::SideBand;
use pmuon::{Error, Target};
use pmuon_testkit::{FreshPages, Script, Watched, in_own_process, require};

use crate::common::{holds_after_fork, nap};
use crate::routes::*;
use crate::signals::handler_of;
use crate::support::*;

#[derive(Debug, PartialEq)]
pub struct Holdings {
    descriptors: usize,
    rings: usize,
    fork_flags: usize,
    handler: usize,
}

impl Holdings {
    pub fn now() -> Self {
        let maps = fs::read_to_string("/proc/self/smaps").unwrap();
        Self {
            descriptors: fs::read_dir("/proc/self/fd").unwrap().count(),
            rings: maps.matches("[perf_event]").count(),
            fork_flags: maps.matches(" wf").count(),
            handler: handler_of(libc::SIGURG),
        }
    }
}

fn has_background_thread() -> bool {
    let is_ours = |task: fs::DirEntry| {
        fs::read(task.path().join("comm")).is_ok_and(|name| name.starts_with(b"pmuon-overflow"))
    };
    fs::read_dir("/proc/self/task").unwrap().flatten().any(is_ours)
}

#[test]
fn a_drop_leaves_nothing() {
    require!(Counting);
    in_own_process(|| {
        let running = Script::new("threads 3 ( hold ) wait").start();
        let before = Holdings::now();
        let builder = fault_sampler().side_band(SideBand::SYMBOLS);
        for target in [Target::ThisThread, Target::ThisProcess, Target::Process(running.pid())] {
            let sampler = builder.open(target).unwrap();
            assert!(Holdings::now().rings > 0 && Holdings::now().fork_flags > 0);
            drop(sampler);
        }
        builder.spawn(Script::new("").command()).unwrap().1.wait().unwrap();
        builder.spawn(std::process::Command::new("/no/such/program")).unwrap_err();
        faults().randomized(PERIOD, 0).spawn(|_| {}).unwrap_err();
        assert_eq!(Holdings::now(), before);
        for route in ROUTES {
            let mut listener = route.listen(&faults());
            let _kept = listener.control();
            FreshPages::new(PERIOD).read(PERIOD);
            listener.await_hits(1);
            assert_eq!(has_background_thread(), route == Route::Thread);
            drop(listener);
            assert_eq!(Holdings::now(), before, "{route:?}");
            // A thread that has been joined can be listed for a moment more.
            assert!((0..10_000).any(|_| (nap(1), !has_background_thread()).1));
        }
    });
}

#[test]
fn a_child_can_drop_everything_and_the_parent_goes_on() {
    require!(Breakpoints);
    in_own_process(|| {
        let (watched, before) = (Watched::default(), Holdings::now());
        for route in ROUTES {
            // The `fork` adds a few faults.
            let mut pages = FreshPages::new(2000);
            let mut listener = Some(route.listen(&pmuon::Overflow::every(200, "page-faults")));
            pages.read(1000);
            listener.as_mut().unwrap().await_hits(5);
            assert!(
                holds_after_fork(|| {
                    pages.read(1000);
                    let is_refused =
                        matches!(listener.as_ref().unwrap().control().stop(), Err(Error::SamplerForked));
                    listener = None;
                    // The heap of a thread that the child lacks stays, and so do its flags.
                    is_refused && Holdings { fork_flags: 0, ..Holdings::now() } == before
                }),
                "{route:?}"
            );
            pages.read(1000);
            assert_eq!(listener.unwrap().finish().len(), 10, "{route:?}");
        }

        let mut sampler =
            Some(pmuon::Sampler::builder(watched.breakpoint()).open(Target::ThisThread).unwrap());
        watched.write(5);
        assert!(holds_after_fork(|| {
            let mut own = sampler.take().unwrap();
            let results = [own.drain().err(), own.wait().err(), own.finish().err(), own.stop().err()];
            drop(own);
            results.iter().all(|error| matches!(error, Some(Error::SamplerForked)))
                && Holdings::now() == before
        }));
        watched.write(5);
        assert_eq!(sampler.unwrap().finish().unwrap().samples().count(), 10);
    });
}

#[test]
#[allow(unsafe_code)]
fn no_signal_comes_from_events_that_a_child_keeps_open() {
    require!(Counting);
    in_own_process(|| {
        let listener = Route::Signal.listen(&faults().signal(libc::SIGUSR2));
        // SAFETY: the child only sleeps until it is killed.
        let child = unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::sleep(60);
                libc::_exit(0);
            }
            child
        };
        drop(listener);
        FreshPages::new(1000).read(1000);
        assert_eq!(handler_of(libc::SIGUSR2), libc::SIG_DFL);
        // SAFETY: it is our own child.
        let results = unsafe { (libc::kill(child, libc::SIGKILL), libc::waitpid(child, &mut 0, 0)) };
        assert_eq!(results, (0, child));
    });
}

#[test]
fn a_command_inherits_no_descriptor() {
    require!(Counting);
    let _open = (
        ROUTES.map(|route| route.listen(&faults().stopped())),
        fault_sampler().open(Target::ThisThread).unwrap(),
    );
    let running = Script::new("wait").start();
    let links = fs::read_dir(format!("/proc/{}/fd", running.pid()))
        .unwrap()
        .map(|fd| fs::read_link(fd.unwrap().path()).unwrap());
    assert_eq!(links.filter(|link| link.to_string_lossy().starts_with("anon_inode:")).count(), 0);
}
