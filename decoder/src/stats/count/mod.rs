//! `count`: how many events have each value of a key.

use super::{
    Coverage, Group, GroupLabel, Sites,
    group_key::OUTCOME,
    groups::{Groups, MAX_KEYS, Pending},
    reading::{Reader, read_starts},
};
use crate::{
    Result,
    source::Trace,
    stream::{Entry, Filter, Merge, RecordRef},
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
    /// The most frequent value first.
    pub groups: Vec<Count>,
    /// What the groups lack. Not escaped.
    pub warnings: Vec<String>,
}

/// How many events have one value.
#[derive(Clone, Debug, Serialize)]
pub struct Count {
    /// That value.
    #[serde(flatten)]
    pub label: GroupLabel,
    /// A span or context counts once, at its start.
    pub count: u64,
}

struct Counter<'g> {
    pending: Option<Pending<'g>>,
    /// How many more to pass over.
    skip: u64,
    count: u64,
    times: (u64, u64),
}

impl<'t> Reader<'t> for Counter<'_> {
    #[inline]
    fn add(&mut self, record: &RecordRef<'t, '_>) {
        if self.skip > 0 {
            return self.skip -= 1;
        }
        self.count += 1;
        self.times = (self.times.0.min(record.time), self.times.1.max(record.time));
        if let Some((pending, site)) = self.pending.as_mut().zip(record.site) {
            pending.add(pending.groups.keys.read(record, site.id, record.payload), None);
        }
    }

    #[inline]
    fn skim(&mut self, entry: &Entry<'t>, merge: &mut Merge<'t>) {
        let Some(pending) = &mut self.pending else { return };
        let last = merge.skim(|site, payload| {
            pending.add(pending.groups.keys.read(entry, site, payload), None);
            true
        });
        self.times.1 = self.times.1.max(last.unwrap_or(0));
    }
}

impl Trace {
    /// Counts the events that pass a filter, or the `last` so many of them, by a field or by `thread`,
    /// `tid`, `target`, `function`, `level`, `site` or `outcome`. It fails if no event has that key.
    pub fn count(&self, key: &str, filter: &Filter, last: Option<u64>) -> Result<Counted> {
        let (trace, key) = (self, key.trim());
        let groups = Groups::new(trace, &Sites::that(trace, |_| true), key, MAX_KEYS)?;
        let read = |filter: &Filter, groups: Option<&Groups<'_>>, skip: u64| {
            let pending = || groups.map(Groups::pending);
            let new = || Counter { pending: pending(), skip, count: 0, times: (u64::MAX, 0) };
            let add = |(count, (since, until)): (u64, (u64, u64)), it: &Counter<'_>| {
                (count + it.count, (since.min(it.times.0), until.max(it.times.1)))
            };
            read_starts(trace, filter, (skip > 0, key == OUTCOME), new)
                .iter()
                .fold((0, (u64::MAX, 0)), add)
        };
        let (mut filter, mut skip) = (groups.keys.sites.select(filter), 0);
        if let Some(last) = last {
            (filter, skip) = trace.seek_last(&filter, last, |part| read(part, None, 0).0);
        }
        let (times, grouped) = groups.gather(|| Ok(read(&filter, Some(&groups), skip).1))?;
        let coverage = Coverage::of_records(trace, &filter).partial_if(skip > 0);
        Ok(Counted {
            coverage: coverage.found_between(times),
            events: grouped.groups.iter().map(|it| it.values.count).sum::<u64>() + grouped.others,
            warnings: grouped.omissions("event", key),
            groups: grouped
                .groups
                .into_iter()
                .map(|Group { label, values }| Count { label, count: values.count })
                .collect(),
        })
    }
}
