//! Holds the kernel's records, and the samples of a trace, until they are in time order.

use pmuon::record::Raw;

use super::trace::Trace;
use super::{Header, Step};
use crate::order::Queue;

#[derive(Clone, Copy)]
struct Tag {
    offset: u64,
    event: Option<u32>,
}

pub struct Sorter {
    pub trace: Trace,
    queue: Queue<Tag>,
    /// A round is ended when it takes this much memory.
    largest_round: usize,
    /// Every file of a directory has been read up to this time.
    pub frontier: u64,
}

impl Sorter {
    pub fn new(largest_round: usize) -> Self {
        Self { trace: Trace::default(), queue: Queue::default(), largest_round, frontier: u64::MAX }
    }

    /// Holds one of the kernel's records and gives its time. One that has none is visited at once.
    #[inline(always)]
    pub fn take<E>(
        &mut self,
        header: &Header,
        raw: Raw<'_>,
        offset: u64,
        visit: &mut impl FnMut(&Header, Step<'_>) -> Result<(), E>,
    ) -> Result<Option<u64>, E> {
        let event = header.event_of(raw);
        let time = header.time_of(raw, event);
        match time {
            Some(time) => {
                self.queue.push(time, raw.bytes(), Tag { offset, event: event.map(|event| event as u32) })
            }
            None => visit_bytes(header, raw.bytes(), event, offset, visit)?,
        }
        Ok(time)
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.queue.round_size() > self.largest_round
    }

    pub fn end_round<E>(
        &mut self,
        header: &Header,
        visit: &mut impl FnMut(&Header, Step<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.queue.end_round();
        self.queue.hold_after(self.frontier);
        self.trace.note_delivery();
        self.deliver(header, visit)
    }

    /// Decodes the parts of the trace that have waited long enough.
    pub fn decode_trace<E>(
        &mut self,
        header: &mut Header,
        visit: &mut impl FnMut(&Header, Step<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        while self.trace.decode_next(header, &mut |time, sample, event, offset| {
            self.queue.push(time, sample, Tag { offset, event: Some(event as u32) })
        }) {
            if self.is_full() {
                self.end_round(header, visit)?;
            }
        }
        Ok(())
    }

    pub fn end<E>(
        mut self,
        header: &mut Header,
        visit: &mut impl FnMut(&Header, Step<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.trace.end();
        self.decode_trace(header, visit)?;
        self.queue.end();
        self.deliver(header, visit)
    }

    fn deliver<E>(
        &mut self,
        header: &Header,
        visit: &mut impl FnMut(&Header, Step<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        while let Some((bytes, Tag { offset, event })) = self.queue.pop() {
            visit_bytes(header, bytes, event.map(|event| event as usize), offset, visit)?;
        }
        Ok(())
    }
}

/// The only caller of `visit` for records, so that the visitor can be inlined into it.
#[inline(never)]
fn visit_bytes<E>(
    header: &Header,
    bytes: &[u8],
    event: Option<usize>,
    offset: u64,
    visit: &mut impl FnMut(&Header, Step<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let raw = Raw::first(bytes, header.order).ok().flatten().expect("it was whole when it was read");
    visit(header, Step::Record { raw, event, offset })
}
