//! `ringtape set`

use super::{Outcome, filters::checked_filter, input::RunFilter};
use crate::{Result, manage::set};
use std::path::PathBuf;

/// Change the filter of a running program, at once
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ringtape set info,net=trace --program engine")]
pub struct Arguments {
    /// The new filter, written as for RINGTAPE_FILTER
    #[arg(value_parser = checked_filter)]
    filter: String,
    /// Its ring file or archive; a folder changes all that run in it [default: the one running program]
    file: Option<PathBuf>,
    #[command(flatten)]
    narrow: RunFilter,
}

pub fn run(Arguments { filter, file, narrow }: Arguments) -> Result<Outcome> {
    set::set_filter(&filter, file.as_ref(), &narrow.runs()).map(|()| Outcome::Fine)
}
