//! Where each event's numbers lie in a reading, and what is known about the event beforehand.

use std::sync::Arc;
use std::time::Duration;

use pmuon_events::{Event, Levels, Pmu, PmuKind};

use super::accounts::{StandIn, stand_in_for};
use super::calls::StopCost;
use super::hotplug::OFFLINE;
use super::site::{HEADER, OpenGroup, Place, Site};
use super::value::Tally;
use crate::Cause;
use crate::diagnose::watchdog_is_on;
use crate::open::negotiate::counted_levels;
use crate::open::opener::Opener;

#[derive(Debug)]
pub(crate) struct Layout {
    pub events: Vec<EventLayout>,
    pub words: usize,
    /// The core PMUs, if residency is measured.
    pub core_pmus: Vec<Arc<Pmu>>,
    /// The pair of each site's presence clock.
    presences: Vec<usize>,
    pub watchdog: bool,
    pub stand_in: Option<StandIn>,
    /// Where the words of [`Calls`](crate::Calls) start, if only a function is counted.
    pub calls: Option<usize>,
}

#[derive(Debug)]
pub(crate) struct EventLayout {
    pub event: Event,
    pub levels: Levels,
    pub refusal: Option<Cause>,
    /// In order of place.
    pub cells: Vec<Cell>,
    /// Whether a hybrid CPU counts it on only some of its core types.
    pub some_core_types: bool,
    /// What it counts of each stop of a traced thread.
    pub stop_cost: Option<StopCost>,
}

/// One event at one place on one PMU, as positions in a reading.
#[derive(Clone, Debug)]
pub(crate) struct Cell {
    pub place: Place,
    pub pmu: Option<Arc<Pmu>>,
    pub header: usize,
    pub value: usize,
    /// The pair that bounds the time spent on other core types.
    pub elsewhere: Option<usize>,
    /// For a pinned group, the pair that bounds the time for which it should have run.
    pub presence: Option<usize>,
    /// On a CPU, the generation of its counters.
    pub generation: Option<usize>,
    /// Whether the value is a present level, such as a temperature, and not a running total.
    pub is_level: bool,
}

impl Layout {
    /// `sites` are in order of place.
    pub fn new(opener: &Opener<'_>, sites: &[Site], stand_in: Option<StandIn>) -> Self {
        let machine = opener.machine();
        let describe = |event: &Event| EventLayout {
            event: event.clone(),
            levels: event.modifiers.levels.unwrap_or(Levels::ALL),
            refusal: None,
            cells: Vec::new(),
            some_core_types: false,
            stop_cost: None,
        };
        let mut events: Vec<EventLayout> = opener.list.events.iter().map(describe).collect();
        let core_pmus = if sites.iter().any(|site| !site.residency.is_empty()) {
            machine.core_pmus().to_vec()
        } else {
            Vec::new()
        };
        let (mut words, mut presences) = (0, Vec::new());
        for site in sites {
            let clocks = words;
            presences.extend(site.presence.is_some().then_some(clocks));
            words += site.clock_words(core_pmus.len());
            let end = words + site.groups.iter().map(OpenGroup::words).sum::<usize>();
            let generation = site.hotplug.is_some().then_some(end);
            for open in &site.groups {
                let blueprint = &opener.blueprints[open.blueprint];
                let (place, pmu) = (site.place, &blueprint.group.pmu);
                let core_type =
                    core_pmus.iter().position(|core| pmu.as_ref().is_some_and(|pmu| Arc::ptr_eq(pmu, core)));
                let elsewhere =
                    core_type.filter(|_| !site.residency.is_empty()).map(|index| clocks + 2 + 2 * index);
                let presence = blueprint.group.pinned.then_some(clocks);
                for (position, (member, attr)) in
                    blueprint.group.members.iter().zip(blueprint.attrs.iter().flatten()).enumerate()
                {
                    let described = &mut events[member.event];
                    described.levels = counted_levels(&described.event, attr);
                    let value = words + HEADER + position;
                    described.cells.push(Cell {
                        place,
                        pmu: pmu.clone(),
                        header: words,
                        value,
                        elsewhere,
                        presence,
                        generation,
                        is_level: described.event.snapshot,
                    });
                }
                words += open.words();
            }
            words += usize::from(generation.is_some());
        }
        let mut watchdog = None;
        for (described, refusals) in events.iter_mut().zip(&opener.refusals) {
            let encodings = &described.event.encodings;
            let is_core = encodings.first().is_some_and(|encoding| encoding.kind() == PmuKind::Core);
            described.refusal = described.refusal(refusals, is_core);
            if is_core && described.refusal.is_none() {
                described.some_core_types = encodings.len() - refusals.len() < machine.core_pmus().len();
                watchdog.get_or_insert_with(|| watchdog_is_on(machine));
            }
        }
        Self { events, words, core_pmus, presences, watchdog: watchdog == Some(true), stand_in, calls: None }
    }

    /// Whether any presence clock ran between two readings.
    pub fn saw_target(&self, start: &[u64], end: &[u64]) -> bool {
        self.presences.iter().any(|&pair| end[pair] > start[pair + 1])
    }

    /// For how long a command and its heirs had run at a reading. `None` if no event follows them.
    pub fn thread_time(&self, words: &[u64]) -> Option<Duration> {
        let cells = self.events.iter().flat_map(|event| &event.cells);
        let enabled = cells.filter(|cell| matches!(cell.place, Place::Thread(_))).map(|cell| cell.header + 1);
        enabled.chain(self.presences.iter().copied()).map(|at| Duration::from_nanos(words[at])).max()
    }

    /// Whether the stand-in gives `event`.
    pub fn uses_stand_in(&self, event: &EventLayout) -> bool {
        self.stand_in.is_some()
            && event.refusal.as_ref().is_some_and(|cause| stand_in_for(&event.event, cause))
    }
}

impl EventLayout {
    /// An event may be lacking on a core type. Any other gap would make its sum too low.
    fn refusal(&self, refusals: &[Cause], is_core: bool) -> Option<Cause> {
        let tolerable = |cause: &&Cause| is_core && !self.cells.is_empty() && **cause == Cause::NoSuchEvent;
        let unreachable = || {
            let pmus = self.event.encodings.iter().filter_map(|encoding| encoding.pmu.as_ref()?.cpus());
            self.cells.is_empty().then(|| Cause::OtherCpus(pmus.flat_map(|cpus| cpus.iter()).collect()))
        };
        Cause::foregone(&self.event)
            .or_else(|| refusals.iter().find(|cause| !tolerable(cause)).cloned())
            .or_else(unreachable)
    }
}

impl Cell {
    pub fn is_on(&self, pmu: &Arc<Pmu>) -> bool {
        self.pmu.as_ref().is_some_and(|own| Arc::ptr_eq(own, pmu))
    }

    /// The cell's CPU, if it was offline at any time between two readings.
    pub fn offline_cpu(&self, start: &[u64], end: &[u64]) -> Option<u32> {
        let (Place::Cpu(cpu), Some(at)) = (self.place, self.generation) else { return None };
        (start[at] != end[at] || end[at] == OFFLINE).then_some(cpu)
    }

    /// What was counted between two readings. `None` if the group was evicted at either.
    pub fn tally(&self, start: &[u64], end: &[u64]) -> Option<Tally> {
        if start[self.header] == 0 || end[self.header] == 0 {
            return None;
        }
        let grown = |at: usize| end[at].saturating_sub(start[at]);
        let at_least = |pair: usize| end[pair].saturating_sub(start[pair + 1]);
        let at_most = |pair: usize| end[pair + 1].saturating_sub(start[pair]);
        let running = grown(self.header + 2);
        if self.is_level && running > 0 {
            return Some(Tally { raw: end[self.value], enabled: running, running });
        }
        let enabled = grown(self.header + 1).max(self.presence.map_or(0, at_least));
        let within_reach = enabled.saturating_sub(self.elsewhere.map_or(0, at_most));
        Some(Tally { raw: grown(self.value), enabled: within_reach.max(running), running })
    }

    /// For how long the target ran between two readings, on any type of core.
    pub fn target_time(&self, start: &[u64], end: &[u64]) -> u64 {
        end[self.header + 1].saturating_sub(start[self.header + 1])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Words: a clock's pair, then size, enabled, running and value.
    fn tally(elsewhere: Option<usize>, presence: Option<usize>, end: [u64; 6]) -> Option<(u64, u64, u64)> {
        let cell = Cell {
            place: Place::Thread(1),
            pmu: None,
            header: 2,
            value: 5,
            elsewhere,
            presence,
            generation: None,
            is_level: false,
        };
        cell.tally(&[0, 0, 1, 0, 0, 0], &end).map(|tally| (tally.raw, tally.enabled, tally.running))
    }

    #[test]
    fn time_on_another_core_type_is_not_multiplexing() {
        assert_eq!(tally(Some(0), None, [599, 602, 1, 1000, 400, 77]), Some((77, 400, 400)));
        assert_eq!(
            tally(Some(0), None, [600, 600, 1, 1000, 100, 77]),
            Some((77, 400, 100)),
            "but real sharing shows"
        );
    }

    #[test]
    fn a_pinned_group_that_stopped_early_is_not_complete() {
        assert_eq!(tally(None, Some(0), [1000, 1000, 1, 250, 250, 77]), Some((77, 1000, 250)));
        assert_eq!(tally(None, Some(0), [1000, 1000, 0, 0, 0, 0]), None);
    }
}
