//! Events that `--control` enables and disables by name.
//!
//! The counters run together, as they may share a group. Each switch ends a lap, and an event's figure is
//! the sum of the laps for which it was enabled.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use pmuon::{Cause, Counters, Counts, Result, Status};

use super::report::{Amount, Describer, Figure, LineKey, Report};
use super::times::Time;

pub struct Shifts<'a> {
    describer: &'a Describer<'a>,
    /// Each name's state. It is empty until one has been switched alone.
    events: HashMap<String, Shift>,
    sums: HashMap<LineKey, Figure>,
    /// The counted time at which the last lap ended.
    lap_ended: Duration,
}

struct Shift {
    is_on: bool,
    /// For how long it has been enabled since the last report.
    time: Duration,
}

impl<'a> Shifts<'a> {
    pub fn new(describer: &'a Describer<'a>) -> Self {
        Self { describer, events: HashMap::new(), sums: HashMap::new(), lap_ended: Duration::ZERO }
    }

    /// Switches the event `name`, or all, after `time` of counting. It says whether any is then on.
    pub fn switch(
        &mut self,
        (name, is_on): (Option<&str>, bool),
        counters: &mut [Counters],
        are_running: bool,
        time: Duration,
    ) -> Result<bool> {
        if self.events.is_empty() {
            if name.is_none() {
                return Ok(is_on);
            }
            let rows = counters.iter().flat_map(|counters| counters.last_read().rows());
            self.events
                .extend(rows.map(|row| (row.name().to_owned(), Shift { is_on: true, time: Duration::ZERO })));
        }
        if time > self.lap_ended {
            let laps: Vec<&Counts> = counters.iter_mut().map(Counters::lap).collect::<Result<_>>()?;
            self.add(&self.describer.report(&laps, Duration::ZERO, None), time);
        }
        for (own, shift) in &mut self.events {
            shift.is_on =
                if name.is_none_or(|name| name == own) { is_on } else { shift.is_on && are_running };
        }
        Ok(self.events.values().any(|shift| shift.is_on))
    }

    /// Turns the report of the lap that ended at `time` into that of all laps since the last report.
    pub fn complete(&mut self, report: &mut Report<'_>, time: Duration) {
        self.add(report, time);
        if self.events.is_empty() {
            return;
        }
        // Lines are compared only within a pass, and so only if they were enabled for the same laps.
        let times = BTreeSet::from_iter(self.events.values().map(|shift| shift.time));
        (report.pass_times, report.is_in_shifts) = (Vec::from_iter(times), true);
        for line in report.lines.iter_mut().filter(|line| Time::of(line.row.event()).is_none()) {
            let own = self.events[line.row.name()].time;
            line.pass = report.pass_times.partition_point(|&time| time < own);
            line.figure = self.sums.remove(&line.key()).unwrap_or_else(|| never_enabled(&line.figure));
        }
        self.sums.clear();
        self.events.values_mut().for_each(|shift| shift.time = Duration::ZERO);
    }

    fn add(&mut self, lap: &Report<'_>, time: Duration) {
        let length = time.saturating_sub(std::mem::replace(&mut self.lap_ended, time));
        self.events.values_mut().filter(|shift| shift.is_on).for_each(|shift| shift.time += length);
        for line in
            lap.lines.iter().filter(|line| self.events.get(line.row.name()).is_some_and(|shift| shift.is_on))
        {
            let sum = self.sums.remove(&line.key());
            self.sums
                .insert(line.key(), sum.map_or_else(|| line.figure.clone(), |sum| join(sum, &line.figure)));
        }
    }
}

/// If either has no count, neither has the sum.
fn join(sum: Figure, lap: &Figure) -> Figure {
    let add = |a: Option<Amount>, b: Option<Amount>| Some(a?.plus(b?));
    Figure {
        value: add(sum.value, lap.value),
        raw: add(sum.raw, lap.raw),
        enabled_ns: sum.enabled_ns + lap.enabled_ns,
        running_ns: sum.running_ns + lap.running_ns,
        ..if lap.status > sum.status { lap.clone() } else { sum }
    }
}

fn never_enabled(lap: &Figure) -> Figure {
    let (status, cause) = match lap.status {
        Status::Unsupported | Status::Denied => (lap.status, lap.cause.clone()),
        _ if lap.cause == Some(Cause::NeverStarted) => (lap.status, lap.cause.clone()),
        _ => (Status::NotScheduled, Some(Cause::Disabled)),
    };
    Figure { value: None, raw: None, enabled_ns: 0, running_ns: 0, status, cause, note: None, ..lap.clone() }
}
