//! Open counters for any list on any target.

use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use pmuon_events::attr_type;

use super::accounts::Accounts;
use super::builder::Builder;
use super::counts::{Counts, Snapshot};
use super::gate::Gate;
use super::layout::Layout;
use super::removal::leaves_out_descendants;
use super::site::{Place, Site};
use super::stopwatch::Stopwatch;
#[cfg(feature = "step")]
use crate::step::calls::{Findings, Traced};
use crate::target::workload::Ending;
use crate::{Cause, Error, Result, sys};

/// Long enough for the caller to exit, and for a script's next run to find the tracepoints armed.
const TRACEPOINT_HOLD: Duration = Duration::from_millis(100);
/// Long enough for the caller to close its own copies first.
const BRIEF_HOLD: Duration = Duration::from_millis(5);
/// Closing this many takes longer than a `fork`.
const MANY_DESCRIPTORS: usize = 512;

/// Counters for a list of events on a [`Target`](crate::Target) or a command.
///
/// ```
/// use pmuon::{Counters, Target};
///
/// let mut counters = Counters::builder("task-clock,page-faults").open(Target::ThisProcess)?;
/// let buffer = vec![1_u8; 1 << 20];
/// println!("{}", counters.read()?);
/// # drop(buffer);
/// # Ok::<(), pmuon::Error>(())
/// ```
pub struct Counters {
    sites: Vec<Site>,
    accounts: Accounts,
    /// Takes the place of the kernel's own switches, if the counters are inherited.
    gate: Option<Gate>,
    /// How the command ended, while these cover its whole tree for its whole life.
    audit: Option<Ending>,
    /// The process that these count, if it alone may switch them.
    owner: Option<u32>,
    opened: Instant,
    /// `None` until counting first starts.
    elapsed: Option<Stopwatch>,
    elapsed_at_reset: u64,
    total: Counts,
    lap: Counts,
    /// A read lands here, so that a failed one spoils nothing.
    incoming: Snapshot,
    /// Takes the place of the sites, if only a function is counted.
    #[cfg(feature = "step")]
    traced: Option<Box<Traced>>,
}

impl Counters {
    /// Begins with an event list such as `{cycles,instructions},page-faults`.
    pub fn builder(events: impl Into<String>) -> Builder {
        Builder::new(events.into())
    }

    pub(crate) fn new(layout: Layout, sites: Vec<Site>, accounts: Accounts, inherited: bool) -> Self {
        let zero = Snapshot::zero(&layout);
        let total = Counts { layout: Arc::new(layout), start: zero.clone(), end: zero.clone() };
        Self {
            sites,
            accounts,
            gate: inherited.then(|| Gate::closed(&zero.words)),
            audit: None,
            owner: None,
            opened: Instant::now(),
            elapsed: None,
            elapsed_at_reset: 0,
            lap: total.clone(),
            total,
            incoming: zero,
            #[cfg(feature = "step")]
            traced: None,
        }
    }

    /// Starts or resumes counting.
    pub fn start(&mut self) -> Result<()> {
        self.start_clocks();
        match &mut self.gate {
            None => self.switch(true, |_| true)?,
            Some(gate) if gate.is_open => {}
            Some(gate) => {
                #[cfg(feature = "step")]
                if let Some(traced) = &mut self.traced {
                    gate.is_open = true;
                    return traced.read(&mut gate.at_opening);
                }
                read_sites(&mut self.sites, &self.total.layout, &mut gate.at_opening)?;
                gate.is_open = true;
            }
        }
        Ok(())
    }

    /// Pauses counting. The counts keep their values.
    ///
    /// Counters that [follow](crate::Follow) new tasks keep their place on the PMU while paused,
    /// because the kernel cannot reliably switch a thread that is being born.
    pub fn stop(&mut self) -> Result<()> {
        self.audit.take_if(|ending| ending.get().is_none());
        if self.gate.is_none() {
            self.switch(false, |_| true)?;
        } else {
            self.read_words()?;
        }
        if let Some(gate) = &mut self.gate {
            std::mem::swap(&mut gate.banked, &mut self.incoming.words);
            gate.is_open = false;
        }
        self.accounts.set_running(false);
        let now = self.nanoseconds_open();
        self.elapsed.iter_mut().for_each(|elapsed| elapsed.set_running(false, now));
        Ok(())
    }

    /// Counts from zero again.
    pub fn reset(&mut self) -> Result<()> {
        // The kernel's own reset keeps the times, and whatever exited threads have added.
        self.read()?;
        self.elapsed_at_reset = self.nanoseconds_running();
        self.total.start.copy_from(&self.total.end);
        self.lap.end.copy_from(&self.total.end);
        Ok(())
    }

    /// The counts since opening or the last [`reset`](Self::reset). It allocates nothing; clone the
    /// result to keep it.
    #[inline(always)]
    pub fn read(&mut self) -> Result<&Counts> {
        self.read_words()?;
        if self.elapsed.is_none() || !matches!(self.accounts, Accounts::None) {
            self.read_accounts()?;
        } else {
            self.incoming.void = None;
        }
        std::mem::swap(&mut self.total.end, &mut self.incoming);
        Ok(&self.total)
    }

    /// The wall time for which the counters have been running since opening or the last reset.
    pub fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds_running() - self.elapsed_at_reset)
    }

    /// The counts since the previous lap, or since opening or the last reset. It allocates nothing.
    pub fn lap(&mut self) -> Result<&Counts> {
        self.read()?;
        std::mem::swap(&mut self.lap.start, &mut self.lap.end);
        self.lap.end.copy_from(&self.total.end);
        Ok(&self.lap)
    }

    /// The counts as last read, without asking the kernel again.
    pub fn last_read(&self) -> &Counts {
        &self.total
    }

    /// Closes the counters, for a program that is about to exit.
    ///
    /// The last close of each tracepoint blocks for tens of milliseconds, and a thousand closes of
    /// any event take a few. In those cases this forks a child to take the wait. The child holds
    /// nothing else open, and is not waited for.
    pub fn close_in_background(mut self) {
        let layout = self.total.layout.clone();
        let types =
            layout.events.iter().flat_map(|event| &event.event.encodings).map(|encoding| encoding.attr_type);
        let held = self.sites.iter().flat_map(Site::descriptors).map(|fd| fd.as_raw_fd()).collect();
        hold_if_slow_to_close(types, held, || self.switch(false, |_| true).is_ok());
    }

    /// Prepares for `exec`, which starts a thread's counters, to be the start of counting.
    pub(crate) fn start_at_exec(&mut self) -> Result<()> {
        self.start_clocks();
        self.gate.iter_mut().for_each(|gate| gate.is_open = true);
        self.switch(true, |place| !matches!(place, Place::Thread(_)))
    }

    pub(crate) fn audit_by(&mut self, ending: Ending) {
        self.audit = Some(ending);
    }

    /// The child of a `fork` shares the descriptors, and would start and stop its parent's counting.
    pub(crate) fn keep_from_forks(&mut self) {
        self.owner = Some(sys::mapping::process_id());
    }

    fn start_clocks(&mut self) {
        let now = self.nanoseconds_open();
        self.elapsed.get_or_insert_default().set_running(true, now);
        self.accounts.set_running(true);
    }

    fn switch(&mut self, enabled: bool, wanted: impl Fn(Place) -> bool) -> Result<()> {
        if self.owner.is_some_and(|owner| owner != sys::mapping::process_id()) {
            return Err(Error::Forked);
        }
        let mut sites = self.sites.iter_mut().filter(|site| wanted(site.place));
        sites
            .try_for_each(|site| site.set_enabled(enabled))
            .map_err(Error::while_trying_to("start or stop a counter"))
    }

    fn read_accounts(&mut self) -> Result<()> {
        let (switches, void) = self.accounts.read().map_err(Error::while_trying_to("read a counter"))?;
        let has_gap = self.audit.as_ref().and_then(|ending| ending.get()).is_some_and(|(_, usage)| {
            self.total
                .layout
                .thread_time(&self.incoming.words)
                .is_some_and(|time| leaves_out_descendants(time, usage))
        });
        let void = void.or(has_gap.then_some(Cause::PrivilegedCommand));
        self.incoming.switches = switches.map(|switches| (switches, self.nanoseconds_running()));
        self.incoming.void = if self.elapsed.is_none() { Some(Cause::NeverStarted) } else { void };
        Ok(())
    }

    /// Each return after a system call is mispredicted, so the way to it is inlined.
    #[inline(always)]
    fn read_words(&mut self) -> Result<()> {
        let (layout, words) = (&self.total.layout, &mut self.incoming.words);
        let Some(gate) = &mut self.gate else { return read_sites(&mut self.sites, layout, words) };
        #[cfg(feature = "step")]
        if let Some(traced) = &mut self.traced {
            traced.read(&mut gate.latest)?;
            gate.passed(layout, words);
            return Ok(());
        }
        if gate.is_open {
            read_sites(&mut self.sites, layout, &mut gate.latest)?;
        }
        gate.passed(layout, words);
        Ok(())
    }

    fn nanoseconds_running(&self) -> u64 {
        self.elapsed.map_or(0, |elapsed| elapsed.read(self.nanoseconds_open()))
    }

    fn nanoseconds_open(&self) -> u64 {
        self.opened.elapsed().as_nanos() as u64
    }
}

#[cfg(feature = "step")]
impl Counters {
    /// `sites` never count. They only keep the kernel ready for the tracer's own.
    pub(crate) fn of_tracer(layout: Layout, sites: Vec<Site>, traced: Traced) -> Self {
        Self { traced: Some(Box::new(traced)), ..Self::new(layout, sites, Accounts::None, true) }
    }

    pub(crate) fn traced(&mut self) -> &mut Traced {
        self.traced.as_mut().expect("these count a function")
    }

    /// What the search for the [function](Builder::inside) had found at the last read.
    pub fn findings(&self) -> Option<&Findings> {
        self.traced.as_ref().map(|traced| &traced.findings)
    }
}

/// Leaves `held`, which are events of these `types`, to a child. `disable` says if it has stopped them.
pub(crate) fn hold_if_slow_to_close(
    types: impl Iterator<Item = u32> + Clone,
    held: Vec<RawFd>,
    disable: impl FnOnce() -> bool,
) {
    let has = |kind| types.clone().any(|other| other == kind);
    // Holding breakpoints would keep their slots from the next user.
    if has(attr_type::BREAKPOINT) {
        return;
    }
    if has(attr_type::TRACEPOINT) && disable() {
        sys::process::hold_in_child(held, TRACEPOINT_HOLD);
    } else if held.len() >= MANY_DESCRIPTORS {
        sys::process::hold_in_child(held, BRIEF_HOLD);
    }
}

#[inline(always)]
fn read_sites(sites: &mut [Site], layout: &Layout, mut words: &mut [u64]) -> Result<()> {
    for site in sites {
        words = site.read(&layout.core_pmus, words).map_err(Error::while_trying_to("read a counter"))?;
    }
    Ok(())
}

impl std::fmt::Debug for Counters {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Counters").field("last_read", &self.total).finish_non_exhaustive()
    }
}
