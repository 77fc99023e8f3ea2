//! Numbers counted in buckets, and their percentiles.

use super::Statistic;
use crate::{amount::Amount, source::cancelled::without};
use hdrhistogram::Histogram;
use ringtape_format::totals::{self, Band, Figure, Sum, bucket};
use serde::{Serialize, Serializer, ser::SerializeMap};

/// Values in buckets. Its count, sum and extremes are exact, and its percentiles within 1 %.
///
/// A distribution is sparse, as a trace may have thousands of them. [`Self::to_hdr`] makes the dense
/// form.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Distribution {
    /// The exact count, with the values that are not in `values`.
    pub count: u64,
    /// The least value, or zero while there is none.
    pub min: Figure,
    /// The greatest value, or zero while there is none.
    pub max: Figure,
    /// The sum of all values.
    pub sum: Sum,
    /// Each bucket's value and count, ascending. A value may come twice.
    pub values: Vec<(Figure, u64)>,
}

impl Distribution {
    /// A distribution of whole values, from its buckets, which ascend, and its exact extremes.
    pub fn new(
        buckets: impl Iterator<Item = (u64, u64)>,
        (min, max): (u64, u64),
        sum: u128,
    ) -> Self {
        let used = buckets.filter(|&(_, count)| count > 0);
        let values = used.map(|(it, count)| (Figure::Whole(it.min(max).max(min)), count)).collect();
        let (min, max) = (Figure::Whole(min.min(max)), Figure::Whole(max));
        let all = Self { count: 0, min, max, sum: sum.into(), values };
        Self { count: all.bucketed(), ..all }
    }

    /// What one band of a histogram has gained since it was `before`. An extreme that has not moved
    /// is known only as well as a percentile.
    pub(super) fn gained(
        band: Band,
        now: &totals::Histogram,
        before: Option<&totals::Histogram>,
    ) -> Self {
        let gain = without(now, before.unwrap_or(&totals::Histogram::default()));
        let (sum, count) = (gain.sum, gain.count());
        let mut all = Self { count, ..Self::new(gain.values(), (gain.min, gain.max), sum) };
        if all.count == 0 {
            return Self::default();
        } else if band == Band::WHOLE {
            return all;
        }
        let figure = |magnitude: Figure| band.figure(magnitude.as_u64());
        all.values.iter_mut().for_each(|it| it.0 = figure(it.0));
        (all.min, all.max, all.sum) = (figure(all.min), figure(all.max), Sum::of(band, sum));
        if band.is_negative() {
            all.values.reverse();
            std::mem::swap(&mut all.min, &mut all.max);
        }
        all
    }

    /// The distribution's values that are not in `part`. Both must be [whole](Self::is_whole).
    pub(super) fn without(&self, part: &Self) -> Self {
        let [all, part] = [self, part].map(|it| {
            let (min, max, unbucketed) = (it.min.as_u64(), it.max.as_u64(), it.unbucketed());
            let sum = it.sum.as_integer().unwrap_or(0) as u128;
            let mut all = totals::Histogram { min, max, sum, unbucketed, ..Default::default() };
            for (value, count) in it.wholes() {
                let total = all.buckets.entry(bucket::index(value) as u16).or_default();
                *total = total.saturating_add(count);
            }
            all
        });
        Self::gained(Band::WHOLE, &all, Some(&part))
    }

    /// Whether all the distribution's values are integers from zero up, and were recorded as such.
    pub fn is_whole(&self) -> bool {
        let all = self.values.iter().map(|it| &it.0).chain([&self.min, &self.max]);
        all.into_iter().all(|it| matches!(it, Figure::Whole(_)))
    }

    /// Whether none of the distribution's values was recorded as a float.
    pub fn is_of_integers(&self) -> bool {
        !self.values.iter().any(|it| matches!(it.0, Figure::Real(_)))
    }

    /// Adds the values of `other`.
    pub fn merge(&mut self, other: &Self) {
        if other.count == 0 {
            return;
        }
        self.min = if self.count == 0 || other.min < self.min { other.min } else { self.min };
        self.max = if self.count == 0 || other.max > self.max { other.max } else { self.max };
        self.count = self.count.saturating_add(other.count);
        self.sum.add(&other.sum);
        self.values.extend(&other.values);
        self.values.sort_by_key(|&(value, _)| value);
        self.values.dedup_by(|later, kept| {
            kept.1 = kept.1.saturating_add(if later.0 == kept.0 { later.1 } else { 0 });
            later.0 == kept.0
        });
    }

    /// This distribution with the values that coordinated omission hid, if one was due each `interval`:
    /// a value that took longer held up others, each of which would have waited one interval less.
    ///
    /// `hdrhistogram` adds such values one by one, which takes for ever after a long stall.
    pub fn corrected(&self, interval: u64) -> Self {
        let mut added = vec![0u64; bucket::PAGES * bucket::PER_PAGE];
        let (mut range, mut total) = ((u64::MAX, 0), 0u128);
        for (value, count) in self.wholes().filter(|it| interval > 0 && it.0 / interval > 1) {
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
            total = total.saturating_add(sum.saturating_mul(count.into()));
            range = (range.0.min(least), range.1.max(greatest));
        }
        let mut all = Self::new((0..).map(bucket::middle).zip(added), range, total);
        all.merge(self);
        all
    }

    /// Each bucket's value and count, if the values are whole.
    pub(crate) fn wholes(&self) -> impl DoubleEndedIterator<Item = (u64, u64)> {
        self.values.iter().map(|&(value, count)| (value.as_u64(), count))
    }

    /// How many values are in buckets.
    pub fn bucketed(&self) -> u64 {
        self.values.iter().map(|it| it.1).fold(0, u64::saturating_add)
    }

    /// How many values the percentiles lack, as the totals had no room for their buckets.
    pub fn unbucketed(&self) -> u64 {
        self.count.saturating_sub(self.bucketed())
    }

    /// One of the distribution's figures. `None` if there is no value, or for a percentile no value in
    /// a bucket.
    pub fn figure(&self, statistic: Statistic) -> Option<Figure> {
        match statistic {
            Statistic::Percentile(percent) => self.percentile(percent),
            _ if self.count == 0 => None,
            Statistic::Min => Some(self.min),
            Statistic::Mean => Some(Figure::Real(self.sum.divided_by(self.count))),
            Statistic::Max => Some(self.max),
        }
    }

    fn percentile(&self, percent: f64) -> Option<Figure> {
        let (bucketed, mut seen) = (self.bucketed(), 0u64);
        let rank = bucket::rank(percent, bucketed);
        let (value, _) = self.values.iter().find(|(_, count)| {
            seen = seen.saturating_add(*count);
            seen >= rank
        })?;
        // The extremes are known better than their buckets.
        Some(match rank {
            _ if rank == self.count => self.max,
            1 if bucketed == self.count => self.min,
            _ => *value,
        })
    }

    /// The percentile for each of `percents`, unless no value is in a bucket.
    pub fn percentiles(&self, percents: &[f64]) -> Option<Vec<Figure>> {
        percents.iter().map(|&percent| self.percentile(percent)).collect()
    }

    /// The distribution's buckets, to three digits, with neither a value nor a count above `limit`.
    /// `None` if it has negative or floating-point values.
    pub fn to_hdr(&self, limit: u64) -> Option<Histogram<u64>> {
        let mut hdr = Histogram::new(3).ok().filter(|_| self.is_whole())?;
        // The greatest value goes first, so that the histogram grows once.
        for (value, count) in self.wholes().rev() {
            // A damaged file's counts may add up to more than `hdrhistogram` can sum.
            hdr.record_n(value.min(limit), count.min(limit - hdr.len())).ok()?;
        }
        Some(hdr)
    }
}

/// The distribution's count and [`Statistic::KEYS`], its sum, and how many values are in no bucket.
impl Serialize for Distribution {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("count", &self.count)?;
        for (key, statistic) in Statistic::KEYS {
            map.serialize_entry(key, &self.figure(statistic).map(Amount::from))?;
        }
        map.serialize_entry("sum", &Amount::from(&self.sum))?;
        map.serialize_entry("unbucketed", &self.unbucketed())?;
        map.end()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: &[(u64, u64)]) -> Distribution {
        let sum = values.iter().map(|it| u128::from(it.0) * u128::from(it.1)).sum();
        Distribution::new(values.iter().copied(), (values[0].0, values[values.len() - 1].0), sum)
    }

    #[test]
    fn correction_agrees_with_the_library() {
        let values = [(90, 5000), (1999, 7), (2000, 3), (54_321, 2), (3_000_000, 1)];
        for interval in [7, 1000, 25_000, 5_000_000] {
            let mut library = Histogram::<u64>::new(3).unwrap();
            values.iter().for_each(|it| library.record_n_correct(it.0, it.1, interval).unwrap());
            let ours = of(&values).corrected(interval);
            assert_eq!(ours.count, library.len());
            assert!((ours.sum.divided_by(ours.count) / library.mean() - 1.0).abs() < 0.001);
            for percent in [50.0, 90.0, 99.0, 99.9, 99.99] {
                let value = ours.percentile(percent).unwrap().as_f64();
                let ratio = value / library.value_at_percentile(percent) as f64;
                assert!((ratio - 1.0).abs() < 0.01, "p{percent} at {interval}: {ratio}");
            }
        }
    }

    #[test]
    fn the_longest_stall_is_corrected_at_once() {
        let Distribution { count, min, max, .. } = of(&[(u64::MAX, 1)]).corrected(1);
        assert_eq!((count, min.as_u64(), max.as_u64()), (u64::MAX, 1, u64::MAX));
    }
}
