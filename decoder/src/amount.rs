//! Figures as people read them.

use ringtape_format::{
    catalog::Unit,
    totals::{Figure, Number, Sum},
    units::{Bytes, nanoseconds},
};
use serde::{Serialize, Serializer};

/// A counter's total, a gauge's value or a figure of a distribution. What JSON's numbers cannot
/// hold is serialised as a string, as `cat` has it: integers beyond 64 bits, NaN and infinities.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    /// An integer, which keeps every digit.
    Integer(i128),
    /// Any other number.
    Real(f64),
}

impl Amount {
    /// The nearest float.
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Real(value) => value,
        }
    }
}

impl From<Figure> for Amount {
    fn from(figure: Figure) -> Self {
        match figure {
            Figure::Whole(value) => Self::Integer(value.into()),
            Figure::Negative(value) => Self::Integer(value.into()),
            Figure::Real(value) => Self::Real(value),
        }
    }
}

impl From<Number> for Amount {
    fn from(number: Number) -> Self {
        match number {
            Number::Integer(value) => Self::Integer(value.into()),
            Number::Float(value) => Self::Real(value),
        }
    }
}

impl From<&Sum> for Amount {
    fn from(sum: &Sum) -> Self {
        sum.as_integer().map_or_else(|| Self::Real(sum.as_f64()), Self::Integer)
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Integer(value) => match (u64::try_from(value), i64::try_from(value)) {
                (Ok(value), _) => to.serialize_u64(value),
                (_, Ok(value)) => to.serialize_i64(value),
                _ => to.collect_str(&value),
            },
            Self::Real(value) if value.is_finite() => to.serialize_f64(value),
            Self::Real(value) => to.collect_str(&value),
        }
    }
}

/// The word that JSON and CSV have for a unit.
pub fn unit_name(unit: Unit) -> &'static str {
    match unit {
        Unit::Nanoseconds => "ns",
        Unit::Bytes => "bytes",
        _ => "plain",
    }
}

/// `1,234,567`
pub fn count(count: impl Into<i128>) -> String {
    grouped(&count.into().to_string())
}

/// `1 span`, `2,000 spans`
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// `12.4 µs`
pub fn duration(nanos: u64) -> String {
    nanoseconds(nanos as f64).to_string()
}

/// A time that is known only to a `resolution`, which is a power of ten: `1.2 µs`, or `<100 ns`.
pub fn rough_duration(nanos: f64, resolution: u64) -> String {
    let steps = (nanos / resolution as f64).round();
    if steps == 0.0 {
        return format!("<{}", rough_duration(resolution as f64, resolution));
    }
    // Of the time's three digits, so many say more than is known.
    let excess = usize::from(steps < 10.0) + usize::from(steps < 100.0);
    let text = nanoseconds(if excess > 0 { steps * resolution as f64 } else { nanos }).to_string();
    let (number, unit) = text.split_once(' ').unwrap_or((&text, ""));
    let decimals = number.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    format!("{} {unit}", number[..number.len() - excess.min(decimals)].trim_end_matches('.'))
}

/// `a, b, and 3 more`: the first `room` of some names.
pub fn listed(names: impl ExactSizeIterator<Item = String>, room: usize) -> String {
    let more = (names.len() > room).then(|| format!("and {} more", names.len() - room));
    Vec::from_iter(names.take(room).chain(more)).join(", ")
}

/// A whole number in its unit. A plain number keeps every digit.
pub fn whole(value: impl Into<i128>, unit: Unit) -> String {
    match unit {
        Unit::Nanoseconds | Unit::Bytes => text(value.into() as f64, unit),
        _ => count(value),
    }
}

/// `12.4 µs`, `1.5 KiB`, or a plain number to six digits.
pub fn text(value: f64, unit: Unit) -> String {
    match unit {
        _ if !value.is_finite() => value.to_string(),
        Unit::Nanoseconds => nanoseconds(value).to_string(),
        Unit::Bytes if value != 0.0 && value.abs() < 1.0 => format!("{} B", plain(value, 3)),
        Unit::Bytes if value >= 0.0 => Bytes(value.round() as u64).to_string(),
        Unit::Bytes => format!("-{}", text(-value, unit)),
        _ => plain(value, 6),
    }
}

/// An amount in its unit.
pub fn of(amount: impl Into<Amount>, unit: Unit) -> String {
    match amount.into() {
        Amount::Integer(value) => whole(value, unit),
        Amount::Real(value) => text(value, unit),
    }
}

/// So much a second.
pub fn rate(value: f64, unit: Unit) -> String {
    format!("{}/s", if unit == Unit::Plain { plain(value, 3) } else { text(value, unit) })
}

/// A percentage to three digits: `12.5%`, `0.00042%`. Only none is `0%`, and only all `100%`.
pub fn percent(percent: f64) -> String {
    let nearest_end = percent.min((100.0 - percent) * 100.0);
    if nearest_end <= 0.0 {
        return format!("{percent}%");
    }
    let digits =
        format!("{percent:.*}", (2.0 - nearest_end.log10().floor()).clamp(1.0, 12.0) as usize);
    format!("{}%", digits.trim_end_matches('0').trim_end_matches('.'))
}

/// `+12.5%`, or `×3.2` once it has more than doubled.
pub fn change(old: f64, new: f64) -> String {
    match (new - old) / old.abs() {
        _ if new == old => "same".to_owned(),
        _ if old == 0.0 => "from zero".to_owned(),
        growth if growth > 1.0 && old > 0.0 => format!("×{}", plain(new / old, 3)),
        growth => format!("{:+.1}%", growth * 100.0),
    }
}

/// With as many decimals as it takes to show `digits` digits.
fn plain(value: f64, digits: i32) -> String {
    if value == 0.0 {
        return "0".to_owned();
    } else if !(1e-4..1e15).contains(&value.abs()) {
        let rounded = format!("{value:.*e}", digits as usize - 1).parse().unwrap_or(value);
        return format!("{rounded:e}");
    }
    let decimals = (digits - 1 - value.abs().log10().floor() as i32).max(0) as usize;
    let number = format!("{value:.decimals$}");
    grouped(if decimals > 0 { number.trim_end_matches('0').trim_end_matches('.') } else { &number })
}

fn grouped(number: &str) -> String {
    let mut text = number.to_owned();
    let mut at = number.find('.').unwrap_or(number.len());
    while at > 3 + usize::from(number.starts_with('-')) {
        at -= 3;
        text.insert(at, ',');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rough_time_has_no_digit_below_its_resolution() {
        let fine = [0.0, 49.0, 149.0, 960.0, 1234.0, 12_345.0, 123_456.0]
            .map(|it| rough_duration(it, 100));
        assert_eq!(fine.join("|"), "<100 ns|<100 ns|100 ns|1.0 µs|1.2 µs|12.3 µs|123 µs");
        let coarse = [3e5, 2.2e6, 1.26e7, 2.5e9].map(|it| rough_duration(it, 1_000_000));
        assert_eq!(coarse.join("|"), "<1 ms|2 ms|13 ms|2.50 s");
    }

    #[test]
    fn numbers_are_grouped_and_rounded() {
        let all = [0.0, 100.0, -100.0, -1234.5, 101.25, 1234567.8, 0.00123456789, 2.5e-9, 1e20];
        assert_eq!(
            all.map(|value| text(value, Unit::Plain)).join("|"),
            "0|100|-100|-1,234.5|101.25|1,234,568|0.00123457|2.5e-9|1e20"
        );
        assert_eq!(whole(u64::MAX, Unit::Plain), "18,446,744,073,709,551,615");
        assert_eq!(text(-1536.0, Unit::Bytes), "-1.5 KiB");
    }
}
