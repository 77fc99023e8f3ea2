//! `ringtape hist`

mod plot;
mod print;

use super::{
    Outcome,
    figures::{self, Format},
    filters::Window,
    input::Input,
};
use crate::{
    Error, Result,
    analyze::{
        Key, Measured, Pairing, Sites, Split, Steps, field_values, histograms_named,
        span_durations, times_between, unknown_histogram,
    },
    output::{amount, terminal},
    read::{Selection, Trace},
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
    #[arg(long, value_name = "TIME", value_parser = figures::length, conflicts_with = "by_thread")]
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

/// A distribution, and what it is of.
struct Subject {
    key: Key,
    /// `totals`, `spans`, `field` or `pairs`.
    source: &'static str,
    /// Which events it was taken from, in words.
    origin: Option<String>,
    expected_interval: Option<u64>,
    measured: Measured,
}

impl Subject {
    fn new(name: String, source: &'static str, origin: Option<String>, measured: Measured) -> Self {
        let key = Key { name, labels: Vec::new(), unit: measured.unit };
        Self { key, source, origin, expected_interval: None, measured }
    }
}

pub fn run(arguments: Arguments) -> Result<Outcome> {
    let trace = arguments.input.open()?;
    let window = arguments.window.selection(&trace)?;
    let split = match arguments.every {
        Some(length) => Split::ByTime(Steps::new(&trace, &window, length)?),
        None if arguments.by_thread => Split::ByThread,
        None => Split::None,
    };
    let mut subject = measure(&trace, &window, split, &arguments)?;
    if let Some(text) = &arguments.expected_interval {
        let interval = expected_interval(text, subject.key.unit)
            .map_err(|problem| Error::new(format!("--expected-interval {text}: {problem}")))?;
        subject.measured.correct(interval)?;
        subject.expected_interval = Some(interval);
    }
    let mut out = terminal::stdout();
    match arguments.format {
        Format::Text => print::write_text(&trace, &subject, &mut out)?,
        Format::Json => print::write_json(&trace, &subject, split, &mut out)?,
        Format::Csv => print::write_csv(&subject, split, &mut out)?,
    }
    out.flush()?;
    figures::remark_on_open_spans(&trace, &subject.key.name);
    if arguments.format != Format::Text {
        subject.measured.omissions.iter().for_each(terminal::remark);
    }
    Ok(figures::outcome(&trace))
}

fn measure(
    trace: &Trace,
    window: &Selection,
    split: Split,
    arguments: &Arguments,
) -> Result<Subject> {
    let name = &arguments.name;
    let of_field = |sites: Sites<'_>, field: &str, title: String| {
        let measured = field_values(trace, window, (&sites, field), split)?;
        Ok(Subject::new(title, "field", Some(format!("the field at {sites}")), measured))
    };
    if let Some(field) = arguments.field.as_deref().map(str::trim) {
        return of_field(
            Sites::named(trace, name)?.with_field(field)?,
            field,
            format!("{field} of {name}"),
        );
    } else if let Some(end) = &arguments.to {
        let (mut starts, mut ends) = (Sites::named(trace, name)?, Sites::named(trace, end)?);
        let keys = arguments.key.as_deref().map(|key| key.split_once('=').unwrap_or((key, key)));
        let keys = keys.map(|(start, end)| (start.trim(), end.trim()));
        if let Some((start_key, end_key)) = keys {
            (starts, ends) = (starts.with_field(start_key)?, ends.with_field(end_key)?);
        }
        let measured =
            times_between(trace, window, &Pairing { starts: &starts, ends: &ends, keys }, split);
        let origin = format!("the time from {starts} to {ends}");
        return Ok(Subject::new(format!("{name} to {end}"), "pairs", Some(origin), measured));
    }
    let keys = histograms_named(trace, name)?;
    let Some(first) = keys.first() else {
        return match Sites::having_field(trace, name) {
            Some(sites) => of_field(sites, name, name.clone()),
            None => Err(unknown_histogram(trace, "histogram", name)),
        };
    };
    let of_totals =
        (!arguments.from_events).then(|| Measured::of_totals(trace, window, &keys, split));
    match (of_totals.flatten(), Sites::of_span(trace, &first.name).some()) {
        (Some(measured), _) => {
            let origin = (keys.len() > 1)
                .then(|| format!("{} added up", amount::counted(keys.len() as u64, "label set")));
            let mut subject = Subject::new(first.name.clone(), "totals", origin, measured);
            subject.key.labels = first.labels.clone();
            subject.key.labels.retain(|label| keys.iter().all(|key| key.labels.contains(label)));
            Ok(subject)
        }
        (None, Some(sites)) => {
            let measured = span_durations(trace, window, &sites, split);
            Ok(Subject::new(
                first.name.clone(),
                "spans",
                Some(format!("the spans at {sites}")),
                measured,
            ))
        }
        (None, None) if arguments.from_events => Err(Error::new(format!(
            "`{name}` has no span among the events; leave out --from-events"
        ))),
        (None, None) => Ok(Subject::new(
            first.name.clone(),
            "totals",
            None,
            Measured::empty(trace, window, first.unit),
        )),
    }
}

/// In the unit of the values.
fn expected_interval(text: &str, unit: Unit) -> Result<u64, String> {
    match unit {
        Unit::Nanoseconds => Ok(figures::length(text)?.as_nanos() as u64),
        Unit::Bytes => typed::size(text),
        _ => typed::count(text).ok().filter(|&count| count > 0).ok_or_else(|| {
            "the values have no unit, so expected a whole number above zero".to_owned()
        }),
    }
}
