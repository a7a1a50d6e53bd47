//! Someone else's recording, whose paths and names may be anything.

use std::fs::{self, File};
use std::os::unix::fs::symlink;

use pmuon_testkit::{MadeUpEvent, PerfData, has_tools};
use rustix::fs::{CWD, Mode, mkfifoat};

use super::{FORMS, Recording};
use crate::support::{Run, binary};

const BUILD: &str = "
printf 'int main(void) { return 0; }' | cc -g -x c -Wl,--build-id=0xaabbccdd -o plain -
printf 'fifo\\0\\0\\0\\0crc.' >link; printf '/device\\0an id' >alternative
objcopy --add-section .gnu_debuglink=link --add-section .gnu_debugaltlink=alternative plain program
mkdir -p folder results tmp usr/lib/debug/.build-id/aa";

#[test]
fn nothing_is_run_or_written_and_only_regular_files_are_opened() {
    if !has_tools(&["strace", "cc", "objcopy"]) {
        return;
    }
    let recording = Recording::at("perf.data".as_ref());
    let path = |name: &str| recording.home.path().join(name);
    assert_eq!(recording.command("sh", "-ec").arg(BUILD).run().status, Some(0));
    let fifos = ["fifo", "program.dwp", "tmp/perf-7.map", "usr/lib/debug/.build-id/aa/bbccdd.debug"];
    fifos.iter().for_each(|name| mkfifoat(CWD, path(name), Mode::RWXU).unwrap());
    symlink("/dev/zero", path("device"))
        .and_then(|()| symlink("/proc/self/status", path("control")))
        .unwrap();
    File::create(path("sparse")).unwrap().set_len(1 << 40).unwrap();

    let mut made = PerfData::new(MadeUpEvent { name: "cycles", period: 1, ..MadeUpEvent::default() });
    let mapped = ["/program", "/fifo", "/device", "/control", "/folder", "/sparse", "//anon"];
    for (name, start) in mapped.into_iter().zip((1 << 20..).step_by(1 << 20)) {
        made.map(start, 1 << 20, name).sample(start + 0x1040, 0, &[]);
    }
    fs::write(&recording.path, made.file()).unwrap();

    for words in FORMS.map(|words| if words == "script" { "script -F +srcline" } else { words }) {
        let mut strace =
            recording.command("strace", "-f -ff -y -e trace=%file,%process,%network -o folder/calls");
        let outcome = strace
            .arg(binary())
            .args(words.split(' '))
            .args(["--inline", "--symfs", ".", "-o", "results/out"])
            .run();
        assert_eq!(outcome.status, Some(0), "{outcome:?}");
        let logs = fs::read_dir(path("folder")).unwrap().map(|log| log.unwrap().path());
        let log =
            String::from_iter(logs.map(|log| (fs::read_to_string(&log).unwrap(), fs::remove_file(log)).0));
        let calls = || log.lines().filter_map(|line| line.split_once('('));
        assert_eq!(calls().filter(|(call, _)| call.starts_with("exec")).count(), 1, "{log}");
        for (call, rest) in calls() {
            let is_output = rest.contains("results");
            let is_harmless = match call {
                "open" | "openat" if rest.contains("O_PATH") || is_output => true,
                "open" | "openat" => {
                    let opened = rest.rsplit_once(" = ").unwrap().1;
                    let is_special =
                        fifos.iter().chain(&["/dev/", "/status", "folder"]).any(|name| opened.contains(name));
                    rest.contains("O_RDONLY") && !rest.contains("O_CREAT") && !is_special
                }
                "clone" | "clone3" => rest.contains("CLONE_THREAD"),
                "execve" | "exit" | "exit_group" | "getcwd" => true,
                _ => is_output || ["stat", "access", "readlink"].iter().any(|word| call.contains(word)),
            };
            assert!(is_harmless, "{words}: {call}({rest}");
        }
        // Each was at least looked at.
        for name in fifos.iter().chain(&["device", "control"]) {
            assert!(log.contains(&format!("/{name}\", O_RDONLY")), "{words}: {name}: {log}");
        }
    }
}

#[test]
fn names_stay_text_in_every_form() {
    const NAME: &str = "\x1b]0;x\x07\u{9b}2J\n;<script><!--]]>&\"' 12";
    let mut made =
        PerfData::new(MadeUpEvent { name: NAME, period: 1, fields: MadeUpEvent::ADDR, ..Default::default() });
    made.name(NAME).map(0x1000, 0x1000, &format!("/no/{NAME}")).map(0x2000, 0x1000, "//anon");
    let recording = Recording::of_bytes(&made.sample(0x1000, 0x1000, &[]).sample(0x2000, 0x1000, &[]).file());
    fs::create_dir(recording.home.path().join("tmp")).unwrap();
    fs::write(recording.home.path().join("tmp/perf-7.map"), format!("2000 10 {}\n", NAME.replace('\n', "")))
        .unwrap();
    let more = [
        "report -g --sort thread,dso,sym",
        "report --mem",
        "report --mem --json",
        "script --header --show-mmap-events",
    ];
    for words in FORMS.into_iter().filter(|words| !words.contains("pprof")).chain(more) {
        let outcome = recording.pmuon(&format!("{words} --symfs ."));
        let all = outcome.stdout.clone() + &outcome.stderr;
        assert!(outcome.status == Some(0) && all.contains("2J"), "{words}: {outcome:?}");
        assert!(
            !all.contains(|c: char| c.is_control() && !"\n\t".contains(c)) && !all.contains("2J\n"),
            "{words}: {all:?}"
        );
        match words.rsplit(' ').next().unwrap() {
            "svg" | "html" => assert!(!outcome.stdout.contains("<!--]]>"), "{words}"),
            "folded" => {
                assert!(outcome.stdout.lines().map(|line| line.split(';').count()).eq([2, 2]), "{outcome:?}")
            }
            "json" | "--json" | "firefox" => {
                let document: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap();
                assert!(document.to_string().contains(&serde_json::to_string(NAME).unwrap()), "{words}");
            }
            _ => {}
        }
    }
}
