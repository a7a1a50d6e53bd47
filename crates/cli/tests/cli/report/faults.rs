//! Kills, full disks and other limits, and files that change.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::process::Stdio;
use std::time::Instant;

use pmuon_testkit::{MadeUpEvent, PerfData, arrays, attempts, moment, ordinary_user_command};

use super::{FORMS, Recording};
use crate::support::{Outcome, Run, binary};

const OLDER: &[u8] = b"an older result";
const SAMPLES: u64 = 200;

fn event() -> MadeUpEvent {
    MadeUpEvent { name: "cycles", period: 1, fields: MadeUpEvent::ADDR, ..MadeUpEvent::default() }
}

/// Each sample is in a module and a thread of its own, so that every form grows with them.
fn spread(samples: u32) -> Recording {
    let mut made = PerfData::new(event());
    for pid in 1..=samples {
        made.thread(pid, pid).map(0x1000, 0x1000, &format!("/no/such/{pid}")).sample(0x1000, pid.into(), &[]);
    }
    Recording::of_bytes(&made.file())
}

impl Recording {
    /// Runs pmuon after a shell's command, such as `ulimit`.
    fn pmuon_after(&self, first: &str, words: &str) -> Outcome {
        let script = format!("{first}; exec \"$0\" {words}");
        self.command("sh", "-c").arg(script).arg(binary()).run()
    }

    fn output(&self) -> Option<Vec<u8>> {
        fs::read(self.home.path().join("out")).ok()
    }

    fn files(&self) -> usize {
        fs::read_dir(&self.home).unwrap().count()
    }
}

#[test]
fn a_closed_pipe_is_quiet_and_a_full_disk_loses_no_older_result() {
    let recording = spread(200);
    fs::write(recording.home.path().join("out"), OLDER).unwrap();
    for words in FORMS.into_iter().chain(["report --mem --sort address", "report --mem --json"]) {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let outcome = recording.command(binary(), words).stdout(writer).run();
        assert!(outcome.status == Some(0) && !outcome.stderr.contains("error:"), "{outcome:?}");
        let outcome = recording.pmuon_after("trap '' XFSZ; ulimit -f 1", &format!("{words} -o out"));
        outcome.assert_fails(1, &["cannot write to `out`"]);
        assert_eq!((recording.output().as_deref(), recording.files()), (Some(OLDER), 2), "{words}");
    }
    recording.pmuon("report -o /dev/full").assert_fails(1, &["cannot write to `/dev/full`"]);
}

#[test]
fn a_killed_reader_leaves_the_older_result_or_the_whole_new_one() {
    let (recording, tries) = (spread(attempts(200, 3000)), attempts(1, 50));
    let out = recording.home.path().join("out");
    for (words, first) in FORMS.into_iter().zip((0..).step_by(tries as usize)) {
        let (words, start) = (format!("{words} -o out"), Instant::now());
        recording.text(&words);
        let (span, whole) = (start.elapsed(), recording.output());
        for attempt in first..first + tries {
            let older = (attempt % 2 == 0).then(|| OLDER.to_vec());
            let _ = older.as_ref().map_or_else(|| fs::remove_file(&out), |older| fs::write(&out, older));
            let mut reader = recording.command(binary(), &words).stderr(Stdio::null()).spawn().unwrap();
            std::thread::sleep(moment(attempt, span));
            reader.kill().and_then(|()| reader.wait()).unwrap();
            let left = recording.output();
            // A new file is there for an instant, to learn that it can be made.
            let is_untouched = left == older || older.is_none() && left == Some(Vec::new());
            assert!(is_untouched || left == whole, "{words} left {:?} bytes", left.map(|left| left.len()));
        }
    }
}

#[test]
fn a_replaced_output_keeps_its_links_and_permissions() {
    let recording = spread(3);
    let path = |name| recording.home.path().join(name);
    fs::write(path("out"), OLDER).and_then(|()| symlink("out", path("soft"))).unwrap();
    fs::set_permissions(path("out"), PermissionsExt::from_mode(0o640)).unwrap();
    recording.text("script -o soft");
    assert_eq!(recording.output(), Some(recording.text("script").into()));
    assert_eq!((path("out").metadata().unwrap().mode() & 0o777, recording.files()), (0o640, 3));
    fs::hard_link(path("out"), path("hard")).unwrap();
    recording.text("report -o hard");
    assert_eq!(recording.output(), Some(recording.text("report").into()));
}

#[test]
fn a_linked_output_outlasts_a_disk_with_room_for_one_result() {
    pmuon_testkit::require!(Root);
    let recording = spread(1000);
    let size = recording.text("script").len() * 3 / 2;
    let script = format!(
        "mkdir small && mount -t tmpfs -o size={size} tmpfs small && printf 'an older result' >small/out && \
         ln small/out small/link; \"$0\" script -o small/out; cp small/link out"
    );
    let outcome = recording.command("unshare", "-m sh -c").arg(script).arg(binary()).run();
    outcome.assert_fails(0, &["cannot write to `small/out`"]);
    assert_eq!(recording.output().as_deref(), Some(OLDER));
}

#[test]
fn a_descriptor_that_appends_keeps_what_it_had() {
    let recording = spread(3);
    recording.pmuon_after("echo head >out", "script -o /proc/self/fd/5 5>>out").assert_fails(0, &[]);
    assert_eq!(recording.output(), Some(format!("head\n{}", recording.text("script")).into()));
}

#[test]
fn a_replaced_output_keeps_its_acl() {
    const NAME: &str = "system.posix_acl_access";
    // Version 2, then tag, permissions and id: the owner, user 1234, nothing for the group, the mask, others.
    let entries = [(1_u16, 6_u16, !0_u32), (2, 4, 1234), (4, 0, !0), (16, 4, !0), (32, 0, !0)];
    let mut acl = 2_u32.to_le_bytes().to_vec();
    for (tag, allowed, id) in entries {
        acl.extend([&tag.to_le_bytes()[..], &allowed.to_le_bytes(), &id.to_le_bytes()].concat());
    }
    let recording = spread(3);
    let out = recording.home.path().join("out");
    fs::write(&out, OLDER).unwrap();
    if rustix::fs::setxattr(&out, NAME, &acl, rustix::fs::XattrFlags::empty()).is_err() {
        pmuon_testkit::skip!("this file system takes no ACL");
    }
    recording.text("report -o out");
    assert_eq!(recording.output(), Some(recording.text("report").into()));
    let mut kept = vec![0; acl.len()];
    rustix::fs::getxattr(&out, NAME, &mut kept[..]).unwrap();
    assert_eq!(kept, acl);
}

#[test]
fn the_output_may_be_no_part_of_a_directory() {
    let (whole, directory) = (spread(3), Recording::at("threads".as_ref()));
    let part = directory.path.join("data.0");
    fs::create_dir(&directory.path)
        .and_then(|()| fs::copy(&whole.path, directory.path.join("data")))
        .unwrap();
    fs::write(&part, []).unwrap();
    directory.pmuon("script -o threads/data.0").assert_fails(2, &["would overwrite the recording"]);
    assert_eq!(fs::read(part).unwrap(), b"");

    let beside = directory.path.join("data.txt");
    fs::write(&beside, OLDER).unwrap();
    directory.text("script -o threads/data.txt");
    assert_eq!(fs::read_to_string(beside).unwrap(), directory.text("script"));
}

/// Samples all over a copy of a small program, which is `program` beside the recording.
fn of_program(recording: &Recording) -> (PerfData, u64) {
    let program = recording.home.path().join("program");
    let size = fs::copy(arrays(), &program).unwrap();
    let mut made = PerfData::new(event());
    made.map(1 << 20, size, program.to_str().unwrap());
    sample_all_over(&mut made, size);
    (made, size)
}

fn sample_all_over(made: &mut PerfData, size: u64) {
    (0..SAMPLES)
        .for_each(|number| _ = made.sample((1 << 20) + size.min(16 << 10) * number / SAMPLES, 0, &[]));
    made.round().round();
}

#[test]
fn too_few_descriptors_give_the_whole_result_or_say_what_is_missing() {
    let recording = Recording::at("perf.data".as_ref());
    fs::write(&recording.path, of_program(&recording).0.file()).unwrap();
    let whole = recording.text("report --symfs /");
    assert!(!whole.contains("cannot read") && whole.lines().count() > 10, "{whole}");
    let outcomes =
        (5..10).map(|most| recording.pmuon_after(&format!("ulimit -n {most}"), "report --symfs /"));
    let are_whole = Vec::from_iter(outcomes.map(|Outcome { stdout, stderr, .. }| {
        assert!(
            stdout == whole || (stdout.clone() + &stderr).contains("Too many open files"),
            "{stdout}{stderr}"
        );
        stdout == whole
    }));
    assert_eq!((are_whole[0], are_whole[4]), (false, true));
}

#[test]
fn a_binary_that_is_truncated_meanwhile_gives_an_error() {
    let recording = Recording::at("perf.data".as_ref());
    let (mut made, size) = of_program(&recording);
    let mut command = recording.command(binary(), "script -i -");
    let mut script =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut input, mut lines) =
        (script.stdin.take().unwrap(), BufReader::new(script.stdout.take().unwrap()).lines());
    input.write_all(&made.pipe()).unwrap();
    assert!(String::from_iter(lines.by_ref().take(SAMPLES as usize).map(Result::unwrap)).contains("+0x"));

    File::create(recording.home.path().join("program")).unwrap();
    made.data.clear();
    sample_all_over(&mut made, size);
    let _ = input.write_all(&made.data);
    drop(input);
    lines.for_each(drop);
    let ending = script.wait_with_output().unwrap();
    assert_eq!(ending.status.code(), Some(1), "{ending:?}");
    assert!(String::from_utf8(ending.stderr).unwrap().contains("was truncated"));
}

#[test]
fn an_ordinary_user_is_told_what_is_closed_to_them() {
    let recording = spread(3);
    let as_user = |mode, more: &[&str]| {
        fs::set_permissions(&recording.path, PermissionsExt::from_mode(mode)).unwrap();
        ordinary_user_command(binary()).args(["report", "-i"]).arg(&recording.path).args(more).run()
    };
    let (whole, out) = (recording.text("report"), recording.home.path().join("out"));
    // The file may be written, but not replaced.
    fs::write(&out, OLDER)
        .and_then(|()| fs::set_permissions(&out, PermissionsExt::from_mode(0o666)))
        .unwrap();
    fs::set_permissions(&recording.home, PermissionsExt::from_mode(0o555)).unwrap();
    let outcomes = [0, 0o644].map(|mode| (as_user(mode, &["-o", out.to_str().unwrap()]), recording.output()));
    fs::set_permissions(&recording.home, PermissionsExt::from_mode(0o700)).unwrap();
    outcomes[0].0.assert_fails(1, &["cannot read", "Permission denied"]);
    assert_eq!(outcomes.map(|(_, output)| output.unwrap()), [OLDER, whole.as_bytes()]);
}
