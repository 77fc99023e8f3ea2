//! Values, read back from their bytes.

pub use crate::cut::{CUT, MaybeCut};

use crate::{
    cut::Head,
    schema::{Leaf, MAX_NESTING, Type, TypeId, Types, Variant, tag_len},
    shapes::{Bitmap, BitmapView},
    wire::{Malformed, Reader, unzigzag},
};
use std::{
    borrow::Cow,
    net::{IpAddr, SocketAddr, SocketAddrV6},
    time::Duration,
};

/// The most values, at all depths, that a reader takes from one event.
pub const MAX_VALUES: usize = 1 << 16;
/// The module id of a frame whose address is in no known module.
pub const NO_MODULE: u16 = u16::MAX;

/// One frame of a backtrace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StackFrame {
    /// The [`Module`](crate::catalog::Module)'s id, or [`NO_MODULE`].
    pub module: u16,
    /// An address inside the call instruction, as the module's own file numbers it.
    pub address: u64,
}

/// The frames in the bytes of a [`Value::Backtrace`], innermost first.
pub fn frames(bytes: &[u8]) -> impl Iterator<Item = StackFrame> {
    let mut reader = Reader(bytes);
    std::iter::from_fn(move || {
        Some(StackFrame { module: reader.u16().ok()?, address: reader.u64().ok()? })
    })
}

/// A recorded value. The variants follow [`Leaf`] and [`Type`].
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Value<'a> {
    /// The value is not there: it was nested too deeply, redacted, or beyond a kept prefix.
    Missing,
    /// In a sequence as [`MaybeCut::marked`] gives it: so many elements are not there.
    Gap(u64),
    Unit,
    Bool(bool),
    Char(char),
    /// Any unsigned integer of up to 64 bits.
    Unsigned(u64),
    /// Any signed integer of up to 64 bits, and how many it has.
    Signed(i64, u8),
    U128(u128),
    I128(i128),
    F32(f32),
    F64(f64),
    Str(MaybeCut<&'a str>),
    Path(MaybeCut<&'a [u8]>),
    Text(MaybeCut<&'a str>),
    Duration(Duration),
    Ip(IpAddr),
    Socket(SocketAddr),
    Pointer(u64),
    Si(f64),
    Bytes(u64),
    Bitmap(MaybeCut<BitmapView<'a>>),
    Hex(MaybeCut<&'a [u8]>),
    /// See [`frames`].
    Backtrace(MaybeCut<&'a [u8]>),
    Sequence(MaybeCut<Vec<Value<'a>>>),
    Tuple(Vec<Value<'a>>),
    /// A struct, with one value a field.
    Struct(&'a Variant, Vec<Value<'a>>),
    /// One variant of an enum, with one value a field.
    Enum(&'a Variant, Vec<Value<'a>>),
}

/// Reads the values of one event in turn.
///
/// A payload may stop anywhere: whatever it does not reach is cut or [`Value::Missing`].
pub struct Values<'a> {
    types: &'a Types,
    reader: Reader<'a>,
    budget: usize,
}

impl<'a> Values<'a> {
    /// Starts at the first value of `payload`.
    #[inline]
    pub fn new(types: &'a Types, payload: &'a [u8]) -> Self {
        Self { types, reader: Reader(payload), budget: MAX_VALUES }
    }

    /// The next value, which has type `id`.
    #[inline]
    pub fn read(&mut self, id: TypeId) -> Result<Value<'a>, Malformed> {
        self.read_nested(id, 0)
    }

    /// The bytes after the values that were read.
    pub fn rest(&self) -> &'a [u8] {
        self.reader.0
    }

    fn read_nested(&mut self, id: TypeId, depth: usize) -> Result<Value<'a>, Malformed> {
        if depth > MAX_NESTING || self.budget == 0 {
            return Err(Malformed("a value is too large or nested too deeply"));
        }
        self.budget -= 1;
        let types = self.types;
        let value = match &types.nodes[id] {
            Type::Leaf(leaf) => self.read_leaf(*leaf),
            Type::Sequence(element) => self.read_sequence(*element, depth),
            Type::Tuple(elements) => {
                self.read_all(elements.iter().copied(), depth).map(Value::Tuple)
            }
            Type::Struct(shape) => {
                self.read_fields(shape, depth).map(|all| Value::Struct(shape, all))
            }
            Type::Enum(variants) => self.read_enum(variants, depth),
        };
        if matches!(value, Err(Malformed::SHORT)) {
            self.reader = Reader(&[]);
            return Ok(Value::Missing);
        }
        value
    }

    #[inline(never)] // Keeps its large frame out of the recursion.
    fn read_leaf(&mut self, leaf: Leaf) -> Result<Value<'a>, Malformed> {
        read_leaf(leaf, &mut self.reader)
    }

    fn read_all(
        &mut self,
        ids: impl Iterator<Item = TypeId>,
        depth: usize,
    ) -> Result<Vec<Value<'a>>, Malformed> {
        let mut values = Vec::new();
        for id in ids {
            values.push(self.read_nested(id, depth + 1)?);
        }
        Ok(values)
    }

    fn read_fields(&mut self, shape: &Variant, depth: usize) -> Result<Vec<Value<'a>>, Malformed> {
        self.read_all(shape.fields.iter().map(|&(_, id)| id), depth)
    }

    fn read_sequence(&mut self, element: TypeId, depth: usize) -> Result<Value<'a>, Malformed> {
        let head = Head::read(&mut self.reader)?;
        let mut kept = head.with(Vec::new());
        for _ in 0..head.part {
            let before = self.reader.0.len();
            let value = self.read_nested(element, depth + 1)?;
            if before == 0 && value.is_cut() {
                kept.cut = true;
                break;
            }
            kept.part.push(value);
        }
        kept.gap = kept.gap.filter(|gap| usize::from(gap.at) <= kept.part.len());
        Ok(Value::Sequence(kept))
    }

    fn read_enum(&mut self, variants: &'a [Variant], depth: usize) -> Result<Value<'a>, Malformed> {
        let (index, cut) = match tag_len(variants.len()) {
            1 => (self.reader.u8()?.into(), u8::MAX.into()),
            _ => (self.reader.u16()?, u16::MAX),
        };
        match variants.get(usize::from(index)) {
            Some(shape) => self.read_fields(shape, depth).map(|all| Value::Enum(shape, all)),
            None if index == cut => Ok(Value::Missing),
            None => Err(Malformed("an enum has no such variant")),
        }
    }
}

impl Value<'_> {
    /// Whether any part of the value is cut short or missing.
    pub fn is_cut(&self) -> bool {
        match self {
            Value::Missing | Value::Gap(_) => true,
            Value::Str(kept) | Value::Text(kept) => !kept.is_whole(),
            Value::Path(kept) | Value::Hex(kept) | Value::Backtrace(kept) => !kept.is_whole(),
            Value::Bitmap(kept) => kept.cut,
            Value::Sequence(kept) => !kept.is_whole() || kept.part.iter().any(Self::is_cut),
            Value::Tuple(all) | Value::Struct(_, all) | Value::Enum(_, all) => {
                all.iter().any(Self::is_cut)
            }
            _ => false,
        }
    }
}

impl<'a> MaybeCut<Vec<Value<'a>>> {
    /// The elements, with one that stands for the gap and one for a missing end.
    pub fn marked(&self) -> impl Iterator<Item = Cow<'_, Value<'a>>> {
        let (start, end) = self.part.split_at(self.gap_at(self.part.len()));
        let [start, end] = [start, end].map(|values| values.iter().map(Cow::Borrowed));
        let gap = self.gap.map(|gap| Cow::Owned(Value::Gap(gap.gone)));
        start.chain(gap).chain(end).chain(self.cut.then_some(Cow::Owned(Value::Missing)))
    }
}

/// Reads one value that has no parts.
#[inline(always)]
pub fn read_leaf<'a>(leaf: Leaf, reader: &mut Reader<'a>) -> Result<Value<'a>, Malformed> {
    Ok(match leaf {
        Leaf::Unit => Value::Unit,
        Leaf::Bool => Value::Bool(reader.u8()? != 0),
        Leaf::Char => {
            Value::Char(char::from_u32(reader.u32()?).ok_or(Malformed("a char is invalid"))?)
        }
        Leaf::U8 => Value::Unsigned(reader.u8()?.into()),
        Leaf::U16 => Value::Unsigned(reader.u16()?.into()),
        Leaf::U32 => Value::Unsigned(reader.u32()?.into()),
        Leaf::U64 => Value::Unsigned(reader.packed()?),
        Leaf::U128 => Value::U128(u128::from_le_bytes(reader.array()?)),
        Leaf::I8 => Value::Signed((reader.u8()? as i8).into(), 8),
        Leaf::I16 => Value::Signed((reader.u16()? as i16).into(), 16),
        Leaf::I32 => Value::Signed((reader.u32()? as i32).into(), 32),
        Leaf::I64 => Value::Signed(unzigzag(reader.packed()?), 64),
        Leaf::I128 => Value::I128(i128::from_le_bytes(reader.array()?)),
        Leaf::F32 => Value::F32(f32::from_bits(reader.u32()?)),
        Leaf::F64 => Value::F64(f64::from_bits(reader.u64()?)),
        Leaf::Str => Value::Str(read_text(reader)?),
        Leaf::Text => Value::Text(read_text(reader)?),
        Leaf::Path => Value::Path(MaybeCut::read_run(reader)?),
        Leaf::Hex => Value::Hex(MaybeCut::read_run(reader)?),
        Leaf::Backtrace => Value::Backtrace(MaybeCut::read_run(reader)?.start()),
        Leaf::Duration => match (reader.packed()?, reader.u32()?) {
            (seconds, nanos @ ..1_000_000_000) => Value::Duration(Duration::new(seconds, nanos)),
            _ => return Err(Malformed("a duration is invalid")),
        },
        Leaf::Ipv4 => Value::Ip(reader.array::<4>()?.into()),
        Leaf::Ipv6 => Value::Ip(reader.array::<16>()?.into()),
        Leaf::SocketV4 => Value::Socket((reader.array::<4>()?, reader.u16()?).into()),
        Leaf::SocketV6 => {
            let (ip, port) = (reader.array::<16>()?.into(), reader.u16()?);
            Value::Socket(SocketAddrV6::new(ip, port, 0, reader.u32()?).into())
        }
        Leaf::Pointer => Value::Pointer(reader.u64()?),
        Leaf::Si => Value::Si(f64::from_bits(reader.u64()?)),
        Leaf::Bytes => Value::Bytes(reader.packed()?),
        Leaf::Bitmap => {
            let (offset, bits) = (reader.number()?, reader.number()?);
            let run = MaybeCut::read_run(reader)?.start();
            Value::Bitmap(run.with(Bitmap(run.part).offset(offset).bits(bits)))
        }
        Leaf::Dynamic => return read_dynamic(reader),
    })
}

#[inline(never)]
fn read_dynamic<'a>(reader: &mut Reader<'a>) -> Result<Value<'a>, Malformed> {
    match Leaf::from_tag(reader.u8()?) {
        Some(Leaf::Dynamic) | None => Err(Malformed("a value has an unknown tag")),
        Some(leaf) => read_leaf(leaf, reader),
    }
}

#[inline]
fn read_text<'a>(reader: &mut Reader<'a>) -> Result<MaybeCut<&'a str>, Malformed> {
    let run = MaybeCut::read_run(reader)?;
    let text = match std::str::from_utf8(run.part) {
        Ok(text) => Some(text),
        Err(_) if run.cut => run.part.utf8_chunks().next().map(|chunk| chunk.valid()),
        Err(_) => None,
    };
    let text = text.filter(|text| text.is_char_boundary(run.gap_at(text.len())));
    text.map(|text| run.with(text)).ok_or(Malformed("a string is not UTF-8"))
}
