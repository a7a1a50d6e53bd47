//! Kills, races, forks and filters. `PMUON_SOAK=1` runs them at full size.

use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::process::Command;
use std::time::{Duration, Instant};

use pmuon::{Cause, Counters, Error, Group, Program, Status, Target, measure};
use pmuon_testkit::{
    Script, as_ordinary_user, attempts, block_system_call, in_own_process, moment, require, touch_pages,
};
use rustix::io::Errno;
use rustix::process::{WaitOptions, wait};

use crate::support::{await_zombie, holds_after_fork, missing, value_of};

fn status_field(name: &str) -> String {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().to_owned()
}

#[test]
fn descriptors_and_memory_stay_flat() {
    require!(Counting);
    in_own_process(|| {
        let builder = Counters::builder("task-clock,{page-faults,minor-faults}");
        let open_and_close = |times| {
            for _ in 0..times {
                Group::open(["task-clock"]).unwrap().read().unwrap();
                builder.open(Target::ThisThread).unwrap().read().unwrap();
                measure("page-faults", || ()).unwrap();
            }
            let descriptors = fs::read_dir("/proc/self/fd").unwrap().count();
            (descriptors, status_field("VmSize:"), status_field("VmPin:"))
        };
        let _warm = builder.open(Target::ThisThread).unwrap();
        assert_eq!(open_and_close(10), open_and_close(attempts(100, 1_000_000)));
    });
}

#[test]
#[allow(unsafe_code)]
fn a_program_that_ignores_sigchld_gets_the_status_and_goes_on_ignoring() {
    require!(Counting);
    in_own_process(|| {
        // SAFETY: it installs no handler.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
        let (ignored, builder) = (status_field("SigIgn:"), Counters::builder("page-faults"));
        let (mut counters, mut workload) = builder.spawn(Script::new("touch 300 exit 7").command()).unwrap();
        let other = Script::new("").command().spawn().map(|child| child.id()).unwrap();
        await_zombie(other);
        assert_eq!(workload.wait().unwrap().status.code(), Some(7));
        assert!(value_of(counters.read().unwrap(), "page-faults") >= 300);
        assert!(!fs::exists(format!("/proc/{other}")).unwrap(), "the program's own child is left a zombie");
        assert!(matches!(builder.spawn(Command::new("/no/such/program")), Err(Error::Launch { .. })));
        assert_eq!(status_field("SigIgn:"), ignored);
    });
}

#[test]
fn a_forked_child_cannot_stop_its_parents_counting() {
    require!(Counting);
    in_own_process(|| {
        let mut counters = Counters::builder("page-faults").open(Target::ThisThread).unwrap();
        assert!(holds_after_fork(|| matches!(counters.stop(), Err(Error::Forked))));
        counters.reset().unwrap();
        touch_pages(100);
        assert!(value_of(counters.read().unwrap(), "page-faults") >= 100);
    });
}

#[test]
fn looking_for_a_fork_adds_no_system_call_to_the_counts() {
    require!(Tracepoints);
    let mut counters = Counters::builder("syscalls:sys_enter_getpid").open(Target::ThisThread).unwrap();
    counters.stop().unwrap();
    assert_eq!(value_of(counters.read().unwrap(), "syscalls:sys_enter_getpid"), 0);
}

/// How long it takes to attach to `THREADS`.
fn attach_time() -> Duration {
    let running = Script::new(format!("{THREADS} wait")).start();
    let attach = || Counters::builder("page-faults").open(Target::Process(running.pid())).unwrap();
    let (_warm, began) = (attach(), Instant::now());
    attach();
    began.elapsed()
}

const THREADS: &str = "threads 60 ( hold )";

#[test]
fn a_thread_that_calls_exec_during_the_attach_is_counted_once() {
    require!(Counting);
    let (span, program) = (attach_time(), Script::new("").argv().remove(0));
    for attempt in 0..attempts(5, 2000) {
        let delay = moment(attempt, span).as_micros();
        let steps = format!(
            "{THREADS} join threads 1 ( ready input sleep {delay} exec {program} wait touch 100 wait exit 0 )"
        );
        let mut running = Script::new(steps).start();
        running.resume();
        let mut counters = Counters::builder("page-faults").open(Target::Process(running.pid())).unwrap();
        running.await_ready();
        counters.reset().unwrap();
        running.advance();
        let faults = value_of(counters.read().unwrap(), "page-faults");
        assert!((100..150).contains(&faults), "{faults} after a delay of {delay} µs");
    }
}

#[test]
fn a_process_that_exits_during_the_attach_is_counted_or_named() {
    require!(Counting);
    let span = attach_time();
    for attempt in 0..attempts(5, 2000) {
        let delay = moment(attempt, span).as_micros();
        let mut running = Script::new(format!("{THREADS} join ready input sleep {delay} exit 0")).start();
        running.resume();
        match Counters::builder("task-clock,page-faults").open(Target::Process(running.pid())) {
            Ok(mut counters) => counters.read().unwrap().require_all().unwrap(),
            Err(error) => assert!(matches!(error, Error::NoSuchTask(pid) if pid == running.pid()), "{error}"),
        }
    }
}

#[test]
fn context_switches_are_not_0_when_a_filter_hides_the_accounts() {
    require!(Paranoid2);
    as_ordinary_user(|| {
        block_system_call(libc::SYS_getrusage, libc::EPERM).unwrap();
        let mut counters = Counters::builder("page-faults,cs").open(Target::ThisThread).unwrap();
        let cause = missing(counters.read().unwrap().row("cs").unwrap(), Status::Denied);
        assert_eq!(cause, Cause::Paranoid { level: 2, needed: 1 });
        assert!(matches!(Group::open(["cs"]), Err(Error::CannotCount(_))));
    });
}

#[test]
fn a_program_of_words_is_counted_from_its_exec_or_leaves_nothing() {
    require!(Counting);
    in_own_process(|| {
        let builder = Counters::builder("page-faults");
        let both = |words: &[OsString]| [Program::plain(words), Program::new(&words[0], &words[1..])];
        let words = Script::new("touch 300 exit 7").argv().into_iter().map(OsString::from);
        for program in both(&Vec::from_iter(words)) {
            let mut started = program.start(Some(&builder), [None; 3]).unwrap();
            assert_eq!(started.workload.wait().unwrap().status.code(), Some(7));
            assert!((300..600).contains(&value_of(started.counters.unwrap().read().unwrap(), "page-faults")));
            let refused = program.start(Some(&Counters::builder("cs:u")), [None; 3]);
            assert!(matches!(refused, Err(Error::CannotCount(_))));
        }
        for program in both(&["/no/such/program".into()]) {
            let error = program.start(Some(&builder), [None; 3]).unwrap_err();
            assert!(matches!(error, Error::Launch { source, .. } if source.kind() == ErrorKind::NotFound));
        }
        assert_eq!(wait(WaitOptions::NOHANG).err(), Some(Errno::CHILD));
    });
}
