//! Turns the counts that a sample carries into how far each event advanced.

use foldhash::HashMap;
use pmuon::record::{Sample, Value};

use crate::perfdata::read::Header;

/// An event, and its period.
pub type Member = (usize, u64);

/// The last count of each event id, and of each thread where the event is inherited.
#[derive(Default)]
pub struct Counts(HashMap<(u64, u32), u64>);

impl Counts {
    /// The events that advanced, unless the sample has no counts. Samples must come in time order.
    #[inline]
    pub fn advance(&mut self, header: &Header, sample: &Sample<'_>) -> Option<Vec<Member>> {
        let values = sample.values().filter(|values| values.clone().all(|value| value.id.is_some()))?;
        let owner = sample.tid().filter(|_| sample.format().attributes().inherit).unwrap_or(0);
        let members = values.filter_map(|Value { count, id, .. }| {
            let member = header.event_with_id(id?)?;
            let before = self.0.insert((id?, owner), count).unwrap_or(0);
            // A count that fell is that of a new thread with an old id.
            Some((member, count.checked_sub(before).unwrap_or(count)))
        });
        Some(members.filter(|&(_, period)| period != 0).collect())
    }
}
