//! Values of any sign and size, as whole numbers.
//!
//! Every finite number is a `u64` *magnitude* times a signed power of two, its *band*. Within one
//! band, sums are exact and the buckets of whole numbers serve.

use std::cmp::Ordering;

/// The exponents of bands are multiples of this. A float's 53 bits, shifted by less, fit a `u64`.
const STEP: i16 = 8;

/// What a magnitude is multiplied by: an exponent of two, plus one if the value is negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Band(i16);

impl Band {
    /// The integers from zero up.
    pub const WHOLE: Self = Self(0);
    /// The integers below zero, down to `i64::MIN`.
    pub const NEGATIVE: Self = Self(1);

    /// The band that a file stores as `code`.
    pub fn from_code(code: u16) -> Option<Self> {
        let band = Self(code as i16);
        (band.exponent() % STEP == 0 && (-1080..=968).contains(&band.exponent())).then_some(band)
    }

    /// The band as a file stores it.
    pub fn code(self) -> u16 {
        self.0 as u16
    }

    /// Whether the band's values are below zero.
    pub fn is_negative(self) -> bool {
        self.0 & 1 != 0
    }

    pub(super) fn exponent(self) -> i16 {
        self.0 & !1
    }

    /// The band and the magnitude of an integer.
    #[inline(always)]
    pub fn of_integer(value: i64) -> (Self, u64) {
        if value < 0 { (Self::NEGATIVE, value.unsigned_abs()) } else { (Self::WHOLE, value as u64) }
    }

    /// The band and the magnitude of a finite float. A whole float is split as its integer is.
    #[inline]
    pub fn of_float(value: f64) -> Option<(Self, u64)> {
        if (i64::MIN as f64..i64::MAX as f64).contains(&value) && value as i64 as f64 == value {
            return Some(Self::of_integer(value as i64));
        } else if (i64::MAX as f64..u64::MAX as f64).contains(&value) {
            return Some((Self::WHOLE, value as u64));
        } else if !value.is_finite() {
            return None;
        }
        let (biased, fraction) =
            ((value.to_bits() >> 52 & 0x7ff) as i16, value.to_bits() << 12 >> 12);
        let (mantissa, exponent) = (fraction | u64::from(biased > 0) << 52, biased.max(1) - 1075);
        let shift = exponent.rem_euclid(STEP);
        Some((Self(exponent - shift + i16::from(value < 0.0)), mantissa << shift))
    }

    /// The value that has this magnitude.
    pub fn figure(self, magnitude: u64) -> Figure {
        match self {
            Self::WHOLE => Figure::Whole(magnitude),
            Self::NEGATIVE => Figure::Negative(0i64.saturating_sub_unsigned(magnitude)),
            _ => {
                let size = scale(magnitude as f64, self.exponent().into()).min(f64::MAX);
                Figure::Real(if self.is_negative() { -size } else { size })
            }
        }
    }
}

/// `value` times two to the power of `exponent`, which may itself be beyond a float's range.
pub(super) fn scale(value: f64, exponent: i32) -> f64 {
    let power = |exponent: i32| f64::from_bits(((exponent + 1023) as u64) << 52);
    value * power(exponent / 2) * power(exponent - exponent / 2)
}

/// One value of a distribution. Figures of all kinds compare by their values.
#[derive(Clone, Copy, Debug)]
pub enum Figure {
    /// An integer from zero up.
    Whole(u64),
    /// An integer below zero.
    Negative(i64),
    /// Any finite number.
    Real(f64),
}

impl Default for Figure {
    fn default() -> Self {
        Self::Whole(0)
    }
}

impl Figure {
    /// The nearest float.
    #[inline]
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Whole(value) => value as f64,
            Self::Negative(value) => value as f64,
            Self::Real(value) => value,
        }
    }

    /// The nearest `u64`.
    #[inline]
    pub fn as_u64(self) -> u64 {
        match self {
            Self::Whole(value) => value,
            _ => self.as_f64().round() as u64,
        }
    }

    /// Tells apart integers that have the same nearest float.
    fn whole_part(self) -> i128 {
        match self {
            Self::Whole(value) => value.into(),
            Self::Negative(value) => value.into(),
            Self::Real(value) => value as i128,
        }
    }
}

impl Ord for Figure {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_float = self.as_f64().partial_cmp(&other.as_f64()).unwrap_or(Ordering::Equal);
        by_float.then_with(|| self.whole_part().cmp(&other.whole_part()))
    }
}

impl PartialOrd for Figure {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Figure {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Figure {}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[track_caller]
    fn assert_comes_back(value: f64) {
        let Some((band, magnitude)) = Band::of_float(value) else {
            return assert!(!value.is_finite());
        };
        assert_eq!(Band::from_code(band.code()), Some(band));
        assert_eq!(band.figure(magnitude).as_f64(), value);
    }

    #[test]
    fn floats_at_the_edges_come_back() {
        for edge in
            [0.0, 1.0, f64::MIN_POSITIVE, f64::MAX, 2f64.powi(52), 2f64.powi(63), 2f64.powi(64)]
        {
            for value in [edge.next_down(), edge, edge.next_up()] {
                [value, -value].into_iter().for_each(assert_comes_back);
            }
        }
    }

    proptest! {
        #[test]
        fn any_float_comes_back(bits: u64) {
            assert_comes_back(f64::from_bits(bits));
        }
    }
}
