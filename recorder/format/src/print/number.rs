//! Quick printing of numbers, equal to `format!` for every input.

use std::io::Write;

const EIGHT_DIGITS: u64 = 100_000_000;
const ZEROS: u64 = u64::from_le_bytes(*b"00000000");

/// Appends the first `len` of `bytes`. Copying all is quicker than copying a varying number.
#[inline(always)]
pub fn push_start<const N: usize>(bytes: &[u8; N], len: usize, out: &mut Vec<u8>) {
    let end = out.len() + len;
    out.extend_from_slice(bytes);
    out.truncate(end);
}

/// A number below 10⁸ with leading zeros. It is split in one word, lane by lane.
#[inline(always)]
pub fn eight_digits(number: u64) -> [u8; 8] {
    let fours = (number / 10_000) | ((number % 10_000) << 32);
    let hundreds = ((fours * 10_486) >> 20) & 0x7f_0000_007f;
    let twos = hundreds | ((fours - 100 * hundreds) << 16);
    let tens = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    (tens | ((twos - 10 * tens) << 8) | ZEROS).to_le_bytes()
}

#[inline(always)]
pub fn unsigned(value: u64, out: &mut Vec<u8>) {
    if value >= EIGHT_DIGITS {
        return long(value, out);
    }
    let digits = u64::from_le_bytes(eight_digits(value));
    let zeros = ((digits ^ ZEROS) | 1 << 56).trailing_zeros() / 8;
    push_start(&(digits >> (8 * zeros)).to_le_bytes(), 8 - zeros as usize, out);
}

fn long(value: u64, out: &mut Vec<u8>) {
    unsigned(value / EIGHT_DIGITS, out);
    out.extend_from_slice(&eight_digits(value % EIGHT_DIGITS));
}

#[inline]
pub fn signed(value: i64, out: &mut Vec<u8>) {
    if value < 0 {
        out.push(b'-');
    }
    unsigned(value.unsigned_abs(), out);
}

/// `|value|` as `mantissa / 2^shift`, for normal numbers.
fn fraction(value: f64) -> (u64, i32) {
    let bits = value.to_bits();
    (bits & ((1 << 52) - 1) | 1 << 52, 1075 - (bits >> 52 & 0x7ff) as i32)
}

/// `{}`
#[inline]
pub fn shortest(value: f64, out: &mut Vec<u8>) {
    // Prices and the like. No two decimals of up to 15 digits are the same float, so one that reads
    // back as the value is the shortest.
    let millionths = (value.abs() * 1e6 + 0.5) as i64;
    if (1..1_000_000_000_000_000).contains(&millionths) && millionths as f64 / 1e6 == value.abs() {
        if value < 0.0 {
            out.push(b'-');
        }
        unsigned(millionths as u64 / 1_000_000, out);
        let digits = u64::from_le_bytes(eight_digits(millionths as u64 % 1_000_000));
        let len = 7u32.saturating_sub((digits ^ ZEROS).leading_zeros() / 8);
        return push_start(
            &(digits >> 8 & !0xff | u64::from(b'.')).to_le_bytes(),
            len as usize,
            out,
        );
    }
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
    if decimals > 8 || !(1e-9..1e10).contains(&value.abs()) {
        let _ = write!(out, "{value:.*}", usize::from(decimals));
        return;
    }
    let (mantissa, shift) = fraction(value);
    let exact = u128::from(mantissa) * u128::from(10u64.pow(decimals.into()));
    let (whole, rest, half) =
        ((exact >> shift) as u64, exact & ((1 << shift) - 1), 1 << (shift - 1));
    let rounded = whole + u64::from(rest > half || rest == half && whole % 2 == 1);

    let unit = 10u64.pow(decimals.into());
    if value < 0.0 {
        out.push(b'-');
    }
    unsigned(rounded / unit, out);
    if decimals > 0 {
        out.push(b'.');
        let digits = u64::from_le_bytes(eight_digits(rounded % unit));
        push_start(&(digits >> (64 - 8 * decimals)).to_le_bytes(), decimals.into(), out);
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
            (-2_000_000_000_000_000i64..2_000_000_000_000_000)
                .prop_map(|digits| digits as f64 / 1e6),
            // Few bits and many decimals: these hit the halfway cases.
            (any::<i64>(), 10..64, 0..40)
                .prop_map(|(n, drop, at)| (n >> drop) as f64 / 2f64.powi(at)),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 100_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn integers_print_as_format_prints_them(bits in any::<i64>(), drop in 0..64) {
            let (mut out, value) = (Vec::new(), bits >> drop);
            signed(value, &mut out);
            out.push(b' ');
            unsigned(value as u64, &mut out);
            prop_assert_eq!(String::from_utf8(out).unwrap(), format!("{value} {}", value as u64));
        }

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
