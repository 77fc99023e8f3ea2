//! The checks that a regression fails.

use super::Change;
use crate::{
    amount,
    stats::{Figure, HistogramTotal, SpanEnds, Statistic},
};
use ringtape_format::{catalog::Unit, typed};
use serde::{Serialize, Serializer};
use std::{fmt, str::FromStr};

/// The fewest values that a check needs. With fewer values, even a median is mostly chance.
const FEWEST_VALUES: u64 = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Tolerance {
    /// A growth, in percent of the old figure.
    Growth(f64),
    /// A ceiling, in nanoseconds or as a number of spans.
    Ceiling(f64),
    /// A share, in percent of all spans.
    Share(f64),
}

/// What a [`Check`] is about. It prints as it is typed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Checked {
    /// A figure of the values.
    Figure(Statistic),
    /// The spans that passed their deadline.
    Missed,
    /// The spans with the outcome `error` or `panicked`.
    Failed,
}

impl Checked {
    /// How many spans the check is about, if it is about spans and they were counted.
    pub fn count(self, ends: &SpanEnds) -> Option<u64> {
        match self {
            Self::Figure(_) => None,
            Self::Missed => ends.missed,
            Self::Failed => ends.failed,
        }
    }
}

impl fmt::Display for Checked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Figure(statistic) => statistic.fmt(f),
            Self::Missed => f.write_str("missed"),
            Self::Failed => f.write_str("failed"),
        }
    }
}

impl Serialize for Checked {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl Tolerance {
    fn percent(text: &str) -> Option<f64> {
        text.strip_suffix('%')?.trim().parse().ok().filter(|it: &f64| it.is_finite())
    }

    fn of_figure(text: &str) -> Result<Self, String> {
        let time = || typed::duration(text).ok().map(|it| Self::Ceiling(it.as_nanos() as f64));
        let parsed = Self::percent(text).map(Self::Growth).or_else(time);
        parsed.ok_or_else(|| {
            format!("`{text}` is neither a growth, such as 10%, nor a time, such as 2ms")
        })
    }

    fn of_spans(text: &str) -> Result<Self, String> {
        let parsed = match (Self::percent(text), text.starts_with(['+', '-'])) {
            (Some(percent), true) => Some(Self::Growth(percent)),
            (Some(percent), false) => Some(Self::Share(percent)),
            (None, true) => None,
            (None, false) => typed::count(text).ok().map(|it| Self::Ceiling(it as f64)),
        };
        let expected = "a count, such as 0, a share, such as 0.1%, or its growth, such as +10%";
        parsed.ok_or_else(|| format!("`{text}` is not {expected}"))
    }
}

/// A limit to one figure of some histograms. It is parsed from `[NAME:]FIGURE=LIMIT`.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    /// The name of the histograms to check. Without a name, the check is for every histogram.
    pub(super) name: Option<String>,
    pub(super) figure: Checked,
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
        let counts = [("missed", Checked::Missed), ("failed", Checked::Failed)];
        let (figure, limit) = match typed::keyword(statistic, &counts) {
            Ok(figure) => (figure, Tolerance::of_spans(limit.trim())?),
            Err(_) => {
                let known = |problem| format!("{problem}, nor missed or failed");
                let statistic = statistic.parse().map_err(known)?;
                (Checked::Figure(statistic), Tolerance::of_figure(limit.trim())?)
            }
        };
        Ok(Self { name, figure, limit })
    }
}

impl Check {
    /// Parses several checks, with commas between them. The commas between labels are no separators.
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

    /// A time is no limit for a histogram of something else, and only a deadline can be missed.
    pub(super) fn suits(&self, compared: &Change<HistogramTotal>) -> bool {
        match (self.figure, self.limit) {
            (Checked::Figure(_), Tolerance::Growth(_)) => true,
            (Checked::Figure(_), _) => compared.key.unit == Unit::Nanoseconds,
            (figure, _) => {
                compared.old.iter().chain(&compared.new).any(|it| figure.count(&it.ends).is_some())
            }
        }
    }

    /// Why the check [suits](Self::suits) no histogram, if there are any.
    pub(super) fn nothing_suits(&self) -> &'static str {
        match self.figure {
            Checked::Figure(_) => {
                "the limit is a time, and there is no histogram of times to check"
            }
            Checked::Missed => "there is no span with a deadline to check",
            Checked::Failed => "there is no span whose failures were counted",
        }
    }

    /// The figure that the check's limit is for. For spans that is their count, or else their
    /// percentage.
    pub(super) fn value(&self, total: &HistogramTotal) -> Option<f64> {
        match (self.figure, self.limit) {
            (Checked::Figure(statistic), _) => total.all.figure(statistic).map(Figure::as_f64),
            (figure, Tolerance::Ceiling(_)) => figure.count(&total.ends).map(|it| it as f64),
            (figure, _) => total.ends.percent(figure.count(&total.ends)?),
        }
    }

    /// The [value](Self::value) in the old or the new run, or why that cannot be judged.
    fn sound_value(
        &self,
        total: Option<&HistogramTotal>,
        side: &str,
        min_samples: Option<u64>,
    ) -> Result<f64, String> {
        let figure = self.figure;
        let total = total.ok_or_else(|| format!("it is missing from the {side} run"))?;
        let enough = match figure {
            Checked::Figure(_) if total.all.unbucketed() > 0 => {
                return Err(format!("the {side} run had no room for some of its values"));
            }
            Checked::Missed if total.ends.missed.is_none() => {
                return Err(format!("it has no deadline in the {side} run"));
            }
            Checked::Failed if total.ends.failed.is_none() => {
                return Err(format!("the {side} run did not count its failures"));
            }
            // So many values that one lies above the percentile.
            Checked::Figure(Statistic::Percentile(percent)) => {
                (100.0 / (100.0 - percent)).round() as u64
            }
            _ => 0,
        };
        let needed = min_samples.unwrap_or(enough.max(FEWEST_VALUES)).max(1);
        self.value(total).filter(|_| total.all.count >= needed).ok_or_else(|| {
            let (has, needed) = (amount::count(total.all.count), amount::count(needed));
            format!("too few samples for {figure}: the {side} run has {has}, and it takes {needed}")
        })
    }

    /// Why a histogram fails the check, if it does.
    pub(super) fn judge(
        &self,
        compared: &Change<HistogramTotal>,
        min_samples: Option<u64>,
    ) -> Result<(), String> {
        let (figure, is_of_spans) = (self.figure, !matches!(self.figure, Checked::Figure(_)));
        // The new run may be the first with a deadline.
        let old = match self.limit {
            Tolerance::Ceiling(_) | Tolerance::Share(_) if is_of_spans => 0.0,
            _ => self.sound_value(compared.old.as_ref(), "old", min_samples)?,
        };
        let new = self.sound_value(compared.new.as_ref(), "new", min_samples)?;
        let text = |value| match self.limit {
            _ if !is_of_spans => amount::text(value, compared.key.unit),
            Tolerance::Ceiling(_) => amount::count(value as u64),
            _ => amount::percent(value),
        };
        match self.limit {
            Tolerance::Growth(percent) if (new - old) * 100.0 > old.abs() * percent => {
                let (old, new, change) = (text(old), text(new), amount::change(old, new));
                Err(format!(
                    "{figure} went from {old} to {new} ({change}); the limit is {percent:+}%"
                ))
            }
            Tolerance::Ceiling(limit) | Tolerance::Share(limit) if new > limit => {
                let (new, limit) = (text(new), text(limit));
                Err(match is_of_spans {
                    true => format!("{new} {figure}; the limit is {limit}"),
                    false => format!("{figure} is {new}; the limit is {limit}"),
                })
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
                figure: Checked::Figure(Statistic::Percentile(percent)),
                limit,
            })
        };
        for text in ["p99.9=10%", " P999 = +10 % ", "p99.90=10.0%"] {
            assert_eq!(text.parse(), check(None, 99.9, Tolerance::Growth(10.0)), "{text}");
        }
        assert_eq!("a::b:p99=2 ms".parse(), check(Some("a::b"), 99.0, Tolerance::Ceiling(2e6)));
        assert_eq!("f{k=v}:median=5%".parse(), check(Some("f{k=v}"), 50.0, Tolerance::Growth(5.0)));
        let limits = ["missed=0", "Failed = 0.1 %", "a:missed=+10%"]
            .map(|it| it.parse().map(|it: Check| it.limit));
        assert_eq!(
            limits,
            [Tolerance::Ceiling(0.0), Tolerance::Share(0.1), Tolerance::Growth(10.0)].map(Ok)
        );
        for text in [
            "missed=2ms",
            "missed=+1",
            "p99",
            "p99=10",
            "p99=",
            "p0=1%",
            "p101=1%",
            "q=1%",
            "p99=nan%",
            "p99=+2ms",
        ] {
            assert!(text.parse::<Check>().is_err(), "{text}");
        }
    }
}
