//! What procfs says about processes and threads.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use crate::{Error, Result};

/// CPU time in which a thread gets to the end of a `clone`.
const CLONE_TIME: Duration = Duration::from_micros(200);
/// A thread that gets no CPU time for this long is taken to be stuck elsewhere.
const LONGEST_CLONE: Duration = Duration::from_millis(200);

pub(crate) fn this_thread() -> u32 {
    rustix::thread::gettid().as_raw_nonzero().get() as u32
}

/// How many threads the processes have. It fails if one of them is not alive.
pub(crate) fn count_threads(pids: &[u32]) -> Result<usize> {
    let count =
        |pid| process_is_alive(pid)?.then(|| thread_count(pid)).flatten().ok_or(Error::NoSuchTask(pid));
    pids.iter().copied().map(count).sum()
}

/// The threads of those processes that still exist. A thread that exits meanwhile can hide another.
pub(crate) fn list_threads(pids: &[u32]) -> Result<BTreeSet<u32>> {
    let mut tids = BTreeSet::new();
    for pid in pids {
        match fs::read_dir(format!("/proc/{pid}/task")) {
            Ok(entries) => {
                tids.extend(entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<u32>().ok()))
            }
            Err(error)
                if error.kind() == ErrorKind::NotFound || error.raw_os_error() == Some(libc::ESRCH) => {}
            Err(error) => return Err(Error::while_trying_to("list the target's threads")(error)),
        }
    }
    Ok(tids)
}

pub(super) fn thread_count(pid: u32) -> Option<usize> {
    // The directory has a link for each thread, and two more.
    Some(fs::metadata(format!("/proc/{pid}/task")).ok()?.nlink().saturating_sub(2) as usize)
}

/// The letter for the thread's state, such as `R`. `None` if there is no such thread.
fn state(tid: u32) -> Result<Option<u8>> {
    let mut start = [0; 128];
    match File::open(format!("/proc/{tid}/task/{tid}/stat")).and_then(|mut file| file.read(&mut start)) {
        // The state follows the name, which is in brackets and can hold anything.
        Ok(length) => Ok(start
            .iter()
            .rposition(|&byte| byte == b')')
            .and_then(|end| start[..length].get(end + 2).copied())),
        Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM)) => {
            Err(Error::while_trying_to("see whether the target lives")(error))
        }
        Err(_) => Ok(None),
    }
}

fn cpu_time(tid: u32) -> Option<Duration> {
    let times = fs::read_to_string(format!("/proc/{tid}/task/{tid}/schedstat")).ok()?;
    times.split(' ').next()?.parse().ok().map(Duration::from_nanos)
}

pub(super) fn thread_is_alive(tid: u32) -> Result<bool> {
    Ok(state(tid)?.is_some_and(|state| !matches!(state, b'Z' | b'X')))
}

/// On a quiet machine, this spares a look at each thread.
fn only_the_caller_is_runnable() -> bool {
    fs::read_to_string("/proc/loadavg").is_ok_and(|load| load.contains(" 1/"))
}

/// Waits until any thread that one of `tids` is now starting can be listed. A new thread gets its
/// counters early in `clone`, and its parent can be kept from the CPU long before the end.
pub(super) fn await_clones(tids: impl IntoIterator<Item = u32>) {
    if only_the_caller_is_runnable() {
        return;
    }
    let (caller, began) = (this_thread(), Instant::now());
    let may_be_cloning = |tid| tid != caller && matches!(state(tid), Ok(Some(b'R' | b'D')) | Err(_));
    let mut active: Vec<_> =
        tids.into_iter().filter(|&tid| may_be_cloning(tid)).map(|tid| (tid, cpu_time(tid))).collect();
    while !active.is_empty() && began.elapsed() < LONGEST_CLONE {
        std::thread::sleep(CLONE_TIME);
        let has_moved_on =
            |tid, then: Option<Duration>| then.is_some_and(|then| cpu_time(tid) > Some(then + CLONE_TIME));
        active.retain(|&(tid, then)| may_be_cloning(tid) && !has_moved_on(tid, then));
    }
}

/// A process outlives its first thread for as long as it has others.
pub(super) fn process_is_alive(pid: u32) -> Result<bool> {
    Ok(thread_is_alive(pid)? || thread_count(pid).is_some_and(|threads| threads > 1))
}

/// Whether the thread has been on a CPU yet. `None` if it has exited.
pub(super) fn has_run(tid: u32) -> Option<bool> {
    match cpu_time(tid) {
        Some(time) => Some(!time.is_zero()),
        // Without scheduler statistics, a thread that has been switched out has certainly run.
        None => {
            let status = fs::read(format!("/proc/{tid}/task/{tid}/status")).ok()?;
            let mut lines = status.split(|&byte| byte == b'\n').filter_map(|line| str::from_utf8(line).ok());
            Some(lines.any(|line| line.contains("ctxt_switches:") && !line.ends_with("\t0")))
        }
    }
}
