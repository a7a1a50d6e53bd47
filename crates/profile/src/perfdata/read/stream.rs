//! Cuts a run of bytes into records, and unpacks the compressed ones.

use std::io::{self, ErrorKind, Read, Write};
use std::ops::Range;

use pmuon::record::{ByteOrder, Kind, Malformed, Raw};
use zstd::stream::raw::{Decoder, Operation};

use super::error::{Error, Result};
use super::header::Incomplete;
use crate::perfdata::format::kind;

/// Several of the largest records, and small enough to stay in the cache.
const BUFFER_SIZE: usize = 256 << 10;

/// How much may be unpacked: to begin with, and more for each byte read. Real records shrink 3 to 30 times.
const UNPACKED_ALLOWED: (u64, u64) = (1 << 30, 512);

struct Buffer {
    bytes: Box<[u8]>,
    unread: Range<usize>,
}

impl Buffer {
    fn new() -> Self {
        Self { bytes: vec![0; BUFFER_SIZE].into(), unread: 0..0 }
    }

    #[inline]
    fn peek(&self, order: ByteOrder) -> Result<Option<Raw<'_>>, Malformed> {
        Raw::first(&self.bytes[self.unread.clone()], order)
    }

    /// Moves what is unread to the front, and gives the room after it.
    fn room(&mut self) -> &mut [u8] {
        self.bytes.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        &mut self.bytes[self.unread.end..]
    }
}

/// All the compressed records of a file are one zstd stream, and a record in it may span several.
struct Unpacker {
    decoder: Decoder<'static>,
    output: Buffer,
    /// What is left of the compressed record, in the outer buffer.
    input: Range<usize>,
    offset: u64,
    may_have_more: bool,
    /// What counts against [`UNPACKED_ALLOWED`] so far.
    unpacked: u64,
}

/// Where the record that was just passed is.
#[derive(Clone, Copy)]
pub struct Position {
    pub offset: u64,
    start: usize,
    is_unpacked: bool,
}

pub struct Stream {
    source: Box<dyn Read>,
    order: ByteOrder,
    buffer: Buffer,
    /// The offset of the first unread byte.
    offset: u64,
    /// Where the header says that the records end.
    end: Option<u64>,
    unpacker: Option<Unpacker>,
    has_ended: bool,
    /// The latest time of a record so far.
    pub time: u64,
}

impl Stream {
    pub fn new(source: Box<dyn Read>, offset: u64, end: Option<u64>, order: ByteOrder) -> Self {
        Self { source, order, buffer: Buffer::new(), offset, end, unpacker: None, has_ended: false, time: 0 }
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Whether the source must be read before another record is whole.
    pub fn is_drained(&self) -> bool {
        matches!(self.buffer.peek(self.order), Ok(None))
    }

    #[inline]
    pub fn record(&self, position: Position) -> Raw<'_> {
        let unpacker = self.unpacker.as_ref().filter(|_| position.is_unpacked);
        let buffer = unpacker.map_or(&self.buffer, |unpacker| &unpacker.output);
        Raw::first(&buffer.bytes[position.start..], self.order).ok().flatten().expect("it was just passed")
    }

    /// Passes the next record and gives it with its offset, if it is a sample that is at hand.
    #[inline(always)]
    pub fn advance_to_sample(&mut self) -> Option<(Raw<'_>, u64)> {
        let Buffer { bytes, unread } = &mut self.buffer;
        let raw = Raw::first(&bytes[unread.clone()], self.order).ok()??;
        if raw.kind() != Kind::SAMPLE || self.unpacker.is_some() || self.has_ended {
            return None;
        }
        let (offset, size) = (self.offset, raw.bytes().len());
        unread.start += size;
        self.offset += size as u64;
        Some((raw, offset))
    }

    /// Passes the next record. At the end, notes any cut in `incomplete`.
    #[inline]
    pub fn advance(&mut self, incomplete: &mut Option<Incomplete>) -> Result<Option<Position>> {
        while !self.has_ended {
            if self.unpacker.is_some()
                && let Some(position) = self.advance_unpacked()?
            {
                return Ok(Some(position));
            }
            let raw = match self.buffer.peek(self.order) {
                Ok(Some(raw)) => raw,
                Ok(None) => {
                    self.refill(incomplete)?;
                    continue;
                }
                // A crash can leave zeros where the data had not reached the disk.
                Err(Malformed::Size(0))
                    if self.end.is_none() && *incomplete == Some(Incomplete::Unfinished) =>
                {
                    break;
                }
                Err(why) => return Err(Error::damaged(self.offset, why)),
            };
            let position =
                Position { offset: self.offset, start: self.buffer.unread.start, is_unpacked: false };
            let (kind, size) = (raw.kind(), raw.bytes().len());
            self.buffer.unread.start += size;
            self.offset += size as u64;
            if kind != kind::COMPRESSED && kind != kind::COMPRESSED2 {
                return Ok(Some(position));
            }
            self.start_unpacking(position)?;
        }
        self.has_ended = true;
        Ok(None)
    }

    /// Refuses `size` bytes after a record if the header says that the data ends before them.
    pub fn require(&self, size: u64) -> Result<()> {
        match self.end.is_some_and(|end| size > end - self.offset) {
            true => Err(Error::damaged(self.offset, "a trace runs past the end of the data")),
            false => Ok(()),
        }
    }

    /// Passes `size` bytes that follow a record without being part of it.
    pub fn copy_following(
        &mut self,
        mut size: u64,
        to: &mut impl Write,
        incomplete: &mut Option<Incomplete>,
    ) -> Result<()> {
        self.require(size)?;
        if let Some(unpacker) = &mut self.unpacker {
            (unpacker.input, unpacker.may_have_more) = (0..0, false);
        }
        while size > 0 {
            if self.buffer.unread.is_empty() && self.fill()? == 0 {
                self.has_ended = true;
                incomplete.get_or_insert(Incomplete::Truncated(self.offset));
                break;
            }
            let length = size.min(self.buffer.unread.len() as u64);
            to.write_all(&self.buffer.bytes[self.buffer.unread.start..][..length as usize])?;
            self.buffer.unread.start += length as usize;
            self.offset += length;
            size -= length;
        }
        Ok(())
    }

    fn fill(&mut self) -> io::Result<usize> {
        let left = self.end.map_or(u64::MAX, |end| end - self.offset - self.buffer.unread.len() as u64);
        let room = self.buffer.room();
        let read = loop {
            match self.source.by_ref().take(left).read(room) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                other => break other?,
            }
        };
        self.buffer.unread.end += read;
        Ok(read)
    }

    fn refill(&mut self, incomplete: &mut Option<Incomplete>) -> Result<()> {
        if self.fill()? > 0 {
            return Ok(());
        }
        self.has_ended = true;
        let last = self.offset + self.buffer.unread.len() as u64;
        if self.end == Some(last) && self.offset < last {
            return Err(Error::damaged(self.offset, "a record runs past the end of the data"));
        }
        let is_in_packed_record =
            self.unpacker.as_ref().is_some_and(|unpacker| !unpacker.output.unread.is_empty());
        if self.offset < self.end.unwrap_or(last) || is_in_packed_record {
            incomplete.get_or_insert(Incomplete::Truncated(last));
        }
        Ok(())
    }

    fn start_unpacking(&mut self, position: Position) -> Result<()> {
        let raw = self.record(position);
        let mut input = position.start + Raw::HEADER..position.start + raw.bytes().len();
        if raw.kind() == kind::COMPRESSED2 {
            let mut body = raw.body();
            let data = body.u64().and_then(|size| body.bytes(size));
            let size = data.map_err(|why| Error::damaged(position.offset, why))?.len();
            input = input.start + 8..input.start + 8 + size;
        }
        let (decoder, output, unpacked) = match self.unpacker.take() {
            Some(unpacker) => (unpacker.decoder, unpacker.output, unpacker.unpacked),
            None => (Decoder::new()?, Buffer::new(), 0),
        };
        self.unpacker =
            Some(Unpacker { decoder, output, input, offset: position.offset, may_have_more: true, unpacked });
        Ok(())
    }

    fn advance_unpacked(&mut self) -> Result<Option<Position>> {
        let Some(unpacker) = &mut self.unpacker else { return Ok(None) };
        let (offset, output) = (unpacker.offset, &mut unpacker.output);
        loop {
            if let Some(raw) = output.peek(self.order).map_err(|why| Error::damaged(offset, why))? {
                let (start, size) = (output.unread.start, raw.bytes().len());
                // Copies of an idle stack do shrink by thousands, and nothing keeps them.
                let most = if raw.kind() == Kind::SAMPLE { 1024 } else { usize::MAX };
                unpacker.unpacked += size.clamp(64, most) as u64;
                if unpacker.unpacked > UNPACKED_ALLOWED.0 + UNPACKED_ALLOWED.1 * self.offset {
                    return Err(Error::Limit {
                        offset,
                        what: "unpacked records: 1 GB, and 512 bytes for each byte",
                    });
                }
                output.unread.start += size;
                return Ok(Some(Position { offset, start, is_unpacked: true }));
            }
            if !unpacker.may_have_more {
                return Ok(None);
            }
            let status =
                (unpacker.decoder.run_on_buffers(&self.buffer.bytes[unpacker.input.clone()], output.room()))
                    .map_err(|why| {
                        Error::damaged(offset, format!("a compressed record cannot be unpacked: {why}"))
                    })?;
            unpacker.input.start += status.bytes_read;
            output.unread.end += status.bytes_written;
            unpacker.may_have_more = status.bytes_read + status.bytes_written > 0;
        }
    }
}
