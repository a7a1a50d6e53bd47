//! The counts of `stat`, across ranks.

mod cell;
mod lap;
mod run;

use std::sync::Arc;

use pmuon::{Levels, Status};
use serde::Serialize;

use self::cell::Cell;
pub use self::lap::Lap;
use self::run::Key;
pub use self::run::{Laps, Run};
use super::notes::Notes;
use super::origin::TakenCpus;
use super::roll::{Roll, Trouble};
use super::sheet::{Figure, Sheet};
use super::summary::{Summary, explain_gaps};
use super::table::{Lead, Line, Table, with_unit};
use super::{Body, Flags, Merged, wanted_events};
use crate::failure::Result;

const TIMES: [&str; 3] = ["elapsed", "user", "system"];

#[derive(Serialize)]
pub struct Counts {
    times: Vec<Time>,
    counts: Vec<Row>,
    metrics: Vec<Row>,
}

#[derive(Serialize)]
struct Time {
    name: &'static str,
    unit: &'static str,
    #[serde(flatten)]
    summary: Summary,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    key: Key,
    levels: Vec<&'static str>,
    /// A metric's value for the whole job, if it is a ratio of two sums.
    #[serde(skip_serializing_if = "Option::is_none")]
    overall: Option<Option<f64>>,
    #[serde(flatten)]
    summary: Summary,
}

pub fn merge(runs: Vec<(u32, Run)>, roll: &mut Roll, flags: &Flags) -> Result<Merged<Counts>> {
    let (mut times, mut rows, mut notes) = (Sheet::default(), Sheet::default(), Notes::default());
    let command = runs.first().and_then(|(_, run)| run.command.clone());
    let subject = command.filter(|first| runs.iter().all(|(_, run)| run.command.as_ref() == Some(first)));
    let (mut keys, mut places) = (Arc::<[Key]>::default(), Vec::new());
    for (rank, run) in runs {
        if run.is_unfinished {
            roll.find(Trouble::Unfinished, rank, "its intervals stop before its command did".into());
        }
        for (name, time) in TIMES.into_iter().zip(run.times).filter_map(|(name, time)| Some((name, time?))) {
            times.add(name, rank, Figure::exact(time));
        }
        if !Arc::ptr_eq(&keys, &run.keys) {
            keys = run.keys;
            places = keys.iter().map(|key| rows.place(key.clone())).collect();
        }
        for ((key, &place), cell) in keys.iter().zip(&places).zip(run.cells) {
            rows.row_at(place).push((rank, cell.fill_in(key.name.is_some())));
        }
        notes.add(rank, run.notes);
    }
    let usual = roll.fill(Vec::new());
    let time = |(name, row): (_, Vec<_>)| Time {
        name,
        unit: "ns",
        summary: Summary::of(&row, &usual, flags.per_rank),
    };

    let mut rows = rows.into_rows();
    let wanted = wanted_events(flags, rows.iter().filter_map(|(key, _)| key.event.as_deref()).collect())?;
    rows.retain(|(key, _)| wanted(key.event.as_deref().unwrap_or_default()));
    let rows = rows.into_iter().map(|(key, cells)| Row::of(key, cells, &usual, roll, flags.per_rank));
    let (metrics, counts): (Vec<_>, Vec<_>) = rows.partition(|row| row.key.name.is_some());

    let names = counts
        .iter()
        .chain(&metrics)
        .filter_map(|row| Some((row.key.name.as_deref().or(row.key.event.as_deref())?, &row.summary)));
    let notes = [explain_gaps(names), notes.sentences(roll.members.len())].concat();
    let body = Counts { times: times.into_rows().into_iter().map(time).collect(), counts, metrics };
    Ok(Merged { subject, body, notes })
}

impl Row {
    fn of(
        key: Key,
        mut cells: Vec<(u32, Cell)>,
        usual: &[(u32, Figure)],
        roll: &Roll,
        keeps_each: bool,
    ) -> Self {
        let counted = cells.iter().filter(|(_, cell)| cell.figure.amount.is_some());
        let names = |levels: Option<Levels>| levels.into_iter().flat_map(Levels::names);
        let widest =
            counted.map(|(_, cell)| cell.levels).max_by_key(|&levels| names(levels).count()).flatten();
        let levels = Vec::from_iter(names(widest));
        let narrower = Figure::absent("other ranks counted more privilege levels");
        for (_, cell) in
            cells.iter_mut().filter(|(_, cell)| cell.figure.amount.is_some() && cell.levels != widest)
        {
            cell.figure = narrower.clone();
        }
        let figures = Vec::from_iter(cells.iter().map(|(rank, cell)| (*rank, cell.figure.clone())));
        let summary = Summary::of(&figures, usual, keeps_each);
        if key.name.is_some() {
            let is_everywhere = cells.len() == usual.len()
                && cells.iter().all(|(_, cell)| {
                    cell.divisor.is_some() && cell.figure.status.is_some_and(Status::has_value)
                });
            let whole = cells.into_iter().map(|(_, cell)| cell).reduce(|mut whole, cell| {
                whole.blend(cell, false);
                whole
            });
            let overall = whole.and_then(|whole| whole.figure.amount).filter(|_| is_everywhere);
            return Self {
                key,
                levels,
                overall: Some(overall.map(|ratio| ratio.as_f64())),
                summary: summary.without_sum(),
            };
        }
        let summary = match share_cpus(&cells, roll) {
            true => {
                let why = "ranks on one host counted the same CPUs; count them in one rank on each host";
                Summary { reason: summary.reason.clone().or(Some(why.into())), ..summary.without_sum() }
            }
            false => summary,
        };
        Self { key, levels, overall: None, summary }
    }

    fn line(&self) -> Line<'_> {
        let Key { name, event, unit, cgroup, pmu, .. } = &self.key;
        let mut label = match (name, event) {
            (Some(name), Some(event)) if name == "rate" => format!("{event} per second"),
            (Some(name), Some(event)) if name == "miss_rate" => with_unit(&format!("{event} rate"), unit),
            _ => with_unit(name.as_ref().or(event.as_ref()).map_or("", |name| name), unit),
        };
        let says_so = event
            .as_ref()
            .and_then(|event| event.rsplit_once([':', '/']))
            .is_some_and(|(_, last)| last.contains('u'));
        label.extend((self.levels == ["user"] && !says_so).then_some(", user only"));
        label.extend(pmu.as_ref().map(|pmu| format!(" on {pmu}")));
        label.extend(cgroup.as_ref().map(|cgroup| format!(" in {cgroup}")));
        let lead = self.overall.map_or(Lead::Sum, Lead::Overall);
        Line { summary: &self.summary, lead, is_time: unit == "ns", labels: vec![label] }
    }
}

/// Whether a sum would have some CPU's work twice.
fn share_cpus(cells: &[(u32, Cell)], roll: &Roll) -> bool {
    let mut taken = TakenCpus::default();
    cells.iter().filter(|(_, cell)| cell.figure.amount.is_some()).any(|(rank, cell)| {
        let place = cell.cpus.as_ref().zip(roll.members[rank].host.as_deref());
        place.is_some_and(|(cpus, host)| taken.overlap(host, &[], cpus))
    })
}

impl Body for Counts {
    fn tables(&self, _: &Flags) -> Vec<Table<'_>> {
        let times = self.times.iter().map(|Time { name, unit, summary }| Line {
            summary,
            lead: Lead::Sum,
            is_time: true,
            labels: vec![with_unit(&format!("{name} time"), unit)],
        });
        vec![
            Table {
                heading: None,
                labels: vec!["Event"],
                lines: self.counts.iter().map(Row::line).chain(times).collect(),
            },
            Table {
                heading: None,
                labels: vec!["Metric"],
                lines: self.metrics.iter().map(Row::line).collect(),
            },
        ]
    }
}
