//! The types of a site's values, as a file describes them.
//!
//! A type is written in prefix order: a tag, then what the tag needs. Structs and enums are
//! numbered as they first appear, and [`REFERENCE`] names one again, which allows recursion.

use crate::wire::{Malformed, Put, Reader};
use std::{fmt::Debug, io::Write};

/// Tag of a sequence: then the element's type.
pub const SEQUENCE: u8 = 64;
/// Tag of a tuple: then a count and that many types.
pub const TUPLE: u8 = 65;
/// Tag of a struct: then one variant.
pub const STRUCT: u8 = 66;
/// Tag of an enum: then a count and that many variants.
pub const ENUM: u8 = 67;
/// Tag of a struct or enum that came before: then its number.
pub const REFERENCE: u8 = 68;

/// The names of structs that print as the standard library's types do. No identifier has a colon.
pub mod special {
    /// Fields `start`, `end` or both: `1..5`.
    pub const RANGE: &str = "std::Range";
    /// Field `end`, or `start`, `end` and `exhausted`: `1..=5`.
    pub const RANGE_INCLUSIVE: &str = "std::RangeInclusive";
    /// A sequence of pairs: `{1: 2}`.
    pub const MAP: &str = "std::Map";
    /// A sequence: `{1, 2}`.
    pub const SET: &str = "std::Set";
    /// A path's bytes.
    pub const C_STR: &str = "std::CStr";

    /// Whether `name` is one of these special names.
    pub fn is(name: &str) -> bool {
        name.starts_with("std::")
    }
}

/// How deep types and values may nest before a reader refuses them.
pub const MAX_NESTING: usize = 640;

macro_rules! leaves {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// A type without parts. The discriminant is its tag.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub enum Leaf { $($(#[$doc])* $name,)* }

        impl Leaf {
            /// The leaf with this tag.
            pub fn from_tag(tag: u8) -> Option<Self> {
                [$(Self::$name),*].get(usize::from(tag)).copied()
            }
        }
    };
}

leaves! {
    /// `()`: no bytes.
    Unit,
    /// One byte, 0 or 1.
    Bool,
    /// Four bytes.
    Char,
    /// One byte.
    U8,
    /// Two bytes.
    U16,
    /// Four bytes.
    U32,
    /// Packed.
    U64,
    /// Sixteen bytes.
    U128,
    /// One byte.
    I8,
    /// Two bytes.
    I16,
    /// Four bytes.
    I32,
    /// Zigzagged and packed.
    I64,
    /// Sixteen bytes.
    I128,
    /// Four bytes.
    F32,
    /// Eight bytes.
    F64,
    /// A run of UTF-8.
    Str,
    /// A run of bytes from a path or an OS string.
    Path,
    /// A run of UTF-8 that was formatted at the call: no options apply to it.
    Text,
    /// Packed seconds, then four bytes of nanoseconds.
    Duration,
    /// Four octets.
    Ipv4,
    /// Sixteen octets.
    Ipv6,
    /// Four octets, then a two-byte port.
    SocketV4,
    /// Sixteen octets, a two-byte port, then a four-byte scope.
    SocketV6,
    /// An eight-byte address.
    Pointer,
    /// An `F64` that prints with an SI prefix.
    Si,
    /// A `U64` that prints with a binary prefix.
    Bytes,
    /// A packed offset, a packed number of bits, then a run of bytes.
    Bitmap,
    /// A run of bytes.
    Hex,
    /// A run of frames, ten bytes each: a module's id in two, an address within it in eight.
    Backtrace,
    /// Another leaf's tag, then its value.
    Dynamic,
}

/// One step in a leaf's bytes, for code that moves values without understanding them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// This many bytes, at most eight.
    Fixed(u8),
    /// A length byte and that many bytes.
    Packed,
    /// A [`Head`](crate::cut::Head), and the bytes that it counts.
    Run,
}

impl Leaf {
    /// What the leaf's bytes consist of. For [`Leaf::Dynamic`] that is the tag alone.
    pub const fn parts(self) -> &'static [Part] {
        use {Leaf::*, Part::*};
        match self {
            Unit => &[],
            Bool | U8 | I8 | Dynamic => &[Fixed(1)],
            U16 | I16 => &[Fixed(2)],
            Char | U32 | I32 | F32 | Ipv4 => &[Fixed(4)],
            F64 | Si | Pointer => &[Fixed(8)],
            U64 | I64 | Bytes => &[Packed],
            U128 | I128 | Ipv6 => &[Fixed(8), Fixed(8)],
            Str | Path | Text | Hex | Backtrace => &[Run],
            Duration => &[Packed, Fixed(4)],
            SocketV4 => &[Fixed(4), Fixed(2)],
            SocketV6 => &[Fixed(8), Fixed(8), Fixed(2), Fixed(4)],
            Bitmap => &[Packed, Packed, Run],
        }
    }
}

/// An index into [`Types`].
pub type TypeId = usize;

/// One type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    /// A type without parts.
    Leaf(Leaf),
    /// A [`Head`](crate::cut::Head), and the elements that it counts.
    Sequence(TypeId),
    /// The elements, one after another.
    Tuple(Vec<TypeId>),
    /// The fields, one after another.
    Struct(Variant),
    /// The variant's index in [`tag_len`] bytes, then its fields. All ones: cut short.
    Enum(Vec<Variant>),
}

/// How many bytes hold the index of one of `variants` variants.
pub const fn tag_len(variants: usize) -> usize {
    if variants < 256 { 1 } else { 2 }
}

/// A struct, or one variant of an enum.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Variant {
    /// The variant's name, as `Debug` prints it.
    pub name: String,
    /// Each field's name (empty in a tuple struct) and type.
    pub fields: Vec<(String, TypeId)>,
}

/// All types that one site's values are made of.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Types {
    /// The types. Every [`TypeId`] in them is an index into this list.
    pub nodes: Vec<Type>,
    named: Vec<TypeId>,
}

impl Types {
    /// Reads one more type.
    pub fn read(&mut self, reader: &mut Reader<'_>) -> Result<TypeId, Malformed> {
        self.read_nested(reader, 0)
    }

    /// Whether a type has the variants of `Option`.
    pub fn is_option(&self, id: TypeId) -> bool {
        let Type::Enum(variants) = &self.nodes[id] else { return false };
        variants.iter().map(|it| (&*it.name, it.fields.len())).eq([("None", 0), ("Some", 1)])
    }

    fn read_nested(&mut self, reader: &mut Reader<'_>, depth: usize) -> Result<TypeId, Malformed> {
        if depth > MAX_NESTING / 4 {
            return Err(Malformed("a type is nested too deeply"));
        }
        let tag = reader.u8()?;
        if tag == REFERENCE {
            let known = self.named.get(reader.number::<usize>()?);
            return known.copied().ok_or(Malformed("a type refers to one that does not exist"));
        }
        let id = self.nodes.len();
        self.nodes.push(Type::Leaf(Leaf::Unit));
        if matches!(tag, STRUCT | ENUM) {
            self.named.push(id);
        }
        let depth = depth + 1;
        self.nodes[id] = match tag {
            SEQUENCE => Type::Sequence(self.read_nested(reader, depth)?),
            TUPLE => Type::Tuple(reader.list(|reader| self.read_nested(reader, depth))?),
            STRUCT => Type::Struct(self.read_variant(reader, depth)?),
            ENUM => Type::Enum(reader.list(|reader| self.read_variant(reader, depth))?),
            _ => Type::Leaf(Leaf::from_tag(tag).ok_or(Malformed("a type has an unknown tag"))?),
        };
        Ok(id)
    }

    fn read_variant(
        &mut self,
        reader: &mut Reader<'_>,
        depth: usize,
    ) -> Result<Variant, Malformed> {
        let name = reader.string()?;
        let fields = reader.list(|r| Ok((r.string()?, self.read_nested(r, depth)?)))?;
        Ok(Variant { name, fields })
    }
}

/// The most structs and enums that one site's values can refer back to.
pub const MAX_NAMED: usize = 256;

/// Writes types without allocating. A method that announces parts must be followed by them.
pub struct Schema<'a> {
    out: &'a mut dyn Put,
    named: &'a mut [usize; MAX_NAMED],
    named_count: usize,
    /// Whether any value may have been formatted at the call.
    pub(crate) has_text: bool,
}

/// A function that writes one type.
pub type Describe = fn(&mut Schema<'_>);

impl<'a> Schema<'a> {
    /// Starts the types of one site. `named` is room to work in, too much for a small stack.
    pub fn new(out: &'a mut dyn Put, named: &'a mut [usize; MAX_NAMED]) -> Self {
        Self { out, named, named_count: 0, has_text: false }
    }

    /// Whether all types had room. If not, what was written is useless.
    pub fn is_whole(&self) -> bool {
        self.named_count <= MAX_NAMED
    }

    /// A type without parts.
    pub fn leaf(&mut self, leaf: Leaf) {
        self.has_text |= matches!(leaf, Leaf::Text | Leaf::Dynamic);
        self.out.put_u8(leaf as u8);
    }

    /// A sequence of `element`.
    pub fn sequence(&mut self, element: Describe) {
        self.out.put_u8(SEQUENCE);
        element(self);
    }

    /// A tuple.
    pub fn tuple(&mut self, elements: &[Describe]) {
        self.out.put_u8(TUPLE);
        self.out.put_packed(elements.len() as u64);
        elements.iter().for_each(|element| element(self));
    }

    /// The struct that `this` describes.
    pub fn structure(&mut self, this: Describe, name: &str, fields: &[(&str, Describe)]) {
        if self.begin_named(this, STRUCT) {
            self.variant(name, fields);
        }
    }

    /// The enum that `this` describes.
    pub fn enumeration(&mut self, this: Describe, variants: &[(&str, &[(&str, Describe)])]) {
        if self.begin_named(this, ENUM) {
            self.out.put_packed(variants.len() as u64);
            variants.iter().for_each(|(name, fields)| self.variant(name, fields));
        }
    }

    /// As [`enumeration`](Self::enumeration), for an enum without fields, whose variants `Debug` names.
    pub fn plain_enumeration(&mut self, this: Describe, variants: &[impl Debug]) {
        if self.begin_named(this, ENUM) {
            self.out.put_packed(variants.len() as u64);
            for variant in variants {
                let mut name = std::io::Cursor::new([0; 64]);
                let _ = write!(name, "{variant:?}");
                let name = &name.get_ref()[..name.position() as usize];
                self.variant(str::from_utf8(name).unwrap_or_default(), &[]);
            }
        }
    }

    /// Functions at one address write the same bytes, so the address identifies the type well
    /// enough: a type that has several is only described more than once.
    fn begin_named(&mut self, this: Describe, tag: u8) -> bool {
        let known = &self.named[..self.named_count.min(MAX_NAMED)];
        if let Some(number) = known.iter().position(|&key| key == this as usize) {
            self.out.put_u8(REFERENCE);
            self.out.put_packed(number as u64);
            return false;
        }
        if let Some(slot) = self.named.get_mut(self.named_count) {
            *slot = this as usize;
        }
        self.named_count += 1;
        self.out.put_u8(tag);
        self.is_whole()
    }

    fn variant(&mut self, name: &str, fields: &[(&str, Describe)]) {
        self.out.put_str(name);
        self.out.put_packed(fields.len() as u64);
        for (name, field) in fields {
            self.out.put_str(name);
            field(self);
        }
    }
}
