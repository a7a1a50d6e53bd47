//! The reports of branches and of memory: a few tables for each event.

mod branch_labels;
pub mod branches;
mod json;
mod label;
mod latency;
pub mod memory;
mod memory_labels;
mod sharing;
mod text;

use std::ops::AddAssign;
use std::rc::Rc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use pmuon::table::{counted, gather};
use pmuon_profile::aggregate::Namer;
use serde_json::Value;

pub use self::json::write as write_json;
use self::label::Label;
pub use self::text::write as write_text;
use super::focus::Focus;

pub struct Breakdown {
    pub namer: Namer,
    /// All but those on names, which are known once the rows have been written.
    pub notes: Vec<String>,
    /// The JSON field of each table that a section may have.
    fields: &'static [&'static str],
    sections: Vec<Section>,
}

/// What is said of one event, or of all together.
struct Section {
    event: Option<String>,
    headline: String,
    /// The same for JSON.
    facts: Vec<(&'static str, Value)>,
    sheets: Vec<Sheet>,
}

struct Sheet {
    field: &'static str,
    title: String,
    figures: Vec<Column>,
    labels: Vec<Column>,
    rows: Vec<Row>,
    /// How many rows were left out to keep it short.
    left_out: usize,
}

/// One without a heading is only in JSON. A label of several parts goes into the row itself if it has no field.
#[derive(Clone, Copy)]
struct Column {
    heading: &'static str,
    field: &'static str,
}

const fn column(heading: &'static str, field: &'static str) -> Column {
    Column { heading, field }
}

struct Row {
    /// Most rows of a long table share those of the row above.
    figures: Rc<[Figure]>,
    labels: Vec<Label>,
}

/// A number, or `None` for one that was not recorded.
#[derive(Clone, Copy, PartialEq)]
enum Figure {
    Count(Option<u64>),
    Share(Option<f64>),
    Mean(Option<f64>),
}

fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole != 0).then(|| part as f64 / whole as f64)
}

/// Which rows to show.
#[derive(Clone, Copy)]
pub struct Limits {
    pub least_share: f64,
    pub most_rows: usize,
}

/// Adds up the sums that have the same labels. They keep their order, in which addresses mostly rise.
fn group<S: AddAssign + Default>(sums: impl Iterator<Item = (Vec<Label>, S)>) -> Vec<(Vec<Label>, S)> {
    let mut groups =
        IndexMap::<_, S, _>::with_capacity_and_hasher(sums.size_hint().0, RandomState::default());
    sums.for_each(|(labels, sum)| *groups.entry(labels).or_default() += sum);
    groups.into_iter().collect()
}

impl Sheet {
    fn new(field: &'static str, title: impl Into<String>, figures: &[Column], labels: &[Column]) -> Self {
        let (title, figures, labels) = (title.into(), figures.to_vec(), labels.to_vec());
        Self { field, title, figures, labels, rows: Vec::new(), left_out: 0 }
    }

    /// Takes the groups that rank highest. A rank is a share, and a count that breaks ties.
    fn fill<S>(
        mut self,
        mut groups: Vec<(Vec<Label>, S)>,
        limits: Limits,
        rank: impl Fn(&S) -> (f64, u64),
        figures: impl Fn(&S) -> Vec<Figure>,
    ) -> Self {
        let ranks = groups.iter().enumerate().map(|(place, (_, sum))| (rank(sum), place));
        let mut ranks = Vec::from_iter(ranks.filter(|((share, _), _)| *share >= limits.least_share));
        let order = |&(a, one): &((f64, u64), usize), &(b, other): &((f64, u64), usize)| {
            b.0.total_cmp(&a.0).then(b.1.cmp(&a.1)).then_with(|| groups[one].0.cmp(&groups[other].0))
        };
        self.left_out = ranks.len().saturating_sub(limits.most_rows);
        if self.left_out > 0 {
            ranks.select_nth_unstable_by(limits.most_rows, order);
            ranks.truncate(limits.most_rows);
        }
        // The stable sort only merges what is in order already.
        ranks.sort_by(order);
        let mut above: Rc<[Figure]> = Rc::default();
        let row = |(_, place): (_, usize)| {
            let (labels, sum) = &mut groups[place];
            let own = figures(sum);
            if own != *above {
                above = own.into();
            }
            Row { figures: Rc::clone(&above), labels: std::mem::take(labels) }
        };
        self.rows = ranks.into_iter().map(row).collect();
        self
    }
}

/// Says each remark once, with the events that it is true of.
fn notes_on(remarks: &[(String, String)], sections: &[Section], focus: &Focus) -> Vec<String> {
    let remarks = gather(remarks.iter().map(|(remark, event)| (remark, event.as_str())));
    let is_empty = sections.iter().flat_map(|section| &section.sheets).all(|sheet| sheet.rows.is_empty());
    let no_match = (is_empty && !focus.is_whole()).then(|| Focus::NO_MATCH.into());
    remarks.into_iter().map(|(remark, events)| format!("in {events}, {remark}")).chain(no_match).collect()
}
