//! Settles which events count together, and opens those groups on each thread.

use std::sync::atomic::AtomicU64;

use pmuon_events::{Event, EventList, Levels, Machine, PmuKind, plan, written_groups};
use rustix::time::{ClockId, clock_gettime};

use super::report::Column;
use crate::error::descriptor_limit;
use crate::group::laps::{self, Failure, Laps, MOST_MEMBERS, RUNNING, VALUES};
use crate::open::resolve::resolve_here;
use crate::table::label;
use crate::{Cause, Error, Refusal, Result, Source, Status, raise_descriptor_limit};

const WALL_TIME: &str = "duration_time";
const MOST_EVENTS: usize = 256;

/// The word of an account that holds its calls. Those of the groups follow.
pub(super) const CALLS: usize = 0;

/// What every thread counts, and where in an account.
pub(super) struct Setup {
    machine: Machine,
    pub columns: Vec<Column>,
    /// For each column, its words, or why it has none.
    pub slots: Vec<Result<Slot, Status>>,
    pub groups: Vec<Settled>,
    /// The words of an account.
    pub width: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub group: usize,
    pub value: usize,
    pub stay: Option<usize>,
    pub levels: Levels,
    pub source: Source,
}

pub(super) struct Settled {
    /// None for the wall time.
    events: Vec<Event>,
    origins: Vec<(Levels, Source)>,
    pub first_word: usize,
}

/// A thread's groups. Those that failed to open have no meter.
#[derive(Default)]
pub(super) struct Meters {
    /// Each with its first word. Hardware groups are last, to be read closest to a region's work.
    pub open: Vec<(usize, Box<dyn Laps>)>,
    pub failures: Vec<Failure>,
}

impl Setup {
    /// Also gives the calling thread's meters.
    pub fn settle(list: &str) -> Result<(Self, Meters)> {
        let machine = Machine::host();
        let (list, wall_time) = resolve(list, &machine)?;
        let mut settling = Settling {
            setup: Self {
                machine,
                columns: list
                    .events
                    .iter()
                    .map(|event| Column::new(&event.name, &event.unit, event.scale))
                    .collect(),
                slots: vec![Err(Status::Unsupported); list.events.len()],
                groups: Vec::new(),
                width: CALLS + 1,
            },
            meters: Meters::default(),
            refusals: Vec::new(),
            list: &list,
        };
        let wall_slot = wall_time.as_ref().map(|_| settling.add_wall_time());
        settling.open_all()?;
        let Settling { mut setup, meters, refusals, .. } = settling;
        if let Some(((position, name), slot)) = wall_time.zip(wall_slot) {
            setup
                .columns
                .insert(position, Column { levels: Some(slot.levels), ..Column::new(&name, "ns", 1.0) });
            setup.slots.insert(position, Ok(slot));
        }
        if setup.groups.is_empty() {
            let Column { name, reason, .. } = &setup.columns[0];
            let unfit =
                format!("cannot count `{name}` in regions: {}", reason.as_deref().unwrap_or_default());
            return Err(match refusals.is_empty() {
                true => Error::bad_setting(unfit, "count it with `pmuon stat`"),
                false => Error::CannotCount(refusals),
            });
        }
        Ok((setup, meters))
    }

    /// Raises the limit on descriptors before the counters of `threads` crowd out the program's own files.
    pub fn make_room_for(&self, threads: usize) {
        let events = self.groups.iter().flat_map(|group| &group.events);
        if (threads * events.map(|event| event.encodings.len()).sum::<usize>()) as u64
            > descriptor_limit() / 4
        {
            raise_descriptor_limit();
        }
    }

    pub fn open_on_this_thread(&self) -> Meters {
        let mut meters = Meters::default();
        for group in &self.groups {
            let failure = Failure::default();
            match self.open_again(group, &failure) {
                Ok(laps) => meters.open.push((group.first_word, laps)),
                Err(error) => drop(failure.set(error)),
            }
            meters.failures.push(failure);
        }
        meters
    }

    fn open_again(&self, group: &Settled, failure: &Failure) -> Result<Box<dyn Laps>> {
        if group.events.is_empty() {
            return Ok(Box::new(WallTime(WallTime::now())));
        }
        let opened = laps::open(&group.events, &self.machine, failure)?;
        if opened.origins != group.origins {
            let problem = "this thread may count at other privilege levels than the first one";
            return Err(Error::bad_setting(problem, "add `:u` to the events"));
        }
        Ok(opened.laps)
    }
}

/// The events but for the wall time, whose position and name come apart.
fn resolve(text: &str, machine: &Machine) -> Result<(EventList, Option<(usize, String)>)> {
    let written = written_groups(text)?;
    let is_wall_time = |group: &(&str, usize)| group.0.eq_ignore_ascii_case(WALL_TIME);
    let events_of = |groups: &[(&str, usize)]| {
        let texts = Vec::from_iter(groups.iter().filter(|group| !is_wall_time(group)).map(|group| group.0));
        if texts.is_empty() { Ok(EventList::default()) } else { resolve_here(&texts.join(","), machine) }
    };
    let hides_wall_time = |group| !is_wall_time(group) && group.0.to_ascii_lowercase().contains(WALL_TIME);
    let list = events_of(&written).map_err(|error| match written.iter().any(hides_wall_time) {
        true => {
            Error::bad_setting("`duration_time` is no counter", "write it outside braces, with no modifier")
        }
        false => error,
    })?;
    if list.events.len() > MOST_EVENTS {
        let problem =
            format!("regions take up to {MOST_EVENTS} events, and the list has {}", list.events.len());
        return Err(Error::bad_setting(problem, "count them in several runs"));
    }
    let Some(position) = written.iter().position(is_wall_time) else { return Ok((list, None)) };
    // A pattern before it stands for any number of events.
    let before = events_of(&written[..position])?.events.len().min(list.events.len());
    Ok((list, Some((before, written[position].0.to_owned()))))
}

struct Settling<'a> {
    setup: Setup,
    meters: Meters,
    refusals: Vec<Refusal>,
    list: &'a EventList,
}

impl Settling<'_> {
    fn add_wall_time(&mut self) -> Slot {
        let value = self.setup.width + RUNNING;
        self.add(Vec::new(), Vec::new(), VALUES, Box::new(WallTime(WallTime::now())), Failure::default());
        Slot { group: 0, value, stay: None, levels: Levels::ALL, source: Source::Counter }
    }

    fn open_all(&mut self) -> Result<()> {
        let (list, machine) = (self.list, self.setup.machine.clone());
        for (position, event) in list.events.iter().enumerate() {
            if let Err(error) = laps::check(event, &machine) {
                self.refuse(position, error)?;
            }
        }
        let mut planned = plan(list, &machine);
        planned.sort_by_key(|group| group.kind == PmuKind::Core);
        for group in planned {
            // A `Group` opens an event on every core type by itself.
            let members =
                group.members.iter().filter(|member| member.encoding == 0).map(|member| member.event);
            let members = members.filter(|&event| self.setup.columns[event].reason.is_none()).collect();
            self.open(members, group.weak || group.kind != PmuKind::Core)?;
        }
        Ok(())
    }

    /// Opens what it can of `members`: as one group, or as several if they `may_split`.
    fn open(&mut self, mut members: Vec<usize>, may_split: bool) -> Result<()> {
        if members.len() > MOST_MEMBERS && !may_split {
            let problem = format!(
                "a group in regions takes up to {MOST_MEMBERS} events, and one has {}",
                members.len()
            );
            return Err(Error::bad_setting(problem, "split it, or add `:W` after its braces"));
        }
        let mut size = MOST_MEMBERS;
        while !members.is_empty() {
            let tried = &members[..size.min(members.len())];
            let events = Vec::from_iter(tried.iter().map(|&position| self.list.events[position].clone()));
            let (count, failure) = (tried.len(), Failure::default());
            let (culprit, cause) = match laps::open(&events, &self.setup.machine, &failure) {
                Ok(opened) => {
                    self.keep(tried, events, opened, failure);
                    members.drain(..count);
                    size = MOST_MEMBERS;
                    continue;
                }
                Err(Error::CannotCount(mut refusals)) => {
                    let Refusal { event, cause } = refusals.remove(0);
                    (events.iter().rposition(|own| own.name == event).unwrap_or(0), cause)
                }
                Err(error) => return Err(error),
            };
            let refused = match cause {
                Cause::GroupDoesNotFit { fitting: fitting @ 1.., .. } if may_split && fitting < count => {
                    size = fitting;
                    continue;
                }
                Cause::GroupDoesNotFit { .. } if may_split => 0..1,
                Cause::GroupDoesNotFit { .. } => 0..count,
                _ => culprit..culprit + 1,
            };
            for position in members.drain(refused) {
                self.refuse(position, Error::refusal(&self.list.events[position].name, cause.clone()))?;
            }
        }
        Ok(())
    }

    fn keep(&mut self, members: &[usize], events: Vec<Event>, opened: laps::Opened, failure: Failure) {
        let setup = &mut self.setup;
        let has_stays = laps::has_stays(&events, &setup.machine);
        for (member, (&position, &(levels, source))) in members.iter().zip(&opened.origins).enumerate() {
            let (event, column) = (&events[member], &mut setup.columns[position]);
            let value = setup.width + VALUES + member;
            let is_partial = laps::has_stays(std::slice::from_ref(event), &setup.machine);
            let stay = is_partial.then_some(value + members.len());
            setup.slots[position] = Ok(Slot { group: setup.groups.len(), value, stay, levels, source });
            (column.label, column.levels) = (label(event, levels), Some(levels));
            column.reason =
                is_partial.then(|| format!("counted only on {} cores", event.encodings[0].pmu_name()));
        }
        let words = VALUES + members.len() * if has_stays { 2 } else { 1 };
        self.add(events, opened.origins, words, opened.laps, failure);
    }

    fn add(
        &mut self,
        events: Vec<Event>,
        origins: Vec<(Levels, Source)>,
        words: usize,
        laps: Box<dyn Laps>,
        failure: Failure,
    ) {
        let first_word = self.setup.width;
        self.setup.groups.push(Settled { events, origins, first_word });
        self.setup.width += words;
        self.meters.open.push((first_word, laps));
        self.meters.failures.push(failure);
    }

    /// Gives back an error that is not about the event.
    fn refuse(&mut self, position: usize, error: Error) -> Result<()> {
        let column = &mut self.setup.columns[position];
        match error {
            Error::NotForGroup { why, .. } => column.reason = Some(why.to_owned()),
            Error::CannotCount(mut refusals) => {
                let cause = &refusals[0].cause;
                (column.reason, column.fix) = (Some(cause.to_string()), cause.fix());
                self.setup.slots[position] = Err(cause.status());
                self.refusals.append(&mut refusals);
            }
            error => return Err(error),
        }
        Ok(())
    }
}

struct WallTime(u64);

impl WallTime {
    #[inline(always)]
    fn now() -> u64 {
        let time = clock_gettime(ClockId::Monotonic);
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    }
}

impl Laps for WallTime {
    fn lap(&mut self, account: &[AtomicU64]) {
        let last = std::mem::replace(&mut self.0, Self::now());
        laps::add(&account[RUNNING], self.0.wrapping_sub(last));
    }
}
