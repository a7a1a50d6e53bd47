//! Gaps in sampling that no record tells of, and only the end shows.

use std::collections::BTreeMap;
use std::time::Duration;

use pmuon_events::{CpuSet, Machine, PmuKind};

use super::events::Role;
use super::streams::{Stream, Streams};
use crate::Cause;
use crate::count::hotplug::{Hotplug, OFFLINE};
use crate::count::removal::{Removal, leaves_out_descendants};
use crate::sys::children;
use crate::target::workload::Ending;

/// Events on several CPUs are not started at one instant, so a share this high is taken as all.
const NEARLY_ALL: f64 = 0.95;
/// Nor does a share of less time than this say anything.
const SHORTEST_NANOSECONDS: u64 = 5_000_000;

/// Watches for what takes events away, or lets the target out of their reach.
#[derive(Default)]
pub(crate) struct Lookouts {
    pub removal: Option<Removal>,
    pub follows_children: bool,
    /// The id and ending of a command that is sampled from start to end, with its descendants.
    pub audit: Option<(u32, Ending)>,
    /// For each CPU that is sampled as a whole.
    pub hotplugs: Vec<(u32, Box<Hotplug>)>,
    /// The machine and the CPUs that were online, where threads have events for each.
    pub spread: Option<(Machine, CpuSet)>,
}

impl Lookouts {
    /// A sentence for each reason why an event was not counting for some of the time.
    pub fn gaps(&self, streams: &Streams) -> Vec<String> {
        let mut gaps = shared_counters(streams);
        if self.removal.as_ref().is_some_and(|removal| removal.has_happened() == Ok(true))
            || self.misses_descendants(streams) == Some(true)
        {
            let cause = Cause::PrivilegedCommand;
            gaps.push(format!("samples are missing: {cause}\n  fix: {}", cause.fix().unwrap_or_default()));
        }
        let offline = self.hotplugs.iter().filter(|(_, hotplug)| hotplug.generation() == Ok(OFFLINE));
        gaps.extend(offline.map(|&(cpu, _)| format!("samples are missing: {}", Cause::CpuOffline(cpu))));
        if let Some((machine, sampled)) = &self.spread {
            let new = machine.online_cpus().unwrap_or_default();
            let new = new.iter().filter(|&cpu| !sampled.contains(cpu));
            gaps.extend(new.map(|cpu| format!("CPU {cpu} came online after the start, and has no samples")));
        }
        gaps
    }

    /// For a command that has exited.
    fn misses_descendants(&self, streams: &Streams) -> Option<bool> {
        let (pid, ending) = self.audit.as_ref()?;
        let (_, usage) = ending.get().copied().or_else(|| children::wait(*pid, false).ok())?;
        // Each stream is enabled for as long as any thread runs, on whichever CPU.
        for stream in &streams.all {
            if !leaves_out_descendants(Duration::from_nanos(streams.read(stream)?.enabled), &usage) {
                return Some(false);
            }
        }
        Some(true)
    }
}

fn shared_counters(streams: &Streams) -> Vec<String> {
    let mut by_event: BTreeMap<usize, Vec<&Stream>> = BTreeMap::new();
    for stream in &streams.all {
        let event = streams.event_of(stream);
        let leader = &streams.catalog.events[event.leader];
        if matches!(event.role, Role::Sampled(_))
            && !event.is_auxiliary()
            && leader.pmu.as_ref().is_some_and(|pmu| pmu.kind() == PmuKind::Core)
        {
            by_event.entry(event.position).or_default().push(stream);
        }
    }
    let caveat = |own: Vec<&Stream>| {
        let name = streams.event_of(own[0]).name();
        match share_on_a_counter(streams, &own) {
            None => Some(format!(
                "`{name}` is pinned and lost its counter, so its samples stop early or are missing"
            )),
            Some(share) if share < NEARLY_ALL => Some(format!(
                "`{name}` had a counter for {:.0}% of the time, and has samples of that part alone",
                100.0 * share
            )),
            Some(_) => None,
        }
    };
    by_event.into_values().filter_map(caveat).collect()
}

/// `own` are the streams of one event. `None` if any of them was evicted.
fn share_on_a_counter(streams: &Streams, own: &[&Stream]) -> Option<f64> {
    // A thread's streams for each CPU or type of core are all enabled at once, and run by turns.
    let (mut enabled, mut running) = (BTreeMap::new(), 0);
    for stream in own {
        let reading = streams.read(stream)?;
        let longest = enabled.entry(stream.tid.ok_or(stream.ring)).or_insert(0);
        *longest = reading.enabled.max(*longest);
        running += reading.running;
    }
    let enabled: u64 = enabled.values().sum();
    // While one type of core has the event masked, another has it enabled.
    let is_unknown = streams.masks && own.iter().any(|stream| stream.event != own[0].event);
    Some(if is_unknown || enabled < SHORTEST_NANOSECONDS { 1.0 } else { running as f64 / enabled as f64 })
}
