//! One page that holds its data, its style and its scripts.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use super::functions::{Function, Role, distinct_id, hues, process_names};
use super::text::{Markup, heading, printable, without_generics, write_inert_json};
use super::tree::Tree;
use crate::Profile;

const PAGE: &str = include_str!("assets/page.html");
const STYLE: &str = include_str!("assets/page.css");
const SCRIPTS: [&str; 5] = [
    include_str!("assets/labels.js"),
    include_str!("assets/model.js"),
    include_str!("assets/graph.js"),
    include_str!("assets/table.js"),
    include_str!("assets/page.js"),
];

pub(super) fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    // Text alternates with the names of what goes between.
    for part in PAGE.split("@@") {
        match part {
            "title" => write!(out, "{}", Markup(heading(&profile.title)))?,
            "style" => out.write_all(STYLE.as_bytes())?,
            "data" => write_inert_json(out, &Data::new(profile))?,
            "scripts" => SCRIPTS.iter().try_for_each(|script| out.write_all(script.as_bytes()))?,
            text => out.write_all(text.as_bytes())?,
        }
    }
    Ok(())
}

/// What `model.js` reads. Long tables are stored by column.
#[derive(Serialize)]
struct Data<'a> {
    #[serde(flatten)]
    small: Value,
    /// The name, a shorter one or nothing, the module and the role.
    labels: Vec<(Cow<'a, str>, String, Option<u32>, Role)>,
    nodes: Nodes,
    tallies: Tallies,
}

/// In depth-first order.
#[derive(Serialize)]
struct Nodes {
    label: Vec<u32>,
    /// How many levels lie between the previous node and this one's parent: mostly 0.
    climb: Vec<u32>,
}

#[derive(Serialize)]
struct Tallies {
    node: Vec<u32>,
    event: Vec<u32>,
    thread: Vec<u32>,
    samples: Vec<u64>,
    weight: Vec<u64>,
}

impl<'a> Data<'a> {
    fn new(profile: &'a Profile) -> Self {
        // Threads share towers, but different programs do not.
        let processes = process_names(&profile.threads);
        let mut sampled = profile.tallies.iter().map(|tally| processes[tally.thread as usize]);
        let has_several = sampled.next().is_some_and(|first| sampled.any(|name| name != first));
        let root = |thread: usize, _| has_several.then(|| Function::task(processes[thread]));
        let tree = Tree::new(profile, profile.tallies.iter(), |frame| Function::of(frame, profile), root);

        let labels = tree.labels.into_iter().map(|Function { mut name, module, role }| {
            if let Cow::Owned(shown) = printable(&name) {
                name = shown.into();
            }
            let short = if let Cow::Owned(short) = without_generics(&name) { short } else { String::new() };
            (name, short, module, role)
        });
        let mut next_depth = 0;
        let climb =
            tree.nodes.iter().map(|node| std::mem::replace(&mut next_depth, node.depth + 1) - node.depth);
        let tallies = || tree.tallies.iter().map(|(_, tally)| tally);
        Self {
            small: small_tables(profile, &processes),
            labels: labels.collect(),
            nodes: Nodes {
                climb: climb.collect(),
                label: tree.nodes.iter().map(|node| node.label).collect(),
            },
            tallies: Tallies {
                node: tree.tallies.iter().map(|&(node, _)| node).collect(),
                event: tallies().map(|tally| tally.event).collect(),
                thread: tallies().map(|tally| tally.thread).collect(),
                samples: tallies().map(|tally| tally.samples).collect(),
                weight: tallies().map(|tally| tally.weight).collect(),
            },
        }
    }
}

fn small_tables(profile: &Profile, processes: &[&str]) -> Value {
    let events =
        profile.events.iter().map(|event| json!({"name": printable(&event.name), "isTime": event.is_time}));
    let threads = profile.threads.iter().zip(processes).map(|(thread, process)| {
        json!({"name": printable(&thread.name), "process": printable(process), "pid": distinct_id(thread.pid, thread), "tid": distinct_id(thread.tid, thread)})
    });
    let modules = profile.modules.iter().zip(hues(profile));
    let modules = modules.map(|(module, hue)| json!({"name": printable(module.name()), "path": printable(&module.path), "hue": hue}));
    json!({
        "durationNs": profile.duration_ns,
        "notes": Vec::from_iter(profile.notes.iter().map(|note| printable(note))),
        "events": Vec::from_iter(events),
        "threads": Vec::from_iter(threads),
        "modules": Vec::from_iter(modules),
    })
}
