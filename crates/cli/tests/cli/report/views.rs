//! The rows, graphs and notes of a report.

use std::fs;

use pmuon_testkit::{MadeUpEvent, PerfData, Split, require};
use serde_json::Value;

use super::{Recording, rows};
use crate::support::{Run, binary};

fn total(report: &Value, field: &str) -> f64 {
    rows(report).iter().map(|row| row[field].as_f64().unwrap()).sum()
}

#[test]
fn every_sort_key_divides_the_same_samples() {
    require!(Counting);
    let recording = Recording::by(binary(), "-e cpu-clock -g", &[&Split::C.path(), &"100", &"fork"]);
    for (keys, field, heading) in [
        ("function", "symbol", "Function"),
        ("dso", "module", "Module"),
        ("sym,srcline", "line", "Line"),
        ("file", "file", "File"),
        ("pid", "tid", "Thread"),
        ("process,module", "pid", "Process"),
        ("comm", "comm", "Command"),
        ("cpu", "cpu", "CPU"),
    ] {
        let report = recording.json(&format!("--sort {keys}"));
        assert_eq!(total(&report, "samples"), report["samples"].as_f64().unwrap(), "{keys}");
        assert!((total(&report, "share") - 1.0).abs() < 1e-9, "{keys}");
        assert!(rows(&report).iter().all(|row| row.get(field).is_some()), "{keys}: {report}");
        assert!(recording.text(&format!("report -s {keys}")).contains(heading), "{keys}");
    }

    let busiest = &rows(&recording.json("--sort thread"))[0].clone();
    let filtered = recording.json(&format!("--tid {} --sort comm", busiest["tid"]));
    assert_eq!(total(&filtered, "samples"), busiest["samples"].as_f64().unwrap());
    assert!(recording.text("report --comms nobody").contains("no sample matches"));
    assert!(rows(&recording.json("--percent-limit 5")).iter().all(|row| row["share"].as_f64() >= Some(0.05)));

    let graph_of = |flags, name| {
        let report = recording.json(flags);
        let row = rows(&report).iter().find(|row| row["symbol"] == name).unwrap();
        Vec::from_iter(
            row["graph"]
                .as_array()
                .unwrap()
                .iter()
                .map(|call| format!("{} {}", call["depth"], call["symbol"].as_str().unwrap_or("?"))),
        )
    };
    assert_eq!(graph_of("--callers --no-inline", "seventy")[..2], ["0 seventy", "1 split"]);
    assert_eq!(graph_of("--children -g --no-inline", "split")[..2], ["0 split", "1 seventy"]);
    assert!(recording.text("report --callers").contains("<- split"));
}

#[test]
fn perfs_flags_for_rows_and_stacks_work() {
    require!(Counting);
    let recording = Recording::by(binary(), "-e cpu-clock -g", &[&Split::C.path(), &"100"]);
    let whole = recording.json("--sort overhead,Symbol");
    let seventy = rows(&whole).iter().find(|row| row["symbol"] == "seventy").unwrap();
    let picked = recording.json(&format!("-S seventy,nothing -d {}", Split::C.path().display()));
    assert_eq!(rows(&picked), std::slice::from_ref(seventy));
    assert_eq!(recording.text("report -q -S seventy").lines().count(), 1);
    assert!(recording.text("report --dsos nothing").contains("no row matches"));
    let folded = recording.text("report --format folded --no-inline --max-stack 2");
    assert!(folded.contains("[cut off];split;seventy "), "{folded}");
    let script = recording.text("script --header -G -F event");
    assert!(script.starts_with("# ====") && script.contains("\n# event : name = cpu-clock"), "{script}");
}

#[test]
fn filters_and_fields_may_have_spaces_capitals_and_spare_commas() {
    let mut made = PerfData::new(MadeUpEvent { name: "cycles", ..MadeUpEvent::default() });
    (1..=3).for_each(|pid| _ = made.thread(pid, pid).sample(0x1000, 0, &[]));
    let recording = Recording::of_bytes(&made.file());
    let clean = recording.text("script -e cycles --pid 1,3 -F pid,event");
    assert_eq!(clean.lines().count(), 2);
    let typed = ["-e", " CYCLES,", "--pid", "1, 3,", "-F", "PID, event,"];
    assert_eq!(recording.command(binary(), "script").args(typed).run().stdout, clean);
    recording.pmuon("script -c nobody").assert_fails(0, &["no sample matches the filters"]);
}

#[test]
fn events_are_kept_apart() {
    require!(Counting);
    let recording =
        Recording::by(binary(), "-e cpu-clock -e page-faults/period=1/", &[&Split::C.path(), &"30"]);
    let report = recording.json("");
    assert_eq!(report["events"].as_array().unwrap().len(), 2);
    assert!((total(&report, "share") - 2.0).abs() < 1e-9);
    assert!(recording.pmuon("report --format folded").stderr.contains("holds one event"));
    let faults = recording.text("report --format folded -e page-faults");
    let weights = faults.lines().map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap());
    assert_eq!(weights.sum::<u64>(), report["events"][1]["samples"]);
    recording.pmuon("report -e cycles").assert_fails(1, &["no event `cycles`", "`cpu-clock"]);
    recording.pmuon("script -F addr").assert_fails(1, &["without the field `addr`"]);
    recording.pmuon("script -F ip,+sym").assert_fails(2, &["every field"]);
}

#[test]
fn names_stay_text_and_a_changed_binary_says_why_it_has_none() {
    require!(Counting);
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("a\x1b[2J\n\u{9b}b");
    // Another thread's child could inherit a descriptor of ours, and keep the copy from being run.
    assert!(std::process::Command::new("cp").arg(Split::C.path()).arg(&program).status().unwrap().success());
    let recording = Recording::by(binary(), "-e cpu-clock -g", &[&program, &"30"]);
    assert!(recording.text("report").contains("seventy"));

    fs::remove_file(&program).and_then(|()| fs::copy(Split::WithFramePointers.path(), &program)).unwrap();
    for words in ["report -g -s comm,dso,sym", "report --json -s pid,dso", "report --format folded", "script"]
    {
        let outcome = recording.pmuon(words);
        let all = outcome.stdout + &outcome.stderr;
        assert!(all.contains("build id") && !all.contains("seventy"), "{all}");
        assert!(!all.contains(['\x1b', '\u{9b}']) && !all.contains("2J\n"), "{all:?}");
    }
}
