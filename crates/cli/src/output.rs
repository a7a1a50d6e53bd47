//! Where results go.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, IsTerminal, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pmuon::Interrupts;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{OFlags, fcntl_getfl};

use crate::draft::Draft;
use crate::failure::{Failure, Result};
use crate::text::{Palette, printable};

/// Whether `-o` names a file with this extension, which then chooses the format.
pub fn has_ending(path: Option<&Path>, ending: &str) -> bool {
    path.and_then(Path::extension).is_some_and(|own| own.eq_ignore_ascii_case(ending))
}

#[derive(Clone, Copy)]
pub enum Stream {
    Out,
    Err,
}

/// A standard stream or a file. A file is opened at once, so that a bad path shows before the work
/// is done, but keeps its content until there is a result to replace it.
pub struct Output {
    file: File,
    place: String,
    is_file: bool,
    must_truncate: bool,
    /// A file that we made and have not written to.
    unused: Option<PathBuf>,
    /// What `file` is to replace, if it is a draft.
    draft: Option<Draft>,
    closed: bool,
    failure: Option<io::Error>,
}

impl Output {
    /// `-` is standard output.
    pub fn open(path: Option<&Path>, append: bool, default: Stream) -> Result<Self> {
        let stream = match path {
            None => default,
            Some(path) if path == Path::new("-") => Stream::Out,
            // Opened anew, it would have its own position and overwrite what the workload prints.
            Some(path) if is_same_file(path, io::stdout().as_fd()) => Stream::Out,
            Some(path) if is_same_file(path, io::stderr().as_fd()) => Stream::Err,
            Some(path) => return Self::open_file(path, append || is_descriptor_that_appends(path)),
        };
        let (place, copy) = match stream {
            Stream::Out => ("standard output", io::stdout().as_fd().try_clone_to_owned()),
            Stream::Err => ("standard error", io::stderr().as_fd().try_clone_to_owned()),
        };
        Self::new(copy.map(File::from), place.to_owned())
    }

    /// For a result that is of use only whole. A file is as it was until [`finish`](Self::finish) succeeds.
    pub fn open_whole(path: Option<&Path>, default: Stream) -> Result<Self> {
        let mut output = Self::open(path, false, default)?;
        if let Some((draft, file)) =
            path.filter(|_| output.must_truncate).and_then(|path| Draft::beside(path, &output.file))
        {
            let _ = output.unused.take().map(fs::remove_file);
            (output.draft, output.file) = (Some(draft), file);
        }
        Ok(output)
    }

    fn open_file(path: &Path, append: bool) -> Result<Self> {
        let is_new = path.symlink_metadata().is_err();
        let file = OpenOptions::new().write(true).create(true).truncate(false).append(append).open(path);
        let mut output = Self::new(file, format!("`{}`", printable(&path.to_string_lossy())))?;
        output.must_truncate = !append && output.is_file;
        output.unused = is_new.then(|| path.to_owned());
        Ok(output)
    }

    fn new(file: io::Result<File>, place: String) -> Result<Self> {
        match file {
            Ok(file) => {
                let is_file = file.metadata().is_ok_and(|file| file.is_file());
                Ok(Self {
                    file,
                    place,
                    is_file,
                    must_truncate: false,
                    unused: None,
                    draft: None,
                    closed: false,
                    failure: None,
                })
            }
            Err(source) => Err(Failure::Output { place, source }),
        }
    }

    pub fn palette(&self) -> Palette {
        Palette::of(&self.file)
    }

    pub fn is_terminal(&self) -> bool {
        self.file.is_terminal()
    }

    pub fn is_file(&self) -> bool {
        self.is_file
    }

    /// Whether the reader of a pipe has gone.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Once a write has failed, text goes to standard error, so that no result is lost.
    pub fn write(&mut self, text: &str) {
        if !self.closed && self.failure.is_none() {
            match self.write_to_file(text.as_bytes()) {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => self.closed = true,
                result => self.failure = result.err(),
            }
        }
        if self.failure.is_some() {
            let _ = io::stderr().write_all(text.as_bytes());
        }
    }

    /// The same for a caller that has blocked its signals. False if the reader has stalled after an
    /// interrupt. Nothing more is written then.
    pub fn write_unless_stalled(&mut self, mut text: &str, interrupts: &Interrupts) -> bool {
        if self.is_file {
            self.write(text);
            return true;
        }
        while !text.is_empty() && !self.closed {
            if !interrupts.await_room(&self.file) {
                self.closed = true;
                return false;
            }
            // This much fits without waiting. Whole lines keep it from mingling with another writer's.
            let fitting = &text.as_bytes()[..text.len().min(libc::PIPE_BUF)];
            let by_line = fitting.iter().rposition(|&byte| byte == b'\n').map(|end| end + 1);
            let end = by_line.or_else(|| (0..=fitting.len()).rfind(|&end| text.is_char_boundary(end)));
            let piece;
            (piece, text) = text.split_at(end.unwrap_or(text.len()));
            self.write(piece);
        }
        true
    }

    /// Fails if any write did.
    pub fn finish(mut self) -> Result<()> {
        if let Some(draft) = self.draft.take().filter(|_| !self.must_truncate && self.failure.is_none()) {
            self.failure = draft.publish(&self.file).err();
        }
        self.failure
            .take()
            .map_or(Ok(()), |source| Err(Failure::Output { place: self.place.clone(), source }))
    }

    /// Ends output that went through [`Write`]. A reader that has gone is no failure.
    pub fn finish_after(mut self, written: io::Result<()>) -> Result<()> {
        self.failure = written.err().filter(|error| error.kind() != ErrorKind::BrokenPipe);
        self.finish()
    }

    fn write_to_file(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.unused = None;
        if std::mem::take(&mut self.must_truncate) {
            // An older result goes only once the new one has been seen to fit.
            if (&self.file).seek(SeekFrom::End(0))? > 0 {
                write_whole(&self.file, bytes)?;
                self.file.set_len(0)?;
                (&self.file).rewind()?;
            }
        }
        write_whole(&self.file, bytes)
    }
}

/// As `/dev/fd/5` is after `5>>log`. Opened anew, the file would forget that.
fn is_descriptor_that_appends(path: &Path) -> bool {
    let number = ["/dev/fd", "/proc/self/fd"].iter().find_map(|folder| path.strip_prefix(folder).ok());
    let copy = number.and_then(|number| pmuon::copy_descriptor(number.to_str()?.parse().ok()?).ok());
    copy.is_some_and(|copy| fcntl_getfl(copy).is_ok_and(|flags| flags.contains(OFlags::APPEND)))
}

/// A failure leaves no torn line at the end of a file.
fn write_whole(mut file: &File, bytes: &[u8]) -> io::Result<()> {
    let mut rest = bytes;
    write_rest(file, &mut rest).inspect_err(|_| {
        // Unless another writer has added to it.
        let end =
            file.stream_position().ok().filter(|&end| file.metadata().is_ok_and(|file| file.len() == end));
        if let Some(start) = end.and_then(|end| end.checked_sub((bytes.len() - rest.len()) as u64)) {
            let _ = file.set_len(start).and_then(|()| file.seek(SeekFrom::Start(start)));
        }
    })
}

pub fn write_patiently(file: &File, mut bytes: &[u8]) -> io::Result<()> {
    write_rest(file, &mut bytes)
}

fn write_rest(mut file: &File, rest: &mut &[u8]) -> io::Result<()> {
    while !rest.is_empty() {
        match file.write(rest) {
            Ok(written) => *rest = &rest[written..],
            // A workload that shares the pipe may have made it non-blocking.
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                let _ = poll(&mut [PollFd::new(&file, PollFlags::OUT)], None);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// For results that can be made again, and are too large to divert to standard error.
impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_to_file(bytes).map(|()| bytes.len())
    }

    /// An empty result replaces a file's content too.
    fn flush(&mut self) -> io::Result<()> {
        self.write_to_file(&[])
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        // Another run may be appending to the same new file.
        if let Some(path) = self.unused.as_ref().filter(|_| self.must_truncate) {
            let _ = fs::remove_file(path);
        }
    }
}

/// The file that `-o` names in this process, which may be one rank of many.
pub fn own_path(pattern: &Path) -> Result<PathBuf> {
    pmuon::rank::output_path(pattern)
        .map_err(|source| Failure::Output { place: format!("`{}`", pattern.display()), source })
}

/// Whether `file` is ready for `what` within `time`, or has failed.
pub fn is_ready(file: &impl AsFd, what: PollFlags, time: Duration) -> bool {
    poll(&mut [PollFd::new(file, what)], time.try_into().ok().as_ref()) != Ok(0)
}

pub fn are_one_file(one: &File, other: &File) -> bool {
    let identity = |file: &File| file.metadata().map(|file| (file.dev(), file.ino())).ok();
    identity(one) == identity(other)
}

pub fn is_same_file(path: &Path, open: BorrowedFd<'_>) -> bool {
    let identity = |file: fs::Metadata| (file.dev(), file.ino());
    let open = || open.try_clone_to_owned().and_then(|copy| File::from(copy).metadata()).map(identity).ok();
    path.metadata().is_ok_and(|named| Some(identity(named)) == open())
}
