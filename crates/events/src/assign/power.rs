//! POWER's event codes, which name their counter and carry fields of shared registers.

use super::demand::{Anchor, Claim, Demand, Way, fixed};
use super::rules::Rules;

const RUN_INSTRUCTIONS: u64 = 0x500fa;
const RUN_CYCLES: u64 = 0x600f4;
/// A task only ever runs, so for a task the driver takes these to be the same.
const SAME_FOR_A_TASK: [[u64; 2]; 2] = [[0x2, RUN_INSTRUCTIONS], [0x1e, RUN_CYCLES]];

#[derive(Clone, Copy, PartialEq)]
enum Isa {
    Power8,
    Power9,
    Power10,
}

fn isa(rules: &Rules) -> Option<Isa> {
    let flags = [("isa-2.07", Isa::Power8), ("isa-3.0", Isa::Power9), ("isa-3.1", Isa::Power10)];
    flags.into_iter().find(|(flag, _)| rules.has_flag(flag)).map(|(_, isa)| isa)
}

pub(super) fn is_modelled(rules: &Rules) -> bool {
    isa(rules).is_some()
}

pub(super) fn demand(config: u64, config1: u64, rules: &Rules) -> Demand {
    let mut codes: Vec<u64> = rules.alternatives(config).chain([config]).collect();
    let pairs = SAME_FOR_A_TASK.iter().filter(|pair| pair.iter().any(|code| codes.contains(code)));
    codes.extend(pairs.flatten().collect::<Vec<_>>());
    codes.sort_unstable();
    codes.dedup();
    Demand::any_of(codes.into_iter().filter_map(|code| Some(way(code, config1, isa(rules)?))))
}

fn way(code: u64, config1: u64, isa: Isa) -> Way {
    let field = |shift: u32, width: u32| code >> shift & ((1 << width) - 1);
    let selector = field(16, 4);
    let mut way = Way::on(match (selector, code) {
        (0, _) => 0xf,
        (1..=4, _) => 1 << (selector - 1),
        (_, RUN_INSTRUCTIONS | RUN_CYCLES) => return Way::on(fixed(selector - 5)),
        _ => 0,
    });
    let mut claim = |name, value| way.claims.push(Claim::sole(name, value));
    let (unit, is_marked, has_threshold) = (field(12, 4), field(8, 1) != 0, field(29, 3) != 0);
    let is_cache_unit = (6..=9).contains(&unit);
    match isa {
        Isa::Power10 if unit == 6 => claim("L2 and L3 group", field(40, 5)),
        Isa::Power9 if is_cache_unit => claim("L2 and L3 group", field(0, 8)),
        _ if !is_cache_unit && (isa != Isa::Power8 || field(22, 1) != 0) => {
            claim("L1 qualifier", field(20, 2))
        }
        _ => {}
    }
    if is_marked {
        claim("sampling mode", field(24, 5));
    }
    match isa {
        Isa::Power8 if matches!(code & 0xff0fe, 0x30056 | 0x4f052) => claim("fabric match", field(32, 8)),
        Isa::Power8 => claim("threshold", field(29, 21)),
        Isa::Power9 if has_threshold => claim("threshold", field(29, 21)),
        Isa::Power9 => {}
        Isa::Power10 => {
            claim("radix scope", field(9, 1));
            if has_threshold {
                claim("threshold", field(29, 11) | config1 << 11);
            }
        }
    }
    match isa {
        Isa::Power9 if is_cache_unit && selector == 4 => way.gives = Some(Anchor::PowerCache),
        Isa::Power9 if is_cache_unit => way.needs = Some(Anchor::PowerCache),
        // Only the hypervisor can choose another cache.
        Isa::Power8 if is_cache_unit && field(20, 3) != 0 => way.counters = 0,
        _ => {}
    }
    way
}
