//! Memory shared with the kernel.

use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::io::Result;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, mmap_anonymous, munmap};
use rustix::param::page_size;

use super::event::EventFd;
use super::ring::Ring;
use crate::group::user_page::Page;

pub(super) const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

pub(super) struct Mapping {
    pub start: NonNull<c_void>,
    pub length: usize,
}

impl Mapping {
    pub fn of_event(event: &EventFd, pages: usize, protection: ProtFlags) -> Result<Self> {
        Self::part_of_event(event, 0, pages * page_size(), protection)
    }

    pub fn part_of_event(event: &EventFd, offset: u64, length: usize, protection: ProtFlags) -> Result<Self> {
        // SAFETY: a new mapping, at an address of the kernel's choice.
        Self::new(
            unsafe { mmap(ptr::null_mut(), length, protection, MapFlags::SHARED, event, offset) }?,
            length,
        )
    }

    pub fn anonymous(length: usize) -> Result<Self> {
        // SAFETY: a new mapping, at an address of the kernel's choice.
        Self::new(unsafe { mmap_anonymous(ptr::null_mut(), length, READ_WRITE, MapFlags::PRIVATE) }?, length)
    }

    pub fn new(start: *mut c_void, length: usize) -> Result<Self> {
        Ok(Self { start: NonNull::new(start).ok_or(rustix::io::Errno::NOMEM)?, length })
    }

    #[inline(always)]
    pub fn word(&self, index: usize) -> &AtomicU64 {
        assert!(index < self.length / 8);
        // SAFETY: in bounds, aligned, and mapped for as long as `self` lives.
        unsafe { self.start.cast::<AtomicU64>().add(index).as_ref() }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and references into it borrow from `self`.
        let _ = unsafe { munmap(self.start.as_ptr(), self.length) };
    }
}

/// Tells the process that made it from its children: the kernel zeroes its page at `fork`.
pub struct ForkFlag(Mapping);

// SAFETY: the page is used only as an atomic.
unsafe impl Send for ForkFlag {}
// SAFETY: as above.
unsafe impl Sync for ForkFlag {}

impl ForkFlag {
    /// For the calling process.
    pub fn new() -> Result<Self> {
        let page = Mapping::anonymous(page_size())?;
        // SAFETY: the page is ours, and zero is a valid value for it.
        unsafe { madvise(page.start.as_ptr(), page.length, Advice::LinuxWipeOnFork) }?;
        page.word(0).store(1, Ordering::Relaxed);
        Ok(Self(page))
    }

    /// Whether the caller is a descendant of that process.
    #[inline(always)]
    pub fn has_forked(&self) -> bool {
        // SAFETY: the first word of a page that `self` owns.
        unsafe { self.0.start.cast::<AtomicU64>().as_ref() }.load(Ordering::Relaxed) == 0
    }
}

/// This process's id. Only the first call in each process asks the kernel, as running counters would see that.
pub fn process_id() -> u32 {
    static WIPED: OnceLock<Option<ForkFlag>> = OnceLock::new();
    let Some(ForkFlag(page)) = WIPED.get_or_init(|| ForkFlag::new().ok()) else { return std::process::id() };
    let id = page.word(1);
    if id.load(Ordering::Relaxed) == 0 {
        id.store(std::process::id().into(), Ordering::Relaxed);
    }
    id.load(Ordering::Relaxed) as u32
}

/// The user pages of a thread's own events. `fork` does not copy them, so they sit behind a flag.
pub struct UserPages {
    flag: ForkFlag,
    pages: Vec<Mapping>,
}

/// A page of [`UserPages`]. It is a bare address, to spare the fast path an index check.
#[derive(Clone, Copy)]
pub struct PageHandle(NonNull<Page>);

/// Proof that this is the process that mapped the pages.
#[derive(Clone, Copy)]
pub struct Unforked<'a>(std::marker::PhantomData<&'a UserPages>);

impl UserPages {
    pub fn new() -> Result<Self> {
        Ok(Self { flag: ForkFlag::new()?, pages: Vec::new() })
    }

    /// Maps `event`'s page. The handle must be used only with proof from this same set.
    pub fn map(&mut self, event: &EventFd) -> Result<PageHandle> {
        let mapping = Mapping::of_event(event, 1, ProtFlags::READ)?;
        let handle = PageHandle(mapping.start.cast());
        self.pages.push(mapping);
        Ok(handle)
    }

    #[inline(always)]
    pub fn unforked(&self) -> Option<Unforked<'_>> {
        (!self.flag.has_forked()).then_some(Unforked(std::marker::PhantomData))
    }
}

impl<'a> Unforked<'a> {
    #[inline(always)]
    pub fn page(self, handle: PageHandle) -> &'a Page {
        // SAFETY: the set is borrowed and in its own process, so the page is mapped. `Page` is all
        // atomics, which the kernel may change under us.
        unsafe { handle.0.as_ref() }
    }
}

impl Drop for UserPages {
    fn drop(&mut self) {
        // In a child those addresses may hold something else by now.
        if self.unforked().is_none() {
            self.pages.drain(..).for_each(std::mem::forget);
        }
    }
}

/// Rings of one page, which the kernel overwrites. Each keeps its event open.
pub struct SmallRings(UserPages);

// SAFETY: mappings belong to the process, and these are only read, as atomics.
unsafe impl Send for SmallRings {}
// SAFETY: as above.
unsafe impl Sync for SmallRings {}

impl SmallRings {
    pub fn new() -> Result<Self> {
        UserPages::new().map(Self)
    }

    pub fn map(&mut self, event: &EventFd) -> Result<()> {
        self.0.pages.push(Mapping::of_event(event, 2, ProtFlags::READ)?);
        Ok(())
    }

    /// The newest record and the one before it, from each ring that is written backward. It leaves
    /// out a ring that is being written, and all of them in the child of a `fork`.
    pub fn newest_pairs(&self) -> impl Iterator<Item = [Header; 2]> {
        let rings = if self.0.unforked().is_some() { &self.0.pages[..] } else { &[] };
        rings.iter().filter_map(|ring| {
            let header_at = |offset: u64| {
                let index = (page_size() + offset as usize % page_size()) / 8;
                Header::from(ring.word(index).load(Ordering::Acquire))
            };
            let head = ring.word(Ring::HEAD).load(Ordering::Acquire);
            let newest = header_at(head);
            let pair = [newest, header_at(head.wrapping_add(newest.size.into()))];
            (ring.word(Ring::HEAD).load(Ordering::Acquire) == head).then_some(pair)
        })
    }
}

/// The first word of a record.
#[derive(Clone, Copy)]
pub struct Header {
    pub kind: u32,
    pub misc: u16,
    /// In bytes.
    pub size: u16,
}

impl From<u64> for Header {
    fn from(word: u64) -> Self {
        let [a, b, c, d, e, f, g, h] = word.to_ne_bytes();
        Self {
            kind: u32::from_ne_bytes([a, b, c, d]),
            misc: u16::from_ne_bytes([e, f]),
            size: u16::from_ne_bytes([g, h]),
        }
    }
}
