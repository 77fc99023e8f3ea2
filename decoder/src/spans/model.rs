//! Spans and contexts as stretches of time, each with its beginning, its end and its parents.
//!
//! Only when a span closes is it known whether it nests: guards can be dropped in any order. Both
//! ends come from the records' times, as a start plus a recorded duration can pass its parent's end
//! by the recorder's error in the clock's rate. Memory grows only with the spans that are open at once.

use crate::{
    source::{Loss, Run, ThreadLog, Trace},
    stream::{Entry, Filter, Finish, RawKind, SpanId, Timing},
};
use foldhash::{HashMap, HashSet};

/// A span or a context, with what the reader keeps about it.
pub struct Span<'t, T> {
    /// The record that began it; if that is gone, the first that told of it.
    pub entry: Entry<'t>,
    pub start: u64,
    /// For how long it was its thread's innermost, inside the window and outside any gap.
    /// For an async span, all of its time inside the window.
    pub self_time: u64,
    pub branches: Branches,
    /// Which of its parent's branches it is, from 1. Zero if it is none, or the parent was not open.
    pub branch: u32,
    pub data: T,
}

/// The children of a span that do not lie on top of it in a thread's stack: async ones, and those in
/// its polls.
#[derive(Clone, Copy, Default)]
pub struct Branches {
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

#[derive(Clone, Copy)]
pub enum Ending<'t> {
    /// It ended on this thread, and the recorder measured this.
    On { thread: &'t ThreadLog, duration: u64, finish: Finish },
    /// It was open when the run ended, or still is.
    Never,
    /// Its end may be among records that are gone. It closes when it was last known to be open.
    Lost,
    /// It was open at the end of the window, and closes there.
    Later,
}

/// When and how a span closes.
type Close<'t> = (u64, Ending<'t>);

pub struct Closed<'t, 'a, T> {
    pub span: Span<'t, T>,
    pub end: u64,
    pub ending: Ending<'t>,
    /// Its parents: the open scopes of its thread that began before it, outermost first.
    pub around: &'a mut [Span<'t, T>],
    /// Those of a thread for which this holds never overlap in part, nor start at the same time
    /// as one inside them.
    pub nests: bool,
}

impl<'t, T> Closed<'t, '_, T> {
    /// What the recorder measured, if the end was seen.
    pub fn duration(&self) -> Option<u64> {
        if let Ending::On { duration, .. } = self.ending { Some(duration) } else { None }
    }

    /// Its self time, less the time in which any of its branches was open.
    pub fn own_time(&self) -> u64 {
        let Span { start, self_time, branches, .. } = self.span;
        let whole =
            if self.span.entry.is_async() { self_time } else { self.end.saturating_sub(start) };
        if branches.count == 0 {
            self_time
        } else {
            self_time.min(whole.saturating_sub(branches.covered_at(self.end)))
        }
    }

    #[inline]
    pub fn timing(&self) -> Option<Timing> {
        let Ending::On { duration, finish, .. } = self.ending else { return None };
        Some(Timing { duration, finish: Some(finish) })
    }
}

/// Follows records, which must be in order within each thread, and tells of each span once: when
/// it closes. A span counts for the thread that began it.
pub struct OpenSpans<'t, T> {
    trace: &'t Trace,
    window: (u64, u64),
    /// By the indices of run and thread.
    stacks: Vec<Vec<Stack<'t, T>>>,
    /// Async spans, which are paired by id.
    begun: HashMap<SpanId, Span<'t, T>>,
    /// Ends that came before their starts, as two cores' clocks can differ a little.
    early: HashMap<SpanId, (Span<'t, T>, Close<'t>)>,
    /// From the ids that `tracing` numbered to those of their records.
    numbered: HashMap<SpanId, SpanId>,
    /// The parents of the branches that the latest record has closed, and when that was.
    joined: Vec<(SpanId, u64)>,
}

/// The open scopes of one thread.
struct Stack<'t, T> {
    is_selected: bool,
    /// Outermost first, which is by the numbers of their records.
    open: Vec<Span<'t, T>>,
    /// Self time is counted up to here.
    now: u64,
    /// The earliest that the next scope may start or end.
    floor: u64,
    /// The time of its last record before a gap, until a record after it tells what is still open.
    gap: Option<u64>,
    /// The number after that of its latest async span.
    next_async: u64,
}

impl<'t, T> OpenSpans<'t, T> {
    pub fn new(trace: &'t Trace, filter: &Filter) -> Self {
        let stack = |run, thread| {
            let (is_selected, now) = (filter.has_thread(run, thread), filter.since);
            Stack { is_selected, open: Vec::new(), now, floor: 0, gap: None, next_async: 0 }
        };
        let of_run = |run: &'t Run| run.threads.iter().map(|it| stack(run, it)).collect();
        let (window, stacks) =
            ((filter.since, filter.until), trace.runs.iter().map(of_run).collect());
        let (begun, early, numbered, joined) = Default::default();
        Self { trace, window, stacks, begun, early, numbered, joined }
    }

    /// The open span with this [`Entry::own_id`].
    pub fn get(&mut self, id: SpanId) -> Option<&mut Span<'t, T>> {
        let id = if id.thread == 0 { *self.numbered.get(&id)? } else { id };
        let thread = self.trace.runs[id.run as usize].thread(id.thread)?;
        let open = &mut self.stacks[id.run as usize].get_mut(thread.index)?.open;
        let at = open.binary_search_by_key(&id.number, |it| it.entry.number);
        at.ok().map(|at| &mut open[at]).or_else(|| self.begun.get_mut(&id))
    }

    /// The scopes that are open on a record's thread, outermost first; `None` unless it is selected.
    pub fn of_thread(&self, entry: &Entry<'_>) -> Option<&[Span<'t, T>]> {
        let stack = self.stacks[entry.run.index].get(entry.thread.index)?;
        (stack.is_selected && entry.thread.serial != 0).then_some(&stack.open)
    }

    /// Takes in the next record. `data` is asked for if it is the first to tell of a span.
    #[inline]
    pub fn follow(
        &mut self,
        entry: &Entry<'t>,
        data: impl FnOnce() -> T,
        mut close: impl FnMut(Closed<'t, '_, T>),
    ) {
        let branch = if entry.around.is_none() { 0 } else { self.branch_off(entry).unwrap_or(0) };
        let span = |start| {
            let (entry, branches) = (*entry, Branches::default());
            Span { entry, start, self_time: 0, branches, branch, data: data() }
        };
        let mut joined = std::mem::take(&mut self.joined);
        let mut close = |closed: Closed<'t, '_, T>| {
            if closed.span.branch > 0 {
                joined.extend(closed.span.entry.parent_id().map(|parent| (parent, closed.end)));
            }
            close(closed);
        };
        if entry.is_async() {
            self.follow_async(entry, span, close);
        } else if self.of_thread(entry).is_some() {
            self.stacks[entry.run.index][entry.thread.index].follow(entry, span, &mut close);
        }
        while let Some((parent, time)) = joined.pop() {
            if let Some(Span { branches, .. }) = self.get(parent) {
                branches.set_open(branches.open.saturating_sub(1), time);
            }
        }
        self.joined = joined;
    }

    /// Tells a span's parent of it, if it is a branch. Returns which.
    #[inline]
    fn branch_off(&mut self, entry: &Entry<'t>) -> Option<u32> {
        (entry.opens() && entry.is_span()).then_some(())?;
        let (parent, top) = (entry.parent_id()?, self.of_thread(entry)?.last());
        if !entry.is_async() && top.is_some_and(|top| top.entry.span_id() == Some(parent)) {
            return None;
        }
        let parent = self.get(parent).filter(|it| it.entry.is_async() || entry.is_async())?;
        parent.branches.set_open(parent.branches.open.saturating_add(1), entry.time);
        parent.branches.count = parent.branches.count.saturating_add(1);
        Some(parent.branches.count)
    }

    fn follow_async(
        &mut self,
        entry: &Entry<'t>,
        span: impl FnOnce(u64) -> Span<'t, T>,
        mut close: impl FnMut(Closed<'t, '_, T>),
    ) {
        let (Some(id), since) = (entry.span_id(), self.window.0) else { return };
        let stacks = &mut self.stacks[entry.run.index];
        let RawKind::End { duration, .. } = entry.kind else {
            stacks[entry.thread.index].next_async = id.number.saturating_add(1);
            match self.early.remove(&id) {
                Some((_, end)) => close(apart(span(entry.time), end, since)),
                None if stacks[entry.thread.index].is_selected => {
                    self.numbered
                        .extend(entry.own_id().filter(|&own| own != id).map(|own| (own, id)));
                    self.begun.insert(id, span(entry.time));
                }
                None => {}
            }
            return;
        };
        let end = (entry.time, Ending::On { thread: entry.thread, duration, finish: entry.finish });
        if let Some(span) = self.take(id) {
            return close(apart(span, end, since));
        }
        let stack = &self.stacks[entry.run.index]
            [entry.run.thread(id.thread).unwrap_or(entry.thread).index];
        let is_to_come =
            stack.next_async <= id.number && entry.began() >= since && id.has_start_in(entry.run);
        match stack.is_selected {
            true if is_to_come => drop(self.early.insert(id, (span(entry.began()), end))),
            true => close(apart(span(entry.began()), end, since)),
            false => {}
        }
    }

    /// Stops waiting for the end of an async span, which may be on a thread that is not read.
    pub fn forget(&mut self, id: SpanId) {
        self.take(id);
    }

    fn take(&mut self, id: SpanId) -> Option<Span<'t, T>> {
        let span = self.begun.remove(&id)?;
        if span.entry.tracing_number != 0 {
            span.entry.own_id().and_then(|own| self.numbered.remove(&own));
        }
        Some(span)
    }

    /// Closes all that is still open, once the records have run out.
    pub fn finish(self, trace: &Trace, mut close: impl FnMut(Closed<'t, '_, T>)) {
        let (since, until) = self.window;
        let end_of = |run: &Run| match trace.end_of(run) {
            end if end > until => ((until, Ending::Later), run.all_whole_since()),
            end => ((end, Ending::Never), run.all_whole_since()),
        };
        let ends = Vec::from_iter(trace.runs.iter().map(end_of));
        for (stacks, &(end, _)) in self.stacks.into_iter().zip(&ends) {
            for mut stack in stacks {
                let end = stack.gap.map_or(end, |last_seen| (last_seen, Ending::Lost));
                stack.advance(end.0);
                stack.close_from(0, end, &mut close);
            }
        }
        let listed =
            trace.runs.iter().flat_map(Run::open_async).filter_map(|it| it.entry.span_id());
        let listed = HashSet::from_iter(listed);
        let unended = self.begun.into_iter().map(|(id, span)| match ends[id.run as usize] {
            (_, whole_since) if span.start < whole_since && !listed.contains(&id) => {
                (id, (span, (0, Ending::Lost)))
            }
            (end, _) => (id, (span, end)),
        });
        let mut left = Vec::from_iter(unended.chain(self.early));
        left.sort_by_key(|(id, _)| *id);
        left.into_iter().for_each(|(_, (span, end))| close(apart(span, end, since)));
    }
}

/// One that has no place in its thread's stack. Its self time counts from `since` on.
fn apart<'t, 'a, T>(span: Span<'t, T>, (end, ending): Close<'t>, since: u64) -> Closed<'t, 'a, T> {
    let span = Span { self_time: end.saturating_sub(span.start.max(since)), ..span };
    Closed { end: end.max(span.start), span, ending, around: &mut [], nests: false }
}

impl<'t, T> Stack<'t, T> {
    #[inline]
    fn follow(
        &mut self,
        entry: &Entry<'t>,
        span: impl FnOnce(u64) -> Span<'t, T>,
        close: &mut impl FnMut(Closed<'t, '_, T>),
    ) {
        let ended = match entry.kind {
            RawKind::Lost { cause, .. } if cause != Loss::Dropped => {
                self.gap.get_or_insert(self.now);
                self.now = self.now.max(entry.time);
                return;
            }
            _ if entry.site.is_none() => return,
            // It does not tell which scopes have outlasted the gap around it.
            RawKind::Event if entry.is_copy && self.gap.is_some() => {
                self.now = self.now.max(entry.time);
                return;
            }
            RawKind::End { number, .. } => {
                self.open.binary_search_by_key(&number, |it| it.entry.number).ok()
            }
            _ => None,
        };
        if let Some(last_seen) = self.gap.take() {
            let shallower = self.open.iter().take_while(|it| it.entry.depth < entry.depth);
            let survivors = ended.map_or(shallower.count(), |at| at + 1);
            self.close_from(survivors, (last_seen, Ending::Lost), close);
        }
        match entry.kind {
            RawKind::Open { began } => self.now = self.now.max(began.min(entry.time)),
            _ => self.advance(entry.time),
        }
        match entry.kind {
            RawKind::Begin { .. } | RawKind::Open { .. } => {
                let start = entry.began().min(entry.time).max(self.floor);
                self.floor = start.saturating_add(1);
                self.open.push(span(start));
            }
            RawKind::End { number, duration, .. } => {
                let end = (
                    entry.time,
                    Ending::On { thread: entry.thread, duration, finish: entry.finish },
                );
                match ended {
                    Some(at) => self.close(at, end, close),
                    // It was too deep for the recorder to restate.
                    None => {
                        let at = self.open.partition_point(|it| it.entry.number < number);
                        let around = &mut self.open[..at];
                        close(Closed { around, ..apart(span(entry.began()), end, u64::MAX) });
                    }
                }
            }
            _ => {}
        }
    }

    fn advance(&mut self, time: u64) {
        if let Some(innermost) = self.open.last_mut() {
            innermost.self_time += time.saturating_sub(self.now);
        }
        self.now = self.now.max(time);
    }

    #[inline]
    fn close(&mut self, at: usize, end: Close<'t>, close: &mut impl FnMut(Closed<'t, '_, T>)) {
        let nests = at + 1 == self.open.len();
        let span = if nests { self.open.swap_remove(at) } else { self.open.remove(at) };
        self.floor = self.floor.max(end.0);
        close(Closed { span, end: self.floor, ending: end.1, around: &mut self.open[..at], nests });
    }

    fn close_from(&mut self, at: usize, end: Close<'t>, close: &mut impl FnMut(Closed<'t, '_, T>)) {
        (at..self.open.len()).rev().for_each(|at| self.close(at, end, close));
    }
}
