//! Changes in a mean, their intervals and their verdicts. Nothing here touches the system.

mod student;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

/// The most chance that any interval of a comparison misses its true change. Part is held back, as
/// real values are not quite normal.
pub const RISK: f64 = 0.05;
/// The part for a comparison that does not stop early.
pub const FINAL_RISK: f64 = 0.02;
/// The part that all the looks share.
const EARLY_RISK: f64 = 0.01;
/// Fewer values give no interval.
pub const LEAST_RUNS: u64 = 3;
const FIRST_LOOK: u64 = 10;
/// A large change is tight enough once it is known to this share of itself.
const SHARE_OF_CHANGE: f64 = 0.1;
/// Below this share of a value, differences are the arithmetic's own.
const ROUNDING: f64 = 1e-12;

/// Gives `order` that of the round after `rounds`: a random one, and next time its reverse.
///
/// By chance alone one command would lead every round of a short comparison, and whatever comes
/// of running first would pass for its own.
pub fn reorder(order: &mut [usize], rounds: u64, rng: &mut Rng) {
    if rounds.is_multiple_of(2) { rng.shuffle(order) } else { order.reverse() }
}

/// The risk that stopping after `rounds` may take, if the results are looked at then.
///
/// Each look is another chance to stop on a fluke. So they come only as the rounds double, and
/// their risks, 1/2 + 1/6 + 1/12 + … of their part, never add up to more than it.
pub fn risk_of_look(rounds: u64) -> Option<f64> {
    let doublings = rounds / FIRST_LOOK;
    (rounds.is_multiple_of(FIRST_LOOK) && doublings.is_power_of_two()).then(|| {
        let look = f64::from(doublings.ilog2() + 1);
        EARLY_RISK / (look * (look + 1.0))
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Baseline,
    More,
    Less,
    Same,
    Inconclusive,
}

/// The values of one row of one command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub runs: u64,
    pub mean: Option<f64>,
    pub stddev: Option<f64>,
    pub median: Option<f64>,
    pub min: Option<f64>,
    pub max: Option<f64>,
}

impl Summary {
    pub fn of(values: &[Option<f64>]) -> Self {
        let mut values: Vec<f64> = values.iter().flatten().copied().collect();
        values.sort_unstable_by(f64::total_cmp);
        let (Some(&min), Some(&max), runs) = (values.first(), values.last(), values.len()) else {
            return Self::default();
        };
        Self {
            runs: runs as u64,
            mean: Some(mean(&values)),
            stddev: (runs > 1).then(|| covariance(&values, &values).sqrt()),
            median: Some(values[(runs - 1) / 2].midpoint(values[runs / 2])),
            min: Some(min),
            max: Some(max),
        }
    }

    fn variance_of_mean(&self) -> f64 {
        self.stddev.map_or(0.0, |stddev| stddev * stddev / self.runs as f64)
    }
}

/// How sure a [`Change`] must be.
#[derive(Clone, Copy)]
pub struct Standard {
    /// The chance that this one interval misses.
    pub risk: f64,
    /// The least by which two values can differ, such as 1 for a count.
    pub step: f64,
}

/// The difference of two means, relative to the size of the first.
#[derive(Clone, Copy, Debug)]
pub struct Change {
    base: f64,
    difference: f64,
    margins: Option<Margins>,
    /// If no value is below 0, nothing can fall by more than 100%.
    has_negatives: bool,
}

/// The variances and covariance of the two means, each times the square of Student's t.
#[derive(Clone, Copy, Debug)]
struct Margins {
    base: f64,
    difference: f64,
    both: f64,
}

impl Change {
    /// For values from the same rounds. Whatever slows a whole round cancels out, and the random
    /// order makes the differences of like commands symmetric, however skewed their values are.
    pub fn paired(base: &[Option<f64>], other: &[Option<f64>], standard: Standard) -> Option<Self> {
        let has_negatives = base.iter().chain(other).flatten().any(|&value| value < 0.0);
        let pairs = base.iter().zip(other).filter_map(|(base, other)| base.zip(*other));
        let (base, differences): (Vec<f64>, Vec<f64>) =
            pairs.map(|(base, other)| (base, other - base)).unzip();
        let runs = base.len() as u64;
        let of_means = |a, b| covariance(a, b) / runs as f64;
        (runs > 0).then(|| {
            let variances = Margins {
                base: of_means(&base, &base),
                difference: of_means(&differences, &differences),
                both: of_means(&base, &differences),
            };
            Self { has_negatives, ..Self::new(mean(&base), mean(&differences), variances, runs, standard) }
        })
    }

    /// For values that were taken apart. The degrees of freedom are those of the smaller set.
    pub fn unpaired(base: &Summary, other: &Summary, standard: Standard) -> Option<Self> {
        let of_base = base.variance_of_mean();
        let variances =
            Margins { base: of_base, difference: of_base + other.variance_of_mean(), both: -of_base };
        let (runs, has_negatives) =
            (base.runs.min(other.runs), [base, other].iter().any(|set| set.min < Some(0.0)));
        Some(Self {
            has_negatives,
            ..Self::new(base.mean?, other.mean? - base.mean?, variances, runs, standard)
        })
    }

    fn new(base: f64, difference: f64, variances: Margins, runs: u64, standard: Standard) -> Self {
        let margins = (runs >= LEAST_RUNS).then(|| {
            // A few whole numbers often agree by chance, which is no proof that they never vary. So one
            // more deviation of one step is assumed, unless there has been only one value.
            let is_identical = difference == 0.0 && variances.difference == 0.0 && variances.base == 0.0;
            let step = if is_identical { 0.0 } else { standard.step.max(ROUNDING * base.abs()) };
            let unseen = step * step / (runs as f64 * (runs - 1) as f64);
            let t = student::critical_value(standard.risk, runs - 1);
            Margins {
                base: t * t * variances.base,
                difference: t * t * (variances.difference + unseen),
                both: t * t * variances.both * base.signum(),
            }
        });
        Self { base: base.abs(), difference, margins, has_negatives: true }
    }

    pub fn has_margin(&self) -> bool {
        self.margins.is_some()
    }

    /// `None` for a change from 0.
    pub fn percent(&self) -> Option<f64> {
        if self.difference == 0.0 { Some(0.0) } else { Some(100.0 * self.difference / self.base) }
            .filter(|percent| percent.is_finite())
    }

    /// On which side of `percent` the change lies, if that is sure. It works from a baseline of 0 too.
    pub fn versus(&self, percent: f64) -> Option<Ordering> {
        let (margins, share) = (self.margins?, percent / 100.0);
        let excess = self.difference - share * self.base;
        let margin = margins.difference - 2.0 * share * margins.both + share * share * margins.base;
        (excess * excess > margin || margin == 0.0).then(|| excess.partial_cmp(&0.0))?
    }

    /// Fieller's interval: the percentages for which [`versus`](Self::versus) is not sure. If the
    /// baseline may be 0, they have no upper end, or no end at all.
    pub fn interval(&self) -> Option<[f64; 2]> {
        let Self { base, difference, .. } = *self;
        let margins = self.margins?;
        if margins.difference == 0.0 {
            return Some([0.0; 2]);
        }
        let (curve, middle) = (base * base - margins.base, base * difference - margins.both);
        // Multiplied out, or the large terms would cancel and leave only their rounding.
        let discriminant = base * base * margins.difference + difference * difference * margins.base
            - 2.0 * base * difference * margins.both
            - (margins.base * margins.difference - margins.both * margins.both);
        let reach = discriminant.max(0.0).sqrt();
        let [first, second] = [middle - reach, middle + reach].map(|end| 100.0 * end / curve);
        let ends = match curve > 0.0 {
            true => [first, second],
            // All lies outside the two ends, and only the upper part has values of the baseline's sign.
            false if second < -100.0 && first > -100.0 && discriminant > 0.0 => [first, f64::INFINITY],
            false => return None,
        };
        let floor = if self.has_negatives { f64::NEG_INFINITY } else { -100.0 };
        ends[0].is_finite().then(|| ends.map(|end| end.max(floor)))
    }

    /// `precision` is in percent.
    pub fn verdict(&self, precision: f64) -> Verdict {
        match (self.versus(0.0), self.interval()) {
            (Some(Ordering::Greater), _) => Verdict::More,
            (Some(Ordering::Less), _) => Verdict::Less,
            (_, Some([low, high])) if -precision < low && high < precision => Verdict::Same,
            _ => Verdict::Inconclusive,
        }
    }

    /// Whether more runs would add nothing that was asked for.
    pub fn is_settled(&self, precision: f64) -> bool {
        let is_tight = |[low, high]: [f64; 2]| {
            high.is_finite()
                && (high - low) / 2.0 <= precision.max(SHARE_OF_CHANGE * low.midpoint(high).abs())
        };
        self.verdict(precision) != Verdict::Inconclusive && self.interval().map_or(self.base == 0.0, is_tight)
    }
}

/// It is exact for values that are all the same. There is at least one.
fn mean(values: &[f64]) -> f64 {
    values[0] + values.iter().map(|value| value - values[0]).sum::<f64>() / values.len() as f64
}

fn covariance(a: &[f64], b: &[f64]) -> f64 {
    let means = [mean(a), mean(b)];
    a.iter().zip(b).map(|(a, b)| (a - means[0]) * (b - means[1])).sum::<f64>() / (a.len() - 1) as f64
}
