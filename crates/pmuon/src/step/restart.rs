//! Keeps tracing from making system calls fail with `EINTR`.
//!
//! A traced thread is woken even for a signal that it ignores, and for the tracer's own stops. The kernel
//! makes most calls again after that, but not these, so the tracer does.

use std::collections::BTreeMap;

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

/// arm64's `svc #0`.
const SYSTEM_CALL: u32 = 0xd400_0001;
/// Beyond so many places in `handled`, a thread's waits are left to fail.
const MOST_HANDLED: usize = 64;

pub(super) struct Restarts {
    tracee: Tracee,
    /// The latest call, until it is over.
    call: Option<Call>,
    /// Whether the thread has been moved back to that call.
    is_rewound: bool,
    /// Whether the thread stops at each call, so that none has to be looked up.
    is_watched: bool,
    /// By program counter and stack pointer, the arguments of the waits that a handler has interrupted. The
    /// return from a handler looks like a call that has just failed there, but has another argument.
    handled: BTreeMap<(u64, u64), u64>,
}

#[derive(Clone, Copy)]
struct Call {
    returns_to: u64,
    number: i64,
    /// The first, which the result replaces.
    argument: u64,
}

impl Restarts {
    pub fn new(tracee: Tracee) -> Self {
        Self { tracee, call: None, is_rewound: false, is_watched: false, handled: BTreeMap::new() }
    }

    pub fn enter(&mut self, registers: &Registers) {
        let (number, argument) = registers.system_call();
        self.call = Some(Call { returns_to: registers.pc(), number, argument });
        (self.is_rewound, self.is_watched) = (false, true);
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
        let is_still_rewound = self.call.is_some_and(|call| {
            self.is_rewound
                && pc == call.returns_to - SYSTEM_CALL_LENGTH
                && registers.system_call() == (call.number, call.argument)
        });
        if !self.is_watched && !is_still_rewound {
            self.call = self.look_up(registers);
        }
        let Some(Call { returns_to, argument, .. }) = self.call else { return };
        if !(self.has_failed(registers) || is_still_rewound) {
            self.call = None;
        } else if signal != 0 && Status::of(tracee.0).is_some_and(|status| status.catches(signal)) {
            registers.set(tracee, returns_to, INTERRUPTED);
            if !self.is_watched {
                self.handled.insert((returns_to, registers.stack_pointer()), argument);
            }
            self.call = None;
        } else {
            registers.set(tracee, returns_to - SYSTEM_CALL_LENGTH, argument);
        }
        self.is_rewound = self.call.is_some();
    }

    fn has_failed(&self, registers: &Registers) -> bool {
        let is_from_call =
            !FORGETS_ARGUMENT || self.call.is_some_and(|call| call.returns_to == registers.pc());
        is_from_call && is_fragile_failure(registers)
    }

    /// The wait that has just failed, if one has. The kernel still has its argument, which procfs shows
    /// while the thread is taken to be in a call.
    fn look_up(&self, registers: &Registers) -> Option<Call> {
        let (tracee, pc, (number, _)) = (self.tracee, registers.pc(), registers.system_call());
        let follows_call = || {
            let mut code = [0; 4];
            tracee.read(pc.wrapping_sub(SYSTEM_CALL_LENGTH), &mut code);
            u32::from_le_bytes(code) == SYSTEM_CALL
        };
        if !(is_fragile_failure(registers) && self.handled.len() < MOST_HANDLED && follows_call()) {
            return None;
        }
        tracee.set_call_number(number as i32).ok()?;
        let line = std::fs::read_to_string(format!("/proc/{0}/task/{0}/syscall", tracee.0));
        tracee.set_call_number(-1).ok()?;
        let argument = u64::from_str_radix(line.ok()?.split(' ').nth(1)?.strip_prefix("0x")?, 16).ok()?;
        let is_call =
            self.handled.get(&(pc, registers.stack_pointer())).is_none_or(|&known| known == argument);
        is_call.then_some(Call { returns_to: pc, number, argument })
    }
}

fn is_fragile_failure(registers: &Registers) -> bool {
    let (number, result) = registers.system_call();
    result == INTERRUPTED && FRAGILE.contains(&(number as libc::c_long))
}
