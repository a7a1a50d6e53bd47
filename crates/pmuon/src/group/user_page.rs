//! The page through which the kernel lets a thread read its own counter.
//!
//! The kernel rewrites the page only on the thread's own CPU, between two of its instructions. So
//! the compiler's ordering is all that the sequence lock needs.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64, compiler_fence};

use crate::sample::TraceClock;

/// Bit fields count from the other end on big-endian machines.
const fn capability(bit: u32) -> u64 {
    if cfg!(target_endian = "little") { 1 << bit } else { 1 << (63 - bit) }
}
const CAN_READ_COUNTER: u64 = capability(2);
const CAN_READ_TIME: u64 = capability(3);
const HAS_TIME_ZERO: u64 = capability(4);
const SHORT_TIMER: u64 = capability(5);
/// Every arm64 kernel that lets a thread read its counters sets that flag, so there it needs no branch.
const ALWAYS_SHORT: bool = cfg!(target_arch = "aarch64");
const FOR_VALUE_AND_TIMES: u64 =
    CAN_READ_COUNTER | CAN_READ_TIME | if ALWAYS_SHORT { SHORT_TIMER } else { 0 };

/// The start of `struct perf_event_mmap_page`.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Page {
    _versions: [AtomicU32; 2],
    lock: AtomicU32,
    index: AtomicU32,
    offset: AtomicU64,
    time_enabled: AtomicU64,
    time_running: AtomicU64,
    capabilities: AtomicU64,
    pmc_width: AtomicU16,
    time_shift: AtomicU16,
    time_mult: AtomicU32,
    time_offset: AtomicU64,
    time_zero: AtomicU64,
    _size: AtomicU64,
    time_cycles: AtomicU64,
    time_mask: AtomicU64,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct PageReading {
    pub value: u64,
    pub enabled: u64,
    pub running: u64,
}

impl Page {
    /// Changes whenever the thread is switched in, and whenever a counter is given or taken.
    #[inline(always)]
    pub fn generation(&self) -> u32 {
        compiler_fence(SeqCst);
        let generation = self.lock.load(Relaxed);
        compiler_fence(SeqCst);
        generation
    }

    pub fn offers_counter(&self) -> bool {
        self.capabilities.load(Relaxed) & CAN_READ_COUNTER != 0
    }

    pub fn offers_time(&self) -> bool {
        self.capabilities.load(Relaxed) & CAN_READ_TIME != 0
    }

    /// How the hardware's timer relates to the scheduler's clock, if the kernel says.
    pub fn trace_clock(&self) -> Option<TraceClock> {
        self.consistently(|| {
            let has = |capability| self.capabilities.load(Relaxed) & capability != 0;
            has(HAS_TIME_ZERO).then(|| TraceClock {
                zero: self.time_zero.load(Relaxed),
                multiplier: self.time_mult.load(Relaxed),
                shift: self.time_shift.load(Relaxed),
                short_timer: has(SHORT_TIMER)
                    .then(|| (self.time_cycles.load(Relaxed), self.time_mask.load(Relaxed))),
            })
        })
    }

    /// The event's count, or `None` if only `read(2)` can tell at this moment.
    #[inline(always)]
    pub fn read_value(&self, read_counter: impl Fn(u32) -> Option<u64>) -> Option<u64> {
        self.consistently(|| self.offers_counter().then(|| self.value(&read_counter))?)
    }

    /// The event's count and its times, or `None` if only `read(2)` can tell at this moment.
    #[inline(always)]
    pub fn read_value_and_times(
        &self,
        read_counter: impl Fn(u32) -> Option<u64>,
        read_ticks: impl Fn() -> u64,
    ) -> Option<PageReading> {
        self.consistently(|| {
            let capabilities = self.capabilities.load(Relaxed);
            if !capabilities & FOR_VALUE_AND_TIMES != 0 {
                return None;
            }
            let value = self.value(&read_counter)?;
            let since_update = self.nanoseconds_since_update(read_ticks(), capabilities);
            let time = |at_update: &AtomicU64| at_update.load(Relaxed).wrapping_add(since_update);
            Some(PageReading { value, enabled: time(&self.time_enabled), running: time(&self.time_running) })
        })
    }

    #[inline(always)]
    fn consistently<T>(&self, read: impl Fn() -> Option<T>) -> Option<T> {
        loop {
            let before = self.generation();
            let result = read()?;
            if self.generation() == before {
                return Some(result);
            }
        }
    }

    #[inline(always)]
    fn value(&self, read_counter: impl Fn(u32) -> Option<u64>) -> Option<u64> {
        // Index 0 means that the event has no counter now, or that access is turned off.
        let register = read_counter(self.index.load(Relaxed).checked_sub(1)?)?;
        // The kernel starts counters below zero, so the top bit of their width is a sign.
        let spare_bits = u32::from(self.pmc_width.load(Relaxed)).wrapping_neg();
        let extended = (register.wrapping_shl(spare_bits) as i64).wrapping_shr(spare_bits);
        Some(self.offset.load(Relaxed).wrapping_add_signed(extended))
    }

    #[inline(always)]
    fn nanoseconds_since_update(&self, mut ticks: u64, capabilities: u64) -> u64 {
        if ALWAYS_SHORT || capabilities & SHORT_TIMER != 0 {
            let epoch = self.time_cycles.load(Relaxed);
            ticks = epoch.wrapping_add(ticks.wrapping_sub(epoch) & self.time_mask.load(Relaxed));
        }
        let product = u128::from(ticks) * u128::from(self.time_mult.load(Relaxed));
        // Cheaper than a 128-bit shift. With a shift of 0 the product is the time itself, and has no high half.
        let (high, low, shift) =
            ((product >> 64) as u64, product as u64, u32::from(self.time_shift.load(Relaxed)));
        self.time_offset
            .load(Relaxed)
            .wrapping_add(high.wrapping_shl(shift.wrapping_neg()) | low.wrapping_shr(shift))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::mem::offset_of;

    use perf_event_open_sys::bindings::perf_event_mmap_page as Abi;

    use super::*;

    fn page(width: u16, offset: u64, capabilities: u64) -> Page {
        Page {
            index: 3.into(),
            pmc_width: width.into(),
            offset: offset.into(),
            capabilities: capabilities.into(),
            ..Page::default()
        }
    }

    #[test]
    fn layout_is_the_kernels() {
        macro_rules! same_offsets {
            ($($field:ident),*) => { $(assert_eq!(offset_of!(Page, $field), offset_of!(Abi, $field));)* };
        }
        same_offsets!(lock, index, offset, time_enabled, time_running, pmc_width, time_shift);
        same_offsets!(time_mult, time_offset, time_cycles, time_mask);
    }

    #[test]
    fn counters_are_sign_extended_from_their_width() {
        for width in [32, 48, 64] {
            // 1,000 events ago the kernel started the counter 5,000 below zero.
            let register = (-4000_i64) as u64 & (u64::MAX >> (64 - width));
            let page = page(width, 5000, CAN_READ_COUNTER);
            assert_eq!(page.read_value(|counter| (counter == 2).then_some(register)), Some(1000));
            assert_eq!(page.read_value(|_| Some(7)), Some(5007), "past the wrap");
        }
    }

    #[test]
    fn an_update_in_mid_read_restarts_it() {
        let (page, reads) = (page(48, 100, CAN_READ_COUNTER), Cell::new(0));
        let value = page.read_value(|_| {
            if reads.replace(reads.get() + 1) > 0 {
                return Some(1);
            }
            page.offset.store(900, Relaxed);
            page.lock.fetch_add(2, Relaxed);
            Some(800)
        });
        assert_eq!((value, reads.get()), (Some(901), 2));
    }

    #[test]
    fn no_counter_is_touched_unless_the_page_allows() {
        let forbidden = |_| panic!("the counter was read");
        assert_eq!(page(48, 0, 0).read_value(forbidden), None);
        assert_eq!(page(48, 0, CAN_READ_COUNTER).read_value_and_times(forbidden, || 0), None);
        assert_eq!(Page { index: 0.into(), ..page(48, 0, CAN_READ_COUNTER) }.read_value(forbidden), None);
    }

    #[test]
    fn times_advance_by_the_scaled_timer() {
        // 2.5 ns a tick, on a 56-bit timer that wraps between the update and the read.
        let epoch = (1 << 56) - 100;
        let page = Page {
            time_enabled: 9000.into(),
            time_running: 4000.into(),
            time_mult: (5 << 20).into(),
            time_shift: 21.into(),
            time_cycles: epoch.into(),
            time_mask: ((1 << 56) - 1).into(),
            time_offset: (epoch / 2 * 5_u64).wrapping_neg().into(),
            ..page(32, 10, CAN_READ_COUNTER | CAN_READ_TIME | SHORT_TIMER)
        };
        let reading = page.read_value_and_times(|_| Some(5), || 300);
        assert_eq!(reading, Some(PageReading { value: 15, enabled: 10_000, running: 5000 }));
    }
}
