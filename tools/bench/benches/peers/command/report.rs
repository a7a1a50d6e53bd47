//! The rows that read recordings: `report` and `script`, on what perf records of real programs.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::enlarge::enlarge;
use super::process;
use crate::rounds::{Figures, Skipped, Tool, interleave};
use crate::table::{Line, Table, Target};

/// Stops perf short of the machine's memory, which it can fill on stacks without frame pointers.
const MEMORY_CAP_KIB: u64 = 12 << 20;

/// Builds zstd with gcc and a crate with rustc, and compiles Python's library, for `$1` seconds each.
const PROGRAMS: &str = r#"
export CARGO_TARGET_DIR="$PWD/target" PYTHONPYCACHEPREFIX="$PWD/pycache"
for package in zstd-sys pmuon-events; do
    timeout "$1" cargo build --quiet --offline --release --jobs 1 --manifest-path "$MANIFEST" --package $package
done
timeout "$1" python3 -m compileall -qqf "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
rm -rf target pycache
"#;

/// Does the same work over and over for `$1` seconds.
pub const STEADY: &str = r#"
timeout "$1" python3 -c 'import argparse, ast, inspect
source = inspect.getsource(argparse)
while True: ast.dump(ast.parse(source))' || true
"#;

/// Fills, reads and frees large tables in four threads.
const FAULTS: &str = r#"
python3 -c 'import threading
def work():
    for _ in range(3): len(bytes(bytearray(b"x") * (160 << 20)))
for _ in range(4): threading.Thread(target=work).start()'
"#;

pub struct Recording {
    pub folder: TempDir,
    pub samples: f64,
}

impl Recording {
    pub fn make(flags: &str, script: &str, seconds: u32) -> Result<Self> {
        ["perf", "cargo", "python3"].into_iter().try_for_each(|program| process::find(program).map(drop))?;
        let mut recording = Self { folder: tempfile::tempdir()?, samples: 0.0 };
        let record = format!("perf record -q -N --no-bpf-event {flags} -- sh -c \"$1\" sh {seconds}");
        recording.run(&record, script).map_err(Skipped::because)?;
        let report = recording.run("\"$PMUON_BIN\" report --json --sort comm 2>/dev/null", "")?.output;
        let samples = report.split_once("\"samples\":").and_then(|(_, rest)| rest.split(',').next());
        recording.samples = samples.context("the report has no count")?.parse()?;
        Ok(recording)
    }

    /// One of the recordings in `PMUON_SHARED`, with its samples repeated.
    fn from_corpus(name: &str, samples: u64) -> Result<Self> {
        process::find("perf")?;
        let shared = crate::path_from("PMUON_SHARED").map_err(Skipped::because)?;
        let folder = tempfile::tempdir()?;
        let small = std::fs::read(shared.join("corpus").join(name))?;
        std::fs::write(folder.path().join("perf.data"), enlarge(&small, samples)?)?;
        Ok(Self { folder, samples: samples as f64 })
    }

    /// Runs a shell command beside `perf.data`. The output's last line is its peak memory.
    pub fn run(&self, command: &str, argument: &str) -> Result<process::Run> {
        let mut shell = Command::new(crate::built_from_c("peak-memory")?);
        shell.args(["/bin/sh", "-c", &format!("ulimit -v {MEMORY_CAP_KIB}; {command}"), "sh", argument]);
        shell.env("MANIFEST", concat!(env!("CARGO_MANIFEST_DIR"), "/../../Cargo.toml"));
        shell
            .env("PMUON_BIN", std::path::absolute(crate::path_from("PMUON_BIN")?)?)
            .env("DEBUGINFOD_URLS", "");
        process::run(shell.current_dir(&self.folder))
    }

    /// The wall time and the peak memory of a command that must write something.
    fn measure(&self, command: &str) -> Result<[f64; 2]> {
        let output: PathBuf = self.folder.path().join("output");
        let run = self.run(&format!("{command} >output"), "")?;
        ensure!(output.metadata()?.len() > 1000, "`{command}` wrote next to nothing");
        std::fs::remove_file(output)?;
        Ok([run.wall_ms, run.output.lines().last().unwrap_or_default().parse::<f64>()? / 1024.0])
    }

    fn race(&self, rounds: usize, own: &str, peers: &str) -> Figures<2> {
        let tools: &[Tool] = match peers {
            "" => &[Tool::Pmuon],
            SAMPLYS_IMPORT => &[Tool::Pmuon, Tool::Samply],
            _ => &[Tool::Pmuon, Tool::Perf],
        };
        interleave(rounds, tools, |tool| match tool {
            Tool::Pmuon => self.measure(&format!("\"$PMUON_BIN\" {own}")),
            Tool::Samply => process::find("samply").and_then(|_| self.measure(peers)),
            _ if peers == PERFS_FLAME_GRAPH => {
                process::find("inferno-flamegraph").and_then(|_| self.measure(peers))
            }
            _ => self.measure(peers),
        })
    }
}

/// One row for the time and one for the memory.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub name: &'a str,
    pub own: &'a str,
    /// The peer's command. Nothing, if perf has no such output or would take minutes.
    pub peers: &'a str,
    pub rounds: usize,
    pub targets: [&'a [Target]; 2],
}

/// It shows no inlined functions.
pub const PERFS_FLAME_GRAPH: &str = "perf script | inferno-collapse-perf | inferno-flamegraph";
/// It names no functions, and leaves the drawing to a browser.
const SAMPLYS_IMPORT: &str = "HOME=$PWD samply import --save-only -o /dev/stdout perf.data";

pub const ON_FRAME_POINTERS: [Job<'_>; 5] = [
    Job {
        name: "`report`, flat",
        own: "report",
        peers: "perf report --stdio --no-children -g none --sort dso,sym",
        rounds: 5,
        targets: [&[Target::Lead(4.0)], &[]],
    },
    Job {
        name: "`report`, call graph",
        own: "report --children -g",
        peers: "perf report --stdio --children --sort dso,sym",
        rounds: 2,
        targets: [&[Target::Lead(25.0)], &[Target::Lead(10.0)]],
    },
    Job {
        name: "`report`, flame graph",
        own: "report --format svg --no-inline",
        peers: PERFS_FLAME_GRAPH,
        rounds: 2,
        targets: [&[Target::Lead(15.0)], &[]],
    },
    Job {
        name: "`report`, flame graph, inlines",
        own: "report --format svg",
        peers: PERFS_FLAME_GRAPH,
        rounds: 1,
        targets: [&[Target::Lead(15.0)], &[]],
    },
    Job {
        name: "`script`",
        own: "script",
        peers: "perf script",
        rounds: 2,
        targets: [&[Target::Lead(1.6)], &[]],
    },
];

/// Without inlined functions on either side: perf starts a program to find them, which would flatter us.
const ON_STACK_COPIES: [Job<'_>; 1] = [Job {
    name: "`report`, DWARF file",
    own: "report --children -g --no-inline",
    peers: "perf report --stdio --children --sort dso,sym --no-inline",
    rounds: 2,
    targets: [&[Target::Lead(5.0)], &[]],
}];

/// Both sides print every row.
const fn on_branches(name: &'static str) -> [Job<'static>; 1] {
    let (own, peers) = ("report -b --percent-limit 0", "perf report -b --stdio --no-children -g none");
    [Job { name, own, peers, rounds: 5, targets: [&[Target::Lead(4.0)], &[]] }]
}

/// Each side's usual view. `perf mem report` runs this command.
const fn on_addresses(name: &'static str) -> [Job<'static>; 1] {
    let (own, peers) = ("report --mem", "perf report --mem-mode --stdio");
    [Job { name, own, peers, rounds: 5, targets: [&[Target::Lead(4.0)], &[]] }]
}

pub fn add_rows(table: &mut Table) {
    let beside_samply = Job {
        name: "`report`, flame graph, beside samply",
        own: "report --format svg",
        peers: SAMPLYS_IMPORT,
        rounds: 2,
        targets: [&[Target::Lead(5.0)], &[]],
    };
    add_jobs(table, &[&ON_FRAME_POINTERS[..], &[beside_samply]].concat(), || {
        Recording::make("-e cpu-clock -g -F 20000 -m 2048", PROGRAMS, 11)
    });
    add_jobs(table, &ON_STACK_COPIES, || {
        Recording::make("-e cpu-clock --call-graph dwarf -F 1000 -m 2048", PROGRAMS, 5)
    });
    for (jobs, name, samples) in [
        (on_branches("`report --branches`, a loop"), "propeller_sample_1.perfdata1", 200_000),
        (on_branches("`report --branches`, a desktop"), "perf.data.raw_callgraph_branch-3.4", 200_000),
        (on_addresses("`report --mem`, PEBS"), "perf.data.weight_struct", 2_000_000),
    ] {
        add_jobs(table, &jobs, || Recording::from_corpus(name, samples));
    }
    let [usual] = on_addresses("`report --mem`, page faults");
    let by_address = Job {
        name: "`report --mem`, by address",
        own: "report --mem --sort sym,address",
        peers: "perf report --mem-mode --stdio --sort sym,symbol_daddr",
        rounds: 2,
        ..usual
    };
    add_jobs(table, &[usual, by_address], || Recording::make("-e page-faults -c 1 -d -m 2048", FAULTS, 0));
    let lines = [
        Line { name: "`report` of a longer run, samples", unit: "times", targets: &[] },
        Line { name: "`report` of a longer run, memory", unit: "times", targets: &[Target::AtMost(2.0)] },
    ];
    table.add(lines, || {
        let [short, long] = [2, 20].map(|seconds| {
            let recording = Recording::make("-e cpu-clock -g -F 50000 -m 512", STEADY, seconds)?;
            anyhow::Ok([recording.samples, recording.measure("\"$PMUON_BIN\" report --children -g")?[1]])
        });
        let (short, long) = (short?, long?);
        Ok(vec![(Tool::Pmuon, Ok([long[0] / short[0], long[1] / short[1]]))])
    });
}

pub fn add_jobs(table: &mut Table, jobs: &[Job<'_>], make: impl Fn() -> Result<Recording>) {
    let recording = OnceCell::new();
    let recording = || {
        let made = recording.get_or_init(&make).as_ref();
        made.map_err(|error| {
            if error.is::<Skipped>() { Skipped::because(error) } else { anyhow::anyhow!("{error:#}") }
        })
    };
    for Job { name, own, peers, rounds, targets } in jobs {
        let [memory, samples] = ["peak memory", "samples"].map(|what| format!("{name}, {what}"));
        let lines = [
            Line { name, unit: "ms", targets: targets[0] },
            Line { name: &memory, unit: "MiB", targets: targets[1] },
        ];
        table.add(lines, || Ok(recording()?.race(*rounds, own, peers)));
        if *name == jobs[0].name {
            table.add([Line { name: &samples, unit: "", targets: &[] }], || {
                Ok(vec![(Tool::Pmuon, Ok([recording()?.samples]))])
            });
        }
    }
}
