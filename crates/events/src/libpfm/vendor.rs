//! The vendor's events that libpfm lacks, as events of a PMU without unit masks.

use std::sync::{Arc, OnceLock};

use super::{Event, Pmu, directory};
use crate::catalog::native::Native;
use crate::catalog::pfm::attribute::{
    ANY_THREAD, CHECKPOINTED, CMASK, EDGE, GUEST, HOST, HYPERVISOR, IN_TRANSACTION, INVERT, KERNEL, LATENCY,
    THRESHOLD, USER,
};
use crate::catalog::pfm::row::Row;
use crate::catalog::store::Table;
use crate::catalog::store::schema::{FIRST_LOCAL_ID, Family, Flag, Key, NameKey, Trait};
use crate::catalog::{Model, vendor};
use crate::machine;

/// The vendor's events have this bit, then the number of their table, and then their position.
pub(super) const FIRST_VENDOR_EVENT: u32 = 1 << 20;
const POSITION_BITS: u32 = 16;

pub(super) struct VendorEvents {
    /// In order of precedence.
    tables: Vec<Table>,
    /// Where the tables' terms go.
    layout: Arc<machine::Pmu>,
    /// The attributes that each event takes.
    takes: u64,
    count: OnceLock<u32>,
}

impl VendorEvents {
    fn of(pmu: Pmu<'_>) -> Option<Self> {
        let (library, facts) = (pmu.library, pmu.facts);
        let local =
            (facts.id as usize).checked_sub(FIRST_LOCAL_ID).map(|index| &library.locals()[index].model);
        let is_its_own = |model: &&Arc<Model>| model.all_names().any(|name| name == facts.model.name);
        let model = match local.or_else(|| library.models().find(is_its_own)) {
            Some(model) => model.clone(),
            None if facts.has(Trait::Default) => return None,
            None => Arc::new(library.model_named(facts.model.name)?),
        };
        let unit = model.units().iter().find(|unit| unit.name() == facts.unit)?;
        let listed = (facts.is_present && !facts.is_core).then(|| library.in_sysfs(facts)).flatten();
        let layout = listed.filter(|pmu| !pmu.terms().is_empty()).unwrap_or_else(|| model.pmu(unit).clone());
        let if_it_has = |key, set: u64| if matches!(layout.format_of(key), Ok(Some(_))) { set } else { 0 };
        let takes = match facts.family {
            Family::Intel if facts.is_core => {
                let transactions = if_it_has(Key::InTransaction, 1 << IN_TRANSACTION | 1 << CHECKPOINTED);
                ON_X86 | if_it_has(Key::AnyThread, 1 << ANY_THREAD) | transactions
            }
            Family::Amd if facts.is_core => ON_X86 | 1 << HOST | 1 << GUEST,
            Family::Arm => 1 << KERNEL | 1 << USER | 1 << HYPERVISOR,
            Family::Server => 1 << EDGE | 1 << INVERT | 1 << THRESHOLD,
            _ => 0,
        };
        let mut tables = unit.vendor_tables.clone();
        // The built-in table comes last.
        if !facts.is_present && facts.table.is_none() {
            tables.drain(..tables.len().saturating_sub(1));
        }
        Some(Self { tables, layout, takes, count: OnceLock::new() })
    }
}

const ON_X86: u64 = 1 << KERNEL | 1 << USER | 1 << EDGE | 1 << INVERT | 1 << CMASK;

impl<'l> Pmu<'l> {
    /// Repeated units share the first one's.
    #[inline]
    fn vendor_events(self) -> Option<&'l VendorEvents> {
        let first = match self.facts.record.unit {
            0 => self,
            unit => self.library.pmu(self.id() - u32::from(unit)).unwrap_or(self),
        };
        first.facts.vendor_events.get_or_init(|| VendorEvents::of(first).map(Box::new)).as_deref()
    }

    #[inline]
    pub(super) fn vendor_event(self, number: u32) -> Option<Event<'l>> {
        let table =
            self.vendor_events()?.tables.get(((number - FIRST_VENDOR_EVENT) >> POSITION_BITS) as usize)?;
        let position = table.nth_event(usize::from(number as u16))?;
        Some(Event { pmu: self, table, position, number })
    }

    /// The number of the first of the vendor's events, from `number` on, that no other name hides.
    pub(super) fn vendor_event_from(self, mut number: u32) -> Option<u32> {
        if let Some(table) = self.absent_vendors_table() {
            return (((number - FIRST_VENDOR_EVENT) as usize) < table.event_count()).then_some(number);
        }
        let tables = &self.vendor_events()?.tables;
        loop {
            let rank = ((number - FIRST_VENDOR_EVENT) >> POSITION_BITS) as usize;
            tables.get(rank)?;
            let Some(event) = self.vendor_event(number) else {
                number = (number | ((1 << POSITION_BITS) - 1)) + 1;
                continue;
            };
            let is_new = |name| {
                tables[..rank].iter().all(|table| table.named(name).is_none()) && self.libpfm_lacks(name)
            };
            if (rank == 0 && self.facts.table.is_none()) || is_new(event.name()) {
                return Some(number);
            }
            number += 1;
        }
    }

    /// It lists this alone, so that a client that walks the PMUs does not load every model.
    fn absent_vendors_table(self) -> Option<Table> {
        (!self.is_present()).then(|| directory::table(self.id()))?
    }

    pub(super) fn vendor_event_count(self) -> u32 {
        if let Some(table) = self.absent_vendors_table() {
            return table.event_count() as u32;
        }
        let numbers = std::iter::successors(self.vendor_event_from(FIRST_VENDOR_EVENT), |number| {
            self.vendor_event_from(number + 1)
        });
        self.vendor_events().map_or(0, |events| *events.count.get_or_init(|| numbers.count() as u32))
    }

    /// The event with the longest name that `body` starts with, if that is longer than `known`
    /// bytes. Gives the rest of `body` too.
    #[inline]
    pub(super) fn find_vendors(self, body: &str, known: usize) -> Option<(Event<'l>, usize)> {
        let (tables, mut key) = (&self.vendor_events()?.tables, NameKey::new(body));
        let mut length = body.len();
        while length > known {
            key.truncate(length);
            let hash = key.hash();
            for (rank, table) in tables.iter().enumerate().filter(|_| key.as_bytes().len() == length) {
                if let Some(position) = table.find(&key, hash) {
                    let number = FIRST_VENDOR_EVENT | (rank as u32) << POSITION_BITS | position as u32;
                    return Some((Event { pmu: self, table, position, number }, length));
                }
            }
            length = key.as_bytes().iter().rposition(|&byte| byte == b'.')?;
        }
        None
    }
}

impl Event<'_> {
    #[inline]
    pub(super) fn is_vendors(self) -> bool {
        self.number >= FIRST_VENDOR_EVENT
    }

    #[inline]
    pub(super) fn vendor_takes(self) -> u64 {
        let latency = if self.entry().get(Key::LoadLatency).is_some() { 1 << LATENCY } else { 0 };
        self.pmu.vendor_events().map_or(0, |events| events.takes | latency)
    }

    /// One of the vendor's events, as libpfm's tables would have it. `None` if the PMU lacks a term.
    #[inline]
    pub(super) fn vendor_row(self) -> Option<Row> {
        let mut native = Native::new("", self.table, self.position);
        let layout = &self.pmu.vendor_events()?.layout;
        vendor::encode(&mut native, layout).ok()?;
        vendor::complete_filters(self.entry(), layout, &mut native.config);
        let ([config, config1, others @ ..], takes) = (native.config, self.vendor_takes());
        let flags = self.entry().flags() & Flag::Precise.bit();
        let row =
            Row { config: [config, config1], takes, opens: takes & 1 << LATENCY, flags, ..Row::default() };
        (native.lacking.is_none() && others == [0; 3]).then_some(row)
    }
}
