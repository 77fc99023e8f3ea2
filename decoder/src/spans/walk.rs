//! Events, and spans with their values, in the order of their ends.

use super::model::{Closed, OpenSpans};
use crate::{
    Result,
    source::{Run, Trace},
    stream::{Filter, Matcher, Merge, RecordRef},
};
use ringtape_format::catalog::SiteKind;

pub enum Piece<'t, 'a> {
    /// An event, or a note such as a mark of loss.
    Instant(RecordRef<'t, 'a>),
    /// A span or context, and the record that it has.
    Closed(RecordRef<'t, 'a>, &'a Closed<'t, 'a, Vec<u8>>),
}

type Visit<'t, 'v> = dyn FnMut(Piece<'t, '_>) -> Result<()> + 'v;

/// Tells `visit` of all that is selected, until it fails.
pub fn walk<'t>(
    trace: &'t Trace,
    filter: &Filter,
    mut visit: impl FnMut(Piece<'t, '_>) -> Result<()>,
) -> Result<()> {
    let mut merge = with_async_ends(trace, filter);
    let matcher = Matcher::for_scopes(trace, filter);
    let close = |closed: Closed<'t, '_, Vec<u8>>, visit: &mut Visit<'t, '_>| {
        let record = RecordRef { entry: &closed.span.entry, payload: &closed.span.data };
        let fails = |(matcher, site): (&Matcher<'_>, _)| {
            !matcher.matches_values(record.run, site, record.payload, closed.timing())
        };
        match matcher.as_ref().zip(record.site).is_some_and(fails) {
            true => None,
            false => visit(Piece::Closed(record, &closed)).err(),
        }
    };
    let (mut spans, mut error) = (OpenSpans::new(trace, filter), None);
    while error.is_none()
        && let Some(record) = merge.next()
    {
        let values = || record.payload.to_vec();
        spans.follow(&record, values, |it| error = error.take().or_else(|| close(it, &mut visit)));
        let is_selected = spans.of_thread(&record).is_some()
            || record.site.is_none() && filter.has_thread(record.run, record.thread);
        if record.span_id().is_none() && is_selected {
            visit(Piece::Instant(record))?;
        }
    }
    spans.finish(trace, |it| error = error.take().or_else(|| close(it, &mut visit)));
    error.map_or(Ok(()), Err)
}

/// A merge of the filter and of the threads on which its async spans may end, which is any.
pub fn with_async_ends<'t>(trace: &'t Trace, filter: &Filter) -> Merge<'t> {
    let has_async = |run: &Run| run.catalog.sites().any(|it| it.kind == SiteKind::AsyncSpan);
    match trace.runs.iter().any(has_async) {
        true => Merge::new(trace, &filter.on_any_thread()),
        false => Merge::new(trace, filter),
    }
}
