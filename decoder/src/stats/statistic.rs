//! The figures that a distribution is summed up by.

use ringtape_format::typed;
use serde::{Serialize, Serializer};
use std::{fmt, str::FromStr};

/// One figure of a distribution. It prints and parses as `min`, `mean`, `p99.9` or `max`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statistic {
    /// The least value.
    Min,
    /// The sum, divided by the count.
    Mean,
    /// The least value that so many percent do not exceed, within 1 %.
    Percentile(f64),
    /// The greatest value.
    Max,
}

impl Statistic {
    /// The statistics that a summary has, under their keys in JSON and in the order of CSV's columns.
    pub const KEYS: [(&str, Self); 8] = [
        ("min", Self::Min),
        ("max", Self::Max),
        ("mean", Self::Mean),
        ("p50", Self::Percentile(50.0)),
        ("p90", Self::Percentile(90.0)),
        ("p99", Self::Percentile(99.0)),
        ("p999", Self::Percentile(99.9)),
        ("p9999", Self::Percentile(99.99)),
    ];

    /// The statistics that a summary has, in the order that text shows them.
    pub fn usual() -> impl Iterator<Item = Self> {
        Self::KEYS.into_iter().map(|it| it.1).filter(|&it| it != Self::Max).chain([Self::Max])
    }
}

impl Serialize for Statistic {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl fmt::Display for Statistic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Min => f.write_str("min"),
            Self::Mean => f.write_str("mean"),
            Self::Percentile(percent) => write!(f, "p{percent}"),
            Self::Max => f.write_str("max"),
        }
    }
}

impl FromStr for Statistic {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let words = [
            ("min", Self::Min),
            ("mean", Self::Mean),
            ("avg", Self::Mean),
            ("median", Self::Percentile(50.0)),
            ("max", Self::Max),
            ("p100", Self::Max),
        ];
        let percentile = || {
            let digits = text.trim().strip_prefix(['p', 'P'])?;
            // `p999` is how JSON spells 99.9.
            let percent: f64 = match digits.strip_prefix("99") {
                Some(decimals) if !decimals.contains('.') => {
                    format!("99.{decimals}").parse().ok()?
                }
                _ => digits.parse().ok()?,
            };
            (percent > 0.0 && percent < 100.0).then_some(Self::Percentile(percent))
        };
        typed::keyword(text, &words).ok().or_else(percentile).ok_or_else(|| {
            format!("`{}` is not min, mean, max or a percentile such as p99 or p99.9", text.trim())
        })
    }
}
