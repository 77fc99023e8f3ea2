//! Numbers of any kind, counted as they come.

use super::{Distribution, Figure};
use foldhash::HashMap;
use ringtape_format::totals::{Band, Sum};
use std::{
    hint::select_unpredictable,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

/// Floats that differ only in these last bits share a bucket: they agree to 0.013 %.
const IGNORED_BITS: u32 = 39;

/// Whole numbers have 2¹⁰ buckets to a power of two: they agree to three digits.
const PRECISION: u32 = 10;

/// How many more dense buckets all [sparse](Tally::sparse) tallies of the process may have: 32 MiB of
/// buckets.
static DENSE_ROOM: AtomicUsize = AtomicUsize::new(8 << 20);
/// Dense buckets are added so many at a time.
const DENSE_STEP: usize = 64;
/// A sparse tally takes more than one such step once it has so many buckets in use, or more values
/// in one bucket than it would have buckets.
const MIN_USED: usize = 16;

#[inline(always)]
fn bucket(value: u64) -> usize {
    /// The bits of a float after its point.
    const FRACTION: u32 = f64::MANTISSA_DIGITS - 1;
    // A float's exponent and first digits are the bucket, and many processors convert to one in less time
    // than they count leading zeros. The greatest values lose some bits first, so that none is rounded up.
    let dropped = if value >> FRACTION == 0 { 0 } else { u64::BITS - FRACTION };
    let digits = ((value >> dropped) as i64 as f64).to_bits() >> (FRACTION - PRECISION);
    let least_digits = f64::from(1u32 << PRECISION).to_bits() >> (FRACTION - PRECISION);
    let above = digits.wrapping_sub(least_digits).wrapping_add(u64::from(dropped + 1) << PRECISION);
    select_unpredictable(value < 1 << PRECISION, value, above) as usize
}

fn middle(bucket: usize) -> u64 {
    let shift = (bucket >> PRECISION).saturating_sub(1);
    (((bucket - (shift << PRECISION)) as u64) << shift) + (1 << shift >> 1)
}

/// Counts numbers in memory that does not grow with how many there are.
pub(crate) struct Tally {
    /// The counts of whole numbers, by [`bucket`]. They are the buckets of `hdrhistogram`, whose
    /// `record` is half of a whole read.
    wholes: Vec<u32>,
    /// The counts that are beyond `wholes`, or too great for its counters.
    scattered: HashMap<u16, u64>,
    /// The buckets that [`Self::add_later`] has yet to count.
    waiting: Vec<u16>,
    /// Whether `wholes` takes its room from [`DENSE_ROOM`].
    is_sparse: bool,
    whole_range: (u64, u64),
    whole_sum: u128,
    /// Each bucket has its least value, and its count.
    reals: HashMap<u64, (f64, u64)>,
    real_range: (f64, f64),
    real_sum: f64,
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            wholes: Vec::new(),
            scattered: HashMap::default(),
            waiting: Vec::new(),
            is_sparse: false,
            whole_range: (u64::MAX, 0),
            whole_sum: 0,
            reals: HashMap::default(),
            real_range: (f64::INFINITY, f64::NEG_INFINITY),
            real_sum: 0.0,
        }
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        if self.is_sparse && !self.wholes.is_empty() {
            DENSE_ROOM.fetch_add(self.wholes.len(), Relaxed);
        }
    }
}

impl Tally {
    /// A tally of which there may be thousands. Once such tallies have taken a certain amount of
    /// memory, each is slower, and has room only for the buckets in use.
    pub fn sparse() -> Self {
        let mut tally = Self::default();
        tally.is_sparse = true;
        tally
    }

    /// How many of the tally's buckets lie in maps.
    pub fn scattered(&self) -> usize {
        self.scattered.len() + self.reals.len()
    }

    /// Adds a value. A real must be finite.
    #[inline(always)]
    pub fn add(&mut self, value: Figure) {
        match value {
            Figure::Whole(value) => self.add_whole(value),
            _ => self.add_real(value.as_f64()),
        }
    }

    pub fn add_wholes(&mut self, values: &[u64]) {
        self.add_to_sum(values);
        values.iter().for_each(|&value| self.count(bucket(value), 1));
    }

    /// As [`Self::add_wholes`], for one of so many tallies that their buckets fit no cache. It waits for
    /// as many values as it has buckets, so [`Self::catch_up`] must follow.
    pub fn add_later(&mut self, values: &[u64]) {
        self.add_to_sum(values);
        self.waiting.extend(values.iter().map(|&value| bucket(value) as u16));
        if self.waiting.len() >= self.wholes.len() {
            self.catch_up();
        }
    }

    #[inline(never)]
    pub fn catch_up(&mut self) {
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.drain(..).for_each(|bucket| self.count(bucket.into(), 1));
        // A key that was frequent once must not keep its room.
        waiting.shrink_to(2 * self.wholes.len());
        self.waiting = waiting;
    }

    #[inline(always)]
    pub fn add_whole(&mut self, value: u64) {
        self.count(bucket(value), 1);
        self.add_to_sum(&[value]);
    }

    #[inline(always)]
    fn add_to_sum(&mut self, values: &[u64]) {
        let (mut range, mut sum) = (self.whole_range, self.whole_sum);
        for &value in values {
            (range, sum) = ((range.0.min(value), range.1.max(value)), sum + u128::from(value));
        }
        (self.whole_range, self.whole_sum) = (range, sum);
    }

    #[inline(always)]
    fn count(&mut self, bucket: usize, more: u32) {
        match self.wholes.get_mut(bucket).and_then(|count| Some((count.checked_add(more)?, count)))
        {
            Some((sum, count)) => *count = sum,
            None => self.count_beyond(bucket, more),
        }
    }

    #[inline(never)]
    fn count_beyond(&mut self, bucket: usize, more: u32) {
        let len = (bucket + 1).next_multiple_of(DENSE_STEP);
        let take_room = |room: usize| room.checked_sub(len - self.wholes.len());
        let is_frequent =
            || self.scattered.get(&(bucket as u16)).is_some_and(|&it| it > len as u64);
        let grows = len > self.wholes.len()
            && (!self.is_sparse
                || (len == DENSE_STEP || self.scattered.len() >= MIN_USED || is_frequent())
                    && DENSE_ROOM.fetch_update(Relaxed, Relaxed, take_room).is_ok());
        if grows {
            self.wholes.resize(len, 0);
            self.wholes[bucket] = more;
        } else {
            *self.scattered.entry(bucket as u16).or_default() += u64::from(more);
        }
    }

    #[inline]
    fn add_real(&mut self, value: f64) {
        self.add_to_bucket(value.to_bits() >> IGNORED_BITS, value, 1);
        self.real_range = (self.real_range.0.min(value), self.real_range.1.max(value));
        self.real_sum += value;
    }

    /// Adds the numbers of `other`.
    pub fn merge(&mut self, other: &Self) {
        for (&bucket, &count) in &other.scattered {
            *self.scattered.entry(bucket).or_default() += count;
        }
        // The highest bucket goes first, so that `wholes` grows once.
        for (bucket, &count) in other.wholes.iter().enumerate().rev().filter(|it| *it.1 > 0) {
            self.count(bucket, count);
        }
        let (ours, theirs) = (self.whole_range, other.whole_range);
        self.whole_range = (ours.0.min(theirs.0), ours.1.max(theirs.1));
        self.whole_sum += other.whole_sum;
        for (&bucket, &(value, count)) in &other.reals {
            self.add_to_bucket(bucket, value, count);
        }
        let (ours, theirs) = (self.real_range, other.real_range);
        self.real_range = (ours.0.min(theirs.0), ours.1.max(theirs.1));
        self.real_sum += other.real_sum;
    }

    #[inline(always)]
    fn add_to_bucket(&mut self, bucket: u64, value: f64, count: u64) {
        let (least, all) = self.reals.entry(bucket).or_insert((value, 0));
        (*least, *all) = (least.min(value), *all + count);
    }

    pub fn values(&self) -> Distribution {
        let mut scattered =
            Vec::from_iter(self.scattered.iter().map(|(&at, &it)| (usize::from(at), it)));
        scattered.sort_unstable();
        let (among, beyond) =
            scattered.split_at(scattered.partition_point(|it| it.0 < self.wholes.len()));
        let mut among = among.iter().peekable();
        let dense = self.wholes.iter().enumerate().map(|(at, &count)| {
            (at, u64::from(count) + among.next_if(|it| it.0 == at).map_or(0, |it| it.1))
        });
        let buckets = dense.chain(beyond.iter().copied()).map(|(at, count)| (middle(at), count));
        let wholes = Distribution::new(buckets, self.whole_range, self.whole_sum);
        if self.reals.is_empty() {
            return wholes;
        }
        let (mut min, mut max) = self.real_range;
        if wholes.count > 0 {
            (min, max) = (min.min(wholes.min.as_f64()), max.max(wholes.max.as_f64()));
        }
        let mut values = Vec::from_iter(self.reals.values().copied());
        values.extend(wholes.wholes().map(|(value, count)| (value as f64, count)));
        values.sort_by(|a, b| a.0.total_cmp(&b.0));
        let count = values.iter().map(|it| it.1).sum();
        let times = |(value, count): (f64, u64)| {
            let (band, magnitude) = Band::of_float(value)?;
            Some(Sum::of(band, u128::from(magnitude) * u128::from(count)))
        };
        let mut sum = wholes.sum;
        match times((self.real_sum, 1)) {
            Some(reals) => sum.add(&reals),
            // The float has overflowed, so the buckets must do.
            None => self.reals.values().copied().filter_map(times).for_each(|it| sum.add(&it)),
        }
        let values = values.into_iter().map(|(it, count)| (Figure::Real(it), count)).collect();
        let (min, max) = (Figure::Real(min), Figure::Real(max));
        Distribution { count, min, max, sum, values }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_has_the_first_eleven_bits_of_its_values() {
        let powers =
            (0..64).flat_map(|bit| [1u64 << bit, (1 << bit) - 1, u64::MAX >> bit, 0x5555 << bit]);
        for value in (0..5000).chain(powers) {
            let shift = (value | 1 << PRECISION).ilog2() - PRECISION;
            let expected = ((shift as usize) << PRECISION) + (value >> shift) as usize;
            assert_eq!(bucket(value), expected, "{value}");
        }
    }

    #[test]
    fn a_bucket_counts_beyond_32_bits() {
        let mut tally = Tally::sparse();
        tally.add_whole(7);
        (0..3).for_each(|_| tally.count(7, u32::MAX));
        let mut all = Tally::default();
        (0..2).for_each(|_| all.merge(&tally));
        assert_eq!(all.values().values, [(Figure::Whole(7), 6 * u64::from(u32::MAX) + 2)]);
    }
}
