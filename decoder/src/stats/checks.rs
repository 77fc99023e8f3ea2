//! The checks that a regression fails.

use super::{Compared, Distribution, Key, PERCENTILES};
use crate::amount;
use ringtape_format::{catalog::Unit, typed};
use std::{fmt, str::FromStr};

/// With fewer values, even a median is mostly chance.
const FEWEST_VALUES: u64 = 30;

/// One figure of a distribution.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statistic {
    Min,
    Mean,
    Percentile(f64),
    Max,
}

impl Statistic {
    /// Those that a summary has, in the order that it shows them.
    pub fn usual() -> impl Iterator<Item = Self> {
        let percentiles = PERCENTILES.map(Self::Percentile);
        [Self::Min, Self::Mean].into_iter().chain(percentiles).chain([Self::Max])
    }

    pub fn of(self, values: &Distribution) -> Option<f64> {
        let figure = match self {
            Self::Percentile(percent) => values.percentiles(&[percent])?[0],
            _ => Self::usual().zip(values.summary()).find(|it| it.0 == self)?.1?,
        };
        Some(figure.as_f64())
    }

    /// Enough values that one lies above a percentile.
    fn values_needed(self) -> u64 {
        match self {
            Self::Percentile(percent) => {
                FEWEST_VALUES.max((100.0 / (100.0 - percent)).round() as u64)
            }
            _ => FEWEST_VALUES,
        }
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

#[derive(Clone, Copy, Debug, PartialEq)]
enum Limit {
    /// In percent of the old figure.
    Growth(f64),
    /// In nanoseconds.
    Ceiling(f64),
}

/// `[NAME:]FIGURE=LIMIT`
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    /// Without one, it is for every histogram.
    pub name: Option<String>,
    pub statistic: Statistic,
    limit: Limit,
}

impl FromStr for Check {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (subject, limit) = text
            .rsplit_once('=')
            .ok_or_else(|| format!("`{text}` lacks a limit, as in p99=10% or match:max=2ms"))?;
        let (name, statistic) = match subject.rsplit_once(':') {
            Some((name, statistic)) => (Some(name.trim().to_owned()), statistic),
            None => (None, subject),
        };
        let parsed = match limit.trim().strip_suffix('%') {
            Some(percent) => {
                percent.trim().parse().ok().filter(|it: &f64| it.is_finite()).map(Limit::Growth)
            }
            None => typed::duration(limit).ok().map(|time| Limit::Ceiling(time.as_nanos() as f64)),
        };
        let limit = parsed.ok_or_else(|| {
            format!("`{}` is neither a growth, such as 10%, nor a time, such as 2ms", limit.trim())
        })?;
        Ok(Self { name, statistic: statistic.parse()?, limit })
    }
}

impl Check {
    /// A time is no limit for a histogram of something else.
    pub fn suits(&self, key: &Key) -> bool {
        matches!(self.limit, Limit::Growth(_)) || key.unit == Unit::Nanoseconds
    }

    /// Why a histogram fails it, if it does.
    pub fn judge(
        &self,
        compared: &Compared<'_, &Distribution>,
        min_samples: Option<u64>,
    ) -> Result<(), String> {
        let statistic = self.statistic;
        let needed = min_samples.unwrap_or(statistic.values_needed()).max(1);
        let figure = |values: Option<&Distribution>, side: &str| {
            let values = values.ok_or_else(|| format!("it is missing from the {side} run"))?;
            if values.bucketed() < values.count {
                return Err(format!("the {side} run had no room for some of its values"));
            }
            statistic.of(values).filter(|_| values.count >= needed).ok_or_else(|| {
                let (has, needed) = (amount::count(values.count), amount::count(needed));
                format!("too few samples for {statistic}: the {side} run has {has}, and it takes {needed}")
            })
        };
        let (old, new) = (figure(compared.sides[0], "old")?, figure(compared.sides[1], "new")?);
        let text = |value| amount::text(value, compared.key.unit);
        match self.limit {
            Limit::Growth(percent) if (new - old) * 100.0 > old.abs() * percent => {
                let (old, new, change) = (text(old), text(new), amount::change(old, new));
                Err(format!(
                    "{statistic} went from {old} to {new} ({change}); the limit is {percent:+}%"
                ))
            }
            Limit::Ceiling(limit) if new > limit => {
                Err(format!("{statistic} is {}; the limit is {}", text(new), text(limit)))
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checks_are_read_as_people_type_them() {
        let check = |name: Option<&str>, percent, limit| {
            Ok(Check {
                name: name.map(String::from),
                statistic: Statistic::Percentile(percent),
                limit,
            })
        };
        for text in ["p99.9=10%", " P999 = +10 % ", "p99.90=10.0%"] {
            assert_eq!(text.parse(), check(None, 99.9, Limit::Growth(10.0)), "{text}");
        }
        assert_eq!("a::b:p99=2 ms".parse(), check(Some("a::b"), 99.0, Limit::Ceiling(2e6)));
        assert_eq!("f{k=v}:median=5%".parse(), check(Some("f{k=v}"), 50.0, Limit::Growth(5.0)));
        for text in ["p99", "p99=10", "p99=", "p0=1%", "p101=1%", "q=1%", "p99=nan%", "p99=+2ms"] {
            assert!(text.parse::<Check>().is_err(), "{text}");
        }
    }
}
