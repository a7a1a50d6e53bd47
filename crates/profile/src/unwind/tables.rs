//! The unwind tables of one ELF file.
//!
//! Rules are kept at the file's own addresses, so that all processes share them wherever it is loaded.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use framehop::aarch64::UnwinderAarch64;
use framehop::x86_64::UnwinderX86_64;
use framehop::{Module, ModuleSectionInfo};
use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, LittleEndian, UnwindContext,
    UnwindSection, UnwindTableRow, Vendor,
};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Architecture, Object, ObjectSection, elf};

use super::Arch;
use super::rule::{Offsets, Rule, Storage};
use crate::symbols::Image;

type Elf<'a> = ElfFile64<'a, object::LittleEndian>;
type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// Code without tables this soon after the entry point is the start-up routine.
const START_UP_SIZE: u64 = 128;
const STUB_SECTIONS: [&str; 4] = [".plt", ".plt.got", ".plt.sec", ".iplt"];

/// The unwind tables of a binary.
pub struct Tables {
    /// Tells it from all others in a cache.
    pub(super) id: u32,
    arch: Arch,
    image: Image,
    segments: Vec<Segment>,
    entry: u64,
    stubs: Vec<Range<u64>>,
    eh_frame: Option<Source>,
    /// Code built without `.eh_frame` has its rules here, if it has debug information.
    debug_frame: OnceLock<Option<Source>>,
}

/// A loaded part of the file.
struct Segment {
    offsets: Range<u64>,
    address: u64,
    is_code: bool,
}

/// A section's name, address and content.
type NamedSection = (&'static str, u64, Image);

struct Sections {
    base: u64,
    list: Vec<NamedSection>,
}

impl Sections {
    fn named(&self, name: &[u8]) -> Option<&NamedSection> {
        self.list.iter().find(|(its, ..)| its.as_bytes() == name)
    }
}

impl ModuleSectionInfo<Image> for Sections {
    fn base_svma(&self) -> u64 {
        self.base
    }

    fn section_svma_range(&mut self, name: &[u8]) -> Option<Range<u64>> {
        self.named(name).map(|(_, address, content)| span(*address, content.len() as u64))
    }

    fn section_data(&mut self, name: &[u8]) -> Option<Image> {
        self.named(name).map(|(.., content)| content.clone())
    }
}

pub enum Stepper {
    X86_64(UnwinderX86_64<Image>),
    Arm64(UnwinderAarch64<Image>),
}

/// One section of rules.
struct Source {
    /// Few functions need it.
    stepper: OnceLock<Option<Stepper>>,
    sections: Vec<NamedSection>,
    rules: Image,
    bases: BaseAddresses,
    /// `.eh_frame_hdr`
    header: Option<Image>,
    /// Without a header: each function's address, and where its rules are.
    index: OnceLock<Vec<(u64, usize)>>,
}

impl Tables {
    /// Finds the tables in an x86-64 or arm64 binary. `None` if it is anything else.
    pub fn parse(image: Image) -> Option<Self> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let file = Elf::parse(&image).ok()?;
        let arch = match file.architecture() {
            Architecture::X86_64 => Arch::X86_64,
            Architecture::Aarch64 => Arch::Arm64,
            _ => return None,
        };
        let endian = file.endian();
        let loaded = file.elf_program_headers().iter().filter(|header| header.p_type(endian) == elf::PT_LOAD);
        let segments = loaded.map(|header| Segment {
            offsets: span(header.p_offset(endian), header.p_filesz(endian)),
            address: header.p_vaddr(endian),
            is_code: header.p_flags(endian) & elf::PF_X == elf::PF_X,
        });
        let stubs = STUB_SECTIONS.iter().filter_map(|name| file.section_by_name(name));
        let mut tables = Self {
            id: MADE.fetch_add(1, Ordering::Relaxed),
            arch,
            image: image.clone(),
            segments: segments.collect(),
            entry: file.entry(),
            stubs: stubs.map(|section| span(section.address(), section.size())).collect(),
            eh_frame: None,
            debug_frame: OnceLock::new(),
        };
        tables.eh_frame = tables.indexed_eh_frame(&file).or_else(|| tables.plain_eh_frame());
        Some(tables)
    }

    /// Goes by the program headers, which no stripping removes.
    fn indexed_eh_frame(&self, file: &Elf<'_>) -> Option<Source> {
        let (mut headers, endian) = (file.elf_program_headers().iter(), file.endian());
        let address = headers.find(|header| header.p_type(endian) == elf::PT_GNU_EH_FRAME)?.p_vaddr(endian);
        let (header, bases) =
            (self.loaded_from(address)?, BaseAddresses::default().set_eh_frame_hdr(address));
        let parsed = EhFrameHdr::new(&header, LittleEndian).parse(&bases, 8).ok()?;
        // gimli multiplies the number of entries by their size, unchecked.
        parsed.table()?.iter(&bases).size_hint().1.filter(|&entries| entries < header.len())?;
        let start = parsed.eh_frame_ptr().direct().ok()?;
        Some(Self::eh_frame_source(start, self.loaded_from(start)?, Some((address, header))))
    }

    /// A static link makes no index.
    fn plain_eh_frame(&self) -> Option<Source> {
        let file = object::File::parse(&*self.image).ok()?;
        let section = file.section_by_name(".eh_frame")?;
        Some(Self::eh_frame_source(section.address(), self.image.section(&section)?, None))
    }

    fn eh_frame_source(start: u64, rules: Image, header: Option<(u64, Image)>) -> Source {
        let (header_start, header) = header.unzip();
        let bases = BaseAddresses::default().set_eh_frame(start).set_eh_frame_hdr(header_start.unwrap_or(0));
        let mut sections = vec![(".eh_frame", start, rules.clone())];
        sections
            .extend(header_start.zip(header.clone()).map(|(start, header)| (".eh_frame_hdr", start, header)));
        Source { stepper: OnceLock::new(), sections, rules, bases, header, index: OnceLock::new() }
    }

    fn debug_frame(&self) -> Option<&Source> {
        let load = || {
            let rules = self
                .image
                .section(&object::File::parse(&*self.image).ok()?.section_by_name(".debug_frame")?)?;
            let sections = vec![(".debug_frame", 0, rules.clone())];
            Some(Source {
                stepper: OnceLock::new(),
                sections,
                rules,
                bases: BaseAddresses::default(),
                header: None,
                index: OnceLock::new(),
            })
        };
        self.debug_frame.get_or_init(load).as_ref()
    }

    fn make_stepper(&self, list: Vec<NamedSection>) -> Option<Stepper> {
        // Linkers leave the rules of discarded functions at address 0, and framehop refuses any
        // below the base.
        let first = self.segments.iter().map(|segment| segment.address).min()?;
        let base = if first < 1 << 31 { 0 } else { first };
        let module =
            Module::new(String::new(), base..base.checked_add(1 << 32)?, base, Sections { base, list });
        let mut stepper = match self.arch {
            Arch::X86_64 => Stepper::X86_64(UnwinderX86_64::new()),
            Arch::Arm64 => Stepper::Arm64(UnwinderAarch64::new()),
        };
        match &mut stepper {
            Stepper::X86_64(rules) => rules.add_module(module),
            Stepper::Arm64(rules) => rules.add_module(module),
        }
        Some(stepper)
    }

    /// The next few instructions at `address`.
    pub(super) fn code_at(&self, address: u64) -> Option<Vec<u8>> {
        self.loaded_from(address)?.first_bytes(64)
    }

    /// The bytes from `address` to the end of its segment.
    fn loaded_from(&self, address: u64) -> Option<Image> {
        self.segments.iter().find_map(|segment| {
            let start = segment.offsets.start.checked_add(address.checked_sub(segment.address)?)?;
            let end = segment.offsets.end.min(self.image.len() as u64);
            self.image.part(start, end.checked_sub(start).filter(|&size| size > 0)?)
        })
    }

    /// The address that the linker gave to the code at `offset`.
    pub(super) fn address_of(&self, offset: u64) -> Option<u64> {
        let segment = self.segments.iter().find(|each| each.is_code && each.offsets.contains(&offset))?;
        segment.address.checked_add(offset - segment.offsets.start)
    }

    pub(super) fn stepper(&self, debug_frame: bool) -> Option<&Stepper> {
        let source = if debug_frame { self.debug_frame() } else { self.eh_frame.as_ref() }?;
        source.stepper.get_or_init(|| self.make_stepper(source.sections.clone())).as_ref()
    }

    pub(super) fn rule(&self, address: u64, context: &mut UnwindContext<usize, Storage>) -> Rule {
        let vendor = if self.arch == Arch::Arm64 { Vendor::AArch64 } else { Vendor::Default };
        let from_eh_frame = self.eh_frame.as_ref().and_then(|source| {
            let mut section = EhFrame::new(&source.rules, LittleEndian);
            section.set_address_size(8);
            section.set_vendor(vendor);
            Some(Rule::of_row(source.row(&section, address, context)?, self.arch, false))
        });
        let from_debug_frame = || {
            let source = self.debug_frame()?;
            let mut section = DebugFrame::new(&source.rules, LittleEndian);
            section.set_address_size(8);
            section.set_vendor(vendor);
            Some(Rule::of_row(source.row(&section, address, context)?, self.arch, true))
        };
        from_eh_frame.or_else(from_debug_frame).unwrap_or_else(|| self.rule_without_tables(address))
    }

    fn rule_without_tables(&self, address: u64) -> Rule {
        /// `stp x16, x30, [sp, #-16]!`, in the 32 bytes with which arm64's PLT starts.
        const PUSH: [u8; 4] = [0xf0, 0x7b, 0xbf, 0xa9];
        let Some(stubs) = self.stubs.iter().find(|stubs| stubs.contains(&address)) else {
            let is_start_up = self.entry != 0 && span(self.entry, START_UP_SIZE).contains(&address);
            return if is_start_up { Rule::Root } else { Rule::Unknown };
        };
        let passed = Some(address - stubs.start).filter(|&passed| passed < 32 && self.arch == Arch::Arm64);
        let passed = passed.and_then(|size| self.loaded_from(stubs.start)?.first_bytes(size as usize));
        match passed.is_some_and(|code| code.as_chunks().0.contains(&PUSH)) {
            true => Rule::Offsets(Offsets { frame: 16, ..Offsets::default() }),
            false => Rule::Stub,
        }
    }
}

impl Source {
    fn row<'a, 'c, S: UnwindSection<Bytes<'a>>>(
        &self,
        section: &S,
        address: u64,
        context: &'c mut UnwindContext<usize, Storage>,
    ) -> Option<&'c UnwindTableRow<usize, Storage>> {
        let offset = self.find(section, address)?.into();
        let function = section.fde_from_offset(&self.bases, offset, S::cie_from_offset).ok()?;
        function.unwind_info_for_address(section, &self.bases, context, address).ok()
    }

    /// Where the rules are of the last function that starts at or before `address`.
    fn find<'a, S: UnwindSection<Bytes<'a>>>(&self, section: &S, address: u64) -> Option<usize> {
        if let Some(header) = &self.header {
            let header = EhFrameHdr::new(header, LittleEndian).parse(&self.bases, 8).ok()?;
            let rules = header.table()?.lookup(address, &self.bases).ok()?.direct().ok()?;
            return rules.checked_sub(header.eh_frame_ptr().direct().ok()?)?.try_into().ok();
        }
        let index = self.index.get_or_init(|| {
            let (mut entries, mut index) = (section.entries(&self.bases), Vec::new());
            while let Ok(Some(entry)) = entries.next() {
                if let CieOrFde::Fde(partial) = entry
                    && let Ok(function) = partial.parse(S::cie_from_offset)
                {
                    index.push((function.initial_address(), function.offset()));
                }
            }
            index.sort_unstable();
            index
        });
        index[..index.partition_point(|&(start, _)| start <= address)].last().map(|&(_, offset)| offset)
    }
}

fn span(start: u64, size: u64) -> Range<u64> {
    start..start.saturating_add(size)
}
