//! Tells whether a signal may have interrupted the allocator, which its handler then must not use.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::slice;

/// `syscall`, or arm64's `svc 0`.
const SYSTEM_CALL: &[u8] =
    if cfg!(target_arch = "x86_64") { &[0x0f, 0x05] } else { &[0x01, 0x00, 0x00, 0xd4] };

/// The code of the library that has `malloc`.
pub struct AllocatorCode(Range<usize>);

impl AllocatorCode {
    pub fn find() -> Self {
        unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
            // SAFETY: the C library describes a loaded object, and passes on the pointer that `find` gave it.
            let (object, found) = unsafe { (&*object, &mut *found.cast::<Range<usize>>()) };
            // SAFETY: as above.
            for segment in unsafe { slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) } {
                let start = (object.dlpi_addr as usize).wrapping_add(segment.p_vaddr as usize);
                let range = start..start + segment.p_memsz as usize;
                let is_readable = segment.p_type == libc::PT_LOAD && segment.p_flags & libc::PF_R != 0;
                if is_readable && range.contains(&(libc::malloc as *const ()).addr()) {
                    *found = range;
                }
            }
            0
        }
        let mut found = 0..0_usize;
        // SAFETY: `found` is what `visit` takes it for.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
        Self(found)
    }

    /// The allocator's system calls do not wait or fail, so a thread that has one to restart or that failed is elsewhere.
    pub fn may_have_been_running(&self, context: &libc::ucontext_t) -> bool {
        let Some((next, result)) = next_instruction_and_result(context) else { return false };
        let around = next.wrapping_sub(SYSTEM_CALL.len())..next.wrapping_add(SYSTEM_CALL.len());
        self.0.contains(&around.start) && self.0.contains(&around.end) && {
            // SAFETY: it lies in a readable segment of a library that is never unloaded.
            let code = unsafe { slice::from_raw_parts(around.start as *const u8, around.len()) };
            let (has_just_called, is_to_call) = (code.starts_with(SYSTEM_CALL), code.ends_with(SYSTEM_CALL));
            !(is_to_call || has_just_called && (-4095..0).contains(&result))
        }
    }
}

#[cfg(target_arch = "x86_64")]
fn next_instruction_and_result(context: &libc::ucontext_t) -> Option<(usize, i64)> {
    let registers = &context.uc_mcontext.gregs;
    Some((registers[libc::REG_RIP as usize] as usize, registers[libc::REG_RAX as usize]))
}

#[cfg(target_arch = "aarch64")]
fn next_instruction_and_result(context: &libc::ucontext_t) -> Option<(usize, i64)> {
    Some((context.uc_mcontext.pc as usize, context.uc_mcontext.regs[0] as i64))
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn next_instruction_and_result(_: &libc::ucontext_t) -> Option<(usize, i64)> {
    None
}
