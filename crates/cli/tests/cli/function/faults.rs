//! `stat --in` when it is killed or refused, and on programs that are damaged or end.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use pmuon_testkit::{
    CALLS_WATCHPOINT, attempts, block_system_call, calls, in_own_process, lab, lock_breakpoints, moment,
    require,
};
use rustix::process::{Pid, Signal, kill_process};

use super::{ask, run_in};
use crate::hardship::{assert_nothing_is_left, skip_under_emulation, with_limit};
use crate::support::{signal, stat};

#[test]
fn the_program_runs_on_if_pmuon_or_its_tracer_is_killed_amid_calls() {
    require_tracing!();
    for attempt in 0..attempts(2, 40) {
        let mut command = stat("-e page-faults --in empty --");
        command
            .arg(calls())
            .args(["busy", "1"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        ask(&mut child, 5);
        child.stdin.as_mut().unwrap().write_all(&[b'.'; 2000]).unwrap();
        if attempt % 2 == 0 {
            signal(&child, Signal::KILL);
        } else {
            kill_process(tracer_of(&child), Signal::KILL).unwrap();
        }
        drop(child.stdin.take());
        let mut echoed = Vec::new();
        child.stdout.take().unwrap().read_to_end(&mut echoed).unwrap();
        assert_eq!(echoed.len(), 2000);
        assert_eq!(child.wait().unwrap().code(), (attempt % 2 == 1).then_some(125));
    }
}

fn tracer_of(pmuon: &Child) -> Pid {
    let is_tracer = |stat: &String| {
        stat.contains("(call-tracer)") && stat.split(' ').nth(3) == Some(&pmuon.id().to_string())
    };
    let all = fs::read_dir("/proc").unwrap().flatten();
    let stat =
        all.filter_map(|entry| fs::read_to_string(entry.path().join("stat")).ok()).find(is_tracer).unwrap();
    Pid::from_raw(stat.split(' ').next().unwrap().parse().unwrap()).unwrap()
}

#[test]
fn a_kill_of_either_side_during_the_attach_leaves_nothing_stopped() {
    require!(Root);
    require_tracing!();
    skip_under_emulation!();
    for attempt in 0..attempts(4, 400) {
        let mut program = Command::new(calls());
        let mut program =
            program.args(["busy", "1"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        ask(&mut program, 1);
        let word = format!("page-faults/name=of{}x/", program.id());
        let pmuon = stat(&format!("-e {word} --in empty -p {}", program.id()))
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        program.stdin.as_mut().unwrap().write_all(&[b'.'; 300]).unwrap();
        std::thread::sleep(moment(attempt, Duration::from_millis(150)));
        let is_program_killed = attempt % 2 == 0;
        signal(if is_program_killed { &program } else { &pmuon }, Signal::KILL);
        if !is_program_killed {
            ask(&mut program, 300);
        }
        assert_eq!(program.wait().unwrap().success(), !is_program_killed);
        let output = pmuon.wait_with_output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(
            !is_program_killed
                || output.status.success()
                || ["no live process", "has ended"].iter().any(|words| said.contains(words)),
            "{said}"
        );
        assert_nothing_is_left(&word);
    }
}

#[test]
fn with_few_descriptors_it_counts_exactly_or_says_so() {
    require_tracing!();
    skip_under_emulation!();
    for limit in (6..30).step_by(24 / attempts(4, 24) as usize) {
        let command = with_limit(&format!("-n {limit}"), &stat(&format!("--json -e {CALLS_WATCHPOINT}")));
        let outcome = run_in(command, "simple", calls(), "crowd 12");
        if !["descriptors", "open files"].iter().any(|words| outcome.stderr.contains(words)) {
            assert_eq!(outcome.totals(), [120], "{limit}");
        }
    }
}

#[test]
fn a_ban_on_ptrace_is_explained_and_the_command_does_not_run() {
    // For others, Yama may be named first.
    require!(Root, Breakpoints);
    in_own_process(|| {
        block_system_call(libc::SYS_ptrace, libc::EPERM).unwrap();
        let outcome = run_in(stat("-e page-faults"), "simple", calls(), "serving");
        outcome.assert_fails(125, &["seccomp"]);
        assert_eq!(outcome.stdout, "");
    });
}

#[test]
fn a_program_with_damaged_tables_is_counted_exactly_or_refused() {
    require_tracing!();
    skip_under_emulation!();
    let (dir, whole) = (tempfile::tempdir().unwrap(), fs::read(calls()).unwrap());
    let word = |at: usize| usize::from_ne_bytes(*whole[at..].first_chunk().unwrap());
    let sections = word(0x28);
    let debug_data = whole.windows(5).position(|five| five == b"GCC: ").unwrap_or(sections);
    for attempt in 0..attempts(4, 300) as usize {
        // The kernel reads nothing from here on, so the program still runs.
        let (mut damaged, first) = (whole.clone(), [sections, debug_data][attempt % 2]);
        let at = first + attempt * 7919 % (whole.len() - first);
        damaged[at..].iter_mut().take(24).for_each(|byte| *byte = 0xff);
        damaged.truncate(if attempt % 4 == 3 { at } else { whole.len() });
        let (source, path) = (dir.path().join("source"), dir.path().join(attempt.to_string()));
        fs::write(&source, damaged).unwrap();
        fs::set_permissions(&source, fs::Permissions::from_mode(0o755)).unwrap();
        // Another test's child could still hold a file that this process has written, and keep it from running.
        assert!(Command::new("cp").args([&source, &path]).status().unwrap().success());
        let outcome = run_in(stat(&format!("--json -e {CALLS_WATCHPOINT}")), "simple", &path, "simple 2");
        if outcome.status == Some(0) {
            assert_eq!(outcome.totals(), [10], "{at}");
        } else {
            outcome.assert_fails(125, &["`simple`", path.file_name().unwrap().to_str().unwrap()]);
        }
    }
}
