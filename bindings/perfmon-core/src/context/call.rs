//! What both versions of `perfmonctl` do alike: commands, arguments and `errno`.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};

use pmuon_events::perfmon::Pmu;
use pmuon_ffi::{catch, checked, put_off};

use super::commands::Context;
use super::failure::{Errno, Result};
use super::registers::Request;
use super::{signals, task};

const BAD_ENTRY: u64 = 1 << 30;
const RETURN_FLAGS: u64 = 3 << 30;

/// The second argument of `perfmonctl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "they are the `PFM_*` of the headers")]
pub enum Command {
    WritePmcs,
    WritePmds,
    ReadPmds,
    Stop,
    Start,
    Enable,
    Disable,
    Create,
    Destroy,
    Restart,
    Protect,
    GetFeatures,
    Debug,
    Unprotect,
    GetResetValues,
    Load,
    Unload,
    WriteRanges,
}

impl Command {
    /// `EINVAL` for an unknown number.
    pub fn new(number: c_int) -> Result<Self> {
        use Command::*;
        const FROM_ONE: [Command; 17] = [
            WritePmcs,
            WritePmds,
            ReadPmds,
            Stop,
            Start,
            Enable,
            Disable,
            Create,
            Destroy,
            Restart,
            Protect,
            GetFeatures,
            Debug,
            Unprotect,
            GetResetValues,
            Load,
            Unload,
        ];
        match number {
            1..=17 => Ok(FROM_ONE[number as usize - 1]),
            32 | 33 => Ok(WriteRanges),
            _ => Err(Errno::INVAL),
        }
    }

    /// Why [`WriteRanges`](Self::WriteRanges) fails.
    pub const NO_RANGES: &str = "no counter here can be restricted to a range of addresses";
}

/// Runs `work` as the body of a C function that gives 0, or -1 with `errno`. Contexts may be used only in here.
pub fn c_call(work: impl FnOnce() -> Result<()>) -> c_int {
    // SAFETY: the location is this thread's own.
    let errno = unsafe { libc::__errno_location() };
    // SAFETY: as above.
    let before = unsafe { *errno };
    let blocked = signals::block();
    task::forget_this_thread();
    let result = put_off(|| catch(work)).unwrap_or(Err(Errno::IO));
    drop(blocked);
    // SAFETY: as above.
    unsafe { *errno = result.err().map_or(before, Errno::raw_os_error) };
    if result.is_ok() { 0 } else { -1 }
}

/// The one `T` that a command takes.
///
/// # Safety
///
/// If `argument` is mapped, it is the caller's. Any bytes are a valid `T`.
pub unsafe fn read_argument<T: Copy>(argument: *mut c_void, count: c_int) -> Result<T> {
    // SAFETY: the caller vouches for it.
    if count == 1 { unsafe { checked::read(argument.cast()) }.ok_or(Errno::FAULT) } else { Err(Errno::INVAL) }
}

/// The same, to be written to.
///
/// # Safety
///
/// As for [`read_argument`].
pub unsafe fn write_argument<'a, T>(argument: *mut c_void, count: c_int) -> Result<&'a mut T> {
    if count != 1 {
        return Err(Errno::INVAL);
    }
    // SAFETY: the caller vouches for it.
    unsafe { checked::slice_mut(argument.cast(), 1) }.map(|one| &mut one[0]).ok_or(Errno::FAULT)
}

/// A version's `pfarg_reg_t`. Any bytes are a valid one.
pub trait RegisterArgument: Copy {
    /// The most that one call takes.
    const MOST: usize;

    /// What it asks for.
    fn request(&self) -> Request;
    /// Replaces `reg_flags`.
    fn set_flags(&mut self, flags: u64);
    /// Replaces `reg_value` and `reg_last_reset_val`.
    fn set_values(&mut self, value: u64, last_reset: u64);
}

/// Writes or reads the registers in an array, as `command` says.
///
/// # Safety
///
/// As for [`read_argument`].
pub unsafe fn on_registers<T: RegisterArgument>(
    context: &mut Context,
    command: Command,
    array: *mut T,
    count: c_int,
) -> Result<()> {
    // SAFETY: the caller vouches for it.
    let array = unsafe { Array::new(array, count, command == Command::ReadPmds) }?;
    context.take_overflows()?;
    context.check_access(context.is_masked)?;
    if command == Command::ReadPmds {
        context.open_counters()?;
    }
    context.refresh()?;
    let done = array.each(|request| match command {
        Command::WritePmcs => context.write_pmc(request).map(|()| None),
        Command::WritePmds => context.write_pmd(request).map(|()| None),
        _ => context.read_pmd(request.number).map(Some),
    });
    let opened = context.open_counters();
    done.and(opened).and(context.settle())
}

/// `PFM_GET_PMC_RESET_VAL`.
///
/// # Safety
///
/// As for [`read_argument`].
pub unsafe fn reset_values<T: RegisterArgument>(pmu: &Pmu, array: *mut T, count: c_int) -> Result<()> {
    // SAFETY: the caller vouches for it.
    unsafe { Array::new(array, count, true) }?
        .each(|request| pmu.reset_value(request.number).map(|value| Some((value, 0))).ok_or(Errno::INVAL))
}

/// The caller's registers, which can be read.
struct Array<T> {
    start: *mut T,
    count: usize,
    is_writable: bool,
}

impl<T: RegisterArgument> Array<T> {
    unsafe fn new(start: *mut T, count: c_int, must_be_writable: bool) -> Result<Self> {
        let count = usize::try_from(count).ok().filter(|&count| count > 0).ok_or(Errno::INVAL)?;
        if count > T::MOST {
            return Err(Errno::TOOBIG);
        }
        // SAFETY: the caller vouches for it.
        unsafe {
            let is_writable = checked::slice_mut(start, count).is_some();
            let is_usable = is_writable || !must_be_writable && checked::slice(start, count).is_some();
            is_usable.then_some(Self { start, count, is_writable }).ok_or(Errno::FAULT)
        }
    }

    /// Stops at the first entry that fails, and marks it.
    fn each(&self, mut work: impl FnMut(&Request) -> Result<Option<(u64, u64)>>) -> Result<()> {
        (0..self.count).try_for_each(|index| {
            // SAFETY: `new` has checked the whole array.
            let mut entry = unsafe { self.start.add(index).read() };
            let request = entry.request();
            let result = work(&request);
            entry.set_flags(request.flags & !RETURN_FLAGS | if result.is_err() { BAD_ENTRY } else { 0 });
            if let Ok(Some((value, last_reset))) = result {
                entry.set_values(value, last_reset);
            }
            if self.is_writable {
                // SAFETY: as above.
                unsafe { self.start.add(index).write(entry) };
            }
            result.map(drop)
        })
    }
}
