//! Turns settings into the events to open, and the sampling half of their attributes.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use perf_event_open_sys::bindings as abi;
use pmuon_events::sampling::{MemoryPlan, Sieve, Trace};
use pmuon_events::{
    BranchFilter, CpuSet, Encoding, Event, EventList, Levels, Member, Origin, PmuKind, resolve,
};

use super::events::Role;
use super::hardware::{Extras, LEVELS_IN_SOFTWARE, complete_spe, first_precision, set_flag};
use super::rate::Rate;
use super::settings::{Clock, Settings, SideBand};
use crate::open::attr;
use crate::open::resolve::resolve_here;
use crate::record::Fields;
use crate::sys::event::Attr;
use crate::{Cause, Error, Follow, Result};

/// A record's size has 16 bits, and is a multiple of 8.
pub(super) const LARGEST_RECORD: usize = 65_528;
/// BTS is not throttled, and hands over thousands of branches at once.
const TRACED_BRANCHES_PER_SECOND: u64 = 10_000_000;
/// The fields that end records other than samples. Events that share a ring must agree on them.
const IDENTITY: Fields = Fields(
    Fields::TID.0
        | Fields::TIME.0
        | Fields::ID.0
        | Fields::STREAM_ID.0
        | Fields::CPU.0
        | Fields::IDENTIFIER.0,
);

/// What one event of the list is for.
#[derive(Clone, Copy)]
pub(super) struct Duty {
    pub role: Role,
    /// Whether samples carry the values of its group.
    reads_group: bool,
    pub extras: Extras,
}

pub(super) struct Shape<'a> {
    pub settings: &'a Settings,
    /// The events asked for, then those that carry side-band records.
    pub list: EventList,
    pub duties: Vec<Duty>,
    pub notes: Vec<String>,
    pub spread: Option<CpuSet>,
    max_stack: u16,
    stack_copy: u32,
    /// Whether the kernel is from before Linux 6.0, which tells of a loss only with the next record.
    pub lacks_loss_counts: AtomicBool,
}

impl<'a> Shape<'a> {
    pub fn new(settings: &'a Settings) -> Result<Self> {
        settings.check()?;
        let (machine, mut notes) = (&settings.machine, Vec::new());
        let (mut list, sieves) = events_asked_for(settings, &mut notes)?;
        if let Some(event) = list.events.iter().find(|event| event.modifiers.own_sample_fields) {
            notes.push(format!(
                "`{}` has the same sample fields as every event, whatever its terms ask for",
                event.name
            ));
        }
        let mut duties = Vec::new();
        for group in &mut list.groups {
            // Loose events are not packed into groups, where they would be throttled and masked as one.
            group.braced = true;
            let events = &mut list.events[group.events.clone()];
            let reads_group = settings.group_values || events.iter().any(|event| event.modifiers.sample_read);
            // `slots` has to lead the top-down fractions, and none of them can then be sampled.
            let is_topdown = |event: &Event| event.encodings.iter().any(Encoding::is_topdown);
            let has_fractions = events.iter().filter(|event| is_topdown(event)).nth(1).is_some();
            let sampled = events.iter().position(|event| !has_fractions || !is_topdown(event)).unwrap_or(0);
            for (position, event) in events.iter_mut().enumerate() {
                event.modifiers.levels = event.modifiers.levels.or(settings.levels);
                let is_counted =
                    if settings.bank.is_some() { event.modifiers.period == 0 } else { position != sampled };
                let (role, mut extras) = match reads_group && is_counted {
                    true => (Role::Counted, Extras::of_counted(event, settings)),
                    false => Extras::settle(event, settings, &mut notes)
                        .map(|(rate, extras)| (Role::Sampled(rate), extras))?,
                };
                extras.sieve = sieves.get(duties.len()).copied().flatten();
                duties.push(Duty { role, reads_group, extras });
            }
            let members = &mut duties[group.events.clone()];
            let is_counted = |duty: &Duty| duty.extras.branches.contains(BranchFilter::WITH_COUNTERS);
            let has_counters = members.iter().any(is_counted);
            members.iter_mut().for_each(|duty| duty.extras.has_branch_counters = has_counters);
        }
        if settings.branches != BranchFilter::NONE
            && duties.iter().all(|duty| !duty.extras.branches.intersects(BranchFilter::KINDS))
        {
            return Err(Error::bad_setting(
                "none of the events takes the branch records",
                "add one that does, such as `cycles`",
            ));
        }
        let mut side_band = settings.side_band;
        match duties.iter().filter_map(|duty| duty.extras.trace).collect::<Vec<_>>()[..] {
            [_, _, ..] => {
                return Err(Error::bad_setting("there is room for one trace", "record them in two runs"));
            }
            [_] if settings.for_overflows => {
                return Err(Error::bad_setting("a trace has no overflows", "use `Sampler`"));
            }
            // Its packets need not say which thread they are from.
            [Trace::ArmSpe] => side_band = side_band | SideBand::SWITCHES,
            _ => {}
        }
        let has_tracker = side_band.0 & !(SideBand::SWITCHES | SideBand::COUNTS_AT_EXIT).0 != 0;
        for (wanted, role) in
            [(has_tracker, Role::SideBand), (side_band.contains(SideBand::SWITCHES), Role::Switches)]
        {
            if wanted {
                let mut dummy = resolve("dummy:u", machine)?;
                dummy.groups[0].events = list.events.len()..list.events.len() + 1;
                dummy.groups[0].braced = true;
                list.events.append(&mut dummy.events);
                list.groups.append(&mut dummy.groups);
                duties.push(Duty { role, reads_group: false, extras: Extras::default() });
            }
        }
        let max_stack = settings.max_stack.map_or(0, |asked| {
            let most = machine.kernel_setting("perf_event_max_stack").and_then(|most| most.try_into().ok());
            let frames = asked.min(most.unwrap_or(asked));
            if frames < asked {
                notes.push(format!(
                    "call stacks are cut at {frames} frames, the limit of kernel.perf_event_max_stack"
                ));
            }
            frames
        });
        let stack_copy = fitting_stack_copy(settings, &mut notes);
        Ok(Self {
            settings,
            list,
            duties,
            notes,
            spread: None,
            max_stack,
            stack_copy,
            lacks_loss_counts: AtomicBool::new(false),
        })
    }

    /// What the AUX rings would hold.
    pub fn trace(&self) -> Option<Trace> {
        self.duties.iter().find_map(|duty| duty.extras.trace)
    }

    /// The kernel relates SPE's timestamps to the scheduler's clock alone.
    pub fn clock(&self) -> Clock {
        if self.trace() == Some(Trace::ArmSpe) { Clock::Scheduler } else { self.settings.clock }
    }

    /// Which new tasks are followed, on a target that follows `usual` ones.
    pub fn follow(&mut self, usual: Follow) -> Result<Follow> {
        const WHY: &str =
            "`intel_bts` has a ring for each thread, so it cannot follow new threads and processes";
        let follow = self.settings.follow.unwrap_or(usual);
        if self.trace() != Some(Trace::IntelBts) || follow == Follow::Nothing {
            return Ok(follow);
        }
        if self.settings.follow.is_some() {
            return Err(Error::bad_setting(WHY, "use `Follow::Nothing`, or `Sampler::branch_trace`"));
        }
        self.notes.push(format!("{WHY}; `branches:u` at period 1 can"));
        Ok(Follow::Nothing)
    }

    /// A generous guess at the size of a sample.
    pub fn sample_bytes(&self) -> usize {
        let Settings { fields, user_registers, interrupt_registers, stack_copy, .. } = *self.settings;
        let fields = self.duties.iter().fold(fields, |all, duty| all | duty.extras.fields(fields));
        let words =
            2 + fields.0.count_ones() + user_registers.count_ones() + interrupt_registers.count_ones();
        let values = self.duties.iter().filter(|duty| duty.reads_group).count();
        let variable = [(Fields::CALLCHAIN, 256), (Fields::BRANCH_STACK, 800), (Fields::RAW, 64)];
        let variable =
            variable.into_iter().filter(|&(field, _)| fields.contains(field)).map(|(_, bytes)| bytes);
        (8 * words as usize + 48 * values + stack_copy as usize + variable.sum::<usize>()).min(LARGEST_RECORD)
    }

    /// The samples that one busy CPU might give in a second.
    pub fn samples_per_second(&self) -> u64 {
        let rates = self.duties.iter().zip(&self.list.events).filter_map(|(duty, event)| match duty.role {
            Role::Sampled(_) if duty.extras.is_branch_trace => Some(TRACED_BRANCHES_PER_SECOND),
            Role::Sampled(rate) if duty.extras.trace.is_none() => Some(rate.per_second(event)),
            _ => None,
        });
        rates.sum()
    }

    /// Events can share a ring only if they have the same clock.
    pub fn set_clock(&self, attr: &mut Attr) {
        let clock = match self.clock() {
            Clock::Monotonic => libc::CLOCK_MONOTONIC,
            Clock::MonotonicRaw => libc::CLOCK_MONOTONIC_RAW,
            Clock::Scheduler => return,
        };
        attr.set_use_clockid(1);
        attr.clockid = clock;
    }

    pub fn apply(&self, member: Member, attr: &mut Attr) {
        let (settings, duty) = (self.settings, self.duties[member.event]);
        self.set_clock(attr);
        attr.set_sample_id_all(1);
        attr.sample_type = settings.fields.0 & IDENTITY.0 | Fields::IP.0;
        attr.read_format |= u64::from(abi::PERF_FORMAT_ID);
        if !self.lacks_loss_counts.load(Relaxed) {
            attr.read_format |= u64::from(abi::PERF_FORMAT_LOST);
        }
        if duty.reads_group {
            attr.read_format |= u64::from(abi::PERF_FORMAT_GROUP);
        }
        if duty.role != Role::SideBand
            && settings.stopped
            && (attr.inherit() == 0 || duty.extras.trace.is_some())
        {
            attr.set_enable_on_exec(0);
        }
        match duty.role {
            Role::Sampled(rate) => self.apply_sampling(member, rate, attr),
            Role::Counted => attr.branch_sample_type = duty.extras.branches.bits(),
            Role::SideBand => apply_side_band(settings.side_band, attr),
            Role::Switches => attr.set_context_switch(1),
        }
    }

    fn apply_sampling(&self, member: Member, rate: Rate, attr: &mut Attr) {
        let (settings, event) = (self.settings, &self.list.events[member.event]);
        let (encoding, extras) = (self.list.encoding(member), self.duties[member.event].extras);
        let mut fields = extras.fields(settings.fields);
        match rate {
            Rate::Hz(hz) => {
                attr.__bindgen_anon_1.sample_freq = hz;
                attr.set_freq(1);
                fields |= Fields::PERIOD;
            }
            Rate::Period(period) => {
                attr.__bindgen_anon_1.sample_period = period;
                // With that field, a software event is sampled at every hit, and says what the hit weighed.
                let weighs = period == 1
                    && matches!(event.origin, Origin::Tracepoint { .. })
                    && !settings.for_overflows;
                fields = if weighs { fields | Fields::PERIOD } else { fields.without(Fields::PERIOD) };
            }
        }
        if self.duties[member.event].reads_group {
            fields |= Fields::READ;
        }
        if settings.tracepoint_data && matches!(event.origin, Origin::Tracepoint { .. }) {
            fields |= Fields::RAW;
        }
        attr.sample_type = fields.0;
        attr.set_inherit_stat(settings.side_band.contains(SideBand::COUNTS_AT_EXIT).into());
        attr.sample_max_stack = self.max_stack;
        attr.set_exclude_callchain_user(settings.kernel_stacks_only.into());
        if extras.trace.is_none() {
            attr.sample_regs_user = settings.user_registers;
            attr.sample_stack_user = self.stack_copy;
        }
        attr.sample_regs_intr = settings.interrupt_registers;
        attr.branch_sample_type = extras.branches.without(BranchFilter::OUTCOMES).bits();
        attr.__bindgen_anon_2.wakeup_events = settings.wake_every;
        attr.set_precise_ip(first_precision(&self.list, member, &settings.machine).into());
        attr::set_levels(attr, attr::levels(attr));
        if extras.trace == Some(Trace::ArmSpe) {
            complete_spe(attr, encoding, settings.memory.is_some() || fields.contains(Fields::PHYS_ADDR));
        }
        if encoding.kind() == PmuKind::Other && attr::levels(attr) != Levels::ALL {
            set_flag(attr, encoding, LEVELS_IN_SOFTWARE);
        }
    }
}

/// The kernel shortens a copy to fit its record, and only then adds the registers at the interrupt. The
/// record's size would wrap, and the rest of the ring be misread.
fn fitting_stack_copy(settings: &Settings, notes: &mut Vec<String>) -> u32 {
    /// It leaves room for a tracepoint's largest data, a call stack and branches.
    const MOST_BESIDE_REGISTERS: u32 = 52 << 10;
    if settings.fields.contains(Fields::REGS_INTR) && settings.stack_copy > MOST_BESIDE_REGISTERS {
        notes.push(format!(
            "stack copies are cut at {MOST_BESIDE_REGISTERS} bytes, to leave room for the interrupt registers"
        ));
        return MOST_BESIDE_REGISTERS;
    }
    settings.stack_copy.next_multiple_of(8)
}

/// The events, and the sieves of those that have any.
fn events_asked_for(settings: &Settings, notes: &mut Vec<String>) -> Result<(EventList, Vec<Option<Sieve>>)> {
    if let Some(accesses) = settings.memory {
        let plan = MemoryPlan::new(&settings.machine, accesses, settings.load_latency)?;
        notes.extend(plan.notes);
        return Ok((plan.list, plan.sieves));
    }
    let list = settings.bank.clone().map_or_else(|| resolve_here(&settings.events, &settings.machine), Ok)?;
    let is_uncore = |encoding: &Encoding| encoding.kind() == PmuKind::Uncore;
    match list.events.iter().find(|event| event.encodings.iter().any(is_uncore)) {
        Some(event) => Err(Error::refusal(&event.name, Cause::NoSampling).of_sampling()),
        None => Ok((list, Vec::new())),
    }
}

fn apply_side_band(records: SideBand, attr: &mut Attr) {
    let has = |record| u64::from(records.contains(record));
    let maps = has(SideBand::CODE_MAPS) | has(SideBand::DATA_MAPS);
    attr.set_mmap(has(SideBand::CODE_MAPS));
    attr.set_mmap_data(has(SideBand::DATA_MAPS));
    attr.set_mmap2(maps);
    attr.set_build_id(maps);
    attr.set_comm(has(SideBand::NAMES));
    attr.set_comm_exec(has(SideBand::NAMES));
    attr.set_task(has(SideBand::TASKS));
    attr.set_namespaces(has(SideBand::NAMESPACES));
    attr.set_cgroup(has(SideBand::CGROUPS));
    attr.set_ksymbol(has(SideBand::KERNEL_SYMBOLS));
    attr.set_bpf_event(has(SideBand::BPF));
    attr.set_text_poke(has(SideBand::KERNEL_PATCHES));
}
