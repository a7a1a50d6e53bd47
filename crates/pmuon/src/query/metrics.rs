//! Chooses metrics by name, and joins their inputs to a list of events.

use pmuon_events::metric::{self, Metric};
use pmuon_events::written_groups;

use super::{Error, Result};
use crate::Machine;
use crate::table::gather;

/// Metrics, with the events that must be counted for them.
///
/// ```
/// use pmuon::query::MetricSet;
///
/// let metrics = MetricSet::select(&["ipc".into()], &pmuon::Machine::model("skl")?, true)?;
/// assert!(metrics.list_after(&["page-faults"])?.starts_with("page-faults,{"));
/// assert!(metrics.placed(1)[0].1.iter().all(|&position| position >= 1));
/// # Ok::<(), pmuon::query::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct MetricSet {
    metrics: Vec<Metric>,
    inputs: metric::Inputs,
    input_count: usize,
}

impl MetricSet {
    /// The metrics that [`select_metrics`] gives.
    pub fn select(lists: &[String], machine: &Machine, has_other_events: bool) -> Result<Self> {
        Ok(Self::new(select_metrics(lists, machine, has_other_events)?, machine))
    }

    /// Groups the inputs of `metrics`.
    pub fn new(metrics: Vec<Metric>, machine: &Machine) -> Self {
        let inputs = metric::inputs(&metrics, machine);
        let groups = (!inputs.list.is_empty()).then(|| written_groups(&inputs.list).ok()).flatten();
        let input_count = groups.into_iter().flatten().map(|(_, size)| size).sum();
        Self { metrics, inputs, input_count }
    }

    /// The metrics, in the order chosen.
    pub fn metrics(&self) -> &[Metric] {
        &self.metrics
    }

    /// One event list: those of `lists`, and then the inputs. It is empty if there are neither.
    pub fn list_after(&self, lists: &[impl AsRef<str>]) -> Result<String> {
        let lists = || lists.iter().map(AsRef::as_ref);
        // Each is checked alone, or a brace left open in one could be closed by the next.
        lists().try_for_each(|list| written_groups(list).map(drop))?;
        let inputs = Some(&self.inputs.list[..]).filter(|list| !list.is_empty());
        Ok(Vec::from_iter(lists().chain(inputs)).join(","))
    }

    /// How many rows the inputs take. A wildcard makes the number of the others unknown until they are resolved.
    pub fn input_count(&self) -> usize {
        self.input_count
    }

    /// Each metric with the positions of its inputs, in a list where those begin at `first_input`.
    pub fn placed(&self, first_input: usize) -> Vec<(Metric, Vec<usize>)> {
        let moved = |own: &Vec<usize>| own.iter().map(|input| first_input + input).collect();
        self.metrics.iter().cloned().zip(self.inputs.positions.iter().map(moved)).collect()
    }
}

/// The metrics that `lists` name. It fails if there would be nothing to count.
pub fn select_metrics(lists: &[String], machine: &Machine, has_other_events: bool) -> Result<Vec<Metric>> {
    let metrics = if lists.is_empty() { Vec::new() } else { metric::select(&lists.join(","), machine)? };
    if !has_other_events
        && !metrics.is_empty()
        && metrics.iter().all(|metric| metric.inputs.is_empty() || metric.unavailable.is_some())
    {
        return Err(missing_metrics(metrics.iter().map(|metric| {
            (&metric.name[..], metric.unavailable.as_deref().unwrap_or("it needs no event"))
        })));
    }
    Ok(metrics)
}

/// The error for metrics that have no value, each with its reason.
pub fn missing_metrics<'a>(missing: impl Iterator<Item = (&'a str, &'a str)>) -> Error {
    let by_reason = gather(missing.map(|(name, reason)| (reason, name))).into_iter();
    Error::Refused(
        by_reason
            .map(|(reason, names)| format!("cannot measure {names}: {reason}"))
            .collect::<Vec<_>>()
            .join("\n"),
    )
}
