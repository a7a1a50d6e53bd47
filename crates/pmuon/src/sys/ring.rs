//! The rings through which the kernel hands over records, and a PMU its trace.

use std::mem::ManuallyDrop;
use std::ops::Range;
use std::slice;
use std::sync::atomic::Ordering;

use rustix::io::Result;
use rustix::param::page_size;

use super::event::EventFd;
use super::mapping::{ForkFlag, Mapping, READ_WRITE};
use crate::group::user_page::Page;
use crate::sample::wrap::wrapped;

/// An event's ring, with its AUX ring if it has one. `fork` does not copy them, so in a child they are empty.
pub struct Ring {
    /// It is unmapped first, as the other has its positions.
    aux: Option<ManuallyDrop<Mapping>>,
    mapping: ManuallyDrop<Mapping>,
    flag: ForkFlag,
    records: Range<u64>,
    trace: Range<u64>,
}

// SAFETY: the mappings are tied to no thread, and change only through `&mut self`.
unsafe impl Send for Ring {}
// SAFETY: as above.
unsafe impl Sync for Ring {}

impl Ring {
    /// The words of the first page that hold the positions, which count bytes since the ring was made.
    pub(super) const HEAD: usize = 1024 / 8;
    const TAIL: usize = Self::HEAD + 1;
    const AUX_HEAD: usize = Self::HEAD + 4;
    const AUX_TAIL: usize = Self::HEAD + 5;
    const AUX_OFFSET: usize = Self::HEAD + 6;
    const AUX_SIZE: usize = Self::HEAD + 7;
    const MOST_TOUCHED: usize = 68 << 10;

    /// `bytes` is a power of two.
    pub fn map(event: &EventFd, bytes: usize) -> Result<Self> {
        let flag = ForkFlag::new()?;
        let mapping = Mapping::of_event(event, 1 + bytes.div_ceil(page_size()), READ_WRITE)?;
        // A thread that reads its own page faults should not cause more. Large rings would take too long.
        mapping.word(Self::TAIL).store(0, Ordering::Relaxed);
        for offset in (0..mapping.length.min(Self::MOST_TOUCHED)).step_by(page_size()) {
            std::hint::black_box(mapping.word(offset / 8).load(Ordering::Relaxed));
        }
        Ok(Self { aux: None, mapping: ManuallyDrop::new(mapping), flag, records: 0..0, trace: 0..0 })
    }

    /// Adds an AUX ring of `bytes`, a power of two. As it is writable, the PMU stops when it is full.
    pub fn with_aux(mut self, event: &EventFd, bytes: usize) -> Result<Self> {
        let offset = self.mapping.length as u64;
        self.mapping.word(Self::AUX_OFFSET).store(offset, Ordering::Relaxed);
        self.mapping.word(Self::AUX_SIZE).store(bytes as u64, Ordering::Relaxed);
        self.aux = Some(ManuallyDrop::new(Mapping::part_of_event(event, offset, bytes, READ_WRITE)?));
        Ok(self)
    }

    /// The size of the ring in bytes.
    pub fn capacity(&self) -> usize {
        self.mapping.length - page_size()
    }

    /// The first page, except in the child of a `fork`.
    pub fn page(&self) -> Option<&Page> {
        // SAFETY: the page is mapped while `self` lives, and `Page` is all atomics.
        (!self.flag.has_forked()).then(|| unsafe { self.mapping.start.cast::<Page>().as_ref() })
    }

    /// Extends [`held`](Self::held) and [`held_trace`](Self::held_trace) to all that the kernel has written.
    pub fn acquire(&mut self) {
        if !self.flag.has_forked() {
            // The kernel tells of a stretch of trace just before it moves that head, so only in a race does
            // a record come a batch before its bytes.
            self.records.end = self.mapping.word(Self::HEAD).load(Ordering::Acquire);
            if self.aux.is_some() {
                self.trace.end = self.mapping.word(Self::AUX_HEAD).load(Ordering::Acquire);
            }
        }
    }

    /// The bytes acquired and not yet released: those before the wrap, and those after it.
    pub fn held(&self) -> [&[u8]; 2] {
        self.parts(&self.mapping, page_size(), &self.records)
    }

    /// The same of the AUX ring, and the position of their start.
    pub fn held_trace(&self) -> (u64, [&[u8]; 2]) {
        (self.trace.start, self.aux.as_ref().map_or([&[]; 2], |aux| self.parts(aux, 0, &self.trace)))
    }

    fn parts<'a>(&'a self, mapping: &'a Mapping, skipped: usize, held: &Range<u64>) -> [&'a [u8]; 2] {
        if self.flag.has_forked() {
            return [&[], &[]];
        }
        // SAFETY: both ranges lie in the mapping's data pages. The kernel writes there again only
        // after `release`, which takes `&mut self`.
        wrapped(held, mapping.length - skipped).map(|part| unsafe {
            slice::from_raw_parts(mapping.start.cast::<u8>().as_ptr().add(skipped + part.start), part.len())
        })
    }

    /// Gives the held bytes back to the kernel. Says how little room for records it may have had until then.
    pub fn release(&mut self) -> usize {
        if self.flag.has_forked() {
            return self.capacity();
        }
        if !self.trace.is_empty() {
            self.trace.start = self.trace.end;
            self.mapping.word(Self::AUX_TAIL).store(self.trace.end, Ordering::SeqCst);
        }
        let old_tail = std::mem::replace(&mut self.records.start, self.records.end);
        self.mapping.word(Self::TAIL).store(self.records.end, Ordering::SeqCst);
        let fullest = self.mapping.word(Self::HEAD).load(Ordering::SeqCst) - old_tail;
        self.capacity().saturating_sub(fullest as usize)
    }

    /// Moves every unread word to the end of `words`.
    pub fn drain_into(&mut self, words: &mut Vec<u64>) {
        self.acquire();
        words.extend(
            self.held().into_iter().flat_map(|bytes| bytes.as_chunks().0).copied().map(u64::from_ne_bytes),
        );
        self.release();
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // In a child those addresses may hold something else by now.
        if !self.flag.has_forked() {
            drop(self.aux.take().map(ManuallyDrop::into_inner));
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.mapping) };
        }
    }
}
