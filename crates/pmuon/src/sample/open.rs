//! Opens the events on a target, and connects them to their rings.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::{AsFd, OwnedFd};
use std::process::Command;
use std::sync::Arc;

use pmuon_events::CpuSet;
use pmuon_events::sampling::Trace;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;

use super::buffer::Buffer;
use super::events::{Catalog, Role, SampledEvent};
use super::gaps::Lookouts;
use super::hardware::caveats;
use super::rings::{Owner, map_rings};
use super::settings::Settings;
use super::shape::Shape;
use super::streams::{Stream, Streams};
use crate::count::builder::{descriptors_wanted, open_sites};
use crate::count::layout::Layout;
use crate::count::removal::Removal;
use crate::count::site::{OpenGroup, Place, Site};
use crate::open::attr::Mode;
use crate::open::opener::Opener;
use crate::sys::event::{EventFd, Subject};
use crate::sys::mapping::ForkFlag;
use crate::table::quoted;
use crate::target::{Scope, this_thread};
use crate::{Error, Follow, Refusal, Result, Target, Workload};

/// Up to so many threads have a ring each, if they follow nothing. Their periods are then exact,
/// because no part of one is left behind on another CPU.
const MOST_THREAD_RINGS: usize = 16;

pub(crate) struct Opened {
    pub streams: Arc<Streams>,
    pub buffers: Vec<Buffer>,
    /// Readable when a ring wants reading.
    pub ready: OwnedFd,
    pub notes: Vec<String>,
    pub lookouts: Lookouts,
}

pub(crate) fn on_target(settings: &Settings, target: &Target) -> Result<Opened> {
    let mut shape = Shape::new(settings)?;
    let scope = target.scope(&settings.machine)?;
    let follow = match scope {
        Scope::Cpus(..) if shape.trace() == Some(Trace::IntelBts) => {
            return Err(Error::bad_setting(
                "`intel_bts` does not say which thread took a branch, so it cannot trace whole CPUs",
                "trace a command, process or thread, or sample `branches:u` at period 1",
            ));
        }
        Scope::Cpus(..) => Follow::Nothing,
        _ => shape.follow(target.default_follow())?,
    };
    shape.spread = spread(&shape, &scope, follow)?;
    let mut opener = opener_for(&shape, Mode { follow, start_on_exec: false });
    let wanted = descriptors_with_rings(&opener, &shape, &scope)?;
    let mut opened = open(&mut opener, &shape, &scope, this_thread())
        .map_err(|error| error.needing_descriptors(wanted))?;
    opened.lookouts.removal = match (target, &scope) {
        (Target::ThisThread | Target::ThisProcess, _) | (_, Scope::Cpus(..)) => None,
        (_, Scope::Threads(ids) | Scope::Processes(ids)) => Removal::of_threads(ids).ok().flatten(),
    };
    Ok(opened)
}

/// `prepare` runs before the command's `exec`, and is given its id.
pub(crate) fn on_command<T: Send>(
    settings: &Settings,
    command: Command,
    prepare: impl FnOnce(Opened, u32) -> Result<T> + Send,
) -> Result<(T, Workload)> {
    for_command(settings, this_thread(), |open| {
        Workload::spawn_gated(command, |pid| prepare(open(pid)?, pid))
    })
}

/// `launch` gets the means to open the events on a command that is held short of its `exec`.
pub(crate) fn for_command<T>(
    settings: &Settings,
    caller: u32,
    launch: impl FnOnce(&mut (dyn FnMut(u32) -> Result<Opened> + Send)) -> Result<T>,
) -> Result<T> {
    let mut shape = Shape::new(settings)?;
    let (follow, any_thread) = (shape.follow(Follow::Children)?, Scope::Threads(vec![0]));
    shape.spread = spread(&shape, &any_thread, follow)?;
    let mut opener = opener_for(&shape, Mode { follow, start_on_exec: true });
    let wanted = descriptors_with_rings(&opener, &shape, &any_thread)?;
    launch(&mut |pid| {
        let mut opened = open(&mut opener, &shape, &Scope::Threads(vec![pid]), caller)?;
        let removal = Removal::of_command(pid).map_err(Error::while_trying_to("set up sampling"))?;
        opened.lookouts.removal = Some(removal);
        opened.lookouts.follows_children = follow == Follow::Children;
        Ok(opened)
    })
    .map_err(|error| error.needing_descriptors(wanted))
}

/// The CPUs whose rings the threads share, if they do. Inherited events have no other way.
fn spread(shape: &Shape<'_>, scope: &Scope, follow: Follow) -> Result<Option<CpuSet>> {
    let settings = shape.settings;
    let has_own_rings = match scope {
        Scope::Cpus(..) => true,
        // Each type of core has an SPE PMU of its own, and an AUX ring takes only one.
        _ if shape.trace().is_some() => shape.trace() == Some(Trace::IntelBts),
        _ if follow != Follow::Nothing => false,
        Scope::Threads(tids) if tids.len() <= MOST_THREAD_RINGS => true,
        _ => settings.for_overflows,
    };
    (!has_own_rings).then(|| online_cpus(settings)).transpose()
}

fn online_cpus(settings: &Settings) -> Result<CpuSet> {
    settings.machine.online_cpus().map_err(Error::while_trying_to("list the online CPUs"))
}

fn opener_for<'a>(shape: &'a Shape<'_>, mode: Mode) -> Opener<'a> {
    let mut opener = Opener::new(&shape.list, &shape.settings.machine, mode);
    opener.sampling = Some(shape);
    opener
}

/// With a ring for each thread, the owners at most double the need.
fn descriptors_with_rings(opener: &Opener<'_>, shape: &Shape<'_>, scope: &Scope) -> Result<usize> {
    let events = descriptors_wanted(opener, scope)?;
    Ok(events + shape.spread.as_ref().map_or(events, CpuSet::len))
}

/// `caller` is a thread of this process, to bear the owners of shared rings.
fn open(opener: &mut Opener<'_>, shape: &Shape<'_>, scope: &Scope, caller: u32) -> Result<Opened> {
    let mut sites = open_sites(opener, scope).map_err(Error::of_sampling)?;
    check_refusals(opener, shape, &sites)?;
    if let Scope::Cpus(chosen, cgroup) = scope {
        sites.extend(track_other_cpus(opener, shape, chosen, cgroup.as_deref())?);
    }
    let (mut events, first_events) = describe(opener, shape);

    // A ring is named by its CPU, or else by its thread.
    let ring_name =
        |site: &Site, group: &OpenGroup| (group.cpu, tid_of(site).filter(|_| group.cpu.is_none()));
    let mut names: Vec<_> =
        sites.iter().flat_map(|site| site.groups.iter().map(move |group| ring_name(site, group))).collect();
    names.sort_unstable();
    names.dedup();
    let mut tracers = BTreeMap::new();
    for (site, group) in sites.iter().flat_map(|site| site.groups.iter().map(move |group| (site, group))) {
        if events[first_events[group.blueprint]].trace.is_some() {
            tracers.entry(ring_name(site, group)).or_insert((&group.events[0], tid_of(site)));
        }
    }
    let owner = |name: &(Option<u32>, Option<u32>)| match (tracers.get(name), *name, scope) {
        (Some(&(event, _)), ..) => Owner::Tracer(event),
        (_, (Some(cpu), _), Scope::Cpus(..)) => Owner::Idle(Subject::Cpu(cpu)),
        (_, (Some(cpu), _), _) => Owner::Idle(Subject::TaskOnCpu(caller, cpu)),
        (_, (None, tid), _) => Owner::Idle(Subject::Task(tid.unwrap_or(caller))),
    };
    let mut notes = shape.notes.clone();
    notes.extend(stranded(&events).into_iter().chain(caveats(&events, shape.settings)));
    let rings = map_rings(shape, &names.iter().map(owner).collect::<Vec<_>>(), &mut notes)?;
    let (mut owners, mut buffers, mut numbers) = (Vec::new(), Vec::new(), BTreeMap::new());
    for (name, (owner, ring)) in names.into_iter().zip(rings).filter_map(|(name, ring)| Some((name, ring?))) {
        let mut buffer = Buffer::new(ring, name.0, name.1);
        buffer.tracer = shape.trace().zip(tracers.get(&name).map(|&(_, tid)| tid));
        numbers.insert(name, owners.len());
        owners.push(owner);
        buffers.push(buffer);
    }

    let failed = Error::while_trying_to("set up sampling");
    let spread = shape.spread.clone().map(|cpus| (shape.settings.machine.clone(), cpus));
    let (mut all, mut lookouts) = (Vec::new(), Lookouts { spread, ..Lookouts::default() });
    for mut site in sites {
        if let (Place::Cpu(cpu), Some(hotplug)) = (site.place, site.hotplug.take()) {
            lookouts.hotplugs.push((cpu, hotplug));
        }
        for group in std::mem::take(&mut site.groups) {
            let Some(&ring) = numbers.get(&ring_name(&site, &group)) else { continue };
            let first = first_events[group.blueprint];
            for (event, fd) in (first..first + group.events.len()).rev().zip(group.events) {
                let id = fd.id().map_err(&failed)?;
                events[event].ids.push(id);
                let owns_ring = events[event].trace.is_some() && owners[ring].id() == Ok(id);
                all.push(Stream { fd, id, event, ring, owns_ring, tid: tid_of(&site) });
            }
        }
    }
    let (settings, mode) = (shape.settings, opener.mode());
    let streams = Streams {
        all,
        owners,
        catalog: Catalog::new(events),
        inherited: mode.follow != Follow::Nothing,
        starts_at_exec: mode.start_on_exec,
        masks: settings.masks,
        clock: shape.clock(),
        flag: ForkFlag::new().map_err(&failed)?,
    };
    let ready = readiness(&streams.owners).map_err(&failed)?;
    connect(&streams).map_err(&failed)?;
    Ok(Opened { streams: Arc::new(streams), buffers, ready, notes, lookouts })
}

fn tid_of(site: &Site) -> Option<u32> {
    if let Place::Thread(tid) = site.place { Some(tid) } else { None }
}

/// A profile with an event missing would mislead, so any refusal is a failure.
fn check_refusals(opener: &Opener<'_>, shape: &Shape<'_>, sites: &[Site]) -> Result<()> {
    let layout = Layout::new(opener, sites, None);
    let refused = |side_band: bool| -> Vec<Refusal> {
        let events = layout.events.iter().zip(&shape.duties);
        let events =
            events.filter(|(_, duty)| matches!(duty.role, Role::SideBand | Role::Switches) == side_band);
        events
            .filter_map(|(event, _)| Some(Refusal::new(&event.event.name, event.refusal.clone()?)))
            .collect()
    };
    // What refuses every event refuses the side band too, which the user has not named.
    match [refused(false), refused(true)].into_iter().find(|refusals| !refusals.is_empty()) {
        Some(refusals) => Err(Error::CannotSample(refusals)),
        None => Ok(()),
    }
}

/// A program that is sampled on one CPU may have mapped its code while on another.
fn track_other_cpus(
    opener: &Opener<'_>,
    shape: &Shape<'_>,
    chosen: &CpuSet,
    cgroup: Option<&OwnedFd>,
) -> Result<Vec<Site>> {
    let tracker = opener.blueprints.iter().enumerate().find_map(|(index, blueprint)| {
        let is_tracker = shape.duties[blueprint.group.members.first()?.event].role == Role::SideBand;
        Some((index, blueprint.attrs.as_ref()?.first()?)).filter(|_| is_tracker)
    });
    let Some((blueprint, attr)) = tracker else { return Ok(Vec::new()) };
    let track = |cpu| {
        let subject = cgroup.map_or(Subject::Cpu(cpu), |cgroup| Subject::CgroupOnCpu(cgroup.as_fd(), cpu));
        let event = EventFd::open(attr, subject, None).map_err(Error::while_trying_to("set up sampling"))?;
        let groups = OpenGroup::new(blueprint, Some(cpu), vec![event]).into_iter().collect();
        Ok(Site { groups, ..Site::new(Place::Cpu(cpu)) })
    };
    online_cpus(shape.settings)?.iter().filter(|&cpu| !chosen.contains(cpu)).map(track).collect()
}

/// The events that opened, and the position among them of each blueprint's leader.
fn describe(opener: &Opener<'_>, shape: &Shape<'_>) -> (Vec<SampledEvent>, Vec<usize>) {
    let (mut events, mut leaders) = (Vec::new(), Vec::new());
    for blueprint in &opener.blueprints {
        let leader = events.len();
        leaders.push(leader);
        for (&member, attr) in blueprint.group.members.iter().zip(blueprint.attrs.iter().flatten()) {
            events.push(shape.describe(member, leader, attr));
        }
    }
    (events, leaders)
}

/// A group is split where it spans PMUs or does not fit, and then only one part has samples.
fn stranded(events: &[SampledEvent]) -> Option<String> {
    let groups = events.chunk_by(|a, b| a.leader == b.leader);
    let mute = groups.filter(|group| group.iter().all(|event| event.role == Role::Counted));
    let names: BTreeSet<&str> = mute.flatten().map(SampledEvent::name).collect();
    (!names.is_empty()).then(|| {
        format!(
            "the samples lack the values of {}, which cannot run in the sampled event's group",
            quoted(names)
        )
    })
}

/// An owner whose thread has exited is always ready, so only changes count.
fn readiness(owners: &[EventFd]) -> Result<OwnedFd, Errno> {
    let ready = epoll::create(CreateFlags::CLOEXEC)?;
    for owner in owners {
        epoll::add(&ready, owner, EventData::new_u64(0), EventFlags::IN | EventFlags::ET)?;
    }
    Ok(ready)
}

/// Leaves the side band running, and the rest one switch away from it.
fn connect(streams: &Streams) -> Result<(), Errno> {
    for stream in &streams.all {
        let is_side_band = streams.event_of(stream).role == Role::SideBand;
        // Inherited events are opened running.
        if streams.inherited && !streams.is_gated(stream) {
            stream.fd.set_enabled(false)?;
        }
        if is_side_band || !streams.is_gated(stream) {
            streams.connect(stream)?;
        }
        if is_side_band && !streams.inherited && !streams.starts_at_exec {
            stream.fd.set_enabled(true)?;
        }
    }
    Ok(())
}
