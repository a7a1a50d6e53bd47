//! Attaches to every thread of running processes exactly once.
//!
//! A thread that is born during the attach has inherited counters if its parent had them by then.
//! Opening more would count it twice, and leaving it might not count it at all. Usually none is
//! born, and one pass is enough. Otherwise [`Lineage`] finds out which it is.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use pmuon_events::Generic;
use rustix::io::Errno;

use super::lineage::{Heritage, Lineage, Tracker};
use super::tasks::{await_clones, count_threads, has_run, list_threads, thread_count};
use crate::count::site::{Place, Site};
use crate::open::attr::{self, Mode};
use crate::open::opener::Opener;
use crate::sys::clock::process_cpu_time;
use crate::sys::event::{EventFd, Subject};
use crate::{Error, Follow, Result};

/// For how long to try for a pass during which no thread is born.
const QUICK_TRIES: Duration = Duration::from_millis(5);
/// Processes that use no CPU time for this long are asleep, and not in the middle of a `clone`.
const ASLEEP: Duration = Duration::from_millis(10);
const GIVE_UP: Duration = Duration::from_secs(10);
/// How long a thread with half its counters gets to exit, before its ancestor is attached afresh.
const PATIENCE: Duration = Duration::from_millis(50);

pub(crate) fn attach(opener: &mut Opener<'_>, pids: &[u32]) -> Result<Vec<Site>> {
    let began = Instant::now();
    loop {
        let threaded = pids.iter().filter(|&&pid| thread_count(pid) > Some(1));
        let first_threads: Vec<_> = threaded.map(|&pid| FirstThread::of(pid)).collect::<Result<_>>()?;
        let sites = match single_pass(opener, pids)? {
            Some(sites) => sites,
            None if began.elapsed() > QUICK_TRIES => through_churn(opener, pids)?,
            None => continue,
        };
        if !first_threads.iter().any(FirstThread::is_replaced) {
            return if sites.is_empty() { Err(Error::NoSuchTask(pids[0])) } else { Ok(sites) };
        }
        if began.elapsed() > GIVE_UP {
            return Err(Error::ThreadChurn);
        }
    }
}

/// The thread that has a process's id. Any other that calls `exec` takes the id over, and so could be
/// attached to under both of its ids, or neither.
struct FirstThread {
    pid: u32,
    witness: Option<EventFd>,
}

impl FirstThread {
    fn of(pid: u32) -> Result<Self> {
        let witness = EventFd::open_if_allowed(&attr::clock(Mode::PLAIN), Subject::Task(pid));
        Ok(Self { pid, witness: witness.map_err(Error::while_trying_to("open a counter"))? })
    }

    /// A group takes members only on its own thread.
    fn is_replaced(&self) -> bool {
        let member = attr::helper(Generic::DUMMY, Mode::PLAIN);
        match EventFd::open(&member, Subject::Task(self.pid), self.witness.as_ref()) {
            Ok(_) => self.witness.is_none(),
            Err(errno) => self.witness.is_some() && matches!(errno, Errno::INVAL | Errno::NODEV),
        }
    }
}

/// `None` if a thread was born meanwhile.
fn single_pass(opener: &mut Opener<'_>, pids: &[u32]) -> Result<Option<Vec<Site>>> {
    let cpu_time = || pids.iter().copied().map(process_cpu_time).sum::<Option<Duration>>();
    let (began, used) = (Instant::now(), cpu_time());
    let before = list_threads(pids)?;
    let sites: Vec<Site> =
        before.iter().filter_map(|&tid| opener.open_thread(tid).transpose()).collect::<Result<_>>()?;
    // Whatever refused every event would refuse the marks too, and the events say why.
    let all_refused = !sites.is_empty() && sites.iter().all(|site| site.groups.is_empty());
    if opener.mode().follow == Follow::Nothing || all_refused {
        return Ok(Some(sites));
    }
    // Looking at each thread would take half as long again as attaching to it.
    let asleep = began.elapsed() > ASLEEP && used.is_some() && cpu_time() == used;
    if asleep && pids.iter().map(|&pid| thread_count(pid)).sum::<Option<usize>>() == Some(before.len()) {
        return Ok(Some(sites));
    }
    await_clones(before.iter().copied());
    let after = list_threads(pids)?;
    let complete = pids.iter().all(|&pid| thread_count(pid).is_none_or(|count| count <= after.len()));
    Ok((complete && after.is_subset(&before)).then_some(sites))
}

fn through_churn(opener: &mut Opener<'_>, pids: &[u32]) -> Result<Vec<Site>> {
    let cpus = opener.machine().online_cpus().map_err(Error::while_trying_to("list the online CPUs"))?;
    // Two marks on each CPU, and as much again for threads that come and go.
    let marks = 2 * cpus.iter().count();
    let wanted = 2 * (1 + count_threads(pids)?) * (opener.descriptors_per_site(Place::Thread(0)) + marks);
    Lineage::new(&cpus, opener.mode())
        .and_then(|lineage| {
            Churn { opener, lineage, attached: BTreeMap::new(), unsettled: Vec::new() }.attach(pids)
        })
        .map_err(|error| error.needing_descriptors(wanted))
}

struct Attachment {
    /// `None` for a thread that has exited but is still listed.
    site: Option<(Site, Tracker)>,
    first_blamed: Option<Instant>,
}

struct Churn<'a, 'o> {
    opener: &'a mut Opener<'o>,
    lineage: Lineage,
    attached: BTreeMap<u32, Attachment>,
    /// Attached threads that may still be in a `clone` from before.
    unsettled: Vec<u32>,
}

impl Churn<'_, '_> {
    fn attach(mut self, pids: &[u32]) -> Result<Vec<Site>> {
        let began = Instant::now();
        for tid in list_threads(pids)? {
            self.attach_thread(tid, false)?;
        }
        // One listing can miss a thread, so it takes several in a row.
        let mut clean_rounds = 0;
        while clean_rounds < 4 {
            if began.elapsed() > GIVE_UP {
                return Err(Error::ThreadChurn);
            }
            clean_rounds = if self.round(pids)? { clean_rounds + 1 } else { 0 };
            if clean_rounds == 1 {
                await_clones(self.unsettled.drain(..));
            }
        }
        Ok(self.attached.into_values().filter_map(|attachment| Some(attachment.site?.0)).collect())
    }

    /// Attaches to the threads that lack counters. True if there were none.
    fn round(&mut self, pids: &[u32]) -> Result<bool> {
        let listed = list_threads(pids)?;
        let strangers: Vec<u32> =
            listed.iter().copied().filter(|tid| !self.attached.contains_key(tid)).collect();
        if strangers.is_empty() {
            return Ok(true);
        }
        // Threads are marked only once they prove active, since marks take descriptors for each CPU.
        let mut afresh = self.attached_where(Tracker::may_have_unmarked_heirs);
        self.lineage.collect();
        let unseen = strangers.iter().filter(|&&tid| self.lineage.heritage(tid) != Heritage::Whole);
        let waiting: BTreeSet<u32> = unseen.copied().filter(|&tid| has_run(tid) == Some(false)).collect();
        self.lineage.collect();

        let (mut clean, mut bare) = (afresh.is_empty(), Vec::new());
        for tid in strangers {
            let heritage = self.lineage.heritage(tid);
            clean &= heritage == Heritage::Whole;
            match heritage {
                _ if waiting.contains(&tid) => {}
                Heritage::Whole => {}
                Heritage::Nothing => bare.push(tid),
                Heritage::Partial { ancestor } => {
                    let blamed = self
                        .attached
                        .get_mut(&ancestor)
                        .map(|attachment| *attachment.first_blamed.get_or_insert_with(Instant::now));
                    if blamed.is_some_and(|since| since.elapsed() > PATIENCE) {
                        afresh.insert(ancestor);
                    }
                }
            }
        }
        if !bare.is_empty() && self.lineage.take_loss() {
            afresh.extend(self.attached_where(Tracker::is_marked));
        }
        // Closing a thread's events takes the copies from its heirs too, which leaves them bare.
        for tid in &afresh {
            self.attached.remove(tid);
            self.lineage.forget(*tid);
        }
        // The newest thread is the likeliest to start another and exit.
        for tid in bare.into_iter().rev().chain(afresh) {
            self.attach_thread(tid, true)?;
        }
        if !waiting.is_empty() {
            std::thread::yield_now();
        }
        Ok(clean)
    }

    fn attached_where(&self, test: impl Fn(&Tracker) -> bool) -> BTreeSet<u32> {
        let passes =
            |attachment: &Attachment| attachment.site.as_ref().is_some_and(|(_, tracker)| test(tracker));
        self.attached.iter().filter(|(_, attachment)| passes(attachment)).map(|(&tid, _)| tid).collect()
    }

    fn attach_thread(&mut self, tid: u32, marked: bool) -> Result<()> {
        let opener = &mut *self.opener;
        let site = self.lineage.track(tid, marked, || opener.open_thread(tid))?;
        self.unsettled.push(tid);
        self.attached.insert(tid, Attachment { site, first_blamed: None });
        Ok(())
    }
}
