//! The command line: one file a command, and what the commands share.

mod bisect;
mod cat;
mod clean;
mod completions;
mod count;
mod diff;
mod export;
mod filters;
mod help;
mod hist;
mod info;
mod input;
mod ls;
mod record;
mod report;
mod set;
mod slowest;
mod snapshot;
mod spans;
mod stats;
mod table;
mod view;
mod why;

use crate::{
    Result,
    print::{progress, terminal},
};
use clap::{ColorChoice, CommandFactory, FromArgMatches, Parser, Subcommand};
use ringtape_decoder::{ErrorKind, source::Trace, stats::shortfalls};
use ringtape_format::typed;
use std::{ffi::OsString, io, process::ExitCode, time::Duration};

/// Reads, watches and analyses the traces of programs that record with ringtape.
#[derive(Parser)]
#[command(name = "ringtape", version, after_help = AFTER_HELP, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Whether text has colour; auto means on a terminal, unless NO_COLOR is set
    #[arg(long, global = true, value_name = "WHEN", ignore_case = true, default_value = "auto")]
    #[arg(alias = "colour", display_order = 1000)]
    color: ColorChoice,
}

const AFTER_HELP: &str = "\
Example:
  ringtape cat --last 20    the last events of the newest trace

Exit status: 0 fine, 1 a requested check failed, 2 bad usage or unreadable input, 3 read, but damaged.";

#[derive(Subcommand)]
enum Command {
    Cat(cat::Arguments),
    View(view::Arguments),
    Info(info::Arguments),
    Stats(stats::Arguments),
    Hist(hist::Arguments),
    Count(count::Arguments),
    Why(why::Arguments),
    Slowest(slowest::Arguments),
    Diff(diff::Arguments),
    Table(table::Arguments),
    Record(record::Arguments),
    Snapshot(snapshot::Arguments),
    Report(report::Arguments),
    Export(export::Arguments),
    Set(set::Arguments),
    Bisect(bisect::Arguments),
    Ls(ls::Arguments),
    Clean(clean::Arguments),
    Completions(completions::Arguments),
}

impl Command {
    fn run(self) -> Result<Outcome> {
        match self {
            Self::Cat(arguments) => cat::run(arguments),
            Self::View(arguments) => view::run(arguments),
            Self::Info(arguments) => info::run(arguments),
            Self::Stats(arguments) => stats::run(arguments),
            Self::Hist(arguments) => hist::run(arguments),
            Self::Count(arguments) => count::run(arguments),
            Self::Why(arguments) => why::run(arguments),
            Self::Slowest(arguments) => slowest::run(arguments),
            Self::Diff(arguments) => diff::run(arguments),
            Self::Table(arguments) => table::run(arguments),
            Self::Record(arguments) => record::run(arguments),
            Self::Snapshot(arguments) => snapshot::run(arguments),
            Self::Report(arguments) => report::run(arguments),
            Self::Export(arguments) => export::run(arguments),
            Self::Set(arguments) => set::run(arguments),
            Self::Bisect(arguments) => bisect::run(arguments),
            Self::Ls(arguments) => ls::run(arguments),
            Self::Clean(arguments) => clean::run(arguments),
            Self::Completions(arguments) => completions::run(arguments),
        }
    }
}

/// How a command that did its work ends. An error is status 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    Fine,
    CheckFailed,
    Damaged,
    /// The status of a program that the command ran.
    Status(u8),
}

impl Outcome {
    /// Tells the user what reading `trace` has turned up since the last call.
    fn of(trace: &Trace) -> Self {
        trace.take_remarks().into_iter().for_each(terminal::remark);
        if trace.is_damaged() { Self::Damaged } else { Self::Fine }
    }

    /// Tells the user why totals may be short, and then all that [`Self::of`] does.
    fn of_totals(trace: &Trace) -> Self {
        shortfalls(trace).into_iter().for_each(terminal::remark);
        Self::of(trace)
    }
}

/// A `value_parser` for a length of time above zero.
fn length(text: &str) -> Result<Duration, String> {
    let length = Some(typed::duration(text)?).filter(|it| !it.is_zero());
    length.ok_or_else(|| "expected a time above zero, such as 500ms or 1h".to_owned())
}

/// Runs the `ringtape` command with these words, of which the first is its name.
pub fn main(words: impl IntoIterator<Item: Into<OsString> + Clone>) -> ExitCode {
    let matches = help::with_details(Arguments::command()).get_matches_from(words);
    let Arguments { command, color } =
        Arguments::from_arg_matches(&matches).unwrap_or_else(|it| it.exit());
    anstream::ColorChoice::write_global(match color {
        ColorChoice::Auto => anstream::ColorChoice::Auto,
        ColorChoice::Always => anstream::ColorChoice::Always,
        ColorChoice::Never => anstream::ColorChoice::Never,
    });
    // `record` and `bisect` leave the terminal to the programs that they run.
    if !matches!(command, Command::Record(_) | Command::Bisect(_)) {
        progress::start();
    }
    let outcome = command.run();
    progress::stop();
    ExitCode::from(match outcome {
        Ok(Outcome::Fine) => 0,
        Ok(Outcome::CheckFailed) => 1,
        Ok(Outcome::Damaged) => 3,
        Ok(Outcome::Status(status)) => status,
        // Whoever read the output has left, which is no failure.
        Err(error) if error.kind() == ErrorKind::Io(io::ErrorKind::BrokenPipe) => 0,
        Err(error) => {
            terminal::remark(error);
            2
        }
    })
}
