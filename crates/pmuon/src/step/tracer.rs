//! The process that traces the target. It outlives its parent for as long as it takes to let go.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, getppid};

use super::breakpoints::{QUIET_SIGNAL, SURE_SIGNAL};
use super::link::{Order, Outbox};
use super::status::Status;
use super::stops::Stops;
use crate::Follow;
use crate::sample::Clock;
use crate::sys::ptrace::{Stop, Tracee};
use crate::target::list_threads;

/// How often the tracer sends its records, and looks for orders and for threads that are overdue.
pub(super) const TICK: Duration = Duration::from_millis(10);

/// What a tracer does with the threads that it holds.
pub(super) trait Job {
    /// The name of the process, which `killall -9 pmuon` is to miss.
    const NAME: &CStr;
    /// What errors say that pmuon could not do to a thread.
    const VERB: &str;

    fn outbox(&mut self) -> &mut Outbox;
    fn follow(&self) -> Follow;
    fn thread_count(&self) -> usize;
    /// Takes on a command that is just short of its `exec`.
    fn adopt_command(&mut self, pid: u32);
    /// Takes on a thread that is running.
    fn adopt(&mut self, tid: u32, link: &UnixStream);
    /// Accounts for a stop, and lets the thread go on.
    fn handle(&mut self, tracee: Tracee, stop: Stop, link: &UnixStream);
    /// Carries out an order that names no thread.
    fn obey(&mut self, order: Order);
    /// Called at each tick, once the stops up to `now` are handled. Says whether a report is due.
    fn look_after(&mut self, now: u64, link: &UnixStream) -> bool;
    /// Closes every event. Stops are still handled after this.
    fn retire(&mut self);
    /// The threads that job control has not stopped.
    fn running(&self) -> impl Iterator<Item = u32>;
}

pub(super) struct Tracer<'a, J> {
    link: &'a UnixStream,
    parent: Pid,
    stops: Stops,
    job: J,
}

impl<'a, J: Job> Tracer<'a, J> {
    /// Works until the other end of `link` is shut or `parent` has died.
    pub fn run(link: &'a UnixStream, parent: Pid, make_job: impl FnOnce() -> J) {
        let _ = rustix::thread::set_name(J::NAME);
        crate::raise_descriptor_limit();
        let mut tracer = Self { link, parent, stops: Stops::default(), job: make_job() };
        let _ = link.set_nonblocking(true);
        while tracer.tick() {
            let next_tick = now() + TICK.as_nanos() as u64;
            while tracer.await_stops() && now() < next_tick {}
        }
        tracer.leave();
    }

    /// False if a tick or an order came first.
    fn await_stops(&mut self) -> bool {
        match self.stops.wait(self.job.thread_count()) {
            Ok(stops) => self.handle(stops),
            Err(Errno::CHILD) => {
                let mut link = [rustix::event::PollFd::new(self.link, rustix::event::PollFlags::IN)];
                let _ = rustix::event::poll(&mut link, None);
                return false;
            }
            Err(_) => return false,
        }
        true
    }

    fn catch_up(&mut self) {
        let stops = self.stops.all();
        self.handle(stops);
    }

    /// Every stop is taken before any is handled, or the first threads could starve the rest.
    fn handle(&mut self, stops: Vec<(Tracee, Stop)>) {
        stops.into_iter().for_each(|(tracee, stop)| self.job.handle(tracee, stop, self.link));
    }

    /// False if it is time to leave.
    fn tick(&mut self) -> bool {
        let mut order = [0; Order::SIZE];
        let has_order = match self.link.read(&mut order) {
            Ok(Order::SIZE) => true,
            Err(error) if error.kind() == ErrorKind::WouldBlock => false,
            _ => return false,
        };
        if has_order {
            let (thread, errno) = self.obey(Order::from_bytes(order)).err().unzip();
            let report = &mut self.job.outbox().report;
            report.orders_done += 1;
            report.refused_thread = thread.unwrap_or(0).into();
            report.refusal = errno.map_or(0, Errno::raw_os_error) as u64;
        }
        let now = now();
        // A thread that has stopped while the tracer was kept from the CPU is not overdue.
        self.catch_up();
        let is_report_due = self.job.look_after(now, self.link);
        let outbox = self.job.outbox();
        if has_order || is_report_due {
            outbox.put_report();
        }
        let _ = outbox.send(self.link);
        // A child of the parent's may hold the link open.
        getppid() == Some(self.parent)
    }

    /// The error names the thread that could not be traced.
    fn obey(&mut self, order: Order) -> Result<(), (u32, Errno)> {
        match order {
            Order::Command(pid) => {
                self.seize(pid)?;
                self.job.adopt_command(pid);
            }
            Order::Thread(tid) => {
                self.seize(tid)?;
                self.job.adopt(tid, self.link);
            }
            Order::Process(pid) => self.seize_process(pid)?,
            Order::SetRunning(_) | Order::Read => self.job.obey(order),
        }
        Ok(())
    }

    fn seize(&self, tid: u32) -> Result<(), (u32, Errno)> {
        let options = match self.job.follow() {
            Follow::Nothing => 0,
            Follow::Threads => libc::PTRACE_O_TRACECLONE,
            Follow::Children => {
                libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK
            }
        };
        Tracee(tid).seize(options).map_err(|errno| (tid, errno))
    }

    /// A thread may start another before it is seized, so the list is read until it has none that did.
    fn seize_process(&mut self, pid: u32) -> Result<(), (u32, Errno)> {
        const MOST_ROUNDS: usize = 100;
        let mut seen = BTreeSet::new();
        for _ in 0..MOST_ROUNDS {
            let before = self.job.thread_count();
            for tid in list_threads(&[pid]).unwrap_or_default().into_iter().filter(|&tid| seen.insert(tid)) {
                let is_settled =
                    |status: Status| status.is_dead() || status.tracer() == Some(std::process::id());
                match self.seize(tid) {
                    Ok(()) => self.job.adopt(tid, self.link),
                    Err(_) if Status::of(tid).is_none_or(is_settled) => {}
                    Err(refusal) => return Err(refusal),
                }
            }
            if self.job.thread_count() == before || self.job.follow() == Follow::Nothing {
                break;
            }
        }
        Ok(())
    }

    /// Exiting lets go of every thread without waking any. Only our signals must not be left for them.
    fn leave(mut self) {
        self.job.retire();
        loop {
            let has_ours = |status: Status| {
                !status.is_dead()
                    && (status.is_about_to_get(SURE_SIGNAL) || status.is_about_to_get(QUIET_SIGNAL))
            };
            // The `SIGCONT` that ends a stop by job control discards a `SIGSTOP`.
            let is_awaited = self.job.running().any(|tid| Status::of(tid).is_some_and(has_ours));
            self.catch_up();
            if !is_awaited {
                break;
            }
            std::thread::sleep(Duration::from_micros(200));
        }
        let outbox = self.job.outbox();
        outbox.report.horizon = u64::MAX;
        outbox.put_report();
        while outbox.send(self.link).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
            && getppid() == Some(self.parent)
        {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}

pub(super) fn now() -> u64 {
    Clock::Monotonic.now().unwrap_or(0)
}

/// Whether the kernel has withheld a set-user-ID or set-group-ID program's privileges, as it does under
/// a tracer that lacks them.
pub(super) fn is_demoted(pid: u32) -> bool {
    let Ok(file) = std::fs::metadata(format!("/proc/{pid}/exe")) else { return false };
    let wanted = [(libc::S_ISUID, file.uid()), (libc::S_ISGID, file.gid())];
    let lacks = |status: Status| {
        wanted
            .into_iter()
            .zip(status.owners())
            .any(|((bit, id), has)| file.mode() & bit != 0 && has != Some(id))
    };
    file.mode() & (libc::S_ISUID | libc::S_ISGID) != 0 && Status::of(pid).is_some_and(lacks)
}
