//! Puts off the end of a process by a signal until a hook has run. It then ends by that signal.
//!
//! The hook may allocate, though it can have interrupted the allocator. The process is about to end, so a
//! crash or a deadlock there costs only the hook's work: both also end it by the first signal.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64, Ordering::SeqCst};
use std::{mem, process, ptr};

use rustix::time::{ClockId, clock_gettime};

use super::signals::change_mask;

/// How users, launchers and pipelines end a program.
const ENDINGS: [c_int; 5] = [libc::SIGHUP, libc::SIGINT, libc::SIGPIPE, libc::SIGTERM, libc::SIGXCPU];
const CRASHES: [c_int; 3] = [libc::SIGABRT, libc::SIGBUS, libc::SIGSEGV];
const MOST_SECONDS: u8 = 5;

/// It is given the signal. If it returns false, the end waits for the [`LastWords`] to be dropped.
type Hook = fn(c_int) -> bool;

static HOOK: OnceLock<Hook> = OnceLock::new();
/// The child of a `vfork` shares these statics, and must leave them alone.
static OWNER: AtomicU32 = AtomicU32::new(0);
static FIRST_SIGNAL: AtomicI32 = AtomicI32::new(0);
static DEADLINE: AtomicU64 = AtomicU64::new(u64::MAX);

/// While it lives, it handles those of the signals that the program leaves at their defaults.
pub struct LastWords(());

impl LastWords {
    /// The first `hook` serves for the life of the process.
    pub fn new(hook: Hook) -> Self {
        HOOK.get_or_init(|| hook);
        OWNER.store(process::id(), SeqCst);
        // The first process of a container is not ended by a signal that it does not handle.
        for signal in ENDINGS.into_iter().filter(|_| process::id() != 1) {
            if handler_of(signal) == libc::SIG_DFL {
                set_handler(signal, own_handler());
            }
        }
        Self(())
    }
}

impl Drop for LastWords {
    fn drop(&mut self) {
        for signal in ENDINGS.into_iter().filter(|&signal| handler_of(signal) == own_handler()) {
            set_handler(signal, libc::SIG_DFL);
        }
        if let Some(signal) = pending_end() {
            end_by(signal);
        }
        FIRST_SIGNAL.store(0, SeqCst);
    }
}

/// The signal by which this process is about to end.
pub fn pending_end() -> Option<c_int> {
    Some(FIRST_SIGNAL.load(SeqCst)).filter(|&signal| signal != 0 && OWNER.load(SeqCst) == process::id())
}

extern "C" fn handler(signal: c_int) {
    // A handler that the program installed later may call the one that it found.
    if handler_of(signal) != own_handler() {
        return;
    }
    if OWNER.load(SeqCst) != process::id() {
        return end_by(signal);
    }
    let now = clock_gettime(ClockId::Monotonic).tv_sec as u64;
    match FIRST_SIGNAL.compare_exchange(0, signal, SeqCst, SeqCst) {
        Ok(_) => {
            DEADLINE.store(now + u64::from(MOST_SECONDS), SeqCst);
            CRASHES.into_iter().for_each(|crash| set_handler(crash, own_handler()));
            change_mask(libc::SIG_UNBLOCK, &[signal]);
            if !send_again_later(signal) || HOOK.get().is_none_or(|hook| hook(signal)) {
                end_by(signal);
            }
        }
        Err(first) if CRASHES.contains(&signal) || now >= DEADLINE.load(SeqCst) => end_by(first),
        // `timeout` and many launchers signal both the process and its group.
        Err(_) => {}
    }
}

fn end_by(signal: c_int) {
    set_handler(signal, libc::SIG_DFL);
    super::signals::obey(signal);
}

/// Whether the timer could be set.
fn send_again_later(signal: c_int) -> bool {
    // SAFETY: zero is valid for every field, and each pointer is null or to a live local. The kernel's own
    // calls serve, as older C libraries allocate in theirs.
    unsafe {
        let (mut event, mut time): (libc::sigevent, libc::itimerspec) = mem::zeroed();
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, signal);
        time.it_value.tv_sec = MOST_SECONDS.into();
        let mut timer: c_int = 0;
        libc::syscall(libc::SYS_timer_create, libc::CLOCK_MONOTONIC, &event, &mut timer) == 0
            && libc::syscall(libc::SYS_timer_settime, timer, 0, &time, ptr::null::<u8>()) == 0
    }
}

fn own_handler() -> usize {
    // A function can have several addresses, but a static has one value.
    static HANDLER: extern "C" fn(c_int) = handler;
    *std::hint::black_box(&HANDLER) as usize
}

fn handler_of(signal: c_int) -> usize {
    // SAFETY: zero is valid for every field, and the call only fills the structure.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction
    }
}

fn set_handler(signal: c_int, handler: usize) {
    // SAFETY: it is the default or `handler`, which is taken away again before its code can be unloaded.
    unsafe { libc::signal(signal, handler) };
}
