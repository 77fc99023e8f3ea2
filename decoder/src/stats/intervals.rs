//! Totals over time, from the samples in archives.

use super::{
    Cancelled, Counter, Coverage, Key, Metrics, Owner,
    coverage::{end_of, window_of},
    labels::{Labels, SpanLabels},
    metrics::Reading,
    reading::{Reader, read_ends},
    tally::Tally,
};
use crate::{
    Outcome, ReadError, Result,
    source::{Run, Trace},
    stream::{Filter, RecordRef, is_span},
};
use ringtape_format::catalog::{Metric, MetricKind};
use std::{collections::BTreeMap, time::Duration};

/// More rows than anyone reads, which a mistyped unit would ask for.
const MAX_STEPS: u64 = 100_000;

/// What the totals gained in a stretch of time.
pub struct Interval {
    pub since: u64,
    pub until: u64,
    pub metrics: Metrics,
}

/// The moments at which a run's totals are known: its start, each sample, and its end.
pub(super) struct SampleTimes<'t> {
    trace: &'t Trace,
    run: &'t Run,
    pub times: Vec<u64>,
}

impl<'t> SampleTimes<'t> {
    pub fn new(trace: &'t Trace, run: &'t Run) -> Self {
        let mut times = vec![run.start()];
        times.extend(run.samples.iter().map(|sample| run.time(sample.mono).max(run.start())));
        let end = end_of(trace, run);
        if times.len() == 1 || end > times[times.len() - 1] {
            times.push(end);
        }
        Self { trace, run, times }
    }

    pub fn read(&self, index: usize) -> Reading {
        let totals = match index {
            0 => return Reading::at_start(self.run),
            _ if index == self.times.len() - 1 => self.trace.totals(self.run),
            _ => self.trace.totals_at(self.run, &self.run.samples[index - 1]),
        };
        Reading { time: self.times[index], totals }
    }

    /// The index of the last moment that is not after `time`.
    fn index_at(&self, time: u64) -> usize {
        self.times.partition_point(|&moment| moment <= time).saturating_sub(1)
    }

    /// The last reading up to `time`. If the next is no different, it holds for `time` itself.
    fn read_at(&self, time: u64) -> Reading {
        let index = self.index_at(time);
        let mut reading = self.read(index);
        let is_between = time > reading.time && index + 1 < self.times.len();
        if is_between && self.read(index + 1).totals == reading.totals {
            reading.time = time;
        }
        reading
    }

    fn end(&self) -> u64 {
        self.times[self.times.len() - 1]
    }
}

/// A run from each sample to the next, oldest first. One without samples has one interval.
pub fn intervals<'t>(trace: &'t Trace, run: &'t Run) -> impl Iterator<Item = Interval> + 't {
    let moments = SampleTimes::new(trace, run);
    let whole = Coverage::of_totals(trace, run).partial_if(moments.times.len() > 2);
    let mut before = moments.read(0);
    (1..moments.times.len()).map(move |index| {
        let (now, mut metrics) = (moments.read(index), Metrics::default());
        metrics.add(run, &before, &now, &whole.clone().found_between((before.time, now.time)));
        let since = std::mem::replace(&mut before, now).time;
        Interval { since, until: before.time, metrics }
    })
}

/// A window cut into equal lengths of time.
#[derive(Clone, Copy, Debug)]
pub struct Steps {
    since: u64,
    until: u64,
    length: u64,
}

impl Steps {
    pub fn new(trace: &Trace, window: &Filter, length: Duration) -> Result<Self> {
        let length = length.as_nanos() as u64;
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
    pub fn totals<'t>(self, trace: &'t Trace) -> impl Iterator<Item = Interval> + 't {
        let all = Vec::from_iter(trace.runs.iter().map(|run| SampleTimes::new(trace, run)));
        for moments in all.iter().filter(|it| !it.is_sampled()) {
            moments.remark("steps have only the spans that are still among its events");
        }
        let starts = (self.since..self.until.max(self.since + 1)).step_by(self.length as usize);
        starts.filter_map(move |start| {
            let (since, until) = self.around(start);
            let mut interval = Interval { since: u64::MAX, until: 0, metrics: Metrics::default() };
            for moments in all.iter().filter(|it| it.overlaps(since, until)) {
                if !moments.is_sampled() {
                    let last = until - u64::from(until < self.until);
                    interval.metrics.add_spans(trace, moments.run, (since, last));
                    interval.widen(since, until);
                } else if let Some(ends) = moments.ends(since, until) {
                    interval.add_samples(moments, ends);
                }
            }
            (interval.since <= interval.until).then_some(interval)
        })
    }
}

impl SampleTimes<'_> {
    fn is_sampled(&self) -> bool {
        self.run.samples.len() > 1
    }

    fn overlaps(&self, since: u64, until: u64) -> bool {
        since <= self.end() && until >= self.times[0]
    }

    /// The readings for two times, if they are not the same one.
    fn ends(&self, since: u64, until: u64) -> Option<[Reading; 2]> {
        Some([since, until].map(|time| self.read_at(time))).filter(|[a, b]| a.time < b.time)
    }

    fn remark(&self, consequence: &str) {
        let (program, pid) = (self.run.program(), self.run.info.pid);
        let cause = match self.is_sampled() {
            true => "has no sample of its totals in that time",
            false => "has no totals over time, which archives keep",
        };
        self.trace.notes.remark(format!("{program} (pid {pid}) {cause}: {consequence}"));
    }
}

impl Interval {
    /// The part of `window` in which the trace was going.
    pub fn empty(trace: &Trace, window: &Filter) -> Self {
        let (since, until) = window_of(trace, window);
        Self { since, until, metrics: Metrics::default() }
    }

    /// What the totals gained in a window, from the last sample before its start to the last
    /// before its end, so that adjoining windows add up. Without such samples, spans are taken
    /// from the events, and the other totals cover their whole run. Totals have no fields, so a
    /// filter that asks about those gets only spans.
    pub fn of(trace: &Trace, window: &Filter) -> Self {
        if window.tests_values() {
            let mut interval = Self::empty(trace, window);
            interval.metrics.add_selected(trace, window, &Coverage::of_records(trace, window));
            return interval;
        }
        let (since, until) = (window.since, window.until);
        let mut interval = Self { since: u64::MAX, until: 0, metrics: Metrics::default() };
        let all = trace.runs.iter().map(|run| SampleTimes::new(trace, run));
        for moments in all.filter(|it| it.overlaps(since, until)) {
            let (run, start, end) = (moments.run, moments.times[0], moments.end());
            if since <= start && until >= end {
                let now = moments.read(moments.times.len() - 1);
                interval.metrics.add(
                    run,
                    &Reading::at_start(run),
                    &now,
                    &Coverage::of_totals(trace, run),
                );
                interval.widen(start, end);
            } else if let Some(ends) = moments.ends(since, until)
                && (ends[0].time, ends[1].time) != (start, end)
            {
                interval.add_samples(&moments, ends);
            } else {
                moments.remark("spans are taken from its events, and other totals cover the run");
                let (mut now, spans) =
                    (moments.read(moments.times.len() - 1), SpanLabels::new(run).recorded);
                let metric = |id| run.catalog.metrics.get(id);
                let names = Vec::from_iter(spans.iter().filter_map(metric).map(|it| &it.name));
                let is_part =
                    |it: &Metric| it.kind > MetricKind::DebugCounter && names.contains(&&it.name);
                let is_of_spans = |id: &u16| {
                    spans.contains(id) || run.catalog.metrics.get(id).is_some_and(is_part)
                };
                for lane in now.totals.lanes.values_mut() {
                    lane.histograms.retain(|id, _| !is_of_spans(id));
                    lane.counters.retain(|id, _| !is_of_spans(id));
                }
                interval.metrics.add(
                    run,
                    &Reading::at_start(run),
                    &now,
                    &Coverage::of_totals(trace, run),
                );
                interval.metrics.add_spans(trace, run, (since, until));
                interval.widen(since.max(start), until.min(end));
            }
        }
        if interval.since > interval.until {
            trace.notes.remark("no run was going in that time".to_owned());
            return Self::empty(trace, window);
        }
        interval
    }

    pub fn times(&self) -> (u64, u64) {
        (self.since, self.until)
    }

    /// What each counter has gained a second since `earlier`, another reading of whole runs.
    pub fn rates_since(&self, earlier: &Self) -> BTreeMap<Key, f64> {
        let time = self.until.checked_sub(earlier.until).filter(|&time| time > 0);
        let rate = |(key, counter): (&Key, &Counter)| {
            let mut gain = counter.total.clone();
            earlier.metrics.counters.get(key).inspect(|before| gain.subtract(&before.total));
            // Otherwise a lower total is that of another run.
            let gain = Some(gain.as_f64()).filter(|&gain| gain >= 0.0 || counter.has_fallen)?;
            Some((key.clone(), gain * 1e9 / time? as f64))
        };
        self.metrics.counters.iter().filter_map(rate).collect()
    }

    fn widen(&mut self, since: u64, until: u64) {
        (self.since, self.until) = (self.since.min(since), self.until.max(until));
    }

    fn add_samples(&mut self, moments: &SampleTimes<'_>, [before, now]: [Reading; 2]) {
        let coverage = &Coverage::of_window((before.time, now.time));
        // Gauges keep their extremes only since the start, so the samples between tell more.
        if !now.totals.gauges.is_empty() {
            for index in moments.index_at(before.time) + 1..moments.index_at(now.time) {
                let between = moments.read(index).totals;
                self.metrics.add_gauges(moments.run, &before.totals, &between, coverage);
            }
        }
        self.metrics.add(moments.run, &before, &now, coverage);
        self.widen(before.time, now.time);
    }
}

impl Metrics {
    /// Adds the spans whose ends are among a run's records of that time.
    fn add_spans(&mut self, trace: &Trace, run: &Run, (since, until): (u64, u64)) {
        let index = run.index;
        let filter =
            Filter::all().between(since, until).threads_that(move |it, _| it.index == index);
        let labels = SpanLabels::new(run);
        let coverage = &Coverage::of_records(trace, &filter).partial_if(true);
        let recorded = labels.recorded.iter().map(|id| Key::of(&run.catalog.metrics[id]));
        for key in recorded.filter(|key| !key.labels.is_empty()).chain(labels.plain_keys(run)) {
            self.histograms.entry(key).or_default().coverage.join(coverage);
        }
        self.add_selected(trace, &filter, coverage);
    }

    fn add_selected(&mut self, trace: &Trace, filter: &Filter, coverage: &Coverage) {
        let spans = filter.clone().sites(|_, site| is_span(site));
        let labels = Vec::from_iter(trace.runs.iter().map(SpanLabels::new));
        let new = || Durations {
            labels: &labels,
            omits_cancelled: trace.omits_cancelled,
            tallies: BTreeMap::new(),
        };
        let (mut all, has_labels) = (new().tallies, labels.iter().any(|it| !it.is_empty()));
        let parts = read_ends(trace, &spans, (false, has_labels), new);
        for (key, (mut tally, mut polls)) in parts.into_iter().flat_map(|part| part.tallies) {
            // With labels there is one part, so no sparse tally is merged.
            if let Some(other) = all.remove(&key) {
                tally.merge(other.0);
                polls.merge(other.1);
            }
            all.insert(key, (tally, polls));
        }
        for ((run, thread, name, labels), (tally, polls)) in all {
            let owner = Owner::of_log(&trace.runs[run], &trace.runs[run].threads[thread]);
            let key = Key { labels, ..Key::of_span(name) };
            self.add_values(key.clone(), (&owner, false), tally.values(), coverage);
            let known = &mut self.histograms.entry(key).or_default().polls;
            known.cancelled.add(polls.cancelled);
            known.busy = known.busy.saturating_add(polls.busy);
            polls.longest.into_iter().for_each(|longest| known.longest.merge(&longest.values()));
        }
    }
}

struct Durations<'t, 'l> {
    /// By run index.
    labels: &'l [SpanLabels<'t>],
    /// By the indices of run and thread, by name and by labels.
    tallies: BTreeMap<(usize, usize, &'t str, Labels), (Tally, PollTally)>,
    omits_cancelled: bool,
}

#[derive(Default)]
struct PollTally {
    cancelled: Cancelled,
    busy: u64,
    longest: Option<Tally>,
}

impl PollTally {
    fn merge(&mut self, other: Self) {
        self.cancelled.add(other.cancelled);
        self.busy = self.busy.saturating_add(other.busy);
        match (&mut self.longest, other.longest) {
            (Some(own), Some(other)) => own.merge(other),
            (own @ None, other) => *own = other,
            _ => {}
        }
    }
}

impl<'t> Reader<'t> for Durations<'t, '_> {
    fn add(&mut self, end: &RecordRef<'t, '_>) {
        if let Some((site, duration)) = end.site.zip(end.duration()) {
            let labels = self.labels[end.run.index].of(site, end.payload);
            let new = if labels.is_empty() { Tally::default } else { Tally::sparse };
            let key = (end.run.index, end.thread.index, &*site.name, labels);
            let (tally, polls) =
                self.tallies.entry(key).or_insert_with(|| (new(), PollTally::default()));
            let is_cancelled = end.finish.outcome == Outcome::Cancelled;
            polls.cancelled.add(Cancelled::of(end.finish.outcome));
            if end.finish.polls > 0 {
                polls.busy = polls.busy.saturating_add(end.finish.busy);
                polls.longest.get_or_insert_with(new).add_whole(end.finish.longest_poll);
            }
            if !(is_cancelled && self.omits_cancelled) {
                tally.add_whole(duration);
            }
        }
    }
}
