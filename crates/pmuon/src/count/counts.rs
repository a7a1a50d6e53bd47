//! The counts of an event list over a span of time.

use std::sync::Arc;

use super::layout::Layout;
use super::row::Row;
use crate::{Calls, Cause, Error, Refusal, Result};

/// Everything that one read of [`Counters`](crate::Counters) gives, as running totals.
#[derive(Clone, Debug)]
pub(crate) struct Snapshot {
    pub words: Vec<u64>,
    /// Context switches by the stand-in, if they are right at this moment, and the wall
    /// time spent counting them.
    pub switches: Option<(u64, u64)>,
    /// Why none of the threads' counts mean anything.
    pub void: Option<Cause>,
}

impl Snapshot {
    /// The state before counting starts.
    pub fn zero(layout: &Layout) -> Self {
        let mut words = vec![0; layout.words];
        for cell in layout.events.iter().flat_map(|event| &event.cells) {
            words[cell.header] = 1;
        }
        Self { words, switches: Some((0, 0)), void: None }
    }

    /// Like `clone_from`, without allocating.
    pub fn copy_from(&mut self, other: &Self) {
        self.words.copy_from_slice(&other.words);
        (self.switches, self.void) = (other.switches, other.void.clone());
    }
}

/// The counts of every event in a list. It prints as a table.
pub struct Counts {
    pub(crate) layout: Arc<Layout>,
    pub(crate) start: Snapshot,
    pub(crate) end: Snapshot,
}

impl Counts {
    /// A row for each event, in the order written, summed over threads and CPUs.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row<'_>> {
        self.layout.events.iter().map(|event| Row::whole(self, event))
    }

    /// The first event that was written as `name`, or else so in another letter case.
    pub fn row(&self, name: &str) -> Option<Row<'_>> {
        let names = self.layout.events.iter().map(|event| &event.event.name[..]);
        Some(Row::whole(self, &self.layout.events[pmuon_events::position_of_name(name, names)?]))
    }

    /// The value of the event `name`. `None` if it is not in the list, or has no count.
    pub fn value(&self, name: &str) -> Option<u64> {
        self.row(name)?.count().value()
    }

    /// The calls in which these were counted, if only a function was.
    pub fn calls(&self) -> Option<Calls> {
        let at = self.layout.calls?;
        Some(Calls::between(&self.start.words[at..], &self.end.words[at..]))
    }

    /// What was counted after `earlier` was read. Estimates are scaled by the times in between.
    ///
    /// # Panics
    ///
    /// If `earlier` is from other counters.
    pub fn since(&self, earlier: &Self) -> Self {
        assert!(Arc::ptr_eq(&self.layout, &earlier.layout), "these counts are from different counters");
        Self { layout: self.layout.clone(), start: earlier.end.clone(), end: self.end.clone() }
    }

    /// Fails if any event has no count, naming each with its cause.
    pub fn require_all(&self) -> Result<()> {
        let refusal = |row: Row<'_>| Some(Refusal { cause: row.cause()?, event: row.name().to_owned() });
        let refusals: Vec<Refusal> = self.rows().filter_map(refusal).collect();
        if refusals.is_empty() { Ok(()) } else { Err(Error::CannotCount(refusals)) }
    }
}

impl Clone for Counts {
    fn clone(&self) -> Self {
        Self { layout: self.layout.clone(), start: self.start.clone(), end: self.end.clone() }
    }

    /// It allocates nothing if both are from the same counters.
    #[inline]
    fn clone_from(&mut self, source: &Self) {
        if Arc::ptr_eq(&self.layout, &source.layout) {
            self.start.copy_from(&source.start);
            self.end.copy_from(&source.end);
        } else {
            *self = source.clone();
        }
    }
}

impl std::fmt::Debug for Counts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.rows().map(|row| (row.name(), row.count()))).finish()
    }
}
