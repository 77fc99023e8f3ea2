//! From batches to records: a `ThreadCursor` reads one thread, and a [`Merge`] puts all in time order.
//! The beginning and the end of a span are a record each here.

mod cursor;
mod field;
mod grep;
mod loader;
mod loss;
mod merge;
mod record;
mod selection;
mod tail;

pub use {
    cursor::Tail,
    field::{FieldReader, named_values, text_of},
    grep::Grep,
    loss::{Counts, LossCounts},
    merge::{Bookmark, Merge},
    record::{Entry, Kind, OwnedRecord, Record, SpanId, is_span},
    selection::Selection,
};
