//! A timing over time, in a bounded number of columns whose width grows to fit.

use ringtape_decoder::{
    source::Trace,
    stats::{Coverage, Distribution, Figure},
    stream::{Entry, Filter, is_span},
};
use std::collections::BTreeMap;

const MAX_COLUMNS: u64 = 160;
/// Values that differ only in these last bits of a float share a count. They agree to 0.8 %.
const IGNORED_BITS: u32 = 45;

/// How often each value came.
type Column = BTreeMap<Figure, u64>;

fn add_to(column: &mut Column, value: Figure, count: u64) {
    let sum = column.entry(value).or_default();
    *sum = sum.saturating_add(count);
}

#[derive(Default)]
pub struct Series {
    /// The columns by their time, shifted right by `shift`.
    columns: BTreeMap<u64, Column>,
    shift: u32,
    /// The times of the earliest and the latest value.
    pub times: Option<(u64, u64)>,
    pub count: u64,
    /// What the spans' records cover, if the values are from those records and not from samples.
    pub coverage: Coverage,
}

impl Series {
    /// An empty series for the spans of a name.
    pub fn of_spans(trace: &Trace, name: &str) -> Self {
        let name = name.to_owned();
        let spans = Filter::all().sites(move |_, site| is_span(site) && site.name == name);
        Self { coverage: Coverage::of_records(trace, &spans), ..Self::default() }
    }

    /// Adds a span at its end. A span that has outlived the records around it would mislead.
    #[inline]
    pub fn add_span(&mut self, span: &Entry<'_>) {
        if let Some(duration) = span.duration().filter(|_| self.coverage.includes(span)) {
            self.add(span.began().saturating_add(duration), duration as f64, 1);
        }
    }

    /// Adds a value `count` times.
    pub fn add(&mut self, time: u64, value: f64, count: u64) {
        let (first, last) = self.times.map_or((time, time), |it| (it.0.min(time), it.1.max(time)));
        self.times = Some((first, last));
        while (last >> self.shift) - (first >> self.shift) >= MAX_COLUMNS {
            self.shift += 1;
            for (key, column) in std::mem::take(&mut self.columns) {
                let wider = self.columns.entry(key / 2).or_default();
                column.into_iter().for_each(|(value, count)| add_to(wider, value, count));
            }
        }
        let rounded = f64::from_bits(value.to_bits() >> IGNORED_BITS << IGNORED_BITS);
        add_to(self.columns.entry(time >> self.shift).or_default(), Figure::Real(rounded), count);
        self.count = self.count.saturating_add(count);
    }

    /// The columns that have values: the time of each, then its median, p99 and maximum.
    pub fn points(&self) -> Vec<(u64, [f64; 3])> {
        let (first, last) = self.times.unwrap_or_default();
        let point = |(key, column): (&u64, &Column)| {
            // Without a count, all percentiles come from the values.
            let values = column.iter().map(|(&value, &count)| (value, count)).collect();
            let values = Distribution { values, ..Distribution::default() };
            let found = values.percentiles(&[50.0, 99.0, 100.0])?;
            let middle = (key << self.shift) + (1 << self.shift) / 2;
            Some((middle.clamp(first, last), [0, 1, 2].map(|at| found[at].as_f64())))
        };
        self.columns.iter().filter_map(point).collect()
    }
}
