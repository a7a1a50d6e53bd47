//! `pmuon_counters`.

use std::ffi::{CString, c_char, c_int};
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

use pmuon::{Counters, Counts, Row};

use crate::abi::*;
use crate::caller::{self, c_string, fill_counts, handle};
use crate::closed::{Shells, closed};
use crate::error::{Result, caught, guarded};
use crate::options::Options;
use crate::owner::Process;

/// `None` once it is closed.
pub struct pmuon_counters(Option<Open>);

struct Open {
    /// A child shares the descriptors, and could stop its parent's counting.
    process: Process,
    /// Each event's name and unit.
    texts: Vec<[CString; 2]>,
    state: Mutex<State>,
}

struct State {
    counters: Counters,
    notes: Vec<Option<CString>>,
}

impl Open {
    fn new(events: &str, options: Options) -> Result<Self> {
        // They start last, so as not to count the rest of this.
        let (process, mut builder) = (Process::this()?, Counters::builder(events).stopped());
        if let Some(follow) = options.follow {
            builder = builder.follow(follow);
        }
        let mut counters = if options.strict { builder.strict() } else { builder }.open(options.target)?;
        let rows = counters.last_read().rows();
        let texts: Vec<_> = rows.map(|row| [row.name(), &row.event().unit].map(c_string)).collect();
        let notes = vec![None; texts.len()];
        if !options.stopped {
            counters.start()?;
        }
        Ok(Self { process, texts, state: Mutex::new(State { counters, notes }) })
    }

    #[inline(always)]
    fn lock(&self) -> Result<MutexGuard<'_, State>> {
        self.process.check()?;
        Ok(self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

#[inline(always)]
unsafe fn opened<'a>(counters: *const pmuon_counters) -> Result<&'a Open> {
    unsafe { handle(counters, "counters") }?.0.as_ref().ok_or_else(|| closed("counters"))
}

fn note(row: Row<'_>) -> Option<String> {
    let Some(cause) = row.cause() else { return row.note() };
    Some(cause.fix().map_or_else(|| cause.to_string(), |fix| format!("{cause}\n  fix: {fix}")))
}

#[inline(always)]
unsafe fn control(counters: *mut pmuon_counters, call: fn(&mut Counters) -> pmuon::Result<()>) -> c_int {
    guarded(|| {
        call(&mut unsafe { opened(counters) }?.lock()?.counters)?;
        Ok(PMUON_OK)
    })
}

#[inline(always)]
unsafe fn read(
    counters: *mut pmuon_counters,
    counts: *mut pmuon_count,
    capacity: usize,
    call: impl FnOnce(&mut Counters) -> pmuon::Result<&Counts>,
) -> c_int {
    guarded(|| unsafe {
        let counters = opened(counters)?;
        fill_counts(counts, capacity, counters.texts.len(), |counts| {
            counts.set(call(&mut counters.lock()?.counters)?.rows().map(|row| row.count()));
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_counters_open(
    counters: *mut *mut pmuon_counters,
    events: *const c_char,
    options: *const pmuon_options,
) -> c_int {
    unsafe {
        caller::open_into(counters, "counters", || {
            Ok(pmuon_counters(Some(Open::new(&caller::string(events, "events")?, Options::of(options)?)?)))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_counters_close(counters: *mut pmuon_counters) {
    guarded(|| {
        static SHELLS: Shells<pmuon_counters> = Shells::new();
        // In a child, they may have been in the middle of a call by a thread that is gone.
        let is_whole = |open: &Open| !matches!(open.state.try_lock(), Err(TryLockError::WouldBlock));
        // SAFETY: they came from a box.
        unsafe {
            if counters.as_ref().and_then(|counters| counters.0.as_ref()).is_some_and(is_whole) {
                SHELLS.close(counters, pmuon_counters(None));
            }
        }
        Ok(PMUON_OK)
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_counters_size(counters: *const pmuon_counters) -> c_int {
    caught(|| Ok(unsafe { opened(counters) }?.texts.len() as c_int))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_counters_describe(
    counters: *mut pmuon_counters,
    event: usize,
    info: *mut pmuon_event_info,
) -> c_int {
    guarded(|| unsafe {
        let open = opened(counters)?;
        let State { counters, notes } = &mut *open.lock()?;
        caller::fill_versioned(info, "info", |size| {
            let row = counters.last_read().rows().nth(event);
            let row = row.ok_or_else(|| caller::no_such_event(event, notes.len()))?;
            notes[event] = note(row).map(c_string);
            let [name, unit] = open.texts[event].each_ref().map(|text| text.as_ptr());
            let note = notes[event].as_ref().map_or(ptr::null(), |note| note.as_ptr());
            Ok(pmuon_event_info { size, name, unit, scale: row.event().scale, note })
        })?;
        Ok(PMUON_OK)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_counters_read(
    counters: *mut pmuon_counters,
    counts: *mut pmuon_count,
    capacity: usize,
) -> c_int {
    unsafe { read(counters, counts, capacity, Counters::read) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_counters_lap(
    counters: *mut pmuon_counters,
    counts: *mut pmuon_count,
    capacity: usize,
) -> c_int {
    unsafe { read(counters, counts, capacity, Counters::lap) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_counters_start(counters: *mut pmuon_counters) -> c_int {
    unsafe { control(counters, Counters::start) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_counters_stop(counters: *mut pmuon_counters) -> c_int {
    unsafe { control(counters, Counters::stop) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_counters_reset(counters: *mut pmuon_counters) -> c_int {
    unsafe { control(counters, Counters::reset) }
}
