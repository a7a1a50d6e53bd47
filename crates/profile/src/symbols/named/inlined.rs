//! Where the compiler has copied a function into its callers, from DWARF.

use std::collections::BTreeSet;

use addr2line::gimli::{self, AttributeValue, DebugInfoOffset, Dwarf, UnitHeader, UnitOffset};
use foldhash::HashSet;
use object::Object;
use typed_arena::Arena;

use super::pattern::Pattern;
use crate::parallel::run_all;
use crate::symbols::Image;
use crate::symbols::dwarf::{Reader, sections};

/// A copy refers to an abstract function, which may refer to a declaration that has the name.
const MOST_LINKS: usize = 3;

/// What a unit says. It may refer to any other.
#[derive(Default)]
struct Notes {
    named: Vec<DebugInfoOffset>,
    /// Functions, and the entries that they are instances or definitions of.
    links: Vec<(DebugInfoOffset, DebugInfoOffset)>,
    /// What was inlined, and the unit's number and the entry of the function that has the copy.
    copies: Vec<(DebugInfoOffset, usize, UnitOffset)>,
}

/// An address in each function that has a copy. `None` if there is no debug information to tell.
pub(super) fn hosts(image: &Image, pattern: &Pattern) -> Option<BTreeSet<u64>> {
    object::File::parse(&**image).ok()?.section_by_name(".debug_info")?;
    let arena = Arena::new();
    let dwarf = Dwarf::load(sections(image, &arena, |id| Some(id.name())).ok()?).ok()?;
    let mut headers = dwarf.units();
    let units = Vec::from_iter(std::iter::from_fn(|| headers.next().ok()?));
    let all = run_all(Vec::from_iter(0..units.len()), |number| {
        let mut notes = Notes::default();
        // A damaged unit does not hide the others.
        let _ = notes.read(&dwarf, number, units[number], pattern);
        notes
    });
    let mut named = HashSet::from_iter(all.iter().flat_map(|notes| notes.named.iter().copied()));
    for _ in 0..MOST_LINKS {
        let links = all.iter().flat_map(|notes| &notes.links);
        let more = Vec::from_iter(links.filter(|(_, to)| named.contains(to)).map(|&(from, _)| from));
        named.extend(more);
    }
    let copies = all.iter().flat_map(|notes| &notes.copies).filter(|(origin, ..)| named.contains(origin));
    let hosts = Vec::from_iter(BTreeSet::from_iter(copies.map(|&(_, unit, host)| (unit, host))));
    let mut addresses = BTreeSet::new();
    for of_unit in hosts.chunk_by(|a, b| a.0 == b.0) {
        let Ok(unit) = dwarf.unit(units[of_unit[0].0]) else { continue };
        let start = |host| Some(dwarf.die_ranges(&unit, &unit.entry(host).ok()?).ok()?.next().ok()??.begin);
        // The linker leaves what it has discarded at 0.
        addresses.extend(of_unit.iter().filter_map(|&(_, host)| start(host)).filter(|&start| start != 0));
    }
    Some(addresses)
}

impl Notes {
    /// Most entries are types and variables, whose attributes are passed over unread.
    fn read<'a>(
        &mut self,
        dwarf: &Dwarf<Reader<'a>>,
        number: usize,
        header: UnitHeader<Reader<'a>>,
        pattern: &Pattern,
    ) -> gimli::Result<()> {
        let unit = dwarf.unit(header)?;
        let global = |offset: UnitOffset| offset.to_debug_info_offset(&header);
        let (mut entries, mut host) = (unit.entries_raw(None)?, None);
        while !entries.is_empty() {
            let offset = entries.next_offset();
            let Some(shape) = entries.read_abbreviation()? else { continue };
            let is_function = shape.tag() == gimli::DW_TAG_subprogram;
            if !is_function && shape.tag() != gimli::DW_TAG_inlined_subroutine {
                entries.skip_attributes(shape.attributes())?;
                continue;
            }
            let (mut link, mut name) = (None, None);
            for &form in shape.attributes() {
                let value = entries.read_attribute(form)?.raw_value();
                match form.name() {
                    gimli::DW_AT_abstract_origin | gimli::DW_AT_specification => {
                        link = match value {
                            AttributeValue::UnitRef(offset) => global(offset),
                            AttributeValue::DebugInfoRef(offset) => Some(offset),
                            _ => None,
                        }
                    }
                    gimli::DW_AT_linkage_name => name = Some(value),
                    gimli::DW_AT_name => name = name.or(Some(value)),
                    gimli::DW_AT_low_pc | gimli::DW_AT_ranges if is_function => host = Some(offset),
                    _ => {}
                }
            }
            if is_function {
                let name = name.and_then(|name| dwarf.attr_string(&unit, name).ok());
                self.named.extend(
                    global(offset).filter(|_| name.is_some_and(|it| pattern.fit(it.slice()).is_some())),
                );
                self.links.extend(global(offset).zip(link));
            } else {
                self.copies.extend(link.zip(host).map(|(origin, host)| (origin, number, host)));
            }
        }
        Ok(())
    }
}
