//! Where to look for the records of a span.

use crate::{
    source::{Run, Trace},
    stream::{Filter, Merge, RawKind, Record, SpanId},
};

/// How far a span's recorded duration may differ from the time between its two records, in
/// nanoseconds. The recorder's idea of the counter's rate is rougher than the reader's.
pub(crate) const fn slack(duration: u64) -> u64 {
    duration / 64 + 1_000_000
}

/// A window that is sure to hold both records of a span with this start and duration.
pub(crate) fn time_around(start: u64, duration: u64) -> Filter {
    let (end, slack) = (start.saturating_add(duration), slack(duration));
    Filter::all().between(start.saturating_sub(slack), end.saturating_add(slack))
}

/// Widens a window to the starts of the spans that end in it, as only a start has all values.
pub(crate) fn with_starts(trace: &Trace, filter: &Filter) -> Filter {
    let mut wider = filter.clone();
    let find_earliest = |earliest: &mut u64, mut merge: Merge<'_>| {
        while let Some(record) = merge.next() {
            let start = record.called().saturating_sub(record.duration().map_or(0, slack));
            *earliest = start.min(*earliest);
        }
    };
    if filter.since > trace.start() {
        let found = trace.read_in_shares(&filter.on_any_thread(), || u64::MAX, find_earliest);
        wider.since = found.into_iter().fold(filter.since, u64::min);
    }
    wider
}

/// When the batch began that holds a span's first record.
pub(super) fn batch_start(run: &Run, id: SpanId) -> Option<u64> {
    let batches = &run.thread(id.thread)?.batches;
    batches.iter().find(|it| it.numbers.contains(&id.number)).map(|it| run.time(it.start))
}

/// The record that began a span, if the files or the run's list of open spans hold it.
pub(crate) fn beginning_of(trace: &Trace, id: SpanId) -> Option<Record<'_>> {
    let run = &trace.runs[id.run as usize];
    let Some(since) = batch_start(run, id) else {
        return run.open_async().find(|it| it.entry.span_id() == Some(id));
    };
    let mut merge = Merge::quiet(trace, &Filter::all().between(since, u64::MAX).on_thread_of(id));
    while let Some(record) = merge.next().filter(|it| it.site.is_none() || it.number <= id.number) {
        if matches!(record.kind, RawKind::Begin { .. }) && record.number == id.number {
            return Some(record.keep());
        }
    }
    None
}

impl Filter {
    /// Narrows the filter to one run of the trace that it is used on.
    pub fn in_run(self, run: &Run) -> Self {
        let index = run.index;
        self.threads_that(move |run, _| run.index == index)
    }

    /// Narrows the filter to the run of a span.
    pub(crate) fn in_run_of(self, id: SpanId) -> Self {
        self.threads_that(move |run, _| run.index == id.run as usize)
    }

    /// Narrows the filter to the thread that began a span.
    pub(crate) fn on_thread_of(self, id: SpanId) -> Self {
        self.in_run_of(id).threads_that(move |_, thread| thread.serial == id.thread)
    }
}
