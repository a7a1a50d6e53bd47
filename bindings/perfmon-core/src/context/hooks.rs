//! What becomes of contexts at a `fork`, and when their thread or process exits.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::{Arc, MutexGuard, OnceLock};
use std::time::Duration;

use pmuon::SignalsBlocked;

use super::buffer::Buffer;
use super::channel::Notice;
use super::signals;
use super::table::{CHANGING, ENTRIES, Entry, all_entries, lock};
use super::task::{forget_this_thread, this_thread};

/// How often a context that has outlived its creator looks for the program's other threads.
const ORPHAN_TICK: Duration = Duration::from_millis(100);

type Held = (MutexGuard<'static, Vec<Arc<Entry>>>, MutexGuard<'static, ()>, SignalsBlocked);

thread_local! {
    /// With no destructor it also serves a thread that forks as it exits.
    static HELD: Cell<Option<ManuallyDrop<Held>>> = const { Cell::new(None) };
}

/// For a thread that is about to create a context.
pub fn install() {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    // SAFETY: the library is never unloaded, and the key's value is never followed.
    unsafe {
        let key = KEY.get_or_init(|| {
            libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child));
            libc::atexit(at_exit);
            // Unlike a thread-local's destructor, a key's also runs at the first thread's `pthread_exit`.
            let mut key = 0;
            (libc::pthread_key_create(&mut key, Some(at_thread_exit)) == 0).then_some(key)
        });
        if let Some(key) = *key {
            libc::pthread_setspecific(key, ptr::dangling());
        }
    }
}

extern "C" fn before_fork() {
    let (blocked, changing) = (signals::block(), lock(&CHANGING));
    HELD.set(Some(ManuallyDrop::new((lock(&ENTRIES), changing, blocked))));
}

extern "C" fn in_parent() {
    drop(HELD.take().map(ManuallyDrop::into_inner));
}

/// The child shares the parent's counters, so it closes its copies and touches nothing.
extern "C" fn in_child() {
    let Some((mut entries, _changing, _blocked)) = HELD.take().map(ManuallyDrop::into_inner) else { return };
    forget_this_thread();
    for entry in entries.drain(..) {
        if let Ok(Some(mut context)) = entry.context.try_lock().map(|mut context| context.take()) {
            context.channel.disown();
            context.buffer.iter_mut().for_each(Buffer::leave_view);
            if entry.has_lost_descriptors() {
                std::mem::forget(context);
            }
        }
    }
    drop(entries);
}

/// From now on the library's threads may be the last, and must not keep the process alive.
extern "C" fn at_thread_exit(_: *mut c_void) {
    let _blocked = signals::block();
    for entry in all_entries().iter().filter(|entry| entry.creator == this_thread()) {
        let _ = entry.with(|context| {
            context.orphan_ticker = Some(context.alarms.tick(ORPHAN_TICK)?);
            Ok(())
        });
    }
}

/// A task that an overflow has stopped must not stay so for want of a restart.
extern "C" fn at_exit() {
    let _blocked = signals::block();
    for entry in all_entries() {
        if entry.has_lost_descriptors() {
            entry.abandon();
        } else if let Some(mut context) = entry.lock_soon()
            && let Some(context) = context.as_mut().filter(|context| context.options.blocks)
        {
            context.channel.notice = Notice::Never;
            context.end_session();
        }
    }
}
