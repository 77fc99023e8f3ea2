//! One lane for all threads, for an archive whose cap has no room to tell them apart.

use super::{Lane, Peak, Totals, cell::worst::SLOTS};
use crate::batch::Thread;

/// The number of that lane. In a ring file it has only gauges, so no thread's lane has it.
const MERGED_LANE: u32 = 0;

impl Totals {
    /// Whether [`merge_lanes`](Self::merge_lanes) has merged the lanes.
    pub fn is_merged(&self) -> bool {
        self.lanes.contains_key(&MERGED_LANE)
    }

    /// Adds all lanes up. Each histogram keeps the worst of all its spans.
    pub fn merge_lanes(&mut self) {
        let thread = Thread::new(0, b"all threads");
        let mut all = Lane { thread, threads: 1, ..Lane::default() };
        for lane in std::mem::take(&mut self.lanes).into_values() {
            for (id, sum) in lane.counters {
                let total = all.counters.entry(id).or_default();
                *total = total.wrapping_add(sum);
            }
            for (key, sum) in lane.counter_bands {
                let total = all.counter_bands.entry(key).or_default();
                *total = total.saturating_add(sum);
            }
            for (id, histogram) in lane.histograms {
                let total = all.histograms.entry(id).or_default();
                total.merge(&histogram);
                let first_cut = total.worst.get(SLOTS).map_or(0, |span| span.duration);
                total.unlisted_up_to = total.unlisted_up_to.map(|bound| bound.max(first_cut));
                total.worst.truncate(SLOTS);
            }
            for (id, peak) in lane.peaks {
                let greatest = all.peaks.entry(id).or_insert(peak);
                *greatest = std::cmp::max_by_key(peak, *greatest, Peak::figure);
            }
            for (key, histogram) in lane.histogram_bands {
                all.histogram_bands.entry(key).or_default().merge(&histogram);
            }
        }
        self.lanes.insert(MERGED_LANE, all);
    }
}
