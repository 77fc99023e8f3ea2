//! The values of labels. Strings and integers are taken as they are; all else is formatted first.

use crate::{base::hash::hash, value::Record};
use ringtape_format::text;
use std::{
    borrow::Cow,
    fmt::{self, Debug, Display, Write},
    hint::select_unpredictable,
    mem::MaybeUninit,
    rc::Rc,
    sync::Arc,
};

/// The most bytes of a value that has to be formatted. A longer one goes to the overflow series.
const MAX_FORMATTED: usize = 256;
/// A text of up to so many bytes is all in its [`Digest`].
const MAX_SHORT: usize = 16;

/// One label's value, in the form by which a series is looked up.
#[derive(Clone, Copy)]
pub enum LabelValue<'a> {
    /// A string.
    Text(&'a str),
    /// An integer.
    Unsigned(u64),
    /// An integer below zero.
    Negative(i64),
    /// A character.
    Char(char),
    /// A value whose text is too long, or whose formatting failed.
    Unfit,
}

/// A label's value in three words: a kind, or a length with some bytes, and then two words. Digests are
/// compared and hashed without a loop or a call.
pub type Digest = [u64; 3];

impl<'a> LabelValue<'a> {
    /// Values differ if their digests do. If the digests are equal, only a [long text](Self::long_text)
    /// may still differ.
    #[inline(always)]
    pub(super) fn digest(self) -> Digest {
        match self {
            Self::Text(text) => digest(text.as_bytes()),
            Self::Unsigned(value) => [u64::MAX, value, 0],
            Self::Negative(value) => [u64::MAX, value as u64, 1],
            Self::Char(value) => [u64::MAX, value.into(), 2],
            Self::Unfit => [u64::MAX, 0, 3],
        }
    }

    #[inline(always)]
    pub(super) fn long_text(self) -> Option<&'a str> {
        match self {
            Self::Text(text) if text.len() > MAX_SHORT => Some(text),
            _ => None,
        }
    }

    /// The value's text, which may be written in `buffer`.
    pub(super) fn text(self, buffer: &'a mut [u8; 20]) -> Option<&'a str> {
        let value: &dyn Display = match &self {
            &Self::Text(text) => return Some(text),
            Self::Unsigned(value) => value,
            Self::Negative(value) => value,
            Self::Char(value) => value,
            Self::Unfit => return None,
        };
        let mut rest = &mut buffer[..];
        std::io::Write::write_fmt(&mut rest, format_args!("{value}")).ok()?;
        let left = rest.len();
        str::from_utf8(&buffer[..buffer.len() - left]).ok()
    }
}

/// No branch depends on the length of a short text, as labels of many lengths come in no order.
#[inline(always)]
#[allow(unsafe_code)]
fn digest(bytes: &[u8]) -> Digest {
    let len = bytes.len();
    if !(1..=MAX_SHORT).contains(&len) {
        return [len as u64, if len == 0 { 0 } else { hash(bytes) }, 0];
    }
    // These three bytes are all of a text that is too short for a piece.
    let ends = u32::from_le_bytes([0, bytes[0], bytes[len / 2], bytes[len - 1]]);
    // Four pieces that overlap cover any longer text.
    let wide = select_unpredictable(len >= 4, bytes, &[0; 4]);
    // SAFETY: `wide` has four bytes from `last` on, and `step` is no greater: it is 0 below a length
    // of 8, 4 below 16, and then 8.
    let piece =
        |at: usize| u64::from(unsafe { wide.as_ptr().add(at).cast::<u32>().read_unaligned() });
    let (step, last) = (len / 8 * 4, wide.len() - 4);
    [
        len as u64 | u64::from(ends) << 32,
        piece(0) | piece(last) << 32,
        piece(step) | piece(last - step) << 32,
    ]
}

/// A label's value, ready for use.
pub trait Label {
    /// What a span's records hold.
    type Recorded<'a>: Record + Copy
    where
        Self: 'a;

    /// What the label's series is looked up by.
    fn value(&self) -> LabelValue<'_>;

    /// The value as a span's records hold it.
    fn recorded(&self) -> Self::Recorded<'_>;
}

macro_rules! copied {
    ($($($type:ty),*: |$value:ident| $convert:expr;)*) => {$($(
        impl Label for $type {
            type Recorded<'a> = Self;

            #[inline(always)]
            fn value(&self) -> LabelValue<'_> {
                let $value = *self;
                $convert
            }

            #[inline(always)]
            fn recorded(&self) -> Self {
                *self
            }
        }
    )*)*};
}

copied! {
    u8, u16, u32, u64, usize: |value| LabelValue::Unsigned(value as u64);
    i8, i16, i32, i64, isize: |value| {
        u64::try_from(value).map_or(LabelValue::Negative(value as i64), LabelValue::Unsigned)
    };
    bool: |value| LabelValue::Text(if value { "true" } else { "false" });
    char: |value| LabelValue::Char(value);
}

macro_rules! texts {
    ($($type:ty),*) => {$(
        impl Label for $type {
            type Recorded<'a> = &'a str where Self: 'a;

            #[inline(always)]
            fn value(&self) -> LabelValue<'_> {
                LabelValue::Text(self)
            }

            #[inline(always)]
            fn recorded(&self) -> &str {
                self
            }
        }
    )*};
}

texts!(str, String, Box<str>, Rc<str>, Arc<str>, Cow<'_, str>);

impl<T: Label + ?Sized> Label for &T {
    type Recorded<'a>
        = T::Recorded<'a>
    where
        Self: 'a;

    #[inline(always)]
    fn value(&self) -> LabelValue<'_> {
        T::value(self)
    }

    #[inline(always)]
    fn recorded(&self) -> T::Recorded<'_> {
        T::recorded(self)
    }
}

/// Room on the stack for the text of a value.
pub struct Formatted {
    /// So many bytes are written, and they are UTF-8.
    len: usize,
    is_whole: bool,
    bytes: [MaybeUninit<u8>; MAX_FORMATTED],
}

impl Formatted {
    /// Room without any text.
    #[inline(always)]
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        Self { len: 0, is_whole: true, bytes: [const { MaybeUninit::uninit() }; MAX_FORMATTED] }
    }

    /// Takes the text of `%value`.
    #[inline(always)]
    pub fn display(&mut self, value: &(impl Display + ?Sized)) -> &Self {
        self.is_whole &= write!(self, "{value}").is_ok();
        self
    }

    /// Takes the text of `?value`.
    #[inline(always)]
    pub fn debug(&mut self, value: &(impl Debug + ?Sized)) -> &Self {
        self.is_whole &= write!(self, "{value:?}").is_ok();
        self
    }
}

impl Write for Formatted {
    #[inline]
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        let kept = text::prefix(piece, MAX_FORMATTED - self.len);
        self.bytes[self.len..][..kept.len()].write_copy_of_slice(kept.as_bytes());
        self.len += kept.len();
        self.is_whole &= kept.len() == piece.len();
        if self.is_whole { Ok(()) } else { Err(fmt::Error) }
    }
}

impl Label for Formatted {
    type Recorded<'a> = &'a str;

    #[inline(always)]
    fn value(&self) -> LabelValue<'_> {
        if self.is_whole { LabelValue::Text(self.recorded()) } else { LabelValue::Unfit }
    }

    #[inline(always)]
    #[allow(unsafe_code)]
    fn recorded(&self) -> &str {
        // SAFETY: `write_str` has put whole characters in these bytes.
        unsafe { str::from_utf8_unchecked(self.bytes[..self.len].assume_init_ref()) }
    }
}

/// Has `(&&&Probe(&value)).label(&mut room)` pick the first that the value's type has of [`Label`],
/// `Display` and `Debug`: a method is sought with the most references first.
pub struct Probe<'a, T: ?Sized>(pub &'a T);

/// See [`Probe`].
pub trait AsItIs<'a, T: ?Sized> {
    /// The value itself.
    fn label(&self, room: &mut Formatted) -> &'a T;
}

impl<'a, T: Label + ?Sized> AsItIs<'a, T> for &&Probe<'a, T> {
    #[inline(always)]
    fn label(&self, _: &mut Formatted) -> &'a T {
        self.0
    }
}

/// See [`Probe`].
pub trait ByDisplay {
    /// The value's text.
    fn label<'r>(&self, room: &'r mut Formatted) -> &'r Formatted;
}

impl<T: Display + ?Sized> ByDisplay for &Probe<'_, T> {
    #[inline(always)]
    fn label<'r>(&self, room: &'r mut Formatted) -> &'r Formatted {
        room.display(self.0)
    }
}

/// See [`Probe`]. It takes any type, so that one without `Debug` gets a plain error.
pub trait ByDebug<T: ?Sized> {
    /// The value's text.
    fn label<'r>(&self, room: &'r mut Formatted) -> &'r Formatted
    where
        T: Debug;
}

impl<T: ?Sized> ByDebug<T> for Probe<'_, T> {
    #[inline(always)]
    fn label<'r>(&self, room: &'r mut Formatted) -> &'r Formatted
    where
        T: Debug,
    {
        room.debug(self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_of_a_short_text_is_in_its_digest() {
        for len in 1..=MAX_SHORT {
            for at in 0..len {
                let mut other = vec![b'a'; len];
                other[at] = b'b';
                assert_ne!(digest(&other), digest(&vec![b'a'; len]), "{at} of {len}");
            }
        }
    }
}
