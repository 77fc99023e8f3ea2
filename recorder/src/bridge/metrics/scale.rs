//! What a metric's numbers measure, and what they are multiplied by to be kept.

use crate::{
    base::{chain::ChainTable, hash::hash, quota::Quota},
    totals,
};
use ringtape_format::catalog::MetricKind;

/// The scale of each name. The first unit that a name gets holds, so that all its series have one unit.
static SCALES: ChainTable<(MetricKind, Box<str>, Scale)> = ChainTable::new();
static QUOTA: Quota<{ 1 << 15 }> = Quota::new();

#[derive(Clone, Copy, PartialEq)]
pub struct Scale {
    pub unit: totals::Unit,
    pub factor: u64,
}

impl Scale {
    /// The scale of a unit's name, as `metrics` spells it or as a metric's name may end.
    fn of(word: &str) -> Self {
        let time = |factor| Self { unit: totals::Unit::Nanoseconds, factor };
        let size = |shift: u32| Self { unit: totals::Unit::Bytes, factor: 1 << shift };
        match word {
            "seconds" | "secs" | "sec" => time(1_000_000_000),
            "milliseconds" | "millis" | "ms" => time(1_000_000),
            "microseconds" | "micros" | "us" => time(1_000),
            "nanoseconds" | "nanos" | "ns" => time(1),
            "tebibytes" => size(40),
            "gibibytes" | "gib" => size(30),
            "mebibytes" | "mib" => size(20),
            "kibibytes" | "kib" => size(10),
            "bytes" => size(0),
            _ => Self { unit: totals::Unit::Plain, factor: 1 },
        }
    }

    /// `value` in the unit that is kept. A float is seldom a whole number of nanoseconds or bytes,
    /// even if it was made from one, so it is rounded where that changes it by under 0.1 %.
    #[inline]
    pub fn apply(self, value: f64) -> f64 {
        let scaled = value * self.factor as f64;
        let is_near_whole = self.factor > 1 && (scaled.round() - scaled).abs() < scaled.abs() / 1e3;
        if is_near_whole { scaled.round() } else { scaled }
    }
}

/// The scale of a metric that is about to get its first value.
pub fn on_first_update(kind: MetricKind, name: &str) -> Scale {
    let lower = name.to_ascii_lowercase();
    let mut words =
        lower.rsplit(|c: char| !c.is_alphanumeric()).skip_while(|&word| word == "total");
    let suffix = words.next().filter(|_| words.next() != Some("per"));
    describe(kind, name, suffix.unwrap_or_default())
}

/// Gives a name this unit unless it has one, and returns the scale that it then has.
pub fn describe(kind: MetricKind, name: &str, unit: &str) -> Scale {
    let (chain, scale) = (SCALES.chain(hash(name)), Scale::of(unit));
    let is_same = |known: &(MetricKind, Box<str>, Scale)| known.0 == kind && *known.1 == *name;
    let add = || {
        QUOTA.admits(name, name.len()).then(|| chain.add_boxed((kind, name.into(), scale), is_same))
    };
    chain.find(is_same).or_else(add).map_or(scale, |known| known.2)
}
