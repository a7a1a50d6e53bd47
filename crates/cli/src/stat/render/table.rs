//! The table for people.

use std::collections::HashSet;
use std::fmt::{self, Write};

use anstyle::Style;
use pmuon::table::{gather, with_commas};
use pmuon::{Cause, Status};

use crate::stat::metrics::MetricLine;
use crate::stat::report::{Amount, Line, Report, Spread};
use crate::text::{BAD, DOUBTFUL, FAINT, PLAIN, Palette, STRONG, printable};

struct Column {
    gap: usize,
    right_aligned: bool,
    style: Style,
}

const fn column(gap: usize, right_aligned: bool, style: Style) -> Column {
    Column { gap, right_aligned, style }
}

/// Time, place, count, unit, event, cgroup, rate, its caption, spread, and doubt.
const COLUMNS: [Column; 10] = [
    column(2, true, FAINT),
    column(2, false, PLAIN),
    column(2, true, STRONG),
    column(1, false, PLAIN),
    column(2, false, PLAIN),
    column(2, false, PLAIN),
    column(3, true, PLAIN),
    column(1, false, FAINT),
    column(2, false, PLAIN),
    column(2, false, DOUBTFUL),
];
const TIME: usize = 0;
const COUNT: usize = 2;
const EVENT: usize = 4;
const RATE: usize = 6;

pub struct Table {
    subject: String,
    palette: Palette,
    /// They only grow, so that one interval lines up with the next.
    widths: [usize; COLUMNS.len()],
    /// The remarks that earlier intervals have printed.
    said: HashSet<String>,
    is_first: bool,
    has_commas: bool,
}

impl Table {
    pub fn new(subject: String, palette: Palette, has_commas: bool) -> Self {
        Self {
            subject,
            palette,
            widths: [0; COLUMNS.len()],
            said: HashSet::new(),
            is_first: true,
            has_commas,
        }
    }

    pub fn render(&mut self, report: &Report<'_>, text: &mut String) -> fmt::Result {
        if std::mem::take(&mut self.is_first) {
            self.heading(report, text)?;
        }
        let calls = report.calls.iter().flat_map(|calls| calls.rows());
        let mut rows: Vec<_> = (calls.map(|(count, name)| (Status::Exact, call_cells(report, count, name))))
            .chain(report.main_lines().map(|line| (line.figure.status, cells(report, line))))
            .chain(report.metrics.iter().map(|line| (line.status, metric_cells(report, line))))
            .collect();
        for (_, cells) in &mut rows {
            cells[COUNT].retain(|c| c != ',' || self.has_commas);
            for (width, cell) in self.widths.iter_mut().zip(&*cells) {
                *width = cell.chars().count().max(*width);
            }
        }
        for (index, (status, cells)) in rows.iter().enumerate() {
            if index + report.metrics.len() == rows.len() && report.time.is_none() {
                writeln!(text)?;
            }
            self.row(*status, cells, text)?;
        }
        if report.time.is_none() {
            self.times(report, text)?;
        }
        self.remarks(report, text)
    }

    fn heading(&mut self, report: &Report<'_>, text: &mut String) -> fmt::Result {
        let manner = match &report.repeats {
            Some(repeats) if repeats.runs > 1 => {
                format!(", mean of {} runs ± standard error [least, most]", repeats.runs)
            }
            _ if report.time.is_some() => {
                (self.widths[TIME], self.widths[COUNT], self.widths[RATE]) = (8, 15, 7);
                ", in the interval up to each time in seconds".to_owned()
            }
            _ => String::new(),
        };
        let strong = |words: &str| self.palette.paint(STRONG, printable(words)).to_string();
        let function =
            report.calls.as_ref().map(|calls| format!("{} in ", strong(&format!("`{}`", calls.name))));
        writeln!(text, "\nCounts for {}{}{manner}:\n", function.unwrap_or_default(), strong(&self.subject))
    }

    fn row(&self, status: Status, cells: &[String], text: &mut String) -> fmt::Result {
        let used = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        for (index, (cell, column)) in cells[..used].iter().zip(&COLUMNS).enumerate() {
            let (width, gap) = (self.widths[index], column.gap);
            let cell = self
                .palette
                .paint(if index == COUNT && !status.has_value() { BAD } else { column.style }, cell);
            match column.right_aligned {
                _ if width == 0 => Ok(()),
                true => write!(text, "{:gap$}{cell:>width$}", ""),
                false if index + 1 == used => write!(text, "{:gap$}{cell}", ""),
                false => write!(text, "{:gap$}{cell:width$}", ""),
            }?;
        }
        writeln!(text)
    }

    fn times(&self, report: &Report<'_>, text: &mut String) -> fmt::Result {
        write!(
            text,
            "\n  {} s elapsed",
            self.palette.paint(STRONG, format_args!("{:.6}", report.elapsed.as_secs_f64()))
        )?;
        if let Some(spread) = report.repeats.as_ref().and_then(|repeats| repeats.elapsed) {
            write!(text, " {}", describe_spread(spread, |time| format!("{:.6}", time / 1e9)))?;
        }
        if let Some([user, system]) = report.cpu_times {
            write!(text, ", {:.6} s user, {:.6} s system", user.as_secs_f64(), system.as_secs_f64())?;
        }
        writeln!(text, "{}", if report.calls.is_some() { ", for the whole run with its stops" } else { "" })
    }

    /// Says each thing once, naming the events that it holds for.
    fn remarks(&mut self, report: &Report<'_>, text: &mut String) -> fmt::Result {
        let causes =
            gather(report.sums().filter_map(|line| Some((line.figure.cause.as_ref()?, line.row.name()))));
        let notes =
            gather(report.sums().filter_map(|line| Some((line.figure.note.as_deref()?, line.row.name()))));
        let metrics = gather(report.metrics.iter().filter_map(|line| {
            let lead = if line.value.is_some() { "" } else { "no value for " };
            Some(((lead, line.reason.as_deref()?), &line.metric.name[..]))
        }));
        let remarks = (causes.into_iter().map(|(cause, events)| explain(cause, &events)))
            .chain(notes.into_iter().map(|(note, events)| format!("{events}: {note}")))
            .chain(
                metrics
                    .into_iter()
                    .map(|((lead, reason), names)| format!("{lead}{names}: {}", printable(reason))),
            )
            .chain(report.notes.iter().cloned());
        let matched = report.calls.iter().flat_map(|calls| &calls.matched);
        let remarks = matched.map(|label| format!("counted in {}", printable(label))).chain(remarks);
        let fresh: Vec<String> = remarks.filter(|remark| !self.said.contains(remark)).collect();
        if !fresh.is_empty() {
            writeln!(text)?;
        }
        for remark in &fresh {
            writeln!(text, "{} {remark}", self.palette.paint(DOUBTFUL, "note:"))?;
        }
        if !fresh.is_empty() || report.time.is_none() {
            writeln!(text)?;
        }
        self.said.extend(fresh);
        Ok(())
    }
}

fn explain(cause: &Cause, events: &str) -> String {
    let fix = cause.fix().map(|fix| format!("\n  fix: {fix}"));
    format!("no count for {events}: {cause}{}", fix.unwrap_or_default())
}

fn cells(report: &Report<'_>, line: &Line<'_>) -> [String; COLUMNS.len()] {
    let (event, figure) = (line.row.event(), &line.figure);
    let number = |value: f64| match value {
        _ if event.is_clock() => with_commas(value / 1e6, 3),
        _ if event.scale != 1.0 => with_commas(value, 3),
        // A mean of 0.4 is not 0.
        _ => with_commas(value, if value < 1000.0 && value.fract() != 0.0 { 2 } else { 0 }),
    };
    let count = match figure.value {
        Some(Amount::Whole(whole)) if !event.is_clock() => with_commas(whole, 0),
        Some(value) => number(value.as_f64()),
        None => format!("<{}>", figure.status),
    };
    let [rate, caption] = line
        .rate
        .and_then(|rate| {
            let (value, decimals, multiple) = rate.for_display()?;
            let doubt = if rate.status == Status::Estimated { "~" } else { "" };
            let percent = if rate.kind.unit == "%" { "% " } else { "" };
            Some([format!("{doubt}{value:.decimals$}"), format!("{percent}{multiple}{}", rate.kind.caption)])
        })
        .unwrap_or_default();
    let [time, place, cgroup] = whereabouts(report, Some(line));
    let is_scaled_up = figure.status == Status::Estimated && figure.running_ns < figure.enabled_ns;
    [
        time,
        place,
        if figure.status == Status::Estimated { format!("~{count}") } else { count },
        if event.is_clock() { "ms" } else { line.unit() }.to_owned(),
        line.row.pmu().map_or_else(|| printable(&line.label()).into_owned(), |pmu| format!("  on {pmu}")),
        cgroup,
        rate,
        caption,
        figure.spread.map(|spread| describe_spread(spread, number)).unwrap_or_default(),
        if is_scaled_up {
            format!("counted {:.2}% of the time", figure.running_percent())
        } else {
            String::new()
        },
    ]
}

fn call_cells(report: &Report<'_>, count: Amount, name: &str) -> [String; COLUMNS.len()] {
    let (mut cells, count) = (<[String; COLUMNS.len()]>::default(), count.as_f64());
    [cells[TIME], _, _] = whereabouts(report, None);
    (cells[COUNT], cells[EVENT]) =
        (with_commas(count, if count.fract() == 0.0 { 0 } else { 2 }), name.to_owned());
    cells
}

fn metric_cells(report: &Report<'_>, line: &MetricLine<'_>) -> [String; COLUMNS.len()] {
    let [time, place, cgroup] = whereabouts(report, line.input.map(|index| &report.lines[index]));
    let value = match line.value {
        Some(value) => format!(
            "{}{}",
            if line.status == Status::Estimated { "~" } else { "" },
            with_commas(value, if value.abs() < 1000.0 { line.decimals(3) } else { 0 })
        ),
        None if line.status.has_value() => "<undefined>".to_owned(),
        None => format!("<{}>", line.status),
    };
    let (label, unit) = (printable(&line.label()).into_owned(), printable(&line.metric.unit).into_owned());
    [time, place, value, String::new(), label, cgroup, String::new(), unit, String::new(), String::new()]
}

/// The cells for the time, the place and the cgroup.
fn whereabouts(report: &Report<'_>, line: Option<&Line<'_>>) -> [String; 3] {
    let time = report.time.map(|time| format!("{}.{:03}", time.as_secs(), time.subsec_millis()));
    let cgroup = line.and_then(|line| line.cgroup).map(str::to_owned);
    [time, line.and_then(Line::place), cgroup].map(|cell| printable(&cell.unwrap_or_default()).into_owned())
}

fn describe_spread(spread: Spread, number: impl Fn(f64) -> String) -> String {
    format!("± {:.2}% [{}, {}]", spread.error_percent, number(spread.min), number(spread.max))
}
