//! Formatting an event's values before it is written. The program's code runs once and outside the
//! thread's gate, and what is left is a copy that any path can make, and repeat to cut it.

use super::{Encoder, Fits, ValueSpec, Values, long_text::TextWriter};
use crate::base::buffer::{self, Buffer};
use ringtape_format::{
    cut::{MAX_HEAD, MaybeCut},
    record::{MAX_FIELDS, MAX_PAYLOAD},
    schema::Schema,
    spec::Spec,
    wire::Reader,
};
use std::fmt::{self, Formatter};

const _: () = assert!(MAX_PAYLOAD + MAX_FIELDS * MAX_HEAD <= buffer::LEN);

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
        let share = MAX_PAYLOAD / values.text_count().max(1);
        let mut texts = Texts { bytes: buffer.bytes_mut(), len: 0, share, specs, values: &values };
        values.format(0, &mut texts);
        written = texts.bytes;
    }
    then(WithTexts { values, texts: written })
}

/// Writes texts one after another, each as it is stored in a record.
pub struct Texts<'a> {
    bytes: &'a mut [u8; buffer::LEN],
    len: usize,
    /// The bytes that each text is sure to be allowed, however long the texts before it are.
    share: usize,
    specs: &'a [ValueSpec],
    values: &'a dyn Values,
}

impl Texts<'_> {
    /// Adds the text of the value with this index. So many `more` will follow.
    #[inline(always)]
    pub fn add(
        &mut self,
        index: usize,
        more: usize,
        body: impl Fn(&mut Formatter<'_>) -> fmt::Result,
    ) {
        let end =
            (self.len + MAX_HEAD + MAX_PAYLOAD).min(buffer::LEN - more * (MAX_HEAD + self.share));
        let spec = self.specs.get(index).map(|spec| spec.resolve(self.values));
        let mut text = TextWriter::new(&mut self.bytes[self.len..end], true);
        let result = match spec.filter(|spec| *spec != Spec::default()) {
            None => fmt::write(&mut text, format_args!("{}", fmt::from_fn(body))),
            Some(spec) => spec.apply(&mut text, &body),
        };
        self.len += text.finish(result);
    }
}

/// Takes the first of `texts`. If there was no memory for them, each is cut to nothing.
#[inline(always)]
pub fn take<'a>(texts: &mut &'a [u8]) -> MaybeCut<&'a [u8]> {
    let mut reader = Reader(texts);
    let first = MaybeCut::read_run(&mut reader);
    *texts = reader.0;
    first.unwrap_or(MaybeCut { part: &[], cut: true, gap: None })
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
