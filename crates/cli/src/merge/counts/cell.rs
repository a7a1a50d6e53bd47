//! One rank's count or metric, put together from its intervals, CPUs and threads.

use std::sync::Arc;

use pmuon::{Levels, Status};

use crate::merge::sheet::Figure;
use crate::stat::Amount;

pub struct Cell {
    pub figure: Figure,
    pub levels: Option<Levels>,
    /// The CPUs, if it counts whatever runs on them.
    pub cpus: Option<Arc<str>>,
    /// A ratio's weight among others.
    pub divisor: Option<f64>,
    /// For how long it was wanted in the pieces that had a counter, and in those that never got one.
    pub seen_ns: f64,
    pub unseen_ns: f64,
    /// Whether `--control` had switched it off, so that it adds nothing.
    pub is_disabled: bool,
}

impl Cell {
    /// Takes in another interval, CPU or thread. `join` is for two that both had a counter.
    pub fn absorb(&mut self, other: Self, join: impl FnOnce(&mut Self, Self)) {
        let times = (self.seen_ns + other.seen_ns, self.unseen_ns + other.unseen_ns);
        match (self.is_unseen(), other.is_unseen()) {
            _ if other.is_disabled => {}
            _ if self.is_disabled => *self = other,
            (_, true) => {}
            (true, false) => *self = other,
            (false, false) => join(self, other),
        }
        (self.seen_ns, self.unseen_ns) = times;
    }

    fn is_unseen(&self) -> bool {
        self.seen_ns == 0.0 && self.unseen_ns > 0.0 && self.figure.amount.is_none()
    }

    /// As `stat` does, fills in the pieces that never had a counter at the mean rate of the rest.
    pub fn fill_in(mut self, is_ratio: bool) -> Self {
        let Some(amount) = self.figure.amount.filter(|_| self.unseen_ns > 0.0) else { return self };
        let whole = amount.as_f64() * (1.0 + self.unseen_ns / self.seen_ns);
        self.figure = match amount {
            // The target slept through the rest, which therefore tells nothing.
            _ if self.seen_ns == 0.0 => Figure {
                status: Some(Status::NotScheduled),
                ..Figure::absent("it never had a counter while the target ran")
            },
            _ if is_ratio => Figure::estimated(amount),
            Amount::Whole(_) => Figure::estimated(Amount::Whole((whole + 0.5) as u64)),
            Amount::Real(_) => Figure::estimated(Amount::Real(whole)),
        };
        self
    }

    /// Makes this the ratio of the two cells' sums.
    pub fn blend(&mut self, other: Self, shares_divisor: bool) {
        let is_idle = |cell: &Self| cell.divisor == Some(0.0);
        match (self.figure.amount, other.figure.amount, self.divisor.zip(other.divisor)) {
            _ if is_idle(&other) => {}
            _ if is_idle(self) => *self = other,
            (Some(own), Some(more), Some((weight, more_weight))) => {
                let divisor = if shares_divisor { weight } else { weight + more_weight };
                let ratio = (own.as_f64() * weight + more.as_f64() * more_weight) / divisor;
                (self.figure.amount, self.divisor) = (Some(Amount::Real(ratio)), Some(divisor));
                self.figure.status = self.figure.status.max(other.figure.status);
            }
            (Some(_), Some(_), None) => {
                self.figure =
                    Figure::absent("a formula's values do not add up over intervals, CPUs or threads");
            }
            _ => self.figure.add(other.figure),
        }
    }
}
