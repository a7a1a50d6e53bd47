//! The rows that time the Python module. Their floor is the same call in Rust.

use std::process::Command;

use anyhow::Result;

use super::contender::{Contender, Job, sample};
use super::own::{ByCounters, ByGroup, BySince};
use crate::command::process;
use crate::event::{self, Event, FOUR_SOFTWARE, PAGE_FAULTS, TASK_CLOCK};
use crate::rounds::{Figures, Skipped, Tool, interleave};
use crate::table::{Line, Table, Target};

const ROUNDS: usize = 7;
const WITHIN: &[Target] = &[Target::AtMost(100.0)];
pub const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/timings.py");
const WIDE_SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/wide.py");

pub fn on_host(table: &mut Table) {
    add::<1, ByGroup<1>>(table, "Group.read", Job::Read, [TASK_CLOCK], WITHIN);
    add::<4, ByGroup<4>>(table, "Group.read", Job::Read, FOUR_SOFTWARE, WITHIN);
    add::<1, BySince<1>>(table, "Group.since", Job::Read, [TASK_CLOCK], WITHIN);
    add::<4, BySince<4>>(table, "Group.since", Job::Read, FOUR_SOFTWARE, WITHIN);
    add::<4, ByCounters>(table, "Counters.read", Job::Read, FOUR_SOFTWARE, WITHIN);
    add::<2, ByCounters>(table, "measure", Job::Measure, [TASK_CLOCK, PAGE_FAULTS], &[]);
}

/// Each is a job of the script's that has no like in Rust.
pub fn wide_rows(table: &mut Table) {
    let jobs = [
        "import",
        "list",
        "list all of a model",
        "encode",
        "run true",
        "measure, events: 200",
        "counts as a dict, events: 200",
        "measure on each, threads: 5000",
        "region, names: 1",
        "region, names: 10000",
        "report, names: 10000",
    ];
    for job in jobs {
        table.add([Line { name: &format!("Python: {job}"), unit: "µs", targets: &[] }], || {
            PAGE_FAULTS.require_on(pmuon::Target::ThisThread)?;
            let python = crate::path_from("PMUON_PYTHON").map_err(Skipped::because)?;
            Ok(interleave(3, &[Tool::Pmuon], |_| {
                Ok([process::run(Command::new(&python).args([WIDE_SCRIPT, job]))?.output.trim().parse()?])
            }))
        });
    }
}

fn add<const N: usize, InRust: Contender<N>>(
    table: &mut Table,
    call: &str,
    job: Job,
    events: [Event; N],
    targets: &[Target],
) {
    let name =
        format!("Python: `{call}`, {}", if N == 1 { events[0].name.into() } else { format!("{N} events") });
    let lines = [
        Line { name: &name, unit: "ns", targets: &[] },
        Line { name: &format!("{name}, over Rust"), unit: "ns", targets },
    ];
    table.add(lines, || race::<N, InRust>(call, job, events));
}

fn race<const N: usize, InRust: Contender<N>>(
    call: &str,
    job: Job,
    events: [Event; N],
) -> Result<Figures<2>> {
    events[0].require_on(pmuon::Target::ThisThread)?;
    let python = crate::path_from("PMUON_PYTHON").map_err(Skipped::because)?;
    let mut figures = interleave(ROUNDS, &[Tool::Pmuon, Tool::Floor], |tool| match tool {
        Tool::Floor => interleave(9, &[tool], |_| sample::<N, InRust>(job, events)).remove(0).1,
        _ => {
            let run = process::run(Command::new(&python).args([SCRIPT, call, &event::list(&events)]))?;
            Ok([run.output.trim().parse()?])
        }
    });
    figures.sort_by_key(|(tool, _)| *tool == Tool::Pmuon);
    let ([rust], [python]) = (figures.remove(0).1?, figures.remove(0).1?);
    Ok(vec![(Tool::Pmuon, Ok([python, python - rust])), (Tool::Floor, Ok([rust, 0.0]))])
}
