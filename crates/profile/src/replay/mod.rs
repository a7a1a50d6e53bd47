//! Replays a recording, so that each sample comes with its thread's name, its whole stack and the
//! mappings of its time.

mod deferred;
mod filter;
mod members;
mod modules;
mod regions;
mod scene;
mod shelf;
mod stacks;
mod totals;

use std::path::PathBuf;

use pmuon::record::{Kind, Mmap, Raw, Record, Sample, Stack, Thread};

use self::deferred::Deferred;
pub use self::filter::Filter;
use self::members::{Counts, Member};
pub use self::modules::{Module, ModuleId, ModuleKind};
pub use self::regions::{Anchor, Area, Region, Shared, Space};
pub use self::scene::{Location, NameId, Scene};
pub use self::shelf::{Datum, Shelf};
pub(crate) use self::shelf::{Opening, start_on_kernel};
use self::stacks::Stacks;
pub use self::stacks::Truncation;
pub use self::totals::{Totals, note_on_unchecked, notes_on_names};
use crate::perfdata::read::{Error, Header, Reader, Step};
use crate::symbols::RunningKernel;

/// What stands for the ids of a sample that has none.
const NO_THREAD: Thread = Thread { pid: u32::MAX, tid: u32::MAX };
/// The flag of a count of samples that a BPF filter dropped on purpose.
const DROPPED_BY_FILTER: u16 = 1 << 15;

/// How to replay.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Which samples to visit.
    pub filter: Filter,
    /// A directory that stands for `/` in the recording's paths.
    pub root: Option<PathBuf>,
    /// Whether to leave stack copies as they are, because nothing will look at stacks.
    pub skip_unwinding: bool,
    /// Replays with the same options share it.
    pub running_kernel: RunningKernel,
}

/// A sample of one event. A record with a group's counts gives one for each event that advanced.
#[derive(Clone, Debug)]
pub struct Hit<'a> {
    /// The record.
    pub sample: &'a Sample<'a>,
    /// An index into [`Header::events`].
    pub event: usize,
    /// How many events it stands for.
    pub period: u64,
    /// The thread.
    pub thread: Thread,
    /// The thread's name at the time.
    pub name: NameId,
    /// The call chain, with the user frames unwound or joined on, and without any mark of a cut.
    pub stack: Stack<'a>,
    /// Whether the user frames were found in a stack copy or a branch stack, and not in a chain.
    pub is_unwound: bool,
    /// Why the outer callers are missing, if they are.
    pub truncation: Option<Truncation>,
}

/// The record of a new mapping.
#[derive(Clone, Debug)]
pub struct Mapped<'a> {
    /// The mapping.
    pub mmap: &'a Mmap<'a>,
    /// The record.
    pub raw: Raw<'a>,
    /// An index into [`Header::events`].
    pub event: usize,
    /// The name of the thread that made it.
    pub name: NameId,
}

/// Receives what a replay comes upon.
pub trait Visitor {
    /// Why it may stop the replay.
    type Error: From<Error>;

    /// Whether it looks at [`Hit::stack`], which is otherwise left empty.
    const NEEDS_STACKS: bool = true;

    /// Takes a sample.
    fn hit(&mut self, header: &Header, scene: &Scene, hit: &Hit<'_>) -> Result<(), Self::Error>;

    /// Learns of a mapping, whatever the filter.
    fn mapped(&mut self, _header: &Header, _scene: &Scene, _mapped: &Mapped<'_>) -> Result<(), Self::Error> {
        Ok(())
    }

    /// Learns how many bytes have been read.
    fn progress(&mut self, _bytes: u64) {}

    /// Learns that the next read from a pipe may have to wait.
    fn waiting(&mut self) -> Result<(), Self::Error> {
        Ok(())
    }
}

/// What is left when a recording has been replayed.
#[derive(Debug)]
pub struct Ending {
    /// The final header.
    pub header: Header,
    /// The modules and names that hits refer to.
    pub scene: Scene,
    /// What was counted on the way.
    pub totals: Totals,
}

/// Gives `visitor` each sample of a recording, in time order.
pub fn replay<V: Visitor>(reader: Reader, options: &Options, visitor: &mut V) -> Result<Ending, V::Error> {
    let mut player = Player {
        options,
        visitor,
        scene: Scene::new(options.root.clone(), options.running_kernel.clone()),
        stacks: Stacks::default(),
        deferred: Deferred::default(),
        counts: Counts::default(),
        wanted_events: Vec::new(),
        takes_all: options.filter.takes_every_thread(),
        totals: Totals::default(),
    };
    let header = reader.read(|header, step| match step {
        Step::Record { raw, event: Some(event), offset } => player.play(header, raw, event, offset),
        Step::Record { event: None, .. } => {
            player.totals.samples += 1;
            player.totals.of_unknown_events += 1;
            Ok(())
        }
        Step::Progress(bytes) => {
            player.visitor.progress(bytes);
            Ok(())
        }
        Step::Waiting => player.visitor.waiting(),
    })?;
    for waiting in player.deferred.take_all() {
        player.resume(&header, &waiting, None)?;
    }
    Ok(Ending { header, scene: player.scene, totals: player.totals })
}

struct Player<'a, V> {
    options: &'a Options,
    visitor: &'a mut V,
    scene: Scene,
    stacks: Stacks,
    deferred: Deferred,
    counts: Counts,
    wanted_events: Vec<bool>,
    takes_all: bool,
    totals: Totals,
}

impl<V: Visitor> Player<'_, V> {
    #[inline]
    fn play(&mut self, header: &Header, raw: Raw<'_>, event: usize, offset: u64) -> Result<(), V::Error> {
        let format = &header.events[event].format;
        if raw.kind() != Kind::SAMPLE {
            return self.play_sideband(header, raw, event, offset);
        }
        // A sample is large, so it is used where it was made.
        let decoded = format.sample(raw);
        let sample = decoded.as_ref().map_err(|why| Error::damaged(offset, format!("in a sample, {why}")))?;
        self.totals.note_sample(sample.time());
        let members = self.counts.advance(header, sample);
        let cookie = if V::NEEDS_STACKS { sample.stack().deferred() } else { None };
        let Some(cookie) = cookie else { return self.visit(header, sample, event, members.as_deref(), None) };
        let earlier = self.deferred.hold(sample.tid().unwrap_or(u32::MAX), cookie, event, members, raw);
        earlier.iter().try_for_each(|waiting| self.resume(header, waiting, None))
    }

    fn play_sideband(
        &mut self,
        header: &Header,
        raw: Raw<'_>,
        event: usize,
        offset: u64,
    ) -> Result<(), V::Error> {
        let format = &header.events[event].format;
        let damaged = |why| Error::damaged(offset, format!("in a record of type {}, {why}", raw.kind().0));
        match format.decode(raw).map_err(damaged)? {
            Record::Lost(lost) => self.totals.note_full_ring(lost.count),
            Record::LostSamples(_) if raw.misc() & DROPPED_BY_FILTER != 0 => {}
            Record::LostSamples(count) => self.totals.note_lost_samples(count, format.time(raw)),
            Record::Throttle(_) => self.totals.throttles += 1,
            Record::DeferredStack(user) => {
                let tid = format.identity(raw).map_err(damaged)?.thread.unwrap_or(NO_THREAD).tid;
                for waiting in self.deferred.take(tid, user.cookie) {
                    self.resume(header, &waiting, Some(&user.stack))?;
                }
            }
            record => {
                self.scene.apply(&record, offset, || header.date_of(format.time(raw)))?;
                if let Record::Mmap(mmap) = &record {
                    let name = self.scene.name_of(mmap.thread.tid);
                    self.visitor.mapped(header, &self.scene, &Mapped { mmap, raw, event, name })?;
                }
            }
        }
        Ok(())
    }

    fn resume(
        &mut self,
        header: &Header,
        waiting: &deferred::Waiting,
        user: Option<&Stack<'_>>,
    ) -> Result<(), V::Error> {
        self.visit(header, &waiting.sample(header), waiting.event, waiting.members.as_deref(), user)
    }

    #[inline]
    fn visit(
        &mut self,
        header: &Header,
        sample: &Sample<'_>,
        event: usize,
        members: Option<&[Member]>,
        user: Option<&Stack<'_>>,
    ) -> Result<(), V::Error> {
        let Self { options, visitor, scene, stacks, wanted_events, totals, takes_all, .. } = self;
        let thread = sample.thread().unwrap_or(NO_THREAD);
        let name = scene.name_of(thread.tid);
        let is_wanted = *takes_all || options.filter.takes(thread, scene.name(name), sample.cpu());
        while wanted_events.len() < header.events.len() {
            wanted_events.push(options.filter.takes_event(header, wanted_events.len()));
        }
        let (period, stack) = (sample.period().unwrap_or(1), Stack::default());
        let mut hit = Hit { sample, event, period, thread, name, stack, is_unwound: false, truncation: None };
        if V::NEEDS_STACKS && is_wanted {
            (hit.stack, hit.truncation) =
                stacks.complete(header, scene, sample, user, !options.skip_unwinding);
            hit.is_unwound = stacks::is_unwound(sample);
        }
        let truncation = hit.truncation;
        let mut was_visited = false;
        let mut offer = |hit: &Hit<'_>| {
            if !is_wanted || !wanted_events[hit.event] {
                return Ok(());
            }
            was_visited = true;
            visitor.hit(header, scene, hit)
        };
        match members {
            None => offer(&hit)?,
            Some(members) => {
                for &member in members {
                    (hit.event, hit.period) = member;
                    offer(&hit)?;
                }
            }
        }
        if was_visited {
            totals.note_visit(truncation);
        }
        Ok(())
    }
}
