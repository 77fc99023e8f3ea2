//! What each kind of placeholder asks of its value. The macros pass every value through one of
//! these, so that a mistake is reported at the argument.

use super::Record;
use std::{fmt, ptr::NonNull, rc::Rc, sync::Arc};

/// `{:?}`
#[inline(always)]
pub fn debug<T: Record + ?Sized>(value: &T) -> T::Carried<'_> {
    value.carry()
}

/// A width or a precision.
#[inline(always)]
pub fn count(value: &usize) -> &usize {
    value
}

macro_rules! styles {
    ($($name:ident: $style:ident),*) => {$(
        #[doc = concat!("A placeholder that asks for `", stringify!($style), "`.")]
        #[inline(always)]
        pub fn $name<T: Record + fmt::$style + ?Sized>(value: &T) -> T::Carried<'_> {
            const {
                assert!(
                    !T::DERIVED,
                    "a derived `Record` prints as `Debug` does: use `{{:?}}`, or `ringtape::display(&x)`"
                );
            }
            value.carry()
        }
    )*};
}

styles!(display: Display, lower_hex: LowerHex, upper_hex: UpperHex, octal: Octal, binary: Binary);
styles!(lower_exp: LowerExp, upper_exp: UpperExp);

/// A value that `{:p}` can print.
pub trait Address {
    /// What it points to.
    type Target: ?Sized;
    /// Where that is.
    fn address(&self) -> *const Self::Target;
}

/// `{:p}`
#[inline(always)]
pub fn pointer<T: Address + ?Sized>(value: &T) -> *const T::Target {
    value.address()
}

macro_rules! addresses {
    ($($type:ty => |$value:ident| $address:expr;)*) => {$(
        impl<T: ?Sized> Address for $type {
            type Target = T;

            #[inline(always)]
            fn address(&self) -> *const T {
                let $value = self;
                $address
            }
        }
    )*};
}

addresses! {
    &T => |value| &**value;
    &mut T => |value| &**value;
    Box<T> => |value| &**value;
    Rc<T> => |value| &**value;
    Arc<T> => |value| &**value;
    *const T => |value| *value;
    *mut T => |value| *value;
    NonNull<T> => |value| value.as_ptr();
}
