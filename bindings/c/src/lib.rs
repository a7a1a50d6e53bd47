//! `libpmuon.so`. `include/pmuon.h` documents it, and a test checks that the two agree.
//!
//! Every pointer that a function takes is null, or is what the header asks for.
#![allow(unsafe_code, non_camel_case_types, reason = "this is the boundary with C, and keeps its names")]
#![allow(missing_docs, clippy::missing_safety_doc, reason = "the header has them")]
#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "one that has none only passes on the caller's pointers"
)]

pub mod abi;
mod caller;
mod closed;
mod counters;
mod encode;
mod error;
mod group;
mod options;
mod overflow;
mod owner;
mod region;
mod report;

use std::ffi::c_char;

pub use counters::*;
pub use encode::pmuon_encode;
pub use error::pmuon_error_text;
pub use group::*;
pub use overflow::*;
pub use region::*;
pub use report::*;

#[unsafe(no_mangle)]
pub extern "C" fn pmuon_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

#[unsafe(no_mangle)]
pub extern "C" fn pmuon_status_name(status: u32) -> *const c_char {
    match status {
        abi::PMUON_NOT_READ => c"not-read",
        abi::PMUON_EXACT => c"exact",
        abi::PMUON_ESTIMATED => c"estimated",
        abi::PMUON_NOT_SCHEDULED => c"not-scheduled",
        abi::PMUON_UNSUPPORTED => c"unsupported",
        abi::PMUON_DENIED => c"denied",
        _ => c"unknown",
    }
    .as_ptr()
}
