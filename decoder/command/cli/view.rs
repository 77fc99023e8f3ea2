//! `ringtape view`

use super::{Outcome, input::Input};
use crate::{
    Result,
    view::{self, TraceOrigin},
};

/// Browse a trace in the terminal, from its timings to an outlier to the events around it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringtape view                      the newest trace, live if its program is running
  ringtape view run.rtar")]
pub struct Arguments {
    #[command(flatten)]
    input: Input,
}

pub fn run(Arguments { mut input }: Arguments) -> Result<Outcome> {
    view::check_terminal()?;
    let words = input.as_typed();
    // The viewer stays with one run, even if a newer one starts.
    input.files = input.paths()?;
    let trace = input.open()?;
    let trace =
        view::run(trace, TraceOrigin { words, reopen: Box::new(move || input.open_quietly()) })?;
    Ok(Outcome::of(&trace))
}
