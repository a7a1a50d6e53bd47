//! A saved machine's files, which may be anyone's.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::process::Command;

use pmuon_events::ErrorKind::{BadCatalog, BadMachine};
use pmuon_events::{Machine, resolve};

use crate::fake::{Fake, PMU_DIR, TRACEFS};

#[test]
fn what_is_not_a_small_plain_file_is_named_and_never_read() {
    for file in ["type", "cpumask", "format/event", "events/energy-pkg", "events/energy-pkg.scale"] {
        let fake = Fake::server();
        let path = fake.path(&format!("{PMU_DIR}/power/{file}"));
        let assert_refused = |cause: &str| {
            let message = format!("cannot read {}: {cause}", path.display());
            fake.assert_refused("power/energy-pkg/", BadMachine, &message);
            fs::remove_file(&path).unwrap();
        };
        File::create(&path).unwrap().set_len(1 << 40).unwrap();
        assert_refused("it is larger than 1 MiB");
        symlink("/dev/zero", &path).unwrap();
        assert_refused("it is not a plain file");
        assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
        assert_refused("it is not a plain file");
    }
}

#[test]
fn a_pipe_in_place_of_any_other_file_hangs_nothing() {
    let fake = Fake::server().with_tracefs(TRACEFS);
    let tracepoint = format!("{TRACEFS}/events/sched/sched_switch/id");
    let others = ["proc/cpuinfo", "proc/mounts", "cpu-id", "sys/devices/system/cpu/online", "catalogs/a.txt"];
    for file in others.into_iter().chain(["pmuon-machine", &tracepoint]) {
        fs::remove_file(fake.write(file, "").path(file)).unwrap();
        assert!(Command::new("mkfifo").arg(fake.path(file)).status().unwrap().success());
    }
    let machine = fake.machine();
    assert!(machine.core_types().unwrap()[0].id.is_none() && machine.online_cpus().is_err());
    assert_eq!((machine.cgroup_root(), machine.virtualization()), (None, None));
    assert_eq!(fake.names("sched:*").len(), 3);
    assert!(fake.error("unknown").to_string().starts_with("unknown event"));
    assert!(Machine::saved(fake.path("")).unwrap_err().to_string().ends_with("it is not a plain file"));
}

#[test]
fn a_damaged_unit_fails_the_sum_and_is_not_left_out_of_it() {
    for (file, content) in [("type", "x"), ("cpumask", "0-4294967295"), ("events/cas_count_read.scale", "-1")]
    {
        let (fake, path) = (Fake::server(), format!("{PMU_DIR}/uncore_imc_1/{file}"));
        let message = format!("cannot understand {}", fake.write(&path, content).path(&path).display());
        for text in ["imc/cas_count_read/", "cas_count_read"] {
            fake.assert_refused(text, BadMachine, &message);
        }
        assert_eq!(fake.codes("imc_2/cas_count_read/,energy-pkg"), [(22, 0x304), (11, 2)]);
    }
}

#[test]
fn a_message_shows_control_characters_and_does_not_pass_them_on() {
    let fake = Fake::server();
    let message = fake.write(&format!("{PMU_DIR}/msr/events/tsc"), "\u{1b}[2J").error("msr/tsc/").to_string();
    assert!(message.ends_with(r"it holds: \u{1b}[2J"), "{message:?}");
}

#[test]
fn an_added_catalog_holds_only_what_the_importer_writes() {
    for (rest, cause) in [
        (" names=libpfm\n@table cpu\nE alias means=F\nF alias means=E", "only built-in tables"),
        ("\n@table cpu\nE\n M group=99", "only built-in tables"),
        ("\n@table cpu\nE event=1 scale=nan", "not a positive number"),
        ("\n@table cpu\nE event=1\n@model other", "one model"),
        (&"\n@table cpu".repeat(257), "more than 256 tables"),
    ] {
        let fake = Fake::server();
        fake.write("cpu-id", "GenuineIntel-21-1-0");
        let error = fake
            .write("catalogs/m.txt", &format!("@format 1\n@model m cpu=GenuineIntel-21{rest}"))
            .error("E");
        assert!(error.kind() == BadCatalog && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_save_that_was_cut_short_is_refused_and_can_be_made_again() {
    let (original, copy, outside) =
        (Fake::server().with_tracefs(TRACEFS), Fake::without_core(), Fake::empty());
    outside.write("kernel/osrelease", "mine");
    symlink(outside.path(""), copy.path("proc")).unwrap();
    File::create(copy.path("pmuon-machine")).unwrap();
    let error = Machine::saved(copy.path("")).unwrap_err().to_string();
    assert!(error.ends_with("was not saved to the end; save it again"), "{error}");
    original.write("proc/sys/kernel/osrelease", "7.3").machine().save(&copy.path("")).unwrap();
    let list = resolve("cas_count_read", &Machine::saved(copy.path("")).unwrap()).unwrap();
    assert_eq!(list.events[0].encodings.len(), 4);
    assert_eq!(fs::read_dir(outside.path("")).unwrap().count(), 1);
    assert!(original.machine().save(&copy.path("")).unwrap_err().to_string().ends_with("not empty"));
}

#[test]
fn a_pasted_dash_or_quote_is_pointed_out() {
    let (fake, machine) = (Fake::empty(), Fake::empty().machine());
    for (message, code) in [
        (fake.error("page\u{2011}faults").to_string(), "U+2011"),
        (fake.error("cs/name=\u{2018}a\u{2019}/").to_string(), "U+2018"),
        (fake.error("cs\u{200b}").to_string(), "U+200B"),
        (pmuon_events::metric::select("\u{201c}ipc\u{201d}", &machine).unwrap_err().to_string(), "U+201C"),
        (Machine::model("neoverse\u{2013}n1").unwrap_err().to_string(), "U+2013"),
        ("0\u{2013}3".parse::<pmuon_events::CpuSet>().unwrap_err().to_string(), "U+2013"),
    ] {
        assert!(message.contains(&format!("{code}, which is not ASCII")), "{message}");
    }
}
