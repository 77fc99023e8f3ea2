//! The totals of a trace, gathered by name and labels over its runs and lanes.

use super::{Coverage, Distribution};
use crate::{
    source::{Run, ThreadLog, Trace},
    stream::{Entry, Filter},
};
use ringtape_format::{
    batch::Thread,
    catalog::{Metric, MetricKind, Unit},
    link::Outcome,
    totals::{self, FIRST_EARLY_LANE, Number, Sum, Totals},
};
use std::{collections::BTreeMap, fmt};

/// What totals add up under. It prints as `name` or `name{label=value,…}`, not escaped.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub name: String,
    /// Sorted.
    pub labels: Vec<(String, String)>,
    /// Two programs may use one name for different things.
    pub unit: Unit,
}

impl Key {
    pub fn of(metric: &Metric) -> Self {
        Self { name: metric.name.clone(), labels: metric.labels.clone(), unit: metric.unit }
    }

    pub(super) fn of_span(name: &str) -> Self {
        Self { name: name.to_owned(), labels: Vec::new(), unit: Unit::Nanoseconds }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = Vec::from_iter(self.labels.iter().map(|(key, it)| format!("{key}={it}")));
        match labels.is_empty() {
            true => f.write_str(&self.name),
            false => write!(f, "{}{{{}}}", self.name, labels.join(",")),
        }
    }
}

/// How many bytes of a thread's name a worst span keeps, less those of a character that is split.
const KEPT_NAME: usize = 21;

/// The thread that a part of a total is from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner {
    /// [`Run::index`]
    pub run: usize,
    pub serial: u32,
    pub pid: u32,
    pub tid: u32,
    /// Its name, or its id if it has none. Not escaped.
    pub name: String,
    /// How many threads that had ended before it began are counted with it.
    pub earlier_threads: u64,
}

impl Owner {
    pub(super) fn new(run: &Run, thread: &Thread, earlier_threads: u64) -> Self {
        let &Thread { serial, tid, .. } = thread;
        // What is kept beside the totals may be only the start of the name.
        let (log, kept) = (run.thread(serial), thread.name());
        let start = kept.trim_end_matches(char::REPLACEMENT_CHARACTER);
        let is_cut = |name: &&String| start.len() >= KEPT_NAME && name.starts_with(start);
        let name = match log {
            Some(log) if kept.is_empty() => log.name.clone(),
            _ => log
                .and_then(|it| [&it.name].into_iter().chain(&it.names).find(is_cut))
                .cloned()
                .unwrap_or(kept),
        };
        let name = if name.is_empty() { tid.to_string() } else { name };
        Self { run: run.index, serial, pid: run.info.pid, tid, name, earlier_threads }
    }

    /// Whether it is among the selected threads. It may have totals and no records.
    pub(super) fn is_in(&self, trace: &Trace, filter: &Filter) -> bool {
        let (serial, tid, name) = (self.serial, self.tid, self.name.clone());
        let thread = ThreadLog { serial, tid, name, ..ThreadLog::default() };
        filter.has_thread(&trace.runs[self.run], &thread)
    }

    /// The thread of a record, under the name that it had then.
    pub(super) fn of_entry(entry: &Entry<'_>) -> Self {
        Self { name: entry.thread_label(), ..Self::of_log(entry.run, entry.thread) }
    }

    pub fn of_log(run: &Run, log: &ThreadLog) -> Self {
        Self::new(run, &Thread { serial: log.serial, tid: log.tid, ..Thread::NONE }, 0)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Counter {
    pub coverage: Coverage,
    pub total: Sum,
    /// Whether any amount was negative.
    pub has_fallen: bool,
    /// How long it took to count that: the time in which any of its runs was going.
    pub elapsed: u64,
    /// When that time ends.
    counted_until: u64,
    /// The part of the total from before that time, as programs may count before `init`.
    early: Sum,
    pub threads: Vec<(Owner, Sum)>,
}

impl Counter {
    /// A part of its total, a second. What came before `init` has no time, and is left out. Which
    /// lesser parts have any of that is not known.
    pub fn rate(&self, part: &Sum) -> Option<f64> {
        let is_known = self.elapsed > 0 && (*part == self.total || self.early == Sum::default());
        let mut timed = part.clone();
        timed.subtract(&self.early);
        is_known.then(|| timed.as_f64() * 1e9 / self.elapsed as f64)
    }

    /// Each thread's part, the largest in size first.
    pub fn largest_parts(&self) -> Vec<&(Owner, Sum)> {
        let mut parts = Vec::from_iter(&self.threads);
        parts.sort_by(|a, b| b.1.as_f64().abs().total_cmp(&a.1.as_f64().abs()));
        parts
    }

    /// A part in percent of the total, which has no meaning once amounts cancel out.
    pub fn percent(&self, part: &Sum) -> Option<f64> {
        (!self.has_fallen).then(|| part.as_f64() * 100.0 / self.total.as_f64())
    }
}

#[derive(Clone, Debug)]
pub struct Gauge {
    pub coverage: Coverage,
    /// In the run that began last.
    pub last: Number,
    pub min: Number,
    pub max: Number,
}

impl Gauge {
    /// Takes in a later reading.
    pub(super) fn follow(&mut self, later: &Gauge) {
        let is_less = |a: Number, b: Number| match (a, b) {
            (Number::Integer(a), Number::Integer(b)) => a < b,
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

#[derive(Clone, Debug, Default)]
pub struct Histogram {
    pub coverage: Coverage,
    pub all: Distribution,
    pub threads: Vec<(Owner, Distribution)>,
    pub polls: Polls,
}

/// How many spans were cancelled.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cancelled {
    pub count: u64,
    /// Whether more may have been, as the outcome of some is unknown.
    pub may_be_more: bool,
}

impl Cancelled {
    pub fn of(outcome: Outcome) -> Self {
        Self {
            count: (outcome == Outcome::Cancelled).into(),
            may_be_more: outcome == Outcome::Unknown,
        }
    }

    pub fn add(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.may_be_more |= other.may_be_more;
    }

    /// `None` unless that is all.
    pub fn exactly(self) -> Option<u64> {
        (!self.may_be_more).then_some(self.count)
    }
}

/// What is known of the futures behind a histogram of async spans.
#[derive(Clone, Debug, Default)]
pub struct Polls {
    /// How many were dropped unfinished.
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
        self.longest
            .values
            .iter()
            .filter(|it| it.0.as_u64() >= Self::BLOCKING)
            .map(|it| it.1)
            .fold(0, u64::saturating_add)
    }
}

/// A debug counter of one run.
#[derive(Clone, Debug)]
pub struct DebugCounter {
    pub tag: String,
    pub pid: u32,
    pub state: totals::DebugCounter,
}

#[derive(Clone, Debug, Default)]
pub struct Metrics {
    pub counters: BTreeMap<Key, Counter>,
    pub gauges: BTreeMap<Key, Gauge>,
    pub histograms: BTreeMap<Key, Histogram>,
    /// How many updates of each were dropped.
    pub dropped: BTreeMap<Key, u64>,
    /// By run, then by tag. They always count from the start of their run.
    pub debug_counters: Vec<DebugCounter>,
}

/// A run's totals from its start up to a time.
#[derive(Clone, Default)]
pub(super) struct Reading {
    pub time: u64,
    pub totals: Totals,
}

impl Reading {
    pub fn at_start(run: &Run) -> Self {
        Self { time: run.start(), totals: Totals::default() }
    }
}

impl Metrics {
    /// Those of all runs, from start to end.
    pub fn of(trace: &Trace) -> Self {
        Self::of_runs(trace, &trace.runs)
    }

    /// Those of some of a trace's runs, which must be in the trace's order.
    pub fn of_runs<'t>(trace: &Trace, runs: impl IntoIterator<Item = &'t Run>) -> Self {
        let mut metrics = Self::default();
        for run in runs {
            let (totals, coverage) = (trace.totals(run), Coverage::of_totals(trace, run));
            let latest = Reading { totals, time: coverage.times().1 };
            metrics.add(run, &Reading::at_start(run), &latest, &coverage);
        }
        metrics
    }

    /// Adds what a run gained between two readings.
    pub(super) fn add(&mut self, run: &Run, before: &Reading, now: &Reading, coverage: &Coverage) {
        if before.totals.is_merged() != now.totals.is_merged() && !before.totals.lanes.is_empty() {
            let [before, now] = [before, now].map(|Reading { totals, time }| {
                let mut totals = totals.clone();
                totals.merge_lanes();
                Reading { totals, time: *time }
            });
            return self.add(run, &before, &now, coverage);
        }
        let mut counted = BTreeMap::<u16, Counter>::new();
        for (&number, lane) in &now.totals.lanes {
            let owner = Owner::new(run, &lane.thread, lane.threads.saturating_sub(1));
            // A thread that counted before the run began has a second lane.
            let is_early = number >= FIRST_EARLY_LANE;
            let earlier = before.totals.lanes.get(&number);
            let mut gains = BTreeMap::<u16, Sum>::new();
            for (id, band, gain) in lane.counter_gains(earlier) {
                match self.polls_of(run, id) {
                    Some((_, polls)) => polls.busy = polls.busy.saturating_add(gain as u64),
                    None => {
                        counted.entry(id).or_default().has_fallen |= band.is_negative();
                        gains.entry(id).or_default().add(&Sum::of(band, gain));
                    }
                }
            }
            for (id, gain) in gains {
                let Counter { threads: parts, early, .. } = counted.entry(id).or_default();
                if is_early {
                    early.add(&gain);
                }
                match parts.iter_mut().take_while(|_| is_early).find(|it| it.0 == owner) {
                    Some((_, part)) => part.add(&gain),
                    None => parts.push((owner.clone(), gain)),
                }
            }
            let mut gains = BTreeMap::<u16, Distribution>::new();
            for (id, band, now, before) in lane.histogram_pairs(earlier) {
                gains.entry(id).or_default().merge(&Distribution::gained(band, now, before));
            }
            for (id, gain) in gains {
                match (self.polls_of(run, id), key_of(run, id)) {
                    (Some((MetricKind::Cancelled, it)), _) => {
                        it.cancelled.add(Cancelled { count: gain.count, may_be_more: false })
                    }
                    (Some((_, polls)), _) => polls.longest.merge(&gain),
                    (None, Some(key)) => self.add_values(key, (&owner, is_early), gain, coverage),
                    (None, None) => {}
                }
            }
        }
        for (id, Counter { threads, has_fallen, early, .. }) in counted {
            let Some(key) = key_of(run, id) else { continue };
            let counter = self.counters.entry(key).or_default();
            counter.coverage.join(coverage);
            counter.has_fallen |= has_fallen;
            counter.early.add(&early);
            threads.iter().for_each(|(_, part)| counter.total.add(part));
            counter.elapsed += now.time.saturating_sub(before.time.max(counter.counted_until));
            counter.counted_until = counter.counted_until.max(now.time);
            counter.threads.extend(threads.into_iter().filter(|(_, part)| *part != Sum::default()));
        }
        for (id, &count) in &now.totals.dropped {
            let gain = count.saturating_sub(*before.totals.dropped.get(id).unwrap_or(&0));
            if let Some(metric) = run.catalog.metrics.get(id).filter(|_| gain > 0) {
                let dropped = self.dropped.entry(Key::of(metric)).or_default();
                *dropped = dropped.saturating_add(gain);
            }
        }
        for metric in
            run.catalog.metrics.values().filter(|it| it.kind == MetricKind::UnknownOutcomes)
        {
            if let Some(histogram) = self.histograms.get_mut(&Key::of(metric)) {
                histogram.polls.cancelled.may_be_more = true;
            }
        }
        self.add_gauges(run, &before.totals, &now.totals, coverage);
        let first = self.debug_counters.len();
        for (&id, &state) in &now.totals.debug_counters {
            let counter = |key: Key| DebugCounter { tag: key.name, pid: run.info.pid, state };
            self.debug_counters.extend(key_of(run, id).map(counter));
        }
        self.debug_counters[first..].sort_by(|a, b| a.tag.cmp(&b.tag));
    }

    /// Where a metric belongs, if it is one of those that go with the histogram of an async span.
    fn polls_of(&mut self, run: &Run, id: u16) -> Option<(MetricKind, &mut Polls)> {
        let metric =
            run.catalog.metrics.get(&id).filter(|it| it.kind > MetricKind::DebugCounter)?;
        Some((metric.kind, &mut self.histograms.entry(Key::of(metric)).or_default().polls))
    }

    /// If the owner `is_early`, the histogram may have a part of it already.
    pub(super) fn add_values(
        &mut self,
        key: Key,
        (owner, is_early): (&Owner, bool),
        values: Distribution,
        coverage: &Coverage,
    ) {
        let histogram = self.histograms.entry(key).or_default();
        histogram.coverage.join(coverage);
        histogram.all.merge(&values);
        match histogram.threads.iter_mut().take_while(|_| is_early).find(|it| it.0 == *owner) {
            Some((_, part)) => part.merge(&values),
            None => histogram.threads.extend((values.count > 0).then(|| (owner.clone(), values))),
        }
    }

    /// An extreme that has not moved since `before` is taken from the two readings.
    pub(super) fn add_gauges(
        &mut self,
        run: &Run,
        before: &Totals,
        now: &Totals,
        coverage: &Coverage,
    ) {
        for (&id, &totals::Gauge { last, min, max }) in &now.gauges {
            let Some(key) = key_of(run, id) else { continue };
            let mut gauge = Gauge { coverage: coverage.clone(), last, min, max };
            if let Some(earlier) = before.gauges.get(&id) {
                let min = if min == earlier.min { last } else { min };
                let max = if max == earlier.max { last } else { max };
                (gauge.min, gauge.max) = (earlier.last, earlier.last);
                gauge.follow(&Gauge { coverage: coverage.clone(), last, min, max });
            }
            self.gauges.entry(key).and_modify(|it| it.follow(&gauge)).or_insert(gauge);
        }
    }
}

pub(super) fn key_of(run: &Run, id: u16) -> Option<Key> {
    let metric = run.catalog.metrics.get(&id);
    // A live program may have named it since its catalog was read.
    if metric.is_none() && !run.is_alive() {
        run.report_damage("the catalog lacks the name of some totals");
    }
    metric.filter(|it| it.kind <= MetricKind::DebugCounter).map(Key::of)
}
