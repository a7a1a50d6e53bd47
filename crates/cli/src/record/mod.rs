//! `pmuon record`.

mod destination;
mod dry_run;
mod flags;
mod launch;
mod step;
mod summary;

use std::sync::Arc;
use std::time::Instant;

pub use flags::{Flags, with_level_set_apart};
use pmuon::sample::Role;
use pmuon::{Interrupts, Target, Watch, Workload};
use pmuon_profile::recorder::{self, Options, Recorder, Source};

use self::destination::Destination;
use self::launch::Launch;
use crate::control::{Control, Start};
use crate::failure::{Failure, Result};
use crate::supervisor::{INTERRUPTED, Supervisor, Turn, exit_code};
use crate::text::{BAD, DOUBTFUL, STRONG, say};

/// Gives the exit status.
pub fn run(mut flags: Flags) -> Result<u8> {
    step::check(&flags)?;
    let control = flags.control.open()?;
    if !flags.dry_run {
        flags.output = crate::output::own_path(&flags.output)?;
    }
    let mut launch = Launch::new(&flags)?;
    if flags.dry_run {
        return launch.dry_run().map(|()| 0);
    }
    flags.command.first().map_or(Ok(()), |program| destination::refuse_program(&flags.output, program))?;
    pmuon::raise_descriptor_limit();
    // Ctrl-C must still end the wait for a FIFO's reader, but not find a file half replaced.
    let early =
        (!Destination::may_wait(&flags.output)).then(Interrupts::catch_to_save_results).transpose()?;
    let mut destination = Destination::open(&flags.output)?;
    let interrupts = Arc::new(early.map_or_else(Interrupts::catch_to_save_results, Ok)?);
    launch.diverts_output = destination.is_standard_output;

    let (sampler, mut workload) = launch.open()?;
    let mut recorder = match start(&flags, &launch, sampler, &destination, &interrupts, &mut workload) {
        Ok(recorder) => recorder,
        Err(failure) => {
            drop(destination);
            see_out(&mut Supervisor::new(workload, None, &interrupts), Some(&failure))?;
            return Err(failure);
        }
    };
    launch.notes.extend(recorder.sampler().notes().iter().cloned().chain(destination.keep()));
    launch.notes.iter().filter(|_| !flags.quiet).for_each(|note| say(DOUBTFUL, "note:", note));
    let sampled = summary::sampled(recorder.sampler().events());

    let mut supervisor = Supervisor::new(workload, launch.target.as_ref(), &interrupts);
    let recorded = record(&flags, control.as_ref(), &mut recorder, &mut supervisor);
    let (summary, finished) = recorder.finish();
    let outcome = recorded.and(finished).map_err(|error| explain(error, &destination));
    see_out(&mut supervisor, outcome.as_ref().err())?;

    if !flags.quiet {
        say(STRONG, "recorded", &summary::headline(&summary, &sampled, &destination.place));
        summary.stepping.inspect(|cost| say(STRONG, "stepped", &step::summary(cost, &flags.step)));
        supervisor.ending.why_cut_short().inspect(|note| say(DOUBTFUL, "note:", note));
        summary::cut_off_stacks(&summary, launch.call_graph).inspect(|note| say(DOUBTFUL, "note:", note));
    }
    summary::warnings(&summary).iter().for_each(|warning| say(BAD, "warning:", warning));
    let status = outcome.map(|()| supervisor.ending.exit.map_or(0, exit_code))?;
    if supervisor.ending.by_ctrl_c && status == INTERRUPTED {
        interrupts.die_of_ctrl_c();
    }
    Ok(status)
}

/// Begins the file. With a running target, it also starts the command and any sampling that is not delayed.
fn start(
    flags: &Flags,
    launch: &Launch<'_>,
    sampler: Source,
    destination: &Destination,
    interrupts: &Arc<Interrupts>,
    workload: &mut Option<Workload>,
) -> Result<Recorder> {
    let options = Options {
        compression: flags.compression,
        command_line: std::env::args_os().collect(),
        running: launch.target.clone(),
        interrupts: Some(interrupts.clone()),
    };
    let mut recorder = Recorder::new(sampler, destination.file()?, destination.form, &options)
        .map_err(|error| explain(error, destination))?;
    if launch.target.is_some() {
        if flags.control.start() == Start::AtOnce {
            recorder.sampler().start()?;
        }
        *workload = launch.command().map(Workload::spawn).transpose()?;
        if let Some(workload) = workload {
            recorder.sampler().end_with(Watch::new(&Target::Process(workload.id())));
        }
    }
    Ok(recorder)
}

/// Whatever went wrong with the recording, the user's command is left to finish.
fn see_out(supervisor: &mut Supervisor<'_>, failure: Option<&Failure>) -> Result<()> {
    let is_running = supervisor.workload.is_some() && supervisor.ending.exit.is_none();
    if let Some(failure) = failure.filter(|_| is_running) {
        say(BAD, "warning:", &format!("recording has stopped, and the command runs on: {failure}"));
    }
    Ok(supervisor.see_out()?)
}

fn record<'a>(
    flags: &Flags,
    control: Option<&'a Control>,
    recorder: &mut Recorder,
    supervisor: &mut Supervisor<'a>,
) -> Result<(), recorder::Error> {
    if let Some(control) = control {
        let sampled =
            recorder.sampler().events().iter().filter(|event| matches!(event.role, Role::Sampled(_)));
        supervisor.obey(control, sampled.map(|event| event.name().to_owned()).collect())?;
    }
    let start = flags.control.start();
    let mut has_begun = start == Start::AtOnce;
    let mut delay = if let Start::After(delay) = start { Some(delay) } else { None };
    let mut since = Instant::now();
    loop {
        let deadline = delay.or(flags.timeout).map(|time| since + time);
        let wait =
            |_: &mut Watch, deadline, interrupts: &_| recorder.record_until(deadline, Some(interrupts));
        let is_on = match supervisor.next_turn(deadline, wait)? {
            Turn::Switch(is_on) => is_on,
            Turn::Deadline if delay.is_some() => true,
            turn => {
                supervisor.ending.timed_out |= matches!(turn, Turn::Deadline);
                break;
            }
        };
        if delay.take().is_some() {
            since = Instant::now();
        }
        has_begun |= is_on;
        if is_on { recorder.sampler().start() } else { recorder.sampler().stop() }?;
    }
    if !has_begun {
        say(BAD, "warning:", &format!("the run ended before sampling began\n  fix: {}", start.fix()));
    }
    Ok(())
}

fn explain(error: recorder::Error, destination: &Destination) -> Failure {
    match error {
        recorder::Error::Sampling(error) => error.into(),
        recorder::Error::Write(source) => destination.failure(source),
        recorder::Error::Tracepoints(_) => Failure::Refused(error.to_string()),
    }
}
