//! `pmuon compare`. Every verdict that is asserted here follows from exact counts, never from times.

mod faults;
mod gates;
mod running;

use std::process::{Command, Stdio};

use pmuon_testkit::{Script, block_perf_events, in_own_process, instruction_loop, lock_breakpoints, require};
use serde_json::{Value, json};

use crate::support::{Outcome, Run, binary};

/// `pmuon compare` with `flags`, which are split at spaces, and no warm-up.
fn compare(flags: &str, commands: &[&str]) -> Command {
    let mut command = Command::new(binary());
    command.args(["compare", "-w", "0"]).args(flags.split_whitespace()).args(commands).stdin(Stdio::null());
    command
}

fn text_of(script: &Script) -> String {
    shlex::try_join(script.argv().iter().map(String::as_str)).unwrap()
}

fn touching(pages: u64) -> String {
    text_of(&Script::new(format!("touch {pages}")))
}

/// A breakpoint, and commands that hit it exactly these many times.
fn writing<const N: usize>(writes: [u64; N]) -> (String, [String; N]) {
    let script = Script::new("");
    (script.breakpoint(), writes.map(|writes| text_of(&script.with_steps(format!("write {writes}")))))
}

#[track_caller]
fn document(outcome: &Outcome) -> Value {
    serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("no JSON in {outcome:?}"))
}

/// One field of each command's row for `event`.
fn column(document: &Value, event: &str, field: &str) -> Value {
    let rows = document["results"].as_array().unwrap().iter().filter(|row| row["event"] == event);
    rows.map(|row| row[field].clone()).collect()
}

#[test]
fn exact_counts_give_exact_changes_and_stop_at_the_first_look() {
    require!(Breakpoints);
    let (event, [base, more, less]) = writing([10, 12, 5]);
    let found = document(
        &compare(&format!("--json --budget 1h --precision 9 -e {event}"), &[&base, &more, &less, &base])
            .run(),
    );
    assert_eq!(column(&found, &event, "mean"), json!([10.0, 12.0, 5.0, 10.0]));
    assert_eq!(column(&found, &event, "change_percent"), json!([null, 20.0, -50.0, 0.0]));
    assert_eq!(column(&found, &event, "verdict"), json!(["baseline", "more", "less", "same"]));
    assert_eq!(
        [&found["schema"], &found["rounds"], &found["stopped"]],
        [&json!(1), &json!(10), &json!("settled")]
    );
}

#[test]
fn lab_events_that_do_not_fit_take_more_runs_and_stay_exact() {
    require!(ExactLab);
    let events = Vec::from_iter((0..9).map(|index| format!("armv8_pmuv3/event=8,name=i{index}/u"))).join(",");
    let program = instruction_loop().to_str().unwrap();
    let found = document(&compare(&format!("--json -r 3 -M ipc -e {events}"), &[program, program]).run());
    for name in (0..9).map(|index| format!("i{index}")) {
        assert_eq!(column(&found, &name, "mean"), json!([2_000_005.0, 2_000_005.0]), "{found}");
    }
    assert!((column(&found, "ipc", "mean")[1].as_f64().unwrap() - 0.25).abs() < 0.01, "{found}");
}

#[test]
fn breakpoints_beyond_the_slots_are_counted_in_further_runs() {
    require!(Breakpoints);
    let _slots = lock_breakpoints();
    let (event, [command]) = writing([3]);
    let others = Vec::from_iter((0..4).map(|_| Script::new("").breakpoint())).join(",");
    let found = document(&compare(&format!("--json -r 2 -e {others},{event}"), &[&command]).run());
    assert_eq!(column(&found, &event, "mean"), json!([3.0]), "{found}");
}

#[test]
fn peak_memory_is_the_commands_own() {
    let page = rustix::param::page_size() as f64;
    let tiny = instruction_loop().to_str().unwrap();
    let found = document(&compare("--json -r 3 -e peak-memory", &[tiny, &touching(4000)]).run());
    let [tiny, large] =
        [0, 1].map(|index| column(&found, "peak-memory", "min")[index].as_f64().unwrap() / page);
    // The kernel's count may be off by a batch, which grows with the CPUs, for each of two kinds of page.
    let cpus = pmuon::Machine::host().online_cpus().unwrap().len();
    let slack = 2.0 * (2 * cpus).max(32) as f64;
    assert!(tiny < 32.0 + slack && (4000.0 - 2.0 * slack..5000.0 + slack).contains(&large), "{found}");
}

#[test]
fn a_missing_count_is_null_and_has_a_reason() {
    require!(Counting, NoPmu);
    let flags = "-r 3 -e cycles,page-faults";
    let found = document(&compare(&format!("--json {flags}"), &["true", "true"]).run());
    for field in ["mean", "change_percent", "interval_percent"] {
        assert_eq!(column(&found, "cycles", field), json!([null, null]));
    }
    assert_eq!(column(&found, "cycles", "verdict"), json!(["baseline", "inconclusive"]));
    let strict = compare(&format!("--strict {flags}"), &["true", "true"]).run();
    strict.assert_fails(1, &["no value for `cycles`"]);
    assert!(
        strict.stdout.contains("<unsupported>") && strict.stdout.contains("no hardware PMU"),
        "{strict:?}"
    );
}

#[test]
fn time_and_memory_are_compared_where_nothing_can_be_counted() {
    in_own_process(|| {
        block_perf_events(libc::EPERM).unwrap();
        let found = document(&compare("--json -r 1", &["true", "true"]).run());
        assert_eq!(column(&found, "wall-time", "runs"), json!([1, 1]));
        assert!(found["notes"][0].as_str().unwrap().contains("cannot count"), "{found}");
        compare("-e page-faults", &["true", "true"]).run().assert_fails(1, &["cannot count `page-faults`"]);
    });
}

#[test]
fn names_stay_text_in_every_format() {
    let name = "a|`b`\x1b[2J<i>";
    let printed = |format| compare(&format!("-r 1 -e wall-time -n {name} {format}"), &["true", "true"]).run();
    assert!(printed("").stdout.contains(r"against `a|`b`\u{1b}[2J<i>`:"));
    let markdown = printed("--markdown").stdout;
    assert!(markdown.contains(r"against `` a|`b`\u{1b}[2J<i> ``:") && markdown.contains("\n| wall-time | "));
    assert_eq!(column(&document(&printed("--json")), "wall-time", "name"), json!([name, null]));
}
