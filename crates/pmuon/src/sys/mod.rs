//! System calls and special instructions behind safe interfaces. All unsafe code is here.
#![allow(unsafe_code)]

pub mod bare_exec;
pub mod blocked;
pub mod children;
pub mod clock;
pub mod event;
pub mod file_map;
pub mod handler;
pub mod hooks;
pub mod known_work;
pub mod launch;
pub mod mapping;
pub mod process;
#[cfg(feature = "step")]
pub mod ptrace;
pub mod registers;
pub mod ring;
pub mod sampling;
pub mod signals;
#[cfg(feature = "step")]
pub mod tracer;

use rustix::io::Errno;

/// The error that the last libc call left.
fn last_errno() -> Errno {
    Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO)
}
