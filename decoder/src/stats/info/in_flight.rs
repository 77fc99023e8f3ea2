//! The async spans that a run had not ended.

use crate::{
    source::{Run, Trace},
    stats::coverage::end_of,
    stream::Record,
};
use serde::Serialize;

/// The async spans that were open when a run ended, or are now if it has not.
#[derive(Serialize)]
pub struct InFlight<'t> {
    /// Oldest first.
    #[serde(rename = "open_async")]
    pub spans: Vec<Record<'t>>,
    /// How many more the recorder had no room to list.
    #[serde(rename = "open_async_unlisted")]
    pub unlisted: u64,
    #[serde(skip)]
    now: u64,
}

impl<'t> InFlight<'t> {
    pub(super) fn of(trace: &Trace, run: &'t Run) -> Self {
        let (spans, unlisted) = (run.open_async().collect(), run.status.in_flight.unlisted);
        Self { spans, unlisted, now: end_of(trace, run) }
    }

    /// For how many nanoseconds one of the run's spans has been open.
    pub fn age_of(&self, span: &Record<'_>) -> u64 {
        self.now.saturating_sub(span.entry.began())
    }
}
