//! JSON that is valid for every value, and as harmless on a terminal as text is.

use crate::{source::Run, stream::text_of};
use ringtape_format::{
    print::MAX_MESSAGE,
    schema::Variant,
    text,
    value::{Value, frames},
};
use serde::{Serialize, Serializer, ser::SerializeSeq};
use std::{
    borrow::Cow,
    io::{self, Write},
};

/// Writes any value on one line, and a newline.
pub fn line(out: &mut (impl Write + ?Sized), value: &impl Serialize) -> io::Result<()> {
    write(out, value)?;
    out.write_all(b"\n")
}

/// Writes any value.
pub fn write(out: &mut (impl Write + ?Sized), value: &(impl Serialize + ?Sized)) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, Harmless))?)
}

/// Appends a value from a trace. One that a hostile file has blown up becomes `null`.
pub fn append(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    let start = out.len();
    if write(&mut Bounded { limit: start + 8 * MAX_MESSAGE, out }, value).is_err() {
        out.truncate(start);
        out.extend_from_slice(b"null");
    }
}

struct Bounded<'a> {
    out: &'a mut Vec<u8>,
    limit: usize,
}

impl Write for Bounded<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.extend_from_slice(bytes);
        if self.out.len() > self.limit {
            Err(io::ErrorKind::FileTooLarge.into())
        } else {
            Ok(bytes.len())
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Also escapes the control characters that JSON lets through.
struct Harmless;

impl serde_json::ser::Formatter for Harmless {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if text.bytes().all(|byte| byte < 0x7f) {
            return out.write_all(text.as_bytes());
        }
        text.chars().try_for_each(|c| match text::is_control(c) {
            true => write!(out, "\\u{:04x}", u32::from(c)),
            false => write!(out, "{c}"),
        })
    }
}

/// A recorded value as JSON.
///
/// Numbers are numbers, but 128-bit integers, NaN and infinities are strings. A `Duration` is
/// nanoseconds. Structs and enums are as `serde` has them. What is missing is `null`.
#[derive(Clone, Copy)]
pub struct Json<'a>(pub &'a Value<'a>, pub &'a Run);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let &Json(value, run) = self;
        match value {
            Value::Missing | Value::Unit => to.serialize_unit(),
            Value::Bool(value) => to.serialize_bool(*value),
            Value::Unsigned(value) | Value::Bytes(value) => to.serialize_u64(*value),
            Value::Signed(value, _) => to.serialize_i64(*value),
            Value::F32(value) if value.is_finite() => to.serialize_f32(*value),
            Value::F64(value) | Value::Si(value) if value.is_finite() => to.serialize_f64(*value),
            Value::Si(value) => to.collect_str(value),
            Value::Duration(value) => match u64::try_from(value.as_nanos()) {
                Ok(nanos) => to.serialize_u64(nanos),
                Err(_) => to.collect_str(&value.as_nanos()),
            },
            Value::Str(kept) | Value::Text(kept) if kept.is_whole() => to.serialize_str(kept.part),
            Value::Backtrace(kept) => {
                to.collect_seq(frames(kept.part).flat_map(|it| run.describe(it)))
            }
            Value::Sequence(kept) => {
                let mut list = to.serialize_seq(None)?;
                for element in kept.marked() {
                    match element {
                        Cow::Borrowed(value) => list.serialize_element(&Json(value, run)),
                        Cow::Owned(mark) => list.serialize_element(&text_of(&mark)),
                    }?;
                }
                list.end()
            }
            Value::Tuple(all) => to.collect_seq(all.iter().map(|it| Json(it, run))),
            Value::Struct(shape, all) => Parts(shape, all, run).serialize(to),
            Value::Enum(shape, all) => match (&*shape.name, &all[..]) {
                ("None", []) => to.serialize_unit(),
                ("Some", [inner]) => Json(inner, run).serialize(to),
                (name, []) => to.serialize_str(name),
                (name, _) => to.collect_map([(name, Parts(shape, all, run))]),
            },
            other => to.serialize_str(&text_of(other)),
        }
    }
}

/// The fields of a struct or a variant.
struct Parts<'a>(&'a Variant, &'a [Value<'a>], &'a Run);

impl Serialize for Parts<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let &Parts(shape, values, run) = self;
        let all = values.iter().map(|value| Json(value, run));
        match (shape.fields.first(), values) {
            (None, _) => to.serialize_str(&shape.name),
            (Some((name, _)), [only]) if name.is_empty() => Json(only, run).serialize(to),
            (Some((name, _)), _) if name.is_empty() => to.collect_seq(all),
            _ => to.collect_map(shape.fields.iter().map(|(name, _)| name).zip(all)),
        }
    }
}
