//! A result that takes a file's place only when it is whole.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io::{self, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FallocateFlags, fallocate, fgetxattr, flistxattr, linkat};
use rustix::io::Errno;

/// Where a draft is bound. The draft has no name until then, so no kill can leave it behind.
pub struct Draft {
    path: PathBuf,
    older: Metadata,
    attributes: Attributes,
    /// Whether others know the file by another link or by a descriptor, and would not see a new one.
    is_shared: bool,
}

impl Draft {
    /// An empty file beside `older`, which was opened as `path`, unless its directory takes none.
    pub fn beside(path: &Path, older: &File) -> Option<(Self, File)> {
        let is_descriptor = path.parent()?.canonicalize().is_ok_and(|parent| parent.starts_with("/proc"));
        let (path, attributes, older) =
            (path.canonicalize().ok()?, attributes_of(older), older.metadata().ok()?);
        path.metadata().ok().filter(|named| (named.dev(), named.ino()) == (older.dev(), older.ino()))?;
        let file = tempfile::tempfile_in(path.parent()?).ok()?;
        Some((Self { path, is_shared: is_descriptor || older.nlink() > 1, older, attributes }, file))
    }

    pub fn publish(self, mut file: &File) -> io::Result<()> {
        if !self.is_shared && self.rename(file).is_ok() {
            return Ok(());
        }
        // The place is a mount point or another user's, or has an ACL, or the file system cannot name a draft.
        let mut place = File::options().write(true).create(true).truncate(false).open(&self.path)?;
        let (length, older_length) = (file.metadata()?.len(), place.metadata()?.len());
        // The older result goes only once the new one is known to fit.
        if let Err(errno @ (Errno::NOSPC | Errno::DQUOT)) =
            fallocate(&place, FallocateFlags::KEEP_SIZE, 0, length)
        {
            // This gives back any room that was taken.
            place.set_len(older_length)?;
            return Err(errno.into());
        }
        file.rewind()?;
        io::copy(&mut file, &mut place)?;
        place.set_len(length)
    }

    fn rename(&self, file: &File) -> io::Result<()> {
        fchown(file, Some(self.older.uid()), Some(self.older.gid()))?;
        file.set_permissions(self.older.permissions())?;
        // Without its ACL, the same mode would let in the whole group.
        if attributes_of(file) != self.attributes {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let descriptor = format!("/proc/self/fd/{}", file.as_raw_fd());
        let link = |name: &Path| Ok(linkat(CWD, &descriptor, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
        link(&self.path).or_else(|_: io::Error| {
            let directory = self.path.parent().expect("a file has a directory");
            let named = tempfile::Builder::new().make_in(directory, link)?.into_temp_path();
            fs::rename(&named, &self.path)
        })
    }
}

/// Extended attributes by name, an ACL among them.
type Attributes = BTreeMap<Vec<u8>, Vec<u8>>;

fn attributes_of(file: &File) -> Attributes {
    const KERNELS_LIMIT: usize = 64 << 10;
    let fetch = |get: &dyn Fn(&mut [u8]) -> rustix::io::Result<usize>| {
        let mut bytes = vec![0; KERNELS_LIMIT];
        let length = get(&mut bytes).unwrap_or(0);
        bytes.truncate(length);
        bytes
    };
    let names = fetch(&|bytes| flistxattr(file, bytes));
    let names = names.split(|&byte| byte == 0).filter(|name| !name.is_empty());
    names.map(|name| (name.to_vec(), fetch(&|bytes| fgetxattr(file, name, bytes)))).collect()
}
