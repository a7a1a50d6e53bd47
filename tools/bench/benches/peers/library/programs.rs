//! The rows that a program of `tools/bench/c` times by itself: the perfmon layers, and the rest at their widest.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::contender::{Job, sample};
use super::floor::Floor;
use super::papi::Papi;
use crate::event::MINOR_FAULTS;
use crate::rounds::{Figures, Skipped, Tool, interleave};
use crate::table::{Line, Table};
use crate::{built_from_c, path_from};

const ROUNDS: usize = 7;
/// Of a row with thousands of threads or names.
const FEW_ROUNDS: usize = 3;

pub fn on_host(table: &mut Table) {
    for (layer, program) in [("libpfm-3", "perfmon2-client"), ("libpfm-2", "perfmon1-client")] {
        perfmon_rows(table, layer, program);
    }
    for events in [1, 200] {
        for (what, job) in [("perf.h, start and stop", "perf.h"), ("pmuon.h, open to close", "measure")] {
            add(table, &format!("{what}, events: {events}"), ROUNDS, &[Tool::Floor], |tool| {
                figure(&mut command("wide", if tool == Tool::Pmuon { job } else { "bare" }, events)?)
            });
        }
        add(table, &format!("pmuon.h, counters, read, events: {events}"), ROUNDS, &[], |_| {
            figure(&mut command("wide", "read", events)?)
        });
        add(table, &format!("region, pmuon.h, events: {events}"), ROUNDS, &[], |_| {
            figure(command("wide", "region-events", events)?.env("PMUON_REGIONS_OUTPUT", "/dev/null"))
        });
    }
    for threads in [1, 5000] {
        add(
            table,
            &format!("pmuon.h, a group on each, threads: {threads}"),
            FEW_ROUNDS,
            &[Tool::Floor],
            |tool| {
                figure(&mut command(
                    "wide",
                    if tool == Tool::Pmuon { "threads" } else { "bare-threads" },
                    threads,
                )?)
            },
        );
    }
    // PAPI's marks need a call to set it up for threads.
    let sizes: [(_, _, &[Tool]); 4] = [
        ("threads", 1, &[]),
        ("threads", 5000, &[]),
        ("names", 1, &[Tool::Papi]),
        ("names", 10_000, &[Tool::Papi]),
    ];
    for (kind, size, peers) in sizes {
        let names = [("each", "ns"), ("whole process", "ms")]
            .map(|(what, unit)| (format!("region, {kind}: {size}, {what}"), unit));
        table.add(names.each_ref().map(|(name, unit)| Line { name, unit, targets: &[] }), || {
            race(FEW_ROUNDS, peers, |tool| regions(tool, kind, size))
        });
    }
}

fn perfmon_rows(table: &mut Table, layer: &str, program: &str) {
    let own = |job, size| figure(&mut command(program, job, size)?);
    for (what, job) in [
        ("initialise and first dispatch", "initialize"),
        ("find an event", "find"),
        ("dispatch", "dispatch"),
        ("create and destroy a context", "create"),
    ] {
        add(table, &format!("{layer}: {what}"), ROUNDS, &[], |_| own(job, 1));
    }
    for (what, job, same) in [
        ("create, load, count and destroy", "measure", Job::Measure),
        ("stop and start", "stop", Job::StopAndStart),
        ("read a PMD", "read", Job::Read),
    ] {
        add(table, &format!("{layer}: {what}"), ROUNDS, &[Tool::Papi, Tool::Floor], |tool| match tool {
            Tool::Pmuon => own(job, 1),
            Tool::Papi => Ok(sample::<1, Papi<1>>(same, [MINOR_FAULTS])?[0]),
            _ => Ok(sample::<1, Floor<1>>(same, [MINOR_FAULTS])?[0]),
        });
    }
    for (what, job, size) in [
        ("an overflow and its restart", "overflow", 1),
        ("a context on each of 1,000 threads", "threads", 1000),
    ] {
        add(table, &format!("{layer}: {what}"), FEW_ROUNDS, &[Tool::Floor], |tool| match tool {
            Tool::Pmuon => own(job, size),
            _ => figure(&mut command(program, &format!("bare-{job}"), size)?),
        });
    }
}

fn add(table: &mut Table, name: &str, rounds: usize, others: &[Tool], sample: impl Fn(Tool) -> Result<f64>) {
    table.add(super::timed(name, &[]), || race(rounds, others, |tool| Ok([sample(tool)?])));
}

fn race<const M: usize>(
    rounds: usize,
    others: &[Tool],
    sample: impl Fn(Tool) -> Result<[f64; M]>,
) -> Result<Figures<M>> {
    MINOR_FAULTS.require_on(pmuon::Target::ThisThread)?;
    Ok(interleave(rounds, &[&[Tool::Pmuon], others].concat(), sample))
}

/// The whole process includes the report, as JSON in a file.
fn regions(tool: Tool, kind: &str, size: u32) -> Result<[f64; 2]> {
    let (folder, mut command) = (tempfile::tempdir()?, command("wide", &format!("region-{kind}"), size)?);
    if tool == Tool::Papi {
        path_from("PMUON_PAPI").map_err(Skipped::because)?;
        command.env("PAPI_EVENTS", MINOR_FAULTS.papi_name).env("PAPI_OUTPUT_DIRECTORY", folder.path());
    } else {
        command
            .env("PMUON_REGIONS", MINOR_FAULTS.name)
            .env("PMUON_REGIONS_OUTPUT", folder.path().join("r.json"));
    }
    let start = Instant::now();
    Ok([figure(&mut command)?, start.elapsed().as_secs_f64() * 1e3])
}

fn command(program: &str, job: &str, size: u32) -> Result<Command> {
    let mut command = Command::new(built_from_c(program)?);
    command
        .args([job, &size.to_string()])
        .env("PMUON_EVENT_MAP", format!("cpu_cycles={}", MINOR_FAULTS.name));
    Ok(command)
}

fn figure(command: &mut Command) -> Result<f64> {
    let output = command.output()?;
    ensure!(
        output.status.success() && output.stderr.is_empty(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?.trim().parse()?)
}
