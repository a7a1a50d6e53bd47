//! Describes the events that were opened, and finds the one that wrote a record.

use std::sync::Arc;

use pmuon_events::sampling::{AUXILIARY_EVENT, Sieve, Trace};
use pmuon_events::{BranchFilter, Event, Levels, Member, Pmu};

use super::hardware::useful_precision;
use super::rate::Rate;
use super::shape::Shape;
use super::sieve;
use crate::open::attr;
use crate::record::{Attributes, ByteOrder, Format, Kind, OUTCOME_MARKS, Raw, Record};
use crate::sys::event::Attr;
use crate::sys::sampling::attr_bytes;

/// Why an event was opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// To be sampled.
    Sampled(Rate),
    /// To have its count in the samples of its group.
    Counted,
    /// To carry the side-band records, other than switches.
    SideBand,
    /// To carry the records of context switches.
    Switches,
}

/// An event as it was opened on one PMU. On a hybrid CPU an event has one for each type of core.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SampledEvent {
    /// The event, with its name as written. Those that carry side-band records are `dummy:u`.
    pub event: Event,
    /// Its position in the list.
    pub position: usize,
    /// Its PMU, unless it is one of the kernel's own events.
    pub pmu: Option<Arc<Pmu>>,
    /// Why it was opened.
    pub role: Role,
    /// The privilege levels at which it takes samples.
    pub levels: Levels,
    /// The position of its group's leader in [`Sampler::events`](super::Sampler::events). The members follow it.
    pub leader: usize,
    /// Its `perf_event_attr`, as the kernel took it. `sig_data` is added, to mark a branch filter by outcome,
    /// and so is the flag for branch counters if its group brings them.
    pub attr: Vec<u8>,
    /// The ids by which records name it: one for each thread and CPU on which it was opened.
    pub ids: Vec<u64>,
    /// How to decode its records.
    pub format: Format,
    /// Whether its precise level is above 0 on a PMU where that makes samples more exact.
    pub is_precise: bool,
    /// What it writes to an AUX ring in place of samples, if it does.
    pub trace: Option<Trace>,
    /// Which of its samples are kept, where the hardware cannot select them.
    pub sieve: Option<Sieve>,
}

impl Shape<'_> {
    pub(super) fn describe(&self, member: Member, leader: usize, attr: &Attr) -> SampledEvent {
        let duty = self.duties[member.event];
        let mark = OUTCOME_MARKS.into_iter().find(|&(outcome, _)| duty.extras.branches.contains(outcome));
        let mut described = Attr { sig_data: mark.map_or(0, |(_, mark)| mark), ..*attr };
        if duty.extras.has_branch_counters && attr.branch_sample_type != 0 {
            described.branch_sample_type |= BranchFilter::WITH_COUNTERS.bits();
        }
        let bytes = attr_bytes(&described);
        let attributes =
            Attributes::parse(&bytes, ByteOrder::NATIVE).expect("the structure has its own size");
        SampledEvent {
            event: self.list.events[member.event].clone(),
            position: member.event,
            pmu: self.list.encoding(member).pmu.clone(),
            role: duty.role,
            levels: attr::levels(attr),
            leader,
            attr: bytes,
            ids: Vec::new(),
            format: Format::new(&attributes, ByteOrder::NATIVE),
            is_precise: attributes.precision > 0
                && useful_precision(self.list.encoding(member), &self.settings.machine) > 0,
            trace: duty.extras.trace,
            sieve: duty.extras.sieve,
        }
    }
}

impl SampledEvent {
    /// Whether it has no samples of its own, and is there only because the hardware wants it beside another.
    pub fn is_auxiliary(&self) -> bool {
        self.name() == AUXILIARY_EVENT
    }

    /// The event's name as it was written.
    pub fn name(&self) -> &str {
        &self.event.name
    }
}

/// Every opened event, and their ids in order.
pub(crate) struct Catalog {
    pub events: Vec<SampledEvent>,
    ids: Vec<(u64, usize)>,
    has_sieves: bool,
}

impl Catalog {
    pub fn new(events: Vec<SampledEvent>) -> Self {
        let ids =
            events.iter().enumerate().flat_map(|(index, event)| event.ids.iter().map(move |&id| (id, index)));
        let mut ids: Vec<_> = ids.collect();
        ids.sort_unstable();
        Self { has_sieves: events.iter().any(|event| event.sieve.is_some()), events, ids }
    }

    pub fn with_id(&self, id: u64) -> Option<&SampledEvent> {
        let at = self.ids.binary_search_by_key(&id, |&(id, _)| id).ok()?;
        Some(&self.events[self.ids[at].1])
    }

    /// It is right for the id and time of any record, and for all of one that is not a sample.
    pub fn common_format(&self) -> &Format {
        &self.events[0].format
    }

    #[inline]
    pub fn writer_of(&self, raw: Raw<'_>) -> Option<&SampledEvent> {
        match &self.events[..] {
            [only] => Some(only),
            _ => self.with_id(self.common_format().id(raw)?),
        }
    }

    /// False for a sample that its event's sieve rejects.
    #[inline]
    pub fn keeps(&self, raw: Raw<'_>) -> bool {
        let passes =
            |event: &SampledEvent| Some(sieve::passes(event.sieve?, &event.format.sample(raw).ok()?));
        !self.has_sieves || raw.kind() != Kind::SAMPLE || self.writer_of(raw).and_then(passes).unwrap_or(true)
    }

    /// A record that cannot be decoded is [`Record::Other`].
    #[inline]
    pub fn decode<'a>(&'a self, raw: Raw<'a>) -> Record<'a> {
        let format = self.writer_of(raw).map_or(self.common_format(), |event| &event.format);
        format.decode(raw).unwrap_or(Record::Other(raw))
    }
}
