//! Packs items into the fewest bins, where a bin holds what can be counted at once.
//!
//! First fit, hardest item first, usually meets a lower bound. If not, a bounded search tries to
//! save one bin after another.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::{HashMap, HashMapExt};

use super::demand::{Demand, registers_taken};
use super::solve::fits;

/// Longer lists get first fit alone.
const MOST_SEARCHED: usize = 256;
/// The search's allowance. Looking at a bin costs one, and a new combination [`SOLVING`] more.
const SEARCH_STEPS: usize = 300_000;
const SOLVING: usize = 30;
/// After this many steps, first fit looks only at the newest bins.
const FIRST_FIT_STEPS: usize = 6_000_000;
const NEWEST_BINS: usize = 8;
/// How many unions of counter masks the lower bound considers.
const MOST_UNIONS: usize = 128;

/// Demands that stay together, each with the number of its PMU.
pub(super) type Load = Vec<(usize, Demand)>;

pub(super) struct Packing {
    /// Positions of items. An item that fits nowhere has a bin to itself.
    pub bins: Vec<Vec<usize>>,
    /// Whether no packing has fewer bins.
    #[cfg_attr(not(test), expect(dead_code, reason = "the tests hold the search to it"))]
    pub is_proven: bool,
}

/// `base` is in every bin. Bins come in the order of their first items.
pub(super) fn pack(items: &[Load], base: &Load) -> Packing {
    let (mut bundles, misfits) = bundle(items, base);
    bundles.sort_by_cached_key(|bundle| (hardness(&bundle.load), shape(&bundle.load), bundle.load.clone()));
    let mut packer = Packer::new(&bundles, base);
    let mut best = packer.first_fit();
    let count = |places: &[usize]| places.iter().max().map_or(0, |last| last + 1);
    let mut is_proven = count(&best) <= 1;
    if !is_proven && bundles.len() <= MOST_SEARCHED {
        let least = lower_bound(&bundles, base);
        packer.steps = 0;
        while count(&best) > least {
            let mut places = Vec::new();
            if !packer.search(&mut vec![EMPTY; count(&best) - 1], &mut places) {
                break;
            }
            best = places;
        }
        is_proven = count(&best) <= least || packer.steps <= SEARCH_STEPS;
    }
    let mut bins = vec![Vec::new(); count(&best)];
    bundles.iter().zip(best).for_each(|(bundle, bin)| bins[bin].extend(&bundle.items));
    bins.extend(misfits.into_iter().map(|item| vec![item]));
    bins.iter_mut().for_each(|bin| bin.sort_unstable());
    bins.sort_unstable();
    Packing { bins, is_proven }
}

/// Whether `loads` can be counted at once.
pub(super) fn fit_together<'l>(loads: impl IntoIterator<Item = &'l Load>) -> bool {
    let mut all: Vec<&(usize, Demand)> = loads.into_iter().flatten().collect();
    all.sort_by_key(|(pmu, _)| pmu);
    all.chunk_by(|a, b| a.0 == b.0).all(|run| fits(run.iter().map(|(_, demand)| demand)))
}

/// An item that fits, with those that fit only beside it.
struct Bundle {
    items: Vec<usize>,
    load: Load,
}

/// Also gives the items that fit in no bundle.
fn bundle(items: &[Load], base: &Load) -> (Vec<Bundle>, Vec<usize>) {
    let (able, mut misfits): (Vec<_>, Vec<_>) =
        (0..items.len()).partition(|&item| fit_together([base, &items[item]]));
    let mut bundles: Vec<Bundle> =
        able.into_iter().map(|item| Bundle { items: vec![item], load: items[item].clone() }).collect();
    let ways = |load: &Load| load.iter().flat_map(|(_, demand)| demand.ways.clone()).collect::<Vec<_>>();
    let needy = |item: usize| ways(&items[item]).iter().any(|way| way.needs.is_some());
    if misfits.iter().any(|&item| needy(item)) {
        let mut givers: Vec<&mut Bundle> = bundles
            .iter_mut()
            .filter(|bundle| ways(&bundle.load).iter().any(|way| way.gives.is_some()))
            .collect();
        // A bundle that has refused a load will do so again.
        let mut refusals: HashMap<&Load, usize> = HashMap::new();
        misfits.retain(|&item| {
            let (load, next) = (&items[item], refusals.entry(&items[item]).or_default());
            while needy(item)
                && let Some(giver) = givers.get_mut(*next)
            {
                if fit_together([base, &giver.load, load]) {
                    giver.items.push(item);
                    giver.load.extend(load.iter().cloned());
                    return false;
                }
                *next += 1;
            }
            true
        });
    }
    bundles.iter_mut().for_each(|bundle| bundle.load.sort());
    (bundles, misfits)
}

/// Sorts large loads first, and then those with the least choice.
fn hardness(load: &Load) -> impl Ord + use<> {
    let demands = || load.iter().map(|(_, demand)| demand);
    (
        Reverse(demands().map(Demand::width).sum::<usize>()),
        demands().filter_map(|demand| demand.most_general).min().unwrap_or(u32::MAX),
        demands().map(|demand| demand.reach().count_ones()).sum::<u32>(),
        Reverse(demands().flat_map(Demand::sure_claims).count()),
    )
}

/// `load` without the values that it claims.
fn shape(load: &Load) -> Load {
    let blank = |demand: &Demand| {
        demand.clone().with_each_way(|way| way.claims.iter_mut().for_each(|claim| claim.value = None))
    };
    load.iter().map(|(pmu, demand)| (*pmu, blank(demand))).collect()
}

/// No set of counters or registers can serve more than its size in each bin.
fn lower_bound(bundles: &[Bundle], base: &Load) -> usize {
    let mut by_pmu: BTreeMap<usize, Vec<&Demand>> = BTreeMap::new();
    for (pmu, demand) in bundles.iter().flat_map(|bundle| &bundle.load) {
        by_pmu.entry(*pmu).or_default().push(demand);
    }
    let mut least = 1;
    for (pmu, demands) in by_pmu {
        let size = |demand: &Demand| (demand.reach(), demand.width());
        let wanted: Vec<(u64, usize)> = demands.iter().map(|demand| size(demand)).collect();
        let held: Vec<(u64, usize)> =
            base.iter().filter(|(own, _)| *own == pmu).map(|(_, demand)| size(demand)).collect();
        let mut unions = vec![0];
        for (mask, _) in wanted.iter().chain(&held) {
            if !unions.contains(mask) {
                unions.extend(unions.iter().take(MOST_UNIONS).map(|known| known | mask).collect::<Vec<_>>());
                unions.sort_unstable_by_key(|&known| Reverse(known));
                unions.dedup();
            }
        }
        for counters in unions {
            let within = |sizes: &[(u64, usize)]| -> usize {
                sizes.iter().filter(|(mask, _)| mask & !counters == 0).map(|(_, width)| width).sum()
            };
            let room = (counters.count_ones() as usize).saturating_sub(within(&held));
            least = least.max(within(&wanted).div_ceil(room.max(1)));
        }
        for (shared, taken) in registers_taken(demands.iter().flat_map(|demand| demand.sure_claims())) {
            least = least.max(taken.div_ceil(shared.count.into()));
        }
    }
    least
}

/// What a bin holds, as a position in [`Packer::contents`].
type Content = usize;
const EMPTY: Content = 0;

struct Packer<'p> {
    bundles: &'p [Bundle],
    base: &'p Load,
    /// For each bundle, the first with an equal load.
    twins: Vec<usize>,
    /// Each is an earlier content and one more bundle.
    contents: Vec<(Content, usize)>,
    /// What adding a bundle makes of a content, if it fits.
    additions: HashMap<(Content, usize), Option<Content>>,
    steps: usize,
}

impl<'p> Packer<'p> {
    fn new(bundles: &'p [Bundle], base: &'p Load) -> Self {
        let mut twins = Vec::new();
        for run in bundles.chunk_by(|a, b| a.load == b.load) {
            twins.resize(twins.len() + run.len(), twins.len());
        }
        Self { bundles, base, twins, contents: vec![(EMPTY, 0)], additions: HashMap::new(), steps: 0 }
    }

    fn add(&mut self, content: Content, bundle: usize) -> Option<Content> {
        let addition = (content, self.twins[bundle]);
        self.steps += 1;
        *self.additions.entry(addition).or_insert_with(|| {
            self.steps += SOLVING;
            let earlier =
                |&(content, _): &(Content, usize)| (content != EMPTY).then(|| self.contents[content]);
            let loads =
                std::iter::successors(Some(addition), earlier).map(|(_, bundle)| &self.bundles[bundle].load);
            fit_together(loads.chain([self.base])).then(|| {
                self.contents.push(addition);
                self.contents.len() - 1
            })
        })
    }

    /// The bin of each bundle.
    fn first_fit(&mut self) -> Vec<usize> {
        let (mut bins, mut places) = (vec![EMPTY], Vec::<usize>::new());
        for (bundle, Bundle { load, .. }) in self.bundles.iter().enumerate() {
            // The bins that refused a like bundle would nearly always refuse this one.
            let is_like_last = bundle > 0 && shape(load) == shape(&self.bundles[bundle - 1].load);
            let mut bin = if is_like_last { places[bundle - 1] } else { 0 };
            if self.steps > FIRST_FIT_STEPS {
                bin = bin.max(bins.len().saturating_sub(NEWEST_BINS));
            }
            // The last bin is empty, and takes any bundle.
            bins[bin] = loop {
                match self.add(bins[bin], bundle) {
                    Some(content) => break content,
                    None => bin += 1,
                }
            };
            if bin + 1 == bins.len() {
                bins.push(EMPTY);
            }
            places.push(bin);
        }
        places
    }

    /// Extends `places` to every bundle, if `bins` have room and the allowance lasts.
    fn search(&mut self, bins: &mut [Content], places: &mut Vec<usize>) -> bool {
        let bundle = places.len();
        if bundle == self.bundles.len() {
            return true;
        }
        // Neither the order of equal bundles nor that of equal bins matters.
        let first = if self.twins[bundle] == bundle { 0 } else { places[bundle - 1] };
        for bin in first..bins.len() {
            let before = bins[bin];
            if self.steps > SEARCH_STEPS || bins[first..bin].contains(&before) {
                continue;
            }
            let Some(after) = self.add(before, bundle) else { continue };
            bins[bin] = after;
            places.push(bin);
            if self.search(bins, places) {
                return true;
            }
            places.pop();
            bins[bin] = before;
        }
        false
    }
}
