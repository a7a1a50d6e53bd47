//! libpfm's own rules, oversights and all, for the programs that were written against it.

use super::attribute::{self, FIRST_OS};
use super::choice::{Choice, Fault, Rules};
use super::row::Row;
use crate::catalog::store::schema::{Family, Flag};
use crate::catalog::written::Part;

#[derive(Clone, Copy)]
pub(crate) struct Faithful {
    family: Family,
    /// The attributes that the layer leaves of the event's own.
    pub visible: u64,
    /// The layer's attributes for most events, and for precise ones.
    pub offered: [u16; 2],
    /// libpfm reads the whole name first, so only a fault in reading comes before this one.
    objection: Option<Fault>,
}

impl Faithful {
    #[inline]
    pub fn new(family: Family, visible: u64, offered: [u16; 2]) -> Self {
        Self { family, visible, offered, objection: None }
    }
}

impl Rules for Faithful {
    const FOLLOWS_THROUGH: bool = false;

    #[inline]
    fn takes(&self, event: &Row) -> u64 {
        event.takes & self.visible
            | u64::from(self.offered[usize::from(event.has(Flag::Precise))]) << FIRST_OS
    }

    #[inline]
    fn clashes(choice: &Choice<'_, '_, Self>, mask: &Row) -> bool {
        let closed = choice.closed_groups | if mask.has(Flag::Single) { mask.group } else { 0 };
        let recodes_again = mask.has(Flag::Recodes)
            && choice.chosen.has(Flag::Recodes)
            && (mask.config[0] ^ choice.chosen.config[0]) & 0xff != 0;
        choice.masks.group & mask.group & closed != 0
            || (choice.event.has(Flag::OneGroup) && choice.masks.group != mask.group)
            || recodes_again
    }

    #[inline]
    fn object(&mut self, fault: Fault) -> Result<(), Fault> {
        if self.objection.is_none() || fault == Fault::Twice {
            self.objection = Some(fault);
        }
        Ok(())
    }

    #[inline(never)]
    fn take_other<'a>(choice: &mut Choice<'_, 'a, Self>, part: Part<'a>) -> Result<(), Fault> {
        if super::is_raw_mask(part.name) {
            choice.take_raw(parse_number(part.name))?;
            return if part.value.is_some() { Err(Fault::NoValue) } else { Ok(()) };
        }
        let (number, attribute) = choice.attribute(part).ok_or(Fault::Unknown)?;
        let value = parse_value(part.value, attribute.is_switch).ok_or(Fault::NoValue)?;
        let is_repeat = choice.chosen.value(number).is_some();
        if !choice.chosen.give(number, value) {
            choice.rules.object(Fault::Twice)
        } else if value < attribute.least || value > attribute.in_libpfm.most {
            choice.rules.object(Fault::OutOfRange(number as u8))
        } else {
            if !attribute.is_gated && !is_repeat {
                attribute.set(attribute.in_libpfm.writes, value, &mut choice.chosen.config);
            }
            Ok(())
        }
    }
}

impl Choice<'_, '_, Faithful> {
    /// The fault of a name that was read, if it is one that libpfm finds without encoding it.
    pub fn check_repeats(&self) -> Result<(), Fault> {
        self.rules.objection.filter(|&fault| fault == Fault::Twice).map_or(Ok(()), Err)
    }

    #[inline(always)]
    pub fn finish(&mut self) -> Result<(), Fault> {
        self.rules.objection.map_or(Ok(()), Err)?;
        let (family, lacking) = (self.rules.family, self.masks.requires & !self.masks.group);
        if lacking != 0 {
            return Err(Fault::LacksRequiredMask(lacking));
        }
        if self.masks.wires & self.chosen.given != 0 && family != Family::Server {
            self.check_wires()?;
        }
        match family {
            Family::NetBurst => self.complete_netburst()?,
            _ => self.complete_masks()?,
        }
        if self.masks.excludes & self.masks.group != 0
            && family != Family::Server
            && self.chosen.raw.is_none()
        {
            return Err(Fault::Clash(0));
        }
        self.chosen.config[0] |= self.masks.config[0];
        if self.chosen.given | self.chosen.opened != 0 {
            self.settle_gated_attributes()?;
        }
        match family {
            Family::Intel => self.check_edge(),
            Family::Server => self.complete_server(),
            _ => Ok(()),
        }
    }

    fn check_wires(&self) -> Result<(), Fault> {
        for (number, attribute) in attribute::among(self.masks.wires & self.chosen.given) {
            let fixed = attribute.field.value_in(&self.masks.config);
            if self.chosen.value(number) != Some(fixed) && (fixed != 0 || !attribute.is_gated) {
                return Err(Fault::Wired(number as u8));
            }
        }
        Ok(())
    }

    fn settle_gated_attributes(&mut self) -> Result<(), Fault> {
        let (needs, chosen) = (self.event.needs | self.masks.needs, &mut *self.chosen);
        if needs != 0 && needs & chosen.given == 0 {
            return Err(Fault::LacksAttribute(needs.trailing_zeros() as u8));
        }
        for (number, attribute) in attribute::among(chosen.given | chosen.opened) {
            let is_open = chosen.opened >> number & 1 == 1;
            if attribute.is_gated && !is_open && number != attribute::FRONTEND {
                return Err(Fault::Closed(number as u8));
            }
            if attribute.is_gated && is_open && attribute.field.value_in(&self.masks.config) == 0 {
                let own = Some(attribute.field.value_in(&chosen.config)).filter(|&value| value != 0);
                let value = chosen.value(number).or(own).unwrap_or(attribute.default);
                attribute.set(attribute.field, value, &mut chosen.config);
            }
        }
        Ok(())
    }

    #[cold]
    fn complete_netburst(&mut self) -> Result<(), Fault> {
        /// libpfm drops the cause of a replay, which Linux takes here.
        const CAUSE: u64 = 0xfff;
        if self.masks.group == 0 {
            self.complete_masks().map_err(|_| Fault::LacksAttribute(0))?;
        }
        self.masks.config[0] &= !CAUSE;
        Ok(())
    }

    #[inline]
    fn complete_server(&mut self) -> Result<(), Fault> {
        use super::requests::{ANY_OPCODE, MEMORIES, OPCODES, PLACES};
        if self.event.groups != 0 && self.chosen.masks.is_empty() && self.chosen.raw.is_none() {
            return Err(Fault::LacksAttribute(0));
        }
        let filter = &mut self.chosen.config[1];
        if self.event.has(Flag::MatchesRequests) && *filter >> 32 == 0 {
            *filter |= PLACES | MEMORIES | ANY_OPCODE;
        } else if self.event.has(Flag::MatchesRequests) && *filter & OPCODES != 0 {
            *filter &= !ANY_OPCODE;
        }
        Ok(())
    }
}

/// The value of an attribute, from what follows its `=`.
#[inline]
pub(crate) fn parse_value(text: Option<&str>, is_switch: bool) -> Option<u64> {
    match (text, is_switch) {
        (None | Some("1" | "y" | "Y" | "t" | "T"), true) => Some(1),
        (Some("0" | "n" | "N" | "f" | "F"), true) => Some(0),
        (Some(digits), false) => parse_number(digits),
        _ => None,
    }
}

/// Reads the whole of `text` as C's `strtoull` does in base 0.
pub fn parse_number(text: &str) -> Option<u64> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (digits, radix) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&unsigned[2..], 16),
        [b'0', ..] => (unsigned, 8),
        _ => (unsigned, 10),
    };
    if digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
        return None;
    }
    let signed = |number: u64| if text.starts_with('-') { number.wrapping_neg() } else { number };
    Some(u64::from_str_radix(digits, radix).map_or(u64::MAX, signed))
}
