//! One rank's documents from `stat`, summed over its intervals, CPUs and threads.

use std::sync::Arc;

use foldhash::HashMap;
use pmuon::{Cause, Status};
use serde::Serialize;

use super::cell::Cell;
use super::lap::{Entry, Function, Lap};
use crate::merge::origin::ALL_CPUS;
use crate::merge::sheet::{Figure, Sheet, Stored, Text};

/// What matches a row with those of other ranks.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Key<T = String> {
    /// A metric's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<T>,
    pub event: Option<T>,
    pub unit: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cgroup: Option<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pmu: Option<T>,
    /// How many like it come before, as in `-e cycles,cycles`.
    #[serde(skip)]
    twins: u32,
}

impl Key<Text<'_>> {
    fn into_owned(self) -> Key {
        let Self { name, event, unit, cgroup, pmu, twins } = self;
        let [name, event, cgroup, pmu] =
            [name, event, cgroup, pmu].map(|text| text.map(|text| text.0.into()));
        Key { name, event, unit: unit.0.into(), cgroup, pmu, twins }
    }
}

pub struct Run {
    pub command: Option<String>,
    /// Elapsed, user and system.
    pub times: [Option<u64>; 3],
    pub keys: Arc<[Key]>,
    /// One for each key.
    pub cells: Vec<Cell>,
    pub notes: Vec<String>,
    /// Whether the intervals stop while the command was still running.
    pub is_unfinished: bool,
}

impl Run {
    /// Most ranks have the same rows, whose names would take most of the memory.
    pub fn share_keys(&mut self, latest: &mut Arc<[Key]>) {
        if self.keys == *latest { self.keys = latest.clone() } else { *latest = self.keys.clone() }
    }
}

/// A run to which more intervals may be added.
#[derive(Default)]
pub struct Laps<'a> {
    command: Option<String>,
    times: [Option<u64>; 3],
    keys: Sheet<Key<Text<'a>>, ()>,
    cells: Vec<Cell>,
    notes: Sheet<String, ()>,
    reasons: HashMap<Text<'a>, Arc<str>>,
    exit_code: Option<u8>,
    time_ns: Option<u64>,
}

impl<'a> Laps<'a> {
    pub fn of(mut lap: Lap<'a>) -> Self {
        let mut laps = Self { command: lap.command.take(), ..Self::default() };
        if let Some(runs @ 2..) = lap.runs {
            laps.notes.place(format!("the figures are means of {runs} runs"));
        }
        laps.add(lap);
        laps
    }

    pub fn go_on_with(&self, lap: &Lap<'_>) -> bool {
        self.exit_code.is_none()
            && self.time_ns.is_some()
            && self.time_ns <= lap.time_ns
            && lap.time_ns > Some(lap.elapsed_ns)
    }

    pub fn add(&mut self, lap: Lap<'a>) {
        (self.exit_code, self.time_ns) = (lap.exit_code, lap.time_ns);
        // Only the last interval has the CPU times, which are those of the whole run.
        self.times =
            [Some(self.times[0].unwrap_or(0).saturating_add(lap.elapsed_ns)), lap.user_ns, lap.system_ns];
        let failure = lap
            .exit_code
            .filter(|&code| code != 0)
            .map(|code| format!("the command ended with status {code}"));
        lap.notes.into_iter().chain(failure).for_each(|note| _ = self.notes.place(note));

        let (mut seen, mut first_place) = (HashMap::default(), HashMap::default());
        let (mut levels_of, disabled) = (HashMap::default(), Cause::Disabled.to_string());
        seen.reserve(lap.counts.len() + lap.metrics.len());
        let calls = lap.function.map(|Function { name, outermost_calls }| Entry {
            event: Some(Text(format!("outermost calls of {name}").into())),
            value: Some(outermost_calls),
            status: Stored(Some(Status::Exact)),
            ..Entry::default()
        });
        for entry in lap.counts.into_iter().chain(calls).chain(lap.metrics) {
            let Entry { name, event, unit, cgroup, pmu, cpu, tid, mut levels, .. } = entry;
            let reason = entry
                .reason
                .map(|text| self.reasons.entry(text).or_insert_with_key(|text| (&*text.0).into()).clone());
            let figure = Figure::stored(entry.value, entry.status, reason.clone());
            if let (Some(caveat), Some(_)) = (reason, figure.amount) {
                let subject = name.as_ref().or(event.as_ref()).map_or("", |name| &name.0);
                self.notes.place(format!("`{subject}`: {caveat}"));
            }
            // A rate covers the levels that its event does.
            match name {
                None => _ = levels_of.insert(event.clone(), levels),
                Some(_) => levels = levels_of.get(&event).copied().flatten(),
            }
            let (is_ratio, is_of_time) =
                (name.is_some(), name.as_ref().is_some_and(|name| name.0 == "cpus_used"));
            let key = Key { name, event, unit, cgroup, pmu, twins: 0 };
            let first = self.keys.place(key.clone());
            let row = match *seen.entry((first, cpu, tid)).and_modify(|twins| *twins += 1).or_insert(0) {
                0 => first,
                twins => self.keys.place(Key { twins, ..key }),
            };
            let cpus = if entry.package_wide { Some(ALL_CPUS.into()) } else { lap.cpus.clone() };
            let wanted = entry.enabled_ns.unwrap_or(if is_ratio { lap.elapsed_ns } else { 0 }) as f64;
            let (seen_ns, unseen_ns) =
                if figure.status == Some(Status::NotScheduled) { (0.0, wanted) } else { (wanted, 0.0) };
            let is_disabled = figure.reason.as_deref() == Some(&disabled);
            let cell = Cell { figure, levels, cpus, divisor: entry.divisor, seen_ns, unseen_ns, is_disabled };
            // The CPUs or threads of a lap share its elapsed time.
            let shares_divisor = is_of_time && *first_place.entry(row).or_insert((cpu, tid)) != (cpu, tid);
            match self.cells.get_mut(row) {
                None => self.cells.push(cell),
                Some(so_far) if is_ratio => so_far.absorb(cell, |own, more| own.blend(more, shares_divisor)),
                Some(so_far) => so_far.absorb(cell, |own, more| own.figure.add(more.figure)),
            }
        }
    }

    pub fn finish(mut self) -> Run {
        self.cells.shrink_to_fit();
        Run {
            is_unfinished: self.time_ns.is_some() && self.command.is_some() && self.exit_code.is_none(),
            command: self.command,
            times: self.times,
            keys: self.keys.into_keys().map(Key::into_owned).collect(),
            cells: self.cells,
            notes: self.notes.into_keys().collect(),
        }
    }
}
