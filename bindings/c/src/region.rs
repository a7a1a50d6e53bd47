//! Marking regions, and turning them on and off.

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::hint::black_box;
use std::os::unix::ffi::OsStrExt;
use std::slice;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI32, fence};

use pmuon::region::{self, Config, Mismatch, raw};

use crate::abi::*;
use crate::caller;
use crate::error::{Failure, caught, guarded};
use crate::report::{format_of, pmuon_report};

const NO_NAME: &CStr = c"(null)";

/// The header's copy of [`raw::may_be_on`]. It may be 1 for longer than that.
#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
pub static pmuon_regions_may_be_on: AtomicI32 = AtomicI32::new(1);

/// So the report follows the program's own exit handlers and destructors, and has their regions.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn at_load() {
        raw::install_hooks();
    }
    at_load
};

#[cold]
fn update_flag() {
    // Another thread may start regions between the test and the store.
    loop {
        let may_be_on = raw::may_be_on();
        pmuon_regions_may_be_on.store(may_be_on.into(), SeqCst);
        fence(SeqCst);
        if raw::may_be_on() == may_be_on {
            break;
        }
    }
}

#[inline(always)]
unsafe fn name_of<'a>(name: *const c_char) -> &'a [u8] {
    // SAFETY: the caller vouches for it. Asking the kernel would cost more than the mark.
    unsafe { CStr::from_ptr(if name.is_null() { NO_NAME.as_ptr() } else { name }) }.to_bytes()
}

#[inline(always)]
unsafe fn bytes_at<'a>(name: *const c_char, length: usize) -> &'a [u8] {
    // SAFETY: as above.
    if name.is_null() { NO_NAME.to_bytes() } else { unsafe { slice::from_raw_parts(name.cast(), length) } }
}

/// Calls through pointers, as the header has a program do.
fn probe(by_name: bool) {
    let (name, length) = (raw::PROBE_NAME.as_ptr(), raw::PROBE_NAME.count_bytes());
    // SAFETY: the name has that length.
    unsafe {
        let token = black_box(pmuon_region_enter_sized as unsafe extern "C" fn(_, _) -> _)(name, length);
        if by_name {
            black_box(pmuon_region_end_sized as unsafe extern "C" fn(_, _) -> _)(name, length);
        } else {
            black_box(pmuon_region_leave as extern "C" fn(_))(token);
        }
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
pub unsafe extern "C" fn pmuon_region_enter_sized(name: *const c_char, length: usize) -> u64 {
    let token = pmuon_ffi::catch(|| raw::begin(unsafe { bytes_at(name, length) }, probe)).unwrap_or(0);
    if token == 0 && pmuon_regions_may_be_on.load(Relaxed) != 0 {
        update_flag();
    }
    token
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_region_enter(name: *const c_char) -> u64 {
    unsafe {
        let name = name_of(name);
        pmuon_region_enter_sized(name.as_ptr().cast(), name.len())
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn pmuon_region_leave(token: u64) {
    if token != 0 {
        pmuon_ffi::catch(|| raw::leave(token));
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_region_begin(name: *const c_char) {
    if raw::may_be_on() {
        unsafe { pmuon_region_enter(name) };
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_region_end(name: *const c_char) -> c_int {
    unsafe {
        let name = name_of(name);
        pmuon_region_end_sized(name.as_ptr().cast(), name.len())
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
pub unsafe extern "C" fn pmuon_region_end_sized(name: *const c_char, length: usize) -> c_int {
    #[cold]
    fn failure(mismatch: &Mismatch) -> Failure {
        Failure::new(
            PMUON_ERR_ORDER,
            format_args!("{mismatch}\n  fix: end regions innermost first, each on its own thread"),
        )
    }
    caught(|| {
        if raw::may_be_on() {
            raw::end(unsafe { bytes_at(name, length) }).map_err(|mismatch| failure(&mismatch))?;
        }
        Ok(PMUON_OK)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn pmuon_regions_enabled() -> c_int {
    caught(|| Ok(region::is_enabled().into()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_regions_start(options: *const pmuon_region_options) -> c_int {
    guarded(|| {
        let mut config = Config::new();
        if !options.is_null() {
            let options = unsafe { caller::read_versioned(options, "options") }?;
            if let Some(events) = unsafe { caller::optional_string(options.events, "options->events") }? {
                config = config.events(events);
            }
            // A path need not be UTF-8.
            if unsafe { caller::optional_string(options.output, "options->output") }?.is_some() {
                config = config.output(OsStr::from_bytes(unsafe { name_of(options.output) }));
            }
            if let Some(format) = format_of(options.format)? {
                config = config.format(format);
            }
            if options.is_quiet != 0 {
                config = config.quiet();
            }
        }
        config.start()?;
        fence(SeqCst);
        update_flag();
        Ok(PMUON_OK)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_regions_read(report: *mut *mut pmuon_report) -> c_int {
    unsafe { caller::open_into(report, "report", || Ok(pmuon_report::new(region::report()))) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_regions_finish(report: *mut *mut pmuon_report) -> c_int {
    if report.is_null() {
        return guarded(|| Ok(region::finish().map(|_| PMUON_OK)?));
    }
    unsafe { caller::open_into(report, "report", || Ok(pmuon_report::new(region::finish()?))) }
}
