//! Numbers of any kind, counted as they come.

use super::{Distribution, distribution::rank};
use foldhash::HashMap;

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

/// One figure of a distribution.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Figure {
    Whole(u64),
    Real(f64),
}

impl Figure {
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Whole(value) => value as f64,
            Self::Real(value) => value,
        }
    }
}

/// A distribution of whole numbers, or one that has negative or fractional ones too.
#[derive(Clone, Debug)]
pub enum Values {
    Whole(Distribution),
    Real(Reals),
}

#[derive(Clone, Debug)]
pub struct Reals {
    count: u64,
    min: f64,
    max: f64,
    mean: f64,
    /// Ascending, with their counts.
    values: Vec<(f64, u64)>,
}

impl Values {
    pub fn count(&self) -> u64 {
        match self {
            Self::Whole(it) => it.count,
            Self::Real(it) => it.count,
        }
    }

    /// The least, the mean and the greatest.
    pub fn extent(&self) -> Option<(Figure, f64, Figure)> {
        (self.count() > 0).then(|| match self {
            Self::Whole(it) => {
                (Figure::Whole(it.min), it.sum as f64 / it.count as f64, Figure::Whole(it.max))
            }
            Self::Real(it) => (Figure::Real(it.min), it.mean, Figure::Real(it.max)),
        })
    }

    /// As [`Distribution::percentiles`].
    pub fn percentiles(&self, percents: &[f64]) -> Option<Vec<Figure>> {
        match self {
            Self::Whole(it) => {
                Some(it.percentiles(percents)?.into_iter().map(Figure::Whole).collect())
            }
            Self::Real(it) => {
                percents.iter().map(|&at| it.percentile(at).map(Figure::Real)).collect()
            }
        }
    }

    /// Each bucket's value and count, ascending.
    pub fn buckets(&self) -> Vec<(Figure, u64)> {
        match self {
            Self::Whole(it) => it.values.iter().map(|it| (Figure::Whole(it.0), it.1)).collect(),
            Self::Real(it) => it.values.iter().map(|it| (Figure::Real(it.0), it.1)).collect(),
        }
    }
}

impl Reals {
    fn percentile(&self, percent: f64) -> Option<f64> {
        let mut left = match rank(percent, self.count) {
            1 => return Some(self.min),
            rank if rank == self.count => return Some(self.max),
            rank => rank,
        };
        let reaches = |&&(_, count): &&(f64, u64)| {
            left = left.saturating_sub(count);
            left == 0
        };
        self.values.iter().find(reaches).map(|it| it.0)
    }
}

/// Counts numbers in memory that does not grow with how many there are.
pub(super) struct Tally {
    /// By [`bucket`]. They are the buckets of `hdrhistogram`, whose `record` is half of a whole read.
    wholes: Vec<u64>,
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
            whole_range: (u64::MAX, 0),
            whole_sum: 0,
            reals: HashMap::default(),
            real_range: (f64::INFINITY, f64::NEG_INFINITY),
            real_sum: 0.0,
        }
    }
}

impl Tally {
    /// A real must be finite.
    #[inline(always)]
    pub fn add(&mut self, value: Figure) {
        match value {
            Figure::Whole(value) => self.add_whole(value),
            Figure::Real(value) => self.add_real(value),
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
        self.wholes.resize(bucket(value), 0);
        self.wholes.push(1);
    }

    #[inline]
    fn add_real(&mut self, value: f64) {
        self.add_to_bucket(value.to_bits() >> IGNORED_BITS, value, 1);
        if value < self.real_range.0 {
            self.real_range.0 = value;
        }
        if value > self.real_range.1 {
            self.real_range.1 = value;
        }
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

    pub fn wholes(&self) -> Distribution {
        let ((min, max), count) = (self.whole_range, self.wholes.iter().sum());
        let used = self.wholes.iter().enumerate().filter(|&(_, &count)| count > 0);
        let values = used.map(|(at, &count)| (middle(at).clamp(min, max), count)).collect();
        Distribution { count, min: min.min(max), max, sum: self.whole_sum, values }
    }

    pub fn values(&self) -> Values {
        let wholes = self.wholes();
        if self.reals.is_empty() {
            return Values::Whole(wholes);
        }
        let (mut min, mut max) = self.real_range;
        if wholes.count > 0 {
            (min, max) = (min.min(wholes.min as f64), max.max(wholes.max as f64));
        }
        let mut values = Vec::from_iter(self.reals.values().copied());
        values.extend(wholes.values.iter().map(|&(value, count)| (value as f64, count)));
        values.sort_by(|a, b| a.0.total_cmp(&b.0));
        let count = values.iter().map(|it| it.1).sum();
        let mean = match (self.real_sum + wholes.sum as f64) / count as f64 {
            mean if mean.is_finite() => mean,
            _ => values.iter().map(|it| it.0 * (it.1 as f64 / count as f64)).sum(),
        };
        Values::Real(Reals { count, min, max, mean, values })
    }
}
