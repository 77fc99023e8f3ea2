//! Reading records so that each span comes once, when it closes.

use super::{Around, Closed, SpanTest, Visitor, pairing::OpenSpans, visitor::OnEnd};
use crate::{
    Result,
    source::{Run, ThreadLog, Trace},
    stream::{Filter, Merge, RawKind, Record, RecordRef},
};
use ringtape_format::catalog::SiteKind;

/// How many batches back the last record before a time is looked for. The batch in which that time lies
/// may have begun without a record, and excerpts may have only polls.
const SEARCHED_BATCHES: usize = 32;

/// Shows a [`Visitor`] the records of a filter. It leaves the conditions on spans to a [`SpanTest`].
pub(crate) struct Walk<'t, T> {
    merge: Merge<'t>,
    spans: OpenSpans<'t, T>,
}

impl<'t, T> Walk<'t, T> {
    /// A walk in time order. If the filter has async spans, it reads every thread, for their ends.
    pub fn new(trace: &'t Trace, filter: &Filter) -> Self {
        let wider = if has_async(trace, filter) { &filter.on_any_thread() } else { filter };
        Self { merge: Merge::new(trace, wider), spans: OpenSpans::new(trace, filter) }
    }

    /// A faster walk, in order only within each thread unless there are async spans.
    pub fn unordered(trace: &'t Trace, filter: &Filter) -> Self {
        if has_async(trace, filter) {
            return Self::new(trace, filter);
        }
        Self { merge: Merge::unordered(trace, filter), spans: OpenSpans::new(trace, filter) }
    }

    /// A walk of just the filter's threads, which reports no progress.
    pub fn quiet(trace: &'t Trace, filter: &Filter) -> Self {
        Self { merge: Merge::quiet(trace, filter), spans: OpenSpans::new(trace, filter) }
    }

    /// Goes on until the visitor is done, and returns true, or else closes what is left open.
    pub fn run(&mut self, visitor: &mut impl Visitor<'t, Data = T>) -> bool {
        while !visitor.is_done() {
            let Some(record) = self.merge.next() else {
                self.spans.finish(visitor);
                return false;
            };
            self.spans.follow(&record, visitor);
        }
        true
    }
}

impl<'t> Walk<'t, ()> {
    /// Hands each span and context to `visit`.
    pub fn for_each(mut self, visit: impl FnMut(&Closed<'t>)) {
        self.run(&mut OnEnd((), visit));
    }
}

/// Whether any async span passes a filter's tests of sites.
pub(crate) fn has_async(trace: &Trace, filter: &Filter) -> bool {
    trace.runs.iter().any(|run| {
        run.catalog.sites().any(|it| it.kind == SiteKind::AsyncSpan && filter.has_site(run, it))
    })
}

/// Reads the filter's threads one after the other, each for a `new` visitor until the visitor is done.
/// Each thread begins with the scopes that were open at the start of the window, even if it is silent.
/// `new` also gets the thread's last record before the window, if that is known.
pub(crate) fn walk_threads<'t, V: Visitor<'t>>(
    trace: &'t Trace,
    filter: &Filter,
    mut new: impl FnMut(&'t Run, &'t ThreadLog, Option<Record<'t>>) -> V,
) -> Vec<V> {
    let mut merge = Merge::quiet(trace, &filter.clone().threads_that(|_, _| false));
    let (mut spans, mut visitors) = (OpenSpans::new(trace, filter), Vec::new());
    for run in &trace.runs {
        let tail_reader = std::cell::LazyCell::new(|| trace.tail_reader(run));
        for thread in run.threads.iter().filter(|it| filter.has_thread(run, it)) {
            let before = last_before(&mut merge, run, thread, filter.since);
            let (mut visitor, mut is_silent) = (new(run, thread, before), true);
            merge.set_window(filter.since, filter.until);
            merge.turn_to(run, thread);
            while let Some(record) = merge.next().filter(|_| !visitor.is_done()) {
                is_silent &= record.site.is_none();
                spans.follow(&record, &mut visitor);
            }
            if is_silent {
                tail_reader(thread)
                    .open
                    .iter()
                    .for_each(|it| spans.follow(&it.record(), &mut visitor));
            }
            visitors.push(visitor);
        }
    }
    visitors
}

/// The last record that a thread made before `time`, unless a later record may be gone.
fn last_before<'t>(
    merge: &mut Merge<'t>,
    run: &'t Run,
    thread: &'t ThreadLog,
    time: u64,
) -> Option<Record<'t>> {
    let earlier = thread.batches.partition_point(|it| run.time(it.start) < time);
    let mut last = None::<Record<'t>>;
    for batch in thread.batches[..earlier].iter().rev().take(SEARCHED_BATCHES) {
        merge.set_window(run.time(batch.start), time - 1);
        merge.turn_to(run, thread);
        while let Some(record) = merge.next() {
            if record.site.is_some() && !matches!(record.kind, RawKind::Open { .. }) {
                let last = last.get_or_insert_with(|| record.keep());
                last.entry = *record.entry;
                record.payload.clone_into(&mut last.payload);
            }
        }
        if let Some(next) = last.as_ref().map(|it| it.entry.number.saturating_add(1)) {
            return last.filter(|_| next == thread.written || thread.has(next));
        }
    }
    None
}

/// What [`walk`] yields.
pub enum Piece<'t, 'a> {
    /// An event, or a note such as a mark of loss.
    Instant(RecordRef<'t, 'a>),
    /// A span or context, and the record that it has.
    Closed(RecordRef<'t, 'a>, &'a Closed<'t>),
}

/// Tells `visit` of all that is selected, each span at its end, until it fails.
pub fn walk<'t>(
    trace: &'t Trace,
    filter: &Filter,
    visit: impl FnMut(Piece<'t, '_>) -> Result<()>,
) -> Result<()> {
    let test = SpanTest::new(trace, &filter.on_any_thread());
    let mut pieces = Pieces { filter, test, visit, result: Ok(()) };
    Walk::new(trace, filter).run(&mut pieces);
    pieces.result
}

struct Pieces<'t, 'f, F> {
    filter: &'f Filter,
    test: SpanTest<'t>,
    visit: F,
    result: Result<()>,
}

impl<'t, F: FnMut(Piece<'t, '_>) -> Result<()>> Visitor<'t> for Pieces<'t, '_, F> {
    type Data = ();

    fn see(&mut self, record: &RecordRef<'t, '_>, around: &mut Around<'t, ()>) -> bool {
        let is_note = || record.site.is_none() && self.filter.has_thread(record.run, record.thread);
        if record.span_id().is_none() && (around.has_thread(record) || is_note()) {
            self.result = (self.visit)(Piece::Instant(*record));
        }
        true
    }

    fn begin(&mut self, _: &RecordRef<'t, '_>, _: &mut Around<'t, ()>) {}

    fn end(&mut self, closed: &mut Closed<'t>, _: &mut Around<'t, ()>) {
        if self.result.is_ok() && self.test.passes(&closed.record(), closed.timing()) {
            self.result = (self.visit)(Piece::Closed(closed.record(), closed));
        }
    }

    fn is_done(&self) -> bool {
        self.result.is_err()
    }
}
