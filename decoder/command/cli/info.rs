//! `ringtape info`

use super::{Outcome, input::Input};
use crate::{
    Result,
    print::{
        info::{Findings, as_json, write_text},
        json, terminal,
    },
};
use ringtape_decoder::{stats::Postmortem, stream::LossCounts};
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
    /// List every thread, and fold none that are alike
    #[arg(long)]
    all_threads: bool,
    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: Arguments) -> Result<Outcome> {
    let trace = arguments.input.open()?;
    let mut postmortems = Vec::from_iter(trace.runs.iter().map(Postmortem::new));
    let losses = LossCounts::take_with(&trace, |record| postmortems[record.run.index].see(record));
    let mut out = terminal::stdout();
    for ((run, loss), postmortem) in trace.runs.iter().zip(&losses).zip(&postmortems) {
        let found = Findings { trace: &trace, run, loss, postmortem };
        match arguments.format {
            Format::Json => json::line(&mut out, &as_json(&found))?,
            Format::Text => {
                out.write_all(if run.index > 0 { b"\n" } else { b"" })?;
                write_text(&found, arguments.all_threads, &mut out)?;
            }
        }
    }
    out.flush()?;
    Ok(Outcome::of(&trace))
}
