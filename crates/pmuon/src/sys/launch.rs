//! Starts a child process, and can hold it just short of `exec`.

use std::ffi::{CString, c_char, c_int, c_void};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::ptr;

use rustix::io::{Errno, read, retry_on_intr, write};
use rustix::process::getpid;

use super::bare_exec::BareExec;
use super::blocked::SignalsBlocked;
use super::{children, process, signals};

/// In `u128`s, which are aligned as a stack must be. `execvp` puts a path there, and a script's arguments.
const STACK: usize = 4096;

/// Gives a child what this process was given, and pmuon has changed. It makes only system calls.
fn restore_inheritance() {
    signals::restore_mask();
    children::restore_disposition();
    process::restore_descriptor_limit();
}

/// Whether a byte comes through `gate`, in place of its end.
fn is_let_through(gate: BorrowedFd<'_>) -> bool {
    retry_on_intr(|| read(gate, &mut [0])) == Ok(1)
}

/// Starts `command`, and returns after its `exec`.
///
/// With a `gate` (the child's end, then the parent's), the child first sends its pid and waits for a byte.
/// End of file in place of the byte makes it give up.
pub fn spawn(mut command: Command, gate: Option<(&UnixStream, &UnixStream)>) -> io::Result<Child> {
    let gate = gate.map(|(childs, parents)| (childs.as_raw_fd(), parents.as_raw_fd()));
    let prepare = move || {
        restore_inheritance();
        let Some((childs, parents)) = gate else { return Ok(()) };
        // SAFETY: both were open at the fork. Closing the parent's end lets us see the parent die.
        let gate = unsafe {
            libc::close(parents);
            BorrowedFd::borrow_raw(childs)
        };
        write(gate, &getpid().as_raw_nonzero().get().to_ne_bytes())?;
        if is_let_through(gate) { Ok(()) } else { Err(Errno::CANCELED.into()) }
    };
    // SAFETY: the hook makes only system calls. It neither allocates nor takes a lock.
    unsafe { command.pre_exec(prepare) };
    command.spawn()
}

/// How a [`Held`] child becomes its program.
pub enum Exec {
    /// By `execvp`, with these words. Until then it shares our memory, which spares copying the page tables.
    Search(Vec<CString>),
    /// From a copy of our memory, which it drops first.
    Bare(BareExec),
}

/// A child that waits short of its `exec`. Unlike [`spawn`], this takes no second thread.
/// Dropping it makes the child give up.
pub struct Held {
    pid: u32,
    gate: Option<PipeWriter>,
    /// It gives a failed `exec`'s result, or just its end.
    outcome: PipeReader,
    has_left: bool,
    _orders: Box<Orders>,
}

/// All the memory that the child uses.
struct Orders {
    exec: Exec,
    arguments: Vec<*const c_char>,
    stack: Vec<u128>,
    streams: [Option<RawFd>; 3],
    gate: RawFd,
    parents_end: RawFd,
    outcome: RawFd,
}

impl Held {
    /// `streams` replace the standard ones, in order.
    pub fn start(exec: Exec, streams: [Option<BorrowedFd<'_>>; 3]) -> io::Result<Self> {
        let ((childs_end, gate), (outcome, report)) = (io::pipe()?, io::pipe()?);
        let (words, sharing) = match &exec {
            Exec::Search(words) => (&words[..], if is_under_valgrind() { 0 } else { libc::CLONE_VM }),
            Exec::Bare(_) => (&[][..], 0),
        };
        let mut orders = Box::new(Orders {
            arguments: words.iter().map(|word| word.as_ptr()).chain([ptr::null()]).collect(),
            stack: Vec::with_capacity(STACK + words.len()),
            exec,
            streams: streams.map(|stream| stream.map(|stream| stream.as_raw_fd())),
            gate: childs_end.as_raw_fd(),
            parents_end: gate.as_raw_fd(),
            outcome: report.as_raw_fd(),
        });
        let top = orders.stack.spare_capacity_mut().as_mut_ptr_range().end.cast();
        // No handler of ours may run in the child. It restores the mask at the last moment.
        signals::remember_mask();
        let _blocked = SignalsBlocked::all();
        // SAFETY: the child has a stack of its own. We leave `orders` alone until it has left our memory.
        let pid =
            unsafe { libc::clone(become_program, top, sharing | libc::SIGCHLD, (&raw mut *orders).cast()) };
        let pid = u32::try_from(pid).map_err(|_| io::Error::last_os_error())?;
        Ok(Self { pid, gate: Some(gate), outcome, has_left: false, _orders: orders })
    }

    pub fn id(&self) -> u32 {
        self.pid
    }

    /// Lets it go on, and waits for its `exec`. After a success the caller must reap it.
    pub fn release(mut self) -> io::Result<()> {
        // If it has been killed, its status will say so.
        let _ = self.gate.take().map(|mut gate| gate.write(&[1]));
        let mut result = [0; size_of::<isize>()];
        match self.outcome.read_exact(&mut result) {
            Ok(()) => Err(io::Error::from_raw_os_error(-isize::from_ne_bytes(result) as i32)),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                self.has_left = true;
                Ok(())
            }
            Err(error) => Err(error),
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if !self.has_left {
            // A process that was forked meanwhile may keep the gate from closing.
            // SAFETY: it only sends a signal, to a child that has not been reaped.
            unsafe { libc::kill(self.pid as libc::pid_t, libc::SIGKILL) };
            let _ = children::wait(self.pid, true);
        }
    }
}

/// Valgrind ends a program that shares its memory with a process that it does not wait for.
fn is_under_valgrind() -> bool {
    std::env::var("LD_PRELOAD").is_ok_and(|libraries| libraries.contains("/vgpreload_"))
}

/// The child. It may share the parent's `errno`, so until the parent waits it calls nothing of libc's.
extern "C" fn become_program(orders: *mut c_void) -> c_int {
    // SAFETY: the parent leaves `orders` to us, and its descriptors were open at the `clone`. The rest are
    // system calls, and an `execvp` of a list of C strings that ends with a null pointer.
    unsafe {
        let orders = &mut *orders.cast::<Orders>();
        // This lets us see the parent die.
        rustix::io::close(orders.parents_end);
        if !is_let_through(BorrowedFd::borrow_raw(orders.gate)) {
            return 127;
        }
        for (stream, number) in orders.streams.into_iter().zip(0..) {
            stream.into_iter().for_each(|stream| _ = libc::dup2(stream, number));
        }
        // Rust's runtime ignores it.
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        restore_inheritance();
        let errno = match &mut orders.exec {
            Exec::Search(_) => {
                libc::execvp(orders.arguments[0], orders.arguments.as_ptr());
                super::last_errno()
            }
            Exec::Bare(exec) => exec.run(orders.outcome),
        };
        let _ =
            write(BorrowedFd::borrow_raw(orders.outcome), &(-errno.raw_os_error() as isize).to_ne_bytes());
        127
    }
}
