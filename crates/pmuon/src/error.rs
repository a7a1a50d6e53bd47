//! What can go wrong.

use std::borrow::Cow;
use std::path::PathBuf;
use std::{fmt, fs, io};

use pmuon_events::CpuSet;

use crate::Cause;
use crate::sys::process::descriptor_limits;
use crate::table::printable;

/// The result of anything in pmuon that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. It prints as its cause, with the smallest fix on a further line.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The event list is malformed, or has an unknown name.
    #[error(transparent)]
    Event(#[from] pmuon_events::Error),
    /// These events are known, but cannot be counted here.
    #[error("{}", Refusals("count", .0))]
    CannotCount(Vec<Refusal>),
    /// These events are known, but cannot give samples or overflows here.
    #[error("{}", Refusals("sample", .0))]
    CannotSample(Vec<Refusal>),
    /// No process or thread has this id.
    #[error("there is no live process or thread with id {0}")]
    NoSuchTask(u32),
    /// The target is an empty list of processes, threads or CPUs.
    #[error("the list of processes, threads or CPUs is empty")]
    EmptyTarget,
    /// A CPU is offline or does not exist.
    #[error("CPU {cpu} is offline or does not exist\n  fix: choose among the online CPUs, {online}")]
    AbsentCpu {
        /// The CPU that was asked for.
        cpu: u32,
        /// Those that there are.
        online: CpuSet,
    },
    /// A cgroup does not exist in the hierarchy that perf events follow.
    #[error("there is no cgroup `{}`\n  fix: {}", printable(&.name.to_string_lossy()), cgroup_fix(.root))]
    NoSuchCgroup {
        /// The name that was given.
        name: PathBuf,
        /// Where the hierarchy is mounted, if it is.
        root: Option<PathBuf>,
    },
    /// There are not enough file descriptors for every event on every thread or CPU.
    #[error(
        "the events need {needed} file descriptors, and the limit is {limit}\n  \
         fix: `ulimit -n {needed}`, or choose fewer events, threads or CPUs"
    )]
    DescriptorLimit {
        /// How many the process would have open.
        needed: u64,
        /// How many it may have.
        limit: u64,
    },
    /// The process has too few file descriptors left even to find out how many it needs.
    #[error("this process has used up its {limit} file descriptors\n  fix: close some, or raise `ulimit -n`")]
    NoDescriptors {
        /// How many it may have.
        limit: u64,
    },
    /// The target starts threads too fast for each to be counted exactly once.
    #[error(
        "the target starts threads too fast to attach without missing some or measuring them twice\n  \
         fix: measure its cgroup, or start it under pmuon"
    )]
    ThreadChurn,
    /// A command could not be started.
    #[error("cannot run `{}`: {}", printable(.program), launch_problem(.source))]
    Launch {
        /// The program's name.
        program: String,
        /// What `exec` said.
        source: io::Error,
    },
    /// An event cannot be part of a [`Group`](crate::Group).
    #[error("`{event}` cannot be part of a `Group`: {why}\n  fix: use `Counters`, which takes any list")]
    NotForGroup {
        /// The event as written.
        event: String,
        /// What stands in the way.
        why: &'static str,
    },
    /// The child of a `fork` used a [`Group`](crate::Group), or switched counters that count its parent.
    #[error("these counters belong to the parent process\n  fix: open new ones after `fork`")]
    Forked,
    /// A [`Sampler`](crate::Sampler), or what gives overflows, was used in the child of a `fork`.
    #[error("the samples belong to the parent process\n  fix: start sampling anew after `fork`")]
    SamplerForked,
    /// A setting for samples or overflows is out of range, or does not go with another.
    #[error("{problem}\n  fix: {fix}")]
    BadSetting {
        /// What is wrong.
        problem: Cow<'static, str>,
        /// What to do instead.
        fix: Cow<'static, str>,
    },
    /// The rings for samples need more locked memory than this user may have.
    #[error(
        "{rings} rings of {} KiB for samples need more locked memory than this user has left\n  \
         fix: use smaller rings, stop other profilers, or raise `ulimit -l` or kernel.perf_event_mlock_kb",
        .bytes >> 10
    )]
    LockedMemory {
        /// How many rings there would be.
        rings: usize,
        /// The size of each.
        bytes: usize,
    },
    /// A system call failed.
    #[error("cannot {action}: {source}{}", system_fix(.source))]
    System {
        /// What pmuon was doing.
        action: &'static str,
        /// What the kernel said.
        source: io::Error,
    },
}

/// An event that cannot be counted or sampled.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// The event as written.
    pub event: String,
    /// Why not.
    pub cause: Cause,
}

impl Refusal {
    /// For a program that reports missing counts in its own way.
    pub fn new(event: impl Into<String>, cause: Cause) -> Self {
        Self { event: event.into(), cause }
    }
}

impl Error {
    /// For `map_err`.
    pub(crate) fn while_trying_to<E: Into<io::Error>>(action: &'static str) -> impl Fn(E) -> Self {
        move |source| Self::System { action, source: source.into() }
    }

    pub(crate) fn bad_setting(
        problem: impl Into<Cow<'static, str>>,
        fix: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self::BadSetting { problem: problem.into(), fix: fix.into() }
    }

    pub(crate) fn refusal(event: &str, cause: Cause) -> Self {
        Self::CannotCount(vec![Refusal { event: event.to_owned(), cause }])
    }

    /// Sampling opens events by way of the code that counts, whose refusals are of counting.
    pub(crate) fn of_sampling(self) -> Self {
        if let Self::CannotCount(refusals) = self { Self::CannotSample(refusals) } else { self }
    }

    /// If this error is for lack of descriptors, says how many it takes to open `wanted` more than
    /// are open now.
    pub(crate) fn needing_descriptors(self, wanted: usize) -> Self {
        match &self {
            Self::System { source, .. } if source.raw_os_error() == Some(libc::EMFILE) => {
                let limit = descriptor_limit();
                let open = fs::read_dir("/proc/self/fd").map_or(limit, |entries| entries.count() as u64);
                Self::DescriptorLimit { needed: (open + wanted as u64).max(limit.saturating_add(1)), limit }
            }
            _ => self,
        }
    }
}

/// `main` and `unwrap` print errors through `Debug`, and should explain as well as any other way.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub(crate) fn descriptor_limit() -> u64 {
    descriptor_limits().and_then(|limits| limits.current).unwrap_or(u64::MAX)
}

fn cgroup_fix(root: &Option<PathBuf>) -> String {
    match root {
        Some(root) => format!("name a directory under {}, as /proc/PID/cgroup shows it", root.display()),
        None => "mount cgroup2, or the perf_event controller".to_owned(),
    }
}

fn system_fix(error: &io::Error) -> String {
    let is_filtered = || {
        fs::read("/proc/thread-self/status")
            .is_ok_and(|status| String::from_utf8_lossy(&status).contains("Seccomp:\t2"))
    };
    match error.raw_os_error() {
        Some(libc::EMFILE) => {
            format!("\n  fix: raise `ulimit -n`, which allows {} file descriptors", descriptor_limit())
        }
        Some(libc::EPERM | libc::ENOSYS) if is_filtered() => {
            "\n  fix: a seccomp filter is in force; allow the system call that `strace -Z` shows failing"
                .into()
        }
        _ => String::new(),
    }
}

fn launch_problem(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => "no such command, or its interpreter is missing".to_owned(),
        io::ErrorKind::PermissionDenied => "it is not an executable file, or not for this user".to_owned(),
        _ => error.to_string(),
    }
}

/// Prints each cause once, with the events that share it.
struct Refusals<'a>(&'static str, &'a [Refusal]);

impl fmt::Display for Refusals<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(verb, refusals) = self;
        let by_cause =
            crate::table::gather(refusals.iter().map(|refusal| (&refusal.cause, refusal.event.as_str())));
        for (index, (cause, events)) in by_cause.into_iter().enumerate() {
            write!(f, "{}cannot {verb} {events}: {cause}", if index == 0 { "" } else { "\n" })?;
            if matches!(cause, Cause::NoPmu { .. }) {
                f.write_str("\n  available here: software events, tracepoints, breakpoints (`pmuon list`)")?;
            }
            if let Some(fix) = cause.fix() {
                write!(f, "\n  fix: {fix}")?;
            }
        }
        Ok(())
    }
}
