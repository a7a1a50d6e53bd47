//! How events would be grouped, and which counter each would get.

use pmuon_events::assign::{self, Assigner, Capacity};
use pmuon_events::{EventList, Member, PlannedGroup, resolve};
use serde::Serialize;

use super::{Error, MetricSet, Result, Subject};
use crate::table::quoted;
use crate::{Cause, Machine, Refusal};

/// The groups that would be opened.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// The members of each.
    pub groups: Vec<Vec<Placed>>,
    /// How many runs `stat --exact` would take.
    pub passes: usize,
    /// The PMUs whose counters are given out.
    pub pmus: Vec<PmuSize>,
    /// What was left out, and why.
    pub notes: Vec<String>,
}

/// An event in a group.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Placed {
    /// The name as written.
    pub event: String,
    /// Such as `gp0` or `fixed1`, if it needs one.
    pub counter: Option<String>,
    /// The PMU's name.
    pub pmu: String,
}

/// How many counters a PMU has.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PmuSize {
    /// The PMU's name.
    pub name: String,
    /// Those that take most events.
    pub general: u32,
    /// Those that take one each.
    pub fixed: u32,
    /// Whether the NMI watchdog holds one.
    pub watchdog: bool,
    /// Whether the numbers are a guess.
    pub guessed: bool,
}

/// Plans the events in `lists`, and the inputs of the metrics in `metrics`.
pub fn plan(lists: &[String], metrics: &[String], subject: &Subject) -> Result<Plan> {
    subject.for_encoding(|machine| {
        let metrics = MetricSet::select(metrics, machine, !lists.is_empty())?;
        let mut planned = plan_list(&resolve(&metrics.list_after(lists)?, machine)?, machine)?;
        planned.notes.extend(
            metrics
                .metrics()
                .iter()
                .filter_map(|metric| Some(format!("no `{}`: {}", metric.name, metric.unavailable.as_ref()?))),
        );
        Ok(planned)
    })
}

fn plan_list(list: &EventList, machine: &Machine) -> Result<Plan> {
    let refusals: Vec<Refusal> = list
        .events
        .iter()
        .filter_map(|event| Some(Refusal::new(&event.name, Cause::foregone(event)?)))
        .collect();
    if let Some((name, Cause::OtherModel(model))) =
        refusals.first().map(|refusal| (&refusal.event, &refusal.cause))
    {
        return Err(Error::Refused(format!(
            "`{name}` is an event of another CPU\n  fix: add --model {model}"
        )));
    }
    if refusals.len() == list.events.len() {
        return Err(crate::Error::CannotCount(refusals).into());
    }
    let (groups, mut assigner) = (pmuon_events::plan(list, machine), Assigner::new(list, machine));
    let place = |group: &PlannedGroup| {
        let counters = assigner.assign(&group.members).map_err(|collision| {
            let events = quoted(collision.events.iter().map(|&event| &list.events[event].name[..]));
            if let [only] = collision.events[..] && list.events[only].encodings[0].is_topdown() {
                let name = &list.events[only].name;
                return Error::Refused(format!("{events} cannot be counted: {collision}\n  fix: write `{{slots,{name}}}`"));
            }
            let watchdog = if collision.watchdog { "; or turn off the NMI watchdog, which holds a counter" } else { "" };
            Error::Refused(format!("{events} cannot be counted at once: {collision}\n  fix: split the group, or mark it `:W` to have it split{watchdog}"))
        })?;
        let placed = |(&member, counter): (&Member, Option<assign::Counter>)| Placed {
            event: list.events[member.event].name.clone(),
            counter: counter.map(|counter| counter.to_string()),
            pmu: list.encoding(member).pmu_name().to_owned(),
        };
        Ok(group.members.iter().zip(counters).map(placed).collect())
    };
    let mut pmus: Vec<PmuSize> = Vec::new();
    let mut seen = std::collections::HashSet::new();
    for pmu in groups.iter().filter_map(|group| group.pmu.as_deref()).filter(|pmu| seen.insert(pmu.name())) {
        if let Some(Capacity { general, fixed, watchdog, is_guess, .. }) = assign::capacity(pmu, machine) {
            pmus.push(PmuSize { name: pmu.name().to_owned(), general, fixed, watchdog, guessed: is_guess });
        }
    }
    Ok(Plan {
        groups: groups.iter().map(place).collect::<Result<_>>()?,
        passes: assign::passes(list, machine).len(),
        pmus,
        notes: refusals
            .iter()
            .map(|refusal| format!("`{}` is left out: {}", refusal.event, refusal.cause))
            .collect(),
    })
}
