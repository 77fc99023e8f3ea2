//! Totals without the spans whose futures were dropped unfinished.

use ringtape_format::{
    catalog::{Catalog, Metric, MetricKind},
    totals::{Histogram, Totals, bucket},
};

/// Takes each lane's cancelled spans out of the histograms that they are in too.
pub fn leave_out(totals: &mut Totals, catalog: &Catalog) {
    for part in catalog.metrics.values().filter(|it| it.kind == MetricKind::Cancelled) {
        let is_whole = |it: &&Metric| {
            (it.kind, &it.name, &it.labels, it.unit)
                == (MetricKind::Histogram, &part.name, &part.labels, part.unit)
        };
        let Some(whole) = catalog.metrics.values().find(is_whole) else { continue };
        for lane in totals.lanes.values_mut() {
            let cancelled = lane.histograms.get(&part.id).cloned();
            if let Some((all, cancelled)) = lane.histograms.get_mut(&whole.id).zip(cancelled) {
                subtract(all, &cancelled);
            }
        }
    }
}

/// An extreme that was cancelled gives way to one that is known as well as a percentile.
fn subtract(all: &mut Histogram, part: &Histogram) {
    all.buckets.retain(|index, count| {
        *count = count.saturating_sub(part.buckets.get(index).copied().unwrap_or(0));
        *count > 0
    });
    all.sum = all.sum.saturating_sub(part.sum);
    all.unbucketed = all.unbucketed.saturating_sub(part.unbucketed);
    let (mut values, (min, max)) =
        (all.buckets.keys().map(|&it| bucket::middle(it)), (all.min, all.max));
    if part.count() > 0 && part.min <= min {
        all.min = values.clone().next().map_or(min, |it| it.max(min).min(max));
    }
    if part.count() > 0 && part.max >= max {
        all.max = values.next_back().map_or(max, |it| it.max(all.min).min(max));
    }
}
