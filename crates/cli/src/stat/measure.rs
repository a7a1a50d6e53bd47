//! One run: starts the counters and the command, keeps time, and sees the command out.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use pmuon::{Counters, Interrupts, Program, Result, Started, Watch, Workload};

use super::settings::{Batch, Settings};
use super::shifts::Shifts;
use crate::control::Start;
pub use crate::supervisor::Ending;
use crate::supervisor::{Supervisor, Turn};

/// How often to see that the tracer of `--in` lives. If it has died, the command may be waiting to be woken.
const TRACER_CHECK: Duration = Duration::from_millis(250);

impl Ending {
    /// Sums up the passes of `--exact`. There is at least one.
    pub fn mean(passes: &[Self]) -> Self {
        let mean =
            |time: fn(&Self) -> Duration| passes.iter().map(time).sum::<Duration>() / passes.len() as u32;
        let last = passes[passes.len() - 1];
        let mut exit =
            passes.iter().filter_map(|pass| pass.exit).find(|exit| !exit.status.success()).or(last.exit);
        if let Some(exit) = &mut exit {
            exit.user_time = mean(|pass| pass.exit.map_or(Duration::ZERO, |exit| exit.user_time));
            exit.system_time = mean(|pass| pass.exit.map_or(Duration::ZERO, |exit| exit.system_time));
        }
        Self {
            exit,
            time: mean(|pass| pass.time),
            timed_out: passes.iter().any(|pass| pass.timed_out),
            ..last
        }
    }
}

/// Called with the times so far. `Break` asks for no more calls.
pub type OnInterval<'a, 's> =
    &'a mut dyn FnMut(&mut [Counters], &mut Shifts<'s>, Ending) -> Result<ControlFlow<()>>;

/// Opens the counters on any running target, stopped. Runs of the same pass can share them.
pub fn open_targets(batches: &[Batch]) -> Result<Vec<Counters>> {
    batches
        .iter()
        .filter_map(|batch| Some(batch.builder.clone().stopped().open(batch.target.clone()?)))
        .collect()
}

/// Leaves `counters` stopped and not yet read.
pub fn run<'s>(
    settings: &Settings,
    first: &Batch,
    counters: &mut Vec<Counters>,
    interrupts: &Interrupts,
    shifts: &mut Shifts<'s>,
    on_interval: OnInterval<'_, 's>,
) -> Result<Ending> {
    let (workload, began) = launch(settings, first, counters)?;
    let supervisor = Supervisor::new(workload, settings.target(), interrupts);
    let mut run = Run {
        counters,
        shifts,
        names: Vec::new(),
        delayed: None,
        supervisor,
        began,
        off_since: (settings.start != Start::AtOnce).then_some(began),
    };
    let counted = run.count(settings, on_interval);
    // Whatever went wrong with the counting, the user's command is left to finish.
    run.supervisor.see_out()?;
    counted.map(|()| run.supervisor.ending)
}

/// Also gives the moment at which the counters started, or would have without a delay.
fn launch(
    settings: &Settings,
    first: &Batch,
    counters: &mut Vec<Counters>,
) -> Result<(Option<Workload>, Instant)> {
    let program = (!settings.command.is_empty()).then(|| Program::plain(&settings.command));
    let Some(program) = program.as_ref().filter(|_| first.target.is_none()) else {
        let began = Instant::now();
        if settings.start == Start::AtOnce {
            counters.iter_mut().try_for_each(Counters::start)?;
        }
        let started = program.map(|program| program.start(None, [None; 3])).transpose()?;
        return Ok((started.map(|started| started.workload), began));
    };
    let builder = first.builder.clone();
    let builder = if settings.start == Start::AtOnce { builder } else { builder.stopped() };
    let started = match settings.inside.as_ref().and_then(|_| settings.command()) {
        Some(traced) => {
            let (fresh, workload) = builder.spawn(traced)?;
            Started { began: Instant::now() - fresh.elapsed(), counters: Some(fresh), workload }
        }
        None => program.start(Some(&builder), [None; 3])?,
    };
    // The last run's are closed only now, as the last close of a tracepoint is slow.
    *counters = Vec::from_iter(started.counters);
    Ok((Some(started.workload), started.began))
}

struct Run<'a, 's> {
    counters: &'a mut [Counters],
    shifts: &'a mut Shifts<'s>,
    /// Those of the events, for `--control`.
    names: Vec<String>,
    /// When the delay ends, and the events that start then, since `--control` has not switched them.
    delayed: Option<(Instant, Vec<usize>)>,
    supervisor: Supervisor<'a>,
    began: Instant,
    off_since: Option<Instant>,
}

impl<'a, 's> Run<'a, 's> {
    fn count(&mut self, settings: &'a Settings, on_interval: OnInterval<'_, 's>) -> Result<()> {
        if let Some(control) = &settings.control {
            let rows = self.counters.iter().flat_map(|counters| counters.last_read().rows());
            self.names = rows.map(|row| row.name().to_owned()).collect();
            self.supervisor.switches_by_name = settings.is_one_run() && settings.inside.is_none();
            self.supervisor.obey(control, self.names.clone())?;
        }
        if let Start::After(delay) = settings.start
            && !self.lasts_through(delay, settings)?
        {
            return self.counters.iter_mut().try_for_each(Counters::stop);
        }
        let mut interval = settings.interval;
        let (mut tick, mut intervals) = (interval, 0);
        loop {
            match self.next_turn(tick.into_iter().chain(settings.timeout).min(), settings)? {
                Turn::Ended => break,
                Turn::Deadline => {}
                Turn::Switch(is_on) => {
                    self.switch(None, is_on)?;
                    continue;
                }
                Turn::SwitchEvent(event, is_on) => {
                    self.switch(Some(event), is_on)?;
                    continue;
                }
            }
            let so_far = self.times();
            let time = so_far.time + so_far.paused;
            intervals += 1;
            if settings.timeout.is_some_and(|timeout| time >= timeout)
                || Some(intervals) == settings.interval_count
            {
                self.supervisor.ending.timed_out = true;
                break;
            }
            if on_interval(self.counters, self.shifts, so_far)?.is_break() {
                interval = None;
                if self.supervisor.workload.is_none() {
                    break;
                }
            }
            tick = interval.map(|interval| next_multiple(interval, time));
        }
        self.counters.iter_mut().try_for_each(Counters::stop)?;
        let Ending { time, paused, .. } = self.times();
        (self.supervisor.ending.time, self.supervisor.ending.paused) = (time, paused);
        Ok(())
    }

    /// Begins anew after `delay`, or when `--control` cuts it short. False if the run ends first.
    fn lasts_through(&mut self, delay: Duration, settings: &Settings) -> Result<bool> {
        let (ends, mut waiting) = (self.began + delay, Vec::from_iter(0..self.names.len()));
        let turn = loop {
            let turn = self.next_turn(Some(delay), settings)?;
            if let Turn::SwitchEvent(event, _) = turn {
                waiting.retain(|&other| self.names[other] != self.names[event]);
            }
            match turn {
                Turn::Ended => return Ok(false),
                Turn::SwitchEvent(_, false) => {}
                turn => break turn,
            }
        };
        self.began = Instant::now();
        self.off_since = Some(self.began);
        let is_any_named = waiting.len() < self.names.len();
        self.delayed = is_any_named.then_some((ends, waiting));
        match turn {
            Turn::SwitchEvent(event, is_on) => self.switch(Some(event), is_on)?,
            Turn::Switch(is_on) => self.switch(None, is_on)?,
            _ if is_any_named => self.start_delayed()?,
            _ => self.switch(None, true)?,
        }
        self.supervisor.ending.paused = Duration::ZERO;
        Ok(true)
    }

    fn start_delayed(&mut self) -> Result<()> {
        let mut events = self.delayed.take().into_iter().flat_map(|(_, events)| events);
        events.try_for_each(|event| self.switch(Some(event), true))
    }

    /// Waits until `time` after the beginning.
    fn next_turn(&mut self, time: Option<Duration>, settings: &Settings) -> Result<Turn> {
        let deadline = time.map(|time| self.began + time);
        loop {
            let check = settings.inside.as_ref().map(|_| Instant::now() + TRACER_CHECK);
            let delay_ends = self.delayed.as_ref().map(|&(ends, _)| ends);
            let first = deadline.into_iter().chain(check).chain(delay_ends).min();
            let wait = |watch: &mut Watch, deadline, interrupts: &_| watch.wait(deadline, Some(interrupts));
            match self.supervisor.next_turn(first, wait)? {
                Turn::Deadline if first.is_some() && first == delay_ends => self.start_delayed()?,
                Turn::Deadline if first != deadline => {
                    self.counters.iter_mut().try_for_each(|counters| counters.read().map(drop))?;
                }
                turn => return Ok(turn),
            }
        }
    }

    fn switch(&mut self, event: Option<usize>, is_on: bool) -> Result<()> {
        let (order, time) = ((event.map(|event| &self.names[event][..]), is_on), self.times().time);
        if let Some((_, waiting)) = &mut self.delayed {
            waiting.retain(|&other| order.0.is_some_and(|name| name != self.names[other]));
        }
        let is_on = self.shifts.switch(order, self.counters, self.off_since.is_none(), time)?;
        match self.off_since {
            Some(since) if is_on => {
                self.supervisor.ending.paused += since.elapsed();
                self.off_since = None;
                self.counters.iter_mut().try_for_each(Counters::start)
            }
            None if !is_on => {
                self.counters.iter_mut().try_for_each(Counters::stop)?;
                self.off_since = Some(Instant::now());
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn times(&self) -> Ending {
        let (now, paused) = (Instant::now(), self.supervisor.ending.paused);
        let time = (self.off_since.unwrap_or(now) - self.began).saturating_sub(paused);
        Ending { time, paused: now - self.began - time, ..Ending::default() }
    }
}

/// Ticks are multiples of the interval, so lateness never adds up. Those already missed are skipped.
fn next_multiple(interval: Duration, after: Duration) -> Duration {
    after + interval - Duration::from_nanos((after.as_nanos() % interval.as_nanos()) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_stay_on_multiples_of_the_interval() {
        let next = |after| next_multiple(Duration::from_millis(10), Duration::from_micros(after)).as_micros();
        assert_eq!([next(10_000), next(10_900), next(47_300)], [20_000, 20_000, 50_000]);
    }
}
