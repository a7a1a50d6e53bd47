//! A command that is counted from its `exec`.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::fd::RawFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{self, Stdio};

use pmuon::{Counters, Exit, Target, Workload};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arguments::builder;
use crate::counters::final_counts;
use crate::counts::Counts;
use crate::error::{closed, from_library};
use crate::waiting;

#[pyclass(module = "pmuon._native")]
pub struct Command {
    /// `None` once it has finished.
    counters: Option<Counters>,
    workload: Workload,
    parent: u32,
}

/// Ctrl-C can come between its start and any `try`.
impl Drop for Command {
    fn drop(&mut self) {
        if self.counters.is_some() && self.parent == process::id() {
            let _ = end(&mut self.workload);
        }
    }
}

/// Kills it if it is still running, and reaps it.
fn end(workload: &mut Workload) -> pmuon::Result<Exit> {
    let _ = workload.child_mut().kill();
    workload.wait()
}

fn stream(descriptor: Option<RawFd>) -> PyResult<Stdio> {
    Ok(match descriptor {
        None => Stdio::inherit(),
        Some(number @ ..0) => {
            return Err(PyValueError::new_err(format!("{number} is not a file descriptor")));
        }
        Some(number) => pmuon::copy_descriptor(number)?.into(),
    })
}

#[pymethods]
impl Command {
    #[new]
    fn new(
        words: Vec<OsString>,
        events: &Bound<'_, PyAny>,
        follow: &str,
        strict: bool,
        cwd: Option<PathBuf>,
        env: Option<HashMap<OsString, OsString>>,
        streams: [Option<RawFd>; 3],
    ) -> PyResult<Self> {
        let (program, arguments) =
            words.split_first().ok_or_else(|| PyValueError::new_err("the command is empty"))?;
        let (mut command, [input, output, errors]) = (process::Command::new(program), streams.map(stream));
        command.args(arguments).stdin(input?).stdout(output?).stderr(errors?);
        if let Some(cwd) = cwd {
            command.current_dir(cwd);
        }
        if let Some(env) = env {
            command.env_clear().envs(env);
        }
        let builder = builder(events, Some(follow), strict)?;
        let (counters, workload) = events.py().detach(|| builder.spawn(command)).map_err(from_library)?;
        Ok(Self { counters: Some(counters), workload, parent: process::id() })
    }

    fn wait(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<bool> {
        waiting::for_exit(py, &Target::Process(self.workload.id()), timeout)
    }

    fn signal(&self, number: i32) -> PyResult<()> {
        self.workload.signal(number).map_err(from_library)
    }

    /// Ends it. Gives the return code as `subprocess` has it, the counts, and the user and system time.
    fn finish(&mut self, py: Python<'_>) -> PyResult<(Option<i32>, Counts, u128, u128)> {
        let (mut counters, workload) = (self.counters.take().ok_or_else(closed)?, &mut self.workload);
        let (exit, counts) =
            py.detach(move || Ok((end(workload)?, final_counts(&mut counters)?))).map_err(from_library)?;
        let code = exit.status.code().or(exit.status.signal().map(|signal| -signal));
        Ok((code, counts, exit.user_time.as_nanos(), exit.system_time.as_nanos()))
    }
}
