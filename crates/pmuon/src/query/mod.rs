//! What `pmuon list`, `encode` and `plan` answer. Each result serialises as the command's JSON.
//!
//! ```
//! use pmuon::query::{self, Subject};
//!
//! let skylake = Subject { model: Some("skl".into()), ..Subject::default() };
//! let encoded = query::encode(&["inst_retired.any_p".into()], &skylake)?;
//! assert_eq!(encoded.events[0].encodings[0].config.0, 0xc0);
//! # Ok::<(), query::Error>(())
//! ```

mod encode;
mod list;
mod listing;
mod metrics;
mod plan;

use std::path::PathBuf;

pub use self::encode::{Attribute, Code, Encoded, EncodedEvent, Register, encode};
pub use self::list::list;
pub use self::listing::{Item, Listing};
pub use self::metrics::{MetricSet, missing_metrics, select_metrics};
pub use self::plan::{Placed, Plan, PmuSize, plan};
use crate::{Machine, with_tracepoints};

/// What a query gives.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a query has no answer.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A name is unknown, or an event cannot be counted.
    #[error(transparent)]
    Library(#[from] crate::Error),
    /// The events or metrics cannot be counted as they were asked for.
    #[error("{0}")]
    Refused(String),
}

impl From<pmuon_events::Error> for Error {
    fn from(error: pmuon_events::Error) -> Self {
        Self::Library(error.into())
    }
}

/// The machine that a query is about. By default it is this one.
#[derive(Clone, Debug, Default)]
pub struct Subject {
    /// A CPU model, by any name that [`Machine::model`] takes.
    pub model: Option<String>,
    /// A directory that `pmuon machine save` wrote.
    pub saved: Option<PathBuf>,
}

impl Subject {
    fn is_this_one(&self) -> bool {
        self.model.is_none() && self.saved.is_none()
    }

    fn is_only_a_model(&self) -> bool {
        self.model.is_some() && self.saved.is_none()
    }

    /// The machine's description.
    pub fn open(&self) -> Result<Machine> {
        Ok(match (&self.saved, &self.model) {
            (None, None) => Machine::host(),
            (None, Some(model)) => Machine::model(model)?,
            (Some(dir), None) => Machine::saved(dir)?,
            (Some(dir), Some(model)) => Machine::saved(dir)?.with_model(model)?,
        })
    }

    /// Runs `work` on the machine, with the PMUs that its CPU has and its kernel does not offer.
    fn for_encoding<T>(&self, work: impl FnOnce(&Machine) -> Result<T>) -> Result<T> {
        let machine = self.open()?.with_model_pmus()?;
        if self.is_this_one() { with_tracepoints(&machine, work) } else { work(&machine) }
    }
}
