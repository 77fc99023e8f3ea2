//! How long a name's spans usually take on one thread. Only longer ones pay for their causes.

use ringtape_format::totals::bucket;
use std::cell::Cell;

/// The limit is worked out again once the spans' time in all has grown by a sixteenth, or by so
/// many nanoseconds.
const MAX_AGE: u64 = 100_000_000;

/// What a span must exceed to stand out, in nanoseconds. Zeros while nothing is known of its name.
#[derive(Clone, Copy, Default)]
pub struct SpanLimits {
    /// Longer spans are unusual.
    pub usual: u64,
    /// From this duration on, spans are kept among the worst.
    pub worst_from: u64,
    /// For an async span: longer polls are unusual.
    pub usual_poll: u64,
}

/// A histogram's limit, and the sum of its values when that was worked out.
#[derive(Default)]
pub struct UsualLimit(Cell<(u64, u64)>);

impl UsualLimit {
    /// `buckets` are the histogram's, in order, each with its index and its count.
    #[inline]
    pub fn get(&self, sum: u64, buckets: impl Iterator<Item = (usize, u64)> + Clone) -> u64 {
        let (_, old_sum) = self.0.get();
        if sum.wrapping_sub(old_sum) > (old_sum / 16).min(MAX_AGE) {
            self.0.set((limit_of(buckets), sum));
        }
        self.0.get().0
    }
}

/// Four times the median, but between the 90th and the 99th percentile. So about one span in a
/// hundred is above it, and up to one in ten where a slow kind stands well apart.
#[cold]
fn limit_of(buckets: impl Iterator<Item = (usize, u64)> + Clone) -> u64 {
    let all = buckets.clone().map(|(_, count)| count).sum();
    let ranks = [50.0, 90.0, 99.0].map(|percent| bucket::rank(percent, all));
    let (mut values, mut below) = ([0; 3], 0);
    for (index, count) in buckets.filter(|&(_, count)| count > 0) {
        for (value, _) in values.iter_mut().zip(ranks).filter(|&(_, rank)| rank > below) {
            *value = bucket::bounds(index as u16).1;
        }
        below += count;
    }
    let [median, p90, p99] = values;
    median.saturating_mul(4).clamp(p90, p99)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For so many spans of each length, in microseconds.
    fn limit(spans: &[(u64, u64)]) -> u64 {
        limit_of(spans.iter().map(|&(micros, count)| (bucket::index(micros * 1000), count))) / 1000
    }

    #[test]
    fn only_a_tail_or_a_slow_kind_is_unusual() {
        assert_eq!(limit(&[]), 0);
        assert_eq!(limit(&[(35, 500), (50, 300), (60, 195), (900, 5)]), 60);
        assert_eq!(limit(&[(10, 950), (900, 50)]), 40);
        assert_eq!(limit(&[(10, 700), (100, 300)]), 100);
    }
}
