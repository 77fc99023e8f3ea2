//! The longest spans of a name: those kept beside the totals, and those still among the records.
//!
//! Of the calls of a recursion only the outermost counts, as the others are a part of its time.

use super::{
    Dropped, LockTime, Owner,
    coverage::is_whole,
    labels::decide,
    reading::{Reader, read_ends, with_starts},
    totals::SampleTimes,
};
use crate::{
    source::{Run, Trace},
    spans::{Closed, OpenSpans, inner_calls},
    stream::{
        Filter, Finish, Matcher, Merge, RawKind, RecordRef, SPAN_FIGURES, SpanId, Timing, is_span,
    },
};
use ringtape_format::{
    catalog::{Metric, MetricKind, Site, SiteKind},
    causes::{Breakdown, Cause},
    record::KEPT_PAYLOAD,
    totals::{WorstSpan, cell::worst::SLOTS},
};
use std::{cmp::Reverse, collections::HashSet, sync::Arc};

/// How much later than its span's end the recorder is likely to have noted the time.
const NOTING_DELAY: u64 = 10_000_000;

#[derive(Clone)]
pub struct SlowSpan<'t> {
    pub run: &'t Run,
    /// The thread that it ended on.
    pub thread: Owner,
    pub start: u64,
    pub duration: u64,
    /// Both are absent for a timer, and for a span that the filter kept out of the ring.
    pub site: Option<&'t Site>,
    pub id: Option<SpanId>,
    /// Its values; only their start if the record that began it is gone.
    pub payload: Vec<u8>,
    /// Those of its totals. They are known for the spans that were kept beside those.
    pub labels: &'t [(String, String)],
    /// Absent until the record of its end has been read.
    pub finish: Option<Finish>,
    /// Where its time went.
    pub causes: Option<Breakdown>,
    /// Its waits for locks, if any are known.
    pub lock: Option<LockTime<'t>>,
    /// Whether every longer span is known too. If not, some that are gone may rank above it.
    pub is_rank_certain: bool,
}

impl<'t> SlowSpan<'t> {
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.duration)
    }

    /// The verdict, if it has [figures](Self::causes) or mostly waited for locks.
    pub fn cause(&self) -> Option<Cause> {
        let lock =
            self.lock.as_ref().filter(|it| it.total > self.duration / 2).map(|_| Cause::Lock);
        match self.causes.map(|causes| causes.verdict(self.duration)) {
            // In version 1 a span's figures do not know of locks.
            verdict @ (None | Some(Cause::Blocked)) => lock.or(verdict),
            verdict => verdict,
        }
    }

    /// Whether it is known to have a place in its thread's stack, as an async span has not.
    pub fn is_plain(&self) -> bool {
        self.site.is_some_and(|site| site.kind == SiteKind::Span)
    }

    /// Its arguments and labels as text, without its name. Not escaped.
    pub fn message(&self) -> String {
        let mut text = Vec::new();
        self.site.inspect(|site| self.run.write_message(site, &self.payload, &mut text));
        let labels = self.labels.iter().filter(|_| self.site.is_none());
        let labels = Vec::from_iter(labels.map(|(key, value)| format!("{key}={value}")));
        String::from_utf8_lossy(&text).into_owned() + &labels.join(" ")
    }

    /// Whether the thread that began it is selected.
    fn is_on(&self, trace: &Trace, filter: &Filter) -> bool {
        match self.id.and_then(|id| self.run.thread(id.thread)) {
            Some(thread) if thread.serial == self.thread.serial => {
                filter.has_thread_as(self.run, thread, &self.thread.name)
            }
            Some(thread) => filter.has_thread(self.run, thread),
            None => self.thread.is_in(trace, filter),
        }
    }

    /// The lists of worst spans have the causes, but nothing else of how a span ended.
    fn matches(&self, matcher: &Matcher<'_>, asks_for_ends: bool) -> bool {
        let known = (!asks_for_ends).then(|| Finish { causes: self.causes, ..Finish::default() });
        let timing = Some(Timing { duration: self.duration, finish: self.finish.or(known) });
        self.site.is_some_and(|it| matcher.matches_values(self.run, it, &self.payload, timing))
    }

    fn kept(run: &'t Run, metric: &'t Metric, span: &WorstSpan) -> Self {
        let site = run.catalog.site(span.site).map(|site| &**site);
        let (thread, number) = span.begin;
        Self {
            run,
            thread: Owner::new(run, &span.thread, 0),
            start: run.time(span.end_mono).saturating_sub(span.duration),
            duration: span.duration,
            site,
            id: site.map(|_| SpanId { run: run.index as u32, thread, number }),
            payload: span.payload.clone(),
            labels: &metric.labels,
            finish: None,
            causes: span.causes,
            lock: None,
            is_rank_certain: true,
        }
    }

    fn ended(record: &RecordRef<'t, '_>, duration: u64) -> Self {
        Self {
            run: record.run,
            thread: Owner::of_entry(record),
            start: record.time.saturating_sub(duration),
            duration,
            site: record.site,
            id: record.span_id(),
            payload: record.payload.to_vec(),
            labels: &[],
            finish: Some(record.finish),
            causes: record.finish.causes,
            lock: None,
            is_rank_certain: true,
        }
    }

    fn complete(&mut self, trace: &'t Trace) {
        self.find_begin(trace);
        let (run, times) = (self.run, (self.start, self.duration));
        self.lock = match self.id.filter(|_| !self.is_plain()) {
            Some(id) => LockTime::in_tree(trace, id, times),
            None => LockTime::on_thread(trace, (run, self.thread.serial), self.id, times),
        };
    }

    /// Takes the exact start and all values from the record that began it, if that is there.
    fn find_begin(&mut self, trace: &'t Trace) {
        let Some(id) = self.id.filter(|id| id.has_start_in(self.run)) else { return };
        let thread = Filter::all()
            .threads_that(move |run, it| run.index == id.run as usize && it.serial == id.thread);
        for since in [self.start.saturating_sub(NOTING_DELAY), 0] {
            let until = self.end().saturating_add(NOTING_DELAY);
            let mut merge = Merge::new(trace, &thread.clone().between(since, until));
            while let Some(record) = merge.next() {
                if matches!(record.kind, RawKind::Begin { .. }) && record.number == id.number {
                    self.start = record.time;
                    // Otherwise its latest fields are gone from the ring, and only the totals have them.
                    if record.site.map(|it| it.id) == self.site.map(|it| it.id) {
                        self.payload = record.payload.to_vec();
                    }
                    return;
                } else if record.site.is_some() && record.number > id.number {
                    break;
                }
            }
        }
    }
}

/// Whether a site is a span with this name.
pub(super) fn is_span_named(site: &Site, name: &str) -> bool {
    is_span(site) && site.name == name
}

/// An open span's values, if the filter asks about them, and the longest calls inside it.
type Call<'t> = (Vec<u8>, Vec<SlowSpan<'t>>);

/// The longest spans so far, each once.
struct Longest<'t> {
    spans: Vec<SlowSpan<'t>>,
    count: usize,
    /// A shorter span cannot be among them.
    floor: u64,
    /// Async spans that are a part of another's time.
    inner: Arc<foldhash::HashSet<SpanId>>,
}

impl<'t> Longest<'t> {
    fn new(trace: &Trace, name: &str, count: usize, window: &Filter) -> Self {
        Self { spans: Vec::new(), count, floor: 0, inner: inner_calls(trace, name, window).into() }
    }

    fn push(&mut self, span: SlowSpan<'t>) {
        self.spans.push(span);
        if self.spans.len() >= self.count.saturating_mul(2) {
            self.prune();
        }
    }

    fn push_recorded(&mut self, trace: &'t Trace, name: &str, window: &Filter) {
        let name = name.to_owned();
        let spans = window.clone().sites(move |_, site| is_span_named(site, &name));
        let of_kind = |kind| spans.clone().sites(move |_, site| site.kind == kind);
        let (count, floor) = (self.count, self.floor);
        let new = || Self { spans: Vec::new(), count, floor, inner: self.inner.clone() };
        let parts = read_ends(trace, &of_kind(SiteKind::AsyncSpan), (false, false), new);
        self.spans.extend(parts.into_iter().flat_map(|part| part.spans));

        let (plain, matcher) = (of_kind(SiteKind::Span), Matcher::for_scopes(trace, &spans));
        let plain = if matcher.is_some() { with_starts(trace, &plain) } else { plain };
        let (mut merge, mut open) =
            (Merge::unordered(trace, &plain), OpenSpans::new(trace, &plain));
        while let Some(record) = merge.next() {
            let values = if matcher.is_some() { record.payload } else { &[] };
            open.follow(
                &record,
                || (values.to_vec(), Vec::new()),
                |closed| {
                    let whole = RecordRef { payload: &closed.span.data.0, ..record };
                    let passes = record.time >= window.since
                        && matcher.as_ref().is_none_or(|it| it.matches(&whole));
                    self.close(closed, passes.then_some(&record));
                },
            );
        }
        open.finish(trace, |it| self.close(it, None));
        self.prune();
    }

    /// An open span holds the longest calls inside it, which count only if it does not.
    #[inline]
    fn close(&mut self, closed: Closed<'t, '_, Call<'t>>, end: Option<&RecordRef<'t, '_>>) {
        let found = match closed.duration().zip(end) {
            Some((duration, _)) if duration < self.floor => return,
            Some((duration, end)) => vec![SlowSpan::ended(end, duration)],
            None => closed.span.data.1,
        };
        let Some(outer) = closed.around.last_mut() else {
            return found.into_iter().for_each(|span| self.push(span));
        };
        let inner = &mut outer.data.1;
        inner.extend(found);
        if inner.len() >= self.count.saturating_mul(2) {
            inner.sort_by_key(|span| Reverse(span.duration));
            inner.truncate(self.count);
        }
    }

    fn prune(&mut self) {
        self.spans.retain(|span| span.id.is_none_or(|id| !self.inner.contains(&id)));
        self.spans.sort_by_key(|span| (Reverse(span.duration), span.start));
        let mut seen = HashSet::new();
        let identity = |it: &SlowSpan<'_>| it.id.ok_or((it.run.index, it.thread.serial, it.start));
        self.spans.retain(|span| seen.insert(identity(span)));
        self.spans.truncate(self.count);
        if self.spans.len() == self.count {
            self.floor = self.spans.last().map_or(u64::MAX, |span| span.duration);
        }
    }
}

/// Of the ends of spans that do not nest.
impl<'t> Reader<'t> for Longest<'t> {
    fn add(&mut self, record: &RecordRef<'t, '_>) {
        if let Some(duration) = record.duration().filter(|&duration| duration >= self.floor) {
            self.push(SlowSpan::ended(record, duration));
        }
    }
}

/// The `count` longest selected spans or timers called `name` that ended in `window`, longest first.
pub fn slowest<'t>(
    trace: &'t Trace,
    name: &str,
    count: usize,
    window: &Filter,
) -> Vec<SlowSpan<'t>> {
    let mut longest = Longest::new(trace, name, count, window);
    let mut kept = Vec::new();
    let asks_for_sites = window.tests_values() || window.tests_sites_or_text();
    let asks_for_ends =
        window.conditions().iter().any(|it| SPAN_FIGURES[2..].contains(&it.field()));
    let matcher = asks_for_sites.then(|| Matcher::new(trace, window));
    // For each run, the duration below which spans are missing from the totals' lists.
    let floors = Vec::from_iter(trace.runs.iter().map(|run| {
        let mut undecided = 0;
        let mut offer = |span: SlowSpan<'t>| {
            if !((window.since..=window.until).contains(&span.end()) && span.is_on(trace, window)) {
                return;
            }
            let by_labels = !window.tests_sites_or_text()
                && window.conditions().iter().all(|it| decide(span.labels, it) == Some(true));
            if by_labels
                || matcher.as_ref().is_none_or(|matcher| span.matches(matcher, asks_for_ends))
            {
                kept.push(span);
            } else if window.tests_values() && span.payload.len() >= KEPT_PAYLOAD || asks_for_ends {
                undecided = span.duration.saturating_add(1).max(undecided);
            }
        };
        let floor = offer_kept(trace, run, name, window, &mut offer);
        Floor { duration: floor.duration.max(undecided), ..floor }
    }));
    kept.sort_by_key(|span| (span.is_plain(), span.id));
    kept.dedup_by(|inner, outer| {
        let thread = |it: &SlowSpan<'_>| it.id.map(|id| (id.run, id.thread));
        outer.is_plain() && thread(inner) == thread(outer) && inner.end() <= outer.end()
    });
    longest.spans = kept;
    longest.prune();

    if floors.iter().any(|floor| floor.duration > longest.floor) {
        longest.push_recorded(trace, name, window);
    }

    let runs = trace.runs.iter().zip(floors);
    let unknown = runs.filter(|(run, it)| !(it.is_recorded && is_whole(run, window)));
    let certain_from = unknown.map(|(_, floor)| floor.duration).max().unwrap_or(0);
    for span in &mut longest.spans {
        span.is_rank_certain = span.duration >= certain_from;
        span.complete(trace);
    }
    longest.spans
}

/// Like [`slowest`], but only among the spans whose ends are still among the records.
pub fn slowest_recorded<'t>(
    trace: &'t Trace,
    name: &str,
    count: usize,
    window: &Filter,
) -> Vec<SlowSpan<'t>> {
    let mut longest = Longest::new(trace, name, count, window);
    longest.push_recorded(trace, name, window);
    longest.spans.iter_mut().for_each(|span| span.complete(trace));
    longest.spans
}

/// What a run's lists of worst spans leave out.
struct Floor {
    /// No span that they lack is longer.
    duration: u64,
    /// Whether all that they have went into the ring too.
    is_recorded: bool,
}

/// Offers the spans that were the worst at the end of the window.
fn offer_kept<'t>(
    trace: &'t Trace,
    run: &'t Run,
    name: &str,
    window: &Filter,
    offer: &mut impl FnMut(SlowSpan<'t>),
) -> Floor {
    let moments = SampleTimes::new(trace, run);
    let after = moments.times.partition_point(|&time| time < window.until);
    let totals = moments.read(after.clamp(1, moments.times.len() - 1)).totals;
    let metrics = run.catalog.metrics.values();
    let named = metrics.filter(|it| it.kind == MetricKind::Histogram && it.name == name);
    let lanes = named.flat_map(|it| {
        totals.lanes.values().filter_map(move |lane| Some((it, lane.histograms.get(&it.id)?)))
    });
    let (mut floor, mut has_any) = (Floor { duration: 0, is_recorded: true }, false);
    for (metric, histogram) in lanes {
        has_any = true;
        if window.conditions().iter().any(|it| decide(&metric.labels, it) == Some(false)) {
            continue;
        }
        histogram.worst.iter().for_each(|span| offer(SlowSpan::kept(run, metric, span)));
        floor.is_recorded &= histogram.worst.iter().all(|span| span.site != 0);
        if histogram.count() > histogram.worst.len() as u64 {
            let least = histogram.worst.get(SLOTS - 1).map(|span| span.duration);
            floor.duration = floor.duration.max(least.unwrap_or(histogram.max));
        }
    }
    let has_spans = run.catalog.sites().any(|site| is_span_named(site, name));
    if has_spans && (!has_any || Dropped::of(trace, run).touches(|key| key.name == name)) {
        floor.duration = u64::MAX;
    }
    floor
}
