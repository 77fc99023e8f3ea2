//! Totals whose names are known only at run time, and reading totals back.

use super::{Amount, Reading, Unit, update};
use crate::{
    base::levels::ENABLED,
    metric::named::Named,
    run::{self, catalog::CATALOG},
};
use ringtape_format::{
    catalog::MetricKind,
    totals::{self, Band, Figure, Sum},
};
use std::{collections::BTreeMap, fmt, sync::atomic::AtomicUsize};

#[derive(Debug)]
pub(crate) struct Name {
    id: AtomicUsize,
    name: Box<str>,
    labels: BTreeMap<String, String>,
    unit: Option<Unit>,
}

impl Name {
    /// Registers the name at once where it can, so that updates need not.
    pub(crate) fn new(
        kind: MetricKind,
        name: &str,
        labels: &[(&str, &str)],
        unit: Option<Unit>,
    ) -> Self {
        let texts = labels.iter().map(|&(key, _)| key).chain([name]);
        texts.filter(|_| ENABLED).for_each(crate::run::catalog::note_literal);
        let labels =
            labels.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
        let name = Self { id: AtomicUsize::new(0), name: name.into(), labels, unit };
        if ENABLED && let Some(unit) = unit {
            name.id(kind, unit);
        }
        name
    }

    fn with_labels<T>(&self, body: impl FnOnce(&[(&str, &str)]) -> T) -> T {
        body(&self.labels.iter().map(|(key, value)| (&**key, &**value)).collect::<Vec<_>>())
    }

    /// This metric's part of the current recording's totals, if it has been updated.
    fn read<T: Default>(
        &self,
        kind: MetricKind,
        part: impl FnOnce(&totals::Totals, u16) -> T,
    ) -> T {
        let known = self
            .with_labels(|labels| CATALOG.lock_patiently()?.known_metric(kind, &self.name, labels));
        let Some((run, id)) = run::current().zip(known) else { return T::default() };
        let nth_block = |index| CATALOG.lock_patiently()?.space_of(run)?.totals.get(index).copied();
        let totals = match run.cell_index.lock() {
            Some(mut index) => index.read(id, nth_block),
            // An allocator or a handler has come here from inside one of our locks.
            None => totals::CellIndex::default().read(id, nth_block),
        };
        part(&totals, id)
    }
}

impl Named for Name {
    #[inline(always)]
    fn id_cell(&self) -> &AtomicUsize {
        &self.id
    }

    fn register(&self, kind: MetricKind, unit: Unit) -> Option<u16> {
        let kind_and_unit = (kind, self.unit.unwrap_or(unit));
        self.with_labels(|labels| CATALOG.lock()?.metric(kind_and_unit, &self.name, labels))
    }

    fn has_labels(&self) -> bool {
        !self.labels.is_empty()
    }

    fn name(&self) -> &str {
        &self.name
    }
}

fn nearest_whole(sum: &Sum) -> u128 {
    sum.as_integer().map_or_else(|| sum.as_f64().round() as u128, |it| it.max(0) as u128)
}

macro_rules! handles {
    ($($(#[$doc:meta])* $handle:ident)*) => {$(
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $handle(Name);

        impl $handle {
            /// The total with this name. It takes its unit from the type of its first value.
            pub fn new(name: &str) -> Self {
                Self(Name::new(MetricKind::$handle, name, &[], None))
            }

            /// The total with this name and these labels, in any order.
            pub fn with_labels(name: &str, labels: &[(&str, &str)], unit: Unit) -> Self {
                Self(Name::new(MetricKind::$handle, name, labels, Some(unit)))
            }
        }
    )*};
}

handles! {
    /// A sum. Make it once, and use it from any thread.
    Counter
    /// A last, least and greatest value. Make it once, and use it from any thread.
    Gauge
    /// A distribution. Make it once, and use it from any thread.
    Histogram
}

impl Counter {
    /// Adds an integer, a float, a `Duration` or [`Bytes`](crate::Bytes).
    #[inline]
    pub fn add(&self, amount: impl Amount) {
        if ENABLED {
            update::count(&self.0, amount);
        }
    }

    /// The sum over all threads, in this recording.
    pub fn total_f64(&self) -> f64 {
        self.0.read(MetricKind::Counter, totals::Totals::counter).as_f64()
    }

    /// The `u64` that is nearest to the sum over all threads. It is exact for a counter of whole
    /// amounts.
    pub fn total(&self) -> u64 {
        let sum = self.0.read(MetricKind::Counter, totals::Totals::counter);
        nearest_whole(&sum).try_into().unwrap_or(u64::MAX)
    }
}

impl Gauge {
    /// Sets the gauge to an integer, a float, a `Duration` or [`Bytes`](crate::Bytes).
    #[inline]
    pub fn set<R: Reading>(&self, reading: R) {
        if ENABLED {
            update::set(&self.0, reading);
        }
    }

    /// What the gauge was last set to, in this recording.
    pub fn last(&self) -> Option<f64> {
        self.0.read(MetricKind::Gauge, |all, id| Some(all.gauges.get(&id)?.last.as_f64()))
    }
}

impl Histogram {
    /// Adds an integer, a float, a `Duration` or [`Bytes`](crate::Bytes).
    #[inline]
    pub fn record(&self, amount: impl Amount) {
        if ENABLED {
            update::record(&self.0, amount);
        }
    }

    /// The values of all threads, in this recording. Spans and timers are in nanoseconds.
    pub fn read(&self) -> Distribution {
        Distribution(self.0.read(MetricKind::Histogram, totals::Totals::histogram))
    }
}

/// A [`Histogram`] at one moment. All figures but the percentiles are exact.
///
/// For values that may be negative or fractional, use the methods that end in `_f64`. The others
/// give the nearest unsigned integer.
#[derive(Clone)]
pub struct Distribution(BTreeMap<Band, totals::Histogram>);

impl fmt::Debug for Distribution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut figures = f.debug_struct("Distribution");
        figures
            .field("count", &self.count())
            .field("min", &self.min_f64())
            .field("max", &self.max_f64());
        figures.finish_non_exhaustive()
    }
}

impl Distribution {
    /// How many values the distribution has.
    pub fn count(&self) -> u64 {
        self.0.values().map(totals::Histogram::count).sum()
    }

    /// The sum of the values.
    pub fn sum(&self) -> u128 {
        nearest_whole(&self.exact_sum())
    }

    /// The sum of the values.
    pub fn sum_f64(&self) -> f64 {
        self.exact_sum().as_f64()
    }

    /// The mean of the values, if there are any.
    pub fn mean(&self) -> Option<f64> {
        (self.count() > 0).then(|| self.exact_sum().divided_by(self.count()))
    }

    /// The least value, if there is any.
    pub fn min(&self) -> Option<u64> {
        self.extremes().min().map(Figure::as_u64)
    }

    /// The least value, if there is any.
    pub fn min_f64(&self) -> Option<f64> {
        self.extremes().min().map(Figure::as_f64)
    }

    /// The greatest value.
    pub fn max(&self) -> Option<u64> {
        self.extremes().max().map(Figure::as_u64)
    }

    /// The greatest value.
    pub fn max_f64(&self) -> Option<f64> {
        self.extremes().max().map(Figure::as_f64)
    }

    /// The least value that `percent` of all do not exceed, within 1 %.
    pub fn percentile(&self, percent: f64) -> Option<u64> {
        self.figure_at(percent).map(Figure::as_u64)
    }

    /// The least value that `percent` of all do not exceed, within 1 %.
    pub fn percentile_f64(&self, percent: f64) -> Option<f64> {
        self.figure_at(percent).map(Figure::as_f64)
    }

    fn exact_sum(&self) -> Sum {
        let mut sum = Sum::default();
        self.0.iter().for_each(|(&band, part)| sum.add(&Sum::of(band, part.sum)));
        sum
    }

    /// The least and the greatest value of each band.
    fn extremes(&self) -> impl Iterator<Item = Figure> {
        let used = self.0.iter().filter(|(_, part)| part.count() > 0);
        used.flat_map(|(band, part)| [part.min, part.max].map(|it| band.figure(it)))
    }

    fn figure_at(&self, percent: f64) -> Option<Figure> {
        let mut values = Vec::new();
        for (band, part) in &self.0 {
            values.extend(part.values().map(|(magnitude, count)| (band.figure(magnitude), count)));
        }
        values.sort_unstable();
        let bucketed: u64 = values.iter().map(|it| it.1).sum();
        let rank = ringtape_format::totals::bucket::rank(percent, bucketed);
        if rank >= bucketed {
            return self.extremes().max().filter(|_| bucketed > 0);
        }
        let mut seen = 0u64;
        let reaches_rank = |&(_, count): &(Figure, u64)| {
            seen = seen.saturating_add(count);
            seen >= rank
        };
        values.into_iter().find(reaches_rank).map(|(value, _)| value)
    }
}
