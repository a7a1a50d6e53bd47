//! Writes `perf.data`, in the byte order of this machine.

mod encode;
mod features;
mod file;
mod pipe;
mod trace;
mod tracing;

use std::fs::File;
use std::io;
use std::sync::Arc;

use pmuon::Interrupts;
use pmuon::record::Kind;
use pmuon::sample::TraceData;
use zstd::stream::raw::{Encoder, InBuffer, Operation, OutBuffer};

pub(crate) use self::encode::{Encode, HAS_BUILD_ID, HOST, build_id_field, misc_of};
pub use self::features::{Event, Header};
use self::file::FileSink;
use self::pipe::PipeSink;
pub use self::trace::{TraceInfo, TraceSource};
pub use self::tracing::tracing_data;
use super::format::{UPDATE_NAME, kind};
use crate::profile::Module;

/// This much is written at a time, before any compression. It stays in the CPU's cache, and is the most that a full disk costs.
const WRITE_SIZE: usize = 256 << 10;
/// This much is compressed at a time, so that the result always fits one record.
const COMPRESSION_STEP: usize = 56 << 10;
/// A record has room for a name of this length.
const LONGEST_NAME: usize = 60 << 10;

/// The two forms of `perf.data`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// For an empty regular file. It is valid after every write, and after one that fails.
    File,
    /// For anything that cannot seek.
    Pipe,
}

enum Sink {
    File(FileSink),
    Pipe(PipeSink),
}

/// What has reached the file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Written {
    /// The sample records.
    pub samples: u64,
    /// The bytes of a hardware trace.
    pub trace_bytes: u64,
    /// The size of the file.
    pub bytes: u64,
    /// The size of the records before any compression.
    pub record_bytes: u64,
}

/// Writes one recording. After an error it must only be dropped.
pub struct Writer {
    sink: Sink,
    compressor: Option<Compressor>,
    /// Whole records that wait to be written.
    ready: Vec<u8>,
    accepted: Written,
    written: Written,
    /// Whether any record has come since the last round ended.
    in_round: bool,
    /// The build id section.
    build_ids: Vec<u8>,
    /// Where in the file each piece of the trace is, if it has one.
    trace_pieces: Option<Vec<u64>>,
}

struct Compressor {
    encoder: Encoder<'static>,
    level: i32,
    waiting: Vec<u8>,
}

impl Writer {
    /// Starts a recording with its header. Records are compressed at zstd's `level`, if there is one.
    pub fn new(file: File, form: Form, header: &Header, level: Option<i32>) -> io::Result<Self> {
        Self::begin(file, form, header, level, None)
    }

    /// The same. After one of the `interrupts`, a pipe's reader that has stalled is given up.
    pub(crate) fn begin(
        file: File,
        form: Form,
        header: &Header,
        level: Option<i32>,
        interrupts: Option<Arc<Interrupts>>,
    ) -> io::Result<Self> {
        let compressor = level.map(|level| {
            Encoder::new(level).map(|encoder| Compressor { encoder, level, waiting: Vec::new() })
        });
        let mut build_ids = Vec::new();
        header.modules.iter().for_each(|module| build_ids.put_build_id(module));
        let mut sections = header.sections(form);
        sections.extend(level.map(|level| features::compression(level, 1)));
        let sink = match form {
            Form::File => Sink::File(FileSink::new(file, header, sections)?),
            Form::Pipe => Sink::Pipe(PipeSink::new(file, header, sections, interrupts)?),
        };
        let mut writer = Self {
            sink,
            compressor: compressor.transpose()?,
            ready: Vec::with_capacity(WRITE_SIZE + (128 << 10)),
            accepted: Written::default(),
            written: Written::default(),
            // perf takes a file with no record for one that was never closed.
            in_round: true,
            build_ids,
            trace_pieces: header.trace.map(|_| Vec::new()),
        };
        // As records, they outlast a crash.
        writer.ready.extend(&writer.build_ids);
        for event in header.events.iter().filter(|_| form == Form::File) {
            let Some(&id) = event.ids.first().filter(|_| event.name.len() < LONGEST_NAME) else { continue };
            writer.ready.put_record(kind::EVENT_UPDATE, 0, |body| {
                [UPDATE_NAME, id].into_iter().for_each(|word| body.put_u64(word));
                body.put_padded(event.name.as_bytes());
            });
        }
        header.trace.iter().for_each(|trace| trace.put(&mut writer.ready));
        writer.end_round()?;
        writer.flush()?;
        Ok(writer)
    }

    /// Adds one whole record.
    #[inline]
    pub fn add(&mut self, record: &[u8]) -> io::Result<()> {
        if self.is_write_due() {
            self.flush()?;
        }
        match &mut self.compressor {
            Some(compressor) => compressor.add(record, &mut self.ready)?,
            None => self.ready.extend_from_slice(record),
        }
        self.in_round = true;
        self.accepted.samples += u64::from(record.first_chunk() == Some(&Kind::SAMPLE.0.to_ne_bytes()));
        self.accepted.record_bytes += record.len() as u64;
        Ok(())
    }

    /// Adds a piece of the trace that the header tells of. It is not compressed, as readers seek to it.
    pub fn add_trace(&mut self, data: &TraceData<'_>, source: TraceSource) -> io::Result<()> {
        self.compress()?;
        let start = self.ready.len();
        if let (Sink::File(sink), Some(pieces)) = (&self.sink, &mut self.trace_pieces) {
            pieces.push(sink.data_end() + start as u64);
        }
        trace::put_piece(&mut self.ready, data, source);
        self.in_round = true;
        self.accepted.trace_bytes += data.parts.iter().map(|part| part.len() as u64).sum::<u64>();
        self.accepted.record_bytes += (self.ready.len() - start) as u64;
        if self.is_write_due() { self.flush() } else { Ok(()) }
    }

    /// Lists a binary's build id. A file gets the list when it is finished.
    pub fn add_build_id(&mut self, module: &Module) {
        match self.sink {
            Sink::File(_) => self.build_ids.put_build_id(module),
            Sink::Pipe(_) => self.ready.put_build_id(module),
        }
    }

    /// Says that every ring has been read once more, which lets readers sort in bounded memory.
    pub fn end_round(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.in_round) {
            self.compress()?;
            self.ready.put_record(kind::FINISHED_ROUND, 0, |_| {});
        }
        Ok(())
    }

    /// Writes all that has been added.
    pub fn flush(&mut self) -> io::Result<()> {
        self.compress()?;
        if !self.ready.is_empty() {
            self.accepted.bytes = match &mut self.sink {
                Sink::File(sink) => sink.append(&self.ready, Vec::new())?,
                Sink::Pipe(sink) => sink.append(&self.ready)?,
            };
            self.ready.clear();
            self.written = self.accepted;
        }
        Ok(())
    }

    /// Writes the rest, and the sections that only the end can give.
    pub fn finish(&mut self) -> io::Result<()> {
        self.end_round()?;
        self.flush()?;
        if let Sink::File(sink) = &mut self.sink {
            let ratio = (self.written.record_bytes as f64 / sink.data_size() as f64).round().max(1.0) as u32;
            let mut sections = vec![features::build_ids(&self.build_ids)];
            sections.extend(self.compressor.as_ref().map(|each| features::compression(each.level, ratio)));
            sections.extend(self.trace_pieces.as_deref().map(features::trace_index));
            self.written.bytes = sink.append(&[], sections)?;
        }
        Ok(())
    }

    /// What has reached the file.
    pub fn written(&self) -> Written {
        self.written
    }

    fn is_write_due(&self) -> bool {
        self.accepted.record_bytes - self.written.record_bytes >= WRITE_SIZE as u64
    }

    fn compress(&mut self) -> io::Result<()> {
        self.compressor.as_mut().map_or(Ok(()), |compressor| compressor.drain(&mut self.ready))
    }
}

impl Compressor {
    fn add(&mut self, record: &[u8], ready: &mut Vec<u8>) -> io::Result<()> {
        if self.waiting.len() + record.len() > COMPRESSION_STEP {
            self.drain(ready)?;
        }
        self.waiting.extend_from_slice(record);
        Ok(())
    }

    /// The records are one stream, flushed at the end of each. Padding would become part of it.
    fn drain(&mut self, ready: &mut Vec<u8>) -> io::Result<()> {
        for step in self.waiting.chunks(COMPRESSION_STEP) {
            let start = ready.len();
            ready.put_header(kind::COMPRESSED, 0);
            ready.reserve(u16::MAX.into());
            let (mut input, end) = (InBuffer::around(step), ready.len());
            let mut output = OutBuffer::around_pos(ready, end);
            while input.pos() < step.len() {
                self.encoder.run(&mut input, &mut output)?;
            }
            while self.encoder.flush(&mut output)? > 0 {}
            ready.close_record(start);
        }
        self.waiting.clear();
        Ok(())
    }
}

/// Passing `RLIMIT_FSIZE` raises a signal that kills, so a write that would is refused before.
fn check_size_limit(size: u64) -> io::Result<()> {
    match rustix::process::getrlimit(rustix::process::Resource::Fsize).current {
        Some(limit) if size > limit => Err(rustix::io::Errno::FBIG.into()),
        _ => Ok(()),
    }
}
