//! The totals of spans, taken from their records where no sample has them.

use super::{Cancelled, Metrics, Polls, SpanEnds, ThreadPart};
use crate::{
    Outcome, Unit,
    source::{Run, Trace},
    stats::{
        Coverage, Key, Owner, Sites, SpanLabels,
        coverage::Losses,
        labels::Labels,
        reading::{Reader, read_ends},
        tally::Tally,
    },
    stream::{Filter, RecordRef, is_span},
};
use foldhash::HashMap;
use std::collections::BTreeMap;

/// The spans that pass a filter, and what each name's figures cover.
pub(super) struct SpanRecords<'t> {
    trace: &'t Trace,
    filter: Filter,
    /// The labels of each run's spans, by the run's index.
    labels: Vec<SpanLabels<'t>>,
    /// Each name has its own coverage, so that a busy thread does not cut short the spans of a quiet
    /// thread.
    coverages: HashMap<&'t str, Coverage>,
}

impl<'t> SpanRecords<'t> {
    pub fn new(trace: &'t Trace, filter: &Filter) -> Self {
        let filter = filter.clone().sites(|_, site| is_span(site));
        let (losses, mut coverages) = (Losses::new(trace, &filter, true), HashMap::default());
        for name in Sites::selected(trace, &filter).iter().map(|site| &*site.name) {
            coverages.entry(name).or_insert_with(|| losses.coverage(|site| site.name == name));
        }
        Self { trace, filter, labels: trace.runs.iter().map(SpanLabels::new).collect(), coverages }
    }

    /// The spans of one run in a window.
    pub fn of_run(trace: &'t Trace, run: &Run, (since, until): (u64, u64)) -> Self {
        Self::new(trace, &Filter::all().between(since, until).in_run(run))
    }
}

impl Metrics {
    /// Adds the spans of a run that ended in a `step` of their window, or in all of it. Names that have
    /// no such span get empty totals.
    pub(super) fn add_spans(
        &mut self,
        spans: &SpanRecords<'_>,
        run: &Run,
        step: Option<(u64, u64)>,
    ) {
        let labels = &spans.labels[run.index];
        let recorded = labels.recorded.iter().map(|id| Key::of(&run.catalog.metrics[id]));
        for key in recorded.filter(|key| !key.labels.is_empty()).chain(labels.plain_keys(run)) {
            let Some(all) = spans.coverages.get(&*key.name) else { continue };
            let coverage = step.map_or_else(|| all.clone(), |step| all.within(step));
            // A step of which nothing is left did not have zero spans.
            if step.is_none() || !coverage.stretches().is_empty() {
                self.histograms.entry(key).or_default().coverage.join(&coverage.partial_if(true));
            }
        }
        self.add_selected(spans, step);
    }

    /// Adds the spans that ended in a `step` of their window, or in all of it. A step's end is left to
    /// the next step, unless the step is the last.
    pub(super) fn add_selected(&mut self, spans: &SpanRecords<'_>, step: Option<(u64, u64)>) {
        let (trace, (since, until)) = (spans.trace, step.unwrap_or((0, u64::MAX)));
        let filter =
            spans.filter.clone().between(since, until - u64::from(until < spans.filter.until));
        let new = || Durations { spans, tallies: BTreeMap::new() };
        let has_labels = spans.labels.iter().any(|it| !it.is_empty());
        let parts = read_ends(trace, &filter, false, has_labels, new);
        for ((run, thread, name, labels), tally) in parts.into_iter().flat_map(|it| it.tallies) {
            let owner = Owner::of_log(&trace.runs[run], &trace.runs[run].threads[thread]);
            let key = Key { labels, ..Key::new(name, Unit::Nanoseconds) };
            let (total, all) = (self.histograms.entry(key).or_default(), &spans.coverages[name]);
            let coverage = step.map_or_else(|| all.clone(), |step| all.within(step));
            let (values, missed) = (tally.durations.values(), tally.missed.values());
            total.add(
                self.is_by_thread.then_some(&owner),
                &ThreadPart { values, ends: tally.ends, missed },
                &coverage,
            );
            let Polls { cancelled, busy, longest } = &mut total.polls;
            cancelled.add(tally.cancelled);
            *busy = busy.saturating_add(tally.busy);
            longest.merge(&tally.longest_polls.values());
        }
    }
}

struct Durations<'t, 'l> {
    spans: &'l SpanRecords<'t>,
    /// The tallies by the indices of run and thread, by name and by labels.
    tallies: BTreeMap<(usize, usize, &'t str, Labels), SpanTally>,
}

#[derive(Default)]
struct SpanTally {
    durations: Tally,
    ends: SpanEnds,
    missed: Tally,
    cancelled: Cancelled,
    busy: u64,
    longest_polls: Tally,
}

impl<'t> Reader<'t> for Durations<'t, '_> {
    fn add(&mut self, end: &RecordRef<'t, '_>) {
        let Some((site, duration)) = end.site.zip(end.duration()) else { return };
        if !self.spans.coverages.get(&*site.name).is_some_and(|it| it.includes(end)) {
            return;
        }
        let labels = self.spans.labels[end.run.index].of(site, end.payload);
        // Label sets may be thousands.
        let new = if labels.is_empty() { Tally::default } else { Tally::sparse };
        let key = (end.run.index, end.thread.index, &*site.name, labels);
        let empty = || SpanTally {
            durations: new(),
            missed: new(),
            longest_polls: new(),
            ..SpanTally::default()
        };
        let (tally, finish) = (self.tallies.entry(key).or_insert_with(empty), &end.finish);
        tally.cancelled.add(Cancelled::of(finish.outcome));
        tally.ends.add(SpanEnds::of(end));
        if end.missed() == Some(true) {
            tally.missed.add_whole(duration);
        }
        if finish.polls > 0 {
            tally.busy = tally.busy.saturating_add(finish.busy);
            tally.longest_polls.add_whole(finish.longest_poll);
        }
        if !(finish.outcome == Outcome::Cancelled && self.spans.trace.omits_cancelled) {
            tally.durations.add_whole(duration);
        }
    }
}
