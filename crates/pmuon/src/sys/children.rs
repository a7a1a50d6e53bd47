//! The exit statuses of child processes.

use std::mem::MaybeUninit;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, PoisonError};

use rustix::io::{Result, retry_on_intr};
use rustix::process::{WaitId, WaitIdOptions, waitid};

use super::process::Usage;

/// How many [`Keeper`]s stand in the way of a program that ignores `SIGCHLD`.
static KEEPERS: AtomicUsize = AtomicUsize::new(0);
static CHANGING: Mutex<()> = Mutex::new(());

/// Has the kernel keep children's statuses, which it discards while `SIGCHLD` is ignored.
#[derive(Debug)]
pub struct Keeper(());

impl Keeper {
    /// `None` if they are kept anyway.
    pub fn new() -> Option<Self> {
        let is_needed = || disposition() == libc::SIG_IGN || KEEPERS.load(SeqCst) > 0;
        // The lock is for the few programs that need it, since a `fork` can leave it held.
        let _changing = is_needed().then(|| CHANGING.lock().unwrap_or_else(PoisonError::into_inner))?;
        is_needed().then(|| {
            KEEPERS.fetch_add(1, SeqCst);
            replace_disposition(libc::SIG_IGN, libc::SIG_DFL);
            Self(())
        })
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let _changing = CHANGING.lock().unwrap_or_else(PoisonError::into_inner);
        let is_ignored_again = KEEPERS.load(SeqCst) == 1 && replace_disposition(libc::SIG_DFL, libc::SIG_IGN);
        KEEPERS.fetch_sub(1, SeqCst);
        // The program does not expect to reap those that have exited meanwhile.
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG;
        while is_ignored_again && matches!(waitid(WaitId::All, options), Ok(Some(_))) {}
    }
}

/// Undoes the [`Keeper`]s, between `fork` and `exec`.
pub(super) fn restore_disposition() {
    if KEEPERS.load(SeqCst) > 0 {
        replace_disposition(libc::SIG_DFL, libc::SIG_IGN);
    }
}

fn disposition() -> libc::sighandler_t {
    super::signals::disposition(libc::SIGCHLD)
}

fn replace_disposition(old: libc::sighandler_t, new: libc::sighandler_t) -> bool {
    // SAFETY: neither disposition is a handler.
    disposition() == old && unsafe { libc::signal(libc::SIGCHLD, new) } == old
}

/// Waits until the child `pid` has exited.
pub fn wait(pid: u32, reap: bool) -> Result<(ExitStatus, Usage)> {
    let (mut info, mut usage) =
        (MaybeUninit::<libc::siginfo_t>::zeroed(), MaybeUninit::<libc::rusage>::zeroed());
    let (info_at, usage_at) = (ptr::from_mut(&mut info), ptr::from_mut(&mut usage));
    let options = libc::WEXITED | if reap { 0 } else { libc::WNOWAIT };
    // SAFETY: both pointers are to live structures of the right types. libc's wrapper hides the last argument.
    let call = || unsafe { libc::syscall(libc::SYS_waitid, libc::P_PID, pid, info_at, options, usage_at) };
    retry_on_intr(|| if call() == 0 { Ok(()) } else { Err(super::last_errno()) })?;
    // SAFETY: plain numbers, zeroed above. The kernel has filled in a child's status.
    let (kind, number, usage) =
        unsafe { (info.assume_init_ref().si_code, info.assume_init_ref().si_status(), usage.assume_init()) };
    let status = match kind {
        libc::CLD_EXITED => number << 8,
        libc::CLD_DUMPED => number | 0x80,
        _ => number,
    };
    Ok((ExitStatus::from_raw(status), usage.into()))
}
