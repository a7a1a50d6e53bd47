//! `pmuon_group`.

mod sized;

use std::cell::Cell;
use std::ffi::{CString, c_char, c_int};
use std::ptr;

use pmuon::events::written_events;

use self::sized::{AnyGroup, Closed};
use crate::abi::*;
use crate::caller::{self, c_string, handle};
use crate::closed::{Shells, closed};
use crate::error::{Failure, Result, caught, guarded};

const NO_READING: pmuon_reading = pmuon_reading { opaque: [0; 24] };

pub struct pmuon_group {
    group: Box<dyn AnyGroup>,
    /// None once it is closed.
    names: Vec<CString>,
    /// As `Group` has, whose `counts` and `reset` would be two more copies of the read for each size.
    baseline: Cell<pmuon_reading>,
}

impl pmuon_group {
    fn open(list: &str) -> Result<Self> {
        let (names, events): (Vec<_>, Vec<_>) = written_events(list)?.into_iter().unzip();
        let group = sized::open(&events.iter().map(String::as_str).collect::<Vec<_>>())?;
        let names = names.into_iter().map(c_string).collect();
        let this = Self { group, names, baseline: Cell::new(NO_READING) };
        // Faults in the code of each way to read, which would otherwise show in the first counts.
        let (baseline, mut counts) = (this.baseline.as_ptr(), [pmuon_count::NOT_READ; PMUON_GROUP_MAX]);
        // SAFETY: both are live, and large enough.
        let results = unsafe {
            [
                this.reset(),
                this.group.since(baseline, counts.as_mut_ptr(), counts.len()),
                this.group.between(baseline, baseline, counts.as_mut_ptr(), counts.len()),
                this.reset(),
            ]
        };
        match results {
            [.., PMUON_OK] => Ok(this),
            [.., code] => Err(Failure(code)),
        }
    }

    fn names(&self) -> Result<&[CString]> {
        if self.names.is_empty() { Err(closed("group")) } else { Ok(&self.names) }
    }

    fn reset(&self) -> c_int {
        let mut now = NO_READING;
        // SAFETY: it is live.
        let result = unsafe { self.group.read(&mut now) };
        if result == PMUON_OK {
            self.baseline.set(now);
        }
        result
    }
}

/// Cannot unwind, so that its callers need no frame.
#[cold]
#[inline(never)]
extern "C" fn null_group() -> c_int {
    caught(|| Err(Failure::pointer("group")))
}

#[cold]
#[inline(never)]
extern "C" fn null_reading() -> c_int {
    caught(|| Err(Failure::pointer("reading")))
}

#[inline(always)]
unsafe fn with(group: *const pmuon_group, call: impl FnOnce(&pmuon_group) -> c_int) -> c_int {
    // SAFETY: the caller vouches that it is open.
    match unsafe { group.as_ref() } {
        Some(handle) => call(handle),
        None => null_group(),
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_group_open(group: *mut *mut pmuon_group, events: *const c_char) -> c_int {
    unsafe { caller::open_into(group, "group", || pmuon_group::open(&caller::string(events, "events")?)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_group_close(group: *mut pmuon_group) {
    guarded(|| {
        static SHELLS: Shells<pmuon_group> = Shells::new();
        let shell =
            pmuon_group { group: Box::new(Closed), names: Vec::new(), baseline: Cell::new(NO_READING) };
        // SAFETY: it came from a box. Only reads are tied to a thread, and closing makes none.
        unsafe {
            if group.as_ref().is_some_and(|group| !group.names.is_empty()) {
                SHELLS.close(group, shell);
            }
        }
        Ok(PMUON_OK)
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_group_size(group: *const pmuon_group) -> c_int {
    caught(|| Ok(unsafe { handle(group, "group") }?.names()?.len() as c_int))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_group_name(group: *const pmuon_group, event: usize) -> *const c_char {
    let mut name = ptr::null();
    caught(|| {
        let names = unsafe { handle(group, "group") }?.names()?;
        name = names.get(event).ok_or_else(|| caller::no_such_event(event, names.len()))?.as_ptr();
        Ok(PMUON_OK)
    });
    name
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_group_reads_in_user_space(group: *const pmuon_group) -> c_int {
    caught(|| Ok(unsafe { handle(group, "group") }?.group.reads_in_user_space()?.into()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_group_read(group: *const pmuon_group, reading: *mut pmuon_reading) -> c_int {
    if reading.is_null() {
        return null_reading();
    }
    unsafe { with(group, |open| open.group.read(reading)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_group_since(
    group: *const pmuon_group,
    start: *const pmuon_reading,
    counts: *mut pmuon_count,
    capacity: usize,
) -> c_int {
    unsafe { with(group, |open| open.group.since(start, counts, capacity)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_group_between(
    group: *const pmuon_group,
    start: *const pmuon_reading,
    end: *const pmuon_reading,
    counts: *mut pmuon_count,
    capacity: usize,
) -> c_int {
    unsafe { with(group, |open| open.group.between(start, end, counts, capacity)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_group_counts(
    group: *const pmuon_group,
    counts: *mut pmuon_count,
    capacity: usize,
) -> c_int {
    unsafe { with(group, |open| open.group.since(open.baseline.as_ptr(), counts, capacity)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_group_start(group: *mut pmuon_group) -> c_int {
    unsafe { with(group, |open| open.group.set_enabled(true)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_group_stop(group: *mut pmuon_group) -> c_int {
    unsafe { with(group, |open| open.group.set_enabled(false)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_group_reset(group: *mut pmuon_group) -> c_int {
    unsafe { with(group, pmuon_group::reset) }
}
