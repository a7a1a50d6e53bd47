//! One PMU's counters and constraints, from `data/counters.txt` and the model's tables.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use glob::Pattern;

use super::demand::{Claim, FIRST_FIXED, GENERAL, Shared, fixed};
use crate::catalog::cpu_id::hexadecimal;
use crate::catalog::store::Table;
use crate::catalog::{Key, Unit, Vendor};
use crate::event::Generic;
use crate::machine::{Machine, Pmu, PmuKind};

const COUNTERS: &str = include_str!("../../data/counters.txt");
pub(super) const SLOTS_COUNTER: u64 = 3;

/// An event as the data file's codes see it.
#[derive(Clone, Copy)]
pub(super) struct Code {
    pub event: u64,
    pub umask: u64,
    pub config: u64,
}

impl Code {
    /// Whether the data file's word `pattern` covers it.
    fn matches(self, pattern: &str) -> bool {
        if let Some(bits) = pattern.strip_prefix('&') {
            return self.config & hex(bits) != 0;
        }
        let (events, umask) = pattern.split_once(':').unwrap_or((pattern, "0/0"));
        let (first, last) = events.split_once('-').unwrap_or((events, events));
        let (umask, umask_bits) = umask.split_once('/').unwrap_or((umask, "ff"));
        (hex(first)..=hex(last)).contains(&self.event) && self.umask & hex(umask_bits) == hex(umask)
    }

    fn is_among(self, patterns: &[&str]) -> bool {
        patterns.iter().any(|pattern| self.matches(pattern))
    }
}

fn hex(word: &str) -> u64 {
    if word == "all" { u64::MAX } else { hexadecimal(word).expect("the data file has numbers there") }
}

fn is_match(glob: &str, name: &str) -> bool {
    // Compiling every glob in the file would be most of the time that a plan takes.
    let start = glob.split(['*', '?', '[']).next().unwrap_or(glob);
    glob == name
        || (start != glob
            && name.starts_with(start)
            && Pattern::new(glob).is_ok_and(|glob| glob.matches(name)))
}

pub(crate) struct Rules {
    pub(super) vendor: Vendor,
    pub(super) kind: PmuKind,
    pub(super) general: u64,
    /// As bits of a set of counters.
    pub(super) fixed: u64,
    pub(super) is_guess: bool,
    /// The words of each line that holds.
    lines: Vec<Vec<&'static str>>,
    vendor_tables: Vec<Table>,
    /// The vendor's counter masks by event code and unit mask.
    masks: OnceLock<BTreeMap<(u64, u64), u64>>,
}

impl Rules {
    /// The rules of `pmu`. Without one, those of the cores or of the breakpoints.
    pub(super) fn of(kind: PmuKind, pmu: Option<&Pmu>, machine: &Machine) -> Arc<Self> {
        let read = || Arc::new(Self::read(kind, pmu, machine));
        pmu.and_then(|pmu| machine.fitted_unit(pmu))
            .map_or_else(read, |(.., fitted)| fitted.rules.get_or_init(read).clone())
    }

    fn read(kind: PmuKind, pmu: Option<&Pmu>, machine: &Machine) -> Self {
        let (model, unit) = pmu.and_then(|pmu| machine.unit_of(pmu)).unzip();
        let vendor = match (model, pmu) {
            (Some(model), _) => model.vendor(),
            (None, Some(pmu)) => guess_vendor(pmu, machine),
            (None, None) => Vendor::Other,
        };
        let name = match (kind, unit, pmu) {
            (PmuKind::Software, ..) => "breakpoint",
            (_, Some(unit), _) => unit.name(),
            (_, None, Some(pmu)) if kind != PmuKind::Core || pmu.name().starts_with("cpu") => pmu.family(),
            _ => "cpu",
        };
        let mut models: Vec<&str> = model.iter().flat_map(|model| model.all_names()).collect();
        models.push(vendor.word());
        let lines = lines_for(name, models);
        let vendor_tables = unit.map(|unit| unit.vendor_tables.clone()).unwrap_or_default();
        let mut rules = Self {
            vendor,
            kind,
            general: 0,
            fixed: 0,
            is_guess: false,
            lines,
            vendor_tables,
            masks: OnceLock::new(),
        };
        rules.count_counters(pmu, unit, machine);
        rules
    }

    fn count_counters(&mut self, pmu: Option<&Pmu>, unit: Option<&Unit>, machine: &Machine) {
        let smt = || machine.cpu_file("smt/active");
        // Only the firmware's switch frees the sibling's counters, and a guest is not told of it.
        let has_whole_core = || {
            smt().as_deref() == Some("0")
                && machine.cpu_file("smt/control").is_none_or(|control| !control.ends_with("off"))
                && machine.virtualization().is_none()
        };
        let listed = self.lines("general").next().and_then(|counts| match counts {
            [_, alone] if has_whole_core() => alone.parse().ok(),
            _ => counts[0].parse().ok(),
        });
        let tables = || unit.into_iter().flat_map(Unit::tables);
        let in_table = |name| tables().find_map(|table| table.heading.number(name));
        let by_masks = || self.masks().values().filter_map(|mask| mask.checked_ilog2()).max();
        let known = listed.or_else(|| in_table("general")).or_else(|| Some(u64::from(by_masks()?) + 1));
        let guess = || self.lines("guess").find_map(|count| count[0].parse().ok());
        let general = known.or_else(guess).unwrap_or(0).min(FIRST_FIXED.into());
        let mut all_fixed = self.lines("fixed").fold(0, |all, line| all | fixed(hex(line[0])));
        if self.kind == PmuKind::Core && self.vendor == Vendor::Intel && listed.is_none() {
            // On a model that the data file lacks, the table knows best.
            let count = in_table("fixed").map(|count| count.min(16));
            all_fixed = count.map_or(all_fixed, |count| (fixed(count) - fixed(0)) & !fixed(SLOTS_COUNTER));
        }
        if self.kind == PmuKind::Core && pmu.is_some_and(|pmu| pmu.has_event("slots")) {
            all_fixed |= fixed(SLOTS_COUNTER);
        }
        if self.has_flag("no-cycle-counter") {
            all_fixed = 0;
        }
        if self.lines("halving").next().is_some() && smt().as_deref() == Some("0") {
            self.lines.retain(|line| line[0] != "halving");
        }
        self.is_guess = known.is_none() || self.has_flag("rough");
        (self.general, self.fixed) = ((1 << general) - 1, all_fixed);
    }

    /// What follows `keyword` on each line that starts with it.
    fn lines(&self, keyword: &'static str) -> impl Iterator<Item = &[&'static str]> {
        self.lines.iter().filter(move |line| line[0] == keyword).map(|line| &line[1..])
    }

    pub(super) fn is_unlimited(&self) -> bool {
        self.kind == PmuKind::Other || self.lines("unlimited").next().is_some()
    }

    pub(super) fn has_flag(&self, flag: &str) -> bool {
        self.lines("flag").any(|line| line[0] == flag)
    }

    /// Whether a `keyword` line lists `code`.
    pub(super) fn lists(&self, keyword: &'static str, code: Code) -> bool {
        self.lines(keyword).any(|patterns| code.is_among(patterns))
    }

    /// The config that the driver makes of `generic`, if the data file has it.
    pub(super) fn config_of(&self, generic: Generic) -> Option<u64> {
        let name = generic.name();
        let mut pairs = self.lines("generic").flatten().filter_map(|pair| pair.split_once('='));
        pairs.find(|(glob, _)| is_match(glob, &name)).map(|(_, config)| hex(config))
    }

    /// The codes that the driver may use in place of `config`.
    pub(super) fn alternatives(&self, config: u64) -> impl Iterator<Item = u64> {
        let same = self.lines("same").find(|codes| codes.iter().any(|code| hex(code) == config));
        same.into_iter().flatten().map(|code| hex(code))
    }

    /// The fixed counters that can count `code` in place of a general one.
    pub(super) fn fixed_for(&self, code: Code) -> u64 {
        let lines = self.lines("fixed").filter(|line| code.is_among(&line[1..]));
        lines.fold(0, |all, line| all | fixed(hex(line[0]))) & self.fixed
    }

    /// The general counters that the driver allows `code`, less those that `vendors_mask` rules out.
    pub(super) fn general_for(&self, code: Code, vendors_mask: Option<u64>) -> u64 {
        let line = self.lines("counters").find(|line| code.is_among(&line[1..]));
        let allowed = self.general & line.map_or(GENERAL, |line| hex(line[0]));
        // The tables of CPUs that have more counters without SMT are for SMT on.
        let with_smt = self.lines("general").next().and_then(|counts| counts[0].parse::<u32>().ok());
        let is_any = |mask: u64| with_smt.is_some_and(|count| mask.trailing_ones() >= count);
        let narrowed = vendors_mask.filter(|&mask| !is_any(mask)).map(|mask| mask & allowed);
        narrowed.filter(|&both| both != 0).unwrap_or(allowed)
    }

    /// The vendor's mask for events with this code, or failing that with any unit mask.
    pub(super) fn table_mask(&self, code: Code) -> Option<u64> {
        let siblings = || self.masks().range((code.event, 0)..=(code.event, 0xff)).map(|(_, &mask)| mask);
        self.masks().get(&(code.event, code.umask)).copied().or_else(|| siblings().reduce(|a, b| a | b))
    }

    fn masks(&self) -> &BTreeMap<(u64, u64), u64> {
        self.masks.get_or_init(|| {
            let mut masks = BTreeMap::new();
            for table in self.vendor_tables.iter().filter(|_| self.vendor == Vendor::Intel) {
                for entry in table.events().map(|position| table.entry(position)) {
                    let field = |key| entry.get(key).unwrap_or(0) & 0xff;
                    if let Some(mask) = entry.get(Key::Counters) {
                        *masks.entry((field(Key::Event), field(Key::Umask))).or_default() |= mask & GENERAL;
                    }
                }
            }
            masks
        })
    }

    /// What `code` puts in shared registers. `second` is `config1`, and above it `config2`.
    pub(super) fn claims(&self, code: Code, second: u128) -> Vec<Claim> {
        let mut claims: Vec<Claim> = Vec::new();
        for line in self.lines("shared") {
            if code.is_among(&line[3..]) && claims.iter().all(|claim| claim.shared.name != line[0]) {
                let shared = Shared { name: line[0], count: hex(line[1]) as u8 };
                let value = if line[2] == "all" { second } else { second & u128::from(hex(line[2])) };
                claims.push(Claim { shared, value: Some(value) });
                if line[0] == "offcore"
                    && shared.count == 2
                    && self.lines("first-only").any(|bits| second as u64 & hex(bits[0]) != 0)
                {
                    claims.push(Claim::sole("offcore latency", second as u64));
                }
            }
        }
        claims
    }
}

/// A flag that a block sets is one more name of the model for the blocks after it.
fn lines_for(pmu: &str, mut models: Vec<&'static str>) -> Vec<Vec<&'static str>> {
    let mut lines: Vec<Vec<&str>> = Vec::new();
    for (heading, body) in COUNTERS.split('@').skip(1).filter_map(|block| block.split_once('\n')) {
        let covers = |globs: &str, name: &str| globs.split_whitespace().any(|glob| is_match(glob, name));
        let (pmu_globs, model_globs) = heading.split_once(':').expect("a heading has a colon");
        if covers(pmu_globs, pmu) && models.iter().any(|model| covers(model_globs, model)) {
            for line in body.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
                models.extend(line.strip_prefix("flag "));
                lines.push(line.split(' ').collect());
            }
        }
    }
    lines
}

/// The design of a PMU that has no tables.
fn guess_vendor(pmu: &Pmu, machine: &Machine) -> Vendor {
    const ID_STARTS: [(&str, Vendor); 6] = [
        ("GenuineIntel", Vendor::Intel),
        ("AuthenticAMD", Vendor::Amd),
        ("HygonGenuine", Vendor::Amd),
        ("arm", Vendor::Arm),
        ("power", Vendor::Power),
        ("riscv", Vendor::RiscV),
    ];
    let core_type = machine.core_types().ok().and_then(<[_]>::first);
    let by_model = core_type.and_then(|core_type| Some(core_type.model.as_ref()?.vendor()));
    let id = core_type.and_then(|core_type| core_type.id.as_ref()).map_or(pmu.name(), |id| id.as_str());
    let by_id = || ID_STARTS.iter().find(|(start, _)| id.starts_with(start)).map(|&(_, vendor)| vendor);
    let has_offcore = || pmu.terms().iter().any(|term| term == "offcore_rsp");
    let is_intel = || pmu.name().starts_with("uncore") || has_offcore();
    by_model.or_else(by_id).unwrap_or_else(|| if is_intel() { Vendor::Intel } else { Vendor::Other })
}
