//! Arranges events into the groups that the kernel will accept.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::assign::Assigner;
use crate::event::{Encoding, EventGroup, EventList};
use crate::machine::{Machine, Pmu, PmuKind};

/// Adding a member costs the kernel time in proportion to the group's size.
pub(crate) const MOST_PACKED: usize = 64;

/// One encoding of one event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member {
    /// A position in [`EventList::events`].
    pub event: usize,
    /// A position in that event's encodings.
    pub encoding: usize,
}

/// Events to open under one leader.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlannedGroup {
    /// The kind of PMU that schedules the group.
    pub kind: PmuKind,
    /// That PMU, unless the group holds only the kernel's own events.
    pub pmu: Option<Arc<Pmu>>,
    /// The leader, then the rest.
    pub members: Vec<Member>,
    /// Whether the group must stay on the PMU.
    pub pinned: bool,
    /// Whether the group must have the PMU to itself.
    pub exclusive: bool,
    /// Whether the group may be split if the kernel will not run it whole.
    pub weak: bool,
}

impl PlannedGroup {
    /// A group like this one, of other members.
    pub fn with_members(&self, members: Vec<Member>) -> Self {
        Self { members, pmu: self.pmu.clone(), ..*self }
    }
}

impl EventList {
    /// The encoding that `member` stands for.
    pub fn encoding(&self, member: Member) -> &Encoding {
        &self.events[member.event].encodings[member.encoding]
    }
}

/// Plans `list`. A kernel group cannot span PMUs, so a written group gives one for each PMU in it.
///
/// Loose software events share groups, which makes them cheaper to start and to read. Loose hardware
/// events and weak groups are packed into the fewest groups that fit beside the pinned ones. Other
/// written groups stay as they are. Groups come in the order of their earliest events.
pub fn plan(list: &EventList, machine: &Machine) -> Vec<PlannedGroup> {
    let mut groups: Vec<PlannedGroup> = Vec::new();
    let mut software: Option<usize> = None;
    let mut movable: BTreeMap<&str, Vec<PlannedGroup>> = BTreeMap::new();
    for written in &list.groups {
        for mut group in split_by_pmu(list, written, machine) {
            match (group.kind, &group.pmu, software) {
                _ if group.pinned || group.exclusive => groups.push(group),
                (PmuKind::Core | PmuKind::Uncore, Some(_), _) if group.weak || !written.braced => {
                    movable.entry(list.encoding(group.members[0]).pmu_name()).or_default().push(group);
                }
                _ if written.braced => groups.push(group),
                (PmuKind::Software, _, Some(shared)) if groups[shared].members.len() < MOST_PACKED => {
                    groups[shared].members.append(&mut group.members);
                }
                (PmuKind::Software, ..) => {
                    software = Some(groups.len());
                    groups.push(PlannedGroup { weak: true, ..group });
                }
                _ => groups.push(group),
            }
        }
    }
    let mut assigner = Assigner::new(list, machine);
    for apart in movable.into_values() {
        let members: Vec<&[Member]> = apart.iter().map(|group| &group.members[..]).collect();
        // One event is no reason to load the catalog.
        let is_hardware = |member: &&Member| list.encoding(**member).kind() != PmuKind::Software;
        let has_rivals = members.iter().copied().flatten().filter(is_hardware).nth(1).is_some();
        match has_rivals.then(|| assigner.regroup(&members)).flatten() {
            Some(merged) => groups.extend(
                merged
                    .into_iter()
                    .map(|members| PlannedGroup { weak: true, ..apart[0].with_members(members) }),
            ),
            None => groups.extend(apart),
        }
    }
    groups
        .sort_by_cached_key(|group| group.members.iter().map(|member| (member.event, member.encoding)).min());
    for group in &mut groups {
        if let Some(slots) = group.members.iter().position(|&member| list.encoding(member).is_slots()) {
            group.members[..=slots].rotate_right(1);
        }
    }
    groups
}

fn split_by_pmu(list: &EventList, written: &EventGroup, machine: &Machine) -> Vec<PlannedGroup> {
    let events = &list.events[written.events.clone()];
    let mut groups: Vec<PlannedGroup> = Vec::new();
    for event in written.events.clone().filter(|&event| list.events[event].absence.is_none()) {
        // An event has no PMU twice.
        let of_earlier_events = groups.len();
        for (index, encoding) in list.events[event].encodings.iter().enumerate() {
            let (kind, member) = (encoding.kind(), Member { event, encoding: index });
            let pmu = encoding.pmu.clone().filter(|_| kind != PmuKind::Software);
            let name = pmu.as_deref().map(Pmu::name);
            match groups[..of_earlier_events]
                .iter_mut()
                .find(|group| group.kind == kind && group.pmu.as_deref().map(Pmu::name) == name)
            {
                Some(group) => group.members.push(member),
                None => groups.push(PlannedGroup {
                    kind,
                    pmu,
                    members: vec![member],
                    pinned: events.iter().any(|event| event.modifiers.pinned),
                    exclusive: events.iter().any(|event| event.modifiers.exclusive),
                    weak: events.iter().any(|event| event.modifiers.weak),
                }),
            }
        }
    }
    // Software events can join a core group, unless that would tie them to one type of core.
    let position = |kind| groups.iter().position(|group| group.kind == kind);
    if let (Some(core), Some(software)) = (position(PmuKind::Core), position(PmuKind::Software))
        && !machine.is_hybrid()
    {
        let members = groups[software].members.clone();
        groups[core].members.extend(members);
        groups.remove(software);
    }
    groups
}
