//! Branch records in software, on x86-64 and arm64. Start at [`Stepper`]. It takes the Cargo feature `step`.
//!
//! A tracer reads ahead in a stopped thread's code to the next branch that registers or memory decide,
//! and lets the thread run to a hardware breakpoint there. The records are of branches that really ran,
//! but say nothing of prediction or cycles.

mod breakpoints;
mod builder;
pub mod calls;
mod cost;
mod cpu;
mod handle;
mod link;
mod pace;
mod recipe;
mod refusal;
mod restart;
mod route;
mod stacks;
mod status;
mod stepper;
mod stepping;
mod stops;
mod thread;
mod tracer;
mod triggers;

pub use builder::StepperBuilder;
pub use cost::Cost;
pub use stepper::{Batch, Stepper};

/// The branches of each sample, unless [`StepperBuilder::depth`] says otherwise.
pub const USUAL_DEPTH: usize = 32;
/// The same for a [whole run](StepperBuilder::whole_run).
pub const WHOLE_RUN_DEPTH: usize = 1024;
/// The most that fit in a record.
pub const MOST_DEPTH: usize = 2048;
/// The samples in each second that a thread runs freely, unless a rate is given.
pub const USUAL_HZ: u64 = 100;
