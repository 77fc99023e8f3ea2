//! The types that totals take, and the unit that each brings.

use ringtape_format::{catalog::Unit, totals::Number, units::Bytes};
use std::time::Duration;

/// Only this crate can name it, and so implement the traits below.
pub trait Sealed {}

/// What can be counted, or put in a histogram: an integer, a `Duration`, [`Bytes`], or a reference
/// to one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be counted or put in a histogram",
    note = "use an integer, a `Duration` or `ringtape::Bytes`"
)]
pub trait Amount: Sealed {
    #[doc(hidden)]
    const UNIT: Unit = Unit::Plain;
    /// `None` if it is negative.
    #[doc(hidden)]
    fn amount(self) -> Option<u64>;
}

/// What a gauge can be set to: an [`Amount`] or a float.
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
    fn amount(self) -> Option<u64> {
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
            fn amount(self) -> Option<u64> {
                u64::try_from(self).ok()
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
    ($($type:ty: $unit:ident, |$value:ident| $number:expr;)*) => {$(
        impl Sealed for $type {}

        impl Amount for $type {
            const UNIT: Unit = Unit::$unit;

            #[inline(always)]
            fn amount(self) -> Option<u64> {
                let $value = self;
                Some($number)
            }
        }

        impl Reading for $type {
            const UNIT: Unit = Unit::$unit;

            #[inline(always)]
            fn reading(self) -> Number {
                let $value = self;
                $number.reading()
            }
        }
    )*};
}

with_units! {
    Duration: Nanoseconds, |time| u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
    Bytes: Bytes, |size| size.0;
}

impl Sealed for f64 {}
impl Sealed for f32 {}

impl Reading for f64 {
    #[inline(always)]
    fn reading(self) -> Number {
        Number::Float(self)
    }
}

impl Reading for f32 {
    #[inline(always)]
    fn reading(self) -> Number {
        Number::Float(self.into())
    }
}
