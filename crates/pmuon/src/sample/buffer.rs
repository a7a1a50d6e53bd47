//! Presents a ring as whole records, and keeps its accounts.

use pmuon_events::sampling::Trace;

use super::shape::LARGEST_RECORD;
use super::totals::Totals;
use super::trace::{TraceClock, TraceData};
use super::wrap::{Seam, whole_records};
use crate::record::{Fields, Format, Kind, Raw};
use crate::sys::ring::Ring;

/// With this much room, the kernel can write any record and a report of loss before it.
const AMPLE_ROOM: usize = LARGEST_RECORD + 128;
/// The flags of a record about the AUX ring: that it was cut short or has holes, and that samples collided.
const TRUNCATED_OR_PARTIAL: u64 = 0b0101;
const COLLISION: u64 = 0b1000;

pub(crate) struct Buffer {
    ring: Ring,
    /// The CPU or the thread whose records it holds.
    pub cpu: Option<u32>,
    pub tid: Option<u32>,
    /// What its AUX ring holds, and the thread of the event that owns it.
    pub tracer: Option<(Trace, Option<u32>)>,
    /// Whether its trace was resumed after the last batch.
    pub was_resumed: bool,
    seam: Seam,
    /// A report of loss that the kernel had no later record to send with.
    postscript: Vec<u8>,
    pub totals: Totals,
    /// The part of the loss that the kernel's own counts of a full ring cover.
    overrun: u64,
    /// Whether the ring has ever been so full that a record might not fit.
    pub was_tight: bool,
}

impl Buffer {
    pub fn new(ring: Ring, cpu: Option<u32>, tid: Option<u32>) -> Self {
        let seam = Seam::new(ring.capacity().min(LARGEST_RECORD + 8));
        Self {
            ring,
            cpu,
            tid,
            tracer: None,
            was_resumed: false,
            seam,
            postscript: Vec::new(),
            totals: Totals::default(),
            overrun: 0,
            was_tight: false,
        }
    }

    pub fn capacity(&self) -> usize {
        self.ring.capacity()
    }

    /// Takes hold of all that the kernel has written. It neither allocates nor makes a system call.
    pub fn acquire(&mut self) {
        self.release();
        self.ring.acquire();
        let (totals, overrun) = (&mut self.totals, &mut self.overrun);
        self.seam.join(self.ring.held(), |raw| {
            let word = |index| {
                raw.body().words(index as u64 + 1).ok().and_then(|words| words.get(index)).unwrap_or(0)
            };
            match raw.kind() {
                Kind::SAMPLE => totals.samples += 1,
                Kind::LOST => {
                    totals.lost += word(1);
                    *overrun += word(1);
                }
                Kind::LOST_SAMPLES => totals.lost += word(0),
                Kind::THROTTLE => totals.throttles += 1,
                Kind::AUX => {
                    totals.truncations += u64::from(word(2) & TRUNCATED_OR_PARTIAL != 0);
                    totals.collisions += u64::from(word(2) & COLLISION != 0);
                }
                _ => {}
            }
        });
        self.totals.trace_bytes +=
            self.trace().map_or(0, |data| data.parts[0].len() + data.parts[1].len()) as u64;
        self.note_room(self.capacity() - self.ring.held().iter().map(|part| part.len()).sum::<usize>());
    }

    pub fn release(&mut self) {
        if !self.is_empty() {
            let room = self.ring.release();
            self.note_room(room);
            self.postscript.clear();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.ring.held()[0].is_empty() && self.postscript.is_empty() && self.ring.held_trace().1[0].is_empty()
    }

    pub fn trace(&self) -> Option<TraceData<'_>> {
        let ((kind, tid), (offset, parts)) = (self.tracer?, self.ring.held_trace());
        Some(TraceData::new(kind, offset, parts, tid))
            .filter(|data| data.parts.iter().any(|part| !part.is_empty()))
    }

    pub fn trace_clock(&self) -> Option<TraceClock> {
        self.tracer.and(self.ring.page())?.trace_clock()
    }

    /// The records held, in order. Each slice has whole records, and may be empty.
    pub fn slices(&self) -> [&[u8]; 4] {
        let [before, seam, after] = self.seam.slices(self.ring.held());
        [before, seam, after, &self.postscript]
    }

    pub fn raw_records(&self) -> impl Iterator<Item = Raw<'_>> {
        self.slices().into_iter().flat_map(whole_records)
    }

    /// The time of the last record held, or 0.
    pub fn latest_time(&self, format: &Format) -> u64 {
        self.raw_records().last().and_then(|raw| format.time(raw)).unwrap_or(0)
    }

    /// Reports whatever part of `overrun`, the kernel's count for this ring, no record has reported.
    /// `id` and `format` are those of an event that writes here.
    pub fn settle_loss(&mut self, overrun: u64, id: u64, format: &Format, time: u64) {
        let unreported = overrun.saturating_sub(self.overrun);
        if unreported == 0 {
            return;
        }
        self.overrun += unreported;
        self.totals.lost += unreported;
        let pair = |first: u32, second: u32| [first.to_ne_bytes(), second.to_ne_bytes()].concat();
        let word = |value: u64| value.to_ne_bytes().to_vec();
        let trailer = [
            (Fields::TID, pair(u32::MAX, u32::MAX)),
            (Fields::TIME, word(time)),
            (Fields::ID, word(id)),
            (Fields::STREAM_ID, word(id)),
            (Fields::CPU, pair(self.cpu.unwrap_or(0), 0)),
            (Fields::IDENTIFIER, word(id)),
        ];
        let size = (Raw::HEADER + 16 + format.trailer_size()) as u16;
        self.postscript =
            [&Kind::LOST.0.to_ne_bytes()[..], &[0; 2], &size.to_ne_bytes(), &word(id), &word(unreported)]
                .concat();
        let present = trailer.into_iter().filter(|(field, _)| format.attributes().fields.contains(*field));
        self.postscript.extend(present.flat_map(|(_, bytes)| bytes));
    }

    fn note_room(&mut self, room: usize) {
        self.was_tight |= room < AMPLE_ROOM;
    }
}
