//! The values of an event or a span.

use super::message::MessageVtable;
use crate::{
    base::gate::rarely,
    bridge::records::fields::{Fields, Key, Sink, Value, constant, pass_on},
    value::placeholder::write_with_sources,
};
use std::{cell::Cell, error::Error, fmt};
use tracing_core::{
    Event, Field,
    field::Visit,
    span::{Attributes, Record},
};

/// The shape of values that are out of order, or more than a shape has bits for.
const IRREGULAR: u64 = u64::MAX;

/// The three things of `tracing` that have values.
pub trait ValueSet {
    /// Whether the values are those of `Span::record`, among which `message` is a field as any other.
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

/// Values, and what the last visit has found out about them.
pub struct Visited<'a, V> {
    values: &'a V,
    message_vtable: MessageVtable,
    shape: Cell<u64>,
    message: Cell<Option<&'static str>>,
}

impl<'a, V: ValueSet> Visited<'a, V> {
    #[inline(always)]
    pub fn new(values: &'a V, message_vtable: MessageVtable) -> Self {
        let message_vtable = if V::IS_LATE { MessageVtable::NONE } else { message_vtable };
        Self { values, message_vtable, shape: Cell::new(IRREGULAR), message: Cell::new(None) }
    }

    /// The record's message, if that is a constant. Visits leave such a message out.
    #[inline(always)]
    pub fn message(&self) -> Option<&'static str> {
        self.message.get()
    }

    /// A bit for each field that the last visit found, if those bits tell the record's keys exactly.
    #[inline(always)]
    pub fn shape(&self) -> Option<u64> {
        Some(self.shape.get()).filter(|&shape| shape != IRREGULAR)
    }
}

impl<V: ValueSet> Fields for Visited<'_, V> {
    #[inline(always)]
    fn visit(&self, sink: &mut impl Sink) {
        let (message_vtable, is_late) = (self.message_vtable, V::IS_LATE);
        let mut visitor = Visitor { sink, shape: 0, message: None, message_vtable, is_late };
        self.values.show(&mut visitor);
        self.shape.set(visitor.shape);
        self.message.set(visitor.message);
    }
}

struct Visitor<'a, S> {
    sink: &'a mut S,
    shape: u64,
    message: Option<&'static str>,
    message_vtable: MessageVtable,
    is_late: bool,
}

impl<S: Sink> Visitor<'_, S> {
    #[inline(always)]
    fn add_to_shape(&mut self, field: &Field) {
        if field.index() < 63 && 1 << field.index() > self.shape {
            self.shape |= 1 << field.index();
        } else {
            rarely();
            self.shape = IRREGULAR;
        }
    }

    #[inline(always)]
    fn put(&mut self, field: &Field, value: Value<'_>) {
        self.add_to_shape(field);
        let is_message = S::READS_KEYS && field.name() == "message" && !self.is_late;
        let name = if S::READS_KEYS { field.name() } else { "" };
        self.sink.put(if is_message { Key::Message } else { Key::Field(name) }, value);
    }

    /// A function of its own, so that a constant message needs none of the registers that this takes.
    #[inline(never)]
    fn put_text(&mut self, field: &Field, value: &dyn fmt::Debug) {
        match self.message_vtable.message(field, value) {
            Some(message) => self.put(field, Value::Message(message)),
            None => self.put(field, Value::Text(value)),
        }
    }
}

impl<S: Sink> Visit for Visitor<'_, S> {
    fn record_error(&mut self, field: &Field, error: &(dyn Error + 'static)) {
        let with_sources = fmt::from_fn(|f| write_with_sources(error, f));
        self.put(field, Value::Text(&with_sources));
    }

    #[inline]
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        match self.message_vtable.message(field, value).and_then(constant) {
            Some(message) if self.shape == 0 => (self.message, self.shape) = (Some(message), 1),
            _ => self.put_text(field, value),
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
