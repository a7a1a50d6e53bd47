//! Packed tables, read where they lie. Every store comes from [`pack`], and so is well formed.

pub(crate) mod pack;
pub(crate) mod schema;
pub(crate) mod source;

use std::fmt;

use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, KnownLayout};

use self::schema::{EntryRecord, FieldRecord, Flag, Key, NameKey, SectionKind, SectionRecord};
use self::source::values;

#[derive(Clone, Copy)]
pub(crate) struct Store(pub &'static [u8]);

/// A model's section, with those that it owns.
#[derive(Clone, Copy)]
pub(crate) struct Book {
    store: Store,
    /// From the model's own to the end of the store.
    records: &'static [SectionRecord],
}

/// A section's name and properties.
#[derive(Clone, Copy)]
pub(crate) struct Heading {
    pub name: &'static str,
    properties: &'static str,
}

/// The events of one PMU under one set of names, or a model's formulas.
#[derive(Clone, Copy)]
pub(crate) struct Table {
    pub heading: Heading,
    slots: &'static [U16],
    events: &'static [U16],
    entries: &'static [EntryRecord],
    fields: &'static [FieldRecord],
    text: &'static [u8],
}

/// An event or unit mask in a table.
#[derive(Clone, Copy)]
pub struct Entry {
    record: &'static EntryRecord,
    fields: &'static [FieldRecord],
    text: &'static [u8],
}

fn take<T: FromBytes + Immutable + KnownLayout>(bytes: &mut &'static [u8], count: U32) -> &'static [T] {
    let items;
    (items, *bytes) =
        <[T]>::ref_from_prefix_with_elems(bytes, count.get() as usize).expect("the store is whole");
    items
}

fn text(bytes: &'static [u8]) -> &'static str {
    str::from_utf8(bytes).expect("the store was packed from text")
}

/// `a` and `b` are of one length.
#[inline(always)]
pub(crate) fn equal_in_any_case(a: &[u8], b: &[u8]) -> bool {
    const ONES: u64 = u64::MAX / 0xff;
    let equal = |a: &[u8; 8], b: &[u8; 8]| {
        let (a, b) = (u64::from_le_bytes(*a), u64::from_le_bytes(*b));
        let differ_in_case = || {
            // Bit 7 of each byte from `a` to `z`. Those may differ in bit 5.
            let lower = a & (0x7f * ONES) | (0x20 * ONES);
            let letters = (lower + 0x1f * ONES) & !(lower + 5 * ONES) & !a & (0x80 * ONES);
            (a ^ b) & !(letters >> 2) == 0
        };
        a == b || (a ^ b) & !(0x20 * ONES) == 0 && differ_in_case()
    };
    match a.last_chunk().zip(b.last_chunk()) {
        Some((own, other)) => {
            equal(own, other) && a.as_chunks().0.iter().zip(b.as_chunks().0).all(|(a, b)| equal(a, b))
        }
        None => a.iter().zip(b).all(|(a, b)| a == b || a ^ b == 0x20 && a.is_ascii_alphabetic()),
    }
}

impl Store {
    pub fn built_in() -> Self {
        static PACKED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/catalog"));
        Self(PACKED)
    }

    fn records(self) -> &'static [SectionRecord] {
        let mut bytes = self.0;
        let count = take::<U32>(&mut bytes, 1.into())[0];
        take(&mut bytes, count)
    }

    pub fn heading_of(self, section: usize) -> Heading {
        self.heading(&self.records()[section])
    }

    /// The table whose section has this number.
    pub fn table(self, section: usize) -> Table {
        self.read(&self.records()[section])
    }

    fn read(self, record: &SectionRecord) -> Table {
        let mut body = &self.0[record.body_at.get() as usize..];
        Table {
            heading: self.heading(record),
            slots: take(&mut body, record.slots),
            events: take(&mut body, record.events),
            entries: take(&mut body, record.entries),
            fields: take(&mut body, record.fields),
            text: body,
        }
    }

    pub fn books(self) -> impl Iterator<Item = Book> {
        self.books_from(0)
    }

    /// The models whose sections have this number or a later one.
    pub fn books_from(self, section: usize) -> impl Iterator<Item = Book> {
        let records = &self.records()[section..];
        let starts = (0..records.len()).filter(|&index| records[index].kind == SectionKind::Model as u8);
        starts.map(move |index| Book { store: self, records: &records[index..] })
    }

    fn heading(self, record: &SectionRecord) -> Heading {
        let whole = text(&self.0[record.heading_at.get() as usize..][..record.heading_length.get().into()]);
        let (name, properties) = whole.split_at(record.name_length.into());
        Heading { name, properties }
    }
}

impl Book {
    pub fn heading(self) -> Heading {
        self.store.heading(&self.records[0])
    }

    pub fn sections(self, kind: SectionKind) -> impl Iterator<Item = Table> {
        let own = self.records[1..].iter().take_while(|record| record.kind != SectionKind::Model as u8);
        own.filter(move |record| record.kind == kind as u8).map(move |record| self.store.read(record))
    }
}

impl Heading {
    pub fn property(&self, name: &str) -> Option<&'static str> {
        self.values(name).next()
    }

    pub fn values<'n>(&self, name: &'n str) -> impl Iterator<Item = &'static str> + use<'n> {
        values(self.properties, name)
    }

    pub fn ends_with(&self, property: &str) -> bool {
        self.properties.ends_with(property)
    }

    /// Far quicker than a walk through its properties.
    pub fn mentions(&self, text: &str) -> bool {
        self.properties.contains(text)
    }

    /// What follows `cpu=`, which starts the properties of a model that has rules.
    pub fn rules(&self) -> &'static str {
        self.properties.strip_prefix("cpu=").unwrap_or_default()
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        source::parse_number(self.property(name)?)
    }
}

impl Table {
    /// The position of the event called `key`, whose hash is `hash`.
    #[inline]
    pub fn find(&self, key: &NameKey, hash: usize) -> Option<usize> {
        self.find_plain(key.as_bytes(), hash)
    }

    /// Like [`find`](Self::find), for a name without colons.
    #[inline(always)]
    pub fn find_plain(&self, name: &[u8], hash: usize) -> Option<usize> {
        let mut slot = hash;
        loop {
            let position = usize::from(self.slots[slot & (self.slots.len() - 1)].get()).checked_sub(1)?;
            if self.entry(position).is_called(name) {
                return Some(position);
            }
            slot += 1;
        }
    }

    pub fn named(&self, name: &str) -> Option<Entry> {
        let key = NameKey::new(name);
        self.find(&key, key.hash()).map(|position| self.entry(position))
    }

    #[inline]
    pub fn entry(&self, position: usize) -> Entry {
        Entry { record: &self.entries[position], fields: self.fields, text: self.text }
    }

    /// The positions of the unit masks of the event at `position`.
    #[inline]
    pub fn masks(&self, position: usize) -> std::ops::Range<usize> {
        position + 1..position + 1 + usize::from(self.entries[position].masks.get())
    }

    /// The position of the unit mask called `name`, of the event at `position`.
    #[inline(always)]
    pub fn find_mask(&self, position: usize, name: &[u8]) -> Option<usize> {
        let masks = self.masks(position);
        let is_it = |record| Entry { record, fields: self.fields, text: self.text }.is_called(name);
        self.entries[masks.clone()].iter().position(is_it).map(|index| masks.start + index)
    }

    pub fn event_count(&self) -> usize {
        if self.events.is_empty() { self.entries.len() } else { self.events.len() }
    }

    /// The position of the event that has `ordinal` others before it.
    #[inline]
    pub fn nth_event(&self, ordinal: usize) -> Option<usize> {
        match self.events {
            [] => (ordinal < self.entries.len()).then_some(ordinal),
            events => events.get(ordinal).map(|position| position.get().into()),
        }
    }

    /// The positions of the events, in order.
    pub fn events(self) -> impl Iterator<Item = usize> {
        let within = move |position| (position < self.entries.len()).then_some(position);
        std::iter::successors(within(0), move |&position| within(self.masks(position).end))
    }
}

impl Entry {
    /// Its name, as its source spells it.
    pub fn name(&self) -> &'static str {
        text(self.name_bytes())
    }

    /// The number that the table gives for `key`.
    #[inline]
    pub fn get(&self, key: Key) -> Option<u64> {
        self.records().iter().find(|field| field.key == key as u8).map(|field| field.value.get())
    }

    /// Every number that the table gives.
    #[inline]
    pub fn fields(&self) -> impl Iterator<Item = (Key, u64)> + use<> {
        self.records().iter().map(|field| (Key::ALL[usize::from(field.key)], field.value.get()))
    }

    /// Whether `flag` holds for it.
    #[inline]
    pub fn has(&self, flag: Flag) -> bool {
        self.record.flags.get() & flag.bit() != 0
    }

    /// The vendor's own description. Only added catalogs have them.
    pub fn description(&self) -> Option<&'static str> {
        self.column(1)
    }

    /// Its `config` and `takes`, if it has no other numbers but counters and a code. Most have none.
    #[inline(always)]
    pub(crate) fn plain_numbers(&self) -> Option<[u64; 2]> {
        let mut numbers = [0; 2];
        for field in self.records() {
            match field.key {
                key if key == Key::Config as u8 => numbers[0] = field.value.get(),
                key if key == Key::Takes as u8 => numbers[1] = field.value.get(),
                key if key <= Key::Code as u8 && key != Key::Config1 as u8 => {}
                _ => return None,
            }
        }
        Some(numbers)
    }

    /// How many events come before it in its table.
    #[inline]
    pub(crate) fn ordinal(&self) -> usize {
        self.record.ordinal.get().into()
    }

    /// Tables that are alike share their entries, and then this too.
    pub(crate) fn address(&self) -> usize {
        std::ptr::from_ref(self.record).addr()
    }

    /// A [`Flag::bit`] for each flag that holds.
    #[inline]
    pub(crate) fn flags(&self) -> u32 {
        self.record.flags.get()
    }

    #[inline]
    pub(crate) fn is_called(&self, name: &[u8]) -> bool {
        usize::from(self.record.name_length) == name.len() && equal_in_any_case(self.name_bytes(), name)
    }

    #[inline]
    pub(crate) fn property(&self, name: &str) -> Option<&'static str> {
        values(self.column(0)?, name).next()
    }

    /// The properties, the description or the formula.
    #[inline]
    pub(crate) fn column(&self, index: usize) -> Option<&'static str> {
        self.more_text()?.splitn(3, '\t').nth(index).filter(|column| !column.is_empty())
    }

    /// Those three, between tabs.
    #[inline]
    pub(crate) fn more_text(&self) -> Option<&'static str> {
        let length = Some(usize::from(self.record.more_text.get())).filter(|&length| length > 0)?;
        let more =
            &self.text[self.record.text_at.get() as usize + usize::from(self.record.name_length)..][..length];
        Some(text(more))
    }

    #[inline]
    pub(crate) fn name_bytes(&self) -> &'static [u8] {
        &self.text[self.record.text_at.get() as usize..][..self.record.name_length.into()]
    }

    #[inline]
    fn records(&self) -> &'static [FieldRecord] {
        &self.fields[self.record.first_field.get() as usize..][..self.record.fields.into()]
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
