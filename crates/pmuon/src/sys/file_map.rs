//! A file's bytes in memory, and what happens if the file shrinks under them.

use std::ffi::c_void;
use std::fs::File;
use std::ops::Deref;
use std::sync::OnceLock;
use std::{io, mem, ptr, slice};

use rustix::mm::{MapFlags, ProtFlags, mmap};

use super::mapping::Mapping;

static LAST_WORDS: OnceLock<(&str, u8)> = OnceLock::new();

/// The whole of a file that is not empty, for reading.
pub struct FileMap(Mapping);

// SAFETY: mappings belong to the process, and this one is only read.
unsafe impl Send for FileMap {}
// SAFETY: as above.
unsafe impl Sync for FileMap {}

impl FileMap {
    /// The map outlives `file`.
    pub fn new(file: &File) -> io::Result<Self> {
        let length = usize::try_from(file.metadata()?.len()).map_err(io::Error::other)?;
        // SAFETY: a new mapping, at an address of the kernel's choice.
        let start = unsafe { mmap(ptr::null_mut(), length, ProtFlags::READ, MapFlags::PRIVATE, file, 0) }?;
        Ok(Self(Mapping::new(start, length)?))
    }

    /// From now on, reading a mapped file past its end, or where its disk fails, ends the process with
    /// `message` and `status` in place of `SIGBUS`. This is for a program to choose, and not a library.
    pub fn exit_on_failure(message: &'static str, status: u8) {
        LAST_WORDS.get_or_init(|| (message, status));
        // SAFETY: zero is valid for every field, and the handler is async-signal-safe.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = on_bus_error as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO;
            libc::sigaction(libc::SIGBUS, &action, ptr::null_mut());
        }
    }
}

impl Deref for FileMap {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: it is mapped for as long as `self` lives. No mapping is safe from a writer, but linkers
        // and package managers replace files instead of rewriting them, and any bytes are valid.
        unsafe { slice::from_raw_parts(self.0.start.as_ptr().cast(), self.0.length) }
    }
}

extern "C" fn on_bus_error(signal: i32, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel gives a valid `info`, and the message is static.
    unsafe {
        if let (libc::BUS_ADRERR, Some((message, status))) = ((*info).si_code, LAST_WORDS.get()) {
            libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
            libc::_exit((*status).into());
        }
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
