//! Names each distinct address, and merges the stacks that then read the same.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use pmuon::events::Generic;

use super::rows::Sum;
use super::sites::Site;
use super::tally::{Opening, Tallies};
use super::{Aggregate, Detail};
use crate::interner::{BATCH, Interner};
use crate::parallel::run_all;
use crate::perfdata::read::Header;
use crate::profile::{Event, Frame, FrameKind, Module, Profile, Stack, Tally, Thread};
use crate::replay::{self, Ending, ModuleId, ModuleKind, Scene, note_on_unchecked, notes_on_names};
use crate::symbols::{SourceFrame, Symbolizer};

/// One module's addresses to name.
struct Job<'a> {
    recorded: &'a replay::Module,
    /// Its index in the profile.
    module: u32,
    /// Each offset with the number of its site.
    offsets: Vec<(u64, u32)>,
    opening: Option<Opening>,
}

#[derive(Default)]
struct Named {
    module: u32,
    frames: Interner<Frame>,
    /// Lists of frames, each outermost first.
    lists: Vec<u32>,
    /// Each site with its part of `lists`.
    sites: Vec<(u32, Range<u32>)>,
    failure: Option<String>,
    is_unchecked: bool,
}

impl Job<'_> {
    fn run(mut self, header: &Header, symbolizer: &Symbolizer, detail: Detail) -> Named {
        self.offsets.sort_unstable_by_key(|&(offset, _)| offset);
        let opened = match self.opening.take() {
            Some((_, thread)) => thread.join().expect("opening does not panic"),
            None => self.recorded.symbols(symbolizer, self.recorded.build_id(header)),
        };
        let failure = opened.as_ref().and_then(|opened| opened.as_ref().err()).map(ToString::to_string);
        let is_unchecked = failure.is_none() && self.recorded.is_unchecked(header, symbolizer);
        let mut named = Named { module: self.module, failure, is_unchecked, ..Named::default() };
        let function =
            (self.recorded.kind == ModuleKind::KernelFunction).then(|| self.recorded.name().into());
        let bare = Frame { module: Some(self.module), function, ..Frame::default() };

        let mut symbols = opened.and_then(Result::ok);
        let (mut list, mut last_function) = (0..0, None);
        let distinct = || self.offsets.chunk_by(|a, b| a.0 == b.0);
        let mut calls = symbols.as_mut().filter(|_| detail.inlines || detail.lines).map(|symbols| {
            symbols.frames_of_all(&Vec::from_iter(distinct().map(|same| same[0].0))).into_iter()
        });
        for same in distinct() {
            let start = named.lists.len() as u32;
            if let Some(calls) = calls.as_mut().and_then(Iterator::next) {
                let frames = source_frames(calls, &bare, detail);
                named.lists.extend(frames.map(|frame| named.frames.intern(frame)));
                list = start..named.lists.len() as u32;
            } else {
                let function = symbols.as_ref().and_then(|symbols| symbols.function(same[0].0));
                let identity = function.map(|function| function.start);
                if last_function.replace(identity) != Some(identity) {
                    let function = function.map(|function| function.name().into()).or(bare.function.clone());
                    named.lists.push(named.frames.intern(Frame { function, ..bare.clone() }));
                    list = start..start + 1;
                }
            }
            named.sites.extend(same.iter().map(|&(_, site)| (site, list.clone())));
        }
        named
    }
}

/// At least one frame, outermost first.
fn source_frames(mut calls: Vec<SourceFrame>, bare: &Frame, detail: Detail) -> impl Iterator<Item = Frame> {
    if let (false, Some(outermost)) = (detail.inlines, calls.last()) {
        calls[0].function = Arc::clone(&outermost.function);
        calls.truncate(1);
    }
    let nameless = calls.is_empty().then(|| bare.clone());
    nameless.into_iter().chain(calls.into_iter().rev().enumerate().map(move |(depth, call)| Frame {
        function: Some(call.function),
        module: bare.module,
        file: call.file.filter(|_| detail.lines),
        line: call.line.filter(|_| detail.lines),
        kind: if depth == 0 { FrameKind::Called } else { FrameKind::Inlined },
    }))
}

/// The longest come first, so that the threads end together.
fn plan_jobs<'a>(tallies: &mut Tallies, header: &Header, scene: &'a Scene) -> (Vec<Job<'a>>, Vec<Module>) {
    let mut offsets = vec![Vec::new(); scene.module_count()];
    for (number, site) in (0..).zip(tallies.sites()) {
        if let Some(offsets) = offsets.get_mut(site.module as usize) {
            offsets.push((site.offset, number));
        }
    }
    let mut modules = Interner::default();
    let mut jobs = Vec::new();
    for (id, offsets) in (0..).map(ModuleId).zip(offsets).filter(|(_, offsets)| !offsets.is_empty()) {
        let module = scene.module(id);
        let (build_id, is_kernel) = (module.build_id(header).to_vec(), module.is_kernel());
        let path = if is_kernel { module.name() } else { String::from_utf8_lossy(&module.path).into_owned() };
        let opening = tallies.kernel.take_if(|(kernel, _)| *kernel == id);
        jobs.push(Job {
            recorded: module,
            module: modules.intern(Module { path, build_id, is_kernel }),
            offsets,
            opening,
        });
    }
    jobs.sort_by_key(|job| (job.opening.is_some(), Reverse(job.offsets.len())));
    (jobs, modules.into_values())
}

/// The frames of every site.
struct Calls {
    frames: Vec<Frame>,
    lists: Vec<u32>,
    ranges: Vec<Range<u32>>,
}

impl Calls {
    fn gather(tallies: &Tallies, named: Vec<Named>) -> Self {
        let ranges =
            tallies.sites().map(|site| if site.module == Site::CUT_OFF { 1..2 } else { 0..1 }).collect();
        let mut calls = Self { frames: vec![Frame::default(), Frame::cut_off()], lists: vec![0, 1], ranges };
        for Named { frames, lists, sites, .. } in named {
            let (first_frame, first_list) = (calls.frames.len() as u32, calls.lists.len() as u32);
            calls.frames.extend(frames.into_values());
            calls.lists.extend(lists.iter().map(|frame| first_frame + frame));
            for (site, list) in sites {
                calls.ranges[site as usize] = first_list + list.start..first_list + list.end;
            }
        }
        calls
    }

    /// The stacks of frames, and the stack of each leaf.
    fn stack(&self, tallies: &Tallies) -> (Vec<Stack>, Vec<u32>) {
        let mut stacks = Interner::default();
        let (of_callers, of_leaves) = self.ranges.split_at(tallies.callers.len());
        let mut callers = Vec::with_capacity(of_callers.len());
        for (site, list) in tallies.callers.iter().zip(of_callers) {
            let stack = self.innermost(site, list, &callers, &mut stacks);
            callers.push(stacks.intern(stack));
        }
        let (mut leaves, mut batch) = (Vec::with_capacity(of_leaves.len()), Vec::new());
        for (some, lists) in tallies.leaves.chunks(BATCH).zip(of_leaves.chunks(BATCH)) {
            batch.clear();
            batch.extend(
                some.iter()
                    .zip(lists)
                    .map(|(leaf, list)| self.innermost(&leaf.site, list, &callers, &mut stacks)),
            );
            stacks.intern_all(&batch, |stack| stack.frame, &mut leaves);
        }
        (stacks.into_values(), leaves)
    }

    /// Interns the outer frames of a site, and gives the last on top of them.
    #[inline]
    fn innermost(
        &self,
        site: &Site,
        list: &Range<u32>,
        callers: &[u32],
        stacks: &mut Interner<Stack>,
    ) -> Stack {
        let (&frame, outer) =
            self.lists[list.start as usize..list.end as usize].split_last().expect("every site has a frame");
        let caller = (site.caller != Site::ROOT).then(|| callers[site.caller as usize]);
        Stack {
            caller: outer.iter().fold(caller, |caller, &frame| Some(stacks.intern(Stack { caller, frame }))),
            frame,
        }
    }
}

pub fn name(mut tallies: Tallies, ending: Ending, detail: Detail) -> Aggregate {
    let Ending { header, scene, totals } = ending;
    let (jobs, modules) = plan_jobs(&mut tallies, &header, &scene);
    let symbolizer = scene.symbolizer(&header);
    let mut named = run_all(jobs, |job| job.run(&header, symbolizer, detail));
    let failures = named.iter_mut().filter_map(|named| Some((named.module, named.failure.take()?))).collect();
    let unchecked = named.iter().filter(|named| named.is_unchecked);
    let unchecked =
        note_on_unchecked(&Vec::from_iter(unchecked.map(|named| &modules[named.module as usize].path)));
    let calls = Calls::gather(&tallies, named);
    let (stacks, stack_of_leaf) = calls.stack(&tallies);

    let mut threads = Interner::default();
    let thread_of = Vec::from_iter(tallies.contexts.iter().map(|context| {
        let name = context.name.map(|name| scene.name(name).to_owned()).unwrap_or_default();
        threads.intern(Thread { pid: context.pid, tid: context.tid, name, rank: None })
    }));
    let (mut keys, mut key_of_leaf) = (Interner::default(), Vec::with_capacity(stack_of_leaf.len()));
    for (leaves, stacks) in tallies.leaves.chunks(BATCH).zip(stack_of_leaf.chunks(BATCH)) {
        let batch = Vec::from_iter(leaves.iter().zip(stacks).map(|(leaf, &stack)| (leaf.context, stack)));
        keys.intern_all(&batch, |&(_, stack)| stack, &mut key_of_leaf);
    }
    let mut sums = vec![Sum::default(); keys.len()];
    tallies.leaves.iter().zip(key_of_leaf).for_each(|(leaf, key)| sums[key as usize] += leaf.sum);
    for moment in &mut tallies.timeline {
        let context = moment.thread as usize;
        (moment.event, moment.thread) = (tallies.contexts[context].event, thread_of[context]);
        moment.stack = stack_of_leaf[moment.stack as usize];
    }
    tallies.timeline.sort_by_key(|moment| moment.time_ns);
    drop((tallies.callers, tallies.leaves, stack_of_leaf));
    let (merged, cpus) = (keys.into_values().into_iter().zip(sums))
        .map(|((context, stack), Sum { samples, weight })| {
            let (thread, context) = (thread_of[context as usize], tallies.contexts[context as usize]);
            (Tally { event: context.event, thread, stack, samples, weight }, context.cpu)
        })
        .unzip();

    let mut profile = Profile {
        title: title(&header),
        duration_ns: totals.times.map(|(first, last)| last - first),
        notes: totals.notes(&header).into_iter().chain(totals.truncation_note()).collect(),
        events: (0..header.events.len()).map(|event| describe_event(&header, event)).collect(),
        threads: threads.into_values(),
        modules,
        frames: calls.frames,
        stacks,
        tallies: merged,
        timeline: tallies.timeline,
    };
    let unnamed = explain_missing_names(&profile, failures);
    let paths =
        unnamed.iter().map(|(module, why)| (profile.modules[*module as usize].path.as_str(), why.as_str()));
    profile.notes.extend(notes_on_names(paths).into_iter().chain(unchecked));
    Aggregate { profile, cpus, unnamed, header, totals }
}

fn describe_event(header: &Header, event: usize) -> Event {
    let generic = header.events[event].generic();
    Event {
        name: header.event_name(event),
        is_time: matches!(generic, Some(Generic::CPU_CLOCK | Generic::TASK_CLOCK)),
    }
}

/// The recorded command, if the recorder's own arguments show where it starts.
fn title(header: &Header) -> String {
    let words = &header.command_line;
    let command = words.iter().position(|word| word == "--").map_or(0, |dashes| dashes + 1);
    words[command..].join(" ")
}

/// Adds the modules whose symbols miss over 1% of all samples to those that have no symbols.
fn explain_missing_names(profile: &Profile, mut causes: HashMap<u32, String>) -> Vec<(u32, String)> {
    let mut counts = vec![(0, 0); profile.modules.len()];
    for tally in &profile.tallies {
        let frame = &profile.frames[profile.stacks[tally.stack as usize].frame as usize];
        if let Some((all, nameless)) = frame.module.map(|module| &mut counts[module as usize]) {
            *all += tally.samples;
            *nameless += if frame.function.is_none() { tally.samples } else { 0 };
        }
    }
    let total: u64 = counts.iter().map(|&(all, _)| all).sum();
    for (module, &(all, nameless)) in (0..).zip(&counts) {
        if nameless > total / 100 {
            let why = || {
                format!(
                    "its symbols cover only {} of its {all} samples, so it may be stripped",
                    all - nameless
                )
            };
            causes.entry(module).or_insert_with(why);
        }
    }
    let mut causes = Vec::from_iter(causes);
    causes.sort_by_key(|&(module, _)| (Reverse(counts[module as usize].1), module));
    causes
}
