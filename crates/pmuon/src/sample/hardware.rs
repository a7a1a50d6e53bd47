//! What an event asks of the hardware beyond its counter: branch records, traces and precision.

use pmuon_events::sampling::{BranchHardware, Sieve, Trace, is_branch_trace, most_precise};
use pmuon_events::{BranchFilter, Encoding, Event, EventList, Levels, Machine, Member, PmuKind};

use super::events::{Role, SampledEvent};
use super::rate::{FixedPeriod, Rate};
use super::settings::Settings;
use crate::record::Fields;
use crate::sys::event::Attr;
use crate::{Error, Result};

/// A prime, so as not to fall in step with a loop. It gives about 500 samples a second.
const BRS_PERIOD: u64 = 1_000_003;
/// IBS knows no privilege levels. With this flag, from Linux 6.14, the kernel drops the others' samples.
pub(super) const LEVELS_IN_SOFTWARE: &str = "swfilt";
/// What a sample can only get from an interrupt.
const STACKS: Fields = Fields(Fields::CALLCHAIN.0 | Fields::REGS_USER.0 | Fields::STACK_USER.0);

#[derive(Clone, Copy, Default)]
pub(super) struct Extras {
    pub branches: BranchFilter,
    /// Whether an event of its group is counted between branches. Every branch of the group then has counts.
    pub has_branch_counters: bool,
    pub trace: Option<Trace>,
    /// Whether Intel's BTS makes a sample of every branch.
    pub is_branch_trace: bool,
    pub sieve: Option<Sieve>,
}

impl Extras {
    /// Checks that `event` can be sampled as `settings` say, and gives it the modifiers that follow from them.
    pub fn settle(event: &mut Event, settings: &Settings, notes: &mut Vec<String>) -> Result<(Rate, Self)> {
        let (machine, mut extras, mut fixed) = (&settings.machine, Self::default(), None);
        for pmu in event.encodings.iter().filter_map(|encoding| encoding.pmu.as_deref()) {
            let Some(trace) = Trace::of(pmu)? else { continue };
            let shortest = trace.shortest_period(pmu);
            (extras.trace, fixed) = (Some(trace), Some(FixedPeriod { shortest, usual: shortest }));
        }
        let shared = if extras.trace.is_some() { BranchFilter::NONE } else { settings.branches };
        extras.branches = event.modifiers.branches.unwrap_or(shared);
        for encoding in event.encodings.iter().filter(|_| extras.branches != BranchFilter::NONE) {
            let hardware = BranchHardware::for_event(event, encoding, extras.branches, machine)?;
            fixed = hardware.shortest_period().map(|shortest| FixedPeriod { shortest, usual: BRS_PERIOD });
            if let (true, None, Some(levels)) =
                (hardware.has_levels_of_event(), event.modifiers.levels, extras.branches.levels())
            {
                event.modifiers.levels = Some(levels);
                notes.push(format!(
                    "{hardware} has the levels of its event, so `{}` is sampled at {levels} level",
                    event.name
                ));
            }
        }
        extras.branches = with_what_transactions_need(extras.branches);
        let rate = Rate::of(event, settings, fixed, notes)?;
        extras.is_branch_trace = rate == Rate::Period(1)
            && event.encodings.iter().any(|encoding| is_branch_trace(encoding, machine));
        if extras.is_branch_trace {
            keep_to_user_level(event)?;
        } else if settings.must_trace_branches {
            return Err(Error::bad_setting(
                "cannot trace every branch: that takes Intel's BTS, which this machine does not offer",
                "`pmuon record --branch-source step` traces branches in software, on any machine",
            ));
        } else if event.modifiers.precise == 0 && event.encodings.iter().any(Encoding::is_load_latency) {
            (event.modifiers.precise, event.modifiers.most_precise) = (1, true);
        } else if settings.fields.contains(Fields::ADDR) && event.modifiers.precise == 0 {
            // Only a precise sample has the address.
            event.modifiers.most_precise |= is_on_a_core(event) && !settings.for_overflows;
        }
        if extras.trace.is_some() && settings.fields.without(STACKS) != settings.fields {
            notes.push(format!("`{}` has no call stacks, as its PMU writes the records itself", event.name));
        }
        Ok((rate, extras))
    }

    /// For an event that is only counted. It too can be counted between the branches of its group's samples.
    pub fn of_counted(event: &Event, settings: &Settings) -> Self {
        let asked = event.modifiers.branches.unwrap_or(settings.branches);
        let branches = asked.among(BranchFilter::WITH_COUNTERS);
        Self { branches: if is_on_a_core(event) { branches } else { BranchFilter::NONE }, ..Self::default() }
    }

    /// The fields of its samples, given those of every event.
    pub fn fields(&self, mut fields: Fields) -> Fields {
        fields = fields.without(Fields::BRANCH_STACK);
        for (is_needed, field) in [
            (self.branches != BranchFilter::NONE, Fields::BRANCH_STACK),
            (self.is_branch_trace, Fields::ADDR),
            (self.sieve.is_some_and(super::sieve::reads_raw_data), Fields::RAW),
        ] {
            fields |= if is_needed { field } else { Fields::default() };
        }
        if self.trace.is_some() { fields.without(STACKS) } else { fields }
    }
}

/// To Intel's driver, `in_tx` and `no_tx` only narrow the kinds of branch, so alone they pass none. Beside
/// `any` at every level it does not apply them, unless it has to find the kind of each branch.
fn with_what_transactions_need(mut filter: BranchFilter) -> BranchFilter {
    use BranchFilter as F;
    let either = F::IN_TRANSACTION | F::NO_TRANSACTION;
    if filter.intersects(either) && !filter.without(either).intersects(F::KINDS) {
        filter = filter | F::ANY;
    }
    let narrows_any = filter.contains(F::ANY) && filter.intersects(either) && !filter.contains(either);
    if narrows_any { filter | F::WITH_KIND } else { filter }
}

fn is_on_a_core(event: &Event) -> bool {
    event.encodings.iter().any(|encoding| encoding.kind() == PmuKind::Core)
}

fn keep_to_user_level(event: &mut Event) -> Result<()> {
    let modifiers = &mut event.modifiers;
    if modifiers.levels.get_or_insert(Levels::USER).kernel || modifiers.precise > 0 {
        return Err(Error::bad_setting(
            format!("at period 1 Intel's BTS takes `{}`, at user level alone and without `p`", event.name),
            "write `branches:u`, or use a longer period",
        ));
    }
    modifiers.most_precise = false;
    Ok(())
}

pub(super) fn useful_precision(encoding: &Encoding, machine: &Machine) -> u8 {
    encoding.pmu.as_deref().map_or(0, |pmu| most_precise(pmu, machine))
}

/// The `precise_ip` to try first for `member`.
pub(super) fn first_precision(list: &EventList, member: Member, machine: &Machine) -> u8 {
    let modifiers = list.events[member.event].modifiers;
    if !modifiers.most_precise {
        return modifiers.precise;
    }
    // Intel's driver gives level 3 to one counter alone, on which such events would take turns.
    let is_precise = |event: &&Event| event.modifiers.most_precise || event.modifiers.precise > 0;
    let has_rivals =
        list.events.iter().filter(|event| is_on_a_core(event)).filter(is_precise).nth(1).is_some();
    useful_precision(list.encoding(member), machine)
        .min(if has_rivals { 2 } else { 3 })
        .max(modifiers.precise)
}

/// Sets a one-bit field of the event's PMU, if it has it. Says whether that changed anything.
pub(super) fn set_flag(attr: &mut Attr, encoding: &Encoding, term: &str) -> bool {
    let (mut config, before) = (encoding.config, crate::sys::sampling::configs(attr));
    config[..3].copy_from_slice(&before);
    encoding.pmu.iter().for_each(|pmu| pmu.set_flag(term, &mut config));
    [attr.config, attr.__bindgen_anon_3.config1, attr.__bindgen_anon_4.config2, ..] = config;
    config[..3] != before
}

/// Without timestamps, the packets of one CPU cannot be put in order with the mappings made on another.
/// The fields tell perf what the samples that it makes of them have.
pub(super) fn complete_spe(attr: &mut Attr, encoding: &Encoding, physical: bool) {
    set_flag(attr, encoding, "ts_enable");
    attr.sample_type |= Fields::DATA_SRC.0;
    if attr.sample_type & Fields::WEIGHT_STRUCT.0 != 0 {
        attr.sample_type ^= Fields::WEIGHT_STRUCT.0 | Fields::WEIGHT.0;
    }
    if physical {
        set_flag(attr, encoding, "pa_enable");
        attr.sample_type |= Fields::PHYS_ADDR.0;
    }
}

/// Says which events are less exact than was asked, or have no data addresses.
pub(super) fn caveats(events: &[SampledEvent], settings: &Settings) -> Vec<String> {
    let caveat = |sampled: &SampledEvent| {
        let (event, attributes) = (&sampled.event, sampled.format.attributes());
        let wants_addresses = attributes.fields.contains(Fields::ADDR);
        let was_asked = event.modifiers.most_precise || event.modifiers.precise > 0;
        let problem = if event.is_clock() && wants_addresses {
            "has no data addresses; `page-faults`, breakpoints and memory events have them"
        } else if !was_asked || sampled.is_precise || !is_on_a_core(event) || settings.memory.is_some() {
            return None;
        } else if wants_addresses {
            "cannot be sampled precisely here, so its samples skid and may lack data addresses"
        } else {
            "cannot be sampled precisely here, so its samples skid"
        };
        Some(format!("`{}` {problem}", event.name))
    };
    let sampled = events.iter().filter(|event| matches!(event.role, Role::Sampled(_)));
    let mut caveats: Vec<_> = sampled.filter_map(caveat).collect();
    caveats.dedup();
    caveats
}
