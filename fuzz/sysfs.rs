//! No content of a saved machine's files panics, and its events keep their meaning.
#![no_main]

use pmuon_events::libpfm::{Library, PMU_IDS, Settings};
use pmuon_events::{Machine, metric};

mod events;

const PMU: &str = "sys/bus/event_source/devices";
const FILES: [(&str, &str); 18] = [
    (PMU, "uncore_box_0/format/event"),
    (PMU, "uncore_box_0/format/umask"),
    (PMU, "uncore_box_0/format/flag"),
    (PMU, "uncore_box_0/events/named"),
    (PMU, "uncore_box_0/events/named.scale"),
    (PMU, "uncore_box_0/events/named.unit"),
    (PMU, "uncore_box_0/type"),
    (PMU, "uncore_box_0/cpumask"),
    (PMU, "cpu/type"),
    (PMU, "cpu/cpus"),
    (PMU, "cpu/format/event"),
    (PMU, "cpu/events/slots"),
    ("", "cpu-id"),
    ("proc", "cpuinfo"),
    ("proc", "mounts"),
    ("sys/devices/system/cpu", "online"),
    ("sys/kernel/tracing/events", "sched/switch/id"),
    ("catalogs", "added.txt"),
];
const LISTS: [&str; 6] = [
    "named",
    "box/named,flag/",
    "{box/event=0x1ff,umask=3/,box/r1/,cycles}",
    "slots,r3c",
    "sched:*",
    "E0,E1:c=1",
];

// `;` parts the files, `|` the lines of one, and an empty one is left out.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let root = tempfile::tempdir().unwrap();
    for ((dir, file), content) in FILES.iter().zip(input.split(|&byte| byte == b';')) {
        let lines: Vec<u8> = content.iter().map(|&byte| if byte == b'|' { b'\n' } else { byte }).collect();
        if !lines.is_empty() {
            events::write(&root.path().join(dir).join(file), lines);
        }
    }
    let Ok(machine) = Machine::saved(root.path()) else { return };
    LISTS.iter().for_each(|list| events::check(list, "saved", &machine));
    _ = (machine.online_cpus(), machine.cgroup_root(), metric::select("ipc,M0", &machine));
    if root.path().join("catalogs").exists() {
        let library = Library::new(machine, &Settings::default());
        let present = (0..PMU_IDS).filter_map(|id| library.pmu(id)).filter(|pmu| pmu.is_present());
        present
            .for_each(|pmu| _ = pmu.first_event().and_then(|index| library.event(index)).map(|it| it.code()));
        _ = library.find("E0");
    }
});
