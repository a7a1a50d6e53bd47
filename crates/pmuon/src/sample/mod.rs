//! Samples any event list on any target. Start at [`Sampler`].

mod batch;
pub(crate) mod buffer;
mod builder;
pub(crate) mod events;
pub(crate) mod gaps;
mod hardware;
mod negotiate;
pub(crate) mod open;
mod preview;
pub(crate) mod rate;
mod refusal;
mod rings;
pub(crate) mod sampler;
pub(crate) mod settings;
mod shape;
mod sieve;
pub(crate) mod streams;
mod totals;
mod trace;
pub(crate) mod wrap;

pub use batch::{Batch, RingRecords};
pub use builder::SamplerBuilder;
pub use events::{Role, SampledEvent};
pub use pmuon_events::BranchFilter;
pub use pmuon_events::sampling::{Accesses, Sieve, Trace};
pub use preview::Preview;
pub use rate::Rate;
pub use sampler::Sampler;
pub use settings::{Clock, SideBand, UNWIND_REGISTERS};
pub use totals::Totals;
pub use trace::{TraceClock, TraceData};

pub use crate::record::Fields;
