//! Recordings that end badly.

use std::fs;
use std::io::{Read, Write};

use pmuon_testkit::{Script, Split, require, skip};
use rustix::process::Signal;

use super::peers::perf_samples;
use super::{Scratch, is_installed, number_after, recorded, start_until_ready, succeeded, wait_for};
use crate::support::{Run, binary, signal};

fn has_samples(scratch: &Scratch) -> bool {
    scratch.pmuon("report --format folded").run().stdout.contains("seventy")
}

#[test]
fn after_kill_9_the_file_is_whole_and_the_command_runs_on() {
    require!(Counting);
    for flags in ["", "-z"] {
        let scratch = Scratch::new();
        let mut recorder = scratch.pmuon(&format!("record -e cpu-clock:u -g {flags} -- sh -c"));
        recorder.arg("\"$0\" 30; read line; echo survived").arg(Split::C.path());
        let mut recorder = start_until_ready(&mut recorder);
        // The command now only waits, so nothing but the timer writes these.
        wait_for("samples in the file", || has_samples(&scratch));
        signal(&recorder, Signal::KILL);
        let mut printed = String::new();
        recorder.stdin.take().unwrap().write_all(b"\n").unwrap();
        recorder.stdout.take().unwrap().read_to_string(&mut printed).unwrap();
        assert!(!recorder.wait().unwrap().success() && printed.ends_with("survived\n"), "{printed}");

        scratch.stacks().assert_callers(&["main", "split", "seventy"]);
        if is_installed("perf") {
            assert_eq!(perf_samples(&scratch), scratch.samples(""));
            let mappings = succeeded(scratch.command("perf", "script --show-mmap-events").run()).stdout;
            let has_build_id = |line: &str| line.contains("split-c") && line.contains(" <");
            assert!(mappings.lines().any(has_build_id), "{mappings}");
        }
    }
}

/// Records far more than fits, under a shell that has first run `limit`.
fn overfill(scratch: &Scratch, flags: &str, shell: &str, limit: &str, afterwards: &str) {
    let steps = format!("{limit} || exit 99; \"$@\"; status=$?; {afterwards} exit $status");
    let mut words = shell.split(' ');
    let mut command = scratch.command(words.next().unwrap(), "");
    command.args(words).args(["-c", &steps, "sh"]).arg(binary());
    command.args(
        format!("record -e page-faults:u -c 1 -m 2M {flags} -o small/perf.data -- sh -c").split_whitespace(),
    );
    let outcome = command.args(["\"$@\"; echo finished", "sh"]).args(Script::new("touch 20000").argv()).run();
    if outcome.status == Some(99) || outcome.stderr.starts_with("unshare:") {
        skip!("it needs leave to run `{limit}`");
    }
    outcome.assert_fails(125, &["cannot write to `small/perf.data`"]);
    assert_eq!(outcome.stdout, "finished\n");
    let samples = recorded(&outcome.stderr);
    assert!((2000..20_000).contains(&samples), "{outcome:?}");
    assert_eq!(scratch.samples(""), samples);
    if is_installed("perf") {
        assert_eq!(perf_samples(scratch), samples);
    }
}

#[test]
fn at_the_limit_on_file_size_the_file_is_whole_and_the_command_finishes() {
    require!(Counting);
    overfill(&Scratch::new(), "", "sh", "mkdir small && ulimit -f 1000", "mv small/perf.data .;");
}

#[test]
fn on_a_full_disk_the_file_is_whole_and_the_command_finishes() {
    require!(Counting, Root);
    for (flags, size) in [("", "600k"), ("-z", "48k")] {
        let mount = format!("mkdir small && mount -t tmpfs -o size={size} tmpfs small");
        overfill(&Scratch::new(), flags, "unshare -m sh", &mount, "cp small/perf.data .;");
    }
}

#[test]
fn with_no_room_for_the_header_the_earlier_file_stays() {
    require!(Counting);
    let scratch = Scratch::new();
    fs::write(scratch.path("perf.data"), "earlier").unwrap();
    let mut command = scratch.command("sh", "-c");
    command.args(["ulimit -f 0; exec \"$0\" record true"]).arg(binary());
    command.run().assert_fails(125, &["cannot write to `perf.data`"]);
    assert_eq!(fs::read(scratch.path("perf.data")).unwrap(), b"earlier");
}

#[test]
fn loss_is_in_the_summary_and_in_the_file() {
    require!(Counting);
    let scratch = Scratch::new();
    let mut recorder = scratch.pmuon("record -q -e page-faults:u -c 1 -m 2 -- sh -c");
    recorder.args(["echo ready; read line; \"$@\"; echo done", "sh"]).args(Script::new("touch 5000").argv());
    let mut recorder = start_until_ready(&mut recorder);
    signal(&recorder, Signal::STOP);
    let state = format!("/proc/{}/stat", recorder.id());
    wait_for("the recorder to stop", || fs::read_to_string(&state).unwrap().contains(") T "));
    recorder.stdin.take().unwrap().write_all(b"\n").unwrap();
    recorder.stdout.take().unwrap().read_exact(&mut [0; 5]).unwrap();
    signal(&recorder, Signal::CONT);
    let said = String::from_utf8(recorder.wait_with_output().unwrap().stderr).unwrap();
    let (lost, report) = (number_after("warning: lost ", &said), scratch.report(""));
    assert_eq!(report["lost"], lost);
    assert!(lost + report["samples"].as_u64().unwrap() >= 5000, "{said}");
}

#[test]
fn lab_throttling_is_in_the_summary() {
    require!(ExactLab, Root);
    const LIMIT: &str = "/proc/sys/kernel/perf_event_max_sample_rate";
    let usual = fs::read(LIMIT).unwrap();
    fs::write(LIMIT, "1000").unwrap();
    let outcome = Scratch::new().recorder("-e cycles -c 100000", Split::C.path(), "50").run();
    fs::write(LIMIT, usual).unwrap();
    outcome.assert_fails(0, &["warning: the kernel throttled sampling"]);
}

#[test]
fn a_signal_or_the_timeout_ends_the_command_and_completes_the_file() {
    require!(Counting);
    let scratch = Scratch::new();
    let recorder = start_until_ready(&mut scratch.recorder("-e cpu-clock:u", Split::C.path(), "600000"));
    wait_for("samples in the file", || has_samples(&scratch));
    signal(&recorder, Signal::TERM);
    let output = recorder.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(128 + libc::SIGTERM));
    assert_eq!(scratch.samples(""), recorded(&String::from_utf8(output.stderr).unwrap()));

    let outcome = scratch.pmuon("record --timeout 20 sleep 600").run();
    outcome.assert_fails(128 + libc::SIGTERM, &["the time was up"]);
    assert_eq!(scratch.samples(""), recorded(&outcome.stderr));
}
