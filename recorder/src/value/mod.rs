//! Values to bytes.

mod eager;
#[allow(unsafe_code)]
mod encoder;
mod fit;
mod impls;
pub mod placeholder;

pub use eager::{debug, describe_text, display};
pub use encoder::{Encoder, Fits, Full, OVERSHOOT, Scratch};
pub use fit::{ValueSpec, encode_to_fit};

use ringtape_format::schema::Schema;

/// A type whose values are recorded as bytes, and formatted only when they are read.
///
/// Use it as the bound in generic code, and [derive](derive@crate::Record) it for your own types.
///
/// ```
/// fn note<T: ringtape::Record>(value: T) {
///     ringtape::info!("got {value:?}");
/// }
/// note(Some(3));
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be recorded as it is",
    label = "this does not implement `ringtape::Record`",
    note = "wrap it in `ringtape::display(&x)` or `ringtape::debug(&x)` to format it at the call",
    note = "or, if the type is yours, add `#[derive(ringtape::Record)]`",
    note = "for a field of a derived type, add `#[record(debug)]` or `#[record(skip)]`"
)]
pub trait Record {
    /// Whether only its `Debug` form can be rebuilt.
    #[doc(hidden)]
    const DERIVED: bool = false;

    /// Whether it is always formatted at the call, so that the ways straight into a ring are no use.
    #[doc(hidden)]
    const FORMATS: bool = false;

    /// What a call site passes: a number travels in a register, and all kinds of string look alike.
    #[doc(hidden)]
    type Carried<'a>: Record + Copy
    where
        Self: 'a;

    #[doc(hidden)]
    fn carry(&self) -> Self::Carried<'_>;

    #[doc(hidden)]
    fn describe(schema: &mut Schema<'_>);

    #[doc(hidden)]
    fn encode(&self, out: &mut Encoder<'_>) -> Fits;

    #[doc(hidden)]
    #[inline]
    fn encode_slice(items: &[Self], out: &mut Encoder<'_>) -> Fits
    where
        Self: Sized,
    {
        out.sequence(items.iter())
    }
}

/// In an `impl Record`: has the value carried as a reference, or as a copy.
#[doc(hidden)]
#[macro_export]
macro_rules! __carry {
    (by_reference) => {
        type Carried<'__carried>
            = &'__carried Self
        where
            Self: '__carried;

        #[inline(always)]
        fn carry(&self) -> Self::Carried<'_> {
            self
        }
    };
    (by_value) => {
        type Carried<'__carried>
            = Self
        where
            Self: '__carried;

        #[inline(always)]
        fn carry(&self) -> Self::Carried<'_> {
            *self
        }
    };
}

/// All values of one event. The macros build a list: `(a.carry(), (b.carry(), ()))`.
pub trait Values {
    /// Writes each one's type.
    fn describe(&self, schema: &mut Schema<'_>);
    /// Writes each one, and calls [`Encoder::next_value`] after it.
    fn encode(&self, out: &mut Encoder<'_>) -> Fits;
    /// Whether any is known to be formatted at the call.
    #[inline(always)]
    fn formats(&self) -> bool {
        false
    }
    /// Writes one alone.
    fn encode_one(&self, index: usize, out: &mut Encoder<'_>) -> Fits;
}

/// What tells the value types of one instantiation of a site from those of another. Functions at
/// one address describe the same types.
#[inline(always)]
pub fn signature<V: Values>() -> usize {
    V::describe as *const () as usize
}

impl Values for () {
    fn describe(&self, _: &mut Schema<'_>) {}

    #[inline(always)]
    fn encode(&self, _: &mut Encoder<'_>) -> Fits {
        Ok(())
    }

    fn encode_one(&self, _: usize, _: &mut Encoder<'_>) -> Fits {
        Ok(())
    }
}

impl<V: Values> Values for &V {
    fn describe(&self, schema: &mut Schema<'_>) {
        V::describe(self, schema);
    }

    #[inline(always)]
    fn encode(&self, out: &mut Encoder<'_>) -> Fits {
        V::encode(self, out)
    }

    fn encode_one(&self, index: usize, out: &mut Encoder<'_>) -> Fits {
        V::encode_one(self, index, out)
    }
}

impl<First: Record, Rest: Values> Values for (First, Rest) {
    fn describe(&self, schema: &mut Schema<'_>) {
        First::describe(schema);
        self.1.describe(schema);
    }

    #[inline(always)]
    fn formats(&self) -> bool {
        First::FORMATS || self.1.formats()
    }

    #[inline(always)]
    fn encode(&self, out: &mut Encoder<'_>) -> Fits {
        First::encode(&self.0, out)?;
        out.next_value();
        self.1.encode(out)
    }

    fn encode_one(&self, index: usize, out: &mut Encoder<'_>) -> Fits {
        match index {
            0 => First::encode(&self.0, out),
            _ => self.1.encode_one(index - 1, out),
        }
    }
}
