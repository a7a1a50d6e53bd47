//! `pmuon_report`.

use std::ffi::{CString, c_char, c_int};
use std::ptr;
use std::sync::OnceLock;

use pmuon::Count;
use pmuon::region::{Column, Format, Report, Row};

use crate::abi::*;
use crate::caller::{self, c_string, handle};
use crate::error::{Failure, Result, caught};

pub struct pmuon_report {
    report: Report,
    /// Each one's name, unit and note.
    events: Vec<(CString, CString, Option<CString>)>,
    rows: Vec<RowInC>,
    /// In the order of their names.
    totals: Vec<RowInC>,
    /// The table, and JSON.
    texts: [OnceLock<CString>; 2],
}

struct RowInC {
    name: CString,
    tid: i32,
    row: Row,
    inclusive: Vec<pmuon_count>,
    exclusive: Vec<pmuon_count>,
}

impl pmuon_report {
    pub(crate) fn new(report: Report) -> Self {
        let event = |column: &Column| {
            let fix = column.fix.as_ref().map(|fix| format!("\n  fix: {fix}")).unwrap_or_default();
            let note = column.reason.as_ref().map(|reason| c_string(format!("{reason}{fix}")));
            (c_string(&column.name[..]), c_string(&column.unit[..]), note)
        };
        let of_threads =
            report.threads.iter().flat_map(|own| rows(&own.regions, own.tid.map_or(-1, |tid| tid as i32)));
        let mut totals = Vec::from_iter(rows(&report.totals, 0));
        totals.sort_unstable_by(|one, other| one.row.name().cmp(other.row.name()));
        Self {
            events: report.events.iter().map(event).collect(),
            rows: rows(&report.regions, 0).chain(of_threads).collect(),
            totals,
            texts: Default::default(),
            report,
        }
    }
}

fn rows(rows: &[Row], tid: i32) -> impl Iterator<Item = RowInC> {
    let counts = |counts: &[Count]| counts.iter().map(|&count| count.into()).collect();
    rows.iter().map(move |row| RowInC {
        name: c_string(row.name()),
        tid,
        row: row.clone(),
        inclusive: counts(&row.inclusive),
        exclusive: counts(&row.exclusive),
    })
}

impl RowInC {
    unsafe fn fill(&self, info: *mut pmuon_region_row) -> Result<c_int> {
        let content = |size| {
            Ok(pmuon_region_row {
                size,
                name: self.name.as_ptr(),
                depth: self.row.path.len() as u32 - 1,
                tid: self.tid,
                calls: self.row.calls,
                nested_calls: self.row.nested_calls,
                open: self.row.open,
                inclusive: self.inclusive.as_ptr(),
                exclusive: self.exclusive.as_ptr(),
            })
        };
        unsafe { caller::fill_versioned(info, "info", content) }.map(|()| PMUON_OK)
    }
}

pub(crate) fn format_of(format: u32) -> Result<Option<Format>> {
    match format {
        PMUON_FORMAT_DEFAULT => Ok(None),
        PMUON_FORMAT_TABLE => Ok(Some(Format::Table)),
        PMUON_FORMAT_JSON => Ok(Some(Format::Json)),
        _ => Err(Failure::argument(format!(
            "there is no format {format}\n  fix: use a `PMUON_FORMAT_` constant"
        ))),
    }
}

fn item<'a, T>(items: &'a [T], position: usize, what: &str) -> Result<&'a T> {
    let beyond = || {
        Failure::argument(format!(
            "there is no {what} at position {position}: the report has {}",
            items.len()
        ))
    };
    items.get(position).ok_or_else(beyond)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_report_events(report: *const pmuon_report) -> c_int {
    caught(|| Ok(unsafe { handle(report, "report") }?.events.len() as c_int))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_report_rows(report: *const pmuon_report) -> c_int {
    caught(|| Ok(unsafe { handle(report, "report") }?.rows.len() as c_int))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_report_event(
    report: *const pmuon_report,
    event: usize,
    info: *mut pmuon_region_event,
) -> c_int {
    caught(|| {
        let report = unsafe { handle(report, "report") }?;
        let (name, unit, note) = item(&report.events, event, "event")?;
        let Column { scale, overhead, .. } = report.report.events[event];
        let content = |size| {
            Ok(pmuon_region_event {
                size,
                name: name.as_ptr(),
                unit: unit.as_ptr(),
                scale,
                note: note.as_ref().map_or(ptr::null(), |note| note.as_ptr()),
                overhead_inside: overhead.map_or(-1.0, |overhead| overhead.inside),
                overhead_total: overhead.map_or(-1.0, |overhead| overhead.total),
            })
        };
        unsafe { caller::fill_versioned(info, "info", content) }.map(|()| PMUON_OK)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_report_row(
    report: *const pmuon_report,
    row: usize,
    info: *mut pmuon_region_row,
) -> c_int {
    caught(|| unsafe { item(&handle(report, "report")?.rows, row, "row")?.fill(info) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_report_total(
    report: *const pmuon_report,
    name: *const c_char,
    info: *mut pmuon_region_row,
) -> c_int {
    caught(|| unsafe {
        let (report, name) = (handle(report, "report")?, caller::string(name, "name")?);
        let position = report.totals.binary_search_by(|total| total.row.name().cmp(&name));
        let unknown = |_| Failure::argument(format!("no region called `{name}` was entered"));
        report.totals[position.map_err(unknown)?].fill(info)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_report_text(report: *const pmuon_report, format: u32) -> *const c_char {
    let mut text = ptr::null();
    caught(|| {
        let pmuon_report { report, texts: [table, json], .. } = unsafe { handle(report, "report") }?;
        text = match format_of(format)? {
            Some(Format::Json) => json.get_or_init(|| c_string(report.to_json())),
            _ => table.get_or_init(|| c_string(report.to_string())),
        }
        .as_ptr();
        Ok(PMUON_OK)
    });
    text
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmuon_report_close(report: *mut pmuon_report) {
    // SAFETY: it came from a box.
    drop((!report.is_null()).then(|| unsafe { Box::from_raw(report) }));
}
