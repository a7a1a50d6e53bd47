//! Starting and finishing regions, and following the program through threads, `fork` and `exit`.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::{self, ManuallyDrop};
use std::sync::MutexGuard;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::config::{Config, DEFAULT_EVENTS, Format};
use super::gather::gather;
use super::marks::{aside, current};
use super::output::{Output, say};
use super::report::Report;
use super::session::{self, OFF, Remark, Session, Shared, UNDECIDED, WAITING, lock, state};
use super::setup::{Meters, Setup};
use super::tracker::Tracker;
use crate::sys::hooks::{self, AtThreadEnd};
use crate::{Error, Result};

thread_local! {
    /// The lock, from just before a `fork` until just after.
    static HELD: Cell<Option<ManuallyDrop<MutexGuard<'static, Shared>>>> = const { Cell::new(None) };
}

/// Whether regions are measured. A program can ask before it builds a name.
#[inline]
pub fn is_enabled() -> bool {
    if state() == UNDECIDED {
        aside(|_| read_environment());
    }
    state() != OFF
}

/// All that has been measured so far, on every thread. It is empty if regions are off.
pub fn report() -> Report {
    let report = |tracker: &mut _| {
        let caller = current(tracker).map(|tracker| tracker.id);
        lock().session.as_ref().map(|session| gather(session, caller))
    };
    aside(report).flatten().unwrap_or_default()
}

/// Writes the report and turns regions off, until a further [`Config::start`]. It runs by itself at
/// `exit`. If the file cannot be written, the report goes to standard error and this fails.
pub fn finish() -> Result<Report> {
    aside(|tracker| {
        let result = finish_for(current(tracker).map(|tracker| tracker.id));
        retire(tracker.take());
        result
    })
    .unwrap_or_else(|| Err(interrupted()))
}

fn finish_for(caller: Option<u64>) -> Result<Report> {
    let mut shared = lock();
    shared.set_state(OFF);
    let (config, session) = (shared.config.take(), shared.session.take());
    drop(shared);
    let Some((config, session)) = config.zip(session) else { return Ok(Report::default()) };
    // A child of a bare `clone` has run no handler.
    if session.pid != std::process::id() {
        mem::forget(session);
        return Ok(Report::default());
    }
    let report = gather(&session, caller);
    match config.chosen_format() {
        Some(Format::Json) => session.output.write(&(report.to_json() + "\n"))?,
        Some(Format::Table) => session.output.write(&format!("{report}\n"))?,
        None => {}
    }
    Ok(report)
}

pub(super) fn start(config: Config) -> Result<()> {
    let start = |tracker: &mut _| {
        install_hooks();
        let mut shared = lock();
        match &mut shared.session {
            Some(session) if session.is_the_programs => {
                return Err(Error::bad_setting("regions have been started already", "finish them first"));
            }
            // The variables must not make a program fail that works without them.
            Some(session) => session.remark(Remark::StartedEarlier),
            None => match config.under_environment(true)? {
                Some(config) => start_session(&mut shared, config, tracker)?,
                None => shared.set_state(OFF),
            },
        }
        shared.session.iter_mut().for_each(|session| session.is_the_programs = true);
        Ok(())
    };
    aside(start).unwrap_or_else(|| Err(interrupted()))
}

/// Gives this thread a tracker, if regions are on and it has none for the current session.
pub(super) fn join(tracker: &mut Option<Tracker>) {
    read_environment();
    if state() == OFF {
        return;
    }
    let mut shared = lock();
    if state() == WAITING
        && let Some(config) = shared.config.take()
        && let Err(error) = start_session(&mut shared, config, tracker)
    {
        give_up(&mut shared, &error);
    }
    let Some(session) = shared.session.as_mut().filter(|_| current(tracker).is_none()) else { return };
    session.counting_threads += 1;
    session.setup.make_room_for(session.counting_threads);
    let (number, setup) = (state(), session.setup.clone());
    // Threads that start together open their counters together.
    drop(shared);
    let meters = setup.open_on_this_thread();
    install(&mut lock(), tracker, number, meters, setup.width);
}

fn read_environment() {
    if state() != UNDECIDED {
        return;
    }
    let config = Config::new().under_environment(false);
    if matches!(config, Ok(None)) {
        return session::turn_off_if_undecided();
    }
    install_hooks();
    let mut shared = lock();
    match config {
        _ if state() != UNDECIDED => {}
        Ok(config) => {
            shared.config = config;
            shared.set_state(WAITING);
        }
        Err(error) => give_up(&mut shared, &error),
    }
}

fn give_up(shared: &mut Shared, error: &Error) {
    say(&format!("pmuon: regions are off: {error}\n"));
    shared.set_state(OFF);
}

fn start_session(shared: &mut Shared, config: Config, tracker: &mut Option<Tracker>) -> Result<()> {
    let (setup, meters) = Setup::settle(config.events.as_deref().unwrap_or(DEFAULT_EVENTS))?;
    let mut output = Output::claim(config.output.as_deref())?;
    if config.chosen_format().is_none() {
        output.release_stream();
    }
    let (number, width) = (shared.next_number(), setup.width);
    (shared.config, shared.session) = (Some(config), Some(Session::new(setup, output)));
    shared.set_state(number);
    install(shared, tracker, number, meters, width);
    Ok(())
}

fn install(shared: &mut Shared, slot: &mut Option<Tracker>, session: u64, meters: Meters, width: usize) {
    let mut tracker = Tracker::new(session, shared.next_number(), meters, width);
    if let Some(old) = slot {
        tracker.inherited = mem::take(&mut old.inherited);
        tracker.inherited.extend(old.frames().map(|frame| old.name_of(frame).clone()));
    }
    retire(slot.replace(tracker));
    if shared.at_thread_end.is_none() {
        shared.at_thread_end = AtThreadEnd::new(at_thread_end);
    }
    shared.at_thread_end.iter().for_each(AtThreadEnd::include_this_thread);
}

/// The numbers of its descriptors may be other files' by now, above all in a child.
fn retire(tracker: Option<Tracker>) {
    let Some(mut tracker) = tracker else { return };
    if tracker.pid != std::process::id() || tracker.meters.open.iter_mut().any(|(_, laps)| laps.is_closed()) {
        mem::forget(tracker);
    }
}

fn interrupted() -> Error {
    Error::bad_setting(
        "this call interrupts another of pmuon's",
        "make it outside signal handlers and allocators",
    )
}

/// The earlier this is called, the later in `exit` the report is written.
pub fn install_hooks() {
    // A `Once` could itself be caught by a fork.
    static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
    if !IS_INSTALLED.swap(true, Relaxed) {
        hooks::around_fork(before_fork, in_parent, in_child);
        hooks::at_exit(at_exit);
    }
}

extern "C" fn at_thread_end(_: *mut c_void) {
    aside(|slot| {
        let Some(tracker) = slot.take() else { return };
        if let Some(session) = lock().session_of(&tracker) {
            session.end_thread(tracker.id);
        }
        retire(Some(tracker));
    });
}

extern "C" fn at_exit() {
    // A signal handler may call `exit` in the middle of a mark, whose accounts are sound all the same.
    let is_in_a_mark = aside(|_| ()).is_none();
    if is_in_a_mark && session::is_locked() {
        return;
    }
    if let Err(error) = if is_in_a_mark { finish_for(None) } else { finish() } {
        say(&format!("pmuon: {error}\n"));
    }
    // If this is a library that is being unloaded, the hook's code is about to go.
    lock().at_thread_end = None;
}

extern "C" fn before_fork() {
    HELD.set(Some(ManuallyDrop::new(lock())));
}

extern "C" fn in_parent() {
    drop(HELD.take().map(ManuallyDrop::into_inner));
}

/// Most children only call `exec`, so the child's session waits for its first region.
extern "C" fn in_child() {
    if let Some(mut shared) = HELD.take().map(ManuallyDrop::into_inner)
        && let Some(mut parents) = shared.session.take()
    {
        parents.output.release_stream();
        mem::forget(parents);
        shared.set_state(WAITING);
    }
}
