//! `stat --in`. The work of each function is in `calls.c`.

use std::io::{Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use pmuon_testkit::{CALLS_WATCHPOINT, Need, calls, habits, lab, lock_breakpoints, panics, plugin, require};
use serde_json::{Value, json};

use crate::hardship::skip_under_emulation;
use crate::support::{Counting, Outcome, Run, column, stat, stat_as_ordinary_user, values};

/// Tracing is slow under emulation, so the lab runs these for one account.
macro_rules! require_tracing {
    () => {
        require!(Breakpoints);
        if lab().is_some() {
            require!(Root);
        }
        let _lock = lock_breakpoints();
    };
}

mod faults;

fn run_in(mut stat: Command, function: &str, program: &Path, words: &str) -> Outcome {
    stat.args(["--in", function, "--"]).arg(program).args(words.split_whitespace()).run()
}

/// The units of work, and the outermost calls.
#[track_caller]
fn work_in(function: &str, program: &Path, words: &str) -> [u64; 2] {
    let outcome = run_in(stat(&format!("--json -e {CALLS_WATCHPOINT}")), function, program, words);
    assert_eq!(column(&outcome.json(), "status"), ["exact"], "{outcome:?}");
    [outcome.totals()[0], outcome.json()["function"]["outermost_calls"].as_u64().unwrap()]
}

#[test]
fn an_ordinary_user_gets_exact_counts_for_a_function_in_each_thread() {
    require!(Breakpoints);
    let _lock = lock_breakpoints();
    let stat = stat_as_ordinary_user(&format!("--json -e page-faults,{CALLS_WATCHPOINT}"));
    let outcome = run_in(stat, "simple", calls(), "threads 3");
    assert_eq!(outcome.totals(), [60, 60]);
    let document = outcome.json();
    assert_eq!((&document["function"]["calls"], &document["metrics"][0]["value"]), (&json!(12), &json!(5.0)));
}

#[test]
fn the_stops_around_a_function_are_not_in_its_kernel_events() {
    require!(Kernel, Tracepoints);
    require_tracing!();
    let events =
        "syscalls:sys_enter_getppid,raw_syscalls:sys_enter,signal:signal_deliver,cs,sched:sched_switch";
    let outcome = run_in(stat(&format!("--json -e {{{events}}}")), "simple", calls(), "simple 20");
    let [known @ .., switches, traced] = &outcome.totals()[..] else { panic!("{outcome:?}") };
    assert_eq!(known, [100, 100, 0]);
    // Other work can take the CPU at any time, so only the share of the stops is known.
    let raw = column(&outcome.json(), "raw");
    assert_eq!([switches + 20, traced + 20], [3, 4].map(|at| raw[at].as_u64().unwrap()));
    assert!(lab().is_none() || *switches < 20, "{outcome:?}");
}

#[test]
fn a_function_is_counted_however_it_is_entered_and_left() {
    require_tracing!();
    for (function, words, expected) in [
        ("tail", "tail", [6, 1]),
        ("simple", "tail", [5, 1]),
        ("jumping", "jumping", [9, 3]),
        ("forking", "forking", [5, 1]),
        ("simple", "exec", [15, 3]),
        ("napping", "signals", [5, 1]),
        ("leaving", "leaving", [4, 1]),
        ("geo::area", "overloads", [11, 2]),
        ("area(double)", "overloads", [10, 1]),
        ("_ZN3geo4areaEi", "overloads", [1, 1]),
    ] {
        assert_eq!(work_in(function, calls(), words), expected, "{function} in {words}");
    }
    assert_eq!(work_in("risky", panics(), ""), [18, 3]);
}

#[test]
fn a_function_is_found_in_a_library_each_time_that_is_loaded() {
    require_tracing!();
    let words = format!("plugin {}", plugin().display());
    assert_eq!(work_in("plugin:plain@V1", calls(), &words), [8, 4]);
    assert_eq!(work_in("indirect", calls(), &words), [12, 4]);
    // The C library has chosen its implementation before the program starts. `tail` is two tests past `empty`.
    let compared = |words| work_in("libc:strcmp", calls(), words)[1];
    assert_eq!(compared("tail") - compared("empty"), 2);
}

#[test]
fn recursion_counts_each_event_once_and_numbers_every_call() {
    require_tracing!();
    for (flags, all) in [("", json!(12)), ("--outermost", Value::Null)] {
        let outcome =
            run_in(stat(&format!("--json -e page-faults {flags}")), "recursive", calls(), "recursive 10");
        let function = &outcome.json()["function"];
        assert_eq!(
            (outcome.totals(), &function["calls"], &function["outermost_calls"]),
            (vec![24], &all, &json!(2))
        );
    }
    let csv = run_in(stat("-x, -r 2 -e page-faults"), "recursive", calls(), "recursive 10").stderr;
    let rows = Vec::from_iter(csv.lines().map(|line| Vec::from_iter(line.split(','))));
    assert!(rows.iter().all(|row| row.len() == 8), "{csv}");
    assert_eq!([rows[1][0], rows[1][2], rows[2][0], rows[2][2]], ["12", "calls", "2", "outermost-calls"]);
}

#[test]
fn lab_a_function_has_just_its_own_instructions() {
    require!(ExactLab);
    // A stop at each turn of its loop would take minutes.
    let outcome = run_in(stat("--json -e instructions,cycles"), "spinning", calls(), "spinning 100000");
    assert_eq!(outcome.totals(), [3 * 200_001, 4 * 3 * 200_001]);
    assert_eq!(outcome.json()["function"]["calls"], 3);
    if Need::Kernel.is_met() {
        let document =
            run_in(stat("--json -e instructions:uk"), "spinning", calls(), "spinning 100000").json();
        // The timer's interrupts are in it too.
        assert!(values(&document)[0].abs_diff(600_003) < 60_000, "{document}");
        assert_eq!(column(&document, "status"), ["estimated"]);
    }
}

#[test]
fn a_function_that_cannot_be_counted_is_explained() {
    require_tracing!();
    for (function, phrases) in [
        ("vanished", &["inlined it into main", "noinline"][..]),
        ("simpel", &["there is no function `simpel` in calls", "did you mean: simple"]),
        ("many", &["names 17 functions", "many(int) at calls", "before its own code ran"]),
        (" ", &["names no function"]),
    ] {
        run_in(stat("-e page-faults"), function, calls(), "vanished").assert_fails(125, phrases);
    }
    stat("--in simple").run().assert_fails(125, &["needs a program"]);
    let outcome = run_in(stat("-e page-faults,cpu-migrations"), "simple", calls(), "vanished");
    outcome.assert_fails(0, &["0  calls", "was not called", "any stop can move the thread"]);
}

#[test]
fn counting_a_function_leaves_signals_waits_and_children_as_they_were() {
    require_tracing!();
    // On arm64 an ignored signal can still interrupt a wait.
    for habit in ["signals", "family"].into_iter().chain(cfg!(target_arch = "x86_64").then_some("waits")) {
        let outcome = run_in(stat("--json -e page-faults"), "main", habits(), habit);
        assert_eq!(outcome.status, Some(7), "{habit}: {outcome:?}");
    }
}

/// Sends the program `bytes`, and waits until it has made the calls for each.
fn ask(child: &mut Child, bytes: usize) {
    child.stdin.as_mut().unwrap().write_all(&vec![b'.'; bytes]).unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut vec![0; bytes]).unwrap();
}

#[test]
fn a_function_is_counted_in_a_running_process_again_and_again() {
    require!(Root);
    require_tracing!();
    let mut server = Command::new(calls());
    let mut server =
        server.args(["serving", "2"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    server.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    for _ in 0..2 {
        let counting = Counting::start(&format!("-e {CALLS_WATCHPOINT} --in simple -p {}", server.id()));
        ask(&mut server, 3);
        assert_eq!(counting.interrupt().totals(), [30]);
    }
    stat(&format!("--in absent -p {}", server.id())).run().assert_fails(125, &["no function `absent`"]);
    ask(&mut server, 1);
    drop(server.stdin.take());
    assert!(server.wait().unwrap().success());
}

#[test]
fn every_call_is_counted_among_more_threads_than_are_searched_at_each_stop() {
    require_tracing!();
    skip_under_emulation!();
    assert_eq!(work_in("simple", calls(), "crowd 100"), [100 * 2 * 5, 100 * 2]);
}
