//! perf's `--control` protocol, by which another program starts and stops the measuring.

use std::cell::RefCell;
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use pmuon::Interrupts;
use rustix::event::PollFlags;
use rustix::fs::{OFlags, fcntl_getfl};

use crate::failure::{Failure, Result};
use crate::output::is_ready;
use crate::target::time;
use crate::text::{BAD, Palette, printable};

/// perf sends the zero byte too, and its clients read five.
const ACK: &[u8] = b"ack\n\0";
const LONGEST_COMMAND: usize = 4096;
const FORMS: &str = "expected fifo:CTL[,ACK] or fd:CTL[,ACK], such as fifo:ctl.fifo,ack.fifo or fd:3,4";

#[derive(Args)]
pub struct ControlFlags {
    /// Start after MS milliseconds; -1 waits for `enable` from --control
    #[arg(short = 'D', long, value_name = "MS", value_parser = start, allow_negative_numbers = true, help_heading = "Timing")]
    delay: Option<Start>,
    /// Take perf's commands (enable, disable, ping, stop, evlist) from CTL, and answer each on ACK
    #[arg(long, value_name = "fifo:CTL[,ACK]|fd:CTL[,ACK]", value_parser = ends, help_heading = "Timing")]
    control: Option<Ends>,
}

/// When measuring begins.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    AtOnce,
    After(Duration),
    WhenEnabled,
}

#[derive(Clone)]
struct Ends(End, Option<End>);

#[derive(Clone)]
enum End {
    Fifo(PathBuf),
    Descriptor(i32),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Order {
    Enable,
    Disable,
    /// Enable or disable those of the events that have the name at this position.
    SwitchEvent(usize, bool),
    Stop,
}

pub struct Control {
    commands: File,
    answers: Option<File>,
    unread: RefCell<Vec<u8>>,
}

impl ControlFlags {
    pub fn start(&self) -> Start {
        self.delay.unwrap_or(Start::AtOnce)
    }

    /// It comes before any file is opened, which could take the number of a descriptor that is missing.
    pub fn open(&self) -> Result<Option<Control>> {
        let Some(Ends(commands, answers)) = &self.control else {
            let problem = "with -D -1 nothing would start the measuring\n  fix: add --control";
            return if self.start() == Start::WhenEnabled {
                Err(Failure::Usage(problem.into()))
            } else {
                Ok(None)
            };
        };
        // The copy of one descriptor must not be taken for the other.
        answers.iter().try_for_each(|answers| answers.open(true).map(drop))?;
        let commands = commands.open(false)?;
        let answers = answers.as_ref().map(|answers| answers.open(true)).transpose()?;
        let is_fifo = commands.metadata().is_ok_and(|file| file.file_type().is_fifo());
        if is_fifo && answers.as_ref().is_some_and(|it| crate::output::are_one_file(it, &commands)) {
            return Err(Failure::Usage(
                "--control would read its own answers\n  fix: give it two pipes".into(),
            ));
        }
        Ok(Some(Control { commands, answers, unread: RefCell::default() }))
    }
}

impl Start {
    /// What to do about a run that has ended first.
    pub fn fix(self) -> &'static str {
        if self == Self::WhenEnabled {
            "send `enable` to --control, and wait for the answer"
        } else {
            "shorten -D"
        }
    }
}

impl End {
    fn open(&self, is_written: bool) -> Result<File> {
        match self {
            Self::Fifo(path) => {
                // Open both ways, it neither waits for a peer nor ends when one leaves.
                let file = match path.metadata() {
                    Ok(file) if !file.file_type().is_fifo() => Err(io::Error::other("it is not a FIFO")),
                    _ => OpenOptions::new().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path),
                };
                let path = printable(&path.to_string_lossy()).into_owned();
                file.map_err(|why| {
                    Failure::Usage(format!(
                        "--control cannot use `{path}`: {why}\n  fix: make one with `mkfifo`"
                    ))
                })
            }
            Self::Descriptor(number) => {
                let (wrong, way, sign) = if is_written {
                    (OFlags::RDONLY, "writing", '>')
                } else {
                    (OFlags::WRONLY, "reading", '<')
                };
                let copy = pmuon::copy_descriptor(*number).ok();
                let copy =
                    copy.filter(|copy| fcntl_getfl(copy).is_ok_and(|flags| flags & OFlags::RWMODE != wrong));
                copy.map(File::from).ok_or_else(|| {
                    Failure::Usage(format!(
                        "--control cannot use descriptor {number}: it is not open for {way}\n  \
                         fix: pass it on, as with `{number}{sign}FIFO` (sudo closes it), or use fifo:"
                    ))
                })
            }
        }
    }
}

impl Control {
    /// Has a command end any wait for `interrupts`.
    pub fn listen(&self, interrupts: &Interrupts) -> pmuon::Result<()> {
        interrupts.watch_input(Some(std::os::fd::AsFd::as_fd(&self.commands)))
    }

    /// Takes in what has been sent.
    pub fn receive(&self, interrupts: &Interrupts) {
        let mut bytes = [0; LONGEST_COMMAND];
        match (&self.commands).read(&mut bytes) {
            Ok(length @ 1..) => self.unread.borrow_mut().extend(&bytes[..length]),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            // The measuring goes on as it is.
            _ => {
                self.unread.borrow_mut().push(b'\n');
                let _ = interrupts.watch_input(None);
            }
        }
    }

    /// The next command that the caller must carry out and [acknowledge](Self::acknowledge).
    pub fn next_order(&self, events: &[String], by_name: bool) -> Option<Order> {
        loop {
            let line = take_command(&mut self.unread.borrow_mut())?;
            let (verb, rest) = line.split_once(char::is_whitespace).unwrap_or((&line, ""));
            let named = pmuon::events::position_of_name(rest.trim(), events.iter().map(String::as_str));
            let is_for_all = rest.is_empty()
                || named.is_some_and(|named| events.iter().all(|event| *event == events[named]));
            let verb = verb.to_ascii_lowercase();
            match &verb[..] {
                "" => continue,
                "enable" if is_for_all => return Some(Order::Enable),
                "disable" if is_for_all => return Some(Order::Disable),
                "stop" => return Some(Order::Stop),
                "ping" => {}
                "evlist" => events.iter().for_each(|event| say(&format!("{}\n", printable(event)))),
                "enable" | "disable" => match named {
                    Some(event) if by_name => return Some(Order::SwitchEvent(event, verb == "enable")),
                    Some(_) => ignore(&line, "with these flags the events start and stop together"),
                    None => ignore(&line, "no event has that name; `evlist` prints theirs"),
                },
                "snapshot" => ignore(&line, "pmuon keeps no ring for snapshots"),
                _ => ignore(&line, "the commands are enable, disable, ping, stop and evlist"),
            }
            // Even one that failed is answered, or its sender would wait for ever.
            self.acknowledge();
        }
    }

    /// An answer for which there is no room has no reader.
    pub fn acknowledge(&self) {
        if let Some(mut answers) =
            self.answers.as_ref().filter(|it| is_ready(it, PollFlags::OUT, Duration::ZERO))
        {
            let _ = answers.write(ACK);
        }
    }
}

/// A command ends with a line break or a zero byte. Like perf, this also takes a whole word that has neither.
fn take_command(unread: &mut Vec<u8>) -> Option<String> {
    let is_whole = || {
        unread.len() > LONGEST_COMMAND
            || ["enable", "disable", "ping", "stop", "evlist"].iter().any(|word| word.as_bytes() == unread)
    };
    let end = unread.iter().position(|byte| matches!(byte, b'\n' | 0)).map(|end| end + 1);
    let end = end.or_else(|| is_whole().then_some(unread.len()))?;
    let line = String::from_utf8_lossy(&Vec::from_iter(unread.drain(..end))).into_owned();
    Some(line.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\0' | '\u{feff}')).to_owned())
}

fn ignore(line: &str, why: &str) {
    let (label, line) =
        (Palette::of(&io::stderr()).paint(BAD, "warning:"), String::from_iter(line.chars().take(60)));
    say(&format!("{label} --control ignored `{}`: {why}\n", printable(&line)));
}

/// A stalled reader must not keep the answer from coming.
fn say(text: &str) {
    if is_ready(&io::stderr(), PollFlags::OUT, Duration::ZERO) {
        let _ = io::stderr().write_all(text.as_bytes());
    }
}

fn start(text: &str) -> Result<Start, String> {
    match text.trim() {
        "-1" => Ok(Start::WhenEnabled),
        _ => time(text).map(|delay| if delay.is_zero() { Start::AtOnce } else { Start::After(delay) }),
    }
}

fn ends(text: &str) -> Result<Ends, String> {
    let (kind, names) = text.trim().split_once(':').ok_or(FORMS)?;
    let end = |name: &str| match &kind.to_ascii_lowercase()[..] {
        "fifo" if !name.is_empty() => Ok(End::Fifo(name.into())),
        "fd" => name.parse().ok().filter(|&number| number >= 0).map(End::Descriptor).ok_or(FORMS),
        _ => Err(FORMS),
    };
    let (commands, answers) = names.split_once(',').unwrap_or((names, ""));
    Ok(Ends(end(commands.trim())?, Some(answers.trim()).filter(|it| !it.is_empty()).map(end).transpose()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_may_come_in_any_pieces() {
        let (mut unread, mut commands) = (Vec::new(), Vec::new());
        for piece in ["ena", "ble\n\0dis", "able\r\n", "ping", "\n", "stop\0"] {
            unread.extend(piece.as_bytes());
            commands.extend(std::iter::from_fn(|| take_command(&mut unread)).filter(|line| !line.is_empty()));
        }
        assert_eq!(commands, ["enable", "disable", "ping", "stop"]);
    }
}
