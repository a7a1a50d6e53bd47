//! `top` when its reader, its target or its resources fail it.

use std::fs::File;
use std::process::Stdio;
use std::time::Duration;

use pmuon_testkit::{Script, attempts, block_perf_events, in_own_process, moment, require};
use rustix::process::{Pid, Signal, kill_process};

use super::{WHOLE, number, row, top};
use crate::hardship::{assert_nothing_is_left, eventually, footprint, skip_under_emulation, with_limit};
use crate::support::{Run, signal};

#[test]
fn a_signal_ends_it_though_its_reader_has_stalled() {
    require!(Counting);
    skip_under_emulation!();
    let running = Script::new("wait").start();
    let (reader, writer) = std::io::pipe().unwrap();
    rustix::pipe::fcntl_setpipe_size(&writer, 4096).unwrap();
    let mut child = top(&format!("-I 10 -p {}", running.pid())).stdout(writer).spawn().unwrap();
    eventually(|| (rustix::io::ioctl_fionread(&reader).unwrap() > 0).then_some(()));
    std::thread::sleep(Duration::from_millis(200));
    signal(&child, Signal::TERM);
    eventually(|| child.try_wait().unwrap());
}

#[test]
fn a_full_disk_ends_it_and_its_command() {
    require!(Counting);
    let script = Script::new("sleep 600000000");
    let full = File::create("/dev/full").unwrap();
    top("-I 10 --")
        .args(script.argv())
        .stdout(full)
        .run()
        .assert_fails(1, &["No space", "ended the command"]);
}

#[test]
fn a_target_that_is_killed_during_the_attach_ends_it_or_is_refused() {
    require!(Counting);
    skip_under_emulation!();
    for attempt in 0..attempts(3, 200) {
        let running = Script::new("churn 2 ( touch 1 ) wait").start();
        let mut command = top(&format!("-I 10 -p {}", running.pid()));
        let child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        std::thread::sleep(moment(attempt, Duration::from_millis(60)));
        kill_process(Pid::from_raw(running.pid() as i32).unwrap(), Signal::KILL).unwrap();
        let output = child.wait_with_output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() || said.contains("no live process"), "{said}");
    }
}

#[test]
fn with_few_descriptors_it_counts_exactly_or_says_so() {
    require!(Breakpoints);
    skip_under_emulation!();
    let script = Script::new("write 9");
    for limit in (6..54).step_by(48 / attempts(6, 48) as usize) {
        let mut command = top(&format!("{WHOLE} --view processes -e {} --", script.breakpoint()));
        let outcome = with_limit(&format!("-n {limit}"), command.args(script.argv())).run();
        if outcome.status == Some(0) {
            assert_eq!(number(row(&outcome.stdout, "total")[1]), 9.0, "{limit}: {outcome:?}");
        } else {
            assert!(
                ["descriptors", "open files"].iter().any(|it| outcome.stderr.contains(it)),
                "{outcome:?}"
            );
        }
        assert_nothing_is_left(&script.breakpoint());
    }
}

#[test]
fn descriptors_and_memory_stay_flat_while_processes_and_threads_come_and_go() {
    require!(Counting);
    skip_under_emulation!();
    let turns = attempts(20, 2000);
    let mut running =
        Script::new(format!("repeat 3 ( wait repeat {turns} ( fork ( threads 2 ( touch 1 ) join ) ) ) wait"))
            .start();
    let mut child = top(&format!("-I 10 --view processes,threads -p {}", running.pid()))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut frames = child.stdout.take().unwrap();
    std::io::Read::read_exact(&mut frames, &mut [0]).unwrap();
    let reader = std::thread::spawn(move || std::io::copy(&mut frames, &mut std::io::sink()));
    let [_, before, after] = [(); 3].map(|()| (running.advance(), footprint(&child)).1);
    // A look at procfs may be under way.
    assert!(after.0 <= before.0 + 2 && after.1 <= before.1 + 2048, "{before:?} became {after:?}");
    signal(&child, Signal::INT);
    assert!(child.wait().unwrap().success() && reader.join().unwrap().is_ok());
}

#[test]
fn seccomp_is_explained() {
    in_own_process(|| {
        block_perf_events(libc::EPERM).unwrap();
        top("-n 1 true").run().assert_fails(1, &["seccomp"]);
    });
}
