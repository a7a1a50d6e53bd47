//! The table, CSV and JSON, and the file that they go to.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::symlink;
use std::process::Command;

use pmuon_testkit::{Running, Script, require, skip};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use serde_json::json;

use crate::support::{Run, column, stat, stat_script};

fn records(text: &str, separator: u8) -> Vec<Vec<String>> {
    let mut reader =
        csv::ReaderBuilder::new().has_headers(false).delimiter(separator).from_reader(text.as_bytes());
    reader.deserialize().map(Result::unwrap).collect()
}

#[test]
fn json_has_the_documented_fields_and_the_name_as_typed() {
    require!(Breakpoints);
    let script = Script::new("write 3 exit 4");
    let event = script.breakpoint().to_uppercase() + ":u";
    let document = stat("--json -e").arg(format!(" Task-Clock , {event},")).args(script.argv()).run().json();
    assert_eq!([&document["schema"], &document["exit_code"]], [1, 4]);
    let (clock, elapsed) = (&document["counts"][0], document["elapsed_ns"].as_f64().unwrap());
    assert_eq!([&clock["event"], &clock["unit"]], ["Task-Clock", "ns"]);
    let time = &clock["enabled_ns"];
    let expected = json!({
        "event": event, "value": 3, "raw": 3, "unit": "", "enabled_ns": time, "running_ns": time, "status": "exact",
        "reason": null, "fix": null, "levels": ["user"], "source": "counter", "cpu": null, "tid": null,
    });
    assert_eq!(document["counts"][1], expected);
    let metric = |index: usize| {
        (document["metrics"][index]["name"].clone(), document["metrics"][index]["value"].as_f64().unwrap())
    };
    let clock = clock["value"].as_f64().unwrap();
    for ((name, value), (expected_name, expected)) in
        [(metric(0), ("cpus_used", clock / elapsed)), (metric(1), ("rate", 3e9 / clock))]
    {
        assert_eq!(name, expected_name);
        assert!((value / expected - 1.0).abs() < 1e-12, "{document}");
    }
}

#[test]
fn csv_has_perfs_columns() {
    require!(Breakpoints);
    let script = Script::new("write 1234");
    let event = script.breakpoint() + ":u";
    for (flag, separator) in [("-x,", b','), ("-x\\t", b'\t'), ("-x:", b':')] {
        let outcome = stat_script(&format!("{flag} -e task-clock,{event},cs:u"), &script).run();
        let [clock, writes, missing] = &records(&outcome.stderr, separator)[..] else {
            panic!("{outcome:?}")
        };
        assert_eq!(
            [&clock[1], &clock[2], &clock[4], &clock[6]],
            ["msec", "task-clock", "100.00", "CPUs utilized"]
        );
        let [milliseconds, running_ns] = [&clock[0], &clock[3]].map(|field| field.parse::<f64>().unwrap());
        assert!((milliseconds * 1e6 / running_ns - 1.0).abs() < 0.1, "{clock:?}");
        assert_eq!(writes[..3], ["1234", "", &event]);
        assert_eq!(missing[..6], ["<not supported>", "", "cs:u", "0", "0.00", ""]);
    }
}

#[test]
fn a_threads_name_stays_text() {
    require!(Counting);
    let (dir, argv) = (tempfile::tempdir().unwrap(), Script::new("wait").argv());
    let named = dir.path().join("=A1,\"x\"\n\x1b[2J");
    symlink(&argv[0], &named).unwrap();
    let mut command = Command::new(named);
    command.args(&argv[1..]);
    let running = Running::start(command);
    let run = |flags: &str| {
        stat(&format!("{flags} --per-thread -e page-faults --timeout 1 -p {}", running.pid())).run()
    };
    let shown = format!("=A1,\"x\"\\n\\u{{1b}}[2J-{}", running.pid());
    assert_eq!(records(&run("-x, -I 1000").stderr, b',')[0][1], format!("'{shown}"));
    assert!(run("").stderr.contains(&shown));
    assert_eq!(column(&run("--json").json(), "thread"), ["=A1,\"x\"\n\x1b[2J"]);
}

#[test]
fn the_table_is_aligned_and_explains_what_is_missing() {
    require!(Breakpoints);
    let script = Script::new("write 1234");
    let event = script.breakpoint() + ":u";
    let table = stat_script(&format!("-e {event},cs:u"), &script).run().stderr;
    assert!(table.contains(&format!("\n          1,234  {event}\n  <unsupported>  cs:u\n")), "{table}");
    assert!(table.contains("no count for `cs:u`: it happens only in the kernel"), "{table}");
}

#[test]
fn colour_is_only_for_a_terminal() {
    require!(Counting);
    let Ok(master) = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC) else {
        skip!("there are no pseudo-terminals")
    };
    unlockpt(&master).unwrap();
    let coloured = |no_color: &str| {
        let terminal =
            ioctl_tiocgptpeer(&master, OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)
                .unwrap();
        stat("true")
            .env("TERM", "xterm")
            .env_remove("CLICOLOR")
            .env("NO_COLOR", no_color)
            .stderr(terminal)
            .run();
        let mut shown = Vec::new();
        // A terminal that nobody holds open gives an error in place of end of file.
        let _ = File::from(master.try_clone().unwrap()).read_to_end(&mut shown);
        assert!(!shown.is_empty());
        shown.contains(&0x1b)
    };
    assert_eq!([coloured(""), coloured("1")], [true, false]);
    assert!(!stat("true").env("CLICOLOR_FORCE", "1").run().stderr.contains('\x1b'));
}

#[test]
fn a_file_is_replaced_only_by_a_result() {
    require!(Counting);
    let dir = tempfile::tempdir().unwrap();
    let run = |flags: &str| stat(&format!("-x, -o result {flags}")).current_dir(&dir).run();
    let lines = || fs::read_to_string(dir.path().join("result")).ok().map(|text| text.lines().count());
    assert_eq!((run("-e nonsense true").status, lines()), (Some(125), None));
    assert_eq!((run("-e task-clock,page-faults true").stderr, lines()), (String::new(), Some(2)));
    assert_eq!((run("no-such-program").status, lines()), (Some(127), Some(2)));
    assert_eq!((run("--append -e page-faults true").status, lines()), (Some(0), Some(3)));
    assert_eq!((run("-e page-faults true").status, lines()), (Some(0), Some(1)));
}

#[test]
fn a_file_that_is_also_the_workloads_output_keeps_both() {
    require!(Counting);
    let file = tempfile::NamedTempFile::new().unwrap();
    stat("-x, -e page-faults -o")
        .arg(file.path())
        .args(["echo", "first"])
        .stdout(file.reopen().unwrap())
        .run();
    let text = fs::read_to_string(file.path()).unwrap();
    assert!(text.starts_with("first\n") && text.contains(",page-faults"), "{text}");
}

#[test]
fn a_full_disk_sends_the_result_to_standard_error() {
    require!(Counting);
    let outcome = stat("--json -e page-faults -o /dev/full true").run();
    outcome.assert_fails(125, &["cannot write to `/dev/full`: No space left"]);
    assert_eq!(column(&outcome.json(), "status"), ["exact"]);
}

#[test]
fn a_refused_event_has_a_row_for_each_thread() {
    require!(Counting);
    let running = Script::new("threads 2 ( hold ) wait").start();
    let document =
        stat(&format!("-j --per-thread -e page-faults,cs:u --timeout 1 -p {}", running.pid())).run().json();
    let tids = column(&document, "tid");
    assert!(tids.len() == 6 && tids[..3] == tids[3..], "{tids:?}");
}

#[test]
fn a_non_blocking_pipe_gets_the_whole_result() {
    require!(Counting);
    let (mut reader, writer) = std::io::pipe().unwrap();
    rustix::io::ioctl_fionbio(&writer, true).unwrap();
    let mut child =
        stat(&format!("-j -e {} true", "page-faults,".repeat(400))).stderr(writer).spawn().unwrap();
    std::thread::sleep(std::time::Duration::from_millis(300));
    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap();
    assert!(child.wait().unwrap().success() && text.len() > 1 << 16);
    assert_eq!(column(&serde_json::from_str(&text).unwrap(), "event").len(), 400);
}

#[test]
fn flags_are_taken_as_people_type_and_save_them() {
    require!(Counting);
    let running = Script::new("wait").start();
    let mut command = stat("--json -e page-faults");
    command.args([
        "-p",
        &format!("\u{feff}{0}, {0},\r\n", running.pid()),
        "--timeout",
        " 1 S\r",
        "-I",
        "5ms",
    ]);
    let outcome = command.args(["--interval-count", "1\r"]).run();
    assert_eq!(outcome.totals(), [0]);
    assert!(outcome.json()["time_ns"].as_u64() >= Some(5_000_000));
    assert_eq!(stat("--json -e page-faults").args(["-r", "2\r", "true"]).run().json()["runs"], 2);
}
