//! What the kernel knows about a target apart from its counters.
//!
//! A user who may not count in the kernel would see no context switches. The resource accounts
//! stand in for the caller's own, and switch records for a command's.

use pmuon_events::{Event, Generic};
use rustix::io::Result;

use super::removal::Removal;
use super::stopwatch::Stopwatch;
use super::switches::SwitchRecords;
use crate::open::opener::Opener;
use crate::sys::process::Usage;
use crate::target::this_thread;
use crate::{Cause, Source};

pub(crate) enum Accounts {
    None,
    /// `watch` is `None` once it has been worked by a stranger, whose accounts are its own.
    Own {
        whose: Whose,
        id: u32,
        watch: Option<Stopwatch>,
    },
    /// A command, or running tasks. `switches` is there if it is needed, and the counters cover a
    /// command's whole tree for its whole life.
    Others {
        removal: Removal,
        switches: Option<SwitchRecords>,
    },
}

#[derive(Clone, Copy)]
pub(crate) enum Whose {
    Thread,
    Process,
}

impl Whose {
    fn id(self) -> u32 {
        match self {
            Self::Thread => this_thread(),
            Self::Process => std::process::id(),
        }
    }

    /// The context switches so far, if the caller is the one with this `id`.
    fn switches(self, id: u32) -> Option<u64> {
        (self.id() == id).then(|| match self {
            Self::Thread => Usage::of_this_thread().switches,
            Self::Process => Usage::of_this_process().switches,
        })
    }
}

/// What gives context switches in place of a counter.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StandIn {
    pub source: Source,
    /// What it covers.
    pub scope: &'static str,
}

/// Whether the accounts can give `event`, which the kernel refused for `cause`.
pub(crate) fn stand_in_for(event: &Event, cause: &Cause) -> bool {
    event.generic() == Some(Generic::CONTEXT_SWITCHES)
        && *cause == Cause::Paranoid { level: 2, needed: 1 }
        && Usage::is_available()
}

impl Accounts {
    pub fn of_this(whose: Whose) -> Self {
        Self::Own { whose, id: whose.id(), watch: Some(Stopwatch::default()) }
    }

    /// For running threads, or the first threads of processes. It comes before their counters, so
    /// that no `exec` falls in between.
    pub fn of_running(tids: &[u32]) -> Result<Self> {
        Ok(Removal::of_threads(tids)?.map_or(Self::None, |removal| Self::Others { removal, switches: None }))
    }

    /// For the command `pid`, whose counters `opener` has opened.
    pub fn of_command(pid: u32, opener: &Opener<'_>, covers_all: bool) -> Result<Self> {
        let mut events = opener.list.events.iter().zip(&opener.refusals);
        let is_needed = events.any(|(event, causes)| causes.iter().any(|cause| stand_in_for(event, cause)));
        Ok(Self::Others {
            removal: Removal::of_command(pid)?,
            switches: (covers_all && is_needed).then(|| SwitchRecords::open(pid, opener.machine())).flatten(),
        })
    }

    pub fn stand_in(&self) -> Option<StandIn> {
        let (source, scope) = match self {
            Self::Own { whose: Whose::Thread, .. } => (Source::Rusage, "this thread"),
            Self::Own { whose: Whose::Process, .. } => (Source::Rusage, "every thread of this process"),
            Self::Others { switches: Some(_), .. } => {
                (Source::SwitchRecords, "the command and its descendants")
            }
            Self::Others { .. } | Self::None => return None,
        };
        Some(StandIn { source, scope })
    }

    pub fn set_running(&mut self, running: bool) {
        match self {
            Self::Own { whose, id, watch } => match (watch.as_mut(), whose.switches(*id)) {
                (Some(watch), Some(switches)) => watch.set_running(running, switches),
                _ => *watch = None,
            },
            // The records run on through a pause.
            Self::Others { switches, .. } => {
                switches.take_if(|records| !running && !matches!(records.total(), Ok(Some(_))));
            }
            Self::None => {}
        }
    }

    /// The context switches so far, and a cause that makes the threads' counts meaningless.
    pub fn read(&self) -> Result<(Option<u64>, Option<Cause>)> {
        match self {
            Self::Own { whose, id, watch } => {
                Ok((watch.zip(whose.switches(*id)).map(|(watch, switches)| watch.read(switches)), None))
            }
            Self::Others { removal, .. } if removal.has_happened()? => {
                Ok((None, Some(Cause::PrivilegedCommand)))
            }
            Self::Others { switches, .. } => {
                Ok((switches.as_ref().map_or(Ok(None), SwitchRecords::total)?, None))
            }
            Self::None => Ok((None, None)),
        }
    }
}
