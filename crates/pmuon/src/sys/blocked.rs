//! Keeps signals from a thread for a while.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr;

use super::signals::{change_mask, set_of};

/// While it lives, no handler runs on this thread but for a fault, nor on any thread that it starts.
pub struct SignalsBlocked {
    before: libc::sigset_t,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl SignalsBlocked {
    /// Safe in a signal handler.
    pub fn all() -> Self {
        let mut before = set_of(&[]);
        // SAFETY: both sets are live.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &blockable_signals(), &mut before) };
        Self { before, stays_on_its_thread: PhantomData }
    }

    /// Whether the thread had blocked `signal` already.
    pub fn was_blocked(&self, signal: i32) -> bool {
        // SAFETY: the set is one that libc filled.
        unsafe { libc::sigismember(&self.before, signal) == 1 }
    }
}

impl Drop for SignalsBlocked {
    fn drop(&mut self) {
        // SAFETY: the set is one that libc filled.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.before, ptr::null_mut()) };
    }
}

/// Every signal but those of faults, which end the process unexplained if they are blocked.
pub(super) fn blockable_signals() -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: the set is a live local, which `sigfillset` initialises.
    unsafe {
        libc::sigfillset(set.as_mut_ptr());
        for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS] {
            libc::sigdelset(set.as_mut_ptr(), signal);
        }
        set.assume_init()
    }
}

/// Has `write` fail at a closed pipe or the limit on a file's size, where a signal would end the program.
pub fn with_write_errors<T>(write: impl FnOnce() -> T) -> T {
    const RAISED: [i32; 2] = [libc::SIGPIPE, libc::SIGXFSZ];
    let blocked =
        SignalsBlocked { before: change_mask(libc::SIG_BLOCK, &RAISED), stays_on_its_thread: PhantomData };
    let result = write();
    for signal in RAISED.into_iter().filter(|&signal| !blocked.was_blocked(signal)) {
        // SAFETY: the set is live, and a time of zeros is valid.
        unsafe { libc::sigtimedwait(&set_of(&[signal]), ptr::null_mut(), &std::mem::zeroed()) };
    }
    result
}
