//! The Firefox Profiler's processed format, with a track for each thread and event.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Write};

use foldhash::HashMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::functions::{Function, Role, distinct_id, process_names};
use super::text::write_inert_json;
use crate::Profile;
use crate::interner::Interner;
use crate::profile::{Module, Moment};
use crate::symbols::BuildId;

/// The profiler upgrades files from any earlier version.
const FORMAT_VERSION: u32 = 55;

/// Names and colours, in the order of [`category`].
const CATEGORIES: [(&str, &str); 4] =
    [("Other", "grey"), ("User", "yellow"), ("Kernel", "orange"), ("Cut off", "red")];

fn category(function: &Function<'_>, profile: &Profile) -> u8 {
    match function.module {
        _ if function.role == Role::CutOff => 3,
        Some(module) => 1 + u8::from(profile.modules[module as usize].is_kernel),
        None => 0,
    }
}

pub(super) fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    // Without times, each sum stands as one heavy sample.
    let untimed = profile.tallies.iter().filter(|_| profile.timeline.is_empty()).zip(0..);
    let untimed = Vec::from_iter(untimed.map(|(tally, index)| {
        let weight = if profile.events[tally.event as usize].is_time { tally.samples } else { tally.weight };
        Moment {
            time_ns: index * 1_000_000,
            event: tally.event,
            thread: tally.thread,
            stack: tally.stack,
            weight,
        }
    }));
    let mut tracks = BTreeMap::<_, Vec<_>>::new();
    for moment in profile.timeline.iter().chain(&untimed) {
        tracks.entry((moment.event, moment.thread)).or_default().push(moment);
    }
    tracks.values_mut().for_each(|moments| moments.sort_by_key(|moment| moment.time_ns));
    let start = tracks.values().map(|moments| moments[0].time_ns).min().unwrap_or(0);

    let libraries = Vec::from_iter(profile.modules.iter().map(library));
    out.write_all(br#"{"meta":"#)?;
    write_inert_json(out, &meta(profile, tracks.values()))?;
    out.write_all(br#","libs":"#)?;
    write_inert_json(out, &libraries)?;
    out.write_all(br#","pages":[],"counters":[],"threads":["#)?;
    let process_names = process_names(&profile.threads);
    let mut uses_of_tid = HashMap::<_, u32>::default();
    for (index, (&(event, thread), moments)) in tracks.iter().enumerate() {
        let (process_name, event) = (process_names[thread as usize], &profile.events[event as usize]);
        let thread = &profile.threads[thread as usize];
        // Tracks need distinct ids, and a process can have only one main track.
        let uses = *uses_of_tid.entry((thread.rank, thread.tid)).and_modify(|uses| *uses += 1).or_default();
        let rank = thread.rank.map(|rank| format!(" of rank {rank}")).unwrap_or_default();
        let header = json!({
            "name": if profile.events.len() > 1 { format!("{} ({})", thread.name, event.name) } else { thread.name.clone() },
            "processName": process_name,
            "pid": format!("{}{rank}", thread.pid),
            "tid": if uses == 0 { distinct_id(thread.tid, thread) } else { json!(format!("{}.{uses}{rank}", thread.tid)) },
            "isMainThread": thread.pid == thread.tid && uses == 0 && profile.events.len() == 1,
            "processType": "default",
            "processStartupTime": 0,
            "processShutdownTime": null,
            "registerTime": milliseconds(moments[0].time_ns - start),
            "unregisterTime": null,
            "pausedRanges": [],
            "markers": {"length": 0, "category": [], "data": [], "endTime": [], "name": [], "phase": [], "startTime": []},
            "nativeSymbols": {"length": 0, "address": [], "functionSize": [], "libIndex": [], "name": []},
        });
        let mut tables = Tables::new(profile);
        let samples = Samples {
            length: moments.len(),
            stack: moments.iter().map(|moment| tables.stack(moment.stack)).collect(),
            time: moments.iter().map(|moment| milliseconds(moment.time_ns - start)).collect(),
            weight: (!event.is_time || !untimed.is_empty())
                .then(|| moments.iter().map(|moment| moment.weight).collect()),
            weight_type: "samples",
            cpu_delta: (event.is_time && untimed.is_empty())
                .then(|| moments.iter().map(|moment| moment.weight as f64 / 1e3).collect()),
        };
        out.write_all(if index == 0 { b"" } else { b"," })?;
        write_inert_json(out, &tables.into_track(header, samples))?;
    }
    out.write_all(b"]}\n")
}

fn milliseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e6
}

fn meta<'a>(profile: &Profile, tracks: impl Iterator<Item = &'a Vec<&'a Moment>>) -> Value {
    let mut gaps = Vec::from_iter(
        tracks.flat_map(|moments| moments.windows(2)).map(|pair| pair[1].time_ns - pair[0].time_ns),
    );
    let middle = gaps.len() / 2;
    let usual_gap = if gaps.is_empty() { 1_000_000 } else { *gaps.select_nth_unstable(middle).1 };
    let notes = Vec::from_iter(
        profile.notes.iter().map(|note| json!({"label": "Note", "format": "string", "value": note})),
    );
    json!({
        "product": profile.title,
        "importedFrom": "pmuon",
        "interval": milliseconds(usual_gap.max(1000)),
        "startTime": 0,
        "processType": 0,
        "version": 24,
        "preprocessedProfileVersion": FORMAT_VERSION,
        "symbolicated": true,
        "symbolicationNotSupported": true,
        "usesOnlyOneStackType": true,
        "sourceCodeIsNotOnSearchfox": true,
        "keepProfileThreadOrder": true,
        "markerSchema": [],
        "sampleUnits": {"time": "ms", "eventDelay": "ms", "threadCPUDelta": "µs"},
        "categories": CATEGORIES.map(|(name, color)| json!({"name": name, "color": color, "subcategories": ["Other"]})),
        "extra": Vec::from_iter((!notes.is_empty()).then(|| json!({"label": "Recording", "entries": notes}))),
    })
}

fn library(module: &Module) -> Value {
    json!({
        "name": module.name(),
        "path": module.path,
        "debugName": module.name(),
        "debugPath": module.path,
        "breakpadId": "",
        "codeId": (!module.build_id.is_empty()).then(|| BuildId(module.build_id.clone()).to_string()),
        "arch": null,
    })
}

/// The long columns are typed, since a [`Value`] takes 32 bytes for each number.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Track<'a> {
    #[serde(flatten)]
    rest: Value,
    samples: Samples,
    stack_table: Stacks,
    string_array: Vec<Cow<'a, str>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Samples {
    length: usize,
    stack: Vec<u32>,
    time: Vec<f64>,
    weight: Option<Vec<u64>>,
    weight_type: &'static str,
    #[serde(rename = "threadCPUDelta", skip_serializing_if = "Option::is_none")]
    cpu_delta: Option<Vec<f64>>,
}

#[derive(Serialize)]
struct Stacks {
    length: usize,
    prefix: Vec<Option<u32>>,
    frame: Vec<u32>,
}

/// What one track uses of the profile's tables.
struct Tables<'a> {
    profile: &'a Profile,
    strings: Interner<Cow<'a, str>>,
    resources: Interner<u32>,
    /// Name, resource and file.
    functions: Interner<(u32, Option<u32>, Option<u32>)>,
    /// Function, line, category, and whether it was inlined.
    frames: Interner<(u32, Option<u32>, u8, bool)>,
    stacks: Interner<(Option<u32>, u32)>,
    known_frames: HashMap<u32, u32>,
    known_stacks: HashMap<u32, u32>,
}

impl<'a> Tables<'a> {
    fn new(profile: &'a Profile) -> Self {
        let (strings, resources, functions, frames, stacks, known_frames, known_stacks) = Default::default();
        Self { profile, strings, resources, functions, frames, stacks, known_frames, known_stacks }
    }

    fn stack(&mut self, innermost: u32) -> u32 {
        let stacks = &self.profile.stacks;
        let callers = std::iter::successors(Some(innermost), |&stack| stacks[stack as usize].caller);
        let new = Vec::from_iter(callers.take_while(|stack| !self.known_stacks.contains_key(stack)));
        for &index in new.iter().rev() {
            let stack = stacks[index as usize];
            let entry = (stack.caller.map(|caller| self.known_stacks[&caller]), self.frame(stack.frame));
            self.known_stacks.insert(index, self.stacks.intern(entry));
        }
        self.known_stacks[&innermost]
    }

    fn frame(&mut self, index: u32) -> u32 {
        *self.known_frames.entry(index).or_insert_with(|| {
            let frame = &self.profile.frames[index as usize];
            let function = Function::of(frame, self.profile);
            let (category, is_inlined) = (category(&function, self.profile), function.role == Role::Inlined);
            let resource = frame.module.map(|module| self.resources.intern(module));
            let file = frame.file.as_deref().map(|file| self.strings.intern(file.into()));
            let function = self.functions.intern((self.strings.intern(function.name), resource, file));
            self.frames.intern((function, frame.line, category, is_inlined))
        })
    }

    fn into_track(mut self, mut rest: Value, samples: Samples) -> Track<'a> {
        fn column<Row, Cell: Into<Value>>(rows: &[Row], cell: impl FnMut(&Row) -> Cell) -> Value {
            rows.iter().map(cell).collect()
        }
        const LIBRARY: u8 = 1;
        let (frames, functions, resources) =
            (&self.frames.into_values(), &self.functions.into_values(), &self.resources.into_values());
        rest["frameTable"] = json!({
            "length": frames.len(),
            "func": column(frames, |frame| frame.0),
            "line": column(frames, |frame| frame.1),
            "category": column(frames, |frame| frame.2),
            "inlineDepth": column(frames, |frame| u8::from(frame.3)),
            "subcategory": column(frames, |_| 0),
            "address": column(frames, |_| -1),
            "innerWindowID": column(frames, |_| 0),
            "nativeSymbol": column(frames, |_| ()),
            "column": column(frames, |_| ()),
        });
        rest["funcTable"] = json!({
            "length": functions.len(),
            "name": column(functions, |function| function.0),
            "resource": column(functions, |function| function.1.map_or(-1, i64::from)),
            "fileName": column(functions, |function| function.2),
            "isJS": column(functions, |_| false),
            "relevantForJS": column(functions, |_| false),
            "lineNumber": column(functions, |_| ()),
            "columnNumber": column(functions, |_| ()),
        });
        rest["resourceTable"] = json!({
            "length": resources.len(),
            "lib": resources,
            "name": column(resources, |&module| self.strings.intern(self.profile.modules[module as usize].name().into())),
            "host": column(resources, |_| ()),
            "type": column(resources, |_| LIBRARY),
        });
        let (prefix, frame): (Vec<_>, _) = self.stacks.into_values().into_iter().unzip();
        Track {
            rest,
            samples,
            stack_table: Stacks { length: prefix.len(), prefix, frame },
            string_array: self.strings.into_values(),
        }
    }
}
