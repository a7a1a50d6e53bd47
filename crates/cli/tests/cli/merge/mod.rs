//! The ranks of a parallel job: their files' names, and `pmuon merge`. `tools/mpi/check` has a real launcher.

mod counts;
mod faults;
mod names;
mod recordings;
mod regions;
mod roll;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Outcome, Run, binary};

/// A job's working directory.
struct Job(TempDir);

impl Job {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl ToString) {
        fs::write(self.path(name), content.to_string()).unwrap();
    }

    /// With `words` split at spaces.
    fn pmuon(&self, words: &str) -> Command {
        let mut command = Command::new(binary());
        command.args(words.split_whitespace()).current_dir(&self.0);
        command
    }

    /// As Open MPI would start it.
    fn in_rank(&self, rank: u32, ranks: u32, words: &str) -> Command {
        let mut command = self.pmuon(words);
        command.env("OMPI_COMM_WORLD_RANK", rank.to_string()).env("OMPI_COMM_WORLD_SIZE", ranks.to_string());
        command
    }

    fn merge(&self, words: &str) -> Outcome {
        self.pmuon(&format!("merge {words}")).run()
    }

    #[track_caller]
    fn merged(&self, words: &str, status: i32) -> Value {
        let outcome = self.merge(&format!("--json {words}"));
        assert_eq!(outcome.status, Some(status), "{outcome:?}");
        serde_json::from_str(&outcome.stdout).unwrap()
    }

    /// Writes `out.RANK.json` for each rank, with these counts.
    fn with_counts(counts: impl IntoIterator<Item = Value, IntoIter: ExactSizeIterator>) -> Self {
        let (job, counts) = (Self::new(), counts.into_iter());
        let ranks = counts.len();
        for (rank, counts) in counts.enumerate() {
            job.write(&format!("out.{rank}.json"), document(rank, ranks, json!({"counts": counts})));
        }
        job
    }
}

/// A rank's JSON, with `more` fields or other values.
fn document(rank: usize, ranks: usize, more: Value) -> Value {
    let mut document =
        json!({"schema": 1, "rank": rank, "ranks": ranks, "host": "node", "job": "7", "elapsed_ns": 1000});
    document.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    document
}

fn count(event: &str, value: impl Into<Value>, status: &str) -> Value {
    json!({"event": event, "value": value.into(), "unit": "", "status": status, "levels": ["user", "kernel"]})
}

fn fields(object: &Value, names: &str) -> Value {
    names
        .split(' ')
        .map(|name| object.get(name).unwrap_or_else(|| panic!("no {name} in {object}")).clone())
        .collect()
}

/// The sum, and the least and the most with their ranks.
fn spread(row: &Value) -> Value {
    fields(row, "sum min min_rank max max_rank")
}

/// Whether some line has these words, whatever the spaces.
#[track_caller]
fn assert_line(text: &str, words: &str) {
    assert!(text.lines().any(|line| line.split_whitespace().eq(words.split(' '))), "no `{words}` in\n{text}");
}
