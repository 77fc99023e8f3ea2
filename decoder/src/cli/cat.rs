//! `ringtape cat`

use super::{Outcome, filters::Filters, input::Input};
use crate::{Result, output::terminal, read::Timeline};
use std::io::Write;

/// Print events in time order
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ringtape cat --level warn")]
pub struct Arguments {
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: Arguments) -> Result<Outcome> {
    let trace = arguments.input.open()?;
    let mut out = terminal::stdout();
    for parcel in Timeline::new(&trace, &arguments.filters.selection(&trace)?) {
        for record in parcel.iter() {
            writeln!(out, "{}", ringtape_format::text::escape(&record.title()))?;
        }
    }
    out.flush()?;
    Ok(Outcome::of(&trace))
}
