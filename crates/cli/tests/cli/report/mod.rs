//! `pmuon report` and `pmuon script`.

mod branches;
mod corpus;
mod faults;
mod hardware_corpus;
mod like_perf;
mod memory;
mod strangers;
mod streams;
mod traces;
mod views;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Outcome, Run, binary};

/// Each way to show samples.
const FORMS: [&str; 8] = [
    "script",
    "report",
    "report --format json",
    "report --format folded",
    "report --format svg",
    "report --format html",
    "report --format pprof",
    "report --format firefox",
];

/// A recording, and a home directory that keeps perf's caches and settings out of the tests.
struct Recording {
    path: PathBuf,
    home: TempDir,
}

impl Recording {
    fn at(path: &Path) -> Self {
        let home = tempfile::tempdir().unwrap();
        Self { path: home.path().join(path), home }
    }

    fn of_bytes(bytes: &[u8]) -> Self {
        let recording = Self::at(Path::new("perf.data"));
        std::fs::write(&recording.path, bytes).unwrap();
        recording
    }

    /// Runs `recorder record FLAGS -- COMMAND`.
    #[track_caller]
    fn by(recorder: impl AsRef<OsStr>, flags: &str, command: &[&dyn AsRef<OsStr>]) -> Self {
        let recording = Self::at(Path::new("perf.data"));
        let outcome =
            recording.command(recorder, &format!("record -o perf.data {flags} --")).args(command).run();
        assert_eq!(outcome.status, Some(0), "{outcome:?}");
        recording
    }

    /// 2,000 page faults, each of them sampled.
    fn of_faults() -> Self {
        let argv = pmuon_testkit::Script::new("touch 2000").argv();
        Self::by(binary(), "-e page-faults -c 1", &Vec::from_iter(argv.iter().map(|word| word as _)))
    }

    fn command(&self, program: impl AsRef<OsStr>, words: &str) -> Command {
        let mut command = Command::new(program);
        command.args(words.split_whitespace()).current_dir(&self.home).stdin(Stdio::null());
        command.env("HOME", self.home.path()).env("PERF_CONFIG_NOSYSTEM", "1").env("DEBUGINFOD_URLS", "");
        command
    }

    fn read_with(&self, program: impl AsRef<OsStr>, words: &str) -> Outcome {
        self.command(program, words).arg("-i").arg(&self.path).run()
    }

    fn pmuon(&self, words: &str) -> Outcome {
        self.read_with(binary(), words)
    }

    #[track_caller]
    fn text(&self, words: &str) -> String {
        let outcome = self.pmuon(words);
        assert_eq!(outcome.status, Some(0), "{words}: {outcome:?}");
        outcome.stdout
    }

    #[track_caller]
    fn json(&self, flags: &str) -> Value {
        serde_json::from_str(&self.text(&format!("report --format json {flags}"))).unwrap()
    }
}

fn rows(report: &Value) -> &[Value] {
    report["rows"].as_array().unwrap()
}

/// Some fields of each row of a table. `from/line` is a field within a field.
#[track_caller]
fn pick(table: &Value, fields: &[&str]) -> Value {
    let field = |row: &Value, field| {
        row.pointer(&format!("/{field}")).unwrap_or_else(|| panic!("no {field} in {row}")).clone()
    };
    table
        .as_array()
        .unwrap()
        .iter()
        .map(|row| Value::from_iter(fields.iter().map(|name| field(row, name))))
        .collect()
}

/// Whether `perf` is version 6.1, whose layout `script` has. `None` if there is none.
fn perf_is_6_1() -> Option<bool> {
    let version =
        Command::new("perf").arg("--version").output().ok().filter(|output| output.status.success())?;
    Some(version.stdout.starts_with(b"perf version 6.1."))
}

#[track_caller]
fn assert_same_lines(ours: &str, perfs: &str, what: &str) {
    for (number, (ours, perfs)) in ours.lines().zip(perfs.lines()).enumerate() {
        assert_eq!(ours, perfs, "{what}, line {}", number + 1);
    }
    assert_eq!(ours.lines().count(), perfs.lines().count(), "{what}");
}
