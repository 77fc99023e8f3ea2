//! Traces in other tools' formats. Each writer streams, and knows nothing of where its bytes go.

mod fields;
pub mod folded;
pub mod hlog;
pub mod openmetrics;
pub mod parquet;
pub mod perfetto;

use crate::{
    source::Trace,
    stream::{Record, Selection},
};

/// The records to export.
pub struct Chosen<'t> {
    pub trace: &'t Trace,
    pub selection: Selection,
    /// A last test, for what only a record's text can tell.
    pub keep: Box<dyn FnMut(&Record<'_, '_>) -> bool + Send>,
}
