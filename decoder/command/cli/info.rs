//! `ringtape info`

use super::{Outcome, input::Input};
use crate::{
    Result,
    print::{
        info::{Unfolded, write_text},
        json, terminal,
    },
};
use std::io::Write;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Describe each run: how it ended, its last errors, its threads, and events kept and lost
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ringtape info --program engine")]
pub struct Arguments {
    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    #[command(flatten)]
    unfolded: Unfolded,
    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: Arguments) -> Result<Outcome> {
    let trace = arguments.input.open()?;
    let (runs, mut out) = (trace.info(), terminal::stdout());
    for info in &runs {
        match arguments.format {
            Format::Json => json::line(&mut out, info)?,
            Format::Text => {
                out.write_all(if info.run.index > 0 { b"\n" } else { b"" })?;
                write_text(&trace, info, arguments.unfolded, &mut out)?;
            }
        }
    }
    out.flush()?;
    Ok(Outcome::of(&trace))
}
