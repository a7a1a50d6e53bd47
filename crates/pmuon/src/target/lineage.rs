//! Tells whether a new thread has inherited counters.
//!
//! The kernel does not say. So a thread gets a mark before its counters and another after them.
//! Marks are inherited as counters are, and write a record whenever their bearer is switched in.

use std::collections::{BTreeSet, HashMap};

use perf_event_open_sys::bindings as abi;
use pmuon_events::{CpuSet, Generic};
use rustix::io::Errno;

use crate::open::attr::{self, Mode};
use crate::sys::event::{Attr, EventFd, Subject};
use crate::sys::mapping::Header;
use crate::sys::ring::Ring;
use crate::{Error, Result};

/// Half of what an ordinary user may lock for each CPU.
const RING_BYTES: usize = 256 << 10;
/// A header, the pid and tid, and the mark's id.
const RECORD_WORDS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Heritage {
    Nothing,
    /// Born while `ancestor` was being attached to.
    Partial {
        ancestor: u32,
    },
    Whole,
}

/// The events that watch one attached thread.
pub(super) enum Tracker {
    /// A clock, which stays at 0 while the thread sleeps.
    Unmarked(EventFd),
    Marked {
        _marks: Vec<EventFd>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Mark {
    ancestor: u32,
    after_counters: bool,
}

pub(super) struct Lineage {
    mark: Attr,
    rings: Vec<(u32, EventFd, Ring)>,
    marks_by_id: HashMap<u64, Mark>,
    marks_by_bearer: HashMap<u32, BTreeSet<Mark>>,
    lost_records: bool,
}

impl Tracker {
    pub fn is_marked(&self) -> bool {
        matches!(self, Self::Marked { .. })
    }

    pub fn may_have_unmarked_heirs(&self) -> bool {
        matches!(self, Self::Unmarked(clock) if !matches!(clock.read_record::<1>(), Ok(Some(record)) if record.enabled == 0))
    }
}

impl Lineage {
    pub fn new(cpus: &CpuSet, mode: Mode) -> Result<Self> {
        let open_ring = |cpu, bytes| {
            let owner =
                EventFd::open(&attr::helper(Generic::DUMMY, Mode::PLAIN), Subject::TaskOnCpu(0, cpu), None)?;
            Ring::map(&owner, bytes).map(|ring| (cpu, owner, ring))
        };
        // Smaller rings lose records sooner, which only takes more rounds.
        let mut bytes = RING_BYTES;
        let rings = loop {
            match cpus.iter().map(|cpu| open_ring(cpu, bytes)).collect() {
                Err(Errno::PERM) if bytes > rustix::param::page_size() => bytes /= 2,
                Err(Errno::PERM) => {
                    return Err(Error::bad_setting(
                        "tracking the threads that the target is starting takes locked memory, and this user has none left",
                        "stop other profilers, or raise `ulimit -l` or kernel.perf_event_mlock_kb",
                    ));
                }
                rings => break rings.map_err(failed)?,
            }
        };
        let mut mark = attr::helper(Generic::DUMMY, mode);
        mark.sample_type = u64::from(abi::PERF_SAMPLE_TID | abi::PERF_SAMPLE_IDENTIFIER);
        mark.set_sample_id_all(1);
        mark.set_context_switch(1);
        Ok(Self {
            mark,
            rings,
            marks_by_id: HashMap::new(),
            marks_by_bearer: HashMap::new(),
            lost_records: false,
        })
    }

    /// Watches `tid` from before `open` gives it counters. `None` if the thread has exited.
    pub fn track<T>(
        &mut self,
        tid: u32,
        marked: bool,
        open: impl FnOnce() -> Result<Option<T>>,
    ) -> Result<Option<(T, Tracker)>> {
        let unless_gone = |result| match result {
            Err(Errno::SRCH) => Ok(None),
            other => other.map(Some).map_err(failed),
        };
        let before = match marked {
            true => self.place(Mark { ancestor: tid, after_counters: false }),
            false => EventFd::open(&attr::helper(Generic::DUMMY, Mode::PLAIN), Subject::Task(tid), None)
                .map(|clock| vec![clock]),
        };
        let mut tracked = None;
        if let Some(mut events) = unless_gone(before)?
            && let Some(counters) = open()?
        {
            if !marked {
                tracked = events.pop().map(|clock| (counters, Tracker::Unmarked(clock)));
            } else if let Some(after) = unless_gone(self.place(Mark { ancestor: tid, after_counters: true }))?
            {
                events.extend(after);
                tracked = Some((counters, Tracker::Marked { _marks: events }));
            }
        }
        if tracked.is_none() {
            self.forget(tid);
        }
        self.collect();
        Ok(tracked)
    }

    /// Discounts the marks of an attachment that has been closed.
    pub fn forget(&mut self, ancestor: u32) {
        self.marks_by_id.retain(|_, mark| mark.ancestor != ancestor);
        self.marks_by_bearer.retain(|_, marks| {
            marks.retain(|mark| mark.ancestor != ancestor);
            !marks.is_empty()
        });
    }

    /// Takes in the records written so far.
    pub fn collect(&mut self) {
        let mut words = Vec::new();
        for (_, _, ring) in &mut self.rings {
            words.clear();
            ring.drain_into(&mut words);
            // The kernel reports a loss only with the next record, which is too late.
            self.lost_records |= words.len() + 4 * RECORD_WORDS > ring.capacity() / 8;
            let mut rest = &words[..];
            while let Some(&header) = rest.first() {
                let record;
                let length = usize::from(Header::from(header).size) / 8;
                (record, rest) = rest.split_at(length.clamp(1, rest.len()));
                let &[_, task, id] = record else {
                    self.lost_records = true;
                    continue;
                };
                if let (Some(&mark), [.., a, b, c, d]) = (self.marks_by_id.get(&id), task.to_ne_bytes()) {
                    self.marks_by_bearer.entry(u32::from_ne_bytes([a, b, c, d])).or_default().insert(mark);
                }
            }
        }
    }

    /// Whether records were lost since the last call, so that an heir may look bare.
    pub fn take_loss(&mut self) -> bool {
        std::mem::take(&mut self.lost_records)
    }

    /// What the records so far say of `tid`. They say nothing until it has run.
    pub fn heritage(&self, tid: u32) -> Heritage {
        let Some(marks) = self.marks_by_bearer.get(&tid) else { return Heritage::Nothing };
        match marks.iter().find(|&&mark| !marks.contains(&Mark { after_counters: true, ..mark })) {
            Some(mark) => Heritage::Partial { ancestor: mark.ancestor },
            None => Heritage::Whole,
        }
    }

    /// The kernel maps no ring for an inherited event that roams, so a mark is one event a CPU.
    fn place(&mut self, mark: Mark) -> Result<Vec<EventFd>, Errno> {
        let place_on = |(cpu, owner, _): &(u32, EventFd, Ring)| {
            let event = EventFd::open(&self.mark, Subject::TaskOnCpu(mark.ancestor, *cpu), None)?;
            event.redirect_to(owner)?;
            self.marks_by_id.insert(event.id()?, mark);
            Ok(event)
        };
        self.rings.iter().map(place_on).collect()
    }
}

fn failed(errno: Errno) -> Error {
    Error::while_trying_to("track the threads that the target is starting")(errno)
}
