//! `ringtape hist`

use super::{
    Outcome,
    filters::{self, Filters},
    input::Input,
};
use crate::{
    Error, Result,
    print::{
        figures::{self, Format},
        hist, terminal,
    },
};
use ringtape_decoder::stats::{Question, Split, Steps, measure};
use ringtape_format::{catalog::Unit, typed};
use std::{io::Write, time::Duration};

/// Show one distribution: its percentiles, and a plot
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringtape hist match                            a span, timer or histogram
  ringtape hist match --by symbol                one for each value of a field or label
  ringtape hist filled --field qty               a field of the events whose format has `filled`
  ringtape hist received --to filled --key id    the time between two events with the same id")]
pub struct Arguments {
    /// A histogram, span or timer, or any field. With --field or --to, the events to read: a
    /// span's or table's name, a part of a format string, or FILE:LINE
    name: String,
    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// Show one for each value of a field or label, or of thread, target, function, level, site or outcome
    #[arg(long, value_name = "KEY", conflicts_with_all = ["by_thread", "every"])]
    by: Option<String>,
    /// List only the N values with the most samples [default: 100 in text, else all]
    #[arg(long, value_name = "N", requires = "by")]
    top: Option<usize>,
    /// Also show each thread's part
    #[arg(long)]
    by_thread: bool,
    /// Also show change over time, in steps of this length
    #[arg(long, value_name = "TIME", value_parser = super::length, conflicts_with = "by_thread")]
    every: Option<Duration>,
    /// Leave out the spans of futures that were dropped unfinished
    #[arg(long)]
    without_cancelled: bool,
    /// Correct for coordinated omission: one value was due every so often, such as 10us
    #[arg(long, value_name = "TIME")]
    expected_interval: Option<String>,
    /// Take the values of this field: a name, a position from 0, or a path such as order.qty
    #[arg(long, help_heading = "From events", conflicts_with = "to")]
    field: Option<String>,
    /// Take the time from each event NAME to this one
    #[arg(long, value_name = "EVENT", help_heading = "From events")]
    to: Option<String>,
    /// The field that pairs them across threads, or START=END if their fields differ
    /// [default: the next one on the same thread]
    #[arg(long, value_name = "FIELD", requires = "to", help_heading = "From events")]
    key: Option<String>,
    /// Take a span's durations from the events that are left, and not from its totals
    #[arg(long, help_heading = "From events")]
    from_events: bool,
    /// Only the last N of the values that pass the other filters
    #[arg(long, short = 'n', value_name = "N", value_parser = typed::count, help_heading = filters::HEADING)]
    last: Option<u64>,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: Arguments) -> Result<Outcome> {
    let mut trace = arguments.input.open()?;
    trace.omits_cancelled = arguments.without_cancelled;
    let window = arguments.filters.unchecked(&trace)?;
    let split = match arguments.every {
        Some(length) => Split::ByTime(Steps::new(&trace, &window, length)?),
        None if arguments.by_thread => Split::ByThread,
        None => Split::None,
    };
    let question = Question {
        name: &arguments.name,
        field: arguments.field.as_deref(),
        to: arguments.to.as_deref(),
        key: arguments.key.as_deref(),
        from_events: arguments.from_events,
        by: arguments.by.as_deref(),
        last: arguments.last,
    };
    let mut subject = measure(&trace, &window, split, question)?;
    if let Some(text) = &arguments.expected_interval {
        let interval = expected_interval(text, subject.key.unit)
            .map_err(|problem| Error::new(format!("--expected-interval {text}: {problem}")))?;
        subject.measured.correct(interval)?;
        subject.expected_interval = Some(interval);
    }
    let mut out = terminal::stdout();
    let parts = hist::Parts { split, by: question.by, top: arguments.top };
    hist::write(&trace, &subject, (arguments.format, parts), &mut out)?;
    out.flush()?;
    figures::remark_on_spans(&trace, &subject.key.name);
    Ok(Outcome::of_totals(&trace))
}

/// In the unit of the values.
fn expected_interval(text: &str, unit: Unit) -> Result<u64, String> {
    match unit {
        Unit::Nanoseconds => Ok(super::length(text)?.as_nanos() as u64),
        Unit::Bytes => typed::size(text),
        _ => typed::count(text).ok().filter(|&count| count > 0).ok_or_else(|| {
            "the values have no unit, so expected a whole number above zero".to_owned()
        }),
    }
}
