//! The rows for `stat --in`.

use std::fs;
use std::process::Command;

use anyhow::{Result, bail, ensure};

use super::process;
use super::stat::first_column;
use crate::rounds::{Figures, Tool, interleave};
use crate::table::{Line, Table};

const CALLS: f64 = 1000.0;
/// Some 100 µs of work.
const TURNS: &str = "400000";

pub fn add_rows(table: &mut Table) {
    let line = |name, unit| Line { name, unit, targets: &[] };
    table.add(
        [line("`stat --in`, each call", "µs"), line("`stat --in`, each call, the program's CPU time", "µs")],
        || cost(9, "page-faults", "1"),
    );
    for (size, events, threads) in
        [("200 events", &["page-faults"; 200].join(",")[..], "1"), ("5,000 threads", "page-faults", "5000")]
    {
        let names =
            ["", ", the program's CPU time"].map(|part| format!("`stat --in`, {size}, each call{part}"));
        table.add(names.each_ref().map(|name| Line { name, unit: "µs", targets: &[] }), || {
            cost(3, events, threads)
        });
    }
    table.add([line("`stat --in`, 300 MB of debug data", "ms")], large_program);
    table.add([line("`stat --in`, error in the task-clock of each call", "µs")], error);
}

/// What the program prints, and then the count and the calls.
fn counted(event: &str, turns: &str, threads: &str) -> Result<[f64; 3]> {
    let mut stat = Command::new(crate::path_from("PMUON_BIN")?);
    stat.args(["stat", "-x,", "--in", "called", "-e", event]).arg(crate::built_from_c("called")?);
    let output = process::run(stat.args([&CALLS.to_string(), turns, threads]))?.output;
    match first_column(&output)[..] {
        [wall, cpu, count, .., CALLS] => Ok([wall, cpu, count]),
        _ => bail!("it did not count every call: {output}"),
    }
}

fn cost(rounds: usize, events: &str, threads: &str) -> Result<Figures<2>> {
    Ok(interleave(rounds, &[Tool::Pmuon], |_| {
        counted(events, "0", threads).map(|[wall, cpu, _]| [wall / CALLS, cpu / CALLS])
    }))
}

/// All of it is searched for inlined calls. It is a small program's, many times over.
fn large_program() -> Result<Figures<1>> {
    let folder = tempfile::tempdir()?;
    let [units, large] = ["units", "large"].map(|name| folder.path().join(name));
    let objcopy = |flag| {
        let mut command = Command::new(process::find("objcopy")?);
        command.arg(flag).arg(format!(".debug_info={}", units.display())).arg(crate::built_from_c("called")?);
        ensure!(command.arg(&large).status()?.success(), "objcopy failed");
        Ok(())
    };
    objcopy("--dump-section")?;
    let own = fs::read(&units)?;
    fs::write(&units, own.repeat(300_000_000 / own.len()))?;
    objcopy("--update-section")?;
    let mut stat = Command::new(crate::path_from("PMUON_BIN")?);
    stat.args(["stat", "-e", "page-faults", "--in", "called"]).arg(large).args(["1", "0"]);
    Ok(interleave(3, &[Tool::Pmuon], |_| Ok([process::run(&mut stat)?.wall_ms])))
}

fn error() -> Result<Figures<1>> {
    let mut errors = Vec::new();
    for _ in 0..7 {
        let alone =
            process::run(Command::new(crate::built_from_c("called")?).args([&CALLS.to_string(), TURNS]))?;
        let [_, _, milliseconds] = counted("task-clock", TURNS, "1")?;
        errors.push((milliseconds * 1e3 - first_column(&alone.output)[1]).abs() / CALLS);
    }
    // The median, since a lower quartile would flatter an error.
    errors.sort_by(f64::total_cmp);
    Ok(vec![(Tool::Pmuon, Ok([errors[errors.len() / 2]]))])
}
