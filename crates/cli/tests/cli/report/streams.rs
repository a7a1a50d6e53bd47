//! Where recordings come from, and where results go.

use std::fs::{self, File};
use std::io::Write;
use std::process::Stdio;

use pmuon_testkit::{Script, require};

use super::Recording;
use crate::support::{Run, binary};

#[test]
fn standard_input_may_be_a_file_or_a_pipe() {
    require!(Counting);
    let recording = Recording::of_faults();
    let (expected, bytes) = (recording.text("script"), fs::read(&recording.path).unwrap());
    assert!(expected.lines().count() >= 2000);
    let redirected =
        recording.command(binary(), "script -i -").stdin(File::open(&recording.path).unwrap()).run();
    assert_eq!(redirected.stdout, expected);

    let through_pipe = |bytes: &[u8]| {
        let mut child = recording
            .command(binary(), "script -o out")
            .stdin(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(bytes).unwrap();
        assert!(child.wait().unwrap().success());
        fs::read_to_string(recording.home.path().join("out")).unwrap()
    };
    // An empty pipe stands for no input, and so for `perf.data`.
    assert_eq!(through_pipe(&[]), expected);
    fs::remove_file(&recording.path).unwrap();
    assert_eq!(through_pipe(&bytes), expected);
    recording.command(binary(), "report").run().assert_fails(1, &["no `perf.data` here", "pmuon record"]);
}

#[test]
fn a_killed_recorders_file_is_called_unfinished() {
    require!(Counting);
    assert_eq!(Recording::of_faults().json("")["complete"], true);
    let recording = Recording::at("perf.data".as_ref());
    let mut record = recording.command(binary(), "record -e page-faults -c 1 --");
    let mut recorder =
        record.args(Script::new("touch 100 input").argv()).stdin(Stdio::piped()).spawn().unwrap();
    while !recording.pmuon("report").stdout.contains("samples, standing for") {
        assert!(recorder.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    recorder.kill().and_then(|()| recorder.wait()).unwrap();
    recording.pmuon("report").assert_fails(0, &["unfinished"]);
}

#[test]
fn nothing_is_written_but_the_output_and_only_on_success() {
    require!(Counting);
    let recording = Recording::of_faults();
    let (bytes, page) = (fs::read(&recording.path).unwrap(), recording.home.path().join("a.html"));
    recording.pmuon("report -o ./perf.data").assert_fails(2, &["would overwrite the recording"]);
    assert_eq!(fs::read(&recording.path).unwrap(), bytes);
    recording.text("report -o a.html");
    let html = fs::read_to_string(&page).unwrap();
    assert!(html.to_lowercase().starts_with("<!doctype html"));

    // The header has the data's offset at 40, and a record's size is at 6.
    let data = u64::from_ne_bytes(bytes[40..48].try_into().unwrap()) as usize;
    let mut damaged = bytes.clone();
    damaged[data + 6..data + 8].fill(0);
    fs::write(&recording.path, damaged).unwrap();
    for words in ["report -o a.html", "script -o a.html", "report -o new"] {
        recording.pmuon(words).assert_fails(1, &[&format!("damaged at offset {data} ")]);
    }
    assert_eq!(fs::read_to_string(&page).unwrap(), html);
    assert_eq!(fs::read_dir(&recording.home).unwrap().count(), 2);

    fs::write(&recording.path, &bytes[..bytes.len() / 2]).unwrap();
    let report = recording.json("");
    assert!(report["complete"] == false && report["samples"].as_u64() > Some(500), "{report}");
    for words in ["report", "report --format folded", "script"] {
        recording.pmuon(words).assert_fails(0, &["truncated", &format!("offset {}", bytes.len() / 2)]);
    }
}
