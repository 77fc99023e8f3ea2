//! The kinds of totals.

use super::SpanEnds;
use crate::{
    amount::Amount,
    stats::{Coverage, Distribution, Owner},
};
use ringtape_format::{link::Outcome, order::OrderBy, totals::Sum};
use serde::{Serialize, Serializer, ser::SerializeMap};
use std::collections::BTreeMap;

/// Serialises a map as a list, each item of which has the members of a key and of its value.
pub(super) fn entries<K: Serialize, V: Serialize, S: Serializer>(
    all: impl IntoIterator<Item = (K, V)>,
    to: S,
) -> Result<S::Ok, S::Error> {
    to.collect_seq(all.into_iter().map(|(key, value)| Both { key, value }))
}

#[derive(Serialize)]
struct Both<K, V> {
    #[serde(flatten)]
    key: K,
    #[serde(flatten)]
    value: V,
}

/// The sum of the amounts that `count!` was given.
#[derive(Clone, Debug, Default)]
pub struct Counter {
    /// The time in which the updates came.
    pub coverage: Coverage,
    /// The sum over all threads.
    pub total: Sum,
    /// Whether any amount was negative.
    pub has_fallen: bool,
    /// How long it took to count the total: the time in which any of the counter's runs was going.
    pub(super) elapsed: u64,
    /// The part of the total from before that time, as programs may count before `init`.
    pub(super) early: Sum,
    /// Each thread's part, unless it has added only zeros.
    pub threads: BTreeMap<Owner, Sum>,
    /// How many updates the total lacks.
    pub dropped: u64,
}

impl Serialize for Counter {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Part {
            total: Amount,
            rate: Option<f64>,
        }
        #[derive(Serialize)]
        struct Rest<'a> {
            threads: Vec<Both<&'a Owner, Part>>,
            dropped: u64,
        }
        let part = |total| Part { total: Amount::from(total), rate: self.rate(total) };
        let threads = self.threads.iter().map(|(key, it)| Both { key, value: part(it) }).collect();
        let key = Both { key: &self.coverage, value: part(&self.total) };
        Both { key, value: Rest { threads, dropped: self.dropped } }.serialize(to)
    }
}

impl Counter {
    /// Adds a thread's gain, which `is_early` if it is from before `init`.
    pub(super) fn add(&mut self, owner: &Owner, gain: &Sum, is_early: bool, coverage: &Coverage) {
        let ((since, until), (_, counted_until)) = (coverage.times(), self.coverage.times());
        self.elapsed += until.saturating_sub(since.max(counted_until));
        self.coverage.join(coverage);
        self.total.add(gain);
        if is_early {
            self.early.add(gain);
        }
        if *gain != Sum::default() {
            self.threads.entry(owner.clone()).or_default().add(gain);
        }
    }

    /// A part of the total, as a rate a second. What came before `init` has no time, and is left out.
    /// Which lesser parts have any amounts from before `init` is not known.
    pub fn rate(&self, part: &Sum) -> Option<f64> {
        let is_known = self.elapsed > 0 && (*part == self.total || self.early == Sum::default());
        let mut timed = part.clone();
        timed.subtract(&self.early);
        is_known.then(|| timed.as_f64() * 1e9 / self.elapsed as f64)
    }

    /// Each thread's part, the largest in size first.
    pub fn largest_parts(&self) -> Vec<(&Owner, &Sum)> {
        let mut parts = Vec::from_iter(&self.threads);
        parts.order_by(|a, b| b.1.as_f64().abs().total_cmp(&a.1.as_f64().abs()));
        parts
    }

    /// A part in percent of the total, which has no meaning once amounts cancel out.
    pub fn percent(&self, part: &Sum) -> Option<f64> {
        (!self.has_fallen).then(|| part.as_f64() * 100.0 / self.total.as_f64())
    }
}

/// The values that `gauge!` was set to.
#[derive(Clone, Debug, Serialize)]
pub struct Gauge {
    /// The time in which the updates came.
    #[serde(flatten)]
    pub coverage: Coverage,
    /// The latest value, in the run that began last.
    pub last: Amount,
    /// The least value.
    pub min: Amount,
    /// The greatest value.
    pub max: Amount,
    /// How many updates the total lacks.
    pub dropped: u64,
}

impl Gauge {
    /// Takes in a later reading.
    pub(super) fn follow(&mut self, later: &Gauge) {
        let is_less = |a: Amount, b: Amount| match (a, b) {
            (Amount::Integer(a), Amount::Integer(b)) => a < b,
            _ => a.as_f64() < b.as_f64(),
        };
        if is_less(later.min, self.min) || self.min.as_f64().is_nan() {
            self.min = later.min;
        }
        if is_less(self.max, later.max) || self.max.as_f64().is_nan() {
            self.max = later.max;
        }
        self.last = later.last;
        self.coverage.join(&later.coverage);
    }
}

/// The values of a `histogram!`, or the durations of a span or timer.
#[derive(Clone, Debug, Default, Serialize)]
pub struct HistogramTotal {
    /// The time in which the updates came.
    #[serde(flatten)]
    pub coverage: Coverage,
    /// The polls. Empty unless the histogram is of async spans.
    #[serde(flatten)]
    pub polls: Polls,
    /// The values of all threads.
    #[serde(flatten)]
    pub all: Distribution,
    /// How the spans ended. Empty unless the histogram is of spans.
    #[serde(flatten)]
    pub ends: SpanEnds,
    /// Each thread's part, unless that is empty. Only [`Trace::stats_by_thread`](crate::Trace::stats_by_thread) gives any.
    #[serde(serialize_with = "entries", skip_serializing_if = "BTreeMap::is_empty")]
    pub threads: BTreeMap<Owner, ThreadPart>,
    /// How many updates the total lacks.
    pub dropped: u64,
}

impl HistogramTotal {
    pub(super) fn add(&mut self, owner: Option<&Owner>, part: &ThreadPart, coverage: &Coverage) {
        self.coverage.join(coverage);
        self.all.merge(&part.values);
        self.ends.add(part.ends);
        if let Some(owner) = owner.filter(|_| part.values.count > 0 || part.ends.spans > 0) {
            self.threads.entry(owner.clone()).or_default().merge(part);
        }
    }
}

/// What one thread has added to a [`HistogramTotal`]. A span counts for the thread that ended it.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ThreadPart {
    /// The thread's values.
    #[serde(flatten)]
    pub values: Distribution,
    /// How the thread's spans ended.
    #[serde(flatten)]
    pub ends: SpanEnds,
    /// The durations of the spans that missed their deadlines.
    #[serde(skip)]
    pub(crate) missed: Distribution,
}

impl ThreadPart {
    pub(crate) fn merge(&mut self, other: &Self) {
        self.values.merge(&other.values);
        self.ends.add(other.ends);
        self.missed.merge(&other.missed);
    }

    /// Only the thread's spans that `missed` their deadlines, or only the others.
    pub(crate) fn only(&self, missed: bool) -> Self {
        let values = if missed { self.missed.clone() } else { self.values.without(&self.missed) };
        let ends = SpanEnds {
            spans: values.count,
            missed: Some(if missed { values.count } else { 0 }),
            deadline: self.ends.deadline,
            ..SpanEnds::default()
        };
        Self { missed: if missed { values.clone() } else { Distribution::default() }, values, ends }
    }
}

/// How many spans were cancelled. It is serialised as [`Self::exactly`].
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(into = "Option<u64>")]
pub struct Cancelled {
    /// How many spans are known to have been cancelled.
    pub count: u64,
    /// Whether more spans may have been cancelled, as the outcome of some is unknown.
    pub may_be_more: bool,
}

impl Cancelled {
    pub(crate) fn of(outcome: Outcome) -> Self {
        Self {
            count: (outcome == Outcome::Cancelled).into(),
            may_be_more: outcome == Outcome::Unknown,
        }
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.may_be_more |= other.may_be_more;
    }

    /// The count, or `None` if more spans may have been cancelled.
    pub fn exactly(self) -> Option<u64> {
        (!self.may_be_more).then_some(self.count)
    }
}

impl From<Cancelled> for Option<u64> {
    fn from(cancelled: Cancelled) -> Self {
        cancelled.exactly()
    }
}

/// What is known of the futures behind a histogram of async spans.
#[derive(Clone, Debug, Default)]
pub struct Polls {
    /// How many futures were dropped unfinished.
    pub cancelled: Cancelled,
    /// The time inside all polls.
    pub busy: u64,
    /// The longest poll of each span that had any.
    pub longest: Distribution,
}

impl Polls {
    /// So long a poll keeps an executor's other tasks waiting for longer than the system would.
    pub const BLOCKING: u64 = 10_000_000;

    /// How many spans had such a poll.
    pub fn blocking(&self) -> u64 {
        let long = self.longest.wholes().filter(|&(value, _)| value >= Self::BLOCKING);
        long.map(|(_, count)| count).fold(0, u64::saturating_add)
    }
}

impl Serialize for Polls {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("cancelled", &self.cancelled)?;
        if self.longest.count > 0 {
            map.serialize_entry("busy_ns", &self.busy)?;
            map.serialize_entry("longest_poll", &self.longest)?;
            map.serialize_entry("blocking", &self.blocking())?;
        }
        map.end()
    }
}

/// A debug counter of one run.
#[derive(Clone, Debug, Serialize)]
pub struct DebugCounter {
    /// The counter's tag.
    pub name: String,
    /// A debug counter always counts from the start of its run.
    #[serde(flatten)]
    pub coverage: Coverage,
    /// The id of the counter's process.
    pub pid: u32,
    /// How often the counter's tag was asked about.
    pub count: i64,
    /// How many executions the counter skips.
    pub skip: i64,
    /// How many executions the counter then allows.
    pub limit: i64,
}
