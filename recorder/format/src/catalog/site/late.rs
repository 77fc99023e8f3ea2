//! Sites of spans that have gained fields after their start.
//!
//! Such a site is an ordinary one. Its values are those of each site of late fields, the latest
//! first, and then the span's own. So the first value of a name is the one that was set last.

use super::{Field, Site};
use crate::{
    catalog::{SITE, write_entry},
    schema::{ENUM, REFERENCE, SEQUENCE, STRUCT, TUPLE},
    spec::{Spec, Style},
    template::{Placeholder, Template, literally},
    wire::{Malformed, Put, Reader, SliceWriter},
};

/// Deeper types are refused, as the recorder's stack may be small.
const MAX_DEPTH: usize = 40;

/// What the site of a span with late fields is made of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LateParts {
    /// How many of the site's values, from the first on, came late.
    pub count: usize,
    /// The site that the span began with.
    pub base: u16,
    /// The sites of the late fields in the order of their values, and how many each has.
    pub sites: Vec<(u16, u8)>,
    /// The length of the format string without the late fields.
    own_format_len: usize,
}

/// A site's entry in pieces.
struct Pieces<'a> {
    /// The entry from its kind to its format string.
    head: &'a [u8],
    count: u64,
    names: &'a [u8],
    types: &'a [u8],
    /// How many structs and enums the entry's types define.
    named: u64,
    notes: &'a [u8],
    /// The site's [`LateParts`], if it has any.
    parts: Reader<'a>,
}

/// The bytes that `skip` moves `reader` past.
fn taken<'a>(
    reader: &mut Reader<'a>,
    skip: impl FnOnce(&mut Reader<'a>) -> Result<(), Malformed>,
) -> Result<&'a [u8], Malformed> {
    let start = reader.0;
    skip(reader).map(|()| &start[..start.len() - reader.0.len()])
}

impl<'a> Pieces<'a> {
    fn of(entry: &'a [u8]) -> Result<Self, Malformed> {
        let texts =
            |reader: &mut Reader<'a>, count| (0..count).try_for_each(|_| reader.bytes().map(drop));
        // The length, the kind of entry and the id come first.
        let reader = &mut Reader(entry.get(7..).ok_or(Malformed::SHORT)?);
        let head = taken(reader, |r| r.take(2).and_then(|_| r.packed()).and_then(|_| texts(r, 5)))?;
        let count = reader.packed()?;
        let names = taken(reader, |r| texts(r, count))?;
        let mut copier = TypeCopier { out: &mut SliceWriter::new(&mut []), offset: 0, named: 0 };
        let types = taken(reader, |r| (0..count).try_for_each(|_| copier.copy(r, 0)))?;
        let noted = if reader.0.is_empty() { 0 } else { count };
        let notes =
            taken(reader, |r| (0..noted).try_for_each(|_| r.u8().and_then(|_| texts(r, 1))))?;
        Ok(Self { head, count, names, types, named: copier.named, notes, parts: *reader })
    }

    fn write_notes(&self, out: &mut dyn Put) {
        out.put(self.notes);
        for _ in (0..self.count).filter(|_| self.notes.is_empty()) {
            out.put_u8(0);
            out.put_str("");
        }
    }
}

/// Copies types to where `offset` more structs and enums come before them.
struct TypeCopier<'o> {
    out: &'o mut dyn Put,
    offset: u64,
    named: u64,
}

impl TypeCopier<'_> {
    fn copy(&mut self, types: &mut Reader<'_>, depth: usize) -> Result<(), Malformed> {
        let tag = types.u8()?;
        self.out.put_u8(tag);
        self.named += u64::from(matches!(tag, STRUCT | ENUM));
        match tag {
            _ if depth > MAX_DEPTH => Err(Malformed("a type is nested too deeply")),
            SEQUENCE => self.copy(types, depth + 1),
            TUPLE => (0..self.copy_count(types)?).try_for_each(|_| self.copy(types, depth + 1)),
            STRUCT => self.copy_variant(types, depth),
            ENUM => (0..self.copy_count(types)?).try_for_each(|_| self.copy_variant(types, depth)),
            REFERENCE => types.packed().map(|number| self.out.put_packed(number + self.offset)),
            _ => Ok(()),
        }
    }

    fn copy_count(&mut self, types: &mut Reader<'_>) -> Result<u64, Malformed> {
        types.packed().inspect(|&count| self.out.put_packed(count))
    }

    fn copy_variant(&mut self, types: &mut Reader<'_>, depth: usize) -> Result<(), Malformed> {
        self.out.put_bytes(types.bytes()?);
        (0..self.copy_count(types)?).try_for_each(|_| {
            self.out.put_bytes(types.bytes()?);
            self.copy(types, depth + 1)
        })
    }
}

/// Writes the entry of the site `id`, which a span of the site `inner` has once it gains the fields
/// of the site `late`. Both are given by their entries. It does not allocate.
pub fn write_with_late<'b>(
    id: u16,
    inner: &[u8],
    late: &[u8],
    buffer: &'b mut [u8],
) -> Option<&'b [u8]> {
    let (inner_id, late_id) = (inner.get(5..7)?, late.get(5..7)?);
    let (mut inner, late) = (Pieces::of(inner).ok()?, Pieces::of(late).ok()?);
    let (earlier, base) = match inner.parts.0 {
        [] => (0, inner_id),
        _ => (inner.parts.packed().ok()?, inner.parts.take(2).ok()?),
    };
    let earlier_sites = inner.parts.bytes().unwrap_or_default();
    write_entry(buffer, SITE, |out| {
        out.put(&id.to_le_bytes());
        out.put(inner.head);
        out.put_packed(late.count + inner.count);
        [late.names, inner.names, late.types].into_iter().for_each(|piece| out.put(piece));
        let (mut copier, types) =
            (TypeCopier { out, offset: late.named, named: 0 }, &mut Reader(inner.types));
        let is_whole = (0..inner.count).all(|_| copier.copy(types, 0).is_ok());
        late.write_notes(out);
        inner.write_notes(out);
        out.put_packed(late.count + earlier);
        out.put(base);
        out.put_packed(3 + earlier_sites.len() as u64);
        [late_id, &[late.count as u8], earlier_sites].into_iter().for_each(|piece| out.put(piece));
        is_whole
    })
}

impl LateParts {
    /// Reads what follows the notes of a site that has so many `fields`, if anything does.
    pub(super) fn read(reader: &mut Reader<'_>, fields: usize) -> Result<Option<Self>, Malformed> {
        if reader.0.is_empty() {
            return Ok(None);
        }
        let (count, base) = (reader.number()?, reader.u16()?);
        let site = |&[low, high, count]: &[u8; 3]| (u16::from_le_bytes([low, high]), count);
        let sites = Vec::from_iter(reader.bytes()?.as_chunks().0.iter().map(site));
        let listed: usize = sites.iter().map(|it| usize::from(it.1)).sum();
        match count {
            0 => Ok(None),
            _ if count > fields || count != listed => {
                Err(Malformed("a site's late values do not add up"))
            }
            _ => Ok(Some(Self { count, base, sites, own_format_len: 0 })),
        }
    }

    /// Makes the `template` of the span's own values one for all `fields`. A field that was set
    /// again shows its last value in its place, and new ones follow in the order in which they came.
    pub(super) fn extend(
        &mut self,
        template: Template<usize>,
        format: &mut String,
        fields: &[Field],
    ) -> Result<Template<usize>, Malformed> {
        self.own_format_len = format.len();
        let latest = |index: usize| {
            let is_same = |it: &Field| it.name == fields[index].name && !it.name.is_empty();
            fields[..self.count].iter().position(is_same).unwrap_or(index)
        };
        let mut template = template.resolve(|own| Ok::<_, Malformed>(latest(self.count + own)))?;
        let mut end = self.count;
        let oldest_first = self.sites.iter().rev().flat_map(|&(_, count)| {
            end -= usize::from(count);
            end..end + usize::from(count)
        });
        for value in oldest_first.map(latest) {
            if template.pieces.iter().all(|(_, it)| it.value != value) {
                let (gap, name) = (if format.is_empty() { "" } else { " " }, &fields[value].name);
                *format += &format!("{gap}{}={{:?}}", literally(name));
                let spec = Spec { style: Style::Debug, ..Spec::default() };
                let text = std::mem::take(&mut template.tail) + gap + name + "=";
                template
                    .pieces
                    .push((text, Placeholder { value, spec, width: None, precision: None }));
            }
        }
        Ok(template)
    }
}

impl Site {
    /// How many of the site's values, from the first on, came after its span's start. They have names,
    /// and positions count from after them.
    #[inline]
    pub fn late_count(&self) -> usize {
        self.late.as_ref().map_or(0, |parts| parts.count)
    }

    /// The format string in the site's entry, which does not mention the late values.
    pub fn own_format(&self) -> &str {
        self.late.as_ref().map_or(&self.format, |parts| &self.format[..parts.own_format_len])
    }

    /// The fields that the span began with, each with its position.
    pub fn own_fields(&self) -> impl DoubleEndedIterator<Item = (usize, &Field)> {
        self.fields[self.late_count()..].iter().enumerate()
    }
}
