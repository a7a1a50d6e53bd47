//! Gathers the unit masks and attributes that follow an event's name.

use arrayvec::ArrayVec;

use super::attribute::{self, Attribute};
use super::row::{self, Row};
use super::{Name, bits, first_separator};
use crate::catalog::store::Table;
use crate::catalog::store::schema::Flag;
use crate::catalog::written::Part;

/// No event takes more attributes.
const MOST_GIVEN: usize = 20;

/// What can be wrong with a name. Attributes are given by their numbers, and groups as sets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    Unknown,
    NoValue,
    OutOfRange(u8),
    Twice,
    TooMany,
    Unusable,
    /// The position of the later of two unit masks that do not go together.
    Clash(u16),
    RawNotTaken,
    RawBesideMask,
    /// It may only have this many bits.
    BadRaw(u8),
    LacksMask(u8),
    LacksRequiredMask(u8),
    LacksAttribute(u8),
    /// It does not apply to the unit masks.
    Closed(u8),
    /// The unit masks give it another value.
    Wired(u8),
}

/// What a name comes to.
#[derive(Clone)]
pub(crate) struct Chosen {
    pub config: [u64; 2],
    /// Of the event, once aliases are followed.
    pub position: usize,
    /// The positions of its unit masks, in order.
    pub masks: ArrayVec<u16, 48>,
    /// A unit mask that was given as a number.
    pub raw: Option<u64>,
    /// The attributes that the unit masks open or need.
    pub opened: u64,
    /// Whether the event's unit masks go in `config1`.
    pub has_second_register: bool,
    /// The flags of the event and of the unit masks that were written.
    pub flags: u32,
    /// A bit for each attribute that was given.
    pub given: u64,
    /// Their values, in the order of the bits.
    values: ArrayVec<u64, MOST_GIVEN>,
}

/// The rules on which pmuon and libpfm differ.
pub(crate) trait Rules: Sized {
    /// Whether a default unit mask, or an alias that another leads to, means all that it would if it were written.
    const FOLLOWS_THROUGH: bool;

    /// The attributes that `event` takes.
    fn takes(&self, event: &Row) -> u64;

    /// Whether `mask` cannot follow the unit masks so far.
    fn clashes(choice: &Choice<'_, '_, Self>, mask: &Row) -> bool;

    /// Reports a fault that does not stop the name from being read.
    fn object(&mut self, fault: Fault) -> Result<(), Fault>;

    /// Takes a part that is no unit mask.
    fn take_other<'a>(choice: &mut Choice<'_, 'a, Self>, part: Part<'a>) -> Result<(), Fault>;
}

pub(crate) struct Choice<'c, 'a, R> {
    pub rules: R,
    pub chosen: &'c mut Chosen,
    pub table: &'c Table,
    pub event: Row,
    /// The unit masks so far, merged.
    pub masks: Row,
    /// The groups that have a unit mask that goes with no other.
    pub closed_groups: u8,
    /// The groups that have a unit mask that is a number.
    pub numbered_groups: u8,
    /// What is being read, or the alias that led to it.
    pub place: &'a str,
    /// Whether a unit mask followed the event's name, and not only its meaning.
    pub has_written_mask: bool,
    /// Whether the name had only unit masks that stand for themselves.
    pub is_literal: bool,
}

impl Chosen {
    #[inline(always)]
    pub fn new(position: usize) -> Self {
        let (masks, values) = (ArrayVec::new(), ArrayVec::new());
        Self {
            config: [0; 2],
            position,
            masks,
            raw: None,
            opened: 0,
            has_second_register: false,
            flags: 0,
            given: 0,
            values,
        }
    }

    #[inline]
    pub fn has(&self, flag: Flag) -> bool {
        self.flags & flag.bit() != 0
    }

    #[inline]
    pub fn value(&self, attribute: usize) -> Option<u64> {
        (self.given >> attribute & 1 == 1).then(|| self.values[self.rank(attribute)])
    }

    /// False if it has another value already.
    #[inline]
    pub fn give(&mut self, attribute: usize, value: u64) -> bool {
        if let Some(earlier) = self.value(attribute) {
            return earlier == value;
        }
        self.values.insert(self.rank(attribute), value);
        self.given |= 1 << attribute;
        true
    }

    #[inline]
    fn rank(&self, attribute: usize) -> usize {
        (self.given & ((1 << attribute) - 1)).count_ones() as usize
    }
}

impl<'c, 'a, R: Rules> Choice<'c, 'a, R> {
    /// `name` is what errors about the whole event point at.
    #[inline(always)]
    pub fn new(rules: R, chosen: &'c mut Chosen, table: &'c Table, event: Row, name: &'a str) -> Self {
        (chosen.config, chosen.flags, chosen.opened) = (event.config, event.flags, event.opens | event.needs);
        chosen.has_second_register = event.raw_config1 != 0;
        Self {
            rules,
            chosen,
            table,
            event,
            masks: Row::default(),
            closed_groups: 0,
            numbered_groups: 0,
            place: name,
            has_written_mask: false,
            is_literal: true,
        }
    }

    /// Starts from one of libpfm's events, or from what that is an alias for. Gives the unit masks
    /// and attributes that the alias implies.
    #[inline(always)]
    pub fn of_event(rules: R, chosen: &'c mut Chosen, table: &'c Table, name: &'a str) -> (Self, &'a str) {
        let mut implied = "";
        while let Some(meaning) = row::meaning(table, chosen.position) {
            let other = Name::new(meaning);
            let Some(position) = other.find_in(table).filter(|&at| at != chosen.position) else { break };
            chosen.position = position;
            // In a chain of aliases, only one has more than a name.
            implied = if implied.is_empty() { &meaning[other.text.len()..] } else { implied };
            if !R::FOLLOWS_THROUGH {
                break;
            }
        }
        let entry = table.entry(chosen.position);
        let mut event = Row::if_plain(&entry).unwrap_or_else(|| Row::of(&table.entry(chosen.position)));
        event.groups |= u8::from(!table.masks(chosen.position).is_empty());
        (Self::new(rules, chosen, table, event, name), implied)
    }

    /// Reads what an alias implies and then `rest`. Each is empty, or starts at a separator.
    #[inline(always)]
    pub fn read(&mut self, implied: &'a str, mut rest: &'a str) -> Result<(), Fault> {
        if let Some(implied) = implied.get(1..) {
            self.take_meaning(implied)?;
            self.has_written_mask = false;
        }
        while let Some(parts) = rest.get(1..) {
            (self.place, rest) = parts.split_at(first_separator(parts));
            self.take(self.place)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn take_meaning(&mut self, meaning: &'a str) -> Result<(), Fault> {
        self.is_literal = false;
        let (first, rest) = meaning.split_at(first_separator(meaning));
        self.take(first)?;
        rest.get(1..).map_or(Ok(()), |rest| self.take_meaning(rest))
    }

    #[inline(always)]
    fn take(&mut self, text: &'a str) -> Result<(), Fault> {
        let Some(position) = self.table.find_mask(self.chosen.position, text.as_bytes()) else {
            self.is_literal = false;
            return R::take_other(self, Part::new(text));
        };
        if self.chosen.raw.is_some() {
            return Err(Fault::RawBesideMask);
        }
        self.has_written_mask = true;
        self.choose(position)
    }

    #[inline(always)]
    fn choose(&mut self, position: usize) -> Result<(), Fault> {
        let entry = self.table.entry(position);
        if let Some(meaning) = row::meaning(self.table, position) {
            return self.take_meaning(meaning);
        }
        if !self.note_mask(position)? {
            return Ok(());
        }
        match Row::if_plain(&entry) {
            Some(mask) => self.add(position, &mask),
            None => self.add(position, &Row::of(&self.table.entry(position))),
        }
    }

    #[inline(always)]
    fn add(&mut self, position: usize, mask: &Row) -> Result<(), Fault> {
        if self.masks.group != 0 && R::clashes(self, mask) {
            self.rules.object(Fault::Clash(position as u16))?;
        }
        self.merge_bits(mask, mask.has(Flag::Recodes));
        self.chosen.flags |= mask.flags;
        self.chosen.opened |= mask.opens | mask.needs;
        self.closed_groups |= if mask.has(Flag::Single) { mask.group } else { 0 };
        self.numbered_groups |= if mask.has(Flag::Numbered) { mask.group } else { 0 };
        let all = &mut self.masks;
        all.needs |= mask.needs;
        all.wires |= mask.wires;
        all.group |= mask.group;
        all.excludes |= mask.excludes;
        all.requires |= mask.requires;
        Ok(())
    }

    /// False if it is there already.
    #[inline(always)]
    fn note_mask(&mut self, position: usize) -> Result<bool, Fault> {
        let (masks, position) = (&mut self.chosen.masks, position as u16);
        if masks.last().is_none_or(|&last| last < position) {
            return masks.try_push(position).map(|()| true).map_err(|_| Fault::TooMany);
        }
        let Err(index) = masks.binary_search(&position) else { return Ok(false) };
        masks.try_insert(index, position).map(|()| true).map_err(|_| Fault::TooMany)
    }

    #[inline(always)]
    fn merge_bits(&mut self, mask: &Row, recodes: bool) {
        let config = &mut self.chosen.config;
        if recodes {
            // The vendor's code also replaces any unit mask that libpfm has in the event's.
            config[0] &= if mask.has(Flag::Overruled) { !0xffff } else { !0xff };
            config[0] |= mask.config[0] & 0xff;
        }
        // An occupancy event has room for one number.
        let kept = if self.event.has(Flag::Occupancy) { 0 } else { self.masks.config[0] };
        let own = if mask.has(Flag::Recodes) { mask.config[0] & !0xff } else { mask.config[0] };
        self.masks.config = [kept | own, self.masks.config[1] | mask.config[1]];
        config[1] |= mask.config[1];
    }

    /// The attribute that `part` names.
    #[inline]
    pub fn attribute(&self, part: Part<'_>) -> Option<(usize, &'static Attribute)> {
        attribute::among(self.rules.takes(&self.event)).find(|(_, attribute)| part.is(attribute.name))
    }

    /// A unit mask as a number stands for all the groups. `value` is `None` if it is not a number.
    #[cold]
    pub fn take_raw(&mut self, value: Option<u64>) -> Result<(), Fault> {
        let usual_width = self.table.heading.number("raw").ok_or(Fault::RawNotTaken)? as u8;
        if self.chosen.raw.is_some() || self.has_written_mask {
            return Err(Fault::RawBesideMask);
        }
        let width = if self.event.raw_config1 == 0 { usual_width } else { self.event.raw_config1 };
        let value = value.ok_or(Fault::BadRaw(width))?;
        if value >> width != 0 {
            self.rules.object(Fault::BadRaw(width))?;
        }
        match self.event.raw_config1 {
            0 => self.masks.config[0] = value << 8,
            _ => (self.masks.config[1], self.chosen.config[1]) = (value, value),
        }
        (self.chosen.raw, self.masks.group) = (Some(value), self.event.groups);
        Ok(())
    }

    /// On most of Intel's cores an edge counts nothing without a threshold.
    #[inline]
    pub fn check_edge(&self) -> Result<(), Fault> {
        let value = |number: usize| attribute::ALL[number].field.value_in(&self.chosen.config);
        let is_bare = value(attribute::EDGE) == 1 && value(attribute::CMASK) == 0;
        if is_bare && self.table.heading.mentions("edge_needs=") {
            return Err(Fault::LacksAttribute(attribute::CMASK as u8));
        }
        Ok(())
    }

    /// Gives each group that has no unit mask its default.
    #[inline(always)]
    pub fn complete_masks(&mut self) -> Result<(), Fault> {
        let is_complete = match self.event.has(Flag::OneGroup) {
            true => self.masks.group != 0,
            false => self.masks.group == self.event.groups,
        };
        if is_complete { Ok(()) } else { self.add_defaults() }
    }

    #[inline(never)]
    fn add_defaults(&mut self) -> Result<(), Fault> {
        let (table, mut excluded) = (self.table, self.masks.excludes);
        self.is_literal = false;
        for group in bits(u64::from(self.event.groups & !self.masks.group)).map(|group| 1 << group) {
            let (before, mut is_optional) = (self.chosen.masks.len(), self.event.optional & group != 0);
            for position in table.masks(self.chosen.position).filter(|&at| table.entry(at).has(Flag::Default))
            {
                let mask = Row::of(&table.entry(position));
                if mask.group != group || excluded & group != 0 {
                    continue;
                }
                if !R::FOLLOWS_THROUGH {
                    self.note_mask(position)?;
                    self.merge_bits(&mask, mask.has(Flag::Overruled) && mask.has(Flag::Recodes));
                } else if self.masks.group == 0 || !R::clashes(self, &mask) {
                    self.choose(position)?;
                }
                excluded |= if self.chosen.masks.len() > before { mask.excludes } else { 0 };
            }
            is_optional |= (self.masks.group | self.masks.excludes | excluded) & group != 0;
            match self.chosen.masks.len() > before {
                true if self.event.has(Flag::OneGroup) => break,
                false if !is_optional => return Err(Fault::LacksMask(group)),
                _ => {}
            }
        }
        Ok(())
    }
}
