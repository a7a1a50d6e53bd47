//! `pmuon.h`, `perf.h` and regions, when things go wrong around them.

use std::process::{Command, Stdio};

use pmuon_testkit::{attempts, output_of, require};
use serde_json::json;

use crate::PMUON;
use crate::regions::{UNSANITIZED, marks, own, parsed};

macro_rules! cases {
    ($($test:ident: $case:ident [$($need:ident),*] $usual:literal $soak:literal;)*) => {$(
        #[test]
        fn $test() {
            require!(Counting $(, $need)*);
            let Some(program) = PMUON.program_with("tests/c/faults.c", &[UNSANITIZED]) else { return };
            let attempts = attempts($usual, $soak).to_string();
            print!("{}", output_of(program.command().arg(stringify!($case)).env("ATTEMPTS", attempts)));
        }
    )*};
}

cases! {
    descriptors_and_memory_stay_flat: flat [] 200 1_000_000;
    too_few_descriptors_are_named_and_none_is_kept: few_descriptors [] 1 1;
    only_overflows_need_locked_memory: no_locked_memory [Root, Paranoid2] 1 1;
    an_ordinary_user_counts_in_each_way: ordinary_user [Paranoid2] 1 1;
    a_filter_on_system_calls_is_named: filtered [] 1 1;
    the_child_of_a_busy_threaded_program_counts: fork_among_threads [] 10 1000;
    handles_outlive_their_thread: left_by_a_thread [] 1 1;
    a_closed_handle_is_refused: closed_handles [] 1 1;
    a_target_may_die_or_exec_during_the_attach: vanishing_target [] 40 2000;
}

/// A case of `marks.c`, with JSON on standard output.
fn marking(case: &str) -> Option<Command> {
    let mut command = marks()?.command();
    command.arg(case).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.envs([("PMUON_REGIONS", "page-faults"), ("PMUON_REGIONS_OUTPUT", "-")]);
    command.env("PMUON_REGIONS_FORMAT", "json");
    Some(command)
}

#[test]
fn a_report_that_cannot_be_written_goes_to_standard_error() {
    require!(Counting);
    let Some((mut to_pipe, mut to_file)) = marking("closed_pipe").zip(marking("small_files")) else { return };
    let file = tempfile::NamedTempFile::new().unwrap();
    for (command, cause) in
        [(&mut to_pipe, "Broken pipe"), (to_file.env("PMUON_REGIONS_OUTPUT", file.path()), "ulimit -f")]
    {
        let output = command.output().unwrap();
        let errors = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && errors.contains(cause), "{}: {errors}", output.status);
        assert_eq!(own(&parsed(errors.lines().next().unwrap()), &["work"]), 3);
    }
}

#[test]
fn a_long_report_waits_for_room_in_a_stream_that_does_not_block() {
    require!(Counting);
    let Some(mut command) = marking("many_names") else { return };
    assert_eq!(parsed(&output_of(&mut command))["totals"].as_array().unwrap().len(), 1000);
}

#[test]
fn threads_beyond_the_soft_limit_on_descriptors_are_counted() {
    require!(Counting);
    let Some(mut command) = marking("crowd") else { return };
    let document = parsed(&output_of(&mut command));
    assert_eq!((&document["notes"], &document["totals"][0]["calls"]), (&json!([]), &json!(100)));
}

#[test]
fn regions_are_reported_after_dlclose() {
    require!(Counting);
    let Some(program) = PMUON.program_with("tests/c/unload.c", &[UNSANITIZED, "-ldl"]) else { return };
    let mut command = program.command();
    let printed = output_of(command.arg(PMUON.shared_library()).env("PMUON_REGIONS_OUTPUT", "-"));
    assert!(printed.contains("\nunloaded (open) "), "{printed}");
}
