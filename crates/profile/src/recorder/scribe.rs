//! Passes records to the file, with build ids added and stacks unwound.

use std::io;

use foldhash::HashSet;
use pmuon::record::{ByteOrder, Fields, FileId, Format, Kind, Mmap, Mode, Raw, Record};
use pmuon::sample::{Batch, BranchFilter, Clock, SampledEvent};
use pmuon::step;

use super::binaries::{Binaries, Code};
use super::outcomes;
use super::stacks::{StackCounts, Stacks};
use crate::maps::Mapping;
use crate::perfdata::write::{HAS_BUILD_ID, TraceSource, Writer, Written, build_id_field};
use crate::profile::Module;
use crate::unwind::Arch;

/// Where a mapping has its inode or its build id.
const FILE_ID: std::ops::Range<usize> = 40..64;

pub struct Scribe {
    pub writer: Writer,
    /// It is right for the time of any record, and for all of one that is not a sample.
    common: Format,
    binaries: Binaries,
    /// The paths whose build id the file lists.
    listed: HashSet<Vec<u8>>,
    stacks: Option<Stacks>,
    /// Records that came while the rings were being read, in time order.
    held_over: Vec<u8>,
    /// The latest time of the batches so far.
    latest: u64,
    /// When the last round of stepped records ended.
    round_ended_at: u64,
    scratch: Vec<u8>,
    /// Room for a sample with fewer branches, if any event filters them by outcome.
    sifted: Option<Vec<u8>>,
}

impl Scribe {
    pub fn new(writer: Writer, events: &[SampledEvent]) -> Self {
        let has_copies =
            events.iter().any(|event| event.format.attributes().fields.contains(Fields::STACK_USER));
        let filters_outcomes = events.iter().any(|event| {
            BranchFilter::from_bits(event.format.attributes().branch_filter)
                .intersects(BranchFilter::OUTCOMES)
        });
        Self {
            writer,
            common: events[0].format.clone(),
            binaries: Binaries::default(),
            listed: HashSet::default(),
            stacks: Arch::host().filter(|_| has_copies).map(Stacks::new),
            held_over: Vec::new(),
            latest: 0,
            round_ended_at: 0,
            scratch: Vec::new(),
            sifted: filters_outcomes.then(Vec::new),
        }
    }

    pub fn unwinds(&self) -> bool {
        self.stacks.is_some()
    }

    pub fn lacked_descriptors(&self) -> bool {
        self.binaries.lacked_descriptors()
    }

    pub fn tally(&self) -> (Written, StackCounts) {
        (self.writer.written(), self.stacks.as_ref().map(|stacks| stacks.counts.clone()).unwrap_or_default())
    }

    pub fn take_synthesized(&mut self, records: &[u8]) -> io::Result<()> {
        let common = self.common.clone();
        Raw::all(records, ByteOrder::NATIVE).try_for_each(|raw| self.side_band(raw, &common))?;
        self.writer.flush()
    }

    pub fn take(&mut self, batch: &Batch<'_>) -> io::Result<()> {
        let common = self.common.clone();
        // Each piece comes before the records that tell of it.
        for (ring, records) in (0..).zip(batch.rings()) {
            let source = TraceSource { ring, cpu: records.cpu(), time: batch.taken_at() };
            records.trace().map_or(Ok(()), |data| self.writer.add_trace(&data, source))?;
        }
        if self.unwinds() {
            // In a time namespace our clock is not the records'. The batch before is a bound all the same.
            let complete = if batch.is_last() { u64::MAX } else { batch.taken_at().max(self.latest) };
            let records = batch.rings().flat_map(|ring| ring.raw_records());
            self.take_in_time_order(records, complete, |id| batch.event(id), &common)?;
        } else {
            for ring in batch.rings() {
                ring.raw_records().try_for_each(|raw| match raw.kind() {
                    Kind::MMAP2 => self.side_band(raw, &common),
                    Kind::SAMPLE if self.sifted.is_some() => self.sample(raw, |id| batch.event(id), &common),
                    _ => self.writer.add(raw.bytes()),
                })?;
            }
        }
        self.writer.end_round()
    }

    /// A stepped sample comes long after its time, and a round must not end before all that it may overtake.
    pub fn take_stepped(&mut self, batch: &step::Batch<'_>) -> io::Result<()> {
        let common = self.common.clone();
        if self.unwinds() {
            self.take_in_time_order(
                batch.raw_records(),
                batch.complete_until(),
                |id| batch.event(id),
                &common,
            )?;
        } else {
            batch.raw_records().try_for_each(|raw| match raw.kind() {
                Kind::MMAP2 => self.side_band(raw, &common),
                _ => self.writer.add(raw.bytes()),
            })?;
        }
        if batch.complete_until() < self.round_ended_at {
            return Ok(());
        }
        self.round_ended_at = Clock::Monotonic.now().unwrap_or(0);
        self.writer.end_round()
    }

    /// A sample may need a mapping from another CPU's ring. That is sure to be here only if the sample
    /// was taken before the first ring was read, so later records wait for the next batch.
    fn take_in_time_order<'a>(
        &mut self,
        new: impl Iterator<Item = Raw<'a>>,
        complete: u64,
        event: impl Fn(u64) -> Option<&'a SampledEvent>,
        common: &Format,
    ) -> io::Result<()> {
        let earlier = std::mem::take(&mut self.held_over);
        let time = |raw| common.time(raw).unwrap_or(0);
        let mut records: Vec<_> = Raw::all(&earlier, ByteOrder::NATIVE).map(|raw| (time(raw), raw)).collect();
        new.for_each(|raw| records.push((time(raw), raw)));
        records.sort_by_key(|&(time, _)| time);
        for (time, raw) in records {
            self.latest = self.latest.max(time);
            if time > complete {
                self.held_over.extend_from_slice(raw.bytes());
            } else if raw.kind() == Kind::SAMPLE {
                self.sample(raw, &event, common)?;
            } else {
                self.side_band(raw, common)?;
            }
        }
        Ok(())
    }

    fn sample<'a>(
        &mut self,
        raw: Raw<'_>,
        event: impl Fn(u64) -> Option<&'a SampledEvent>,
        common: &Format,
    ) -> io::Result<()> {
        let format = common.id(raw).and_then(event).map_or(common, |event| &event.format);
        let mut sample = format.sample(raw).map_err(io::Error::other)?;
        if let Some(sifted) = &mut self.sifted {
            sifted.clear();
            if let Some(raw) =
                outcomes::rewrite(&sample, sifted).and(Raw::all(sifted, ByteOrder::NATIVE).next())
            {
                sample = format.sample(raw).map_err(io::Error::other)?;
            }
        }
        self.scratch.clear();
        let rewritten = self.stacks.as_mut().and_then(|stacks| stacks.rewrite(&sample, &mut self.scratch));
        self.writer.add(rewritten.map_or(sample.raw().bytes(), |()| &self.scratch))
    }

    fn side_band(&mut self, raw: Raw<'_>, format: &Format) -> io::Result<()> {
        match (format.decode(raw), &mut self.stacks) {
            (Ok(Record::Mmap(mapping)), _) if mapping.executable && mapping.mode == Mode::User => {
                return self.mapping(raw, &mapping);
            }
            (Ok(record), Some(stacks)) => stacks.follow(&record),
            _ => {}
        }
        self.writer.add(raw.bytes())
    }

    fn mapping(&mut self, raw: Raw<'_>, mapping: &Mmap<'_>) -> io::Result<()> {
        let given = if let FileId::BuildId(id) = mapping.file { Some(id) } else { None };
        let code = if self.unwinds() || given.is_none() {
            self.binaries.find(mapping, self.common.time(raw), self.unwinds())
        } else {
            Code::Unreadable
        };
        self.scratch.clear();
        self.scratch.extend_from_slice(raw.bytes());
        if let Some(id) = given.or_else(|| code.build_id())
            && let Some(field) = build_id_field(id)
        {
            // Here it outlasts a crash, which the list at the end of the file does not.
            self.scratch[4..6].copy_from_slice(&(raw.misc() | HAS_BUILD_ID).to_ne_bytes());
            self.scratch[FILE_ID].copy_from_slice(&field);
            if let (false, Ok(path)) = (self.listed.contains(mapping.path), str::from_utf8(mapping.path)) {
                self.listed.insert(mapping.path.to_vec());
                self.writer.add_build_id(&Module {
                    path: path.to_owned(),
                    build_id: id.to_vec(),
                    is_kernel: false,
                });
            }
        }
        if let Some(stacks) = &mut self.stacks {
            let (start, end) = (mapping.start, mapping.start.saturating_add(mapping.length));
            stacks.map(mapping.thread.pid, Mapping { start, end, offset: mapping.offset, content: code });
        }
        self.writer.add(&self.scratch)
    }
}
