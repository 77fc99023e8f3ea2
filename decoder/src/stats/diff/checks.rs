//! The checks that a regression fails.

use super::Change;
use crate::{
    amount,
    stats::{Distribution, Figure, Key, Statistic},
};
use ringtape_format::{catalog::Unit, typed};
use std::str::FromStr;

/// With fewer values, even a median is mostly chance.
const FEWEST_VALUES: u64 = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Tolerance {
    /// In percent of the old figure.
    Growth(f64),
    /// In nanoseconds.
    Ceiling(f64),
}

/// A limit to one figure of some histograms. It is parsed from `[NAME:]FIGURE=LIMIT`.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    /// Without one, it is for every histogram.
    pub(super) name: Option<String>,
    pub(super) statistic: Statistic,
    limit: Tolerance,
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
                percent.trim().parse().ok().filter(|it: &f64| it.is_finite()).map(Tolerance::Growth)
            }
            None => {
                typed::duration(limit).ok().map(|time| Tolerance::Ceiling(time.as_nanos() as f64))
            }
        };
        let limit = parsed.ok_or_else(|| {
            format!("`{}` is neither a growth, such as 10%, nor a time, such as 2ms", limit.trim())
        })?;
        Ok(Self { name, statistic: statistic.parse()?, limit })
    }
}

impl Check {
    /// Parses several, with commas between them. The commas between labels are no separators.
    pub fn parse_list(list: &str) -> Result<Vec<Self>, String> {
        let mut is_in_labels = false;
        let items = list.split(|c| {
            is_in_labels = c == '{' || is_in_labels && c != '}';
            c == ',' && !is_in_labels
        });
        let all: Vec<_> =
            items.filter(|it| !it.trim().is_empty()).map(str::parse).collect::<Result<_, _>>()?;
        if all.is_empty() { Err("expected a check, such as p99=10%".to_owned()) } else { Ok(all) }
    }

    /// A time is no limit for a histogram of something else.
    pub(super) fn suits(&self, key: &Key) -> bool {
        matches!(self.limit, Tolerance::Growth(_)) || key.unit == Unit::Nanoseconds
    }

    /// Why a histogram fails it, if it does.
    pub(super) fn judge(
        &self,
        compared: &Change<Distribution>,
        min_samples: Option<u64>,
    ) -> Result<(), String> {
        let statistic = self.statistic;
        let enough = match statistic {
            // So many that one lies above the percentile.
            Statistic::Percentile(percent) => (100.0 / (100.0 - percent)).round() as u64,
            _ => 0,
        };
        let needed = min_samples.unwrap_or(enough.max(FEWEST_VALUES)).max(1);
        let figure = |values: Option<&Distribution>, side: &str| {
            let values = values.ok_or_else(|| format!("it is missing from the {side} run"))?;
            if values.unbucketed() > 0 {
                return Err(format!("the {side} run had no room for some of its values"));
            }
            values.figure(statistic).map(Figure::as_f64).filter(|_| values.count >= needed).ok_or_else(|| {
                let (has, needed) = (amount::count(values.count), amount::count(needed));
                format!("too few samples for {statistic}: the {side} run has {has}, and it takes {needed}")
            })
        };
        let (old, new) =
            (figure(compared.old.as_ref(), "old")?, figure(compared.new.as_ref(), "new")?);
        let text = |value| amount::text(value, compared.key.unit);
        match self.limit {
            Tolerance::Growth(percent) if (new - old) * 100.0 > old.abs() * percent => {
                let (old, new, change) = (text(old), text(new), amount::change(old, new));
                Err(format!(
                    "{statistic} went from {old} to {new} ({change}); the limit is {percent:+}%"
                ))
            }
            Tolerance::Ceiling(limit) if new > limit => {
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
            assert_eq!(text.parse(), check(None, 99.9, Tolerance::Growth(10.0)), "{text}");
        }
        assert_eq!("a::b:p99=2 ms".parse(), check(Some("a::b"), 99.0, Tolerance::Ceiling(2e6)));
        assert_eq!("f{k=v}:median=5%".parse(), check(Some("f{k=v}"), 50.0, Tolerance::Growth(5.0)));
        for text in ["p99", "p99=10", "p99=", "p0=1%", "p101=1%", "q=1%", "p99=nan%", "p99=+2ms"] {
            assert!(text.parse::<Check>().is_err(), "{text}");
        }
    }
}
