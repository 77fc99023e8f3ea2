//! `ringtape info`

use super::{Outcome, input::Input};
use crate::{
    Result,
    print::{
        info::{as_json, write_facts, write_threads},
        json, terminal,
    },
    stream::LossCounts,
};
use std::io::Write;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Describe each run: its program, threads, events kept and lost, and how it ended
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ringtape info --program engine")]
pub struct Arguments {
    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: Arguments) -> Result<Outcome> {
    let trace = arguments.input.open()?;
    let losses = LossCounts::take(&trace);
    let mut out = terminal::stdout();
    for (run, loss) in trace.runs.iter().zip(&losses) {
        match arguments.format {
            Format::Json => json::line(&mut out, &as_json(&trace, run, loss))?,
            Format::Text => {
                out.write_all(if run.index > 0 { b"\n" } else { b"" })?;
                write_facts(&trace, run, loss, &mut out)?;
                write_threads(&trace, run, loss, &mut out)?;
            }
        }
    }
    out.flush()?;
    Ok(Outcome::of(&trace))
}
