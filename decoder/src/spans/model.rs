//! Spans and contexts as stretches of time, each with its beginning, its end and its parents.
//!
//! Only when a span closes is it known whether it nests: guards can be dropped in any order. Both
//! ends come from the records' times, as a start plus a recorded duration can pass its parent's end
//! by the recorder's error in the clock's rate. Memory grows only with the spans that are open at once.

use super::async_start::AsyncStart;
use crate::{
    source::{Loss, Run, ThreadLog, Trace},
    stream::{Entry, Filter, Finish, RawKind, Record, RecordRef, SpanId, Timing},
};
use foldhash::{HashMap, HashSet};
use ringtape_format::record::MAX_OPEN;

/// What is known of a span or a context beside its first record.
pub struct Span<T = ()> {
    /// When it began.
    pub start: u64,
    /// For how long it was its thread's innermost, inside the window and outside any gap.
    /// For an async span, all of its time inside the window.
    self_time: u64,
    /// Its children that do not lie on top of it in a thread's stack.
    pub branches: Branches,
    /// Which of its parent's branches it is, from 1. Zero if it is none, or the parent was not open.
    pub branch: u32,
    /// The payload of its first record.
    pub(crate) values: Vec<u8>,
    /// What the [`Visitor`] keeps about it.
    pub(crate) data: T,
}

/// The children of a span that do not lie on top of it in a thread's stack: async ones, and those in
/// its polls.
#[derive(Clone, Copy, Default)]
pub struct Branches {
    /// How many have begun.
    pub count: u32,
    open: u32,
    /// For how long any was open, up to `since`.
    covered: u64,
    since: u64,
}

impl Branches {
    fn covered_at(&self, time: u64) -> u64 {
        self.covered + if self.open > 0 { time.saturating_sub(self.since) } else { 0 }
    }

    fn set_open(&mut self, open: u32, time: u64) {
        (self.covered, self.since, self.open) = (self.covered_at(time), time.max(self.since), open);
    }
}

/// How a span closes.
#[derive(Clone, Copy)]
pub enum Ending<'t> {
    /// Its end was read.
    On {
        /// The thread that ended it.
        thread: &'t ThreadLog,
        /// What the recorder measured.
        duration: u64,
        /// Its outcome, polls and causes.
        finish: Finish,
    },
    /// It was open when the run ended, or still is.
    Never,
    /// Its end may be among records that are gone. It closes when it was last known to be open.
    Lost,
    /// It was open at the end of the window, and closes there.
    Later,
}

/// When and how a span closes.
type Close<'t> = (u64, Ending<'t>);

/// A span or a context that has not closed.
pub(crate) struct Open<'t, T> {
    /// The record that began it; if that is gone, the first that told of it.
    pub entry: Entry<'t>,
    pub span: Span<T>,
}

/// A span or a context of which no more will be read.
pub struct Closed<'t, T = ()> {
    /// The record that began it; if that is gone, the first that told of it.
    pub entry: Entry<'t>,
    /// Its start and its branches.
    pub span: Span<T>,
    /// When it closes.
    pub end: u64,
    /// How it closes.
    pub ending: Ending<'t>,
    /// Those of a thread for which this holds never overlap in part, nor start at the same time
    /// as one inside them.
    pub nests: bool,
}

impl<'t, T> Closed<'t, T> {
    /// One that has no place in its thread's stack. Its self time counts from `since` on.
    fn apart(Open { entry, span }: Open<'t, T>, (end, ending): Close<'t>, since: u64) -> Self {
        let span = Span { self_time: end.saturating_sub(span.start.max(since)), ..span };
        Self { entry, end: end.max(span.start), span, ending, nests: false }
    }

    /// Its first record.
    #[inline]
    pub(crate) fn record(&self) -> RecordRef<'t, '_> {
        RecordRef { entry: &self.entry, payload: &self.span.values }
    }

    /// All of it as one record.
    pub(crate) fn whole(&self) -> Record<'t> {
        self.record().whole_span(self.timing())
    }

    /// The record that ended it, if that was read.
    pub(crate) fn last_entry(&self) -> Option<Entry<'t>> {
        let (Ending::On { thread, duration, finish }, id) = (self.ending, self.entry.span_id()?)
        else {
            return None;
        };
        let kind = RawKind::End { thread: id.thread, number: id.number, duration };
        let has_moved = thread.serial != self.entry.thread.serial;
        let thread_name = if has_moved { &thread.name } else { self.entry.thread_name };
        Some(Entry { kind, thread, thread_name, time: self.end, finish, ..self.entry })
    }

    /// Its self time, less the time in which any of its branches was open.
    pub(crate) fn own_time(&self) -> u64 {
        let Span { start, self_time, branches, .. } = self.span;
        let whole = if self.entry.is_async() { self_time } else { self.end.saturating_sub(start) };
        if branches.count == 0 {
            self_time
        } else {
            self_time.min(whole.saturating_sub(branches.covered_at(self.end)))
        }
    }

    /// What the recorder measured, if the end was read.
    #[inline]
    pub(crate) fn timing(&self) -> Option<Timing> {
        let Ending::On { duration, finish, .. } = self.ending else { return None };
        Some(Timing { duration, finish: Some(finish) })
    }
}

impl<'t> RecordRef<'t, '_> {
    /// Any record of a scope as its `Begin`, at its start and on the thread that began it.
    pub(crate) fn whole_span(&self, timing: Option<Timing>) -> Record<'t> {
        let mut whole = self.keep();
        if let Some(id) = self.span_id() {
            (whole.entry.time, whole.entry.number) = (self.began(), id.number);
            if let Some(thread) =
                self.run.thread(id.thread).filter(|it| it.serial != self.thread.serial)
            {
                (whole.entry.thread, whole.entry.thread_name) = (thread, &thread.name);
            }
            whole.entry.complete(timing);
        }
        whole
    }
}

/// What a [`Walk`](super::Walk) tells of records and spans.
pub(crate) trait Visitor<'t> {
    /// What it keeps about each open span or context.
    type Data;

    /// Takes in each record first. One for which it returns false opens and closes nothing.
    fn see(&mut self, _record: &RecordRef<'t, '_>, _around: &mut Around<'t, Self::Data>) -> bool {
        true
    }

    /// Takes in the first record that tells of a span or context, which may be its end.
    fn begin(
        &mut self,
        record: &RecordRef<'t, '_>,
        around: &mut Around<'t, Self::Data>,
    ) -> Self::Data;

    /// Takes in a span or context that is no longer among those `around`.
    fn end(&mut self, closed: &mut Closed<'t, Self::Data>, around: &mut Around<'t, Self::Data>);

    /// Whether it needs the values of spans at their ends.
    fn wants_values(&self) -> bool {
        true
    }

    /// Whether it wants no more records.
    fn is_done(&self) -> bool {
        false
    }
}

/// A visitor that keeps the same data for each span, and has a function for their ends.
pub(super) struct OnEnd<T, F>(pub T, pub F);

impl<'t, T: Copy, F: FnMut(&Closed<'t, T>)> Visitor<'t> for OnEnd<T, F> {
    type Data = T;

    fn begin(&mut self, _: &RecordRef<'t, '_>, _: &mut Around<'t, T>) -> T {
        self.0
    }

    #[inline]
    fn end(&mut self, closed: &mut Closed<'t, T>, _: &mut Around<'t, T>) {
        self.1(closed);
    }
}

/// The spans and contexts that are open. Each counts for the thread that began it.
pub(crate) struct Around<'t, T> {
    trace: &'t Trace,
    /// By the indices of run and thread.
    stacks: Vec<Vec<Stack<'t, T>>>,
    /// Async spans, which are paired by id.
    begun: HashMap<SpanId, Box<(AsyncStart<'t>, Span<T>)>>,
    /// From the ids that `tracing` numbered to those of their records.
    numbered: HashMap<SpanId, SpanId>,
    /// The run and serial number of the thread that was last looked up, and its index.
    latest: ((u32, u32), usize),
}

/// The open scopes of one thread.
struct Stack<'t, T> {
    is_selected: bool,
    /// Outermost first, which is by the numbers of their records.
    open: Vec<Open<'t, T>>,
    /// Self time is counted up to here.
    now: u64,
    /// The earliest that the next scope may start or end.
    floor: u64,
    /// The time of its last record before a gap, until a record after it tells what is still open.
    gap: Option<u64>,
    /// The number after that of its latest async span.
    next_async: u64,
}

impl<T> Stack<'_, T> {
    fn advance(&mut self, time: u64) {
        if let Some(innermost) = self.open.last_mut() {
            innermost.span.self_time += time.saturating_sub(self.now);
        }
        self.now = self.now.max(time);
    }

    #[inline]
    fn place_of(&self, number: u64) -> Option<usize> {
        // Most are the innermost or the outermost.
        let last = self.open.len().checked_sub(1)?;
        let near = [last, 0].into_iter().find(|&at| self.open[at].entry.number == number);
        near.or_else(|| self.open.binary_search_by_key(&number, |it| it.entry.number).ok())
    }
}

impl<'t, T> Around<'t, T> {
    /// The open span with this [`Entry::own_id`].
    #[inline]
    pub fn get(&mut self, id: SpanId) -> Option<&mut Span<T>> {
        let id = if id.thread == 0 { *self.numbered.get(&id)? } else { id };
        if (id.run, id.thread) != self.latest.0 {
            let thread = self.trace.runs[id.run as usize].thread(id.thread)?;
            self.latest = ((id.run, id.thread), thread.index);
        }
        let stack = self.stacks[id.run as usize].get_mut(self.latest.1)?;
        match stack.place_of(id.number) {
            Some(at) => Some(&mut stack.open[at].span),
            None => self.begun.get_mut(&id).map(|it| &mut it.1),
        }
    }

    /// As [`Entry::parent_id`], which names only spans as deep as the recorder lists them.
    #[inline]
    pub fn parent_id(&self, entry: &Entry<'_>) -> Option<SpanId> {
        let id = entry.parent_id()?;
        if entry.depth as usize <= MAX_OPEN || self.begun.contains_key(&id) {
            return Some(id);
        }
        self.on_thread(entry).find_map(|it| it.entry.own_id()).or(Some(id))
    }

    /// The span that a record lies in directly, if that is open.
    #[inline]
    pub fn parent(&mut self, entry: &Entry<'_>) -> Option<&mut Span<T>> {
        self.get(self.parent_id(entry)?)
    }

    /// The scopes that are open on a record's thread and began before its own, innermost first.
    /// An async span is in none.
    pub fn on_thread(&self, entry: &Entry<'_>) -> impl Iterator<Item = &Open<'t, T>> {
        let own = entry.span_id().map_or(u64::MAX, |id| id.number);
        let open = self.stack(entry).filter(|_| !entry.is_async()).map_or(&[][..], |it| &it.open);
        open.iter().rev().skip_while(move |it| it.entry.number >= own)
    }

    /// The innermost span among those [on a record's thread](Self::on_thread).
    pub fn innermost(&self, entry: &Entry<'_>) -> Option<&Span<T>> {
        self.on_thread(entry).find(|it| it.entry.is_span()).map(|it| &it.span)
    }

    /// Whether the filter has a record's thread.
    pub fn has_thread(&self, entry: &Entry<'_>) -> bool {
        self.stack(entry).is_some()
    }

    fn stack(&self, entry: &Entry<'_>) -> Option<&Stack<'t, T>> {
        let stack = self.stacks[entry.run.index].get(entry.thread.index);
        stack.filter(|it| it.is_selected && entry.thread.serial != 0)
    }

    /// Tells a span's parent of it, if it is a branch. Returns which.
    #[inline]
    fn branch_off(&mut self, entry: &Entry<'t>) -> Option<u32> {
        let parent = entry.parent_id().filter(|_| entry.opens() && entry.is_span())?;
        let top = self.stack(entry)?.open.last();
        let is_plain = || {
            top.is_some_and(|top| top.entry.span_id() == Some(parent))
                || parent.thread != 0 && !self.begun.contains_key(&parent)
        };
        if !entry.is_async() && is_plain() {
            return None;
        }
        let Span { branches, .. } = self.get(parent)?;
        branches.set_open(branches.open.saturating_add(1), entry.time);
        branches.count = branches.count.saturating_add(1);
        Some(branches.count)
    }

    fn take(&mut self, id: SpanId) -> Option<Open<'t, T>> {
        let (start, span) = *self.begun.remove(&id)?;
        let open =
            Open { entry: start.entry(&self.trace.runs[id.run as usize], id, span.start), span };
        if open.entry.tracing_number != 0 {
            open.entry.own_id().and_then(|own| self.numbered.remove(&own));
        }
        Some(open)
    }
}

/// Follows records, which must be in order within each thread, and closes each span once.
pub(super) struct OpenSpans<'t, T> {
    pub around: Around<'t, T>,
    window: (u64, u64),
    /// Ends that came before their starts, as two cores' clocks can differ a little.
    early: HashMap<SpanId, (Open<'t, T>, Close<'t>)>,
    /// The buffers of values whose spans have closed.
    spare: Vec<Vec<u8>>,
}

impl<'t, T> OpenSpans<'t, T> {
    pub fn new(trace: &'t Trace, filter: &Filter) -> Self {
        let stack = |run, thread| {
            let (is_selected, now) = (filter.has_thread(run, thread), filter.since);
            Stack { is_selected, open: Vec::new(), now, floor: 0, gap: None, next_async: 0 }
        };
        let of_run = |run: &'t Run| run.threads.iter().map(|it| stack(run, it)).collect();
        let (begun, numbered, latest, early, spare) = Default::default();
        let around = Around {
            trace,
            stacks: trace.runs.iter().map(of_run).collect(),
            begun,
            numbered,
            latest,
        };
        Self { around, window: (filter.since, filter.until), early, spare }
    }

    /// Takes in the next record.
    #[inline]
    pub fn follow(&mut self, record: &RecordRef<'t, '_>, visitor: &mut impl Visitor<'t, Data = T>) {
        if !visitor.see(record, &mut self.around) {
            return;
        }
        if record.is_async() {
            self.follow_async(record, visitor);
        } else if self.around.has_thread(record) {
            self.follow_plain(record, visitor);
        }
    }

    /// As [`Self::follow`], but it keeps no values: only `data`, if the record is a span's first.
    #[inline]
    pub fn pair(&mut self, entry: &Entry<'t>, data: T, close: impl FnMut(&Closed<'t, T>))
    where
        T: Copy,
    {
        self.follow(&RecordRef { entry, payload: &[] }, &mut OnEnd(data, close));
    }

    /// Stops waiting for the end of an async span, which may be on a thread that is not read.
    pub fn forget(&mut self, id: SpanId) {
        self.around.take(id);
    }

    #[inline]
    fn open(
        &mut self,
        record: &RecordRef<'t, '_>,
        start: u64,
        visitor: &mut impl Visitor<'t, Data = T>,
    ) -> Open<'t, T> {
        let data = visitor.begin(record, &mut self.around);
        let branch = self.around.branch_off(record).unwrap_or(0);
        let payload = if visitor.wants_values() { record.payload } else { &[] };
        let mut values = self.spare.pop_if(|_| !payload.is_empty()).unwrap_or_default();
        payload.clone_into(&mut values);
        let span =
            Span { start, self_time: 0, branches: Branches::default(), branch, values, data };
        Open { entry: *record.entry, span }
    }

    #[inline]
    fn close(&mut self, mut closed: Closed<'t, T>, visitor: &mut impl Visitor<'t, Data = T>) {
        if closed.span.branch > 0
            && let Some(Span { branches, .. }) = self.around.parent(&closed.entry)
        {
            branches.set_open(branches.open.saturating_sub(1), closed.end);
        }
        visitor.end(&mut closed, &mut self.around);
        if closed.span.values.capacity() > 0 {
            self.spare.push(closed.span.values);
        }
    }

    fn follow_async(
        &mut self,
        record: &RecordRef<'t, '_>,
        visitor: &mut impl Visitor<'t, Data = T>,
    ) {
        let (Some(id), since) = (record.span_id(), self.window.0) else { return };
        let RawKind::End { duration, .. } = record.kind else {
            let stack = &mut self.around.stacks[record.run.index][record.thread.index];
            stack.next_async = id.number.saturating_add(1);
            if !stack.is_selected {
                return;
            }
            let open = self.open(record, record.time, visitor);
            if let Some((_, end)) = self.early.remove(&id) {
                return self.close(Closed::apart(open, end, since), visitor);
            }
            self.around
                .numbered
                .extend(record.own_id().filter(|&own| own != id).map(|own| (own, id)));
            self.around.begun.insert(id, Box::new((AsyncStart::of(&open.entry), open.span)));
            return;
        };
        let end =
            (record.time, Ending::On { thread: record.thread, duration, finish: record.finish });
        if let Some(open) = self.around.take(id) {
            return self.close(Closed::apart(open, end, since), visitor);
        }
        let starter = record.run.thread(id.thread).unwrap_or(record.thread);
        let Stack { is_selected, next_async, .. } =
            self.around.stacks[record.run.index][starter.index];
        if is_selected {
            let open = self.open(record, record.began(), visitor);
            if next_async <= id.number && record.began() >= since && id.has_start_in(record.run) {
                self.early.insert(id, (open, end));
            } else {
                self.close(Closed::apart(open, end, since), visitor);
            }
        }
    }

    #[inline]
    fn follow_plain(
        &mut self,
        record: &RecordRef<'t, '_>,
        visitor: &mut impl Visitor<'t, Data = T>,
    ) {
        let thread = (record.run.index, record.thread.index);
        let stack = self.stack(thread);
        let ended = match record.kind {
            RawKind::Lost { cause, .. } if cause != Loss::Dropped => {
                stack.gap.get_or_insert(stack.now);
                stack.now = stack.now.max(record.time);
                return;
            }
            _ if record.site.is_none() => return,
            // A copy does not tell which scopes have outlasted the gap around it.
            RawKind::Event if record.is_copy && stack.gap.is_some() => {
                stack.now = stack.now.max(record.time);
                return;
            }
            RawKind::End { number, .. } => stack.place_of(number),
            _ => None,
        };
        if let Some(last_seen) = stack.gap.take() {
            let shallower = stack.open.iter().take_while(|it| it.entry.depth < record.depth);
            let survivors = ended.map_or(shallower.count(), |at| at + 1);
            self.close_from(thread, survivors, (last_seen, Ending::Lost), visitor);
        }
        let stack = self.stack(thread);
        match record.kind {
            RawKind::Open { began } => stack.now = stack.now.max(began.min(record.time)),
            _ => stack.advance(record.time),
        }
        if record.opens() {
            let start = record.began().min(record.time).max(stack.floor);
            stack.floor = start.saturating_add(1);
            let open = self.open(record, start, visitor);
            self.stack(thread).open.push(open);
        } else if let RawKind::End { duration, .. } = record.kind {
            let end = (
                record.time,
                Ending::On { thread: record.thread, duration, finish: record.finish },
            );
            if let Some(at) = ended {
                return self.close_at(thread, at, end, visitor);
            }
            // It was too deep for the recorder to restate.
            let open = self.open(record, record.began(), visitor);
            self.close(Closed::apart(open, end, u64::MAX), visitor);
        }
    }

    #[inline]
    fn stack(&mut self, (run, thread): (usize, usize)) -> &mut Stack<'t, T> {
        &mut self.around.stacks[run][thread]
    }

    #[inline]
    fn close_at(
        &mut self,
        thread: (usize, usize),
        at: usize,
        (end, ending): Close<'t>,
        visitor: &mut impl Visitor<'t, Data = T>,
    ) {
        let Stack { open, floor, .. } = self.stack(thread);
        let nests = at + 1 == open.len();
        let Open { entry, span } = if nests { open.swap_remove(at) } else { open.remove(at) };
        *floor = end.max(*floor);
        let closed = Closed { entry, span, end: *floor, ending, nests };
        self.close(closed, visitor);
    }

    #[cold]
    fn close_from(
        &mut self,
        thread: (usize, usize),
        first: usize,
        end: Close<'t>,
        visitor: &mut impl Visitor<'t, Data = T>,
    ) {
        for at in (first..self.stack(thread).open.len()).rev() {
            self.close_at(thread, at, end, visitor);
        }
    }

    /// Closes all that is still open, once the records have run out.
    pub fn finish(&mut self, visitor: &mut impl Visitor<'t, Data = T>) {
        let (trace, (since, until)) = (self.around.trace, self.window);
        let mut left = Vec::from_iter(self.around.begun.keys().chain(self.early.keys()).copied());
        left.sort_unstable();
        let mut left = left.into_iter().peekable();
        for run in &trace.runs {
            let end = match trace.end_of(run) {
                end if end > until => (until, Ending::Later),
                end => (end, Ending::Never),
            };
            for thread in run.threads.iter().map(|it| (run.index, it.index)) {
                let stack = self.stack(thread);
                let end = stack.gap.map_or(end, |last_seen| (last_seen, Ending::Lost));
                stack.advance(end.0);
                self.close_from(thread, 0, end, visitor);
            }
            let listed = HashSet::from_iter(run.open_async().filter_map(|it| it.entry.span_id()));
            let whole_since = run.all_whole_since();
            while let Some(id) = left.next_if(|id| id.run as usize == run.index) {
                let unended = self.around.take(id).map(|open| {
                    let may_have_ended = open.span.start < whole_since && !listed.contains(&id);
                    (open, if may_have_ended { (0, Ending::Lost) } else { end })
                });
                let Some((open, end)) = unended.or_else(|| self.early.remove(&id)) else {
                    continue;
                };
                self.close(Closed::apart(open, end, since), visitor);
            }
        }
    }
}
