//! Totals without the spans whose futures were dropped unfinished.

use ringtape_format::{
    catalog::{Catalog, Metric, MetricKind},
    totals::{Histogram, Totals, bucket},
};
use std::collections::BTreeMap;

/// The id of each histogram of cancelled spans, and that of the histogram which they are in too.
pub struct CancelledHistograms(Vec<(u16, u16)>);

impl CancelledHistograms {
    pub fn of(catalog: &Catalog) -> Self {
        let pair = |part: &Metric| {
            let is_whole = |it: &&Metric| {
                (it.kind, &it.name, &it.labels, it.unit)
                    == (MetricKind::Histogram, &part.name, &part.labels, part.unit)
            };
            Some((part.id, catalog.metrics.values().find(is_whole)?.id))
        };
        let parts = catalog.metrics.values().filter(|it| it.kind == MetricKind::Cancelled);
        Self(parts.filter_map(pair).collect())
    }

    /// Takes each lane's cancelled spans out of the histograms that they are in too.
    pub fn leave_out(&self, totals: &mut Totals) {
        for lane in totals.lanes.values_mut() {
            for (part, whole) in &self.0 {
                let cancelled = lane.histograms.get(part).cloned();
                if let Some((all, cancelled)) = lane.histograms.get_mut(whole).zip(cancelled) {
                    let (worst, unlisted_up_to) =
                        (std::mem::take(&mut all.worst), all.unlisted_up_to);
                    *all = Histogram { worst, unlisted_up_to, ..without(all, &cancelled) };
                }
            }
        }
    }
}

/// The values of `all` that are not in `part`, without the worst spans. An extreme that is in `part`
/// gives way to a value that is known as well as a percentile.
pub(crate) fn without(all: &Histogram, part: &Histogram) -> Histogram {
    let rest = |(&index, &count): (&u16, &u64)| {
        Some((
            index,
            count.checked_sub(*part.buckets.get(&index).unwrap_or(&0)).filter(|&it| it > 0)?,
        ))
    };
    let buckets = BTreeMap::from_iter(all.buckets.iter().filter_map(rest));
    let unbucketed = all.unbucketed.saturating_sub(part.unbucketed);
    let is_known = part.count() == 0 || unbucketed > 0;
    let extreme = |exact: u64, has_moved: bool, index: Option<&u16>| match index {
        Some(&index) if !(is_known || has_moved) => bucket::middle(index).min(all.max).max(all.min),
        _ => exact,
    };
    let min = extreme(all.min, all.min < part.min, buckets.keys().next());
    let max = extreme(all.max, all.max > part.max, buckets.keys().next_back());
    let sum = all.sum.saturating_sub(part.sum);
    Histogram { min, max, sum, buckets, unbucketed, ..Histogram::default() }
}
