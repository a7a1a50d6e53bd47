//! A thread that this process traces. Nothing here writes to its memory.

use std::mem::MaybeUninit;
use std::ptr;

use libc::{c_long, c_void};
use rustix::io::Result;

const GET_REGISTER_SET: c_long = 0x4204;
const SET_REGISTER_SET: c_long = 0x4205;
const GET_SYSCALL_INFO: c_long = 0x420e;
const GET_RSEQ_CONFIGURATION: c_long = 0x420f;
const SYSCALL_STOP: i32 = libc::SIGTRAP | 0x80;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tracee(pub u32);

/// How far a stopped thread is to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Run {
    Freely,
    /// Until it enters or leaves a system call.
    ToSystemCall,
    OneStep,
    /// Not at all, until job control continues it.
    WhenContinued,
}

/// Why a thread has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// This signal is about to be delivered.
    Signal(i32),
    /// It is entering or leaving a system call.
    SystemCall,
    /// It has started a thread or process, in a system call that has not returned.
    Clone,
    /// It has a new program, in a system call that has not returned.
    Exec,
    JobControl,
    /// It is new, was interrupted by the tracer, or has had `SIGCONT`.
    Trap,
    Gone,
}

impl Tracee {
    /// Begins to trace it, and does not disturb it. `options` add to those for `exec` and system calls.
    pub fn seize(self, options: i32) -> Result<()> {
        let options = options | libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_TRACEEXEC;
        self.order(libc::PTRACE_SEIZE as c_long, options)
    }

    /// Has it stop with [`Stop::Trap`] before it runs any more of its own code.
    pub fn interrupt(self) -> Result<()> {
        self.order(libc::PTRACE_INTERRUPT as c_long, 0)
    }

    /// `signal` is delivered first, unless it is 0.
    pub fn resume(self, run: Run, signal: i32) -> Result<()> {
        let request = match run {
            Run::Freely => libc::PTRACE_CONT,
            Run::ToSystemCall => libc::PTRACE_SYSCALL,
            Run::OneStep => libc::PTRACE_SINGLESTEP,
            Run::WhenContinued => libc::PTRACE_LISTEN,
        };
        self.order(request as c_long, signal)
    }

    /// The next stop of any traced thread. Without `waits`, `None` if there is none yet.
    pub fn next_stop(waits: bool) -> Result<Option<(Self, Stop)>> {
        Self::stop_among(-1, waits)
    }

    /// Its own stop, if it has one to report. Unlike the other, this does not search every traced thread.
    pub fn own_stop(self) -> Option<(Self, Stop)> {
        Self::stop_among(self.0 as i32, false).ok()?
    }

    fn stop_among(wanted: i32, waits: bool) -> Result<Option<(Self, Stop)>> {
        let mut status = 0;
        let options = libc::__WALL | if waits { 0 } else { libc::WNOHANG };
        // SAFETY: `status` is a live number.
        let tid = match unsafe { libc::waitpid(wanted, &mut status, options) } {
            ..0 => return Err(super::last_errno()),
            0 => return Ok(None),
            tid => tid as u32,
        };
        let stop = match (libc::WSTOPSIG(status), status >> 16) {
            _ if !libc::WIFSTOPPED(status) => Stop::Gone,
            (SYSCALL_STOP, _) => Stop::SystemCall,
            (signal, 0) => Stop::Signal(signal),
            (_, libc::PTRACE_EVENT_EXEC) => Stop::Exec,
            (libc::SIGTRAP, libc::PTRACE_EVENT_STOP) => Stop::Trap,
            (_, libc::PTRACE_EVENT_STOP) => Stop::JobControl,
            _ => Stop::Clone,
        };
        Ok(Some((Self(tid), stop)))
    }

    /// At [`Stop::Exec`], the id that the thread had before. At [`Stop::Clone`], that of the new one.
    pub fn other_id(self) -> Result<u32> {
        // SAFETY: this request writes one `unsigned long`.
        unsafe { self.fetch::<libc::c_ulong>(libc::PTRACE_GETEVENTMSG as c_long, 0) }.map(|id| id as u32)
    }

    /// At [`Stop::Signal`], its `si_code`.
    pub fn signal_code(self) -> Result<i32> {
        // SAFETY: this request writes one `siginfo_t`, which is plain numbers.
        unsafe { self.fetch::<libc::siginfo_t>(libc::PTRACE_GETSIGINFO as c_long, 0) }
            .map(|info| info.si_code)
    }

    /// At [`Stop::SystemCall`], whether the call has yet to be made.
    pub fn is_entering(self) -> Result<bool> {
        // SAFETY: the kernel writes no more than the size that it is given.
        unsafe { self.fetch::<u8>(GET_SYSCALL_INFO, 1) }.map(|direction| direction == 1)
    }

    /// A bit for each signal that it blocks, from signal 1.
    pub fn blocked_signals(self) -> Result<u64> {
        // SAFETY: the kernel writes no more than the size that it is given.
        unsafe { self.fetch(libc::PTRACE_GETSIGMASK as c_long, size_of::<u64>()) }
    }

    /// The address of its `struct rseq`, or 0. It takes Linux 5.13.
    pub fn rseq_area(self) -> Result<u64> {
        // SAFETY: the kernel writes no more than the size that it is given.
        unsafe { self.fetch(GET_RSEQ_CONFIGURATION, size_of::<u64>()) }
    }

    /// Fills `words` with its general registers, and says how many bytes they take.
    pub fn registers(self, words: &mut [u64]) -> Result<usize> {
        let mut place = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: size_of_val(words) };
        // SAFETY: the kernel writes within `words`, and to the length in `place`.
        unsafe { self.request(GET_REGISTER_SET, libc::NT_PRSTATUS as usize, (&raw mut place).cast()) }?;
        Ok(place.iov_len)
    }

    pub fn set_registers(self, values: &[u64]) -> Result<()> {
        let mut place =
            libc::iovec { iov_base: values.as_ptr().cast_mut().cast(), iov_len: size_of_val(values) };
        // SAFETY: the kernel reads within `values`, and writes only the length in `place`.
        unsafe { self.request(SET_REGISTER_SET, libc::NT_PRSTATUS as usize, (&raw mut place).cast()) }
    }

    /// Fills `bytes` from its memory, as far as that can be read.
    pub fn read(self, address: u64, bytes: &mut [u8]) -> usize {
        let ours = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
        let theirs = libc::iovec { iov_base: ptr::without_provenance_mut(address as usize), ..ours };
        // SAFETY: the kernel writes within `bytes`. The other address is not in this process.
        unsafe { libc::process_vm_readv(self.0 as i32, &ours, 1, &theirs, 1, 0) }.max(0) as usize
    }

    pub fn read_word(self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        (self.read(address, &mut bytes) == bytes.len()).then(|| u64::from_ne_bytes(bytes))
    }

    fn order(self, request: c_long, number: i32) -> Result<()> {
        // SAFETY: used only for requests whose data is a plain number.
        unsafe { self.request(request, 0, ptr::without_provenance_mut(number as usize)) }
    }

    /// # Safety
    ///
    /// The request must write no more than a `T`, for which any bytes must be valid.
    unsafe fn fetch<T>(self, request: c_long, size: usize) -> Result<T> {
        let mut value = MaybeUninit::<T>::zeroed();
        // SAFETY: the caller vouches for it.
        unsafe { self.request(request, size, value.as_mut_ptr().cast()).map(|()| value.assume_init()) }
    }

    /// # Safety
    ///
    /// `data` must be what the request expects.
    unsafe fn request(self, request: c_long, address: usize, data: *mut c_void) -> Result<()> {
        // SAFETY: the caller vouches for it. The C libraries disagree on the type of their wrapper.
        match unsafe { libc::syscall(libc::SYS_ptrace, request, self.0 as c_long, address, data) } {
            ..0 => Err(super::last_errno()),
            _ => Ok(()),
        }
    }
}
