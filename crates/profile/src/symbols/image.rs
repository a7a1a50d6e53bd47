//! The bytes of a binary, from a path that nothing vouches for.

use std::fs::{self, File};
use std::io::{self, Read};
use std::num::NonZero;
use std::ops::{Deref, Range};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use memmap2::{Advice, MmapMut};
use object::elf::{ELF_NOTE_GNU, FileHeader32, FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use object::{CompressionFormat, Endianness, ObjectSection};
use pmuon::FileMap;

use super::excerpt::Excerpt;
use crate::regular::open_regular;

const HUGE_PAGE: usize = 2 << 20;

/// The bytes of a file, or a part of them. Clones share them.
#[derive(Clone)]
pub struct Image {
    bytes: Arc<Bytes>,
    range: Range<usize>,
}

enum Bytes {
    Mapped(FileMap),
    Expanded(MmapMut),
    Owned(Vec<u8>),
    Excerpt(Excerpt),
}

impl Image {
    /// Maps a regular file. A FIFO, a device or the like is an error, and is not opened.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = open_regular(path)?;
        if file.metadata()?.len() == 0 {
            return Ok(Vec::new().into());
        }
        let map = FileMap::new(&file)?;
        Ok(Self { range: 0..map.len(), bytes: Arc::new(Bytes::Mapped(map)) })
    }

    /// Copies a file's headers and notes, and perhaps its unwind tables. Other parts may read as zeros.
    pub(crate) fn excerpt(file: File, with_tables: bool) -> io::Result<Self> {
        let excerpt = Excerpt::read(file, with_tables)?;
        Ok(Self { range: 0..excerpt.bytes.len(), bytes: Arc::new(Bytes::Excerpt(excerpt)) })
    }

    /// Up to `most` of the first bytes, even from a part that an excerpt left out.
    pub(crate) fn first_bytes(&self, most: usize) -> Option<Vec<u8>> {
        let size = most.min(self.len());
        match &*self.bytes {
            Bytes::Excerpt(excerpt) => excerpt.fetch(self.range.start, size),
            _ => Some(self[..size].to_vec()),
        }
    }

    /// A copy of this process's vDSO, which every process of its word size shares.
    pub fn own_vdso() -> io::Result<Self> {
        let maps = fs::read("/proc/self/maps")?;
        let range = String::from_utf8_lossy(&maps).lines().find_map(|line| {
            let (start, end) = line.strip_suffix(" [vdso]")?.split(' ').next()?.split_once('-')?;
            Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
        });
        let range = range.ok_or(io::ErrorKind::NotFound)?;
        let mut bytes = vec![0; (range.end - range.start) as usize];
        File::open("/proc/self/mem")?.read_exact_at(&mut bytes, range.start)?;
        Ok(bytes.into())
    }

    /// The GNU build id, if this is an ELF file that has one. Only headers and notes are read.
    pub fn build_id(&self) -> Option<&[u8]> {
        build_id::<FileHeader64<Endianness>>(self).or_else(|| build_id::<FileHeader32<Endianness>>(self))
    }

    /// The contents of one of this file's sections, expanded if they are compressed.
    pub(crate) fn section(&self, section: &object::Section<'_, '_>) -> Option<Self> {
        let stored = section.compressed_file_range().ok()?;
        let part = self.part(stored.offset, stored.compressed_size)?;
        let size = stored.uncompressed_size;
        match stored.format {
            CompressionFormat::None => Some(part),
            _ if size > part.most_expanded() => None,
            CompressionFormat::Zlib => expand(flate2::bufread::ZlibDecoder::new(&*part), size),
            CompressionFormat::Zstandard => expand(zstd::Decoder::with_buffer(&*part).ok()?, size),
            _ => None,
        }
    }

    /// These bytes, expanded from the xz format.
    pub(super) fn unxz(&self) -> Option<Self> {
        const MAX_DICTIONARY: usize = 64 << 20;
        let decoder = xz4rust::XzDecoder::in_heap_with_alloc_dict_size(0, MAX_DICTIONARY);
        let (input, buffer_size) = (io::Cursor::new(self.clone()), NonZero::new(8192)?);
        let stream = xz4rust::XzReader::new_with_buffer_size_and_decoder(input, buffer_size, decoder);
        let mut bytes = Vec::new();
        stream.take(self.most_expanded()).read_to_end(&mut bytes).ok()?;
        Some(bytes.into())
    }

    /// Real sections shrink 2 to 20 times, and made-up ones by thousands.
    fn most_expanded(&self) -> u64 {
        (self.len() as u64).saturating_mul(64).saturating_add(32 << 20).min(4 << 30)
    }

    pub(crate) fn part(&self, offset: u64, size: u64) -> Option<Self> {
        let start = self.range.start.checked_add(offset.try_into().ok()?)?;
        let end = start.checked_add(size.try_into().ok()?).filter(|&end| end <= self.range.end)?;
        Some(Self { bytes: self.bytes.clone(), range: start..end })
    }
}

impl From<Vec<u8>> for Image {
    fn from(bytes: Vec<u8>) -> Self {
        Self { range: 0..bytes.len(), bytes: Arc::new(Bytes::Owned(bytes)) }
    }
}

impl AsRef<[u8]> for Image {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Deref for Image {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &*self.bytes {
            Bytes::Mapped(map) => &map[self.range.clone()],
            Bytes::Expanded(map) => &map[self.range.clone()],
            Bytes::Excerpt(excerpt) => &excerpt.bytes[self.range.clone()],
            Bytes::Owned(bytes) => &bytes[self.range.clone()],
        }
    }
}

impl std::fmt::Debug for Image {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Image({} bytes)", self.len())
    }
}

/// Memory is taken as the stream fills it, and not as its header claims.
fn expand(mut stream: impl Read, size: u64) -> Option<Image> {
    let mut map = MmapMut::map_anon(size.try_into().ok()?).ok()?;
    if map.len() >= HUGE_PAGE {
        // Faults on small pages take a fifth as long as the unpacking.
        let _ = map.advise(Advice::HugePage);
    }
    stream.read_exact(&mut map).ok()?;
    Some(Image { range: 0..map.len(), bytes: Arc::new(Bytes::Expanded(map)) })
}

fn build_id<Elf: FileHeader<Endian = Endianness>>(data: &[u8]) -> Option<&[u8]> {
    let header = Elf::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, data).unwrap_or_default();
    segments.iter().find_map(|segment| build_id_note(segment.notes(endian, data).ok()??, endian)).or_else(
        || {
            let sections = header.section_headers(endian, data).ok()?;
            sections.iter().find_map(|section| build_id_note(section.notes(endian, data).ok()??, endian))
        },
    )
}

pub(super) fn build_id_note<Elf: FileHeader>(
    notes: NoteIterator<'_, Elf>,
    endian: Elf::Endian,
) -> Option<&[u8]> {
    let mut notes = notes.map_while(Result::ok);
    notes
        .find(|note| note.name() == ELF_NOTE_GNU && note.n_type(endian) == NT_GNU_BUILD_ID)
        .map(|note| note.desc())
}
