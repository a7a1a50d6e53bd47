//! Records on loan from the rings.

use std::fmt;

use super::buffer::Buffer;
use super::events::{Catalog, SampledEvent};
use super::streams::Streams;
use super::totals::Totals;
use super::trace::TraceData;
use crate::Wake;
use crate::record::{Raw, Record, Sample};

/// The records that were waiting in every ring. Dropping it gives their room back to the kernel.
pub struct Batch<'a> {
    pub(super) buffers: &'a mut [Buffer],
    pub(super) streams: &'a Streams,
    pub(super) is_running: bool,
    pub(super) wake: Option<Wake>,
    pub(super) is_last: bool,
    pub(super) taken_at: u64,
}

/// One ring's part of a [`Batch`], in the order in which it was written.
#[derive(Clone, Copy)]
pub struct RingRecords<'a> {
    buffer: &'a Buffer,
    catalog: &'a Catalog,
}

impl<'a> Batch<'a> {
    /// Every sample, one ring after another.
    pub fn samples(&self) -> impl Iterator<Item = Sample<'_>> {
        self.records()
            .filter_map(|record| if let Record::Sample(sample) = record { Some(sample) } else { None })
    }

    /// Every record, one ring after another.
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        self.rings().flat_map(RingRecords::records)
    }

    /// Each ring's part, always in the same order. A part may be empty.
    pub fn rings(&self) -> impl ExactSizeIterator<Item = RingRecords<'_>> {
        self.buffers.iter().map(|buffer| RingRecords { buffer, catalog: &self.streams.catalog })
    }

    /// The event with the id that a sample or one of its values gives.
    pub fn event(&self, id: u64) -> Option<&'a SampledEvent> {
        self.streams.catalog.with_id(id)
    }

    /// Whether there are no records, and no trace data.
    pub fn is_empty(&self) -> bool {
        self.buffers.iter().all(Buffer::is_empty)
    }

    /// Why the wait ended. `None` if a ring wanted reading, or if there was no wait.
    pub fn wake(&self) -> Option<Wake> {
        self.wake
    }

    /// The time on [`Clock::Monotonic`](super::Clock::Monotonic) just before the rings were read. Any
    /// record that the kernel had finished writing by then is in this batch or an earlier one.
    pub fn taken_at(&self) -> u64 {
        self.taken_at
    }

    /// Whether sampling is over, so that no records follow these.
    pub fn is_last(&self) -> bool {
        self.is_last
    }

    /// What has been delivered and lost since the opening, with this batch.
    pub fn totals(&self) -> Totals {
        Totals::of(self.buffers.iter())
    }
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        for (ring, buffer) in self.buffers.iter_mut().enumerate() {
            buffer.was_resumed = self.is_running && buffer.tracer.is_some() && !buffer.is_empty();
            buffer.release();
            if buffer.was_resumed {
                self.streams.resume_trace(ring);
            }
        }
    }
}

impl<'a> RingRecords<'a> {
    /// The records as bytes, in up to four slices of whole records. They are the ring's own memory,
    /// apart from a record that lay across its end and a last report of loss. No [`Sieve`](super::Sieve)
    /// has been applied to them.
    pub fn slices(self) -> impl Iterator<Item = &'a [u8]> {
        self.buffer.slices().into_iter().filter(|slice| !slice.is_empty())
    }

    /// The records, not decoded.
    pub fn raw_records(self) -> impl Iterator<Item = Raw<'a>> {
        self.buffer.raw_records().filter(|&raw| self.catalog.keeps(raw))
    }

    /// What a PMU has written to the AUX ring beside this one, if anything.
    pub fn trace(self) -> Option<TraceData<'a>> {
        self.buffer.trace()
    }

    /// The records.
    pub fn records(self) -> impl Iterator<Item = Record<'a>> {
        self.raw_records().map(|raw| self.catalog.decode(raw))
    }

    /// The CPU on which they were written, unless the ring is a thread's own.
    pub fn cpu(self) -> Option<u32> {
        self.buffer.cpu
    }

    /// The thread, if the ring is a thread's own.
    pub fn tid(self) -> Option<u32> {
        self.buffer.tid
    }
}

impl fmt::Debug for Batch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.rings()).finish()
    }
}

impl fmt::Debug for RingRecords<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.records()).finish()
    }
}
