//! Records as `cat` shows them: each span once, at its start, with its duration.
//!
//! Records wait in a short queue, where most spans meet their ends. For a span that is still open when
//! it leaves the queue, a [`SpanLookahead`] reads ahead.

use super::{Closed, lookahead::SpanLookahead, pairing::OpenSpans};
use crate::{
    source::{ThreadLog, Trace},
    stream::{
        Bookmark, Entry, Filter, Matcher, Merge, RawKind, Record, RecordRef, SpanId, Timetable,
    },
};
use foldhash::{HashMap, HashSet};
use std::collections::VecDeque;

/// The weight at which a parcel is full.
const PARCEL_WEIGHT: usize = 2048;
/// How many parcels wait for the ends of their spans.
const DELAY: usize = 16;
/// A span that leaves the queue without its end has been followed by at least this weight.
pub(super) const QUEUE_WEIGHT: usize = (DELAY - 1) * PARCEL_WEIGHT;

/// About how many small records' room a record takes.
#[inline]
pub(super) fn weight(record: &RecordRef<'_, '_>) -> usize {
    1 + record.payload.len() / 128
}

/// Consecutive records that own their values, and can go to another thread.
#[derive(Default)]
pub struct Parcel<'t> {
    /// The records, each with where its values end.
    entries: Vec<(Entry<'t>, usize)>,
    payloads: Vec<u8>,
    /// How many of the records begin a span that has not met its end.
    unpaired: usize,
    /// How many records at the front are left out.
    skipped: usize,
}

impl<'t> Parcel<'t> {
    #[inline]
    pub(super) fn push(&mut self, record: &RecordRef<'t, '_>) {
        self.payloads.extend_from_slice(record.payload);
        // An entry is large, and `push` would copy it twice.
        let (entry, end) = (std::slice::from_ref(record.entry), self.payloads.len());
        self.entries.extend(entry.iter().map(|entry| (*entry, end)));
    }

    #[inline]
    fn get(&self, index: usize) -> Option<RecordRef<'t, '_>> {
        let (entry, end) = self.entries.get(index)?;
        let start = index.checked_sub(1).map_or(0, |before| self.entries[before].1);
        Some(RecordRef { entry, payload: &self.payloads[start..*end] })
    }

    /// The parcel's records, in time order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = RecordRef<'t, '_>> {
        (self.skipped..self.entries.len()).filter_map(|index| self.get(index))
    }

    /// Keeps only the records that pass `test`.
    fn retain(&mut self, mut test: impl FnMut(&RecordRef<'t, '_>) -> bool) {
        if !self.iter().all(|record| test(&record)) {
            let mut kept = Self::default();
            self.iter().filter(test).for_each(|record| kept.push(&record));
            *self = kept;
        }
    }

    /// Leaves out records at the front, for as long as they pass `test`.
    pub fn skip_while(&mut self, test: impl FnMut(&RecordRef<'t, '_>) -> bool) {
        self.skipped += self.iter().take_while(test).count();
    }
}

/// Yields events, notes, and for each span or context one record:
///
/// - its `Begin`, which for a span has the duration unless it never ended;
/// - for a span whose start is gone, its `End`, or an `Open` if it never ended.
pub struct Timeline<'t> {
    trace: &'t Trace,
    merge: Merge<'t>,
    filter: Filter,
    matcher: Option<Matcher<'t>>,
    queue: VecDeque<Parcel<'t>>,
    /// How many parcels have left the queue.
    sent: usize,
    /// The open spans, each with the number of the parcel that has its `Begin`, and the index in it.
    spans: OpenSpans<'t, (usize, usize)>,
    lookahead: Option<SpanLookahead<'t>>,
    /// The weight of the records that a lookahead may read.
    reach: usize,
    /// The spans that were open at the end of their threads, for the runs that were asked about.
    never_ended: HashMap<usize, HashSet<SpanId>>,
    /// Whether spans are shown at their ends, as their starts cannot wait.
    is_following: bool,
}

impl<'t> Timeline<'t> {
    /// A timeline of the records that pass a filter.
    pub fn new(trace: &'t Trace, filter: &Filter) -> Self {
        Self::over(trace, filter, Merge::new(trace, filter))
    }

    /// For a live trace: goes on from `bookmark`, and yields each span at its `End`, and no `Open`.
    pub fn resume(trace: &'t Trace, filter: &Filter, bookmark: Bookmark) -> Self {
        trace.keep_async_values();
        let merge = Merge::resume(trace, filter, bookmark);
        Self { is_following: true, ..Self::over(trace, filter, merge) }
    }

    fn over(trace: &'t Trace, filter: &Filter, merge: Merge<'t>) -> Self {
        Self {
            trace,
            merge,
            filter: filter.clone(),
            matcher: Matcher::for_scopes(trace, filter),
            queue: VecDeque::new(),
            sent: 0,
            spans: OpenSpans::new(trace, filter),
            lookahead: None,
            reach: usize::MAX,
            never_ended: HashMap::default(),
            is_following: false,
        }
    }

    /// Has the timeline look no further for the ends of spans than this weight of records. Spans that
    /// end later have no duration.
    pub(super) fn reaching(self, reach: usize) -> Self {
        Self { reach, ..self }
    }

    /// The records one by one, which is slower than in parcels.
    pub fn records(self) -> impl Iterator<Item = Record<'t>> {
        self.flat_map(|parcel| Vec::from_iter(parcel.iter().map(|it| it.keep())))
    }

    /// Where the timeline stands, once it has yielded its last parcel.
    pub(super) fn into_bookmark(self) -> Bookmark {
        self.merge.into_bookmark()
    }

    /// Adds a parcel to the queue, unless the records have run out.
    fn fill(&mut self) -> bool {
        let mut parcel = Parcel::default();
        let mut total = 0;
        while total < PARCEL_WEIGHT
            && let Some(record) = self.merge.next()
        {
            if total == 0 {
                parcel.entries.reserve(PARCEL_WEIGHT);
                parcel.payloads.reserve(PARCEL_WEIGHT * 32);
            }
            total += weight(&record);
            let is_shown = match (record.kind, record.span_id()) {
                (RawKind::Event, _) => {
                    parcel.push(&record);
                    continue;
                }
                (RawKind::Begin { .. }, _) => !(self.is_following && record.is_span()),
                (_, None) => true,
                _ if !record.is_span() => false,
                (RawKind::End { .. }, _) => self.is_following,
                _ if record.is_async() => true,
                // A restated span stands where the thread's history resumes, and so not in every
                // window.
                (_, Some(id)) => {
                    !self.is_following
                        && is_start_gone(&record)
                        && record.run.whole_since(record.thread) == Some(record.time)
                        && never_ends(self.trace, &mut self.never_ended, id)
                }
            };
            let place = (self.sent + self.queue.len(), parcel.entries.len());
            if is_shown {
                let kept = self.is_following.then(|| async_values(self.trace, &record)).flatten();
                match kept.zip(record.site) {
                    Some((values, site)) => {
                        let entry =
                            &Entry { timetable: Timetable::of(site, &values), ..*record.entry };
                        parcel.push(&RecordRef { entry, payload: &values });
                    }
                    None => parcel.push(&record),
                }
            }
            if self.is_following || record.site.is_some() && !record.is_span() {
                continue;
            }
            parcel.unpaired += usize::from(matches!(record.kind, RawKind::Begin { .. }));
            let mut is_paired = false;
            let close = |closed: &Closed<'t, (usize, usize)>| {
                let (timing, (number, index)) = (closed.timing(), closed.span.data);
                is_paired = timing.is_some() && matches!(closed.entry.kind, RawKind::Begin { .. });
                if is_paired && let Some(queued) = number.checked_sub(self.sent) {
                    let holder = self.queue.get_mut(queued).unwrap_or(&mut parcel);
                    holder.entries[index].0.complete(timing);
                    holder.unpaired -= 1;
                }
            };
            self.spans.pair(&record, place, close);
            if !is_paired && matches!(record.kind, RawKind::End { .. }) && is_start_gone(&record) {
                parcel.push(&record);
            }
        }
        self.queue.extend((total > 0).then_some(parcel));
        total > 0
    }

    /// Asks the lookahead about the spans that have not met their ends.
    fn complete(&mut self, parcel: &mut Parcel<'t>) {
        for (entry, _) in &mut parcel.entries {
            let is_open = entry.kind == RawKind::Begin { duration: None } && entry.is_span();
            let Some(id) = entry.span_id().filter(|_| is_open) else { continue };
            self.spans.forget(id);
            if !never_ends(self.trace, &mut self.never_ended, id) {
                let lookahead =
                    SpanLookahead::at(&mut self.lookahead, self.trace, &self.filter, entry.time);
                entry.complete(lookahead.timing(id, self.reach));
                entry.is_end_lost = may_have_lost_end(entry);
            }
        }
    }
}

/// The values of the async span that `record` ends, which has none itself.
fn async_values(trace: &Trace, record: &RecordRef<'_, '_>) -> Option<Vec<u8>> {
    let id = record
        .span_id()
        .filter(|_| record.is_async() && matches!(record.kind, RawKind::End { .. }))?;
    let (site, values) = trace.async_values(record.run, id.thread, id.number)?;
    (site == record.site?.id).then_some(values)
}

fn is_start_gone(record: &RecordRef<'_, '_>) -> bool {
    !record.span_id().is_some_and(|id| id.has_start_in(record.run))
}

/// Whether a span has no duration, and records are gone that may have ended it. The caller knows that
/// the run does not list it as open.
pub(super) fn may_have_lost_end(span: &Entry<'_>) -> bool {
    let lacks_later = |it: &ThreadLog| it.dropped > 0 || span.run.has_gap(it, span.time, u64::MAX);
    span.duration().is_none()
        && match span.is_async() {
            true => span.run.threads.iter().any(lacks_later),
            false => lacks_later(span.thread),
        }
}

pub(super) fn never_ends(
    trace: &Trace,
    known: &mut HashMap<usize, HashSet<SpanId>>,
    id: SpanId,
) -> bool {
    let run = &trace.runs[id.run as usize];
    let open = || trace.tails(run).flat_map(|tail| tail.open).chain(run.open_async());
    let open = || open().filter_map(|it| it.entry.span_id());
    known.entry(run.index).or_insert_with(|| open().collect()).contains(&id)
}

impl<'t> Iterator for Timeline<'t> {
    type Item = Parcel<'t>;

    fn next(&mut self) -> Option<Parcel<'t>> {
        while self.queue.len() <= DELAY
            && self.queue.front().is_none_or(|first| first.unpaired > 0)
            && self.fill()
        {}
        let mut parcel = self.queue.pop_front()?;
        self.sent += 1;
        if parcel.unpaired > 0 {
            self.complete(&mut parcel);
        }
        if let Some(matcher) = &self.matcher {
            parcel.retain(|record| matcher.matches_scope(record));
        }
        Some(parcel)
    }
}
