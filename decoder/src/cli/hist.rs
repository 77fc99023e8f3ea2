//! `ringtape hist`

use super::{Outcome, filters::Window, input::Input};
use crate::{
    Error, Result,
    print::{
        figures::{self, Format},
        hist, terminal,
    },
    stats::{Question, Split, Steps, measure},
};
use ringtape_format::{catalog::Unit, typed};
use std::{io::Write, time::Duration};

/// Show one distribution: its percentiles, and a plot
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringtape hist match                            a span, timer or histogram
  ringtape hist filled --field qty               a field of the events whose format has `filled`
  ringtape hist received --to filled --key id    the time between two events with the same id")]
pub struct Arguments {
    /// A histogram, span or timer, or any field. With --field or --to, the events to read: a
    /// span's or table's name, a part of a format string, or FILE:LINE
    name: String,
    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// Also show each thread's part
    #[arg(long)]
    by_thread: bool,
    /// Also show change over time, in steps of this length
    #[arg(long, value_name = "TIME", value_parser = super::length, conflicts_with = "by_thread")]
    every: Option<Duration>,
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
    #[command(flatten)]
    window: Window,
    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: Arguments) -> Result<Outcome> {
    let trace = arguments.input.open()?;
    let window = arguments.window.selection(&trace)?;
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
    };
    let mut subject = measure(&trace, &window, split, question)?;
    if let Some(text) = &arguments.expected_interval {
        let interval = expected_interval(text, subject.key.unit)
            .map_err(|problem| Error::new(format!("--expected-interval {text}: {problem}")))?;
        subject.measured.correct(interval)?;
        subject.expected_interval = Some(interval);
    }
    let mut out = terminal::stdout();
    match arguments.format {
        Format::Text => hist::write_text(&trace, &subject, &mut out)?,
        Format::Json => hist::write_json(&trace, &subject, split, &mut out)?,
        Format::Csv => hist::write_csv(&subject, split, &mut out)?,
    }
    out.flush()?;
    figures::remark_on_spans(&trace, &subject.key.name);
    if arguments.format != Format::Text {
        subject.measured.omissions.iter().for_each(terminal::remark);
    }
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
