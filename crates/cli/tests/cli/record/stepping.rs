//! `--branch-source step`: the file, and what the program notices.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use pmuon_testkit::{Logged, branching, habits, lab, ordinary_user_command, require};
use rustix::process::{Pid, Signal, kill_process};

use super::{Scratch, is_installed, number_after, recorded, succeeded, wait_for};
use crate::support::{Outcome, Run, binary, signal};

const STEP: &str = "--branch-source step";
/// The exit status of `habits.c` when nothing has disturbed it.
const WELL: Option<i32> = Some(7);
/// Following every thread all the time, and starting anew at each page fault.
const WAYS: [&str; 2] = ["--whole-run", "-e page-faults -c 1"];

/// Stepping is slow under emulation, so the lab runs the longer tests for one account.
macro_rules! require_stepping {
    () => {
        require!(Breakpoints);
        if lab().is_some() {
            require!(Root);
        }
    };
}

/// `habits busy`, which has said that it is ready.
struct Busy {
    /// The program, or the `pmuon` that has started it.
    child: Child,
    pid: u32,
}

impl Busy {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        Self { pid: number_after("ready ", line.trim()) as u32, child }
    }

    fn alone() -> Self {
        Self::start(Command::new(habits()).arg("busy"))
    }

    /// A field of each thread's status.
    fn status(&self, field: &str) -> Vec<String> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid)).unwrap();
        let texts = threads.map(|thread| fs::read_to_string(thread.unwrap().path().join("status")).unwrap());
        texts
            .map(|text| text.lines().find_map(|line| line.strip_prefix(field)).unwrap().trim().to_owned())
            .collect()
    }

    /// Waits until both busy threads have been stopped some more times.
    fn wait_for_steps(&self) {
        let stops =
            || self.status("voluntary_ctxt_switches:").into_iter().map(|it| it.parse::<u64>().unwrap());
        let before: Vec<_> = stops().collect();
        wait_for("steps", || stops().zip(&before).skip(1).all(|(now, before)| now > before + 20));
    }

    fn tracer(&self) -> Option<Pid> {
        self.status("TracerPid:").iter().find_map(|pid| Pid::from_raw(pid.parse().unwrap()))
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.pid as i32).unwrap(), signal).unwrap();
    }

    /// The program must get to its end. Gives the child's status.
    #[track_caller]
    fn finish(mut self) -> Option<i32> {
        drop(self.child.stdin.take());
        let mut rest = String::new();
        self.child.stdout.take().unwrap().read_to_string(&mut rest).unwrap();
        assert_eq!(rest, "done\n");
        self.child.wait().unwrap().code()
    }
}

impl Scratch {
    /// With no environment, which the C library would search at each start.
    fn stepper(&self, flags: &str, habit: &str) -> Command {
        let mut command = self.recorder(&format!("{STEP} {flags}"), habits(), habit);
        command.env_clear();
        command
    }

    #[track_caller]
    fn step_undisturbed(&self, flags: &str, habit: &str) -> Outcome {
        let outcome = self.stepper(flags, habit).run();
        assert_eq!(outcome.status, WELL, "{flags}: {outcome:?}");
        outcome
    }

    /// Each of `functions` has a loop, which must have been followed.
    #[track_caller]
    fn assert_followed(&self, functions: &[&str]) {
        let stacks = succeeded(self.pmuon("script -F ip,brstacksym").run()).stdout;
        for function in functions {
            let is_loop = |entry: &str| entry.matches(&format!("{function}+")).count() == 2;
            assert!(stacks.split_whitespace().any(is_loop), "`{function}` was not followed");
        }
    }
}

/// Whether Yama lets pmuon attach to its sibling.
fn may_attach() -> bool {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
    pmuon_testkit::is_root() || scope.map_or(true, |scope| scope.trim() == "0")
}

#[test]
fn readers_find_the_programs_own_log_in_every_form_of_file() {
    require!(Breakpoints);
    let scratch = Scratch::new();
    for flags in ["", "-z --branch-depth 5"] {
        let output =
            scratch.recorder(&format!("{STEP} --whole-run {flags}"), branching(), "").output().unwrap();
        let expected = Logged::all(&output.stdout).into_iter().filter_map(|entry| match entry {
            Logged::Branch(from, to, kind) => {
                let kind = ["", "COND", "UNCOND", "IND", "CALL", "IND_CALL", "RET"][kind as usize];
                Some(format!("{from:#x}/{to:#x}/-/-/-/0/{kind}"))
            }
            _ => None,
        });
        let (expected, summary): (Vec<_>, _) =
            (expected.collect(), String::from_utf8(output.stderr).unwrap());
        assert_eq!(number_after("stepped ", &summary), expected.len() as u64);
        assert!(summary.contains("no prediction or cycle data") && !summary.contains("warning"), "{summary}");

        let readers = [Some(binary()), is_installed("perf").then(|| "perf".into())];
        for reader in readers.into_iter().flatten() {
            let printed = succeeded(scratch.command(&reader, "script -F brstack").run()).stdout;
            let entries = printed.lines().flat_map(|line| line.split_whitespace().rev());
            let entries = entries.map(|entry| entry.split('/').take(7).collect::<Vec<_>>().join("/"));
            assert_eq!(Vec::from_iter(entries), expected, "{}", reader.display());
        }
    }
}

#[test]
fn the_programs_signals_stay_its_own() {
    require_stepping!();
    let scratch = Scratch::new();
    for way in WAYS {
        scratch.step_undisturbed(way, "signals");
        scratch.assert_followed(&["all_blocked"]);
    }
}

#[test]
fn stops_at_signals_are_not_passed_off_as_free() {
    require_stepping!();
    let (scratch, kills) = (Scratch::new(), "kill -USR1 $$; ".repeat(200));
    let mut record = scratch.pmuon(&format!("record {STEP} -e cpu-clock -c 1000000000000 -- sh -c"));
    let summary = succeeded(record.arg(format!("trap : USR1; {kills}")).run()).stderr;
    assert!(summary.contains("a slow-down of at least"), "{summary}");
    assert!(
        number_after("x, as ", &summary) >= 200 && number_after("branches in ", &summary) < 10,
        "{summary}"
    );
}

#[test]
fn only_handlers_interrupt_system_calls_and_a_blocked_thread_holds_up_no_other() {
    require_stepping!();
    let scratch = Scratch::new();
    for way in [WAYS[0], "-e page-faults -c 1 --branch-depth 20"] {
        scratch.step_undisturbed(way, "waits");
        scratch.assert_followed(&["beside_reader"]);
    }
}

#[test]
fn threads_children_and_new_programs_are_followed() {
    require_stepping!();
    let scratch = Scratch::new();
    for way in WAYS {
        let summary = scratch.step_undisturbed(way, "family").stderr;
        assert!(!summary.contains("warning"), "{summary}");
        scratch.assert_followed(&["in_thread", "in_fork", "in_vfork", "after_exec"]);
    }
    scratch.step_undisturbed("-i -e page-faults -c 1", "family");
    assert!(!succeeded(scratch.pmuon("script -F ip,brstacksym").run()).stdout.contains("in_fork"));
}

#[test]
fn restartable_sequences_commit_and_are_owned_up_to() {
    require_stepping!();
    let scratch = Scratch::new();
    for way in WAYS {
        let outcome = scratch.step_undisturbed(way, "rseq");
        if outcome.stdout == "no rseq\n" {
            pmuon_testkit::skip!("it needs a C library that registers restartable sequences");
        }
        assert!(outcome.stderr.contains("restartable sequences"), "{outcome:?}");
        scratch.assert_followed(&["in_thread"]);
    }
}

#[test]
fn stepping_adds_no_samples_and_loses_none() {
    require_stepping!();
    let scratch = Scratch::new();
    let script = pmuon_testkit::Script::new("touch 300");
    let mut command = scratch.pmuon(&format!("record {STEP} --branch-depth 3 -e page-faults -c 1 -g --"));
    succeeded(command.args(script.argv()).run());
    assert_eq!(scratch.report("")["rows"][0]["samples"], 300);
    scratch.stacks().assert_callers(&["main", "run"]);

    // A clock that ran on would fire at every step, and stacks would never end.
    let mut busy = Busy::start(scratch.stepper("-e cpu-clock -c 1000000", "busy").stderr(Stdio::piped()));
    (0..5).for_each(|_| busy.wait_for_steps());
    let (mut stderr, mut summary) = (busy.child.stderr.take().unwrap(), String::new());
    assert_eq!(busy.finish(), WELL);
    stderr.read_to_string(&mut summary).unwrap();
    let free: f64 = summary.split_once("beside ").unwrap().1.split(' ').next().unwrap().parse().unwrap();
    assert!((1..=(1000.0 * free) as u64 + 2).contains(&recorded(&summary)), "{summary}");
}

#[test]
fn lab_cycles_are_the_default_and_do_not_count_the_stepping() {
    require!(ExactLab);
    let scratch = Scratch::new();
    // The loop takes 8,000,020 cycles.
    let summary = scratch.record(&format!("{STEP} -c 390000"), pmuon_testkit::instruction_loop(), "").stderr;
    assert!(
        summary.contains("20 samples of `cycles`") && summary.contains("stepped 640 branches"),
        "{summary}"
    );
}

#[test]
fn lab_a_rate_of_cycles_is_by_the_time_that_the_program_runs_freely() {
    require!(ExactLab);
    // The loop takes 8 ms. The first period is a guess, for a CPU that is twice as fast.
    let summary =
        Scratch::new().record(&format!("{STEP} -F 2000"), pmuon_testkit::instruction_loop(), "").stderr;
    assert!((8..=32).contains(&recorded(&summary)), "{summary}");
}

#[test]
fn job_control_stops_and_continues_the_program() {
    require_stepping!();
    let scratch = Scratch::new();
    for way in ["--whole-run", "-e cpu-clock -F 1000"] {
        let busy = Busy::start(scratch.stepper(&format!("-q {way}"), "busy").env("MAY_BE_STOPPED", ""));
        for _ in 0..2 {
            busy.wait_for_steps();
            busy.signal(Signal::STOP);
            wait_for("the stop", || {
                let switches = busy.status("voluntary_ctxt_switches:");
                std::thread::sleep(Duration::from_millis(30));
                busy.status("State:").iter().all(|state| state.starts_with('t'))
                    && busy.status("voluntary_ctxt_switches:") == switches
            });
            busy.signal(Signal::CONT);
        }
        busy.wait_for_steps();
        assert_eq!(busy.finish(), WELL);
    }
}

#[test]
fn the_program_runs_on_whenever_pmuon_or_its_tracer_is_killed() {
    require_stepping!();
    let usual = if lab().is_some() { 4 } else { 24 };
    let scratch = Scratch::new();
    for attempt in 0..pmuon_testkit::attempts(usual, 1000) {
        let way = ["--whole-run", "-e cpu-clock -c 50000"][attempt as usize % 2];
        let kills_tracer = attempt % 4 >= 2;
        // A tracer that is killed may leave the program stopped, and pmuon then continues it.
        let allowance = kills_tracer.then_some(("MAY_BE_STOPPED", ""));
        let busy = Busy::start(scratch.stepper(way, "busy").envs(allowance).stderr(Stdio::null()));
        busy.wait_for_steps();
        std::thread::sleep(pmuon_testkit::moment(attempt, Duration::from_millis(3)));
        match kills_tracer {
            true => kill_process(busy.tracer().unwrap(), Signal::KILL).unwrap(),
            false => signal(&busy.child, Signal::KILL),
        }
        wait_for("the tracer's end", || busy.tracer().is_none());
        assert_eq!(busy.finish(), WELL.filter(|_| kills_tracer));
    }
}

#[test]
fn a_running_process_or_thread_is_stepped_and_left_as_it_was() {
    require_stepping!();
    if !may_attach() {
        pmuon_testkit::skip!("it needs leave to attach to a process");
    }
    let (scratch, busy) = (Scratch::new(), Busy::alone());
    for way in ["--whole-run", "-e cpu-clock -F 1000", "--whole-run"] {
        let mut command = scratch.pmuon(&format!("record -q {STEP} {way} -p {}", busy.pid));
        let mut pmuon = command.spawn().unwrap();
        wait_for("the tracer", || busy.tracer().is_some());
        (0..3).for_each(|_| busy.wait_for_steps());
        scratch
            .pmuon(&format!("record -o other {STEP} -p {}", busy.pid))
            .run()
            .assert_fails(125, &["is tracing it"]);
        signal(&pmuon, Signal::INT);
        assert!(pmuon.wait().unwrap().success() && busy.tracer().is_none());
        scratch.assert_followed(&["churn"]);
    }
    // The first thread only waits.
    let outcome =
        succeeded(scratch.pmuon(&format!("record {STEP} --whole-run --timeout 50 -t {}", busy.pid)).run());
    assert_eq!(recorded(&outcome.stderr), 0);
    assert_eq!(busy.finish(), WELL);
}

#[test]
fn an_ordinary_user_steps_a_command_and_no_other_users_process() {
    require!(Root, Paranoid2, Breakpoints);
    let (scratch, busy) = (Scratch::new(), Busy::alone());
    let record = || {
        let mut command = ordinary_user_command(binary());
        command.current_dir(scratch.path("")).args([
            "record",
            "--branch-source",
            "step",
            "-e",
            "page-faults",
        ]);
        command
    };
    let outcome = record().arg("-c1").arg(habits()).arg("family").run();
    assert_eq!(outcome.status, WELL, "{outcome:?}");
    scratch.assert_followed(&["in_thread", "after_exec"]);
    record().arg(format!("-p{}", busy.pid)).run().assert_fails(125, &["another user's"]);
    assert_eq!(busy.finish(), WELL);
}

#[test]
fn lab_yama_admits_a_command_and_is_named_when_it_refuses() {
    require!(Lab, Root);
    const SCOPE: &str = "/proc/sys/kernel/yama/ptrace_scope";
    let (scratch, before) = (Scratch::new(), fs::read_to_string(SCOPE).unwrap());
    let run = |words: &str| {
        let mut command = ordinary_user_command(binary());
        command.current_dir(scratch.path("")).args(format!("record {STEP} {words}").split(' ')).run()
    };
    fs::write(SCOPE, "1").unwrap();
    let busy = Busy::start(ordinary_user_command(habits()).arg("busy"));
    let (command, process) = (run("-e page-faults true"), run(&format!("-p {}", busy.pid)));
    fs::write(SCOPE, before).unwrap();
    assert!(number_after("stepped ", &succeeded(command).stderr) > 0);
    process.assert_fails(125, &["ptrace_scope is 1", "start it under pmuon"]);
    assert_eq!(busy.finish(), WELL);
}

#[test]
fn what_stepping_cannot_do_is_refused_before_the_command_runs() {
    require!(Breakpoints);
    let scratch = Scratch::new();
    for (flags, phrase) in [
        ("--branch-source step -a", "whole CPUs"),
        ("--branch-source step -j any,k", "only user code"),
        ("--branch-source step -j mispred", "predicted"),
        ("--branch-source step --whole-run -F 99", "cannot be used with"),
        ("--whole-run", "--branch-source step"),
        ("-b --branch-depth 8", "--branch-source step"),
    ] {
        scratch.pmuon(&format!("record {flags} touch ran")).run().assert_fails(125, &[phrase]);
    }
    assert_eq!(scratch.names(), [""; 0]);
}
