//! A breakdown as tables for people.

use std::fmt::Write;
use std::rc::Rc;

use pmuon::table::with_commas;
use pmuon_profile::aggregate::Namer;

use super::label::MISSING;
use super::{Breakdown, Column, Figure, Sheet, counted};
use crate::grid::Grid;
use crate::text::{FAINT, Palette, STRONG, printable};

/// Without headings, it is the rows alone.
pub fn write(breakdown: &mut Breakdown, palette: Palette, has_headings: bool) -> String {
    let mut out = String::new();
    for section in &breakdown.sections {
        if has_headings {
            let gap = if out.is_empty() { "" } else { "\n" };
            let _ = writeln!(
                out,
                "{gap}{}: {}",
                palette.paint(STRONG, printable(section.event.as_deref().unwrap_or("All events"))),
                section.headline
            );
        }
        for sheet in section.sheets.iter().filter(|sheet| !sheet.rows.is_empty()) {
            if has_headings && !sheet.title.is_empty() {
                let _ = write!(out, "\n{}", palette.paint(STRONG, &sheet.title));
            }
            out.extend((!out.is_empty()).then_some('\n'));
            write_sheet(&mut out, sheet, &mut breakdown.namer, has_headings.then_some(palette));
        }
    }
    out
}

fn write_sheet(out: &mut String, sheet: &Sheet, namer: &mut Namer, headings: Option<Palette>) {
    let shown = |columns: &[Column]| {
        Vec::from_iter((0..columns.len()).filter(|&index| !columns[index].heading.is_empty()))
    };
    let (figures, labels) = (shown(&sheet.figures), shown(&sheet.labels));
    let titles =
        |columns: &[Column], shown: &[usize]| Vec::from_iter(shown.iter().map(|&at| columns[at].heading));
    let mut grid = Grid::new(&titles(&sheet.figures, &figures), &titles(&sheet.labels, &labels));
    for alike in sheet.rows.chunk_by(|above, row| Rc::ptr_eq(&above.figures, &row.figures)) {
        let cells = Vec::from_iter(figures.iter().map(|&at| figure(alike[0].figures[at])));
        for row in alike {
            grid.extend(&cells);
            labels.iter().for_each(|&at| grid.push(&printable(&row.labels[at].text(namer))));
        }
    }
    grid.write(out, headings);
    if let (Some(palette), 1..) = (headings, sheet.left_out) {
        let more = counted(sheet.left_out as u64, "more row", "more rows");
        let _ =
            writeln!(out, "  {}", palette.paint(FAINT, format!("and {more}, which --percent-limit 0 shows")));
    }
}

fn figure(figure: Figure) -> String {
    match figure {
        Figure::Count(Some(count)) => with_commas(count, 0),
        Figure::Share(Some(share)) => format!("{:.2}%", 100.0 * share),
        Figure::Mean(Some(mean)) => with_commas(mean, 1),
        Figure::Count(None) | Figure::Share(None) | Figure::Mean(None) => MISSING.into(),
    }
}
