//! Totals over time, from the samples in archives.

use super::{
    Metrics,
    samples::{Reading, SampleTimes},
    spans::SpanRecords,
};
use crate::{
    ReadError, Result,
    source::{Run, Trace},
    stats::{Coverage, Key, SpanLabels, coverage::window_of, labels::decide},
    stream::Filter,
};
use ringtape_format::catalog::{Metric, MetricKind};
use std::{collections::BTreeSet, time::Duration};

/// The most steps. That is more rows than anyone reads, which a mistyped unit would ask for.
const MAX_STEPS: u64 = 100_000;

/// A run from each sample to the next, oldest first. A run without samples has one interval.
pub fn intervals<'t>(trace: &'t Trace, run: &'t Run) -> impl Iterator<Item = Metrics> + 't {
    let moments = SampleTimes::new(trace, run);
    let mut before = moments.read(0);
    (1..moments.times.len()).map(move |index| {
        let (now, mut metrics) = (moments.read(index), Metrics::default());
        metrics.add(run, &before, &now);
        before = now;
        metrics
    })
}

/// A window cut into equal lengths of time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Steps {
    since: u64,
    until: u64,
    length: u64,
}

impl Steps {
    pub fn new(trace: &Trace, window: &Filter, length: Duration) -> Result<Self> {
        let length = (length.as_nanos() as u64).max(1);
        let (since, until) = window_of(trace, window);
        if (until - since) / length > MAX_STEPS {
            let advice = "take longer ones, or a shorter stretch of time";
            return Err(ReadError::new(format!(
                "that makes more than {MAX_STEPS} steps; {advice}"
            )));
        }
        Ok(Self { since, until, length })
    }

    /// The start of the step that `time` is in, and its end.
    pub fn around(&self, time: u64) -> (u64, u64) {
        let since = self.since + time.saturating_sub(self.since) / self.length * self.length;
        (since, since.saturating_add(self.length).min(self.until).max(since))
    }

    /// What the totals gained in each step. Steps in which no sample was taken are left out.
    pub fn totals<'t>(
        self,
        trace: &'t Trace,
        is_by_thread: bool,
    ) -> impl Iterator<Item = Metrics> + 't {
        let all = Vec::from_iter(trace.runs.iter().map(|run| SampleTimes::new(trace, run)));
        let records = |moments: &SampleTimes<'t>| {
            moments.remark("steps have only the spans that are still among its events");
            SpanRecords::of_run(trace, moments.run, (self.since, self.until))
        };
        let spans = Vec::from_iter(all.iter().map(|it| (!it.is_sampled()).then(|| records(it))));
        let starts = (self.since..self.until.max(self.since + 1)).step_by(self.length as usize);
        starts.filter_map(move |start| {
            let ((since, until), mut metrics) = (self.around(start), Metrics::empty(is_by_thread));
            for moments in all.iter().filter(|it| it.overlaps(since, until)) {
                if let Some(spans) = &spans[moments.run.index] {
                    metrics.add_spans(spans, moments.run, Some((since, until)));
                    metrics.coverage.join(&Coverage::of_window((since, until)));
                } else if let Some(ends) = moments.ends(since, until) {
                    metrics.add_samples(moments, ends);
                }
            }
            (metrics.coverage != Coverage::default()).then_some(metrics)
        })
    }
}

impl Metrics {
    /// What the totals gained in a window, from the last sample before its start to the last
    /// before its end, so that adjoining windows add up. Without such samples, spans are taken
    /// from the events, and the other totals cover their whole run.
    pub(crate) fn during(trace: &Trace, window: &Filter, is_by_thread: bool) -> Self {
        let mut metrics = Self::empty(is_by_thread);
        let (since, until) = (window.since, window.until);
        let all = trace.runs.iter().map(|run| SampleTimes::new(trace, run));
        for moments in all.filter(|it| it.overlaps(since, until)) {
            let (run, (start, end)) = (moments.run, moments.edges());
            if since <= start && until >= end {
                metrics.add_whole_run(trace, &moments);
            } else if let Some(ends) = moments.ends(since, until)
                && (ends[0].time, ends[1].time) != (start, end)
            {
                metrics.add_samples(&moments, ends);
            } else {
                moments.remark("spans are taken from its events, and other totals cover the run");
                let mut asked = Coverage::of_window((since.max(start), until.min(end)));
                asked.join(&metrics.coverage);
                metrics.add(run, &moments.read(0), &without_spans(run, moments.read_last()));
                metrics.add_spans(&SpanRecords::of_run(trace, run, (since, until)), run, None);
                metrics.coverage = asked;
            }
        }
        if metrics.coverage == Coverage::default() {
            trace.notes.remark("no run was going in that time".to_owned());
            metrics.coverage = Coverage::of_window(window_of(trace, window));
        }
        metrics
    }

    /// The totals whose labels pass a filter's conditions. Totals have no other fields, so the
    /// other spans are taken from the events.
    pub(super) fn matching(trace: &Trace, filter: &Filter, is_by_thread: bool) -> Self {
        let verdict = |labels: &[_]| {
            let all = filter.conditions().iter().map(|it| decide(labels, it));
            let is_only_about_values = !filter.tests_sites_or_text() && !filter.tests_threads();
            all.collect::<Option<Vec<bool>>>()
                .filter(|_| is_only_about_values)
                .map(|it| !it.contains(&false))
        };
        let all = trace.runs.iter().flat_map(|run| run.catalog.metrics.values());
        let labelled = Vec::from_iter(all.filter(|it| verdict(&it.labels).is_some()));
        let mut metrics = match labelled.is_empty() {
            true => {
                Self { coverage: Coverage::of_records(trace, filter), ..Self::empty(is_by_thread) }
            }
            false => Self::during(trace, filter, is_by_thread),
        };
        let passes = |key: &Key| verdict(&key.labels) == Some(true);
        metrics.counters.retain(|key, _| passes(key));
        metrics.gauges.retain(|key, _| passes(key));
        metrics.histograms.retain(|key, _| passes(key));
        metrics.dropped.retain(|key, _| passes(key));
        metrics.debug_counters.clear();
        let answered = labelled.iter().filter(|it| it.kind == MetricKind::Histogram);
        let answered = BTreeSet::from_iter(answered.map(|it| it.name.clone()));
        let others = filter.clone().sites(move |_, site| !answered.contains(&site.name));
        metrics.add_selected(&SpanRecords::new(trace, &others), None);
        metrics
    }

    fn add_samples(&mut self, moments: &SampleTimes<'_>, [before, now]: [Reading; 2]) {
        // Gauges keep their extremes only since the start, so the samples between tell more.
        if !now.totals.gauges.is_empty() {
            for index in moments.index_at(before.time) + 1..moments.index_at(now.time) {
                let between = moments.read(index).totals;
                self.add_gauges(
                    moments.run,
                    &before.totals,
                    &between,
                    &before.coverage_until(&now),
                );
            }
        }
        self.add(moments.run, &before, &now);
    }
}

/// A reading without the totals that the spans among a run's records feed.
fn without_spans(run: &Run, mut reading: Reading) -> Reading {
    let (spans, metric) = (SpanLabels::new(run).recorded, |id: &u16| run.catalog.metrics.get(id));
    let names = Vec::from_iter(spans.iter().filter_map(metric).map(|it| &it.name));
    let is_part = |it: &Metric| it.kind > MetricKind::DebugCounter && names.contains(&&it.name);
    let is_of_spans = |id: &u16| spans.contains(id) || metric(id).is_some_and(is_part);
    for lane in reading.totals.lanes.values_mut() {
        lane.histograms.retain(|id, _| !is_of_spans(id));
        lane.counters.retain(|id, _| !is_of_spans(id));
    }
    reading
}
