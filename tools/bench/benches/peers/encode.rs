//! The rows that time encoding, beside libpfm4. Each sample is a fresh process: this one, started again.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int};
use std::hint::black_box;
use std::process::Command;
use std::time::Instant;
use std::{env, io, ptr};

use anyhow::{Context, Result, ensure};
use pmuon::Machine;
use pmuon::events::{Model, resolve};

use crate::library::shared_object::SharedObject;
use crate::path_from;
use crate::rounds::{Figures, Skipped, Tool, interleave};
use crate::table::{Line, Table, Target};

pub const FLAG: &str = "--encode";
/// By libpfm's names for them.
pub const MODELS: [&str; 5] = ["skl", "spr", "amd64_fam19h_zen4", "icx", "bdw"];
const PASSES: usize = 10;

const USER_LEVEL: c_int = 8;
const PERF_EVENT_LAYER: c_int = 1;

#[repr(C)]
struct EncodeArgument {
    attr: *mut [u64; 18],
    qualified_name: *mut *mut c_char,
    size: usize,
    rest: [c_int; 4],
}

struct Libpfm {
    initialize: extern "C" fn() -> c_int,
    encode: unsafe extern "C" fn(*const c_char, c_int, c_int, *mut EncodeArgument) -> c_int,
}

pub fn on_host(table: &mut Table) {
    table.add(
        [Line { name: "initialise and encode one event", unit: "µs", targets: &[Target::Lead(25.0)] }],
        || {
            let model = Model::host()?.ok_or_else(|| Skipped::because("this CPU is not in the catalog"))?;
            let event = model.units()[0]
                .libpfm_events()
                .next()
                .ok_or_else(|| Skipped::because("libpfm does not know this CPU"))?;
            race(51, &["first", &event.name], None)
        },
    );
    for (job, interface, targets) in
        [("each", "Model::encode", &[Target::Lead(15.0)][..]), ("resolve", "resolve", &[])]
    {
        for model in MODELS {
            let name =
                format!("encode, {}, `{interface}`", Model::named(model).map_or(model, |model| model.name()));
            table.add([Line { name: &name, unit: "ns", targets }], || race(9, &[job, model], Some(model)));
        }
    }
}

fn race(rounds: usize, arguments: &[&str], forced: Option<&str>) -> Result<Figures<1>> {
    Libpfm::load().map_err(Skipped::because)?;
    Ok(interleave(rounds, &[Tool::Pmuon, Tool::Libpfm], |tool| {
        let mut command = Command::new(env::current_exe()?);
        let output = command
            .args([FLAG, tool.name()])
            .args(arguments)
            .envs(forced.map(|model| ("LIBPFM_FORCE_PMU", model)))
            .output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok([io::read_to_string(&output.stdout[..])?.trim().parse()?])
    }))
}

/// Prints one sample.
pub fn serve(tool: &str, job: &str, subject: &str) -> Result<()> {
    let libpfm = Libpfm::load()?;
    let is_own = tool == Tool::Pmuon.name();
    println!(
        "{}",
        if job == "first" { first(&libpfm, is_own, subject)? } else { mean(&libpfm, is_own, job, subject)? }
    );
    Ok(())
}

/// Microseconds to detect the CPU and encode `event`.
fn first(libpfm: &Libpfm, is_own: bool, event: &str) -> Result<f64> {
    let (in_c, start) = (CString::new(event)?, Instant::now());
    let config = match is_own {
        true => Some(Model::host()?.context("unknown CPU")?.encode(event)?.config[0]),
        false => ((libpfm.initialize)() == 0).then(|| libpfm.config(&in_c)).flatten(),
    };
    let time = start.elapsed();
    ensure!(config.is_some_and(|config| config != 0), "`{event}` has no code");
    Ok(time.as_secs_f64() * 1e6)
}

/// Nanoseconds an event, over the core events that both encode alike.
fn mean(libpfm: &Libpfm, is_own: bool, job: &str, model_name: &str) -> Result<f64> {
    ensure!((libpfm.initialize)() == 0, "libpfm did not start");
    let (model, machine) = (Model::named(model_name)?, Machine::model(model_name)?);
    let unit = &model.units()[0];
    let names = unit
        .vendor_events()
        .chain(unit.libpfm_events())
        .map(|named| format!("{}:u", named.name.replace('.', ":")));
    let in_both = |name: String| {
        let in_c = CString::new(&*name).ok()?;
        let own = model.encode(&name).ok()?.config[0];
        (libpfm.config(&in_c)? == own).then_some((name, in_c))
    };
    let names: Vec<(String, CString)> = names.filter_map(in_both).collect();
    ensure!(names.len() > 200, "they agree on only {} events", names.len());
    let start = Instant::now();
    for (name, in_c) in std::iter::repeat_n(&names, PASSES).flatten() {
        black_box(match job {
            _ if !is_own => libpfm.config(in_c).context("libpfm failed")?,
            "resolve" => resolve(name, &machine)?.events[0].encodings[0].config[0],
            _ => model.encode(name)?.config[0],
        });
    }
    Ok(start.elapsed().as_secs_f64() * 1e9 / (PASSES * names.len()) as f64)
}

impl Libpfm {
    fn load() -> Result<Self> {
        let library = SharedObject::load(&path_from("PMUON_PAPI")?.with_file_name("libpfm.so.4"))?;
        // SAFETY: these are the functions' types in libpfm's header.
        unsafe {
            Ok(Self {
                initialize: library.function("pfm_initialize")?,
                encode: library.function("pfm_get_os_event_encoding")?,
            })
        }
    }

    fn config(&self, event: &CString) -> Option<u64> {
        let mut attr = [0; 18];
        let mut argument = EncodeArgument {
            attr: &raw mut attr,
            qualified_name: ptr::null_mut(),
            size: size_of::<EncodeArgument>(),
            rest: [0; 4],
        };
        // SAFETY: the name ends in a NUL, and `attr` is as large as any `perf_event_attr`.
        (unsafe { (self.encode)(event.as_ptr(), USER_LEVEL, PERF_EVENT_LAYER, &mut argument) } == 0)
            .then_some(attr[1])
    }
}
