//! Counters, gauges and distributions.

use crate::stats::{Distribution, Key, Metrics, to_hdr};
use ringtape_format::catalog::Unit;

/// What whole runs have added up under one name and set of labels, over all their threads.
///
/// ```
/// # let trace = ringtape_decoder::Trace::open("tests/samples/v1/archive.rtar")?;
/// assert!(trace.all_totals().iter().any(|total| total.name == "match"));
/// # Ok::<(), ringtape_decoder::ReadError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Total {
    /// As the program gave it.
    pub name: String,
    /// Names and values, sorted.
    pub labels: Vec<(String, String)>,
    /// What its numbers measure.
    pub unit: Unit,
    /// Its numbers.
    pub value: TotalValue,
}

/// The numbers of a [`Total`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum TotalValue {
    /// The sum of a counter.
    Counter(u64),
    /// The sum of a counter, if it is negative, fractional or too large for a `u64`.
    RealCounter(f64),
    /// A gauge.
    #[non_exhaustive]
    Gauge {
        /// Its latest value, in the run that began last.
        last: f64,
        /// Its least.
        min: f64,
        /// Its greatest.
        max: f64,
    },
    /// The values of a histogram, or the durations of a span or timer.
    Histogram(Histogram),
}

impl Total {
    pub(super) fn all(Metrics { counters, gauges, histograms, .. }: Metrics) -> Vec<Self> {
        let counters = counters.into_iter().map(|(key, it)| {
            let whole = it.total.as_integer().and_then(|total| total.try_into().ok());
            (key, whole.map_or(TotalValue::RealCounter(it.total.as_f64()), TotalValue::Counter))
        });
        let gauges = gauges.into_iter().map(|(key, it)| {
            let [last, min, max] = [it.last, it.min, it.max].map(|number| number.as_f64());
            (key, TotalValue::Gauge { last, min, max })
        });
        let histograms = histograms.into_iter().map(|(key, it)| {
            let value =
                TotalValue::Histogram(Histogram::new(it.all, key.unit, it.coverage.is_whole_run()));
            (key, value)
        });
        let total = |(Key { name, labels, unit }, value)| Self { name, labels, unit, value };
        counters.chain(gauges).chain(histograms).map(total).collect()
    }
}

/// A distribution. Its count, mean and extremes are exact, and its percentiles within 1 %.
///
/// ```
/// # let trace = ringtape_decoder::Trace::open("tests/samples/v1/archive.rtar")?;
/// use ringtape_decoder::Filter;
///
/// let times = trace.histogram("match", &Filter::all())?;
/// assert!(times.min() <= times.percentile(99.0) && times.covers_whole_run());
/// # Ok::<(), ringtape_decoder::ReadError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Histogram {
    values: Distribution,
    unit: Unit,
    is_whole_run: bool,
}

impl Histogram {
    pub(super) fn new(values: Distribution, unit: Unit, is_whole_run: bool) -> Self {
        Self { values, unit, is_whole_run }
    }

    /// How many values it has.
    pub fn count(&self) -> u64 {
        self.values.count
    }

    /// What they measure.
    pub fn unit(&self) -> Unit {
        self.unit
    }

    /// Whether it is of whole runs, and not of a range of time or of the events that survive.
    pub fn covers_whole_run(&self) -> bool {
        self.is_whole_run
    }

    /// The least value, if there is one.
    pub fn min(&self) -> Option<f64> {
        (self.count() > 0).then(|| self.values.min.as_f64())
    }

    /// The greatest value, if there is one.
    pub fn max(&self) -> Option<f64> {
        (self.count() > 0).then(|| self.values.max.as_f64())
    }

    /// The mean, if there is a value.
    pub fn mean(&self) -> Option<f64> {
        self.values.summary()[1].map(|mean| mean.as_f64())
    }

    /// The least value that `percent` of all do not exceed. `None` if there is no value, or if
    /// `percent` is not from 0 to 100.
    pub fn percentile(&self, percent: f64) -> Option<f64> {
        (0.0..=100.0).contains(&percent).then_some(())?;
        Some(self.values.percentiles(&[percent])?[0].as_f64())
    }

    /// Its buckets, to three digits. `None` if it has negative or floating-point values.
    pub fn to_hdr(&self) -> Option<hdrhistogram::Histogram<u64>> {
        self.values.is_whole().then(|| to_hdr(self.values.wholes(), 3))
    }
}
