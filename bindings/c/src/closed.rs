//! Keeps the empty shells of the latest closed handles, so that a use of one is an error and no wild read.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::AcqRel};

use crate::error::Failure;

const KEPT: usize = 256;

/// It has no lock that a `fork` could leave held.
pub struct Shells<T> {
    latest: [AtomicPtr<T>; KEPT],
    next: AtomicUsize,
}

impl<T> Shells<T> {
    pub const fn new() -> Self {
        Self { latest: [const { AtomicPtr::new(null_mut()) }; KEPT], next: AtomicUsize::new(0) }
    }

    /// Overwrites `handle` with `shell`, and frees the oldest one.
    ///
    /// # Safety
    ///
    /// `handle` came from a box, is open, and is in no other call.
    pub unsafe fn close(&self, handle: *mut T, shell: T) {
        // SAFETY: the caller vouches for it.
        drop(unsafe { handle.replace(shell) });
        let oldest = self.latest[self.next.fetch_add(1, AcqRel) % KEPT].swap(handle, AcqRel);
        // SAFETY: it came from a box, and the swap gave it to this call alone.
        drop((!oldest.is_null()).then(|| unsafe { Box::from_raw(oldest) }));
    }
}

#[cold]
#[inline(never)]
pub fn closed(name: &str) -> Failure {
    Failure::argument(format_args!("`{name}` has been closed"))
}
