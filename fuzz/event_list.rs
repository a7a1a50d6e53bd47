//! No name or list panics any interface, and the canonical name of each event means the same event.
#![no_main]

use std::sync::LazyLock;

use pmuon_events::libpfm::{Layer, Library, Settings, level};
use pmuon_events::perfmon::{self, EventMap, Itanium, Request};
use pmuon_events::{CpuId, CpuSet, Machine, Model, metric, written_events};

mod events;

const MODELS: [&str; 5] = ["skylakex", "alderlake", "amdzen4", "neoverse-n1", "power10"];

static MACHINES: LazyLock<[Machine; 5]> = LazyLock::new(|| MODELS.map(|name| Machine::model(name).unwrap()));

// The first character picks the reader: `0` to `4` are event lists on each model, and then come the rest.
libfuzzer_sys::fuzz_target!(|input: &str| {
    let mut characters = input.chars();
    let (choice, text) = (characters.next().and_then(|first| first.to_digit(10)), characters.as_str());
    match choice.map(|choice| choice as usize) {
        Some(model @ 0..5) => event_list(text, model),
        Some(5) => libpfm_name(text),
        Some(6) => perfmon_name(text),
        Some(7) => cpu_list(text),
        Some(8) => _ = metric::select(text, &MACHINES[1]).map(|chosen| metric::inputs(&chosen, &MACHINES[1])),
        Some(9) => _ = (CpuId::parse(text), Model::named(text)),
        _ => {}
    }
});

fn event_list(text: &str, model: usize) {
    events::check(text, MODELS[model], &MACHINES[model]);
    _ = written_events(text);
    let model = MACHINES[model].core_types().unwrap()[0].model.as_ref().unwrap();
    _ = model.encode(text).map(|native| native.to_string());
}

fn libpfm_name(text: &str) {
    thread_local! {
        static LIBRARY: Library = Library::new(
            Machine::from_root("/nonexistent"),
            &Settings { forced_pmu: Some("skx"), encode_inactive: true, ..Settings::default() },
        );
    }
    LIBRARY.with(|library| {
        _ = (library.find(text), library.has_libpfm_name(text));
        for layer in [Layer::Raw, Layer::Perf, Layer::PerfExtended] {
            _ = library.encode(
                text,
                layer,
                level::USER,
                || false,
                |encoded| {
                    assert!(library.event(encoded.index()).is_some() && !encoded.codes().is_empty());
                    encoded.write_qualified(&mut Vec::new());
                    (encoded.attr_type(), encoded.config())
                },
            );
        }
    });
}

fn perfmon_name(text: &str) {
    static PMUS: LazyLock<[perfmon::Pmu; 2]> = LazyLock::new(|| {
        [perfmon::Pmu::of_itanium(Itanium::Two), perfmon::Pmu::of_machine(MACHINES[0].clone())]
    });
    let map = EventMap::parse(text, &MACHINES[0]).unwrap_or_default();
    for pmu in &*PMUS {
        _ = (pmu.find(text), pmu.native_code(text).map(|code| pmu.native_name(code)));
        let events: Vec<_> = text.split(',').flat_map(|name| pmu.find_full(name)).collect();
        events.iter().for_each(|selection| _ = (pmu.full_name(selection), pmu.describe(selection)));
        let request = Request { events, default_levels: level::USER, ..Default::default() };
        _ = pmu.dispatch(&request).map(|dispatched| pmu.decode(&dispatched.pmcs, &map));
    }
}

fn cpu_list(text: &str) {
    match text.parse::<CpuSet>() {
        Ok(cpus) => assert_eq!(cpus.to_string().parse(), Ok(cpus)),
        Err(error) => assert!(!error.to_string().contains(char::is_control)),
    }
}
