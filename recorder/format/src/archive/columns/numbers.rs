//! One column of numbers, as an outline describes it, and reading it.
//!
//! ```text
//! value = (the value before, if DELTA) + center + step × miss      modulo 2⁶⁴
//! ```

use super::{
    WRONG_LENGTH, fold, kinds,
    pieces::{BodyData, Stretch},
};
use crate::wire::{unzigzag, zigzag};
use std::io;

/// The bits of a column's first byte.
pub(super) mod mode {
    /// The bits that count the column's planes.
    pub const PLANES: u8 = 0x0f;
    /// A center follows, and the misses are zigzagged.
    pub const CENTERED: u8 = 0x10;
    /// The first value follows, and each is predicted from the one before.
    pub const DELTA: u8 = 0x20;
    /// A step follows. Otherwise it is 1.
    pub const STEPPED: u8 = 0x40;
    /// With no other bit set: a column of codes follows, then one of fresh values.
    pub const FOLDED: u8 = 0x80;
    /// With no other bit set: a number of digits follows, then floats as counts of that decimal unit.
    pub const DECIMAL: u8 = 0x81;
    /// With no other bit set: the least and the greatest number follow, then the column.
    pub const RANGED: u8 = 0x82;
}

/// High planes are nearly all zeros, and are passed over this many values at a time.
pub(super) const STRIP: usize = 128;

/// Which rows are read: all, or these, ascending.
pub(super) type Rows<'a> = Option<&'a [u32]>;

/// Keeps only `rows` of the values from `start` on.
pub(super) fn keep_rows(values: &mut Vec<u64>, start: usize, rows: Rows<'_>) {
    let Some(rows) = rows else { return };
    for (at, &row) in (start..).zip(rows) {
        values[at] = values[start + row as usize];
    }
    values.truncate(start + rows.len());
}

/// Numbers as a prediction and the byte planes of what it misses.
#[derive(Default)]
pub(super) struct Predicted {
    pub count: usize,
    pub center: Option<u64>,
    pub first: Option<u64>,
    pub step: Option<u64>,
    pub planes: Vec<Stretch>,
}

impl Predicted {
    /// Appends the numbers of `rows`.
    pub fn read(
        &self,
        data: &mut BodyData<'_>,
        rows: Rows<'_>,
        out: &mut Vec<u64>,
    ) -> io::Result<()> {
        let (column_start, base) = (out.len(), self.center.unwrap_or(0));
        out.extend(self.first);
        let (start, count) = (out.len(), self.count - usize::from(self.first.is_some()));
        // A number that depends on the one before needs all rows.
        let picked = rows.filter(|_| self.first.is_none());
        match (self.planes.first(), picked) {
            (None, _) => out.resize(start + picked.map_or(count, <[u32]>::len), 0),
            (Some(low), None) => out.extend(data.bytes(low)?.iter().map(|&byte| u64::from(byte))),
            (Some(low), Some(rows)) => {
                let bytes = data.bytes(low)?;
                out.extend(rows.iter().map(|&row| u64::from(bytes[row as usize])));
            }
        }
        let misses = &mut out[start..];
        for (plane, shift) in self.planes.iter().zip((0..).step_by(8)).skip(1) {
            if !matches!(plane, Stretch::Constant { byte: 0, .. }) {
                add_plane(misses, data.bytes(plane)?, shift, picked);
            }
        }
        if self.center.is_some() && !self.planes.is_empty() {
            misses.iter_mut().for_each(|miss| *miss = unzigzag(*miss) as u64);
        }
        if let Some(step) = self.step {
            misses.iter_mut().for_each(|miss| *miss = miss.wrapping_mul(step));
        }
        if let Some(mut value) = self.first {
            for miss in misses {
                value = value.wrapping_add(base.wrapping_add(*miss));
                *miss = value;
            }
            keep_rows(out, column_start, rows);
        } else if base != 0 {
            misses.iter_mut().for_each(|miss| *miss = miss.wrapping_add(base));
        }
        Ok(())
    }

    /// Whether its planes are the numbers themselves, and are no more than `bytes`.
    pub fn is_bare_within(&self, bytes: usize) -> bool {
        self.center.or(self.first).or(self.step).is_none() && self.planes.len() <= bytes
    }

    /// Replaces `out` with all its numbers, which fail unless they fit. `room` may be overwritten.
    pub fn read_narrow(
        &self,
        data: &mut BodyData<'_>,
        room: &mut Vec<u64>,
        out: &mut Vec<u32>,
    ) -> io::Result<()> {
        out.clear();
        // Half the bytes of wide numbers take half the time.
        if self.is_bare_within(size_of::<u32>())
            && let [low, higher @ ..] = &self.planes[..]
        {
            out.extend(data.bytes(low)?.iter().map(|&byte| u32::from(byte)));
            for (plane, shift) in higher.iter().zip((8..).step_by(8)) {
                let bytes = data.bytes(plane)?;
                out.iter_mut()
                    .zip(bytes)
                    .for_each(|(number, &byte)| *number |= u32::from(byte) << shift);
            }
            return Ok(());
        }
        room.clear();
        self.read(data, None, room)?;
        out.extend(room.iter().map(|&number| number as u32));
        let fits = room.iter().fold(0, |all, number| all | number) >> u32::BITS == 0;
        if fits { Ok(()) } else { Err(WRONG_LENGTH.into()) }
    }

    /// Fills `rows` with the rows that hold `value`, and reads a plane only while some row may.
    fn find(&self, data: &mut BodyData<'_>, value: u64, rows: &mut Vec<u32>) -> io::Result<()> {
        let miss = self.center.map_or(value, |center| zigzag(value.wrapping_sub(center) as i64));
        let miss = miss.to_le_bytes();
        if miss[self.planes.len()..].iter().any(|&byte| byte != 0) {
            return Ok(());
        }
        match self.planes.first() {
            Some(low) => find_rows(data.bytes(low)?, |byte| byte == miss[0], rows),
            None => rows.extend(0..self.count as u32),
        }
        for (plane, byte) in self.planes.iter().zip(miss).skip(1) {
            if !rows.is_empty() {
                let bytes = data.bytes(plane)?;
                rows.retain(|&row| bytes[row as usize] == byte);
            }
        }
        Ok(())
    }
}

fn add_plane(misses: &mut [u64], bytes: &[u8], shift: u32, rows: Rows<'_>) {
    if let Some(rows) = rows {
        let picked = misses.iter_mut().zip(rows);
        return picked.for_each(|(miss, &row)| *miss |= u64::from(bytes[row as usize]) << shift);
    }
    for (misses, bytes) in misses.chunks_mut(STRIP).zip(bytes.chunks(STRIP)) {
        if bytes.iter().fold(0, |all, byte| all | byte) != 0 {
            misses.iter_mut().zip(bytes).for_each(|(miss, &b)| *miss |= u64::from(b) << shift);
        }
    }
}

/// Appends the places of the `values` that pass `test`.
#[inline(always)]
pub(super) fn find_rows<T: Copy>(values: &[T], test: impl Fn(T) -> bool, places: &mut Vec<u32>) {
    /// Multiplying by this constant gathers the low bit of each byte in the top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let (blocks, rest) = values.as_chunks::<64>();
    for (block, start) in blocks.iter().zip((0..).step_by(64)) {
        // A bit for each value. The loops have no branch, and so become vector code.
        let mut hits = [0; 64];
        hits.iter_mut().zip(block).for_each(|(hit, &value)| *hit = u8::from(test(value)));
        if hits.iter().fold(0, |all, hit| all | hit) != 0 {
            let words = hits.as_chunks::<8>().0.iter().rev();
            let gather = |word: [u8; 8]| u64::from_le_bytes(word).wrapping_mul(GATHER) >> 56;
            let mut bits = words.fold(0u64, |bits, &word| bits << 8 | gather(word));
            places.extend((0..bits.count_ones()).map(|_| {
                let place = start + bits.trailing_zeros();
                bits &= bits - 1;
                place
            }));
        }
    }
    let rest = rest.iter().zip(64 * blocks.len() as u32..);
    places.extend(rest.filter(|&(&value, _)| test(value)).map(|(_, at)| at));
}

/// A column of numbers.
#[derive(Default)]
pub(super) struct Numbers {
    pub range: Option<(u64, u64)>,
    /// The digits after the point. If set, the values count a decimal unit and stand for floats.
    pub digits: Option<u8>,
    /// The values, or with `fresh` their codes.
    pub rows: Predicted,
    pub fresh: Option<Predicted>,
}

impl Numbers {
    pub fn len(&self) -> usize {
        self.rows.count
    }

    /// Whether `rows` are its numbers as they are.
    pub fn is_plain(&self) -> bool {
        self.fresh.is_none() && self.digits.is_none()
    }

    /// Whether every number is known, without reading, to be `value`.
    pub fn is_constant(&self, value: u64) -> bool {
        let Predicted { center, first, planes, .. } = &self.rows;
        (center.unwrap_or(0), *first, self.digits) == (value, None, None)
            && planes.is_empty()
            && self.fresh.is_none()
    }

    /// Appends the numbers of `rows`.
    pub fn read(
        &self,
        data: &mut BodyData<'_>,
        rows: Rows<'_>,
        out: &mut Vec<u64>,
    ) -> io::Result<()> {
        let start = out.len();
        if let Some(fresh) = &self.fresh {
            self.rows.read(data, None, out)?;
            fresh.read(data, None, out)?;
            let (codes, fresh) = out[start..].split_at_mut(self.len());
            fold::unfold(codes, fresh)?;
            out.truncate(start + self.len());
            keep_rows(out, start, rows);
        } else {
            self.rows.read(data, rows, out)?;
        }
        if let Some(digits) = self.digits {
            kinds::from_decimals(&mut out[start..], digits);
        }
        Ok(())
    }

    /// Replaces `out` with all the column's numbers.
    pub fn read_all(&self, data: &mut BodyData<'_>, out: &mut Vec<u64>) -> io::Result<()> {
        out.clear();
        self.read(data, None, out)
    }

    /// Fills `rows` with the rows that hold `value`, if its planes can be searched one by one.
    pub fn find(
        &self,
        data: &mut BodyData<'_>,
        value: u64,
        rows: &mut Vec<u32>,
    ) -> io::Result<bool> {
        let Predicted { first, step, .. } = self.rows;
        if first.or(step).is_some() || self.fresh.is_some() || self.digits.is_some() {
            return Ok(false);
        }
        self.rows.find(data, value, rows).map(|()| true)
    }
}
