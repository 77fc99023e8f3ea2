//! From batches to records: a `ThreadCursor` reads one thread, and a [`Merge`] puts all in time order.
//! The beginning and the end of a span are a record each here.

mod causes;
mod condition;
mod cursor;
mod field;
mod grep;
mod in_flight;
mod loader;
mod loss;
mod matcher;
mod merge;
mod operand;
mod record;
mod selection;
mod span_id;
mod tail;
mod wanted;

pub use {
    causes::{CAUSE_FIGURES, cause_figures},
    condition::{Condition, DURATION},
    cursor::Tail,
    field::{FieldReader, field_names, named_values, text_of},
    grep::Grep,
    loss::{Counts, LossCounts},
    matcher::{Compared, Matcher, SPAN_FIGURES},
    merge::{Bookmark, Merge},
    record::{Entry, Finish, Kind, OwnedRecord, Record, Timing, is_span},
    selection::Selection,
    span_id::SpanId,
};
