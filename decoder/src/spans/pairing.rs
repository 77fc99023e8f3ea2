//! Pairs the beginnings of spans and contexts with their ends.
//!
//! Only when a span closes is it known whether it nests: guards can be dropped in any order. Both
//! ends come from the records' times, as a start plus a recorded duration can pass its parent's end
//! by the recorder's error in the clock's rate.

use super::{
    around::{Around, ThreadScopes},
    async_start::AsyncStart,
    model::{Branches, Close, Closed, Ending, Open, Span},
    visitor::{OnEnd, Visitor},
};
use crate::{
    source::{Loss, Trace},
    stream::{Entry, Filter, RawKind, RecordRef, SpanId},
};
use foldhash::{HashMap, HashSet};

/// The indices of a run and of a thread in it.
type StackPlace = (usize, usize);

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
        let (around, window) = (Around::new(trace, filter), (filter.since, filter.until));
        Self { around, window, early: HashMap::default(), spare: Vec::new() }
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

    /// As [`Self::follow`], but keeps no values: only `data`, if the record is a span's first.
    #[inline]
    pub fn pair(&mut self, entry: &Entry<'t>, data: T, close: impl FnMut(&Closed<'t, T>))
    where
        T: Copy,
    {
        self.follow(&RecordRef { entry, payload: &[] }, &mut OnEnd(data, close));
    }

    /// Stops waiting for the end of an async span, which may be on a thread that is not read.
    pub fn forget(&mut self, id: SpanId) {
        self.around.take_async(id);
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
                return self.close(Closed::unstacked(open, end, since), visitor);
            }
            self.around
                .numbered
                .extend(record.own_id().filter(|&own| own != id).map(|own| (own, id)));
            self.around.async_spans.insert(id, Box::new((AsyncStart::of(&open.entry), open.span)));
            return;
        };
        let end =
            (record.time, Ending::On { thread: record.thread, duration, finish: record.finish });
        if let Some(open) = self.around.take_async(id) {
            return self.close(Closed::unstacked(open, end, since), visitor);
        }
        let starter = record.run.thread(id.thread).unwrap_or(record.thread);
        let ThreadScopes { is_selected, next_async, .. } =
            self.around.stacks[record.run.index][starter.index];
        if is_selected {
            let open = self.open(record, record.called(), visitor);
            if next_async <= id.number && record.called() >= since && id.has_start_in(record.run) {
                self.early.insert(id, (open, end));
            } else {
                self.close(Closed::unstacked(open, end, since), visitor);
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
            let start = record.called().min(record.time).max(stack.floor);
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
            // The scope was too deep for the recorder to restate.
            let open = self.open(record, record.called(), visitor);
            self.close(Closed::unstacked(open, end, u64::MAX), visitor);
        }
    }

    #[inline]
    fn stack(&mut self, place: StackPlace) -> &mut ThreadScopes<'t, T> {
        &mut self.around.stacks[place.0][place.1]
    }

    #[inline]
    fn close_at(
        &mut self,
        thread: StackPlace,
        at: usize,
        (end, ending): Close<'t>,
        visitor: &mut impl Visitor<'t, Data = T>,
    ) {
        let ThreadScopes { open, floor, .. } = self.stack(thread);
        let nests = at + 1 == open.len();
        let Open { entry, span } = if nests { open.swap_remove(at) } else { open.remove(at) };
        *floor = end.max(*floor);
        let closed = Closed { entry, span, end: *floor, ending, nests };
        self.close(closed, visitor);
    }

    #[cold]
    fn close_from(
        &mut self,
        thread: StackPlace,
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
        let mut left =
            Vec::from_iter(self.around.async_spans.keys().chain(self.early.keys()).copied());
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
                let unended = self.around.take_async(id).map(|open| {
                    let may_have_ended = open.span.start < whole_since && !listed.contains(&id);
                    (open, if may_have_ended { (0, Ending::Lost) } else { end })
                });
                let Some((open, end)) = unended.or_else(|| self.early.remove(&id)) else {
                    continue;
                };
                self.close(Closed::unstacked(open, end, since), visitor);
            }
        }
    }
}
