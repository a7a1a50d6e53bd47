//! Inlined calls and source lines, from DWARF.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::gimli::{self, Dwarf, DwarfPackage, DwarfSections, EndianSlice, RunTimeEndian, SectionId};
use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use foldhash::HashMap;
use object::{CompressionFormat, Object, ObjectSection};
use typed_arena::Arena;

use super::demangle::demangle;
use super::search::Search;
use super::units::{self, Home, UnitIndex};
use super::{Image, SourceFrame};
use crate::parallel::run_all;

pub(super) type Reader<'a> = EndianSlice<'a, RunTimeEndian>;

/// Sections that say nothing of functions or lines, and would be slow to expand.
const UNUSED: [SectionId; 6] = [
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugMacinfo,
    SectionId::DebugMacro,
    SectionId::DebugNames,
    SectionId::DebugTypes,
];

pub(super) struct DebugInfo {
    source: Arc<Source>,
    /// All units, parsed when first wanted.
    whole: Option<Option<Lookup>>,
}

struct Source {
    sections: DwarfSections<Image>,
    supplement: Option<DwarfSections<Image>>,
    package: Option<Image>,
    endian: RunTimeEndian,
    /// Where the binary is, since split files may have moved with it.
    binary_path: PathBuf,
    search: Arc<Search>,
    /// Addresses below this are also claimed by functions that the linker discarded.
    discarded_end: u64,
}

self_cell::self_cell! {
    struct Lookup {
        owner: (Arc<Source>, Arena<Image>),
        #[not_covariant]
        dependent: Parsed,
    }
}

struct Parsed<'a> {
    context: Context<Reader<'a>>,
    package: Option<DwarfPackage<Reader<'a>>>,
    source: &'a Source,
    /// By where the text is in memory, which spares hashing it.
    names: HashMap<(usize, usize), Arc<str>>,
}

impl DebugInfo {
    /// The debug information in `image`, which is at `image_path`, for the binary at `binary_path`.
    pub fn load(image: &Image, image_path: &Path, binary_path: &Path, search: &Arc<Search>) -> Option<Self> {
        let file = object::File::parse(&**image).ok()?;
        // That of a kernel module is meaningless until it is relocated.
        if !file.has_debug_symbols() || file.kind() == object::ObjectKind::Relocatable {
            return None;
        }
        let mut package_path = binary_path.as_os_str().to_owned();
        package_path.push(".dwp");
        let mut source = Source {
            package: Image::open(package_path.as_ref()).ok(),
            sections: expand_all(image)?,
            supplement: search.supplement(&file, image_path).and_then(|supplement| expand_all(&supplement)),
            endian: endian(&file),
            binary_path: binary_path.to_owned(),
            search: search.clone(),
            discarded_end: 0,
        };
        source.discarded_end = discarded_end(&source.dwarf()).unwrap_or(0);
        Some(Self { source: source.into(), whole: None })
    }

    /// The calls at `address`, innermost first. The outermost is named `function`, if that is given.
    pub fn frames(&mut self, address: u64, function: Option<Arc<str>>) -> Vec<SourceFrame> {
        let whole = self.whole.get_or_insert_with(|| Lookup::parse(&self.source, None));
        frames(whole.as_mut(), address, function)
    }

    /// The same for each address and function. A parsed unit is as large as its bytes, so each is parsed
    /// on its own, on one of several threads, and then freed.
    pub fn frames_of_all(&mut self, wanted: Vec<(u64, Option<Arc<str>>)>) -> Vec<Vec<SourceFrame>> {
        let source = &self.source;
        let is_one_file = source.supplement.is_none() && source.package.is_none();
        let index = is_one_file.then(|| UnitIndex::read(&source.dwarf()).ok()).flatten().unwrap_or_default();
        let mut by_home = BTreeMap::<_, Vec<_>>::new();
        for (place, &(address, _)) in wanted.iter().enumerate() {
            by_home.entry(index.home(address)).or_default().push(place);
        }
        let found = run_all(Vec::from_iter(by_home), |(home, places)| {
            let mut lookup = match home {
                Home::Unit(offset) => Some(Lookup::parse(source, Some(offset))?),
                Home::Nowhere => None,
                Home::Unknown => return None,
            };
            let find =
                |place: usize| (place, frames(lookup.as_mut(), wanted[place].0, wanted[place].1.clone()));
            Some(Vec::from_iter(places.into_iter().map(find)))
        });
        let mut all = vec![None; wanted.len()];
        found.into_iter().flatten().flatten().for_each(|(place, frames)| all[place] = Some(frames));
        let all = all.into_iter().zip(wanted);
        all.map(|(frames, (address, function))| frames.unwrap_or_else(|| self.frames(address, function)))
            .collect()
    }
}

fn frames(lookup: Option<&mut Lookup>, address: u64, function: Option<Arc<str>>) -> Vec<SourceFrame> {
    let found = lookup.and_then(|lookup| {
        lookup.with_dependent_mut(|(_, arena), parsed| parsed.find(address, function.as_ref(), arena))
    });
    found
        .filter(|frames| !frames.is_empty())
        .unwrap_or_else(|| Vec::from_iter(function.map(SourceFrame::named)))
}

impl Lookup {
    /// Of every unit, or only of the one at an offset.
    fn parse(source: &Arc<Source>, unit: Option<usize>) -> Option<Self> {
        let parsed = Self::try_new((Arc::clone(source), Arena::new()), |(source, arena)| {
            let package = source.package.as_ref().and_then(|package| {
                let empty = Reader::new(&[], source.endian);
                DwarfPackage::load(sections(package, arena, SectionId::dwo_name).ok()?, empty).ok()
            });
            let dwarf = match unit {
                Some(offset) => units::alone(source.dwarf(), offset).ok_or(())?,
                None => source.dwarf(),
            };
            let context = Context::from_dwarf(dwarf).map_err(drop)?;
            Ok::<_, ()>(Parsed { context, package, source, names: HashMap::default() })
        });
        parsed.ok()
    }
}

impl Source {
    fn dwarf(&self) -> Dwarf<Reader<'_>> {
        self.sections.borrow_with_sup(self.supplement.as_ref(), |section| Reader::new(section, self.endian))
    }
}

impl<'a> Parsed<'a> {
    fn find(
        &mut self,
        address: u64,
        outermost: Option<&Arc<str>>,
        arena: &'a Arena<Image>,
    ) -> Option<Vec<SourceFrame>> {
        if address < self.source.discarded_end {
            return None;
        }
        let mut lookup = self.context.find_frames(address);
        let mut calls = loop {
            match lookup {
                LookupResult::Output(calls) => break calls.ok()?,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.split_unit(&load, arena).map(Arc::new));
                }
            }
        };
        let mut intern = |text: &[u8], convert: fn(&[u8]) -> String| {
            self.names
                .entry((text.as_ptr().addr(), text.len()))
                .or_insert_with(|| convert(text).into())
                .clone()
        };
        let mut frames = Vec::new();
        let mut next = calls.next().ok()?;
        while let Some(call) = next {
            next = calls.next().ok()?;
            let listed = outermost.filter(|_| next.is_none()).cloned();
            let Some(function) = listed.or_else(|| Some(intern(call.function?.name.slice(), demangle)))
            else {
                continue;
            };
            let file = call.location.as_ref().and_then(|location| location.file);
            frames.push(SourceFrame {
                function,
                file: file.map(|file| intern(file.as_bytes(), |path| String::from_utf8_lossy(path).into())),
                line: call.location.and_then(|location| location.line),
            });
        }
        Some(frames)
    }

    /// A unit that `-gsplit-dwarf` put into a `.dwo` file, or that was then packed into a `.dwp` file.
    fn split_unit(
        &self,
        wanted: &SplitDwarfLoad<Reader<'a>>,
        arena: &'a Arena<Image>,
    ) -> Option<Dwarf<Reader<'a>>> {
        if let Some(Ok(Some(unit))) =
            self.package.as_ref().map(|package| package.find_cu(wanted.dwo_id, &wanted.parent))
        {
            return Some(unit);
        }
        let as_path = |text: Reader<'a>| Path::new(OsStr::from_bytes(text.slice()));
        let name = as_path(wanted.path?);
        let as_built = self.source.search.rooted(wanted.comp_dir.map_or(Path::new(""), as_path).join(name));
        [as_built, self.source.binary_path.with_file_name(name.file_name()?)].iter().find_map(|path| {
            let mut dwarf =
                Dwarf::load(sections(&Image::open(path).ok()?, arena, SectionId::dwo_name).ok()?).ok()?;
            let id = dwarf.unit(dwarf.units().next().ok()??).ok()?.dwo_id;
            dwarf.make_dwo(&wanted.parent);
            (id == Some(wanted.dwo_id)).then_some(dwarf)
        })
    }
}

/// A loader of the sections of `image`, which keeps them alive in `arena`.
pub(super) fn sections<'a>(
    image: &Image,
    arena: &'a Arena<Image>,
    name_of: fn(SectionId) -> Option<&'static str>,
) -> gimli::Result<impl FnMut(SectionId) -> gimli::Result<Reader<'a>> + use<'a>> {
    let image = &*arena.alloc(image.clone());
    let file = object::File::parse(&**image).map_err(|_| gimli::Error::Io)?;
    Ok(move |id| {
        let section = section(image, &file, id, name_of(id));
        Ok(Reader::new(section.map_or(&[], |section| arena.alloc(section)), endian(&file)))
    })
}

fn section(image: &Image, file: &object::File<'_>, id: SectionId, name: Option<&str>) -> Option<Image> {
    let name = name.filter(|_| !UNUSED.contains(&id))?;
    // Older toolchains rename a section when they compress it.
    image.section(&file.section_by_name(name).or_else(|| file.section_by_name(&format!(".z{}", &name[1..])))?)
}

/// The sections that lookups need. Compressed ones are expanded side by side, the largest first.
fn expand_all(image: &Image) -> Option<DwarfSections<Image>> {
    let file = object::File::parse(&**image).ok()?;
    let expand = |id: SectionId| section(image, &file, id, Some(id.name()));
    let is_compressed = |id: &SectionId| {
        let stored = file.section_by_name(id.name()).and_then(|section| section.compressed_file_range().ok());
        stored.is_some_and(|stored| stored.format != CompressionFormat::None)
    };
    let large = [SectionId::DebugInfo, SectionId::DebugLine, SectionId::DebugStr, SectionId::DebugRngLists];
    let expanded = run_all(large.into_iter().filter(is_compressed).collect(), |id| (id, expand(id)));
    let mut expanded = HashMap::from_iter(expanded);
    let mut load =
        |id| expanded.remove(&id).unwrap_or_else(|| expand(id)).unwrap_or_else(|| Vec::new().into());
    DwarfSections::load(|id| Ok::<_, ()>(load(id))).ok()
}

fn endian(file: &object::File<'_>) -> RunTimeEndian {
    if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big }
}

/// Linkers leave the DWARF of a discarded function at address 0, from where a long one overlaps real code.
fn discarded_end(dwarf: &Dwarf<Reader<'_>>) -> gimli::Result<u64> {
    let (mut end, mut is_indexed) = (0, false);
    let mut note = |range: gimli::Range| end = end.max(if range.begin == 0 { range.end } else { 0 });
    let mut headers = dwarf.debug_aranges.headers();
    while let Some(header) = headers.next()? {
        is_indexed = true;
        let mut entries = header.entries();
        while let Some(entry) = entries.next()? {
            note(entry.range());
        }
    }
    let mut units = dwarf.units();
    while !is_indexed && let Some(header) = units.next()? {
        let mut ranges = dwarf.unit_ranges(&dwarf.unit(header)?)?;
        while let Some(range) = ranges.next()? {
            note(range);
        }
    }
    Ok(end)
}
