//! Failures, as a code and the calling thread's text.

use std::cell::Cell;
use std::ffi::{c_char, c_int};
use std::fmt::Display;

use pmuon::{Error, Status};

use crate::abi::*;

const TEXT_BYTES: usize = 2048;

thread_local! {
    /// With no destructor it also serves `atexit` handlers, and a thread that is exiting.
    static TEXT: Cell<[u8; TEXT_BYTES]> = const { Cell::new([0; TEXT_BYTES]) };
}

/// A code whose text has been left for [`pmuon_error_text`].
#[derive(Clone, Copy)]
pub struct Failure(pub c_int);

pub type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    #[cold]
    #[inline(never)]
    pub fn new(code: c_int, text: impl Display) -> Self {
        let (text, mut kept) = (text.to_string(), [0; TEXT_BYTES]);
        let end = (0..TEXT_BYTES).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
        kept[..end].copy_from_slice(&text.as_bytes()[..end]);
        TEXT.set(kept);
        Self(code)
    }

    pub fn argument(text: impl Display) -> Self {
        Self::new(PMUON_ERR_ARGUMENT, text)
    }

    #[cold]
    #[inline(never)]
    pub fn pointer(name: &str) -> Self {
        Self::argument(format_args!("`{name}` is null, or does not point to usable memory"))
    }

    #[cold]
    #[inline(never)]
    fn of_panic() -> Self {
        Self::new(PMUON_ERR_INTERNAL, "pmuon has a fault, which it described on standard error")
    }
}

impl From<Error> for Failure {
    #[cold]
    #[inline(never)]
    fn from(error: Error) -> Self {
        let code = match &error {
            Error::Event(_) | Error::NotForGroup { .. } => PMUON_ERR_EVENT,
            Error::CannotCount(refusals) | Error::CannotSample(refusals) => {
                match refusals.first().map(|refusal| refusal.cause.status()) {
                    Some(Status::Denied) => PMUON_ERR_DENIED,
                    Some(Status::NotScheduled) => PMUON_ERR_NO_COUNTER,
                    _ => PMUON_ERR_UNSUPPORTED,
                }
            }
            Error::NoSuchTask(_)
            | Error::EmptyTarget
            | Error::AbsentCpu { .. }
            | Error::NoSuchCgroup { .. }
            | Error::ThreadChurn => PMUON_ERR_TARGET,
            Error::DescriptorLimit { .. } | Error::NoDescriptors { .. } | Error::LockedMemory { .. } => {
                PMUON_ERR_LIMIT
            }
            Error::System { source, .. }
                if matches!(source.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) =>
            {
                PMUON_ERR_LIMIT
            }
            Error::Forked | Error::SamplerForked => PMUON_ERR_FORKED,
            Error::BadSetting { .. } => PMUON_ERR_ARGUMENT,
            _ => PMUON_ERR_SYSTEM,
        };
        let names_in_c = [
            ("a `Group`", "a `pmuon_group`"),
            ("use `Counters`", "use `pmuon_counters`"),
            ("use `Follow::Nothing`", "use `PMUON_FOLLOW_NOTHING`"),
        ];
        Self::new(code, names_in_c.iter().fold(error.to_string(), |text, (rust, c)| text.replace(rust, c)))
    }
}

impl From<pmuon::events::Error> for Failure {
    fn from(error: pmuon::events::Error) -> Self {
        Error::from(error).into()
    }
}

/// Turns a failure or a panic into its code. `body` must not reach a cancellation point.
#[inline(always)]
pub fn caught(body: impl FnOnce() -> Result<c_int>) -> c_int {
    pmuon_ffi::catch(|| body().unwrap_or_else(|failure| failure.0)).unwrap_or_else(|| Failure::of_panic().0)
}

/// The same for any `body`.
#[inline(always)]
pub fn guarded(body: impl FnOnce() -> Result<c_int>) -> c_int {
    pmuon_ffi::put_off(|| caught(body))
}

#[unsafe(no_mangle)]
pub extern "C" fn pmuon_error_text() -> *const c_char {
    TEXT.with(|text| text.as_ptr().cast_const().cast())
}
