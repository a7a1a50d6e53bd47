//! A thread for each context. It takes the overflows that no signal brings, and sees the task exit and the
//! descriptor close.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create, timerfd_settime,
};

use super::channel::Channel;
use super::failure::{Errno, Result};
use super::table::Entry;

/// Why the thread is woken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    Overflow,
    /// Anything may have happened.
    Other,
}

/// What the thread waits for. A descriptor leaves it by being closed.
pub struct Alarms(OwnedFd);

/// Nothing wakes a thread whose descriptors the program has closed.
const LONGEST_SLEEP: Timespec = Timespec { tv_sec: 5, tv_nsec: 0 };

const OVERFLOW: u64 = u64::MAX;
const OTHER: u64 = u64::MAX - 1;

impl Alarms {
    pub fn new(channel: &Channel) -> Result<Self> {
        let alarms = Self(epoll::create(CreateFlags::CLOEXEC)?);
        alarms.add(channel, Reason::Other).map(|()| alarms)
    }

    pub fn add(&self, source: impl AsFd, reason: Reason) -> Result<()> {
        let data = EventData::new_u64(if reason == Reason::Overflow { OVERFLOW } else { OTHER });
        epoll::add(&self.0, source, data, EventFlags::IN | EventFlags::ET)
    }

    pub fn tick(&self, every: Duration) -> Result<Ticker> {
        let ticker = Ticker(timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?, every);
        ticker.rewind();
        self.add(&ticker.0, Reason::Other).map(|()| ticker)
    }
}

/// Wakes the thread once, and again after each [`rewind`](Self::rewind).
pub struct Ticker(OwnedFd, Duration);

impl Ticker {
    pub fn rewind(&self) {
        let timer =
            Itimerspec { it_interval: Default::default(), it_value: self.1.try_into().unwrap_or_default() };
        let _ = timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &timer);
    }
}

/// The caller has every signal blocked, and so will the thread.
pub fn spawn(entry: Arc<Entry>, alarms: &Alarms) -> Result<()> {
    let alarms = alarms.0.as_raw_fd();
    let thread = std::thread::Builder::new().name("perfmon".into()).stack_size(256 << 10);
    thread
        .spawn(move || {
            watch(&entry, alarms);
            entry.end_watch();
        })
        .map(drop)
        .map_err(|_| Errno::AGAIN)
}

fn watch(entry: &Entry, alarms: RawFd) {
    // SAFETY: the context owns it, and only this thread ends the context.
    let alarms = unsafe { BorrowedFd::borrow_raw(alarms) };
    let mut events = [MaybeUninit::uninit(); 4];
    loop {
        let is_routine = match epoll::wait(alarms, &mut events, Some(&LONGEST_SLEEP)) {
            Ok((ready, _)) => ready.iter().all(|event| { event.data }.u64() == OVERFLOW),
            Err(Errno::INTR) => true,
            // The program has closed descriptors that were not its own.
            Err(_) => return entry.abandon(),
        };
        let looked = entry.with(|context| {
            let _ = context.take_overflows().and_then(|()| context.settle());
            if !is_routine {
                context.notice_exit();
                context.session.iter().for_each(|session| session.rewind_tickers());
            }
            let is_orphan = !is_routine && context.orphan_ticker.as_ref().inspect(|it| it.rewind()).is_some();
            Ok((!is_routine && context.channel.is_closed(), is_orphan, context.retired.take()))
        });
        let Ok((false, is_orphan, _)) = looked else { return entry.remove() };
        // The context stays, for the program's `atexit` handlers.
        if is_orphan && Entry::only_watchers_are_left() {
            return;
        }
    }
}
