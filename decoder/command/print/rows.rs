//! The rows of a table as text, JSON and CSV.

use super::{csv::Csv, figures::Format, json, table::Table, terminal, time::Stamps};
use crate::Result;
use ringtape_decoder::{
    amount,
    source::{Run, Trace},
    stats::{Sites, unknown_name},
    stream::{Filter, Json, Merge, text_of},
};
use ringtape_format::{
    catalog::SiteKind,
    value::{MaybeCut, Value},
};
use std::io::{self, Write};

/// Rows are aligned this many at a time, so that memory does not grow with them.
const PAGE: usize = 10_000;

/// Where a row came from. A table's own columns are identifiers, so these cannot clash with them.
const ORIGIN: [&str; 3] = ["row.time", "row.pid", "row.thread"];

/// Prints the selected rows of the table `name`, each after its [`ORIGIN`] if `has_origin`.
pub fn print(
    trace: &Trace,
    filter: &Filter,
    name: &str,
    has_origin: bool,
    format: Format,
) -> Result<()> {
    let all = Sites::that(trace, |site| site.kind == SiteKind::Row);
    let named = |name: &str| all.clone().filter(|site| site.name == name).some();
    let unknown = || unknown_name("table", name, all.iter().map(|it| &it.name));
    let sites = named(name).or_else(|| named(name.trim())).ok_or_else(unknown)?;
    // The sites of a table may have different columns.
    let mut columns = if has_origin { ORIGIN.to_vec() } else { Vec::new() };
    for field in sites.iter().flat_map(|site| &site.fields) {
        if !columns.contains(&&*field.name) {
            columns.push(&field.name);
        }
    }
    let place = |name: &str| columns.iter().position(|&column| column == name);
    let places =
        sites.table::<Vec<_>>(|site| site.fields.iter().map(|it| place(&it.name)).collect());

    let mut rows = Rows::new(format, &columns, terminal::stdout())?;
    let mut stamps = if format == Format::Text { Stamps::local() } else { Stamps::rfc_3339() };
    let (mut merge, mut lost) = (Merge::new(trace, &sites.select(filter)), 0u64);
    while let Some(record) = merge.next() {
        lost = lost.saturating_add(record.lost().unwrap_or(0));
        let Some(places) = places.get(&record) else { continue };
        let origin = has_origin.then(|| (stamps.text(record.time), record.thread_label()));
        let mut cells = vec![Value::Missing; columns.len()];
        if let Some((time, thread)) = &origin {
            [cells[0], cells[2]] = [time, thread].map(|part| Value::Str(MaybeCut::whole(part)));
            cells[1] = Value::Unsigned(record.run.info.pid.into());
        }
        places.iter().zip(record.values()).for_each(|(&at, value)| cells[at] = value);
        rows.write(&cells, record.run)?;
    }
    rows.finish()?;
    if lost > 0 {
        let lost = amount::counted(lost, "event");
        terminal::remark(format_args!("rows may be missing: the trace has lost {lost}"));
    }
    Ok(())
}

enum Rows<'c, W: Write> {
    Text { out: W, columns: &'c [&'c str], page: Vec<Vec<String>>, has_text: Vec<bool> },
    Json { out: W, columns: &'c [&'c str] },
    Csv(Box<Csv<W>>),
}

impl<'c, W: Write> Rows<'c, W> {
    fn new(format: Format, columns: &'c [&'c str], out: W) -> io::Result<Self> {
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

    fn write(&mut self, cells: &[Value<'_>], run: &Run) -> io::Result<()> {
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

    /// Writes out the rows that are held back.
    fn finish(&mut self) -> io::Result<()> {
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
pub(crate) fn present<'v, 'p>(value: &'v Value<'p>) -> Option<&'v Value<'p>> {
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
