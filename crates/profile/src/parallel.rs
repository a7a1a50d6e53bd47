//! Shares jobs among a few threads.

use std::sync::Mutex;
use std::thread;

const MOST_THREADS: usize = 8;

/// Jobs start in their order, and so do the results. Threads that cannot be had leave more to the caller's.
pub(crate) fn run_all<J: Send, R: Send>(jobs: Vec<J>, run: impl Fn(J) -> R + Sync) -> Vec<R> {
    if jobs.len() < 2 {
        return jobs.into_iter().map(run).collect();
    }
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS).min(jobs.len());
    let queue = Mutex::new(jobs.into_iter().enumerate());
    let work = || -> Vec<(usize, R)> {
        let next = || queue.lock().expect("nothing panics while it holds the lock").next();
        std::iter::from_fn(next).map(|(index, job)| (index, run(job))).collect()
    };
    let mut all = thread::scope(|scope| {
        let others = Vec::from_iter(
            (1..threads).filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok()),
        );
        let mut all = work();
        all.extend(others.into_iter().flat_map(|other| other.join().expect("jobs do not panic")));
        all
    });
    all.sort_unstable_by_key(|(index, _)| *index);
    all.into_iter().map(|(_, result)| result).collect()
}
