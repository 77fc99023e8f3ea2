//! The first and the last span of a name that missed its deadline, whose stories the recorder keeps.

use super::{SlowSpan, is_span_named};
use crate::{
    Run, Trace,
    spans::{SpanTest, beginning_of, find_ends},
    stats::spans::Chosen,
    stream::SpanId,
};
use ringtape_format::{order::OrderBy, story::KeptSpan};
use serde::Serialize;

/// Where a span stands in time among those of its name that missed their deadlines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Miss {
    /// No other miss ended before this one.
    First,
    /// No other miss ended after this one, and it is not the only miss.
    Last,
}

/// The first and the last miss of all runs, as far as they are among the chosen spans.
pub(super) fn first_and_last<'t>(trace: &'t Trace, chosen: &Chosen) -> Vec<SlowSpan<'t>> {
    let read = |run: &'t Run, story: &KeptSpan| {
        run.catalog.site(story.span.site()).filter(|it| is_span_named(it, &chosen.name))?;
        let mut span = beginning_of(trace, SpanId::of_link(run, story.span)?)?;
        find_ends(trace, [&mut span.entry].into_iter(), 0);
        span.entry.missed()?.then_some(span)
    };
    let of_run = |run: &'t Run| run.status.stories.iter().filter_map(move |it| read(run, it));
    let mut all = Vec::from_iter(trace.runs.iter().flat_map(of_run));
    all.order_by_key(|it| it.entry.began().saturating_add(it.entry.duration().unwrap_or(0)));
    all.dedup_by_key(|it| it.entry.span_id());
    let (test, filter) = (SpanTest::new(trace, &chosen.filter), &chosen.filter);
    let ends = [(all.first(), Miss::First), (all.last().filter(|_| all.len() > 1), Miss::Last)];
    let chosen = ends.into_iter().filter_map(|(record, miss)| {
        let record = record.filter(|it| test.passes(&it.record(), it.timing()))?;
        let span = SlowSpan { miss: Some(miss), ..SlowSpan::ended(&record.entry, &record.payload) };
        (filter.since..=filter.until).contains(&span.end()).then_some(span)
    });
    chosen.collect()
}
