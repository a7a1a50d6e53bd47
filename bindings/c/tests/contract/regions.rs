//! Regions in whole programs: the environment, the report's file, `exit` and `fork`.

use std::collections::BTreeMap;
use std::fs;

use pmuon_testkit::{CProgram, require};
use serde_json::{Value, json};

use crate::PMUON;

/// The sanitizer's own page faults would be counted.
pub const UNSANITIZED: &str = "-fno-sanitize=address";

const TO_JSON: [(&str, &str); 2] = [("PMUON_REGIONS", "page-faults"), ("PMUON_REGIONS_OUTPUT", "r.json")];

/// Standard output, standard error, and each file that it left.
struct Outcome(String, String, BTreeMap<String, String>);

pub fn marks() -> Option<CProgram> {
    PMUON.program_with("tests/c/marks.c", &[UNSANITIZED])
}

fn run(program: &CProgram, case: &str, variables: &[(&str, &str)]) -> Outcome {
    let folder = tempfile::Builder::new().prefix("100%p").tempdir().unwrap();
    let mut command = program.command();
    let output =
        command.arg(case).env_clear().envs(variables.iter().copied()).current_dir(&folder).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{}: {stderr}", output.status);
    let file = |entry: fs::DirEntry| {
        (entry.file_name().into_string().unwrap(), fs::read_to_string(entry.path()).unwrap())
    };
    Outcome(stdout, stderr, fs::read_dir(&folder).unwrap().flatten().map(file).collect())
}

pub fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

/// The first event's self value in the row with this path.
pub fn own<'a>(document: &'a Value, path: &[&str]) -> &'a Value {
    let row = document["regions"].as_array().unwrap().iter().find(|row| row["path"] == json!(path));
    &row.unwrap_or_else(|| panic!("{path:?}: {document}"))["counts"][0]["self"]["value"]
}

#[test]
fn regions_count_exactly_in_c() {
    require!(Counting);
    let Some(program) = marks() else { return };
    for case in ["nested", "misuse", "unnoticed"] {
        assert_eq!(run(&program, case, &[]).1, "");
    }
}

#[test]
fn regions_count_exactly_in_cpp() {
    require!(Counting);
    let text = || Some("#undef _GNU_SOURCE\n#include \"marks.c\"\n".to_owned());
    let Some(program) =
        PMUON.program_from("marks_in_cpp.cc", &["-Itests/c", "-std=c++11", UNSANITIZED], text)
    else {
        return;
    };
    for case in ["nested", "scopes"] {
        assert_eq!(run(&program, case, &[]).1, "");
    }
}

#[test]
fn lab_regions_in_c_are_within_the_stated_overhead() {
    require!(ExactLab);
    eprint!("{}", run(&marks().unwrap(), "instructions", &[]).1);
}

#[test]
fn regions_leave_json_at_exit() {
    require!(Counting);
    let Some(program) = marks() else { return };
    let variables =
        [("PMUON_REGIONS", " Page-Faults, cs:u,\r"), TO_JSON[1], ("PMUON_RANK", "3"), ("PMUON_RANKS", "4")];
    let Outcome(_, errors, files) = run(&program, "whole_run", &variables);
    let document = parsed(&files["r.3.json"]);
    assert_eq!((&errors[..], files.len()), ("", 1));
    assert_eq!(
        json!(["schema", "kind", "rank", "ranks"].map(|key| &document[key])),
        json!([1, "regions", 3, 4])
    );
    assert_eq!(
        json!([own(&document, &["work"]), own(&document, &["unended", "at \"exit\"\n"])]),
        json!([3, 2])
    );
    let (unended, refused) = (&document["regions"][1], &document["events"][1]);
    assert_eq!(json!(["calls", "nested_calls", "open"].map(|key| &unended[key])), json!([1, 1, 1]));
    assert_eq!(unended["counts"][1]["inclusive"]["value"], Value::Null);
    assert!(refused["reason"].is_string() && refused["overhead"].is_null(), "{refused}");
    assert_eq!(document["events"][0]["overhead"], json!({"inside": 0.0, "total": 0.0}));
    assert_eq!(
        (&document["threads"][0]["regions"], &document["threads"][0]["tid"]),
        (&document["regions"], &document["pid"])
    );
}

#[test]
fn regions_follow_the_environment() {
    require!(Counting);
    let Some(program) = marks() else { return };
    let outcome = |variables: &[(&str, &str)]| run(&program, "whole_run", variables);
    for off in [&[][..], &[("PMUON_REGIONS", "")], &[("PMUON_REGIONS", "OFF"), TO_JSON[1]]] {
        let Outcome(printed, errors, files) = outcome(off);
        assert_eq!((printed + &errors, files.len()), (String::new(), 0), "{off:?}");
    }
    for (variables, expected) in [
        (&[("PMUON_REGIONS", "on")][..], "  calls  duration_time (ns)  task-clock (ns)  page-faults"),
        (&[("PMUON_REGIONS_FORMAT", "JSON")], "{\"schema\":1,"),
        (&[("PMUON_REGIONS_FORMAT", "xml")], "regions are off: PMUON_REGIONS_FORMAT is \"xml\"\n  fix: "),
        (&[("PMUON_REGIONS", "page-fautls")], "regions are off: unknown event `page-fautls`"),
        (&[("PMUON_REGIONS_OUTPUT", "absent/r.json")], "regions are off: cannot write the regions to `"),
        // The report is not lost.
        (&[("PMUON_REGIONS_OUTPUT", "/dev/full")], "\nwork  "),
    ] {
        let errors = outcome(variables).1;
        assert_eq!(errors.matches(expected).count(), 1, "{variables:?}: {errors}");
    }
    assert!(outcome(&[("PMUON_REGIONS_OUTPUT", "-")]).0.starts_with("Regions of process "));

    // They override the program's own settings, which are for page faults and no report.
    let Outcome(.., files) = run(&program, "configured", &[("PMUON_REGIONS", "task-clock"), TO_JSON[1]]);
    assert_eq!(parsed(&files["r.json"])["events"][0]["event"], "task-clock");
}

#[test]
fn regions_are_reported_on_a_stream_that_the_program_has_closed() {
    require!(Counting);
    let Some(program) = marks() else { return };
    let variables = [TO_JSON[0], ("PMUON_REGIONS_FORMAT", "json"), ("PMUON_REGIONS_OUTPUT", "-")];
    assert_eq!(own(&parsed(&run(&program, "closed_streams", &variables[..2]).1), &["work"]), 3);
    assert_eq!(own(&parsed(&run(&program, "closed_streams", &variables).0), &["work"]), 3);
    run(&program, "detached", &variables[..1]);
}

#[test]
fn regions_leave_alone_the_files_of_a_program_that_closed_their_descriptors() {
    require!(Counting);
    let Some(program) = marks() else { return };
    let document = parsed(&run(&program, "closed_descriptors", &TO_JSON).2["r.json"]);
    assert!(own(&document, &["after"]).is_null(), "{document}");
    assert!(document["notes"][0].as_str().unwrap().contains("the program closed"), "{document}");
}

#[test]
fn regions_of_threads_that_run_at_exit_are_reported() {
    require!(Counting);
    let Some(program) = marks() else { return };
    let document = parsed(&run(&program, "threads_at_exit", &TO_JSON).2["r.json"]);
    assert_eq!(json!([own(&document, &["job"]), own(&document, &["asleep"])]), json!([4, null]));
    assert!(own(&document, &["busy"]).is_u64() && document["threads"][1]["running"] == true, "{document}");
}

#[test]
fn regions_are_reported_when_a_signal_handler_exits() {
    require!(Counting);
    let Some(program) = marks() else { return };
    assert!(own(&parsed(&run(&program, "interrupted", &TO_JSON).2["r.json"]), &["busy"]).is_u64());
}

#[test]
fn regions_of_each_child_go_to_a_file_of_its_own() {
    require!(Counting);
    let Some(program) = marks() else { return };
    let mut firsts = BTreeMap::new();
    for (name, text) in run(&program, "family", &TO_JSON).2 {
        let document = parsed(&text);
        let first = document["regions"][0]["name"].as_str().unwrap().to_owned();
        let is_parent = first == "parent";
        assert_eq!(name, if is_parent { "r.json".to_owned() } else { format!("r.{}.json", document["pid"]) });
        assert!(
            first == "work" || document["notes"] == json!([]) && document["totals"][1].is_null(),
            "{text}"
        );
        let faults = own(&document, &[&first]).as_u64().filter(|_| !is_parent);
        assert!(firsts.insert(first, faults).is_none());
    }
    assert_eq!(json!(firsts), json!({"eldest": 5, "second": 6, "work": 3, "parent": null}));
}

#[test]
fn the_examples_of_regions_run() {
    require!(Counting);
    let Some(program) = PMUON.program("examples/regions.c") else { return };
    assert_eq!(parsed(&run(&program, "", &TO_JSON).2["r.json"])["regions"][1]["calls"], 3);
    let Some(program) = PMUON.program("examples/scopes.cc") else { return };
    assert!(program.run(&[]).contains("\n4 MiB: "));
}
