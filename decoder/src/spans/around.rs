//! The spans and contexts that are open at one point of a walk. Memory grows only with those.

use super::{
    async_start::AsyncStart,
    model::{Open, Span},
};
use crate::{
    source::{Run, Trace},
    stream::{Entry, Filter, SpanId},
};
use foldhash::HashMap;
use ringtape_format::record::MAX_OPEN;

/// The spans and contexts that are open. Each counts for the thread that began it.
pub(crate) struct Around<'t, T> {
    pub(super) trace: &'t Trace,
    /// Each thread's stack, by the indices of run and thread.
    pub(super) stacks: Vec<Vec<ThreadScopes<'t, T>>>,
    /// Async spans, which are paired by id.
    pub(super) async_spans: HashMap<SpanId, Box<(AsyncStart<'t>, Span<T>)>>,
    /// From the ids that `tracing` numbered to those of their records.
    pub(super) numbered: HashMap<SpanId, SpanId>,
    /// The run and serial number of the thread that was last looked up, and its index.
    latest: ((u32, u32), usize),
}

/// The open scopes of one thread.
pub(super) struct ThreadScopes<'t, T> {
    pub(super) is_selected: bool,
    /// The open scopes, outermost first, which is by the numbers of their records.
    pub(super) open: Vec<Open<'t, T>>,
    /// Self time is counted up to here.
    pub(super) now: u64,
    /// The earliest that the next scope may start or end.
    pub(super) floor: u64,
    /// The time of the thread's last record before a gap, until a record after it tells what is still
    /// open.
    pub(super) gap: Option<u64>,
    /// The number after that of the thread's latest async span.
    pub(super) next_async: u64,
}

impl<T> ThreadScopes<'_, T> {
    pub(super) fn advance(&mut self, time: u64) {
        if let Some(innermost) = self.open.last_mut() {
            innermost.span.self_time += time.saturating_sub(self.now);
        }
        self.now = self.now.max(time);
    }

    #[inline]
    pub(super) fn place_of(&self, number: u64) -> Option<usize> {
        // Most scopes that are sought are the innermost or the outermost.
        let last = self.open.len().checked_sub(1)?;
        let near = [last, 0].into_iter().find(|&at| self.open[at].entry.number == number);
        near.or_else(|| self.open.binary_search_by_key(&number, |it| it.entry.number).ok())
    }
}

impl<'t, T> Around<'t, T> {
    pub(super) fn new(trace: &'t Trace, filter: &Filter) -> Self {
        let stack = |run, thread| {
            let (is_selected, now) = (filter.has_thread(run, thread), filter.since);
            ThreadScopes { is_selected, open: Vec::new(), now, floor: 0, gap: None, next_async: 0 }
        };
        let of_run = |run: &'t Run| run.threads.iter().map(|it| stack(run, it)).collect();
        let (async_spans, numbered, latest) = Default::default();
        Self {
            trace,
            stacks: trace.runs.iter().map(of_run).collect(),
            async_spans,
            numbered,
            latest,
        }
    }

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
            None => self.async_spans.get_mut(&id).map(|it| &mut it.1),
        }
    }

    /// As [`Entry::parent_id`], which names only spans as deep as the recorder lists them.
    #[inline]
    pub fn parent_id(&self, entry: &Entry<'_>) -> Option<SpanId> {
        let id = entry.parent_id()?;
        if entry.depth as usize <= MAX_OPEN || self.async_spans.contains_key(&id) {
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

    fn stack(&self, entry: &Entry<'_>) -> Option<&ThreadScopes<'t, T>> {
        let stack = self.stacks[entry.run.index].get(entry.thread.index);
        stack.filter(|it| it.is_selected && entry.thread.serial != 0)
    }

    /// If a span that begins is a branch of its parent, counts it there and returns its number.
    #[inline]
    pub(super) fn branch_off(&mut self, entry: &Entry<'t>) -> Option<u32> {
        let parent = entry.parent_id().filter(|_| entry.opens() && entry.is_span())?;
        let top = self.stack(entry)?.open.last();
        let is_plain = || {
            top.is_some_and(|top| top.entry.span_id() == Some(parent))
                || parent.thread != 0 && !self.async_spans.contains_key(&parent)
        };
        if !entry.is_async() && is_plain() {
            return None;
        }
        let Span { branches, .. } = self.get(parent)?;
        branches.set_open(branches.open.saturating_add(1), entry.time);
        branches.count = branches.count.saturating_add(1);
        Some(branches.count)
    }

    pub(super) fn take_async(&mut self, id: SpanId) -> Option<Open<'t, T>> {
        let (start, span) = *self.async_spans.remove(&id)?;
        let open =
            Open { entry: start.entry(&self.trace.runs[id.run as usize], id, span.start), span };
        if open.entry.tracing_number != 0 {
            open.entry.own_id().and_then(|own| self.numbered.remove(&own));
        }
        Some(open)
    }
}
