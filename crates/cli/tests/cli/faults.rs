//! `stat` among kills, full disks, limits and filters. `PMUON_SOAK=1` runs them at full size.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use pmuon_testkit::{Script, attempts, block_system_call, lab, moment, require, skip};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Counting, Outcome, Run, binary, signal, stat, stat_script, values};

/// `pmuon stat WORDS`, after the shell has run `prelude`.
fn after(prelude: &str, words: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{prelude}; exec \"$0\" stat {words}")]).arg(binary());
    shell
}

/// Every process that `child` has started holds its output open.
fn assert_leaves_no_process(child: &Child) {
    let mut polled = [PollFd::new(child.stdout.as_ref().unwrap(), PollFlags::empty())];
    assert_eq!(poll(&mut polled, Some(&Timespec { tv_sec: 60, tv_nsec: 0 })), Ok(1));
}

#[test]
fn killing_pmuon_at_any_moment_leaves_no_process_waiting() {
    require!(Counting);
    let mut command = stat_script("-o /dev/null", &Script::new("touch 10"));
    let began = Instant::now();
    command.stdout(Stdio::piped()).run();
    let span = began.elapsed();
    for attempt in 0..attempts(8, 3000) {
        let mut child = command.spawn().unwrap();
        thread::sleep(moment(attempt, span));
        signal(&child, Signal::KILL);
        child.wait().unwrap();
        assert_leaves_no_process(&child);
    }
}

#[test]
fn killing_the_command_as_it_starts_gives_its_status_or_says_so() {
    require!(Counting);
    if !fs::exists("/proc/thread-self/children").unwrap() {
        skip!("this kernel does not list a process's children");
    }
    for attempt in 0..attempts(5, 2000) {
        let mut command = stat_script("--json", &Script::new("input"));
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let children = format!("/proc/{0}/task/{0}/children", child.id());
        let first = || fs::read_to_string(&children).unwrap().trim().parse().ok().and_then(Pid::from_raw);
        let workload = std::iter::repeat_with(first).flatten().next().unwrap();
        (attempt % 2 == 1).then(|| thread::sleep(moment(attempt, Duration::from_millis(1))));
        kill_process(workload, Signal::KILL).unwrap();
        drop(child.stdin.take());
        let output = child.wait_with_output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        let expected =
            if output.status.code() == Some(137) { "\"exit_code\":137" } else { "killed as it started" };
        assert!(stderr.contains(expected), "{}: {stderr}", output.status);
    }
}

#[test]
fn a_hangup_still_gives_the_counts() {
    require!(Counting);
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).unwrap();
    if u64::from_str_radix(ignored.trim(), 16).unwrap() & (1 << (libc::SIGHUP - 1)) != 0 {
        skip!("SIGHUP is ignored, as under nohup");
    }
    let running = Script::new("wait").start();
    let counting = Counting::start(&format!("-e page-faults -p {}", running.pid()));
    signal(&counting.child, Signal::HUP);
    assert_eq!(counting.finish().totals(), [0]);
}

#[test]
fn a_full_disk_keeps_the_older_file_and_the_new_result() {
    require!(Counting);
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("counts.json");
    fs::write(&path, "older\n").unwrap();
    let events = ["page-faults"; 20].join(",");
    for flag in ["", "--append"] {
        let outcome =
            after("ulimit -f 1", &format!("-e {events} -o counts.json {flag} true")).current_dir(&dir).run();
        outcome.assert_fails(125, &["cannot write to `counts.json`: File too large"]);
        assert_eq!(values(&outcome.json()).len(), 20);
        assert_eq!(fs::read_to_string(&path).unwrap(), "older\n");
    }
}

#[test]
fn a_disk_that_fills_leaves_whole_intervals_and_loses_none() {
    require!(Counting);
    let (dir, running) = (TempDir::new().unwrap(), Script::new("wait").start());
    let words = format!("-e page-faults -I 1 --interval-count 9 -o counts.json -p {}", running.pid());
    let outcome = after("ulimit -f 2", &words).current_dir(&dir).run();
    let saved = fs::read_to_string(dir.path().join("counts.json")).unwrap();
    let saved: Vec<Value> = saved.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(!saved.is_empty() && outcome.status == Some(125), "{outcome:?}");
    assert_eq!(saved.len() + outcome.documents().len(), 9);
}

#[test]
fn every_descriptor_limit_gives_counts_or_names_the_limit() {
    require!(Counting);
    if lab().is_some() {
        skip!("so many runs are slow under emulation, and this needs no PMU");
    }
    let running = Script::new("wait").start();
    let attached = format!("-p {}", running.pid());
    for target in ["true".into(), format!("{attached} true"), format!("{attached} --timeout 20")] {
        // With 3, the dynamic linker fails.
        let run = |limit| after(&format!("ulimit -n {limit}"), &format!("-j -e page-faults {target}")).run();
        let is_enough = |outcome: &Outcome| {
            if outcome.status != Some(0) {
                outcome.assert_fails(125, &["`ulimit -n"]);
            }
            outcome.status == Some(0)
        };
        let report = (4..40).map(run).find(is_enough).unwrap().json();
        assert!(
            !target.contains("--timeout") || report["elapsed_ns"].as_u64() >= Some(20_000_000),
            "{report}"
        );
    }
}

#[test]
fn a_filter_on_other_calls_gives_counts_or_is_named() {
    use libc::{EPERM, SYS_close_range, SYS_eventfd2, SYS_madvise, SYS_pidfd_open, SYS_prlimit64, SYS_statx};
    require!(Counting);
    let under = |call, errno| {
        let run = move || {
            block_system_call(call, errno).unwrap();
            stat_script("--json -e page-faults", &Script::new("touch 300 exit 3")).run()
        };
        thread::spawn(run).join().unwrap()
    };
    // Unfiltered, this writes the script's program.
    Script::new("").argv();
    for call in [SYS_pidfd_open, SYS_prlimit64, SYS_madvise, SYS_close_range, SYS_eventfd2, SYS_statx] {
        let outcome = under(call, if call % 2 == 0 { EPERM } else { libc::ENOSYS });
        assert!(outcome.status == Some(3) && values(&outcome.json())[0] >= 300, "{call}: {outcome:?}");
    }
    under(libc::SYS_signalfd4, EPERM).assert_fails(125, &["cannot catch Ctrl-C", "a seccomp filter"]);
}

#[test]
fn a_script_without_an_interpreter_line_runs_and_sigpipe_is_not_ignored() {
    require!(Counting);
    let dir = TempDir::new().unwrap();
    let outcome = after("echo 'kill -PIPE $$' >plain; chmod +x plain", "./plain").current_dir(&dir).run();
    outcome.assert_fails(128 + libc::SIGPIPE, &["page-faults"]);
    stat("").arg("true\r").run().assert_fails(127, &["`true\\r`"]);
}

#[test]
fn the_work_of_an_unreadable_descendant_is_said_to_be_missing() {
    require!(Paranoid2);
    if pmuon_testkit::lab().is_some() {
        pmuon_testkit::skip!("under emulation, starting a program outweighs the work");
    }
    let dir = tempfile::tempdir().unwrap();
    let install = "chmod 755 . && install -m 111 /bin/sh hidden";
    assert!(Command::new("sh").args(["-c", install]).current_dir(&dir).status().unwrap().success());
    let work = "\"$0\" -c 'i=0; while [ $i -lt 200000 ]; do i=$((i+1)); done'; true";
    for (words, phrase) in [
        ("record -o /dev/null", "samples are missing"),
        ("stat -e task-clock -I 20", "the earlier intervals lack"),
    ] {
        for (shell, is_hidden) in [("/bin/sh".into(), false), (dir.path().join("hidden"), true)] {
            let mut command = pmuon_testkit::ordinary_user_command(binary());
            let outcome = command.args(words.split(' ')).args(["--", "sh", "-c", work]).arg(shell).run();
            assert_eq!(outcome.stderr.contains(phrase), is_hidden, "{outcome:?}");
        }
    }
}
