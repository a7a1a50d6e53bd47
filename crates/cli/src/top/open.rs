//! Opens the counters that give the totals, and the sampler that says whose they are.

use pmuon::events::metric;
use pmuon::events::{Event, Generic, PmuKind};
use pmuon::query::{MetricSet, select_metrics};
use pmuon::sample::{Fields, SamplerBuilder, SideBand};
use pmuon::table::gather;
use pmuon::{Counters, Counts, Error, Follow, Machine, Row, Sampler, Status, Target, Workload};

use super::flags::Flags;
use super::ledger::Slot;
use super::schema::{Column, Measure, Schema, Source};
use crate::failure::{Failure, Result};
use crate::target;

const DEFAULT_EVENTS: &str = "cs,faults";

pub struct Opened {
    pub counters: Counters,
    pub sampler: Sampler,
    /// What opened the sampler.
    pub recipe: SamplerBuilder,
    pub schema: Schema,
    /// The command, if it is the target.
    pub workload: Option<Workload>,
}

/// The list of events is a clock, those of `-e`, and then the metrics' inputs.
pub struct Request<'a> {
    flags: &'a Flags,
    machine: Machine,
    /// `None` for the command.
    pub target: Option<Target>,
    metrics: MetricSet,
    takes_defaults: bool,
}

struct Sampling {
    sampler: Sampler,
    recipe: SamplerBuilder,
    /// For each counted event.
    slots: Vec<Option<Slot>>,
    notes: Vec<String>,
}

impl<'a> Request<'a> {
    pub fn new(flags: &'a Flags) -> Result<Self> {
        let (machine, takes_defaults) =
            (Machine::host(), flags.events.is_empty() && flags.metrics.is_empty());
        let mut metrics = select_metrics(&flags.metrics, &machine, !flags.events.is_empty())?;
        if takes_defaults && !machine.core_pmus().is_empty() {
            metrics = metric::select("ipc", &machine)?;
            metrics.retain(|metric| metric.name == "ipc");
        }
        let (target, metrics) =
            (flags.target.choose_one(&flags.command, "top")?, MetricSet::new(metrics, &machine));
        Ok(Self { flags, machine, target, metrics, takes_defaults })
    }

    fn is_on_cpus(&self) -> bool {
        !matches!(self.target, None | Some(Target::Processes(_) | Target::Threads(_)))
    }

    /// `command` is started only if it is the target, and only if the flags fit the events.
    pub fn open(&self, command: Option<std::process::Command>) -> Result<Opened> {
        let clock = if self.is_on_cpus() { "cpu-clock" } else { "task-clock" };
        let chosen =
            self.flags.events.iter().map(String::as_str).chain(self.takes_defaults.then_some(DEFAULT_EVENTS));
        let list = self.metrics.list_after(&Vec::from_iter([clock].into_iter().chain(chosen)))?;
        let mut builder = Counters::builder(list).machine(self.machine.clone());
        if self.flags.target.no_inherit {
            builder = builder.follow(Follow::Nothing);
        }
        let (counters, (sampler, recipe, schema), workload) = match (&self.target, command) {
            (None, Some(command)) => {
                let prepare =
                    |counters: &Counters, pid| self.complete(counters, |builder| builder.open_at_exec(pid));
                let ((counters, rest), workload) = builder.spawn_with(command, prepare)?;
                (counters, rest, Some(workload))
            }
            (target, _) => {
                let target = target.clone().unwrap_or(Target::AllCpus);
                let counters = builder.open(target.clone()).map_err(|error| self.explain(error))?;
                let rest = self.complete(&counters, |builder| builder.open(target.clone()));
                (counters, rest.map_err(|error| self.explain(error))?, None)
            }
        };
        Ok(Opened { counters, sampler, recipe, schema, workload })
    }

    fn explain(&self, error: Error) -> Failure {
        match &error {
            Error::CannotCount(refusals)
                if self.is_on_cpus()
                    && refusals.iter().any(|refusal| refusal.cause.status() == Status::Denied) =>
            {
                Failure::Refused(format!("{error}\n  or: watch your own work, with -p PID or a command"))
            }
            // Each event on a running thread is sampled on each CPU.
            Error::DescriptorLimit { .. } if !self.is_on_cpus() => Failure::Refused(format!(
                "{error}\n  or: watch its cgroup with -G, or start it under pmuon, which take few"
            )),
            _ => error.into(),
        }
    }

    fn complete(
        &self,
        counters: &Counters,
        open: impl Fn(&SamplerBuilder) -> pmuon::Result<Sampler>,
    ) -> pmuon::Result<(Sampler, SamplerBuilder, Schema)> {
        let counts = counters.last_read();
        let columns = self.columns(counts);
        let sort = self.flags.sort.as_deref().map_or(Ok(0), |name| find_column(&columns, counts, name))?;
        let Sampling { sampler, recipe, slots, notes } = self.sample(counts, open)?;
        let describe = |(row, slot): (Row<'_>, _)| Measure { scale: row.event().scale, slot };
        let schema = Schema {
            subject: self.subject(),
            measures: counts.rows().zip(slots).map(describe).collect(),
            metrics: self.metrics.placed(counts.rows().count() - self.metrics.input_count()),
            columns,
            sort,
            is_on_cpus: self.is_on_cpus(),
            includes_idle: matches!(self.target, Some(Target::AllCpus | Target::Cpus(_))),
            notes,
        };
        Ok((sampler, recipe, schema))
    }

    fn subject(&self) -> String {
        let subject = target::subject(self.target.as_ref(), &self.flags.command);
        match &self.target {
            Some(Target::Cgroup(name) | Target::CgroupOnCpus(name, _)) => {
                format!("cgroup {} on {subject}", name.display())
            }
            _ => subject,
        }
    }

    fn columns(&self, counts: &Counts) -> Vec<Column> {
        let rows: Vec<_> = counts.rows().enumerate().collect();
        let (own, inputs) = rows.split_at(rows.len() - self.metrics.input_count());
        let event = |&(index, row): &(usize, Row<'_>)| Column::of_event(index, row);
        let metrics =
            self.metrics.metrics().iter().enumerate().map(|(index, metric)| Column::of_metric(index, metric));
        let chosen = own.iter().filter(|(_, row)| !row.event().is_clock()).map(event);
        let mut columns = vec![event(&own[0])];
        if !self.takes_defaults {
            columns.extend(chosen.chain(metrics));
            return columns;
        }
        if inputs.iter().all(|&(_, row)| can_count(row)) {
            columns.extend(inputs.iter().rev().map(event).chain(metrics));
        }
        columns.extend(chosen);
        columns
    }

    /// An event that cannot be sampled is left out, and still has its totals.
    fn sample(
        &self,
        counts: &Counts,
        open: impl Fn(&SamplerBuilder) -> pmuon::Result<Sampler>,
    ) -> pmuon::Result<Sampling> {
        let clock = if self.is_on_cpus() { "cpu-clock:I" } else { "task-clock" };
        let wanted: Vec<Option<String>> = counts.rows().map(|row| self.sampled_form(row)).collect();
        let (mut names, mut refused) = (vec![clock], Vec::new());
        for name in wanted.iter().flatten() {
            if !names.contains(&name.as_str()) {
                names.push(name);
            }
        }
        let (sampler, recipe) = loop {
            let recipe = self.configure(Sampler::builder(names.join(",")));
            let refusals = match open(&recipe) {
                Err(Error::CannotSample(refusals))
                    if refusals.iter().all(|refusal| names[1..].contains(&refusal.event.as_str())) =>
                {
                    refusals
                }
                outcome => break (outcome?, recipe),
            };
            names.retain(|name| refusals.iter().all(|refusal| refusal.event != *name));
            refused.extend(refusals);
        };
        let slot = |(row, wanted): (Row<'_>, &Option<String>)| {
            let position = || names.iter().position(|name| Some(*name) == wanted.as_deref());
            built_in_slot(row.event()).or_else(|| position().map(Slot::of_samples))
        };
        let unsampled = counts.rows().zip(&wanted).filter_map(|(row, wanted)| {
            let refusal = refused.iter().find(|refusal| Some(&refusal.event) == wanted.as_ref())?;
            Some((&refusal.cause, row.name()))
        });
        let notes = gather(unsampled).into_iter().map(|(cause, names)| {
            format!("{names} can be counted but not sampled, and so not shared out: {cause}")
        });
        let mut notes: Vec<String> = notes.chain(sampler.notes().iter().cloned()).collect();
        if !sampler.events()[0].levels.kernel {
            notes.insert(
                0,
                "this user may sample user code only, so time in the kernel has no functions".into(),
            );
        }
        Ok(Sampling { slots: counts.rows().zip(&wanted).map(slot).collect(), sampler, recipe, notes })
    }

    fn sampled_form(&self, row: Row<'_>) -> Option<String> {
        let mut event =
            Some(row.event()).filter(|event| can_count(row) && built_in_slot(event).is_none())?.clone();
        let is_software = event.encodings.iter().all(|encoding| encoding.kind() == PmuKind::Software);
        let modifiers = &mut event.modifiers;
        (modifiers.pinned, modifiers.exclusive, modifiers.weak, modifiers.sample_read) =
            (false, false, false, false);
        // They come in bursts, which at a frequency the kernel passes over or blames on one task.
        if is_software && modifiers.period == 0 && modifiers.frequency == 0 {
            modifiers.period = self.flags.period;
        }
        Some(event.canonical_name())
    }

    fn configure(&self, builder: SamplerBuilder) -> SamplerBuilder {
        // Whole CPUs are interrupted even while idle. No rate is a multiple of the kernel's tick.
        let cpus = || self.machine.online_cpus().map_or(1, |cpus| cpus.len());
        let usual = match self.is_on_cpus().then(cpus) {
            None => 997,
            Some(..=8) => 499,
            Some(..=32) => 199,
            Some(_) => 97,
        };
        let builder = builder.machine(self.machine.clone()).hz(self.flags.frequency.unwrap_or(usual));
        let builder = builder.fields(Fields::CPU).side_band(SideBand::SYMBOLS | SideBand::SWITCHES);
        if self.flags.target.no_inherit { builder.follow(Follow::Nothing) } else { builder }
    }
}

fn can_count(row: Row<'_>) -> bool {
    !matches!(row.count().status(), Status::Unsupported | Status::Denied)
}

/// The records of context switches give these exactly, to any user.
fn built_in_slot(event: &Event) -> Option<Slot> {
    let is_switches = event.generic() == Some(Generic::CONTEXT_SWITCHES)
        && event.modifiers.levels.is_none_or(|levels| levels.kernel)
        && !event.modifiers.non_idle;
    event.is_clock().then_some(Slot::TIME).or(is_switches.then_some(Slot::SWITCHES))
}

fn find_column(columns: &[Column], counts: &Counts, name: &str) -> pmuon::Result<usize> {
    let mut known = Vec::new();
    for (position, column) in columns.iter().enumerate() {
        known.extend(
            [column.name.to_string(), column.heading(false).to_string()].map(|name| (position, name)),
        );
        if let Source::Event(index) = column.source
            && let Some(event) = counts.rows().nth(index).map(|row| row.event())
        {
            known.extend([event.name.clone(), event.canonical_name()].map(|name| (position, name)));
        }
    }
    known.push((0, "cpu".into()));
    let found = pmuon::events::position_of_name(name.trim(), known.iter().map(|(_, name)| &name[..]));
    found.map(|found| known[found].0).ok_or_else(|| Error::BadSetting {
        problem: format!("there is no column `{}` to sort by", name.escape_debug()).into(),
        fix: format!(
            "add it with -e or -M, or choose among {}",
            pmuon::table::quoted(columns.iter().map(|column| &*column.name))
        )
        .into(),
    })
}
