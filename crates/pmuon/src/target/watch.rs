//! Waits for a target to exit, a deadline, or Ctrl-C.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::tasks::{process_is_alive, thread_is_alive};
use crate::sys::children::Keeper;
use crate::sys::signals::{SignalFd, change_mask, disposition};
use crate::{Error, Result, Target};

/// How often to look at a task whose exit the kernel will not announce.
const POLL_EVERY: Duration = Duration::from_millis(10);
/// After an interrupt, a reader that takes nothing for this long is given up.
const PATIENCE: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

/// Why [`Watch::wait`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    /// Every watched process or thread has exited.
    Exited,
    /// The deadline has come.
    Deadline,
    /// `SIGINT` or `SIGTERM` arrived, or [watched input](Interrupts::watch_input).
    Interrupted {
        /// The signal's number.
        signal: i32,
        /// Whether a terminal sent it, and so sent it to the workload too.
        from_terminal: bool,
    },
}

/// Turns `SIGINT` and `SIGTERM` into [`Wake::Interrupted`], so that counts can still be reported.
#[derive(Debug)]
pub struct Interrupts {
    signals: SignalFd,
    interrupts: &'static [i32],
    has_taken_one: AtomicBool,
    input: Mutex<Option<OwnedFd>>,
}

/// It is readable when [`Interrupts::take`] may have something, for a program with a `poll` of its own.
impl AsFd for Interrupts {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.signals.as_fd()
    }
}

impl Interrupts {
    /// Blocks those signals and `SIGCHLD` for the rest of the program. Call it before starting any
    /// thread. Commands started through pmuon get the signal mask from before.
    pub fn catch() -> Result<Self> {
        Self::of(&[libc::SIGINT, libc::SIGTERM])
    }

    /// The same for a program whose results must outlive its terminal. `SIGHUP` interrupts it too, unless
    /// that is ignored, and a write past `ulimit -f` fails in place of ending it.
    pub fn catch_to_save_results() -> Result<Self> {
        let is_under_nohup = disposition(libc::SIGHUP) == libc::SIG_IGN;
        let caught = if is_under_nohup {
            Self::catch()
        } else {
            Self::of(&[libc::SIGINT, libc::SIGTERM, libc::SIGHUP])
        };
        caught.inspect(|_| _ = change_mask(libc::SIG_BLOCK, &[libc::SIGXFSZ]))
    }

    fn of(interrupts: &'static [i32]) -> Result<Self> {
        std::mem::forget(Keeper::new());
        let signals = SignalFd::of(&[interrupts, &[libc::SIGCHLD]].concat());
        let signals = signals.map_err(Error::while_trying_to("catch Ctrl-C"))?;
        Ok(Self { signals, interrupts, has_taken_one: false.into(), input: Mutex::default() })
    }

    /// Ends any wait while `input` is readable, with [`Wake::Interrupted`] and `SIGIO`. `None` undoes it.
    pub fn watch_input(&self, input: Option<BorrowedFd<'_>>) -> Result<()> {
        let copy = input.map(|input| input.try_clone_to_owned()).transpose();
        *self.input() = copy.map_err(Error::while_trying_to("wait for input"))?;
        Ok(())
    }

    /// Waits until `output` has room for `PIPE_BUF` bytes or has failed, since no interrupt would end a write
    /// that waits. False if one has ever arrived, and the reader then takes nothing for a second.
    pub fn await_room(&self, output: impl AsFd) -> bool {
        const GLANCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
        let has_room_within = |time| poll(&mut [PollFd::new(&output, PollFlags::OUT)], Some(time)) != Ok(0);
        while !has_room_within(&GLANCE) {
            if self.has_had_one() {
                return has_room_within(&PATIENCE);
            }
        }
        true
    }

    /// Whether an interrupt has ever arrived. It takes none.
    pub fn has_had_one(&self) -> bool {
        self.has_taken_one.load(Ordering::Relaxed) || self.signals.has_any(self.interrupts)
    }

    fn input(&self) -> MutexGuard<'_, Option<OwnedFd>> {
        self.input.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Ends the process by `SIGINT`, unless that was ignored. Only so does a shell know to leave its loop.
    pub fn die_of_ctrl_c(&self) {
        crate::sys::signals::interrupt_self();
    }

    /// Takes an interrupt that has arrived, without waiting.
    pub fn take(&self) -> Option<Wake> {
        let received =
            std::iter::from_fn(|| self.signals.take()).find(|received| received.number != libc::SIGCHLD)?;
        self.has_taken_one.store(true, Ordering::Relaxed);
        let from_terminal = received.from_kernel && received.number == libc::SIGINT;
        Some(Wake::Interrupted { signal: received.number, from_terminal })
    }
}

/// Holds back other signals, for a program that must tidy up before they take effect. Its descriptor is
/// readable while one waits. Dropping it lets them through again.
#[derive(Debug)]
pub struct HeldSignals(SignalFd, &'static [i32]);

impl HeldSignals {
    /// Blocks `signals`. Call it before starting any thread.
    pub fn hold(signals: &'static [i32]) -> Result<Self> {
        Ok(Self(SignalFd::of(signals).map_err(Error::while_trying_to("catch signals"))?, signals))
    }

    /// Takes a signal that has arrived, without waiting.
    pub fn take(&self) -> Option<i32> {
        self.0.take().map(|received| received.number)
    }

    /// Has a signal that was taken do what it would have done. This returns if the process lives on.
    pub fn obey(&self, signal: i32) {
        crate::sys::signals::obey(signal);
    }
}

impl AsFd for HeldSignals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for HeldSignals {
    fn drop(&mut self) {
        change_mask(libc::SIG_UNBLOCK, self.1);
    }
}

#[derive(Debug)]
enum Task {
    Process(u32, Option<OwnedFd>),
    Thread(u32),
}

/// Watches for the end of a target.
#[derive(Debug)]
pub struct Watch {
    /// Those still to exit. `None` for a target that never ends.
    tasks: Option<Vec<Task>>,
}

impl Watch {
    /// Watches the processes or threads of `target`. CPUs, cgroups and the caller never exit.
    pub fn new(target: &Target) -> Self {
        let process = |&pid: &u32| {
            let handle = i32::try_from(pid)
                .ok()
                .and_then(Pid::from_raw)
                .and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
            Task::Process(pid, handle)
        };
        let tasks = match target {
            Target::Process(pid) => Some(vec![process(pid)]),
            Target::Processes(pids) => Some(pids.iter().map(process).collect()),
            Target::Thread(tid) => Some(vec![Task::Thread(*tid)]),
            Target::Threads(tids) => Some(tids.iter().copied().map(Task::Thread).collect()),
            _ => None,
        };
        Self { tasks }
    }

    /// Sleeps until the target has exited, `deadline` has come, or an interrupt arrives.
    pub fn wait(&mut self, deadline: Option<Instant>, interrupts: Option<&Interrupts>) -> Result<Wake> {
        Ok(self.wait_or_read(deadline, interrupts, None)?.unwrap_or(Wake::Deadline))
    }

    /// The same, but gives `None` once `input` is readable.
    pub fn wait_or_read(
        &mut self,
        deadline: Option<Instant>,
        interrupts: Option<&Interrupts>,
        input: Option<BorrowedFd<'_>>,
    ) -> Result<Option<Wake>> {
        loop {
            // All must exit, so watching one at a time is enough.
            let (mut timeout, mut handle) =
                (deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())), None);
            let mut exited = false;
            match self.tasks.as_ref().map(|tasks| tasks.last()) {
                None => {}
                Some(None) => return Ok(Some(Wake::Exited)),
                Some(Some(Task::Process(_, Some(pidfd)))) => handle = Some(pidfd.as_fd()),
                Some(Some(Task::Process(pid, None))) => exited = !process_is_alive(*pid)?,
                Some(Some(Task::Thread(tid))) => exited = !thread_is_alive(*tid)?,
            }
            if self.tasks.is_some() && handle.is_none() {
                timeout =
                    Some(if exited { Duration::ZERO } else { timeout.unwrap_or(POLL_EVERY).min(POLL_EVERY) });
            }
            let guard = interrupts.map(Interrupts::input);
            let orders = guard.as_ref().and_then(|input| input.as_ref()).map(AsFd::as_fd);
            let signals = interrupts.map(|interrupts| interrupts.signals.as_fd());
            let sources = [signals, input, orders, handle].into_iter().flatten();
            let mut polled: Vec<PollFd<'_>> =
                sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
            match poll(&mut polled, timeout.and_then(|timeout| Timespec::try_from(timeout).ok()).as_ref()) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(errno) => return Err(Error::while_trying_to("wait for the target")(errno)),
            }
            let ready =
                |source: Option<&PollFd<'_>>| source.is_some_and(|source| !source.revents().is_empty());
            if let Some(wake) = interrupts.filter(|_| ready(polled.first())).and_then(Interrupts::take) {
                return Ok(Some(wake));
            }
            if exited || (handle.is_some() && ready(polled.last())) {
                self.tasks.iter_mut().for_each(|tasks| drop(tasks.pop()));
            } else if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(Some(Wake::Deadline));
            } else if orders.is_some() && ready(polled.get(1 + usize::from(input.is_some()))) {
                return Ok(Some(Wake::Interrupted { signal: libc::SIGIO, from_terminal: false }));
            } else if input.is_some() && ready(polled.get(usize::from(interrupts.is_some()))) {
                return Ok(None);
            }
        }
    }
}
