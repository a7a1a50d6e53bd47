//! `stat` on many threads, and with many events.

use std::process::Command;

use anyhow::{Result, ensure};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::sleepers::Sleepers;
use super::{process, timed};
use crate::event::{self, FOUR_SOFTWARE, TASK_CLOCK};
use crate::path_from;
use crate::rounds::{Figures, Tool, interleave};
use crate::table::Table;

pub fn add_rows(table: &mut Table) {
    for (name, threads, events, flags) in [
        ("`stat -p`, 5,000 threads, 1 event", 5000, 1, "-p"),
        ("`stat -t`, 5,000 threads, 1 event", 5000, 1, "-t"),
        ("`stat --per-thread --json`, 5,000 threads, 3 events", 5000, 3, "--per-thread -j -p"),
        ("`stat --per-thread`, 90 threads, 200 events", 90, 200, "--per-thread -p"),
    ] {
        table.add(timed(name, &[]), || attach(threads, events, flags));
    }
}

/// `flags` ends with the one that takes the ids.
///
/// The threads sleep on one CPU and the tools run on another, as is likely on a large machine. Left to chance,
/// a run takes under half as long whenever they meet, since the kernel then needs no interrupts.
fn attach(threads: usize, events: usize, flags: &str) -> Result<Figures<1>> {
    let allowed = sched_getaffinity(None)?;
    let cpus = Vec::from_iter((0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)));
    let on = |cpu| {
        let mut only = CpuSet::new();
        only.set(cpu);
        sched_setaffinity(None, &only)
    };
    on(cpus[0])?;
    let sleepers = Sleepers::start(threads);
    on(cpus[cpus.len() - 1])?;
    let figures = sleepers.and_then(|sleepers| race(&sleepers, threads, events, flags));
    sched_setaffinity(None, &allowed)?;
    figures
}

fn race(sleepers: &Sleepers, threads: usize, events: usize, flags: &str) -> Result<Figures<1>> {
    TASK_CLOCK.require_on(pmuon::Target::Process(sleepers.pid()))?;
    let ids = if flags.ends_with("-t") { sleepers.tids()? } else { sleepers.pid().to_string() };
    let list = event::list(&FOUR_SOFTWARE.repeat(50)[..events]);
    let rows = events * if flags.contains("--per-thread") { threads } else { 1 };
    Ok(interleave(5, &[Tool::Pmuon, Tool::Perf], |tool| {
        let mut command =
            Command::new(if tool == Tool::Perf { process::find("perf")? } else { path_from("PMUON_BIN")? });
        command
            .args(["stat", "-e", &list])
            .args(flags.split(' '))
            .args([&ids, "--"])
            .arg(process::find("true")?);
        let run = process::run(&mut command)?;
        let printed = run.output.matches(FOUR_SOFTWARE[0].name).count();
        ensure!(printed >= rows.div_ceil(FOUR_SOFTWARE.len()), "it printed only {printed} rows");
        Ok([run.wall_ms])
    }))
}
