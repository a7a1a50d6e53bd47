//! Where a context is loaded, and how that task is doing.

use std::cell::Cell;
use std::fmt::Write;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use arrayvec::ArrayString;
use pmuon::Target;
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::signals;

/// How long a `SIGSTOP` from the kernel may take to arrive.
const LONGEST_STOP: Duration = Duration::from_millis(50);

/// What a loaded context counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// One thread, without its children.
    Thread(u32),
    /// All work on one CPU.
    Cpu(u32),
}

impl Place {
    pub(super) fn target(self) -> Target {
        match self {
            Self::Thread(tid) => Target::Thread(tid),
            Self::Cpu(cpu) => Target::Cpus([cpu].into_iter().collect()),
        }
    }
}

thread_local! {
    static THIS_THREAD: Cell<u32> = const { Cell::new(0) };
}

/// The id of the calling thread. Every context asks for it at every overflow's signal, so it is kept.
pub fn this_thread() -> u32 {
    if THIS_THREAD.get() == 0 {
        THIS_THREAD.set(rustix::thread::gettid().as_raw_pid() as u32);
    }
    THIS_THREAD.get()
}

/// For a thread that may have become the child of a `fork`.
pub(super) fn forget_this_thread() {
    THIS_THREAD.set(0);
}

/// The CPU that it is on.
pub fn this_cpu() -> u32 {
    rustix::thread::sched_getcpu() as u32
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    Stopped,
    Gone,
}

/// What `/proc` says of a thread.
struct Status {
    letter: char,
    is_exiting: bool,
    threads: usize,
}

fn status(tid: u32) -> Option<Status> {
    const PF_EXITING: u32 = 4;
    let (mut path, mut text) = (ArrayString::<48>::new(), [0; 384]);
    let _ = write!(path, "/proc/{tid}/task/{tid}/stat");
    let file = rustix::fs::open(&*path, OFlags::CLOEXEC, Mode::empty()).ok()?;
    let length = rustix::io::read(file, &mut text).ok()?;
    // The fields follow the name, which may hold anything.
    let after_name = text[..length].rsplit(|&byte| byte == b')').next()?;
    let mut fields = str::from_utf8(after_name).ok()?.split_ascii_whitespace();
    Some(Status {
        letter: fields.next()?.chars().next()?,
        is_exiting: fields.nth(5)?.parse::<u32>().ok()? & PF_EXITING != 0,
        threads: fields.nth(10)?.parse().ok()?,
    })
}

/// The counters do not need a task to be stopped. So one that `/proc` does not show passes for that, and so
/// does one that is exiting, as a thread still is when it has just been joined.
pub fn state(tid: u32) -> State {
    match status(tid) {
        Some(Status { letter: 'Z' | 'X', .. }) => State::Gone,
        Some(Status { letter: 'T' | 't', .. } | Status { is_exiting: true, .. }) => State::Stopped,
        Some(_) => State::Running,
        None if signals::send(tid, 0) == Err(libc::ESRCH) => State::Gone,
        None => State::Stopped,
    }
}

/// How many threads this process has left, if its first has exited.
pub fn threads_after_the_first() -> Option<usize> {
    status(std::process::id()).filter(|first| first.letter == 'Z').map(|first| first.threads - 1)
}

/// Becomes readable when the thread exits. It takes Linux 6.9.
pub fn exit_notice(tid: u32) -> Option<OwnedFd> {
    const THREAD: PidfdFlags = PidfdFlags::from_bits_retain(libc::O_EXCL as u32);
    pidfd_open(Pid::from_raw(tid as i32)?, THREAD).ok()
}

/// Lets a task go on after the `SIGSTOP` of an overflow. The kernel sends that just after it has told us
/// of the overflow, and it must not come last.
pub fn release(tid: u32) {
    let deadline = Instant::now() + LONGEST_STOP;
    while state(tid) == State::Running && Instant::now() < deadline {
        std::thread::yield_now();
    }
    let _ = signals::send(tid, libc::SIGCONT);
}
