//! From a body back to records: read the columns and add up each record's length, lay the
//! records out, then copy each column into its place.

use super::{
    BodyReader, MAX_BATCH, MAX_DEPTH, PADDING, arms, fold, layout, mask, numbers, op,
    spans::{self, Direction},
    with_rows,
};
use crate::{
    batch::BatchHead,
    record::{HEAD, Role},
    value::CUT,
    wire::{Malformed, Reader, packed_len},
};
use std::ops::Range;

const WRONG_LENGTH: Malformed =
    Malformed("a block's records do not have the length that it states");
/// The most that a record's head can state.
const MAX_RECORD: u32 = 0x1fff;

/// A column that was read. `values` are places in the decoder's buffer, one a row.
struct Column {
    values: Range<usize>,
    shape: Shape,
}

enum Shape {
    Fixed(usize),
    /// The length of all its values, if they have but one.
    Packed(Option<usize>),
    /// Each value is a two-byte head, and above it where in the body the bytes are.
    Runs {
        head_len: usize,
    },
    Choice(Vec<(Vec<u32>, Vec<Column>)>),
    /// The length of each element, and their columns.
    Repeat(Vec<u32>, Vec<Column>),
}

struct DecodedGroup {
    /// The site and role, as a record's head has them.
    kind: u32,
    rows: Range<usize>,
    columns: Vec<Column>,
}

/// Turns bodies back into batches, and keeps its buffers between them.
#[derive(Default)]
pub struct ColumnDecoder {
    order: Vec<u64>,
    /// By row, the groups one after another.
    ticks: Vec<u64>,
    /// By row: first the length of its payload, then where its next value goes.
    places: Vec<u32>,
    values: Vec<u64>,
}

impl ColumnDecoder {
    /// The records of a batch with this head, which are said to take `len` bytes. Time and memory
    /// are bounded by `len` and the body's length, whatever the body holds.
    pub fn decode(
        &mut self,
        head: &BatchHead,
        len: usize,
        body: &[u8],
    ) -> Result<Vec<u8>, Malformed> {
        let mut reader = Reader(body);
        match reader.u8()? {
            _ if len > MAX_BATCH => Err(Malformed("a block is longer than 2 MiB")),
            layout::RECORDS if reader.0.len() == len => Ok(reader.0.to_vec()),
            layout::RECORDS => Err(WRONG_LENGTH),
            layout::COLUMNS if body.len() > len => Err(WRONG_LENGTH),
            layout::COLUMNS => {
                let outline = Reader(reader.bytes()?);
                self.decode_columns(head, len, BodyReader { outline, data: reader })
            }
            _ => Err(Malformed("a block is laid out in an unknown way")),
        }
    }

    fn decode_columns(
        &mut self,
        head: &BatchHead,
        len: usize,
        mut input: BodyReader<'_>,
    ) -> Result<Vec<u8>, Malformed> {
        let (tick, data) = (input.outline.number()?, input.data.0);
        let groups = self.read_groups(input, len)?;
        let mut bytes = vec![0; len + PADDING];
        self.lay_out(&groups, head.start_ticks as u32, &mut bytes[..len])?;
        let mut writer = ColumnWriter { values: &self.values, data, bytes: &mut bytes };
        for group in &groups {
            writer.write(&group.columns, &mut self.places[group.rows.clone()]);
        }
        bytes.truncate(len);
        let has_role = |role: Role| groups.iter().any(|group| group.kind >> 29 == role as u32);
        if has_role(Role::End) || has_role(Role::AsyncEnd) {
            spans::rewrite(&mut bytes, head, tick, Direction::Decode);
        }
        Ok(bytes)
    }

    fn read_groups(
        &mut self,
        mut input: BodyReader<'_>,
        len: usize,
    ) -> Result<Vec<DecodedGroup>, Malformed> {
        let (records, groups): (usize, usize) = (input.outline.number()?, input.outline.number()?);
        if records > len / HEAD || groups > records {
            return Err(WRONG_LENGTH);
        }
        [&mut self.order, &mut self.ticks, &mut self.values].into_iter().for_each(Vec::clear);
        self.places.clear();
        let data_len = input.data.0.len();
        self.places.resize(records, 0);
        numbers::read(&mut input, records, &mut self.order)?;
        let mut counts = vec![0; groups];
        for run in runs(&self.order) {
            let count = usize::try_from(run[0]).ok().and_then(|group| counts.get_mut(group));
            *count.ok_or(Malformed("a record belongs to no group"))? += run.len();
        }
        let mut reader = ColumnReader { input, data_len, values: &mut self.values, room: 2 * len };
        let read_group = |count: usize| {
            let (site, role) = (reader.input.outline.u16()?, reader.input.outline.u8()?);
            let rows = self.ticks.len()..self.ticks.len() + count;
            numbers::read(&mut reader.input, count, &mut self.ticks)?;
            let columns = reader.columns(&mut self.places[rows.clone()], 0)?;
            Ok(DecodedGroup { kind: u32::from(site) | u32::from(role) << 29, rows, columns })
        };
        counts.into_iter().map(read_group).collect()
    }

    /// Writes the heads, and notes where each payload starts.
    fn lay_out(
        &mut self,
        groups: &[DecodedGroup],
        mut ticks: u32,
        bytes: &mut [u8],
    ) -> Result<(), Malformed> {
        let mut next: Vec<usize> = groups.iter().map(|group| group.rows.start).collect();
        let mut at = 0;
        for run in runs(&self.order) {
            let (kind, next) = (groups[run[0] as usize].kind, &mut next[run[0] as usize]);
            let rows = *next..*next + run.len();
            *next = rows.end;
            for (place, &since) in self.places[rows.clone()].iter_mut().zip(&self.ticks[rows]) {
                let len = *place + HEAD as u32;
                let room = bytes.get_mut(at..at + HEAD).filter(|_| len <= MAX_RECORD);
                ticks = ticks.wrapping_add(since as u32);
                let head = u64::from(kind | len << 16) | u64::from(ticks) << 32;
                room.ok_or(WRONG_LENGTH)?.copy_from_slice(&head.to_le_bytes());
                (*place, at) = ((at + HEAD) as u32, at + len as usize);
            }
        }
        if at == bytes.len() { Ok(()) } else { Err(WRONG_LENGTH) }
    }
}

/// The stretches of records of one group.
fn runs(order: &[u64]) -> impl Iterator<Item = &[u64]> {
    let is_one = !order.is_empty() && numbers::all_bits(order) == 0;
    let (whole, rest) = if is_one { (Some(order), &[][..]) } else { (None, order) };
    whole.into_iter().chain(rest.chunk_by(|a, b| a == b))
}

struct ColumnReader<'a> {
    input: BodyReader<'a>,
    data_len: usize,
    values: &'a mut Vec<u64>,
    /// How many more bytes and elements the columns may claim.
    room: usize,
}

impl ColumnReader<'_> {
    fn claim(&mut self, amount: u64) -> Result<usize, Malformed> {
        self.room = (self.room as u64).checked_sub(amount).ok_or(WRONG_LENGTH)? as usize;
        Ok(amount as usize)
    }

    /// Reads a list of columns, and adds to each row's length.
    fn columns(&mut self, lens: &mut [u32], depth: usize) -> Result<Vec<Column>, Malformed> {
        let mut columns = Vec::new();
        loop {
            match self.input.outline.u8()? {
                op::END => return Ok(columns),
                _ if lens.is_empty() => return Err(Malformed("a column has no rows")),
                _ if depth > MAX_DEPTH => return Err(Malformed("columns are nested too deeply")),
                op => columns.push(self.column(op, lens, depth)?),
            }
        }
    }

    fn column(&mut self, op: u8, lens: &mut [u32], depth: usize) -> Result<Column, Malformed> {
        let least = match op {
            1..=8 => op,
            op::CHOICE | op::PACKED => 1,
            op::RUN | op::REPEAT => 2,
            op::REST => 0,
            _ => return Err(Malformed("a column is of an unknown kind")),
        };
        self.claim(lens.len() as u64 * u64::from(least.max(1)))?;
        lens.iter_mut().for_each(|len| *len += u32::from(least));
        let values = self.values.len()..self.values.len() + lens.len();
        numbers::read(&mut self.input, lens.len(), self.values)?;
        let shape = match op {
            op::PACKED => Shape::Packed(measure_packed(&self.values[values.clone()], lens)),
            op::RUN | op::REST => {
                self.runs(values.start, lens)?;
                Shape::Runs { head_len: least.into() }
            }
            op::CHOICE => {
                let arms = arms(&self.values[values.clone()]).into_iter().map(|(_, rows)| {
                    let columns = with_rows(lens, &rows, |lens| self.columns(lens, depth + 1))?;
                    Ok((rows, columns))
                });
                Shape::Choice(arms.collect::<Result<_, Malformed>>()?)
            }
            op::REPEAT => {
                let total = self.values[values.clone()].iter().map(|&n| count_in(n) as u64).sum();
                let mut elements = vec![0; self.claim(total)?];
                let columns = self.columns(&mut elements, depth + 1)?;
                let mut rest = elements.iter();
                for (len, &count) in lens.iter_mut().zip(&self.values[values.clone()]) {
                    *len += rest.by_ref().take(count_in(count)).sum::<u32>();
                }
                Shape::Repeat(elements, columns)
            }
            _ => Shape::Fixed(least.into()),
        };
        Ok(Column { values, shape })
    }

    /// Turns the codes from `start` on into runs.
    fn runs(&mut self, start: usize, lens: &mut [u32]) -> Result<(), Malformed> {
        numbers::read(&mut self.input, fold::fresh_count(&self.values[start..]), self.values)?;
        let (runs, fresh) = self.values[start..].split_at_mut(lens.len());
        for run in fresh.iter_mut() {
            let offset = self.data_len - self.input.data.0.len();
            self.input.data.take(count_in(*run))?;
            *run = u64::from(*run as u16) | (offset as u64) << 16;
        }
        fold::unfold(runs, fresh)?;
        lens.iter_mut().zip(&*runs).for_each(|(len, &run)| *len += count_in(run) as u32);
        let total = runs.iter().map(|&run| count_in(run) as u64).sum();
        self.values.truncate(start + lens.len());
        self.claim(total).map(drop)
    }
}

/// The length in the two-byte head of a run or a sequence.
#[inline(always)]
fn count_in(value: u64) -> usize {
    usize::from(value as u16 & !CUT)
}

fn measure_packed(values: &[u64], lens: &mut [u32]) -> Option<usize> {
    let longest = packed_len(values.iter().fold(0, |all, value| all | value));
    // The sign of this is set for a value whose top byte would be zero.
    let shorter = |&value: &u64| (value >> (8 * longest - 8)).wrapping_sub(1);
    if longest == 1 || values.iter().map(shorter).fold(0, |all, bits| all | bits) >> 63 == 0 {
        lens.iter_mut().for_each(|len| *len += longest as u32);
        return Some(longest);
    }
    lens.iter_mut().zip(values).for_each(|(len, &value)| *len += packed_len(value) as u32);
    None
}

/// Copies columns to places that were measured from the same columns, and so are in bounds.
struct ColumnWriter<'a> {
    values: &'a [u64],
    data: &'a [u8],
    /// Zeroed and padded.
    bytes: &'a mut [u8],
}

/// Stores the low bytes of `value` where there are zeros, and changes none after them.
#[inline(always)]
fn merge(bytes: &mut [u8], at: usize, value: u64) {
    if let Some(word) = bytes.get_mut(at..at + 8).and_then(<[u8]>::first_chunk_mut) {
        *word = (u64::from_le_bytes(*word) | value).to_le_bytes();
    }
}

impl ColumnWriter<'_> {
    fn write(&mut self, columns: &[Column], at: &mut [u32]) {
        let mut columns = columns.iter().peekable();
        while let Some(Column { values, shape }) = columns.next() {
            let values = &self.values[values.clone()];
            let is_word =
                |next: &&Column| matches!((shape, &next.shape), (Shape::Fixed(1), Shape::Fixed(8)));
            if let Some(words) = columns.next_if(is_word) {
                self.bytes_and_words(values, &self.values[words.values.clone()], at);
                continue;
            }
            match shape {
                Shape::Fixed(len) => self.fixed(values, *len, 0, at),
                Shape::Packed(Some(len @ ..8)) => self.fixed(values, len + 1, *len as u8, at),
                Shape::Packed(_) => {
                    for (at, &value) in at.iter_mut().zip(values) {
                        let len = packed_len(value);
                        merge(self.bytes, *at as usize + 1, value);
                        self.bytes[*at as usize] = len as u8;
                        *at += 1 + len as u32;
                    }
                }
                Shape::Runs { head_len } => self.runs(values, *head_len, at),
                Shape::Choice(arms) => {
                    self.fixed(values, 1, 0, at);
                    for (rows, columns) in arms.iter().filter(|arm| !arm.1.is_empty()) {
                        with_rows(at, rows, |at| self.write(columns, at));
                    }
                }
                Shape::Repeat(lens, columns) => {
                    self.fixed(values, 2, 0, at);
                    let (mut elements, mut lens) = (Vec::with_capacity(lens.len()), lens.iter());
                    for (at, &count) in at.iter_mut().zip(values) {
                        for len in lens.by_ref().take(count_in(count)) {
                            elements.push(*at);
                            *at += len;
                        }
                    }
                    self.write(columns, &mut elements);
                }
            }
        }
    }

    /// Writes `len` bytes a row: the value, behind `prefix` unless that is zero.
    fn fixed(&mut self, values: &[u64], len: usize, prefix: u8, at: &mut [u32]) {
        let (bytes, mask) = (&mut *self.bytes, mask(len));
        let rows = at.iter().map(|&at| at as usize).zip(values);
        match prefix {
            0 => rows.for_each(|(at, value)| merge(bytes, at, value & mask)),
            _ => rows.for_each(|(at, value)| merge(bytes, at, value << 8 | u64::from(prefix))),
        }
        at.iter_mut().for_each(|at| *at += len as u32);
    }

    /// Writes two columns in one pass: a packed integer of full length is such a pair.
    fn bytes_and_words(&mut self, bytes: &[u64], words: &[u64], at: &mut [u32]) {
        let out = &mut *self.bytes;
        for ((&at, &byte), word) in at.iter().zip(bytes).zip(words) {
            let place = &mut out[at as usize..at as usize + 9];
            place[0] = byte as u8;
            place[1..].copy_from_slice(&word.to_le_bytes());
        }
        at.iter_mut().for_each(|at| *at += 9);
    }

    fn runs(&mut self, runs: &[u64], head_len: usize, at: &mut [u32]) {
        if head_len > 0 {
            self.fixed(runs, head_len, 0, at);
        }
        for (at, &run) in at.iter_mut().zip(runs) {
            let (from, len) = ((run >> 16) as usize, count_in(run));
            self.bytes[*at as usize..][..len].copy_from_slice(&self.data[from..][..len]);
            *at += len as u32;
        }
    }
}
