//! Puts the records of several rings in time order, a round at a time.
//!
//! A round is one pass over all rings. A record that comes in a later round is no older than the
//! newest of the round before last, so only two rounds need be held.

#[derive(Clone, Copy, Debug)]
struct Entry<T> {
    time: u64,
    start: u32,
    length: u16,
    /// Which of the two stores has the bytes.
    store: bool,
    tag: T,
}

/// Holds copies of records, each with a tag, until their turn. Equal times keep their order.
#[derive(Debug)]
pub struct Queue<T> {
    entries: Vec<Entry<T>>,
    /// The entries in this range are sorted and may be taken. Those before it have been.
    due: std::ops::Range<usize>,
    stores: [Vec<u8>; 2],
    current: bool,
    /// The newest time before this round.
    limit: u64,
    /// How much of the current store is from earlier rounds.
    carried: usize,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            due: 0..0,
            stores: Default::default(),
            current: false,
            limit: 0,
            carried: 0,
        }
    }
}

impl<T: Copy> Queue<T> {
    /// Adds a record to this round.
    ///
    /// # Panics
    /// If the record has 64 KB or the round 4 GB, or if records that are due have not been taken.
    #[inline(always)]
    pub fn push(&mut self, time: u64, record: &[u8], tag: T) {
        assert!(self.due.is_empty(), "records are due");
        if self.due.end != 0 {
            self.forget_taken();
        }
        let store = &mut self.stores[usize::from(self.current)];
        let start = store.len().try_into().expect("a round is under 4 GB");
        let length = record.len().try_into().expect("a record's size has 16 bits");
        self.entries.push(Entry { time, start, length, store: self.current, tag });
        store.extend_from_slice(record);
    }

    /// The memory that this round's records take.
    #[inline]
    pub fn round_size(&self) -> usize {
        let stored =
            if self.due.end == 0 { self.stores[usize::from(self.current)].len() - self.carried } else { 0 };
        stored + (self.entries.len() - self.due.end) * size_of::<Entry<T>>() / 2
    }

    /// Ends a round, which makes due every record that no later one can precede.
    pub fn end_round(&mut self) {
        if self.due.is_empty() && self.due.end != 0 {
            self.forget_taken();
        }
        // A round is a few sorted runs, which the stable sort only merges.
        self.entries[self.due.end..].sort_by_key(|entry| entry.time);
        self.due.end += self.entries[self.due.end..].partition_point(|entry| entry.time <= self.limit);
        self.limit = self.entries.last().map_or(self.limit, |newest| newest.time.max(self.limit));
        self.current = !self.current;
        self.carried = self.stores[usize::from(self.current)].len();
    }

    /// Keeps the records after `time` through the next round too, since older ones may yet come.
    pub fn hold_after(&mut self, time: u64) {
        self.limit = self.limit.min(time);
    }

    /// Makes every record due.
    pub fn end(&mut self) {
        self.limit = u64::MAX;
        self.end_round();
    }

    /// Whether [`pop`](Self::pop) has a record.
    #[inline]
    pub fn is_due(&self) -> bool {
        !self.due.is_empty()
    }

    /// Takes the oldest record that is due.
    #[inline]
    pub fn pop(&mut self) -> Option<(&[u8], T)> {
        let entry = &self.entries[self.due.next()?];
        Some((
            &self.stores[usize::from(entry.store)][entry.start as usize..][..entry.length.into()],
            entry.tag,
        ))
    }

    /// Frees the store of the round before last, but for any records that were held.
    fn forget_taken(&mut self) {
        self.entries.drain(..self.due.end);
        self.due = 0..0;
        let (store, mut held) = (&mut self.stores[usize::from(self.current)], Vec::new());
        for entry in self.entries.iter_mut().filter(|entry| entry.store == self.current) {
            let start = std::mem::replace(&mut entry.start, held.len() as u32);
            held.extend_from_slice(&store[start as usize..][..entry.length.into()]);
        }
        store.clear();
        store.extend_from_slice(&held);
        self.carried = held.len();
    }
}
