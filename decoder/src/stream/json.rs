//! Recorded values for `serde`.

use super::text_of;
use crate::source::Run;
use ringtape_format::{
    schema::Variant,
    value::{Value, frames},
};
use serde::{Serialize, Serializer, ser::SerializeSeq};
use std::borrow::Cow;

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
            Value::Backtrace(kept) => run.backtrace(frames(kept.part)).serialize(to),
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
