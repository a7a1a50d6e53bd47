//! Turns event names into the values that `perf_event_open(2)` takes.
//!
//! Everything here is a function of a [`Machine`], which is the running system or a saved copy of
//! its sysfs. Nothing here opens a counter.
//!
//! ```
//! use pmuon_events::{Machine, resolve};
//!
//! let list = resolve("{Page-Faults, cs}:u", &Machine::host())?;
//! assert_eq!(list.events[0].encodings[0].config[0], 2);
//! assert_eq!(list.groups[0].events, 0..2);
//! # Ok::<(), pmuon_events::Error>(())
//! ```
#![forbid(unsafe_code)]

pub mod assign;
mod catalog;
mod cpu_set;
pub mod describe;
mod encode;
mod error;
mod event;
mod input;
pub mod libpfm;
mod machine;
pub mod metric;
mod modifiers;
pub mod perfmon;
mod plan;
mod registers;
pub mod sampling;
mod suggest;
mod syntax;

#[cfg(feature = "import")]
pub use catalog::import::{Imported, import};
pub use catalog::{CpuId, Entry, Flag, Key, Model, Named, Native, Portable, Unit, Vendor, user_catalogs};
pub use cpu_set::{CpuListError, CpuSet};
pub use encode::{MAX_EVENTS, resolve};
pub use error::{Error, ErrorKind};
pub use event::{Absence, Encoding, Event, EventGroup, EventList, Generic, Origin, attr_type};
#[doc(hidden)]
pub use input::without_byte_order_mark;
pub use machine::{CoreType, Machine, Pmu, PmuKind};
pub use modifiers::{Levels, Modifiers};
pub use plan::{Member, PlannedGroup, plan};
pub use registers::Register;
pub use sampling::BranchFilter;
#[doc(hidden)]
pub use suggest::nearest;
pub use syntax::{position_of_name, written_events, written_groups};
