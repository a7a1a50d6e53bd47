//! Finds the compilation unit of an address, so that only the sampled units need be parsed.

use std::ops::Range;

use addr2line::gimli::{self, DW_FORM_indirect, DW_FORM_ref_addr, DebugInfoOffset, Dwarf};

use super::dwarf::Reader;

/// What `.debug_aranges` says of an address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Home {
    /// The unit at this offset has it.
    Unit(usize),
    /// No unit has it.
    Nowhere,
    /// Any unit may have it.
    Unknown,
}

#[derive(Default)]
pub(super) struct UnitIndex {
    /// By start: the addresses, their unit, and the highest end so far.
    ranges: Vec<(Range<u64>, usize, u64)>,
    has_all_units: bool,
}

impl UnitIndex {
    pub fn read(dwarf: &Dwarf<Reader<'_>>) -> gimli::Result<Self> {
        let (mut ranges, mut indexed, mut headers) = (Vec::new(), Vec::new(), dwarf.debug_aranges.headers());
        while let Some(header) = headers.next()? {
            let (unit, mut entries) = (header.debug_info_offset().0, header.entries());
            indexed.push(unit);
            while let Some(entry) = entries.next()? {
                ranges.push((entry.range().begin..entry.range().end, unit, 0));
            }
        }
        ranges.sort_by_key(|(addresses, ..)| addresses.start);
        let mut highest = 0;
        for (addresses, _, so_far) in &mut ranges {
            highest = addresses.end.max(highest);
            *so_far = highest;
        }
        indexed.sort_unstable();
        let (mut has_all_units, mut units) = (true, dwarf.units());
        while has_all_units && let Some(unit) = units.next()? {
            has_all_units =
                unit.debug_info_offset().is_some_and(|unit| indexed.binary_search(&unit.0).is_ok());
        }
        Ok(Self { ranges, has_all_units })
    }

    pub fn home(&self, address: u64) -> Home {
        match self.ranges[..self.ranges.partition_point(|(addresses, ..)| addresses.start <= address)].last()
        {
            Some((addresses, unit, _)) if addresses.contains(&address) => Home::Unit(*unit),
            Some(&(.., highest)) if address < highest => Home::Unknown,
            _ if self.has_all_units => Home::Nowhere,
            _ => Home::Unknown,
        }
    }
}

/// `dwarf` with only the unit at `offset`, unless that may refer to others, as after link-time optimisation.
pub(super) fn alone(mut dwarf: Dwarf<Reader<'_>>, offset: usize) -> Option<Dwarf<Reader<'_>>> {
    let header = dwarf.debug_info.header_from_offset(DebugInfoOffset(offset)).ok()?;
    let abbreviations = dwarf.abbreviations(&header).ok()?;
    let mut attributes = (1..).map_while(|code| abbreviations.get(code)).flat_map(|entry| entry.attributes());
    if attributes.any(|attribute| [DW_FORM_ref_addr, DW_FORM_indirect].contains(&attribute.form())) {
        return None;
    }
    let all = *gimli::Section::reader(&dwarf.debug_info);
    dwarf.debug_info = all.range(offset..offset + header.length_including_self()).into();
    dwarf.debug_aranges = all.range(0..0).into();
    dwarf.abbreviations_cache.set::<Reader<'_>>(header.debug_abbrev_offset(), abbreviations);
    Some(dwarf)
}
