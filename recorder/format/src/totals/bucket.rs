//! Histogram buckets: 64 to each power of two, so none is wider than 1/64 of its values.
//!
//! Values below 128 have a bucket each. A *page* is 64 buckets, and is allocated on first use.

/// Buckets in a page.
pub const PER_PAGE: usize = 64;
/// Pages that cover all of `u64`.
pub const PAGES: usize = 59;

/// The bucket that counts `value`: its page times [`PER_PAGE`], plus its place there.
#[inline(always)]
pub const fn index(value: u64) -> usize {
    let shift = (value | 64).ilog2() - 6;
    shift as usize * PER_PAGE + (value >> shift) as usize
}

/// The least and the greatest value of a bucket.
pub fn bounds(index: u16) -> (u64, u64) {
    let index = usize::from(index).min(PAGES * PER_PAGE - 1);
    let shift = (index / PER_PAGE).saturating_sub(1);
    let low = ((index - shift * PER_PAGE) as u64) << shift;
    (low, low + ((1 << shift) - 1))
}

/// The value that stands for a bucket.
pub fn middle(index: u16) -> u64 {
    let (low, high) = bounds(index);
    low + (high - low).div_ceil(2)
}

/// Which of `count` sorted values is the least that `percent` of them do not exceed, from 1.
pub fn rank(percent: f64, count: u64) -> u64 {
    // The margin keeps 99.9 % of 1,000 from being rounded up to 1,000.
    let rank = (percent / 100.0 * count as f64 * (1.0 - 4.0 * f64::EPSILON)).ceil() as u64;
    rank.max(1).min(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_tile_all_values_and_are_narrow() {
        let mut next = Some(0);
        for at in 0..PAGES * PER_PAGE {
            let (low, high) = bounds(at as u16);
            assert_eq!((Some(low), index(low), index(high)), (next, at, at));
            assert!((middle(at as u16) - low) as f64 <= low as f64 * 0.008);
            next = high.checked_add(1);
        }
        assert_eq!(next, None);
    }

    #[test]
    fn ranks_are_exact() {
        for count in (1..30_000).chain([1_000_000, 1_000_000_000_000]) {
            for (percent, parts) in [(50.0, 5000), (99.0, 9900), (99.9, 9990), (99.99, 9999)] {
                assert_eq!(rank(percent, count), (count * parts).div_ceil(10_000));
            }
        }
    }
}
