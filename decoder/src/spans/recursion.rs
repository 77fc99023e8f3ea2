//! The inner calls of recursions among async spans, which have no place in a thread's stack.

use super::model::{Closed, OpenSpans};
use crate::{
    source::Trace,
    stream::{Filter, Merge, SpanId, is_span},
};
use foldhash::HashSet;
use ringtape_format::catalog::SiteKind;

#[derive(Default)]
struct Call {
    /// The nearest span of the name around it.
    outer: Option<SpanId>,
    /// For a span of the name: those that have ended inside it.
    inner: Vec<SpanId>,
}

/// The spans called `name` that lie inside another of that name, which ended in `window`. None if
/// the window chooses spans in other ways, as it may then leave out the outer one.
pub fn inner_calls(trace: &Trace, name: &str, window: &Filter) -> HashSet<SpanId> {
    let mut inner = HashSet::default();
    let mut sites = trace.runs.iter().flat_map(|run| run.catalog.sites());
    let may_recur = sites.any(|site| site.name == name && site.kind == SiteKind::AsyncSpan);
    if !may_recur || window.tests_values() || window.tests_threads() || window.tests_sites_or_text()
    {
        return inner;
    }
    let spans = Filter::all().sites(|_, site| is_span(site));
    let (mut merge, mut open) = (Merge::new(trace, &spans), OpenSpans::<Call>::new(trace, &spans));
    let mut ended = Vec::new();
    while let Some(record) = merge.next() {
        let parent = record.parent_id().filter(|_| record.opens()).and_then(|id| open.get(id));
        let outer = parent.and_then(|parent| match parent.entry.site?.name == name {
            true => parent.entry.span_id(),
            false => parent.data.outer,
        });
        let close = |closed: Closed<'_, '_, Call>| {
            if closed.duration().is_some()
                && closed.span.entry.site.is_some_and(|it| it.name == name)
            {
                ended.extend(closed.span.data.outer.zip(closed.span.entry.span_id()));
                if (window.since..=window.until).contains(&closed.end) {
                    inner.extend(closed.span.data.inner);
                }
            }
        };
        open.follow(&record, || Call { outer, ..Call::default() }, close);
        for (outer, call) in ended.drain(..) {
            open.get(outer).into_iter().for_each(|outer| outer.data.inner.push(call));
        }
    }
    inner
}
