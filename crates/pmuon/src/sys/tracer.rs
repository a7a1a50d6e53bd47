//! The process that traces threads, and the requests that only it makes of an event.

use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::time::Duration;
use std::{ptr, slice};

use perf_event_open_sys::bindings as abi;
use rustix::io::Result;
use rustix::ioctl::{Opcode, Setter, ioctl};
use rustix::process::{
    PTracer, Pid, Signal, getpid, getppid, set_parent_process_death_signal, set_ptracer, setsid,
};

use super::event::{Attr, EventFd};
use super::ptrace::Tracee;

/// Forks a process that has only the descriptor `link`, runs `work` and exits. It is in a session of
/// its own, and takes no signal but a `SIGALRM` at each `tick`, which ends any wait.
///
/// The other threads are not there, so `work` may take no lock but the allocator's.
pub fn fork(link: BorrowedFd<'_>, tick: Duration, work: impl FnOnce()) -> Result<Pid> {
    extern "C" fn wake(_: i32) {}
    let tick = libc::timeval { tv_sec: 0, tv_usec: tick.subsec_micros() as _ };
    // SAFETY: the C library keeps its allocator usable in the child, which never returns to use what
    // it has closed. All pointers are to live locals, and the structures are plain numbers.
    unsafe {
        match libc::fork() {
            ..0 => return Err(super::last_errno()),
            0 => {}
            pid => return Ok(Pid::from_raw_unchecked(pid)),
        }
        let mut action: libc::sigaction = MaybeUninit::zeroed().assume_init();
        libc::sigaction(libc::SIGCHLD, &action, ptr::null_mut());
        action.sa_sigaction = wake as extern "C" fn(i32) as usize;
        libc::sigaction(libc::SIGALRM, &action, ptr::null_mut());
        libc::sigfillset(&mut action.sa_mask);
        libc::sigdelset(&mut action.sa_mask, libc::SIGALRM);
        libc::sigprocmask(libc::SIG_SETMASK, &action.sa_mask, ptr::null_mut());
        let _ = setsid();
        super::process::let_go_of_all_but(&[link.as_raw_fd()]);
        let timer = libc::itimerval { it_interval: tick, it_value: tick };
        libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL, &raw const timer, 0_usize);
        libc::_exit(catch_unwind(AssertUnwindSafe(work)).is_err().into())
    }
}

/// In such a process, waits for word that a thread has stopped or ended. Of those that did so since
/// the last call, it names only the first. It fails with `AGAIN` after `patience`, and `INTR` at a tick.
pub fn await_news(patience: Duration) -> Result<Tracee> {
    let patience = libc::timespec { tv_sec: patience.as_secs() as _, tv_nsec: patience.subsec_nanos() as _ };
    // SAFETY: all pointers are to live locals of plain numbers, and a `SIGCHLD` has a process id.
    unsafe {
        let (mut set, mut news): (libc::sigset_t, libc::siginfo_t) = MaybeUninit::zeroed().assume_init();
        libc::sigaddset(&mut set, libc::SIGCHLD);
        match libc::sigtimedwait(&set, &mut news, &patience) {
            ..0 => Err(super::last_errno()),
            _ => Ok(Tracee(news.si_pid() as u32)),
        }
    }
}

/// Forks a process that calls `function` over and over, until it is killed or the caller dies.
pub fn fork_caller(function: extern "C" fn()) -> Result<Pid> {
    let parent = getpid();
    // SAFETY: the child makes only system calls, and never returns.
    unsafe {
        match libc::fork() {
            ..0 => return Err(super::last_errno()),
            0 => {}
            pid => return Ok(Pid::from_raw_unchecked(pid)),
        }
        if set_parent_process_death_signal(Some(Signal::KILL)).is_err() || getppid() != Some(parent) {
            libc::_exit(0);
        }
    }
    loop {
        std::hint::black_box(function)();
    }
}

/// Yama lets a process trace only its descendants, and those that name it.
pub fn admit(command: &mut Command, tracer: Pid) {
    // SAFETY: the hook makes one system call, which fails only where there is no Yama.
    unsafe { command.pre_exec(move || set_ptracer(PTracer::ProcessID(tracer)).or(Ok(()))) };
}

/// The reverse of [`attr_bytes`](super::sampling::attr_bytes).
pub fn attr_from(bytes: &[u8]) -> Attr {
    let mut attr = Attr::default();
    // SAFETY: the structure is plain numbers with no padding.
    unsafe { slice::from_raw_parts_mut((&raw mut attr).cast::<u8>(), size_of::<Attr>()) }
        .copy_from_slice(bytes);
    attr
}

impl EventFd {
    /// Moves a breakpoint, and starts it. Only the address may differ from what it was opened with.
    pub fn move_breakpoint(&self, attr: &Attr) -> Result<()> {
        let attr = Attr { size: size_of::<Attr>() as u32, ..*attr };
        // SAFETY: this request reads one structure, of the size that it gives.
        unsafe { ioctl(self, Setter::<{ abi::MODIFY_ATTRIBUTES as Opcode }, Attr>::new(attr)) }
    }
}
