//! Samples that wait for their user frames, which the kernel gathers on its way back to the program.

use foldhash::HashMap;
use pmuon::record::{Raw, Sample};

use super::members::Member;
use crate::perfdata::read::Header;

/// Past this many bytes, samples go on without their user frames.
const MOST_HELD: usize = 64 << 20;

pub struct Waiting {
    pub event: usize,
    pub members: Option<Vec<Member>>,
    arrival: u64,
    bytes: Box<[u8]>,
}

impl Waiting {
    pub fn sample<'a>(&'a self, header: &'a Header) -> Sample<'a> {
        let raw = Raw::first(&self.bytes, header.order).ok().flatten();
        raw.and_then(|raw| header.events[self.event].format.sample(raw).ok()).expect("it was decoded before")
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.bytes.len()
    }
}

#[derive(Default)]
pub struct Deferred {
    by_thread_and_cookie: HashMap<(u32, u64), Vec<Waiting>>,
    held: usize,
    arrivals: u64,
}

impl Deferred {
    /// Keeps a copy of a sample, and gives any that can wait no longer.
    pub fn hold(
        &mut self,
        tid: u32,
        cookie: u64,
        event: usize,
        members: Option<Vec<Member>>,
        raw: Raw<'_>,
    ) -> Vec<Waiting> {
        let overdue = if self.held > MOST_HELD { self.take_all() } else { Vec::new() };
        let waiting = Waiting { event, members, arrival: self.arrivals, bytes: raw.bytes().into() };
        self.arrivals += 1;
        self.held += waiting.size();
        self.by_thread_and_cookie.entry((tid, cookie)).or_default().push(waiting);
        overdue
    }

    pub fn take(&mut self, tid: u32, cookie: u64) -> Vec<Waiting> {
        let taken = self.by_thread_and_cookie.remove(&(tid, cookie)).unwrap_or_default();
        self.held -= taken.iter().map(Waiting::size).sum::<usize>();
        taken
    }

    pub fn take_all(&mut self) -> Vec<Waiting> {
        let mut all: Vec<Waiting> = self.by_thread_and_cookie.drain().flat_map(|(_, list)| list).collect();
        all.sort_unstable_by_key(|waiting| waiting.arrival);
        self.held = 0;
        all
    }
}
