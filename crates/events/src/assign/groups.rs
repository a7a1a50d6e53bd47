//! Merges one PMU's loose events and weak groups into the fewest kernel groups.

use super::Assigner;
use super::demand::{Demand, Way};
use super::pack::{Load, fit_together, pack};
use crate::machine::PmuKind;
use crate::plan::{MOST_PACKED, Member};

/// Members that stay together.
struct Piece {
    members: Vec<Member>,
    load: Load,
}

/// One PMU's loads and their bins, which the next of a repeated unit takes over.
pub(super) struct Packed {
    /// The last is what every bin holds.
    loads: Vec<Load>,
    bins: Vec<Vec<usize>>,
}

impl Assigner<'_> {
    /// Regroups `groups`, each of which is led by an event of the same PMU. `None` leaves them be.
    pub(crate) fn regroup(&mut self, groups: &[&[Member]]) -> Option<Vec<Vec<Member>>> {
        let pool = self.pool(self.list.encoding(*groups.first()?.first()?))?;
        let rules = &self.pools[pool].rules;
        // No trial run would catch a bad guess about a unit outside the cores.
        if rules.kind != PmuKind::Core && (rules.is_guess || rules.is_unlimited()) {
            return None;
        }
        let pinned = self.pinned().iter().filter(|(_, own, _)| *own == pool);
        let mut base: Load = pinned.map(|(.., demand)| (pool, demand.clone())).collect();
        base.extend(self.pools[pool].watchdog.clone().map(|demand| (pool, demand)));
        let pieces = groups.iter().flat_map(|members| self.pieces(members, &base));
        let (free, pieces): (Vec<Piece>, Vec<Piece>) = pieces.partition(|piece| piece.load.is_empty());
        let bins = self.bins(&pieces, &base);
        let gather = |mut bin: Vec<usize>| {
            // A trial run splits a group from its end, where that parts no written group.
            bin.sort_by_key(|&piece| pieces[piece].members.len() == 1);
            let members = bin.iter().flat_map(|&piece| &pieces[piece].members).copied().collect();
            self.in_opening_order(members)
        };
        let mut merged: Vec<Vec<Member>> = bins.into_iter().map(gather).collect();
        let first_free = merged.len();
        for piece in free {
            match merged[first_free..].last_mut() {
                Some(last) if last.len() < MOST_PACKED => last.extend(piece.members),
                _ => merged.push(piece.members),
            }
        }
        Some(merged)
    }

    fn bins(&mut self, pieces: &[Piece], base: &Load) -> Vec<Vec<usize>> {
        let on_any_pmu = |load: &Load| load.iter().map(|(_, demand)| (0, demand.clone())).collect();
        let loads: Vec<Load> = pieces.iter().map(|piece| &piece.load).chain([base]).map(on_any_pmu).collect();
        let packed = self.latest_packing.take().filter(|latest| latest.loads == loads).unwrap_or_else(|| {
            Packed { bins: pack(&loads[..pieces.len()], &loads[pieces.len()]).bins, loads }
        });
        self.latest_packing.insert(packed).bins.clone()
    }

    /// The whole group if it fits, and else each of its hardware events.
    fn pieces(&mut self, members: &[Member], base: &Load) -> Vec<Piece> {
        let list = self.list;
        let (hardware, software): (Vec<Member>, Vec<Member>) =
            members.iter().partition(|&&member| list.encoding(member).kind() != PmuKind::Software);
        let load = self.load(&hardware);
        if hardware.len() == 1 || fit_together([base, &load]) {
            return vec![Piece { members: members.to_vec(), load }];
        }
        let alone = |member| Piece { members: vec![member], load: self.load(&[member]) };
        let mut pieces: Vec<Piece> = hardware.into_iter().map(alone).collect();
        pieces[0].members.extend(software);
        pieces
    }

    /// The kernel checks a group as each member joins, so those that others need go first, and
    /// those others next, out of reach of a split.
    fn in_opening_order(&mut self, mut members: Vec<Member>) -> Vec<Member> {
        let rank = |demand: Demand| match &demand.ways[..] {
            [Way { gives: Some(_), .. }] => 0,
            [Way { needs: Some(_), .. }] => 1,
            _ => 2,
        };
        members.sort_by_cached_key(|&member| self.demand(member).map_or(2, |(_, demand)| rank(demand)));
        members
    }
}
