//! The spans that `--within` stands for, and so the records that lie in them.

use super::{Entry, Filter, RawKind, SpanId};
use std::collections::BTreeMap;

/// The spans that pass a filter, and all spans inside those.
#[derive(Clone)]
pub(crate) struct SpanSet {
    /// What the outermost spans pass.
    pub roots: Filter,
    /// The first of some members that one thread began with no other span in between, and the number
    /// of the last. So a span with millions inside it takes one entry.
    ranges: BTreeMap<SpanId, u64>,
}

impl SpanSet {
    pub fn new(roots: Filter) -> Self {
        Self { roots, ranges: BTreeMap::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    /// The first span of the range that holds `id`.
    fn range_of(&self, id: SpanId) -> Option<SpanId> {
        let (&first, &last) = self.ranges.range(..=id).next_back()?;
        ((first.run, first.thread) == (id.run, id.thread) && id.number <= last).then_some(first)
    }

    pub fn has_span(&self, id: SpanId) -> bool {
        self.range_of(id).is_some()
    }

    /// Whether a record is of a member or lies in one. Marks of loss and notes always count.
    pub fn has(&self, entry: &Entry<'_>) -> bool {
        let span = match entry.kind {
            RawKind::Lost { .. } | RawKind::Filter { .. } | RawKind::Signal => return true,
            _ if entry.is_span() => entry.span_id(),
            _ => entry.parent_id(),
        };
        span.is_some_and(|id| self.has_span(id))
    }

    /// Adds a span. `previous` is the span that its thread began just before, if that is known.
    pub fn add(&mut self, id: SpanId, previous: Option<SpanId>) {
        let first = previous.and_then(|it| self.range_of(it)).or(self.range_of(id)).unwrap_or(id);
        let last = self.ranges.remove(&id).unwrap_or(id.number);
        let known = self.ranges.entry(first).or_insert(last);
        *known = last.max(*known);
    }
}
