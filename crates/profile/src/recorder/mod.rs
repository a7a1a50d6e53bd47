//! Writes what a [`Source`] delivers to `perf.data`, and unwinds stacks on the way.
//!
//! ```
//! use pmuon::Sampler;
//! use pmuon_profile::perfdata::write::Form;
//! use pmuon_profile::recorder::{CallGraph, Options, Recorder};
//!
//! let builder = Recorder::prepare(Sampler::builder("page-faults").period(1), Some(CallGraph::usual()));
//! let (sampler, mut workload) = builder.spawn(std::process::Command::new("true"))?;
//! let mut recorder = Recorder::new(sampler, tempfile::tempfile()?, Form::File, &Options::default())?;
//! recorder.record_until(None, None)?;
//! let (summary, outcome) = recorder.finish();
//! outcome?;
//! workload.wait()?;
//! assert!(summary.written.samples > 0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod binaries;
pub(crate) mod existing;
mod header;
mod outcomes;
mod scribe;
mod source;
mod stacks;
mod trail;

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pmuon::sample::{Clock, Fields, SamplerBuilder, SideBand, Totals};
use pmuon::step::Cost;
use pmuon::{Interrupts, Target, Wake};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

use self::existing::Synthesizer;
use self::scribe::Scribe;
pub use self::source::Source;
pub use self::stacks::StackCounts;
use crate::perfdata::write::{Form, Writer, Written};
use crate::unwind::Arch;

/// The longest that a record waits to be written, if the recorder gets to run.
const FLUSH_EVERY: Duration = Duration::from_millis(200);
/// Unwinding needs each binary, so its mapping must be seen before the file can be deleted.
const LOOK_EVERY: Duration = Duration::from_millis(20);
/// For `/proc`, and for the tables of a small program's binaries.
const SPARE_DESCRIPTORS: usize = 8;

/// How to find each sample's callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallGraph {
    /// The kernel follows frame pointers, for at most this many frames if there is a limit.
    FramePointers(Option<u16>),
    /// The kernel copies this many bytes of the stack, and the recorder unwinds them.
    Unwind(u32),
    /// Intel's LBR keeps the innermost calls, from 16 to 32 of them.
    Lbr,
}

impl CallGraph {
    /// The size of the copy unless the user says otherwise.
    pub const USUAL_COPY: u32 = 32 << 10;

    /// Unwinding, on the architectures that have it.
    pub fn usual() -> Self {
        Arch::host().map_or(Self::FramePointers(None), |_| Self::Unwind(Self::USUAL_COPY))
    }
}

/// Choices for a [`Recorder`].
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The level of zstd compression, if any.
    pub compression: Option<i32>,
    /// What the file gives as the command that made it.
    pub command_line: Vec<OsString>,
    /// The sampler's target, if it was running before. Its threads and mappings are then recorded first.
    pub running: Option<Target>,
    /// Once one of these has come, the reader of a pipe is given up if it takes nothing for a second.
    pub interrupts: Option<Arc<Interrupts>>,
}

/// Why recording stopped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The sampler failed.
    #[error(transparent)]
    Sampling(#[from] pmuon::Error),
    /// The formats of the tracepoints could not be read.
    #[error("cannot read the formats of the tracepoints: {0}")]
    Tracepoints(io::Error),
    /// A write failed. A regular file is still valid.
    #[error("cannot write the recording: {0}")]
    Write(#[from] io::Error),
}

/// What a recording holds, and what it lacks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// What reached the file.
    pub written: Written,
    /// What the kernel delivered, lost and throttled.
    pub totals: Totals,
    /// How the unwinding went. All zero without it.
    pub stacks: StackCounts,
    /// What the sampler found amiss only at the end, a sentence each.
    pub notes: Vec<String>,
    /// How many running processes had mappings that this user may not read.
    pub closed_processes: u64,
    /// What stepping cost, if that is how the branches were recorded.
    pub stepping: Option<Cost>,
}

/// One recording in progress.
pub struct Recorder {
    sampler: Source,
    scribe: Scribe,
    next_flush: Instant,
    has_failed: bool,
    /// A failure that came with an interrupt, which the caller had to hear of first.
    untold: Option<Error>,
    /// How many notes the sampler had from the start.
    early_notes: usize,
    closed_processes: u64,
}

impl Recorder {
    /// Adds to `builder` what a recording needs.
    pub fn prepare(builder: SamplerBuilder, call_graph: Option<CallGraph>) -> SamplerBuilder {
        let builder = builder
            .side_band(SideBand::SYMBOLS)
            .fields(Fields::CPU)
            .tracepoint_data()
            .clock(Clock::Monotonic);
        match (call_graph, Arch::host()) {
            (None, _) => builder,
            (Some(CallGraph::Unwind(bytes)), Some(arch)) => {
                builder.call_stacks().user_registers(arch.register_mask()).stack_copy(bytes)
            }
            (Some(CallGraph::FramePointers(Some(frames))), _) => builder.call_stacks().max_stack(frames),
            (Some(CallGraph::Lbr), _) => builder.branch_call_stacks(),
            (Some(_), _) => builder.call_stacks(),
        }
    }

    /// Starts the recording in `file`, for a sampler or stepper from a [prepared](Self::prepare) builder.
    ///
    /// A sampler on a running target is best opened stopped, and started after this.
    pub fn new(sampler: impl Into<Source>, file: File, form: Form, options: &Options) -> Result<Self, Error> {
        let sampler = sampler.into();
        check_spare_descriptors(&file)?;
        let events = sampler.events();
        let kernel = match events.iter().any(|event| event.levels.kernel) {
            true => existing::kernel_parts(),
            false => Vec::new(),
        };
        let mut header = header::describe(events).map_err(Error::Tracepoints)?;
        header.command_line = options.command_line.clone();
        header.modules = kernel.iter().map(|part| part.module.clone()).collect();
        header.trace = sampler.trace();
        let writer = Writer::begin(file, form, &header, options.compression, options.interrupts.clone())?;
        let mut scribe = Scribe::new(writer, events);

        let (synthesizer, mut records) = (Synthesizer::new(events), Vec::new());
        synthesizer.kernel(&kernel, &mut records);
        let running = options.running.iter().flat_map(existing::processes_of);
        let closed_processes = running.filter(|&pid| !synthesizer.process(pid, &mut records)).count() as u64;
        scribe.take_synthesized(&records)?;
        Ok(Self {
            closed_processes,
            early_notes: sampler.notes().len(),
            sampler,
            scribe,
            next_flush: Instant::now() + FLUSH_EVERY,
            has_failed: false,
            untold: None,
        })
    }

    /// The sampler, to start or pause it.
    pub fn sampler(&mut self) -> &mut Source {
        &mut self.sampler
    }

    /// Records until the target has exited, `deadline` has come or an interrupt arrives.
    pub fn record_until(
        &mut self,
        deadline: Option<Instant>,
        interrupts: Option<&Interrupts>,
    ) -> Result<Wake, Error> {
        self.untold.take().map_or(Ok(()), Err)?;
        self.try_until(deadline, interrupts).inspect_err(|_| self.has_failed = true)
    }

    /// Stops sampling and completes the file, unless recording has failed before.
    pub fn finish(mut self) -> (Summary, Result<(), Error>) {
        let outcome =
            if self.has_failed { self.untold.take().map_or(Ok(()), Err) } else { self.write_the_rest() };
        let (written, stacks) = self.scribe.tally();
        let mut notes = self.sampler.notes()[self.early_notes..].to_vec();
        if self.scribe.lacked_descriptors() {
            notes.push(
                "some binaries could not be read for lack of file descriptors\n  fix: raise `ulimit -n`"
                    .into(),
            );
        }
        let is_sifted = !self.has_failed
            && outcome.is_ok()
            && self.sampler.events().iter().any(|event| event.sieve.is_some());
        let ((totals, stepping), closed_processes) = (self.sampler.close(), self.closed_processes);
        if is_sifted && written.samples == 0 && totals.samples > 0 {
            notes.push(format!(
                "none of the CPU's {} samples was such an access; with AMD IBS, telling takes Linux 6.1",
                pmuon::table::with_commas(totals.samples, 0)
            ));
        }
        (Summary { written, totals, stacks, notes, closed_processes, stepping }, outcome)
    }

    fn try_until(
        &mut self,
        deadline: Option<Instant>,
        interrupts: Option<&Interrupts>,
    ) -> Result<Wake, Error> {
        loop {
            let look = self.scribe.unwinds().then(|| Instant::now() + LOOK_EVERY);
            let until = [deadline, look, Some(self.next_flush)].into_iter().flatten().min();
            let (wake, mut written) = self.sampler.pass_on(&mut self.scribe, until, interrupts)?;
            let now = Instant::now();
            if written.is_ok() && now >= self.next_flush {
                written = self.scribe.writer.flush();
                self.next_flush = now + FLUSH_EVERY;
            }
            match (written, wake) {
                (Err(error), Some(Wake::Interrupted { .. })) => {
                    (self.has_failed, self.untold) = (true, Some(error.into()));
                }
                (written, _) => written?,
            }
            match wake {
                Some(wake @ (Wake::Exited | Wake::Interrupted { .. })) => return Ok(wake),
                _ if deadline.is_some_and(|deadline| now >= deadline) => return Ok(Wake::Deadline),
                _ => {}
            }
        }
    }

    fn write_the_rest(&mut self) -> Result<(), Error> {
        self.sampler.pass_on_the_rest(&mut self.scribe)?;
        Ok(self.scribe.writer.finish()?)
    }
}

/// Files that cannot be opened would pass for processes that have exited, and their code would have no names.
fn check_spare_descriptors(file: &File) -> pmuon::Result<()> {
    match (0..SPARE_DESCRIPTORS).map(|_| file.try_clone()).collect::<io::Result<Vec<_>>>() {
        Err(error) if is_out_of_descriptors(&error) => {
            let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
            Err(pmuon::Error::DescriptorLimit {
                needed: limit.saturating_add(SPARE_DESCRIPTORS as u64),
                limit,
            })
        }
        _ => Ok(()),
    }
}

fn is_out_of_descriptors(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}
