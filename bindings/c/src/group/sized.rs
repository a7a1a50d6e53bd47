//! [`Group`] for a size that is known only at run time. Each size has its own compiled fast path.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pmuon::{Group, Reading};

use crate::abi::*;
use crate::caller::fill_counts;
use crate::closed::closed;
use crate::error::{Failure, Result, caught};
use crate::owner::Owner;

/// The methods that are `extern "C"` cannot unwind, so an exported function can end by jumping to
/// them. A further return after a system call would be mispredicted.
pub trait AnyGroup {
    unsafe extern "C" fn read(&self, reading: *mut pmuon_reading) -> c_int;

    unsafe extern "C" fn since(
        &self,
        start: *const pmuon_reading,
        counts: *mut pmuon_count,
        capacity: usize,
    ) -> c_int;

    unsafe extern "C" fn between(
        &self,
        start: *const pmuon_reading,
        end: *const pmuon_reading,
        counts: *mut pmuon_count,
        capacity: usize,
    ) -> c_int;

    extern "C" fn set_enabled(&self, enabled: bool) -> c_int;

    fn reads_in_user_space(&self) -> Result<bool>;
}

/// What a closed handle holds. A read finds it by the jump that it makes anyway.
pub struct Closed;

impl AnyGroup for Closed {
    unsafe extern "C" fn read(&self, _: *mut pmuon_reading) -> c_int {
        refuse_closed()
    }

    unsafe extern "C" fn since(&self, _: *const pmuon_reading, _: *mut pmuon_count, _: usize) -> c_int {
        refuse_closed()
    }

    unsafe extern "C" fn between(
        &self,
        _: *const pmuon_reading,
        _: *const pmuon_reading,
        _: *mut pmuon_count,
        _: usize,
    ) -> c_int {
        refuse_closed()
    }

    extern "C" fn set_enabled(&self, _: bool) -> c_int {
        refuse_closed()
    }

    fn reads_in_user_space(&self) -> Result<bool> {
        Err(closed("group"))
    }
}

fn refuse_closed() -> c_int {
    caught(|| Err(closed("group")))
}

pub fn open(events: &[&str]) -> Result<Box<dyn AnyGroup>> {
    macro_rules! by_size {
        ($($size:literal)*) => {
            const { assert!([$($size),*].len() == PMUON_GROUP_MAX) };
            $(if let Ok(events) = <[&str; $size]>::try_from(events) {
                return Ok(Box::new(Owned::open(events)?));
            })*
        };
    }
    by_size!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
    Err(Failure::argument(format!(
        "a group takes 1 to {PMUON_GROUP_MAX} events, and this has {}\n  \
         fix: use `pmuon_counters`, which takes any list",
        events.len()
    )))
}

struct Owned<const N: usize> {
    group: Group<N>,
    owner: Owner,
    /// Marks this group's readings.
    stamp: u64,
}

/// What a `pmuon_reading` holds.
#[repr(C)]
struct Stamped<const N: usize> {
    stamp: u64,
    reading: Reading<N>,
}

impl<const N: usize> Owned<N> {
    fn open(events: [&str; N]) -> Result<Self> {
        const { assert!(size_of::<Stamped<N>>() <= size_of::<pmuon_reading>()) };
        // Far from the numbers that uninitialised memory is likely to hold.
        static STAMPS: AtomicU64 = AtomicU64::new(0x9d3c_6b1f << 32);
        let (owner, stamp) = (Owner::this_thread(), STAMPS.fetch_add(1, Relaxed));
        Ok(Self { group: Group::open(events)?, owner, stamp })
    }

    #[inline(always)]
    fn own(&self) -> Result<&Group<N>> {
        self.owner.check().map(|()| &self.group)
    }

    #[inline(always)]
    unsafe fn reading<'a>(&self, reading: *const pmuon_reading, name: &str) -> Result<&'a Reading<N>> {
        // SAFETY: it is large enough, and all plain numbers.
        match unsafe { reading.cast::<Stamped<N>>().as_ref() } {
            Some(stamped) if stamped.stamp == self.stamp => Ok(&stamped.reading),
            Some(_) => Err(foreign_reading(name)),
            None => Err(Failure::pointer(name)),
        }
    }

    #[cfg_attr(target_arch = "aarch64", inline(never))]
    #[cfg_attr(not(target_arch = "aarch64"), inline(always))]
    unsafe extern "C" fn read_in_any_way(&self, place: *mut Stamped<N>) -> c_int {
        // SAFETY: the exported function has seen that it is not null.
        caught(|| unsafe {
            let spoil = |failure| {
                (*place).stamp = 0;
                failure
            };
            match self.own().map_err(spoil)?.read() {
                Ok(reading) => place.write(Stamped { stamp: self.stamp, reading }),
                Err(error) => return Err(spoil(error.into())),
            }
            Ok(PMUON_OK)
        })
    }
}

impl<const N: usize> AnyGroup for Owned<N> {
    unsafe extern "C" fn read(&self, reading: *mut pmuon_reading) -> c_int {
        let place = reading.cast::<Stamped<N>>();
        // There a stack frame would be a fifth of the read.
        if cfg!(target_arch = "aarch64")
            && self.owner.is_plainly_calling()
            && let Some(reading) = self.group.read_registers()
        {
            // SAFETY: it is not null, and `open` has seen that a `pmuon_reading` has the room.
            unsafe { place.write(Stamped { stamp: self.stamp, reading }) };
            return PMUON_OK;
        }
        // SAFETY: as above.
        unsafe { self.read_in_any_way(place) }
    }

    unsafe extern "C" fn since(
        &self,
        start: *const pmuon_reading,
        counts: *mut pmuon_count,
        capacity: usize,
    ) -> c_int {
        // SAFETY: the caller vouches for both pointers.
        caught(|| unsafe {
            fill_counts(counts, capacity, N, |counts| {
                counts.set(self.own()?.since(self.reading(start, "start")?)?);
                Ok(())
            })
        })
    }

    unsafe extern "C" fn between(
        &self,
        start: *const pmuon_reading,
        end: *const pmuon_reading,
        counts: *mut pmuon_count,
        capacity: usize,
    ) -> c_int {
        // SAFETY: as above.
        caught(|| unsafe {
            fill_counts(counts, capacity, N, |counts| {
                let (start, end) = (self.reading(start, "start")?, self.reading(end, "end")?);
                if end.is_before(start) {
                    return Err(Failure::new(
                        PMUON_ERR_ORDER,
                        "`end` was read before `start`\n  fix: swap them",
                    ));
                }
                counts.set(self.own()?.between(start, end));
                Ok(())
            })
        })
    }

    extern "C" fn set_enabled(&self, enabled: bool) -> c_int {
        caught(|| {
            if enabled { self.own()?.start() } else { self.own()?.stop() }?;
            Ok(PMUON_OK)
        })
    }

    fn reads_in_user_space(&self) -> Result<bool> {
        Ok(self.own()?.reads_in_user_space())
    }
}

#[cold]
fn foreign_reading(name: &str) -> Failure {
    Failure::argument(format!(
        "`{name}` is not a reading of this group\n  fix: fill it with `pmuon_group_read`"
    ))
}
