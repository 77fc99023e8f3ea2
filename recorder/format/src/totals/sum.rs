//! Sums of numbers of any sign and size, without rounding.

use super::band::{Band, scale};

const DIGIT_BITS: i32 = 32;

/// An exact sum.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sum {
    /// Places and digits in base 2³², by ascending place. A digit may be negative, and is not zero,
    /// so each number has one form.
    digits: Vec<(i32, i32)>,
}

impl From<u128> for Sum {
    fn from(whole: u128) -> Self {
        Self::of(Band::WHOLE, whole)
    }
}

impl Sum {
    /// The value of a sum of magnitudes in one band.
    pub fn of(band: Band, magnitude: u128) -> Self {
        let (mut sum, exponent) = (Self::default(), i32::from(band.exponent()));
        let (first, shift) = (exponent.div_euclid(DIGIT_BITS), exponent.rem_euclid(DIGIT_BITS));
        for at in 0..4 {
            let piece = i128::from((magnitude >> (at * DIGIT_BITS)) as u32) << shift;
            sum.add_at(first + at, if band.is_negative() { -piece } else { piece });
        }
        sum
    }

    fn add_at(&mut self, mut place: i32, mut amount: i128) {
        while amount != 0 {
            let at = self.digits.partition_point(|it| it.0 < place);
            if self.digits.get(at).is_some_and(|it| it.0 == place) {
                amount += i128::from(self.digits.remove(at).1);
            }
            let digit = amount as i32;
            if digit != 0 {
                self.digits.insert(at, (place, digit));
            }
            (place, amount) = (place + 1, (amount - i128::from(digit)) >> DIGIT_BITS);
        }
    }

    /// Adds `other`.
    pub fn add(&mut self, other: &Self) {
        other.digits.iter().for_each(|&(place, digit)| self.add_at(place, digit.into()));
    }

    /// Takes `other` away.
    pub fn subtract(&mut self, other: &Self) {
        other.digits.iter().for_each(|&(place, digit)| self.add_at(place, -i128::from(digit)));
    }

    /// The sum's value, if that is whole and fits.
    pub fn as_integer(&self) -> Option<i128> {
        self.digits.iter().try_fold(0i128, |sum, &(place, digit)| {
            let shift = (0..4).contains(&place).then_some(place * DIGIT_BITS)?;
            sum.checked_add(i128::from(digit) << shift)
        })
    }

    /// The nearest float, which may be infinite.
    pub fn as_f64(&self) -> f64 {
        self.divided_by(1)
    }

    /// The mean of the `count` values that make up this sum.
    pub fn divided_by(&self, count: u64) -> f64 {
        let Some(&(top, _)) = self.digits.last() else { return 0.0 };
        // Three digits are more than a float holds. The sign of the rest settles a tie.
        let (rest, leading) =
            self.digits.split_at(self.digits.partition_point(|it| it.0 < top - 2));
        let weigh =
            |&(place, digit): &(i32, i32)| i128::from(digit) << ((place - top + 2) * DIGIT_BITS);
        let tie_break = rest.last().map_or(0, |it| it.1.signum());
        let doubled = 2 * leading.iter().map(weigh).sum::<i128>() + i128::from(tie_break);
        scale(doubled as f64 / count as f64, (top - 2) * DIGIT_BITS - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn sum(values: &[f64]) -> Sum {
        let mut sum = Sum::default();
        for (band, magnitude) in values.iter().filter_map(|&it| Band::of_float(it)) {
            sum.add(&Sum::of(band, magnitude.into()));
        }
        sum
    }

    #[test]
    fn nothing_is_rounded_on_the_way() {
        assert_eq!(sum(&[1e300, 0.25, -1e300, 2.75]).as_integer(), Some(3));
        assert_eq!(sum(&[f64::MAX, f64::MAX]).divided_by(2), f64::MAX);
        assert_eq!(sum(&[0.1; 10]).as_f64(), 1.0);
        assert_eq!((sum(&[0.5]).as_integer(), sum(&[0.5, -0.5])), (None, Sum::default()));
    }

    proptest! {
        /// The processor rounds the sum of two floats correctly.
        #[test]
        fn a_sum_of_two_is_the_nearest_float(a: f64, b: f64, near in -4.0..4.0) {
            prop_assert_eq!(sum(&[a, b]).as_f64(), a + b);
            let b = a / 4.0 * near;
            prop_assert_eq!(sum(&[a, b]).as_f64(), a + b);
        }
    }
}
