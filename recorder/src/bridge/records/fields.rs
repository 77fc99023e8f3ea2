//! A foreign record's fields, and their bytes.

use crate::value::{Encoder, Fits, Piecewise, Record, Scratch, Values, encode_to_fit};
use crate::{
    api::event::{emit, write_as_first_form},
    site::Ticket,
};
use ringtape_format::{
    schema::{Leaf, Schema},
    shapes::Hex,
};
use std::fmt::{self, Arguments, Debug};

/// The most bytes of a message that goes into a site.
const MAX_CONSTANT: usize = 1024;

/// The text of a message that has nothing to format, unless it is empty or too long for a site.
#[inline(always)]
pub fn constant(message: &Arguments<'_>) -> Option<&'static str> {
    message.as_str().filter(|text| (1..=MAX_CONSTANT).contains(&text.len()))
}

/// What a value is called, and so where it is printed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key<S> {
    /// The message comes first, with no name.
    Message,
    /// A field is printed as `name=value`.
    Field(S),
}

impl<S> Key<S> {
    #[inline(always)]
    pub fn map<'a, T>(&'a self, convert: impl FnOnce(&'a S) -> T) -> Key<T> {
        match self {
            Key::Message => Key::Message,
            Key::Field(name) => Key::Field(convert(name)),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Value<'a> {
    #[cfg_attr(not(feature = "log"), expect(dead_code))]
    Null,
    Bool(bool),
    U64(u64),
    I64(i64),
    U128(u128),
    I128(i128),
    F64(f64),
    Str(&'a str),
    #[cfg_attr(not(feature = "tracing"), expect(dead_code))]
    Bytes(&'a [u8]),
    /// A value that only the program can format.
    #[cfg_attr(not(feature = "tracing"), expect(dead_code))]
    Text(&'a dyn Debug),
    /// As `Text`, with fewer calls.
    Message(&'a Arguments<'a>),
}

/// Implements the methods of a foreign visitor that only pass a value on to its method `put`.
macro_rules! pass_on {
    ($($method:ident($($field:ident: $field_type:ty)?; $type:ty) $(-> $result:ty)? => $variant:ident,)*) => {$(
        #[inline]
        fn $method(&mut self, $($field: $field_type,)? value: $type) $(-> $result)? {
            self.put($($field,)? Value::$variant(value))
        }
    )*};
}
pub(super) use pass_on;

impl Value<'_> {
    /// Encodes the value as a [`Leaf::Dynamic`].
    #[inline(always)]
    fn encode(self, out: &mut Encoder<'_>) -> Fits {
        #[inline(always)]
        fn tagged(leaf: Leaf, value: &(impl Record + ?Sized), out: &mut Encoder<'_>) -> Fits {
            out.fixed([leaf as u8])?;
            value.encode(out)
        }
        match self {
            Value::Null => tagged(Leaf::Unit, &(), out),
            Value::Bool(value) => tagged(Leaf::Bool, &value, out),
            Value::U64(value) => tagged(Leaf::U64, &value, out),
            Value::I64(value) => tagged(Leaf::I64, &value, out),
            Value::U128(value) => tagged(Leaf::U128, &value, out),
            Value::I128(value) => tagged(Leaf::I128, &value, out),
            Value::F64(value) => tagged(Leaf::F64, &value, out),
            Value::Str(value) => tagged(Leaf::Str, value, out),
            Value::Bytes(value) => tagged(Leaf::Hex, &Hex(value), out),
            Value::Text(value) => tagged(Leaf::Text, &crate::value::debug(value), out),
            Value::Message(value) => {
                out.fixed([Leaf::Text as u8]).and_then(|()| out.message(value))
            }
        }
    }
}

/// Prints the value as the decoder does under `{:?}`.
impl Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Null => ().fmt(f),
            Value::Bool(value) => value.fmt(f),
            Value::U64(value) => value.fmt(f),
            Value::I64(value) => value.fmt(f),
            Value::U128(value) => value.fmt(f),
            Value::I128(value) => value.fmt(f),
            Value::F64(value) => value.fmt(f),
            Value::Str(value) => value.fmt(f),
            Value::Bytes(value) => fmt::Display::fmt(&Hex(value), f),
            Value::Text(value) => value.fmt(f),
            Value::Message(value) => value.fmt(f),
        }
    }
}

/// A visitor that is shown each field of a record.
pub trait Sink {
    /// Whether the sink looks at keys. If not, it may be shown any key.
    #[cfg_attr(not(feature = "tracing"), expect(dead_code))]
    const READS_KEYS: bool = true;

    fn put(&mut self, key: Key<&str>, value: Value<'_>);
}

impl<F: FnMut(Key<&str>, Value<'_>)> Sink for F {
    #[inline(always)]
    fn put(&mut self, key: Key<&str>, value: Value<'_>) {
        self(key, value);
    }
}

/// The fields that a record has values for. Visiting them formats nothing.
pub trait Fields {
    fn visit(&self, sink: &mut impl Sink);

    #[inline(always)]
    fn each(&self, mut body: impl FnMut(Key<&str>, Value<'_>)) {
        self.visit(&mut body);
    }

    fn count(&self) -> usize {
        let mut count = 0;
        self.each(|_, _| count += 1);
        count
    }
}

impl Fields for () {
    fn visit(&self, _: &mut impl Sink) {}
}

/// Encodes `fields` into a buffer, cut to fit. The program's formatting code runs here, outside the
/// thread's gate, and what is left for the ring is a copy on the fast path.
#[inline(always)]
pub fn encode<T>(fields: &impl Fields, then: impl FnOnce(&Encoded<'_>) -> T) -> T {
    let (mut scratch, values) = (Scratch::new(), Dynamic(fields));
    encode_to_fit(&values, || fields.count(), &[], &mut scratch);
    then(&Encoded { values: &values, bytes: scratch.bytes() })
}

struct Dynamic<'a, F>(&'a F);

impl<const IN_RING: bool> Sink for Piecewise<IN_RING> {
    const READS_KEYS: bool = false;

    #[inline(always)]
    fn put(&mut self, _: Key<&str>, value: Value<'_>) {
        self.add(
            #[inline(always)]
            |out| value.encode(out),
        );
    }
}

impl<F: Fields> Values for Dynamic<'_, F> {
    fn describe(&self, schema: &mut Schema<'_>) {
        self.0.each(|_, _| schema.leaf(Leaf::Dynamic));
    }

    #[inline(always)]
    fn encode(&self, out: &mut Encoder<'_>) -> Fits {
        Piecewise::<false>::encode(
            out,
            #[inline(always)]
            |sink| self.0.visit(sink),
        )
    }

    fn encode_one(&self, index: usize, out: &mut Encoder<'_>) -> Fits {
        let (mut indices, mut fits) = (0.., Ok(()));
        self.0.each(|_, value| {
            if indices.next() == Some(index) {
                fits = value.encode(out);
            }
        });
        fits
    }
}

/// Values, with the bytes that they have come to.
pub struct Encoded<'a> {
    values: &'a dyn Values,
    bytes: &'a [u8],
}

impl Encoded<'_> {
    /// Records the values as an event.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn emit(&self, ticket: Ticket<'_>) {
        if write_as_first_form(
            ticket,
            #[inline(always)]
            |out| out.raw(self.bytes),
        )
        .is_none()
        {
            emit(ticket, self);
        }
    }
}

impl Values for Encoded<'_> {
    fn describe(&self, schema: &mut Schema<'_>) {
        self.values.describe(schema);
    }

    #[inline(always)]
    fn encode(&self, out: &mut Encoder<'_>) -> Fits {
        out.raw(self.bytes)
    }

    fn encode_one(&self, index: usize, out: &mut Encoder<'_>) -> Fits {
        self.values.encode_one(index, out)
    }
}
