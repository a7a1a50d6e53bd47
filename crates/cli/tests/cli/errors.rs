//! Mistakes and refusals name their cause, and nothing runs.

use std::process::Command;

use pmuon_testkit::{Script, block_perf_events, is_root, require, skip};
use serde_json::json;

use crate::support::{Run, binary, column, stat, stat_as_ordinary_user};

#[track_caller]
fn refused(mut command: Command, phrases: &[&str]) {
    let outcome = command.args(["--", "echo", "ran"]).run();
    outcome.assert_fails(125, phrases);
    assert_eq!(outcome.stdout, "");
}

#[test]
fn bad_flags_are_refused_before_anything_runs() {
    for (flags, phrase) in [
        ("-e page-fualts", "did you mean: page-faults"),
        ("-e {cs -e page-faults}", "lacks its closing `}`"),
        ("-C 65000", "CPU 65000 is offline or does not exist"),
        ("-C 3-1", "runs backwards"),
        ("-p 4194999", "no live process or thread with id 4194999"),
        ("-p firefox", "`firefox` is not a process or thread id"),
        ("-p 1 -a", "cannot be used with"),
        ("-G no-such-cgroup", "there is no cgroup `no-such-cgroup`"),
        ("-G a,b -e cs", "no event left for cgroup `b`"),
        ("-G a,b -e {cs,page-faults}", "cannot span cgroups"),
        ("-A", "add -a or -C"),
        ("--per-thread", "add -p or -t"),
        ("-I 0", "the least is 1 millisecond"),
        ("-I 1.5", "whole number of milliseconds"),
        ("-D -2", "whole number of milliseconds"),
        ("--timeout 18446744073709551615", "ten years"),
        ("-x sleep", "write -x, for commas"),
        ("-x, --json", "cannot be used with"),
        ("-o /no/such/dir/file", "cannot write to `/no/such/dir/file`"),
        ("--no-such-flag", "--no-such-flag"),
    ] {
        refused(stat(flags), &[phrase]);
    }
}

#[test]
fn other_usage_errors_exit_with_2() {
    Command::new(binary()).arg("stats").run().assert_fails(2, &["'stat'"]);
    Command::new(binary()).args(["doctor", "--what"]).run().assert_fails(2, &["--what"]);
    assert_eq!(stat("--help").run().status, Some(0));
}

#[test]
fn an_uncountable_event_gets_a_row_and_fails_only_alone_or_under_strict() {
    require!(Counting);
    let outcome = stat("--json -e cs:u,page-faults true").run();
    assert_eq!(outcome.status, Some(0));
    let count = &outcome.json()["counts"][0];
    assert_eq!(
        [&count["value"], &count["raw"], &count["status"]],
        [&json!(null), &json!(null), &json!("unsupported")]
    );
    assert!(count["reason"].as_str().unwrap().contains("only in the kernel"));
    refused(stat("-e cs:u"), &["cannot count `cs:u`", "fix: remove its modifiers"]);
    refused(stat("--strict -e cs:u,page-faults"), &["cannot count `cs:u`"]);
}

#[test]
fn without_a_pmu_the_defaults_are_software_events_and_one_line_says_so() {
    require!(NoPmu);
    if !pmuon::Machine::host().core_pmus().is_empty() {
        skip!("this machine has a PMU, though it cannot count instructions");
    }
    let events = column(&stat("--json true").run().json(), "event");
    assert_eq!(events, ["task-clock", "context-switches", "cpu-migrations", "page-faults"]);
    assert_eq!(stat("true").run().stderr.matches("no hardware PMU").count(), 1);
    refused(stat("-e cycles"), &["cannot count `cycles`: this machine exposes no hardware PMU", "fix: "]);
}

#[test]
fn an_ordinary_user_is_told_the_smallest_grant() {
    require!(Paranoid2);
    refused(stat_as_ordinary_user("-a"), &["forbids counting whole CPUs", "perf_event_paranoid=0"]);
    refused(
        stat_as_ordinary_user("-e page-faults:k"),
        &["forbids counting in the kernel", "perf_event_paranoid=1"],
    );
    if !is_root() {
        skip!("only root can start a process for another user to be refused");
    }
    let roots = Script::new("wait").start();
    refused(stat_as_ordinary_user(&format!("-p {}", roots.pid())), &["belongs to another user (uid 0)"]);
}

#[test]
fn a_seccomp_filter_is_named() {
    // The filter stays with this test's thread and what it starts.
    block_perf_events(libc::EPERM).unwrap();
    refused(stat("-e task-clock"), &["seccomp filter", "--cap-add PERFMON"]);
}

#[test]
fn the_number_of_descriptors_that_the_error_asks_for_is_enough() {
    require!(Counting);
    let running = Script::new("threads 40 ( hold ) wait").start();
    let with_limit = |limit: &str| {
        let line = format!(
            "ulimit -n {limit}; exec \"$0\" stat -e task-clock,page-faults -p {} true",
            running.pid()
        );
        Command::new("sh").args(["-c", &line]).arg(binary()).run()
    };
    let outcome = with_limit("30");
    outcome.assert_fails(125, &["the limit is 30"]);
    let needed = outcome.stderr.split("`ulimit -n ").nth(1).unwrap().split('`').next().unwrap();
    assert_eq!(with_limit(needed).status, Some(0));
}
