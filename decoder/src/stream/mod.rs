//! From batches to records: a `ThreadCursor` reads one thread, and a [`Merge`] puts all in time order.
//! The beginning and the end of a span are a record each here.

mod async_starts;
mod causes;
mod condition;
mod counts;
mod cursor;
mod entry;
mod field;
mod filter;
mod grep;
mod in_flight;
mod json;
mod loader;
mod matcher;
mod merge;
mod number_test;
mod object;
mod operand;
mod owned;
mod position;
mod record;
mod sieve;
mod span_id;
mod span_set;
mod stacks;
pub(crate) mod table;
mod tail;
mod thread_test;
mod time;
mod timetable;
mod timing;
mod title;
mod wanted;

pub use {
    causes::{CAUSE_FIGURES, before_figures, cause_figures},
    condition::{Condition, DURATION, MISSED, OWN_NAMES},
    counts::Counts,
    cursor::Tail,
    entry::{Entry, RawKind, is_span},
    field::{FieldReader, field_keys, field_names, named_values, text_of},
    filter::Filter,
    grep::Grep,
    json::Json,
    matcher::{Compared, Matcher, SPAN_FIGURES},
    merge::{Bookmark, Merge},
    object::{Fields, Members},
    owned::{Kind, Record, Value},
    position::{HeldRecord, Position},
    record::RecordRef,
    span_id::SpanId,
    time::{Rfc3339, timestamp},
    timetable::Timetable,
    timing::{Finish, Timing},
};
pub(crate) use {
    cursor::overrun,
    filter::Leftovers,
    matcher::SiteTests,
    span_set::SpanSet,
    wanted::{Wanted, wanted_sites},
};
