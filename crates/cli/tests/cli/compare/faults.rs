//! `compare` when commands fail, when it is killed, and on files that it cannot trust.

use std::fs::{self, File};
use std::process::Stdio;
use std::time::Duration;

use pmuon_testkit::{attempts, moment, require};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{column, compare, document, writing};
use crate::hardship::{assert_nothing_is_left, skip_under_emulation, with_limit};
use crate::support::{Run, signal};

#[test]
fn a_program_that_never_started_or_was_killed_is_not_measured() {
    let run = |flag, command| compare(&format!("-r 1 -e wall-time {flag}"), &[command]).run();
    let any = "--ignore-failure";
    run(any, "absent-program >/dev/null").assert_fails(1, &["could not be started", "--ignore-failure=127"]);
    run(any, "sh -c 'kill -9 $$'; exit $?").assert_fails(1, &["signal 9"]);
    run("--ignore-failure=1,127,", "exit 127").assert_fails(0, &[]);
    run("--ignore-failure=1", "exit 2").assert_fails(1, &["status 2"]);
}

#[test]
fn a_kill_leaves_no_process_and_a_whole_file() {
    skip_under_emulation!();
    let dir = tempfile::tempdir().unwrap();
    let (path, word) = (dir.path().join("out.json"), dir.path().to_str().unwrap());
    for attempt in 0..attempts(4, 300) {
        fs::write(&path, r#"{"schema": 1}"#).unwrap();
        let mut command = compare(&format!("-r 10 -o {}", path.display()), &[&format!("true {word}")]);
        let mut child = command.stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(moment(attempt, Duration::from_millis(60)));
        signal(&child, [Signal::KILL, Signal::TERM, Signal::HUP][attempt as usize % 3]);
        child.wait().unwrap();
        assert_nothing_is_left(word);
        assert_eq!(serde_json::from_slice::<Value>(&fs::read(&path).unwrap()).unwrap()["schema"], 1);
    }
}

#[test]
fn a_result_that_cannot_be_written_is_shown_and_the_older_one_stays() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("out.json"), "old").unwrap();
    let mut command = with_limit("-f 0", &compare("-r 1 -e wall-time -o out.json", &["true"]));
    command.current_dir(&dir).run().assert_fails(1, &["\"wall-time\"", "cannot write to `out.json`"]);
    assert_eq!(fs::read_to_string(dir.path().join("out.json")).unwrap(), "old");
    let full = File::create("/dev/full").unwrap();
    compare("-r 1 -e wall-time", &["true"]).stdout(full).run().assert_fails(1, &["wall-time", "No space"]);
}

#[test]
fn with_few_descriptors_it_counts_exactly_or_says_so() {
    require!(Breakpoints);
    skip_under_emulation!();
    let (event, [command]) = writing([7]);
    for limit in (6..30).step_by(24 / attempts(6, 24) as usize) {
        let outcome =
            with_limit(&format!("-n {limit}"), &compare(&format!("--json -r 2 -e {event}"), &[&command]))
                .run();
        if outcome.status == Some(0) {
            assert_eq!(column(&document(&outcome), &event, "mean"), json!([7.0]), "{limit}");
        } else {
            assert!(
                ["descriptors", "open files"].iter().any(|it| outcome.stderr.contains(it)),
                "{outcome:?}"
            );
        }
    }
}

#[test]
fn a_baseline_is_only_read_in_any_order_and_within_limits() {
    let dir = tempfile::tempdir().unwrap();
    let mut saved = document(&compare("--json -r 3 -e wall-time -n a -n b", &["true", "true"]).run());
    saved["shell"] = "touch ran".into();
    let results = saved["results"].as_array_mut().unwrap();
    results.iter_mut().for_each(|entry| entry["command"] = "touch ran".into());
    results.sort_by_key(|entry| entry["event"].to_string());
    let run = |text: &str| {
        fs::write(dir.path().join("saved"), text).unwrap();
        compare("--json -r 1 -e wall-time -n b --baseline saved", &["true"]).current_dir(&dir).run()
    };
    let found = document(&run(&saved.to_string()));
    assert_eq!(
        ["wall-time", "peak-memory"].map(|row| column(&found, row, "runs")),
        [json!([3, 1]), json!([3, 1])]
    );
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);

    saved["results"][0]["stddev"] = (-1).into();
    run(&saved.to_string()).assert_fails(1, &["`stddev` of 0 or more"]);
    let nested = format!(r#"{{"schema":1,"results":[{{"x":{}{}}}]}}"#, "[".repeat(9999), "]".repeat(9999));
    run(&nested).assert_fails(1, &["recursion limit"]);
    compare("--baseline /dev/zero", &["true"]).run().assert_fails(1, &["larger than 64 MiB"]);
}
