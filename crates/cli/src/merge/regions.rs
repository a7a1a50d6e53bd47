//! Named regions, across ranks.

use std::sync::Arc;

use foldhash::HashMap;
use pmuon::table::with_commas;
use serde::{Deserialize, Serialize};

use super::notes::Notes;
use super::roll::Roll;
use super::sheet::{Figure, Sheet, Stored, Value};
use super::summary::{Summary, explain_gaps};
use super::table::{Lead, Line, Table, with_unit};
use super::{Body, Flags, Merged, wanted_events};
use crate::failure::Result;

/// No less than regions can have. The work grows with their squares.
const MOST_EVENTS: usize = 256;
const MOST_DEPTH: usize = 1024;

/// One process's document.
#[derive(Deserialize)]
pub struct Run {
    events: Vec<Event>,
    regions: Vec<StoredRegion>,
    #[serde(default)]
    notes: Vec<String>,
}

impl Run {
    pub fn check(&self) -> Result<(), String> {
        if self.events.len() > MOST_EVENTS {
            return Err(format!("it goes past the limit of {MOST_EVENTS} events"));
        }
        match self.regions.iter().any(|region| region.path.len() > MOST_DEPTH) {
            true => Err(format!("its regions nest past the limit of {MOST_DEPTH}")),
            false => Ok(()),
        }
    }
}

#[derive(Deserialize)]
struct Event {
    event: String,
    #[serde(default)]
    unit: String,
    reason: Option<Arc<str>>,
}

#[derive(Deserialize)]
struct StoredRegion {
    path: Vec<String>,
    calls: u64,
    /// In the order of the events.
    counts: Vec<Both<Count>>,
}

#[derive(Deserialize, Serialize)]
struct Both<T> {
    inclusive: T,
    #[serde(rename = "self")]
    own: T,
}

#[derive(Clone, Copy, Deserialize)]
struct Count {
    value: Option<Value>,
    status: Stored,
}

#[derive(Serialize)]
pub struct Regions {
    regions: Vec<Region>,
}

#[derive(Serialize)]
struct Region {
    name: String,
    path: Vec<String>,
    /// How many ranks entered it. The others did no work in it.
    entered_by: usize,
    calls: Summary,
    counts: Vec<Counted>,
}

#[derive(Serialize)]
struct Counted {
    event: String,
    unit: String,
    #[serde(flatten)]
    both: Both<Summary>,
}

pub fn merge(runs: Vec<(u32, Run)>, roll: &Roll, flags: &Flags) -> Result<Merged<Regions>> {
    let (mut calls, mut events, mut notes) = (Sheet::default(), Sheet::default(), Notes::default());
    // By region, event, and whether inner regions are left out.
    let mut counts = Sheet::default();
    for (rank, run) in runs {
        let mut columns = Vec::new();
        for (index, Event { event, unit, reason }) in run.events.iter().enumerate() {
            let twins = run.events[..index].iter().filter(|earlier| earlier.event == *event).count();
            let key = (event.clone(), unit.clone(), twins);
            let stored = run.regions.iter().filter_map(|region| region.counts.get(index));
            let mut figures = stored
                .map(|both| Figure::stored(both.inclusive.value, both.inclusive.status, reason.clone()));
            // An event that has no count anywhere is not 0 in a region that the rank never entered.
            let whole = figures.clone().find(|figure| figure.amount.is_some()).or_else(|| figures.next());
            let whole = whole.or(reason.as_deref().map(Figure::absent)).unwrap_or(Figure::exact(0));
            events.add(key.clone(), rank, whole.nothing_of());
            columns.push((events.place(key), reason));
        }
        for StoredRegion { path, calls: number, counts: stored } in run.regions {
            let region = calls.place(path.clone());
            calls.add(path, rank, Figure::exact(number));
            for (index, &(event, reason)) in columns.iter().enumerate() {
                let both = stored.get(index);
                for (is_own, count) in
                    [(false, both.map(|both| both.inclusive)), (true, both.map(|both| both.own))]
                {
                    let figure = count.map(|count| Figure::stored(count.value, count.status, reason.clone()));
                    counts.add((region, event, is_own), rank, figure.unwrap_or_default());
                }
            }
        }
        notes.add(rank, run.notes);
    }

    let never = Vec::from_iter(roll.members.keys().map(|&rank| (rank, Figure::exact(0))));
    let events = Vec::from_iter(events.into_rows().into_iter().map(|(key, row)| (key, roll.fill(row))));
    let wanted = wanted_events(flags, events.iter().map(|((event, ..), _)| event.as_str()).collect())?;
    let region = |(number, (path, row)): (usize, (Vec<String>, Vec<_>))| {
        let chosen = events.iter().enumerate().filter(|(_, ((event, ..), _))| wanted(event));
        let counts = chosen.map(|(index, ((event, unit, _), usual))| {
            let mut summary =
                |is_own| Summary::of(counts.row((number, index, is_own)), usual, flags.per_rank);
            Counted {
                event: event.clone(),
                unit: unit.clone(),
                both: Both { inclusive: summary(false), own: summary(true) },
            }
        });
        let (name, calls) =
            (path.last().cloned().unwrap_or_default(), Summary::of(&row, &never, flags.per_rank));
        Region { name, path, entered_by: row.len(), calls, counts: counts.collect() }
    };
    let mut regions = Vec::from_iter(calls.into_rows().into_iter().enumerate().map(region));
    put_in_tree_order(&mut regions);

    let mut gaps = Vec::from_iter(
        regions
            .iter()
            .flat_map(|region| &region.counts)
            .map(|count| (&count.event[..], &count.both.inclusive)),
    );
    gaps.sort_by_key(|&(event, _)| event);
    let mut notes = [explain_gaps(gaps.into_iter()), notes.sentences(roll.members.len())].concat();
    notes.extend(regions.is_empty().then(|| "no rank entered a region".into()));
    Ok(Merged { subject: None, body: Regions { regions }, notes })
}

/// A region that only a later rank has goes under its parent too.
fn put_in_tree_order(regions: &mut [Region]) {
    let places = HashMap::from_iter(regions.iter().map(|region| region.path.clone()).zip(0_usize..));
    regions.sort_by_cached_key(|Region { path, .. }| {
        Vec::from_iter((1..=path.len()).map(|length| places.get(&path[..length]).copied()))
    });
}

impl Regions {
    fn table<'a>(
        &'a self,
        name: &str,
        unit: &str,
        summary_of: impl Fn(&'a Region) -> &'a Summary,
    ) -> Table<'a> {
        let line = |region: &'a Region| {
            let mut label = "  ".repeat(region.path.len().saturating_sub(1)) + &region.name;
            let [some, all] = [region.entered_by, region.calls.ranks].map(|ranks| with_commas(ranks, 0));
            label.extend((some != all).then(|| format!(" (in {some} of {all} ranks)")));
            Line { summary: summary_of(region), lead: Lead::Sum, is_time: unit == "ns", labels: vec![label] }
        };
        Table {
            heading: Some(with_unit(name, unit)),
            labels: vec!["Region"],
            lines: self.regions.iter().map(line).collect(),
        }
    }
}

impl Body for Regions {
    fn tables(&self, flags: &Flags) -> Vec<Table<'_>> {
        let events = self.regions.first().into_iter().flat_map(|region| &region.counts).enumerate();
        let tables = events.map(|(index, Counted { event, unit, .. })| {
            let name = if flags.own { format!("{event}, without inner regions") } else { event.clone() };
            self.table(&name, unit, |region| {
                let both = &region.counts[index].both;
                if flags.own { &both.own } else { &both.inclusive }
            })
        });
        tables.chain([self.table("calls", "", |region| &region.calls)]).collect()
    }
}
