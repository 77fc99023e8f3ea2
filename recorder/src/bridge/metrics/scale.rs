//! What a metric's numbers measure, and what they are multiplied by to be kept.

use crate::{
    base::{hash::hash, quota::Quota},
    bridge::table::Table,
    totals,
};
use metrics::Unit;
use ringtape_format::catalog::MetricKind;

/// The first word on a name holds, so that all its series have one unit.
static SCALES: Table<(MetricKind, Box<str>, Scale)> = Table::new();
static QUOTA: Quota<{ 1 << 15 }> = Quota::new();

#[derive(Clone, Copy, PartialEq)]
pub struct Scale {
    pub unit: totals::Unit,
    pub factor: u64,
}

impl Scale {
    pub const WHOLE: Self = Self { unit: totals::Unit::Plain, factor: 1 };
    const MILLIONTHS: Self = Self { factor: 1_000_000, ..Self::WHOLE };

    fn of(kind: MetricKind, unit: Unit) -> Self {
        let time = |factor| Self { unit: totals::Unit::Nanoseconds, factor };
        let size = |shift: u32| Self { unit: totals::Unit::Bytes, factor: 1 << shift };
        match unit {
            Unit::Seconds => time(1_000_000_000),
            Unit::Milliseconds => time(1_000_000),
            Unit::Microseconds => time(1_000),
            Unit::Nanoseconds => time(1),
            Unit::Tebibytes => size(40),
            Unit::Gibibytes => size(30),
            Unit::Mebibytes => size(20),
            Unit::Kibibytes => size(10),
            Unit::Bytes => size(0),
            Unit::Count => Self::WHOLE,
            // Percentages and rates. A gauge keeps fractions as they are, and a counter has none.
            _ if kind == MetricKind::Histogram => Self::MILLIONTHS,
            _ => Self::WHOLE,
        }
    }

    /// What tells a reader of the factor, where the unit cannot.
    pub fn label(self) -> Option<(&'static str, &'static str)> {
        (self == Self::MILLIONTHS).then_some(("scale", "1e-6"))
    }
}

/// The scale of a metric that is about to get the value `first`.
pub fn on_first_update(kind: MetricKind, name: &str, first: f64) -> Scale {
    settle(kind, name, guess(kind, name, first))
}

/// Gives a name this unit unless it has one, and returns the scale that it then has.
pub fn settle(kind: MetricKind, name: &str, unit: Unit) -> Scale {
    let (chain, scale) = (SCALES.chain(hash(name)), Scale::of(kind, unit));
    let is_same = |known: &(MetricKind, Box<str>, Scale)| known.0 == kind && *known.1 == *name;
    let add =
        || QUOTA.admits(name, name.len()).then(|| chain.add((kind, name.into(), scale), is_same));
    chain.find(is_same).or_else(add).map_or(scale, |known| known.2)
}

fn guess(kind: MetricKind, name: &str, first: f64) -> Unit {
    let name = name.to_ascii_lowercase();
    let mut words = name.rsplit(|c: char| !c.is_alphanumeric()).skip_while(|&word| word == "total");
    let (last, is_histogram) = (words.next().unwrap_or_default(), kind == MetricKind::Histogram);
    match last {
        _ if words.next() == Some("per") => Unit::CountPerSecond,
        "percent" | "ratio" => Unit::Percent,
        "seconds" | "secs" | "sec" => Unit::Seconds,
        "milliseconds" | "millis" | "ms" => Unit::Milliseconds,
        "microseconds" | "micros" | "us" => Unit::Microseconds,
        "nanoseconds" | "nanos" | "ns" => Unit::Nanoseconds,
        "bytes" => Unit::Bytes,
        "duration" | "elapsed" | "latency" | "time" if is_histogram => Unit::Seconds,
        // `metrics` passes a `Duration` on as seconds, without saying that it was one.
        _ if is_histogram && first.fract() > 0.0 => Unit::Seconds,
        _ => Unit::Count,
    }
}
