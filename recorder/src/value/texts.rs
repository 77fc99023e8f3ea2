//! Formatting an event's values before it is written. The program's code runs once and outside the
//! thread's gate, and what is left is a copy that any path can make, and repeat to cut it.

use super::{Encoder, Fits, ValueSpec, Values, encoder::copy_short};
use crate::base::buffer::{self, Buffer};
use ringtape_format::{
    record::MAX_PAYLOAD,
    schema::Schema,
    spec::Spec,
    text,
    value::{CUT, MaybeCut},
};
use std::fmt::{self, Formatter, Write};

/// The bytes of the length in front of each text.
const LENGTH: usize = 2;

/// Values, and the texts of those that are formatted at the call.
#[derive(Clone, Copy)]
pub struct WithTexts<'a, V> {
    values: V,
    texts: &'a [u8],
}

/// Formats the values that need it, and gives them all to `then`.
#[inline(always)]
pub fn with_texts<V: Values + Copy, T>(
    values: V,
    specs: &[ValueSpec],
    then: impl FnOnce(WithTexts<'_, V>) -> T,
) -> T {
    let mut buffer = Buffer::borrow();
    let mut written = &[][..];
    if let Some(buffer) = &mut buffer {
        let out = Out { bytes: buffer.bytes_mut(), len: 0, end: 0, is_cut: false };
        let share = MAX_PAYLOAD / values.text_count().max(1);
        let mut texts = Texts { out, share, specs, values: &values };
        values.format(0, &mut texts);
        written = texts.out.bytes;
    }
    then(WithTexts { values, texts: written })
}

/// Writes texts one after another, each as it is stored in a record.
pub struct Texts<'a> {
    out: Out<'a>,
    /// What each is sure to be allowed, however long those before it are.
    share: usize,
    specs: &'a [ValueSpec],
    values: &'a dyn Values,
}

impl Texts<'_> {
    /// Adds that of the value with this index. So many `more` will follow.
    #[inline(always)]
    pub fn add(
        &mut self,
        index: usize,
        more: usize,
        body: impl Fn(&mut Formatter<'_>) -> fmt::Result,
    ) {
        let out = &mut self.out;
        let start = out.len + LENGTH;
        let end = (start + MAX_PAYLOAD).min(buffer::LEN - more * (LENGTH + self.share));
        (out.len, out.end, out.is_cut) = (start, end, false);
        let spec = self.specs.get(index).map(|spec| spec.resolve(self.values));
        let result = match spec.filter(|spec| *spec != Spec::default()) {
            None => fmt::write(out, format_args!("{}", fmt::from_fn(body))),
            Some(spec) => spec.apply(out, &body),
        };
        let length = (out.len - start) as u16 | if out.is_cut || result.is_err() { CUT } else { 0 };
        out.bytes[start - LENGTH..start].copy_from_slice(&length.to_le_bytes());
    }
}

struct Out<'a> {
    bytes: &'a mut [u8; buffer::LEN],
    len: usize,
    /// Where the text that is being written must end.
    end: usize,
    is_cut: bool,
}

impl Out<'_> {
    /// The error ends a `Display` that would go on for ever.
    #[cold]
    #[inline(never)]
    fn write_last(&mut self, piece: &str) -> fmt::Result {
        let kept = text::prefix(piece, self.end - self.len);
        copy_short(kept.as_bytes(), &mut self.bytes[self.len..]);
        self.len += kept.len();
        (self.end, self.is_cut) = (self.len, true);
        Err(fmt::Error)
    }
}

impl Write for Out<'_> {
    #[inline]
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        let (start, end) = (self.len, self.len + piece.len());
        match self.bytes.get_mut(start..end) {
            Some(room) if end <= self.end => {
                self.len = end;
                copy_short(piece.as_bytes(), room);
                Ok(())
            }
            _ => self.write_last(piece),
        }
    }
}

/// Takes the first of `texts`. If there was no memory for them, each is cut to nothing.
#[inline(always)]
pub fn take<'a>(texts: &mut &'a [u8]) -> MaybeCut<&'a [u8]> {
    let first = texts.split_first_chunk().and_then(|(&length, rest)| {
        let length = u16::from_le_bytes(length);
        let (part, rest) = rest.split_at_checked((length & !CUT).into())?;
        *texts = rest;
        Some(MaybeCut { part, cut: length & CUT != 0 })
    });
    first.unwrap_or(MaybeCut { part: &[], cut: true })
}

impl<V: Values> Values for WithTexts<'_, V> {
    fn describe(&self, schema: &mut Schema<'_>) {
        self.values.describe(schema);
    }

    #[inline(always)]
    fn encode(&self, out: &mut Encoder<'_>) -> Fits {
        self.values.encode_with(self.texts, None, out)
    }

    fn encode_one(&self, index: usize, out: &mut Encoder<'_>) -> Fits {
        self.values.encode_with(self.texts, Some(index), out)
    }
}
