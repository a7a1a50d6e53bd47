//! The rows that time `list`, `encode` and `plan` for other machines, up to a made-up server of 512 CPUs.

use std::cell::LazyCell;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use pmuon::events::{Key, Model};
use tempfile::TempDir;

use super::{process, timed};
use crate::path_from;
use crate::rounds::{Figures, Tool, interleave};
use crate::table::Table;

const ROUNDS: usize = 9;
const CPU_ID: &str = "GenuineIntel-6-8F-8";
const METRICS: usize = 300;
/// Each family of uncore PMUs, and how many it has.
const UNITS: [(&str, u32); 13] = [
    ("cha", 64),
    ("mdf", 48),
    ("hbm", 32),
    ("m2hbm", 16),
    ("iio", 12),
    ("irp", 12),
    ("m2pcie", 12),
    ("imc", 8),
    ("cxlcm", 8),
    ("cxldp", 8),
    ("m2m", 4),
    ("upi", 4),
    ("m3upi", 4),
];
const FORMATS: &str = "event=config:0-7 edge=config:18 inv=config:23";

pub fn add_rows(table: &mut Table) {
    for (model, pmu) in
        [("lunarlake", "cpu_core"), ("haswell", "cpu"), ("power10", "cpu"), ("amdzen5", "cpu")]
    {
        for (job, count, size) in [("encode", 1, "1 event"), ("encode", 200, "200"), ("plan", 200, "200")] {
            table.add(timed(&format!("`{job}`, {model}, {size}"), &[]), || {
                alone(
                    Path::new("/nonexistent"),
                    &[job, "--model", model, &events(model, pmu, count)?.join(",")],
                )
            });
        }
    }
    let server = LazyCell::new(server);
    let root = || server.as_ref().map(TempDir::path).map_err(|error| anyhow!("{error:#}"));
    let on_server = |catalogs: &str, words: &[&str]| {
        let machine = root()?.join("machine");
        alone(&root()?.join(catalogs), &[words, &["--machine", &machine.to_string_lossy()]].concat())
    };
    table.add(timed("512 CPUs: `list`", &[]), || list(&root()?.join("machine")));
    for (job, count, size) in [
        ("encode", 1, "1 uncore event"),
        ("encode", 200, "200 on 64 units"),
        ("plan", 200, "200 on 64 units"),
    ] {
        table.add(timed(&format!("512 CPUs: `{job}`, {size}"), &[]), || {
            on_server("none", &[job, &events(CPU_ID, "uncore_cha", count)?.join(",")])
        });
    }
    table.add(timed("512 CPUs: `plan -M`, 300 added metrics", &[]), || {
        on_server("added", &["plan", "-M", "all"])
    });
}

/// The first events of `pmu`, with those that the fewest counters take first.
fn events(model: &str, pmu: &str, count: usize) -> Result<Vec<String>> {
    let model = Model::named(model)?;
    let unit = model.units().iter().find(|unit| unit.name() == pmu).context("the model lacks the PMU")?;
    let has_code = |named: &pmuon::events::Named| named.entry.get(Key::Event).is_some();
    let mut events: Vec<_> = unit.vendor_events().filter(has_code).collect();
    // Alone, this name selects nothing.
    events.retain(|named| named.name != "OFFCORE_RESPONSE");
    events.sort_by_key(|named| named.entry.get(Key::Counters).map(u64::count_ones));
    ensure!(events.len() >= count, "it has only {} events", events.len());
    Ok(events.iter().take(count).map(|named| named.name.to_string()).collect())
}

fn pmuon(catalogs: &Path, words: &[&str]) -> Result<process::Run> {
    process::run(Command::new(path_from("PMUON_BIN")?).args(words).env("PMUON_CATALOGS", catalogs))
}

/// No peer encodes or plans without opening the events.
fn alone(catalogs: &Path, words: &[&str]) -> Result<Figures<1>> {
    Ok(interleave(ROUNDS, &[Tool::Pmuon], |_| Ok([pmuon(catalogs, words)?.wall_ms])))
}

fn list(machine: &Path) -> Result<Figures<1>> {
    Ok(interleave(ROUNDS, &[Tool::Pmuon, Tool::Perf], |tool| {
        let run = if tool == Tool::Perf {
            let mut perf = Command::new(process::find("perf")?);
            perf.args(["list", "pmu"]).env("SYSFS_PATH", machine.join("sys")).env("PERF_CPUID", CPU_ID);
            process::run(&mut perf)?
        } else {
            pmuon(Path::new("/nonexistent"), &["list", "--machine", &machine.to_string_lossy()])?
        };
        ensure!(run.output.to_lowercase().contains("unc_cha_clockticks"), "it did not list the uncore");
        Ok([run.wall_ms])
    }))
}

/// A directory with `machine`, which has four sockets of Sapphire Rapids, and the catalogs `added`.
fn server() -> Result<TempDir> {
    let root = TempDir::new()?;
    let write = |path: &str, content: &dyn std::fmt::Display| {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap_or(&path))
            .and_then(|()| fs::write(&path, format!("{content}\n")))
    };
    let pmu = |name: &str, number: u32, formats: &str| {
        let dir = format!("machine/sys/bus/event_source/devices/{name}");
        for (term, bits) in [FORMATS, formats].join(" ").split(' ').filter_map(|word| word.split_once('=')) {
            write(&format!("{dir}/format/{term}"), &bits)?;
        }
        if name != "cpu" {
            write(&format!("{dir}/cpumask"), &"0,64,128,192")?;
        }
        write(&format!("{dir}/type"), &number)
    };
    write("machine/cpu-id", &CPU_ID)?;
    write("machine/sys/devices/system/cpu/online", &"0-511")?;
    for cpu in 0..512 {
        let (dir, core) = (format!("machine/sys/devices/system/cpu/cpu{cpu}/topology"), cpu % 256);
        write(&format!("{dir}/physical_package_id"), &(core / 64))?;
        write(&format!("{dir}/thread_siblings_list"), &format_args!("{core},{}", core + 256))?;
    }
    pmu(
        "cpu",
        4,
        "umask=config:8-15 cmask=config:24-31 offcore_rsp=config1:0-63 ldlat=config1:0-15 frontend=config1:0-23",
    )?;
    let units = UNITS.iter().flat_map(|&(family, count)| (0..count).map(move |unit| (family, unit)));
    for ((family, unit), number) in units.zip(10..) {
        let masks = match family {
            "iio" => "umask=config:8-15 ch_mask=config:36-47 fc_mask=config:48-50",
            _ => "umask=config:8-15,32-63",
        };
        pmu(&format!("uncore_{family}_{unit}"), number, &format!("{masks} thresh=config:24-31"))?;
    }
    write("sapphirerapids/metrics.json", &metrics()?)?;
    pmuon(
        &root.path().join("added"),
        &["catalog", "add", &root.path().join("sapphirerapids").to_string_lossy()],
    )?;
    Ok(root)
}

/// Sums of 2 to 13 events. As in Intel's, every sixth is of the uncore, and asks for the number of cores.
fn metrics() -> Result<serde_json::Value> {
    let (core, uncore) = (events(CPU_ID, "cpu", 200)?, events(CPU_ID, "uncore_cha", 40)?);
    let metric = |number: usize| {
        let (events, divisor) =
            if number.is_multiple_of(6) { (&uncore, "#num_cores") } else { (&core, "cycles") };
        let inputs = (0..2 + number % 12).map(|step| &*events[(number + 17 * step) % events.len()]);
        let formula = format!("({}) / {divisor}", inputs.collect::<Vec<_>>().join(" + "));
        serde_json::json!({"MetricName": format!("m{number}"), "MetricGroup": "all", "MetricExpr": formula})
    };
    Ok((0..METRICS).map(metric).collect())
}
