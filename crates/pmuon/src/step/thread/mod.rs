//! One traced thread, from its start to its end.

mod stop;

use std::ops::RangeInclusive;

use rustix::io::Errno;

use super::breakpoints::Breakpoints;
use super::cpu::{FORGETS_ARGUMENT, STEPS_PAST_BREAKPOINTS};
use super::link::Outbox;
use super::recipe::Recipe;
use super::restart::Restarts;
use super::route::Route;
use super::stacks::Stacks;
use super::triggers::Triggers;
use crate::record;
use crate::sys::ptrace::{Run, Tracee};

/// A thread that takes longer to get to its breakpoint may have gone elsewhere.
const OVERDUE: u64 = 10_000_000;
/// The stacks of a thread that has not run for this long are written as they are.
const STALE: u64 = 200_000_000;

/// What the tracer's threads share.
pub(super) struct Context {
    pub recipe: Recipe,
    pub outbox: Outbox,
    /// The monotonic clock, in nanoseconds.
    pub now: u64,
}

pub(super) struct Thread {
    tracee: Tracee,
    pub pid: u32,
    triggers: Option<Triggers>,
    breakpoints: Breakpoints,
    stacks: Stacks,
    restarts: Restarts,
    expected: Expected,
    /// Whether it runs the target's code, and has all that it takes to follow it.
    is_fit: bool,
    /// Whether its next instruction runs even if it has a breakpoint.
    pub passes_breakpoint: bool,
    pub last_run: Run,
    resumed_at: u64,
    rseq_area: u64,
}

/// Where the next stop should find the thread.
enum Expected {
    /// It is not being followed.
    Anywhere,
    On(Route),
    /// It is in the kernel. Only a signal handler, or the return from one, takes it elsewhere.
    Still(RangeInclusive<u64>),
    /// It runs code that cannot be foreseen. Anywhere else, branches have been missed.
    Hopefully(RangeInclusive<u64>),
}

impl Thread {
    /// It is left alone until [`enlist`](Self::enlist).
    pub fn new(tid: u32, pid: u32) -> Self {
        Self {
            tracee: Tracee(tid),
            pid,
            triggers: None,
            breakpoints: Breakpoints::new(Tracee(tid)),
            stacks: Stacks::new(record::Thread { pid, tid }),
            restarts: Restarts::new(Tracee(tid)),
            expected: Expected::Anywhere,
            is_fit: false,
            passes_breakpoint: false,
            last_run: Run::Freely,
            resumed_at: 0,
            rseq_area: 0,
        }
    }

    /// A thread that `is_stopped` is about to be [handled](Self::handle).
    pub fn enlist(&mut self, is_stopped: bool, context: &mut Context) {
        self.is_fit = true;
        if !context.recipe.is_whole_run() {
            match Triggers::open(&context.recipe, self.tracee.0) {
                Ok(triggers) => {
                    self.triggers.insert(triggers).set_running(&context.recipe, context.recipe.is_running)
                }
                Err(errno) => self.fail(errno, context),
            }
        }
        if !is_stopped {
            self.switch(&context.recipe);
        }
    }

    /// Does as `recipe` says, which has just been started or stopped.
    pub fn switch(&mut self, recipe: &Recipe) {
        if let Some(triggers) = &self.triggers {
            triggers.set_running(recipe, recipe.is_running);
            if self.is_followed() {
                triggers.set_paused(recipe, true);
            }
        }
        let must_follow = recipe.is_whole_run() && recipe.is_running && self.is_fit && !self.is_followed();
        let must_watch = self.watches_system_calls(recipe) && self.last_run == Run::Freely;
        if must_follow || must_watch {
            self.restarts.interrupt();
        }
    }

    /// Writes what it has, and closes its events. Signals that they have sent may still arrive.
    pub fn retire(&mut self, context: &mut Context) {
        let Context { recipe, outbox, .. } = context;
        if let Some(mut triggers) = self.triggers.take() {
            triggers.set_running(recipe, false);
            triggers.take(true, recipe, outbox).into_iter().for_each(|sample| self.stacks.start(sample));
            outbox.report.free_time += triggers.free_time();
        }
        self.stacks.cut(recipe, outbox);
        if self.breakpoints.take_hits() > 0 {
            // The kernel has begun a step of its own.
            self.last_run = if STEPS_PAST_BREAKPOINTS { Run::OneStep } else { self.last_run };
        }
        self.breakpoints = Breakpoints::new(self.tracee);
        (self.expected, self.is_fit) = (Expected::Anywhere, false);
    }

    /// To be called now and then. Gives the time of the oldest record that it holds.
    pub fn look_after(&mut self, context: &mut Context) -> Option<u64> {
        let idle = context.now.saturating_sub(self.resumed_at);
        match self.expected {
            Expected::On(_) | Expected::Hopefully(_) if idle > OVERDUE => self.restarts.interrupt(),
            Expected::Still(_) if idle > STALE => self.stacks.cut(&context.recipe, &mut context.outbox),
            // No stop is coming that would do it.
            Expected::Anywhere => {
                self.triggers.iter_mut().for_each(|it| _ = it.set_muted(&context.recipe, false))
            }
            _ => {}
        }
        self.stacks.oldest()
    }

    fn is_followed(&self) -> bool {
        !matches!(self.expected, Expected::Anywhere)
    }

    /// Whether it stops at system calls even while it is not followed.
    fn watches_system_calls(&self, recipe: &Recipe) -> bool {
        self.is_fit && (FORGETS_ARGUMENT || recipe.watches_system_calls() && recipe.is_running)
    }

    fn fail(&mut self, errno: Errno, context: &mut Context) {
        self.retire(context);
        if errno != Errno::SRCH {
            context.outbox.report.failed_threads += 1;
            context.outbox.report.failure = errno.raw_os_error() as u64;
        }
    }
}
