//! `pmuon record`, judged by what `pmuon report` and other tools read in its files.

mod binaries;
mod crashes;
mod faults;
mod files;
mod hardware;
mod peers;
mod stacks;
mod stepping;
mod targets;

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Outcome, Run, binary};

/// The root of a stack whose outer callers are missing.
const CUT_OFF: &str = "[cut off]";

/// A directory that any user may record in.
struct Scratch(TempDir);

/// Folded stacks, outermost first, each with its weight.
#[derive(Debug)]
struct Stacks(Vec<(Vec<String>, f64)>);

impl Scratch {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        fs::set_permissions(&dir, Permissions::from_mode(0o777)).unwrap();
        Self(dir)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn names(&self) -> Vec<String> {
        let names =
            fs::read_dir(&self.0).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = names.collect();
        names.sort();
        names
    }

    /// `program` in this directory, with `words` split at spaces.
    fn command(&self, program: impl AsRef<Path>, words: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(words.split_whitespace()).current_dir(&self.0);
        command
    }

    fn pmuon(&self, words: &str) -> Command {
        self.command(binary(), words)
    }

    fn recorder(&self, flags: &str, program: &Path, arguments: &str) -> Command {
        let mut command = self.pmuon(&format!("record {flags} --"));
        command.arg(program).args(arguments.split_whitespace());
        command
    }

    #[track_caller]
    fn record(&self, flags: &str, program: &Path, arguments: &str) -> Outcome {
        succeeded(self.recorder(flags, program, arguments).run())
    }

    #[track_caller]
    fn report(&self, flags: &str) -> Value {
        serde_json::from_str(&succeeded(self.pmuon(&format!("report --format json {flags}")).run()).stdout)
            .unwrap()
    }

    #[track_caller]
    fn samples(&self, flags: &str) -> u64 {
        self.report(flags)["samples"].as_u64().unwrap()
    }

    #[track_caller]
    fn stacks(&self) -> Stacks {
        let folded = succeeded(self.pmuon("report --format folded").run()).stdout;
        let parse = |line: &str| {
            let (frames, weight) = line.rsplit_once(' ').unwrap();
            let plain = |name: &str| name.strip_prefix("split::").unwrap_or(name).to_owned();
            (frames.split(';').map(plain).collect(), weight.parse().unwrap())
        };
        Stacks(folded.lines().map(parse).collect())
    }
}

impl Stacks {
    /// Those that have `function`. There must be some.
    #[track_caller]
    fn through(&self, function: &str) -> Self {
        let found: Vec<_> =
            self.0.iter().filter(|(frames, _)| frames.iter().any(|frame| frame == function)).collect();
        assert!(!found.is_empty(), "no stack has `{function}`: {self:?}");
        Self(found.into_iter().cloned().collect())
    }

    fn weight(&self) -> f64 {
        self.0.iter().map(|(_, weight)| weight).sum()
    }

    /// The share that has these functions in this order, and is not cut off unless they say so.
    fn share_with(&self, functions: &[&str]) -> f64 {
        let matches = |frames: &[String]| {
            let mut rest = frames.iter();
            functions.iter().all(|function| rest.any(|frame| frame == function))
                && frames.iter().any(|frame| frame == CUT_OFF) == functions.contains(&CUT_OFF)
        };
        self.0.iter().filter(|(frames, _)| matches(frames)).map(|(_, weight)| weight).sum::<f64>()
            / self.weight()
    }

    /// Every stack through the last function must have the others before it.
    #[track_caller]
    fn assert_callers(&self, functions: &[&str]) {
        let stacks = self.through(functions[functions.len() - 1]);
        assert_eq!(stacks.share_with(functions), 1.0, "not all have {functions:?}: {stacks:?}");
    }

    #[track_caller]
    fn assert_split(&self) {
        for (function, expected) in [("seventy", 70.0), ("twenty", 20.0), ("ten", 10.0)] {
            let share = 100.0 * self.through(function).weight() / self.through("split").weight();
            assert!((share - expected).abs() <= 3.0, "`{function}` has {share:.1}%");
        }
    }
}

#[track_caller]
fn succeeded(outcome: Outcome) -> Outcome {
    assert_eq!(outcome.status, Some(0), "{outcome:?}");
    outcome
}

/// The number of samples that the closing summary gives.
#[track_caller]
fn recorded(stderr: &str) -> u64 {
    number_after("recorded ", stderr)
}

#[track_caller]
fn number_after(words: &str, text: &str) -> u64 {
    let (_, rest) = text.split_once(words).unwrap_or_else(|| panic!("no `{words}` in {text}"));
    rest.split(' ').next().unwrap().replace(',', "").parse().unwrap()
}

/// Starts a command that runs `split.c`, and waits until that is in `main`. Its input is a pipe.
fn start_until_ready(command: &mut Command) -> Child {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "ready\n", "{:?}", child.wait_with_output());
    child
}

/// The limit only keeps a failure from hanging.
#[track_caller]
fn wait_for(what: &str, mut has_happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < Duration::from_secs(120), "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Whether `program` runs here. If not, it says that this part of the test is skipped.
fn is_installed(program: &str) -> bool {
    let runs = Command::new(program).arg("--version").output().is_ok_and(|output| output.status.success());
    if !runs {
        pmuon_testkit::report_skip(&format!("it needs `{program}`"));
    }
    runs
}
