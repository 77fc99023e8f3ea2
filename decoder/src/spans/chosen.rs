//! Choosing whole spans, whose thread, values and duration lie in two records.

use super::{Closed, Ending, pairing::OpenSpans};
use crate::{
    source::Trace,
    stream::{Entry, Filter, Matcher, RecordRef, Timing},
};

/// Tests records against all of a filter but its window. A span counts for the thread that began it.
pub struct SpanTest<'t> {
    threads: Option<Filter>,
    matcher: Option<Matcher<'t>>,
}

impl<'t> SpanTest<'t> {
    /// Prepares the filter's tests for each site of the trace.
    pub fn new(trace: &'t Trace, filter: &Filter) -> Self {
        let asks = filter.tests_values() || filter.tests_sites_or_text();
        let matcher = asks.then(|| Matcher::new(trace, filter));
        Self { threads: filter.tests_threads().then(|| filter.clone()), matcher }
    }

    /// Whether an event passes, or a span that began with `record` and ended with `timing`.
    #[inline]
    pub fn passes(&self, record: &RecordRef<'_, '_>, timing: Option<Timing>) -> bool {
        let Entry { run, thread, thread_name, .. } = *record.entry;
        self.matcher.as_ref().is_none_or(|it| it.matches_ended(record, timing))
            && self.threads.as_ref().is_none_or(|it| it.has_thread_as(run, thread, thread_name))
    }
}

/// Passes the verdict on the beginning of each span on to its end.
pub(crate) struct ChosenSpans<'t> {
    /// The open spans, each with whether it was chosen.
    spans: OpenSpans<'t, bool>,
    /// How many of the chosen spans have not closed.
    pub open: usize,
}

impl<'t> ChosenSpans<'t> {
    pub fn new(trace: &'t Trace, filter: &Filter) -> Self {
        Self { spans: OpenSpans::new(trace, filter), open: 0 }
    }

    /// Whether a chosen scope is open on a record's thread.
    pub fn surround(&self, entry: &Entry<'_>) -> bool {
        self.spans.around.on_thread(entry).any(|it| it.span.data)
    }

    /// Takes in the next record, and returns whether it is chosen: an end if its beginning was,
    /// and any other record if it is `chosen_alone`.
    pub fn follow(&mut self, entry: &Entry<'t>, chosen_alone: bool) -> bool {
        let mut is_chosen = chosen_alone;
        self.open += usize::from(chosen_alone && entry.opens());
        self.spans.pair(entry, chosen_alone, |closed: &Closed<'_, bool>| {
            self.open -= usize::from(closed.span.data && closed.entry.opens());
            if !matches!(closed.ending, Ending::Lost) {
                is_chosen = closed.span.data;
            }
        });
        is_chosen
    }
}
