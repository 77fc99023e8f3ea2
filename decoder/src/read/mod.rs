//! From files to records in time order.
//!
//! ```text
//! Source ──scan──► Trace ─ Run ─ ThreadLog       an index of batches; no record is read yet
//!    └────load───► Strand (one thread) ──► Merge ──► Timeline
//!                                   every record      each span once, with its duration
//! ```
//!
//! All times are nanoseconds since 1970, and never step back within a run.

mod archive;
mod census;
mod clock;
mod field;
mod loader;
mod merge;
mod notes;
mod record;
mod ring;
mod run;
mod scout;
mod selection;
mod shares;
mod source;
mod strand;
mod symbols;
mod thread;
mod timeline;
mod trace;

pub use shares::STACK;
pub use {
    census::{Census, Counts},
    field::{FieldReader, named_values},
    merge::{Bookmark, Merge},
    record::{Entry, Kind, Loss, OwnedRecord, Record, SpanId, is_span},
    run::{Ended, Run, Sample},
    selection::Selection,
    source::EXTENSIONS,
    thread::{Tail, ThreadLog},
    timeline::{Parcel, Timeline},
    trace::{Trace, traces_in},
};
