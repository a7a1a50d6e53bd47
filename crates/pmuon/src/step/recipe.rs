//! Checks what is asked for, and settles the events: as each thread gets them, and as readers see them.

use perf_event_open_sys::bindings as abi;
use pmuon_events::{BranchFilter, Generic, Levels, Origin, attr_type};
use rustix::param::page_size;

use crate::open::attr;
use crate::record::{Attributes, BranchKind, ByteOrder, Fields, Format};
use crate::sample::settings::Settings;
use crate::sample::{Clock, Rate, Role, SampledEvent, SamplerBuilder, SideBand};
use crate::sys::event::Attr;
use crate::sys::sampling::attr_bytes;
use crate::sys::tracer::attr_from;
use crate::{Error, Follow, Result, Target};

use super::pace::Pace;
use super::{MOST_DEPTH, USUAL_HZ};

pub(super) const ENTRY_BYTES: usize = 24;
/// The fields of a record of the whole run, which no event writes.
const WHOLE_RUN: Fields = Fields(Fields::IDENTIFIER.0 | Fields::IP.0 | Fields::TID.0 | Fields::TIME.0);
/// Enough for the fixed fields and a call chain of the usual limit.
const OTHER_BYTES: usize = 4096;

/// All that the tracer needs to know.
pub(super) struct Recipe {
    /// Empty for the whole run.
    pub triggers: Vec<Trigger>,
    /// The id of the first event, as readers know it.
    pub first_id: u64,
    pub filter: BranchFilter,
    pub depth: usize,
    pub follow: Follow,
    pub ring_bytes: usize,
    pub is_running: bool,
}

/// An event whose samples get branches.
pub(super) struct Trigger {
    pub attr: Attr,
    /// Of its records before the branches are added.
    pub format: Format,
    /// The id that readers know it by.
    pub id: u64,
    /// The position of its group's leader.
    pub leader: usize,
    pub nature: Nature,
    pub is_page_fault: bool,
    /// If the tracer sets its period in the kernel's place.
    pub pace: Option<Pace>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Nature {
    /// It would count the stepping too, and is paused meanwhile.
    Disturbed,
    /// Only the program causes it.
    Exact,
    /// The same, but within system calls, which a signal would cut short.
    InSystemCall,
}

impl Recipe {
    /// Also gives the events as readers see them, and notes.
    pub fn new(
        settings: &Settings,
        depth: usize,
        is_whole_run: bool,
        follow: Follow,
    ) -> Result<(Self, Vec<SampledEvent>, Vec<String>)> {
        let filter = checked_filter(settings.branches)?;
        check_room(settings, depth, is_whole_run)?;
        let plain = Settings {
            events: if is_whole_run { "dummy:u".into() } else { settings.events.clone() },
            fields: plain_fields(settings, is_whole_run),
            branches: BranchFilter::NONE,
            side_band: SideBand::default(),
            follow: Some(Follow::Nothing),
            usual_hz: Some(USUAL_HZ),
            stopped: true,
            ring_bytes: None,
            ring_range: 0..=0,
            ..settings.clone()
        };
        // The usual opening finds what the kernel accepts, and explains what it does not.
        let model = SamplerBuilder(plain).open(Target::ThisThread)?;
        let (mut events, mut triggers) = (model.events().to_vec(), Vec::new());
        for event in &mut events {
            let mut attr = attr_from(&event.attr);
            if is_whole_run {
                stand_for_branches(event, &mut attr, depth);
            } else {
                triggers.push(trigger(event, &mut attr, settings)?);
            }
            attr.sample_type |= Fields::BRANCH_STACK.0;
            attr.branch_sample_type = filter.bits();
            attr.set_inherit((follow != Follow::Nothing).into());
            (event.attr, event.format, event.levels) =
                (attr_bytes(&attr), format_of(&attr), attr::levels(&attr));
        }
        // A thread stops at each sample, and the model's ring has room for two.
        let ring_bytes = (model.ring_bytes() / 2 * triggers.len()).next_power_of_two().max(2 * page_size());
        let recipe = Self {
            triggers,
            first_id: events[0].ids[0],
            filter,
            depth,
            follow,
            ring_bytes,
            is_running: false,
        };
        Ok((recipe, events, model.notes().to_vec()))
    }

    pub fn is_whole_run(&self) -> bool {
        self.triggers.is_empty()
    }

    pub fn watches_system_calls(&self) -> bool {
        self.triggers.iter().any(|trigger| trigger.nature == Nature::InSystemCall)
    }

    pub fn keeps(&self, kind: BranchKind) -> bool {
        self.filter.intersects(
            BranchFilter::ANY
                | match kind {
                    BranchKind::Conditional => BranchFilter::CONDITIONAL,
                    BranchKind::Indirect => BranchFilter::INDIRECT_JUMP,
                    BranchKind::Call => BranchFilter::ANY_CALL | BranchFilter::CALL,
                    BranchKind::IndirectCall => BranchFilter::ANY_CALL | BranchFilter::INDIRECT_CALL,
                    BranchKind::Return => BranchFilter::ANY_RETURN,
                    _ => BranchFilter::NONE,
                },
        )
    }
}

/// The fields that the kernel fills. Side-band records must end with the same ones.
pub(super) fn plain_fields(settings: &Settings, is_whole_run: bool) -> Fields {
    if is_whole_run { WHOLE_RUN } else { settings.fields.without(Fields::BRANCH_STACK) }
}

fn trigger(event: &mut SampledEvent, attr: &mut Attr, settings: &Settings) -> Result<Trigger> {
    let nature = nature_of(event, settings)?;
    if nature != Nature::InSystemCall {
        attr::set_levels(attr, Levels::USER);
    }
    // The address tells a fault that our signal has made the thread repeat from a new one.
    let is_page_fault = event.event.origin == Origin::Generic(Generic::PAGE_FAULTS);
    if is_page_fault {
        attr.sample_type |= Fields::ADDR.0;
    }
    let (mut own, mut pace) = (*attr, None);
    if let (Role::Sampled(Rate::Hz(hz)), Nature::Disturbed, false) =
        (event.role, nature, event.event.is_clock())
    {
        let is_cycles = event.event.generic() == Some(Generic::CYCLES);
        let first = pace.insert(Pace::new(hz, is_cycles)).period;
        attr.sample_type |= Fields::PERIOD.0;
        own.set_freq(0);
        (own.sample_type, own.__bindgen_anon_1.sample_period) = (attr.sample_type, first);
    }
    Ok(Trigger {
        attr: own,
        format: format_of(&own),
        pace,
        id: event.ids[0],
        leader: event.leader,
        nature,
        is_page_fault,
    })
}

fn nature_of(event: &SampledEvent, settings: &Settings) -> Result<Nature> {
    let refuse = |why: &str, fix: &'static str| {
        Err(Error::bad_setting(format!("stepping cannot start from `{}`: {why}", event.name()), fix))
    };
    const OTHERS: &str = "sample a clock, a hardware event, page faults or a `syscalls:` tracepoint";
    const IN_KERNEL: &str =
        "it happens in the kernel, where the thread cannot be stopped, and stepping may cause it";
    let attributes = event.format.attributes();
    match &event.event.origin {
        _ if attributes.fields.contains(Fields::READ) || event.role == Role::Counted => {
            refuse("the counts of its group would have the stepping in them", "leave out `:S`")
        }
        _ if event.trace.is_some() => {
            refuse("it writes a trace, and takes no samples that could stop a thread", OTHERS)
        }
        Origin::Tracepoint { subsystem } if subsystem.ends_with("syscalls") => Ok(Nature::InSystemCall),
        Origin::Tracepoint { .. }
        | Origin::Generic(Generic::CONTEXT_SWITCHES | Generic::CPU_MIGRATIONS | Generic::CGROUP_SWITCHES) => {
            refuse(IN_KERNEL, OTHERS)
        }
        _ if event
            .event
            .modifiers
            .levels
            .or(settings.levels)
            .is_some_and(|levels| levels != Levels::USER) =>
        {
            refuse("only user code can be stepped", "use the modifier `u`, or none")
        }
        Origin::Breakpoint if cfg!(target_arch = "aarch64") => {
            refuse("on arm64 a stop keeps a breakpoint from being hit again", OTHERS)
        }
        Origin::Breakpoint => Ok(Nature::Exact),
        _ if attributes.pmu == attr_type::SOFTWARE && !event.event.is_clock() => Ok(Nature::Exact),
        _ => Ok(Nature::Disturbed),
    }
}

/// The records of the whole run are samples of branches, each weighing as many as it holds.
fn stand_for_branches(event: &mut SampledEvent, attr: &mut Attr, depth: usize) {
    // With a period of 1, perf would take it for Intel's BTS.
    let period = depth.max(2) as u64;
    (attr.type_, attr.config) = (attr_type::HARDWARE, abi::PERF_COUNT_HW_BRANCH_INSTRUCTIONS.into());
    attr.sample_type = (WHOLE_RUN | Fields::PERIOD).0;
    attr.set_freq(0);
    attr.__bindgen_anon_1.sample_period = period;
    event.event.name = "branches:u".into();
    event.role = Role::Sampled(Rate::Period(period));
}

fn format_of(attr: &Attr) -> Format {
    let attributes = Attributes::parse(&attr_bytes(attr), ByteOrder::NATIVE).expect("it has its own size");
    Format::new(&attributes, ByteOrder::NATIVE)
}

/// `asked`, with all that is true of stepped records.
fn checked_filter(asked: BranchFilter) -> Result<BranchFilter> {
    use BranchFilter as F;
    let refusals = [
        (F::KERNEL | F::HYPERVISOR, "only user code can be stepped"),
        (F::OUTCOMES, "only the CPU knows what it predicted"),
        (F::ABORT | F::IN_TRANSACTION | F::NO_TRANSACTION, "a stop aborts any transaction"),
        (F::CALL_STACK, "the calls before a sample are not seen; `-g` has them"),
        (F::WITH_INDEX | F::WITH_COUNTERS, "it needs branch hardware"),
    ];
    if let Some((filters, why)) = refusals.into_iter().find(|(filters, _)| asked.intersects(*filters)) {
        return Err(Error::bad_setting(
            format!("stepping cannot honour the branch filter `{}`: {why}", asked.among(filters)),
            "choose among any, any_call, any_ret, call, ind_call, ind_jmp, cond, u, save_type and priv",
        ));
    }
    let kinds = if asked.intersects(F::KINDS) { F::NONE } else { F::ANY };
    Ok(asked | kinds | F::USER | F::NO_FLAGS | F::NO_CYCLES | F::WITH_KIND)
}

fn check_room(settings: &Settings, depth: usize, is_whole_run: bool) -> Result<()> {
    let room = usize::from(u16::MAX).saturating_sub(OTHER_BYTES + ENTRY_BYTES * depth.min(MOST_DEPTH));
    let has_extras = !(WHOLE_RUN | Fields::CPU | Fields::BRANCH_STACK).contains(settings.fields);
    let (problem, fix) = if !(1..=MOST_DEPTH).contains(&depth) {
        (format!("a stack of {depth} branches is out of range"), format!("use from 1 to {MOST_DEPTH}"))
    } else if settings.stack_copy as usize > room {
        let problem = format!("a sample has no room for {depth} branches and its copy of the stack");
        (problem, format!("copy at most {} bytes", room / 8 * 8))
    } else if settings.clock != Clock::Monotonic {
        ("stepping keeps time by the monotonic clock alone".into(), "use `Clock::Monotonic`".into())
    } else if is_whole_run && has_extras {
        ("the records of a whole run hold only branches".into(), "ask for no other fields".into())
    } else {
        return Ok(());
    };
    Err(Error::bad_setting(problem, fix))
}
