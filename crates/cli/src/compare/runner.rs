//! Runs one command once, and stops the comparison if it fails.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use pmuon::{Builder, Counters, Error, Interrupts, Wake};
use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, memfd_create};

use super::commands::{Command, SHELL};
use super::flags::Flags;
use super::series::Run;
use super::tolerance::usual_meaning;
use crate::failure::{Failure, Result};
use crate::stat::Input;
use crate::supervisor::Supervisor;
use crate::text::printable;

/// How often a long run is looked in on.
const TICK: Duration = Duration::from_millis(500);
/// How much of a failed command's standard error is shown.
const TAIL_BYTES: u64 = 4096;
const TAIL_LINES: usize = 20;

pub struct Runner<'a> {
    flags: &'a Flags,
    interrupts: &'a Interrupts,
    prepare: Option<Command>,
    has_shell: bool,
    input: Input,
    null: File,
    /// Each pass's latest. They stay open until the next are, as the last close of a tracepoint is slow.
    counters: Vec<Option<Counters>>,
    pub by_ctrl_c: bool,
}

impl<'a> Runner<'a> {
    pub fn new(flags: &'a Flags, interrupts: &'a Interrupts, passes: usize, has_shell: bool) -> Result<Self> {
        let shell = flags.shell.as_deref().filter(|shell| !shell.trim().eq_ignore_ascii_case("none"));
        let prepare = |text| Command::new(text, None, shell.or(Some(SHELL)));
        Ok(Self {
            flags,
            interrupts,
            prepare: flags.prepare.as_deref().map(prepare).transpose()?,
            has_shell,
            input: Input::note_position(),
            null: File::options()
                .read(true)
                .write(true)
                .open("/dev/null")
                .map_err(|source| Failure::Output { place: "`/dev/null`".into(), source })?,
            counters: (0..passes).map(|_| None).collect(),
            by_ctrl_c: false,
        })
    }

    /// Whether something was piped to pmuon, which no command gets.
    pub fn has_unread_input(&self) -> bool {
        matches!(self.input, Input::Pipe)
            && rustix::io::ioctl_fionread(io::stdin()).is_ok_and(|bytes| bytes > 0)
    }

    /// `None` if it was interrupted.
    pub fn measure(
        &mut self,
        command: &Command,
        pass: Option<(usize, &Builder)>,
        on_tick: &mut dyn FnMut(),
    ) -> Result<Option<Run>> {
        if let Some(prepare) = self.prepare.take() {
            let prepared = self.run(&prepare, None, true, on_tick);
            self.prepare = Some(prepare);
            if prepared?.is_none() {
                return Ok(None);
            }
        }
        self.run(command, pass, false, on_tick)
    }

    fn run(
        &mut self,
        command: &Command,
        pass: Option<(usize, &Builder)>,
        is_preparation: bool,
        on_tick: &mut dyn FnMut(),
    ) -> Result<Option<Run>> {
        on_tick();
        self.input.rewind();
        if self.is_interrupted() {
            return Ok(None);
        }
        let (log, errors) = (Log::new().map_err(Log::failure)?, io::stderr());
        let input = (!matches!(self.input, Input::File(..))).then(|| self.null.as_fd());
        let streams = match self.flags.show_output {
            true => [input, Some(errors.as_fd()), None],
            false => [input, Some(self.null.as_fd()), Some(log.0.as_fd())],
        };
        let mut started = match command.program.start(pass.map(|(_, events)| events), streams) {
            Ok(started) => started,
            // Ctrl-C also ends a command that has yet to `exec`.
            Err(_) if self.is_interrupted() => return Ok(None),
            Err(error) => return Err(with_fix(error)),
        };
        let mut supervisor = Supervisor::new(Some(started.workload), None, self.interrupts);
        while supervisor.lasts_until(Some(Instant::now() + TICK))? {
            log.keep_only_tail();
            on_tick();
        }
        let wall = started.began.elapsed();
        let counts = started.counters.as_mut().map(|counters| counters.read().cloned()).transpose()?;
        if let Some((index, _)) = pass {
            self.counters[index] = started.counters;
        }
        if supervisor.ending.interrupted {
            self.by_ctrl_c = supervisor.ending.by_ctrl_c;
            return Ok(None);
        }
        let tolerance = self.flags.ignore_failure.as_ref().filter(|_| !is_preparation);
        let is_accepted =
            |code| code == 0 || tolerance.is_some_and(|it| it.accepts(code as u8, self.has_shell));
        let has_failed = |status: &ExitStatus| !status.code().is_some_and(is_accepted);
        if let Some(status) = supervisor.ending.exit.map(|exit| exit.status).filter(has_failed) {
            return Err(self.failure(command, status, &log, is_preparation));
        }
        let peak_bytes = supervisor.workload.and_then(|workload| command.program.peak_memory(&workload));
        Ok(Some(Run { wall, peak_bytes, counts }))
    }

    fn is_interrupted(&mut self) -> bool {
        let wake = self.interrupts.take();
        self.by_ctrl_c = matches!(wake, Some(Wake::Interrupted { from_terminal: true, .. }));
        wake.is_some()
    }

    fn failure(&self, command: &Command, status: ExitStatus, log: &Log, is_preparation: bool) -> Failure {
        let role = if is_preparation { "the preparation " } else { "" };
        let meaning =
            status.code().and_then(|code| usual_meaning(code as u8, self.has_shell || is_preparation));
        let ending = match (status.code(), &meaning) {
            (Some(code), Some(meaning)) => format!("exited with status {code}, as when {meaning}"),
            (Some(code), None) => format!("exited with status {code}"),
            (None, _) => format!("was killed by signal {}", status.signal().unwrap_or_default()),
        };
        let mut message = format!("{role}`{}` {ending}", printable(&command.text));
        let tail = log.tail();
        if !tail.is_empty() {
            message += &format!("\n  its standard error ended with:\n    {}", tail.join("\n    "));
        } else if !self.flags.show_output {
            message += "\n  it wrote nothing to standard error; --show-output shows its standard output too";
        }
        if let Some(code) = status.code().filter(|_| !is_preparation) {
            message += &format!("\n  fix: if that status is expected, add --ignore-failure={code}");
        }
        Failure::Refused(message)
    }

    pub fn close(self) {
        self.counters.into_iter().flatten().for_each(Counters::close_in_background);
    }
}

fn with_fix(error: Error) -> Failure {
    let fix = match &error {
        Error::Launch { source, .. } if source.kind() == ErrorKind::NotFound => {
            "put each command in quotes with its arguments, and ./ before a program in this directory"
        }
        Error::Launch { source, .. } if source.raw_os_error() == Some(libc::ENOEXEC) => {
            "if it is a script, begin it with a #! line, or add --shell sh"
        }
        _ => return error.into(),
    };
    Failure::Refused(format!("{}\n  fix: {fix}", printable(&error.to_string())))
}

/// A run's standard error. A pipe would have pmuon run beside the command to empty it.
struct Log(File);

impl Log {
    fn new() -> io::Result<Self> {
        Ok(Self(memfd_create("stderr", MemfdFlags::CLOEXEC)?.into()))
    }

    fn failure(source: io::Error) -> Failure {
        Failure::Output { place: "a buffer for the command's standard error".into(), source }
    }

    fn tail_start(&self) -> u64 {
        self.0.metadata().map_or(0, |file| file.len().saturating_sub(TAIL_BYTES))
    }

    fn keep_only_tail(&self) {
        // It fails only for an empty range.
        let _ =
            fallocate(&self.0, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, 0, self.tail_start());
    }

    fn tail(&self) -> Vec<String> {
        let mut bytes = [0; TAIL_BYTES as usize];
        let length = self.0.read_at(&mut bytes, self.tail_start()).unwrap_or(0);
        let text = String::from_utf8_lossy(&bytes[..length]).replace('\t', "    ");
        let lines: Vec<&str> = text.trim_end().lines().collect();
        lines[lines.len().saturating_sub(TAIL_LINES)..]
            .iter()
            .map(|line| printable(line).into_owned())
            .collect()
    }
}
