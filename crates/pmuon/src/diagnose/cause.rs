//! Why an event has no count, and what to do about it.

use std::{fmt, io};

use pmuon_events::{Absence, CpuSet, Event, Origin};

use crate::Status;

/// Why an event has no count. It prints as one line; [`fix`](Self::fix) gives the remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The machine has no hardware counters.
    NoPmu {
        /// The sort of virtual machine, if it is one.
        virtualization: Option<&'static str>,
    },
    /// The kernel was built without perf events.
    NoPerfEvents,
    /// The CPU or the kernel has no such event.
    NoSuchEvent,
    /// It is an event of this other CPU model.
    OtherModel(&'static str),
    /// The kernel does not offer the PMU with this name.
    AbsentPmu(&'static str),
    /// The kernel's driver lacks this field, or has too few bits for it.
    AbsentTerm(&'static str),
    /// The CPU says that it does not implement the event.
    NotImplemented,
    /// It is a portable event with no counterpart on this CPU.
    NotMapped,
    /// The PMU cannot leave out privilege levels, idle time or guests.
    NoFilters,
    /// The event happens only in the kernel, which its modifiers leave out.
    KernelOnly,
    /// A top-down event is outside a group that `slots` leads.
    NeedsSlots,
    /// Intel's load-latency event is sampled without the auxiliary event that has to lead it.
    NeedsAuxiliary,
    /// The hardware raises the event only while it is sampled.
    OnlySampled,
    /// The event's PMU cannot follow a thread on this kernel.
    OnlyWholeCpus,
    /// The debug registers cannot watch this address, length and access.
    BadBreakpoint,
    /// Every debug register is in use.
    NoBreakpointSlot,
    /// The event's PMU serves none of the chosen CPUs.
    OtherCpus(CpuSet),
    /// The cgroup has no `perf_event` controller.
    NoCgroupController,
    /// The kernel cannot follow new threads without following new processes too.
    CannotFollowThreads,
    /// The event's PMU counts, but does not sample.
    NoSampling,
    /// The event can be sampled, but not with this.
    NoSamplingWith(&'static str),
    /// The kernel refused, with this `errno`, for no reason that pmuon can tell.
    Rejected(i32),
    /// tracefs is not mounted.
    TracefsUnmounted,
    /// tracefs is closed to this user.
    TracefsClosed,
    /// `kernel.perf_event_paranoid` forbids it.
    Paranoid {
        /// The current setting.
        level: i64,
        /// The highest setting that would allow it.
        needed: i64,
    },
    /// It takes a capability that this process lacks.
    Capability,
    /// The event can be sampled, but this takes the right to count in the kernel.
    PrivilegedFeature(&'static str),
    /// A security module forbids it.
    SecurityPolicy,
    /// A seccomp filter blocks the system call.
    Seccomp,
    /// The target belongs to another user, or has made itself undumpable.
    OtherUser {
        /// The target thread.
        tid: u32,
        /// Its owner.
        uid: u32,
    },
    /// The target gained privileges at `exec`, so the kernel took its counters away.
    PrivilegedCommand,
    /// The group needs more counters than it can ever get at once.
    GroupDoesNotFit {
        /// How many of its events run together.
        fitting: usize,
        /// The first event that does not join them.
        misfit: String,
        /// Which events collide and why, if the planner can tell.
        collision: Option<String>,
        /// Whether the NMI watchdog is on.
        watchdog: bool,
    },
    /// Another user of the PMU has taken it over.
    Busy,
    /// A pinned event found no free counter.
    Evicted {
        /// Whether the NMI watchdog is on.
        watchdog: bool,
    },
    /// The event was waiting for a counter for the whole time.
    NoTurn {
        /// Whether the NMI watchdog is on.
        watchdog: bool,
    },
    /// The target ran, but only on core types that cannot count the event.
    OtherCoreType,
    /// This CPU was offline for some of the time, so the kernel removed its counters.
    CpuOffline(u32),
    /// Counting was never started.
    NeverStarted,
    /// The event was switched off for the whole time, while others counted.
    Disabled,
    /// It cannot be counted for one function alone, for this reason.
    NotForFunction(&'static str),
    /// The function's calls are so short that the stops around them make up most of the count.
    CallsTooShort,
}

impl Cause {
    /// Why `event` cannot be counted, if that is plain without asking the kernel.
    pub fn foregone(event: &Event) -> Option<Self> {
        Some(match (&event.origin, &event.absence) {
            (Origin::HiddenTracepoint { mounted: true }, _) => Self::TracefsClosed,
            (Origin::HiddenTracepoint { mounted: false }, _) => Self::TracefsUnmounted,
            (_, None) => return None,
            (_, Some(Absence::OtherModel(model))) => Self::OtherModel(model),
            (_, Some(Absence::NoPmu(pmu))) => Self::AbsentPmu(pmu),
            (_, Some(Absence::NoTerm(term))) => Self::AbsentTerm(term),
            (_, Some(Absence::NotMapped)) => Self::NotMapped,
            (_, Some(_)) => Self::NotImplemented,
        })
    }

    /// The status of a count that is missing for this cause.
    pub fn status(&self) -> Status {
        use Cause::*;
        match self {
            NoPmu { .. }
            | NoPerfEvents
            | NoSuchEvent
            | OtherModel(_)
            | AbsentPmu(_)
            | AbsentTerm(_)
            | NotImplemented
            | NotMapped
            | NoFilters
            | KernelOnly
            | NeedsSlots
            | NeedsAuxiliary
            | OnlySampled
            | OnlyWholeCpus
            | BadBreakpoint
            | OtherCpus(_)
            | NoCgroupController
            | CannotFollowThreads
            | NoSampling
            | NoSamplingWith(_)
            | Rejected(_)
            | NotForFunction(_)
            | CallsTooShort
            | TracefsUnmounted => Status::Unsupported,
            TracefsClosed
            | Paranoid { .. }
            | Capability
            | PrivilegedFeature(_)
            | SecurityPolicy
            | Seccomp
            | OtherUser { .. }
            | PrivilegedCommand => Status::Denied,
            NoBreakpointSlot
            | GroupDoesNotFit { .. }
            | Busy
            | Evicted { .. }
            | NoTurn { .. }
            | OtherCoreType
            | CpuOffline(_)
            | NeverStarted
            | Disabled => Status::NotScheduled,
        }
    }

    /// The smallest change that would give a count, where there is one.
    pub fn fix(&self) -> Option<String> {
        const GRANT: &str = "give the program CAP_PERFMON (`sudo setcap cap_perfmon=ep PROGRAM`)";
        let or_free_a_counter = |fix: &str, watchdog: bool| match watchdog {
            true => format!(
                "{fix}; the NMI watchdog may hold a counter, which `sudo sysctl kernel.nmi_watchdog=0` frees"
            ),
            false => fix.to_owned(),
        };
        Some(match self {
            Self::NoPmu { virtualization: Some(_) } => "turn on the virtual PMU in the hypervisor, or use `task-clock`".into(),
            Self::NoPmu { .. } => "look for the PMU driver's complaint in `dmesg`, or use `task-clock`".into(),
            Self::NoPerfEvents => "use a kernel built with CONFIG_PERF_EVENTS".into(),
            Self::NoSuchEvent | Self::NotImplemented | Self::NotMapped => "find one that this CPU has with `pmuon list WORDS`".into(),
            Self::OtherModel(_) => "leave out the part before `::`, to look the name up for this CPU".into(),
            Self::AbsentPmu(_) => "load its driver, such as intel_uncore or amd_uncore; a virtual machine has none".into(),
            Self::AbsentTerm(_) => "use a kernel that knows this CPU, outside any virtual machine".into(),
            Self::NoFilters | Self::KernelOnly => "remove its modifiers".into(),
            Self::NeedsSlots => "write it as {slots,EVENT}".into(),
            Self::NeedsAuxiliary => "write it as {mem-loads-aux,EVENT}, or use `pmuon record --mem`".into(),
            Self::OnlySampled => "sample it, as `pmuon record --mem` does; `L1-dcache-loads` counts loads".into(),
            Self::OnlyWholeCpus => "measure whole CPUs (`-a`); AMD's IBS follows threads from Linux 6.2".into(),
            Self::BadBreakpoint => "use a length of 1, 2, 4 or 8 that divides the address, and on x86 `rw` in place of `r`".into(),
            Self::NoBreakpointSlot => "watch fewer addresses; most CPUs have four slots, shared with debuggers".into(),
            Self::OtherCpus(cpus) => format!("choose a CPU among {cpus}"),
            Self::NoCgroupController => "enable any controller, which brings that one too: `echo +pids | sudo tee /sys/fs/cgroup/cgroup.subtree_control`".into(),
            Self::CannotFollowThreads => "use `Follow::Children`, or Linux 5.13 or later".into(),
            Self::NoSampling => "count it, or sample another event such as `cpu-clock`".into(),
            Self::NoSamplingWith(feature) => format!("sample it without {feature}"),
            Self::Rejected(_) => return None,
            Self::TracefsUnmounted => "`sudo mount -t tracefs tracefs /sys/kernel/tracing`, or run as root".into(),
            Self::TracefsClosed => "run as root, or open tracefs to your group: `sudo mount -o remount,mode=750,gid=GROUP /sys/kernel/tracing`".into(),
            // The patches that add levels 3 and 4 do not all honour CAP_PERFMON.
            Self::Paranoid { level: 3.., needed } => format!("`sudo sysctl kernel.perf_event_paranoid={needed}`, or run as root"),
            Self::Paranoid { needed, .. } => format!("`sudo sysctl kernel.perf_event_paranoid={needed}`, or {GRANT}"),
            Self::Capability => GRANT.into(),
            Self::PrivilegedFeature(_) => format!("leave them out, `sudo sysctl kernel.perf_event_paranoid=1`, or {GRANT}"),
            Self::SecurityPolicy => "allow perf events in the SELinux, AppArmor or lockdown policy".into(),
            Self::Seccomp => "allow perf_event_open in the filter; for Docker, `--cap-add PERFMON`".into(),
            Self::OtherUser { .. } => format!("run as its owner, or {GRANT}"),
            Self::PrivilegedCommand => "run as the user that the target becomes, or count the CPUs".into(),
            Self::GroupDoesNotFit { watchdog, .. } => or_free_a_counter("split the group, or mark it `:W` to have it split", *watchdog),
            Self::Busy => "stop the other profiler or tracer".into(),
            Self::Evicted { watchdog } => or_free_a_counter("pin fewer events", *watchdog),
            Self::NoTurn { watchdog } => or_free_a_counter("count fewer events, or for longer", *watchdog),
            Self::OtherCoreType => "run the target on the event's type of core (`taskset`), or use an event that every type has".into(),
            Self::CpuOffline(_) => "leave that CPU out, or count in intervals, which resume once it is back".into(),
            Self::NotForFunction(_) => "count it for the whole program".into(),
            Self::CallsTooShort => "count a caller that runs for longer, or a hardware event at user level".into(),
            Self::Disabled => "enable it".into(),
            Self::NeverStarted => "start the counters before the work ends".into(),
        })
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoPmu { virtualization: Some(kind) } => {
                write!(f, "this machine exposes no hardware PMU ({kind})")
            }
            Self::NoPmu { .. } => f.write_str("this machine exposes no hardware PMU"),
            Self::NoPerfEvents => f.write_str("this kernel has no perf_event_open system call"),
            Self::NoSuchEvent => f.write_str("the kernel has no such event for this CPU"),
            Self::OtherModel(model) => write!(f, "it is an event of {model}, which this CPU is not"),
            Self::AbsentPmu(pmu) => write!(f, "the kernel does not offer its PMU, `{pmu}`"),
            Self::AbsentTerm(term) => write!(f, "the kernel's driver cannot set its `{term}`"),
            Self::NotImplemented => f.write_str("this CPU does not implement it"),
            Self::NotMapped => f.write_str("pmuon knows no event of this CPU that counts it"),
            Self::NoFilters => f.write_str("its PMU cannot filter by privilege level, idleness or guest"),
            Self::KernelOnly => f.write_str("it happens only in the kernel, which its modifiers leave out"),
            Self::NeedsSlots => f.write_str("top-down events count only in a group that `slots` leads"),
            Self::NeedsAuxiliary => f.write_str("on this CPU its data sources take a second event beside it"),
            Self::OnlySampled => f.write_str("the hardware raises it only while it is being sampled"),
            Self::OnlyWholeCpus => f.write_str("this kernel cannot have its PMU follow a thread"),
            Self::BadBreakpoint => {
                f.write_str("the debug registers cannot watch this address, length and access")
            }
            Self::NoBreakpointSlot => f.write_str("every hardware breakpoint slot is in use"),
            Self::OtherCpus(cpus) => write!(f, "its PMU is read only through CPUs {cpus}"),
            Self::NoCgroupController => f.write_str("the cgroup has no perf_event controller"),
            Self::CannotFollowThreads => {
                f.write_str("this kernel cannot follow new threads apart from new processes")
            }
            Self::NoSampling => {
                f.write_str("its PMU gives no interrupt at an overflow")
            }
            Self::NoSamplingWith(feature) => write!(f, "this kernel and PMU cannot sample it with {feature}"),
            Self::Rejected(errno) => {
                write!(f, "the kernel refused it: {}", io::Error::from_raw_os_error(*errno))
            }
            Self::TracefsUnmounted => f.write_str("tracefs, which names the tracepoints, is not mounted"),
            Self::TracefsClosed => {
                f.write_str("tracefs, which names the tracepoints, is closed to this user")
            }
            Self::Paranoid { level, needed } => {
                let forbidden = match needed {
                    ..=-1 => "this tracepoint",
                    0 => "counting whole CPUs",
                    1 => "counting in the kernel",
                    _ => "all counting",
                };
                write!(f, "kernel.perf_event_paranoid is {level}, which forbids {forbidden} to this user")
            }
            Self::Capability => f.write_str("it needs the CAP_PERFMON capability"),
            Self::PrivilegedFeature(feature) => write!(f, "this user may not sample {feature}"),
            Self::SecurityPolicy => f.write_str("a security policy forbids it, or it needs CAP_SYS_ADMIN"),
            Self::Seccomp => f.write_str("a seccomp filter blocks perf_event_open, as in most containers"),
            Self::OtherUser { tid, uid } => {
                write!(f, "process {tid} belongs to another user (uid {uid}), or is not dumpable")
            }
            Self::PrivilegedCommand => f.write_str(
                "the target ran a set-user-ID, privileged or unreadable program, so the kernel removed its counters",
            ),
            Self::GroupDoesNotFit { fitting: 0, .. } => {
                f.write_str("pinned events hold every counter that it could use")
            }
            Self::GroupDoesNotFit { fitting, misfit, collision, .. } => {
                write!(
                    f,
                    "the group can never run: after its first {fitting}, no counter is left for `{misfit}`"
                )?;
                collision.iter().try_for_each(|collision| write!(f, "; {collision}"))
            }
            Self::Busy => f.write_str("another program has exclusive use of its PMU"),
            Self::Evicted { .. } => f.write_str("it is pinned, and found no free counter"),
            Self::NoTurn { .. } => f.write_str("other events held the counters for the whole time"),
            Self::OtherCoreType => f.write_str("the target never ran on a type of core that counts it"),
            Self::CpuOffline(cpu) => write!(f, "CPU {cpu} went offline, so the kernel removed its counters"),
            Self::NotForFunction(why) => write!(f, "it cannot be counted for one function, as {why}"),
            Self::CallsTooShort => f.write_str("the calls are too short to tell from the stops around them"),
            Self::Disabled => f.write_str("it was disabled for the whole time"),
            Self::NeverStarted => f.write_str("counting had not started"),
        }
    }
}
