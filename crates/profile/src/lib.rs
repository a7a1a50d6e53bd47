//! Turns samples into profiles: reads and writes `perf.data`, unwinds stacks, names addresses, and
//! exports the result.

pub mod aggregate;
pub mod export;
mod interner;
pub mod live;
pub mod maps;
pub mod order;
mod parallel;
pub mod perfdata;
pub mod profile;
pub mod recorder;
mod regular;
pub mod replay;
pub mod symbols;
pub mod unwind;

pub use profile::Profile;
