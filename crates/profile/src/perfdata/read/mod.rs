//! Reads a recording once, from start to end, and gives the kernel's records in time order.
//!
//! Nothing is mapped: memory holds a buffer and two [rounds](crate::order) of records. What an Arm
//! SPE or Intel BTS trace holds comes as samples of one more event.

mod directory;
mod error;
mod features;
mod header;
mod layout;
mod sorter;
mod stream;
mod trace;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use pmuon::record::{Kind, Raw};

pub use self::error::{Error, Result};
pub use self::header::{Event, Header, Incomplete, Tracepoint};
use self::layout::{Form, Start};
use self::sorter::Sorter;
use self::stream::{Position, Stream};
pub use self::trace::TraceFaults;
use self::trace::{Chunk, PIECE};
use super::format::kind;

/// Old files have no rounds. One is ended when it takes this much memory.
const LARGEST_ROUND: usize = 128 << 20;
/// The files of a directory are read in step, so short rounds order them.
const DIRECTORY_ROUND: usize = 16 << 20;
/// A file's build ids and names follow its data, so one that comes down a pipe is held whole.
const LARGEST_PIPED_FILE: u64 = 4 << 30;
/// Progress is reported after this many records.
const BATCH: usize = 1024;
/// Another file of a directory gets a turn after this many, which may all have to wait for their time.
const DIRECTORY_BATCH: usize = 4;

/// A recording that is open for reading.
pub struct Reader {
    header: Header,
    streams: Vec<Stream>,
}

/// What reading comes upon.
#[derive(Debug)]
pub enum Step<'a> {
    /// A record of a type that the decoder knows.
    Record {
        /// The record.
        raw: Raw<'a>,
        /// An index into [`Header::events`], unless the record names an event that is not there.
        event: Option<usize>,
        /// Where it is, or where the compressed record that it ends in is.
        offset: u64,
    },
    /// This many bytes have been read.
    Progress(u64),
    /// The next read from a pipe may have to wait.
    Waiting,
}

impl Reader {
    /// Opens a file, a named pipe, or the directory that `perf record --threads` makes.
    pub fn open(path: &Path) -> Result<Self> {
        if !path.is_dir() {
            return Self::from_file(File::open(path)?);
        }
        let mut reader = Self::from_file(directory::open_header(path)?)?;
        for part in directory::open_parts(path, reader.header.is_part_of_directory)? {
            let size = part.metadata()?.len();
            reader.header.size = reader.header.size.map(|total| total + size);
            reader.streams.push(Stream::new(Box::new(part), 0, None, reader.header.order));
        }
        reader.header.is_part_of_directory = false;
        Ok(reader)
    }

    /// Reads from an open file or pipe, such as standard input.
    pub fn from_file(mut file: File) -> Result<Self> {
        let metadata = file.metadata()?;
        if !metadata.is_file() || file.stream_position()? != 0 {
            return Self::from_pipe(file);
        }
        let mut reader = Self::from_seekable(file)?;
        reader.header.modified = metadata.modified().ok();
        Ok(reader)
    }

    /// Reads from something that can seek, from its first byte.
    pub fn from_seekable(mut source: impl Read + Seek + 'static) -> Result<Self> {
        let size = source.seek(io::SeekFrom::End(0))?;
        source.rewind()?;
        let start = Start::read(&mut source)?;
        let (header, source, offset, end): (_, Box<dyn Read>, _, _) = match start.form {
            Form::Pipe => {
                let mut header = Header::new(start.order);
                header.size = Some(size);
                (header, Box::new(source), Start::SIZE, None)
            }
            Form::File => {
                let (header, data) = layout::read_file_header(&mut source, start.order)?;
                // If perf ends meanwhile, what it adds is not records.
                (header, Box::new(source.take(data.present)), data.offset, data.end)
            }
        };
        Ok(Self { streams: vec![Stream::new(source, offset, end, start.order)], header })
    }

    /// Reads from something that cannot seek.
    pub fn from_pipe(mut source: impl Read + 'static) -> Result<Self> {
        let start = Start::read(&mut source)?;
        if start.form == Form::Pipe {
            let stream = Stream::new(Box::new(source), Start::SIZE, None, start.order);
            return Ok(Self { header: Header::new(start.order), streams: vec![stream] });
        }
        let mut whole = start.bytes.to_vec();
        if source.take(LARGEST_PIPED_FILE).read_to_end(&mut whole)? as u64 == LARGEST_PIPED_FILE {
            return Err(Error::Limit { offset: LARGEST_PIPED_FILE, what: "4 GB of a file in a pipe" });
        }
        Self::from_seekable(io::Cursor::new(whole))
    }

    /// What is known so far. The pipe form describes itself among its records.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Calls `visit` for each step to the end, and gives the final header. The records before any
    /// damage are visited before the error is returned.
    pub fn read<E: From<Error>>(
        mut self,
        mut visit: impl FnMut(&Header, Step<'_>) -> Result<(), E>,
    ) -> Result<Header, E> {
        let mut sorter = Sorter::new(if self.streams.len() == 1 { LARGEST_ROUND } else { DIRECTORY_ROUND });
        let (mut outcome, mut progress) = (Ok(()), self.streams[0].offset());
        let mut turns = BinaryHeap::from_iter((0..self.streams.len()).map(|turn| Reverse((0, turn))));
        while outcome.is_ok()
            && let Some(Reverse((time, turn))) = turns.pop()
        {
            if self.streams.len() > 1 {
                sorter.frontier = time;
            }
            let before = self.streams[turn].offset();
            outcome = self.read_batch(turn, &mut sorter, &mut visit)?;
            let stream = &self.streams[turn];
            turns.extend((!stream.has_ended()).then_some(Reverse((stream.time, turn))));
            progress += stream.offset() - before;
            visit(&self.header, Step::Progress(progress))?;
        }
        sorter.end(&mut self.header, &mut visit)?;
        outcome?;
        Ok(self.header)
    }

    /// The outer error is the visitor's, and the inner the recording's.
    fn read_batch<E>(
        &mut self,
        turn: usize,
        sorter: &mut Sorter,
        visit: &mut impl FnMut(&Header, Step<'_>) -> Result<(), E>,
    ) -> Result<Result<()>, E> {
        let is_alone = self.streams.len() == 1;
        let (stream, header) = (&mut self.streams[turn], &mut self.header);
        for _ in 0..if is_alone { BATCH } else { DIRECTORY_BATCH } {
            if header.size.is_none() && stream.is_drained() {
                visit(header, Step::Waiting)?;
            }
            // Nearly every record is a sample, and takes this shorter way.
            if !header.events.is_empty()
                && !sorter.trace.is_decoded()
                && let Some((raw, offset)) = stream.advance_to_sample()
            {
                stream.time = sorter.take(header, raw, offset, visit)?.unwrap_or(0).max(stream.time);
                if sorter.is_full() {
                    sorter.end_round(header, visit)?;
                }
                continue;
            }
            let position = match stream.advance(&mut header.incomplete) {
                Ok(Some(position)) => position,
                other => return Ok(other.map(drop)),
            };
            let (raw, offset) = (stream.record(position), position.offset);
            let ends_round = if raw.kind().is_known() {
                if header.events.is_empty() {
                    return Ok(Err(Error::damaged(offset, "a record comes before any event is described")));
                }
                if let Some(event) = sorter.trace.is_decoded().then(|| header.event_of(raw)).flatten() {
                    sorter.trace.learn(&header.events[event].format, raw, &mut header.trace_faults);
                }
                stream.time = sorter.take(header, raw, offset, visit)?.unwrap_or(0).max(stream.time);
                sorter.is_full()
            } else if raw.kind() == kind::FINISHED_ROUND {
                sorter.trace.end_round();
                sorter.decode_trace(header, visit)?;
                // A trace is written when its ring is half full, which may be many rounds later.
                is_alone && !sorter.trace.is_decoded()
            } else {
                let taken = match raw.kind() {
                    kind::AUXTRACE => take_chunk(header, stream, position, sorter, visit)?,
                    kind::AUXTRACE_INFO | kind::TIME_CONV => {
                        sorter.trace.set_up(raw).map_err(|why| Error::damaged(offset, why))
                    }
                    _ => take_in(header, stream, position),
                };
                if taken.is_err() {
                    return Ok(taken);
                }
                false
            };
            if ends_round {
                sorter.end_round(header, visit)?;
            }
        }
        Ok(Ok(()))
    }
}

/// Reads the stretch of trace that follows a record. The errors are as for `read_batch`.
fn take_chunk<E>(
    header: &mut Header,
    stream: &mut Stream,
    position: Position,
    sorter: &mut Sorter,
    visit: &mut impl FnMut(&Header, Step<'_>) -> Result<(), E>,
) -> Result<Result<()>, E> {
    let mut chunk = match Chunk::parse(stream.record(position), position.offset) {
        Ok(chunk) => chunk,
        Err(why) => return Ok(Err(Error::damaged(position.offset, why))),
    };
    if !sorter.trace.accepts(&chunk, header) {
        header.has_hardware_trace = true;
        return Ok(stream.copy_following(chunk.size, &mut io::sink(), &mut header.incomplete));
    }
    if let Err(error) = stream.require(chunk.size) {
        return Ok(Err(error));
    }
    while chunk.size > 0 && !stream.has_ended() {
        let (size, mut bytes) = (chunk.size.min(PIECE), Vec::new());
        if let Err(error) = stream.copy_following(size, &mut bytes, &mut header.incomplete) {
            return Ok(Err(error));
        }
        sorter.trace.hold(chunk, bytes, size == chunk.size || stream.has_ended());
        (chunk.size, chunk.position) = (chunk.size - size, chunk.position.wrapping_add(size));
        sorter.decode_trace(header, visit)?;
    }
    Ok(Ok(()))
}

/// Deals with a record that a tool wrote, or that is not known.
fn take_in(header: &mut Header, stream: &mut Stream, position: Position) -> Result<()> {
    let (raw, offset) = (stream.record(position), position.offset);
    let damaged = |why| Error::damaged(offset, why);
    match raw.kind() {
        // simpleperf numbers its types from 32768.
        Kind(number @ (0 | 0x10000..)) => {
            Err(Error::damaged(offset, format!("{number:#x} is no type of record")))
        }
        kind::TRACING_DATA => {
            let size = features::within_limit(raw.body().u32().map_err(damaged)?.into(), offset)?;
            let mut data = Vec::new();
            stream.copy_following(size, &mut data, &mut header.incomplete)?;
            if data.len() as u64 == size {
                header.take_tracing_data(&data).map_err(damaged)?;
            }
            Ok(())
        }
        _ => header.take_record(raw, offset),
    }
}
