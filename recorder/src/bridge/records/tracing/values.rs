//! The values of an event or a span, and the ids that link it to the span around it.

use super::message::constant_message;
use crate::{
    bridge::records::fields::{Fields, Key, Sink, Value, pass_on},
    value::placeholder::write_with_sources,
};
use std::{cell::Cell, error::Error, fmt, num::NonZeroU64};
use tracing_core::{
    Event, Field,
    field::Visit,
    span::{Attributes, Record},
};

const LINKS: [&str; 2] = ["span.id", "span.parent"];
/// The shape of values that are out of order, or more than a shape has bits for.
const IRREGULAR: u64 = u64::MAX;

/// The three things of `tracing` that have values.
pub trait ValueSet {
    fn show(&self, visitor: &mut dyn Visit);
}

macro_rules! value_sets {
    ($($type:ident)*) => {$(
        impl ValueSet for $type<'_> {
            #[inline(always)]
            fn show(&self, visitor: &mut dyn Visit) {
                self.record(visitor);
            }
        }
    )*};
}

value_sets!(Event Attributes Record);

pub struct Linked<'a, V> {
    values: &'a V,
    links: [Option<NonZeroU64>; LINKS.len()],
    shape: Cell<u64>,
    message: Cell<Option<&'static str>>,
}

impl<'a, V> Linked<'a, V> {
    #[inline(always)]
    pub fn new(values: &'a V, span: Option<NonZeroU64>, parent: Option<NonZeroU64>) -> Self {
        let (shape, message) = (Cell::new(IRREGULAR), Cell::new(None));
        Self { values, links: [span, parent], shape, message }
    }

    /// The constant message that the last visit found.
    #[inline(always)]
    pub fn message(&self) -> Option<&'static str> {
        self.message.get()
    }

    /// A bit for each link and field that the last visit found, if that tells its keys exactly.
    #[inline(always)]
    pub fn shape(&self) -> Option<u64> {
        Some(self.shape.get()).filter(|&shape| shape != IRREGULAR)
    }
}

impl<V: ValueSet> Fields for Linked<'_, V> {
    #[inline(always)]
    fn visit(&self, sink: &mut impl Sink) {
        let mut visitor = Visitor { sink, shape: 0, message: None };
        self.values.show(&mut visitor);
        for (index, (name, link)) in LINKS.into_iter().zip(self.links).enumerate() {
            if let Some(number) = link {
                visitor.sink.put(Key::Unprinted(name), Value::U64(number.get()));
                visitor.shape |= 1 << index;
            }
        }
        self.shape.set(visitor.shape);
        self.message.set(visitor.message);
    }
}

struct Visitor<'a, S> {
    sink: &'a mut S,
    shape: u64,
    message: Option<&'static str>,
}

impl<S: Sink> Visitor<'_, S> {
    #[inline(always)]
    fn put(&mut self, field: &Field, value: Value<'_>) {
        let place = field.index().saturating_add(LINKS.len());
        let bit = if place < 63 { 1 << place } else { 0 };
        self.shape = if bit > self.shape { self.shape | bit } else { IRREGULAR };
        let name = field.name();
        self.sink.put(if name == "message" { Key::Message } else { Key::Field(name) }, value);
    }
}

impl<S: Sink> Visit for Visitor<'_, S> {
    fn record_error(&mut self, field: &Field, error: &(dyn Error + 'static)) {
        let with_sources = fmt::from_fn(|f| write_with_sources(error, f));
        self.put(field, Value::Text(&with_sources));
    }

    #[inline]
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let constant = constant_message(field, value);
        self.message = self.message.or(constant);
        self.put(field, constant.map_or(Value::Text(value), Value::Str));
    }

    pass_on! {
        record_bool(field: &Field; bool) => Bool,
        record_u64(field: &Field; u64) => U64,
        record_i64(field: &Field; i64) => I64,
        record_u128(field: &Field; u128) => U128,
        record_i128(field: &Field; i128) => I128,
        record_f64(field: &Field; f64) => F64,
        record_str(field: &Field; &str) => Str,
        record_bytes(field: &Field; &[u8]) => Bytes,
    }
}
