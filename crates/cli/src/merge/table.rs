//! Summaries as tables for people.

use std::fmt::Write;

use pmuon::Status;
use pmuon::table::with_commas;

use super::roll::Roll;
use super::summary::Summary;
use crate::grid::Grid;
use crate::stat::Amount;
use crate::text::{Palette, STRONG, printable};

pub struct Table<'a> {
    pub heading: Option<String>,
    /// The titles of the labels.
    pub labels: Vec<&'static str>,
    pub lines: Vec<Line<'a>>,
}

pub struct Line<'a> {
    pub summary: &'a Summary,
    pub lead: Lead,
    /// Whether the values are nanoseconds, which are shown as milliseconds.
    pub is_time: bool,
    pub labels: Vec<String>,
}

/// What comes before the least value. A table's lines have one kind.
#[derive(Clone, Copy)]
pub enum Lead {
    Sum,
    ShareAndSum(Option<f64>),
    /// A ratio for the whole job.
    Overall(Option<f64>),
}

/// A name with the unit that a table shows.
pub fn with_unit(name: &str, unit: &str) -> String {
    match unit {
        "" => name.into(),
        "ns" => format!("{name} (ms)"),
        _ => format!("{name} ({unit})"),
    }
}

impl Table<'_> {
    pub fn write(&self, roll: &Roll, palette: Palette, out: &mut String) {
        let Some(first) = self.lines.first() else { return };
        out.push('\n');
        if let Some(heading) = &self.heading {
            let _ = writeln!(out, "{}", palette.paint(STRONG, printable(heading)));
        }
        let lead: &[&str] = match first.lead {
            Lead::Sum => &["Sum"],
            Lead::ShareAndSum(_) => &["Share", "Sum"],
            Lead::Overall(_) => &["Overall"],
        };
        let figures = [lead, &["Min", "rank", "Mean", "Max", "rank", "Imbalance"]].concat();
        let mut cells = Grid::new(&figures, &self.labels);
        for line in &self.lines {
            line.figures(&mut cells);
            cells.extend(line.labels.iter().map(|label| printable(label)));
            for own in &line.summary.per_rank {
                let mut row = vec![String::new(); figures.len() + self.labels.len() - 1];
                row[lead.len() - 1] = match own.value {
                    Some(value) => line.number(value, own.status == Status::Estimated.name()),
                    None => format!("<{}>", own.status),
                };
                let host =
                    roll.members[&own.rank].host.as_ref().map(|host| format!(" on {}", printable(host)));
                cells.extend(row.into_iter().chain([format!(
                    "  rank {}{}",
                    own.rank,
                    host.unwrap_or_default()
                )]));
            }
        }
        cells.write(out, Some(palette));
    }
}

impl Line<'_> {
    fn figures(&self, cells: &mut Grid) {
        let summary = self.summary;
        let number = |value: Option<Amount>| value.map(|value| self.number(value, summary.is_estimate));
        let rank = |rank: Option<u32>| rank.map(|rank| rank.to_string());
        let sum = || number(summary.sum).or_else(|| Some(format!("≥{}", number(summary.partial_sum)?)));
        let lead = match self.lead {
            Lead::Sum => sum(),
            Lead::ShareAndSum(share) => {
                cells.push(&share.map(|share| format!("{:.2}%", 100.0 * share)).unwrap_or_default());
                sum()
            }
            Lead::Overall(overall) => number(overall.map(Amount::Real)),
        };
        let gap = match summary.status {
            _ if summary.ranks > 0 => None,
            "exact" | "estimated" => Some("<undefined>".into()),
            status => Some(format!("<{status}>")),
        };
        let row = [
            lead.or(gap),
            number(summary.min),
            rank(summary.min_rank),
            number(summary.mean.map(Amount::Real)),
            number(summary.max),
            rank(summary.max_rank),
            summary.imbalance_percent.map(|percent| format!("{}%", with_commas(percent, 1))),
        ];
        cells.extend(row.map(|cell| cell.unwrap_or("-".into())));
    }

    fn number(&self, amount: Amount, is_estimate: bool) -> String {
        let text = match amount {
            _ if self.is_time => with_commas(amount.as_f64() / 1e6, 3),
            Amount::Whole(whole) => with_commas(whole, 0),
            Amount::Real(real) if real.abs() >= 1000.0 => with_commas(real, 0),
            Amount::Real(real) if matches!(self.lead, Lead::Overall(_)) => with_commas(real, 3),
            // A mean of 0.4 is not 0.
            Amount::Real(real) => with_commas(real, if real.fract() == 0.0 { 0 } else { 2 }),
        };
        if is_estimate { format!("~{text}") } else { text }
    }
}
