//! The recorder for the `metrics` crate.

mod scale;
mod series;

use crate::base::chain::ChainTable;
use crate::{Error, ErrorKind, base::levels::ENABLED};
use ringtape_format::catalog::MetricKind;
use series::Series;
use std::sync::Arc;

/// Makes ringtape the recorder of the `metrics` crate, in its versions 0.24 and 0.25. It fails if
/// either has one already.
///
/// Counters, gauges and histograms become [totals](crate::totals), labels included. Times become
/// nanoseconds and sizes bytes. A metric's unit is fixed by its first update, and is the first of
/// these that applies:
///
/// 1. the one that it was described with;
/// 2. the last word of its name, before any `total` and not after `per`: `seconds`, `secs`, `sec`,
///    `milliseconds`, `millis`, `ms`, `microseconds`, `micros`, `us`, `nanoseconds`, `nanos`, `ns`,
///    `bytes`, `kib`, `mib` or `gib`;
/// 3. none: its values are kept as they come. `metrics` passes a `Duration` on as seconds.
///
/// A histogram's value that is not finite is counted as a dropped update. A counter's `absolute`
/// never lowers it.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # ringtape::Config::new().dir(folder.path()).init()?;
/// ringtape::bridge::install_metrics()?;
///
/// metrics::histogram!("query_seconds").record(0.25);
/// assert_eq!(ringtape::totals::Histogram::new("query_seconds").read().max(), Some(250_000_000));
/// # Ok::<(), ringtape::Error>(())
/// ```
pub fn install_metrics() -> Result<(), Error> {
    let taken =
        "the `metrics` crate already has a recorder; remove the call that installs the other";
    // Both are installed, whichever fails.
    match [v0_25::install(), v0_24::install()] {
        [true, true] => Ok(()),
        _ => Err(Error::new(ErrorKind::AlreadyInitialized, taken)),
    }
}

macro_rules! kinds {
    ($($kind:ident: $describe:ident, $register:ident;)*) => {$(
        fn $describe(&self, name: KeyName, unit: Option<Unit>, _: SharedString) {
            if ENABLED && let Some(unit) = unit {
                scale::describe(MetricKind::$kind, name.as_str(), unit.as_str());
            }
        }

        fn $register(&self, key: &Key, _: &Metadata<'_>) -> $kind {
            if ENABLED { $kind::from_arc(series(MetricKind::$kind, key)) } else { $kind::noop() }
        }
    )*};
}

/// Each version has traits and a global recorder of its own. All lead to the same series.
macro_rules! versions {
    ($($module:ident: $metrics:ident;)*) => {$(
        mod $module {
            use super::*;
            use $metrics::{
                Counter, CounterFn, Gauge, GaugeFn, Histogram, HistogramFn, Key, KeyName, Metadata,
                SharedString, Unit,
            };

            pub fn install() -> bool {
                $metrics::set_global_recorder(Recorder).is_ok()
            }

            fn series(kind: MetricKind, key: &Key) -> Arc<Series> {
                /// The series by their keys, whose hashes `metrics` keeps.
                static BY_KEY: ChainTable<(Key, &Arc<Series>)> = ChainTable::new();
                let chain = BY_KEY.chain(key.get_hash());
                let is_same = |it: &(Key, &Arc<Series>)| it.1.kind == kind && it.0 == *key;
                if let Some((_, series)) = chain.find(is_same) {
                    return Arc::clone(series);
                }
                let labels = key.labels().map(|label| (label.key(), label.value()));
                Arc::clone(match Series::own(kind, key.name(), labels) {
                    Some(series) => chain.add_boxed((key.to_retained(), series), is_same).1,
                    None => Series::overflow(kind, key.name()),
                })
            }

            struct Recorder;

            impl $metrics::Recorder for Recorder {
                kinds! {
                    Counter: describe_counter, register_counter;
                    Gauge: describe_gauge, register_gauge;
                    Histogram: describe_histogram, register_histogram;
                }
            }

            impl CounterFn for Series {
                fn increment(&self, amount: u64) {
                    self.add_to_counter(amount);
                }

                fn absolute(&self, value: u64) {
                    self.raise_counter(value);
                }
            }

            impl GaugeFn for Series {
                fn increment(&self, amount: f64) {
                    self.change_gauge(|value| value + amount);
                }

                fn decrement(&self, amount: f64) {
                    self.change_gauge(|value| value - amount);
                }

                fn set(&self, value: f64) {
                    self.change_gauge(|_| value);
                }
            }

            impl HistogramFn for Series {
                fn record(&self, value: f64) {
                    self.add_to_histogram(value);
                }
            }
        }
    )*};
}

versions! {
    v0_24: metrics_0_24;
    v0_25: metrics;
}
