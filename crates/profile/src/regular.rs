//! Opens a path that a recording or a binary names, and that nothing vouches for.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags, SeekFrom, fstatfs, open, seek};
use rustix::io::Errno;

/// Holes cost their maker nothing, and their reader time and memory.
const MOST_IN_HOLES: u64 = 256 << 20;

/// File systems whose regular files are the kernel's controls, or a device's memory.
const CONTROLS: [u32; 9] = [
    0x9fa0,      // proc
    0x6265_6572, // sysfs
    0x6462_6720, // debugfs
    0x7472_6163, // tracefs
    0x7363_6673, // securityfs
    0x6265_6570, // configfs
    0xde5e_81e4, // efivarfs
    0x0027_e0eb, // cgroup
    0x6367_7270, // cgroup2
];

/// Opening a FIFO would block, and opening a device or one of the kernel's files can have effects.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    let place = File::from(open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?);
    check_kind(&place)?;
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    // This opens the very file that was checked, whatever its path has come to mean.
    let file = match open(format!("/proc/self/fd/{}", place.as_raw_fd()), flags, Mode::empty()) {
        // A chroot may have no /proc.
        Err(Errno::NOENT) => {
            let file = File::from(open(path, flags, Mode::empty())?);
            check_kind(&file).map(|()| file)?
        }
        opened => File::from(opened?),
    };
    check_holes(&file)?;
    Ok(file)
}

fn check_kind(file: &File) -> io::Result<()> {
    match file.metadata()?.is_file() && !CONTROLS.contains(&(fstatfs(file)?.f_type as u32)) {
        true => Ok(()),
        false => Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file")),
    }
}

fn check_holes(file: &File) -> io::Result<()> {
    let metadata = file.metadata()?;
    let size = metadata.len();
    // A file system that compresses has few blocks too, so they only rule holes out.
    if size.saturating_sub(metadata.blocks().saturating_mul(512)) <= MOST_IN_HOLES {
        return Ok(());
    }
    let (mut in_holes, mut data) = (0, 0);
    while let Ok(hole) = seek(file, SeekFrom::Hole(data))
        && (data..size).contains(&hole)
    {
        data = seek(file, SeekFrom::Data(hole)).unwrap_or(size).max(hole + 1);
        in_holes += data - hole;
        if in_holes > MOST_IN_HOLES {
            return Err(io::Error::new(ErrorKind::InvalidData, "it is sparse, with over 256 MB of holes"));
        }
    }
    Ok(seek(file, SeekFrom::Start(0)).map(drop)?)
}
