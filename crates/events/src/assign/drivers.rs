//! What each design's driver makes of an encoding.

use super::demand::{Anchor, Claim, Demand, FIRST_FRACTION, Shared, Way, fixed};
use super::power;
use super::rules::{Code, Rules, SLOTS_COUNTER};
use crate::catalog::{Flag, Key, Vendor};
use crate::encode::futile::QUALIFIERS;
use crate::event::{Encoding, Generic, attr_type};
use crate::machine::PmuKind;

/// `None` if `encoding` takes no counter from any other event.
pub(super) fn demand(encoding: &Encoding, rules: &Rules) -> Option<Demand> {
    if rules.is_unlimited() {
        return None;
    }
    let generic = matches!(encoding.attr_type, attr_type::HARDWARE | attr_type::CACHE)
        .then_some(Generic { attr_type: encoding.attr_type, config: encoding.config[0] & 0xffff_ffff });
    let config = match (generic, rules.vendor) {
        (Some(Generic::CYCLES), Vendor::RiscV) => return Some(Demand::on(fixed(0) | rules.general)),
        (Some(Generic::INSTRUCTIONS), Vendor::RiscV) => return Some(Demand::on(fixed(1) | rules.general)),
        (Some(generic), _) => rules.config_of(generic),
        (None, _) => Some(encoding.config[0]),
    };
    let Some(config) = config else { return Some(Demand::on(rules.general)) };
    let code = Code { event: config & 0xff, umask: config >> 8 & 0xff, config };
    Some(match (rules.kind, rules.vendor) {
        (PmuKind::Core, Vendor::Intel) => intel(code, generic, encoding, rules),
        (PmuKind::Core, Vendor::Amd) => {
            amd(Code { event: code.event | config >> 24 & 0xf00, ..code }, encoding, rules)
        }
        (PmuKind::Core, Vendor::Arm) => arm(Code { event: config & 0xffff, ..code }, encoding, rules),
        (PmuKind::Core, Vendor::Power) if power::is_modelled(rules) => {
            power::demand(config, encoding.config[1], rules)
        }
        (PmuKind::Core, Vendor::Itanium) => itanium(code, encoding, rules),
        (PmuKind::Uncore, Vendor::Intel) => return intel_uncore(code, encoding, rules),
        _ => Demand::on(rules.general_for(code, encoding.counters)),
    })
}

fn intel(code: Code, generic: Option<Generic>, encoding: &Encoding, rules: &Rules) -> Demand {
    const CHECKPOINTED: u64 = 1 << 33;
    const FRACTIONS: std::ops::Range<u64> = 0x80..0x90;
    let is_plain = code.config & QUALIFIERS == 0;
    if is_plain && code.event == 0 {
        if FRACTIONS.contains(&code.umask) && rules.fixed & fixed(SLOTS_COUNTER) != 0 {
            let fraction = 1 << (u64::from(FIRST_FRACTION) + code.umask - FRACTIONS.start);
            return Demand::any_of([Way { needs: Some(Anchor::Slots), ..Way::on(fraction) }]);
        }
        if (1..=16).contains(&code.umask) && rules.fixed & fixed(code.umask - 1) != 0 {
            let gives = (code.umask - 1 == SLOTS_COUNTER).then_some(Anchor::Slots);
            return Demand::any_of([Way { gives, ..Way::on(fixed(code.umask - 1)) }]);
        }
    }
    // The driver has a different offcore value for each generic event, and which does not matter here.
    let (mask, second) = match generic {
        Some(generic) => (None, u128::from(generic.config + 1) << 64),
        None => (encoding.counters.or_else(|| rules.table_mask(code)), encoding.config[1].into()),
    };
    let mut counters = rules.general_for(code, mask);
    if code.config & CHECKPOINTED != 0 {
        counters &= 1 << 2;
    }
    if is_plain {
        counters |= rules.fixed_for(code);
    }
    let is_alone = encoding.entry.is_some_and(|entry| entry.has(Flag::Alone));
    Demand {
        most_general: is_alone.then_some(1).or(rules.lists("halving", code).then_some(2)),
        ..Demand::any_of([Way { claims: rules.claims(code, second), ..Way::on(counters) }])
    }
}

fn intel_uncore(code: Code, encoding: &Encoding, rules: &Rules) -> Option<Demand> {
    const FIXED: u64 = 0xff;
    const FIRST_FREE_RUNNING: u64 = 0x10;
    match code {
        Code { config: FIXED, .. } => Some(Demand::on(fixed(0))),
        Code { event: FIXED, umask: FIRST_FREE_RUNNING.., .. } => None,
        _ => {
            let counters = rules.general_for(code, encoding.counters.or_else(|| rules.table_mask(code)));
            let filters = u128::from(encoding.config[2]) << 64 | u128::from(encoding.config[1]);
            Some(Demand::any_of([Way { claims: rules.claims(code, filters), ..Way::on(counters) }]))
        }
    }
}

fn amd(code: Code, encoding: &Encoding, rules: &Rules) -> Demand {
    // A CPU that the catalog lacks is newer than the first to have pairs.
    if rules.lists("paired", code) || (rules.is_guess && code.event == 3) {
        return Demand::any_of(Way::pairs(rules.general));
    }
    // Some events of family 15h can add more in a cycle than most of its counters take.
    let is_wide = code.umask.count_ones() > 1;
    let wide_enough = match (rules.has_flag("family-15h"), code.event) {
        (true, 0x00) if code.umask & 0xf0 != 0 && code.umask & 0x0f != 0 => 1 << 3,
        (true, 0x04) if is_wide => 1 << 3,
        (true, 0x31) if is_wide => 0,
        _ => rules.general,
    };
    Demand::on(rules.general_for(code, encoding.counters) & wide_enough)
}

fn arm(code: Code, encoding: &Encoding, rules: &Rules) -> Demand {
    const LONG: u64 = 1;
    const USER_READ: u64 = 2;
    const THRESHOLD: u64 = 0xfff << 5;
    let options = encoding.config[1];
    let cycle_counter = if options & THRESHOLD == 0 { rules.fixed_for(code) } else { 0 };
    if options & LONG == 0 || rules.has_flag("wide") {
        Demand::on(cycle_counter | rules.general)
    } else if options & USER_READ != 0 {
        // User code cannot read a chain at once.
        Demand::on(cycle_counter)
    } else {
        Demand::any_of([Way::on(cycle_counter)].into_iter().chain(Way::pairs(rules.general)))
    }
}

/// On Itanium 2, the event on one counter chooses the set for all L1D events, and another for L2.
fn itanium(code: Code, encoding: &Encoding, rules: &Rules) -> Demand {
    const RIVALS: [u64; 3] = [0xa0, 0xa8, 0xac];
    let field = |key| encoding.entry?.get(key);
    let (event, umask) = (code.config >> 8 & 0xff, code.config >> 16 & 0xf);
    let counters = rules.general_for(code, encoding.counters);
    let set = field(Key::Set).unwrap_or(0);
    let (anchor, chooser, mut claims) = match field(Key::SetGroup) {
        Some(1) => (Anchor::ItaniumL1d, 1 << 1, vec![Claim::sole("L1D set", set)]),
        Some(2) => (Anchor::ItaniumL2, 1 << 0, vec![Claim::sole("L2 set", set)]),
        _ => return Demand::on(counters),
    };
    if RIVALS.contains(&event) {
        claims.push(Claim { shared: Shared { name: "L2 queue", count: 1 }, value: None });
    }
    let shares_umask = anchor == Anchor::ItaniumL2 && !matches!(set, 1 | 2);
    let with_umask = |holds: bool| {
        claims
            .iter()
            .copied()
            .chain((holds && shares_umask).then_some(Claim::sole("L2 unit mask", umask)))
            .collect()
    };
    Demand::any_of([
        Way { gives: Some(anchor), claims: with_umask(true), ..Way::on(counters & chooser) },
        Way { needs: Some(anchor), claims: with_umask(umask != 0), ..Way::on(counters & !chooser) },
    ])
}
