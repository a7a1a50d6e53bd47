//! The rows for `record` and `Sampler` on targets of extreme shapes.

use std::fs;
use std::hint::black_box;
use std::io::Read;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use pmuon::Sampler;
use pmuon::sample::SideBand;
use rustix::process::{Resource, getpid, getrlimit};

use super::process::{self, cpu_ms_of};
use super::record::{record_with, samples_in};
use crate::built_from_c;
use crate::event::TASK_CLOCK;
use crate::rounds::{Figures, Skipped, Tool, interleave};
use crate::table::{Line, Table, Target};

const TOOLS: [Tool; 2] = [Tool::Pmuon, Tool::Perf];
const ROUNDS: usize = 3;
const HZ: u64 = 1000;
const LIBRARIES: usize = 3000;
const DEBUG_BYTES: u64 = 300 << 20;

/// What to sample.
struct Shape {
    /// How many times over to sample `cpu-clock`.
    events: usize,
    has_stacks: bool,
    /// A process that is sampled while the command runs, in place of the command.
    running: Option<Waiting>,
    command: Vec<String>,
}

struct Waiting(Child);

type Make = fn() -> Result<Shape>;

pub fn add_rows(table: &mut Table) {
    let shapes: [(&str, bool, Make); 9] = [
        ("1 thread, 1 event", true, || Shape::of(1, false, "deep 0")),
        ("200 events", true, || Shape::of(200, false, "deep 0")),
        ("5,000 new threads", true, || Shape::of(1, false, "threads 5000")),
        ("attach to 4,950 threads", true, many_threads),
        ("attach to 3,000 libraries, -g", false, many_libraries),
        ("300 short processes, -g", true, many_processes),
        ("900 frames, -g", true, || Shape::of(1, true, "deep 900")),
        ("junk stacks, -g", false, || Shape::of(1, true, "junk 4096")),
        ("300 MB of debug data, -g", false, much_debug_data),
    ];
    for (name, has_library_row, shape) in shapes {
        let [by_command, by_library] = ["record", "Sampler"].map(|way| format!("`{way}`, {name}, own CPU"));
        let line = |name| [Line { name, unit: "ms", targets: &[Target::Lead(1.0)] }];
        table.add(line(&by_command), || race("dwarf", &shape()?, |shape| shape.record(Tool::Pmuon, "dwarf")));
        if has_library_row {
            table.add(line(&by_library), || race("fp", &shape()?, Shape::sample));
        }
    }
}

/// `method` is how perf takes any stacks.
fn race(method: &str, shape: &Shape, own: impl Fn(&Shape) -> Result<f64>) -> Result<Figures<1>> {
    TASK_CLOCK.require_on(pmuon::Target::ThisThread)?;
    Ok(interleave(ROUNDS, &TOOLS, |tool| {
        Ok([if tool == Tool::Perf { shape.record(tool, method) } else { own(shape) }?])
    }))
}

impl Shape {
    fn of(events: usize, has_stacks: bool, words: &str) -> Result<Self> {
        let program = built_from_c("shapes")?.display().to_string();
        let command = std::iter::once(program).chain(words.split(' ').map(String::from)).collect();
        Ok(Self { events, has_stacks, running: None, command })
    }

    /// The same process, once it has its shape.
    fn running(self) -> Result<Self> {
        let mut command = self.command();
        command.arg("wait").current_dir(built_from_c("")?).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut running = Waiting(command.spawn()?);
        running.0.stdout.take().context("no pipe")?.read_exact(&mut [0])?;
        Ok(Self { running: Some(running), command: vec!["true".into()], ..self })
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        command
    }

    fn list(&self) -> String {
        vec!["cpu-clock"; self.events].join(",")
    }

    fn record(&self, tool: Tool, method: &str) -> Result<f64> {
        let mut flags = format!("-e {} -F {HZ}", self.list());
        flags.extend(self.has_stacks.then(|| format!(" --call-graph {method}")));
        flags.extend(self.running.as_ref().map(|running| format!(" -p {}", running.0.id())));
        let (run, file) = record_with(tool, &Vec::from_iter(flags.split(' ')), &self.command())?;
        ensure!(self.running.is_some() || samples_in(&file)? > 0, "it took no samples");
        Ok(run.own_cpu_ms)
    }

    /// Looks at every frame of every sample, with the records that it would take to name them.
    fn sample(&self) -> Result<f64> {
        let before = cpu_ms_of(getpid())?;
        let builder = Sampler::builder(self.list()).hz(HZ).side_band(SideBand::SYMBOLS);
        let builder = if self.has_stacks { builder.call_stacks() } else { builder };
        if let Some(running) = &self.running {
            builder.open(pmuon::Target::Process(running.0.id()))?.finish()?;
        } else {
            let (mut sampler, mut workload) = builder.spawn(self.command())?;
            while let Some(batch) = sampler.wait()? {
                black_box(batch.samples().flat_map(|sample| sample.stack()).fold(0, u64::wrapping_add));
            }
            ensure!(workload.wait()?.status.success() && sampler.totals().samples > 0, "it took no samples");
        }
        Ok(cpu_ms_of(getpid())? - before)
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

/// Each thread takes two descriptors for each CPU. On two CPUs, these fit a limit of 20,000.
fn many_threads() -> Result<Shape> {
    let needed = 2 * 4950 * pmuon::Machine::host().online_cpus()?.len() as u64 + 100;
    if getrlimit(Resource::Nofile).maximum.is_some_and(|most| most < needed) {
        return Err(Skipped::because(format_args!("it needs {needed} descriptors")));
    }
    Shape::of(1, false, "threads 4950")?.running()
}

fn many_libraries() -> Result<Shape> {
    for number in 0..LIBRARIES {
        fs::copy(built_from_c("shapes")?, built_from_c(&number.to_string())?)?;
    }
    Shape::of(1, true, &format!("maps {LIBRARIES}"))?.running()
}

fn many_processes() -> Result<Shape> {
    let script = format!("for n in $(seq 300); do {}; done", process::find("true")?.display());
    Ok(Shape { events: 1, has_stacks: true, running: None, command: vec!["sh".into(), "-c".into(), script] })
}

fn much_debug_data() -> Result<Shape> {
    let (mut shape, data, program) =
        (Shape::of(1, true, "deep 0")?, built_from_c("zeros")?, built_from_c("large")?);
    fs::File::create(&data)?.set_len(DEBUG_BYTES)?;
    let mut objcopy = Command::new(process::find("objcopy")?);
    objcopy.arg(format!("--add-section=.debug_info={}", data.display())).arg(&shape.command[0]).arg(&program);
    ensure!(objcopy.status()?.success(), "objcopy failed");
    shape.command[0] = program.display().to_string();
    Ok(shape)
}
