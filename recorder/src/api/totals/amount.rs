//! The types that totals take, and the unit that each brings.

use ringtape_format::{
    catalog::Unit,
    totals::{Band, Number},
    units::Bytes,
};
use std::time::Duration;

/// Only this crate can name it, and so implement the traits below.
pub trait Sealed {}

/// What can be counted, or put in a histogram: an integer, a float, a `Duration`, [`Bytes`], or a
/// reference to one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be counted or put in a histogram",
    note = "use an integer, a float, a `Duration` or `ringtape::Bytes`"
)]
pub trait Amount: Sealed {
    #[doc(hidden)]
    const UNIT: Unit = Unit::Plain;
    /// The amount's band and its magnitude. `None` if it is not finite.
    #[doc(hidden)]
    fn amount(self) -> Option<(Band, u64)>;
}

/// What a gauge can be set to: the same types as an [`Amount`].
#[diagnostic::on_unimplemented(
    message = "a gauge cannot be set to `{Self}`",
    note = "use an integer, a float, a `Duration` or `ringtape::Bytes`"
)]
pub trait Reading: Sealed {
    #[doc(hidden)]
    const UNIT: Unit = Unit::Plain;
    #[doc(hidden)]
    fn reading(self) -> Number;
}

impl<T: Sealed> Sealed for &T {}

impl<T: Amount + Copy> Amount for &T {
    const UNIT: Unit = T::UNIT;

    #[inline(always)]
    fn amount(self) -> Option<(Band, u64)> {
        T::amount(*self)
    }
}

impl<T: Reading + Copy> Reading for &T {
    const UNIT: Unit = T::UNIT;

    #[inline(always)]
    fn reading(self) -> Number {
        T::reading(*self)
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Sealed for $type {}

        impl Amount for $type {
            #[inline(always)]
            fn amount(self) -> Option<(Band, u64)> {
                Some(u64::try_from(self).map_or_else(|_| Band::of_integer(self as i64), |it| (Band::WHOLE, it)))
            }
        }

        impl Reading for $type {
            #[inline(always)]
            fn reading(self) -> Number {
                i64::try_from(self).map_or(Number::Float(self as f64), Number::Integer)
            }
        }
    )*};
}

integers!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

macro_rules! with_units {
    ($($type:ty: $unit:ident, |$value:ident| $amount:expr, $reading:expr;)*) => {$(
        impl Sealed for $type {}

        impl Amount for $type {
            const UNIT: Unit = Unit::$unit;

            #[inline(always)]
            fn amount(self) -> Option<(Band, u64)> {
                let $value = self;
                $amount
            }
        }

        impl Reading for $type {
            const UNIT: Unit = Unit::$unit;

            #[inline(always)]
            fn reading(self) -> Number {
                let $value = self;
                $reading
            }
        }
    )*};
}

with_units! {
    Duration: Nanoseconds, |time|
        u64::try_from(time.as_nanos()).map_or_else(|_| (time.as_nanos() as f64).amount(), u64::amount),
        u64::try_from(time.as_nanos()).map_or(Number::Float(time.as_nanos() as f64), u64::reading);
    Bytes: Bytes, |size| size.0.amount(), size.0.reading();
    f64: Plain, |value| Band::of_float(value), Number::Float(value);
    f32: Plain, |value| Band::of_float(value.into()), Number::Float(value.into());
}
