//! Finds the very file that a process mapped.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use pmuon::record::Mmap;
use pmuon::sample::Clock;

use crate::regular::open_regular;
use crate::symbols::Image;

/// What tells a file from any other.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Identity {
    BuildId(Vec<u8>),
    /// A file without a build id may be rewritten under the same inode.
    File {
        device: u64,
        inode: u64,
        changed: (i64, i64),
    },
}

/// Where a mapped file may be found.
pub struct Trail {
    pub path: PathBuf,
    pid: u32,
    addresses: Range<u64>,
}

impl Identity {
    fn of_file(file: &fs::Metadata) -> Self {
        Self::File { device: file.dev(), inode: file.ino(), changed: (file.mtime(), file.mtime_nsec()) }
    }

    pub fn fits(&self, file: &File) -> bool {
        match self {
            Self::BuildId(id) => build_id_of(file).as_ref() == Some(id),
            Self::File { .. } => file.metadata().is_ok_and(|file| Self::of_file(&file) == *self),
        }
    }
}

impl Trail {
    pub fn of(mapping: &Mmap<'_>) -> Self {
        Self {
            path: OsStr::from_bytes(mapping.path).into(),
            pid: mapping.thread.pid,
            addresses: mapping.start..mapping.start.saturating_add(mapping.length),
        }
    }

    /// That of the file with this `inode`, unless it has been written since its mapping at `time`.
    pub fn identity(&self, inode: u64, time: Option<u64>) -> Option<Identity> {
        // On overlayfs and btrfs the kernel names another device than `stat` does.
        let mut files = self.ways().filter_map(|path| fs::metadata(path).ok());
        let file = files.find(|file| file.ino() == inode && !is_written_since(file, time))?;
        Some(Identity::of_file(&file))
    }

    /// It fails only for lack of descriptors.
    pub fn open(&self, identity: &Identity) -> io::Result<Option<File>> {
        for path in self.ways() {
            match open_regular(&path) {
                Ok(file) if identity.fits(&file) => return Ok(Some(file)),
                Err(error) if super::is_out_of_descriptors(&error) => return Err(error),
                _ => {}
            }
        }
        Ok(None)
    }

    /// The later ones reach into a container, and to a file that is deleted but still running.
    fn ways(&self) -> impl Iterator<Item = PathBuf> {
        let in_proc = std::iter::once_with(|| {
            let (process, Range { start, end }) = (format!("/proc/{}", self.pid), &self.addresses);
            let process = Path::new(&process);
            let mut in_its_root = process.join("root").into_os_string();
            in_its_root.push(&self.path);
            [in_its_root.into(), process.join("exe"), process.join(format!("map_files/{start:x}-{end:x}"))]
        });
        std::iter::once(self.path.clone()).chain(in_proc.flatten())
    }
}

pub fn build_id_of(file: &File) -> Option<Vec<u8>> {
    // Linkers put it straight after the program headers.
    let mut start = vec![0; 2048];
    let length = file.read_at(&mut start, 0).ok()?;
    start.truncate(length);
    let id_in = |image: Image| image.build_id().map(<[u8]>::to_vec);
    id_in(start.into()).or_else(|| id_in(Image::excerpt(file.try_clone().ok()?, false).ok()?))
}

/// Whether a file was rewritten between its mapping at `time` and our look at it.
fn is_written_since(file: &fs::Metadata, time: Option<u64>) -> bool {
    /// A record that seems older is made up, or on another time namespace's clock.
    const OLDEST: Duration = Duration::from_secs(10);
    let mapped_at = || {
        let age = Duration::from_nanos(Clock::Monotonic.now()?.checked_sub(time.filter(|&time| time != 0)?)?);
        UNIX_EPOCH.elapsed().ok()?.checked_sub(age).filter(|_| age < OLDEST)
    };
    // Deleting it changes only one date, and the other may be set to anything.
    let written = (file.mtime(), file.mtime_nsec()).min((file.ctime(), file.ctime_nsec()));
    mapped_at().is_some_and(|date| written > (date.as_secs() as i64, date.subsec_nanos().into()))
}
