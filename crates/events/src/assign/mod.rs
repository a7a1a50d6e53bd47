//! Assigns events to counters, under the constraints of the hardware and of Linux's drivers.
//!
//! ```
//! use pmuon_events::{Machine, assign::assign, plan, resolve};
//!
//! let machine = Machine::model("skylake")?;
//! let list = resolve("{instructions,branches}", &machine)?;
//! let counters = assign(&list, &plan(&list, &machine)[0].members, &machine).unwrap();
//! assert_eq!(counters[0].unwrap().to_string(), "fixed0");
//! # Ok::<(), pmuon_events::Error>(())
//! ```

mod collision;
mod demand;
mod direct;
mod drivers;
mod groups;
mod pack;
mod passes;
mod power;
mod rules;
mod solve;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;

use self::demand::{Anchor, Demand, FIRST_FIXED, FIRST_FRACTION};
pub(crate) use self::direct::CoreCounters;
use self::pack::Load;
pub(crate) use self::passes::fit_at_once;
pub use self::passes::passes;
pub(crate) use self::rules::Rules;
use crate::catalog::Vendor;
use crate::event::{Encoding, EventList, Generic, attr_type};
use crate::machine::{Machine, Pmu, PmuKind};
use crate::plan::Member;

/// One of a PMU's counters. It prints as `gp0`, `fixed1` or `bp2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Counter {
    /// A programmable counter, or the first of a pair. POWER's PMC1 and Itanium's PMC4 are number 0.
    General(u8),
    /// A counter for one event. Arm's cycle counter and POWER's PMC5 are number 0.
    Fixed(u8),
    /// A breakpoint slot.
    Breakpoint(u8),
}

impl fmt::Display for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::General(number) => write!(f, "gp{number}"),
            Self::Fixed(number) => write!(f, "fixed{number}"),
            Self::Breakpoint(number) => write!(f, "bp{number}"),
        }
    }
}

/// Events that cannot be counted at once, though they can when any one is left out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
#[non_exhaustive]
pub struct Collision {
    /// Positions in [`EventList::events`], in order. Pinned events of other groups are among them
    /// only if the group fits by itself.
    pub events: Vec<usize>,
    /// Why, as in "all five need one of the general counters 0-3".
    pub reason: String,
    /// Whether the whole group would fit with the NMI watchdog off. If not, `events` collide without it.
    pub watchdog: bool,
    /// Whether this rests on a guess at the number of counters.
    pub is_guess: bool,
}

/// How many counters a PMU has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capacity {
    /// The programmable ones.
    pub general: u32,
    /// Those for one event each.
    pub fixed: u32,
    /// Whether the NMI watchdog holds one.
    pub watchdog: bool,
    /// Whether the numbers are a guess, as the PMU is unknown or its makers choose them.
    pub is_guess: bool,
}

/// The counters of `pmu`. `None` if its events never compete.
pub fn capacity(pmu: &Pmu, machine: &Machine) -> Option<Capacity> {
    let is_limited = pmu.kind() != PmuKind::Software || pmu.attr_type() == attr_type::BREAKPOINT;
    let Pool { rules, watchdog } = Pool::new(pmu.kind(), Some(pmu), machine);
    (is_limited && !rules.is_unlimited()).then_some(Capacity {
        general: rules.general.count_ones(),
        fixed: rules.fixed.count_ones(),
        watchdog: watchdog.is_some(),
        is_guess: rules.is_guess,
    })
}

/// A counter for each of `members`, which form one group, or `None` for one that needs none.
///
/// For many groups of one list, an [`Assigner`] is faster.
pub fn assign(
    list: &EventList,
    members: &[Member],
    machine: &Machine,
) -> Result<Vec<Option<Counter>>, Collision> {
    Assigner::new(list, machine).assign(members)
}

/// Assigns the groups of one list, and works out each PMU's rules once.
pub struct Assigner<'a> {
    list: &'a EventList,
    machine: &'a Machine,
    pools: Vec<Pool>,
    /// Positions in `pools`, by the PMU's name.
    named: HashMap<&'a str, usize>,
    /// The members of pinned groups that get their counters, with their pools and demands.
    pinned: Option<Vec<(Member, usize, Demand)>>,
    /// For each event, the latest demand with its pool and encoding. A repeated unit's is the same.
    latest_demands: Vec<Option<(usize, &'a Encoding, Demand)>>,
    latest_packing: Option<groups::Packed>,
}

/// A PMU's counters.
struct Pool {
    rules: Arc<Rules>,
    watchdog: Option<Demand>,
}

impl Pool {
    fn new(kind: PmuKind, pmu: Option<&Pmu>, machine: &Machine) -> Self {
        let rules = Rules::of(kind, pmu, machine);
        // POWER's watchdog runs on a timer, and so does Arm's unless the kernel has pseudo-NMIs.
        let has_watchdog = kind == PmuKind::Core
            && !matches!(rules.vendor, Vendor::Power | Vendor::Arm | Vendor::Itanium)
            && machine.kernel_setting("nmi_watchdog") == Some(1);
        let cycles = Generic::CYCLES.encoding(None, false);
        Self { watchdog: drivers::demand(&cycles, &rules).filter(|_| has_watchdog), rules }
    }
}

impl<'a> Assigner<'a> {
    /// Reads nothing yet.
    pub fn new(list: &'a EventList, machine: &'a Machine) -> Self {
        let (pools, named, pinned, latest_demands, latest_packing) = Default::default();
        Self { list, machine, pools, named, pinned, latest_demands, latest_packing }
    }

    /// As [`assign`].
    pub fn assign(&mut self, members: &[Member]) -> Result<Vec<Option<Counter>>, Collision> {
        let mut by_pool: BTreeMap<usize, Vec<(usize, Demand)>> = BTreeMap::new();
        for (position, &member) in members.iter().enumerate() {
            if let Some((pool, demand)) = self.demand(member) {
                by_pool.entry(pool).or_default().push((position, demand));
            }
        }
        let mut counters = vec![None; members.len()];
        for (pool, own) in by_pool {
            let (positions, mut demands): (Vec<usize>, Vec<Demand>) = own.into_iter().unzip();
            let mut events: Vec<usize> = positions.iter().map(|&position| members[position].event).collect();
            // Pinned groups are placed in order, ahead of the rest.
            let ahead = self.pinned().iter().take_while(|(pinned, ..)| !members.contains(pinned));
            for (pinned, _, demand) in ahead.filter(|(_, own, _)| *own == pool) {
                events.push(pinned.event);
                demands.push(demand.clone());
            }
            let Pool { rules, watchdog } = &self.pools[pool];
            demands.extend(watchdog.clone());
            let mut in_order = demands.clone();
            in_order.rotate_left(positions.len());
            let bits = solve::place(in_order).ok_or_else(|| explain(demands, &events, rules))?;
            for (&position, &bit) in positions.iter().zip(&bits[bits.len() - positions.len()..]) {
                counters[position] = match bit {
                    _ if rules.kind == PmuKind::Software => Some(Counter::Breakpoint(bit as u8)),
                    ..FIRST_FIXED => Some(Counter::General(bit as u8)),
                    FIRST_FIXED..FIRST_FRACTION => Some(Counter::Fixed((bit - FIRST_FIXED) as u8)),
                    FIRST_FRACTION.. => None,
                };
            }
        }
        Ok(counters)
    }

    /// The position of the pool that `encoding` draws on.
    fn pool(&mut self, encoding: &'a Encoding) -> Option<usize> {
        let (kind, pmu) = (encoding.kind(), encoding.pmu.as_deref());
        let (name, pmu) = match (kind, pmu) {
            (PmuKind::Software, _) if encoding.attr_type == attr_type::BREAKPOINT => ("breakpoint", None),
            (PmuKind::Software | PmuKind::Other, _) => return None,
            (_, Some(pmu)) => (pmu.name(), Some(pmu)),
            // The kernel will refuse it, unless the cores' PMU is only hidden.
            (_, None) if self.machine.lists_pmus() => return None,
            (_, None) => ("cpu", None),
        };
        Some(*self.named.entry(name).or_insert_with(|| {
            self.pools.push(Pool::new(kind, pmu, self.machine));
            self.pools.len() - 1
        }))
    }

    fn demand(&mut self, member: Member) -> Option<(usize, Demand)> {
        let encoding = self.list.encoding(member);
        let pool = self.pool(encoding)?;
        let rules = &self.pools[pool].rules;
        self.latest_demands.resize(self.list.events.len(), None);
        let latest = &mut self.latest_demands[member.event];
        let is_alike = |(earlier_pool, earlier, _): &(usize, &Encoding, Demand)| {
            Arc::ptr_eq(&self.pools[*earlier_pool].rules, rules) && earlier.config == encoding.config
        };
        if !latest.as_ref().is_some_and(is_alike) {
            *latest = Some((pool, encoding, drivers::demand(encoding, rules)?));
        }
        latest.as_ref().map(|(.., demand)| (pool, demand.clone()))
    }

    fn load(&mut self, members: &[Member]) -> Load {
        members.iter().filter_map(|&member| self.demand(member)).collect()
    }

    /// The encodings of those of `events` that the machine has.
    fn members(&self, events: impl Iterator<Item = usize>) -> Vec<Member> {
        let present = events.filter(|&event| self.list.events[event].absence.is_none());
        let encodings = |event: usize| 0..self.list.events[event].encodings.len();
        present.flat_map(|event| encodings(event).map(move |encoding| Member { event, encoding })).collect()
    }

    fn pinned(&mut self) -> &[(Member, usize, Demand)] {
        let pinned = self.pinned.take().unwrap_or_else(|| self.place_pinned());
        self.pinned.insert(pinned)
    }

    fn place_pinned(&mut self) -> Vec<(Member, usize, Demand)> {
        let (list, mut held) = (self.list, Vec::<(Member, usize, Demand)>::new());
        let groups = list.groups.iter().map(|written| written.events.clone());
        for events in
            groups.filter(|events| list.events[events.clone()].iter().any(|event| event.modifiers.pinned))
        {
            let members = self.members(events);
            let with_demand = |member| self.demand(member).map(|(pool, demand)| (member, pool, demand));
            let mut group: Vec<_> = members.into_iter().filter_map(with_demand).collect();
            group.sort_by_key(|&(_, pool, _)| pool);
            for part in group.chunk_by(|a, b| a.1 == b.1) {
                let pool = part[0].1;
                let rivals = held.iter().filter(|(_, own, _)| *own == pool).chain(part);
                if solve::fits(rivals.map(|(.., demand)| demand).chain(&self.pools[pool].watchdog)) {
                    held.extend(part.iter().map(|(member, _, demand)| (*member, pool, to_outsiders(demand))));
                }
            }
        }
        held
    }
}

/// `slots` serves its own group alone.
fn to_outsiders(demand: &Demand) -> Demand {
    demand.clone().with_each_way(|way| {
        for anchor in [&mut way.gives, &mut way.needs] {
            anchor.take_if(|anchor| *anchor == Anchor::Slots);
        }
    })
}

/// `demands` are those of `events`, and then any of the watchdog.
fn explain(demands: Vec<Demand>, events: &[usize], rules: &Rules) -> Collision {
    let demands = collision::without_met_needs(demands);
    let culprits = collision::minimal(&demands);
    let watchdog = culprits.contains(&events.len());
    let their_demands: Vec<Demand> = culprits.iter().map(|&position| demands[position].clone()).collect();
    let reason = collision::reason(&their_demands, watchdog, rules.kind == PmuKind::Software);
    let is_guess = rules.is_guess && their_demands.iter().any(|demand| demand.reach() & rules.general != 0);
    let mut events: Vec<usize> =
        culprits.iter().filter_map(|&position| events.get(position).copied()).collect();
    events.sort_unstable();
    let caveat = if is_guess { " (the number of counters is a guess)" } else { "" };
    Collision { events, reason: reason + caveat, watchdog, is_guess }
}

/// How many general and fixed counters the core PMU `pmu` has.
pub(crate) fn counter_counts(pmu: &Pmu, machine: &Machine) -> (u32, u32) {
    let rules = Rules::of(PmuKind::Core, Some(pmu), machine);
    (rules.general.count_ones(), rules.fixed.count_ones())
}
