//! Encodes events by libpfm's names.
//!
//! The tables give each event and unit mask as bits of `config` and `config1`, with rules on which
//! groups of masks go together. A [`Choice`] reads a name under one of two sets of rules: pmuon's,
//! which are [`Strict`], or libpfm's to the letter, for the programs that expect those.

pub(crate) mod attribute;
pub(crate) mod choice;
pub(crate) mod faithful;
mod mistakes;
pub(crate) mod row;
mod strict;

use self::choice::{Choice, Chosen};
use self::mistakes::Mistake;
use self::strict::Strict;
use super::native::Native;
use super::store::Table;
use super::store::schema::hash_of;
use super::written::{Written, position_of};
use crate::error::Error;

/// The parts of Skylake's filter on requests, in `config1`.
mod requests {
    pub const PLACES: u64 = 3 << 32;
    pub const ANY_OPCODE: u64 = 1 << 35;
    pub const MEMORIES: u64 = 3 << 36;
    pub const OPCODES: u64 = 0xf_ffff << 41;
}

/// An event's name in libpfm's grammar, which ends at a colon or a dot.
#[derive(Clone, Copy)]
pub(crate) struct Name<'a> {
    pub text: &'a str,
    pub hash: usize,
}

/// How an event's canonical name compares with what was written, apart from letter case.
#[derive(PartialEq)]
pub(super) enum Spelling {
    AsWritten,
    Changed,
}

impl<'a> Name<'a> {
    /// The name that `text` starts with.
    #[inline(always)]
    pub fn new(text: &'a str) -> Self {
        Self::whole(&text[..first_separator(text)])
    }

    #[inline(always)]
    pub fn whole(text: &'a str) -> Self {
        Self { text, hash: hash_of(text.as_bytes()) }
    }

    #[inline(always)]
    pub fn find_in(&self, table: &Table) -> Option<usize> {
        table.find_plain(self.text.as_bytes(), self.hash)
    }
}

fn is_raw_mask(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0', b'x' | b'X', ..])
}

/// The length of `text` if it has none.
#[inline]
pub(crate) fn first_separator(text: &str) -> usize {
    position_of(text, [b':', b'.']).unwrap_or(text.len())
}

/// The numbers of the bits that are set.
#[inline]
pub(crate) fn bits(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}

/// If `typed` is the name of `table`'s PMU, the number that it gives to one of its repeated units.
#[inline]
pub(crate) fn box_named(table: &Table, typed: &str) -> Option<Option<u32>> {
    let name = table.heading.name;
    let common = name.bytes().zip(typed.bytes()).take_while(|&(a, b)| a == b.to_ascii_lowercase()).count();
    let number = match typed.as_bytes().get(common) {
        None => return (common == name.len()).then_some(None),
        Some(byte) if !byte.is_ascii_digit() => return None,
        Some(_) if common == name.len() => typed[common..].parse().ok()?,
        // A number within the name, as in `hisi_sccl1_l3c10`.
        Some(_) => table.heading.values("box").position(|name| name.eq_ignore_ascii_case(typed))? as u32,
    };
    (Some(u64::from(number)) < table.heading.number("boxes")).then_some(Some(number))
}

/// The name of a repeated unit, in libpfm and in sysfs, where it is not the table's and a number.
pub(crate) fn irregular_box(table: &Table, number: u32) -> Option<&'static str> {
    table.heading.values("box").nth(number as usize)
}

/// Encodes `native`, which starts as the event called `name`.
#[inline]
pub(super) fn encode<'a>(
    native: &mut Native<'a>,
    name: &Name<'a>,
    written: &Written<'a>,
) -> Result<Spelling, Error> {
    let (mut chosen, name) = (Chosen::new(native.position), name.text);
    let (mut choice, implied) = Choice::of_event(Strict::default(), &mut chosen, native.table, name);
    let result = choice.read(implied, &written.body[name.len()..]).and_then(|()| choice.finish(native));
    let is_alias = native.position != choice.chosen.position;
    native.position = choice.chosen.position;
    native.masks.extend(choice.chosen.masks.iter().copied());
    result.map_err(|fault| Mistake { choice: &choice, native, written, name }.explain(fault))?;
    let is_literal = choice.is_literal && !is_alias && native.masks.len() < 2;
    Ok(if is_literal { Spelling::AsWritten } else { Spelling::Changed })
}
