//! Chooses what to sample.

use std::process::Command;

use pmuon_events::{BranchFilter, Machine};

use super::open::{self, Opened};
use super::preview::Preview;
use super::rate::Rate;
use super::sampler::Sampler;
use super::settings::{Clock, Settings, SideBand};
use crate::record::Fields;
use crate::{Follow, Levels, Result, Target, Workload};

/// Settings for a [`Sampler`]. Every sample has its event's id, an address, a thread and a time.
///
/// With no rate, tracepoints and breakpoints are sampled at every hit, and other events at 4,000 Hz,
/// or 1,000 Hz with stack copies. Page faults are all sampled, or one in 101 with stack copies.
/// An event's own `period=` or `freq=` term overrides the rate.
#[derive(Clone, Debug)]
#[must_use]
pub struct SamplerBuilder(pub(crate) Settings);

impl SamplerBuilder {
    /// Aims at this many samples in each second that a thread or CPU runs. A frequency above the
    /// kernel's limit is lowered, and [`Sampler::notes`] says so.
    pub fn hz(self, frequency: u64) -> Self {
        Self(Settings { rate: Some(Rate::Hz(frequency)), ..self.0 })
    }

    /// Takes a sample at every `period`th event.
    pub fn period(self, period: u64) -> Self {
        Self(Settings { rate: Some(Rate::Period(period)), ..self.0 })
    }

    /// Adds `fields` to each sample. Those that take a parameter have methods of their own.
    pub fn fields(self, fields: Fields) -> Self {
        Self(Settings { fields: self.0.fields | fields, ..self.0 })
    }

    /// Adds the call stack, which the kernel finds by frame pointers.
    pub fn call_stacks(self) -> Self {
        self.fields(Fields::CALLCHAIN)
    }

    /// Adds the kernel's part of the call stack alone, for use beside [`stack_copy`](Self::stack_copy).
    pub fn kernel_call_stacks(self) -> Self {
        Self(Settings { kernel_stacks_only: true, ..self.call_stacks().0 })
    }

    /// Cuts call stacks at this many frames. The default and limit is `kernel.perf_event_max_stack`.
    pub fn max_stack(self, frames: u16) -> Self {
        Self(Settings { max_stack: Some(frames), ..self.0 })
    }

    /// Adds the user-level registers whose numbers in `asm/perf_regs.h` are set in `mask`.
    pub fn user_registers(self, mask: u64) -> Self {
        Self(Settings { user_registers: mask, ..self.fields(Fields::REGS_USER).0 })
    }

    /// Adds those registers as they were at the interrupt, which may be in the kernel.
    pub fn interrupt_registers(self, mask: u64) -> Self {
        Self(Settings { interrupt_registers: mask, ..self.fields(Fields::REGS_INTR).0 })
    }

    /// Adds a copy of the top of the user stack, of at most 65,528 bytes.
    pub fn stack_copy(self, bytes: u32) -> Self {
        Self(Settings { stack_copy: bytes, ..self.fields(Fields::STACK_USER).0 })
    }

    /// Adds the last branches that pass `filter`, or fails if the CPU does not record them. An event's own
    /// `branch_type=` term overrides it.
    pub fn branches(self, filter: BranchFilter) -> Self {
        Self(Settings { branches: self.0.branches | filter, ..self.fields(Fields::BRANCH_STACK).0 })
    }

    /// Has Intel's LBR keep the calls that user code has not returned from, as the sample's branches.
    /// [`Sample::stack`](crate::record::Sample::stack) has the kernel's part.
    pub fn branch_call_stacks(self) -> Self {
        use BranchFilter as F;
        self.call_stacks().branches(F::CALL_STACK | F::USER | F::NO_FLAGS | F::NO_CYCLES | F::WITH_INDEX)
    }

    /// Adds the address of the data. Page faults and breakpoints have it, and so do the CPU's memory events
    /// when sampled precisely. So a hardware event without a `p` gets as much precision as it can.
    pub fn data_addresses(self) -> Self {
        self.fields(Fields::ADDR)
    }

    /// Adds what each event cost, such as a load's latency: in parts from Linux 5.12, and whole before.
    pub fn weights(self) -> Self {
        self.fields(Fields::WEIGHT_STRUCT)
    }

    /// For [`Sampler::memory`]: leaves out the loads that take fewer than this many cycles. The default is 30
    /// with Intel's PEBS and Arm's SPE, and 0 elsewhere.
    pub fn load_latency(self, cycles: u32) -> Self {
        Self(Settings { load_latency: Some(cycles), ..self.0 })
    }

    /// Samples at these privilege levels, except where an event names its own.
    pub fn levels(self, levels: Levels) -> Self {
        Self(Settings { levels: Some(levels), ..self.0 })
    }

    /// Adds each tracepoint's own fields to its samples, as raw data.
    pub fn tracepoint_data(self) -> Self {
        Self(Settings { tracepoint_data: true, ..self.0 })
    }

    /// Samples only the first event of each group, and adds the counts of all its events, as the
    /// modifier `S` does. Following new threads as well takes Linux 6.12.
    pub fn group_values(self) -> Self {
        Self(Settings { group_values: true, ..self.0 })
    }

    /// Asks for these records too.
    pub fn side_band(self, records: SideBand) -> Self {
        Self(Settings { side_band: self.0.side_band | records, ..self.0 })
    }

    /// Chooses the clock of the records' times.
    pub fn clock(self, clock: Clock) -> Self {
        Self(Settings { clock, ..self.0 })
    }

    /// Makes each ring this large, rounded up to a power of two, or fails. By default rings are sized
    /// to the rate, within what this user may lock.
    pub fn ring_bytes(self, bytes: usize) -> Self {
        Self(Settings { ring_bytes: Some(bytes), ..self.0 })
    }

    /// The same for each AUX ring, which only Arm's SPE and `intel_bts` have. The default is up to 16 MiB.
    pub fn trace_bytes(self, bytes: usize) -> Self {
        Self(Settings { trace_bytes: Some(bytes), ..self.0 })
    }

    /// Wakes the reader after this many samples in a ring, and not only when one is a quarter full.
    pub fn wake_every(self, samples: u32) -> Self {
        Self(Settings { wake_every: samples, ..self.0 })
    }

    /// Chooses which new threads and processes are sampled too. Each [`Target`] names its default.
    pub fn follow(self, follow: Follow) -> Self {
        Self(Settings { follow: Some(follow), ..self.0 })
    }

    /// Takes no samples until [`Sampler::start`]. Side-band records come all the same.
    pub fn stopped(self) -> Self {
        Self(Settings { stopped: true, ..self.0 })
    }

    /// Uses a description of the running system that the caller already has.
    pub fn machine(self, machine: Machine) -> Self {
        Self(Settings { machine, ..self.0 })
    }

    /// What [`spawn`](Self::spawn) would ask of the kernel. It opens nothing, so the
    /// [`machine`](Self::machine) may be a saved one.
    pub fn preview(&self) -> Result<Preview> {
        Preview::of(&self.0)
    }

    /// Starts sampling `target`. It fails if any of the events cannot be sampled.
    pub fn open(&self, target: Target) -> Result<Sampler> {
        self.begin(open::on_target(&self.0, &target)?, &target)
    }

    /// Starts `command` and samples it from its `exec`, with its children unless told otherwise.
    /// If the events cannot be opened, the command does not run.
    pub fn spawn(&self, command: Command) -> Result<(Sampler, Workload)> {
        let (mut sampler, workload) =
            open::on_command(&self.0, command, |opened, pid| self.begin(opened, &Target::Process(pid)))?;
        if sampler.is_running && sampler.lookouts.follows_children {
            sampler.lookouts.audit = Some((workload.id(), workload.ending()));
        }
        Ok((sampler, workload))
    }

    /// The same for a command that [`Builder::spawn_with`](crate::Builder::spawn_with) is holding.
    pub fn open_at_exec(&self, pid: u32) -> Result<Sampler> {
        // The first thread bears the rings, as the caller's is about to end.
        open::for_command(&self.0, std::process::id(), |open| self.begin(open(pid)?, &Target::Process(pid)))
    }

    fn begin(&self, opened: Opened, target: &Target) -> Result<Sampler> {
        let mut sampler = Sampler::new(opened, target);
        if !self.0.stopped {
            sampler.streams.begin()?;
            sampler.is_running = true;
        }
        Ok(sampler)
    }
}
