//! The recorder for the `metrics` crate.

mod scale;
mod series;

use super::table::Table;
use crate::{Error, ErrorKind, base::levels::ENABLED, metric::overflow::Room};
use metrics::{Counter, Gauge, Histogram, Key, KeyName, Label, Metadata, SharedString, Unit};
use ringtape_format::catalog::{MetricKind, OVERFLOW};
use series::Series;
use std::sync::Arc;

/// Makes ringtape the `metrics` crate's recorder. It fails if there is one already.
///
/// Counters, gauges and histograms become [totals](crate::totals), labels included. Times become
/// nanoseconds and sizes bytes. A metric's unit is fixed by its first update, and is the first of
/// these that applies:
///
/// 1. the one that it was described with;
/// 2. the last word of its name, before any `total`: `seconds`, `secs`, `sec`, `milliseconds`,
///    `millis`, `ms`, `microseconds`, `micros`, `us`, `nanoseconds`, `nanos`, `ns`, `bytes`,
///    `percent` or `ratio`. Any word after `per` makes it a rate;
/// 3. seconds, for a histogram whose name ends in `duration`, `elapsed`, `latency` or `time`, or
///    whose first value has a fraction, as that of a `Duration` has;
/// 4. none.
///
/// Histograms hold whole numbers. Those of percentages and rates hold millionths, and get the
/// label `scale="1e-6"`. Those of counts and of no unit round to the nearest, and record a warning
/// the first time that they do. A value that is negative, not finite or too large for 64 bits is
/// counted as a dropped update. A counter's `absolute` never lowers it.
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
    metrics::set_global_recorder(Recorder)
        .map_err(|_| Error::new(ErrorKind::AlreadyInitialized, taken))
}

static SERIES: Table<Arc<Series>> = Table::new();

fn find(kind: MetricKind, key: &Key, room: Room) -> Option<&'static Arc<Series>> {
    let chain = SERIES.chain(key.get_hash());
    let is_same = |series: &Arc<Series>| series.kind == kind && series.key == *key;
    chain.find(is_same).or_else(|| {
        let labels = key.labels().map(|label| (label.key(), label.value()));
        let new = || Arc::new(Series::new(kind, key.to_retained(), room == Room::Overflow));
        room.admits(key.name(), labels).then(|| chain.add(new(), is_same))
    })
}

/// The series of `key`; or the one that takes its name's overflow; or one that only counts losses.
fn series(kind: MetricKind, key: &Key) -> Arc<Series> {
    static LABELS: [Label; 1] = [Label::from_static_parts(OVERFLOW.0, OVERFLOW.1)];
    let overflow =
        || find(kind, &Key::from_static_labels(key.name_shared(), &LABELS), Room::Overflow);
    let found = find(kind, key, Room::Own).or_else(overflow);
    found.map_or_else(|| Arc::new(Series::lost(kind)), Arc::clone)
}

struct Recorder;

macro_rules! kinds {
    ($($kind:ident: $describe:ident, $register:ident;)*) => {$(
        fn $describe(&self, name: KeyName, unit: Option<Unit>, _: SharedString) {
            if ENABLED && let Some(unit) = unit {
                scale::settle(MetricKind::$kind, name.as_str(), unit);
            }
        }

        fn $register(&self, key: &Key, _: &Metadata<'_>) -> $kind {
            if ENABLED { $kind::from_arc(series(MetricKind::$kind, key)) } else { $kind::noop() }
        }
    )*};
}

impl metrics::Recorder for Recorder {
    kinds! {
        Counter: describe_counter, register_counter;
        Gauge: describe_gauge, register_gauge;
        Histogram: describe_histogram, register_histogram;
    }
}
