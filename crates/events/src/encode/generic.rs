//! The events that the kernel defines for every machine.

use std::sync::Arc;

use arrayvec::ArrayString;

use crate::event::attr_type::{CACHE, HARDWARE, SOFTWARE};
use crate::event::{Encoding, Generic};
use crate::machine::Pmu;

/// Names by `config`, separated by spaces. One in each row is the
/// kernel's constant without its prefix.
const HARDWARE_NAMES: [&str; 10] = [
    "cycles cpu-cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches branch-instructions",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend idle-cycles-frontend",
    "stalled-cycles-backend idle-cycles-backend",
    "ref-cycles ref-cpu-cycles",
];
const SOFTWARE_NAMES: [&str; 12] = [
    "cpu-clock",
    "task-clock",
    "page-faults faults",
    "context-switches cs",
    "cpu-migrations migrations",
    "minor-faults page-faults-min",
    "major-faults page-faults-maj",
    "alignment-faults",
    "emulation-faults",
    "dummy",
    "bpf-output",
    "cgroup-switches",
];
const CACHES: [&str; 7] = [
    "L1-dcache l1-d l1d l1-data",
    "L1-icache l1-i l1i l1-instruction",
    "LLC ll",
    "dTLB d-tlb data-tlb",
    "iTLB i-tlb instruction-tlb",
    "branch bpu btb bpc",
    "node",
];
const OPERATIONS: [&str; 3] =
    ["load loads read", "store stores write", "prefetch prefetches speculative-read speculative-load"];
const CACHE_ENDINGS: [[&str; 2]; 3] =
    [["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];
const RESULTS: [&str; 2] = ["refs reference ops access", "misses miss"];

#[allow(missing_docs, reason = "each constant is the event of the same name")]
impl Generic {
    pub const CYCLES: Self = Self::new(HARDWARE, 0);
    pub const INSTRUCTIONS: Self = Self::new(HARDWARE, 1);
    pub const CPU_CLOCK: Self = Self::new(SOFTWARE, 0);
    pub const TASK_CLOCK: Self = Self::new(SOFTWARE, 1);
    pub const PAGE_FAULTS: Self = Self::new(SOFTWARE, 2);
    pub const CONTEXT_SWITCHES: Self = Self::new(SOFTWARE, 3);
    pub const CPU_MIGRATIONS: Self = Self::new(SOFTWARE, 4);
    pub const MINOR_FAULTS: Self = Self::new(SOFTWARE, 5);
    pub const MAJOR_FAULTS: Self = Self::new(SOFTWARE, 6);
    pub const DUMMY: Self = Self::new(SOFTWARE, 9);
    pub const CGROUP_SWITCHES: Self = Self::new(SOFTWARE, 11);
}

impl Generic {
    const fn new(attr_type: u32, config: u64) -> Self {
        Self { attr_type, config }
    }

    /// Looks up one of perf's names or a `PERF_COUNT_*` name, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        let name = folded(name)?;
        let within = |attr_type, table: &[&str], prefix| {
            let name = name.strip_prefix(prefix).unwrap_or(&name);
            let config = table.iter().position(|names| {
                names.len() >= name.len() && words(names).any(|known| known == name.as_bytes())
            })?;
            Some(Self::new(attr_type, config as u64))
        };
        within(HARDWARE, &HARDWARE_NAMES, "perf-count-hw-")
            .or_else(|| within(SOFTWARE, &SOFTWARE_NAMES, "perf-count-sw-"))
            .or_else(|| cache_event(name.strip_prefix("perf-count-hw-cache-").unwrap_or(&name)))
    }

    /// Whether it counts page faults of some kind, each of which has a data address.
    pub fn is_page_fault(self) -> bool {
        matches!(self, Self::PAGE_FAULTS | Self::MINOR_FAULTS | Self::MAJOR_FAULTS)
    }

    /// Its usual name.
    pub fn name(self) -> String {
        let word = |table: &[&'static str], row: u64| {
            table.get(row as usize).and_then(|words| words.split(' ').next())
        };
        let cache = || {
            Some(format!(
                "{}-{}",
                word(&CACHES, self.config & 0xff)?,
                CACHE_ENDINGS.get((self.config >> 8 & 0xff) as usize)?.get((self.config >> 16) as usize)?
            ))
        };
        let known = match self.attr_type {
            HARDWARE => word(&HARDWARE_NAMES, self.config).map(str::to_owned),
            SOFTWARE => word(&SOFTWARE_NAMES, self.config).map(str::to_owned),
            _ => cache(),
        };
        known.unwrap_or_else(|| format!("{}:{:#x}", self.attr_type, self.config))
    }

    /// Every generic event.
    pub fn all() -> impl Iterator<Item = Self> {
        let numbered = |attr_type, count| (0..count as u64).map(move |config| Self::new(attr_type, config));
        let caches = (0..CACHES.len() as u64).flat_map(|cache| {
            (0..6).map(move |ending| Self::new(CACHE, cache | (ending / 2) << 8 | (ending % 2) << 16))
        });
        numbered(HARDWARE, HARDWARE_NAMES.len()).chain(caches).chain(numbered(SOFTWARE, SOFTWARE_NAMES.len()))
    }

    /// For a cache event that counts misses, the event that counts the same cache's accesses.
    pub fn accesses(self) -> Option<Self> {
        (self.attr_type == CACHE && self.config >> 16 == 1).then_some(Self::new(CACHE, self.config & 0xffff))
    }

    /// The encoding on `pmu`. Where cores differ, the high half of `config` says which type is meant.
    pub fn encoding(self, pmu: Option<&Arc<Pmu>>, hybrid: bool) -> Encoding {
        let core_type = pmu.filter(|_| hybrid).map_or(0, |pmu| u64::from(pmu.attr_type()) << 32);
        Encoding::new(pmu.cloned(), self.attr_type, self.config | core_type)
    }
}

/// `name` in lower case, with dashes. `None` if it cannot be generic, as most of a vendor's cannot.
fn folded(name: &str) -> Option<ArrayString<64>> {
    const STARTS: [u32; 32] = starts(&[&HARDWARE_NAMES, &SOFTWARE_NAMES, &CACHES, &["perf-count"]]);
    let &[first, second] = name.as_bytes().first_chunk()?;
    let second = if second == b'_' { b'-' } else { second };
    if STARTS[usize::from(first % 32)] >> (second % 32) & 1 == 0 {
        return None;
    }
    let mut folded = ArrayString::new();
    for c in name.chars() {
        match c {
            '.' => return None,
            '_' => folded.try_push('-').ok()?,
            _ => folded.try_push(c.to_ascii_lowercase()).ok()?,
        }
    }
    Some(folded)
}

/// For each first letter of a name in `tables`, a bit for each second one. Both are taken modulo 32.
const fn starts(tables: &[&[&str]]) -> [u32; 32] {
    let (mut starts, mut table) = ([0; 32], 0);
    while table < tables.len() {
        let mut row = 0;
        while row < tables[table].len() {
            let (text, mut at) = (tables[table][row].as_bytes(), 0);
            while at < text.len() {
                if at == 0 || text[at - 1] == b' ' {
                    starts[text[at] as usize % 32] |= 1 << (text[at + 1] % 32);
                }
                at += 1;
            }
            row += 1;
        }
        table += 1;
    }
    starts
}

/// The rows are too short for `str::split` to pay.
fn words(row: &str) -> impl Iterator<Item = &[u8]> {
    row.as_bytes().split(|&byte| byte == b' ')
}

/// Parses `CACHE[-OPERATION][-RESULT]`, the last two in either order.
fn cache_event(name: &str) -> Option<Generic> {
    // Alone, `branch` is far more likely a slip for `branches` than a wish for predictor loads.
    if name == "branch" {
        return None;
    }
    let mut rest = name;
    let cache = take_part(&mut rest, &CACHES)?;
    let early_operation = take_part(&mut rest, &OPERATIONS);
    let result = take_part(&mut rest, &RESULTS).unwrap_or(0);
    let operation = early_operation.or_else(|| take_part(&mut rest, &OPERATIONS)).unwrap_or(0);
    rest.is_empty().then_some(Generic::new(CACHE, cache | operation << 8 | result << 16))
}

/// Removes a word of `table` and its dash from the front of `rest`, and gives its row.
fn take_part(rest: &mut &str, table: &[&str]) -> Option<u64> {
    let text = *rest;
    let (row, after) = table.iter().enumerate().find_map(|(row, names)| {
        words(names).find_map(|word| {
            let (head, after) = text.split_at_checked(word.len())?;
            let after = if after.is_empty() {
                after
            } else {
                after.strip_prefix('-').filter(|more| !more.is_empty())?
            };
            head.as_bytes().eq_ignore_ascii_case(word).then_some((row, after))
        })
    })?;
    *rest = after;
    Some(row as u64)
}

/// Whether `word` names a cache operation or result, as in `PERF_COUNT_HW_CACHE_L1D:READ:MISS`.
pub(super) fn is_cache_part(word: &str) -> bool {
    OPERATIONS
        .iter()
        .chain(&RESULTS)
        .flat_map(|row| words(row))
        .any(|known| known.eq_ignore_ascii_case(word.as_bytes()))
}

/// The names to offer for a misspelt one.
pub(super) fn names() -> Vec<String> {
    let mut names = Vec::new();
    for (prefix, table) in [("HW", &HARDWARE_NAMES[..]), ("SW", &SOFTWARE_NAMES[..])] {
        for name in table.iter().flat_map(|names| names.split(' ')) {
            names.push(name.to_owned());
            names.push(format!("PERF_COUNT_{prefix}_{}", name.to_ascii_uppercase().replace('-', "_")));
        }
    }
    names.extend(Generic::all().filter(|generic| generic.attr_type == CACHE).map(Generic::name));
    names
}
