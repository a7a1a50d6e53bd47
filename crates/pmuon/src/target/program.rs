//! A command that is only words, and so can be started for less than a [`Command`](std::process::Command).

use std::env;
use std::ffi::{CString, OsStr, OsString};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use rustix::fs::{Access, access};

use super::workload::launch_failure;
use crate::sys::bare_exec::{BareExec, Droppable};
use crate::sys::launch::{Exec, Held};
use crate::sys::process::Usage;
use crate::{Builder, Counters, Result, Workload};

/// Where to look for a program if `PATH` is not set.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

/// A program and its arguments, for a caller that has no signal handlers.
#[derive(Debug)]
pub struct Program {
    words: Vec<OsString>,
    droppable: Option<Droppable>,
}

/// A [`Program`] under way.
#[derive(Debug)]
pub struct Started {
    /// Its counters, if it has any.
    pub counters: Option<Counters>,
    /// Its process.
    pub workload: Workload,
    /// When it was let go to `exec`, after the `fork` and the opening of its counters.
    pub began: Instant,
}

impl Program {
    /// The program `words[0]`, which need not exist until it is started.
    pub fn plain(words: &[OsString]) -> Self {
        Self { words: words.to_vec(), droppable: None }
    }

    /// The same, with [`peak_memory`](Self::peak_memory). `PATH` is searched outside the time of a run.
    pub fn new(name: impl Into<OsString>, arguments: impl IntoIterator<Item: Into<OsString>>) -> Self {
        let words = [name.into()].into_iter().chain(arguments.into_iter().map(Into::into)).collect();
        Self { words, droppable: Droppable::find() }
    }

    /// Starts it with the caller's environment. Any `streams` replace the standard ones, in order.
    pub fn start(&self, events: Option<&Builder>, streams: [Option<BorrowedFd<'_>>; 3]) -> Result<Started> {
        let name = &self.words[0];
        let exec = self.exec().map_err(launch_failure(name, None))?;
        let hold = || Held::start(exec, streams);
        let Some(events) = events else {
            let (began, workload) = Workload::release_after(name, hold, |_| Ok(Instant::now()))?;
            return Ok(Started { counters: None, workload, began });
        };
        let ((counters, ()), workload) =
            events.count_launch(|open_on| Workload::release_after(name, hold, open_on), |_, _| Ok(()))?;
        Ok(Started { began: Instant::now() - counters.elapsed(), counters: Some(counters), workload })
    }

    fn exec(&self) -> io::Result<Exec> {
        let c_string = |text: &OsStr| CString::new(text.as_bytes());
        let words: Vec<_> = self.words.iter().map(|word| c_string(word)).collect::<Result<_, _>>()?;
        let Some(droppable) = &self.droppable else { return Ok(Exec::Search(words)) };
        let path = locate(&self.words[0]).ok_or(io::ErrorKind::NotFound)?;
        let variable = |(name, value)| c_string(&[name, value].join(OsStr::new("=")));
        let environment: Vec<_> = env::vars_os().map(variable).collect::<Result<_, _>>()?;
        Ok(Exec::Bare(BareExec::new(droppable, &c_string(path.as_ref())?, &words, &environment)))
    }

    /// The most bytes that were resident in `workload`, or in any one descendant that it waited for.
    ///
    /// `None` until it has been waited for. Also `None` if the caller's memory could not be left out
    /// of the figure, and may be what it shows.
    pub fn peak_memory(&self, workload: &Workload) -> Option<u64> {
        let peak = workload.usage()?.peak_bytes;
        (self.droppable.is_some() || peak > Usage::of_this_process().peak_bytes).then_some(peak)
    }
}

fn locate(name: &OsStr) -> Option<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return Some(name.into());
    }
    let directories = env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into());
    // An empty entry is the working directory.
    let paths = env::split_paths(&directories).map(|directory| Path::new(".").join(directory).join(name));
    let mut files = paths.filter(|path| path.is_file()).peekable();
    // One that may not be run is kept for the sake of its error.
    let first = files.peek().cloned();
    files.find(|path| access(path, Access::EXEC_OK).is_ok()).or(first)
}
