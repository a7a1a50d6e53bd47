//! What the threads share, from the start of regions until their report.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use super::config::Config;
use super::names::Place;
use super::output::Output;
use super::report::Overhead;
use super::setup::Setup;
use super::tracker::Tracker;
use super::tree::Tree;
use super::{Mismatch, gather};
use crate::group::laps::Failure;
use crate::sys::hooks::AtThreadEnd;

/// Later ones are summed, so that a program that keeps starting threads does not keep growing.
const MOST_ENDED_THREADS: usize = 1000;
const MOST_REMARKS: usize = 32;

pub(super) const OFF: u64 = 0;
/// The environment has not been read.
pub(super) const UNDECIDED: u64 = 1;
/// The first region starts a session.
pub(super) const WAITING: u64 = 2;

/// One of the above, or the running session's number, which comes and goes only under the lock.
static STATE: AtomicU64 = AtomicU64::new(UNDECIDED);
static SHARED: Mutex<Shared> =
    Mutex::new(Shared { config: None, session: None, at_thread_end: None, last_number: WAITING });

pub(super) struct Shared {
    /// Those of the session that is running or waiting.
    pub config: Option<Config>,
    pub session: Option<Session>,
    pub at_thread_end: Option<AtThreadEnd>,
    /// Of sessions and trackers alike.
    last_number: u64,
}

pub(super) struct Session {
    pub pid: u32,
    pub started: Instant,
    /// Whether `Config::start` has been called for it.
    pub is_the_programs: bool,
    pub setup: Arc<Setup>,
    pub output: Output,
    /// The threads that have counters open, or are opening them.
    pub counting_threads: usize,
    pub overhead: Option<Vec<Option<Overhead>>>,
    /// The tracker that measures the overhead, and is left out meanwhile.
    probing: Option<u64>,
    pub ledgers: BTreeMap<u64, Ledger>,
    ended: usize,
    /// The number of threads that have no ledger any more, and their sum.
    pub others: (u64, Tree),
    /// With how often each was made.
    pub remarks: BTreeMap<Remark, u64>,
}

/// What other threads can see of a tracker.
pub(super) struct Ledger {
    pub tid: u32,
    pub name: String,
    pub has_ended: bool,
    pub places: Vec<Place>,
    pub words: Arc<[AtomicU64]>,
    pub failures: Vec<Failure>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Remark {
    StartedEarlier,
    /// Why a thread has no counts for some events.
    Failure(String),
    PastLimit,
    Mismatch(Mismatch),
    OtherMismatches,
}

/// Whether a mark has to ask further.
#[inline(always)]
pub fn may_be_on() -> bool {
    state() != OFF
}

#[inline(always)]
pub(super) fn state() -> u64 {
    STATE.load(Relaxed)
}

/// With no lock, which a program that leaves regions off then need not guard across `fork`.
pub(super) fn turn_off_if_undecided() {
    let _ = STATE.compare_exchange(UNDECIDED, OFF, Relaxed, Relaxed);
}

pub(super) fn is_running() -> bool {
    state() > WAITING
}

pub(super) fn lock() -> MutexGuard<'static, Shared> {
    SHARED.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn is_locked() -> bool {
    matches!(SHARED.try_lock(), Err(std::sync::TryLockError::WouldBlock))
}

impl Shared {
    pub fn set_state(&mut self, state: u64) {
        STATE.store(state, Relaxed);
    }

    pub fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    /// `None` if that has finished.
    pub fn session_of(&mut self, tracker: &Tracker) -> Option<&mut Session> {
        self.session.as_mut().filter(|_| tracker.session == state())
    }
}

impl Session {
    pub fn new(setup: Setup, output: Output) -> Self {
        Self {
            pid: std::process::id(),
            started: Instant::now(),
            is_the_programs: false,
            setup: Arc::new(setup),
            output,
            counting_threads: 1,
            overhead: None,
            probing: None,
            ledgers: BTreeMap::new(),
            ended: 0,
            others: (0, Tree::default()),
            remarks: BTreeMap::new(),
        }
    }

    pub fn remark(&mut self, remark: Remark) {
        let is_extra = matches!(remark, Remark::Mismatch(_))
            && self.remarks.len() >= MOST_REMARKS
            && !self.remarks.contains_key(&remark);
        *self.remarks.entry(if is_extra { Remark::OtherMismatches } else { remark }).or_default() += 1;
    }

    /// Is called on the tracker's own thread.
    pub fn end_thread(&mut self, id: u64) {
        self.counting_threads -= 1;
        let Some(mut ledger) = self.ledgers.remove(&id) else { return };
        (ledger.has_ended, ledger.name) = (true, thread_name());
        self.ended += 1;
        if self.ended <= MOST_ENDED_THREADS {
            self.ledgers.insert(id, ledger);
            return;
        }
        self.others.0 += 1;
        self.others.1.add(&Tree::of(&ledger, &self.setup, true));
        gather::failures(&ledger, &self.setup).into_iter().for_each(|remark| self.remark(remark));
    }
}

pub(super) fn remark(remark: Remark) {
    if let Some(session) = &mut lock().session {
        session.remark(remark);
    }
}

/// Shows other threads the tracker's new places and accounts.
pub(super) fn publish(tracker: &Tracker) {
    let mut shared = lock();
    let Some(session) = shared.session_of(tracker).filter(|session| session.probing != Some(tracker.id))
    else {
        return;
    };
    let ledger = session.ledgers.entry(tracker.id).or_insert_with(|| Ledger {
        tid: rustix::thread::gettid().as_raw_nonzero().get() as u32,
        name: thread_name(),
        has_ended: false,
        places: Vec::new(),
        words: Arc::default(),
        failures: tracker.meters.failures.clone(),
    });
    ledger.places.extend_from_slice(&tracker.places.all[ledger.places.len()..]);
    ledger.words = tracker.words.clone();
}

/// Gives the setup to the one tracker that is to measure the overhead.
pub(super) fn claim_probing(tracker: &Tracker) -> Option<Arc<Setup>> {
    let mut shared = tracker.meters.failures.iter().all(|failure| failure.get().is_none()).then(lock)?;
    let session = shared
        .session_of(tracker)
        .filter(|session| session.probing.is_none() && session.overhead.is_none())?;
    session.probing = Some(tracker.id);
    Some(session.setup.clone())
}

pub(super) fn end_probing(tracker: &Tracker, overhead: Vec<Option<Overhead>>) {
    if let Some(session) = lock().session_of(tracker).filter(|session| session.probing == Some(tracker.id)) {
        (session.probing, session.overhead) = (None, Some(overhead));
    }
}

fn thread_name() -> String {
    rustix::thread::name().map(|name| name.to_string_lossy().into_owned()).unwrap_or_default()
}
