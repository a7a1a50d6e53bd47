//! Counts CPU performance events on Linux.
//!
//! ```
//! let (sum, counts) = pmuon::measure("cycles,instructions,task-clock", || (0..1000_u64).sum::<u64>())?;
//! println!("{counts}");
//! # assert_eq!(sum, 499_500);
//! # Ok::<(), pmuon::Error>(())
//! ```
//!
//! | To count | Use |
//! |---|---|
//! | a closure | [`measure`] |
//! | short stretches of this thread, many times | [`Group`] |
//! | named blocks of a program, on every thread | [`region`](mod@region) |
//! | a command, process, thread, CPU or cgroup | [`Counters`] |
//! | where the events happen | [`Sampler`] |
//! | and act at every Nth event | [`Overflow`] |
//!
//! Every [`Count`] says whether it is exact, estimated or missing. A missing count is never 0, and
//! has a [`Cause`]. Without a `u`, `k` or `h` modifier, an event is counted at every privilege
//! level that the caller may count, and [`Count::levels`] says which.

mod count;
#[cfg(feature = "criterion")]
pub mod criterion;
mod descriptor;
mod diagnose;
mod error;
mod group;
mod open;
pub mod overflow;
#[cfg(feature = "query")]
pub mod query;
pub mod rank;
pub mod record;
pub mod region;
pub mod sample;
#[cfg(feature = "step")]
pub mod step;
mod sys;
pub mod table;
mod target;

pub use count::builder::Builder;
pub use count::calls::Calls;
pub use count::counters::Counters;
pub use count::counts::Counts;
pub use count::row::Row;
pub use count::value::{Count, Source, Status};
pub use diagnose::{Cause, Environment};
pub use error::{Error, Refusal, Result};
pub use group::{Group, Reading};
pub use open::attr::attr_of;
pub use open::probe::Probe;
pub use open::resolve::with_tracepoints;
pub use overflow::Overflow;
pub use pmuon_events as events;
pub use pmuon_events::{CpuSet, Levels, Machine};
pub use sample::Sampler;
#[doc(hidden)]
pub use sys::blocked::SignalsBlocked;
#[doc(hidden)]
pub use sys::file_map::FileMap;
#[doc(hidden)]
pub use sys::known_work;
#[doc(hidden)]
pub use sys::mapping::ForkFlag;
#[doc(hidden)]
pub use sys::process::copy_descriptor;
pub use sys::process::raise_descriptor_limit;
#[doc(hidden)]
pub use target::program::{Program, Started};
pub use target::watch::{HeldSignals, Interrupts, Wake, Watch};
pub use target::workload::{Exit, Workload};
pub use target::{Follow, Target};

/// Runs `work` and counts `events` in it, and in the threads and processes that it starts.
///
/// Threads that already exist, such as a pool's, are not counted; [`Target::ThisProcess`] has them.
/// If no event in the list can be counted, this fails without running `work`.
pub fn measure<T>(events: &str, work: impl FnOnce() -> T) -> Result<(T, Counts)> {
    let mut counters =
        Counters::builder(events).follow(Follow::Children).stopped().open(Target::ThisThread)?;
    counters.start()?;
    // Keeps the compiler from moving the work out from between the calls.
    let result = std::hint::black_box(std::hint::black_box(work)());
    counters.stop()?;
    Ok((result, counters.read()?.clone()))
}
