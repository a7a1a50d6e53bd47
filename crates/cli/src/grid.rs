//! Columns of figures, followed by columns of labels.

use std::fmt::Write;

use crate::text::{FAINT, Palette};

/// A longer cell pushes the rest of its own row along, and no other.
pub const WIDEST_COLUMN: usize = 60;

/// The titles, and then each row. The cells share one string, since there may be millions.
pub struct Grid {
    text: String,
    /// Where each cell starts in `text`, and then where the last one ends.
    bounds: Vec<usize>,
    widths: Vec<usize>,
    /// The column of the next cell.
    column: usize,
    figures: usize,
}

impl Grid {
    /// It takes the titles of the columns.
    pub fn new(figures: &[&str], labels: &[&str]) -> Self {
        let widths = vec![0; figures.len() + labels.len()];
        let mut grid =
            Self { text: String::new(), bounds: vec![0], widths, column: 0, figures: figures.len() };
        grid.extend(figures.iter().chain(labels));
        grid
    }

    pub fn push(&mut self, cell: &str) {
        let width = &mut self.widths[self.column];
        if cell.len() > *width {
            *width = cell.chars().count().clamp(*width, WIDEST_COLUMN);
        }
        self.column = (self.column + 1) % self.widths.len();
        self.text.push_str(cell);
        self.bounds.push(self.text.len());
    }

    /// The titles are written only with a palette for them.
    pub fn write(&self, out: &mut String, headings: Option<Palette>) {
        let blanks = " ".repeat(WIDEST_COLUMN);
        if let Some(palette) = headings {
            let mut titles = String::new();
            self.write_row(&mut titles, 0, &blanks);
            let _ = writeln!(out, "{}", palette.paint(FAINT, titles));
        }
        for row in 1..(self.bounds.len() - 1) / self.widths.len() {
            self.write_row(out, row, &blanks);
            out.push('\n');
        }
    }

    fn write_row(&self, out: &mut String, row: usize, blanks: &str) {
        let bounds = self.bounds[row * self.widths.len()..].windows(2);
        for (column, (bounds, width)) in bounds.zip(&self.widths).enumerate() {
            let cell = &self.text[bounds[0]..bounds[1]];
            let letters = if cell.is_ascii() { cell.len() } else { cell.chars().count() };
            let padding = &blanks[..width.saturating_sub(letters)];
            out.extend(if column < self.figures {
                ["  ", padding, cell]
            } else {
                ["  ", cell, if column + 1 < self.widths.len() { padding } else { "" }]
            });
        }
    }
}

impl<S: AsRef<str>> Extend<S> for Grid {
    fn extend<I: IntoIterator<Item = S>>(&mut self, cells: I) {
        cells.into_iter().for_each(|cell| self.push(cell.as_ref()));
    }
}
