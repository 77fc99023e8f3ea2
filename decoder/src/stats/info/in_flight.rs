//! The async spans that a run had not ended.

use crate::{
    source::{Run, ThreadLog, Trace},
    stats::coverage::end_of,
    stream::{Record, SpanId},
};
use serde::Serialize;
use std::{cmp::Reverse, collections::BTreeMap};

/// The async spans that were open when a run ended, or are now if it has not.
#[derive(Serialize)]
pub struct InFlight<'t> {
    /// Oldest first.
    #[serde(rename = "open_async")]
    pub spans: Vec<Record<'t>>,
    /// How many more the recorder had no room to list.
    #[serde(rename = "open_async_unlisted")]
    pub unlisted: u64,
    /// How many of `spans` have each name, the commonest first.
    #[serde(rename = "open_async_names")]
    pub names: Vec<NameCount<'t>>,
    /// The span that was being polled by the thread that ended the run, and those around it,
    /// outermost first.
    pub ended_in: Vec<SpanId>,
    #[serde(skip)]
    now: u64,
}

/// How many spans have one name.
#[derive(Serialize)]
pub struct NameCount<'t> {
    /// Not escaped.
    pub name: &'t str,
    /// At least one.
    pub count: u64,
}

fn name_of<'t>(span: &Record<'t>) -> &'t str {
    span.site().map_or("", |site| &site.name)
}

impl<'t> InFlight<'t> {
    /// `culprit` is the thread that ended the run.
    pub(super) fn of(trace: &Trace, run: &'t Run, culprit: Option<&ThreadLog>) -> Self {
        let (spans, mut counts) = (Vec::from_iter(run.open_async()), BTreeMap::new());
        spans.iter().for_each(|span| *counts.entry(name_of(span)).or_default() += 1);
        let mut names =
            Vec::from_iter(counts.into_iter().map(|(name, count)| NameCount { name, count }));
        names.sort_by_key(|it| Reverse(it.count));

        // Each parent is taken out as it is found, as those of a damaged file may form a circle.
        let parent = |span: &Record<'_>| Some((span.entry.own_id()?, span.entry.parent_id()));
        let mut parents = BTreeMap::from_iter(spans.iter().filter_map(parent));
        let (mut ended_in, mut next) =
            (Vec::new(), culprit.and_then(|it| trace.last_polled(run, it)));
        while let Some((id, parent)) = next.and_then(|id| parents.remove_entry(&id)) {
            ended_in.insert(0, id);
            next = parent;
        }
        Self {
            spans,
            unlisted: run.status.in_flight.unlisted,
            names,
            ended_in,
            now: end_of(trace, run),
        }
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
