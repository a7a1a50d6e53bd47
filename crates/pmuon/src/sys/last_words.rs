//! Puts off the end of a process by a signal until a hook has run. It then ends by that signal.
//!
//! The hook may allocate. So while the signal finds its thread in the allocator's library, a timer sends it
//! again. That is not sure, but the process is about to end: a crash or a deadlock costs only the hook's work,
//! and also ends it by the first signal.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::Duration;
use std::{mem, process, ptr};

use rustix::time::{ClockId, clock_gettime};

use super::hooks::unnoticed;
use super::interrupted::AllocatorCode;
use super::signals::change_mask;

/// How users, launchers and pipelines end a program.
const ENDINGS: [c_int; 5] = [libc::SIGHUP, libc::SIGINT, libc::SIGPIPE, libc::SIGTERM, libc::SIGXCPU];
const CRASHES: [c_int; 3] = [libc::SIGABRT, libc::SIGBUS, libc::SIGSEGV];
/// How soon the signal comes again, how often it may be put off so, and how long the end can take in all.
const RETRY: Duration = Duration::from_micros(200);
const MOST_DELAYS: u32 = 250;
const LONGEST_END: Duration = Duration::from_secs(5);

/// It is given the signal. If it returns false, it is called again soon.
type Hook = fn(c_int) -> bool;

static HOOK: OnceLock<(Hook, AllocatorCode)> = OnceLock::new();
/// The child of a `vfork` shares these statics, and must leave them alone.
static OWNER: AtomicU32 = AtomicU32::new(0);
static FIRST_SIGNAL: AtomicI32 = AtomicI32::new(0);
static FIRST_NANOSECOND: AtomicU64 = AtomicU64::new(u64::MAX);
static DELAYS: AtomicU32 = AtomicU32::new(0);
/// The right to set the timer, and to call the hook.
static IS_BUSY: AtomicBool = AtomicBool::new(false);
static TIMER: AtomicI32 = AtomicI32::new(-1);

/// While it lives, it handles those of the signals that the program leaves at their defaults.
pub struct LastWords(());

impl LastWords {
    /// The first `hook` serves for the life of the process.
    pub fn new(hook: Hook) -> Self {
        HOOK.get_or_init(|| (hook, AllocatorCode::find()));
        OWNER.store(process::id(), SeqCst);
        // The first process of a container is not ended by a signal that it does not handle.
        for signal in ENDINGS.into_iter().filter(|_| process::id() != 1) {
            if action_of(signal).sa_sigaction == libc::SIG_DFL {
                set_handler(signal, own_handler());
            }
        }
        Self(())
    }
}

impl Drop for LastWords {
    fn drop(&mut self) {
        for signal in ENDINGS.into_iter().filter(|&signal| action_of(signal).sa_sigaction == own_handler()) {
            set_handler(signal, libc::SIG_DFL);
        }
        if OWNER.load(SeqCst) == process::id() {
            return pending_end().into_iter().for_each(end_by);
        }
        // This is the child of a process that may have been ending.
        FIRST_SIGNAL.store(0, SeqCst);
        FIRST_NANOSECOND.store(u64::MAX, SeqCst);
        DELAYS.store(0, SeqCst);
        IS_BUSY.store(false, SeqCst);
        TIMER.store(-1, SeqCst);
    }
}

/// The signal by which this process is about to end.
pub fn pending_end() -> Option<c_int> {
    Some(FIRST_SIGNAL.load(SeqCst)).filter(|&signal| signal != 0 && OWNER.load(SeqCst) == process::id())
}

extern "C" fn handler(signal: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    let action = action_of(signal);
    // A handler that the program installed later may call the one that it found.
    if action.sa_sigaction != own_handler() {
        return;
    }
    if OWNER.load(SeqCst) != process::id() {
        return end_by(signal);
    }
    let first = FIRST_SIGNAL.compare_exchange(0, signal, SeqCst, SeqCst).err().unwrap_or(signal);
    let now = clock_gettime(ClockId::Monotonic);
    let now = now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64;
    let waited = Duration::from_nanos(now.saturating_sub(FIRST_NANOSECOND.fetch_min(now, SeqCst)));
    if CRASHES.contains(&signal) || waited >= LONGEST_END {
        return end_by(first);
    }
    // `timeout` and many launchers signal both the process and its group.
    let Some((hook, allocator)) = HOOK.get().filter(|_| !IS_BUSY.swap(true, SeqCst)) else { return };
    // SAFETY: the kernel gives it, unless the program has put this handler back by `signal`, without the flag.
    let context = (action.sa_flags & libc::SA_SIGINFO != 0).then(|| unsafe { &*context.cast() });
    let is_early = DELAYS.fetch_add(1, SeqCst) < MOST_DELAYS
        && context.is_some_and(|it| allocator.may_have_been_running(it));
    let is_over = unnoticed(|| {
        if !send_again(first, LONGEST_END) {
            return true;
        }
        if !is_early {
            CRASHES.into_iter().for_each(|crash| set_handler(crash, own_handler()));
            change_mask(libc::SIG_UNBLOCK, &[first]);
            if hook(first) {
                return true;
            }
            change_mask(libc::SIG_BLOCK, &[first]);
        }
        !send_again(first, RETRY)
    });
    if is_over { end_by(first) } else { IS_BUSY.store(false, SeqCst) }
}

fn end_by(signal: c_int) {
    set_handler(signal, libc::SIG_DFL);
    super::signals::obey(signal);
}

/// Has `signal` come at this `interval` from now on. Tells whether the timer could be set.
fn send_again(signal: c_int, interval: Duration) -> bool {
    // SAFETY: zero is valid for every field, and each pointer is null or to live memory. The kernel's own
    // calls serve, as older C libraries allocate in theirs.
    unsafe {
        let (mut event, mut time): (libc::sigevent, libc::timespec) = mem::zeroed();
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, signal);
        (time.tv_sec, time.tv_nsec) = (interval.as_secs() as _, interval.subsec_nanos() as _);
        if TIMER.load(SeqCst) < 0 {
            libc::syscall(libc::SYS_timer_create, libc::CLOCK_MONOTONIC, &event, TIMER.as_ptr());
        }
        libc::syscall(libc::SYS_timer_settime, TIMER.load(SeqCst), 0, &[time; 2], ptr::null::<u8>()) == 0
    }
}

fn own_handler() -> usize {
    // A function can have several addresses, but a static has one value.
    static HANDLER: extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void) = handler;
    *std::hint::black_box(&HANDLER) as usize
}

fn action_of(signal: c_int) -> libc::sigaction {
    // SAFETY: zero is valid for every field, and the call only fills the structure.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}

fn set_handler(signal: c_int, handler: usize) {
    // SAFETY: it is the default or `handler`, which is taken away again before its code can be unloaded.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler, libc::SA_SIGINFO | libc::SA_RESTART);
        libc::sigaction(signal, &action, ptr::null_mut());
    }
}
