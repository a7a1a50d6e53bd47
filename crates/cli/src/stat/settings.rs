//! What the flags ask for, checked and in the library's terms.

use std::ffi::OsString;
use std::process::Command;
use std::time::Duration;

use pmuon::events::metric::Metric;
use pmuon::events::written_groups;
use pmuon::query::MetricSet;
use pmuon::{Builder, Cause, Counters, Follow, Machine, Target};

use super::flags::Flags;
use super::function::Inside;
use super::times::{self, Time};
use crate::control::{Control, Start};
use crate::failure::{Failure, Result};
use crate::target;

const SCHEDULER_AND_FAULTS: &str = "context-switches,cpu-migrations,page-faults";
/// Any stop can move a thread, so migrations are left out.
const IN_A_FUNCTION: &str = "task-clock,context-switches,page-faults";
/// The two sides of a ratio share a group, so that they count at the same times.
const HARDWARE_BY_DETAIL: [&[[&str; 2]]; 3] = [
    &[["cycles", "instructions"], ["branches", "branch-misses"]],
    &[["L1-dcache-loads", "L1-dcache-load-misses"], ["LLC-loads", "LLC-load-misses"]],
    &[
        ["L1-icache-loads", "L1-icache-load-misses"],
        ["dTLB-loads", "dTLB-load-misses"],
        ["iTLB-loads", "iTLB-load-misses"],
    ],
];

pub struct Settings {
    /// What each run of the command counts. There are several only under `--exact`, and each has one
    /// batch unless there are several cgroups.
    pub passes: Vec<Vec<Batch>>,
    /// Each with where its inputs are, counted from the first input.
    pub metrics: Vec<(Metric, Vec<usize>)>,
    /// A list ends with this many events of pmuon's choice, which are dropped if the CPU lacks them.
    pub optional: usize,
    /// After those come this many inputs of metrics.
    pub inputs: usize,
    pub command: Vec<OsString>,
    pub inside: Option<Inside>,
    pub start: Start,
    pub control: Option<Control>,
    pub interval: Option<Duration>,
    pub interval_count: Option<u64>,
    pub timeout: Option<Duration>,
    /// `u64::MAX` runs until Ctrl-C.
    pub repeat: Option<u64>,
    /// Whether each CPU or thread gets its own line.
    pub apart: bool,
    pub strict: bool,
    /// Why the events that pmuon chose include no hardware ones.
    pub no_hardware: Option<Cause>,
}

/// Events that are opened together.
#[derive(Clone)]
pub struct Batch {
    pub builder: Builder,
    /// `None` for the command.
    pub target: Option<Target>,
    /// Empty for the whole system, where other batches have cgroups.
    pub cgroup: Option<String>,
    /// Which of the cgroups this is.
    pub number: usize,
    /// Whether its list ends with the optional events and the inputs. One of each cgroup's does.
    pub has_extras: bool,
    /// Where its events are in the whole list, if that was split.
    pub positions: Option<Vec<usize>>,
}

impl Settings {
    pub fn new(flags: &Flags) -> Result<Self> {
        let (control, inside) = (flags.control.open()?, Inside::new(flags)?);
        let target = flags.target.choose(&flags.command);
        let on_cpus = matches!(target, Some(Target::AllCpus | Target::Cpus(_)));
        check_combination(flags, on_cpus)?;

        let machine = Machine::host();
        let metrics = MetricSet::select(&flags.metrics, &machine, !flags.events.is_empty())?;
        let takes_defaults = flags.events.is_empty() && metrics.metrics().is_empty();
        let details = usize::from(!takes_defaults)..=usize::from(flags.detailed).min(2);
        let mut pairs: Vec<_> = details.flat_map(|detail| HARDWARE_BY_DETAIL[detail]).collect();
        let no_hardware = (!pairs.is_empty() && machine.core_pmus().is_empty() && machine.lists_pmus())
            .then(|| Cause::NoPmu { virtualization: machine.virtualization() });
        pairs.retain(|_| no_hardware.is_none());

        let mut times = Vec::new();
        let written = Vec::from_iter(flags.events.iter().map(|list| times::stand_in(list, &mut times)));
        let is_whole_command = target.is_none()
            && flags.interval.is_none()
            && control.is_none()
            && flags.control.start() == Start::AtOnce;
        check_times(&times, inside.is_some(), is_whole_command)?;
        let lists = events_by_cgroup(flags, &written)?;
        let batch = |(index, (cgroup, mut events)): (usize, (Option<String>, Vec<String>))| {
            let number = lists.iter().rposition(|(other, _)| *other == cgroup).unwrap_or(index);
            if takes_defaults {
                events.push(if inside.is_some() {
                    IN_A_FUNCTION.to_owned()
                } else {
                    software_events(on_cpus)
                });
            }
            let list = if index == number {
                events.extend(pairs.iter().map(|pair| weak_group(pair)));
                metrics.list_after(&events)?
            } else {
                events.join(",")
            };
            let mut builder = Counters::builder(list).machine(machine.clone());
            if let Some(inside) = &inside {
                builder = builder.inside(inside.function());
            }
            if flags.target.no_inherit {
                builder = builder.follow(Follow::Nothing);
            }
            if flags.strict && pairs.is_empty() {
                builder = builder.strict();
            }
            let target = match (cgroup.as_deref(), &target) {
                (None | Some(""), _) => target.clone(),
                (Some(name), Some(Target::Cpus(cpus))) => {
                    Some(Target::CgroupOnCpus(name.into(), cpus.clone()))
                }
                (Some(name), _) => Some(Target::Cgroup(name.into())),
            };
            Ok(Batch { builder, target, cgroup, number, has_extras: index == number, positions: None })
        };
        let batches: Vec<Batch> = lists.iter().cloned().enumerate().map(batch).collect::<Result<_>>()?;
        Ok(Self {
            passes: if flags.exact { split(&batches)? } else { vec![batches] },
            optional: 2 * pairs.len(),
            inputs: metrics.input_count(),
            metrics: metrics.placed(0),
            command: flags.command.clone(),
            inside,
            start: flags.control.start(),
            control,
            interval: flags.interval,
            interval_count: flags.interval_count,
            timeout: flags.timeout,
            repeat: flags.repeat.map(|runs| if runs == 0 { u64::MAX } else { runs }),
            apart: flags.no_aggr || flags.per_thread,
            strict: flags.strict,
            no_hardware,
        })
    }

    /// `None` for the command.
    pub fn target(&self) -> Option<&Target> {
        self.passes[0][0].target.as_ref()
    }

    pub fn is_one_run(&self) -> bool {
        self.repeat.is_none() && self.passes.len() == 1
    }

    pub fn command(&self) -> Option<Command> {
        target::command(&self.command)
    }

    /// What is counted, in words.
    pub fn subject(&self) -> String {
        target::subject(self.target(), &self.command)
    }
}

/// The default events in one list, for a command that shows those that the CPU lacks.
pub fn default_events(on_cpus: bool, machine: &Machine) -> String {
    let pairs = HARDWARE_BY_DETAIL[0].iter().filter(|_| !machine.core_pmus().is_empty());
    [software_events(on_cpus)].into_iter().chain(pairs.map(weak_group)).collect::<Vec<_>>().join(",")
}

fn software_events(on_cpus: bool) -> String {
    format!("{},{SCHEDULER_AND_FAULTS}", if on_cpus { "cpu-clock" } else { "task-clock" })
}

fn weak_group([first, second]: &[&str; 2]) -> String {
    format!("{{{first},{second}}}:W")
}

fn split(batches: &[Batch]) -> Result<Vec<Vec<Batch>>> {
    let [batch] = batches else { return Err(Failure::Usage("--exact takes one cgroup at most".to_owned())) };
    let pass = |(builder, positions)| vec![Batch { builder, positions: Some(positions), ..batch.clone() }];
    Ok(batch.builder.passes()?.into_iter().map(pass).collect())
}

fn check_combination(flags: &Flags, on_cpus: bool) -> Result<()> {
    let problem = if flags.no_aggr && !on_cpus {
        "-A gives a row to each CPU, and no CPUs are counted\n  fix: add -a or -C"
    } else if flags.function.is_some() && on_cpus {
        "--in needs a program to look in\n  fix: give a command, or -p"
    } else if flags.per_thread && flags.target.pid.is_empty() && flags.target.tid.is_empty() {
        "--per-thread needs running threads to attach to\n  fix: add -p or -t"
    } else if flags.repeat.is_some_and(|runs| runs != 1)
        && flags.command.is_empty()
        && flags.timeout.is_none()
    {
        "-r has nothing to repeat\n  fix: give a command, or --timeout"
    } else {
        return Ok(());
    };
    Err(Failure::Usage(problem.to_owned()))
}

fn check_times(times: &[Time], is_inside: bool, is_whole_command: bool) -> Result<()> {
    let problem = if is_inside && !times.is_empty() {
        "duration_time, user_time and system_time are not kept for a function"
    } else if !is_whole_command && times.iter().any(|&time| time != Time::Elapsed) {
        "user_time and system_time are kept only for a command's whole run, with no other target, -I, -D or --control"
    } else {
        return Ok(());
    };
    Err(Failure::Usage(format!("{problem}\n  fix: count task-clock")))
}

/// Each run of written events that share a cgroup. An empty list stands for the default events.
fn events_by_cgroup(flags: &Flags, written: &[String]) -> Result<Vec<(Option<String>, Vec<String>)>> {
    // Each list is checked alone, or a brace left open in one could be closed by the next.
    let lists = written.iter().map(|list| written_groups(list));
    let groups = lists.collect::<Result<Vec<_>, _>>()?.concat();
    let names: Vec<&str> = flags.target.cgroup.iter().map(|name| name.trim()).collect();
    if names.iter().all(|name| name.is_empty()) && !names.is_empty() {
        return Err(Failure::Usage("-G names no cgroup".to_owned()));
    }
    if names.len() <= 1 {
        return Ok(vec![(names.first().map(|&name| name.to_owned()), written.to_vec())]);
    }
    if groups.is_empty() {
        return Ok(names.iter().map(|&name| (Some(name.to_owned()), Vec::new())).collect());
    }
    let (mut batches, mut names) = (Vec::<(Option<String>, Vec<String>)>::new(), names.into_iter());
    for (text, size) in groups {
        let own: Vec<&str> = (0..size).map(|_| names.next().unwrap_or("")).collect();
        if own.iter().any(|name| *name != own[0]) {
            let fix = "name the same cgroup once for each event in the group";
            return Err(Failure::Usage(format!("the group `{text}` cannot span cgroups\n  fix: {fix}")));
        }
        match batches.last_mut().filter(|(name, _)| name.as_deref() == Some(own[0])) {
            Some((_, events)) => events.push(text.to_owned()),
            None => batches.push((Some(own[0].to_owned()), vec![text.to_owned()])),
        }
    }
    match names.find(|name| !name.is_empty()) {
        Some(spare) => Err(Failure::Usage(format!(
            "there is no event left for cgroup `{spare}`: -G gives its cgroups to the events in turn\n  \
             fix: repeat the event, as in -e cycles,cycles -G one,two"
        ))),
        None => Ok(batches),
    }
}
