//! Numbers with SI and binary prefixes.

use std::fmt::{self, Display, Write};

const PREFIXES: [&str; 9] = ["p", "n", "µ", "m", "", "k", "M", "G", "T"];
const NO_PREFIX: i32 = 4;

/// Prints `value`, a space and an SI prefix from T down to p; the caller appends the unit.
///
/// `base` is 1000 or 1024. `precision` is the number of decimals; without it, as many are printed
/// as the value needs. Beyond the prefixes' range the number has an exponent and no prefix.
///
/// ```
/// # use ringtape_format::units::si;
/// assert_eq!(format!("{}Hz", si(1500.0, 1000.0, Some(2))), "1.50 kHz");
/// assert_eq!(format!("{}s", si(0.000012, 1000.0, None)), "12 µs");
/// ```
pub fn si(value: f64, base: f64, precision: Option<usize>) -> impl Display {
    fmt::from_fn(move |f| {
        let (number, power) = scale(value, base, precision);
        pad(f, &format!("{number} {}", PREFIXES[(power + NO_PREFIX) as usize]))
    })
}

/// The number to print and the power of `base` that was taken out of it.
fn scale(value: f64, base: f64, precision: Option<usize>) -> (String, i32) {
    let precision = precision.map(|decimals| decimals.min(usize::from(u16::MAX) - 1));
    let fixed = |number: f64| match precision {
        Some(decimals) => format!("{number:.decimals$}"),
        None => number.to_string(),
    };
    if value == 0.0 || !value.is_finite() || base.is_nan() || base <= 1.0 {
        return (fixed(value), 0);
    }
    let size = |number: &str| number.parse::<f64>().map_or(0.0, f64::abs);
    for power in -NO_PREFIX..=NO_PREFIX {
        let scaled = divide(value, base, power);
        if power == -NO_PREFIX && scaled.abs() < 1.0 {
            break;
        }
        // Judged after rounding, so that 999.96 becomes `1.0 k` and not `1000.0 `.
        if scaled.abs() < base && size(&fixed(scaled)) < base {
            return (fixed(scaled), power);
        }
    }
    match precision {
        Some(decimals) => (format!("{value:.decimals$e}"), 0),
        None => (format!("{value:e}"), 0),
    }
}

/// `value / base^power`. For base 1000 this moves the decimal point, which no division does exactly.
fn divide(value: f64, base: f64, power: i32) -> f64 {
    let shifted = || {
        let text = format!("{value:e}");
        let (digits, exponent) = text.split_once('e')?;
        format!("{digits}e{}", exponent.parse::<i32>().ok()? - 3 * power).parse().ok()
    };
    (base == 1000.0).then(shifted).flatten().unwrap_or_else(|| value / base.powi(power))
}

/// Nanoseconds as seconds with three significant digits: `850 ns`, `12.4 µs`, `1.50 s`, `3600 s`.
pub fn nanoseconds(nanos: f64) -> impl Display {
    fmt::from_fn(move |f| {
        let mut text = Vec::from_iter((nanos < 0.0).then_some(b'-'));
        write_nanoseconds(nanos.abs(), &mut text);
        pad(f, &String::from_utf8_lossy(&text))
    })
}

/// Appends what [`nanoseconds`] prints for a time that is not negative. Returns its width.
pub fn write_nanoseconds(nanos: f64, out: &mut Vec<u8>) -> usize {
    let start = out.len();
    let mut magnitude = (nanos as u64).max(100).ilog10();
    // The sum rounds to a whole number, ties to even, without a call into the maths library.
    let scaled = nanos / 10u64.pow(magnitude - 2) as f64 + f64::EPSILON.recip();
    let mut digits = scaled.to_bits() as u32;
    if digits == 1000 {
        (digits, magnitude) = (100, magnitude + 1);
    }
    let Some(unit) = [" ns", " µs", " ms", " s"].get(magnitude as usize / 3) else {
        out.extend(format!("{:.0} s", nanos / 1e9).bytes());
        return out.len() - start;
    };
    let [a, b, c] = [digits / 100, digits / 10 % 10, digits % 10].map(|digit| b'0' + digit as u8);
    match (magnitude % 3, digits) {
        (0, _) => out.extend_from_slice(&[a, b'.', b, c]),
        (1, _) => out.extend_from_slice(&[a, b, b'.', c]),
        (_, 100..) => out.extend_from_slice(&[a, b, c]),
        (_, 10..) => out.extend_from_slice(&[b, c]),
        _ => out.push(c),
    }
    out.extend_from_slice(unit.as_bytes());
    out.len() - start - usize::from(magnitude / 3 == 1)
}

/// Applies the width and alignment alone: `Formatter::pad` would also cut to the precision.
pub(crate) fn pad(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    let spare = f.width().map_or(0, |width| width.saturating_sub(text.chars().count()));
    let before = match f.align() {
        Some(fmt::Alignment::Left) => 0,
        Some(fmt::Alignment::Center) => spare / 2,
        Some(fmt::Alignment::Right) | None => spare,
    };
    let fill = f.fill();
    (0..before).try_for_each(|_| f.write_char(fill))?;
    f.write_str(text)?;
    (before..spare).try_for_each(|_| f.write_char(fill))
}

/// A number that prints with an SI prefix: `Si(1500.0)` under `{:.2}` is `1.50 k`.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct Si(pub f64);

impl Display for Si {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        si(self.0, 1000.0, f.precision()).fmt(f)
    }
}

/// A size that prints with a binary prefix: `512 B`, `1.5 KiB`, `1.18 MiB`.
///
/// Without a precision it has up to two decimals.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes(pub u64);

impl Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (number, power) = scale(self.0 as f64, 1024.0, f.precision().or(Some(2)));
        let number = match f.precision() {
            None if !number.contains('e') => number.trim_end_matches('0').trim_end_matches('.'),
            _ => &number,
        };
        let unit = ["B", "KiB", "MiB", "GiB", "TiB"][power as usize];
        pad(f, &format!("{number} {unit}"))
    }
}

/// Implements `Debug` as `Display`, so a value reads the same inside a struct.
macro_rules! debug_as_display {
    ($($name:ty),*) => {$(
        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    )*};
}
pub(crate) use debug_as_display;
debug_as_display!(Si, Bytes);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefixes() {
        for (value, base, precision, expected) in [
            (1500.0, 1000.0, Some(2), "1.50 k"),
            (12e-6, 1000.0, Some(1), "12.0 µ"),
            (7.0, 1000.0, None, "7 "),
            (1000.0, 1000.0, None, "1 k"),
            (0.001, 1000.0, None, "1 m"),
            (1e-12, 1000.0, None, "1 p"),
            (0.0041, 1000.0, None, "4.1 m"),
            (-2.5e9, 1000.0, None, "-2.5 G"),
            (999_960.0, 1000.0, Some(1), "1.0 M"),
            (0.99996, 1000.0, Some(1), "1.0 "),
            (999.96e12, 1000.0, Some(1), "1.0e15 "),
            (1e-13, 1000.0, None, "1e-13 "),
            (1024.0, 1024.0, None, "1 k"),
            (1000.0, 1024.0, None, "1000 "),
            (1.0 / 1024.0, 1024.0, None, "1 m"),
            (0.0, 1000.0, Some(1), "0.0 "),
            (f64::NAN, 1000.0, None, "NaN "),
            (f64::NEG_INFINITY, 1000.0, Some(2), "-inf "),
        ] {
            assert_eq!(si(value, base, precision).to_string(), expected);
        }
    }

    #[test]
    fn times_have_three_digits() {
        let times = [0.0, 850.0, 999.6, 12_400.0, 1e5, 999_999.0, 1.5e9, -2e3, 3.6e12];
        assert_eq!(
            times.map(|nanos| nanoseconds(nanos).to_string()).join("|"),
            "0 ns|850 ns|1.00 µs|12.4 µs|100 µs|1.00 ms|1.50 s|-2.00 µs|3600 s"
        );
    }

    #[test]
    fn times_round_as_the_standard_library_does() {
        let leading = (0..3000u64).chain(9900..10_001);
        for nanos in leading.flat_map(|it| (0..8).map(move |power| it * 10u64.pow(power))) {
            for nanos in [0.0, 0.4, 1.0].map(|more| nanos as f64 + more) {
                let mut text = Vec::new();
                let width = write_nanoseconds(nanos, &mut text);
                let text = String::from_utf8(text).unwrap();
                let (number, unit) = text.split_once(' ').unwrap();
                let power = 3 * ["ns", "µs", "ms", "s"].iter().position(|&it| it == unit).unwrap();
                let read: f64 = format!("{number}e{power}").parse().unwrap();
                let rounded =
                    if nanos < 100.0 { format!("{nanos:.0}") } else { format!("{nanos:.2e}") };
                assert_eq!(
                    (read, width),
                    (rounded.parse().unwrap(), text.chars().count()),
                    "{nanos}"
                );
            }
        }
    }

    #[test]
    fn sizes_and_padding() {
        let sizes = [0, 100, 1536, 1 << 20, 1_234_567, u64::MAX].map(|n| Bytes(n).to_string());
        assert_eq!(sizes.join("|"), "0 B|100 B|1.5 KiB|1 MiB|1.18 MiB|1.84e19 B");
        assert_eq!(format!("{:*<8.1}|{:7}", Si(1500.0), Bytes(1024)), "1.5 k***|  1 KiB");
    }
}
