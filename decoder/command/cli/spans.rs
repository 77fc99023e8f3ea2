//! The options with which `slowest` and `why` choose their spans.

use super::{
    filters::{self, Filters},
    input::Input,
};
use ringtape_decoder::{Filter, Result, Trace};
use ringtape_format::typed;

/// The options that choose spans. Flatten them last, so that a command's own positional arguments come
/// first.
#[derive(clap::Args)]
pub struct SpanOptions {
    /// Only the last N of the spans that pass the other filters
    #[arg(long, value_name = "N", value_parser = typed::count, help_heading = filters::HEADING)]
    pub last: Option<u64>,
    #[command(flatten)]
    pub filters: Filters,
    #[command(flatten)]
    pub input: Input,
}

impl SpanOptions {
    /// What the options let through of the spans called `name`.
    pub fn filter(&self, trace: &Trace, name: &str) -> Result<Filter> {
        let filter = self.filters.unchecked(trace)?;
        self.last.map_or(Ok(filter.clone()), |last| trace.last_spans(name, last, &filter))
    }
}
