//! Where a recording's samples come from.

use std::io;
use std::time::Instant;

use pmuon::sample::{Clock, SampledEvent, Totals};
use pmuon::step::{Cost, Stepper};
use pmuon::{Interrupts, Result, Sampler, Wake, Watch};

use super::Error;
use super::scribe::Scribe;
use crate::perfdata::write::TraceInfo;

/// What a [`Recorder`](super::Recorder) reads. Each method is that of the same name in either.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "a recording has one")]
pub enum Source {
    /// The kernel's samples, as they are.
    Sampler(Sampler),
    /// Samples with branches that software has followed.
    Stepper(Stepper),
}

macro_rules! either {
    ($source:expr, $it:ident => $call:expr) => {
        match $source {
            Source::Sampler($it) => $call,
            Source::Stepper($it) => $call,
        }
    };
}

impl Source {
    /// The events, as their records are given.
    pub fn events(&self) -> &[SampledEvent] {
        either!(self, it => it.events())
    }

    /// What the user should be told.
    pub fn notes(&self) -> &[String] {
        either!(self, it => it.notes())
    }

    /// Starts or resumes sampling.
    pub fn start(&mut self) -> Result<()> {
        either!(self, it => it.start())
    }

    /// Pauses sampling.
    pub fn stop(&mut self) -> Result<()> {
        either!(self, it => it.stop())
    }

    /// Has sampling end with the target of `watch`, and not with its own.
    pub fn end_with(&mut self, watch: Watch) {
        either!(self, it => it.end_with(watch))
    }

    pub(super) fn trace(&self) -> Option<TraceInfo> {
        let Self::Sampler(sampler) = self else { return None };
        sampler.events().iter().find_map(|event| {
            let clock = sampler.trace_clock().filter(|_| sampler.clock() == Clock::Scheduler);
            Some(TraceInfo { kind: event.trace?, pmu: event.format.attributes().pmu, clock })
        })
    }

    /// Waits for a batch, and gives it to `scribe`. Says why the wait ended, even if writing then failed.
    pub(super) fn pass_on(
        &mut self,
        scribe: &mut Scribe,
        deadline: Option<Instant>,
        interrupts: Option<&Interrupts>,
    ) -> Result<(Option<Wake>, io::Result<()>)> {
        Ok(match self {
            Self::Sampler(sampler) => {
                let batch = sampler.wait_until(deadline, interrupts)?;
                (batch.wake(), scribe.take(&batch))
            }
            Self::Stepper(stepper) => {
                let batch = stepper.wait_until(deadline, interrupts)?;
                (batch.wake(), scribe.take_stepped(&batch))
            }
        })
    }

    pub(super) fn pass_on_the_rest(&mut self, scribe: &mut Scribe) -> Result<(), Error> {
        match self {
            Self::Sampler(sampler) => Ok(scribe.take(&sampler.finish()?)?),
            Self::Stepper(stepper) => Ok(scribe.take_stepped(&stepper.finish()?)?),
        }
    }

    pub(super) fn close(self) -> (Totals, Option<Cost>) {
        let totals = either!(&self, it => it.totals());
        match self {
            Self::Sampler(sampler) => sampler.close_in_background(),
            Self::Stepper(stepper) => return (totals, Some(stepper.cost())),
        }
        (totals, None)
    }
}

impl From<Sampler> for Source {
    fn from(sampler: Sampler) -> Self {
        Self::Sampler(sampler)
    }
}

impl From<Stepper> for Source {
    fn from(stepper: Stepper) -> Self {
        Self::Stepper(stepper)
    }
}
