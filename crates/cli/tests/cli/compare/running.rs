//! How the commands are run.

use std::fs::{self, File};
use std::os::unix::fs::symlink;

use pmuon_testkit::{Script, lab, skip};
use serde_json::json;

use super::{column, compare, document, text_of};
use crate::support::Run;

#[test]
fn rounds_follow_the_warm_up_in_a_random_order_and_then_its_reverse() {
    if lab().is_some() {
        skip!("its many runs are slow under emulation, and need no PMU");
    }
    let dir = tempfile::tempdir().unwrap();
    let mut command = compare("-e wall-time -w 1 -r 44", &["echo a >>log", "echo b >>log"]);
    command.current_dir(&dir).run().assert_fails(0, &[]);
    let log = fs::read_to_string(dir.path().join("log")).unwrap();
    let log = log.replace('\n', "");
    let count = |order: &str| log.as_bytes()[2..].chunks(4).filter(|pair| *pair == order.as_bytes()).count();
    let orders = [count("abba"), count("baab")];
    assert!(orders[0] + orders[1] == 22 && log.len() == 90 && !orders.contains(&0), "{log}");
}

#[test]
fn a_failing_command_stops_the_comparison_and_spares_the_output_file() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("out"), "old").unwrap();
    let fails_later = "test -e once && echo no luck >&2 && exit 7; echo >once";
    let run = |flags| compare(flags, &["true", fails_later]).current_dir(&dir).run();
    run("-r 3 -o out").assert_fails(1, &[fails_later, "status 7", "\n    no luck\n"]);
    assert_eq!(fs::read_to_string(dir.path().join("out")).unwrap(), "old");
    run("-r 1 --ignore-failure").assert_fails(0, &[]);
    run("-r 1 --ignore-failure --prepare false").assert_fails(1, &["preparation `false`"]);
    compare("--ignore-failure", &[&text_of(&Script::new("raise 9"))]).run().assert_fails(1, &["signal 9"]);
}

#[test]
fn a_command_that_cannot_start_is_explained() {
    let dir = tempfile::tempdir().unwrap();
    symlink("/dev/null", dir.path().join("device")).unwrap();
    let run = |command| compare("", &[command]).current_dir(&dir).run();
    run("no-such-program").assert_fails(1, &["`no-such-program`: no such command", "quotes"]);
    run("./absent").assert_fails(1, &["`./absent`: no such command"]);
    run("./device").assert_fails(1, &["not an executable file"]);
    run("echo 'a").assert_fails(2, &["within quotes"]);
    run(" ").assert_fails(2, &["empty"]);
}

#[test]
fn commands_get_their_arguments_and_environment_and_a_shell_only_if_needed() {
    let shown = r#"sh -c 'echo "<$0|$1|$GREETING>"' 'a b' ''"#;
    let run = |flags, commands: &[&str]| {
        compare(&format!("--json -r 1 {flags}"), commands).env("GREETING", "hé").run()
    };
    let direct = run("--show-output", &[shown]);
    assert_eq!((&direct.stderr[..], &document(&direct)["shell"]), ("<a b||hé>\n", &json!(null)));
    let mixed = run("", &[shown, "true | true"]);
    assert_eq!((&mixed.stderr[..], &document(&mixed)["shell"]), ("", &json!("/bin/sh")));
    assert_eq!(run("-N --show-output", &["echo $GREETING"]).stderr, "$GREETING\n");
}

#[test]
fn every_run_is_prepared_and_rereads_a_file_on_standard_input() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("input"), "x\n").unwrap();
    let mut command = compare("-r 3 --show-output", &["--prepare", "cat; echo p", "cat"]);
    let outcome = command.stdin(File::open(dir.path().join("input")).unwrap()).run();
    assert_eq!(outcome.stderr, "x\np\nx\n".repeat(3));
}

#[test]
fn an_interrupt_gives_the_rounds_that_were_whole() {
    let dir = tempfile::tempdir().unwrap();
    let interrupts_its_third_run = "test -e two && kill -TERM $PPID; test -e one && echo >two; echo >one";
    let outcome = compare("--json -r 9", &["true", interrupts_its_third_run]).current_dir(&dir).run();
    outcome.assert_fails(130, &[]);
    assert_eq!(column(&document(&outcome), "wall-time", "runs"), json!([2, 2]));
    assert_eq!(document(&outcome)["stopped"], "interrupted");
}

#[test]
fn events_that_differ_in_the_case_of_a_modifier_each_get_a_row() {
    pmuon_testkit::require!(Counting);
    let outcome = compare("-e faults:up,faults:uP,FAULTS:uP -w 0 -r 2", &["true"]).run();
    let shows = |name| outcome.stdout.contains(name);
    assert!(shows("faults:up") && shows("faults:uP") && !shows("FAULTS"), "{outcome:?}");
}
