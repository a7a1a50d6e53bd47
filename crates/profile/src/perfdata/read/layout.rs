//! The start of a recording, and the sections of the file form.

use std::io::{Read, Seek, SeekFrom};

use pmuon::record::{Attributes, ByteOrder, Cursor, Malformed};

use super::error::{Error, Result};
use super::features;
use super::header::{Header, Incomplete};
use crate::perfdata::format::{FILE_HEADER_SIZE, MAGIC, PIPE_HEADER_SIZE, SECTION_SIZE, feature};

/// The header from before there were features.
const OLD_HEADER_SIZE: u64 = 72;
const MOST_TRIES: u32 = 1000;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    File,
    Pipe,
}

/// The bytes that both forms start with.
pub struct Start {
    pub bytes: [u8; Self::SIZE as usize],
    pub order: ByteOrder,
    pub form: Form,
}

impl Start {
    pub const SIZE: u64 = PIPE_HEADER_SIZE;

    pub fn read(source: &mut impl Read) -> Result<Self> {
        let mut start = Vec::new();
        source.take(Self::SIZE).read_to_end(&mut start)?;
        let has_magic = |order: &ByteOrder| Cursor::new(&start, *order).u64() == Ok(MAGIC);
        let Some(order) = [ByteOrder::Little, ByteOrder::Big].into_iter().find(has_magic) else {
            return Err(Error::Foreign(match start[..] {
                [] => return Err(Error::Empty),
                [0x1f, 0x8b, ..]
                | [0xfd, b'7', b'z', ..]
                | [0x28, 0xb5, 0x2f, 0xfd, ..]
                | [b'B', b'Z', b'h', ..] => "a compressed file, which must be unpacked first",
                _ if start.starts_with(b"PERFFILE") => "in the first perf.data format, from before Linux 3.4",
                _ => "not a perf.data recording: it does not have `PERFILE2` at offset 0",
            }));
        };
        let form = match Cursor::new(&start[8..], order).u64() {
            Err(_) => return Err(Error::CutInHeader { offset: start.len() as u64 }),
            Ok(PIPE_HEADER_SIZE) => Form::Pipe,
            Ok(OLD_HEADER_SIZE | FILE_HEADER_SIZE..=4096) => Form::File,
            Ok(size) => return Err(Error::damaged(8, format!("no header has {size} bytes"))),
        };
        Ok(Self { bytes: start.try_into().expect("it has two words"), order, form })
    }
}

#[derive(Clone, Copy)]
struct Section {
    offset: u64,
    size: u64,
}

impl Section {
    fn take(cursor: &mut Cursor<'_>) -> Result<Self, Malformed> {
        Ok(Self { offset: cursor.u64()?, size: cursor.u64()? })
    }

    fn end(self) -> u64 {
        self.offset.saturating_add(self.size)
    }
}

struct FileHeader {
    size: u64,
    entry_size: u64,
    attributes: Section,
    data: Section,
    features: Vec<u32>,
}

impl FileHeader {
    fn parse(bytes: &[u8], order: ByteOrder) -> Result<Self, Malformed> {
        let cursor = &mut Cursor::new(bytes, order);
        let (_magic, size, entry_size) = (cursor.u64()?, cursor.u64()?, cursor.u64()?);
        let (attributes, data, _types) =
            (Section::take(cursor)?, Section::take(cursor)?, Section::take(cursor)?);
        let mut words: Vec<u64> = cursor.words(if size == OLD_HEADER_SIZE { 0 } else { 4 })?.collect();
        // The bits are in C's longs, which on a 32-bit machine are half words. Every writer has a host name.
        if order == ByteOrder::Big
            && words.first().is_some_and(|first| {
                first >> feature::HOSTNAME & 1 == 0 && first >> 32 >> feature::HOSTNAME & 1 == 1
            })
        {
            words.iter_mut().for_each(|word| *word = word.rotate_left(32));
        }
        let is_set = |bit: &u32| words[*bit as usize / 64] >> (bit % 64) & 1 == 1;
        Ok(Self {
            size,
            entry_size,
            attributes,
            data,
            features: (0..64 * words.len() as u32).filter(is_set).collect(),
        })
    }
}

struct Sections<'a, S> {
    source: &'a mut S,
    file_size: u64,
}

impl<S: Read + Seek> Sections<'_, S> {
    /// `None` if the file ends before the section does. `described_at` is where its size is.
    fn read(&mut self, section: Section, described_at: u64) -> Result<Option<Vec<u8>>> {
        if section.end() > self.file_size {
            return Ok(None);
        }
        let mut bytes = vec![0; features::within_limit(section.size, described_at)? as usize];
        self.source.seek(SeekFrom::Start(section.offset))?;
        self.source.read_exact(&mut bytes)?;
        Ok(Some(bytes))
    }

    fn require(&mut self, section: Section, described_at: u64, data: Section) -> Result<Vec<u8>> {
        self.read(section, described_at)?.ok_or_else(|| match section.end() <= data.offset {
            true => Error::CutInHeader { offset: self.file_size },
            false => {
                Error::damaged(described_at, "the description of the events lies past the end of the file")
            }
        })
    }

    fn read_events(&mut self, file: &FileHeader, header: &mut Header) -> Result<()> {
        let FileHeader { entry_size, attributes, data, .. } = *file;
        if entry_size < Attributes::SMALLEST as u64 + SECTION_SIZE || attributes.size % entry_size != 0 {
            return Err(Error::damaged(
                16,
                format!("the events' descriptions cannot have {entry_size} bytes each"),
            ));
        }
        let entries = self.require(attributes, 24, data)?;
        for (index, entry) in entries.chunks(entry_size as usize).enumerate() {
            let offset = attributes.offset + index as u64 * entry_size;
            let (attr, ids) = entry.split_at(entry.len() - SECTION_SIZE as usize);
            let ids = Section::take(&mut Cursor::new(ids, header.order)).expect("it has two words");
            let ids = self.require(ids, offset + attr.len() as u64, data)?;
            let ids = Cursor::new(&ids, header.order).words(ids.len() as u64 / 8).expect("it has as many");
            header.add_event(attr, ids, offset)?;
        }
        Ok(())
    }

    fn read_features(&mut self, file: &FileHeader, header: &mut Header) -> Result<()> {
        for (index, &bit) in file.features.iter().enumerate() {
            let offset = file.data.end() + index as u64 * SECTION_SIZE;
            let entry = self.read(Section { offset, size: SECTION_SIZE }, offset)?;
            let section = entry.and_then(|entry| Section::take(&mut Cursor::new(&entry, header.order)).ok());
            match section.filter(|section| section.end() <= self.file_size) {
                None => header.incomplete = Some(Incomplete::TrailerTruncated(self.file_size)),
                Some(section) if features::USED.contains(&bit) => {
                    let bytes = self.read(section, offset)?.unwrap_or_default();
                    header.take_feature(bit, &bytes, section.offset)?;
                }
                Some(_) => {}
            }
        }
        // pmuon keeps its file valid as it goes, and lists the build ids only at the end.
        let is_ours = header.recorder.as_ref().is_some_and(|recorder| recorder.starts_with("pmuon "));
        let has_no_sections = file.features.is_empty() && file.size != OLD_HEADER_SIZE;
        if has_no_sections || is_ours && !file.features.contains(&feature::BUILD_ID) {
            header.incomplete.get_or_insert(Incomplete::Unfinished);
        }
        Ok(())
    }
}

/// Where the records are.
pub struct Data {
    pub offset: u64,
    /// Where the header says that they end, if it does.
    pub end: Option<u64>,
    /// How many bytes the file has from their start.
    pub present: u64,
}

/// Reads the header and its sections, and seeks to the data.
pub fn read_file_header(source: &mut (impl Read + Seek), order: ByteOrder) -> Result<(Header, Data)> {
    fn front(source: &mut (impl Read + Seek)) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        source.rewind()?;
        source.take(FILE_HEADER_SIZE).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
    // A recorder that is still running writes over the sections, and changes the header when it does.
    for _ in 0..MOST_TRIES {
        let (bytes, size) = (front(source)?, source.seek(SeekFrom::End(0))?);
        let mut header = Header::new(order);
        header.size = Some(size);
        let data = read_sections(source, &bytes, size, &mut header);
        if front(source)? == bytes {
            let data = data?;
            source.seek(SeekFrom::Start(data.offset))?;
            return Ok((header, data));
        }
    }
    Err(Error::Foreign("being written too fast to be read"))
}

fn read_sections(
    source: &mut (impl Read + Seek),
    bytes: &[u8],
    file_size: u64,
    header: &mut Header,
) -> Result<Data> {
    let cut = Error::CutInHeader { offset: file_size };
    let mut sections = Sections { source, file_size };
    let Ok(file) = FileHeader::parse(bytes, header.order) else { return Err(cut) };
    sections.read_events(&file, header)?;
    let data = file.data;
    if data.offset < file.size || data.offset.checked_add(data.size).is_none() {
        return Err(Error::damaged(40, "the data cannot be where the header puts it"));
    } else if data.offset > file_size {
        return Err(cut);
    } else if data.size == 0 {
        header.incomplete = Some(Incomplete::Unfinished);
    } else if data.end() <= file_size {
        sections.read_features(&file, header)?;
    }
    let end = (data.size != 0).then_some(data.end());
    Ok(Data { offset: data.offset, end, present: file_size - data.offset })
}
