//! `pmuon top`. The figures are checked in its plain frames, and the screen through tmux.

mod faults;
mod machine;
mod screen;
mod tmux;

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdout, Command, Stdio};

use pmuon_testkit::{Script, Split, arrays, ordinary_user_command, require};
use rustix::process::Signal;

use crate::support::{Run, binary, signal};

fn with_flags(mut command: Command, flags: &str) -> Command {
    command.arg("top").args(flags.split_whitespace());
    command
}

fn top(flags: &str) -> Command {
    with_flags(Command::new(binary()), flags)
}

fn top_as_ordinary_user(flags: &str) -> Command {
    with_flags(ordinary_user_command(binary()), flags)
}

/// Flags for one frame, which covers the whole of a command.
const WHOLE: &str = "-d 3600 --counts -E 0";

/// The words of each line that has `text`.
fn rows<'a>(frames: &'a str, text: &str) -> Vec<Vec<&'a str>> {
    let lines = frames.lines().filter(|line| !line.starts_with("pmuon top") && !line.starts_with("note:"));
    lines.filter(|line| line.contains(text)).map(|line| line.split_whitespace().collect()).collect()
}

#[track_caller]
fn row<'a>(frames: &'a str, text: &str) -> Vec<&'a str> {
    let [row] = &rows(frames, text)[..] else { panic!("expected one row with `{text}`:\n{frames}") };
    row.clone()
}

#[track_caller]
fn number(cell: &str) -> f64 {
    cell.replace(['~', ','], "").parse().unwrap_or_else(|_| panic!("`{cell}` is not a number"))
}

/// A `pmuon top` that is known to be measuring, because it has begun a frame.
struct Watching {
    child: Child,
    frames: String,
    stdout: BufReader<ChildStdout>,
}

impl Watching {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let (mut stdout, mut frames) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        stdout.read_line(&mut frames).unwrap();
        Self { child, frames, stdout }
    }

    fn read_until(&mut self, is_it: impl Fn(&str) -> bool) {
        assert!((&mut self.stdout).lines().take(5000).any(|line| is_it(&line.unwrap())));
    }

    fn interrupt(mut self) -> String {
        signal(&self.child, Signal::INT);
        self.stdout.read_to_string(&mut self.frames).unwrap();
        assert!(self.child.wait().unwrap().success());
        self.frames
    }
}

#[test]
fn each_thread_gets_exactly_its_own_faults() {
    require!(Counting);
    let mut running =
        Script::new("threads 2 ( hold touch 1 hold touch 300 hold ) wait touch 1 wait touch 100 wait")
            .start();
    running.advance();
    let watching =
        Watching::start(&mut top(&format!("-I 20 --counts --view threads -e faults -p {}", running.pid())));
    running.advance();
    let frames = watching.interrupt();
    let faults = |tid: u32| {
        let own = rows(&frames, "script").into_iter().filter(|row| row[0] == tid.to_string());
        own.map(|row| number(row[2])).sum::<f64>()
    };
    assert_eq!(Vec::from_iter(running.tids().into_iter().map(faults)), [100.0, 300.0, 300.0], "{frames}");
    assert_eq!(rows(&frames, "total").iter().map(|row| number(row[1])).sum::<f64>(), 700.0, "{frames}");
}

#[test]
fn short_lived_processes_are_all_there_for_any_user() {
    require!(Counting);
    let script = Script::new("repeat 30 ( fork ( touch 50 ) ) nap 5");
    for start in [top, top_as_ordinary_user] {
        let outcome = start(&format!("{WHOLE} --view processes -e cs,faults --")).args(script.argv()).run();
        let (total, ended) = (row(&outcome.stdout, "total"), row(&outcome.stdout, "(31 ended)"));
        assert_eq!(ended[2], total[2], "{outcome:?}");
        assert!(
            number(ended[0]) > 0.0 && number(ended[1]) >= 5.0 && number(ended[2]) >= 1500.0,
            "{outcome:?}"
        );
        assert!(!outcome.stdout.contains('\x1b'));
    }
}

#[test]
fn functions_are_named_and_their_time_is_an_estimate() {
    require!(Counting);
    let frame = top(&format!("{WHOLE} --view functions")).arg(Split::C.path()).arg("150").run().stdout;
    assert!(row(&frame, "  seventy  ")[0].starts_with('~'), "{frame}");

    let frame = top(&format!("{WHOLE} --view functions -e faults -s FAULTS")).arg(arrays()).run().stdout;
    assert!(number(row(&frame, "  fill  ")[1]) >= 80.0, "{frame}");
    let faults = Vec::from_iter(rows(&frame, "  (").iter().map(|row| number(row[1])));
    assert!(faults.is_sorted_by(|a, b| a >= b), "{frame}");
}

#[test]
fn thinned_samples_are_marked_as_estimates() {
    require!(Counting);
    let mut command = top(&format!("{WHOLE} --view processes -e faults -c 10 --"));
    let frame = command.args(Script::new("touch 2000").argv()).run().stdout;
    let (total, faults) = (row(&frame, "total")[1], row(&frame, "(ended)")[2]);
    assert!(!total.starts_with('~') && faults.starts_with('~'), "{frame}");
    assert!((1000.0..=number(total)).contains(&number(faults)), "{frame}");
}

#[test]
fn an_event_without_a_count_is_not_zero() {
    require!(NoPmu);
    let frame = top(&format!("{WHOLE} -e cycles true")).run().stdout;
    assert_eq!(row(&frame, "FUNCTION")[2], "cycles");
    assert!(
        rows(&frame, "total").iter().chain(&rows(&frame, "true")).all(|row| row.contains(&"<unsupported>")),
        "{frame}"
    );
    assert!(frame.contains("note: `cycles`: "), "{frame}");
}

#[test]
fn names_stay_text() {
    require!(Counting);
    let (dir, argv) = (tempfile::tempdir().unwrap(), Script::new("touch 1").argv());
    let program = dir.path().join("\x1b[2J\n\u{9b}x");
    std::os::unix::fs::symlink(&argv[0], &program).unwrap();
    let frame = top(WHOLE).arg(&program).args(&argv[1..]).run().stdout;
    assert_eq!(rows(&frame, r"\u{1b}[2J\n\u{9b}x  (ended)").len(), 2, "{frame}");
    assert!(!frame.contains(|letter: char| letter.is_control() && letter != '\n'), "{frame}");
}

#[test]
fn mistakes_are_explained_before_the_command_runs() {
    require!(Counting);
    for (flags, status, phrase) in [
        ("-e fualts", 1, "unknown event"),
        ("-s nothing", 1, "there is no column `nothing`"),
        ("-d 0", 2, "from 10 milliseconds"),
        ("-d soon", 2, "a number of seconds"),
        ("-G a,b", 2, "top takes one cgroup"),
    ] {
        let outcome = top(&format!("{flags} echo ran")).run();
        outcome.assert_fails(status, &[phrase]);
        assert_eq!(outcome.stdout, "");
    }
    top("no-such-program").run().assert_fails(1, &["no such command"]);
}

#[test]
fn an_ordinary_user_is_told_what_can_be_watched() {
    require!(Paranoid2);
    top_as_ordinary_user("-n 1").run().assert_fails(1, &["perf_event_paranoid", "-p PID or a command"]);
}

#[test]
fn frames_end_at_their_number_or_at_a_closed_pipe() {
    require!(Counting);
    let outcome = top("-I 10 -n 3 sleep 600").run();
    assert_eq!((outcome.status, outcome.stdout.matches("pmuon top ").count()), (Some(0), 3), "{outcome:?}");
    assert!(outcome.stderr.contains("pmuon ended the command"), "{outcome:?}");

    let running = Script::new("wait").start();
    let Watching { mut child, stdout, .. } =
        Watching::start(&mut top(&format!("-I 10 -p {}", running.pid())));
    drop(stdout);
    assert!(child.wait().unwrap().success());
}
