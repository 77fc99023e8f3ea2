//! Parquet, as the general table or as the typed table of one event or span.
//!
//! The general table has one row for each line of `cat`, each stage of a span, and each stretch that a
//! thread spent off its core. Its schema is the same for every trace, so that any folder of exports is
//! one table. Hence a record's values go in one map for each type, and not in columns of their own.
//!
//! Threads take turns to gather the [`Rows`] of a row group, and then encode their groups side by side.

mod column;
mod encodings;
mod group;
mod numbers;
mod pages;
mod rows;
mod schema;
mod strings;
mod table;

pub use table::TypedTable;

use super::stages::Stages;
use crate::{Error, Result};
use group::{FileLayout, GroupEncoder, RunFacts};
use pages::ColumnChunk;
use parquet::{
    basic::Repetition,
    errors::ParquetError,
    file::writer::SerializedFileWriter,
    schema::types::{SchemaDescriptor, Type},
};
use ringtape_decoder::{
    parallel,
    source::Trace,
    spans::{Parcel, Timeline},
    stream::{Entry, Filter, RawKind, RecordRef},
};
use ringtape_format::causes::OffCore;
use rows::{RowSubject, Rows};
use schema::{MAPS, Own};
use std::{
    io::{self, Write},
    sync::{Arc, Mutex, PoisonError},
};

/// The most threads. More would only wait for the thread that gathers rows.
const MAX_THREADS: usize = 12;
/// How many encoded groups may wait for an earlier group.
const MAX_WAITING: usize = 2;

pub fn write(trace: &Trace, filter: &Filter, out: &mut (impl Write + Send)) -> Result<()> {
    let parcels = Timeline::new(trace, &filter.clone().with_off_core().with_polls());
    let mut stages = Stages::new(trace, filter);
    let groups = in_groups(parcels, |record, rows| {
        if let Some(stage) = stages.follow(record) {
            let entry = &Entry { site: Some(stage.site), ..stage.entry };
            let length = stage.end.saturating_sub(entry.time);
            rows.add(&RecordRef { entry, payload: &[] }, RowSubject::Stage { length });
        } else if record.kind == RawKind::OffCore {
            OffCore::all_in(record.payload)
                .for_each(|it| rows.add(record, RowSubject::OffCore(it)));
        } else if !Stages::is_mark(record) {
            rows.add(record, RowSubject::Record);
        }
    });
    encode(trace, None, groups, out).map_err(explain)
}

/// Writes a typed table. Returns how many records are gone, of any site, which such a table has no rows
/// to tell of.
pub fn write_typed(
    trace: &Trace,
    table: &TypedTable<'_>,
    filter: &Filter,
    out: &mut (impl Write + Send),
) -> Result<u64> {
    let mut lost = 0u64;
    let parcels = Timeline::new(trace, &table.select(filter));
    let groups = in_groups(parcels, |record, rows| match record.site {
        Some(_) => rows.add(record, RowSubject::Record),
        None => lost = lost.saturating_add(record.lost().unwrap_or(0)),
    });
    encode(trace, Some(table), groups, out).map_err(explain)?;
    Ok(lost)
}

/// Has `add` make each record's rows, and yields them a row group at a time.
fn in_groups<'t>(
    mut parcels: impl Iterator<Item = Parcel<'t>>,
    mut add: impl FnMut(&RecordRef<'t, '_>, &mut Rows<'t>),
) -> impl Iterator<Item = Rows<'t>> {
    // A parcel may fill a group, and go on in the next. The parcel comes with how many records it has
    // given.
    let mut begun = None;
    std::iter::from_fn(move || {
        let mut rows = Rows::default();
        while let Some((parcel, given)) = begun.take().or_else(|| Some((parcels.next()?, 0))) {
            let fills = parcel.iter().skip(given).position(|record| {
                add(&record, &mut rows);
                rows.is_full()
            });
            if let Some(last) = fills {
                begun = Some((parcel, given + last + 1));
                break;
            }
        }
        (!rows.rows.is_empty()).then_some(rows)
    })
}

fn encode<'t>(
    trace: &Trace,
    typed: Option<&TypedTable<'_>>,
    groups: impl Iterator<Item = Rows<'t>> + Send,
    out: impl Write + Send,
) -> Result<(), ParquetError> {
    let (own, fields): (Vec<_>, Vec<_>) = match typed {
        Some(table) => {
            let leaf = |it: &(String, _)| schema::leaf(&it.0, it.1, Repetition::OPTIONAL);
            (table.own.clone(), table.columns.iter().map(leaf).collect())
        }
        None => {
            let own = Own::ALL.iter().copied().filter(|&it| it != Own::Site);
            (own.collect(), MAPS.map(schema::map).into())
        }
    };
    let columns = own.iter().map(|it| it.schema()).chain(fields).collect::<Result<_, _>>()?;
    let root = Arc::new(Type::group_type_builder("ringtape").with_fields(columns).build()?);
    let runs = trace.runs.iter().map(RunFacts::of).collect();
    let layout = FileLayout { schema: SchemaDescriptor::new(root.clone()), own, typed, runs };
    let file = Mutex::new(SerializedFileWriter::new(out, root, Arc::default())?);
    let append = |chunks: Result<Vec<ColumnChunk>, ParquetError>| {
        let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
        let mut group = file.next_row_group()?;
        chunks?.into_iter().try_for_each(|it| group.append_column(&it.bytes, it.description))?;
        group.close().map(drop)
    };
    parallel::run_in_order(
        groups,
        MAX_THREADS,
        MAX_WAITING,
        || GroupEncoder::new(&layout),
        |encoder, rows, chunks, _| *chunks = Some(encoder.encode(&rows)),
        |chunks| chunks.take().map_or(Ok(()), append),
    )?;
    file.into_inner().unwrap_or_else(PoisonError::into_inner).close().map(drop)
}

/// Digs out a failure to write, so that a full disk or a closed pipe reads as it does elsewhere.
fn explain(error: ParquetError) -> Error {
    match error {
        ParquetError::External(cause) => {
            cause.downcast::<io::Error>().map_or_else(Error::new, |cause| (*cause).into())
        }
        other => Error::new(format!("cannot write the output: {other}")),
    }
}
