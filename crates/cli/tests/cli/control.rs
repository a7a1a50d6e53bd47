//! `--control`, with the test as the controller.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};

use pmuon_testkit::{CALLS_WATCHPOINT, calls, lab, lock_breakpoints, require, skip};
use rustix::fs::{CWD, Mode, mkfifoat};
use tempfile::TempDir;

use crate::hardship::eventually;
use crate::support::{Outcome, Run, binary, column, stat};

/// A `pmuon` whose command causes 7 events for each byte that it is sent, 5 of them in `simple`.
struct Controlled {
    child: Child,
    commands: File,
    answers: File,
    dir: TempDir,
}

impl Controlled {
    /// The shell runs `pmuon WORDS`, where `ctl` and `ack` are FIFOs.
    fn start(words: &str) -> Self {
        let dir = TempDir::new().unwrap();
        let [commands, answers] = ["ctl", "ack"].map(|name| {
            let path = dir.path().join(name);
            mkfifoat(CWD, &path, Mode::RWXU).unwrap();
            File::options().read(true).write(true).open(path).unwrap()
        });
        // A full pipe would keep it from answering.
        let log = File::create(dir.path().join("log")).unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("exec \"$0\" {words} -e {CALLS_WATCHPOINT} -- \"$1\" serving 1")]);
        shell.arg(binary()).arg(calls()).current_dir(dir.path());
        let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        Self { child, commands, answers, dir }
    }

    /// Waits for the answer, and then has the command work on so many `bytes`.
    fn send(&mut self, command: &str, bytes: usize) {
        let mut answer = [0; 5];
        self.commands.write_all(command.as_bytes()).unwrap();
        self.answers.read_exact(&mut answer).unwrap();
        assert_eq!(&answer, b"ack\n\0");
        self.child.stdin.as_mut().unwrap().write_all(&vec![0; bytes]).unwrap();
        self.child.stdout.as_mut().unwrap().read_exact(&mut vec![0; bytes]).unwrap();
    }

    /// Has 5 bytes' work done while measuring is on, and 11 while it is off.
    fn take_turns(&mut self) {
        for (command, bytes) in
            [("ping\n", 1), ("enable\n", 2), ("disable\0", 10), ("enable", 3), ("disable\r\n", 0)]
        {
            self.send(command, bytes);
        }
    }

    fn finish(mut self) -> (Outcome, TempDir) {
        drop(self.child.stdin.take());
        let status = self.child.wait().unwrap().code();
        let stderr = std::fs::read_to_string(self.dir.path().join("log")).unwrap();
        (Outcome { status, stdout: String::new(), stderr }, self.dir)
    }
}

#[test]
fn control_counts_just_what_is_between_enable_and_disable() {
    require!(Breakpoints);
    let _lock = lock_breakpoints();
    for (flags, expected) in [
        ("--control fifo:ctl,ack", 35),
        ("--control=fd:7,8 7<>ctl 8<>ack -I 10", 35),
        ("--control fifo:ctl,ack --in simple", 25),
    ] {
        let mut run = Controlled::start(&format!("stat --json -D -1 {flags}"));
        run.take_turns();
        assert_eq!(run.finish().0.totals(), [expected], "{flags}");
    }
}

#[test]
fn control_switches_events_by_name() {
    require!(Breakpoints);
    let _lock = lock_breakpoints();
    let other = CALLS_WATCHPOINT.replace("/8", "/4");
    let mut run = Controlled::start(&format!(
        "stat --json -D -1 --control fifo:ctl,ack -e minor-faults,task-clock,{other}"
    ));
    for (command, bytes) in [
        (format!("enable {other}\n"), 1),
        (format!("enable {CALLS_WATCHPOINT}\r\n"), 2),
        (format!("disable {other}\n"), 4),
        ("disable\n".into(), 8),
        (format!("enable {other}\n"), 16),
        ("enable TASK-CLOCK\n".into(), 0),
        ("disable\n".into(), 0),
    ] {
        run.send(&command, bytes);
    }
    let report = run.finish().0.json();
    let values = column(&report, "value");
    assert!(values[0].is_null() && values[1].is_u64(), "{report}");
    assert_eq!(values[2..], [7 * 19, 7 * 6]);
    let rates = report["metrics"].as_array().unwrap();
    assert!(
        rates.iter().all(|rate| rate["name"] == "cpus_used"),
        "their times are not the clock's: {report}"
    );
}

#[test]
fn control_tells_events_apart_by_the_case_of_a_modifier() {
    require!(Breakpoints);
    let mut run = Controlled::start("stat --json -D -1 --control fifo:ctl,ack -e faults:up,faults:uP");
    run.send("enable faults:uP\n", 1);
    let report = run.finish().0.json();
    assert_eq!(column(&report, "status")[..2], ["not-scheduled", "exact"]);
    assert_eq!(column(&report, "reason")[0], "it was disabled for the whole time");
}

#[test]
fn control_of_one_event_leaves_the_others_to_start_after_the_delay() {
    require!(Breakpoints);
    for (command, status) in [("disable faults\n", "not-scheduled"), ("enable faults\n", "exact")] {
        let mut run =
            Controlled::start("stat --json -D 500 -I 100 --control fifo:ctl,ack -e faults,task-clock");
        run.send(command, 0);
        let log = || std::fs::read_to_string(run.dir.path().join("log")).unwrap();
        let is_counted = |line: &str| {
            serde_json::from_str(line).is_ok_and(|interval| column(&interval, "status")[1] == "exact")
        };
        eventually(|| log().lines().any(is_counted).then_some(()));
        run.send("ping\n", 2);
        run.send("disable\n", 0);
        let intervals = run.finish().0.documents();
        let writes = intervals.iter().filter_map(|interval| column(interval, "value")[2].as_u64());
        assert_eq!(writes.sum::<u64>(), 14, "{command}");
        assert_eq!(column(intervals.last().unwrap(), "status")[0], status, "{command}");
    }
}

#[test]
fn control_can_start_the_counting_in_the_middle_of_a_call() {
    if lab().is_some() {
        skip!("tracing is slow under emulation, and this needs no PMU");
    }
    require!(Breakpoints);
    let _lock = lock_breakpoints();
    let mut run = Controlled::start("stat -D -1 --control fifo:ctl,ack --in main");
    run.take_turns();
    let outcome = run.finish().0;
    outcome.assert_fails(0, &[&format!("35  {CALLS_WATCHPOINT}"), "calls that were under way"]);
    assert!(!outcome.stderr.contains("not called"), "{outcome:?}");
}

#[test]
fn control_samples_just_what_is_between_enable_and_disable() {
    require!(Breakpoints);
    let mut run = Controlled::start("record -c 1 --delay=-1 --control fifo:ctl,ack");
    run.take_turns();
    let (outcome, dir) = run.finish();
    assert_eq!(outcome.status, Some(0), "{outcome:?}");
    let samples = Command::new(binary()).args(["script", "-F", "ip"]).current_dir(&dir).run().stdout;
    assert_eq!(samples.lines().count(), 35);
}

#[test]
fn control_answers_every_command_and_can_end_the_run() {
    require!(Breakpoints);
    let mut run = Controlled::start("stat --control fifo:ctl,ack");
    for command in ["evlist\n", "enable cycles\n", "frobnicate\n", "stop\n"] {
        run.send(command, 0);
    }
    let input = run.child.stdin.take();
    let phrases = [
        &format!("{CALLS_WATCHPOINT}\n")[..],
        "ignored `enable cycles`",
        "ignored `frobnicate`",
        "said to stop",
    ];
    run.finish().0.assert_fails(128 + libc::SIGTERM, &phrases);
    drop(input);
}

#[test]
fn control_that_cannot_work_is_refused() {
    require!(Counting);
    for (flags, phrase) in [
        ("-D -1", "add --control"),
        ("--control ctl", "expected fifo:CTL"),
        ("--control fd:900", "descriptor 900: it is not open for reading"),
        ("--control fifo:/dev/null", "not a FIFO"),
        ("--control fifo:/absent", "mkfifo"),
        ("-D -1 --control fd:0", "send `enable`"),
    ] {
        stat(&format!("-e page-faults {flags} true")).run().assert_fails(125, &[phrase]);
    }
}
