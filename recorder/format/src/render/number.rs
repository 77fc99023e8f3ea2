//! Quick printing of numbers, equal to `format!` for every input.

use std::io::Write;

#[inline]
pub fn integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// `|value|` as `mantissa / 2^shift`, for normal numbers.
fn fraction(value: f64) -> (u64, i32) {
    let bits = value.to_bits();
    (bits & ((1 << 52) - 1) | 1 << 52, 1075 - (bits >> 52 & 0x7ff) as i32)
}

/// `{}`
#[inline]
pub fn shortest(value: f64, out: &mut Vec<u8>) {
    // In this range `zmij` writes no exponent.
    if (1e-4..1e15).contains(&value.abs()) {
        let mut buffer = zmij::Buffer::new();
        let text = buffer.format_finite(value).as_bytes();
        if text.len() < 16 || !is_halfway(value, text) {
            return out.extend_from_slice(text.strip_suffix(b".0").unwrap_or(text));
        }
    }
    let _ = write!(out, "{value}");
}

/// Exactly between two shortest decimals, `zmij` rounds to even and `format!` rounds up. That is
/// when the exact value has one decimal more than was printed.
fn is_halfway(value: f64, text: &[u8]) -> bool {
    let (mantissa, shift) = fraction(value);
    let printed = text.iter().rev().take_while(|&&byte| byte != b'.').count() as i32;
    shift - mantissa.trailing_zeros() as i32 == printed + 1
}

/// `{:.decimals}`
#[inline]
pub fn fixed(value: f64, decimals: u16, out: &mut Vec<u8>) {
    if decimals > 9 || !(1e-9..1e10).contains(&value.abs()) {
        let _ = write!(out, "{value:.*}", usize::from(decimals));
        return;
    }
    let (mantissa, shift) = fraction(value);
    let exact = u128::from(mantissa) * u128::from(10u64.pow(decimals.into()));
    let (whole, rest, half) =
        ((exact >> shift) as u64, exact & ((1 << shift) - 1), 1 << (shift - 1));
    let rounded = whole + u64::from(rest > half || rest == half && whole % 2 == 1);

    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(rounded).as_bytes();
    let (before, after) = digits.split_at(digits.len().saturating_sub(decimals.into()));
    if value < 0.0 {
        out.push(b'-');
    }
    out.extend_from_slice(if before.is_empty() { b"0" } else { before });
    if decimals > 0 {
        out.push(b'.');
        out.resize(out.len() + usize::from(decimals) - after.len(), b'0');
        out.extend_from_slice(after);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{prelude::*, test_runner::RngSeed};

    fn floats() -> impl Strategy<Value = f64> {
        prop_oneof![
            any::<u64>().prop_map(f64::from_bits),
            (any::<i32>(), 0..12).prop_map(|(digits, at)| f64::from(digits) / 10f64.powi(at)),
            // Few bits and many decimals: these hit the halfway cases.
            (any::<i64>(), 10..64, 0..40)
                .prop_map(|(n, drop, at)| (n >> drop) as f64 / 2f64.powi(at)),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 100_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn floats_print_as_format_prints_them(value in floats(), decimals in 0u16..12) {
            let mut out = Vec::new();
            shortest(value, &mut out);
            out.push(b' ');
            fixed(value, decimals, &mut out);
            let expected = format!("{value} {value:.*}", usize::from(decimals));
            prop_assert_eq!(String::from_utf8(out).unwrap(), expected);
        }
    }
}
