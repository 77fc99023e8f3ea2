//! The totals of spans, taken from their records where no sample has them.

use super::{Cancelled, Metrics, Polls};
use crate::{
    Outcome, Unit,
    source::{Run, Trace},
    stats::{
        Coverage, Key, Owner, SpanLabels,
        labels::Labels,
        reading::{Reader, read_ends},
        tally::Tally,
    },
    stream::{Filter, RecordRef, is_span},
};
use std::collections::BTreeMap;

impl Metrics {
    /// Adds the spans whose ends are among a run's records of that time.
    pub(super) fn add_spans(&mut self, trace: &Trace, run: &Run, (since, until): (u64, u64)) {
        let (index, labels) = (run.index, SpanLabels::new(run));
        let filter =
            Filter::all().between(since, until).threads_that(move |it, _| it.index == index);
        let coverage = &Coverage::of_records(trace, &filter).partial_if(true);
        let recorded = labels.recorded.iter().map(|id| Key::of(&run.catalog.metrics[id]));
        for key in recorded.filter(|key| !key.labels.is_empty()).chain(labels.plain_keys(run)) {
            self.histograms.entry(key).or_default().coverage.join(coverage);
        }
        self.add_selected(trace, &filter, coverage);
    }

    /// Adds the spans that pass a filter.
    pub(super) fn add_selected(&mut self, trace: &Trace, filter: &Filter, coverage: &Coverage) {
        let spans = filter.clone().sites(|_, site| is_span(site));
        let labels = &Vec::from_iter(trace.runs.iter().map(SpanLabels::new));
        let new = || Durations { trace, labels, tallies: BTreeMap::new() };
        let parts = read_ends(trace, &spans, (false, labels.iter().any(|it| !it.is_empty())), new);
        for ((run, thread, name, labels), tally) in parts.into_iter().flat_map(|it| it.tallies) {
            let owner = Owner::of_log(&trace.runs[run], &trace.runs[run].threads[thread]);
            let key = Key { labels, ..Key::new(name, Unit::Nanoseconds) };
            let total = self.histograms.entry(key).or_default();
            total.add(&owner, &tally.durations.values(), coverage);
            let Polls { cancelled, busy, longest } = &mut total.polls;
            cancelled.add(tally.cancelled);
            *busy = busy.saturating_add(tally.busy);
            longest.merge(&tally.longest_polls.values());
        }
    }
}

struct Durations<'t, 'l> {
    trace: &'t Trace,
    /// By run index.
    labels: &'l [SpanLabels<'t>],
    /// By the indices of run and thread, by name and by labels.
    tallies: BTreeMap<(usize, usize, &'t str, Labels), SpanTally>,
}

#[derive(Default)]
struct SpanTally {
    durations: Tally,
    cancelled: Cancelled,
    busy: u64,
    longest_polls: Tally,
}

impl<'t> Reader<'t> for Durations<'t, '_> {
    fn add(&mut self, end: &RecordRef<'t, '_>) {
        let Some((site, duration)) = end.site.zip(end.duration()) else { return };
        let labels = self.labels[end.run.index].of(site, end.payload);
        // Label sets may be thousands.
        let new = if labels.is_empty() { Tally::default } else { Tally::sparse };
        let key = (end.run.index, end.thread.index, &*site.name, labels);
        let empty = || SpanTally { durations: new(), longest_polls: new(), ..SpanTally::default() };
        let (tally, finish) = (self.tallies.entry(key).or_insert_with(empty), &end.finish);
        tally.cancelled.add(Cancelled::of(finish.outcome));
        if finish.polls > 0 {
            tally.busy = tally.busy.saturating_add(finish.busy);
            tally.longest_polls.add_whole(finish.longest_poll);
        }
        if !(finish.outcome == Outcome::Cancelled && self.trace.omits_cancelled) {
            tally.durations.add_whole(duration);
        }
    }
}
