//! Chooses samples.

use pmuon::CpuSet;
use pmuon::record::Thread;

use crate::perfdata::read::Header;

/// Which samples to take. An empty list allows everything.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Names of events, with or without their modifiers.
    pub events: Vec<String>,
    /// Names of threads.
    pub names: Vec<String>,
    /// Process ids.
    pub pids: Vec<u32>,
    /// Thread ids.
    pub tids: Vec<u32>,
    /// CPUs.
    pub cpus: Option<CpuSet>,
}

impl Filter {
    /// Whether `wanted` picks the event that a recording calls `name`.
    pub fn picks(wanted: &str, name: &str) -> bool {
        name.split_at_checked(wanted.len()).is_some_and(|(start, rest)| {
            start.eq_ignore_ascii_case(wanted) && (rest.is_empty() || rest.starts_with([':', '/']))
        })
    }

    /// An event with the whole of the wanted name shuts out those that only start with it.
    pub(super) fn takes_event(&self, header: &Header, event: usize) -> bool {
        let picks = |wanted: &String| {
            let names = Vec::from_iter((0..header.events.len()).map(|event| header.event_name(event)));
            match pmuon::events::position_of_name(wanted, names.iter().map(String::as_str)) {
                Some(named) => names[named] == names[event],
                None => Self::picks(wanted, &names[event]),
            }
        };
        self.events.is_empty() || self.events.iter().any(picks)
    }

    pub(super) fn takes_every_thread(&self) -> bool {
        self.pids.is_empty() && self.tids.is_empty() && self.names.is_empty() && self.cpus.is_none()
    }

    #[inline]
    pub(super) fn takes(&self, thread: Thread, name: &str, cpu: Option<u32>) -> bool {
        (self.pids.is_empty() || self.pids.contains(&thread.pid))
            && (self.tids.is_empty() || self.tids.contains(&thread.tid))
            && (self.names.is_empty()
                || self.names.iter().any(|wanted| wanted == name || wanted.trim() == name))
            && self.cpus.as_ref().is_none_or(|cpus| cpu.is_some_and(|cpu| cpus.contains(cpu)))
    }
}
