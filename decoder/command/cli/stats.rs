//! `ringtape stats`

use super::{
    Outcome,
    filters::{Conditions, Window},
    input::Input,
};
use crate::{
    Result,
    print::{
        figures::Format,
        stats::{Printer, View},
        terminal,
    },
};
use ringtape_decoder::stats::Metrics;
use std::{io::Write, thread, time::Duration};

/// Moves to the top left of a terminal, and clears it.
const CLEAR: &[u8] = b"\x1b[H\x1b[J";

/// Show counters, gauges, histograms and the busiest call sites
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringtape stats --watch
  ringtape stats run.rtar --since 09:30 --until 09:35 --every 10s")]
pub struct Arguments {
    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// Show each thread's part of every counter and histogram
    #[arg(long, value_name = "thread", ignore_case = true, value_parser = ["thread"], hide_possible_values = true)]
    by: Option<String>,
    #[arg(long, hide = true, num_args = 0, default_missing_value = "")]
    #[arg(value_parser = clap::builder::UnknownArgumentValueParser::suggest_arg("--by thread"))]
    by_thread: Option<String>,
    /// Show change over time, in steps of this length
    #[arg(long, value_name = "TIME", value_parser = super::length, conflicts_with_all = ["watch", "by", "conditions", "within"])]
    every: Option<Duration>,
    /// Leave out the spans of futures that were dropped unfinished
    #[arg(long)]
    without_cancelled: bool,
    /// How many call sites to list; with 0, no event is read
    #[arg(long, value_name = "N", default_value = "10")]
    sites: usize,
    /// Refresh until the program ends
    #[arg(long)]
    watch: bool,
    /// How often --watch refreshes
    #[arg(long, value_name = "TIME", value_parser = super::length, default_value = "1s", requires = "watch")]
    interval: Duration,
    #[command(flatten)]
    window: Window,
    #[command(flatten)]
    conditions: Conditions,
    #[command(flatten)]
    input: Input,
}

pub fn run(mut arguments: Arguments) -> Result<Outcome> {
    // Watching stays with one run, even if a newer one starts.
    arguments.input.files = arguments.input.paths()?;
    let mut trace = arguments.input.open()?;
    trace.omits_cancelled = arguments.without_cancelled;
    arguments.conditions.without_labels(&trace).check(&trace)?;
    if arguments.conditions.is_set() {
        terminal::remark(
            "with a condition, there are only spans, call sites, and totals with such labels",
        );
    }
    let mut printer = Printer::new(arguments.format, terminal::stdout())?;
    if let Some(length) = arguments.every {
        printer
            .print_steps(&trace, trace.stats_every(length, &arguments.window.filter(&trace)?)?)?;
        return Ok(Outcome::of_totals(&trace));
    }
    let mut earlier = None;
    loop {
        let window = arguments.conditions.narrow(&trace, arguments.window.filter(&trace)?);
        let stats = match arguments.by {
            Some(_) => trace.stats_by_thread(&window, arguments.sites),
            None => trace.stats(&window, arguments.sites),
        };
        let mut view = View::new(&trace, stats, arguments.by.is_some());
        // The totals are those of whole runs, as a window such as `--since 1m` moves.
        let now = arguments.watch.then(|| Metrics::of(&trace));
        view.rates_now = now.as_ref().zip(earlier.as_ref()).map(|(now, it)| now.rates_since(it));
        if let Printer::Text(out) = &mut printer {
            match arguments.watch && terminal::is_terminal() {
                true => out.write_all(CLEAR)?,
                false => out.write_all(if earlier.is_some() { b"\n" } else { b"" })?,
            }
        }
        printer.print(&view)?;
        crate::print::progress::stop();
        earlier = now;
        // Text has the shortfalls in it.
        let is_last = !(arguments.watch && trace.is_alive());
        match arguments.format {
            Format::Json | Format::Csv if is_last => return Ok(Outcome::of_totals(&trace)),
            _ if is_last => return Ok(Outcome::of(&trace)),
            _ => thread::sleep(arguments.interval),
        }
        trace = arguments.input.open()?;
        trace.omits_cancelled = arguments.without_cancelled;
    }
}
