//! A command that pmuon starts.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::sys::children::{self, Keeper};
use crate::sys::launch::{self, Held};
use crate::sys::process::{self, Usage};
use crate::{Error, Result};

/// A running command. Like [`Child`], it is neither killed nor waited for when dropped.
///
/// If the program ignores `SIGCHLD`, it stops doing so until the command has been waited for or dropped.
#[derive(Debug)]
pub struct Workload {
    pid: u32,
    /// `None` if it was not started from a [`Command`].
    child: Option<Child>,
    ending: Ending,
    keeper: Option<Keeper>,
}

/// A command's status and resource accounts, once it has been waited for.
pub(crate) type Ending = Arc<OnceLock<(ExitStatus, Usage)>>;

/// How a [`Workload`] ended.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Exit {
    /// Its exit code or fatal signal.
    pub status: ExitStatus,
    /// CPU time in user code, with that of the descendants that it waited for.
    pub user_time: Duration,
    /// The same for the kernel.
    pub system_time: Duration,
}

impl Workload {
    /// Starts `command` without counting it, to run beside counters on another target.
    pub fn spawn(command: Command) -> Result<Self> {
        let (failed, keeper) = (failure_of(&command), Keeper::new());
        Ok(Self::of_child(launch::spawn(command, None).map_err(failed)?, keeper))
    }

    fn of_child(child: Child, keeper: Option<Keeper>) -> Self {
        Self { pid: child.id(), child: Some(child), ending: Ending::default(), keeper }
    }

    /// Calls `prepare` on the child that `hold` gives, and then lets it become `program`.
    pub(crate) fn release_after<T>(
        program: &OsStr,
        hold: impl FnOnce() -> io::Result<Held>,
        prepare: impl FnOnce(u32) -> Result<T>,
    ) -> Result<(T, Self)> {
        let (failed, keeper) = (launch_failure(program, None), Keeper::new());
        let held = hold().map_err(Error::while_trying_to("start the command"))?;
        let pid = held.id();
        let prepared = match prepare(pid) {
            Err(Error::NoSuchTask(_)) => return Err(failed(killed())),
            prepared => prepared?,
        };
        held.release().map_err(failed)?;
        Ok((prepared, Self { pid, child: None, ending: Ending::default(), keeper }))
    }

    /// Holds `command` just short of `exec` while `prepare` runs. If that fails, so does the start.
    pub(crate) fn spawn_gated<T: Send>(
        command: Command,
        prepare: impl FnOnce(u32) -> Result<T> + Send,
    ) -> Result<(T, Self)> {
        let (failed, gate_failed) = (failure_of(&command), Error::while_trying_to("start the command"));
        let statuses = Keeper::new();
        let (childs_end, gate) = UnixStream::pair().map_err(&gate_failed)?;
        let keep_gate = || {
            // However this ends, the child must not be left waiting.
            let _guard = ShutOnDrop(&gate);
            let mut pid = [0; 4];
            (&gate).read_exact(&mut pid).ok()?;
            Some(prepare(u32::from_ne_bytes(pid)).inspect(|_| drop((&gate).write_all(&[1]))))
        };
        // `Command::spawn` returns only after `exec`, so another thread has to keep the gate.
        let (spawned, prepared) = std::thread::scope(|scope| {
            let keeper = std::thread::Builder::new().spawn_scoped(scope, keep_gate).map_err(&gate_failed)?;
            let spawned = launch::spawn(command, Some((&childs_end, &gate)));
            drop(ShutOnDrop(&childs_end));
            Ok::<_, Error>((spawned, keeper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
        })?;
        match (spawned, prepared) {
            (Ok(child), Some(Ok(prepared))) => Ok((prepared, Self::of_child(child, statuses))),
            (Err(error), None | Some(Ok(_))) => Err(failed(error)),
            (spawned, prepared) => {
                let _ = spawned.map(|mut child| child.wait());
                let error =
                    prepared.and_then(Result::err).filter(|error| !matches!(error, Error::NoSuchTask(_)));
                Err(error.unwrap_or_else(|| failed(killed())))
            }
        }
    }

    /// Its resource accounts, once it has been waited for.
    pub(crate) fn usage(&self) -> Option<Usage> {
        self.ending.get().map(|&(_, usage)| usage)
    }

    pub(crate) fn ending(&self) -> Ending {
        self.ending.clone()
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.pid
    }

    /// The process, for its pipes. Wait through [`wait`](Self::wait), which gives its CPU time.
    pub fn child_mut(&mut self) -> &mut Child {
        self.child.as_mut().expect("it was started from a `Command`")
    }

    /// Sends it the signal with this number, unless it has been waited for.
    pub fn signal(&self, signal: i32) -> Result<()> {
        let failed = Error::while_trying_to("signal the command");
        let signal = Signal::from_named_raw(signal).ok_or_else(|| failed(rustix::io::Errno::INVAL))?;
        let pid = Pid::from_raw(self.pid as i32).filter(|_| self.ending.get().is_none());
        pid.map_or(Ok(()), |pid| kill_process(pid, signal).map_err(failed))
    }

    /// Whether a signal to the caller's process group, such as a terminal's Ctrl-C, reaches it too.
    pub fn is_in_our_process_group(&self) -> bool {
        process::is_in_our_group(self.id())
    }

    /// Closes its standard input, if that is a pipe, and waits for it to exit.
    pub fn wait(&mut self) -> Result<Exit> {
        const ACTION: &str = "wait for the command";
        drop(self.child.as_mut().and_then(|child| child.stdin.take()));
        let (status, usage) = match self.ending.get() {
            Some(&ending) => ending,
            None => {
                let ending =
                    children::wait(self.pid, self.child.is_none()).map_err(Error::while_trying_to(ACTION))?;
                // A `Child` must learn that its id is free again.
                self.child.as_mut().map(Child::wait).transpose().map_err(Error::while_trying_to(ACTION))?;
                self.keeper = None;
                *self.ending.get_or_init(|| ending)
            }
        };
        Ok(Exit { status, user_time: usage.user, system_time: usage.system })
    }
}

fn killed() -> io::Error {
    io::Error::other("it was killed as it started")
}

fn failure_of(command: &Command) -> impl FnOnce(io::Error) -> Error + use<> {
    let own_path = command.get_envs().find(|(name, _)| *name == "PATH");
    launch_failure(command.get_program(), own_path.map(|(_, path)| path.map(ToOwned::to_owned)))
}

/// `own_path` is the command's `PATH`, if that is not ours.
pub(super) fn launch_failure(
    program: &OsStr,
    own_path: Option<Option<OsString>>,
) -> impl FnOnce(io::Error) -> Error + use<> {
    let program = program.to_string_lossy().into_owned();
    move |mut source| {
        // These are no fault of the command's.
        if matches!(
            source.raw_os_error(),
            Some(libc::EMFILE | libc::ENFILE | libc::EAGAIN | libc::ENOSYS | libc::ECANCELED)
        ) {
            return Error::while_trying_to("start the command")(source);
        }
        // A directory in PATH that this user cannot search makes every missing command look forbidden.
        let path = own_path.unwrap_or_else(|| env::var_os("PATH"));
        let is_missing = |path| !env::split_paths(&path).any(|dir| dir.join(&program).exists());
        if source.kind() == io::ErrorKind::PermissionDenied
            && !program.contains('/')
            && path.is_some_and(is_missing)
        {
            source = io::ErrorKind::NotFound.into();
        }
        Error::Launch { program, source }
    }
}

/// Gives the other end its end of file, even while forked children hold copies of this one.
struct ShutOnDrop<'a>(&'a UnixStream);

impl Drop for ShutOnDrop<'_> {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Write);
    }
}
