//! An open sampler.

use std::fmt;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use pmuon_events::sampling::Accesses;
use rustix::event::{Timespec, epoll};

use super::batch::Batch;
use super::buffer::Buffer;
use super::builder::SamplerBuilder;
use super::events::SampledEvent;
use super::gaps::Lookouts;
use super::open::Opened;
use super::rate::Rate;
use super::settings::{Clock, Settings};
use super::streams::Streams;
use super::totals::Totals;
use super::trace::TraceClock;
use crate::count::counters::hold_if_slow_to_close;
use crate::record::Fields;
use crate::{Interrupts, Result, Target, Wake, Watch};

/// How long [`Sampler::wait`] lets records lie in a ring that is not filling.
const LONGEST_DELAY: Duration = Duration::from_millis(100);

/// Takes samples of a list of events on a [`Target`] or a command.
///
/// ```
/// use pmuon::Sampler;
///
/// let builder = Sampler::builder("page-faults").period(1).call_stacks();
/// let (mut sampler, mut workload) = builder.spawn(std::process::Command::new("true"))?;
/// while let Some(batch) = sampler.wait()? {
///     for sample in batch.samples() {
///         println!("{:#x} {:x?}", sample.ip(), sample.stack());
///     }
/// }
/// workload.wait()?;
/// println!("{}", sampler.totals());
/// # assert!(sampler.totals().samples > 0);
/// # Ok::<(), pmuon::Error>(())
/// ```
///
/// Its descriptor becomes readable once each time that a ring wants reading. An event loop calls
/// [`drain`](Self::drain) then, and also once after it has registered the descriptor.
pub struct Sampler {
    pub(crate) streams: Arc<Streams>,
    buffers: Vec<Buffer>,
    ready: OwnedFd,
    watch: Watch,
    notes: Vec<String>,
    pub(super) lookouts: Lookouts,
    pub(super) is_running: bool,
    has_finished: bool,
    acquired_at: u64,
}

impl Sampler {
    /// Begins with an event list such as `cycles` or `{cycles,instructions}:S,page-faults`.
    pub fn builder(events: impl Into<String>) -> SamplerBuilder {
        SamplerBuilder(Settings::new(events.into()))
    }

    /// Begins with the events by which this CPU samples `accesses`. Samples of data get their address and
    /// source, and loads their weight. On Arm they come as a [trace](super::RingRecords::trace). Opening fails if the CPU has no way.
    pub fn memory(accesses: Accesses) -> SamplerBuilder {
        let builder = SamplerBuilder(Settings { memory: Some(accesses), ..Settings::new(String::new()) });
        let builder = if accesses.contains(Accesses::LOADS) { builder.weights() } else { builder };
        if accesses.intersects(Accesses::DATA) {
            builder.fields(Fields::ADDR | Fields::DATA_SRC)
        } else {
            builder
        }
    }

    /// Begins a trace of every branch that user code takes, by Intel's BTS. Each is a sample, from its
    /// [`ip`](crate::record::Sample::ip) to its [`address`](crate::record::Sample::address).
    pub fn branch_trace() -> SamplerBuilder {
        let settings = Settings::new("branches:u".into());
        SamplerBuilder(Settings { must_trace_branches: true, rate: Some(Rate::Period(1)), ..settings })
    }

    pub(crate) fn new(opened: Opened, target: &Target) -> Self {
        let Opened { streams, buffers, ready, notes, lookouts } = opened;
        Self {
            streams,
            lookouts,
            buffers,
            ready,
            watch: Watch::new(target),
            notes,
            is_running: false,
            has_finished: false,
            acquired_at: 0,
        }
    }

    /// The events as they were opened.
    pub fn events(&self) -> &[SampledEvent] {
        &self.streams.catalog.events
    }

    /// The event with the id that a record gives.
    pub fn event(&self, id: u64) -> Option<&SampledEvent> {
        self.streams.catalog.with_id(id)
    }

    /// What the user should be told, because it differs from what was asked. The last batch can add
    /// to these: an event that had to share its counter, a CPU that went offline, a privileged `exec`.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The size of each ring in bytes.
    pub fn ring_bytes(&self) -> usize {
        self.buffers.first().map_or(0, Buffer::capacity)
    }

    /// The clock of the records' times. With Arm's SPE it is the scheduler's, whatever was asked.
    pub fn clock(&self) -> Clock {
        self.streams.clock
    }

    /// How the timestamps in a trace become times on [`Clock::Scheduler`], if there is a trace and the kernel says.
    pub fn trace_clock(&self) -> Option<TraceClock> {
        self.buffers.iter().find_map(Buffer::trace_clock)
    }

    /// What has been delivered and lost since the opening. The loss is whole after the last batch.
    pub fn totals(&self) -> Totals {
        Totals::of(self.buffers.iter())
    }

    /// Starts or resumes sampling, unless it has finished.
    pub fn start(&mut self) -> Result<()> {
        self.is_running = !self.has_finished;
        if self.has_finished { Ok(()) } else { self.streams.set_running(true) }
    }

    /// Pauses sampling. Side-band records other than switches go on.
    ///
    /// Events that [follow](crate::Follow) new tasks keep counting towards their next overflow, because
    /// the kernel cannot reliably switch a thread that is being born.
    pub fn stop(&mut self) -> Result<()> {
        (self.is_running, self.lookouts.audit) = (false, None);
        self.streams.set_running(false)
    }

    /// Has sampling end with the target of `watch`, and not with its own.
    pub fn end_with(&mut self, watch: Watch) {
        (self.watch, self.lookouts.audit) = (watch, None);
    }

    /// Sleeps until there are records, which it leaves for at most 100 ms. It gives `None` once
    /// the target has exited and the last of them have been given.
    pub fn wait(&mut self) -> Result<Option<Batch<'_>>> {
        let found = look_until_records(|| {
            let wake = self.look(Some(Instant::now() + LONGEST_DELAY), None)?;
            Ok((wake, !self.buffers.iter().all(Buffer::is_empty)))
        })?;
        Ok(found.map(|wake| self.batch(wake)))
    }

    /// Sleeps until a ring wants reading, `deadline` has come, an interrupt arrives or the target has
    /// exited. [`Batch::wake`] says which. Only the exit finishes sampling. The batch may be empty.
    pub fn wait_until(
        &mut self,
        deadline: Option<Instant>,
        interrupts: Option<&Interrupts>,
    ) -> Result<Batch<'_>> {
        let wake = self.look(deadline, interrupts)?;
        Ok(self.batch(wake))
    }

    /// The records that are there now.
    pub fn drain(&mut self) -> Result<Batch<'_>> {
        self.streams.check_unforked()?;
        self.clear_readiness();
        self.acquire(false);
        Ok(self.batch(None))
    }

    /// Ends sampling, and gives the last records. They include a report of any loss at the very end.
    pub fn finish(&mut self) -> Result<Batch<'_>> {
        self.streams.check_unforked()?;
        // The command may be running still.
        self.lookouts.audit.take_if(|(_, ending)| ending.get().is_none());
        self.acquire(true);
        Ok(self.batch(None))
    }

    /// Closes the sampler for a program that is about to exit, as
    /// [`Counters::close_in_background`](crate::Counters::close_in_background) does.
    pub fn close_in_background(self) {
        self.streams.disable();
        let types = self.events().iter().map(|event| event.format.attributes().pmu);
        hold_if_slow_to_close(types, self.streams.descriptors(), || true);
    }

    /// Sleeps, and then takes hold of the records.
    fn look(&mut self, deadline: Option<Instant>, interrupts: Option<&Interrupts>) -> Result<Option<Wake>> {
        if self.has_finished {
            return Ok(Some(Wake::Exited));
        }
        self.streams.check_unforked()?;
        let wake = self.watch.wait_or_read(deadline, interrupts, Some(self.ready.as_fd()))?;
        self.clear_readiness();
        self.acquire(wake == Some(Wake::Exited));
        Ok(wake)
    }

    /// Every ring is about to be read, so it does not matter which of them asked.
    fn clear_readiness(&self) {
        const AT_ONCE: usize = 64;
        let mut events = [MaybeUninit::uninit(); AT_ONCE];
        for _ in 0..self.buffers.len().div_ceil(AT_ONCE) {
            let _ = epoll::wait(&self.ready, &mut events, Some(&Timespec::default()));
        }
    }

    fn acquire(&mut self, is_last: bool) {
        if self.has_finished {
            return;
        }
        if is_last {
            self.streams.disable();
            (self.has_finished, self.is_running) = (true, false);
            let gaps = self.lookouts.gaps(&self.streams);
            self.buffers.iter_mut().for_each(|buffer| buffer.totals.has_gaps = !gaps.is_empty());
            self.notes.extend(gaps);
        }
        self.acquired_at = Clock::Monotonic.now().unwrap_or(0);
        for (ring, buffer) in self.buffers.iter_mut().enumerate() {
            buffer.acquire();
            if is_last {
                self.streams.settle_loss(ring, buffer);
            }
            // The kernel's stop comes a moment after the ring has filled, and may have undone the resumption.
            if std::mem::take(&mut buffer.was_resumed) && self.is_running && buffer.is_empty() {
                self.streams.resume_trace(ring);
            }
        }
    }

    fn batch(&mut self, wake: Option<Wake>) -> Batch<'_> {
        Batch {
            buffers: &mut self.buffers,
            streams: &self.streams,
            is_running: self.is_running,
            wake,
            is_last: self.has_finished,
            taken_at: self.acquired_at,
        }
    }
}

/// Repeats `look`, which says why it woke and whether it found records. Gives the wake that came with
/// some, or `None` once the target has exited and there are no more.
pub(crate) fn look_until_records(
    mut look: impl FnMut() -> Result<(Option<Wake>, bool)>,
) -> Result<Option<Option<Wake>>> {
    loop {
        match look()? {
            (wake, true) => return Ok(Some(wake)),
            (Some(Wake::Exited), false) => return Ok(None),
            _ => {}
        }
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        // Closing would not stop events of which a forked child has the descriptors.
        if !self.has_finished {
            self.streams.disable();
        }
    }
}

impl AsFd for Sampler {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.ready.as_fd()
    }
}

impl fmt::Debug for Sampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let events: Vec<_> = self.events().iter().map(SampledEvent::name).collect();
        f.debug_struct("Sampler")
            .field("events", &events)
            .field("totals", &self.totals())
            .finish_non_exhaustive()
    }
}
