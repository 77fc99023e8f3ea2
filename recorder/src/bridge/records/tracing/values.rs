//! The values of an event or a span.

use super::message::Watched;
use crate::{
    bridge::records::fields::{Fields, Key, Sink, Value, pass_on},
    value::placeholder::write_with_sources,
};
use std::{cell::Cell, error::Error, fmt};
use tracing_core::{
    Event, Field,
    field::Visit,
    span::{Attributes, Record},
};

/// A tag, and the head of a run.
const EMPTY_TEXT_LEN: usize = 3;
/// The shape of values that are out of order, or more than a shape has bits for.
const IRREGULAR: u64 = u64::MAX;

/// The three things of `tracing` that have values.
pub trait ValueSet {
    /// Whether they are those of `Span::record`, among which `message` is a field as any other.
    const IS_LATE: bool;

    fn show(&self, visitor: &mut dyn Visit);
}

macro_rules! value_sets {
    ($($type:ident: $is_late:literal),*) => {$(
        impl ValueSet for $type<'_> {
            const IS_LATE: bool = $is_late;

            #[inline(always)]
            fn show(&self, visitor: &mut dyn Visit) {
                self.record(visitor);
            }
        }
    )*};
}

value_sets!(Event: false, Attributes: false, Record: true);

pub struct Visited<'a, V> {
    values: &'a V,
    shape: Cell<u64>,
    message: Cell<Option<&'static str>>,
    /// Whether the last visit has found that constant, and so has encoded an empty text for it.
    has_found_message: Cell<bool>,
}

impl<'a, V> Visited<'a, V> {
    #[inline(always)]
    pub fn new(values: &'a V) -> Self {
        let (shape, message, has_found_message) =
            (Cell::new(IRREGULAR), Cell::new(None), Cell::new(false));
        Self { values, shape, message, has_found_message }
    }

    /// The constant message that encoding has found. Later visits leave it out.
    #[inline(always)]
    pub fn message(&self) -> Option<&'static str> {
        self.message.get()
    }

    /// A bit for each field that the last visit found, if that tells its keys exactly.
    #[inline(always)]
    pub fn shape(&self) -> Option<u64> {
        Some(self.shape.get()).filter(|&shape| shape != IRREGULAR)
    }
}

impl<V: ValueSet> Fields for Visited<'_, V> {
    #[inline(always)]
    fn visit(&self, sink: &mut impl Sink) {
        let was_known = self.message().is_some();
        let mut visitor = Visitor { sink, shape: 0, message: &self.message, is_late: V::IS_LATE };
        self.values.show(&mut visitor);
        self.shape.set(visitor.shape);
        self.has_found_message.set(!was_known && self.message().is_some());
    }

    #[inline(always)]
    fn lead(&self) -> usize {
        if self.has_found_message.get() { EMPTY_TEXT_LEN } else { 0 }
    }
}

struct Visitor<'a, S> {
    sink: &'a mut S,
    shape: u64,
    message: &'a Cell<Option<&'static str>>,
    is_late: bool,
}

impl<S: Sink> Visitor<'_, S> {
    #[inline(always)]
    fn put(&mut self, field: &Field, value: Value<'_>) {
        let bit = if field.index() < 63 { 1 << field.index() } else { 0 };
        self.shape = if bit > self.shape { self.shape | bit } else { IRREGULAR };
        let name = field.name();
        self.sink.put(
            if name == "message" && !self.is_late { Key::Message } else { Key::Field(name) },
            value,
        );
    }
}

impl<S: Sink> Visit for Visitor<'_, S> {
    fn record_error(&mut self, field: &Field, error: &(dyn Error + 'static)) {
        let with_sources = fmt::from_fn(|f| write_with_sources(error, f));
        self.put(field, Value::Text(&with_sources));
    }

    #[inline]
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        if field.index() == 0 && self.message.get().is_some() {
            self.shape |= 1;
        } else if S::ENCODES
            && !self.is_late
            && let Some(message) = Watched::new(field, value, self.message)
        {
            self.put(field, Value::Text(&message));
        } else {
            self.put(field, Value::Text(value));
        }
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
