//! `hist`: one distribution, from whichever source its name stands for.

mod bulk;
mod collector;
mod events;
mod pairs;
mod sources;
mod steps;
mod totals;
mod worst;

pub use worst::Worst;
pub(super) use {
    bulk::{Measured, take_in_bulk},
    collector::{Collector, Plan, Request},
};

use super::{
    Cancelled, Coverage, Distribution, Group, Key, SpanEnds, Statistic, groups::Grouped,
    remark_on_spans, shortfalls,
};
use crate::{Filter, ReadError, Result, Trace, Unit, amount::Amount};
use ringtape_format::typed;
use serde::Serialize;
use std::time::Duration;

/// What [`Trace::measure`] is to measure, in the user's words.
#[derive(Clone, Copy, Debug, Default)]
pub struct Question<'a> {
    /// A histogram, span, timer or field. With `field` or `to`, the events to read: a span's or
    /// table's name, a part of a format string, or `file:line`.
    pub name: &'a str,
    /// The field to take the values of.
    pub field: Option<&'a str>,
    /// The events that end a pair, for the time from each event `name` to such a one.
    pub to: Option<&'a str>,
    /// The field that pairs them, or `START=END`.
    pub key: Option<&'a str>,
    /// Whether a span's totals are passed over.
    pub from_events: bool,
    /// The field, label or built-in key to group by, as for [`Trace::count`].
    pub by: Option<&'a str>,
    /// The length of the steps in which to show change over time.
    pub every: Option<Duration>,
    /// How many of the latest values to take.
    pub last: Option<u64>,
    /// How often a value was due, such as `10us`, to correct for coordinated omission.
    pub expected_interval: Option<&'a str>,
}

/// Where the values of a [`Histogram`] are from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// The buckets that the recorder keeps beside the rings.
    #[default]
    Totals,
    /// The records of spans.
    Spans,
    /// A field of some events.
    Field,
    /// The times between two events.
    Pairs,
}

/// A distribution with its parts: the answer of [`Trace::histogram`] and [`Trace::measure`].
#[derive(Clone, Debug, Default, Serialize)]
pub struct Histogram {
    /// What it is of, with the labels that all of its values share.
    #[serde(flatten)]
    pub key: Key,
    /// What kind of data it was taken from.
    pub source: Source,
    /// Which events or totals those were, in words. Not escaped.
    #[serde(skip)]
    pub origin: Option<String>,
    /// The time in which its values came.
    #[serde(flatten)]
    pub coverage: Coverage,
    /// What it was corrected for, in the unit of the values.
    pub expected_interval: Option<u64>,
    /// How many spans were cancelled, whether or not they are in it.
    pub cancelled: Cancelled,
    /// How many spans missed their deadlines, and how many failed.
    #[serde(flatten)]
    pub ends: SpanEnds,
    /// All of its values.
    #[serde(flatten)]
    pub all: Distribution,
    /// For times between events: the power of ten, in nanoseconds, below which their digits mean nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolution: Option<u64>,
    /// Its greatest values, as far as it is known when they came. The greatest first.
    pub worst: Vec<Worst>,
    /// Whether the trace has values that its coverage does not include.
    #[serde(skip)]
    pub(crate) has_left_out: bool,
    /// What it lacks, or may lack. Not escaped.
    pub warnings: Vec<String>,
    /// With [`Question::by`]: the largest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub groups: Option<Vec<Group>>,
    /// With [`Question::every`]: the oldest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steps: Option<Vec<Step>>,
    /// The least value first.
    pub buckets: Vec<Bucket>,
}

/// The values that came in one stretch of time.
#[derive(Clone, Debug, Serialize)]
pub struct Step {
    /// That time.
    #[serde(flatten)]
    pub coverage: Coverage,
    /// Those values.
    #[serde(flatten)]
    pub values: Distribution,
    /// Nothing unless they are the durations of spans.
    #[serde(flatten)]
    pub ends: SpanEnds,
}

/// Values that are too near each other to be told apart.
#[derive(Clone, Debug, Serialize)]
pub struct Bucket {
    /// The one that stands for them.
    pub value: Amount,
    /// How many they are.
    pub count: u64,
    /// The percentage of all values that are in this bucket or below it.
    pub percentile: f64,
}

impl Trace {
    /// The distribution of a span, timer, histogram or field, as `ringtape hist NAME` has it: from
    /// the totals where those can answer, and else from the events that survive.
    ///
    /// ```
    /// # let trace = ringtape_decoder::Trace::open("tests/samples/v1/archive.rtar")?;
    /// let times = trace.histogram("match", &ringtape_decoder::Filter::all())?;
    /// assert!(times.percentile(50.0) <= times.percentile(99.0) && times.coverage.is_whole_run());
    /// # Ok::<(), ringtape_decoder::ReadError>(())
    /// ```
    pub fn histogram(&self, name: &str, filter: &Filter) -> Result<Histogram> {
        self.measure(Question { name, ..Question::default() }, filter)
    }

    /// The distribution for any question that `ringtape hist` takes.
    pub fn measure(&self, question: Question<'_>, filter: &Filter) -> Result<Histogram> {
        let mut histogram = sources::measure(self, filter, question)?;
        if let Some(interval) = question.expected_interval {
            histogram.correct(interval)?;
        }
        let all = &histogram.all.values;
        let (total, mut seen) = (all.iter().map(|it| it.1 as f64).sum::<f64>(), 0.0);
        for &(value, count) in all {
            seen += count as f64;
            let percentile = seen * 100.0 / total;
            histogram.buckets.push(Bucket { value: value.into(), count, percentile });
        }
        histogram.warnings.splice(..0, shortfalls(self));
        remark_on_spans(self, &histogram.key.name);
        Ok(histogram)
    }
}

/// Narrows a window to the time in which the `last` so many selected spans of a name ended.
pub fn last_spans(trace: &Trace, filter: Filter, name: &str, last: u64) -> Result<Filter> {
    let question = Question { name, last: Some(last), ..Question::default() };
    let Histogram { all, coverage, .. } = sources::measure(trace, &filter, question)?;
    Ok(match all.count {
        0 => filter.sites(|_, _| false),
        _ => filter.between(coverage.times().0, u64::MAX),
    })
}

impl Histogram {
    /// The least value that `percent` of all do not exceed, within 1 %. `None` if there is no
    /// value, or if `percent` is not from 0 to 100.
    pub fn percentile(&self, percent: f64) -> Option<f64> {
        let figure = self.all.figure(Statistic::Percentile(percent))?;
        (0.0..=100.0).contains(&percent).then(|| figure.as_f64())
    }

    fn set_groups(&mut self, grouped: Grouped, by: &str) {
        self.warnings.extend(grouped.omissions("value", by));
        self.groups = Some(grouped.groups);
    }

    /// Corrects it and its parts for coordinated omission.
    fn correct(&mut self, typed: &str) -> Result<()> {
        let interval = match self.key.unit {
            Unit::Nanoseconds => typed::duration(typed).map(|it| it.as_nanos() as u64),
            Unit::Bytes => typed::size(typed),
            _ => typed::count(typed)
                .map_err(|_| "the values have no unit, so expected a whole number".into()),
        };
        let interval = interval
            .and_then(|it| if it > 0 { Ok(it) } else { Err("expected one above zero".into()) })
            .map_err(|problem| {
                ReadError::new(format!("the expected interval {typed}: {problem}"))
            })?;
        let steps = self.steps.iter_mut().flatten().map(|it| &mut it.values);
        let groups = self.groups.iter_mut().flatten().map(|it| &mut it.values);
        for values in steps.chain(groups).chain([&mut self.all]) {
            if !values.is_whole() {
                return Err(ReadError::new(
                    "the correction needs whole numbers, none of them negative",
                ));
            }
            *values = values.corrected(interval);
        }
        self.expected_interval = Some(interval);
        Ok(())
    }
}
