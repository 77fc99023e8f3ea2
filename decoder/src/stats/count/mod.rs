//! `count`: how many events have each value of a key.

use super::{
    Coverage, Group, GroupLabel, Sites,
    groups::{Groups, MAX_KEYS},
    hist::{Collector, Measured, Plan, Request, take_in_bulk},
    misses::misses_and_failures,
    reading::{Reader, read_starts},
};
use crate::{
    Result, Unit,
    source::Trace,
    stream::{Filter, RecordRef},
};
use serde::Serialize;

/// The answer of [`Trace::count`].
#[derive(Clone, Debug, Serialize)]
pub struct Counted {
    /// The time in which the events came.
    #[serde(flatten)]
    pub coverage: Coverage,
    /// How many events have the key, also those under values that are left out.
    pub events: u64,
    /// The groups, the most frequent value first.
    pub groups: Vec<Count>,
    /// What the groups lack, and how many such spans failed or missed their deadlines. Not escaped.
    pub warnings: Vec<String>,
}

/// How many events have one value.
#[derive(Clone, Debug, Serialize)]
pub struct Count {
    /// The value.
    #[serde(flatten)]
    pub label: GroupLabel,
    /// How many events have the value. A span or context counts once, at its start.
    pub count: u64,
}

struct EventCounter<'a>(Collector<'a>);

impl<'t> Reader<'t> for EventCounter<'_> {
    #[inline(always)]
    fn add(&mut self, record: &RecordRef<'t, '_>) {
        if self.0.admits(record) {
            self.0.add(record, self.0.key_of(record), None);
        }
    }
}

impl Trace {
    /// Counts the events that pass a filter, or the `last` so many of them, by a field or by `thread`,
    /// `tid`, `target`, `function`, `level`, `site`, or a span's `outcome`, `cause`, `duration` or `missed`.
    /// It fails if no event has that key.
    pub fn count(&self, key: &str, filter: &Filter, last: Option<u64>) -> Result<Counted> {
        let (trace, key) = (self, key.trim());
        let groups = Groups::new(trace, &Sites::that(trace, |_| true), key, MAX_KEYS)?;
        let read = |plan: Plan<'_>| {
            let new = || EventCounter(Collector::new(plan));
            let (taken, rest) = take_in_bulk(plan, plan.filter, Measured::Count);
            let parts = read_starts(trace, &rest, plan.is_ordered(), groups.keys.needs_ends, new);
            let all = parts.into_iter().fold(taken, |all, it| all.join(it.0));
            Ok(all.finish(Unit::Plain, &[]))
        };
        let (sites, filter) = (&groups.keys.sites, &groups.keys.sites.select(filter));
        let request = Request {
            trace,
            filter,
            sites,
            steps: None,
            groups: Some(&groups),
            last,
            is_of_pairs: false,
        };
        let (mut whole, grouped) = request.run(read)?;
        whole.warnings.extend(grouped.omissions("event", key));
        whole.warnings.extend(misses_and_failures(trace, filter));
        let count = |Group { label, values, .. }| Count { label, count: values.count };
        let groups = Vec::from_iter(grouped.groups.into_iter().map(count));
        let events = groups.iter().map(|it| it.count).sum::<u64>() + grouped.others;
        Ok(Counted { coverage: whole.coverage, events, groups, warnings: whole.warnings })
    }
}
