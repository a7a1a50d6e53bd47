//! Whatever befalls a recording, and whenever, it is right or says why not.

use std::fs;
use std::io::Read;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Output, Stdio};
use std::thread::sleep;
use std::time::Duration;

use pmuon_testkit::{
    Running, Script, Split, allowed_cpus, attempts, block_perf_events, moment, ordinary_user_command, require,
};
use rustix::process::{Resource, Rlimit, Signal, setrlimit};

use super::{Scratch, recorded, succeeded, wait_for};
use crate::support::{Outcome, Run, binary, signal};

const PAGES: u64 = 10_000;
/// A ring holds them all, so that none is lost however busy the machine is.
const EVERY_FAULT: &str = "-e page-faults:u -c 1 -d -m 2M";
const FORMS: [&str; 3] = ["", "-z", "--call-graph fp"];
const EARLIER: &[u8] = b"an earlier recording";
/// About how long the script takes, with the recorder's start.
const SPAN: Duration = Duration::from_millis(60);

/// Faults on each of its pages in turn, and says so.
fn pager() -> Script {
    Script::new(format!("cpu {} repeat 20 ( pages {} sleep 1000 ) ready", allowed_cpus()[0], PAGES / 20))
}

fn with_earlier_recording() -> Scratch {
    let scratch = Scratch::new();
    fs::write(scratch.path("perf.data"), EARLIER).unwrap();
    scratch
}

fn start(command: &mut Command) -> Child {
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// It returns only once every process that has the recorder's streams is gone.
fn see_out(recorder: Child) -> (Outcome, Option<i32>) {
    let Output { status, stdout, stderr } = recorder.wait_with_output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    (Outcome { status: status.code(), stdout, stderr }, status.signal())
}

/// How many of the script's pages the file has. They must be its first, each once.
#[track_caller]
fn pages_in(scratch: &Scratch) -> u64 {
    let printed = succeeded(scratch.pmuon("script -F event,addr").run()).stdout;
    let page_size = rustix::param::page_size() as u64;
    let page = |line: &str| {
        let address = line.trim().strip_prefix("page-faults:u:").unwrap_or_else(|| panic!("{line}"));
        let address = u64::from_str_radix(address.trim(), 16).unwrap();
        address.checked_sub(Script::FIRST_PAGE).map(|offset| offset / page_size).filter(|&page| page < PAGES)
    };
    let pages = Vec::from_iter(printed.lines().filter(|line| !line.is_empty()).filter_map(page));
    assert!(pages.iter().copied().eq(0..pages.len() as u64), "{pages:?}");
    pages.len() as u64
}

#[track_caller]
fn assert_summary_is_true(scratch: &Scratch, outcome: &Outcome) {
    assert_eq!(scratch.samples(""), recorded(&outcome.stderr), "{outcome:?}");
    assert!(!outcome.stderr.contains("warning"), "{outcome:?}");
}

#[track_caller]
fn assert_refused(scratch: &Scratch, outcome: &Outcome, why: &[&str]) {
    assert!(matches!(outcome.status, Some(125 | 126)), "{outcome:?}");
    assert!(why.iter().any(|words| outcome.stderr.contains(words)), "{outcome:?}");
    assert_eq!(scratch.names(), ["perf.data"], "{outcome:?}");
    assert_eq!(fs::read(scratch.path("perf.data")).unwrap(), EARLIER);
}

#[test]
fn a_signal_to_the_recorder_at_any_moment_loses_nothing_that_was_written() {
    require!(Counting);
    for attempt in 0..attempts(4, 400) {
        let sent = [Signal::KILL, Signal::TERM, Signal::INT, Signal::HUP][attempt as usize % 4];
        let (scratch, form) = (with_earlier_recording(), FORMS[attempt as usize % 3]);
        let recorder = start(scratch.pmuon(&format!("record {EVERY_FAULT} {form} --")).args(pager().argv()));
        sleep(moment(attempt, SPAN));
        signal(&recorder, sent);
        let (outcome, killed_by) = see_out(recorder);

        let is_earlier = |name: &String| fs::read(scratch.path(name)).unwrap() == EARLIER;
        let earlier = scratch.names().into_iter().find(is_earlier).expect("the earlier file is kept");
        if killed_by.is_none() {
            assert_summary_is_true(&scratch, &outcome);
            assert!(pages_in(&scratch) == PAGES || outcome.status != Some(0), "{outcome:?}");
            assert_eq!(earlier, "perf.data.old");
        } else if earlier == "perf.data.old" {
            assert_eq!(killed_by, Some(libc::SIGKILL), "any other signal lets it finish the file");
            pages_in(&scratch);
            assert_eq!(outcome.stdout, "ready\n", "the command runs on");
        }
    }
}

#[test]
fn a_target_that_is_killed_at_any_moment_leaves_a_whole_file() {
    require!(Counting);
    for attempt in 0..attempts(2, 200) {
        let (scratch, form) = (Scratch::new(), FORMS[attempt as usize % 3]);
        let mut recorder = scratch.pmuon(&format!("record {EVERY_FAULT} {form} -- sh -c"));
        let steps = format!("\"$@\" & sleep {:.4}; kill -9 $! $$", moment(attempt, SPAN).as_secs_f64());
        let outcome = recorder.args([&steps, "sh"]).args(pager().argv()).run();
        assert_eq!(outcome.status, Some(128 + libc::SIGKILL), "{outcome:?}");
        assert_summary_is_true(&scratch, &outcome);
        assert!(pages_in(&scratch) == PAGES || outcome.stdout.is_empty());
    }
}

#[test]
fn an_exec_or_exit_during_the_attach_gives_a_whole_file_or_says_so() {
    require!(Counting);
    for attempt in 0..attempts(2, 400) {
        let (scratch, pause) = (with_earlier_recording(), moment(attempt, SPAN / 2).as_micros());
        let ending =
            if attempt % 2 == 0 { format!("exec {} 1", Split::C.path().display()) } else { "exit 0".into() };
        let mut target =
            Script::new(format!("threads 40 ( hold ) join ready sleep {pause} {ending}")).start();
        let outcome = scratch.pmuon(&format!("record -e cpu-clock:u -g -p {}", target.pid())).run();
        if attempt % 2 == 0 {
            target.await_ready();
        }
        assert!(target.finish().success());
        if outcome.status == Some(0) {
            assert_summary_is_true(&scratch, &outcome);
        } else {
            assert_refused(&scratch, &outcome, &["no live process or thread"]);
        }
    }
}

#[test]
fn a_reader_that_leaves_at_any_moment_is_reported_and_the_command_finishes() {
    require!(Counting);
    for attempt in 0..attempts(2, 200) {
        let (scratch, mut stream) = (Scratch::new(), Vec::new());
        let mut recorder =
            start(scratch.pmuon(&format!("record {EVERY_FAULT} -o - --")).args(pager().argv()));
        let wanted = 8192 + u64::from(attempt) * 100_003 % (PAGES * 40);
        recorder.stdout.take().unwrap().take(wanted).read_to_end(&mut stream).unwrap();
        see_out(recorder).0.assert_fails(125, &["cannot write to standard output", "ready\n"]);
        fs::write(scratch.path("perf.data"), stream).unwrap();
        assert!(pages_in(&scratch) >= wanted.saturating_sub(32 << 10) / 80);
    }
}

#[test]
fn a_reader_that_has_stalled_does_not_hold_up_a_signal() {
    require!(Counting);
    let (scratch, script) = (Scratch::new(), Script::new("pages 5000 ready sleep 600000000"));
    let mut recorder = start(scratch.pmuon(&format!("record -q {EVERY_FAULT} -o - --")).args(script.argv()));
    let _unread = recorder.stdout.take();
    recorder.stderr.as_mut().unwrap().read_exact(&mut [0; 6]).unwrap();
    signal(&recorder, Signal::TERM);
    wait_for("the recorder to end", || recorder.try_wait().unwrap().is_some());
    see_out(recorder).0.assert_fails(125, &["its reader has stalled"]);
}

#[allow(unsafe_code)]
fn limit(command: &mut Command, resource: Resource, most: u64) -> &mut Command {
    let limit = Rlimit { current: Some(most), maximum: Some(most) };
    // SAFETY: the hook makes one system call.
    unsafe { command.pre_exec(move || Ok(setrlimit(resource, limit)?)) }
}

#[test]
fn at_any_limit_on_descriptors_stacks_have_their_names_or_the_error_says_why() {
    require!(Counting);
    let mut busy = Command::new(Split::C.path());
    busy.arg("600000");
    let target = Running::start(busy);
    let attach = format!("-p {} -- sleep .05", target.pid());
    for words in [attach, format!("-- {} 20", Split::C.path().display())] {
        // Any limit near the first that is enough could give a recording with something missing.
        let mut successes = 0;
        for most in (4..).step_by(attempts(3, 1) as usize) {
            let scratch = with_earlier_recording();
            let mut recorder = scratch.pmuon(&format!("record -e cpu-clock:u -g {words}"));
            let outcome = limit(&mut recorder, Resource::Nofile, most).run();
            if outcome.status != Some(0) {
                assert_refused(&scratch, &outcome, &["descriptors", "Too many open files"]);
                assert!(successes == 0 && most < 100 + 8 * allowed_cpus().len() as u64, "{outcome:?}");
                continue;
            }
            let report = scratch.report("");
            let is_named = |row: &serde_json::Value| row["module"] != "[unknown]";
            assert!(report["rows"].as_array().unwrap().iter().all(is_named), "{most}: {report}");
            assert!(!outcome.stderr.contains("unreadable"), "{most}: {outcome:?}");
            successes += 1;
            if successes == attempts(1, 8) {
                break;
            }
        }
    }
}

#[test]
fn without_locked_memory_an_ordinary_user_is_told_what_to_raise() {
    require!(Paranoid2);
    let scratch = with_earlier_recording();
    let mut recorder = ordinary_user_command(binary());
    recorder.args("record -e cpu-clock -m 1G true".split(' ')).current_dir(scratch.path(""));
    assert_refused(&scratch, &limit(&mut recorder, Resource::Memlock, 0).run(), &["ulimit -l"]);
}

#[test]
#[allow(unsafe_code)]
fn under_seccomp_nothing_runs_and_the_error_says_why() {
    require!(Counting);
    for errno in [libc::EPERM, libc::EACCES, libc::ENOSYS] {
        let scratch = with_earlier_recording();
        let mut recorder = scratch.pmuon("record -g touch ran");
        // SAFETY: the hook is made for this.
        unsafe { recorder.pre_exec(move || block_perf_events(errno)) };
        assert_refused(&scratch, &recorder.run(), &["seccomp"]);
    }
}
