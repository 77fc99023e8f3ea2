//! [`Record`] for `io::Error` and `io::ErrorKind`.
//!
//! The system's wording is copied into each record, as the reader's system may have another. Only
//! an error that the program has put inside one is formatted at the call.

use super::{Encoder, Fits, Record};
use crate::__carry as carry;
use ringtape_format::{
    schema::{Describe, Leaf, Schema},
    value::MaybeCut,
};
use std::{
    fmt::{self, Debug, Display, Formatter, Write},
    io::{Error, ErrorKind},
    sync::OnceLock,
};

/// The system's codes are below this. Any other is formatted at the call.
const CODES: i32 = 160;

/// What `{}` prints for each code.
static MESSAGES: OnceLock<Vec<String>> = OnceLock::new();

/// Asks the system for its messages, which allocates, so that no event has to.
pub fn load_os_messages() {
    MESSAGES
        .get_or_init(|| (0..CODES).map(|it| Error::from_raw_os_error(it).to_string()).collect());
}

#[inline]
fn os_message(code: i32) -> Option<&'static str> {
    Some(MESSAGES.get()?.get(usize::try_from(code).ok()?)?)
}

/// `Permission denied` of `Permission denied (os error 13)`.
#[inline]
fn without_code(message: &str) -> &str {
    let end = message.bytes().rposition(|byte| byte == b'(').and_then(|at| at.checked_sub(1));
    end.and_then(|end| message.get(..end)).unwrap_or(message)
}

/// Whether it is a bare kind, and not one of std's constant messages. Only `Debug` tells.
fn is_bare_kind(error: &Error) -> bool {
    struct FirstWord(bool);

    impl Write for FirstWord {
        fn write_str(&mut self, word: &str) -> fmt::Result {
            self.0 = word == "Kind";
            Err(fmt::Error)
        }
    }

    let mut first = FirstWord(false);
    let _ = write!(first, "{error:?}");
    first.0
}

impl Record for ErrorKind {
    type Carried<'a> = Self;

    #[inline(always)]
    fn carry(&self) -> Self {
        *self
    }

    type Styled<'a, Text: Record + Copy> = Message<Self>;

    #[inline(always)]
    fn styled<Text: Record + Copy>(&self, _: Text) -> Self::Styled<'_, Text> {
        Message { of: *self, is_copied: true }
    }

    /// Some kinds cannot be named in stable Rust, but each of those is that of some code.
    fn describe(schema: &mut Schema<'_>) {
        use ErrorKind::*;
        let without_codes = [InvalidData, WriteZero, Unsupported, UnexpectedEof, Other];
        let of_code = |code| Error::from_raw_os_error(code).kind();
        let (mut kinds, mut count) = ([of_code(0); u8::MAX as usize], 0);
        for kind in (0..CODES).map(of_code).chain(without_codes) {
            if let Some(slot) = kinds.get_mut(kind as usize) {
                (*slot, count) = (kind, count.max(kind as usize + 1));
            }
        }
        schema.plain_enumeration(Self::describe, &kinds[..count]);
    }

    #[inline(always)]
    fn encode(&self, out: &mut Encoder<'_>) -> Fits {
        out.fixed([*self as u8])
    }
}

impl Record for Error {
    type Carried<'a> = Parts<'a>;

    #[inline(always)]
    fn carry(&self) -> Parts<'_> {
        Parts(self)
    }

    type Styled<'a, Text: Record + Copy> = Message<&'a Self>;

    #[inline(always)]
    fn styled<Text: Record + Copy>(&self, _: Text) -> Self::Styled<'_, Text> {
        let is_known = |code| os_message(code).is_some();
        let is_copied = self.raw_os_error().map_or_else(|| self.get_ref().is_none(), is_known);
        Message { of: self, is_copied }
    }

    fn describe(schema: &mut Schema<'_>) {
        let (code, kind): ((_, Describe), (_, Describe)) =
            (("code", i32::describe), ("kind", ErrorKind::describe));
        let message: (_, Describe) = ("message", str::describe);
        let variants: [(_, &[_]); _] = [
            ("Os", &[code, kind, message]),
            ("Kind", &[("", kind.1)]),
            ("Error", &[kind, message]),
            ("Custom", &[kind, ("error", super::describe_text)]),
        ];
        schema.enumeration(Self::describe, &variants);
    }

    fn encode(&self, out: &mut Encoder<'_>) -> Fits {
        let kind = self.kind();
        if let Some(code) = self.raw_os_error() {
            (0u8, code, kind).encode(out)?;
            match os_message(code) {
                Some(message) => out.str(without_code(message)),
                None => out.outside_ring(|out| out.str(without_code(&self.to_string()))),
            }
        } else if let Some(inner) = self.get_ref() {
            (3u8, kind).encode(out)?;
            out.formatted(&|f| Debug::fmt(inner, f))
        } else if is_bare_kind(self) {
            (1u8, kind).encode(out)
        } else {
            (2u8, kind).encode(out)?;
            out.constant(self)
        }
    }
}

/// An error as a call site passes it for `{:?}`.
#[derive(Clone, Copy)]
pub struct Parts<'a>(&'a Error);

impl Record for Parts<'_> {
    const FORMATS: bool = true;

    carry!(by_value);

    #[inline]
    fn has_text(&self) -> bool {
        self.0.get_ref().is_some()
    }

    fn format(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.get_ref().map_or(Ok(()), |inner| Debug::fmt(inner, f))
    }

    #[inline]
    fn encode_text(&self, text: MaybeCut<&[u8]>, out: &mut Encoder<'_>) -> Fits {
        (3u8, self.0.kind()).encode(out)?;
        out.text(text)
    }

    fn describe(schema: &mut Schema<'_>) {
        Error::describe(schema);
    }

    #[inline]
    fn encode(&self, out: &mut Encoder<'_>) -> Fits {
        self.0.encode(out)
    }
}

/// What [`Message`] can hold.
pub trait HasMessage: Display + Copy {
    /// Writes it as a string.
    fn copy(self, out: &mut Encoder<'_>) -> Fits;
}

impl HasMessage for ErrorKind {
    #[inline]
    fn copy(self, out: &mut Encoder<'_>) -> Fits {
        out.constant(&self)
    }
}

impl HasMessage for &Error {
    #[inline]
    fn copy(self, out: &mut Encoder<'_>) -> Fits {
        match self.raw_os_error().and_then(os_message) {
            Some(message) => out.str(message),
            None => out.constant(self),
        }
    }
}

/// An error or a kind as a call site passes it for `{}`.
#[derive(Clone, Copy)]
pub struct Message<T> {
    of: T,
    /// Whether it prints without allocating, and without the program's code.
    is_copied: bool,
}

impl<T: HasMessage> Record for Message<T> {
    const FORMATS: bool = true;

    carry!(by_value);

    /// A reader would pad any string, and std pads only some of these.
    #[inline(always)]
    fn padded(self) -> Self {
        Self { is_copied: false, ..self }
    }

    #[inline]
    fn has_text(&self) -> bool {
        !self.is_copied
    }

    #[inline]
    fn format(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.of.fmt(f)
    }

    #[inline]
    fn encode_text(&self, text: MaybeCut<&[u8]>, out: &mut Encoder<'_>) -> Fits {
        out.fixed([Leaf::Text as u8])?;
        out.text(text)
    }

    fn describe(schema: &mut Schema<'_>) {
        schema.leaf(Leaf::Dynamic);
    }

    #[inline]
    fn encode(&self, out: &mut Encoder<'_>) -> Fits {
        if self.has_text() {
            out.fixed([Leaf::Text as u8])?;
            return out.formatted(&|f| self.format(f));
        }
        out.fixed([Leaf::Str as u8])?;
        self.of.copy(out)
    }
}
