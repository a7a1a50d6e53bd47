//! Files that must give no names, and say why.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use pmuon_profile::symbols::{BuildId, Code, NoSymbols, Origin, Symbolizer};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use rustix::fs::{CWD, Mode, mkfifoat};

use crate::support::{EXPORTED, Fixture, INLINED, open};

#[test]
fn a_rebuilt_binary_gives_both_build_ids() {
    let (Some(old), Some(new)) = (Fixture::build("cc"), Fixture::build("cc -O0")) else { return };
    let why = open(&new.path("program"), &old.build_id()).unwrap_err().to_string();
    let ids = (BuildId(old.build_id()), BuildId(new.build_id()));
    assert_eq!(why, format!("it has changed: its build id was {}, and is now {}", ids.0, ids.1));
}

#[test]
fn a_short_build_id_matches_its_padded_form() {
    let Some(fixture) = Fixture::build("cc -Wl,--build-id=0x0102030405060708") else { return };
    let mut padded = fixture.build_id();
    padded.resize(20, 0);
    assert!(open(&fixture.path("program"), &padded).is_ok());
    assert!(open(&fixture.path("program"), &padded[..7]).is_err());
}

#[test]
fn only_a_build_id_vouches_for_a_newer_or_replaced_file() {
    let Some(fixture) = Fixture::build("cc") else { return };
    let recorded_at = Some(SystemTime::now() - Duration::from_secs(3600));
    let symbolizer = Symbolizer::new(Origin { recorded_at, ..Origin::default() });
    let open = |name, build_id| symbolizer.open(Code::File { path: &fixture.path(name), build_id });
    let build_id = fixture.build_id();
    assert!(open("program", &build_id).is_ok() && open("program (deleted)", &build_id).is_ok());
    assert!(matches!(open("program", &[]), Err(NoSymbols::Modified)));
    assert!(matches!(open("program (deleted)", &[]), Err(NoSymbols::Unreadable { .. })));
}

#[test]
fn what_is_no_binary_is_refused_without_waiting() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name| directory.path().join(name);
    mkfifoat(CWD, path("fifo"), Mode::RWXU).unwrap();
    fs::write(path("empty"), "").unwrap();
    fs::write(path("script"), "#!/bin/sh\necho this is long enough for a header\n").unwrap();
    fs::File::create(path("sparse")).unwrap().set_len(1 << 32).unwrap();
    for (path, cause) in [
        (&*path("fifo"), "not a regular file"),
        (Path::new("/dev/zero"), "not a regular file"),
        (Path::new("/proc/self/status"), "not a regular file"),
        (&path("sparse"), "over 256 MB of holes"),
        (directory.path(), "not a regular file"),
        (&path("missing"), "No such file"),
        (&path("empty"), "not a valid ELF file"),
        (&path("script"), "not a valid ELF file"),
    ] {
        let why = open(path, &[]).unwrap_err().to_string();
        assert!(why.contains(cause), "{path:?}: {why}");
    }
}

#[test]
fn a_section_that_expands_too_far_is_left_out() {
    let Some(fixture) = Fixture::build("cc") else { return };
    if fixture.run("objcopy --dump-section .debug_str=strings program").is_none() {
        return;
    }
    for (size, has_inlines) in [(1 << 20, true), (48 << 20, false)] {
        fs::File::options().write(true).open(fixture.path("strings")).unwrap().set_len(size).unwrap();
        let pad = "objcopy --update-section .debug_str=strings program padded";
        fixture.run(&format!("{pad}; objcopy --compress-debug-sections=zlib padded")).unwrap();
        let frames = open(&fixture.path("padded"), &[]).unwrap().frames(fixture.offset(INLINED));
        assert_eq!(frames.iter().any(|frame| &*frame.function == "inner"), has_inlines);
        assert_eq!(&*frames.last().unwrap().function, "unexported");
    }
}

#[test]
fn damage_never_panics() {
    let Some(fixture) = Fixture::build("cc -Wl,-z,noseparate-code,-z,norelro") else { return };
    let size = fixture.bytes().len();
    let damage = (
        prop::collection::vec((0..size, 1..9usize, prop_oneof![Just(0), Just(0xff), any::<u8>()]), 1..8),
        0..size * 8,
    );
    let config = Config { failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let named = std::cell::Cell::new(0);
    let outcome = runner.run(&damage, |(changes, length)| {
        let mut bytes = fixture.bytes().to_vec();
        changes.into_iter().for_each(|(at, count, byte)| bytes[at..size.min(at + count)].fill(byte));
        bytes.truncate(length);
        fs::write(fixture.path("damaged"), bytes).unwrap();
        if let Ok(mut symbols) = open(&fixture.path("damaged"), &[]) {
            let offsets = (0..fixture.offset(EXPORTED)).step_by(16).chain([fixture.offset(INLINED)]);
            named.set(named.get() + offsets.map(|offset| symbols.frames(offset).len()).sum::<usize>());
        }
        Ok(())
    });
    outcome.unwrap();
    assert!(named.get() > 0, "no damaged file was read far enough");
}
