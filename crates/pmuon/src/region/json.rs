//! A report as JSON. Users store it, so fields are only ever added.

use std::sync::Arc;

use serde::Serialize;

use super::report::{Column, Report, Row};
use crate::Count;

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    kind: &'a str,
    pid: u32,
    rank: Option<u32>,
    ranks: Option<u32>,
    host: Option<&'a str>,
    job: Option<&'a str>,
    elapsed_ns: u128,
    events: Vec<Event<'a>>,
    regions: Vec<Region<'a>>,
    totals: Vec<Region<'a>>,
    threads: Vec<Thread<'a>>,
    notes: &'a [String],
}

#[derive(Serialize)]
struct Event<'a> {
    event: &'a str,
    unit: &'a str,
    levels: Vec<&'a str>,
    reason: Option<&'a str>,
    fix: Option<&'a str>,
    overhead: Option<Overhead>,
}

#[derive(Serialize)]
struct Overhead {
    inside: f64,
    total: f64,
}

#[derive(Serialize)]
struct Thread<'a> {
    tid: Option<u32>,
    name: &'a str,
    running: bool,
    regions: Vec<Region<'a>>,
}

#[derive(Serialize)]
struct Region<'a> {
    name: &'a str,
    path: &'a [Arc<str>],
    calls: u64,
    nested_calls: u64,
    open: u64,
    counts: Vec<Counts<'a>>,
}

#[derive(Serialize)]
struct Counts<'a> {
    event: &'a str,
    inclusive: Amount,
    #[serde(rename = "self")]
    exclusive: Amount,
}

#[derive(Serialize)]
struct Amount {
    value: Option<Value>,
    raw: Option<u64>,
    enabled_ns: u64,
    running_ns: u64,
    status: &'static str,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Value {
    Whole(u64),
    Scaled(f64),
}

impl Report {
    /// The report as one JSON document on one line. `docs/regions.md` describes it.
    pub fn to_json(&self) -> String {
        let rank = self.rank.as_ref();
        let threads = self.threads.iter().map(|own| Thread {
            tid: own.tid,
            name: &own.name,
            running: own.running,
            regions: regions(&own.regions, &self.events),
        });
        let document = Document {
            schema: 1,
            kind: "regions",
            pid: self.pid,
            rank: rank.map(|rank| rank.rank),
            ranks: rank.and_then(|rank| rank.ranks),
            host: rank.map(|rank| &rank.host[..]),
            job: rank.and_then(|rank| rank.job.as_deref()),
            elapsed_ns: self.elapsed.as_nanos(),
            events: self.events.iter().map(event).collect(),
            regions: regions(&self.regions, &self.events),
            totals: regions(&self.totals, &self.events),
            threads: threads.collect(),
            notes: &self.notes,
        };
        serde_json::to_string(&document).expect("every key is a string")
    }
}

fn event(column: &Column) -> Event<'_> {
    Event {
        event: &column.name,
        unit: &column.unit,
        levels: column.levels.iter().flat_map(|levels| levels.names()).collect(),
        reason: column.reason.as_deref(),
        fix: column.fix.as_deref(),
        overhead: column
            .overhead
            .map(|each| Overhead { inside: each.inside * column.scale, total: each.total * column.scale }),
    }
}

fn regions<'a>(rows: &'a [Row], events: &'a [Column]) -> Vec<Region<'a>> {
    let region = |row: &'a Row| {
        let counts = events.iter().enumerate().map(|(index, column)| Counts {
            event: &column.name,
            inclusive: amount(row.inclusive[index], column.scale),
            exclusive: amount(row.exclusive[index], column.scale),
        });
        let &Row { calls, nested_calls, open, .. } = row;
        Region { name: row.name(), path: &row.path, calls, nested_calls, open, counts: counts.collect() }
    };
    rows.iter().map(region).collect()
}

fn amount(count: Count, scale: f64) -> Amount {
    let scaled = |value| if scale == 1.0 { Value::Whole(value) } else { Value::Scaled(value as f64 * scale) };
    Amount {
        value: count.value().map(scaled),
        raw: count.raw(),
        enabled_ns: count.enabled_ns(),
        running_ns: count.running_ns(),
        status: count.status().name(),
    }
}
