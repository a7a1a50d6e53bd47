//! Waits for a command or a running target, passes signals on, and sees the command out.

use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use pmuon::{Error, Exit, Interrupts, Result, Target, Wake, Watch, Workload};

use crate::control::{Control, Order};
use crate::failure::Failure;

/// The exit status when pmuon itself fails.
pub const FAILED: u8 = 125;
pub const INTERRUPTED: u8 = 128 + libc::SIGINT as u8;

/// How long a command gets between `SIGTERM` and `SIGKILL`.
const GRACE: Duration = Duration::from_secs(2);

/// A signal may have gone to the whole process group, and many programs take a second one as an
/// order to abort. So the command gets this long to act on a first.
const GROUP_SIGNAL_GRACE: Duration = Duration::from_millis(500);

/// How a run ended.
#[derive(Clone, Copy, Default)]
pub struct Ending {
    pub exit: Option<Exit>,
    /// For how long it was counted.
    pub time: Duration,
    /// For how long `--control` had the counting off.
    pub paused: Duration,
    pub interrupted: bool,
    pub by_ctrl_c: bool,
    pub timed_out: bool,
    /// Whether it was `stop` from `--control` that cut the time short.
    pub was_stopped: bool,
    /// Whether the running processes or threads that were counted have exited.
    pub target_gone: bool,
}

impl Ending {
    /// What to tell the user, if pmuon has ended the command.
    pub fn why_cut_short(&self) -> Option<&'static str> {
        (self.timed_out && self.exit.is_some()).then_some(match self.was_stopped {
            true => "--control said to stop, and pmuon ended the command",
            false => "the time was up, and pmuon ended the command",
        })
    }

    fn note(&mut self, interrupt: Option<Wake>) {
        self.interrupted |= interrupt.is_some();
        self.by_ctrl_c |= matches!(interrupt, Some(Wake::Interrupted { from_terminal: true, .. }));
    }
}

/// The status as a shell would give it.
pub fn exit_code(exit: Exit) -> u8 {
    exit.status.code().unwrap_or_else(|| 128 + exit.status.signal().unwrap_or(0)) as u8
}

pub fn status_for(failure: &Failure) -> u8 {
    match failure {
        Failure::Library(Error::Launch { source, .. }) if source.kind() == ErrorKind::NotFound => 127,
        Failure::Library(Error::Launch { .. }) => 126,
        _ => FAILED,
    }
}

/// What ends a wait.
pub enum Turn {
    Deadline,
    Ended,
    /// `--control` has asked to start or stop measuring. The next wait acknowledges it.
    Switch(bool),
    /// The same for the event at this position among those of [`Supervisor::obey`].
    SwitchEvent(usize, bool),
}

pub struct Supervisor<'a> {
    pub workload: Option<Workload>,
    pub ending: Ending,
    /// Whether the caller takes [`Turn::SwitchEvent`].
    pub switches_by_name: bool,
    watch: Watch,
    interrupts: &'a Interrupts,
    /// When to send the command a signal that pmuon was sent.
    to_pass_on: Option<(Instant, i32)>,
    /// With the names of the events.
    control: Option<(&'a Control, Vec<String>)>,
    owes_answer: bool,
}

impl<'a> Supervisor<'a> {
    /// The run lasts as long as the command, or without one as long as the target.
    pub fn new(workload: Option<Workload>, target: Option<&Target>, interrupts: &'a Interrupts) -> Self {
        let watched = workload.as_ref().map(|workload| Target::Process(workload.id()));
        let watch = Watch::new(watched.as_ref().or(target).unwrap_or(&Target::AllCpus));
        Self {
            workload,
            ending: Ending::default(),
            switches_by_name: false,
            watch,
            interrupts,
            to_pass_on: None,
            control: None,
            owes_answer: false,
        }
    }

    pub fn obey(&mut self, control: &'a Control, events: Vec<String>) -> Result<()> {
        self.control = Some((control, events));
        control.listen(self.interrupts)
    }

    pub fn see_out(&mut self) -> Result<()> {
        self.answer();
        while self.workload.is_some() && self.ending.exit.is_none() {
            if self.ending.timed_out {
                self.signal(libc::SIGTERM)?;
                if self.lasts_until(Some(Instant::now() + GRACE))? {
                    self.signal(libc::SIGKILL)?;
                }
            }
            if self.ending.exit.is_none() {
                self.lasts_until(None)?;
            }
        }
        Ok(())
    }

    /// Waits for `deadline`. False if the run ends first.
    pub fn lasts_until(&mut self, deadline: Option<Instant>) -> Result<bool> {
        self.works_until(deadline, |watch, deadline, interrupts| watch.wait(deadline, Some(interrupts)))
    }

    /// The same, with `wait` in place of [`Watch::wait`], for a caller that has work to do meanwhile.
    pub fn works_until<E: From<Error>>(
        &mut self,
        deadline: Option<Instant>,
        mut wait: impl FnMut(&mut Watch, Option<Instant>, &Interrupts) -> Result<Wake, E>,
    ) -> Result<bool, E> {
        loop {
            match self.next_turn(deadline, &mut wait)? {
                Turn::Deadline => return Ok(true),
                Turn::Ended => return Ok(false),
                Turn::Switch(_) | Turn::SwitchEvent(..) => {}
            }
        }
    }

    /// The same for a caller that obeys `--control`.
    pub fn next_turn<E: From<Error>>(
        &mut self,
        deadline: Option<Instant>,
        mut wait: impl FnMut(&mut Watch, Option<Instant>, &Interrupts) -> Result<Wake, E>,
    ) -> Result<Turn, E> {
        loop {
            self.answer();
            if let Some(order) = self
                .control
                .as_ref()
                .and_then(|(control, events)| control.next_order(events, self.switches_by_name))
            {
                self.owes_answer = true;
                if let Order::SwitchEvent(event, is_on) = order {
                    return Ok(Turn::SwitchEvent(event, is_on));
                } else if order != Order::Stop {
                    return Ok(Turn::Switch(order == Order::Enable));
                } else if !self.ending.timed_out {
                    (self.ending.timed_out, self.ending.was_stopped) = (true, true);
                    return Ok(Turn::Ended);
                }
                continue;
            }
            let first = deadline.into_iter().chain(self.to_pass_on.map(|(when, _)| when)).min();
            match wait(&mut self.watch, first, self.interrupts)? {
                Wake::Deadline => match self.to_pass_on.take_if(|(when, _)| Some(*when) == first) {
                    Some((_, signal)) => self.signal(signal)?,
                    None => return Ok(Turn::Deadline),
                },
                Wake::Exited => {
                    self.ending.exit = self.workload.as_mut().map(Workload::wait).transpose()?;
                    self.ending.target_gone = self.workload.is_none();
                    // Ctrl-C may have ended the command before we heard of it.
                    self.ending.note(self.interrupts.take());
                    return Ok(Turn::Ended);
                }
                Wake::Interrupted { signal: libc::SIGIO, .. } => {
                    self.control.iter().for_each(|(control, _)| control.receive(self.interrupts));
                }
                // A command decides for itself what the signal means.
                wake @ Wake::Interrupted { signal, from_terminal } => {
                    self.ending.note(Some(wake));
                    let Some(workload) = &self.workload else { return Ok(Turn::Ended) };
                    if !workload.is_in_our_process_group() {
                        workload.signal(signal)?;
                    } else if !from_terminal {
                        self.to_pass_on.get_or_insert((Instant::now() + GROUP_SIGNAL_GRACE, signal));
                    }
                }
            }
        }
    }

    fn answer(&mut self) {
        let is_owed = std::mem::take(&mut self.owes_answer);
        self.control.iter().filter(|_| is_owed).for_each(|(control, _)| control.acknowledge());
    }

    fn signal(&self, signal: i32) -> Result<()> {
        self.workload.as_ref().map_or(Ok(()), |workload| workload.signal(signal))
    }
}
