//! Picks a CPU's way of sampling memory accesses.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::{Accesses, capability, has_pmu, lack_of_pmu, most_precise, unsupported, vendor};
use crate::catalog::Vendor;
use crate::encode::resolve;
use crate::error::Error;
use crate::event::{Event, EventGroup, EventList};
use crate::machine::{Machine, Pmu};

/// The event that has to lead the loads on some of Intel's cores. It never overflows.
pub const AUXILIARY_EVENT: &str = "mem-loads-aux";
/// Where the hardware has a threshold, this one leaves out most hits in the nearest caches.
const USUAL_LATENCY: u32 = 30;
/// IBS takes a threshold in this range, in steps of its start.
const IBS_LATENCIES: RangeInclusive<u32> = 128..=2048;
const BY_FAULTS: &str = "`pmuon record -e page-faults -d` gives the addresses of page faults, on any machine";

/// The events that sample some memory accesses on one machine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MemoryPlan {
    /// The events.
    pub list: EventList,
    /// For each of them, what the hardware cannot select and so is left to software.
    pub sieves: Vec<Option<Sieve>>,
    /// Which way was picked, and how it differs from what was asked. A sentence each.
    pub notes: Vec<String>,
}

/// Which of an event's samples to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sieve {
    /// Those of these accesses.
    pub accesses: Accesses,
    /// And of loads, those that took at least this many cycles.
    pub latency: u32,
}

struct Planner<'a> {
    machine: &'a Machine,
    accesses: Accesses,
    latency: Option<u32>,
    plan: MemoryPlan,
}

impl MemoryPlan {
    /// How `machine` samples `accesses`. Loads that take fewer cycles than `latency` are left out.
    pub fn new(machine: &Machine, accesses: Accesses, latency: Option<u32>) -> Result<Self, Error> {
        if latency.is_some() && !accesses.contains(Accesses::LOADS) {
            return Err(unsupported(
                "a latency threshold applies to loads alone",
                "sample loads too, or drop it",
            ));
        }
        let plan = Self { list: EventList::default(), sieves: Vec::new(), notes: Vec::new() };
        let mut planner = Planner { machine, accesses, latency, plan };
        if accesses.intersects(Accesses::DATA) {
            match vendor(machine) {
                Some(Vendor::Intel) => planner.pebs()?,
                Some(Vendor::Amd) => planner.ibs_op()?,
                Some(Vendor::Arm) => planner.spe()?,
                Some(Vendor::Power) => planner.marked()?,
                _ => return Err(planner.absent("pmuon knows no way for this CPU")),
            }
        }
        if accesses.intersects(Accesses::INSTRUCTIONS) {
            match vendor(machine) {
                Some(Vendor::Amd) if has_pmu(machine, "ibs_fetch") => planner.ibs_fetch()?,
                _ => planner.frontend()?,
            }
        }
        Ok(planner.plan)
    }
}

impl Planner<'_> {
    fn pebs(&mut self) -> Result<(), Error> {
        let latency = self.threshold(3..=65_535, "Intel PEBS")?;
        let mut cores = self.machine.core_pmus().to_vec();
        cores.retain(|pmu| most_precise(pmu, self.machine) > 0);
        let loads = self.on_each(&cores, "mem-loads", &[&format!("mem-loads,ldlat={latency}")]);
        let leader = self.on_each(&cores, AUXILIARY_EVENT, &[AUXILIARY_EVENT]);
        let stores = self.on_each(&cores, "mem-stores", &["mem-stores"]);
        let loads = loads.map(|loads| leader.into_iter().chain([loads]).collect());
        self.add_data("Intel PEBS", loads, stores, latency, None)
    }

    fn marked(&mut self) -> Result<(), Error> {
        let (cores, latency) = (self.machine.core_pmus(), self.latency.unwrap_or(0));
        let loads = self.on_each(cores, "mem-loads", &["mem-loads"]);
        // POWER8 has one event for both.
        if let (None, Some(both)) = (&loads, self.on_each(cores, "mem-access", &["mem_access"])) {
            self.add(vec![both], self.data_sieve());
            self.announce("POWER's marked events", self.accesses, latency);
            return Ok(());
        }
        let stores = self.on_each(cores, "mem-stores", &["mem-stores"]);
        let sieve = (latency > 0).then_some(Sieve { accesses: Accesses::DATA, latency });
        self.add_data("POWER's marked events", loads.map(|loads| vec![loads]), stores, latency, sieve)
    }

    fn ibs_op(&mut self) -> Result<(), Error> {
        let ibs = self.machine.pmus_named(|name| name == "ibs_op");
        let latency = self.latency.unwrap_or(0);
        // The hardware's threshold would take the stores away. The sieve does what its steps leave.
        let has_threshold = ibs.first().is_some_and(|pmu| capability(pmu, "ldlat") == Some(1));
        let (step, most) = IBS_LATENCIES.into_inner();
        let terms = match has_threshold && latency >= step && !self.accesses.contains(Accesses::STORES) {
            true => format!("ldlat={}", latency.min(most) / step * step),
            false => String::new(),
        };
        let event = self.on_each(&ibs, "ibs_op", &[&terms]);
        let event = event.ok_or_else(|| self.absent("the kernel offers no AMD IBS (`ibs_op`)"))?;
        let sieve = self.data_sieve();
        self.add(vec![event], sieve);
        if !terms.is_empty() {
            self.plan.notes.push("on Zen 5, IBS's own threshold passes only loads that missed the L3".into());
        }
        match sieve {
            Some(_) => self.announce("AMD IBS", self.accesses, latency),
            None => self
                .plan
                .notes
                .push("AMD IBS samples every kind of operation, loads and stores among them".into()),
        }
        Ok(())
    }

    fn spe(&mut self) -> Result<(), Error> {
        let (loads, stores) =
            (self.accesses.contains(Accesses::LOADS), self.accesses.contains(Accesses::STORES));
        let latency = if loads { self.threshold(0..=4095, "Arm SPE")? } else { 0 };
        let terms = format!(
            "ts_enable=1,load_filter={},store_filter={},min_latency={latency}",
            u8::from(loads),
            u8::from(stores)
        );
        let units = self.machine.pmus_named(|name| name.starts_with("arm_spe"));
        let event = self.on_each(&units, "arm_spe", &[&terms]).ok_or_else(|| {
            self.absent("the kernel offers no Arm SPE, which takes the module arm_spe_pmu, firmware that lists it, and `kpti=off`")
        })?;
        self.add(vec![event], None);
        self.announce("Arm SPE", self.accesses, latency);
        if stores && latency > 0 {
            self.plan.notes.push("Arm SPE holds stores to that threshold too".into());
        }
        Ok(())
    }

    fn ibs_fetch(&mut self) -> Result<(), Error> {
        let id = self.machine.core_types()?[0].id.as_ref();
        if self.accesses.contains(Accesses::ICACHE_MISSES)
            && id.is_some_and(|id| id.matches("AuthenticAMD-25-0..F"))
        {
            return Err(unsupported(
                "this CPU's IBS does not report instruction cache misses reliably (AMD's erratum 1238)",
                "sample `L1-icache-load-misses`, which is less exact",
            ));
        }
        let event =
            self.on_each(&self.machine.every_pmu_named(|name| name == "ibs_fetch")?, "ibs_fetch", &[""]);
        let event = event.ok_or_else(|| self.absent("the kernel offers no `ibs_fetch`"))?;
        self.add(
            vec![event],
            Some(Sieve { accesses: self.accesses.among(Accesses::INSTRUCTIONS), latency: 0 }),
        );
        self.plan.notes.push("AMD IBS samples instruction fetches, and those that missed are kept".into());
        Ok(())
    }

    fn frontend(&mut self) -> Result<(), Error> {
        let cache = ["frontend_retired.l1i_miss", "frontend_retired.icache", "pm_mrk_l1_icache_miss"];
        for (access, name, candidates, generic) in [
            (Accesses::ICACHE_MISSES, "icache-misses", &cache[..], "L1-icache-load-misses"),
            (Accesses::ITLB_MISSES, "itlb-misses", &["frontend_retired.itlb_miss"], "iTLB-load-misses"),
        ] {
            if !self.accesses.contains(access) {
                continue;
            }
            let mut cores = self.machine.core_pmus().to_vec();
            cores.retain(|pmu| !self.is_intel() || most_precise(pmu, self.machine) > 0);
            let Some(event) = self.on_each(&cores, name, candidates) else {
                let (why, fix) = match lack_of_pmu(self.machine) {
                    Some(why) => (why, BY_FAULTS.to_owned()),
                    None => (
                        "the kernel offers no event of this CPU that tells which instruction missed".into(),
                        format!("sample `{generic}`, which is less exact"),
                    ),
                };
                return Err(unsupported(format!("cannot sample instruction fetches: {why}"), &fix));
            };
            self.add(vec![event], None);
        }
        Ok(())
    }

    /// One event on all of `pmus` that know any of the `candidates`, which are terms.
    fn on_each(&self, pmus: &[Arc<Pmu>], name: &str, candidates: &[&str]) -> Option<Event> {
        let on = |pmu: &Arc<Pmu>| {
            // These events give nothing without PEBS, so the level may fall to 1 and no further.
            let precision = if self.is_intel() { "pP" } else { "" };
            let mut events = candidates.iter().filter_map(|terms| {
                resolve(&format!("{}/{terms},name={name}/{precision}", pmu.name()), self.machine)
                    .ok()?
                    .events
                    .pop()
            });
            events.find(|event| event.absence.is_none())
        };
        pmus.iter().filter_map(on).reduce(|mut whole, part| {
            whole.encodings.extend(part.encodings);
            whole
        })
    }

    fn add_data(
        &mut self,
        way: &str,
        loads: Option<Vec<Event>>,
        stores: Option<Event>,
        latency: u32,
        sieve: Option<Sieve>,
    ) -> Result<(), Error> {
        let loads = loads.filter(|_| self.accesses.contains(Accesses::LOADS));
        let stores = stores.filter(|_| self.accesses.contains(Accesses::STORES));
        let given = match (&loads, &stores) {
            (Some(_), Some(_)) => Accesses::DATA,
            (Some(_), None) => Accesses::LOADS,
            (None, Some(_)) => Accesses::STORES,
            (None, None) => return Err(self.absent(&format!("the kernel does not offer {way} for them"))),
        };
        loads.into_iter().for_each(|group| self.add(group, sieve));
        stores.into_iter().for_each(|event| self.add(vec![event], None));
        self.announce(way, given, latency);
        if self.accesses.contains(Accesses::DATA) && given != Accesses::DATA {
            self.plan.notes.push("this CPU cannot sample both loads and stores".into());
        }
        Ok(())
    }

    fn add(&mut self, group: Vec<Event>, sieve: Option<Sieve>) {
        let MemoryPlan { list, sieves, .. } = &mut self.plan;
        let first = list.events.len();
        list.events.extend(group);
        list.groups.push(EventGroup { events: first..list.events.len(), braced: true });
        sieves.resize(list.events.len(), sieve);
    }

    fn announce(&mut self, way: &str, accesses: Accesses, latency: u32) {
        let slow = if latency > 0 { format!(" of {latency} cycles or more") } else { String::new() };
        let what = match (accesses.contains(Accesses::LOADS), accesses.contains(Accesses::STORES)) {
            (true, true) if latency == 0 => "loads and stores".into(),
            (true, true) => format!("stores, and loads{slow},"),
            (true, false) => format!("loads{slow}"),
            (false, _) => "stores".into(),
        };
        self.plan.notes.push(format!("sampling {what} by {way}"));
    }

    /// For an event that samples loads and stores alike.
    fn data_sieve(&self) -> Option<Sieve> {
        let latency = self.latency.unwrap_or(0);
        (latency > 0 || !self.accesses.contains(Accesses::DATA))
            .then_some(Sieve { accesses: self.accesses.among(Accesses::DATA), latency })
    }

    fn threshold(&self, range: RangeInclusive<u32>, way: &str) -> Result<u32, Error> {
        match self.latency.unwrap_or(USUAL_LATENCY) {
            // No load is faster than the lowest threshold.
            latency if latency <= *range.end() => Ok(latency.max(*range.start())),
            latency => Err(unsupported(
                format!("a latency of {latency} cycles is beyond the threshold of {way}"),
                &format!("use at most {}", range.end()),
            )),
        }
    }

    fn is_intel(&self) -> bool {
        vendor(self.machine) == Some(Vendor::Intel)
    }

    fn absent(&self, why: &str) -> Error {
        let place = self.machine.virtualization().map_or(String::new(), |kind| format!(" (this is {kind})"));
        let why = lack_of_pmu(self.machine).unwrap_or_else(|| format!("{why}{place}"));
        unsupported(format!("cannot sample memory accesses: {why}"), BY_FAULTS)
    }
}
