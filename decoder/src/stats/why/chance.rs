//! How likely chance is to give a pattern, and which slow spans count as one observation.

use super::sample::SampleRow;
use std::ops::Range;

/// How often chance alone may give a pattern: once among the children, and once among the fields.
pub const FALSE_ALARMS: f64 = 0.001;

/// How many of the rest, on each side, a burst is compared with.
const NEIGHBOURS: usize = 32;

/// The exact probability that `hits` or more of some independent trials succeed.
pub fn at_least(hits: usize, trials: impl IntoIterator<Item = f64>) -> f64 {
    // The odds of each number of successes so far. The last entry is for all numbers from `hits` on.
    let mut odds = vec![0.0; hits + 1];
    odds[0] = 1.0;
    for (done, chance) in trials.into_iter().filter(|&it| it > 0.0).enumerate() {
        for count in (0..hits.min(done + 1)).rev() {
            // Arithmetic is slow on numbers near zero.
            let moved = if odds[count] < 1e-100 { 0.0 } else { odds[count] * chance };
            odds[count + 1] += moved;
            odds[count] -= moved;
        }
    }
    odds[hits]
}

/// Whether a share is so far above another that it matters: by ten points, and thrice the odds.
pub fn is_far_above(share: f64, other: f64) -> bool {
    share - other >= 0.1 && share * (1.0 - other) >= 3.0 * other * (1.0 - share)
}

/// Slow spans that began one after the other. One mishap may have hit them all.
pub struct Burst {
    /// The row of the slowest span, which stands for the burst.
    pub slowest: usize,
    /// The rows of the rest just before and after the burst. No two bursts share a row.
    pub neighbours: [Range<usize>; 2],
}

/// The bursts among `rows`, which are in the order of their starts.
pub fn bursts(rows: &[SampleRow<'_>]) -> Vec<Burst> {
    let (mut stretches, mut start) = (Vec::new(), 0);
    for alike in rows.chunk_by(|a, b| a.is_slow == b.is_slow) {
        stretches.extend(alike[0].is_slow.then_some(start..start + alike.len()));
        start += alike.len();
    }
    let middle =
        |before: &Range<usize>, after: &Range<usize>| (before.end + after.start).div_ceil(2);
    let burst = |(at, own): (usize, &Range<usize>)| {
        let first = at.checked_sub(1).map_or(0, |before| middle(&stretches[before], own));
        let end = stretches.get(at + 1).map_or(rows.len(), |after| middle(own, after));
        Burst {
            slowest: own.clone().max_by_key(|&it| rows[it].span.duration).unwrap_or(own.start),
            neighbours: [
                first.max(own.start.saturating_sub(NEIGHBOURS))..own.start,
                own.end..end.min(own.end + NEIGHBOURS),
            ],
        }
    };
    stretches.iter().enumerate().map(burst).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probabilities_are_exact() {
        let is = |found: f64, exact: f64| assert!((found / exact - 1.0).abs() < 1e-9, "{found}");
        is(at_least(0, []), 1.0);
        is(at_least(8, [0.5; 10]), 56.0 / 1024.0);
        is(at_least(20, [0.25; 20]), 0.25f64.powi(20));
        is(at_least(2, [0.1, 1.0, 0.0, 0.2]), 1.0 - 0.9 * 0.8);
        assert_eq!(at_least(3, [0.9, 0.9]), 0.0);
    }
}
