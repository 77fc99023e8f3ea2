//! `ringtape diff`

use super::{
    Outcome,
    input::{Input, RunFilter},
};
use crate::{
    Result,
    print::{
        diff::{write_csv, write_text},
        figures::Format,
        json, terminal,
    },
};
use ringtape_decoder::stats::{Check, Criteria};
use ringtape_format::typed;
use std::{io::Write, path::PathBuf};

/// Compare two runs side by side, and fail on a regression
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  ringtape diff before.rtape after.rtape --fail-above p99=10%,match:max=2ms,missed=0"
)]
pub struct Arguments {
    /// The trace, or folder of them, to compare with
    old: PathBuf,
    /// The one to judge
    new: PathBuf,
    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// Exit with status 1 if a figure grew by more than this (p99=10%) or is longer than this
    /// (max=2ms), if more spans missed their deadline or failed (missed=0, failed=0.1%), or if a
    /// histogram is missing or has too few samples. NAME: in front narrows it
    #[arg(long, value_name = "[NAME:]FIGURE=LIMIT", value_parser = Check::parse_list)]
    fail_above: Vec<Checks>,
    /// How many samples a check needs [default: 30, or 100 for p99, 1000 for p99.9 and so on]
    #[arg(long, value_name = "N", value_parser = typed::count, requires = "fail_above")]
    min_samples: Option<u64>,
    /// Only this histogram, counter or gauge; repeat it for more
    #[arg(long)]
    name: Vec<String>,
    #[command(flatten)]
    narrow: RunFilter,
}

/// The checks of one `--fail-above`. The type has a name of its own, so that clap takes it for one
/// value.
type Checks = Vec<Check>;

pub fn run(arguments: Arguments) -> Result<Outcome> {
    let open = |path| Input::of(path, &arguments.narrow).open();
    let traces = [open(&arguments.old)?, open(&arguments.new)?];
    let (names, checks) = (&arguments.name, &arguments.fail_above.concat());
    let criteria = Criteria { names, checks, min_samples: arguments.min_samples };
    let comparison = traces[0].diff(&traces[1], criteria)?;
    let mut out = terminal::stdout();
    match arguments.format {
        Format::Text => write_text(&comparison, &mut out)?,
        Format::Json => json::line(&mut out, &comparison)?,
        Format::Csv => write_csv(&comparison, &mut out)?,
    }
    out.flush()?;
    Ok(match traces.each_ref().map(Outcome::of_totals) {
        _ if !comparison.passed => Outcome::CheckFailed,
        [Outcome::Fine, outcome] | [outcome, _] => outcome,
    })
}
