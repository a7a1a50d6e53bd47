//! Keeps tracing from making system calls fail with `EINTR`.
//!
//! A traced thread is woken even for a signal that it ignores, and for the tracer's own stops. The kernel
//! makes most calls again after that, but not these, so the tracer does.

use super::cpu::{FORGETS_ARGUMENT, Registers, SYSTEM_CALL_LENGTH};
use super::status::Status;
use crate::sys::ptrace::Tracee;

const INTERRUPTED: u64 = -libc::EINTR as u64;
/// The result by which the kernel tells itself to make the call again, unless a handler runs.
const RESTART_UNLESS_HANDLED: u64 = -514_i64 as u64;

/// The waits that fail with `EINTR` where no handler has run. Those on sockets do if they have a time limit.
const FRAGILE: &[libc::c_long] = {
    use libc::*;
    &[
        #[cfg(target_arch = "x86_64")]
        SYS_epoll_wait,
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        SYS_semop,
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        SYS_semtimedop,
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        SYS_accept,
        SYS_epoll_pwait,
        SYS_epoll_pwait2,
        SYS_rt_sigtimedwait,
        SYS_io_getevents,
        SYS_io_uring_enter,
        SYS_accept4,
        SYS_connect,
        SYS_read,
        SYS_readv,
        SYS_recvfrom,
        SYS_recvmsg,
        SYS_recvmmsg,
        SYS_write,
        SYS_writev,
        SYS_sendto,
        SYS_sendmsg,
        SYS_sendmmsg,
    ]
};

pub(super) struct Restarts {
    tracee: Tracee,
    /// Where the latest call returns to, and its first argument, until it is over.
    call: Option<(u64, u64)>,
    /// Whether the thread has been moved back to that call.
    is_rewound: bool,
}

impl Restarts {
    pub fn new(tracee: Tracee) -> Self {
        Self { tracee, call: None, is_rewound: false }
    }

    /// Stops a running thread, which may be in a call whose start was not seen.
    pub fn interrupt(&mut self) {
        if FORGETS_ARGUMENT && self.call.is_none() {
            self.call = call_in_progress(self.tracee.0);
        }
        let _ = self.tracee.interrupt();
    }

    pub fn enter(&mut self, registers: &Registers) {
        (self.call, self.is_rewound) = (Some((registers.pc(), registers.system_call().1)), false);
    }

    pub fn leave(&mut self, registers: &Registers) {
        if self.has_failed(registers) {
            // Another thread may take the signal, and then this one would not stop again.
            let _ = self.tracee.interrupt();
        } else {
            self.call = None;
        }
    }

    /// At a stop on the way back to user code. `signal` is about to be delivered, if it is not 0.
    pub fn mend(&mut self, registers: &mut Registers, signal: i32) {
        let (tracee, pc) = (self.tracee, registers.pc());
        if !FORGETS_ARGUMENT {
            if self.has_failed(registers) {
                registers.set(tracee, pc, RESTART_UNLESS_HANDLED);
            }
            return;
        }
        // Here the kernel has settled on the result before the stop.
        let Some((after, argument)) = self.call else { return };
        let before = after - SYSTEM_CALL_LENGTH;
        if !(self.has_failed(registers) || self.is_rewound && pc == before) {
            self.call = None;
        } else if signal != 0 && Status::of(tracee.0).is_some_and(|status| status.catches(signal)) {
            registers.set(tracee, after, INTERRUPTED);
            self.call = None;
        } else {
            registers.set(tracee, before, argument);
        }
        self.is_rewound = self.call.is_some();
    }

    fn has_failed(&self, registers: &Registers) -> bool {
        let (number, result) = registers.system_call();
        let is_from_call = !FORGETS_ARGUMENT || self.call.is_some_and(|(after, _)| after == registers.pc());
        is_from_call && result == INTERRUPTED && FRAGILE.contains(&(number as libc::c_long))
    }
}

/// From a line with the call's number, its arguments, the stack pointer and the address that it returns to.
fn call_in_progress(tid: u32) -> Option<(u64, u64)> {
    let line = std::fs::read_to_string(format!("/proc/{tid}/task/{tid}/syscall")).ok()?;
    let [_, argument, _, _, _, _, _, _, after] = Vec::from_iter(line.split_whitespace())[..] else {
        return None;
    };
    let number = |text: &str| u64::from_str_radix(text.strip_prefix("0x")?, 16).ok();
    number(after).zip(number(argument))
}
