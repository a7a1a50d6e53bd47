//! Why a recording cannot be read.

use std::{fmt, io};

/// What reading gives.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a recording cannot be read. It reads well after "cannot read FILE: ".
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is empty")]
    Empty,
    /// It is the named other thing.
    #[error("it is {0}")]
    Foreign(&'static str),
    /// A file of a directory is missing, or cannot be opened.
    #[error("its part `{name}`: {cause}")]
    Part { name: String, cause: io::Error },
    #[error("it is cut off at offset {offset} ({offset:#x}), before its first record")]
    CutInHeader { offset: u64 },
    #[error("it is damaged at offset {offset} ({offset:#x}): {why}")]
    Damaged { offset: u64, why: String },
    #[error("at offset {offset} ({offset:#x}) it goes past the limit of {what}")]
    Limit { offset: u64, what: &'static str },
}

impl Error {
    #[cold]
    pub(crate) fn damaged(offset: u64, why: impl fmt::Display) -> Self {
        Self::Damaged { offset, why: why.to_string() }
    }
}
