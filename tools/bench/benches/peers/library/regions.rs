//! The rows of named regions, beside PAPI's high-level interface. That takes its events once in a
//! process's life, so each sample is a process.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int};
use std::hint::black_box;
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::contender::{Job, sample};
use super::floor::Floor;
use super::shared_object::SharedObject;
use crate::event::{self, CYCLES, Event, FOUR_SOFTWARE, INSTRUCTIONS, PAGE_FAULTS, TASK_CLOCK};
use crate::rounds::{Figures, Skipped, Tool, interleave};
use crate::table::{Line, Table, Target};
use crate::{built_from_c, is_in_lab, path_from};

pub const FLAG: &str = "--regions";
pub const IN_LAB: [&str; 2] = ["hardware in the lab, 1 event", "hardware in the lab, group of 2"];

const NAME: &CStr = c"solve";
const CALLS: u32 = 100;
const BY_SYSTEM_CALL: &[Target] = &[Target::Lead(1.5)];
const IN_USER_SPACE: &[Target] = &[Target::Lead(10.0)];

type Mark = unsafe extern "C" fn(*const c_char) -> c_int;
type SizedMark<T> = unsafe extern "C" fn(*const c_char, usize) -> T;

pub fn on_host(table: &mut Table) {
    rows(table, "read(2), 1 event", BY_SYSTEM_CALL, || race([PAGE_FAULTS], true));
    rows(table, "read(2), group of 4", BY_SYSTEM_CALL, || race(FOUR_SOFTWARE, true));
    rows(table, "task-clock", IN_USER_SPACE, || race([TASK_CLOCK], false));
    rows(table, "hardware, group of 2", IN_USER_SPACE, || race([INSTRUCTIONS, CYCLES], false));
    let lines = ["region, off", "region, off, pmuon.h"].map(|name| Line {
        name,
        unit: "ns",
        targets: &[Target::AtMost(1.0)],
    });
    table.add(lines, || {
        let in_c = built_from_c("region-off")?;
        Ok(interleave(21, &[Tool::Pmuon], |_| {
            Ok([
                figure(child("off")?.env("PMUON_REGIONS", "off"))?,
                figure(Command::new(&in_c).env("PMUON_REGIONS", "off"))?,
            ])
        }))
    });
}

pub fn in_guest(table: &mut Table) {
    rows(table, IN_LAB[0], IN_USER_SPACE, || race([INSTRUCTIONS], false));
    rows(table, IN_LAB[1], IN_USER_SPACE, || race([INSTRUCTIONS, CYCLES], false));
}

/// PAPI always takes the wall time as well, which the last row matches.
pub fn row_names(what: &str) -> [String; 3] {
    ["", ", pmuon.h", ", with wall time"].map(|variant| format!("region, {what}{variant}"))
}

fn rows(table: &mut Table, what: &str, targets: &[Target], race: impl FnOnce() -> Result<Figures<3>>) {
    let unit = if is_in_lab() { "instr." } else { "ns" };
    table.add(row_names(what).each_ref().map(|name| Line { name, unit, targets }), race);
}

fn race<const N: usize>(events: [Event; N], has_floor: bool) -> Result<Figures<3>> {
    events[0].require_on(pmuon::Target::ThisThread)?;
    let list = event::list(&events);
    let own =
        |route, list: &str| figure(child(route)?.env("PMUON_REGIONS", list).env("PMUON_REGIONS_OUTPUT", "-"));
    let contenders = &[Tool::Pmuon, Tool::Papi, Tool::Floor][..2 + usize::from(has_floor)];
    Ok(interleave(if is_in_lab() { 1 } else { 11 }, contenders, |tool| match tool {
        Tool::Pmuon => {
            Ok([own("rust", &list)?, own("c", &list)?, own("rust", &format!("{list},duration_time"))?])
        }
        Tool::Papi => Ok([papi(&events).map_err(Skipped::because)?; 3]),
        _ => Ok([2.0 * sample::<N, Floor<N>>(Job::Read, events)?[0]; 3]),
    }))
}

/// PAPI falls back on other events in silence, so its report has to name these.
fn papi(events: &[Event]) -> Result<f64> {
    let (folder, names) = (tempfile::tempdir()?, Vec::from_iter(events.iter().map(|event| event.papi_name)));
    let cost = figure(
        child("papi")?.env("PAPI_EVENTS", names.join(",")).env("PAPI_OUTPUT_DIRECTORY", folder.path()),
    )?;
    let file = fs::read_dir(folder.path().join("papi_hl_output"))?.next().context("it wrote no report")??;
    let report = fs::read_to_string(file.path())?;
    ensure!(names.iter().all(|name| report.contains(name)), "it did not count {names:?}");
    Ok(cost)
}

fn child(route: &str) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.args([FLAG, route]);
    Ok(command)
}

/// The first line of its output. Any report of pmuon's follows, and must have every count.
fn figure(command: &mut Command) -> Result<f64> {
    let output = command.output()?;
    let [text, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success() && !errors.contains("pmuon:"), "{errors}");
    ensure!(!text.contains("note:"), "{text}");
    Ok(text.lines().next().unwrap_or_default().parse()?)
}

/// Prints the cost of entering and leaving a region by this route.
pub fn serve(route: &str) -> Result<()> {
    let cost = match route {
        "rust" | "off" => {
            ensure!(pmuon::region::is_enabled() == (route == "rust"), "the environment was not obeyed");
            time(if route == "off" { 1000 * CALLS } else { CALLS }, || {
                pmuon::region!("solve");
                black_box(());
            })
        }
        "c" => {
            let library = SharedObject::load(&path_from("PMUON_LIBRARY")?)?;
            // SAFETY: the types are the header's, whose macros call these two with a literal's length.
            unsafe {
                let begin: SizedMark<u64> = library.function("pmuon_region_enter_sized")?;
                let end: SizedMark<c_int> = library.function("pmuon_region_end_sized")?;
                time_marks(|| {
                    begin(NAME.as_ptr(), NAME.count_bytes());
                    end(NAME.as_ptr(), NAME.count_bytes())
                })?
            }
        }
        _ => {
            let library = SharedObject::load(&path_from("PMUON_PAPI")?)?;
            // SAFETY: the types are those of papi.h.
            unsafe {
                let begin: Mark = library.function("PAPI_hl_region_begin")?;
                let end: Mark = library.function("PAPI_hl_region_end")?;
                time_marks(|| {
                    begin(NAME.as_ptr());
                    end(NAME.as_ptr())
                })?
            }
        }
    };
    println!("{cost}");
    Ok(())
}

/// `marks` gives the result of its end.
fn time_marks(mut marks: impl FnMut() -> c_int) -> Result<f64> {
    let mut failures = 0;
    let cost = time(CALLS, || failures |= marks());
    ensure!(failures == 0, "a region did not end");
    Ok(cost)
}

/// The median batch, in nanoseconds for each call.
fn time(calls: u32, mut region: impl FnMut()) -> f64 {
    let batch = |_| {
        let start = Instant::now();
        (0..calls).for_each(|_| region());
        start.elapsed()
    };
    let mut batches = Vec::from_iter((0..if is_in_lab() { 7 } else { 21 }).map(batch));
    batches.sort_unstable();
    batches[batches.len() / 2].as_nanos() as f64 / f64::from(calls)
}
