//! Named blocks of a program, counted on every thread that runs them.
//!
//! ```
//! use pmuon::region::{self, Config};
//!
//! Config::new().events("task-clock,page-faults").quiet().start()?;
//! for _ in 0..3 {
//!     pmuon::region!("step");
//!     let _inner = region::enter("fill");
//!     std::hint::black_box(vec![1_u8; 1 << 20]);
//! }
//! let report = region::finish()?;
//! assert_eq!(report.region(&["step", "fill"]).unwrap().calls, 3);
//! println!("{report}");
//! # Ok::<(), pmuon::Error>(())
//! ```
//!
//! Regions are off, at the cost of a load and a branch, until [`Config::start`] or any of these
//! variables turns them on. The variables override a [`Config`]. The report is written at `exit`.
//!
//! | Variable | Value | Default |
//! |---|---|---|
//! | `PMUON_REGIONS` | a list of events, `on` or `off` | [`DEFAULT_EVENTS`] |
//! | `PMUON_REGIONS_OUTPUT` | a file, as for [`output_path`](crate::rank::output_path) | standard error |
//! | `PMUON_REGIONS_FORMAT` | `table` or `json` | `json` if the file ends in `.json` |

mod config;
mod gather;
mod json;
mod lifetime;
mod marks;
mod names;
mod output;
mod overhead;
mod report;
mod session;
mod setup;
mod table;
mod tracker;
mod tree;

use std::marker::PhantomData;

pub use self::config::{Config, DEFAULT_EVENTS, Format};
pub use self::lifetime::{finish, is_enabled, report};
pub use self::report::{Column, Overhead, Report, Row, Thread};

/// What a binding needs to make marks as cheaply as Rust does, with names of any bytes.
#[doc(hidden)]
pub mod raw {
    pub use super::lifetime::install_hooks;
    pub use super::marks::{begin, end, leave};
    pub use super::overhead::{PROBE_NAME, Probe};
    pub use super::session::may_be_on;
}

/// Measures the rest of the enclosing block as a [region](mod@crate::region).
#[macro_export]
macro_rules! region {
    ($name:expr $(,)?) => {
        let _region = $crate::region::enter($name);
    };
}

/// A region that ends when this is dropped, as in a panic. It stays on its thread, so a future that
/// holds one across an `await` is not `Send`.
#[derive(Debug)]
#[must_use = "the region ends when this is dropped"]
pub struct Region {
    /// 0 if nothing was entered.
    token: u64,
    stays_on_its_thread: PhantomData<*const ()>,
}

/// An [`end`] that does not match the innermost open region. The report has a note of it too.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[non_exhaustive]
pub enum Mismatch {
    /// This thread has no such region open. Nothing was ended.
    #[error("`{0}` was ended on a thread where it was not open")]
    NotOpen(String),
    /// The region was ended, and with it those that were still open inside it.
    #[error("`{inner}` was still open at the end of `{outer}`, and was ended with it")]
    LeftOpen {
        /// The region that was to end.
        outer: String,
        /// The innermost of the others.
        inner: String,
    },
}

/// Begins a region, within those that this thread has open. The name is copied at its first use.
#[inline(always)]
pub fn enter(name: &str) -> Region {
    Region { token: if session::may_be_on() { begin_now(name) } else { 0 }, stays_on_its_thread: PhantomData }
}

/// Begins a region that [`end`] will end, for spans that are no block.
#[inline(always)]
pub fn begin(name: &str) {
    std::mem::forget(enter(name));
}

/// Ends this thread's innermost open region of this name.
#[inline(always)]
pub fn end(name: &str) -> Result<(), Mismatch> {
    if session::may_be_on() { end_now(name).map_err(|mismatch| *mismatch) } else { Ok(()) }
}

impl Drop for Region {
    #[inline(always)]
    fn drop(&mut self) {
        if self.token != 0 {
            leave_now(self.token);
        }
    }
}

#[inline(never)]
fn begin_now(name: &str) -> u64 {
    marks::begin(name.as_bytes(), probe)
}

#[inline(never)]
fn end_now(name: &str) -> Result<(), Box<Mismatch>> {
    marks::end(name.as_bytes())
}

#[inline(never)]
fn leave_now(token: u64) {
    marks::leave(token);
}

fn probe(by_name: bool) {
    let name = || std::hint::black_box(const { overhead::probe_name() });
    if by_name {
        begin(name());
        let _ = end(name());
    } else {
        drop(enter(name()));
    }
}
