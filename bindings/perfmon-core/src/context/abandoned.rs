//! Frees a context whose descriptors the program has closed. Their numbers may be other files' by now.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;

use super::commands::Context;

/// Its rings keep its counters alive, so it cannot just be forgotten. A thread with a table of descriptors
/// of its own unmaps those, and closes nothing of the program's. That takes Linux 5.9.
pub fn free(context: Context) {
    let mut context = ManuallyDrop::new(context);
    let free_apart = || {
        // SAFETY: it closes only in the new table, which no code but this thread's can see.
        if unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) } != 0 {
            return;
        }
        if cfg!(debug_assertions) {
            fill_table();
        }
        drop(context.end_session());
        // SAFETY: nothing uses it again.
        unsafe { ManuallyDrop::drop(&mut context) };
    };
    std::thread::scope(|scope| {
        drop(std::thread::Builder::new().spawn_scoped(scope, free_apart).map(|thread| thread.join()));
    });
}

/// A debug build aborts at the `close` of a number that is not open.
fn fill_table() {
    // SAFETY: both take plain numbers.
    unsafe {
        let filler = libc::eventfd(0, libc::EFD_NONBLOCK);
        while (0..4096).contains(&libc::dup(filler)) {}
    }
}
