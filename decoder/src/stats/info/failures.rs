//! The spans that ended with an error, which need not have recorded an event about it.

use super::NameCount;
use crate::{
    Outcome,
    stream::{RawKind, RecordRef},
};
use ringtape_format::order::OrderBy;
use std::{cmp::Reverse, collections::BTreeMap};

/// Counts the failed spans by name.
#[derive(Default)]
pub(super) struct Failures<'t>(BTreeMap<&'t str, u64>);

impl<'t> Failures<'t> {
    #[inline]
    pub fn see(&mut self, record: &RecordRef<'t, '_>) {
        if let (RawKind::End { .. }, Outcome::Error, Some(site)) =
            (record.kind, record.finish.outcome, record.site)
        {
            *self.0.entry(&site.name).or_default() += 1;
        }
    }

    /// The counts, the commonest name first.
    pub fn finish(self) -> Vec<NameCount<'t>> {
        let mut all =
            Vec::from_iter(self.0.into_iter().map(|(name, count)| NameCount { name, count }));
        all.order_by_key(|it| Reverse(it.count));
        all
    }
}
