//! Receives signals through a descriptor. Dispositions stay as they were, for children to inherit.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr;
use std::sync::OnceLock;

use rustix::io::Result;

/// The mask from before the first block.
static ORIGINAL_MASK: OnceLock<libc::sigset_t> = OnceLock::new();

#[derive(Debug)]
pub struct SignalFd(OwnedFd);

pub struct Received {
    pub number: i32,
    /// Whether the kernel sent it, as a terminal's Ctrl-C is.
    pub from_kernel: bool,
}

impl SignalFd {
    /// Blocks `signals` in this thread and in those that it starts.
    pub fn of(signals: &[i32]) -> Result<Self> {
        let original = change_mask(libc::SIG_BLOCK, signals);
        ORIGINAL_MASK.get_or_init(|| original);
        // SAFETY: the set is live, and a descriptor that comes back is ours.
        unsafe {
            match libc::signalfd(-1, &set_of(signals), libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
                ..0 => Err(super::last_errno()),
                fd => Ok(Self(OwnedFd::from_raw_fd(fd))),
            }
        }
    }

    /// Whether one of `signals` is waiting.
    pub fn has_any(&self, signals: &[i32]) -> bool {
        let mut pending = MaybeUninit::zeroed();
        // SAFETY: the set is a live local, which is valid as zeros.
        unsafe {
            libc::sigpending(pending.as_mut_ptr());
            signals.iter().copied().any(|signal| libc::sigismember(pending.as_ptr(), signal) == 1)
        }
    }

    /// Takes one waiting signal.
    pub fn take(&self) -> Option<Received> {
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.0, &mut info).ok()?;
        // SAFETY: the structure is plain numbers, and the buffer has its size.
        let info: libc::signalfd_siginfo = unsafe { ptr::read_unaligned(info.as_ptr().cast()) };
        Some(Received { number: info.ssi_signo as i32, from_kernel: info.ssi_code == libc::SI_KERNEL })
    }
}

impl AsFd for SignalFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub(super) fn set_of(signals: &[i32]) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: the set is a live local, and plain numbers.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        signals.iter().for_each(|&signal| _ = libc::sigaddset(set.as_mut_ptr(), signal));
        set.assume_init()
    }
}

/// Gives this thread's mask from before.
pub fn change_mask(how: i32, signals: &[i32]) -> libc::sigset_t {
    let mut before = set_of(&[]);
    // SAFETY: both sets are live.
    unsafe { libc::pthread_sigmask(how, &set_of(signals), &mut before) };
    before
}

/// Lets one blocked signal take effect.
pub fn obey(signal: i32) {
    // SAFETY: it only sends a signal.
    unsafe { libc::raise(signal) };
    change_mask(libc::SIG_UNBLOCK, &[signal]);
    change_mask(libc::SIG_BLOCK, &[signal]);
}

/// Gives this process `SIGINT`, to do what it would have done but for [`SignalFd::of`].
pub fn interrupt_self() {
    restore_mask();
    // SAFETY: it only sends a signal.
    unsafe { libc::raise(libc::SIGINT) };
}

/// Undoes [`SignalFd::of`]. Safe between `fork` and `exec`.
pub(super) fn restore_mask() {
    if let Some(mask) = ORIGINAL_MASK.get() {
        // SAFETY: `mask` is a set that libc filled.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, mask, ptr::null_mut()) };
    }
}

/// Gives [`restore_mask`] something to go back to, if nothing has been blocked yet.
pub(super) fn remember_mask() {
    ORIGINAL_MASK.get_or_init(|| change_mask(libc::SIG_BLOCK, &[]));
}

/// The handler of `signal`, `SIG_DFL` or `SIG_IGN`.
pub fn disposition(signal: i32) -> libc::sighandler_t {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: it changes nothing, and the structure is live and valid as zeros.
    unsafe {
        libc::sigaction(signal, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction
    }
}
