//! Judges figures against their targets, and prints them as Markdown.

use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::rounds::{Figures, Skipped, Tool};

const WIDTHS: [usize; 13] = [44, 6, 7, 7, 7, 7, 11, 7, 7, 7, 8, 18, 6];

#[derive(Clone, Copy)]
pub enum Target {
    /// The best peer costs at least this many times as much.
    Lead(f64),
    PercentOverFloor(f64),
    AtMost(f64),
}

pub struct Line<'a> {
    pub name: &'a str,
    pub unit: &'a str,
    pub targets: &'a [Target],
}

pub struct Table {
    pub filters: Vec<String>,
    printed: bool,
    failed: bool,
}

impl Table {
    pub fn new(filters: Vec<String>) -> Self {
        Self { filters, printed: false, failed: false }
    }

    pub fn wants(&self, name: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter))
    }

    /// Prints lines whose figures come from the same runs, if a filter selects any of them.
    pub fn add<const M: usize>(
        &mut self,
        lines: [Line<'_>; M],
        measure: impl FnOnce() -> Result<Figures<M>>,
    ) {
        if !lines.iter().any(|line| self.wants(line.name)) {
            return;
        }
        let figures = measure().unwrap_or_else(|error| vec![(Tool::Pmuon, Err(error))]);
        let mut remarks = Vec::new();
        for (tool, outcome) in &figures {
            let Err(error) = outcome else { continue };
            self.failed |= !error.is::<Skipped>();
            let what = if error.is::<Skipped>() { "skipped" } else { "FAILED" };
            let why = format!("{error:#}");
            let remark = format!("{what}: {}", why.lines().next().unwrap_or_default());
            if *tool == Tool::Pmuon {
                remarks = vec![remark];
                break;
            }
            remarks.push(format!("{} {remark}", tool.name()));
        }
        for (index, line) in lines.iter().enumerate() {
            let figure = |tool| Some(figures.iter().find(|entry| entry.0 == tool)?.1.as_ref().ok()?[index]);
            line.print(figure, &remarks);
        }
        self.printed = true;
    }

    /// Prints the lines that a run in the lab made.
    pub fn relay(&mut self, lines: &str, succeeded: bool) {
        print!("{lines}");
        self.printed = true;
        self.failed |= !succeeded;
    }

    pub fn finish(self) -> Result<ExitCode> {
        ensure!(self.printed, "no row's name contains any of {:?}", self.filters);
        Ok(if self.failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

impl Line<'_> {
    fn print(&self, figure: impl Fn(Tool) -> Option<f64>, remarks: &[String]) {
        let own = figure(Tool::Pmuon);
        let best_peer = Tool::PEERS.into_iter().filter_map(&figure).reduce(f64::min);
        let lead = own.zip(best_peer).map(|(own, peer)| peer / own).filter(|lead| lead.is_finite());
        let over_floor = own.zip(figure(Tool::Floor)).map(|(own, floor)| (own / floor - 1.0) * 100.0);
        let over_floor = over_floor.filter(|over| over.is_finite());
        let judge = |target: &Target| match *target {
            Target::Lead(times) => (format!("{times}x"), lead.map(|lead| lead >= times)),
            Target::PercentOverFloor(most) => {
                (format!("floor +{most}%"), over_floor.map(|over| over <= most))
            }
            Target::AtMost(most) => (format!("at most {most}"), own.map(|own| own <= most)),
        };
        let (targets, met): (Vec<String>, Vec<Option<bool>>) = self.targets.iter().map(judge).unzip();
        let verdict = met.into_iter().collect::<Option<Vec<bool>>>().filter(|met| !met.is_empty());
        let verdict = verdict.map(|met| if met.contains(&false) { "short" } else { "met" }.to_owned());

        let mut cells = vec![self.name.to_owned(), self.unit.to_owned()];
        cells.extend(Tool::ALL.map(|tool| figure(tool).map(three_digits).unwrap_or_default()));
        cells.extend([
            lead.map(|lead| format!("{}x", three_digits(lead))).unwrap_or_default(),
            over_floor.map(|over| format!("{over:+.0}%")).unwrap_or_default(),
            targets.join(", "),
            verdict.iter().chain(remarks).cloned().collect::<Vec<_>>().join("; "),
        ]);
        print_cells(cells);
    }
}

pub fn print_heading() {
    let contenders = Tool::ALL.map(Tool::name);
    print_cells([&["Row", "Unit"][..], &contenders, &["Lead", "To floor", "Target", "Result"]].concat());
    print_cells(
        WIDTHS
            .iter()
            .enumerate()
            .map(|(column, width)| "-".repeat(width - 1) + if is_numeric(column) { ":" } else { "-" }),
    );
}

fn print_cells(cells: impl IntoIterator<Item = impl AsRef<str>>) {
    for (column, (cell, width)) in cells.into_iter().zip(WIDTHS).enumerate() {
        let cell = cell.as_ref();
        if is_numeric(column) { print!("| {cell:>width$} ") } else { print!("| {cell:<width$} ") }
    }
    println!("|");
}

fn is_numeric(column: usize) -> bool {
    (2..WIDTHS.len() - 2).contains(&column)
}

fn three_digits(value: f64) -> String {
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$}")
}
