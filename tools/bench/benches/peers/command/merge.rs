//! The rows that merge the results of small and large jobs.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::{process, timed};
use crate::rounds::{Figures, Tool, interleave};
use crate::table::{Table, Target};

/// As many as a machine with a PMU counts by default.
const EVENTS: &str =
    "task-clock,page-faults,minor-faults,major-faults,context-switches,cpu-migrations,cycles,instructions";

pub fn add_rows(table: &mut Table) {
    let many = [EVENTS; 25].join(",");
    table.add(timed("`merge`, 2 ranks' counts", &[]), || counts(2, EVENTS, 1));
    table
        .add(timed("`merge`, 10,000 ranks' counts", &[Target::AtMost(2000.0)]), || counts(10_000, EVENTS, 1));
    table.add(timed("`merge`, 1,000 ranks of 200 events", &[]), || counts(1000, &many, 1));
    table.add(timed("`merge`, 64 ranks of 512 CPUs each", &[]), || counts(64, EVENTS, 512));
    table.add(timed("`merge`, 200 ranks' small recordings", &[]), || recordings(200, 1));
    table.add(timed("`merge`, 4 ranks' recordings of 500,000 samples", &[]), || recordings(4, 500));
}

/// Copies of one recording of page faults with stacks, which go by the numbers in their names.
fn recordings(ranks: u32, thousands: u32) -> Result<Figures<1>> {
    let (pmuon, folder) = (crate::path_from("PMUON_BIN")?, tempfile::tempdir()?);
    let path = |rank| folder.path().join(format!("perf.{rank}.data"));
    let work = format!("for turn in $(seq {thousands}); do dd if=/dev/zero of=/dev/null bs=4M count=1; done");
    let mut record = Command::new(&pmuon);
    process::run(
        record
            .args(["record", "-g", "-e", "page-faults", "-c", "1", "-o"])
            .arg(path(0))
            .args(["sh", "-c", &work]),
    )?;
    (1..ranks).try_for_each(|rank| fs::copy(path(0), path(rank)).map(drop))?;
    race(&pmuon, folder.path())
}

/// It fails if any rank is missing or damaged.
fn race(pmuon: &Path, folder: &Path) -> Result<Figures<1>> {
    Ok(interleave(5, &[Tool::Pmuon], |_| {
        Ok([process::run(Command::new(pmuon).arg("merge").arg(folder))?.wall_ms])
    }))
}

/// Each rank's file is a real one with another rank in it, and its rows once for each CPU.
fn counts(ranks: u32, events: &str, cpus: u32) -> Result<Figures<1>> {
    let (pmuon, folder) = (crate::path_from("PMUON_BIN")?, tempfile::tempdir()?);
    let mut stat = Command::new(&pmuon);
    stat.args(["stat", "--json", "-e", events, "true"])
        .env("PMUON_RANK", "0")
        .env("PMUON_RANKS", ranks.to_string());
    let mut first = process::run(&mut stat)?.output;
    for (start, end) in [("\"counts\":[", "],\"metrics\""), ("\"metrics\":[", "],\"notes\"")] {
        let rows = first.find(start).context("no rows")? + start.len()..first.find(end).context("no rows")?;
        let on_cpu = |cpu| first[rows.clone()].replace("\"cpu\":null", &format!("\"cpu\":{cpu}"));
        let all = Vec::from_iter((0..cpus).map(on_cpu)).join(",");
        first.replace_range(rows, &all);
    }
    for rank in 0..ranks {
        let document = first.replacen("\"rank\":0", &format!("\"rank\":{rank}"), 1);
        fs::write(folder.path().join(format!("counts.{rank}.json")), document)?;
    }
    race(&pmuon, folder.path())
}
