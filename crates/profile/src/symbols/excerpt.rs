//! A copy of the parts of a binary that the recorder needs, which no later write to the file can change.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::SystemTime;

use memmap2::{Advice, MmapMut, MmapOptions};
use object::Endianness;
use object::elf::{FileHeader32, FileHeader64, PT_LOAD, PT_NOTE, SHT_NOTE};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};

/// A file this small is copied whole. Of a larger one, the start has its headers.
const SMALL: u64 = 128 << 10;
const START: u64 = 4096;
const UNWIND_SECTIONS: [&[u8]; 4] = [b".eh_frame", b".eh_frame_hdr", b".debug_frame", b".zdebug_frame"];

/// An offset and a size.
type Part = (u64, u64);

pub(super) struct Excerpt {
    /// As long as the file. What was not copied reads as zeros, and takes no memory.
    pub bytes: MmapMut,
    /// The file with its size and time, unless all of it was copied.
    rest: Option<(File, (u64, SystemTime))>,
}

impl Excerpt {
    pub fn read(file: File, with_tables: bool) -> io::Result<Self> {
        let before = version(&file)?;
        let size = usize::try_from(before.0).map_err(io::Error::other)?;
        let mut bytes = MmapOptions::new().len(size).no_reserve_swap().map_anon()?;
        let is_whole = with_tables && before.0 <= SMALL;
        copy(&file, &mut bytes, (0, if is_whole { SMALL } else { START }))?;
        if !is_whole {
            copy_parts::<FileHeader64<Endianness>>(&file, &mut bytes, with_tables)?;
            copy_parts::<FileHeader32<Endianness>>(&file, &mut bytes, false)?;
        }
        if version(&file)? != before {
            return Err(io::Error::other("it changed while it was read"));
        }
        Ok(Self { bytes, rest: (with_tables && !is_whole).then_some((file, before)) })
    }

    /// Any bytes within the file. `None` if they were not copied and it has changed since.
    pub fn fetch(&self, offset: usize, size: usize) -> Option<Vec<u8>> {
        let mut bytes = self.bytes.get(offset..offset + size)?.to_vec();
        let Some((file, before)) = &self.rest else { return Some(bytes) };
        file.read_exact_at(&mut bytes, offset as u64).ok()?;
        (version(file).ok()? == *before).then_some(bytes)
    }
}

fn version(file: &File) -> io::Result<(u64, SystemTime)> {
    let metadata = file.metadata()?;
    Ok((metadata.len(), metadata.modified()?))
}

fn copy(file: &File, bytes: &mut MmapMut, (offset, size): Part) -> io::Result<()> {
    let [start, end] = [offset, offset.saturating_add(size)].map(|at| at.min(bytes.len() as u64) as usize);
    // A fault for each page costs more than the copy.
    for (advice, least) in [(Advice::HugePage, 2 << 20), (Advice::PopulateWrite, 16 << 10)] {
        if end - start >= least {
            let _ = bytes.advise_range(advice, start, end - start);
        }
    }
    file.read_exact_at(&mut bytes[start..end], start as u64)
}

/// Each step finds its parts by those before it.
fn copy_parts<Elf: FileHeader<Endian = Endianness>>(
    file: &File,
    bytes: &mut MmapMut,
    with_tables: bool,
) -> io::Result<()> {
    let Ok((header, endian)) = Elf::parse(&bytes[..]).and_then(|header| Ok((*header, header.endian()?)))
    else {
        return Ok(());
    };
    let (segments_at, sections_at) = (header.e_phoff(endian).into(), header.e_shoff(endian).into());
    let (segment_size, section_size) =
        (size_of::<Elf::ProgramHeader>() as u64, size_of::<Elf::SectionHeader>() as u64);
    // The first section has the counts that do not fit the header.
    copy(file, bytes, (sections_at, section_size))?;
    let segment_count = header.phnum(endian, &bytes[..]).map_or(0, |count| count as u64);
    let section_count = header.shnum(endian, &bytes[..]).map_or(0, |count| count as u64);
    copy(file, bytes, (segments_at, segment_count.saturating_mul(segment_size)))?;
    copy(file, bytes, (sections_at, section_count.saturating_mul(section_size)))?;

    let segments = header.program_headers(endian, &bytes[..]).unwrap_or_default().to_vec();
    let sections = header.section_headers(endian, &bytes[..]).unwrap_or_default().to_vec();
    let names = header.shstrndx(endian, &bytes[..]).ok().and_then(|index| sections.get(index as usize));
    copy(file, bytes, names.and_then(|names| names.file_range(endian)).unwrap_or_default())?;

    let table = header.sections(endian, &bytes[..]).ok();
    let name = |section: &Elf::SectionHeader| table.as_ref()?.section_name(endian, section).ok();
    // Without section headers, the rules may be in any segment.
    let needs_segments = with_tables && !sections.iter().any(|section| name(section) == Some(b".eh_frame"));
    let sections = sections.iter().filter(|section| {
        section.sh_type(endian) == SHT_NOTE
            || with_tables && name(section).is_some_and(|name| UNWIND_SECTIONS.contains(&name))
    });
    let segments = segments.iter().filter(|segment| {
        segment.p_type(endian) == PT_NOTE || needs_segments && segment.p_type(endian) == PT_LOAD
    });
    let mut parts = Vec::from_iter(sections.filter_map(|section| section.file_range(endian)));
    parts.extend(segments.map(|segment| segment.file_range(endian)));
    parts.sort_unstable();
    // However the parts overlap, no byte is read twice.
    let mut done = 0;
    for (offset, size) in parts {
        let start = offset.max(done);
        done = offset.saturating_add(size).max(start);
        copy(file, bytes, (start, done - start))?;
    }
    Ok(())
}
