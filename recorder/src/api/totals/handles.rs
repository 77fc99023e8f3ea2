//! Totals whose names are known only at run time, and reading totals back.

use super::{Amount, Reading, Unit, update};
use crate::{
    base::levels::ENABLED,
    metric::named::Named,
    run::{self, catalog::CATALOG},
};
use ringtape_format::{catalog::MetricKind, totals};
use std::{collections::BTreeMap, fmt, sync::atomic::AtomicUsize};

#[derive(Debug)]
struct Name {
    id: AtomicUsize,
    name: Box<str>,
    labels: BTreeMap<String, String>,
    unit: Option<Unit>,
}

impl Name {
    /// Registers it at once where it can, so that updates need not.
    fn new(kind: MetricKind, name: &str, labels: &[(&str, &str)], unit: Option<Unit>) -> Self {
        let labels =
            labels.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
        let name = Self { id: AtomicUsize::new(0), name: name.into(), labels, unit };
        unit.filter(|_| ENABLED).and_then(|unit| name.id(kind, unit));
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

    fn name(&self) -> &str {
        &self.name
    }
}

macro_rules! handles {
    ($($(#[$doc:meta])* $handle:ident)*) => {$(
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $handle(Name);

        impl $handle {
            /// The one with this name. It takes its unit from the type of its first value.
            pub fn new(name: &str) -> Self {
                Self(Name::new(MetricKind::$handle, name, &[], None))
            }

            /// The one with this name and these labels, in any order.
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
    /// Adds an integer, a `Duration` or [`Bytes`](crate::Bytes).
    #[inline]
    pub fn add(&self, amount: impl Amount) {
        if ENABLED {
            update::count(&self.0, amount);
        }
    }

    /// The sum over all threads, in this recording.
    pub fn total(&self) -> u64 {
        self.0.read(MetricKind::Counter, totals::Totals::counter)
    }
}

impl Gauge {
    /// Sets it to an integer, a float, a `Duration` or [`Bytes`](crate::Bytes).
    #[inline]
    pub fn set<R: Reading>(&self, reading: R) {
        if ENABLED {
            update::set(&self.0, reading);
        }
    }

    /// What it was last set to, in this recording.
    pub fn last(&self) -> Option<f64> {
        self.0.read(MetricKind::Gauge, |all, id| Some(all.gauges.get(&id)?.last.as_f64()))
    }
}

impl Histogram {
    /// Adds an integer, a `Duration` or [`Bytes`](crate::Bytes).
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
#[derive(Clone)]
pub struct Distribution(totals::Histogram);

impl fmt::Debug for Distribution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut figures = f.debug_struct("Distribution");
        figures.field("count", &self.count()).field("min", &self.min()).field("max", &self.max());
        figures.finish_non_exhaustive()
    }
}

impl Distribution {
    /// How many values it has.
    pub fn count(&self) -> u64 {
        self.0.count()
    }

    /// Their sum.
    pub fn sum(&self) -> u128 {
        self.0.sum
    }

    /// Their mean, if there is any.
    pub fn mean(&self) -> Option<f64> {
        (self.count() > 0).then(|| self.sum() as f64 / self.count() as f64)
    }

    /// The least, if there is any.
    pub fn min(&self) -> Option<u64> {
        (self.count() > 0).then_some(self.0.min)
    }

    /// The greatest.
    pub fn max(&self) -> Option<u64> {
        (self.count() > 0).then_some(self.0.max)
    }

    /// The least value that `percent` of all do not exceed, within 1 %.
    pub fn percentile(&self, percent: f64) -> Option<u64> {
        let bucketed = self.count() - self.0.unbucketed;
        // The margin keeps a rank such as 99.9 % of 1,000 from being rounded up to the next.
        let rank = (percent / 100.0 * bucketed as f64 * (1.0 - 1e-12)).ceil() as u64;
        if rank >= bucketed {
            return self.max().filter(|_| bucketed > 0);
        }
        let mut seen = 0u64;
        let reaches_rank = |&(_, count): &(u64, u64)| {
            seen = seen.saturating_add(count);
            seen >= rank
        };
        self.0.values().find(reaches_rank).map(|(value, _)| value)
    }
}
