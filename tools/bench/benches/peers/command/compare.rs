//! What each of many runs of a command costs, in the tools that repeat one.

use std::process::Command;

use anyhow::Result;

use super::process;
use crate::path_from;
use crate::rounds::{Figures, Tool, interleave};
use crate::table::{Line, Table};

const EVENTS: &str = "task-clock,page-faults";

pub fn add_rows(table: &mut Table) {
    let many = [EVENTS; 100].join(",");
    for (name, events, runs) in [
        // hyperfine counts nothing, and so stands for the floor.
        ("`compare true`, a run (floor: hyperfine -N)", EVENTS, 200),
        ("`compare true`, a run, 1 event", "task-clock", 200),
        ("`compare true`, a run, 200 events", &many, 50),
    ] {
        table.add([Line { name, unit: "ms", targets: &[] }], || each_run(events, runs));
    }
}

fn each_run(events: &str, runs: u32) -> Result<Figures<1>> {
    Ok(interleave(5, &[Tool::Pmuon, Tool::Perf, Tool::Floor], |tool| {
        let (program, flags) = match tool {
            Tool::Perf => (process::find("perf")?, &["stat", "-e", events][..]),
            Tool::Floor => (process::find("hyperfine")?, &["-N"][..]),
            _ => (path_from("PMUON_BIN")?, &["compare", "-w", "0", "-e", events][..]),
        };
        let run = process::run(
            Command::new(program).args(flags).args(["-r", &runs.to_string()]).arg(process::find("true")?),
        )?;
        Ok([run.wall_ms / f64::from(runs)])
    }))
}
