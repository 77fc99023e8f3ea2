//! The async spans that a run had not ended.

use crate::{
    source::{Run, ThreadLog, Trace},
    stats::coverage::end_of,
    stream::{Record, SpanId},
};
use ringtape_format::order::OrderBy;
use serde::Serialize;
use std::{cmp::Reverse, collections::BTreeMap};

/// The async spans that were open when a run ended, or are now if it has not.
#[derive(Serialize)]
pub struct InFlight<'t> {
    /// The spans, oldest first.
    #[serde(rename = "open_async")]
    pub spans: Vec<Record<'t>>,
    /// How many more spans the recorder had no room to list.
    #[serde(rename = "open_async_unlisted")]
    pub unlisted: u64,
    /// How many of `spans` have each name, the commonest first.
    #[serde(rename = "open_async_names")]
    pub names: Vec<NameCount<'t>>,
    /// The span that was being polled by the thread that ended the run, and those around it,
    /// outermost first.
    pub ended_in: Vec<SpanId>,
    #[serde(skip)]
    pub(super) now: u64,
}

/// How many spans have one name.
#[derive(Serialize)]
pub struct NameCount<'t> {
    /// The name. Not escaped.
    pub name: &'t str,
    /// How many spans have the name: at least one.
    pub count: u64,
}

fn name_of<'t>(span: &Record<'t>) -> &'t str {
    span.site().map_or("", |site| &site.name)
}

impl<'t> InFlight<'t> {
    /// The open async spans of a run. `culprit` is the thread that ended the run.
    pub(super) fn of(trace: &Trace, run: &'t Run, culprit: Option<&ThreadLog>) -> Self {
        let (spans, mut counts) = (Vec::from_iter(run.open_async()), BTreeMap::new());
        spans.iter().for_each(|span| *counts.entry(name_of(span)).or_default() += 1);
        let mut names =
            Vec::from_iter(counts.into_iter().map(|(name, count)| NameCount { name, count }));
        names.order_by_key(|it| Reverse(it.count));

        let (unlisted, now) = (run.status.in_flight.unlisted, end_of(trace, run));
        let mut all = Self { spans, unlisted, names, ended_in: Vec::new(), now };
        let mut ended_in = culprit.map(|it| all.entered_by(trace, run, it)).unwrap_or_default();
        ended_in.retain(|&id| all.spans.iter().any(|span| span.entry.own_id() == Some(id)));
        all.ended_in = ended_in;
        all
    }

    /// The span that a thread had entered when it last recorded, and the async spans around that, outermost first.
    pub(super) fn entered_by(&self, trace: &Trace, run: &Run, thread: &ThreadLog) -> Vec<SpanId> {
        let parent = |span: &Record<'_>| Some((span.entry.own_id()?, span.entry.parent_id()));
        let parents = BTreeMap::from_iter(self.spans.iter().filter_map(parent));
        let (mut entered, mut next) = (Vec::new(), trace.last_polled(run, thread));
        // The parents in a damaged file may form a circle.
        while let Some(id) = next.filter(|id| !entered.contains(id)) {
            entered.insert(0, id);
            next = parents.get(&id).copied().flatten();
        }
        entered
    }

    /// The spans of one name, oldest first.
    pub fn named(&self, name: &str) -> impl Iterator<Item = &Record<'t>> {
        self.spans.iter().filter(move |span| name_of(span) == name)
    }

    /// Whether a span is among those that the run [ended in](Self::ended_in).
    pub fn has_ended_in(&self, span: &Record<'_>) -> bool {
        span.entry.own_id().is_some_and(|id| self.ended_in.contains(&id))
    }

    /// The spans that the run [ended in](Self::ended_in), outermost first.
    pub fn spans_ended_in(&self) -> impl Iterator<Item = &Record<'t>> {
        let find = |&id| self.spans.iter().find(|span| span.entry.own_id() == Some(id));
        self.ended_in.iter().filter_map(find)
    }

    /// For how many nanoseconds one of the run's spans has been open.
    pub fn age_of(&self, span: &Record<'_>) -> u64 {
        self.now.saturating_sub(span.entry.began())
    }
}
