//! `serve` while all around it comes and goes.

use std::fs;
use std::io::Read;
use std::process::Stdio;
use std::time::Duration;

use pmuon_testkit::{ScratchCgroup, Script, attempts, block_perf_events, in_own_process, moment, require};
use rustix::process::{Pid, Signal, kill_process};

use super::{REQUEST, Serving, serve, with_descriptors, worker};
use crate::hardship::{eventually, footprint, skip_under_emulation};
use crate::support::Run;

#[test]
fn descriptors_and_memory_stay_flat_while_cgroups_and_clients_come_and_go() {
    require!(Cgroups);
    skip_under_emulation!();
    let top = ScratchCgroup::create();
    let mut serving =
        Serving::start(serve("-e faults:u -I 5 --linger 0 -G").arg(format!("{}/*", top.name())));
    let (idle, rounds) = (footprint(&serving.child).0, attempts(20, 2400));
    let mut halfway = 0;
    for round in 0..rounds {
        let cgroup = top.path().join(round.to_string());
        fs::create_dir(&cgroup).unwrap();
        // Clients leave before, within and after their requests, and within the answer.
        [0, 9, REQUEST.len()].into_iter().for_each(|length| drop(serving.send(&REQUEST[..length])));
        serving.send(REQUEST).read_exact(&mut [0; 20]).unwrap();
        assert_eq!(serving.scrape().values("target_up", &[]), [1.0]);
        eventually(|| fs::remove_dir(&cgroup).ok());
        if round == rounds / 2 {
            halfway = footprint(&serving.child).1;
        }
    }
    eventually(|| (footprint(&serving.child).0 <= idle).then_some(()));
    let at_last = footprint(&serving.child).1;
    assert!(at_last <= halfway + 256, "{halfway} KiB became {at_last}");
    serving.terminate();
}

#[test]
fn a_process_that_is_killed_as_serving_begins_is_absent_or_refused() {
    require!(Counting);
    skip_under_emulation!();
    for attempt in 0..attempts(3, 200) {
        let running = Script::new("churn 2 ( touch 1 ) wait").start();
        let pid = running.pid();
        let mut command = serve(&format!("-e faults:u -p {pid}"));
        let child = command.stderr(Stdio::piped()).spawn().unwrap();
        std::thread::sleep(moment(attempt, Duration::from_millis(30)));
        kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL).unwrap();
        drop(running);
        match Serving::of(child) {
            Ok(mut serving) => assert_eq!(serving.scrape().values("target_up", &[]), [0.0]),
            Err(log) => assert!(log.contains(&format!("no live process or thread with id {pid}")), "{log}"),
        }
    }
}

#[test]
fn with_few_descriptors_it_counts_exactly_or_says_so() {
    require!(Counting);
    skip_under_emulation!();
    for limit in (6..30).step_by(24 / attempts(6, 24) as usize) {
        let mut running = worker(30);
        let mut command = with_descriptors(limit, &serve(&format!("-e faults:u -p {}", running.pid())));
        let child = command.stderr(Stdio::piped()).spawn().unwrap();
        match Serving::of(child) {
            Ok(mut serving) => {
                running.advance();
                assert_eq!(serving.scrape().counts(&[]), [30.0], "{limit}");
            }
            Err(log) => assert!(log.contains("descriptors") || log.contains("open files"), "{limit}: {log}"),
        }
    }
}

#[test]
fn seccomp_is_explained() {
    in_own_process(|| {
        block_perf_events(libc::EPERM).unwrap();
        serve(&format!("-p {}", std::process::id())).run().assert_fails(1, &["seccomp"]);
    });
}
