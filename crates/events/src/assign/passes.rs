//! Splits a list into runs of a command, in none of which anything is multiplexed.

use foldhash::HashSet;

use super::Assigner;
use super::demand::Claim;
use super::pack::{Load, fit_together, pack};
use crate::event::EventList;
use crate::machine::{Machine, PmuKind};

/// The fewest sets of positions in [`EventList::events`] such that each set can be counted at once.
///
/// An event is in one set, with all its encodings. A written group stays whole, unless it is weak and
/// does not fit. Anything else that cannot fit has a set to itself, and events that need no counter
/// are in the first. There is always a first.
pub fn passes(list: &EventList, machine: &Machine) -> Vec<Vec<usize>> {
    let mut assigner = Assigner::new(list, machine);
    let load_of = |assigner: &mut Assigner<'_>, events: &[usize]| {
        let members = assigner.members(events.iter().copied());
        assigner.load(&members)
    };
    let written: Vec<Vec<usize>> = list.groups.iter().map(|group| group.events.clone().collect()).collect();
    let loads: Vec<Load> = written.iter().map(|events| load_of(&mut assigner, events)).collect();
    let base = watchdogs(&assigner);
    let mut items: Vec<(Vec<usize>, Load)> = Vec::new();
    for (events, load) in written.into_iter().zip(loads) {
        if events.iter().any(|&event| list.events[event].modifiers.weak) && !fit_together([&base, &load]) {
            items.extend(events.iter().map(|&event| (vec![event], load_of(&mut assigner, &[event]))));
        } else {
            items.push((events, load));
        }
    }
    let (free, items): (Vec<_>, Vec<_>) = items.into_iter().partition(|(_, load)| load.is_empty());
    let (events, mut loads): (Vec<Vec<usize>>, Vec<Load>) = items.into_iter().unzip();
    let is_exclusive = |item: usize| events[item].iter().any(|&event| list.events[event].modifiers.exclusive);
    if (0..loads.len()).any(is_exclusive) {
        for (item, load) in loads.iter_mut().enumerate() {
            let owner = Claim::sole("exclusive use", if is_exclusive(item) { item as u64 } else { u64::MAX });
            for (_, demand) in
                load.iter_mut().filter(|(pool, _)| assigner.pools[*pool].rules.kind != PmuKind::Software)
            {
                demand.ways.iter_mut().for_each(|way| way.claims.push(owner));
            }
        }
    }
    drop_repeated_units(&mut loads, &base, assigner.pools.len());
    let bins = pack(&loads, &base).bins.into_iter();
    let mut passes: Vec<Vec<usize>> =
        bins.map(|bin| bin.iter().flat_map(|&item| &events[item]).copied().collect()).collect();
    passes.resize(passes.len().max(1), Vec::new());
    passes[0].extend(free.into_iter().flat_map(|(events, _)| events));
    passes[0].sort_unstable();
    passes
}

/// Whether all of `list` can be counted at once. Unlike [`passes`], it seeks no best split of what cannot.
pub(crate) fn fit_at_once(list: &EventList, machine: &Machine) -> bool {
    let mut assigner = Assigner::new(list, machine);
    let load = assigner.load(&assigner.members(0..list.events.len()));
    fit_together([&load, &watchdogs(&assigner)])
}

fn watchdogs(assigner: &Assigner<'_>) -> Load {
    let pools = assigner.pools.iter().enumerate();
    pools.filter_map(|(position, pool)| Some((position, pool.watchdog.clone()?))).collect()
}

/// A PMU of which each load asks the same as of another adds no constraint.
fn drop_repeated_units(loads: &mut [Load], base: &Load, pools: usize) {
    let mut asked = vec![Vec::new(); pools];
    for (item, load) in loads.iter().chain([base]).enumerate() {
        load.iter().for_each(|(pool, demand)| asked[*pool].push((item, demand)));
    }
    let mut seen = HashSet::default();
    let is_first: Vec<bool> = asked.iter().map(|demands| seen.insert(demands)).collect();
    loads.iter_mut().for_each(|load| load.retain(|(pool, _)| is_first[*pool]));
}
