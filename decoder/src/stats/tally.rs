//! Numbers of any kind, counted as they come.

use super::{Distribution, Figure};
use foldhash::HashMap;
use ringtape_format::totals::{Band, Sum};

/// Floats that differ only in these last bits share a bucket: they agree to 0.013 %.
const IGNORED_BITS: u32 = 39;

/// Whole numbers have 2¹⁰ buckets to a power of two: they agree to three digits.
const PRECISION: u32 = 10;

#[inline(always)]
fn bucket(value: u64) -> usize {
    let shift = (value | 1 << PRECISION).ilog2() - PRECISION;
    ((shift as usize) << PRECISION) + (value >> shift) as usize
}

fn middle(bucket: usize) -> u64 {
    let shift = (bucket >> PRECISION).saturating_sub(1);
    (((bucket - (shift << PRECISION)) as u64) << shift) + (1 << shift >> 1)
}

/// Counts numbers in memory that does not grow with how many there are.
pub(crate) struct Tally {
    /// By [`bucket`]. They are the buckets of `hdrhistogram`, whose `record` is half of a whole read.
    wholes: Vec<u64>,
    /// Instead of `wholes`, where there are thousands of tallies.
    sparse: Option<HashMap<u32, u64>>,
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
            sparse: None,
            whole_range: (u64::MAX, 0),
            whole_sum: 0,
            reals: HashMap::default(),
            real_range: (f64::INFINITY, f64::NEG_INFINITY),
            real_sum: 0.0,
        }
    }
}

impl Tally {
    /// One that is slower, and has room only for the buckets in use. It cannot be merged.
    pub fn sparse() -> Self {
        Self { sparse: Some(HashMap::default()), ..Self::default() }
    }

    /// A real must be finite.
    #[inline(always)]
    pub fn add(&mut self, value: Figure) {
        match value {
            Figure::Whole(value) => self.add_whole(value),
            _ => self.add_real(value.as_f64()),
        }
    }

    #[inline(always)]
    pub fn add_whole(&mut self, value: u64) {
        match self.wholes.get_mut(bucket(value)) {
            Some(count) => *count += 1,
            None => self.add_highest(value),
        }
        self.whole_range = (self.whole_range.0.min(value), self.whole_range.1.max(value));
        self.whole_sum += u128::from(value);
    }

    #[cold]
    fn add_highest(&mut self, value: u64) {
        if let Some(sparse) = &mut self.sparse {
            return *sparse.entry(bucket(value) as u32).or_default() += 1;
        }
        self.wholes.resize(bucket(value), 0);
        self.wholes.push(1);
    }

    #[inline]
    fn add_real(&mut self, value: f64) {
        self.add_to_bucket(value.to_bits() >> IGNORED_BITS, value, 1);
        self.real_range = (self.real_range.0.min(value), self.real_range.1.max(value));
        self.real_sum += value;
    }

    /// Adds the numbers of `other`.
    pub fn merge(&mut self, other: Self) {
        self.wholes.resize(self.wholes.len().max(other.wholes.len()), 0);
        self.wholes.iter_mut().zip(other.wholes).for_each(|(count, more)| *count += more);
        let (ours, theirs) = (self.whole_range, other.whole_range);
        self.whole_range = (ours.0.min(theirs.0), ours.1.max(theirs.1));
        self.whole_sum += other.whole_sum;
        for (bucket, (value, count)) in other.reals {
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
        let sparse = self.sparse.iter().flatten().map(|(&at, &count)| (middle(at as usize), count));
        let mut sparse = Vec::from_iter(sparse);
        sparse.sort_unstable();
        let buckets = (0..).map(middle).zip(self.wholes.iter().copied()).chain(sparse);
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
