//! The event list that counts the inputs of several metrics.

use std::cell::OnceCell;
use std::cmp::Reverse;

use super::Metric;
use super::events::are_the_same;
use crate::assign::{fit_at_once, passes};
use crate::encode::resolve;
use crate::event::{Encoding, Event, EventList};
use crate::machine::Machine;

/// Keeps the work linear when hundreds of metrics all need `cycles`.
const PARTNERS_TRIED: usize = 4;

/// What to count for some metrics.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Inputs {
    /// An event list, in which each metric's inputs share a weak group. Empty if nothing is needed.
    pub list: String,
    /// For each metric, where its inputs are among the list's events.
    pub positions: Vec<Vec<usize>>,
}

/// Groups the inputs of `metrics`. Metrics share a group if one's inputs are all among the other's,
/// or if counting their common inputs once means less multiplexing.
pub fn inputs(metrics: &[Metric], machine: &Machine) -> Inputs {
    let mut events: Vec<(&str, Option<Event>)> = Vec::new();
    let mut number = |text| {
        events.iter().position(|(known, _)| *known == text).unwrap_or_else(|| {
            let event = resolve(text, machine).ok().and_then(|mut list| list.events.pop());
            let is_it = |known: &Option<Event>| {
                known.as_ref().zip(event.as_ref()).is_some_and(|(a, b)| are_the_same(a, b))
            };
            events.iter().position(|(_, known)| is_it(known)).unwrap_or_else(|| {
                events.push((text, event));
                events.len() - 1
            })
        })
    };
    let needs: Vec<Vec<usize>> = metrics
        .iter()
        .map(|metric| metric.inputs.iter().map(|text| number(text.as_str())).collect())
        .collect();
    let writer = Writer { events, machine };
    let own = writer.without_subsets(&needs);
    // Joining by `instructions`, which most have, would leave no room for the closer partners.
    let is_rare = |event: &usize| own.iter().filter(|group| group.contains(event)).nth(2).is_none();
    let merged = writer.merged(&writer.merged(&own, is_rare), |_| true);
    // Small groups are kept unless merging gains, since a trial run can part them and lose nothing.
    let gains = merged.len() < own.len() && writer.passes(&merged) < writer.passes(&own);
    let groups: Vec<_> = if gains { merged } else { own }.iter().map(|group| writer.ordered(group)).collect();
    Inputs { list: writer.list(&groups), positions: writer.positions(&needs, &groups) }
}

/// Events, by their numbers.
type Group = Vec<usize>;

fn covers(group: &[usize], need: &[usize]) -> bool {
    need.iter().all(|event| group.contains(event))
}

struct Writer<'a> {
    events: Vec<(&'a str, Option<Event>)>,
    machine: &'a Machine,
}

impl Writer<'_> {
    /// A group that does not fit is split, and so cannot stand in for a smaller one.
    fn without_subsets(&self, needs: &[Group]) -> Vec<Group> {
        let mut largest_first: Vec<usize> =
            (0..needs.len()).filter(|&metric| !needs[metric].is_empty()).collect();
        largest_first.sort_by_key(|&metric| Reverse(needs[metric].len()));
        let mut owners: Vec<(usize, OnceCell<bool>)> = Vec::new();
        for metric in largest_first {
            let stands_in = |(owner, fits): &(usize, OnceCell<bool>)| {
                let (group, need) = (&needs[*owner], &needs[metric]);
                covers(group, need) && (group.len() == need.len() || *fits.get_or_init(|| self.fits(group)))
            };
            if !owners.iter().any(stands_in) {
                owners.push((metric, OnceCell::new()));
            }
        }
        owners.sort_unstable_by_key(|&(owner, _)| owner);
        owners.into_iter().map(|(owner, _)| needs[owner].clone()).collect()
    }

    /// Where each of `needs` is, in a group that fits if any does, counted from the start of `groups`.
    fn positions(&self, needs: &[Group], groups: &[Group]) -> Vec<Vec<usize>> {
        let mut placed: Vec<(usize, &Group)> = Vec::new();
        for group in groups {
            placed.push((placed.last().map_or(0, |(start, last)| start + last.len()), group));
        }
        placed.sort_by_cached_key(|(_, group)| !self.fits(group));
        let within = |need: &Group, (start, group): &(usize, &Group)| {
            need.iter().map(|event| Some(start + group.iter().position(|member| member == event)?)).collect()
        };
        needs
            .iter()
            .map(|need| placed.iter().find_map(|group| within(need, group)).unwrap_or_default())
            .collect()
    }

    /// Joins groups that fit together and have in common an event that `links`, which then takes one counter.
    fn merged(&self, groups: &[Group], links: impl Fn(&usize) -> bool) -> Vec<Group> {
        let mut merged: Vec<Group> = Vec::new();
        for group in groups {
            let union = |other: &Group| -> Group {
                other.iter().chain(group.iter().filter(|event| !other.contains(event))).copied().collect()
            };
            let shared =
                |other: &Group| group.iter().filter(|event| other.contains(event) && links(event)).count();
            let mut partners: Vec<usize> = (0..merged.len()).filter(|&at| shared(&merged[at]) > 0).collect();
            partners.sort_by_key(|&at| Reverse(shared(&merged[at])));
            partners.truncate(PARTNERS_TRIED);
            match partners.into_iter().find(|&at| self.fits(&union(&merged[at]))) {
                Some(at) => merged[at] = union(&merged[at]),
                None => merged.push(group.clone()),
            }
        }
        merged
    }

    fn fits(&self, group: &Group) -> bool {
        self.resolved(std::slice::from_ref(group)).is_some_and(|list| fit_at_once(&list, self.machine))
    }

    /// How many turns the groups take on the counters.
    fn passes(&self, groups: &[Group]) -> usize {
        self.resolved(groups).map_or(usize::MAX, |list| passes(&list, self.machine).len())
    }

    fn resolved(&self, groups: &[Group]) -> Option<EventList> {
        let groups: Vec<Group> = groups.iter().map(|group| self.ordered(group)).collect();
        resolve(&self.list(&groups), self.machine).ok()
    }

    /// Intel's `slots` has to lead, with the top-down events next.
    fn ordered(&self, group: &[usize]) -> Group {
        let is = |event: usize, test: fn(&Encoding) -> bool| {
            self.events[event].1.iter().flat_map(|event| &event.encodings).any(test)
        };
        let mut group = group.to_vec();
        group.sort_by_key(|&event| (!is(event, Encoding::is_slots), !is(event, Encoding::is_topdown)));
        group
    }

    fn list(&self, groups: &[Group]) -> String {
        let names = |group: &Group| group.iter().map(|&event| self.events[event].0).collect::<Vec<_>>();
        groups.iter().map(|group| format!("{{{}}}:W", names(group).join(","))).collect::<Vec<_>>().join(",")
    }
}
