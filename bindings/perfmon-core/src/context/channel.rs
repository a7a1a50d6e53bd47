//! A context's descriptor, and the way by which news reaches the program.
//!
//! The descriptor is one end of a socket pair. That gives `read`, `poll` and `O_ASYNC` their usual meaning,
//! and the other end sees the last `close`.
#![allow(unsafe_code)]

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, recv, send, socketpair};

use super::buffer::pair;
use super::failure::Result;
use super::signals;
use super::table::Key;

const OVERFLOW: u32 = 1;
const END: u32 = 2;

/// How a program hears of an overflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    /// By a message on the descriptor.
    Message,
    /// By the descriptor's `SIGIO` alone.
    SignalOnly,
    /// By `SIGPROF` to this thread, as in perfmon 1.x.
    Profiling(u32),
    /// Not at all.
    Never,
}

/// The library's end.
#[derive(Debug)]
pub struct Channel {
    socket: OwnedFd,
    pub(super) notice: Notice,
    /// The program's end, by the number under which it last came.
    pub(super) descriptor: RawFd,
    key: Key,
    /// The program's end, if the program has no descriptors to close.
    pub(super) kept: Option<OwnedFd>,
}

impl Channel {
    /// Also gives the program's end.
    pub fn new(notice: Notice) -> Result<(Self, OwnedFd)> {
        let (socket, theirs) =
            socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        let descriptor = theirs.as_raw_fd();
        Ok((Self { socket, notice, descriptor, key: Key::of_descriptor(descriptor)?, kept: None }, theirs))
    }

    /// One whose other end stays open until [`Entry::destroy`](super::Entry::destroy).
    pub fn without_descriptor(notice: Notice) -> Result<Self> {
        Self::new(notice).map(|(channel, theirs)| Self { kept: Some(theirs), ..channel })
    }

    /// By which the descriptor finds its context.
    pub fn key(&self) -> Key {
        self.key
    }

    pub(super) fn is_closed(&self) -> bool {
        let mut polled = [PollFd::new(&self.socket, PollFlags::empty())];
        poll(&mut polled, Some(&Timespec::default())).is_ok() && !polled[0].revents().is_empty()
    }

    /// Whether the program has closed its end, of which a child that has just been born still has a copy.
    pub(super) fn is_open_only_elsewhere(&self) -> bool {
        let is_ours = |number| Key::of_descriptor(number) == Ok(self.key);
        !is_ours(self.descriptor)
            && std::fs::read_dir("/proc/thread-self/fd").is_ok_and(|open| {
                !open.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).any(is_ours)
            })
    }

    /// Tells of an overflow of the registers in `pmds`, on thread `tid`.
    pub(super) fn tell_overflow(&self, pmds: u64, tid: u32) {
        match self.notice {
            Notice::Message => self.send(OVERFLOW, pmds),
            // Only the socket knows its owner and signal for sure, so it gets a message for a moment.
            Notice::SignalOnly => {
                self.send(OVERFLOW, pmds);
                self.empty();
            }
            Notice::Profiling(listener) => signals::send_profiling(listener, tid, pmds),
            Notice::Never => {}
        }
    }

    pub(super) fn tell_end(&self) {
        if self.kept.is_none() {
            self.send(END, 0);
        }
    }

    /// Takes back the messages that have not been read.
    pub(super) fn empty(&self) {
        if Key::of_descriptor(self.descriptor) == Ok(self.key) {
            // SAFETY: it has just been seen to be open, and to be this context's.
            let theirs = unsafe { BorrowedFd::borrow_raw(self.descriptor) };
            while matches!(recv(theirs, &mut [0; 1], RecvFlags::DONTWAIT), Ok((1.., _))) {}
        }
    }

    /// In the child of a `fork`, whose copy of the descriptor would keep the parent's context from closing.
    /// Its number stays taken, for the child to close.
    pub(super) fn disown(&self) {
        if Key::of_descriptor(self.descriptor) == Ok(self.key)
            && let Ok(nothing) = rustix::fs::open(c"/dev/null", OFlags::CLOEXEC, Mode::empty())
        {
            // SAFETY: it takes plain numbers, and the child has no other thread to use them.
            unsafe { libc::dup3(nothing.as_raw_fd(), self.descriptor, libc::O_CLOEXEC) };
        }
    }

    /// A full queue drops the message.
    fn send(&self, kind: u32, pmds: u64) {
        let words = [pair(kind, self.descriptor as u32), pmds, 0, 0, 0, 0, 0].map(u64::to_ne_bytes);
        let _ = send(&self.socket, words.as_flattened(), SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
