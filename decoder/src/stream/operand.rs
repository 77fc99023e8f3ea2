//! The value in a condition, read once as everything that it may stand for.

use ringtape_format::typed;
use std::{cmp::Ordering, net::SocketAddr};

/// A number that compares exactly with any integer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exact {
    Integer(i128),
    /// Above `i128::MAX`.
    Large(u128),
    /// It has a fraction, or lies beyond all integers.
    Between(f64),
}

impl Exact {
    pub fn unsigned(value: u128) -> Self {
        value.try_into().map_or(Self::Large(value), Self::Integer)
    }

    fn real(value: f64) -> Self {
        match value {
            _ if value <= i128::MIN as f64 => Self::Between(f64::NEG_INFINITY),
            _ if value >= u128::MAX as f64 => Self::Between(f64::INFINITY),
            _ if value.fract() != 0.0 => Self::Between(value),
            ..0.0 => Self::Integer(value as i128),
            _ => Self::unsigned(value as u128),
        }
    }

    fn as_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Large(value) => value as f64,
            Self::Between(value) => value,
        }
    }

    /// `4711`, `-5`, `0xff`, `1_000`, `1,000`, `2.5` or `1e6`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = without_separators(text);
        let negative = text.strip_prefix('-');
        let digits = negative.or(text.strip_prefix('+')).unwrap_or(&text);
        let (radix, digits) = match digits.split_at_checked(2) {
            Some(("0x" | "0X", rest)) => (16, rest),
            Some(("0o", rest)) => (8, rest),
            Some(("0b", rest)) => (2, rest),
            _ => match digits.split_once('.') {
                Some((whole, zeros)) if zeros.bytes().all(|it| it == b'0') => (10, whole),
                _ => (10, digits),
            },
        };
        let size = u128::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'));
        let integer = size.and_then(|size| match negative {
            Some(_) => 0i128.checked_sub_unsigned(size).map(Self::Integer),
            None => Some(Self::unsigned(size)),
        });
        integer.or_else(|| text.parse().ok().map(Self::real))
    }
}

impl PartialOrd for Exact {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        match (*self, *other) {
            (Self::Integer(ours), Self::Integer(theirs)) => Some(ours.cmp(&theirs)),
            (Self::Large(ours), Self::Large(theirs)) => Some(ours.cmp(&theirs)),
            (Self::Integer(_), Self::Large(_)) => Some(Ordering::Less),
            (Self::Large(_), Self::Integer(_)) => Some(Ordering::Greater),
            // A float with a fraction is so small that the integers near it are floats too.
            (ours, theirs) => ours.as_f64().partial_cmp(&theirs.as_f64()),
        }
    }
}

/// Without `_`, and without commas if they part groups of three digits, as in the commands' tables.
fn without_separators(text: &str) -> String {
    let whole = text.split('.').next().unwrap_or_default();
    let is_grouped = whole.split(',').skip(1).all(|group| group.len() == 3);
    let starts_as_number =
        text.trim_start_matches(['-', '+']).starts_with(|c: char| c.is_numeric());
    text.replace(|c| starts_as_number && (c == '_' || c == ',' && is_grouped), "")
}

/// What is between a pair of quotes, or else all of it.
pub fn unquoted(text: &str) -> &str {
    let between = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    between('"').or_else(|| between('\'')).unwrap_or(text)
}

/// Without the `Some(…)` and the quotes that `{:?}` puts around a value.
pub fn bare(text: &str) -> &str {
    unquoted(text.strip_prefix("Some(").and_then(|it| it.strip_suffix(')')).unwrap_or(text))
}

/// A time with its unit, in nanoseconds.
pub fn nanoseconds(text: &str) -> Option<u128> {
    typed::duration(text).ok().map(|time| time.as_nanos())
}

#[derive(Clone, Debug)]
pub struct Operand {
    /// As it was typed, trimmed.
    pub text: String,
    /// See [`bare`].
    pub bare: String,
    /// For integers. A size such as `4KiB` counts.
    pub exact: Option<Exact>,
    /// For floats, each rounded as its type is: 0.1 is not the same number in the two.
    pub real: Option<(f64, f32)>,
    pub nanos: Option<u128>,
    pub bytes: Option<Exact>,
    /// With an SI prefix, if it has one.
    pub si: Option<f64>,
    pub switch: Option<bool>,
    pub ip: Option<std::net::IpAddr>,
    pub socket: Option<SocketAddr>,
    /// Whether it is a word for `None`.
    pub is_none: bool,
}

impl Operand {
    pub fn new(text: &str) -> Self {
        let bare = bare(text);
        let (number, digits) = (Exact::parse(bare), without_separators(bare));
        let size = typed::size(bare).ok().map(|size| Exact::Integer(size.into()));
        let nearest = number.map(|it| (it.as_f64(), it.as_f64() as f32));
        let real = digits.parse().ok().zip(digits.parse().ok()).or(nearest);
        Self {
            text: text.to_owned(),
            bare: bare.to_owned(),
            // Without the B, `4k` may as well mean 4,000.
            exact: number.or(size.filter(|_| bare.ends_with(['B', 'b']))),
            real,
            nanos: nanoseconds(bare),
            bytes: number.or(size),
            si: real.map(|it| it.0).or_else(|| with_prefix(bare)),
            switch: typed::switch(bare).ok(),
            ip: bare.parse().ok(),
            socket: bare.parse().ok(),
            is_none: ["none", "null"].iter().any(|word| text.eq_ignore_ascii_case(word)),
        }
    }
}

/// `1.5k` or `20 µ`.
fn with_prefix(text: &str) -> Option<f64> {
    let (at, prefix) = text.char_indices().next_back()?;
    let exponent = match prefix {
        'p' => -12,
        'n' => -9,
        'u' | 'µ' | 'μ' => -6,
        'm' => -3,
        'k' | 'K' => 3,
        'M' => 6,
        'G' => 9,
        'T' => 12,
        _ => return None,
    };
    format!("{}e{exponent}", text[..at].trim_end()).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::{Exact::*, *};

    #[test]
    fn numbers_are_read_exactly() {
        let cases = [
            ("9007199254740993", Integer((1 << 53) + 1)),
            ("9007199254740993.0", Integer((1 << 53) + 1)),
            ("-0x10", Integer(-16)),
            ("+1_000", Integer(1000)),
            ("1,234,567", Integer(1_234_567)),
            ("1e3", Integer(1000)),
            ("-2.5", Between(-2.5)),
            ("340282366920938463463374607431768211455", Large(u128::MAX)),
            ("340282366920938463463374607431768211456", Between(f64::INFINITY)),
            ("-170141183460469231731687303715884105728", Integer(i128::MIN)),
            ("-170141183460469231731687303715884105729", Between(f64::NEG_INFINITY)),
        ];
        for (text, number) in cases {
            assert_eq!(Exact::parse(text), Some(number), "{text}");
        }
        for text in ["", "-", "--5", "-+5", "0x", "1,5", "_1", "1.2.3", "5ms", "é"] {
            assert_eq!(Exact::parse(text), None, "{text}");
        }
    }
}
