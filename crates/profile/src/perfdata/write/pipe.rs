//! The pipe form, in which the header is records too.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::sync::Arc;

use pmuon::Interrupts;
use rustix::event::{PollFd, PollFlags, poll};

use super::check_size_limit;
use super::encode::Encode;
use super::features::{Header, Section};
use crate::perfdata::format::{MAGIC, PIPE_HEADER_SIZE, kind};

const MOST_BODY: usize = u16::MAX as usize - 23;
/// A pipe that has any room takes this much without waiting.
const PIPE_BUF: usize = 4096;

pub struct PipeSink {
    file: File,
    size: u64,
    /// The size that it had, if it is a regular file after all.
    earlier_size: Option<u64>,
    /// They are blocked, so they would not end a write that waits.
    interrupts: Option<Arc<Interrupts>>,
}

impl PipeSink {
    pub fn new(
        file: File,
        header: &Header,
        mut sections: Vec<Section>,
        interrupts: Option<Arc<Interrupts>>,
    ) -> io::Result<Self> {
        let too_large = |what| io::Error::other(format!("the pipe form has no room for so many {what}"));
        let mut front = Vec::new();
        front.put_u64(MAGIC);
        front.put_u64(PIPE_HEADER_SIZE);
        for (event, attr) in header.events.iter().zip(header.attrs()) {
            let room = (MOST_BODY - attr.len()) / 8;
            // A lone event needs no ids to be told from others.
            if event.ids.len() > room && header.events.len() > 1 {
                return Err(too_large("threads and CPUs with several events"));
            }
            front.put_record(kind::ATTR, 0, |body| {
                body.extend(attr);
                event.ids.iter().take(room).for_each(|&id| body.put_u64(id));
            });
        }
        sections.sort_by_key(|&(feature, _)| feature);
        // perf ends its own list with an empty feature, one past the last that it knows. It needs none,
        // and any number is a damaged or wrong feature to some version.
        for (feature, mut content) in sections {
            if content.len() > MOST_BODY {
                return Err(too_large("events"));
            }
            content.resize(content.len().next_multiple_of(8), 0);
            front.put_record(kind::FEATURE, 0, |body| {
                body.put_u64(feature.into());
                body.extend(content);
            });
        }
        if let Some(data) = &header.tracing_data {
            let padded = data.len().next_multiple_of(8);
            front.put_record(kind::TRACING_DATA, 0, |body| {
                [padded as u32, 0].into_iter().for_each(|n| body.put_u32(n))
            });
            front.extend(data);
            front.resize(front.len() + padded - data.len(), 0);
        }
        let earlier_size = file.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
        let interrupts = interrupts.filter(|_| earlier_size.is_none());
        let mut sink = Self { file, size: 0, earlier_size, interrupts };
        sink.append(&front)?;
        Ok(sink)
    }

    /// Gives the bytes written so far.
    pub fn append(&mut self, mut records: &[u8]) -> io::Result<u64> {
        self.size += records.len() as u64;
        self.earlier_size.map_or(Ok(()), |earlier| check_size_limit(earlier + self.size))?;
        let most = if self.interrupts.is_some() { PIPE_BUF } else { usize::MAX };
        while !records.is_empty() {
            self.await_room()?;
            match self.file.write(&records[..records.len().min(most)]) {
                Ok(written) => records = &records[written..],
                // Another holder of the pipe may have made it non-blocking.
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(self.size)
    }

    fn await_room(&self) -> io::Result<()> {
        match &self.interrupts {
            Some(interrupts) if !interrupts.await_room(&self.file) => {
                return Err(io::Error::new(ErrorKind::TimedOut, "its reader has stalled"));
            }
            Some(_) => {}
            None => _ = poll(&mut [PollFd::new(&self.file, PollFlags::OUT)], None),
        }
        Ok(())
    }
}
