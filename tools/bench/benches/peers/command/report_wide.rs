//! `report` and `script` on recordings of other sizes and shapes.

use anyhow::Result;

use super::enlarge::enlarge;
use super::process;
use super::report::{Job, ON_FRAME_POINTERS, Recording, STEADY, add_jobs};
use crate::table::Table;

const MANY_SAMPLES: u64 = 10_000_000;

/// 5,000 threads, all alive at once, which each recurse through C and Python.
const THREADS: &str = r#"
python3 -c 'import json, threading
threading.stack_size(1 << 19)
def deep(n): return list(map(deep, [n - 1]))[0] if n else json.dumps(list(range(3000)))
go = threading.Event()
for _ in range(5000): threading.Thread(target=lambda: (go.wait(), deep(40))).start()
go.set()'
"#;

const PROCESSES: &str = "for _ in $(seq 1000); do echo a | sed s/a/b/ | sort; ls /; done >/dev/null";

/// With Debian's openjdk-17-dbg, the virtual machine has 300 MB of DWARF, compressed.
const JAVA: &str =
    "java -XX:+PreserveFramePointer -m jdk.jdeps/com.sun.tools.jdeps.Main -s -m java.desktop >/dev/null";

pub fn add_rows(table: &mut Table) {
    let [flat, graph, flames, inlines, script] = ON_FRAME_POINTERS.map(|job| Job { rounds: 1, ..job });
    let sampling = |rate: u32| format!("-e cpu-clock -g -F {rate} -m 2048");
    let usual = [flat, graph, flames, script];
    add_shape(table, "1,000 samples", &usual.map(|job| Job { rounds: 5, ..job }), || {
        Recording::make(&sampling(1000), STEADY, 1)
    });
    add_shape(table, "5,000 threads", &usual, || Recording::make(&sampling(20_000), THREADS, 0));
    add_shape(table, "4,000 processes", &usual, || Recording::make(&sampling(20_000), PROCESSES, 0));
    add_shape(table, "Java", &[graph, flames, inlines], || {
        process::find("java").and_then(|_| Recording::make(&sampling(10_000), JAVA, 0))
    });

    let alone = |name, own| Job { name, own, peers: "", ..flat };
    let on_many = [
        flat,
        Job { peers: "", ..graph },
        alone("`report`, folded", "report --format folded"),
        alone("`report`, HTML", "report --format html"),
        alone("`report`, pprof", "report --format pprof"),
        alone("`report`, Firefox", "report --format firefox"),
    ];
    add_shape(table, "10 million samples", &on_many, || {
        let mut recording = Recording::make(&sampling(20_000), STEADY, 2)?;
        let file = recording.folder.path().join("perf.data");
        std::fs::write(&file, enlarge(&std::fs::read(&file)?, MANY_SAMPLES)?)?;
        recording.samples = MANY_SAMPLES as f64;
        Ok(recording)
    });
}

/// The targets are for the usual recording, so these rows have none.
fn add_shape(table: &mut Table, shape: &str, jobs: &[Job<'_>], make: impl Fn() -> Result<Recording>) {
    let names = Vec::from_iter(jobs.iter().map(|job| format!("{}, {shape}", job.name)));
    let jobs = jobs.iter().zip(&names).map(|(job, name)| Job { name, targets: [&[]; 2], ..*job });
    add_jobs(table, &Vec::from_iter(jobs), make);
}
