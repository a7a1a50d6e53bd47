//! Notices that the kernel has removed a task's counters, as it does at a privileged `exec`.
//!
//! To the counters that looks like an exit. But an `exec` maps its program before anything else
//! can happen, so an exit that is recorded straight after one is the removal.

use std::time::Duration;

use perf_event_open_sys::bindings as abi;
use pmuon_events::Generic;
use rustix::io::{Errno, Result};

use crate::open::attr::{self, Mode};
use crate::sys::event::{EventFd, Subject};
use crate::sys::mapping::{Header, SmallRings};
use crate::sys::process::Usage;

pub(crate) enum Removal {
    /// The latest records of each watched thread.
    Trails(SmallRings),
    /// For a command that can have no ring, as locked memory is used up.
    FirstExec(Witness),
}

impl Removal {
    /// Watches those of the threads that it can.
    pub fn of_threads(tids: &[u32]) -> Result<Option<Self>> {
        let Ok(mut rings) = SmallRings::new() else { return Ok(None) };
        let mut attr = attr::helper(Generic::DUMMY, Mode::PLAIN);
        attr.set_comm(1);
        attr.set_mmap(1);
        attr.set_task(1);
        attr.set_write_backward(1);
        let mut watches_any = false;
        for &tid in tids {
            if let Some(event) = EventFd::open_if_allowed(&attr, Subject::Task(tid))? {
                watches_any |= rings.map(&event).is_ok();
            }
        }
        Ok(watches_any.then_some(Self::Trails(rings)))
    }

    /// Watches a command that has yet to `exec`.
    pub fn of_command(pid: u32) -> Result<Self> {
        Self::of_threads(&[pid])?.map_or_else(|| Witness::open(pid).map(Self::FirstExec), Ok)
    }

    pub fn has_happened(&self) -> Result<bool> {
        match self {
            Self::Trails(rings) => Ok(rings.newest_pairs().any(|[last, before]| is_removal(last, before))),
            Self::FirstExec(witness) => witness.was_removed(),
        }
    }
}

/// Whether a command's accounts show work that its counters, which ran for `counted`, must have lost.
///
/// Seeing each descendant's `exec` would take a ring on every CPU, and slow every `fork`. The accounts are
/// free, but rough: a process that is too brief for a clock tick has all its time called user time, its
/// uncounted exit too. In storms of forks that time reached 1.06 times the counted one.
pub(crate) fn leaves_out_descendants(counted: Duration, usage: &Usage) -> bool {
    const TICKS: Duration = Duration::from_millis(50);
    usage.user > 2 * counted + TICKS
}

fn is_removal(last: Header, before: Header) -> bool {
    (last.kind, before.kind) == (abi::PERF_RECORD_EXIT, abi::PERF_RECORD_COMM)
        && u32::from(before.misc) & abi::PERF_RECORD_MISC_COMM_EXEC != 0
}

/// Counts a command's user-level faults from `exec`. Every program takes some.
pub(crate) struct Witness {
    event: EventFd,
    pid: u32,
}

impl Witness {
    fn open(pid: u32) -> Result<Self> {
        let mode = Mode { start_on_exec: true, ..Mode::PLAIN };
        let attr = attr::leader(attr::helper(Generic::PAGE_FAULTS, mode), false, mode);
        Ok(Self { event: EventFd::open(&attr, Subject::Task(pid), None)?, pid })
    }

    fn was_removed(&self) -> Result<bool> {
        let has_no_faults =
            || Result::Ok(self.event.read_record::<1>()?.is_none_or(|record| record.first == 0));
        // No faults may also mean that it has only just started. Then its events still take members.
        let is_attached = || {
            let member = attr::helper(Generic::DUMMY, Mode::PLAIN);
            matches!(
                EventFd::open(&member, Subject::Task(self.pid), Some(&self.event)),
                Ok(_) | Err(Errno::MFILE)
            )
        };
        Ok(has_no_faults()? && !is_attached() && has_no_faults()?)
    }
}
