//! Assignment for a caller that names the counters itself, and may have set some aside.

use super::demand::{Demand, FIRST_FIXED, FIRST_FRACTION};
use super::{Pool, drivers, explain, solve};
use crate::catalog::Vendor;
use crate::event::{Encoding, Generic};
use crate::machine::{Machine, Pmu, PmuKind};

/// The counters of one core PMU. A set of them has the general ones from bit 0, and then the fixed ones.
pub(crate) struct CoreCounters(Pool);

impl CoreCounters {
    pub const FIRST_FIXED: u32 = FIRST_FIXED;

    /// Without a PMU they are a guess.
    pub fn of(pmu: Option<&Pmu>, machine: &Machine) -> Self {
        Self(Pool::new(PmuKind::Core, pmu, machine))
    }

    pub fn all(&self) -> u64 {
        self.0.rules.general | self.0.rules.fixed
    }

    /// Whose control registers they have, where that is modelled.
    pub fn design(&self) -> Vendor {
        if self.0.rules.has_flag("rough") { Vendor::Other } else { self.0.rules.vendor }
    }

    /// The config that the driver makes of `generic`, if that is known.
    pub fn config_of(&self, generic: Generic) -> Option<u64> {
        self.0.rules.config_of(generic)
    }

    fn demand(&self, encoding: &Encoding, barred: u64) -> Demand {
        let barred = barred | u64::MAX << FIRST_FRACTION;
        let demand = drivers::demand(encoding, &self.0.rules).unwrap_or_else(|| Demand::on(self.all()));
        demand.with_each_way(|way| way.counters &= !(barred | if way.paired { barred >> 1 } else { 0 }))
    }

    /// Those that can count `encoding`.
    pub fn suiting(&self, encoding: &Encoding) -> u64 {
        self.demand(encoding, 0).counters()
    }

    /// The bit of a counter outside `barred` for each of `encodings`, or why there is none.
    pub fn place(&self, encodings: &[Encoding], barred: u64) -> Result<Vec<u32>, String> {
        let mut demands: Vec<Demand> = encodings.iter().map(|one| self.demand(one, barred)).collect();
        if let Some(position) = demands.iter().position(|demand| demand.ways.is_empty()) {
            return Err(format!("no available counter can count event {position}"));
        }
        demands.extend(self.0.watchdog.clone());
        let Some(mut bits) = solve::place(demands.clone()) else {
            let collision = explain(demands, &Vec::from_iter(0..encodings.len()), &self.0.rules);
            return Err(format!("events {:?} collide: {collision}", collision.events));
        };
        bits.truncate(encodings.len());
        Ok(bits)
    }
}
