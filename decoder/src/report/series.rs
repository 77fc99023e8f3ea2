//! A timing over time, in a bounded number of columns whose width grows to fit.

use crate::stats::Distribution;
use ringtape_format::totals::{Histogram, bucket};
use std::collections::BTreeMap;

const MAX_COLUMNS: u64 = 160;

#[derive(Default)]
pub struct Series {
    /// By time, shifted right by `shift`.
    columns: BTreeMap<u64, Histogram>,
    shift: u32,
    /// The times of the earliest and the latest value.
    pub times: Option<(u64, u64)>,
    pub count: u64,
}

impl Series {
    /// Adds a value `count` times.
    pub fn add(&mut self, time: u64, value: u64, count: u64) {
        let (first, last) = self.times.map_or((time, time), |it| (it.0.min(time), it.1.max(time)));
        self.times = Some((first, last));
        while (last >> self.shift) - (first >> self.shift) >= MAX_COLUMNS {
            self.shift += 1;
            for (key, column) in std::mem::take(&mut self.columns) {
                self.columns.entry(key / 2).or_default().merge(&column);
            }
        }
        let fresh = || Histogram { min: value, ..Histogram::default() };
        let column = self.columns.entry(time >> self.shift).or_insert_with(fresh);
        (column.min, column.max) = (column.min.min(value), column.max.max(value));
        let in_bucket = column.buckets.entry(bucket::index(value) as u16).or_default();
        *in_bucket = in_bucket.saturating_add(count);
        self.count = self.count.saturating_add(count);
    }

    /// The columns that have values: the time of each, then its median, p99 and maximum.
    pub fn points(&self) -> Vec<(u64, [u64; 3])> {
        let (first, last) = self.times.unwrap_or_default();
        let point = |(key, column): (&u64, &Histogram)| {
            let values = Distribution::new(column.values(), (column.min, column.max), 0);
            let found = values.percentiles(&[50.0, 99.0, 100.0])?;
            let middle = (key << self.shift) + (1 << self.shift) / 2;
            Some((middle.clamp(first, last), [0, 1, 2].map(|at| found[at].as_u64())))
        };
        self.columns.iter().filter_map(point).collect()
    }
}
