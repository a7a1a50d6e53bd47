//! `pmuon top`.

mod flags;
mod frame;
mod keys;
mod ledger;
mod meter;
mod open;
mod plain;
mod rows;
mod schema;
mod screen;
mod session;
mod table;
mod terminal;
mod transcript;

pub use flags::Flags;
use pmuon::table::with_commas;
use pmuon::{HeldSignals, Interrupts, Wake, Workload};

use self::meter::Meter;
use self::open::Request;
use self::session::Interactive;
use self::terminal::Terminal;
use self::transcript::Transcript;
use crate::failure::{Failure, Result};
use crate::output::{Output, Stream};
use crate::supervisor::{Supervisor, exit_code};
use crate::text::{DOUBTFUL, say};

pub fn run(flags: Flags) -> Result<()> {
    let request = Request::new(&flags)?;
    let mut output = Output::open(None, false, Stream::Out)?;
    pmuon::raise_descriptor_limit();
    let interrupts = Interrupts::catch()?;
    let terminal = if flags.plain { None } else { Terminal::of_standard_streams() };
    let terminal = terminal
        .map(|terminal| HeldSignals::hold(session::SIGNALS).map(|signals| (terminal, signals)))
        .transpose()?;
    let mut command = crate::target::command(&flags.command);
    let transcript = command.as_mut().filter(|_| terminal.is_some()).map(Transcript::of).transpose();
    let transcript =
        transcript.map_err(|error| Failure::Refused(format!("cannot take the command's output: {error}")))?;

    let mut opened = request.open(command.take_if(|_| request.target.is_none()))?;
    let workload = opened.workload.take();
    let mut meter = match Meter::new(opened, request.target.clone()) {
        Ok(meter) => meter,
        Err(error) => {
            let mut supervisor = Supervisor::new(workload, None, &interrupts);
            supervisor.ending.timed_out = true;
            return Err(supervisor.see_out().err().unwrap_or(error).into());
        }
    };
    let workload = workload.or(command.map(Workload::spawn).transpose()?);
    let mut supervisor = Supervisor::new(workload, request.target.as_ref(), &interrupts);

    // The supervisor waits on after a signal, while the command decides what to do about it.
    let mut session = Some(terminal);
    let outcome = supervisor.works_until(None, |watch, deadline, interrupts| {
        let Some(terminal) = session.take() else { return Ok(watch.wait(deadline, Some(interrupts))?) };
        let interactive = terminal.map(|(terminal, signals)| {
            Interactive::new(terminal, signals, transcript.as_ref(), &meter, &flags)
        });
        let wake: Result<Wake> = interactive.transpose().and_then(|interactive| {
            session::run(&flags, &mut meter, interactive, &mut output, (watch, interrupts))
        });
        release(transcript.as_ref());
        wake
    });
    meter.close();
    // After a failure too, which would otherwise go untold until the command ends.
    supervisor.ending.timed_out = !matches!(outcome, Ok(false));
    supervisor.see_out()?;
    release(transcript.as_ref());
    match supervisor.ending.exit.map(exit_code) {
        Some(_) if supervisor.ending.timed_out => say(DOUBTFUL, "note:", "pmuon ended the command"),
        Some(status @ 1..) => say(DOUBTFUL, "note:", &format!("the command's exit status was {status}")),
        _ => {}
    }
    outcome.and(output.finish())
}

fn release(transcript: Option<&Transcript>) {
    if let Some(dropped @ 1..) = transcript.map(Transcript::release) {
        let size = with_commas(dropped, 0);
        say(
            DOUBTFUL,
            "note:",
            &format!("the first {size} bytes of the command's output were not kept\n  fix: add --plain"),
        );
    }
}
