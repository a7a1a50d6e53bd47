//! The symbols of an ELF file and of its debug files.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use object::read::elf::{ElfFile, FileHeader, SectionHeader, Sym};
use object::{Architecture, Object, ObjectSegment, SymbolIndex, elf};

use super::dwarf::DebugInfo;
use super::search::Search;
use super::table::{Binding, Symbol, Table, Winner, name_at};
use super::{Data, Function, Image, NoSymbols, SourceFrame, plt, variables};

pub(super) struct ElfSymbols {
    binary: Image,
    /// As recorded.
    path: PathBuf,
    search: Arc<Search>,
    /// The file offsets of each segment with its address, code first.
    segments: Vec<(Range<u64>, u64)>,
    /// Each is asked only where those before it have no answer.
    tables: Vec<Table>,
    /// The addresses of each segment, and where its bytes from the file end.
    loads: Vec<(Range<u64>, u64)>,
    variables: OnceCell<Option<Table>>,
    plt_sections: Vec<Range<u64>>,
    plt: OnceCell<Table>,
    debug_file: OnceCell<Option<(Image, PathBuf)>>,
    debug_info: Option<Option<DebugInfo>>,
    demangled: HashMap<u64, Arc<str>>,
}

impl ElfSymbols {
    pub fn new(binary: Image, path: PathBuf, search: &Arc<Search>) -> Result<Self, NoSymbols> {
        let file = object::File::parse(&*binary)
            .map_err(|why| NoSymbols::Damaged(why.to_string().to_lowercase()))?;
        let mut segments = Vec::from_iter(file.segments());
        segments.sort_by_key(|segment| !segment.permissions().executable());
        let loads = Vec::from_iter(segments.iter().map(|segment| {
            let end = |size| segment.address().saturating_add(size);
            (segment.address()..end(segment.size()), end(segment.file_range().1))
        }));
        let segments = segments.iter().map(|segment| {
            let (offset, size) = segment.file_range();
            (offset..offset.saturating_add(size), segment.address())
        });
        let mut symbols = Self {
            binary: binary.clone(),
            path,
            search: search.clone(),
            segments: segments.collect(),
            tables: Vec::new(),
            loads,
            variables: OnceCell::new(),
            plt_sections: plt::sections(&file),
            plt: OnceCell::new(),
            debug_file: OnceCell::new(),
            debug_info: None,
            demangled: HashMap::new(),
        };

        let in_debug_file = symbols.debug_file().and_then(|(image, _)| read_table(image, Listing::Complete));
        symbols.tables = match in_debug_file.or_else(|| read_table(&binary, Listing::Complete)) {
            Some(table) => vec![table],
            None => {
                let mini_debug_info = file.section_by_name(".gnu_debugdata");
                let mini_debug_info = mini_debug_info.and_then(|section| binary.section(&section)?.unxz());
                let unexported = mini_debug_info.and_then(|image| read_table(&image, Listing::Unexported));
                read_table(&binary, Listing::Exported).into_iter().chain(unexported).collect()
            }
        };
        if symbols.tables.is_empty() && symbols.debug_info().is_none() {
            return Err(NoSymbols::Stripped);
        }
        Ok(symbols)
    }

    fn debug_file(&self) -> Option<&(Image, PathBuf)> {
        self.debug_file.get_or_init(|| self.search.debug_file(&self.binary, &self.path)).as_ref()
    }

    fn debug_info(&mut self) -> Option<&mut DebugInfo> {
        if self.debug_info.is_none() {
            let path = self.search.rooted(&self.path);
            let load = |image, image_path| DebugInfo::load(image, image_path, &path, &self.search);
            let separate = || self.debug_file().and_then(|(image, image_path)| load(image, image_path));
            self.debug_info = Some(load(&self.binary, &path).or_else(separate));
        }
        self.debug_info.as_mut()?.as_mut()
    }

    pub fn address(&self, offset: u64) -> Option<u64> {
        let (offsets, address) = self.segments.iter().find(|(offsets, _)| offsets.contains(&offset))?;
        address.checked_add(offset - offsets.start)
    }

    /// A mapping starts at a page, which may be before its segment.
    pub fn code_address(&self, offset: u64) -> Option<u64> {
        let (offsets, address) = self.segments.iter().find(|(offsets, _)| offset < offsets.end)?;
        Some(address.wrapping_add(offset).wrapping_sub(offsets.start))
    }

    pub fn data(&self, address: u64) -> Option<Data> {
        let (_, file_end) = self.loads.iter().find(|(addresses, _)| addresses.contains(&address))?;
        Some(Data { address, is_zero_filled: address >= *file_end })
    }

    pub fn variable(&self, address: u64) -> Option<Function<'_>> {
        let in_debug_file = || variables::read(&self.debug_file()?.0);
        self.variables
            .get_or_init(|| in_debug_file().or_else(|| variables::read(&self.binary)))
            .as_ref()?
            .find(address)
    }

    pub fn function(&self, address: u64) -> Option<Function<'_>> {
        let in_plt = self.plt_sections.iter().any(|section| section.contains(&address));
        let stub =
            in_plt.then(|| self.plt.get_or_init(|| plt::read(&self.binary, |address| self.listed(address))));
        stub.and_then(|stubs| stubs.find(address)).or_else(|| self.listed(address))
    }

    fn listed(&self, address: u64) -> Option<Function<'_>> {
        self.tables.iter().find_map(|table| table.find(address))
    }

    fn name(&mut self, address: u64) -> Option<Arc<str>> {
        let mut demangled = std::mem::take(&mut self.demangled);
        let name = self.function(address).map(|function| {
            demangled.entry(function.start).or_insert_with(|| function.name().into()).clone()
        });
        self.demangled = demangled;
        name
    }

    pub fn frames(&mut self, address: u64) -> Vec<SourceFrame> {
        let name = self.name(address);
        match self.debug_info() {
            Some(debug_info) => debug_info.frames(address, name),
            None => Vec::from_iter(name.map(SourceFrame::named)),
        }
    }

    pub fn frames_of_all(&mut self, addresses: &[Option<u64>]) -> Vec<Vec<SourceFrame>> {
        let known = addresses.iter().flatten();
        let wanted = Vec::from_iter(known.map(|&address| (address, self.name(address))));
        let mut found = match self.debug_info() {
            Some(debug_info) => debug_info.frames_of_all(wanted),
            None => {
                wanted.into_iter().map(|(_, name)| Vec::from_iter(name.map(SourceFrame::named))).collect()
            }
        }
        .into_iter();
        addresses.iter().map(|address| address.and_then(|_| found.next()).unwrap_or_default()).collect()
    }
}

/// Which of a file's functions a symbol table has.
#[derive(Clone, Copy, PartialEq)]
enum Listing {
    Complete,
    Exported,
    Unexported,
}

fn read_table(image: &Image, listing: Listing) -> Option<Table> {
    let file = object::File::parse(&**image).ok()?;
    let (strings, symbols) = match &file {
        object::File::Elf32(elf) => list_symbols(elf, listing),
        object::File::Elf64(elf) => list_symbols(elf, listing),
        _ => None,
    }?;
    let strings = image.section(&file.section_by_index(strings).ok()?)?;
    Some(Table::new(strings, symbols, Winner::Innermost)).filter(|table| !table.is_empty())
}

/// The symbols of code, with the section of their names.
fn list_symbols<Elf: FileHeader>(
    file: &ElfFile<'_, Elf>,
    listing: Listing,
) -> Option<(object::SectionIndex, Vec<Symbol>)> {
    let (endian, sections) = (file.endian(), file.elf_section_table());
    let table =
        if listing == Listing::Exported { file.elf_dynamic_symbol_table() } else { file.elf_symbol_table() };
    let strings = sections.section(table.string_section()).ok()?.data(endian, file.data()).ok()?;
    // The lowest bit of a 32-bit Arm function's address marks Thumb code.
    let address_mask = if file.architecture() == Architecture::Arm { !1 } else { !0 };
    // In a kernel module every section starts at 0, and offsets are into the first.
    let only_section =
        (file.kind() == object::ObjectKind::Relocatable).then(|| sections.section_by_name(endian, b".text"));

    let mut symbols = Vec::with_capacity(table.len());
    let mut labels = Vec::new();
    for (index, symbol) in table.iter().enumerate() {
        if !matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC | elf::STT_NOTYPE) {
            continue;
        }
        let Ok(Some(section_index)) = table.symbol_section(endian, symbol, SymbolIndex(index)) else {
            continue;
        };
        let Ok(section) = sections.section(section_index) else { continue };
        let name = symbol.st_name(endian);
        // Assemblers mark code and data with `$x` and the like.
        let is_marker = || matches!(name_at(strings, name), [] | [b'$', ..] | [b'.', b'L', ..]);
        if !section.sh_flags(endian).contains(elf::SHF_EXECINSTR)
            || symbol.st_type() == elf::STT_NOTYPE && is_marker()
            || only_section.is_some_and(|text| text.is_none_or(|(text, _)| text != section_index))
        {
            continue;
        }
        let binding = binding_of(symbol);
        let start = symbol.st_value(endian).into() & address_mask;
        match symbol.st_size(endian).into() {
            0 => {
                let end = section.sh_addr(endian).into().saturating_add(section.sh_size(endian).into());
                labels.push(Symbol { start, end, name, binding });
            }
            size => symbols.push(Symbol { start, end: start.saturating_add(size), name, binding }),
        }
    }
    // Only a complete table shows where a symbol with no size ends.
    if listing == Listing::Complete {
        add_labels(&mut symbols, labels);
    }
    Some((table.string_section(), symbols))
}

pub(super) fn binding_of(symbol: &impl Sym) -> Binding {
    match symbol.st_bind() {
        elf::STB_WEAK => Binding::Weak,
        elf::STB_LOCAL => Binding::Local,
        _ => Binding::Global,
    }
}

/// A symbol with no size reaches to the next symbol, unless it is a label inside a function.
fn add_labels(symbols: &mut Vec<Symbol>, mut labels: Vec<Symbol>) {
    labels.sort_by_key(|label| label.start);
    for symbol in symbols.iter() {
        let split = labels.partition_point(|label| label.start < symbol.start);
        let (before, after) = labels.split_at_mut(split);
        let nearest = before.last().map(|label| label.start);
        for label in before.iter_mut().rev().take_while(|label| Some(label.start) == nearest) {
            label.end = label.end.min(symbol.start);
        }
        after.iter_mut().take_while(|label| label.start < symbol.end).for_each(|label| label.end = 0);
    }
    let mut aliases = labels.chunk_by(|one, other| one.start == other.start).peekable();
    while let Some(same) = aliases.next() {
        let next = aliases.peek().map_or(u64::MAX, |next| next[0].start);
        symbols.extend(same.iter().map(|label| Symbol { end: label.end.min(next), ..*label }));
    }
}
