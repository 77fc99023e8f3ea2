//! Why totals may be short: the limits that runs reached, and the updates that they dropped.

use super::Key;
use crate::{
    amount::listed,
    source::{Run, Trace},
};
use ringtape_format::order::OrderBy;
use std::{cmp::Reverse, collections::BTreeMap};

/// How many totals a warning names.
const NAMED: usize = 5;

/// The updates that a run dropped.
#[derive(Default)]
pub(crate) struct Dropped {
    /// How many were dropped for each total that lacks any.
    pub by_key: BTreeMap<Key, u64>,
    /// The dropped updates that may have been for any total.
    pub unnamed: u64,
}

impl Dropped {
    /// The dropped updates of a whole run.
    pub fn of(trace: &Trace, run: &Run) -> Self {
        let mut dropped = Self { unnamed: run.status.dropped_updates, ..Self::default() };
        if dropped.unnamed == 0 {
            return dropped;
        }
        for (id, count) in trace.totals(run).dropped {
            let Some(metric) = run.catalog.metrics.get(&id) else { continue };
            let sum = dropped.by_key.entry(Key::of(metric)).or_default();
            (*sum, dropped.unnamed) =
                (sum.saturating_add(count), dropped.unnamed.saturating_sub(count));
        }
        dropped
    }

    /// Whether a total that passes `is_meant` may lack an update.
    pub fn touches(&self, is_meant: impl Fn(&Key) -> bool) -> bool {
        self.unnamed > 0 || self.by_key.keys().any(is_meant)
    }

    /// `3 updates of totals were dropped: 2 of jitter, 1 of unknown totals`
    fn describe(self) -> Option<String> {
        let count = self.by_key.values().fold(self.unnamed, |sum, &it| sum.saturating_add(it));
        let updates = if count == 1 { "update of totals was" } else { "updates of totals were" };
        if self.by_key.is_empty() {
            return (count > 0).then(|| format!("{count} {updates} dropped"));
        }
        let mut parts = Vec::from_iter(self.by_key.iter().map(|(key, &it)| (it, key.to_string())));
        parts.extend((self.unnamed > 0).then(|| (self.unnamed, "unknown totals".to_owned())));
        parts.order_by_key(|it| Reverse(it.0));
        let parts = listed(parts.iter().map(|(count, name)| format!("{count} of {name}")), NAMED);
        Some(format!("{count} {updates} dropped: {parts}"))
    }
}

/// A sentence for each reason why totals may be short. Whatever shows totals must show these too. Not
/// escaped.
pub fn shortfalls(trace: &Trace) -> Vec<String> {
    let of_run = |run: &Run| {
        let dropped = Dropped::of(trace, run).describe();
        let all = run.status.limits_reached().map(String::from).chain(dropped);
        Vec::from_iter(all.map(|it| format!("{} (pid {}): {it}", run.program(), run.info.pid)))
    };
    trace.runs.iter().flat_map(of_run).collect()
}
