//! The instructions that read counters and time without the kernel.

use crate::group::user_page::{Page, PageReading};

/// Whether this architecture has such instructions.
pub const AVAILABLE: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

/// The value of `page`'s counter, if the kernel lets this thread read it now and `allowed` passes
/// the counter's number.
#[inline(always)]
pub fn read_value(page: &Page, allowed: impl Fn(u32) -> bool) -> Option<u64> {
    // SAFETY: the page names a counter only while the kernel permits access to it.
    page.read_value(|counter| allowed(counter).then(|| unsafe { arch::counter(counter) }))
}

/// The same, with the times that the page's group has been enabled and running.
#[inline(always)]
pub fn read_value_and_times(page: &Page, allowed: impl Fn(u32) -> bool) -> Option<PageReading> {
    // SAFETY: as above.
    page.read_value_and_times(
        |counter| allowed(counter).then(|| unsafe { arch::counter(counter) }),
        arch::ticks,
    )
}

/// Whether reading `counter` cannot trap, even if the thread has just moved to another type of core.
pub fn exists_on_every_core_type(counter: u32) -> bool {
    const FIXED: u32 = 1 << 30;
    // Arm's kernel supports such reads only for threads that are tied to one type of core.
    cfg!(target_arch = "x86_64") && (counter < 6 || (FIXED..FIXED + 3).contains(&counter))
}

#[cfg(target_arch = "x86_64")]
mod arch {
    use std::arch::asm;

    #[inline(always)]
    pub unsafe fn counter(counter: u32) -> u64 {
        let (low, high): (u64, u64);
        // `rdpmc` does not wait for earlier instructions, and would leave some of them uncounted.
        // SAFETY: the caller has leave to read this counter.
        unsafe {
            asm!("lfence", "rdpmc", in("ecx") counter, out("rax") low, out("rdx") high, options(nostack, preserves_flags))
        };
        high << 32 | low
    }

    #[inline(always)]
    pub fn ticks() -> u64 {
        // SAFETY: every x86-64 CPU has the instruction, and it touches no memory.
        unsafe { std::arch::x86_64::_rdtsc() }
    }
}

#[cfg(target_arch = "aarch64")]
mod arch {
    use std::arch::asm;

    #[inline(always)]
    pub unsafe fn counter(counter: u32) -> u64 {
        let value;
        // The register's number is part of `mrs`, so this jumps into a table of them: 31 general
        // counters, the cycle counter, and the instruction counter of Armv9.4. Each entry starts
        // with `bti j`, spelt as a hint for the sake of older assemblers.
        // SAFETY: the caller has leave to read this counter, so its number is within the table.
        unsafe {
            asm!(
                "adr {entry}, 2f - 16",
                "add {entry}, {entry}, {index:w}, uxtw #4",
                "br {entry}",
                "2:",
                ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30",
                "hint #36", "isb", "mrs {value}, pmevcntr\\n\\()_el0", "b 3f",
                ".endr",
                "hint #36", "isb", "mrs {value}, pmccntr_el0", "b 3f",
                "hint #36", "isb", "mrs {value}, s3_3_c9_c4_0",
                "3:",
                // The compiler takes each line for one instruction, and would choose branches too
                // short to pass several tables. It counts this, which assembles to nothing.
                ".if 0", ".space 496", ".endif",
                // The page numbers them from 1, so this cancels a subtraction.
                index = in(reg) counter + 1,
                entry = out(reg) _,
                value = lateout(reg) value,
                options(nostack, preserves_flags),
            );
        }
        value
    }

    #[inline(always)]
    pub fn ticks() -> u64 {
        let ticks;
        // SAFETY: Linux always lets user code read the virtual timer.
        unsafe { asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nostack, preserves_flags)) };
        ticks
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod arch {
    pub unsafe fn counter(_: u32) -> u64 {
        unreachable!("`AVAILABLE` is false")
    }

    pub fn ticks() -> u64 {
        unreachable!("`AVAILABLE` is false")
    }
}
