//! The rows of a table as text, JSON and CSV.

use super::{
    csv::Csv,
    figures::Format,
    json::{self, Json},
    table::Table,
};
use crate::{source::Run, stream::text_of};
use ringtape_format::value::Value;
use std::io::{self, Write};

/// Rows are aligned this many at a time, so that memory does not grow with them.
const PAGE: usize = 10_000;

pub enum Rows<'c, W: Write> {
    Text { out: W, columns: &'c [&'c str], page: Vec<Vec<String>>, has_text: Vec<bool> },
    Json { out: W, columns: &'c [&'c str] },
    Csv(Box<Csv<W>>),
}

impl<'c, W: Write> Rows<'c, W> {
    pub fn new(format: Format, columns: &'c [&'c str], out: W) -> io::Result<Self> {
        Ok(match format {
            Format::Text => {
                Self::Text { out, columns, page: Vec::new(), has_text: vec![false; columns.len()] }
            }
            Format::Json => Self::Json { out, columns },
            Format::Csv => {
                let mut csv = Csv::new(out);
                csv.row(columns)?;
                Self::Csv(Box::new(csv))
            }
        })
    }

    pub fn write(&mut self, cells: &[Value<'_>], run: &Run) -> io::Result<()> {
        match self {
            Self::Text { page, .. } if page.len() == PAGE => {
                self.finish()?;
                self.write(cells, run)
            }
            Self::Text { page, has_text, .. } => {
                let row = Vec::from_iter(
                    cells.iter().map(|it| present(it).map(text_of).unwrap_or_default()),
                );
                let is_text =
                    |cell: &String| cell.starts_with(|c: char| !c.is_ascii_digit() && c != '-');
                has_text.iter_mut().zip(&row).for_each(|(has, cell)| *has |= is_text(cell));
                page.push(row);
                Ok(())
            }
            Self::Json { out, columns } => {
                let mut line = vec![b'{'];
                for (at, (name, cell)) in columns.iter().zip(cells).enumerate() {
                    line.extend((at > 0).then_some(b','));
                    json::append(&mut line, name);
                    line.push(b':');
                    json::append(&mut line, &Json(cell, run));
                }
                line.extend(b"}\n");
                out.write_all(&line)
            }
            Self::Csv(csv) => {
                csv.row(cells.iter().map(|it| present(it).map(as_data).unwrap_or_default()))
            }
        }
    }

    /// Writes out what it holds.
    pub fn finish(&mut self) -> io::Result<()> {
        match self {
            Self::Text { out, columns, page, has_text } => {
                let heading = |(name, &has_text): (&&str, &bool)| {
                    format!("{}{name}", if has_text { "" } else { ">" })
                };
                let mut table = Table::new(columns.iter().zip(&*has_text).map(heading));
                page.drain(..).for_each(|row| table.row(row));
                table.write(out)?;
                out.flush()
            }
            Self::Json { out, .. } => out.flush(),
            Self::Csv(csv) => csv.flush(),
        }
    }
}

/// What a cell holds: `Some(x)` is `x`, and `None` is nothing.
fn present<'v, 'p>(value: &'v Value<'p>) -> Option<&'v Value<'p>> {
    match value {
        Value::Missing => None,
        Value::Enum(shape, parts) => match (&*shape.name, &parts[..]) {
            ("None", []) => None,
            ("Some", [inner]) => present(inner),
            _ => Some(value),
        },
        _ => Some(value),
    }
}

/// Numbers without prefixes or units, as JSON has them, so that they can be summed.
fn as_data(value: &Value<'_>) -> String {
    match value {
        Value::Duration(time) => time.as_nanos().to_string(),
        Value::Bytes(size) => size.to_string(),
        Value::Si(number) => number.to_string(),
        _ => text_of(value),
    }
}
