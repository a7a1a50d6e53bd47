//! What is counted for every target, and under which names.

use pmuon::events::Event;
use pmuon::events::metric::Metric;
use pmuon::query::{MetricSet, missing_metrics};
use pmuon::table::{gather, quoted};
use pmuon::{Builder, Counters, Counts, Error, Follow, Levels, Machine, Refusal, Target};

use super::flags::Flags;
use super::log::warn;
use crate::failure::{Failure, Result};
use crate::stat;

pub struct Selection {
    pub builder: Builder,
    /// In the order of the list, without repeats.
    pub events: Vec<Exported>,
    /// Each with the positions of its inputs in the list.
    pub metrics: Vec<(Metric, Vec<usize>)>,
    pub by_cpu: bool,
}

pub struct Exported {
    /// In the list.
    pub position: usize,
    pub label: String,
    pub event: Event,
    pub levels: Levels,
}

impl Selection {
    /// Opens the events on `trial` without starting them, so that a mistake shows before any target does.
    pub fn new(flags: &Flags, trial: Target, machine: &Machine) -> Result<Self> {
        let metrics = MetricSet::select(&flags.metrics, machine, !flags.events.is_empty())?;
        let unavailable = || {
            metrics
                .metrics()
                .iter()
                .filter_map(|metric| Some((&metric.name[..], metric.unavailable.as_deref()?)))
        };
        if unavailable().next().is_some() {
            let refusal = missing_metrics(unavailable());
            if flags.strict {
                return Err(refusal.into());
            }
            warn(refusal);
        }
        let on_cpus = matches!(trial, Target::AllCpus | Target::Cpus(_));
        let list = if flags.events.is_empty() && metrics.metrics().is_empty() {
            stat::default_events(on_cpus, machine)
        } else {
            metrics.list_after(&flags.events)?
        };
        let mut builder = Counters::builder(list).machine(machine.clone());
        if flags.target.no_inherit {
            builder = builder.follow(Follow::Nothing);
        }
        let mut counters = builder.clone().stopped();
        if flags.strict {
            counters = counters.strict();
        }
        let counters = counters.open(trial)?;
        let counts = counters.last_read();
        if !on_cpus || !flags.target.cgroup.is_empty() {
            refuse_package_wide(counts)?;
        }
        warn_of_gaps(counts);

        Ok(Self {
            builder,
            events: label(counts)?,
            metrics: metrics.placed(counts.rows().len() - metrics.input_count()),
            by_cpu: flags.no_aggr,
        })
    }
}

/// Prometheus takes a series only once. So a repeat is left out, and a namesake gets its full name.
fn label(counts: &Counts) -> Result<Vec<Exported>> {
    let mut exported: Vec<Exported> = Vec::new();
    'rows: for (position, row) in counts.rows().enumerate() {
        let (event, canonical) = (row.event(), meaning(row.event()));
        for label in [row.name(), &canonical] {
            match exported.iter().find(|other| other.label == label) {
                Some(other) if meaning(&other.event) != canonical => continue,
                Some(_) => {}
                None => exported.push(Exported {
                    position,
                    label: label.to_owned(),
                    event: event.clone(),
                    levels: row.count().levels(),
                }),
            }
            continue 'rows;
        }
        return Err(Failure::Usage(format!(
            "two different events are called `{}`\n  fix: give each its own `name=`",
            row.name()
        )));
    }
    Ok(exported)
}

/// Its canonical name, without the weakness of a metric's group.
fn meaning(event: &Event) -> String {
    let mut event = event.clone();
    event.modifiers.weak = false;
    event.canonical_name()
}

fn refuse_package_wide(counts: &Counts) -> Result<()> {
    let names: Vec<&str> = counts.rows().filter(|row| row.is_package_wide()).map(|row| row.name()).collect();
    if names.is_empty() {
        return Ok(());
    }
    Err(Failure::Usage(format!(
        "{} can only count whole packages, and would pass for each target's own\n  \
         fix: serve them from a second `pmuon serve -a`",
        quoted(names)
    )))
}

fn warn_of_gaps(counts: &Counts) {
    let refusals: Vec<Refusal> =
        counts.rows().filter_map(|row| Some(Refusal::new(row.name(), row.cause()?))).collect();
    if !refusals.is_empty() {
        warn(Error::CannotCount(refusals));
    }
    let notes = counts.rows().filter_map(|row| {
        let narrowed = || "only user code is counted, as this user may not count the kernel".to_owned();
        Some((row.note().or_else(|| (row.label() != row.name()).then(narrowed))?, row.name()))
    });
    gather(notes).iter().for_each(|(note, names)| warn(format_args!("{names}: {note}")));
}
