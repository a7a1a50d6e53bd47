//! Turns the kernel's bare `errno` into a cause.

mod cause;
mod environment;

pub use cause::Cause;
pub use environment::Environment;
pub(crate) use environment::{foreign_owner, watchdog_is_on};
use pmuon_events::{Encoding, PmuKind, attr_type};
use rustix::io::Errno;

/// An open that failed.
#[derive(Clone, Copy)]
pub(crate) struct Attempt<'a> {
    pub errno: Errno,
    pub encoding: &'a Encoding,
    pub counts_kernel: bool,
    pub whole_cpu: bool,
    /// The target thread and its owner, if it is closed to this user.
    pub foreign_target: Option<(u32, u32)>,
    /// What the event opens without, if that was found.
    pub obstacle: Option<Obstacle>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Obstacle {
    Filters,
    FollowingThreads,
    Thread,
}

pub(crate) fn diagnose(attempt: Attempt<'_>, environment: &Environment) -> Cause {
    let Attempt { errno, encoding, .. } = attempt;
    let breakpoint = encoding.attr_type == attr_type::BREAKPOINT;
    match (errno, attempt.obstacle) {
        // No grant of privilege would help, so this comes before the refusals.
        _ if encoding.kind() == PmuKind::Core && environment.lacks_core_pmu => {
            Cause::NoPmu { virtualization: environment.virtualization }
        }
        (Errno::NOSYS, _) if environment.paranoid.is_none() => Cause::NoPerfEvents,
        _ if !environment.reachable => Cause::Seccomp,
        (_, Some(Obstacle::Filters)) => Cause::NoFilters,
        (Errno::ACCESS | Errno::PERM, _) => refusal(attempt, environment),
        (_, Some(Obstacle::FollowingThreads)) => Cause::CannotFollowThreads,
        (_, Some(Obstacle::Thread)) => Cause::OnlyWholeCpus,
        (Errno::NODATA, _) if encoding.kind() == PmuKind::Core => Cause::NeedsAuxiliary,
        (Errno::NOSPC, _) if breakpoint => Cause::NoBreakpointSlot,
        (Errno::INVAL | Errno::OPNOTSUPP, _) if breakpoint => Cause::BadBreakpoint,
        (Errno::INVAL, _) if encoding.is_topdown() => Cause::NeedsSlots,
        // x86 answers EINVAL for a cache event that makes no sense on its model.
        (Errno::INVAL, _) if encoding.attr_type == attr_type::CACHE => Cause::NoSuchEvent,
        (Errno::NOENT | Errno::NODEV | Errno::NXIO, _) => Cause::NoSuchEvent,
        (Errno::BUSY | Errno::INTR, _) => Cause::Busy,
        // The attribute has grown, and an older kernel takes it only if the new fields are 0.
        (Errno::TOOBIG, _) if encoding.config[4] != 0 => Cause::AbsentTerm("config4"),
        (Errno::TOOBIG, _) if encoding.config[3] != 0 => Cause::AbsentTerm("config3"),
        _ => Cause::Rejected(errno.raw_os_error()),
    }
}

fn refusal(attempt: Attempt<'_>, environment: &Environment) -> Cause {
    let needed = match attempt {
        Attempt { errno: Errno::PERM, encoding, .. } if encoding.attr_type == attr_type::TRACEPOINT => -1,
        Attempt { whole_cpu: true, .. } => 0,
        Attempt { counts_kernel: true, .. } => 1,
        _ => 2,
    };
    match (environment.paranoid, attempt.foreign_target) {
        (Some(level @ 3..), None) if !environment.admin => Cause::Paranoid { level, needed },
        _ if environment.perfmon => Cause::SecurityPolicy,
        (_, Some((tid, uid))) => Cause::OtherUser { tid, uid },
        (Some(level), _) if level > needed => Cause::Paranoid { level, needed },
        _ => Cause::Capability,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const USER: Environment = Environment {
        paranoid: Some(2),
        perfmon: false,
        admin: false,
        reachable: true,
        lacks_core_pmu: false,
        virtualization: None,
        watchdog: false,
    };

    fn attempt(errno: Errno, encoding: &Encoding) -> Attempt<'_> {
        Attempt {
            errno,
            encoding,
            counts_kernel: false,
            whole_cpu: false,
            foreign_target: None,
            obstacle: None,
        }
    }

    #[test]
    fn a_refusal_names_the_smallest_grant() {
        let cycles = Encoding::new(None, attr_type::HARDWARE, 0);
        let denied = attempt(Errno::ACCESS, &cycles);
        let at = |level| Environment { paranoid: Some(level), ..USER };
        assert_eq!(diagnose(denied, &at(3)), Cause::Paranoid { level: 3, needed: 2 });
        assert_eq!(
            diagnose(denied, &Environment { perfmon: true, ..at(4) }),
            Cause::Paranoid { level: 4, needed: 2 }
        );
        assert_eq!(
            diagnose(Attempt { counts_kernel: true, ..denied }, &USER),
            Cause::Paranoid { level: 2, needed: 1 }
        );
        assert_eq!(
            diagnose(Attempt { whole_cpu: true, ..denied }, &at(1)),
            Cause::Paranoid { level: 1, needed: 0 }
        );
        assert_eq!(
            diagnose(Attempt { foreign_target: Some((7, 0)), ..denied }, &USER),
            Cause::OtherUser { tid: 7, uid: 0 }
        );
        assert_eq!(diagnose(denied, &at(-1)), Cause::Capability);
        assert_eq!(
            diagnose(denied, &Environment { perfmon: true, admin: true, ..at(3) }),
            Cause::SecurityPolicy
        );
    }

    #[test]
    fn a_missing_pmu_outranks_a_refusal_for_hardware_events_alone() {
        let guest = Environment {
            lacks_core_pmu: true,
            virtualization: Some("a KVM guest"),
            paranoid: Some(3),
            ..USER
        };
        let cause = |attr_type| diagnose(attempt(Errno::ACCESS, &Encoding::new(None, attr_type, 0)), &guest);
        assert_eq!(cause(attr_type::HARDWARE), Cause::NoPmu { virtualization: Some("a KVM guest") });
        assert_eq!(cause(attr_type::SOFTWARE), Cause::Paranoid { level: 3, needed: 2 });
    }

    #[test]
    fn the_refusals_of_memory_sampling_have_their_own_causes() {
        let loads = Encoding::new(None, attr_type::RAW, 0x1cd);
        assert_eq!(diagnose(attempt(Errno::NODATA, &loads), &USER), Cause::NeedsAuxiliary);
        let on_a_thread = Attempt { obstacle: Some(Obstacle::Thread), ..attempt(Errno::INVAL, &loads) };
        assert_eq!(diagnose(on_a_thread, &USER), Cause::OnlyWholeCpus);
    }

    #[test]
    fn a_kernel_with_a_shorter_attribute_is_named() {
        let mut filtered = Encoding::new(None, attr_type::RAW, 1);
        filtered.config[3] = 1;
        assert_eq!(diagnose(attempt(Errno::TOOBIG, &filtered), &USER), Cause::AbsentTerm("config3"));
    }

    #[test]
    fn a_driver_that_refuses_filters_with_eperm_is_not_taken_for_a_policy() {
        let raw = Encoding::new(None, attr_type::RAW, 1);
        let refused = Attempt { obstacle: Some(Obstacle::Filters), ..attempt(Errno::PERM, &raw) };
        assert_eq!(diagnose(refused, &USER), Cause::NoFilters);
    }

    #[test]
    fn a_filter_is_told_from_a_kernel_without_perf_events() {
        let clock = Encoding::new(None, attr_type::SOFTWARE, 1);
        let blocked = Environment { reachable: false, ..USER };
        assert_eq!(diagnose(attempt(Errno::NOSYS, &clock), &blocked), Cause::Seccomp);
        assert_eq!(
            diagnose(attempt(Errno::NOSYS, &clock), &Environment { paranoid: None, ..blocked }),
            Cause::NoPerfEvents
        );
    }
}
