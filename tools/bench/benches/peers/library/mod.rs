//! The rows that time a call into a library.

mod contender;
mod floor;
mod from_c;
pub mod from_python;
pub mod hardware;
mod own;
pub mod papi;
mod perf_event2;
mod programs;
pub mod regions;
pub mod shared_object;

use anyhow::{Result, anyhow};
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use self::contender::{Contender, Job, sample};
use self::floor::Floor;
use self::own::{ByCounters, ByGroup, BySince};
use self::papi::Papi;
use crate::event::{Event, FOUR_SOFTWARE, PAGE_FAULTS, SWITCHES, TASK_CLOCK};
use crate::rounds::{Figures, Tool, interleave};
use crate::table::{Line, Table, Target};

const ROUNDS: usize = 301;
/// Only the kernel's own work varies there.
const ROUNDS_IN_LAB: usize = 9;
const EVERYONE: &[Tool] = &[Tool::Pmuon, Tool::Papi, Tool::PerfEvent2, Tool::Floor];
/// A read that needs no system call has no floor of system calls.
const NO_FLOOR: &[Tool] = &[Tool::Pmuon, Tool::Papi, Tool::PerfEvent2];

pub fn on_host(table: &mut Table) -> Result<()> {
    let _warm = crate::command::keep_warm();
    let (allowed, mut here) = (sched_getaffinity(None)?, CpuSet::new());
    here.set(sched_getcpu());
    sched_setaffinity(None, &here)?;

    for event in [TASK_CLOCK, SWITCHES] {
        let name = format!("read {}", event.name);
        table
            .add(timed(&name, &[Target::Lead(10.0)]), || race::<1, ByGroup<1>>(Job::Read, [event], NO_FLOOR));
    }
    system_call_reads(table, "1 event", [PAGE_FAULTS]);
    system_call_reads(table, "group of 4", FOUR_SOFTWARE);
    table.add(timed("start and stop, group of 4", &[Target::PercentOverFloor(10.0)]), || {
        race::<4, ByGroup<4>>(Job::StopAndStart, FOUR_SOFTWARE, EVERYONE)
    });
    table.add(timed("measure an empty closure, 2 events", &[]), || {
        race::<2, ByCounters>(Job::Measure, [TASK_CLOCK, PAGE_FAULTS], EVERYONE)
    });
    from_c::on_host(table);
    from_python::on_host(table);
    hardware::on_host(table);
    regions::on_host(table);
    sched_setaffinity(None, &allowed)?;
    programs::on_host(table);
    from_python::wide_rows(table);
    Ok(())
}

fn system_call_reads<const N: usize>(table: &mut Table, size: &str, events: [Event; N]) {
    let mut add = |call: &str, race: fn(Job, [Event; N], &[Tool]) -> Result<Figures<1>>| {
        let name = format!("read(2), {size}, `{call}`");
        table.add(timed(&name, &[Target::PercentOverFloor(5.0)]), || race(Job::Read, events, EVERYONE));
    };
    add("Group::read", race::<N, ByGroup<N>>);
    add("Group::since", race::<N, BySince<N>>);
    add("Counters::read", race::<N, ByCounters>);
}

fn rounds() -> usize {
    if crate::is_in_lab() { ROUNDS_IN_LAB } else { ROUNDS }
}

fn timed<'a>(name: &'a str, targets: &'a [Target]) -> [Line<'a>; 1] {
    [Line { name, unit: "ns", targets }]
}

fn race<const N: usize, Own: Contender<N>>(
    job: Job,
    events: [Event; N],
    contenders: &[Tool],
) -> Result<Figures<1>> {
    events[0].require_on(pmuon::Target::ThisThread)?;
    let has_user_reads = cfg!(target_arch = "x86_64") && events[0].is_hardware();
    Ok(interleave(rounds(), contenders, |tool| match tool {
        // The machine has the events, so nothing excuses pmuon.
        Tool::Pmuon => sample::<N, Own>(job, events).map_err(|error| anyhow!("{error:#}")),
        Tool::Papi => sample::<N, Papi<N>>(job, events),
        Tool::PerfEvent2 if has_user_reads => sample::<N, perf_event2::ByPage>(job, events),
        Tool::PerfEvent2 => sample::<N, perf_event2::BySystemCall>(job, events),
        Tool::Floor => sample::<N, Floor<N>>(job, events),
        Tool::Perf | Tool::Samply | Tool::Libpfm => unreachable!("none of them reads counters for a program"),
    }))
}
