//! `pmuon stat`.

mod flags;
mod function;
mod input;
mod measure;
mod metrics;
mod printer;
mod rates;
mod render;
mod repeat;
mod report;
mod settings;
mod shifts;
mod times;

use std::ops::ControlFlow;
use std::time::Duration;

pub use flags::Flags;
pub use input::Input;
pub use metrics::work_out as work_out_metric;
use pmuon::{Counters, Counts, Interrupts};
pub use report::Amount;
pub use settings::default_events;

use self::measure::Ending;
use self::printer::Printer;
use self::repeat::Runs;
use self::report::{Describer, Report};
use self::settings::Settings;
use self::shifts::Shifts;
use crate::failure::{Failure, Result};
use crate::output::{Output, Stream};
use crate::supervisor::{FAILED, INTERRUPTED};

/// Gives the exit status.
pub fn run(flags: Flags) -> Result<u8> {
    let settings = Settings::new(&flags)?;
    let path = flags.output.as_deref().map(crate::output::own_path).transpose()?;
    let output = Output::open(path.as_deref(), flags.append, Stream::Err)?;
    pmuon::raise_descriptor_limit();
    let mut counters = measure::open_targets(&settings.passes[0])?;
    settings.inside.iter().try_for_each(|inside| inside.check_attached(&mut counters))?;
    let interrupts = Interrupts::catch_to_save_results()?;
    let printer = Printer::new(&flags, &settings, output, &interrupts);
    let describer = Describer::new(&settings, &counters);
    let mut stat = Stat { settings: &settings, describer, interrupts: &interrupts, printer };
    let status = match settings.is_one_run() {
        true => stat.once(&mut counters),
        false => stat.repeatedly(&mut counters, settings.repeat.unwrap_or(1)),
    };
    counters.into_iter().for_each(Counters::close_in_background);
    let died_of_ctrl_c = stat.printer.by_ctrl_c && matches!(status, Ok(INTERRUPTED));
    if !stat.printer.finish()? {
        return Ok(FAILED);
    }
    if died_of_ctrl_c {
        interrupts.die_of_ctrl_c();
    }
    status
}

struct Stat<'a> {
    settings: &'a Settings,
    describer: Describer<'a>,
    interrupts: &'a Interrupts,
    printer: Printer<'a>,
}

/// One run of each pass. The ending has mean times, and the first failure.
struct Round {
    laps: Vec<Counts>,
    times: Vec<Duration>,
    ending: Ending,
}

impl Round {
    fn report<'a>(&'a self, describer: &'a Describer<'_>) -> Report<'a> {
        let whole =
            describer.report(&self.laps.iter().collect::<Vec<_>>(), self.ending.time, self.ending.exit);
        Report { pass_times: self.times.clone(), ..whole }
    }
}

impl Stat<'_> {
    fn once(&mut self, counters: &mut Vec<Counters>) -> Result<u8> {
        let Self { settings, describer, interrupts, printer } = self;
        let (mut printed_until, mut shifts) = (Duration::ZERO, Shifts::new(describer));
        let mut print_lap =
            |counters: &mut [Counters], shifts: &mut Shifts<'_>, ending: Ending, is_last: bool| {
                let elapsed = ending.time - std::mem::replace(&mut printed_until, ending.time);
                // With counting off from start to end, an interval has nothing to show.
                if elapsed.is_zero() && (!is_last || printer.has_printed()) {
                    printer.note_ending(ending);
                    return Ok(ControlFlow::Continue(()));
                }
                if settings.inside.is_some() {
                    counters.iter_mut().try_for_each(|counters| counters.read().map(drop))?;
                    printer.learn(counters);
                }
                let laps: Vec<&Counts> = counters.iter_mut().map(Counters::lap).collect::<Result<_, _>>()?;
                let time = settings.interval.map(|_| ending.time + ending.paused);
                let mut report = Report { time, ..describer.report(&laps, elapsed, ending.exit) };
                shifts.complete(&mut report, ending.time);
                printer.print(&mut report, ending);
                Ok(if printer.is_closed() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            };
        let ending = measure::run(
            settings,
            &settings.passes[0][0],
            counters,
            interrupts,
            &mut shifts,
            &mut |counters, shifts, so_far| print_lap(counters, shifts, so_far, false),
        )?;
        settings.inside.iter().try_for_each(|inside| inside.check(counters))?;
        let _ = print_lap(counters, &mut shifts, ending, true)?;
        printer.verdict()
    }

    fn repeatedly(&mut self, counters: &mut Vec<Counters>, wanted: u64) -> Result<u8> {
        let (mut runs, mut last, mut interrupted) = (Runs::default(), None::<Round>, false);
        let (input, mut setback) = (Input::note_position(), Ok(()));
        while runs.len() < wanted
            && !interrupted
            && !last.as_ref().is_some_and(|round| round.ending.target_gone)
        {
            let round = match self.every_pass(counters, &input, last.is_none()) {
                Ok(round) => round,
                // The runs so far are still worth having.
                Err(error) => {
                    setback = Err(error);
                    break;
                }
            };
            let Round { laps, ending, .. } = &round;
            // A run that was cut short would drag the mean down.
            if (ending.interrupted || ending.target_gone) && last.is_some() {
                interrupted = ending.interrupted;
                self.printer.by_ctrl_c = ending.by_ctrl_c;
                break;
            }
            if laps.len() < self.settings.passes.len() {
                return Err(Failure::Refused(format!(
                    "interrupted in run {} of the {} that --exact takes",
                    laps.len(),
                    self.settings.passes.len()
                )));
            }
            runs.add(&round.report(&self.describer));
            interrupted = ending.interrupted || self.interrupts.take().is_some();
            last = Some(round);
        }
        let Some(last) = last else { return setback.map(|()| FAILED) };
        let mut report = last.report(&self.describer);
        if self.settings.repeat.is_some() {
            runs.summarise(&mut report);
        }
        let is_unfinished = runs.len() < wanted && wanted != u64::MAX;
        if is_unfinished {
            report.notes.push(format!("stopped after {} of {wanted} runs", runs.len()));
        }
        if let passes @ 2.. = self.settings.passes.len() {
            report.notes.push(format!(
                "--exact ran the command {passes} times for these counts; the times are means"
            ));
        }
        report.notes.extend(
            input
                .caveat()
                .filter(|_| !self.settings.command.is_empty() && (runs.len() > 1 || last.laps.len() > 1)),
        );
        self.printer.learn(counters);
        self.printer.print(&mut report, last.ending);
        let status = setback.and(self.printer.verdict())?;
        // Ctrl-C is how `-r 0` is meant to end. Any other series that it ends is unfinished.
        Ok(if interrupted && is_unfinished && status == 0 { INTERRUPTED } else { status })
    }

    /// Runs each pass once, unless interrupted.
    fn every_pass(&self, counters: &mut Vec<Counters>, input: &Input, is_first: bool) -> Result<Round> {
        let (passes, mut laps, mut endings) = (&self.settings.passes, Vec::new(), Vec::new());
        for (index, batches) in passes.iter().enumerate() {
            if passes.len() > 1 && batches[0].target.is_some() && (index > 0 || !is_first) {
                // The last pass's would hold their counters.
                counters.clear();
                *counters = measure::open_targets(batches)?;
            }
            input.rewind();
            let shifts = &mut Shifts::new(&self.describer);
            let ending = measure::run(
                self.settings,
                &batches[0],
                counters,
                self.interrupts,
                shifts,
                &mut |_, _, _| Ok(ControlFlow::Break(())),
            )?;
            self.settings.inside.iter().try_for_each(|inside| inside.check(counters))?;
            for each in counters.iter_mut() {
                laps.push(each.lap()?.clone());
            }
            endings.push(ending);
            if ending.interrupted {
                break;
            }
        }
        let times = endings.iter().map(|ending| ending.time).collect();
        Ok(Round { laps, times, ending: Ending::mean(&endings) })
    }
}
