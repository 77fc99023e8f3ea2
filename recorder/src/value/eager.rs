//! Values that are formatted at the call, because only the program knows how.

use super::{Encoder, Fits, FormatsAtCall, Record, strict::refuse};
use ringtape_format::schema::{Leaf, Schema};
use std::fmt::{self, Debug, Display, Formatter};

/// Has a value formatted at the call with its [`Display`], whatever its type and its placeholder.
///
/// ```
/// let error = Some(std::io::Error::other("no route"));
/// ringtape::info!("gave up: {:?}", error.map(ringtape::display)); // gave up: Some(no route)
/// ```
pub fn display<T: Display>(value: T) -> impl Record + Display + Debug + FormatsAtCall {
    Eager(value, <T as Display>::fmt)
}

/// Has a value formatted at the call with its own [`Debug`], whatever its type and its placeholder.
///
/// ```
/// let lock = std::sync::Mutex::new(1);
/// ringtape::info!("{:?}", (7, ringtape::field::debug(&lock))); // the 7 is still stored as a number
/// ```
pub fn debug<T: Debug>(value: T) -> impl Record + Display + Debug + FormatsAtCall {
    Eager(value, <T as Debug>::fmt)
}

/// The type of all that is formatted at the call.
pub fn describe_text(schema: &mut Schema<'_>) {
    schema.leaf(Leaf::Text);
}

struct Eager<T>(T, fn(&T, &mut Formatter<'_>) -> fmt::Result);

impl<T> Display for Eager<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.1(&self.0, f)
    }
}

impl<T> Debug for Eager<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl<T> FormatsAtCall for Eager<T> {}

impl<T> Record for Eager<T> {
    type Carried<'a>
        = Formatted<'a, dyn Display + 'a>
    where
        Self: 'a;

    #[inline(always)]
    fn carry(&self) -> Self::Carried<'_> {
        Formatted(self)
    }

    crate::__carry!(@styled_alike);

    fn refuse_text<Never>() {
        refuse::<Never, T>();
    }

    fn describe(schema: &mut Schema<'_>) {
        describe_text(schema);
    }

    #[inline]
    fn encode(&self, out: &mut Encoder<'_>) -> Fits {
        out.formatted(&|f| self.1(&self.0, f))
    }
}

/// A value as a call site passes it to be formatted. `Style` is `dyn Display`, `dyn Debug` and so
/// on, so that sites share their code whatever the value's type.
pub struct Formatted<'a, Style: ?Sized>(pub(super) &'a Style);

impl<Style: ?Sized> Copy for Formatted<'_, Style> {}

impl<Style: ?Sized> Clone for Formatted<'_, Style> {
    fn clone(&self) -> Self {
        *self
    }
}

macro_rules! styles {
    ($($style:ident)*) => {$(
        impl Record for Formatted<'_, dyn fmt::$style + '_> {
            const FORMATS: bool = true;

            crate::__carry!(by_value);

            #[inline(always)]
            fn format(&self, f: &mut Formatter<'_>) -> fmt::Result {
                fmt::$style::fmt(self.0, f)
            }

            fn refuse_text<Never>() {
                refuse::<Never, Self>();
            }

            fn describe(schema: &mut Schema<'_>) {
                describe_text(schema);
            }

            #[inline]
            fn encode(&self, out: &mut Encoder<'_>) -> Fits {
                out.formatted(&|f| self.format(f))
            }
        }
    )*};
}

styles!(Display Debug LowerHex UpperHex Octal Binary LowerExp UpperExp Pointer);
