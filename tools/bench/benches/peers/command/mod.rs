//! The rows that time the command as a whole process.

mod catalog;
mod compare;
mod enlarge;
mod frames;
mod function;
mod merge;
pub mod process;
mod record;
mod report;
mod report_wide;
mod serve;
mod shapes;
pub mod sleepers;
mod stat;
mod wide_stat;

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pmuon::Counters;
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};

use self::sleepers::Sleepers;
use self::stat::Stat;
use crate::event::{
    CPU_CLOCK, Event, FOUR_SOFTWARE, MINOR_FAULTS, PAGE_FAULTS, SWITCHES, TASK_CLOCK, TRACEFS,
};
use crate::rounds::{Figures, Skipped, Tool, interleave};
use crate::table::{Line, Table, Target};

const TWO_EVENTS: [Event; 2] = [TASK_CLOCK, PAGE_FAULTS];
const START_UP_LEAD: &[Target] = &[Target::Lead(4.0)];
/// The kernel turns its scheduler hooks off a second after the last per-task event is closed.
const COOLING_TIME: Duration = Duration::from_millis(1200);
const INTERVAL_MS: f64 = 10.0;

pub fn on_host(table: &mut Table) -> Result<()> {
    pmuon::raise_descriptor_limit();
    process::adopt_orphans()?;
    let tracefs = mount_private_tracefs();

    let warm = keep_warm();
    let kinds = ["hw", "sw", "cache", "pmu", "metric"];
    table.add(timed("`list`", &[Target::Lead(8.0)]), || list([&[]; 2], "page-faults"));
    table.add(timed("`list`, both with tracepoints", &[Target::Lead(8.0)]), || {
        list([&["--all"], &[]], "sched:sched_switch")
    });
    table.add(timed("`list`, neither with tracepoints", &[]), || list([&[], &kinds], "page-faults"));
    table.add(timed("`list`, a search", &[]), || list([&["faults"]; 2], "page-faults"));
    let many = FOUR_SOFTWARE.repeat(50);
    for (size, events, targets) in [
        ("2 events", &TWO_EVENTS[..], START_UP_LEAD),
        ("default events", &[], START_UP_LEAD),
        ("1 event", &[TASK_CLOCK], &[]),
        ("200 events", &many, &[]),
    ] {
        let name = format!("`stat true`, {size}");
        table.add(timed(&name, targets), || wall_time(&Stat::of(events), 201, Duration::ZERO));
    }
    let name = "`stat true`, 2 events, peak memory";
    table.add([Line { name, unit: "MiB", targets: &[Target::Lead(3.0)] }], peak_memory);
    table.add(timed("`stat true`, 4 tracepoints", &[Target::Lead(10.0)]), || tracepoints(tracefs));
    table.add(timed("attach to 1,000 threads, 4 events", &[Target::Lead(1.4)]), attach);
    table.add(
        [
            Line { name: "`stat -a -I 10` for 2 s, own CPU time", unit: "ms", targets: &[Target::Lead(2.0)] },
            Line { name: "`stat -a -I 10` for 2 s, drift", unit: "ms", targets: &[Target::AtMost(1.0)] },
        ],
        intervals,
    );
    wide_stat::add_rows(table);
    catalog::add_rows(table);
    compare::add_rows(table);
    function::add_rows(table);
    record::add_rows(table);
    shapes::add_rows(table);
    serve::add_rows(table);
    drop(warm);
    table.add(timed("`stat true`, 2 events, cold", &[]), || {
        wall_time(&Stat::of(&TWO_EVENTS), 9, COOLING_TIME)
    });
    merge::add_rows(table);
    report::add_rows(table);
    report_wide::add_rows(table);
    frames::add_rows(table);
    Ok(())
}

/// While any per-task event is open, opening another does not wait for the scheduler hooks.
pub fn keep_warm() -> Option<Counters> {
    Counters::builder("dummy").stopped().open(pmuon::Target::ThisThread).ok()
}

fn timed<'a>(name: &'a str, targets: &'a [Target]) -> [Line<'a>; 1] {
    [Line { name, unit: "ms", targets }]
}

fn wall_time(stat: &Stat<'_>, rounds: usize, pause: Duration) -> Result<Figures<1>> {
    stat.race(rounds, |mut command| {
        std::thread::sleep(pause);
        Ok([process::run(&mut command)?.wall_ms])
    })
}

fn list([own, perfs]: [&[&str]; 2], expected: &str) -> Result<Figures<1>> {
    Ok(interleave(51, &[Tool::Pmuon, Tool::Perf], |tool| {
        let program =
            if tool == Tool::Perf { process::find("perf")? } else { crate::path_from("PMUON_BIN")? };
        let run = process::run(Command::new(program).arg("list").args(if tool == Tool::Perf {
            perfs
        } else {
            own
        }))?;
        ensure!(run.output.contains(expected), "it did not list {expected}");
        Ok([run.wall_ms])
    }))
}

fn peak_memory() -> Result<Figures<1>> {
    Stat::of(&TWO_EVENTS).race(21, |command| {
        let mut measured = Command::new(crate::built_from_c("peak-memory")?);
        let run = process::run(measured.arg(command.get_program()).args(command.get_args()))?;
        Ok([run.output.lines().last().unwrap_or_default().parse::<f64>()? / 1024.0])
    })
}

/// perf mounts tracefs if it finds none, and would leave it mounted on the host.
fn mount_private_tracefs() -> Result<()> {
    process::unshare_mounts()?;
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    match mount("tracefs", TRACEFS, "tracefs", MountFlags::empty(), None) {
        Err(rustix::io::Errno::BUSY) => Ok(()),
        mounted => Ok(mounted?),
    }
}

fn tracepoints(tracefs: Result<()>) -> Result<Figures<1>> {
    let names = [
        "raw_syscalls:sys_enter",
        "raw_syscalls:sys_exit",
        "sched:sched_process_exec",
        "sched:sched_process_exit",
    ];
    let events = tracefs.and_then(|()| names.into_iter().map(Event::tracepoint).collect::<Result<Vec<_>>>());
    let events = events.context("cannot mount and read tracefs").map_err(Skipped::because)?;
    wall_time(&Stat::of(&events), 15, Duration::ZERO)
}

fn attach() -> Result<Figures<1>> {
    let events = [SWITCHES, TASK_CLOCK, PAGE_FAULTS, MINOR_FAULTS];
    let sleepers = Sleepers::start(1000)?;
    let pid = sleepers.pid().to_string();
    SWITCHES.require_on(pmuon::Target::Process(sleepers.pid()))?;
    // Stopping the process makes each of its threads run, and be switched out.
    let rouse = format!("kill -STOP {pid}; sleep 0.1; kill -CONT {pid}; sleep 0.1");
    let stat = Stat {
        flags: &["-p", &pid],
        checked_on: &["sh", "-c", &rouse],
        least: &[1000.0, f64::MIN_POSITIVE, 0.0, 0.0],
        ..Stat::of(&events)
    };
    wall_time(&stat, 41, Duration::ZERO)
}

fn intervals() -> Result<Figures<2>> {
    SWITCHES.require_on(pmuon::Target::AllCpus)?;
    let events = [CPU_CLOCK, SWITCHES, PAGE_FAULTS, MINOR_FAULTS];
    let stat = Stat {
        flags: &["-a"],
        timed_flags: &["-x,", "-I", &INTERVAL_MS.to_string()],
        timed_on: &["sleep", "2"],
        ..Stat::of(&events)
    };
    stat.race(5, |mut command| {
        let run = process::run(&mut command)?;
        let mut timestamps = stat::first_column(&run.output);
        timestamps.dedup();
        // The command's exit cuts the last interval short.
        timestamps.pop();
        ensure!(timestamps.len() > 100, "it printed only {} intervals", timestamps.len());
        let due_ms = timestamps.len() as f64 * INTERVAL_MS;
        Ok([run.cpu_ms, (timestamps[timestamps.len() - 1] * 1e3 - due_ms).abs()])
    })
}
