//! `ringtape diff`

use super::{
    Outcome,
    input::{Input, RunFilter},
};
use crate::{
    Result,
    print::{
        diff::{as_json, write_csv, write_runs, write_text},
        figures::Format,
        json, terminal,
    },
};
use ringtape_decoder::stats::{Check, Comparison, Metrics, shared_names};
use ringtape_format::typed;
use std::{io::Write, path::PathBuf};

/// Compare two runs side by side, and fail on a regression
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  ringtape diff before.rtape after.rtape --fail-above p99=10%,match:max=2ms"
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
    /// (max=2ms), or if a histogram is missing or has too few samples. NAME: in front narrows it
    #[arg(long, value_name = "[NAME:]FIGURE=LIMIT", value_parser = checks)]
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

#[derive(Clone)]
struct Checks(Vec<Check>);

fn checks(list: &str) -> Result<Checks, String> {
    // The commas between labels are no separators.
    let mut is_in_labels = false;
    let items = list.split(|c| {
        is_in_labels = c == '{' || is_in_labels && c != '}';
        c == ',' && !is_in_labels
    });
    let all: Vec<Check> =
        items.filter(|it| !it.trim().is_empty()).map(str::parse).collect::<Result<_, _>>()?;
    if all.is_empty() {
        Err("expected a check, such as p99=10%".to_owned())
    } else {
        Ok(Checks(all))
    }
}

pub fn run(arguments: Arguments) -> Result<Outcome> {
    let open = |path| Input::of(path, &arguments.narrow).open();
    let traces = [open(&arguments.old)?, open(&arguments.new)?];
    shared_names(&traces[1]).into_values().for_each(terminal::remark);
    let metrics = traces.each_ref().map(Metrics::of);
    let checks = Vec::from_iter(arguments.fail_above.iter().flat_map(|it| it.0.clone()));
    let mut comparison = Comparison::new(&metrics, &arguments.name, !checks.is_empty())?;
    comparison.judge(&traces, &checks, arguments.min_samples)?;

    let mut out = terminal::stdout();
    match arguments.format {
        Format::Text => {
            write_runs(&traces, &mut out)?;
            write_text(&comparison, &mut out)?;
        }
        Format::Json => json::line(&mut out, &as_json(&comparison, &traces))?,
        Format::Csv => write_csv(&as_json(&comparison, &traces), &mut out)?,
    }
    out.flush()?;
    Ok(match traces.each_ref().map(Outcome::of_totals) {
        _ if comparison.failures().next().is_some() => Outcome::CheckFailed,
        [Outcome::Fine, outcome] | [outcome, _] => outcome,
    })
}
