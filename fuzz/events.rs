//! What has to hold of any event list, on any machine.
#![allow(dead_code)]

use std::fs;
use std::path::Path;

use pmuon_events::assign::{assign, passes};
use pmuon_events::{Event, Machine, describe, import, metric, plan, resolve};

/// All that reaches `perf_event_attr`.
fn meaning(event: &Event) -> impl PartialEq + std::fmt::Debug {
    let encodings = event.encodings.iter().map(|encoding| {
        let pmu = encoding.pmu.as_ref().map(|pmu| pmu.name());
        (pmu, encoding.attr_type, encoding.config, encoding.breakpoint_access)
    });
    (encodings.collect::<Vec<_>>(), event.modifiers)
}

pub fn check(text: &str, model: &str, machine: &Machine) {
    let list = match resolve(text, machine) {
        Ok(list) => list,
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    for group in plan(&list, machine) {
        assert!(!group.members.is_empty(), "{model}: {text:?} plans an empty group");
        _ = assign(&list, &group.members, machine);
    }
    assert_eq!(passes(&list, machine).concat().len(), list.events.len(), "{model}: {text:?}");
    for event in &list.events {
        describe::event(event, machine);
        let name = event.canonical_name();
        let again = resolve(&name, machine)
            .unwrap_or_else(|error| panic!("{model}: {text:?} prints as {name:?}, which fails: {error}"));
        let meanings: Vec<_> = again.events.iter().map(meaning).collect();
        assert_eq!(meanings, [meaning(event)], "{model}: {text:?} prints as {name:?}");
    }
}

pub fn write(path: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

/// If a vendor's file imports, then it loads, and its events `E0` and `E1` and metrics `M0` to `M2` can be used.
pub fn check_added(json: &[u8], mapfile: Option<&[u8]>) {
    let root = tempfile::tempdir().unwrap();
    write(&root.path().join("fuzzed/core.json"), json);
    mapfile.iter().for_each(|lines| write(&root.path().join("mapfile.csv"), lines));
    let Ok(models) = import(&root.path().join("fuzzed")) else { return };
    let catalogs = root.path().join("catalogs");
    models[0].save(&catalogs, "").unwrap();
    let machine = Machine::from_root(root.path()).with_catalogs(catalogs);
    let machine = machine.with_model(models[0].name()).and_then(Machine::with_model_pmus).unwrap();
    for list in ["E0", "{E0,E1}:u"] {
        check(list, "fuzzed", &machine);
    }
    for metric in ["M0", "M1", "M2"].iter().flat_map(|name| metric::select(name, &machine)).flatten() {
        let value = metric.evaluate(&vec![Some(3.0); metric.inputs.len()], 1.0);
        assert!(value.is_none_or(f64::is_finite), "{} is {value:?}", metric.name);
        metric.inputs.iter().for_each(|input| _ = resolve(input, &machine).unwrap());
    }
}
