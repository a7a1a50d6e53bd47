//! Contexts: perfmon's model of a PMU, kept over pmuon's counters. Both versions of `perfmonctl` use it.
//!
//! Programs call it from their signal handlers. So every signal is blocked while a lock is held, and
//! only what opens or closes counters allocates.

mod abandoned;
mod buffer;
mod call;
pub mod capture;
mod channel;
mod commands;
mod engine;
mod failure;
mod hooks;
mod overflow;
mod registers;
mod session;
mod signals;
mod table;
mod task;
mod watcher;

pub use buffer::{Buffer, Format};
pub use call::{
    Command, RegisterArgument, c_call, on_registers, read_argument, reset_values, write_argument,
};
pub use channel::{Channel, Notice};
pub use commands::{Context, Options};
pub use failure::{Errno, Result, explained};
pub use registers::Request;
pub use table::{Entry, Key};
pub use task::{Place, this_cpu, this_thread};
