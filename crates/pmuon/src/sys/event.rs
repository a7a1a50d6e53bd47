//! The descriptor that `perf_event_open(2)` returns.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::{ptr, slice};

use perf_event_open_sys::bindings as abi;
pub use perf_event_open_sys::bindings::perf_event_attr as Attr;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, Result, retry_on_intr};
use rustix::ioctl::{IntegerSetter, Opcode, ioctl};

const MOST_INTERRUPTIONS: usize = 100;

/// Whose events to count.
#[derive(Clone, Copy, Debug)]
pub enum Subject<'a> {
    /// A thread, wherever it runs. 0 is the calling thread.
    Task(u32),
    TaskOnCpu(u32, u32),
    Cpu(u32),
    CgroupOnCpu(BorrowedFd<'a>, u32),
}

impl Subject<'_> {
    pub fn cpu(self) -> Option<u32> {
        match self {
            Self::Task(_) => None,
            Self::TaskOnCpu(_, cpu) | Self::Cpu(cpu) | Self::CgroupOnCpu(_, cpu) => Some(cpu),
        }
    }
}

#[derive(Debug)]
pub struct EventFd(pub(crate) OwnedFd);

/// What a read with `PERF_FORMAT_GROUP` and both times gives. A lone event, read without that
/// flag, fills the first three words and has its value in `first`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Record<const N: usize> {
    pub first: u64,
    pub enabled: u64,
    pub running: u64,
    pub values: [u64; N],
}

impl EventFd {
    pub fn open(attr: &Attr, subject: Subject<'_>, leader: Option<&Self>) -> Result<Self> {
        let (pid, cpu, flags) = match subject {
            Subject::Task(tid) => (tid as i32, -1, 0),
            Subject::TaskOnCpu(tid, cpu) => (tid as i32, cpu as i32, 0),
            Subject::Cpu(cpu) => (-1, cpu as i32, 0),
            Subject::CgroupOnCpu(dir, cpu) => (dir.as_raw_fd(), cpu as i32, abi::PERF_FLAG_PID_CGROUP),
        };
        let leader = leader.map_or(-1, |leader| leader.0.as_raw_fd());
        let mut attr = Attr { size: size_of::<Attr>() as u32, ..*attr };
        let flags = (flags | abi::PERF_FLAG_FD_CLOEXEC).into();
        // SAFETY: `attr` is a live copy whose `size` is its own size.
        let mut open =
            || match unsafe { perf_event_open_sys::perf_event_open(&mut attr, pid, cpu, leader, flags) } {
                ..0 => Err(super::last_errno()),
                // SAFETY: the kernel has just given us this descriptor.
                fd => Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) })),
            };
        // A signal ends the wait for a target that is in `exec`. But a uprobe that ftrace holds gives EINTR for ever.
        (0..MOST_INTERRUPTIONS)
            .map(|_| open())
            .find(|opened| !matches!(opened, Err(Errno::INTR)))
            .unwrap_or(Err(Errno::INTR))
    }

    /// Opens an event that watches over others. `None` if the kernel will not have it, as opposed
    /// to lacking the means.
    pub fn open_if_allowed(attr: &Attr, subject: Subject<'_>) -> Result<Option<Self>> {
        match Self::open(attr, subject, None) {
            Err(errno @ (Errno::MFILE | Errno::NFILE | Errno::NOMEM)) => Err(errno),
            result => Ok(result.ok()),
        }
    }

    /// Starts or stops this event and its inherited copies. A group's members follow their leader.
    #[inline]
    pub fn set_enabled(&self, enabled: bool) -> Result<()> {
        if enabled {
            self.control::<{ abi::ENABLE as Opcode }>(0)
        } else {
            self.control::<{ abi::DISABLE as Opcode }>(0)
        }
    }

    /// Sends this event's records to the ring of `owner`.
    pub fn redirect_to(&self, owner: &Self) -> Result<()> {
        self.control::<{ abi::SET_OUTPUT as Opcode }>(owner.0.as_raw_fd() as usize)
    }

    /// Has the kernel count the records for this event's ring as lost, and write none.
    pub fn pause_ring(&self) -> Result<()> {
        self.control::<{ abi::PAUSE_OUTPUT as Opcode }>(1)
    }

    /// Whether the event's task and all its heirs have exited. The event must have a ring.
    pub fn has_ended(&self) -> Result<bool> {
        let mut polled = [PollFd::new(&self.0, PollFlags::empty())];
        retry_on_intr(|| poll(&mut polled, Some(&Timespec::default())))?;
        Ok(polled[0].revents().contains(PollFlags::HUP))
    }

    /// The number by which records name this event and its inherited copies.
    pub fn id(&self) -> Result<u64> {
        // SAFETY: this request writes one `u64`.
        unsafe { ioctl(&self.0, rustix::ioctl::Getter::<{ abi::ID as Opcode }, u64>::new()) }
    }

    /// Says how many `words` it filled. 0 means that a pinned event has lost its counter.
    #[inline(always)]
    pub fn read_words(&self, words: &mut [u64]) -> Result<usize> {
        // SAFETY: the same memory, seen as bytes, for which every value is valid.
        let bytes = unsafe { slice::from_raw_parts_mut(words.as_mut_ptr().cast::<u8>(), size_of_val(words)) };
        Ok(rustix::io::read(&self.0, bytes)? / size_of::<u64>())
    }

    /// Reads a group of `N`, with no buffer to clear. `None` if a pinned event has lost its counter.
    #[inline(always)]
    pub fn read_record<const N: usize>(&self) -> Result<Option<Record<N>>> {
        let mut record = MaybeUninit::<Record<N>>::uninit();
        let length = if N == 1 { size_of::<Record<0>>() } else { size_of::<Record<N>>() };
        // SAFETY: `length` bytes lie within `record`, and `MaybeUninit` allows any content.
        let bytes =
            unsafe { slice::from_raw_parts_mut(record.as_mut_ptr().cast::<MaybeUninit<u8>>(), length) };
        if rustix::io::read(&self.0, bytes)?.0.len() != length {
            return Ok(None);
        }
        let record = record.as_mut_ptr();
        // SAFETY: the kernel wrote every field, except for a lone event's `values`, which is set here.
        unsafe {
            if N == 1 {
                (&raw mut (*record).values).write([(*record).first; N]);
            }
            Ok(Some(record.read()))
        }
    }

    #[inline]
    pub(super) fn control<const REQUEST: Opcode>(&self, argument: usize) -> Result<()> {
        // SAFETY: used only for requests whose argument is a plain number.
        unsafe { ioctl(&self.0, IntegerSetter::<REQUEST>::new_usize(argument)) }
    }
}

impl AsFd for EventFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Whether calls get as far as the kernel's own code, which refuses unknown flags with `EINVAL`
/// before it looks at anything else. A seccomp filter, or a kernel without perf events, does not.
pub fn system_call_is_reachable() -> bool {
    // SAFETY: the kernel checks the pointer, and does not get as far as using it.
    unsafe { perf_event_open_sys::perf_event_open(ptr::null_mut(), 0, -1, -1, libc::c_ulong::MAX) };
    matches!(super::last_errno(), Errno::INVAL | Errno::FAULT)
}
