//! Where a report goes. No process overwrites the file of its parent, or of one that still runs.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;

use crate::descriptor::{Kept, high_copy, move_up};
use crate::rank::{is_stream, output_path};
use crate::sys::blocked::with_write_errors;
use crate::table::printable;
use crate::{Error, Result};

pub(super) enum Output {
    /// Each with a copy, as many programs close their standard streams on the way to `exit`.
    Stderr(Option<Kept>),
    Stdout(Option<Kept>),
    /// It is opened anew for the report, as a program may close descriptors that it does not know.
    Path {
        path: PathBuf,
        _lock: Option<Kept>,
    },
}

/// `pattern`, which still means the same after the program changes its directory.
pub(super) fn anchored(pattern: PathBuf) -> PathBuf {
    let Some(here) = std::env::current_dir().ok().filter(|_| pattern != Path::new("-")) else {
        return pattern;
    };
    let pieces = Vec::from_iter(here.as_os_str().as_bytes().split(|&byte| byte == b'%'));
    Path::new(&OsString::from_vec(pieces.join(&b"%%"[..]))).join(pattern)
}

impl Output {
    /// Takes the file now, so that a bad name shows before the work, and no old report outlasts a crash.
    pub fn claim(pattern: Option<&Path>) -> Result<Self> {
        let stderr = || Self::Stderr(high_copy(io::stderr()).map(Kept::new));
        let Some(pattern) = pattern else { return Ok(stderr()) };
        let named = |pattern: &Path| output_path(pattern).map_err(|error| cannot_write(pattern, &error));
        let path = named(pattern)?;
        match path.to_str() {
            Some("-" | "/dev/stdout") => return Ok(Self::Stdout(high_copy(io::stdout()).map(Kept::new))),
            Some("/dev/stderr") => return Ok(stderr()),
            _ if is_stream(&path) && !path.is_dir() && path.exists() => {
                return Ok(Self::Path { path, _lock: None });
            }
            _ => {}
        }
        let has_pid = pattern.to_string_lossy().replace("%%", "").contains("%p");
        if (has_pid || !is_forked())
            && let Some(lock) = lock(&path)?
        {
            return Ok(Self::Path { path, _lock: Some(lock) });
        }
        let extension = pattern.extension().map(|own| [OsStr::new("%p"), own].join(OsStr::new(".")));
        let path = named(&pattern.with_extension(extension.as_deref().unwrap_or(OsStr::new("%p"))))?;
        Ok(Self::Path { _lock: lock(&path)?, path })
    }

    /// For a process that will not write here, so that the stream's reader does not wait for it.
    pub fn release_stream(&mut self) {
        if let Self::Stderr(copy) | Self::Stdout(copy) = self {
            *copy = None;
        }
    }

    /// If that fails, the text goes to standard error.
    pub fn write(&self, text: &str) -> Result<()> {
        let result = match self {
            Self::Stderr(copy) => write_to_either(io::stderr(), copy.as_ref(), text).or(Ok(())),
            Self::Stdout(copy) => write_to_either(io::stdout(), copy.as_ref(), text)
                .map_err(|error| cannot_write("-".as_ref(), &error)),
            Self::Path { path, _lock: lock } => {
                let mut options = File::options();
                let options =
                    options.write(true).create(true).truncate(lock.is_some()).append(lock.is_none());
                let written = options.open(path).and_then(|file| Ok(write_unlocked(file, text)?));
                written.map_err(|error| cannot_write(path, &error))
            }
        };
        result.inspect_err(|_| say(text))
    }
}

/// Writes to standard error, about whose failure nothing can be done.
pub(super) fn say(text: &str) {
    let _ = write_unlocked(io::stderr(), text);
}

fn write_to_either(stream: impl AsFd, copy: Option<&Kept>, text: &str) -> io::Result<()> {
    match (write_unlocked(stream, text), copy.and_then(Kept::get)) {
        (Err(Errno::BADF), Some(copy)) => Ok(write_unlocked(copy, text)?),
        (result, _) => Ok(result?),
    }
}

/// In the child of a `fork`, the lock of a standard stream may be held for good.
fn write_unlocked(stream: impl AsFd, text: &str) -> rustix::io::Result<()> {
    let mut rest = text.as_bytes();
    with_write_errors(|| {
        while !rest.is_empty() {
            match rustix::io::write(&stream, rest) {
                Ok(written) => rest = &rest[written..],
                // The program has made the stream non-blocking, and its reader is behind.
                Err(Errno::AGAIN) => drop(poll(&mut [PollFd::new(&stream, PollFlags::OUT)], None)),
                Err(Errno::INTR) => {}
                Err(errno) => return Err(errno),
            }
        }
        Ok(())
    })
}

/// Empties the file, unless another process has it. A child does not inherit this kind of lock.
fn lock(path: &Path) -> Result<Option<Kept>> {
    let failed = |error| cannot_write(path, &error);
    let file = File::options().write(true).create(true).truncate(false).open(path).map_err(failed)?;
    let mut file = OwnedFd::from(file);
    move_up(&mut file);
    let file = File::from(file);
    match fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
        Err(Errno::AGAIN | Errno::ACCESS) => Ok(None),
        // Some cluster file systems have no locks.
        _ => file.set_len(0).map(|()| Some(Kept::new(file.into()))).map_err(failed),
    }
}

/// Whether this process has called no `exec` since its `fork`, which may have come before any region.
fn is_forked() -> bool {
    const PF_FORKNOEXEC: u32 = 0x40;
    let stat = fs::read("/proc/self/stat").unwrap_or_default();
    let stat = String::from_utf8_lossy(&stat);
    let flags = stat.rsplit_once(") ").and_then(|(_, fields)| fields.split(' ').nth(6)?.parse::<u32>().ok());
    flags.is_some_and(|flags| flags & PF_FORKNOEXEC != 0)
}

fn cannot_write(path: &Path, error: &io::Error) -> Error {
    let fix = match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            "free some space, or name a file on another disk"
        }
        ErrorKind::FileTooLarge => "raise `ulimit -f`",
        ErrorKind::BrokenPipe => "have its reader wait for the report, or name a file",
        _ => "name a file that this user may write, in a folder that exists",
    };
    let path = path.to_string_lossy();
    Error::bad_setting(format!("cannot write the regions to `{}`: {error}", printable(&path)), fix)
}
