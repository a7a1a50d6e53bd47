//! Opens an event for the first time, settling for what the kernel allows or learning why not.

use std::cell::OnceCell;

use pmuon_events::{Encoding, Event, Generic, Levels, Machine, Modifiers, Origin, PmuKind};
use rustix::io::Errno;

use super::attr::{self, Mode};
use crate::diagnose::{Attempt, Obstacle, diagnose, foreign_owner};
use crate::sys::event::{Attr, EventFd, Subject};
use crate::{Cause, Environment};

pub(crate) struct Negotiator<'a> {
    pub machine: &'a Machine,
    /// Examined only once something fails.
    environment: OnceCell<Environment>,
}

pub(crate) enum Outcome {
    Opened(EventFd),
    /// The event opens, but not in this group.
    OnlyAlone,
    Refused(Cause),
}

impl<'a> Negotiator<'a> {
    pub fn new(machine: &'a Machine) -> Self {
        Self { machine, environment: OnceCell::new() }
    }

    /// Opens `attr`, leaving in it what was agreed. An error is about the target or the process,
    /// not the event.
    pub fn open(
        &self,
        event: &Event,
        encoding: &Encoding,
        attr: &mut Attr,
        subject: Subject<'_>,
        leader: Option<&EventFd>,
    ) -> Result<Outcome, Errno> {
        let kernel_only = is_kernel_only(event);
        if is_left_out_by_its_levels(event) {
            return Ok(Outcome::Refused(Cause::KernelOnly));
        }
        if encoding.is_only_sampled() && crate::sys::sampling::rate(attr) == 0 {
            return Ok(Outcome::Refused(Cause::OnlySampled));
        }
        let asked = *attr;
        let mut result = EventFd::open(attr, subject, leader);
        let narrowed =
            matches!(result, Err(Errno::ACCESS)) && event.modifiers.levels.is_none() && !kernel_only;
        if narrowed {
            attr::set_levels(attr, Levels::USER);
            result = EventFd::open(attr, subject, leader);
        }
        // Apple's PMUs count only when told to leave guests out.
        if matches!(result, Err(Errno::OPNOTSUPP)) && !event.modifiers.guest {
            attr.set_exclude_guest(1);
            result = EventFd::open(attr, subject, leader);
        }
        let errno = match result {
            Ok(opened) => return Ok(Outcome::Opened(opened)),
            Err(errno @ (Errno::SRCH | Errno::MFILE | Errno::NFILE | Errno::NOMEM)) => return Err(errno),
            Err(errno) => errno,
        };
        let opens_alone =
            |attr: Attr| EventFd::open(&attr::leader(attr, false, Mode::PLAIN), subject, None).is_ok();
        if leader.is_some() && opens_alone(*attr) {
            return Ok(Outcome::OnlyAlone);
        }
        let invalid = matches!(errno, Errno::INVAL | Errno::OPNOTSUPP);
        // A PMU that cannot leave the kernel out needs the privilege that was first refused.
        if narrowed && invalid && encoding.kind() == PmuKind::Other {
            return Ok(Outcome::Refused(self.explain(Errno::ACCESS, encoding, &asked, subject, None)));
        }
        let dummy = attr::helper(Generic::DUMMY, Mode::PLAIN);
        if errno == Errno::NOENT && matches!(subject, Subject::CgroupOnCpu(..)) && !opens_alone(dummy) {
            return Ok(Outcome::Refused(Cause::NoCgroupController));
        }
        let with = |modifiers, levels| {
            attr::plainest(encoding, attr::member(encoding, modifiers, levels, Mode::PLAIN))
        };
        let unfiltered = with(Modifiers::default(), Levels::ALL);
        let opens_on_a_cpu = || {
            encoding.kind() == PmuKind::Other
                && EventFd::open(&attr::leader(unfiltered, false, Mode::PLAIN), Subject::Cpu(0), None).is_ok()
        };
        let obstacle = match invalid {
            true if opens_alone(with(event.modifiers, attr::levels(attr))) => {
                (attr.inherit_thread() == 1).then_some(Obstacle::FollowingThreads)
            }
            true if opens_alone(unfiltered) => Some(Obstacle::Filters),
            true if matches!(subject, Subject::Task(_) | Subject::TaskOnCpu(..)) && opens_on_a_cpu() => {
                Some(Obstacle::Thread)
            }
            // That is how some drivers say it.
            false if errno == Errno::PERM && attr::levels(attr) != Levels::ALL && opens_alone(unfiltered) => {
                Some(Obstacle::Filters)
            }
            _ => None,
        };
        Ok(Outcome::Refused(self.explain(errno, encoding, attr, subject, obstacle)))
    }

    pub fn explain(
        &self,
        errno: Errno,
        encoding: &Encoding,
        attr: &Attr,
        subject: Subject<'_>,
        obstacle: Option<Obstacle>,
    ) -> Cause {
        let is_offline = |cpu: &u32| self.machine.online_cpus().is_ok_and(|online| !online.contains(*cpu));
        if let Some(cpu) = subject.cpu().filter(|cpu| errno == Errno::NODEV && is_offline(cpu)) {
            return Cause::CpuOffline(cpu);
        }
        let tid = match subject {
            Subject::Task(tid) | Subject::TaskOnCpu(tid, _) => Some(tid),
            Subject::Cpu(_) | Subject::CgroupOnCpu(..) => None,
        };
        let foreign_target = tid.and_then(|tid| Some((tid, foreign_owner(tid)?)));
        let counts_kernel = attr::levels(attr).kernel;
        let attempt =
            Attempt { errno, encoding, counts_kernel, whole_cpu: tid.is_none(), foreign_target, obstacle };
        diagnose(attempt, self.environment.get_or_init(|| Environment::current(self.machine)))
    }
}

/// Whether `event` happens only in the kernel, and its modifiers leave that out.
pub(crate) fn is_left_out_by_its_levels(event: &Event) -> bool {
    is_kernel_only(event) && event.modifiers.levels.is_some_and(|levels| !levels.kernel)
}

/// Whether counting `event` at user level alone would give a false 0.
fn is_kernel_only(event: &Event) -> bool {
    // The rest are the names that the kernel and perf give to probes in user code.
    const USER_SUBSYSTEMS: [&str; 5] = ["syscalls", "uprobes", "user_events", "probe_", "sdt_"];
    match &event.origin {
        Origin::Tracepoint { subsystem } => !USER_SUBSYSTEMS.iter().any(|name| subsystem.starts_with(name)),
        _ => event.is_scheduler_event(),
    }
}

/// The levels that `attr` really counts. The clocks pay no heed to exclusions.
pub(crate) fn counted_levels(event: &Event, attr: &Attr) -> Levels {
    if event.is_clock() { Levels::ALL } else { attr::levels(attr) }
}
