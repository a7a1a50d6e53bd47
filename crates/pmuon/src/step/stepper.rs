//! An open stepper, and the records that it gives.

use std::fmt;
use std::time::{Duration, Instant};

use super::builder::StepperBuilder;
use super::cost::{Cost, shortfalls};
use super::handle::Handle;
use super::link::Order;
use crate::record::{ByteOrder, Raw, Record, Sample};
use crate::sample::events::Catalog;
use crate::sample::sampler::look_until_records;
use crate::sample::{Role, SampledEvent, SamplerBuilder, Totals};
use crate::{Interrupts, Result, Sampler, Wake, Watch};

/// How long records may lie with the tracer.
const LOOK_EVERY: Duration = Duration::from_millis(20);

/// Takes samples like a [`Sampler`], and gives each the branches that its thread takes next.
///
/// ```
/// use pmuon::sample::BranchFilter;
/// use pmuon::{Sampler, step::Stepper};
///
/// let sampling = Sampler::builder("page-faults").period(10).branches(BranchFilter::ANY_CALL);
/// let (mut stepper, mut workload) = Stepper::builder(sampling).depth(4).spawn(std::process::Command::new("true"))?;
/// while let Some(batch) = stepper.wait()? {
///     for branch in batch.samples().flat_map(|sample| sample.branches()) {
///         println!("{:#x} calls {:#x}", branch.from, branch.to);
///     }
/// }
/// workload.wait()?;
/// println!("{}", stepper.cost());
/// # assert!(stepper.cost().branches > 0);
/// # Ok::<(), pmuon::Error>(())
/// ```
///
/// A child process does the tracing. Dropping the stepper has it let go of the target, and reaps it.
pub struct Stepper {
    tracer: Handle,
    side_band: Sampler,
    catalog: Catalog,
    /// The records of the last batch.
    records: Vec<u8>,
    notes: Vec<String>,
    early_side_band_notes: usize,
    /// Whether the tracer had much to send at the last look.
    is_busy: bool,
    has_finished: bool,
}

/// The records that were waiting. Each thread's samples are in order.
pub struct Batch<'a> {
    records: &'a [u8],
    catalog: &'a Catalog,
    wake: Option<Wake>,
    complete_until: u64,
}

impl Stepper {
    /// Begins with the events, rate, fields and branch filter of `sampling`. With no filter, every
    /// taken branch is kept. With no rate, clocks and hardware events run at [`USUAL_HZ`](super::USUAL_HZ).
    pub fn builder(sampling: SamplerBuilder) -> StepperBuilder {
        StepperBuilder { settings: sampling.0, depth: None, is_whole_run: false }
    }

    pub(super) fn new(
        tracer: Handle,
        side_band: Sampler,
        mut events: Vec<SampledEvent>,
        mut notes: Vec<String>,
    ) -> Self {
        for event in
            side_band.events().iter().filter(|event| matches!(event.role, Role::SideBand | Role::Switches))
        {
            let position = events.last().map_or(0, |last| last.position + 1);
            events.push(SampledEvent { position, leader: events.len(), ..event.clone() });
        }
        notes.extend_from_slice(side_band.notes());
        Self {
            tracer,
            early_side_band_notes: side_band.notes().len(),
            side_band,
            catalog: Catalog::new(events),
            records: Vec::new(),
            notes,
            is_busy: false,
            has_finished: false,
        }
    }

    /// The events, with attributes and formats that describe the records as they are given.
    pub fn events(&self) -> &[SampledEvent] {
        &self.catalog.events
    }

    /// What the user should be told. The last batch can add to these, if something was not followed.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// What has been delivered and lost since the opening.
    pub fn totals(&self) -> Totals {
        let (report, side_band) = (&self.tracer.report, self.side_band.totals());
        Totals {
            samples: self.tracer.samples,
            lost: side_band.lost + report.lost,
            throttles: report.throttles,
            has_gaps: side_band.has_gaps || !shortfalls(report, self.tracer.has_died()).is_empty(),
            ..side_band
        }
    }

    /// What the stepping has cost. It is whole after the last batch.
    pub fn cost(&self) -> Cost {
        Cost::of(&self.tracer.report)
    }

    /// Starts or resumes sampling, unless it has finished.
    pub fn start(&mut self) -> Result<()> {
        self.tracer.order(Order::SetRunning(true))
    }

    /// Pauses sampling. Samples that have been taken still get their branches.
    pub fn stop(&mut self) -> Result<()> {
        self.tracer.order(Order::SetRunning(false))
    }

    /// Has stepping end with the target of `watch`, and not with its own.
    pub fn end_with(&mut self, watch: Watch) {
        self.side_band.end_with(watch);
    }

    /// Sleeps until there are records. It gives `None` once the target has exited and the last of
    /// them have been given.
    pub fn wait(&mut self) -> Result<Option<Batch<'_>>> {
        let found = look_until_records(|| {
            self.wait_until(None, None).map(|batch| (batch.wake, !batch.records.is_empty()))
        })?;
        Ok(found.map(|wake| self.batch(wake)))
    }

    /// Sleeps for at most 20 ms, or until `deadline` has come, an interrupt arrives or the target has
    /// exited. [`Batch::wake`] says which. Only the exit finishes stepping. The batch may be empty.
    pub fn wait_until(
        &mut self,
        deadline: Option<Instant>,
        interrupts: Option<&Interrupts>,
    ) -> Result<Batch<'_>> {
        let look = Instant::now() + if self.is_busy { Duration::from_millis(1) } else { LOOK_EVERY };
        let until = deadline.map_or(look, |deadline| deadline.min(look));
        self.records.clear();
        let batch = self.side_band.wait_until(Some(until), interrupts)?;
        batch.rings().flat_map(|ring| ring.slices()).for_each(|slice| self.records.extend(slice));
        let wake = batch.wake().filter(|&wake| wake != Wake::Deadline || deadline == Some(until));
        drop(batch);
        self.collect(wake == Some(Wake::Exited))?;
        Ok(self.batch(wake))
    }

    /// Lets go of the target, and gives the last records.
    pub fn finish(&mut self) -> Result<Batch<'_>> {
        self.records.clear();
        self.collect(true)?;
        Ok(self.batch(None))
    }

    /// The side band is read last, so that the batch has the mappings of all its samples.
    fn collect(&mut self, is_last: bool) -> Result<()> {
        if is_last {
            self.tracer.end();
        }
        self.is_busy = self.tracer.receive(false);
        let batch = if is_last { self.side_band.finish()? } else { self.side_band.drain()? };
        batch.rings().flat_map(|ring| ring.slices()).for_each(|slice| self.records.extend(slice));
        drop(batch);
        self.records.append(&mut self.tracer.records);
        if is_last && !std::mem::replace(&mut self.has_finished, true) {
            self.notes.extend_from_slice(&self.side_band.notes()[self.early_side_band_notes..]);
            self.notes.extend(shortfalls(&self.tracer.report, self.tracer.has_died()));
        }
        Ok(())
    }

    fn batch(&self, wake: Option<Wake>) -> Batch<'_> {
        let complete_until = if self.tracer.has_died() { u64::MAX } else { self.tracer.report.horizon };
        Batch { records: &self.records, catalog: &self.catalog, wake, complete_until }
    }
}

impl<'a> Batch<'a> {
    /// Every sample. Its [branches](Sample::branches) are those that came after it, the newest first.
    pub fn samples(&self) -> impl Iterator<Item = Sample<'a>> + use<'a> {
        self.records()
            .filter_map(|record| if let Record::Sample(sample) = record { Some(sample) } else { None })
    }

    /// Every record.
    pub fn records(&self) -> impl Iterator<Item = Record<'a>> + use<'a> {
        let catalog = self.catalog;
        self.raw_records().map(|raw| catalog.decode(raw))
    }

    /// Every record, not decoded.
    pub fn raw_records(&self) -> impl Iterator<Item = Raw<'a>> + use<'a> {
        Raw::all(self.records, ByteOrder::NATIVE)
    }

    /// The event with the id that a sample gives.
    pub fn event(&self, id: u64) -> Option<&'a SampledEvent> {
        self.catalog.with_id(id)
    }

    /// Why the wait ended. `None` if it was only time to look.
    pub fn wake(&self) -> Option<Wake> {
        self.wake
    }

    /// A sample comes only when its stack is full. All from before this time, on the monotonic clock,
    /// are in this batch or an earlier one, unless their thread was kept from the CPU for 100 ms.
    pub fn complete_until(&self) -> u64 {
        self.complete_until
    }
}

impl fmt::Debug for Stepper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stepper")
            .field("totals", &self.totals())
            .field("cost", &self.cost())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Batch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.records()).finish()
    }
}
