//! `merge` on files that it cannot trust, and with nowhere to write.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::process::Command;

use pmuon_testkit::{MadeUpEvent, PerfData, require};
use serde_json::{Value, json};

use super::{Job, count, document, fields};
use crate::hardship::with_limit;
use crate::support::{Run, binary, stat};

#[test]
fn a_file_from_an_earlier_launch_of_mpich_is_no_rank() {
    require!(Counting);
    let job = Job::new();
    // A shell with these arguments stands for the proxy, and another for a wrapper below it.
    for (port, rank) in [(4001, 0), (4001, 1), (4002, 0)] {
        let mut proxy = Command::new("sh");
        proxy
            .args(["-c", r#"sh -c '"$0" stat --json -e faults -o out.json true; exit' "$0"; exit"#])
            .arg(binary());
        proxy.args(["--control-port", &format!("head:{port}"), "--pgid", "0"]).current_dir(&job.0);
        proxy.env("PMI_RANK", rank.to_string()).env("PMI_SIZE", "2").run().assert_fails(0, &[]);
    }
    File::open(job.path("out.1.json")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let merged = job.merged("out.json", 1);
    assert_eq!(fields(&merged, "job ranks_merged"), json!(["head:4002/0", 1]));
    assert_eq!(fields(&merged["problems"][1], "problem file"), json!(["stray", "out.1.json"]));
}

#[test]
fn files_past_a_limit_or_with_nameless_rows_are_left_out() {
    let job = Job::with_counts([json!([count("a", 1, " Exact")]), json!([])]);
    let regions = |events: Value, path: Value| json!({"kind": "regions", "events": events, "regions": [{"path": path, "calls": 1, "counts": []}]});
    for (more, reason) in [
        (json!({"counts": [], "metrics": [count("a", 5, "exact")]}), "a metric has no `name`"),
        (regions(json!([]), json!(vec!["a"; 1025])), "nest past the limit of 1024"),
        (regions(json!(vec![json!({"event": "a"}); 257]), json!(["a"])), "limit of 256 events"),
    ] {
        job.write("out.1.json", document(1, 2, more));
        let merged = job.merged(".", 1);
        assert_eq!(fields(&merged["counts"][0], "sum status"), json!([1, "exact"]));
        assert!(merged["problems"][0]["reason"].as_str().unwrap().contains(reason), "{merged}");
    }
    File::options().write(true).open(job.path("out.1.json")).unwrap().set_len(5 << 30).unwrap();
    job.merge(".").assert_fails(1, &["rank 1 is damaged", "larger than 4 GiB"]);
}

#[test]
fn a_merge_that_cannot_be_written_spares_the_older_one() {
    let job = Job::with_counts([json!([count("a", 1, "exact")])]);
    job.write("all", "old");
    let mut limited = with_limit("-f 0", &job.pmuon("merge out.json -o all"));
    limited.current_dir(&job.0).run().assert_fails(1, &["cannot write to `all`"]);
    assert_eq!(fs::read_to_string(job.path("all")).unwrap(), "old");
}

#[test]
fn anothers_files_make_it_write_and_run_nothing() {
    require!(Kernel, Tracepoints);
    let (job, home) = (Job::new(), tempfile::tempdir().unwrap());
    let bait = format!("../$(touch {0}/ran);{0}/%h", home.path().display());
    let claims = json!({"host": bait, "job": bait, "command": bait, "counts": [count(&bait, 1, "exact")]});
    job.write("out.json", document(0, 1, claims));
    let mut recording = PerfData::new(MadeUpEvent::default());
    recording.name(&bait).map(0x1000, 0x1000, &bait).map(0x2000, 0x1000, job.path("pipe").to_str().unwrap());
    fs::write(job.path("perf.data"), recording.sample(0x1000, 0, &[]).sample(0x2000, 0, &[]).file()).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, job.path("pipe"), rustix::fs::Mode::RWXU).unwrap();
    symlink(&job.0, job.path("loop")).unwrap();

    let changes = ["mkdirat", "symlinkat", "execve"].map(|call| format!("syscalls:sys_enter_{call}"));
    for flags in ["--kind counts -o out.txt", "--kind recordings -o out.html"] {
        let mut watched = stat(&format!("--json -e sched:sched_process_exec,{} --", changes.join(",")));
        watched.arg(binary()).arg("merge").arg(job.0.path()).args(flags.split(' ')).current_dir(&home);
        watched.envs(["HOME", "TMPDIR", "XDG_CACHE_HOME"].map(|name| (name, home.path())));
        assert_eq!(watched.run().totals(), [1, 0, 0, 0]);
    }
    assert_eq!([&home, &job.0].map(|folder| fs::read_dir(folder).unwrap().count()), [2, 4]);
}
