//! Values to bytes.

mod eager;
#[allow(unsafe_code)]
mod encoder;
mod fit;
mod impls;
mod io_error;
mod long_text;
#[allow(missing_docs)] // Each method does what its type says.
pub mod placeholder;
mod std_types;
#[allow(missing_docs)] // As above.
pub mod strict;
mod texts;

pub use eager::{debug, describe_text, display};
#[cfg(any(feature = "log", feature = "tracing"))]
pub use encoder::Piecewise;
pub use encoder::{Encoder, Fits, Full, OVERSHOOT, Scratch};
pub use fit::{ValueSpec, encode_to_fit};
pub use io_error::load_os_messages;
pub use strict::FormatsAtCall;
pub use texts::{Texts, WithTexts, with_texts};

use ringtape_format::{schema::Schema, value::MaybeCut};
use std::fmt;

/// A type whose values are recorded as bytes, and formatted only when they are read.
///
/// Any other value is formatted at the call. Use it as the bound in generic code, and
/// [derive](derive@crate::Record) it for your own types.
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
    note = "`ringtape::display(&x)` and `ringtape::field::debug(&x)` format it at the call",
    note = "if the type is yours, `#[derive(ringtape::Record)]` can take the place of `#[derive(Debug)]`",
    note = "for a field of a derived type, add `#[record(debug)]` or `#[record(skip)]`"
)]
pub trait Record {
    /// Whether the type is a carried value that may need the text of [`format`](Self::format).
    #[doc(hidden)]
    const FORMATS: bool = false;

    /// What a call site passes: a number travels in a register, and all kinds of string look alike.
    #[doc(hidden)]
    type Carried<'a>: Record + Copy
    where
        Self: 'a;

    #[doc(hidden)]
    fn carry(&self) -> Self::Carried<'_>;

    /// What a call site passes for any placeholder but `{:?}`: `Text`, if a reader could not
    /// print it as the type's own `Display` does.
    #[doc(hidden)]
    type Styled<'a, Text: Record + Copy>: Record + Copy
    where
        Self: 'a;

    #[doc(hidden)]
    fn styled<Text: Record + Copy>(&self, text: Text) -> Self::Styled<'_, Text>;

    /// A carried value, for a `{}` with a width or a precision.
    #[doc(hidden)]
    #[inline(always)]
    fn padded(self) -> Self
    where
        Self: Sized,
    {
        self
    }

    /// Whether this value does need the text of [`format`](Self::format).
    #[doc(hidden)]
    #[inline(always)]
    fn has_text(&self) -> bool {
        Self::FORMATS
    }

    #[doc(hidden)]
    fn format(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }

    /// As [`encode`](Self::encode), once its text is there.
    #[doc(hidden)]
    #[inline(always)]
    fn encode_text(&self, text: MaybeCut<&[u8]>, out: &mut Encoder<'_>) -> Fits {
        out.text(text)
    }

    /// Never called. Instantiating it fails the build if any part is formatted at the call.
    #[doc(hidden)]
    fn refuse_text<Never>() {}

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
        out.sequence(items.iter(), true)
    }
}

/// In an `impl Record`: has the value carried as a reference, or as a copy. A `derived` one is
/// carried as a reference under `{:?}`, and as text otherwise. `holding` names the types of its parts.
#[doc(hidden)]
#[macro_export]
macro_rules! __carry {
    (holding $($part:ty),*) => {
        fn refuse_text<__Never>() {
            $(<$part>::refuse_text::<__Never>();)*
        }
    };
    (by_reference) => {
        $crate::__carry!(@reference);
        $crate::__carry!(@styled_alike);
    };
    (derived) => {
        $crate::__carry!(@reference);

        type Styled<'__carried, __Text: $crate::Record + ::core::marker::Copy>
            = __Text
        where
            Self: '__carried;

        #[inline(always)]
        fn styled<__Text: $crate::Record + ::core::marker::Copy>(&self, text: __Text) -> Self::Styled<'_, __Text> {
            text
        }
    };
    (@styled_alike) => {
        type Styled<'__carried, __Text: $crate::Record + Copy>
            = Self::Carried<'__carried>
        where
            Self: '__carried;

        #[inline(always)]
        fn styled<__Text: $crate::Record + Copy>(&self, _: __Text) -> Self::Styled<'_, __Text> {
            self.carry()
        }
    };
    (@reference) => {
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
        $crate::__carry!(@styled_alike);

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
    /// Writes each value's type.
    fn describe(&self, schema: &mut Schema<'_>);
    /// Writes each value, and calls [`Encoder::next_value`] after it.
    fn encode(&self, out: &mut Encoder<'_>) -> Fits;
    /// How many values need text that is formatted at the call.
    #[inline(always)]
    fn text_count(&self) -> usize {
        0
    }
    /// Calls `then` if any values need text. If none do, no code is made for `then`.
    #[inline(always)]
    fn if_any_text<T>(&self, _then: impl FnOnce() -> T) -> Option<T>
    where
        Self: Sized,
    {
        None
    }
    /// Formats the values that need text. The first value has this index in its event.
    #[inline(always)]
    fn format(&self, _index: usize, _: &mut Texts<'_>) {}
    /// Writes all values or `only` one, and takes those that are text from `texts`.
    #[inline(always)]
    fn encode_with(&self, _texts: &[u8], only: Option<usize>, out: &mut Encoder<'_>) -> Fits {
        match only {
            Some(index) => self.encode_one(index, out),
            None => self.encode(out),
        }
    }
    /// Writes only the value with this index.
    fn encode_one(&self, index: usize, out: &mut Encoder<'_>) -> Fits;
}

/// What tells the value types of one instantiation of a site from those of another. Functions at
/// one address describe the same types, but each crate or unit of code may have a copy of its own.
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

    #[inline]
    fn text_count(&self) -> usize {
        usize::from(First::FORMATS && self.0.has_text()) + self.1.text_count()
    }

    #[inline]
    fn if_any_text<T>(&self, then: impl FnOnce() -> T) -> Option<T> {
        if First::FORMATS && self.0.has_text() { Some(then()) } else { self.1.if_any_text(then) }
    }

    #[inline(always)]
    fn format(&self, index: usize, texts: &mut Texts<'_>) {
        if First::FORMATS && self.0.has_text() {
            texts.add(index, self.1.text_count(), |f| self.0.format(f));
        }
        self.1.format(index + 1, texts);
    }

    #[inline(always)]
    fn encode_with(&self, mut texts: &[u8], only: Option<usize>, out: &mut Encoder<'_>) -> Fits {
        let text = (First::FORMATS && self.0.has_text()).then(|| texts::take(&mut texts));
        if let Some(index @ 1..) = only {
            return self.1.encode_with(texts, Some(index - 1), out);
        }
        match text {
            Some(text) if First::FORMATS => self.0.encode_text(text, out)?,
            _ => First::encode(&self.0, out)?,
        }
        out.next_value();
        if only.is_some() { Ok(()) } else { self.1.encode_with(texts, None, out) }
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
