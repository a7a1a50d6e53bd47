//! The sampled events of one thread, which stop it at each sample.
//!
//! An inherited event would signal the thread that it came from, so each thread has its own.

use rustix::io::Result;

use super::breakpoints::SURE_SIGNAL;
use super::link::Outbox;
use super::pace::Pace;
use super::recipe::{Nature, Recipe};
use crate::open::attr::{self, Mode};
use crate::record::{Fields, Kind, Sample};
use crate::sample::buffer::Buffer;
use crate::sys::event::{EventFd, Subject};
use crate::sys::ring::Ring;

pub(super) struct Triggers {
    tid: u32,
    /// In the order of the recipe's, each with its id.
    events: Vec<(EventFd, u64)>,
    paces: Vec<Option<Pace>>,
    /// It owns the ring, and keeps the time for which the thread has run freely.
    clock: EventFd,
    buffer: Buffer,
    is_muted: bool,
    /// The page fault that the last stop was for.
    last_fault: Option<(u64, u64)>,
}

/// A sample that waits for its branches.
pub(super) struct Started {
    pub record: Vec<u8>,
    /// Where in the record they go.
    pub gap: usize,
    pub time: u64,
    pub ip: u64,
    /// The instruction and the address, if it is a page fault.
    fault: Option<(u64, u64)>,
}

impl Triggers {
    /// They are stopped.
    pub fn open(recipe: &Recipe, tid: u32) -> Result<Self> {
        let mut owner = attr::clock(Mode::PLAIN);
        owner.set_use_clockid(1);
        owner.clockid = libc::CLOCK_MONOTONIC;
        let clock = EventFd::open(&owner, Subject::Task(tid), None)?;
        let buffer = Buffer::new(Ring::map(&clock, recipe.ring_bytes)?, None, Some(tid));
        let mut events: Vec<(EventFd, u64)> = Vec::new();
        for trigger in &recipe.triggers {
            let leader = events.get(trigger.leader).map(|(leader, _)| leader);
            let event = EventFd::open(&trigger.attr, Subject::Task(tid), leader)?;
            event.redirect_to(&clock)?;
            let id = event.id()?;
            events.push((event, id));
        }
        let paces = recipe.triggers.iter().map(|trigger| trigger.pace).collect();
        let mut triggers = Self { tid, events, paces, clock, buffer, is_muted: true, last_fault: None };
        triggers.set_muted(recipe, false)?;
        Ok(triggers)
    }

    pub fn set_running(&self, recipe: &Recipe, running: bool) {
        self.switch(recipe, running, |_| true);
    }

    /// Pauses or resumes those that would count the stepping.
    pub fn set_paused(&self, recipe: &Recipe, paused: bool) {
        self.switch(recipe, !paused, |nature| nature == Nature::Disturbed);
    }

    /// Muted, they take samples and do not stop the thread.
    pub fn set_muted(&mut self, recipe: &Recipe, muted: bool) -> Result<()> {
        if std::mem::replace(&mut self.is_muted, muted) == muted {
            return Ok(());
        }
        let all = self.events.iter().zip(&recipe.triggers);
        all.filter(|(_, trigger)| trigger.nature != Nature::InSystemCall).try_for_each(|((event, _), _)| {
            if muted { event.signal_nobody() } else { event.signal_thread(self.tid, SURE_SIGNAL) }
        })
    }

    /// The samples since the last stop. Reports of loss and throttling go straight to `outbox`.
    ///
    /// With a signal pending, the kernel gives up on some page faults, and would do so for ever. So a
    /// fault that comes again with no branch between is dropped, and let through without a signal.
    pub fn take(&mut self, has_branched: bool, recipe: &Recipe, outbox: &mut Outbox) -> Vec<Started> {
        let mut samples = self.read(recipe, outbox);
        let last_fault =
            std::mem::replace(&mut self.last_fault, samples.iter().rev().find_map(|it| it.fault));
        let before = samples.len();
        samples.retain(|sample| has_branched || sample.fault.is_none() || sample.fault != last_fault);
        let _ = self.set_muted(recipe, samples.len() < before);
        samples
    }

    fn read(&mut self, recipe: &Recipe, outbox: &mut Outbox) -> Vec<Started> {
        self.buffer.acquire();
        let mut samples = Vec::new();
        for raw in self.buffer.raw_records() {
            let own_id = recipe.triggers[0].format.id(raw);
            let index = self.events.iter().position(|&(_, id)| Some(id) == own_id).unwrap_or(0);
            let trigger = &recipe.triggers[index];
            let mut record = raw.bytes().to_vec();
            let mut rename = |at: usize| record[at..at + 8].copy_from_slice(&trigger.id.to_ne_bytes());
            if raw.kind() != Kind::SAMPLE {
                rename(raw.bytes().len() - 8);
                match raw.kind() {
                    Kind::LOST => rename(8),
                    Kind::THROTTLE | Kind::UNTHROTTLE => rename(16),
                    _ => {}
                }
                outbox.put(&record);
            } else if let Ok(sample) = trigger.format.sample(raw) {
                let ids = [Fields::IDENTIFIER, Fields::ID].into_iter().filter_map(|field| sample.span(field));
                ids.for_each(|span| rename(span.start));
                let (time, ip) = (sample.time().unwrap_or(0), sample.ip());
                let fault = sample.address().filter(|_| trigger.is_page_fault).map(|address| (ip, address));
                samples.push(Started { record, gap: place_of_branches(&sample), time, ip, fault });
                if let Some(pace) = &mut self.paces[index] {
                    let _ = self.events[index].0.set_period(pace.adjust(time_of(&self.clock)));
                }
            }
        }
        let totals = std::mem::take(&mut self.buffer.totals);
        outbox.report.lost += totals.lost;
        outbox.report.throttles += totals.throttles;
        self.buffer.release();
        samples
    }

    /// The CPU time of the thread while it was sampled and not stepped, in nanoseconds.
    pub fn free_time(&self) -> u64 {
        time_of(&self.clock)
    }

    /// Switches each group that has an event of a chosen nature. It fails only if the thread is gone.
    fn switch(&self, recipe: &Recipe, on: bool, is_chosen: impl Fn(Nature) -> bool) {
        let _ = self.clock.set_enabled(on);
        for group in recipe.triggers.chunk_by(|a, b| a.leader == b.leader) {
            if group.iter().any(|trigger| is_chosen(trigger.nature)) {
                let _ = self.events[group[0].leader].0.set_enabled(on);
            }
        }
    }
}

fn time_of(clock: &EventFd) -> u64 {
    let mut words = [0; 3];
    clock.read_words(&mut words).map_or(0, |_| words[1])
}

fn place_of_branches(sample: &Sample<'_>) -> usize {
    use Fields as F;
    let before = [F::TIME, F::ADDR, F::ID, F::STREAM_ID, F::CPU, F::PERIOD, F::READ, F::CALLCHAIN, F::RAW];
    before.into_iter().rev().find_map(|field| sample.span(field)).expect("every sample has a time").end
}
