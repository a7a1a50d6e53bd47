//! What formulas can ask about a machine.

use std::collections::HashSet;

use crate::catalog::CpuId;
use crate::catalog::cpu_id::hexadecimal;
use crate::machine::{Machine, Pmu};

/// The value of `#name`, which is in lower case. `Ok(None)` if the machine does not tell.
pub(super) fn constant(name: &str, machine: &Machine, core: Option<&Pmu>) -> Result<Option<f64>, String> {
    let distinct = |files: &[&str]| {
        let place =
            |cpu| files.iter().map(|file| machine.cpu_file(&format!("cpu{cpu}/topology/{file}"))).collect();
        let places: Option<HashSet<Vec<String>>> = machine.online_cpus().ok()?.iter().map(place).collect();
        Some(places?.len() as f64)
    };
    // A kernel that is built without SMT has no such file. A bare model has SMT, as for the planner.
    let smt_on = || {
        let otherwise =
            || if is_only_a_model(machine) { Some(true) } else { machine.online_cpus().ok().map(|_| false) };
        machine.cpu_file("smt/active").map(|active| active == "1").or_else(otherwise)
    };
    Ok(match name {
        "smt_on" => smt_on().map(f64::from),
        // With SMT, the forms for one thread are right whatever is being counted.
        "core_wide" => smt_on().map(|on| f64::from(!on)),
        "target_cpu" => Some(0.0),
        "has_pmem" => Some(machine.has_persistent_memory().into()),
        "num_cpus" | "num_cpus_online" => machine.online_cpus().ok().map(|cpus| cpus.len() as f64),
        "num_cores" => distinct(&["thread_siblings_list"]),
        "num_dies" => {
            distinct(&["physical_package_id", "die_id"]).or_else(|| distinct(&["physical_package_id"]))
        }
        "num_packages" => distinct(&["physical_package_id"]),
        "slots" => {
            let slots = core.and_then(|pmu| hexadecimal(&pmu.file("caps/slots")?));
            slots.filter(|&slots| slots > 0).map(|slots| slots as f64)
        }
        "system_tsc_freq" => machine.tsc_hertz().map(|hertz| hertz as f64),
        _ => return Err(format!("the formula has the unknown constant `#{name}`")),
    })
}

/// Such a machine encodes and plans, and counts nothing.
pub(super) fn is_only_a_model(machine: &Machine) -> bool {
    machine.core_pmus().first().is_some_and(|pmu| pmu.is_built_in())
}

/// Whether the cores are the CPU `wanted`. For an Arm MIDR, a later revision is too.
pub(super) fn is_cpu(wanted: &str, machine: &Machine, core: Option<&Pmu>) -> Option<bool> {
    const REVISION: u64 = 0x00f0_000f;
    let first_cpu = core.and_then(|pmu| pmu.cpus()?.iter().next()).unwrap_or(0);
    if let Some(wanted) = hexadecimal(wanted) {
        let midr = machine.midr(first_cpu)?;
        return Some(midr & !REVISION == wanted & !REVISION && midr & REVISION >= wanted & REVISION);
    }
    Some(machine.cpu_id(core)?.matches(CpuId::parse(wanted)?.as_str()))
}
