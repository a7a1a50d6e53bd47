//! `pmuon_overflow`.

use std::cell::Cell;
use std::ffi::{CString, c_char, c_int, c_void};
use std::mem;
use std::os::fd::{AsFd, AsRawFd};
use std::ptr;
use std::sync::{Mutex, MutexGuard, OnceLock, TryLockError};
use std::time::{Duration, Instant};

use pmuon::overflow::{Background, Control, Hit, Notifier};
use pmuon::sample::Totals;
use pmuon::{Overflow, SignalsBlocked, Wake};

use crate::abi::*;
use crate::caller::{self, c_string, handle};
use crate::error::{Failure, Result, caught, guarded};
use crate::options::Options;
use crate::owner::Process;

thread_local! {
    static IS_IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

pub struct pmuon_overflow {
    process: Process,
    /// Apart from the route, so that a callback can use it.
    control: Control,
    descriptor: Option<c_int>,
    route: Mutex<Route>,
    /// Set by finishing, with the notes.
    outcome: OnceLock<(Totals, CString)>,
}

enum Route {
    Descriptor(Box<Notifier>, Listener),
    /// `None` once it has been joined.
    Thread(Option<Background>),
}

struct Listener {
    callback: pmuon_callback,
    data: *mut c_void,
    name: Vec<u8>,
}

// SAFETY: a caller that asks for a thread hands `data` to it.
unsafe impl Send for Listener {}

impl Listener {
    fn tell(&mut self, hit: &Hit<'_>) {
        self.name.clear();
        self.name.extend(hit.name().bytes().chain([0]));
        let hit = pmuon_hit {
            size: size_of::<pmuon_hit>(),
            name: self.name.as_ptr().cast(),
            event: hit.event,
            ip: hit.ip,
            time_ns: hit.time,
            period: hit.period.unwrap_or(PMUON_NO_VALUE),
            count: hit.count().unwrap_or(PMUON_NO_VALUE),
            pid: hit.pid as i32,
            tid: hit.tid as i32,
            cpu: hit.cpu,
            reserved: 0,
        };
        IS_IN_CALLBACK.set(true);
        // SAFETY: the caller vouches for the callback.
        unsafe { (self.callback)(&hit, self.data) };
        IS_IN_CALLBACK.set(false);
    }
}

impl pmuon_overflow {
    fn route(&self) -> Result<MutexGuard<'_, Route>> {
        if IS_IN_CALLBACK.get() {
            return Err(out_of_order(
                "a callback cannot deliver, finish or close overflows\n  \
                 fix: call `pmuon_overflow_stop` there, and do the rest after it has returned",
            ));
        }
        match self.route.try_lock() {
            Ok(route) => Ok(route),
            Err(TryLockError::Poisoned(poisoned)) => Ok(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => Err(out_of_order(
                "another thread is delivering or finishing these overflows\n  fix: let that call return first",
            )),
        }
    }

    fn check_live(&self) -> Result<()> {
        self.process.check()?;
        self.outcome.get().map_or(Ok(()), |_| Err(finished()))
    }

    fn deliver(&self, timeout_ms: c_int) -> Result<c_int> {
        self.check_live()?;
        let Route::Descriptor(notifier, listener) = &mut *self.route()? else { return Err(has_a_thread()) };
        let deadline = u64::try_from(timeout_ms).ok().map(|ms| Instant::now() + Duration::from_millis(ms));
        let has_hit = Cell::new(false);
        let mut tell = |hit: &Hit<'_>| {
            has_hit.set(true);
            listener.tell(hit);
        };
        notifier.drain(&mut tell)?;
        let mut wake = None;
        while !has_hit.get() && wake.is_none() {
            wake = notifier.wait(deadline, &mut tell)?;
        }
        Ok(match wake {
            _ if has_hit.get() => PMUON_OK,
            Some(Wake::Exited) => PMUON_TARGET_EXITED,
            _ => PMUON_TIMED_OUT,
        })
    }

    fn finish(&self) -> Result<&(Totals, CString)> {
        self.process.check()?;
        let mut route = self.route()?;
        if let Some(outcome) = self.outcome.get() {
            return Ok(outcome);
        }
        let (totals, notes) = match &mut *route {
            Route::Descriptor(notifier, listener) => {
                (notifier.finish(|hit| listener.tell(hit))?, notifier.notes().join("\n"))
            }
            Route::Thread(background) => {
                let background = background.take().ok_or_else(finished)?;
                let notes = background.notes().join("\n");
                (background.finish()?, notes)
            }
        };
        Ok(self.outcome.get_or_init(|| (totals, c_string(notes))))
    }
}

fn out_of_order(text: &str) -> Failure {
    Failure::new(PMUON_ERR_ORDER, text)
}

fn finished() -> Failure {
    out_of_order(
        "these overflows have finished\n  fix: pause them with `pmuon_overflow_stop`, or open new ones",
    )
}

fn has_a_thread() -> Failure {
    out_of_order("a background thread delivers these overflows\n  fix: open them with `pmuon_overflow_open`")
}

unsafe fn open(
    overflow: *mut *mut pmuon_overflow,
    (events, period, options): (*const c_char, u64, *const pmuon_options),
    (callback, data): (Option<pmuon_callback>, *mut c_void),
    in_background: bool,
) -> c_int {
    let mut stays_stopped = true;
    let open = || {
        let (events, options) = unsafe { (caller::string(events, "events")?, Options::of(options)?) };
        let callback = callback.ok_or_else(|| Failure::pointer("callback"))?;
        let mut listener = Listener { callback, data, name: Vec::new() };
        let mut settings = Overflow::every(period, events).on(options.target).stopped();
        if let Some(follow) = options.follow {
            settings = settings.follow(follow);
        }
        let (process, notifier) = (Process::this()?, settings.open()?);
        let (control, descriptor) =
            (notifier.control(), (!in_background).then(|| notifier.as_fd().as_raw_fd()));
        let route = match in_background {
            true => {
                // The new thread leaves the program's signals to the program's own.
                let _blocked = SignalsBlocked::all();
                Route::Thread(Some(notifier.spawn(move |hit| listener.tell(hit))?))
            }
            false => Route::Descriptor(Box::new(notifier), listener),
        };
        stays_stopped = options.stopped;
        Ok(pmuon_overflow {
            process,
            control,
            descriptor,
            route: Mutex::new(route),
            outcome: OnceLock::new(),
        })
    };
    // They start once the caller has the handle, which the first callback may already use.
    // SAFETY: `overflow` is followed only after `open_into` has put a box there.
    unsafe {
        let opened = caller::open_into(overflow, "overflow", open);
        let started = if stays_stopped { opened } else { pmuon_overflow_start(*overflow) };
        if started != opened {
            guarded(|| {
                drop(Box::from_raw(overflow.replace(ptr::null_mut())));
                Ok(PMUON_OK)
            });
        }
        started
    }
}

unsafe fn control(overflow: *mut pmuon_overflow, call: impl FnOnce(&Control) -> pmuon::Result<()>) -> c_int {
    guarded(|| {
        let overflow = unsafe { handle(overflow, "overflow") }?;
        overflow.check_live()?;
        call(&overflow.control)?;
        Ok(PMUON_OK)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_overflow_spawn(
    overflow: *mut *mut pmuon_overflow,
    events: *const c_char,
    period: u64,
    options: *const pmuon_options,
    callback: Option<pmuon_callback>,
    data: *mut c_void,
) -> c_int {
    unsafe { open(overflow, (events, period, options), (callback, data), true) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_overflow_open(
    overflow: *mut *mut pmuon_overflow,
    events: *const c_char,
    period: u64,
    options: *const pmuon_options,
    callback: Option<pmuon_callback>,
    data: *mut c_void,
) -> c_int {
    unsafe { open(overflow, (events, period, options), (callback, data), false) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_overflow_fd(overflow: *const pmuon_overflow) -> c_int {
    caught(|| {
        let overflow = unsafe { handle(overflow, "overflow") }?;
        overflow.process.check()?;
        overflow.descriptor.ok_or_else(has_a_thread)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_overflow_deliver(overflow: *mut pmuon_overflow, timeout_ms: c_int) -> c_int {
    guarded(|| unsafe { handle(overflow, "overflow") }?.deliver(timeout_ms))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_overflow_start(overflow: *mut pmuon_overflow) -> c_int {
    unsafe { control(overflow, Control::start) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_overflow_stop(overflow: *mut pmuon_overflow) -> c_int {
    unsafe { control(overflow, Control::stop) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_overflow_set_period(overflow: *mut pmuon_overflow, period: u64) -> c_int {
    unsafe { control(overflow, |control| control.set_period(period)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_overflow_finish(
    overflow: *mut pmuon_overflow,
    totals: *mut pmuon_totals,
) -> c_int {
    guarded(|| unsafe {
        let overflow = handle(overflow, "overflow")?;
        if totals.is_null() {
            return overflow.finish().map(|_| PMUON_OK);
        }
        caller::fill_versioned(totals, "totals", |size| {
            let (totals, notes) = overflow.finish()?;
            Ok(pmuon_totals {
                size,
                hits: totals.samples,
                lost: totals.lost,
                throttles: totals.throttles,
                notes: notes.as_ptr(),
                is_complete: totals.is_complete().into(),
                reserved: 0,
            })
        })?;
        Ok(PMUON_OK)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_overflow_close(overflow: *mut pmuon_overflow) -> c_int {
    guarded(|| {
        let Some(open) = (unsafe { overflow.as_ref() }) else { return Ok(PMUON_OK) };
        // The last callbacks may still use the handle, so their thread ends first.
        drop(mem::replace(&mut *open.route()?, Route::Thread(None)));
        // SAFETY: it came from a box.
        drop(unsafe { Box::from_raw(overflow) });
        Ok(PMUON_OK)
    })
}
