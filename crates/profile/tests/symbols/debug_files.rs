//! Symbols that are not where the linker left them.

use std::fs;
use std::path::Path;

use pmuon_profile::symbols::{BuildId, Code, NoSymbols};

use crate::support::{EXPORTED, Fixture, STATIC, rooted_at};

const SPLIT: &str = "objcopy --only-keep-debug program program.debug; strip program";

fn after(compiler: &str, commands: &str) -> Option<Fixture> {
    Fixture::build(compiler).filter(|fixture| fixture.run(commands).is_some())
}

fn check(compiler: &str, commands: &str) {
    if let Some(fixture) = after(compiler, commands) {
        fixture.assert_frames(&mut fixture.open().unwrap());
    }
}

#[test]
fn a_debug_link_is_followed_only_to_the_same_build() {
    for compiler in ["cc", "cc -Wl,--build-id=none"] {
        let link = "objcopy --add-gnu-debuglink=program.debug program; mkdir .debug; mv program.debug .debug";
        let Some(fixture) = after(compiler, &format!("{SPLIT}; {link}")) else { return };
        fixture.assert_frames(&mut fixture.open().unwrap());

        let other = after(&format!("{compiler} -O0"), SPLIT).unwrap();
        fs::copy(other.path("program.debug"), fixture.path(".debug/program.debug")).unwrap();
        assert!(matches!(fixture.open(), Err(NoSymbols::Stripped)));
    }
}

#[test]
fn a_debug_file_is_found_by_build_id_under_another_root() {
    let Some(fixture) = after("cc", SPLIT) else { return };
    let id = BuildId(fixture.build_id()).to_string();
    let directory = format!("usr/lib/debug/.build-id/{}", &id[..2]);
    fixture.run(&format!("mkdir -p {directory}; mv program.debug {directory}/{}.debug", &id[2..])).unwrap();
    let code = Code::File { path: Path::new("/program"), build_id: &fixture.build_id() };
    fixture.assert_frames(&mut rooted_at(fixture.path("")).open(code).unwrap());
}

#[test]
fn compressed_sections_are_expanded() {
    for format in ["zlib", "zlib-gnu", "zstd"] {
        // Larger, since a section that would not shrink is left alone.
        check(
            "cc -include stdio.h -fno-eliminate-unused-debug-types",
            &format!("objcopy --compress-debug-sections={format} program"),
        );
    }
}

#[test]
fn split_dwarf_is_read_loose_and_packed() {
    check("cc -gsplit-dwarf", "true");
    check("cc -gsplit-dwarf -gdwarf-4", "dwp -e program; find . -name *.dwo -delete");
}

#[test]
fn a_later_unit_is_read_alone_or_with_those_that_it_refers_to() {
    for compiler in ["cc", "cc -flto"] {
        let Some(fixture) = Fixture::build("cc") else { return };
        fs::write(fixture.path("first.c"), "int first(int number) { return number + 1; }").unwrap();
        fixture.run(&format!("{compiler} -O1 -g -rdynamic first.c fixture.c -o two")).unwrap();
        let mut symbols = crate::support::open(&fixture.path("two"), &[]).unwrap();
        let offsets = Vec::from_iter(0..fixture.path("two").metadata().unwrap().len());
        let together = symbols.frames_of_all(&offsets);
        assert!(together.iter().flatten().any(|frame| &*frame.function == "inner"), "{compiler}");
        assert!(offsets.iter().map(|&offset| symbols.frames(offset)).eq(together), "{compiler}");
    }
}

#[test]
fn a_shared_supplement_is_read() {
    check("cc", "cp program twin; dwz -m common.debug program twin");
}

#[test]
fn a_stripped_binary_names_only_what_it_exports() {
    let Some(fixture) = after("cc -rdynamic", "strip program") else { return };
    assert_eq!([EXPORTED, STATIC].map(|mark| fixture.name_at(mark)), [Some("exported".into()), None]);
}

#[test]
fn mini_debug_info_adds_to_the_exported_names() {
    let commands = "objcopy --only-keep-debug program mini; objcopy -S -K unexported mini; xz mini; \
                    strip program; objcopy --add-section .gnu_debugdata=mini.xz program";
    let Some(fixture) = after("cc -rdynamic", commands) else { return };
    assert_eq!([EXPORTED, STATIC].map(|mark| fixture.name_at(mark).unwrap()), ["exported", "unexported"]);
}
