//! A signal handler that many receivers can share, and that leaves when the last of them does.

use std::ffi::c_void;
use std::mem;
use std::ptr;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use rustix::io::{Errno, Result};

use super::blocked::{SignalsBlocked, blockable_signals};
use super::mapping::ForkFlag;

/// Runs in signal context, and is given the `ucontext_t`. It must be async-signal-safe.
pub type Receiver = Arc<dyn Fn(*mut c_void) + Send + Sync>;

/// Handlers read this under the lock, which is safe because a writer has signals blocked and does
/// nothing but swap the list. So it never waits for the code that a handler has interrupted.
static RECEIVERS: RwLock<Vec<(i32, Receiver)>> = RwLock::new(Vec::new());
/// What each signal in use did before. Holding it is the right to change `RECEIVERS`.
static FORMER_ACTIONS: Mutex<Vec<(i32, libc::sigaction)>> = Mutex::new(Vec::new());

pub struct Registration {
    signal: i32,
    receiver: Receiver,
    flag: ForkFlag,
}

impl Registration {
    /// Has `signal` run `receiver`. It fails with `EBUSY` if the program has its own handler.
    pub fn new(signal: i32, receiver: Receiver) -> Result<Self> {
        let flag = ForkFlag::new()?;
        let mut former_actions = FORMER_ACTIONS.lock().unwrap_or_else(PoisonError::into_inner);
        let current = set_action(signal, None)?;
        if current.sa_sigaction != handler_address() {
            if ![libc::SIG_DFL, libc::SIG_IGN].contains(&current.sa_sigaction) {
                return Err(Errno::BUSY);
            }
            set_action(signal, Some(&action(handler_address())))?;
            former_actions.retain(|(other, _)| *other != signal);
            former_actions.push((signal, current));
        }
        let mut receivers = copy_of_receivers();
        receivers.push((signal, receiver.clone()));
        replace_receivers(receivers);
        Ok(Self { signal, receiver, flag })
    }
}

impl Drop for Registration {
    /// Waits for any thread that is in the receiver.
    fn drop(&mut self) {
        // A lock that another thread held at a `fork` is held for ever. The child then has one thread,
        // so trying is proof enough.
        if self.flag.has_forked()
            && (FORMER_ACTIONS.try_lock().is_err() || with_signals_blocked(|| RECEIVERS.try_write().is_err()))
        {
            return;
        }
        let mut former_actions = FORMER_ACTIONS.lock().unwrap_or_else(PoisonError::into_inner);
        let mut receivers = copy_of_receivers();
        receivers.retain(|(_, receiver)| !Arc::ptr_eq(receiver, &self.receiver));
        let is_last = receivers.iter().all(|(signal, _)| *signal != self.signal);
        replace_receivers(receivers);
        if is_last
            && let Some(at) = former_actions.iter().position(|(signal, _)| *signal == self.signal)
            && let (_, former) = former_actions.swap_remove(at)
            && set_action(self.signal, None).is_ok_and(|current| current.sa_sigaction == handler_address())
        {
            // Ignoring a signal discards it wherever it is pending. Its default may be to end the process.
            let _ = set_action(self.signal, Some(&action(libc::SIG_IGN)));
            let _ = set_action(self.signal, Some(&former));
        }
    }
}

extern "C" fn handler(signal: i32, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the location is this thread's own.
    let errno = unsafe { *libc::__errno_location() };
    for (wanted, receiver) in RECEIVERS.read().unwrap_or_else(PoisonError::into_inner).iter() {
        if *wanted == signal {
            receiver(context);
        }
    }
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
}

fn handler_address() -> usize {
    // A function can have several addresses, but a static has one value.
    static HANDLER: extern "C" fn(i32, *mut libc::siginfo_t, *mut c_void) = handler;
    *std::hint::black_box(&HANDLER) as usize
}

fn copy_of_receivers() -> Vec<(i32, Receiver)> {
    // Only the caller could be a writer, so a handler that interrupts this can read too.
    RECEIVERS.read().unwrap_or_else(PoisonError::into_inner).clone()
}

fn replace_receivers(mut receivers: Vec<(i32, Receiver)>) {
    with_signals_blocked(|| {
        mem::swap(&mut *RECEIVERS.write().unwrap_or_else(PoisonError::into_inner), &mut receivers);
    });
}

fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    let _blocked = SignalsBlocked::all();
    work()
}

fn action(handler: usize) -> libc::sigaction {
    // SAFETY: zero is valid for every field.
    let mut action: libc::sigaction = unsafe { mem::zeroed() };
    action.sa_sigaction = handler;
    action.sa_mask = blockable_signals();
    action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
    action
}

/// Gives the action from before.
fn set_action(signal: i32, new: Option<&libc::sigaction>) -> Result<libc::sigaction> {
    let mut old = action(libc::SIG_DFL);
    // SAFETY: the pointers are null or to live structures, and a new handler is `handler` or none.
    match unsafe { libc::sigaction(signal, new.map_or(ptr::null(), ptr::from_ref), &mut old) } {
        0 => Ok(old),
        _ => Err(super::last_errno()),
    }
}
