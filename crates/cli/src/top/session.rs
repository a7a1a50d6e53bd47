//! Waits for records, keys, signals and the next frame.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use pmuon::{HeldSignals, Interrupts, Wake, Watch};
use rustix::event::epoll;

use super::flags::{Flags, View};
use super::keys::{Key, decode};
use super::meter::{Meter, add_source};
use super::plain;
use super::screen::Screen;
use super::terminal::Terminal;
use super::transcript::Transcript;
use crate::failure::{Failure, Result};
use crate::output::Output;

/// The signals that stop or end a process, and those after which the screen must be drawn anew.
pub const SIGNALS: &[i32] = &[
    libc::SIGHUP,
    libc::SIGQUIT,
    libc::SIGTSTP,
    libc::SIGTTIN,
    libc::SIGTTOU,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
    libc::SIGVTALRM,
    libc::SIGPROF,
    libc::SIGABRT,
    libc::SIGPWR,
    libc::SIGXCPU,
    libc::SIGCONT,
    libc::SIGWINCH,
];

/// The screen gets a first frame this soon, however long the interval.
const FIRST_FRAME: Duration = Duration::from_millis(250);

/// The terminal is dropped, and so restored, before any signal is let through.
pub struct Interactive<'a> {
    terminal: Terminal,
    signals: HeldSignals,
    screen: Screen,
    transcript: Option<&'a Transcript>,
    /// The meter's set, to which the signals and the keyboard are added.
    ready: OwnedFd,
}

impl<'a> Interactive<'a> {
    pub fn new(
        terminal: Terminal,
        signals: HeldSignals,
        transcript: Option<&'a Transcript>,
        meter: &Meter,
        flags: &Flags,
    ) -> Result<Self> {
        let view = flags.view.first().copied().unwrap_or(View::Processes);
        let screen = Screen::new(meter.schema.subject.clone(), view, meter.schema.sort, flags.counts);
        let ready = meter.readiness().try_clone_to_owned().map_err(terminal_failure)?;
        add_source(&ready, signals.as_fd())?;
        Ok(Self { terminal, signals, screen, transcript, ready })
    }

    /// Deals with signals and keys, and draws if they or `is_stale` call for it. False once the user quits.
    fn attend(&mut self, mut is_stale: bool) -> io::Result<bool> {
        let mut must_enter = false;
        while let Some(signal) = self.signals.take() {
            match signal {
                libc::SIGWINCH => self.terminal.forget_screen(),
                libc::SIGCONT => must_enter = true,
                _ => {
                    self.terminal.leave();
                    self.signals.obey(signal);
                }
            }
            is_stale = true;
        }
        if must_enter || !self.terminal.is_ours() || !self.terminal.has_our_modes() {
            // In the background, what is typed is for the shell and must not wake us.
            let _ = epoll::delete(&self.ready, self.terminal.keyboard());
            self.terminal.enter()?;
            if !self.terminal.is_ours() {
                return Ok(true);
            }
            add_source(&self.ready, self.terminal.keyboard()).map_err(io::Error::other)?;
            is_stale = true;
        }
        for key in decode(&self.terminal.typed()?) {
            match key {
                Key::Letter(b'q' | b'Q') => return Ok(false),
                Key::Letter(0x0c) => self.terminal.forget_screen(),
                // It opens the row that the keys before it chose.
                Key::Letter(b'\n' | b'\r') if is_stale => self.draw()?,
                _ => {}
            }
            self.screen.press(key);
            is_stale = true;
        }
        if is_stale {
            self.draw()?;
        }
        Ok(true)
    }

    fn draw(&mut self) -> io::Result<()> {
        let output = self.transcript.and_then(Transcript::last_line);
        self.terminal.draw(self.screen.lines(self.terminal.size(), output))
    }
}

fn terminal_failure(source: impl Into<io::Error>) -> Failure {
    Failure::Output { place: "the terminal".into(), source: source.into() }
}

/// Shows frames until the run ends. `Wake::Deadline` means that it was ended here, by `q`, `-n` or a closed pipe.
pub fn run(
    flags: &Flags,
    meter: &mut Meter,
    mut interactive: Option<Interactive<'_>>,
    output: &mut Output,
    (watch, interrupts): (&mut Watch, &Interrupts),
) -> Result<Wake> {
    let interval = flags.interval.unwrap_or(flags.delay);
    let is_hurried = interactive.is_some() && flags.frames.is_none();
    let mut due = Instant::now() + if is_hurried { interval.min(FIRST_FRAME) } else { interval };
    let (mut frames, mut is_stale) = (0, true);
    loop {
        if let Some(interactive) = &mut interactive
            && !interactive.attend(std::mem::take(&mut is_stale)).map_err(terminal_failure)?
        {
            return Ok(Wake::Deadline);
        }
        let Some(wake) = watch.wait_or_read(Some(due), Some(interrupts), Some(meter.readiness()))? else {
            meter.read_rings()?;
            continue;
        };
        if interactive.is_some() && matches!(wake, Wake::Interrupted { .. }) {
            return Ok(wake);
        }
        let frame = meter.frame()?;
        frames += 1;
        let is_last = wake != Wake::Deadline || Some(frames) == flags.frames;
        // The last frame stays when the screen has gone.
        if is_last {
            interactive = None;
        }
        match &mut interactive {
            Some(interactive) => interactive.screen.show(frame),
            None => {
                if !output.write_unless_stalled(&plain::render(&frame, flags), interrupts) {
                    return Ok(interrupts.take().unwrap_or(wake));
                }
            }
        }
        if is_last || output.is_closed() || output.has_failed() {
            return Ok(wake);
        }
        // Frames keep to their times, and those that were missed are not made up.
        let now = Instant::now();
        due = Some(due + interval).filter(|&next| next > now + interval / 2).unwrap_or(now + interval);
        is_stale = true;
    }
}
