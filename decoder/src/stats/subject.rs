//! One distribution, from whichever source its name stands for: totals, spans, a field, or pairs.

use super::{
    Key, Measured, Pairing, Sites, Split, field_values, histograms_named, span_durations,
    times_between, unknown_histogram,
};
use crate::{Error, Result, amount, source::Trace, stream::Selection};

/// What to measure, in the user's words.
#[derive(Clone, Copy, Default)]
pub struct Question<'a> {
    /// A histogram, span, timer or field; with `field` or `to`, the events to read.
    pub name: &'a str,
    pub field: Option<&'a str>,
    /// The events that end a pair.
    pub to: Option<&'a str>,
    /// The field that pairs them, or `START=END`.
    pub key: Option<&'a str>,
    /// Whether a span's totals are passed over.
    pub from_events: bool,
}

/// A distribution, and what it is of.
pub struct Subject {
    pub key: Key,
    /// `totals`, `spans`, `field` or `pairs`.
    pub source: &'static str,
    /// Which events it was taken from, in words.
    pub origin: Option<String>,
    pub expected_interval: Option<u64>,
    pub measured: Measured,
}

impl Subject {
    fn new(name: String, source: &'static str, origin: Option<String>, measured: Measured) -> Self {
        let key = Key { name, labels: Vec::new(), unit: measured.unit };
        Self { key, source, origin, expected_interval: None, measured }
    }
}

pub fn measure(
    trace: &Trace,
    window: &Selection,
    split: Split,
    question: Question<'_>,
) -> Result<Subject> {
    let name = question.name;
    let of_field = |sites: Sites<'_>, field: &str, title: String| {
        let measured = field_values(trace, window, (&sites, field), split)?;
        Ok(Subject::new(title, "field", Some(format!("the field at {sites}")), measured))
    };
    if let Some(field) = question.field.map(str::trim) {
        return of_field(
            Sites::named(trace, name)?.with_field(field)?,
            field,
            format!("{field} of {name}"),
        );
    } else if let Some(end) = question.to {
        let (mut starts, mut ends) = (Sites::named(trace, name)?, Sites::named(trace, end)?);
        let keys = question.key.map(|key| key.split_once('=').unwrap_or((key, key)));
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
            Some(sites) => of_field(sites, name, name.to_owned()),
            None => Err(unknown_histogram(trace, "histogram", name)),
        };
    };
    let of_totals =
        (!question.from_events).then(|| Measured::of_totals(trace, window, &keys, split));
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
        (None, None) if question.from_events => Err(Error::new(format!(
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
