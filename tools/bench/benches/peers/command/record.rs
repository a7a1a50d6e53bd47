//! The rows for `record`, on large programs that this machine has.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use pmuon::record::{ByteOrder, Kind, Raw};

use super::process::{self, Run};
use crate::event::{CPU_CLOCK, Event, TASK_CLOCK};
use crate::rounds::{Figures, Skipped, Tool, interleave};
use crate::table::{Line, Table, Target};
use crate::{built_from_c, path_from};

const TOOLS: [Tool; 3] = [Tool::Pmuon, Tool::Perf, Tool::Floor];
/// perf at its fastest: no BPF tracking, and no pass for build ids.
const PERFS_FLAGS: [&str; 3] = ["--no-bpf-event", "-B", "-N"];
const TRACEPOINT: &str = "raw_syscalls:sys_enter";
/// `dd` makes two system calls for each.
const BLOCKS: u64 = 1_000_000;

const WORKLOADS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../testkit/workloads");
/// Shell commands, named after their programs. They get the folder of sources, and a file to write.
const PROGRAMS: [(&str, &str); 4] = [
    ("gcc", r#"for n in 1 2 3 4 5 6 7 8; do gcc -O3 -g -S "$0/script.c" -o "$1" || exit; done"#),
    ("rustc", r#"rustc --edition=2024 -O -Clto=fat "$0/split.rs" -o "$1""#),
    (
        "python3",
        "python3 -c 'import argparse, ast, inspect\n\
         for _ in range(30): ast.dump(ast.parse(inspect.getsource(argparse)))'",
    ),
    // The others end so soon that they mostly compare the tools' starts.
    (
        "python3 for 10 s",
        "python3 -c 'import argparse, ast, inspect, time\n\
         while time.process_time() < 10: ast.dump(ast.parse(inspect.getsource(argparse)))'",
    ),
];

pub fn add_rows(table: &mut Table) {
    let line = |name, unit, targets| Line { name, unit, targets };
    table.add([line("`record true`", "ms", &[Target::Lead(15.0)][..])], start_up);
    let hits = [
        line("`record`, 2 million tracepoint hits, own CPU", "ms", &[Target::Lead(3.0)]),
        line("`record`, 2 million tracepoint hits, lost", "%", &[Target::AtMost(0.0)]),
    ];
    table.add(hits, tracepoint_hits);
    for (program, script) in PROGRAMS {
        let [fp, unwound, size] = ["frame pointers, own CPU", "unwinding, own CPU", "unwinding, file"]
            .map(|what| format!("`record` {program}, {what}"));
        let cpu = |name| Line { name, unit: "ms", targets: &[Target::Lead(10.0)] };
        table.add([cpu(&fp)], || with_stacks("fp", program, script, |cpu_ms, _| [cpu_ms]));
        table.add([cpu(&unwound), Line { name: &size, unit: "MB", targets: &[Target::Lead(20.0)] }], || {
            with_stacks("dwarf", program, script, |cpu_ms, megabytes| [cpu_ms, megabytes])
        });
    }
}

fn start_up() -> Result<Figures<1>> {
    TASK_CLOCK.require_on(pmuon::Target::ThisThread)?;
    Ok(interleave(51, &TOOLS, |tool| {
        Ok([record(tool, CPU_CLOCK, &[], &Command::new(process::find("true")?))?.0.wall_ms])
    }))
}

fn with_stacks<const M: usize>(
    method: &str,
    program: &str,
    script: &str,
    figures: impl Fn(f64, f64) -> [f64; M],
) -> Result<Figures<M>> {
    TASK_CLOCK.require_on(pmuon::Target::ThisThread)?;
    process::find(program.split(' ').next().unwrap_or(program))?;
    let mut workload = Command::new(process::find("sh")?);
    workload.args(["-c", script, WORKLOADS]).arg(built_from_c("compiled")?);
    Ok(interleave(3, &TOOLS, |tool| {
        let stacks: &[&str] = match (tool, method) {
            (Tool::Floor, "fp") => &["-g"],
            (Tool::Floor, _) => &["-u"],
            _ => &["--call-graph", method],
        };
        let (run, file) = record(tool, CPU_CLOCK, &[&["-F", "10000"], stacks].concat(), &workload)?;
        let bytes = file.metadata()?.len();
        ensure!(bytes > 100_000, "it wrote only {bytes} bytes");
        Ok(figures(run.own_cpu_ms, bytes as f64 / 1e6))
    }))
}

fn tracepoint_hits() -> Result<Figures<2>> {
    let tracepoint =
        Event::tracepoint(TRACEPOINT).context("cannot read tracefs").map_err(Skipped::because)?;
    let mut workload = Command::new(process::find("dd")?);
    workload.args(["if=/dev/zero", "of=/dev/null", "bs=1", &format!("count={BLOCKS}")]);
    Ok(interleave(7, &TOOLS, |tool| {
        let (run, file) = record(tool, tracepoint, &[], &workload)?;
        let samples = if tool == Tool::Floor { bare_samples_in(&file)? } else { samples_in(&file)? };
        let due = 2 * BLOCKS;
        Ok([run.own_cpu_ms, 100.0 * due.saturating_sub(samples) as f64 / due as f64])
    }))
}

fn record(tool: Tool, event: Event, flags: &[&str], workload: &Command) -> Result<(Run, PathBuf)> {
    let numbers = format!("{}:{}", event.attr_type, event.config);
    let choice: &[&str] = match tool {
        Tool::Floor => &["-e", &numbers],
        // With no flags, each tool also has to choose the event.
        _ if flags.is_empty() && event == CPU_CLOCK => &[],
        _ => &["-e", event.name],
    };
    record_with(tool, &[choice, flags].concat(), workload)
}

/// Any earlier file is removed first, so that neither tool pays for freeing it.
pub fn record_with(tool: Tool, flags: &[&str], workload: &Command) -> Result<(Run, PathBuf)> {
    let file = built_from_c("recorded.data")?;
    let _ = std::fs::remove_file(&file);
    let mut command = Command::new(match tool {
        Tool::Perf => process::find("perf")?,
        Tool::Floor => built_from_c("floor-record")?,
        _ => path_from("PMUON_BIN")?,
    });
    command.args((tool != Tool::Floor).then_some("record"));
    command.args(PERFS_FLAGS.iter().filter(|_| tool == Tool::Perf)).args(flags);
    command.arg("-o").arg(&file).arg("--").arg(workload.get_program()).args(workload.get_args());
    Ok((process::run(&mut command)?, file))
}

pub fn samples_in(file: &Path) -> Result<u64> {
    let mut report = Command::new(path_from("PMUON_BIN")?);
    let json = process::run(report.args(["report", "--format", "json", "-i"]).arg(file))?.output;
    let (_, rest) = json.split_once("\"samples\":").context("the report has no count")?;
    Ok(rest.split(',').next().unwrap_or_default().trim().parse()?)
}

/// The floor's file is records and nothing else.
fn bare_samples_in(file: &Path) -> Result<u64> {
    let bytes = std::fs::read(file)?;
    Ok(Raw::all(&bytes, ByteOrder::NATIVE).filter(|raw| raw.kind() == Kind::SAMPLE).count() as u64)
}
