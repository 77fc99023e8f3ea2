//! Turning the rows of a row group into its column chunks, on any thread.

use super::{
    column::Column,
    pages::ColumnChunk,
    rows::{Detail, Row, RowOrigin, Rows},
    schema::Own,
    table::TypedTable,
};
use crate::export::fields::{Flattener, Scalar};
use parquet::{errors::Result, schema::types::SchemaDescriptor};
use ringtape_decoder::{source::Run, stream::RecordRef};
use ringtape_format::run::fact;
use std::borrow::Cow;

/// The texts that all rows of a run share.
pub struct RunFacts {
    host: String,
    program: String,
    build_id: String,
    /// The run's tags, as JSON.
    tags: String,
}

impl RunFacts {
    pub fn of(run: &Run) -> Self {
        let tags = Some(run.info.tags()).filter(|tags| !tags.is_empty());
        Self {
            host: run.info.fact(fact::HOST),
            program: run.info.fact(fact::PROGRAM),
            build_id: run.build_id().unwrap_or_default(),
            tags: tags.map(|tags| serde_json::json!(tags).to_string()).unwrap_or_default(),
        }
    }
}

/// What all row groups of a file share.
pub struct FileLayout<'a> {
    pub schema: SchemaDescriptor,
    /// The first columns. The other columns are those of `typed`, or without a typed table the maps.
    pub own: Vec<Own>,
    pub typed: Option<&'a TypedTable<'a>>,
    /// The facts of each run, by its index.
    pub runs: Vec<RunFacts>,
}

/// Holds one thread's buffers from one row group to the next.
pub struct GroupEncoder<'a> {
    layout: &'a FileLayout<'a>,
    columns: Vec<Column>,
    flattener: Flattener,
    text: Vec<u8>,
}

/// Our own integers are `i64`s.
fn clamped(number: u64) -> u64 {
    number.min(i64::MAX as u64)
}

impl<'a> GroupEncoder<'a> {
    pub fn new(layout: &'a FileLayout<'a>) -> Self {
        let columns = layout.schema.columns().iter().cloned().map(Column::new).collect();
        Self { layout, columns, flattener: Flattener::default(), text: Vec::new() }
    }

    pub fn encode(&mut self, rows: &Rows<'_>) -> Result<Vec<ColumnChunk>> {
        self.add_details(rows);
        self.add_fields(rows);
        let mut chunks = Vec::new();
        for index in 0..self.columns.len() {
            if let Some(&own) = self.layout.own.get(index) {
                self.fill(index, own, rows);
            }
            chunks.push(self.columns[index].take_chunk(rows.rows.len())?);
        }
        Ok(chunks)
    }

    fn add_details(&mut self, rows: &Rows<'_>) {
        let place = |own| self.layout.own.iter().position(|it| it == own);
        let places = Vec::from_iter(Own::ALL.iter().map(place));
        for &(row, own, detail) in &rows.details {
            let Some(place) = places[own as usize] else { continue };
            let (column, row) = (&mut self.columns[place], row as usize);
            match detail {
                Detail::Number(number) => column.put(row, Scalar::Int(clamped(number).into())),
                Detail::Word(word) => column.put(row, Scalar::Text(word)),
                Detail::Id(id) => {
                    self.text.clear();
                    id.write(&mut self.text);
                    column.texts().put(row, &self.text);
                }
            }
        }
    }

    fn add_fields(&mut self, rows: &Rows<'_>) {
        let columns = &mut self.columns[self.layout.own.len()..];
        rows.each(|row, origin, payload| {
            let record = &RecordRef { entry: &origin.entry, payload };
            match self.layout.typed {
                _ if origin.is_stage => {}
                Some(table) => table.each(record, |column, value| {
                    columns[column].put(row, Scalar::of(value, record.run, &mut self.text));
                }),
                None => self.flattener.each(record, |name, value| {
                    // The order is that of `MAPS`, which have two leaves each.
                    let keys = match value {
                        Scalar::Int(_) => 0,
                        Scalar::Float(_) => 2,
                        Scalar::Bool(_) => 4,
                        Scalar::Text(_) => 6,
                    };
                    columns[keys].texts().put_name(row, name);
                    columns[keys + 1].put(row, value);
                }),
            }
        });
    }

    /// Fills one of our own columns, unless it is one of the details.
    fn fill(&mut self, index: usize, own: Own, rows: &Rows<'_>) {
        let column = &mut self.columns[index];
        let all = rows.rows.iter();
        match own {
            Own::Time => column.numbers().extend(all.map(|row| row.time / 1000)),
            Own::TimeNs => column.numbers().extend(all.map(|row| clamped(row.time))),
            Own::Number | Own::Depth => {
                let number = |row: &Row| match own {
                    Own::Number => clamped(row.number),
                    _ => row.depth.into(),
                };
                for (origin, count) in rows.stretches() {
                    let done = column.numbers().pages.rows;
                    let stretch = rows.rows[done..done + count].iter().map(number);
                    match rows.origins[origin].entry.site {
                        Some(_) => column.numbers().extend(stretch),
                        None => column.numbers().pages.add_rows(count, false),
                    }
                }
            }
            Own::Message => rows.each(|at, origin, payload| {
                self.text.clear();
                if !origin.is_stage {
                    RecordRef { entry: &origin.entry, payload }.write_message(&mut self.text);
                }
                column.texts().put(at, &self.text);
            }),
            Own::Pid | Own::Tid | Own::Line => {
                let number = |it| number_of(own, it).map(|it| Scalar::Int(it.into()));
                column.fill(&Vec::from_iter(rows.origins.iter().map(number)), rows.stretches());
            }
            _ => {
                let text = |it| text_of(own, it, &self.layout.runs);
                let Some(texts): Option<Vec<_>> = rows.origins.iter().map(text).collect() else {
                    return;
                };
                let is_required = own == Own::RunId;
                let values =
                    texts.iter().map(|it| (is_required || !it.is_empty()).then_some(&**it));
                column
                    .fill(&Vec::from_iter(values.map(|it| it.map(Scalar::Text))), rows.stretches());
            }
        }
    }
}

fn number_of(own: Own, RowOrigin { entry, .. }: &RowOrigin<'_>) -> Option<u32> {
    match own {
        Own::Pid => Some(entry.run.info.pid),
        Own::Tid => (entry.thread.serial != 0).then_some(entry.thread.tid),
        _ => entry.site.map(|site| site.line),
    }
}

/// The text that an origin's rows have in a column; empty for a null. `None` if the column is not one
/// that an origin's rows share.
fn text_of<'a>(own: Own, origin: &'a RowOrigin<'_>, runs: &'a [RunFacts]) -> Option<Cow<'a, str>> {
    let (entry, site) = (&origin.entry, origin.entry.site);
    let run = &runs[entry.run.index];
    let text = match own {
        Own::Host => &run.host,
        Own::Program => &run.program,
        Own::RunId => &entry.run.id,
        Own::BuildId => &run.build_id,
        Own::Tags => &run.tags,
        Own::Thread => entry.thread_name,
        Own::Kind if origin.is_stage => "stage",
        Own::Kind => entry.kind_name(),
        Own::Level => site.map_or("", |it| it.level.as_str()),
        Own::Target => site.map_or("", |it| &it.target),
        Own::File => site.map_or("", |it| &it.file),
        Own::Function => site.map_or("", |it| &it.function),
        Own::Name => site.map_or("", |it| &it.name),
        Own::Format => site.map_or("", |it| &it.format),
        Own::Site => return site.map(|it| format!("{}:{}", it.file, it.line).into()),
        _ => return None,
    };
    Some(text.into())
}
