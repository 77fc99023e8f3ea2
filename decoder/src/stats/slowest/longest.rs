//! Finding the longest spans of a name among those that are kept and those still among the records.

use super::{SlowSpan, is_span_named, kept::Kept};
use crate::{
    Filter, Trace,
    spans::{Around, Closed, SpanTest, Visitor, Walk, beginning_of, with_starts},
    stats::{
        Sites,
        reading::{Reader, read_ends},
        spans::Chosen,
    },
    stream::{RecordRef, SpanId, is_span},
};
use foldhash::{HashMap, HashSet};
use ringtape_format::{catalog::SiteKind, order::OrderBy};
use std::cmp::Reverse;

/// How many of a span's ancestors are looked up one by one, before all spans are read instead.
const MAX_ANCESTORS: usize = 16;

/// The `count` longest spans, longest first.
pub(super) fn find<'t>(
    trace: &'t Trace,
    chosen: &Chosen,
    count: usize,
    kept: Option<&Kept<'t>>,
) -> Vec<SlowSpan<'t>> {
    let (named, filter) = (Sites::of_span(trace, &chosen.name), &chosen.filter);
    let (listed, floor) = kept.map_or((&[][..], u64::MAX), |it| (&it.spans, it.floor));
    let mut longest = LongestSpans::new(count, 0);
    longest.extend(listed.iter().cloned());
    if floor > longest.floor {
        let of_kind = |kind| named.select(filter).sites(move |_, site| site.kind == kind);
        let new = || LongestSpans::new(count, longest.floor);
        let parts = read_ends(trace, &of_kind(SiteKind::AsyncSpan), false, false, new);
        longest.extend(parts.into_iter().flat_map(|part| part.spans));
        let plain = of_kind(SiteKind::Span);
        let plain = if filter.tests_values() { with_starts(trace, &plain) } else { plain };
        longest = OutermostCalls::read(trace, chosen, &plain, longest, &[]);
    }
    // The ends of async spans do not tell of a recursion, which may lead through any other span.
    let has_async = named.iter().any(|site| site.kind == SiteKind::AsyncSpan);
    if has_async && longest.spans.iter().any(|span| may_be_inner_call(trace, span, &chosen.name)) {
        let all =
            Filter::all().between(with_starts(trace, &named.select(filter)).since, filter.until);
        longest = OutermostCalls::read(
            trace,
            chosen,
            &all.sites(|_, site| is_span(site)),
            LongestSpans::new(count, 0),
            listed,
        );
    }
    longest.spans
}

fn may_be_inner_call(trace: &Trace, span: &SlowSpan<'_>, name: &str) -> bool {
    let mut id = span.begin;
    for _ in 0..MAX_ANCESTORS {
        let Some(first) = id.and_then(|id| beginning_of(trace, id)) else { return false };
        id = first.entry.parent_id();
        // A span that `tracing` numbered cannot be looked up.
        if first.entry.parent_name() == Some(name) || id.is_some_and(|id| id.thread == 0) {
            break;
        }
    }
    true
}

/// The longest spans so far, each once.
struct LongestSpans<'t> {
    spans: Vec<SlowSpan<'t>>,
    count: usize,
    /// A shorter span cannot be among the longest.
    floor: u64,
}

impl<'t> LongestSpans<'t> {
    fn new(count: usize, floor: u64) -> Self {
        Self { spans: Vec::new(), count, floor }
    }

    fn push(&mut self, span: SlowSpan<'t>) {
        self.spans.push(span);
        if self.spans.len() >= self.count.saturating_mul(2) {
            self.extend([]);
        }
    }

    /// Adds spans, and keeps only the longest of all, in order.
    fn extend(&mut self, spans: impl IntoIterator<Item = SlowSpan<'t>>) {
        self.spans.extend(spans);
        self.spans.order_by_key(|span| (Reverse(span.duration), span.start));
        let mut seen = HashSet::default();
        let identity =
            |it: &SlowSpan<'_>| it.begin.ok_or((it.run.index, it.thread.serial, it.start));
        self.spans.retain(|span| seen.insert(identity(span)));
        self.spans.truncate(self.count);
        if self.spans.len() == self.count {
            self.floor = self.spans.last().map_or(u64::MAX, |span| span.duration);
        }
    }
}

/// The reader for async spans, whose ends alone tell enough.
impl<'t> Reader<'t> for LongestSpans<'t> {
    fn add(&mut self, record: &RecordRef<'t, '_>) {
        if record.duration().is_some_and(|duration| duration >= self.floor) {
            self.push(SlowSpan::ended(record, record.payload));
        }
    }
}

/// Reads the chosen spans that lie inside no other chosen span.
struct OutermostCalls<'t, 'a> {
    chosen: &'a Chosen,
    test: SpanTest<'t>,
    longest: LongestSpans<'t>,
    /// For an open span: the longest calls inside it, which count only if that span does not count.
    held: HashMap<SpanId, LongestSpans<'t>>,
    /// The spans from the totals' lists whose ends have not been read.
    listed: HashMap<Option<SpanId>, &'a SlowSpan<'t>>,
}

impl<'t, 'a> OutermostCalls<'t, 'a> {
    /// Adds to `longest` what is found among the `records`, and the `listed` spans.
    fn read(
        trace: &'t Trace,
        chosen: &'a Chosen,
        records: &Filter,
        longest: LongestSpans<'t>,
        listed: &'a [SlowSpan<'t>],
    ) -> LongestSpans<'t> {
        let (test, by_id) =
            (SpanTest::new(trace, &chosen.filter), listed.iter().map(|it| (it.begin, it)));
        let mut calls =
            Self { chosen, test, longest, held: HashMap::default(), listed: by_id.collect() };
        Walk::unordered(trace, records).run(&mut calls);
        calls
            .longest
            .extend(listed.iter().filter(|it| calls.listed.contains_key(&it.begin)).cloned());
        calls.longest
    }
}

impl<'t> Visitor<'t> for OutermostCalls<'t, '_> {
    /// The innermost span of the name around a span, and the span itself if it has the name.
    type Data = (Option<SpanId>, Option<SpanId>);

    #[inline]
    fn begin(
        &mut self,
        record: &RecordRef<'t, '_>,
        around: &mut Around<'t, Self::Data>,
    ) -> Self::Data {
        let parent = around
            .parent(record)
            .map(|it| it.data)
            .or_else(|| Some(around.innermost(record)?.data));
        let is_named = record.site.is_some_and(|site| is_span_named(site, &self.chosen.name));
        (parent.and_then(|(outer, own)| own.or(outer)), record.span_id().filter(|_| is_named))
    }

    #[inline]
    fn end(&mut self, closed: &mut Closed<'t, Self::Data>, around: &mut Around<'t, Self::Data>) {
        let (outer, Some(id)) = closed.span.data else { return };
        let inner = if self.held.is_empty() { None } else { self.held.remove(&id) };
        let timing = closed.timing().filter(|_| closed.end >= self.chosen.filter.since);
        if timing.is_some_and(|it| it.duration < self.longest.floor) {
            return;
        }
        let passes = timing.is_some() && self.test.passes(&closed.record(), timing);
        let own = self.listed.remove(&Some(id)).cloned().or_else(|| {
            Some(SlowSpan::ended(&closed.last_entry().filter(|_| passes)?, &closed.span.values))
        });
        let count = self.longest.count;
        let holder = match outer.filter(|&outer| around.get(outer).is_some()) {
            Some(outer) => self.held.entry(outer).or_insert_with(|| LongestSpans::new(count, 0)),
            None => &mut self.longest,
        };
        match own {
            Some(own) => holder.push(own),
            None => inner.into_iter().flat_map(|it| it.spans).for_each(|it| holder.push(it)),
        }
    }
}
