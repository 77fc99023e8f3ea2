//! The totals of a trace, gathered by name and labels over its runs and lanes.

use super::{
    Cancelled, Counter, DebugCounter, Gauge, HistogramTotal, SpanEnds, ThreadPart,
    ends::Counting,
    kinds::entries,
    samples::{Reading, SampleTimes},
};
use crate::{
    source::{Run, Trace},
    stats::{Coverage, Distribution, Key, Owner},
};
use ringtape_format::{
    catalog::{Metric, MetricKind},
    order::OrderBy,
    totals::{self, Band, FIRST_EARLY_LANE, Lane, Sum, Totals},
};
use serde::{Serialize, Serializer};
use std::collections::BTreeMap;

/// What the totals of some runs gained, from start to end or in a stretch of time.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Metrics {
    /// The time that was asked about. A total that is not known for just that time has a coverage of
    /// its own.
    #[serde(flatten)]
    pub coverage: Coverage,
    /// The totals of `count!`.
    #[serde(serialize_with = "entries")]
    pub counters: BTreeMap<Key, Counter>,
    /// The totals of `gauge!`.
    #[serde(serialize_with = "entries")]
    pub gauges: BTreeMap<Key, Gauge>,
    /// The totals of `histogram!`, spans and timers.
    #[serde(serialize_with = "entries")]
    pub histograms: BTreeMap<Key, HistogramTotal>,
    /// The debug counters by run, then by tag.
    pub debug_counters: Vec<DebugCounter>,
    /// How many updates of each total were dropped, also of the totals that have no value for that
    /// reason.
    #[serde(rename = "dropped_by_name", serialize_with = "dropped_entries")]
    pub dropped: BTreeMap<Key, u64>,
    /// Whether the histograms keep each thread's part, which may take far more memory than all else.
    #[serde(skip)]
    pub(super) is_by_thread: bool,
}

fn dropped_entries<S: Serializer>(all: &BTreeMap<Key, u64>, to: S) -> Result<S::Ok, S::Error> {
    entries(all.iter().map(|(key, count)| (key, BTreeMap::from([("dropped", count)]))), to)
}

impl Metrics {
    /// The totals of all runs, from start to end.
    pub fn of(trace: &Trace) -> Self {
        Self::of_runs(trace, &trace.runs)
    }

    /// The totals of some of a trace's runs, which must be in the trace's order.
    pub fn of_runs<'t>(trace: &Trace, runs: impl IntoIterator<Item = &'t Run>) -> Self {
        let mut metrics = Self::default();
        for run in runs {
            metrics.add_whole_run(trace, &SampleTimes::new(trace, run));
        }
        metrics
    }

    /// No totals yet. If `is_by_thread`, its histograms will keep each thread's part.
    pub(super) fn empty(is_by_thread: bool) -> Self {
        Self { is_by_thread, ..Self::default() }
    }

    /// What each counter has gained a second since `earlier`, another reading of whole runs.
    pub fn rates_since(&self, earlier: &Self) -> BTreeMap<Key, f64> {
        let time = self.coverage.times().1.checked_sub(earlier.coverage.times().1);
        let rate = |(key, counter): (&Key, &Counter)| {
            let mut gain = counter.total.clone();
            if let Some(before) = earlier.counters.get(key) {
                gain.subtract(&before.total);
            }
            // Otherwise a lower total is that of another run.
            let gain = Some(gain.as_f64()).filter(|&gain| gain >= 0.0 || counter.has_fallen)?;
            Some((key.clone(), gain * 1e9 / time.filter(|&time| time > 0)? as f64))
        };
        self.counters.iter().filter_map(rate).collect()
    }

    /// Adds what a run gained between two readings.
    pub(super) fn add(&mut self, run: &Run, before: &Reading, now: &Reading) {
        if before.totals.is_merged() != now.totals.is_merged() && !before.totals.lanes.is_empty() {
            let mut both = [before.clone(), now.clone()];
            both.iter_mut().for_each(|it| it.totals.merge_lanes());
            return self.add(run, &both[0], &both[1]);
        }
        let coverage = &before.coverage_until(now).of_program(run);
        self.coverage.join(coverage);
        let counting = Counting::of(run, &now.totals);
        self.add_lanes(run, &counting, before, &now.totals, coverage);
        self.add_shared(run, before, now, coverage);
    }

    /// Adds all that a run has gained. It holds one lane at a time, where the file allows that.
    pub(super) fn add_whole_run(&mut self, trace: &Trace, moments: &SampleTimes<'_>) {
        let (run, [start, mut end]) = (moments.run, moments.empty_edges());
        let coverage = &start.coverage_until(&end).of_program(run);
        self.coverage.join(coverage);
        let mut counting = None;
        trace.totals_in_parts(run, |part| {
            let counting = counting.get_or_insert_with(|| Counting::of(run, &part));
            self.add_lanes(run, counting, &start, &part, coverage);
            end.totals.extend(Totals { lanes: BTreeMap::new(), ..part });
        });
        self.add_shared(run, &start, &end, coverage);
    }

    /// Adds what the lanes of `now` have gained.
    fn add_lanes(
        &mut self,
        run: &Run,
        counting: &Counting<'_>,
        before: &Reading,
        now: &Totals,
        coverage: &Coverage,
    ) {
        for (&number, lane) in &now.lanes {
            // A thread that counted before the run began has a second lane.
            let (earlier, is_early) =
                (before.totals.lanes.get(&number), number >= FIRST_EARLY_LANE);
            let owner = Owner::new(run, &lane.thread, lane.threads.saturating_sub(1));
            self.add_counters(run, &owner, lane.counter_gains(earlier), is_early, coverage);
            let owner = self.is_by_thread.then_some(&owner);
            for (key, mut part) in self.histogram_gains(run, lane, earlier, before.omits_cancelled)
            {
                counting.complete(&key, &mut part.ends);
                self.histograms.entry(key).or_default().add(owner, &part, coverage);
            }
        }
    }

    /// Adds what belongs to no lane. It comes after the lanes, whose totals it completes.
    fn add_shared(&mut self, run: &Run, before: &Reading, now: &Reading, coverage: &Coverage) {
        let unknown = |it: &&Metric| it.kind == MetricKind::UnknownOutcomes;
        for key in run.catalog.metrics.values().filter(unknown).map(Key::of) {
            self.histograms.entry(key).and_modify(|it| it.polls.cancelled.may_be_more = true);
        }
        self.add_gauges(run, &before.totals, &now.totals, coverage);
        for (id, &count) in &now.totals.dropped {
            let gain = count.saturating_sub(*before.totals.dropped.get(id).unwrap_or(&0));
            if let Some(metric) = run.catalog.metrics.get(id).filter(|_| gain > 0) {
                let dropped = self.dropped.entry(Key::of(metric)).or_default();
                *dropped = dropped.saturating_add(gain);
            }
        }
        for (key, &count) in &self.dropped {
            self.counters.entry(key.clone()).and_modify(|it| it.dropped = count);
            self.gauges.entry(key.clone()).and_modify(|it| it.dropped = count);
            self.histograms.entry(key.clone()).and_modify(|it| it.dropped = count);
        }
        let (first, pid) = (self.debug_counters.len(), run.info.pid);
        for (&id, &totals::DebugCounter { count, skip, limit }) in &now.totals.debug_counters {
            let Some(name) = metric(run, id).map(|it| it.name.clone()) else { continue };
            let coverage = Coverage::default().found_between((run.start(), now.time));
            self.debug_counters.push(DebugCounter { name, coverage, pid, count, skip, limit });
        }
        self.debug_counters[first..].order_by(|a, b| a.name.cmp(&b.name));
    }

    /// Adds what one thread's counters have gained.
    fn add_counters(
        &mut self,
        run: &Run,
        owner: &Owner,
        gains: impl Iterator<Item = (u16, Band, u128)>,
        is_early: bool,
        coverage: &Coverage,
    ) {
        for (id, band, gain) in gains {
            match metric(run, id).map(|it| (it.kind, Key::of(it))) {
                Some((MetricKind::Busy, key)) => {
                    let polls = &mut self.histograms.entry(key).or_default().polls;
                    polls.busy = polls.busy.saturating_add(gain as u64);
                }
                Some((MetricKind::Failed | MetricKind::RefusedStarts, _)) | None => {}
                Some((_, key)) => {
                    let counter = self.counters.entry(key).or_default();
                    counter.has_fallen |= band.is_negative();
                    counter.add(owner, &Sum::of(band, gain), is_early, coverage);
                }
            }
        }
    }

    /// What one thread's histograms have gained since they were as `earlier`. Their polls are not
    /// kept by thread, so it adds those at once.
    fn histogram_gains(
        &mut self,
        run: &Run,
        lane: &Lane,
        earlier: Option<&Lane>,
        omits_cancelled: bool,
    ) -> BTreeMap<Key, ThreadPart> {
        let mut parts = BTreeMap::<Key, ThreadPart>::new();
        for (id, band, now, before) in lane.histogram_pairs(earlier) {
            let Some(metric) = metric(run, id) else { continue };
            let polls = &mut self.histograms.entry(Key::of(metric)).or_default().polls;
            let (part, gain) = (
                parts.entry(Key::of(metric)).or_default(),
                Distribution::gained(band, now, before),
            );
            let SpanEnds { spans, missed, .. } = &mut part.ends;
            match metric.kind {
                MetricKind::Cancelled => {
                    *spans = spans.saturating_add(if omits_cancelled { gain.count } else { 0 });
                    polls.cancelled.add(Cancelled { count: gain.count, may_be_more: false });
                }
                MetricKind::LongestPolls => polls.longest.merge(&gain),
                MetricKind::Missed => (*missed, part.missed) = (Some(gain.count), gain),
                _ => {
                    *spans = spans.saturating_add(gain.count);
                    part.values.merge(&gain);
                }
            }
        }
        for (id, _, gain) in lane.counter_gains(earlier) {
            let Some(metric) = metric(run, id).filter(|it| it.kind != MetricKind::Counter) else {
                continue;
            };
            match (metric.kind, parts.get_mut(&Key::of(metric))) {
                (MetricKind::Failed, Some(part)) => part.ends.failed = Some(gain as u64),
                (MetricKind::RefusedStarts, Some(part)) => part.ends.refused_starts = gain as u64,
                _ => {}
            }
        }
        parts
    }

    /// Adds the gauges. An extreme that has not moved since `before` is taken from the two readings.
    pub(super) fn add_gauges(
        &mut self,
        run: &Run,
        before: &Totals,
        now: &Totals,
        covered: &Coverage,
    ) {
        let gauge = |figures: [_; 3]| {
            let [last, min, max] = figures.map(totals::Number::into);
            Gauge { coverage: covered.clone(), last, min, max, dropped: 0 }
        };
        for (&id, &totals::Gauge { last, min, max }) in &now.gauges {
            let of_user = metric(run, id).filter(|it| it.kind != MetricKind::Deadlines);
            let Some(key) = of_user.map(Key::of) else { continue };
            let mut gained = gauge([last, min, max]);
            if let Some(earlier) = before.gauges.get(&id) {
                let min = if min == earlier.min { last } else { min };
                let max = if max == earlier.max { last } else { max };
                gained = gauge([earlier.last; 3]);
                gained.follow(&gauge([last, min, max]));
            }
            self.gauges.entry(key).and_modify(|it| it.follow(&gained)).or_insert(gained);
        }
    }
}

fn metric(run: &Run, id: u16) -> Option<&Metric> {
    let metric = run.catalog.metrics.get(&id);
    // A live program may have named the metric since its catalog was read.
    if metric.is_none() && !run.is_alive() {
        run.report_damage("the catalog lacks the name of some totals");
    }
    metric
}
