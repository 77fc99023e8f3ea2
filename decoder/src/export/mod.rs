//! Traces in other tools' formats. Each writer streams, and knows nothing of where its bytes go.

mod fields;
pub mod folded;
pub mod hlog;
pub mod openmetrics;
pub mod parquet;
pub mod perfetto;
mod scopes;

use crate::read::{Record, Run, Selection, Trace};

/// The records to export.
pub struct Chosen<'t> {
    pub trace: &'t Trace,
    pub selection: Selection,
    /// A last test, for what only a record's text can tell.
    pub keep: Box<dyn FnMut(&Record<'_, '_>) -> bool>,
}

/// The time from which no thread of a run lacks a record: zero if none ever does.
fn whole_since(run: &Run) -> u64 {
    run.threads.iter().map(|it| run.whole_since(it).unwrap_or(u64::MAX)).max().unwrap_or(0)
}
