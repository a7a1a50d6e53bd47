//! Blocks and sends signals.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr;

use pmuon::SignalsBlocked;

use super::buffer::pair;
use super::task::this_thread;

/// It brings a thread into the library at its own overflow. By default it does nothing, so a stray one is harmless.
pub const PRIVATE: i32 = libc::SIGURG;

thread_local! {
    static CALLER_BLOCKS_PRIVATE: Cell<bool> = const { Cell::new(false) };
}

/// For a thread that comes into the library.
pub fn block() -> SignalsBlocked {
    let blocked = SignalsBlocked::all();
    CALLER_BLOCKS_PRIVATE.set(blocked.was_blocked(PRIVATE));
    blocked
}

/// Whether the thread had blocked [`PRIVATE`] before it came into the library.
pub fn caller_blocks_private() -> bool {
    CALLER_BLOCKS_PRIVATE.get()
}

/// Whether `tid` is a thread of this process. Unless `signal` is 0, it then gets that.
pub fn send_to_own_thread(tid: u32, signal: i32) -> bool {
    // SAFETY: it takes plain numbers.
    unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), tid, signal) == 0 }
}

/// Sends `signal` to the process that has thread `tid`. Gives the `errno` of a failure.
pub fn send(tid: u32, signal: i32) -> Result<(), i32> {
    // SAFETY: it takes plain numbers, and `errno` is this thread's own.
    unsafe { if libc::kill(tid as i32, signal) == 0 { Ok(()) } else { Err(*libc::__errno_location()) } }
}

/// Sends `listener` a `SIGPROF` with perfmon 1.x's `pfm_siginfo`. Linux lets a thread give it the code
/// `PROF_OVFL` only when it sends to itself.
pub fn send_profiling(listener: u32, overflowed: u32, pmds: u64) {
    const PROF_OVFL: i32 = 1;
    let is_self = listener == this_thread();
    if is_self {
        have_handler_take_info(libc::SIGPROF);
    }
    let code = if is_self { PROF_OVFL } else { libc::SI_QUEUE };
    let mut info = [0_u64; 16];
    info[..4].copy_from_slice(&[
        pair(libc::SIGPROF as u32, 0),
        pair(code as u32, 0),
        pair(overflowed, 0),
        pmds,
    ]);
    // SAFETY: `info` has the size of a `siginfo_t`.
    unsafe {
        if is_self {
            libc::syscall(libc::SYS_rt_tgsigqueueinfo, libc::getpid(), listener, libc::SIGPROF, &info)
        } else {
            libc::syscall(libc::SYS_rt_sigqueueinfo, listener, libc::SIGPROF, &info)
        }
    };
}

/// ia64 gave every handler its `siginfo_t`, so programs do not ask for it.
fn have_handler_take_info(signal: i32) {
    // SAFETY: zero is valid for every field. A handler that takes fewer arguments ignores the others.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        if action.sa_flags & libc::SA_SIGINFO == 0
            && ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction)
        {
            action.sa_flags |= libc::SA_SIGINFO;
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
}
