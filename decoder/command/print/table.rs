//! Columns that line up on a terminal.

use super::width;
use ringtape_format::text;
use std::io::{self, Write};
use unicode_width::UnicodeWidthStr;

/// A column is padded to at most this width, so that one long cell does not push all rows apart.
const MAX_WIDTH: usize = 100;
/// An abridged cell keeps this many columns, however wide the others are.
const MIN_ABRIDGED: usize = 40;

/// Rows of text, escaped as they are added.
pub struct Table {
    /// The rows, with the headings first if the table `has_headings`.
    rows: Vec<Vec<String>>,
    has_headings: bool,
    on_right: Vec<bool>,
    indent: usize,
    /// How many columns a line may take before its last cell loses its middle.
    room: usize,
}

impl Table {
    /// A heading that starts with `>` aligns its column on the right. With only empty headings,
    /// their row is left out.
    pub fn new(headings: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let split = |heading: &str| match heading.strip_prefix('>') {
            Some(rest) => (text::escape(rest).into_owned(), true),
            None => (text::escape(heading).into_owned(), false),
        };
        let (headings, on_right): (Vec<String>, _) =
            headings.into_iter().map(|heading| split(heading.as_ref())).unzip();
        let rows = Vec::from_iter(headings.iter().any(|it| !it.is_empty()).then_some(headings));
        Self { has_headings: !rows.is_empty(), rows, on_right, indent: 0, room: usize::MAX }
    }

    /// Starts each line with this many spaces.
    pub fn indented(self, indent: usize) -> Self {
        Self { indent, ..self }
    }

    /// Abridges the last cell of each line that would take more than `room` columns.
    pub fn within(self, room: usize) -> Self {
        Self { room, ..self }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item: AsRef<str>>) {
        self.rows
            .push(cells.into_iter().map(|it| text::escape(it.as_ref()).into_owned()).collect());
    }

    pub fn headings(&self) -> Option<&Vec<String>> {
        self.rows.first().filter(|_| self.has_headings)
    }

    /// The rows below the headings. A row with a single cell runs across the columns.
    pub fn rows(&self) -> &[Vec<String>] {
        &self.rows[usize::from(self.has_headings)..]
    }

    /// For each column, whether it is aligned on the right.
    pub fn on_right(&self) -> &[bool] {
        &self.on_right
    }

    pub fn write(&self, out: &mut (impl Write + ?Sized)) -> io::Result<()> {
        let widest = |column: usize| {
            // A cell that is alone in its row may run across the columns.
            let rows = self.rows.iter().filter(|row| row.len() > 1 || self.on_right.len() == 1);
            let widths = rows.filter_map(|row| row.get(column)).map(|it| it.width());
            widths.max().unwrap_or(0).min(MAX_WIDTH)
        };
        let widths: Vec<usize> = (0..self.on_right.len()).map(widest).collect();
        for row in &self.rows {
            let mut line = " ".repeat(self.indent);
            let cells = row.iter().zip(&widths).zip(&self.on_right).enumerate();
            for (column, ((cell, width), &on_right)) in cells {
                if column + 1 == widths.len() && !on_right {
                    let room = self.room.saturating_sub(line.width()).max(MIN_ABRIDGED);
                    line += &width::abridged(cell, room);
                    break;
                }
                let padding = " ".repeat(width.saturating_sub(cell.width()));
                let on_right = on_right && (row.len() > 1 || widths.len() == 1);
                let (first, second) = if on_right { (&padding, cell) } else { (cell, &padding) };
                line.extend([first, second, "  "]);
            }
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}
