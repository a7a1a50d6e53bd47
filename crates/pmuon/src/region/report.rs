//! What regions have measured.

use std::sync::Arc;
use std::time::Duration;

use pmuon_events::Levels;

use crate::Count;
use crate::rank::Rank;

/// The regions of one process. It prints as a table.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// The process.
    pub pid: u32,
    /// Its place in a parallel job.
    pub rank: Option<Rank>,
    /// The wall time since regions were started.
    pub elapsed: Duration,
    /// The events, in the order of each row's counts.
    pub events: Vec<Column>,
    /// A row for each path, summed over threads. Each is followed by those inside it.
    pub regions: Vec<Row>,
    /// A row for each name, summed over threads and paths.
    pub totals: Vec<Row>,
    /// The threads that entered a region.
    pub threads: Vec<Thread>,
    /// What a reader must know, such as ends that did not match.
    pub notes: Vec<String>,
}

/// An event of a [`Report`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Column {
    /// As it was written.
    pub name: String,
    /// The name, with `:u` added if this user could count only user code.
    pub label: String,
    /// The unit of a value times `scale`. Empty for a plain number.
    pub unit: String,
    /// What a value is multiplied by to give `unit`.
    pub scale: f64,
    /// The privilege levels that are counted. `None` if the event cannot be.
    pub levels: Option<Levels>,
    /// Why it cannot be counted, or what it covers if that is not all of a region.
    pub reason: Option<String>,
    /// What to do about that.
    pub fix: Option<String>,
    /// `None` before the first region, and if the event had no counter while this was measured.
    pub overhead: Option<Overhead>,
}

/// What one call of an empty region adds to an event's values. It is not subtracted from them.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Overhead {
    /// To the region itself.
    pub inside: f64,
    /// To the inclusive value of each region around it.
    pub total: f64,
}

/// One thread's regions.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Thread {
    /// `None` for the sum of those that ended after the first thousand.
    pub tid: Option<u32>,
    /// As the kernel has it.
    pub name: String,
    /// Whether it had yet to end.
    pub running: bool,
    /// As [`Report::regions`].
    pub regions: Vec<Row>,
}

/// A region's figures. A recursive call adds to the row of the outermost one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Row {
    /// The names of the regions that were open, from the outside and each once, and last its own.
    pub path: Vec<Arc<str>>,
    /// How often it was entered.
    pub calls: u64,
    /// How often any region was entered while it was open.
    pub nested_calls: u64,
    /// On how many threads it had not been ended.
    pub open: u64,
    /// For each event, all that happened while it was open, counted once.
    pub inclusive: Vec<Count>,
    /// For each event, the self value: what happened while it was the innermost region.
    pub exclusive: Vec<Count>,
}

impl Report {
    /// The row with this path.
    pub fn region(&self, path: &[&str]) -> Option<&Row> {
        find(&self.regions, path)
    }

    /// The sum of all regions with this name.
    pub fn total(&self, name: &str) -> Option<&Row> {
        find(&self.totals, &[name])
    }

    /// The position in each row's counts of the event that was written as `name`, or else so in another
    /// letter case.
    pub fn event(&self, name: &str) -> Option<usize> {
        pmuon_events::position_of_name(name, self.events.iter().map(|column| &column.name[..]))
    }
}

impl Thread {
    /// The row with this path.
    pub fn region(&self, path: &[&str]) -> Option<&Row> {
        find(&self.regions, path)
    }
}

impl Row {
    /// The last of its path.
    pub fn name(&self) -> &str {
        self.path.last().map_or("", |name| name)
    }
}

impl Column {
    pub(super) fn new(name: &str, unit: &str, scale: f64) -> Self {
        let (name, label, unit) = (name.to_owned(), name.to_owned(), unit.to_owned());
        Self { name, label, unit, scale, levels: None, reason: None, fix: None, overhead: None }
    }
}

fn find<'a>(rows: &'a [Row], path: &[&str]) -> Option<&'a Row> {
    rows.iter().find(|row| row.path.iter().map(|name| &**name).eq(path.iter().copied()))
}
