//! Finds the threads that have stopped.
//!
//! A wait for any thread goes through all of them, which among thousands takes far longer than the stop.
//! There the tracer asks only the thread that `SIGCHLD` names, and those that stopped lately. Signals
//! merge, so a search of all still follows, once things are quiet or at the next tick.

use std::collections::VecDeque;
use std::time::Duration;

use rustix::io::{Errno, Result};

use super::tracer::TICK;
use crate::sys::ptrace::{Stop, Tracee};
use crate::sys::tracer::await_news;

/// Up to this many threads, a search costs less than asking the recent ones.
const FEW: usize = 64;
const MOST_RECENT: usize = 8;
/// For each thread, how long it must be quiet before a search: a few times what that takes.
const QUIET: Duration = Duration::from_nanos(400);

#[derive(Default)]
pub(super) struct Stops {
    /// The latest first.
    recent: VecDeque<Tracee>,
    /// Whether every signal that has been taken was followed by a search.
    is_searched: bool,
}

impl Stops {
    /// Waits for some stops. It gives none at a tick, and fails with `CHILD` if nothing is traced.
    pub fn wait(&mut self, threads: usize) -> Result<Vec<(Tracee, Stop)>> {
        if threads <= FEW {
            self.is_searched = false;
            let first = Tracee::next_stop(true)?;
            return Ok(first
                .into_iter()
                .chain(search().take(if threads > 1 { usize::MAX } else { 0 }))
                .collect());
        }
        match await_news(if self.is_searched { TICK } else { QUIET * threads as u32 }) {
            Ok(named) => {
                self.is_searched = false;
                self.remember(named);
                let stops = Vec::from_iter(self.recent.iter().filter_map(|tracee| tracee.own_stop()));
                // A new thread stops at about the same time as its parent.
                let parents = stops.iter().filter(|(_, stop)| *stop == Stop::Clone);
                parents
                    .filter_map(|(parent, _)| parent.other_id().ok())
                    .for_each(|child| self.remember(Tracee(child)));
                Ok(stops)
            }
            Err(Errno::AGAIN) => Ok(self.all()),
            Err(errno) => Err(errno),
        }
    }

    /// Every stop that there is now.
    pub fn all(&mut self) -> Vec<(Tracee, Stop)> {
        let has_news = await_news(Duration::ZERO).is_ok();
        if std::mem::replace(&mut self.is_searched, true) && !has_news {
            return Vec::new();
        }
        search().inspect(|&(tracee, _)| self.remember(tracee)).collect()
    }

    fn remember(&mut self, tracee: Tracee) {
        self.recent.retain(|&other| other != tracee);
        self.recent.push_front(tracee);
        self.recent.truncate(MOST_RECENT);
    }
}

fn search() -> impl Iterator<Item = (Tracee, Stop)> {
    std::iter::from_fn(|| Tracee::next_stop(false).ok()?)
}
