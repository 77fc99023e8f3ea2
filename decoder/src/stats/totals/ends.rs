//! How many spans missed their deadlines, and how many failed.

use crate::{
    source::Run,
    stats::Key,
    stream::{Entry, is_span},
};
use ringtape_format::{
    catalog::{MetricKind, Unit},
    run::fact,
    totals::{Gauge, Number, Totals},
};
use serde::{Serialize, Serializer, ser::SerializeMap};
use std::collections::{BTreeMap, BTreeSet};

/// How the spans behind a distribution ended. For other values it is the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SpanEnds {
    /// How many spans the other counts are among, cancelled ones included.
    pub spans: u64,
    /// How many spans passed their deadline. `None` if none had one.
    pub missed: Option<u64>,
    /// The shortest deadline and the longest, in nanoseconds, if those are known.
    pub deadline: Option<(u64, u64)>,
    /// How many spans had the outcome `error` or `panicked`. `None` if that was not counted for all.
    pub failed: Option<u64>,
    /// How many spans had a `start:` in the future or too long ago, and were timed from their call.
    pub refused_starts: u64,
}

impl SpanEnds {
    /// The counts of the one span that `end` ends.
    #[inline]
    pub(crate) fn of(end: &Entry<'_>) -> Self {
        Self {
            spans: 1,
            missed: end.missed().map(u64::from),
            deadline: end.deadline().map(|it| (it, it)),
            failed: Some(end.finish.outcome.is_failure().into()),
            refused_starts: end.timetable.is_start_refused().into(),
        }
    }

    /// Adds the counts of other spans.
    #[inline]
    pub fn add(&mut self, other: Self) {
        let sum = |a: Option<u64>, b: Option<u64>| {
            a.or(b).map(|_| a.unwrap_or(0).saturating_add(b.unwrap_or(0)))
        };
        let is_uncounted = |it: &Self| it.spans > 0 && it.failed.is_none();
        let is_counted = !is_uncounted(self) && !is_uncounted(&other);
        self.failed = sum(self.failed, other.failed).filter(|_| is_counted);
        self.missed = sum(self.missed, other.missed);
        self.deadline = match (self.deadline, other.deadline) {
            (Some(a), Some(b)) => Some((a.0.min(b.0), a.1.max(b.1))),
            (a, b) => a.or(b),
        };
        self.spans = self.spans.saturating_add(other.spans);
        self.refused_starts = self.refused_starts.saturating_add(other.refused_starts);
    }

    /// One of these counts in percent of all the spans, unless there is no span.
    pub fn percent(&self, count: u64) -> Option<f64> {
        (self.spans > 0).then(|| count.min(self.spans) as f64 * 100.0 / self.spans as f64)
    }
}

/// Serialises only the members that apply. `deadline_ns` is `null` if the deadlines differ, or are not
/// known.
impl Serialize for SpanEnds {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(None)?;
        if let Some(missed) = self.missed {
            map.serialize_entry("missed", &missed)?;
            map.serialize_entry("missed_percent", &self.percent(missed))?;
            let deadline = self.deadline.filter(|(least, greatest)| least == greatest);
            map.serialize_entry("deadline_ns", &deadline.map(|it| it.0))?;
        }
        if let Some(failed) = self.failed {
            map.serialize_entry("failed", &failed)?;
        }
        if self.refused_starts > 0 {
            map.serialize_entry("refused_starts", &self.refused_starts)?;
        }
        map.end()
    }
}

/// What a run counts of each name's spans. A thread has no cell for a count that is still zero.
pub(super) struct Counting<'t> {
    span_names: BTreeSet<&'t str>,
    /// For the spans that have deadlines: the shortest and the longest deadline.
    deadlines: BTreeMap<Key, Option<(u64, u64)>>,
    has_failures: bool,
}

impl<'t> Counting<'t> {
    pub fn of(run: &'t Run, totals: &Totals) -> Self {
        let spans = run.catalog.sites().filter(|site| is_span(site));
        let mut span_names = BTreeSet::from_iter(spans.map(|site| &*site.name));
        let mut deadlines = BTreeMap::new();
        let nanos = |number| match number {
            Number::Integer(nanos) => nanos as u64,
            Number::Float(nanos) => nanos as u64,
        };
        // A span that the filter leaves out has totals, and no site.
        for metric in run.catalog.metrics.values().filter(|it| it.kind > MetricKind::DebugCounter) {
            span_names.insert(&metric.name);
            if matches!(metric.kind, MetricKind::Missed | MetricKind::Deadlines) {
                let known: &mut Option<_> = deadlines.entry(Key::of(metric)).or_default();
                let range = |it: &Gauge| (nanos(it.min), nanos(it.max));
                *known = totals.gauges.get(&metric.id).map(range).or(*known);
            }
        }
        Self { span_names, deadlines, has_failures: run.info.facts.contains_key(fact::FAILURES) }
    }

    /// Adds what the cells of one thread do not tell. Values that are no spans get the default.
    pub fn complete(&self, key: &Key, ends: &mut SpanEnds) {
        if key.unit != Unit::Nanoseconds || !self.span_names.contains(&*key.name) {
            return *ends = SpanEnds::default();
        }
        if let Some(&deadline) = self.deadlines.get(key) {
            (ends.missed, ends.deadline) = (ends.missed.or(Some(0)), deadline);
        }
        ends.failed = ends.failed.or(self.has_failures.then_some(0));
    }
}
