//! Whole numbers counted in buckets, and their percentiles.

use ringtape_format::totals::{self, bucket};

/// The percentiles that every summary has, and their keys in JSON.
pub const PERCENTILES: [(&str, f64); 5] =
    [("p50", 50.0), ("p90", 90.0), ("p99", 99.0), ("p999", 99.9), ("p9999", 99.99)];

/// Finer than the recorder's buckets, whose middles are within 0.8 % of their values.
const DIGITS: u8 = 3;

/// It is sparse, as a trace may have thousands. [`Self::to_hdr`] makes the dense form.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Distribution {
    /// Exact, with the values that are not in `values`.
    pub count: u64,
    /// Zero while there is no value.
    pub min: u64,
    pub max: u64,
    pub sum: u128,
    /// Each bucket's value and count, ascending. A value may come twice.
    pub values: Vec<(u64, u64)>,
}

/// The usual figures of a distribution that has values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    pub min: u64,
    pub max: u64,
    pub mean: f64,
    /// Those of [`PERCENTILES`]; `None` if no value found room in a bucket.
    pub percentiles: Option<[u64; 5]>,
}

/// One that grows to take any `u64`.
fn empty_hdr() -> hdrhistogram::Histogram<u64> {
    hdrhistogram::Histogram::new(DIGITS).expect("the number of digits is valid")
}

/// Which of `count` sorted values is the least that `percent` of them do not exceed, from 1.
pub fn rank(percent: f64, count: u64) -> u64 {
    // The margin keeps 99.9 % of 1,000 from being rounded up to 1,000.
    let rank = (percent / 100.0 * count as f64 * (1.0 - 4.0 * f64::EPSILON)).ceil() as u64;
    rank.max(1).min(count)
}

impl Distribution {
    /// What a histogram has gained since it was `before`. An extreme that has not moved is known
    /// only as well as a percentile.
    pub(super) fn gained(now: &totals::Histogram, before: Option<&totals::Histogram>) -> Self {
        let none = totals::Histogram::default();
        let before = before.filter(|it| it.count() > 0).unwrap_or(&none);
        let gain = |(index, &count): (&u16, &u64)| {
            let count = count.saturating_sub(before.buckets.get(index).copied().unwrap_or(0));
            (count > 0).then(|| (bucket::middle(*index).min(now.max).max(now.min), count))
        };
        let values: Vec<_> = now.buckets.iter().filter_map(gain).collect();
        let unbucketed = now.unbucketed.saturating_sub(before.unbucketed);
        let count = values.iter().map(|it| it.1).fold(unbucketed, u64::saturating_add);
        if count == 0 {
            return Self::default();
        }
        let extreme = |bucket: Option<&(u64, u64)>, exact: u64, has_moved: bool| match bucket {
            Some(&(value, _)) if before.count() > 0 && !has_moved && unbucketed == 0 => value,
            _ => exact,
        };
        let min = extreme(values.first(), now.min, now.min < before.min);
        let max = extreme(values.last(), now.max, now.max > before.max);
        Self { count, min, max, sum: now.sum.saturating_sub(before.sum), values }
    }

    /// Adds the values of `other`.
    pub fn merge(&mut self, other: &Self) {
        if other.count == 0 {
            return;
        }
        self.min = if self.count == 0 { other.min } else { self.min.min(other.min) };
        self.max = self.max.max(other.max);
        self.count = self.count.saturating_add(other.count);
        self.sum = self.sum.saturating_add(other.sum);
        self.values.extend(&other.values);
        self.values.sort_by_key(|&(value, _)| value);
        self.values.dedup_by(|later, kept| {
            kept.1 = kept.1.saturating_add(if later.0 == kept.0 { later.1 } else { 0 });
            later.0 == kept.0
        });
    }

    /// With the values that coordinated omission hid, if one was due each `interval`: a value
    /// that took longer held up others, each of which would have waited one interval less.
    ///
    /// The library adds them one by one, which takes for ever after a long stall.
    pub fn corrected(&self, interval: u64) -> Self {
        let mut added = vec![0u64; bucket::PAGES * bucket::PER_PAGE];
        let mut hidden = Self { min: u64::MAX, ..Self::default() };
        for &(value, count) in self.values.iter().filter(|it| interval > 0 && it.0 / interval > 1) {
            let (least, greatest) = (value % interval + interval, value - interval);
            let up_to = |limit: u64| {
                limit.min(greatest).checked_sub(least).map_or(0, |above| above / interval + 1)
            };
            let (mut next, mut done) = (least, 0);
            while done < up_to(greatest) {
                let index = bucket::index(next);
                let through = up_to(bucket::bounds(index as u16).1);
                added[index] = added[index].saturating_add((through - done).saturating_mul(count));
                (next, done) = (least.saturating_add(through.saturating_mul(interval)), through);
            }
            let sum = (u128::from(least) + u128::from(greatest)).saturating_mul(done.into()) / 2;
            hidden.sum = hidden.sum.saturating_add(sum.saturating_mul(count.into()));
            (hidden.min, hidden.max) = (hidden.min.min(least), hidden.max.max(greatest));
        }
        let used = (0..).zip(added).filter(|&(_, count)| count > 0);
        let value = |index| bucket::middle(index).clamp(hidden.min, hidden.max);
        hidden.values = used.map(|(index, count)| (value(index), count)).collect();
        hidden.count = hidden.bucketed();
        hidden.merge(self);
        if hidden.count == 0 { Self::default() } else { hidden }
    }

    /// How many values are in buckets. It is less than the count if the totals ran out of room.
    pub fn bucketed(&self) -> u64 {
        self.values.iter().map(|it| it.1).fold(0, u64::saturating_add)
    }

    /// The bucketed values, to three digits.
    pub fn to_hdr(&self) -> hdrhistogram::Histogram<u64> {
        let mut hdr = empty_hdr();
        // A damaged file's counts may add up to more than the library can sum.
        let mut room = u64::MAX;
        // The greatest goes first, so that it grows once.
        for &(value, count) in self.values.iter().rev() {
            let count = count.min(room);
            room -= count;
            hdr.record_n(value, count).expect("it grows to take any value");
        }
        hdr
    }

    /// For each of `percents`, the least value that so many do not exceed, within 1 %.
    pub fn percentiles(&self, percents: &[f64]) -> Option<Vec<u64>> {
        let hdr = Some(self.to_hdr()).filter(|hdr| !hdr.is_empty())?;
        let value = |&percent: &f64| match rank(percent, hdr.len()) {
            rank if rank == self.count => self.max,
            1 if hdr.len() == self.count => self.min,
            rank => {
                let top = hdr.value_at_quantile((rank as f64 - 0.5) / hdr.len() as f64);
                // Its bucket is narrower than ours, and its middle would be a second rounding.
                let at = self.values.partition_point(|&(value, _)| value <= top);
                self.values[at.saturating_sub(1)].0.min(self.max).max(self.min)
            }
        };
        Some(percents.iter().map(value).collect())
    }

    /// `None` if it has no value.
    pub fn summary(&self) -> Option<Summary> {
        let percentiles = self.percentiles(&PERCENTILES.map(|(_, percent)| percent));
        (self.count > 0).then(|| Summary {
            min: self.min,
            max: self.max,
            mean: self.sum as f64 / self.count as f64,
            percentiles: percentiles.and_then(|all| all.try_into().ok()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: &[(u64, u64)]) -> Distribution {
        Distribution {
            count: values.iter().map(|it| it.1).sum(),
            min: values[0].0,
            max: values[values.len() - 1].0,
            sum: values.iter().map(|it| u128::from(it.0) * u128::from(it.1)).sum(),
            values: values.to_vec(),
        }
    }

    #[test]
    fn correction_agrees_with_the_library() {
        let values = [(90, 5000), (1999, 7), (2000, 3), (54_321, 2), (3_000_000, 1)];
        for interval in [7, 1000, 25_000, 5_000_000] {
            let mut library = empty_hdr();
            values.iter().for_each(|it| library.record_n_correct(it.0, it.1, interval).unwrap());
            let ours = of(&values).corrected(interval);
            assert_eq!(ours.count, library.len());
            let summary = ours.summary().unwrap();
            assert!((summary.mean / library.mean() - 1.0).abs() < 0.001);
            for ((_, percent), value) in PERCENTILES.iter().zip(summary.percentiles.unwrap()) {
                let ratio = value as f64 / library.value_at_percentile(*percent) as f64;
                assert!((ratio - 1.0).abs() < 0.01, "p{percent} at {interval}: {ratio}");
            }
        }
    }

    #[test]
    fn the_longest_stall_is_corrected_at_once() {
        let corrected = of(&[(u64::MAX, 1)]).corrected(1);
        assert_eq!((corrected.count, corrected.min, corrected.max), (u64::MAX, 1, u64::MAX));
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
