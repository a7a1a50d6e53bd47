//! This process's descriptors, and the kernel's accounts of it.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::OnceLock;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Resource, Rlimit, setrlimit};

/// The limit from before it was raised.
static ORIGINAL_DESCRIPTOR_LIMIT: OnceLock<Rlimit> = OnceLock::new();

/// The parts of `struct rusage` that pmuon uses.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub user: Duration,
    pub system: Duration,
    pub switches: u64,
    pub peak_bytes: u64,
}

impl Usage {
    pub fn of_this_thread() -> Self {
        Self::of(libc::RUSAGE_THREAD)
    }

    pub fn of_this_process() -> Self {
        Self::of(libc::RUSAGE_SELF)
    }

    /// Whether the accounts can be read, which a seccomp filter may prevent.
    pub fn is_available() -> bool {
        // SAFETY: the structure is live.
        unsafe { libc::getrusage(libc::RUSAGE_THREAD, MaybeUninit::uninit().as_mut_ptr()) == 0 }
    }

    fn of(who: i32) -> Self {
        let mut usage = MaybeUninit::zeroed();
        // SAFETY: the structure is live and all plain numbers, and `who` is valid.
        Self::from(unsafe {
            libc::getrusage(who, usage.as_mut_ptr());
            usage.assume_init()
        })
    }
}

impl From<libc::rusage> for Usage {
    fn from(usage: libc::rusage) -> Self {
        let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        Self {
            user: duration(usage.ru_utime),
            system: duration(usage.ru_stime),
            switches: (usage.ru_nvcsw + usage.ru_nivcsw) as u64,
            peak_bytes: usage.ru_maxrss as u64 * 1024,
        }
    }
}

/// `None` if a seccomp filter hides them, which rustix takes to be impossible.
pub fn descriptor_limits() -> Option<Rlimit> {
    let mut limits = libc::rlimit64 { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the structure is live.
    let is_known = unsafe { libc::getrlimit64(libc::RLIMIT_NOFILE, &mut limits) } == 0;
    is_known.then_some(Rlimit { current: Some(limits.rlim_cur), maximum: Some(limits.rlim_max) })
}

/// Raises this process's limit on open descriptors as far as it may. Counting many threads or CPUs
/// needs a descriptor for each event on each. Commands started through pmuon keep the old limit.
pub fn raise_descriptor_limit() {
    let Some(original) = descriptor_limits() else { return };
    let raised = Rlimit { current: original.maximum, ..original };
    // If this fails, the error for running out of descriptors still explains.
    if raised != original && setrlimit(Resource::Nofile, raised).is_ok() {
        ORIGINAL_DESCRIPTOR_LIMIT.get_or_init(|| original);
    }
}

/// Undoes that, between `fork` and `exec`.
pub(super) fn restore_descriptor_limit() {
    let _ = ORIGINAL_DESCRIPTOR_LIMIT.get().map(|limit| setrlimit(Resource::Nofile, *limit));
}

/// Whether the `N` highest descriptors that this process may have are free. It is far cheaper than opening any.
pub fn highest_are_free<const N: usize>() -> bool {
    let limit = descriptor_limits().and_then(|limits| RawFd::try_from(limits.current?).ok());
    let Some(first) = limit.map(|limit| limit - N as RawFd).filter(|&first| first >= 0) else { return false };
    // SAFETY: `poll` takes any number, and asks nothing of a file that has it.
    let numbered = |index: usize| unsafe { BorrowedFd::borrow_raw(first + index as RawFd) };
    let mut polled: [_; N] =
        std::array::from_fn(|index| PollFd::from_borrowed_fd(numbered(index), PollFlags::empty()));
    poll(&mut polled, Some(&Timespec::default())).is_ok()
        && polled.iter().all(|it| it.revents() == PollFlags::NVAL)
}

/// A copy of the descriptor with this number, such as one that a command line names.
pub fn copy_descriptor(number: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the kernel checks the number, and the copy is ours alone.
    match unsafe { libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3) } {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: as above.
        copy => Ok(unsafe { OwnedFd::from_raw_fd(copy) }),
    }
}

/// Forks a child that holds the descriptors in `held`, and no others, for `time`.
pub fn hold_in_child(mut held: Vec<RawFd>, time: Duration) {
    held.sort_unstable();
    // SAFETY: the child makes only system calls, and never returns to use what it has closed.
    unsafe {
        if libc::fork() != 0 {
            return;
        }
        let_go_of_all_but(&held);
        std::thread::sleep(time);
        libc::_exit(0);
    }
}

/// Closes every descriptor that is not in the sorted list `held`, and leaves the working directory.
///
/// # Safety
///
/// The owners of the other descriptors must never run again, as in the child of a `fork`.
pub(super) unsafe fn let_go_of_all_but(held: &[RawFd]) {
    let limit = descriptor_limits().and_then(|limits| limits.current).map_or(1 << 20, |limit| limit as RawFd);
    // SAFETY: the caller vouches for the descriptors, and the path is a C string.
    unsafe {
        let mut first = 0;
        for &kept in held.iter().chain([&limit]) {
            if first < kept && libc::syscall(libc::SYS_close_range, first, kept - 1, 0) != 0 {
                (first..kept).for_each(|fd| _ = libc::close(fd));
            }
            first = kept.saturating_add(1);
        }
        // Holding the working directory would keep its file system from being unmounted.
        libc::chdir(c"/".as_ptr());
    }
}

/// A group whose leader is outside our PID namespace has the id 0, which rustix cannot return.
pub fn is_in_our_group(pid: u32) -> bool {
    // SAFETY: both calls only return a number.
    unsafe { libc::getpgid(pid as libc::pid_t) == libc::getpgrp() }
}
