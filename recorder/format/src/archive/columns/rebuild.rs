//! From columns back to bytes: load the columns and add up each row's length, let the caller lay
//! the rows out, then copy each column into its place.

use super::{
    WRONG_LENGTH, arms, count_in, fold, mask,
    numbers::{Numbers, Rows, keep_rows},
    outline::{Arm, Column, Shape},
    pieces::{BodyData, Stretch},
    with_rows,
};
use crate::wire::{Malformed, packed_len};
use std::{io, ops::Range};

/// A column that was loaded. `values` are places in [`Rebuilder::values`], one a row.
pub(super) struct Loaded {
    values: Range<usize>,
    shape: Filling,
}

/// How a loaded column's values become bytes.
enum Filling {
    Fixed(usize),
    /// Packed integers, with their length if all have the same.
    Packed(Option<usize>),
    /// Each value is a two-byte head, and above it where in [`Rebuilder::text`] the bytes are.
    Runs {
        head_len: usize,
    },
    Choice(Vec<(Vec<u32>, Vec<Loaded>)>),
    /// The length of each element, and their columns.
    Repeat(Vec<u32>, Vec<Loaded>),
}

/// Holds loaded columns until they are written, and keeps its buffers between frames.
#[derive(Default)]
pub(super) struct Rebuilder {
    values: Vec<u64>,
    text: Vec<u8>,
    /// How many more bytes the rows' runs may have.
    room: u64,
    /// Whether the rows to load are those of the fresh runs, whose codes are all zero.
    pub takes_fresh_runs: bool,
}

impl Rebuilder {
    /// Forgets all columns. The next columns belong to `len` bytes of records.
    pub fn start(&mut self, len: usize) {
        self.values.clear();
        self.text.clear();
        (self.room, self.takes_fresh_runs) = (len as u64, false);
    }

    /// Loads `rows` of some columns, and adds their bytes to each row's length.
    pub fn load(
        &mut self,
        data: &mut BodyData<'_>,
        columns: &[Column],
        rows: Rows<'_>,
        lens: &mut [u32],
    ) -> io::Result<Vec<Loaded>> {
        let wanted = if lens.is_empty() { &[] } else { columns };
        wanted.iter().map(|column| self.load_one(data, column, rows, lens)).collect()
    }

    /// Copies columns to the rows' places in `bytes`, which are zeroed and padded.
    pub fn write(&self, columns: &[Loaded], places: &mut [u32], bytes: &mut [u8]) {
        ColumnWriter { values: &self.values, data: &self.text, bytes }.write(columns, places);
    }

    fn load_one(
        &mut self,
        data: &mut BodyData<'_>,
        Column { numbers, shape }: &Column,
        rows: Rows<'_>,
        lens: &mut [u32],
    ) -> io::Result<Loaded> {
        let start = self.values.len();
        let stands_alone = matches!(shape, Shape::Fixed(_) | Shape::Packed);
        match shape {
            Shape::Runs { .. } if self.takes_fresh_runs => {
                self.values.resize(start + lens.len(), 0)
            }
            _ => numbers.read(data, rows.filter(|_| stands_alone), &mut self.values)?,
        }
        let (least, shape) = match shape {
            Shape::Fixed(len) => (*len, Filling::Fixed(*len)),
            Shape::Packed => (1, Filling::Packed(measure_packed(&self.values[start..], lens))),
            Shape::Runs { head_len, heads, bytes } => {
                self.load_runs(data, start, heads, bytes)?;
                keep_rows(&mut self.values, start, rows.filter(|_| !self.takes_fresh_runs));
                let runs = self.values[start..].iter().map(|&run| count_in(run) as u32);
                self.room =
                    self.room.checked_sub(runs.clone().map(u64::from).sum()).ok_or(WRONG_LENGTH)?;
                lens.iter_mut().zip(runs).for_each(|(len, run)| *len += run);
                (*head_len, Filling::Runs { head_len: *head_len })
            }
            Shape::Choice(stated) => (1, self.load_choice(data, start, stated, rows, lens)?),
            Shape::Repeat(total, columns) => {
                let picked = elements_of(&self.values[start..], *total, rows)?;
                keep_rows(&mut self.values, start, rows);
                let mut elements = vec![0; picked.as_ref().map_or(*total, Vec::len)];
                let columns = self.load(data, columns, picked.as_deref(), &mut elements)?;
                let mut rest = elements.iter();
                for (len, &count) in lens.iter_mut().zip(&self.values[start..]) {
                    *len += rest.by_ref().take(count_in(count)).sum::<u32>();
                }
                (2, Filling::Repeat(elements, columns))
            }
        };
        lens.iter_mut().for_each(|len| *len += least as u32);
        Ok(Loaded { values: start..start + lens.len(), shape })
    }

    /// Turns the codes from `start` on into runs.
    fn load_runs(
        &mut self,
        data: &mut BodyData<'_>,
        start: usize,
        heads: &Numbers,
        bytes: &Stretch,
    ) -> io::Result<()> {
        let (end, mut offset) = (self.values.len(), self.text.len() as u64);
        heads.read(data, None, &mut self.values)?;
        self.text.extend_from_slice(data.bytes(bytes)?);
        let (runs, fresh) = self.values[start..].split_at_mut(end - start);
        for run in fresh.iter_mut() {
            *run = u64::from(*run as u16) | offset << 16;
            offset += count_in(*run) as u64;
        }
        if offset != self.text.len() as u64 {
            return Err(WRONG_LENGTH.into());
        }
        fold::unfold(runs, fresh)?;
        self.values.truncate(end);
        Ok(())
    }

    /// Loads the arms of the choice whose tags lie from `start` on.
    fn load_choice(
        &mut self,
        data: &mut BodyData<'_>,
        start: usize,
        stated: &[Arm],
        rows: Rows<'_>,
        lens: &mut [u32],
    ) -> io::Result<Filling> {
        let all = arms(&self.values[start..]);
        let counts = all.iter().map(|(tag, rows)| (*tag, rows.len()));
        if !counts.eq(stated.iter().map(|arm| (arm.tag, arm.rows))) {
            return Err(WRONG_LENGTH.into());
        }
        keep_rows(&mut self.values, start, rows);
        let mut loaded = Vec::new();
        for ((_, arm_rows), arm) in all.into_iter().zip(stated) {
            let (places, picked) = match rows {
                Some(rows) => common_places(rows, &arm_rows),
                None => (arm_rows, None),
            };
            let load = |lens: &mut [u32]| self.load(data, &arm.columns, picked.as_deref(), lens);
            let columns = with_rows(lens, &places, load)?;
            loaded.push((places, columns));
        }
        Ok(Filling::Choice(loaded))
    }
}

/// For each row that two ascending lists share, its place in the first; and its place in the second.
fn common_places(first: &[u32], second: &[u32]) -> (Vec<u32>, Option<Vec<u32>>) {
    let found = |(at, row)| Some((at, second.binary_search(row).ok()? as u32));
    let (in_first, in_second) = (0u32..).zip(first).filter_map(found).unzip();
    (in_first, Some(in_second))
}

/// Checks that a repeat's `counts` add up to `total`, and returns which elements `rows` have.
fn elements_of(
    counts: &[u64],
    total: usize,
    rows: Rows<'_>,
) -> Result<Option<Vec<u32>>, Malformed> {
    let mut starts = vec![0];
    for &count in counts {
        starts.push((count_in(count) as u32).saturating_add(starts[starts.len() - 1]));
    }
    if starts[counts.len()] as usize != total {
        return Err(WRONG_LENGTH);
    }
    let elements = |&row: &u32| starts[row as usize]..starts[row as usize + 1];
    Ok(rows.map(|rows| rows.iter().flat_map(elements).collect()))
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
    /// The records' bytes, zeroed and padded.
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
    fn write(&mut self, columns: &[Loaded], at: &mut [u32]) {
        let mut columns = columns.iter().peekable();
        while let Some(Loaded { values, shape }) = columns.next() {
            let values = &self.values[values.clone()];
            let is_word = |next: &&Loaded| {
                matches!((shape, &next.shape), (Filling::Fixed(1), Filling::Fixed(8)))
            };
            if let Some(words) = columns.next_if(is_word) {
                self.bytes_and_words(values, &self.values[words.values.clone()], at);
                continue;
            }
            match shape {
                Filling::Fixed(len) => self.fixed(values, *len, 0, at),
                Filling::Packed(Some(len @ ..8)) => self.fixed(values, len + 1, *len as u8, at),
                Filling::Packed(_) => {
                    for (at, &value) in at.iter_mut().zip(values) {
                        let len = packed_len(value);
                        merge(self.bytes, *at as usize + 1, value);
                        self.bytes[*at as usize] = len as u8;
                        *at += 1 + len as u32;
                    }
                }
                Filling::Runs { head_len } => self.runs(values, *head_len, at),
                Filling::Choice(arms) => {
                    self.fixed(values, 1, 0, at);
                    for (rows, columns) in arms.iter().filter(|arm| !arm.1.is_empty()) {
                        with_rows(at, rows, |at| self.write(columns, at));
                    }
                }
                Filling::Repeat(lens, columns) => {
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
