//! CSV that a spreadsheet takes as data, never as formulas.

use ringtape_format::text;
use serde::Serialize;
use serde_json::Value;
use std::{
    borrow::Cow,
    io::{self, Write},
};

pub struct Csv<W: Write>(csv::Writer<W>);

impl<W: Write> Csv<W> {
    pub fn new(out: W) -> Self {
        Self(csv::WriterBuilder::new().flexible(true).from_writer(out))
    }

    /// Writes one row. Numbers stay as they are; other cells are made harmless.
    pub fn row(&mut self, cells: impl IntoIterator<Item: AsRef<str>>) -> io::Result<()> {
        let mut cells = cells.into_iter();
        let written = cells.try_for_each(|cell| self.0.write_field(&*harmless(cell.as_ref())));
        written.and_then(|()| self.0.write_record(None::<&[u8]>)).map_err(|error| {
            match error.into_kind() {
                csv::ErrorKind::Io(error) => error,
                other => io::Error::other(format!("{other:?}")),
            }
        })
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// CSV whose rows are members of JSON objects, so that the two formats cannot disagree.
pub struct Sheet<'c, W: Write> {
    csv: Csv<W>,
    columns: &'c [&'c str],
}

impl<'c, W: Write> Sheet<'c, W> {
    /// Writes the header.
    pub fn new(out: W, columns: &'c [&'c str]) -> io::Result<Self> {
        let mut csv = Csv::new(out);
        csv.row(columns)?;
        Ok(Self { csv, columns })
    }

    /// Writes a whole sheet.
    pub fn write(
        out: W,
        columns: &'c [&'c str],
        rows: impl IntoIterator<Item: Serialize>,
    ) -> io::Result<()> {
        let mut sheet = Self::new(out, columns)?;
        rows.into_iter().try_for_each(|row| sheet.row(&row))?;
        sheet.flush()
    }

    pub fn row(&mut self, row: &impl Serialize) -> io::Result<()> {
        let row = serde_json::to_value(row)?;
        self.csv.row(self.columns.iter().map(|&column| match &row[column] {
            Value::Null => String::new(),
            Value::Object(members) if members.is_empty() => String::new(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        }))
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.csv.flush()
    }
}

/// Escapes control characters other than newlines, and puts `'` before what would be a formula.
fn harmless(cell: &str) -> Cow<'_, str> {
    let escaped = match cell.contains('\n') {
        true => cell.split('\n').map(text::escape).collect::<Vec<_>>().join("\n").into(),
        false => text::escape(cell),
    };
    let is_formula = escaped.trim_start().starts_with(['=', '+', '-', '@'])
        && !escaped.parse::<f64>().is_ok_and(f64::is_finite);
    if is_formula { format!("'{escaped}").into() } else { escaped }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_are_defused_and_numbers_are_not() {
        let cells = ["=1+1", " @x", "-2+3", "-2.5", "+7", "\t=1", "a\n\u{1b}b", "中"];
        let expected = ["'=1+1", "' @x", "'-2+3", "-2.5", "+7", "\\t=1", "a\n\\u{1b}b", "中"];
        assert_eq!(cells.map(harmless), expected);
    }
}
