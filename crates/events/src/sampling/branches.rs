//! The hardware that records branches, and what each kind cannot do.

use std::fmt;

use super::{BranchFilter, capability, lack_of_pmu, most_precise, unsupported, vendor};
use crate::catalog::Vendor;
use crate::error::Error;
use crate::event::{Encoding, Event, attr_type};
use crate::machine::{Machine, Pmu, PmuKind};

const BRS_EVENT: &str = "branch-brs";
/// `PERF_COUNT_HW_BRANCH_INSTRUCTIONS`.
const GENERIC_BRANCHES: u64 = 4;
/// Retired branches to Intel, and retired taken branches to AMD.
const X86_BRANCHES: u64 = 0xc4;
const IN_SOFTWARE: &str = "`pmuon record --branch-source step` records branches in software, on any machine";

/// Intel's cores as the driver names them, from before the LBR had prediction data, and then call stacks.
const WITHOUT_PREDICTIONS: [&str; 2] = ["core2", "bonnell"];
const WITHOUT_CALL_STACKS: [&str; 6] =
    ["nehalem", "westmere", "sandybridge", "ivybridge", "silvermont", "knights-landing"];
/// The driver takes the filter for direct calls on these, and has no bit for it.
const WITHOUT_DIRECT_CALLS: [&str; 3] = ["nehalem", "westmere", "silvermont"];

/// What keeps the last branches of one type of core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BranchHardware {
    design: Design,
    depth: Option<u64>,
    offered: BranchFilter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Design {
    IntelLbr,
    AmdBrs,
    AmdLbr,
    ArmBrbe,
    PowerBhrb,
    Other,
}

/// The event to take branch records with, if the user names none.
pub fn usual_branch_event(machine: &Machine) -> &'static str {
    let any_core = |test: &dyn Fn(&Pmu) -> bool| machine.core_pmus().iter().any(|pmu| test(pmu));
    match vendor(machine) {
        Some(Vendor::Amd) if any_core(&|pmu| pmu.has_event(BRS_EVENT)) => BRS_EVENT,
        // Then the branches end at the sampled instruction.
        Some(Vendor::Intel) if any_core(&|pmu| most_precise(pmu, machine) > 0) => "cycles:P",
        _ => "cycles",
    }
}

/// Whether Intel's driver gives `encoding` to the Branch Trace Store if its period is 1.
pub fn is_branch_trace(encoding: &Encoding, machine: &Machine) -> bool {
    let is_branches = match encoding.attr_type {
        attr_type::HARDWARE => encoding.config[0] as u32 == GENERIC_BRANCHES as u32,
        _ => encoding.kind() == PmuKind::Core && encoding.config[0] & 0xffff == X86_BRANCHES,
    };
    is_branches && encoding.pmu.is_some() && vendor(machine) == Some(Vendor::Intel)
}

impl BranchHardware {
    /// That of the core PMU `pmu`, if the kernel offers any.
    pub fn of(pmu: &Pmu, machine: &Machine) -> Option<Self> {
        use BranchFilter as F;
        let depth = capability(pmu, "branches").filter(|&depth| depth > 0);
        let driver = pmu.file("caps/pmu_name").unwrap_or_default().to_ascii_lowercase();
        let when = |condition: bool, filter: F| if condition { filter } else { F::NONE };
        let usual = F::ANY | F::ANY_CALL | F::ANY_RETURN | F::CALL | F::INDIRECT_CALL | F::INDIRECT_JUMP;
        let usual =
            usual | F::CONDITIONAL | F::LEVELS | F::OUTCOMES | F::WITH_KIND | F::WITH_INDEX | F::WITH_LEVEL;
        let (design, offered) = match (vendor(machine), depth) {
            (Some(Vendor::Power), _) => {
                let generation: u32 = driver.strip_prefix("power")?.parse().ok().filter(|&n| n >= 8)?;
                let kinds = F::ANY | F::ANY_CALL | when(generation >= 10, F::INDIRECT_CALL | F::CONDITIONAL);
                (Design::PowerBhrb, usual.without(F::KINDS) | kinds | F::NO_FLAGS | F::NO_CYCLES)
            }
            (_, None) => return None,
            (Some(Vendor::Amd), _) if pmu.has_event(BRS_EVENT) => (Design::AmdBrs, F::ANY | F::LEVELS),
            (Some(Vendor::Amd), _) => (Design::AmdLbr, usual),
            (Some(Vendor::Arm), _) => (Design::ArmBrbe, usual | F::NO_FLAGS | F::NO_CYCLES),
            (Some(Vendor::Intel), _) => {
                let is_among = |names: &[&str]| names.contains(&driver.as_str());
                let lacking = when(is_among(&WITHOUT_PREDICTIONS), F::OUTCOMES | F::CALL_STACK)
                    | when(is_among(&WITHOUT_CALL_STACKS), F::CALL_STACK)
                    | when(is_among(&WITHOUT_DIRECT_CALLS), F::CALL)
                    | when(capability(pmu, "branch_counter_nr").is_none(), F::WITH_COUNTERS);
                (Design::IntelLbr, F::from_bits(!0).without(lacking))
            }
            _ => (Design::Other, F::from_bits(!0)),
        };
        Some(Self { design, depth, offered })
    }

    /// The hardware that gives `event` the branches in `filter` where it has `encoding`, or why none can.
    pub fn for_event(
        event: &Event,
        encoding: &Encoding,
        filter: BranchFilter,
        machine: &Machine,
    ) -> Result<Self, Error> {
        let is_stack = filter.contains(BranchFilter::CALL_STACK);
        let absent = |why: String| match is_stack {
            true => unsupported(format!("cannot take call stacks from branch records: {why}"), BY_UNWINDING),
            false => unsupported(format!("cannot record branches: {why}"), IN_SOFTWARE),
        };
        let pmu = encoding.pmu.as_deref().filter(|pmu| pmu.kind() == PmuKind::Core);
        let any = pmu.or(machine.core_pmus().first().map(AsRef::as_ref));
        let Some(hardware) = any.and_then(|pmu| Self::of(pmu, machine)) else {
            return Err(absent(lack_of_pmu(machine).unwrap_or_else(|| lack_of_hardware(machine))));
        };
        if pmu.is_none() {
            return Err(unsupported(
                format!(
                    "the kernel gives branch records only to events of the CPU's cores, not to `{}`",
                    event.name
                ),
                "sample `cycles`, or give this event the term `/branch_type=no/` and another the branches",
            ));
        }
        hardware.check_filter(filter)?;
        hardware.check_event(event, encoding, filter)?;
        Ok(hardware)
    }

    /// How many branches it keeps, if the kernel says.
    pub fn depth(self) -> Option<u64> {
        self.depth
    }

    /// The shortest period, if it works only with a fixed one.
    pub fn shortest_period(self) -> Option<u64> {
        self.depth.filter(|_| self.design == Design::AmdBrs).map(|depth| depth + 1)
    }

    /// Whether it records at its event's privilege levels, whatever the filter says.
    pub fn has_levels_of_event(self) -> bool {
        self.design == Design::PowerBhrb
    }

    fn check_filter(self, filter: BranchFilter) -> Result<(), Error> {
        use BranchFilter as F;
        let (lacking, kinds) = (filter.without(self.offered), filter.among(F::KINDS));
        let has_several = kinds.bits().count_ones() > 1;
        let (problem, fix) = if lacking.contains(F::CALL_STACK) {
            (format!("{self} cannot keep a call stack; Intel's can from Haswell on"), BY_UNWINDING.into())
        } else if lacking.intersects(F::OUTCOMES) {
            let fix = "leave it out, and sample `branch-misses` to find the mispredicted branches";
            (format!("{self} has no prediction data for `{}`", lacking.among(F::OUTCOMES)), fix.into())
        } else if lacking != F::NONE {
            (format!("{self} lacks the filter `{lacking}`"), format!("choose among {}", self.offered))
        } else if filter.intersects(F::OUTCOMES) && filter.intersects(F::NO_FLAGS | F::CALL_STACK) {
            let (outcome, rival) = (filter.among(F::OUTCOMES), filter.among(F::NO_FLAGS | F::CALL_STACK));
            (format!("`{outcome}` needs the prediction data that `{rival}` lacks"), "leave one out".into())
        } else if has_several && kinds.contains(F::CALL_STACK) {
            (
                format!("{self} keeps either a call stack or the last branches"),
                "record them in two runs".into(),
            )
        } else if has_several && self.design == Design::PowerBhrb && !kinds.contains(F::ANY) {
            // The driver would take one of them, and say nothing.
            (
                format!("{self} selects one kind of branch at a time, not `{kinds}`"),
                "name one, or `any`".into(),
            )
        } else {
            return Ok(());
        };
        Err(unsupported(problem, &fix))
    }

    fn check_event(self, event: &Event, encoding: &Encoding, filter: BranchFilter) -> Result<(), Error> {
        let name = &event.name;
        let is_brs_event = encoding.attr_type == attr_type::RAW && encoding.config[0] == X86_BRANCHES;
        let differs = |(own, asked)| own != asked;
        match self.design {
            Design::AmdBrs if !is_brs_event => Err(unsupported(
                format!("{self} starts at an overflow of its own event, and cannot go with `{name}`"),
                &format!("sample `{BRS_EVENT}`, which is the default here"),
            )),
            Design::PowerBhrb if event.modifiers.levels.zip(filter.levels()).is_some_and(differs) => {
                Err(unsupported(
                    format!("{self} records at the privilege levels of its event, and `{name}` has others"),
                    "give the event the same levels, as in `cycles:u`",
                ))
            }
            Design::ArmBrbe if event.modifiers.excludes_host() => {
                Err(unsupported(format!("{self} records nothing in guests"), "remove the modifier `G`"))
            }
            _ => Ok(()),
        }
    }
}

const BY_UNWINDING: &str = "`pmuon record -g` unwinds them, on any machine";

fn lack_of_hardware(machine: &Machine) -> String {
    let needs = match vendor(machine) {
        Some(Vendor::Intel) => "no LBR",
        Some(Vendor::Amd) => "neither BRS (Zen 3 servers, Linux 5.19) nor LBR (Zen 4, Linux 6.1)",
        Some(Vendor::Arm) => "no BRBE (Armv9.2, Linux 6.17)",
        Some(Vendor::Power) => "no BHRB (POWER8)",
        _ => "no branch records",
    };
    let place = machine.virtualization().map_or(String::new(), |kind| format!(" in {kind}"));
    format!("the kernel offers {needs} for this CPU{place}")
}

/// Prints its vendor's name for it.
impl fmt::Display for BranchHardware {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.design {
            Design::IntelLbr => "this CPU's Intel LBR",
            Design::AmdBrs => "AMD BRS",
            Design::AmdLbr => "AMD LBR",
            Design::ArmBrbe => "Arm BRBE",
            Design::PowerBhrb => "POWER BHRB",
            Design::Other => "this CPU's branch record",
        })
    }
}
