//! Every context of the process. Its callers have all signals blocked.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::buffer::Buffer;
use super::channel::Notice;
use super::commands::Context;
use super::failure::{Errno, Result, explained};
use super::task::{self, Place, State, this_thread};
use super::{abandoned, hooks, signals, watcher};

/// A thread that holds a context may be waiting for a handler to end, so no handler waits for ever.
const LONGEST_WAIT: Duration = Duration::from_millis(100);
/// A watcher sleeps on if the program closes its descriptors meanwhile.
const LONGEST_END: Duration = Duration::from_secs(2);

/// In the order of their keys. A handler that has interrupted `malloc` may wait for this, so nothing allocates under it.
pub(super) static ENTRIES: Mutex<Vec<Arc<Entry>>> = Mutex::new(Vec::new());
/// The right to add an entry, or to load one.
pub(super) static CHANGING: Mutex<()> = Mutex::new(());

/// How a program names a context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    /// By the device and inode of its descriptor, which a copy shares and a successor in its number does not.
    Socket(u64, u64),
    /// By its task, as in perfmon 1.x.
    Task(u32),
}

impl Key {
    /// `EBADF` if the descriptor is not open.
    pub fn of_descriptor(descriptor: RawFd) -> Result<Self> {
        let mut status = MaybeUninit::<libc::stat>::uninit();
        // SAFETY: any number will do, and on success `status` has been filled.
        unsafe {
            let is_open = libc::fstat(descriptor, status.as_mut_ptr()) == 0;
            is_open.then(|| status.assume_init_ref()).map(|status| Self::Socket(status.st_dev, status.st_ino))
        }
        .ok_or(Errno::BADF)
    }
}

/// A context, as threads share it.
pub struct Entry {
    key: Key,
    /// The library's end of the channel, and what that number has to mean.
    socket: (RawFd, Key),
    is_system_wide: bool,
    /// The threads that have business here when they get the private signal: the counted one, and the listener.
    threads: [AtomicU32; 2],
    pub(super) creator: u32,
    pub(super) context: Mutex<Option<Context>>,
    is_watched: Mutex<bool>,
    watch_ended: Condvar,
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A copy of the list, with room for one more.
pub(super) fn all_entries() -> Vec<Arc<Entry>> {
    loop {
        let wanted = lock(&ENTRIES).len() + 1;
        let mut copy = Vec::with_capacity(wanted);
        let entries = lock(&ENTRIES);
        if entries.len() < wanted {
            copy.extend(entries.iter().cloned());
            return copy;
        }
    }
}

impl Entry {
    /// Adds `context`, until its descriptor is closed or it is destroyed. `EBUSY` if `key` is taken.
    pub fn create(key: Key, mut context: Context) -> Result<Arc<Self>> {
        hooks::install();
        Self::clear_away_all_for(key);
        let _changing = lock(&CHANGING);
        if Self::find(key).is_some() {
            return Err(Errno::BUSY);
        }
        let listener = if let Notice::Profiling(tid) = context.channel.notice { tid } else { 0 };
        let socket = context.channel.as_fd().as_raw_fd();
        let entry = Arc::new(Self {
            key,
            socket: (socket, Key::of_descriptor(socket)?),
            is_system_wide: context.options.system_wide,
            threads: [0.into(), listener.into()],
            creator: this_thread(),
            context: None.into(),
            is_watched: true.into(),
            watch_ended: Condvar::new(),
        });
        context.entry = Arc::downgrade(&entry);
        let mut place = lock(&entry.context);
        watcher::spawn(Arc::clone(&entry), &context.alarms)?;
        *place = Some(context);
        drop(place);
        let wanted = lock(&ENTRIES).len() + 1;
        let mut longer = Vec::with_capacity(wanted);
        let mut entries = lock(&ENTRIES);
        longer.append(&mut entries);
        longer.insert(longer.partition_point(|other| other.key < key), Arc::clone(&entry));
        std::mem::swap(&mut *entries, &mut longer);
        drop(entries);
        Ok(entry)
    }

    pub(super) fn count() -> usize {
        lock(&ENTRIES).len()
    }

    /// The context with this name.
    pub fn find(key: Key) -> Option<Arc<Self>> {
        let entries = lock(&ENTRIES);
        entries.binary_search_by_key(&key, |entry| entry.key).ok().map(|at| Arc::clone(&entries[at]))
    }

    /// Runs a command that came by `descriptor`, if by any. The exit of the task is noticed first.
    pub fn command<T>(
        &self,
        descriptor: Option<RawFd>,
        work: impl FnOnce(&mut Context) -> Result<T>,
    ) -> Result<T> {
        let mut context = lock(&self.context);
        let context = context.as_mut().ok_or(Errno::BADF)?;
        if self.has_lost_descriptors() {
            let why = "the program has closed this context's own descriptors; fix: create it after that";
            return Err(explained(Errno::BADF, why));
        }
        context.channel.descriptor = descriptor.unwrap_or(context.channel.descriptor);
        context.notice_exit();
        work(context)
    }

    /// `PFM_LOAD_CONTEXT`. A place has one context, and contexts of CPUs and of tasks do not mix.
    pub fn load(&self, place: Place) -> Result<()> {
        let _changing = lock(&CHANGING);
        let is_cpu = |place| matches!(place, Place::Cpu(_));
        let may_clash = |entry: &&Arc<Self>| match place {
            Place::Thread(tid) => {
                entry.key == self.key || entry.is_system_wide || entry.threads[0].load(Relaxed) == tid
            }
            Place::Cpu(_) => true,
        };
        for entry in all_entries().iter().filter(may_clash) {
            if entry.has_lost_descriptors() {
                entry.abandon();
            }
            let taken = entry.command(None, |context| {
                // Its own thread may not have got to that yet.
                if context.channel.is_closed() || context.channel.is_open_only_elsewhere() {
                    context.end_session();
                }
                Ok(context.session.as_ref().map(|session| session.place))
            });
            if let Ok(Some(taken)) = taken
                && (entry.key == self.key || taken == place || is_cpu(taken) != is_cpu(place))
            {
                return Err(Errno::BUSY);
            }
        }
        self.threads[0].store(if let Place::Thread(tid) = place { tid } else { 0 }, Relaxed);
        self.with(|context| context.load(place))
    }

    /// Ends a context that has no descriptor.
    pub fn destroy(&self) {
        if self.has_lost_descriptors() {
            return self.abandon();
        }
        let _ = self.with(|context| {
            context.end_session();
            (context.buffer, context.channel.kept) = (None, None);
            Ok(())
        });
        self.await_end();
    }

    /// Whether the program has closed descriptors that were not its own, as by `closefrom`.
    pub(super) fn has_lost_descriptors(&self) -> bool {
        Key::of_descriptor(self.socket.0) != Ok(self.socket.1)
    }

    /// Frees such a context.
    pub(super) fn abandon(&self) {
        self.unlist();
        let Some(mut context) = lock(&self.context).take() else { return };
        // With no descriptor of its own to close, the program has not given up the buffer.
        if matches!(self.key, Key::Task(_)) {
            context.buffer.iter_mut().for_each(Buffer::leave_view);
        }
        abandoned::free(context);
    }

    /// Frees the contexts that are over, so that a program that makes one after another holds no more for that.
    fn clear_away_all_for(new: Key) {
        let entries = all_entries();
        // SAFETY: it is only polled, which does nothing to a number that is closed or another file's.
        let socket = |entry: &Arc<Self>| unsafe { BorrowedFd::borrow_raw(entry.socket.0) };
        let mut polled =
            Vec::from_iter(entries.iter().map(|it| PollFd::from_borrowed_fd(socket(it), PollFlags::empty())));
        let _ = poll(&mut polled, Some(&Timespec::default()));
        for (entry, polled) in entries.iter().zip(polled) {
            entry.clear_away_for(new, !polled.revents().is_empty());
        }
    }

    /// One that is named by its task is over once the task has been reaped.
    fn clear_away_for(&self, new: Key, has_hung_up: bool) {
        match self.key {
            _ if (has_hung_up || self.key == new) && self.has_lost_descriptors() => self.abandon(),
            Key::Socket(..) if has_hung_up => self.await_end(),
            Key::Task(tid) => {
                let has_exited = || self.with(|context| Ok(context.session.is_none())) == Ok(true);
                let is_reused = self.key == new && has_exited() && task::state(tid) != State::Gone;
                if is_reused || signals::send(tid, 0) == Err(libc::ESRCH) {
                    self.destroy();
                }
            }
            Key::Socket(..) => {}
        }
    }

    fn await_end(&self) {
        drop(
            self.watch_ended
                .wait_timeout_while(lock(&self.is_watched), LONGEST_END, |is_watched| *is_watched),
        );
        self.unlist();
    }

    pub(super) fn end_watch(&self) {
        *lock(&self.is_watched) = false;
        self.watch_ended.notify_all();
    }

    /// Whether every thread of the program's own has exited.
    pub(super) fn only_watchers_are_left() -> bool {
        // No watcher starts meanwhile, and one that ends is still among the threads.
        let _changing = lock(&CHANGING);
        task::threads_after_the_first().is_some_and(|threads| {
            threads == all_entries().iter().filter(|entry| *lock(&entry.is_watched)).count()
        })
    }

    pub(super) fn with<T>(&self, work: impl FnOnce(&mut Context) -> Result<T>) -> Result<T> {
        lock(&self.context).as_mut().filter(|_| !self.has_lost_descriptors()).map_or(Err(Errno::BADF), work)
    }

    pub(super) fn remove(&self) {
        if self.has_lost_descriptors() {
            return self.abandon();
        }
        // Whoever loads next must find the counters free.
        let _ = self.with(|context| Ok(context.end_session().is_some()));
        self.unlist();
        let context = lock(&self.context).take();
        drop(context);
    }

    /// Runs in the handler of the private signal, on whichever thread got it.
    pub(super) fn on_signal(&self) {
        let [is_counted, is_listener] = self.threads.each_ref().map(|tid| tid.load(Relaxed) == this_thread());
        if (is_counted || is_listener)
            && let Some(mut context) = self.lock_soon()
            && let Some(context) = context.as_mut()
            && !self.has_lost_descriptors()
        {
            // The library's own work is not the thread's.
            let paused = if is_counted { context.pause() } else { Ok(()) };
            let _ = paused.and_then(|()| context.settle());
        }
    }

    pub(super) fn lock_soon(&self) -> Option<MutexGuard<'_, Option<Context>>> {
        let mut since = None;
        loop {
            match self.context.try_lock() {
                Err(TryLockError::WouldBlock)
                    if since.get_or_insert_with(Instant::now).elapsed() < LONGEST_WAIT =>
                {
                    std::thread::yield_now();
                }
                result => return result.ok(),
            }
        }
    }

    fn unlist(&self) {
        lock(&ENTRIES).retain(|entry| !std::ptr::eq(&**entry, self));
    }
}
