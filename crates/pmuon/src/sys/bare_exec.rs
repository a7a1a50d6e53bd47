//! An `exec` that leaves the parent's memory out of the child's peak.
//!
//! The kernel's peak for a process includes what it had before `exec`, which after a `fork` is most
//! of its parent. So the child drops its pages, resets the peak and only then calls `exec`. With its
//! stack and heap gone it can run no compiled code, so those calls are a table that a loop works through.

use std::ffi::{CString, c_long};
use std::fs;
use std::ops::Range;
use std::os::fd::{IntoRawFd, OwnedFd, RawFd};

use rustix::fs::{Mode, OFlags, open};
use rustix::io::Errno;

const WORD: usize = size_of::<usize>();
/// A system call's number, which its result replaces, and three arguments.
const CALL_WORDS: usize = 4;
/// After the pages are dropped: reset the peak, `exec`, report its failure, and exit.
const LAST_CALLS: usize = 4;

/// The block, the thread's own data and the loop's code stay. Each may split a range in two.
const KEPT_RANGES: usize = 3;

/// The address space, around the mappings that the kernel provides and refuses to drop.
#[derive(Clone, Debug)]
pub struct Droppable(Vec<Range<usize>>);

impl Droppable {
    /// `None` on another architecture, or if the peak cannot be reset.
    pub fn find() -> Option<Self> {
        if !cfg!(all(any(target_arch = "x86_64", target_arch = "aarch64"), target_pointer_width = "64")) {
            return None;
        }
        peak_resetter().ok()?;
        let (mut kept, mut top) = (Vec::new(), 0);
        for line in String::from_utf8_lossy(&fs::read("/proc/self/maps").ok()?).lines() {
            let (start, end) = line.split_once(' ')?.0.split_once('-')?;
            let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
            match line.rsplit(' ').next()? {
                "[vsyscall]" => {}
                name if name.starts_with("[v") => kept.push(range),
                _ => top = range.end,
            }
        }
        Some(kept.iter().fold(Self(std::iter::once(0..top).collect()), Self::without))
    }

    fn without(self, kept: &Range<usize>) -> Self {
        let page = rustix::param::page_size();
        let (start, end) = (kept.start / page * page, kept.end.next_multiple_of(page));
        let parts =
            |range: Range<usize>| [range.start..range.end.min(start), range.start.max(end)..range.end];
        Self(self.0.into_iter().flat_map(parts).filter(|part| !part.is_empty()).collect())
    }
}

/// The calls, and all that they point to, for one start from the thread that made it.
pub struct BareExec {
    block: Box<[usize]>,
    /// Where the descriptor that resets the peak goes.
    resetter_slot: usize,
}

impl BareExec {
    pub fn new(
        droppable: &Droppable,
        path: &CString,
        arguments: &[CString],
        environment: &[CString],
    ) -> Self {
        let reset = CString::from(c"5");
        let strings = || [path, &reset].into_iter().chain(arguments).chain(environment);
        let lists_at = (droppable.0.len() + KEPT_RANGES + LAST_CALLS) * CALL_WORDS;
        let strings_at = lists_at + arguments.len() + environment.len() + 2;
        let string_words: usize = strings().map(|string| (string.count_bytes() + 1).div_ceil(WORD)).sum();
        let mut block = vec![0; strings_at + string_words].into_boxed_slice();
        let base = block.as_mut_ptr().expose_provenance();
        let address = |index: usize| base + index * WORD;

        let (mut next, mut addresses) = (strings_at, Vec::new());
        for string in strings() {
            addresses.push(address(next));
            for chunk in string.as_bytes_with_nul().chunks(WORD) {
                let mut word = [0; WORD];
                word[..chunk.len()].copy_from_slice(chunk);
                block[next] = usize::from_ne_bytes(word);
                next += 1;
            }
        }
        let (own, inherited) = addresses[2..].split_at(arguments.len());
        block[lists_at..strings_at].copy_from_slice(&[own, &[0], inherited, &[0]].concat());

        // The kernel keeps the thread's `rseq` area up to date, and that lies near `errno`.
        // SAFETY: it only gives an address.
        let errno = unsafe { libc::__errno_location() }.addr();
        // Faulting the loop's code back in would map its neighbours too.
        let code = (make_calls as *const ()).addr();
        let kept: [_; KEPT_RANGES] = [base..address(next), errno - 4096..errno + 4096, code..code + 256];
        let dropped = kept.iter().fold(droppable.clone(), Droppable::without);
        let call = |number: c_long, [a, b, c]: [usize; 3]| [number as usize, a, b, c];
        let drop_pages = |range: &Range<usize>| {
            call(libc::SYS_madvise, [range.start, range.len(), libc::MADV_DONTNEED as usize])
        };
        let mut calls: Vec<usize> = dropped.0.iter().flat_map(drop_pages).collect();
        let (resetter_slot, exec_result) = (calls.len() + 1, address(calls.len() + CALL_WORDS));
        let last: [_; LAST_CALLS] = [
            call(libc::SYS_write, [usize::MAX, addresses[1], 1]),
            call(libc::SYS_execve, [addresses[0], address(lists_at), address(lists_at + own.len() + 1)]),
            call(libc::SYS_write, [usize::MAX, exec_result, WORD]),
            call(libc::SYS_exit_group, [127, 0, 0]),
        ];
        calls.extend(last.as_flattened());
        block[..lists_at][..calls.len()].copy_from_slice(&calls);
        Self { block, resetter_slot }
    }

    /// It returns only if it cannot begin. If `exec` fails, its result is written to `outcome`.
    ///
    /// # Safety
    ///
    /// This must be the child of a `fork`, with one thread.
    pub(super) unsafe fn run(&mut self, outcome: RawFd) -> Errno {
        self.block[self.resetter_slot] = match peak_resetter() {
            Ok(resetter) => resetter.into_raw_fd() as usize,
            Err(errno) => return errno,
        };
        self.block[self.resetter_slot + 2 * CALL_WORDS] = outcome as usize;
        // SAFETY: the table ends with an exit, and points only into the block, which is not dropped.
        unsafe { make_calls(self.block.as_mut_ptr()) }
    }
}

fn peak_resetter() -> rustix::io::Result<OwnedFd> {
    open(c"/proc/self/clear_refs", OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())
}

/// Makes each call of `table` in turn. It uses no other memory.
#[inline(never)]
unsafe fn make_calls(table: *mut usize) -> ! {
    // SAFETY: the caller vouches for the table.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!(
            "2: mov rax, [r12]",
            "mov rdi, [r12 + 8]",
            "mov rsi, [r12 + 16]",
            "mov rdx, [r12 + 24]",
            "syscall",
            "mov [r12], rax",
            "add r12, 32",
            "jmp 2b",
            in("r12") table,
            options(noreturn, nostack),
        )
    }
    // SAFETY: the same.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!(
            "2: ldp x8, x0, [x9]",
            "ldp x1, x2, [x9, #16]",
            "svc #0",
            "str x0, [x9], #32",
            "b 2b",
            in("x9") table,
            options(noreturn, nostack),
        )
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    unreachable!("nothing is droppable here, so there is no table at {table:p}")
}
