//! One field of a site in a frame: finding its columns, and reading them as numbers or as codes.

use super::{
    PADDING, WRONG_LENGTH,
    frame::{Buffers, END_COLUMNS, FrameColumns},
    kinds::{self, NumberKind},
    numbers::{Numbers, find_rows},
    outline::{Column, Group, Outline, Shape},
};
use crate::{
    catalog::Site,
    link::EndDetails,
    record::Role,
    schema::{Leaf, Part, Type, TypeId, Types},
    wire::{Malformed, zigzag},
};
use std::io;

/// The most types that are visited for one field. Types of no size could multiply without end.
const MAX_VISITS: usize = 1024;

/// Where a frame has one field of one group.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// What the field is, if it can be read as [numbers](FrameColumns::numbers).
    pub number: Option<(Leaf, NumberKind)>,
    group: usize,
    /// The field's first column, and the column after its last.
    columns: (usize, usize),
}

/// A field as a code for each row, and the bytes that each code stands for.
#[derive(Clone, Debug, Default)]
pub struct Coded {
    /// One code a row, each below [`len`](Self::len).
    pub codes: Vec<u32>,
    /// Where in `bytes` each entry ends.
    ends: Vec<u32>,
    bytes: Vec<u8>,
}

impl Coded {
    /// How many entries there are. Two may be equal.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there is no entry.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The value with this code, as a payload has it.
    #[inline]
    pub fn entry(&self, code: u32) -> &[u8] {
        let start = code.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        &self.bytes[start as usize..self.ends[code as usize] as usize]
    }
}

/// What follows the columns of `leaf`, if `columns` start with them.
fn after_leaf(leaf: Leaf, columns: &[Column]) -> Option<&[Column]> {
    leaf.parts().iter().try_fold(columns, |columns, part| {
        let (Column { numbers, shape }, rest) = columns.split_first()?;
        match (*part, shape) {
            (Part::Fixed(_), Shape::Choice(_)) if leaf == Leaf::Dynamic => Some(rest),
            (Part::Fixed(len), Shape::Fixed(stored)) if usize::from(len) == *stored => Some(rest),
            (Part::Packed, Shape::Packed | Shape::Choice(_)) => Some(rest),
            (Part::Packed, Shape::Fixed(1)) if numbers.is_constant(8) => {
                after_leaf(Leaf::F64, rest)
            }
            (Part::Run, Shape::Runs { head_len: 2, .. }) => Some(rest),
            _ => None,
        }
    })
}

/// What follows the columns of a type, if `columns` start with them.
fn after_type<'a>(types: &Types, id: TypeId, mut columns: &'a [Column]) -> Option<&'a [Column]> {
    let mut waiting = vec![id];
    for _ in 0..MAX_VISITS {
        let Some(id) = waiting.pop() else { return Some(columns) };
        match (&types.nodes[id], columns.first().map(|column| &column.shape)) {
            (Type::Leaf(leaf), _) => columns = after_leaf(*leaf, columns)?,
            (Type::Tuple(ids), _) => waiting.extend(ids.iter().rev()),
            (Type::Struct(shape), _) => waiting.extend(shape.fields.iter().rev().map(|it| it.1)),
            (Type::Sequence(_), Some(Shape::Repeat(..)))
            | (Type::Enum(_), Some(Shape::Choice(_))) => {
                columns = &columns[1..];
            }
            _ => return None,
        }
    }
    None
}

/// The leaf that all rows have in its `columns`, and its numbers, if it is one number.
fn number_in(leaf: Leaf, columns: &[Column]) -> Option<(Leaf, &Numbers)> {
    let last = columns.last()?;
    match (leaf, &last.shape) {
        (Leaf::Dynamic, Shape::Choice(arms)) => {
            let [arm] = &arms[..] else { return None };
            let leaf = Leaf::from_tag(arm.tag).filter(|&leaf| leaf != Leaf::Dynamic)?;
            after_leaf(leaf, &arm.columns).filter(|rest| rest.is_empty())?;
            number_in(leaf, &arm.columns)
        }
        (_, Shape::Fixed(_) | Shape::Packed) => NumberKind::of(leaf).map(|_| (leaf, &last.numbers)),
        _ => None,
    }
}

impl Field {
    fn columns(self, outline: &Outline) -> &[Column] {
        &outline.groups[self.group].columns[self.columns.0..self.columns.1]
    }

    fn numbers(self, outline: &Outline) -> io::Result<(Leaf, NumberKind, &Numbers)> {
        let found = self.number.and_then(|(leaf, kind)| {
            let columns = self.columns(outline);
            let is_dynamic = matches!(columns[0].shape, Shape::Choice(_));
            Some((leaf, kind, number_in(if is_dynamic { Leaf::Dynamic } else { leaf }, columns)?.1))
        });
        found.ok_or_else(|| io::Error::other("a field that is no number was read as one"))
    }
}

impl FrameColumns<'_> {
    /// The field with this index in `site`, which is the site of a group of events or beginnings.
    /// `None` if the group's rows do not all fit the site's types.
    pub fn field(&self, group: Group, site: &Site, index: usize) -> Option<Field> {
        if !matches!(group.role, Role::Event | Role::Begin | Role::AsyncBegin) {
            return None;
        }
        let all = &self.outline.groups[group.index].columns[..];
        let (mut rest, mut columns) = (all, None);
        for (at, field) in site.fields.iter().enumerate() {
            let start = all.len() - rest.len();
            rest = after_type(&site.types, field.type_id, rest)?;
            columns = columns.or((at == index).then_some((start, all.len() - rest.len())));
        }
        let columns = columns.filter(|_| rest.is_empty())?;
        let number = match site.types.nodes[site.fields[index].type_id] {
            Type::Leaf(leaf) => number_in(leaf, &all[columns.0..columns.1]),
            _ => None,
        };
        let number = number.and_then(|(leaf, _)| Some((leaf, NumberKind::of(leaf)?)));
        Some(Field { number, group: group.index, columns })
    }

    /// The least and the greatest number of a field, if the frame states them.
    pub fn range(&self, field: Field) -> Option<(u64, u64)> {
        field.number.and_then(|_| field.numbers(&self.outline).ok()?.2.range)
    }

    /// Replaces `out` with the number of each row. The field must be a [number](Field::number).
    pub fn numbers(&mut self, field: Field, out: &mut Vec<u64>) -> io::Result<()> {
        let (leaf, _, numbers) = field.numbers(&self.outline)?;
        numbers.read_all(&mut self.data, out)?;
        kinds::to_numbers(leaf, out);
        Ok(())
    }

    /// Replaces `rows` with the rows whose number is at least `least` and at most `greatest`.
    pub fn rows_between(
        &mut self,
        field: Field,
        least: u64,
        greatest: u64,
        rows: &mut Vec<u32>,
    ) -> io::Result<()> {
        let (leaf, kind, numbers) = field.numbers(&self.outline)?;
        let (low, high, count) = (kind.key(least), kind.key(greatest), numbers.len());
        let (min, max) = numbers.range.map_or((0, u64::MAX), |it| (kind.key(it.0), kind.key(it.1)));
        rows.clear();
        if low.max(min) > high.min(max) {
            return Ok(());
        } else if low <= min && max <= high {
            rows.extend(0..count as u32);
            return Ok(());
        }
        // Only these leaves use all bits of what is stored, so that a number has one stored form.
        let stored = match leaf {
            Leaf::U64 | Leaf::Bytes | Leaf::Pointer | Leaf::F64 | Leaf::Si => Some(least),
            Leaf::I64 => Some(zigzag(least as i64)),
            _ => None,
        };
        if let Some(stored) = stored.filter(|_| least == greatest)
            && numbers.find(&mut self.data, stored, rows)?
        {
            return Ok(());
        }
        let Buffers { values, narrow, .. } = &mut *self.buffers;
        let narrow_bytes = match leaf {
            Leaf::U8 => 1,
            Leaf::U16 => 2,
            Leaf::U32 | Leaf::U64 | Leaf::Bytes => 4,
            _ => 0,
        };
        if narrow_bytes > 0 && numbers.is_plain() && numbers.rows.is_bare_within(narrow_bytes) {
            let Ok(low) = u32::try_from(low) else { return Ok(()) };
            let width = u32::try_from(high).unwrap_or(u32::MAX) - low;
            numbers.rows.read_narrow(&mut self.data, values, narrow)?;
            find_rows(narrow, |number| number.wrapping_sub(low) <= width, rows);
            return Ok(());
        }
        numbers.read_all(&mut self.data, values)?;
        kinds::to_numbers(leaf, values);
        if kind != NumberKind::Unsigned {
            values.iter_mut().for_each(|value| *value = kind.key(*value));
        }
        find_rows(values, |key| key.wrapping_sub(low) <= high - low, rows);
        Ok(())
    }

    /// Replaces `out` with a field's codes and their entries. Each entry is used by some row.
    pub fn coded(&mut self, field: Field, out: &mut Coded) -> io::Result<()> {
        let Buffers { rebuilder, values, .. } = &mut *self.buffers;
        let columns = field.columns(&self.outline);
        rebuilder.start(self.len);
        let firsts = match deciding(columns) {
            Some(Column { numbers, shape: Shape::Runs { heads, .. } }) if numbers.is_plain() => {
                rebuilder.takes_fresh_runs = true;
                numbers.rows.read_narrow(&mut self.data, values, &mut out.codes)?;
                Some(code_folded(&mut out.codes, heads.len())?)
            }
            None | Some(Column { shape: Shape::Runs { .. }, .. }) => None,
            Some(Column { numbers: Numbers { rows, fresh: Some(fresh), .. }, .. }) => {
                rows.read_narrow(&mut self.data, values, &mut out.codes)?;
                Some(code_folded(&mut out.codes, fresh.count)?)
            }
            Some(Column { numbers, .. }) => {
                numbers.read_all(&mut self.data, values)?;
                out.codes.resize(values.len(), 0);
                code_close_numbers(values, &mut out.codes)
            }
        };
        if firsts.is_none() {
            out.codes.clear();
            out.codes.extend(0..self.outline.groups[field.group].group.rows as u32);
        }
        out.ends.clear();
        out.ends.resize(firsts.as_ref().map_or(out.codes.len(), Vec::len), 0);
        let loaded = rebuilder.load(&mut self.data, columns, firsts.as_deref(), &mut out.ends)?;
        let mut len = 0;
        out.ends.iter_mut().for_each(|place| len += std::mem::replace(place, len));
        out.bytes.clear();
        out.bytes.resize(len as usize + PADDING, 0);
        rebuilder.write(&loaded, &mut out.ends, &mut out.bytes);
        Ok(())
    }

    /// As [`coded`](Self::coded), for the whole payloads of any group but one of ends.
    pub fn payloads(&mut self, group: Group, out: &mut Coded) -> io::Result<()> {
        self.coded(self.columns_from(group, 0), out)
    }

    /// Replaces `out` with the details of each row of a group that has [`ends`](Self::ends). `out` is
    /// left empty if no row has any.
    pub fn end_details(&mut self, group: Group, out: &mut Vec<EndDetails>) -> io::Result<()> {
        let (details, mut coded) = (self.columns_from(group, END_COLUMNS), Coded::default());
        out.clear();
        if !details.columns(&self.outline).is_empty() {
            self.coded(details, &mut coded)?;
            let entries = (0..coded.len() as u32).map(|code| EndDetails::read(coded.entry(code)));
            let entries: Vec<EndDetails> = entries.collect();
            out.extend(coded.codes.iter().map(|&code| entries[code as usize]));
        }
        Ok(())
    }

    fn columns_from(&self, group: Group, first: usize) -> Field {
        let count = self.outline.groups[group.index].columns.len();
        Field { number: None, group: group.index, columns: (first.min(count), count) }
    }
}

/// The one column whose number decides all bytes of a row's value.
fn deciding(columns: &[Column]) -> Option<&Column> {
    match columns {
        [Column { numbers, shape: Shape::Fixed(1) }, rest @ ..]
            if numbers.is_constant(8) && !rest.is_empty() =>
        {
            deciding(rest)
        }
        [column] => match &column.shape {
            Shape::Choice(arms) if arms.iter().all(|arm| arm.columns.is_empty()) => Some(column),
            Shape::Choice(arms) if arms.len() == 1 => deciding(&arms[0].columns),
            Shape::Choice(_) | Shape::Repeat(..) => None,
            _ => Some(column),
        },
        _ => None,
    }
}

/// Turns what a folded column stores into codes. Returns the first row of each code.
fn code_folded(stored: &mut [u32], fresh: usize) -> Result<Vec<u32>, Malformed> {
    const STRIP: usize = 32;
    let (mut firsts, mut is_sound) = (Vec::with_capacity(fresh), true);
    for (strip, start) in stored.chunks_mut(STRIP).zip((0..).step_by(STRIP)) {
        // A fresh value wraps around. This loop has no branch, and so becomes vector code.
        let has_others = strip.iter_mut().fold(false, |any, code| {
            *code = code.wrapping_sub(1);
            any | (*code >= fresh as u32)
        });
        if has_others {
            let mut others =
                strip.iter().rfold(0, |bits, &code| bits << 1 | u32::from(code >= fresh as u32));
            while others != 0 {
                let at = others.trailing_zeros();
                is_sound &=
                    std::mem::replace(&mut strip[at as usize], firsts.len() as u32) == u32::MAX;
                firsts.push(start + at);
                others &= others - 1;
            }
        }
    }
    if is_sound && firsts.len() == fresh { Ok(firsts) } else { Err(WRONG_LENGTH) }
}

/// Gives equal numbers one code, if all lie close together. Returns the first row of each code.
fn code_close_numbers(numbers: &[u64], codes: &mut [u32]) -> Option<Vec<u32>> {
    let signed = numbers.iter().map(|&number| number as i64);
    let (least, greatest) = signed.fold((i64::MAX, i64::MIN), |(a, b), it| (it.min(a), it.max(b)));
    let span =
        Some(greatest.abs_diff(least)).filter(|&span| span < numbers.len().max(256) as u64)?;
    let (mut known, mut firsts) = (vec![u32::MAX; span as usize + 1], Vec::new());
    for ((number, code), row) in numbers.iter().zip(codes).zip(0..) {
        let known = &mut known[number.wrapping_sub(least as u64) as usize];
        if *known == u32::MAX {
            *known = firsts.len() as u32;
            firsts.push(row);
        }
        *code = *known;
    }
    Some(firsts)
}
