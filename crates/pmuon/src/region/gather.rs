//! Builds the report of a session.

use super::marks::{MOST_NAMES_OPEN, MOST_OPEN, MOST_PLACES};
use super::report::{Report, Row, Thread};
use super::session::{Ledger, Remark, Session};
use super::setup::Setup;
use super::table::explained;
use super::tree::Tree;
use crate::Error;
use crate::group::laps::Failure;
use crate::rank::Rank;
use crate::table::{counted, quoted, with_commas};

/// `caller` is the calling thread's tracker, whose accounts are up to date.
pub(super) fn gather(session: &Session, caller: Option<u64>) -> Report {
    let setup = &*session.setup;
    let (mut all, mut threads, mut remarks) = (Tree::default(), Vec::new(), session.remarks.clone());
    // Of threads whose accounts are up to date, and of the rest.
    let mut open = [Vec::new(), Vec::new()];
    let mut add = |tid, name, running, is_current: bool, tree: &Tree| {
        let regions = tree.rows(setup);
        open[usize::from(!is_current)]
            .extend(regions.iter().filter(|row| row.open > 0).map(|row: &Row| row.name().to_owned()));
        all.add(tree);
        threads.push(Thread { tid, name, running, regions });
    };
    for (&id, ledger) in &session.ledgers {
        let is_current = ledger.has_ended || caller == Some(id);
        add(
            Some(ledger.tid),
            ledger.name.clone(),
            !ledger.has_ended,
            is_current,
            &Tree::of(ledger, setup, is_current),
        );
        failures(ledger, setup).into_iter().for_each(|remark| *remarks.entry(remark).or_default() += 1);
    }
    if let (others @ 1.., tree) = &session.others {
        add(None, counted(*others, "other thread", "other threads"), false, true, tree);
    }
    let mut notes = Vec::from_iter(remarks.iter().map(|(remark, &times)| note(remark, times)));
    let until = [
        "counted until this report or the end of the thread",
        "on a thread that runs on, and counted only up to its latest mark",
    ];
    for (mut names, until) in open.into_iter().zip(until).filter(|(names, _)| !names.is_empty()) {
        names.sort_unstable();
        notes.push(format!("{}: still open, {until}", quoted(names.iter().map(String::as_str))));
    }
    let mut events = setup.columns.clone();
    for (column, overhead) in events.iter_mut().zip(session.overhead.iter().flatten()) {
        column.overhead = *overhead;
    }
    Report {
        pid: session.pid,
        rank: Rank::current(),
        elapsed: session.started.elapsed(),
        events,
        regions: all.rows(setup),
        totals: all.by_name().rows(setup),
        threads,
        notes,
    }
}

pub(super) fn failures(ledger: &Ledger, setup: &Setup) -> Vec<Remark> {
    let remark = |(group, failure): (usize, &Failure)| {
        let error = match failure.get()? {
            Error::CannotCount(refusals) => explained(&refusals[0].cause, refusals[0].cause.fix()),
            Error::System { source, .. } if source.raw_os_error() == Some(libc::EBADF) => explained(
                "the program closed their file descriptors",
                Some("close unknown descriptors before the first region"),
            ),
            error => error.to_string().replace("\n  ", "; "),
        };
        let members = setup
            .columns
            .iter()
            .zip(&setup.slots)
            .filter(|(_, slot)| slot.is_ok_and(|slot| slot.group == group));
        Some(Remark::Failure(format!("{}: {error}", quoted(members.map(|(column, _)| &column.name[..])))))
    };
    ledger.failures.iter().enumerate().filter_map(remark).collect()
}

fn note(remark: &Remark, times: u64) -> String {
    let often = counted(times, "time", "times");
    match remark {
        Remark::StartedEarlier => {
            "the program's settings were not used: it started regions after the first one".to_owned()
        }
        Remark::Failure(why) => format!("{} could not count {why}", counted(times, "thread", "threads")),
        Remark::PastLimit => format!(
            "regions were counted as part of the one around them ({often}): a thread can have {} paths, and have \
             {} regions with {MOST_NAMES_OPEN} names open at once; look for a missing end, or for names that vary",
            with_commas(MOST_PLACES, 0),
            with_commas(MOST_OPEN, 0),
        ),
        Remark::Mismatch(mismatch) => format!("{mismatch} ({often})"),
        Remark::OtherMismatches => format!("other ends did not match either ({often})"),
    }
}
