//! A process of sleeping threads to attach to. It is this program, started again.

use std::io::{self, Read, Write};
use std::process::{Child, Command, Stdio};
use std::thread;

use anyhow::{Context, Result};

pub const FLAG: &str = "--sleepers";
const THREADS: &str = "PMUON_BENCH_THREADS";

pub struct Sleepers(Child);

impl Sleepers {
    pub fn start(threads: usize) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(FLAG).env(THREADS, threads.to_string());
        let mut sleepers = Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
        sleepers.0.stdout.take().context("no pipe")?.read_exact(&mut [0])?;
        Ok(sleepers)
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    /// The ids of the threads, with commas between them.
    pub fn tids(&self) -> Result<String> {
        let entries = std::fs::read_dir(format!("/proc/{}/task", self.pid()))?;
        let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        Ok(names.collect::<Result<Vec<_>>>()?.join(","))
    }
}

impl Drop for Sleepers {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Starts the threads, says so, and lives until standard input closes.
pub fn serve() -> Result<()> {
    for _ in 1..std::env::var(THREADS)?.parse()? {
        thread::Builder::new().stack_size(64 << 10).spawn(|| {
            loop {
                thread::park();
            }
        })?;
    }
    writeln!(io::stdout())?;
    io::read_to_string(io::stdin())?;
    Ok(())
}
