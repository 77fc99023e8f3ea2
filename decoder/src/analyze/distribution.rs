//! Whole numbers counted in buckets, and their percentiles.

use ringtape_format::totals::{self, bucket};

/// The percentiles that every summary has, and their keys in JSON.
pub const PERCENTILES: [(&str, f64); 5] =
    [("p50", 50.0), ("p90", 90.0), ("p99", 99.0), ("p999", 99.9), ("p9999", 99.99)];

/// Three digits add 0.1 % to the recorder's 0.8 %, so percentiles stay within 1 %.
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
pub(super) fn empty_hdr() -> hdrhistogram::Histogram<u64> {
    hdrhistogram::Histogram::new(DIGITS).expect("the number of digits is valid")
}

/// Which of `count` sorted values is the least that `percent` of them do not exceed, from 1.
pub(super) fn rank(percent: f64, count: u64) -> u64 {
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
                hdr.median_equivalent(top).min(self.max).max(self.min)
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
