//! pmuon's own rules, which refuse or put right what libpfm would encode as something else.

use super::attribute::{self, Attribute};
use super::choice::{Choice, Fault, Rules};
use super::row::Row;
use crate::catalog::native::Native;
use crate::catalog::store::schema::{Flag, Key};
use crate::catalog::written::Part;
use crate::modifiers::Modifiers;

#[derive(Default)]
pub(super) struct Strict {
    modifiers: Modifiers,
}

/// The groups that can have no other unit mask beside `mask`.
fn excluded_by(mask: &Row, event: &Row) -> u8 {
    let own = if mask.has(Flag::Single) || mask.has(Flag::Numbered) { mask.group } else { 0 };
    mask.excludes | own | if event.has(Flag::OneGroup) { !mask.group } else { 0 }
}

impl Choice<'_, '_, Strict> {
    /// The first of the other unit masks that does not go with the one at `position`.
    pub(super) fn rival_of(&self, position: usize, later: &Row) -> Option<usize> {
        self.chosen.masks.iter().map(|&mask| usize::from(mask)).filter(|&mask| mask != position).find(
            |&mask| {
                let earlier = Row::of(&self.table.entry(mask));
                excluded_by(&earlier, &self.event) & later.group != 0
                    || excluded_by(later, &self.event) & earlier.group != 0
            },
        )
    }

    #[inline]
    pub(super) fn finish(&mut self, native: &mut Native<'_>) -> Result<(), Fault> {
        let lacking = self.masks.requires & !self.masks.group;
        if lacking != 0 {
            return Err(Fault::LacksRequiredMask(lacking));
        }
        self.complete_masks()?;
        // Where each of several groups is optional, one of them is still needed.
        if self.masks.group == 0 && self.event.groups > 1 {
            return Err(Fault::LacksMask(self.event.groups));
        }
        if self.chosen.has(Flag::Unusable) {
            return Err(Fault::Unusable);
        }
        self.chosen.config[0] |= self.masks.config[0];
        native.settings.extend(self.chosen.raw.map(|value| ("", value)));
        if self.chosen.given | self.chosen.opened != 0 {
            self.set_attributes(native)?;
        }
        let [config, mut filter] = self.chosen.config;
        if self.event.has(Flag::MatchesRequests) {
            match_the_rest(&mut filter);
        }
        let words =
            if self.event.has(Flag::WideUnitMask) { [config | filter << 32, 0] } else { [config, filter] };
        native.config[..2].copy_from_slice(&words);
        native.modifiers = self.rules.modifiers;
        let counters = |position: usize| self.table.entry(position).get(Key::Counters);
        let of_masks =
            self.chosen.masks.iter().filter_map(|&mask| counters(mask.into())).reduce(|a, b| a & b);
        native.counters = of_masks.or_else(|| counters(self.chosen.position));
        Ok(())
    }

    fn set_attributes(&mut self, native: &mut Native<'_>) -> Result<(), Fault> {
        for (_, attribute) in attribute::among(self.chosen.opened) {
            if attribute.default != 0 && attribute.field.value_in(&self.chosen.config) == 0 {
                attribute.set(attribute.field, attribute.default, &mut self.chosen.config);
            }
        }
        let (mut needs, implied, mut has_changed) =
            (self.event.needs | self.masks.needs, self.chosen.config, false);
        for (number, attribute) in attribute::among(self.chosen.given) {
            let value = self.chosen.value(number).unwrap_or_default();
            if !self.applies(number, attribute, value)? {
                continue;
            }
            let mut alone = implied;
            attribute.set(attribute.field, value, &mut alone);
            if alone != implied || needs & 1 << number != 0 {
                attribute.set(attribute.field, value, &mut self.chosen.config);
                native.settings.push((attribute.name, value));
                has_changed = true;
            }
            needs &= !(1 << number);
        }
        if needs != 0 {
            return Err(Fault::LacksAttribute(needs.trailing_zeros() as u8));
        }
        if has_changed { self.check_edge() } else { Ok(()) }
    }

    /// False if the unit masks have settled it already, and agree.
    fn applies(&self, number: usize, attribute: &Attribute, value: u64) -> Result<bool, Fault> {
        let (bit, fixed) = (1 << number, attribute.field.value_in(&self.masks.config));
        let is_closed = attribute.is_gated && self.chosen.opened & bit == 0;
        let is_wired = self.masks.wires & bit != 0 || fixed != 0;
        // libpfm's qualified names spell out every attribute, with 0 for those that do not apply.
        if attribute.is_gated && value == 0 && (is_closed || is_wired) {
            Ok(false)
        } else if is_closed {
            Err(Fault::Closed(number as u8))
        } else if is_wired && value != fixed {
            Err(Fault::Wired(number as u8))
        } else if value < attribute.least {
            Err(Fault::OutOfRange(number as u8))
        } else {
            Ok(!is_wired)
        }
    }
}

impl Rules for Strict {
    const FOLLOWS_THROUGH: bool = true;

    #[inline]
    fn takes(&self, event: &Row) -> u64 {
        event.takes
    }

    #[inline]
    fn clashes(choice: &Choice<'_, '_, Self>, mask: &Row) -> bool {
        let barred = choice.masks.excludes | choice.closed_groups | choice.numbered_groups;
        barred & mask.group != 0 || excluded_by(mask, &choice.event) & choice.masks.group != 0
    }

    #[inline]
    fn object(&mut self, fault: Fault) -> Result<(), Fault> {
        Err(fault)
    }

    fn take_other<'a>(choice: &mut Choice<'_, 'a, Self>, part: Part<'a>) -> Result<(), Fault> {
        let value_up_to = |most, number: usize| {
            part.number().filter(|&value| value <= most).ok_or(Fault::OutOfRange(number as u8))
        };
        match choice.attribute(part) {
            Some((number @ attribute::GUEST, _)) => {
                choice.rules.modifiers.guest |= value_up_to(1, number)? == 1
            }
            Some((number, attribute)) if !attribute.is_the_kernels() => {
                if part.value.is_none() && !attribute.is_switch {
                    return Err(Fault::NoValue);
                }
                if !choice.chosen.give(number, value_up_to(attribute.field.most(), number)?) {
                    return Err(Fault::Twice);
                }
            }
            _ if part.text.is_empty() => {}
            _ if super::is_raw_mask(part.text) => {
                choice.has_written_mask |= !choice.chosen.masks.is_empty();
                choice.take_raw(Part { value: Some(part.text), ..part }.number())?;
            }
            // To someone who writes libpfm's names, these are never perf's modifiers.
            _ if !matches!(part.text, "e" | "E" | "i") && choice.rules.modifiers.take(part) => {}
            _ => return Err(Fault::Unknown),
        }
        Ok(())
    }
}

/// A request has to pass each part of this filter, so a part that is left clear would count nothing.
fn match_the_rest(filter: &mut u64) {
    use super::requests::{ANY_OPCODE, MEMORIES, OPCODES, PLACES};
    for (part, everything) in [(PLACES, PLACES), (MEMORIES, MEMORIES), (OPCODES, ANY_OPCODE)] {
        *filter |= if *filter & part == 0 { everything } else { 0 };
    }
}
