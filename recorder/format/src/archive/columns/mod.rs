//! A batch's records as columns, which compress far better than the records do.
//!
//! ```text
//! records ─ by site and role ─► groups ─ by field ─► columns ─ predict, fold ─► byte planes
//! ```
//!
//! A body is an *outline*, which says what the columns are and how each is coded, then their
//! *data*. The outline is all that decoding needs: the catalog only guides the encoder. Decoding
//! gives back the exact bytes, whatever they were.
//!
//! Both directions work a column at a time, so the loops are short and free of dispatch.

mod decode;
mod encode;
mod fields;
mod fold;
mod numbers;
mod spans;
#[cfg(test)]
mod tests;

pub use decode::ColumnDecoder;
pub use encode::{ColumnEncoder, EncodedBatch};

use crate::wire::Reader;

/// The longest batch, in bytes.
pub const MAX_BATCH: usize = 2 << 20;
/// How deep choices and repeats nest. Records that need more are kept as they are.
const MAX_DEPTH: usize = 32;
/// Bytes after the records, so that a number or a short string can be moved in whole words.
const PADDING: usize = 48;

/// The first byte of a body.
mod layout {
    /// The records as they are.
    pub const RECORDS: u8 = 0;
    /// Columns.
    pub const COLUMNS: u8 = 1;
}

/// What a column is. 1 to 8: a number of that many bytes.
mod op {
    /// No column: the list ends.
    pub const END: u8 = 0;
    /// A length byte, and the fewest bytes that hold the number.
    pub const PACKED: u8 = 9;
    /// A two-byte length and that many bytes.
    pub const RUN: u8 = 10;
    /// The rest of the record.
    pub const REST: u8 = 11;
    /// One byte, then the columns of the rows that have each value of it.
    pub const CHOICE: u8 = 12;
    /// A two-byte count, then the columns of all the elements.
    pub const REPEAT: u8 = 13;
}

/// A body being written.
#[derive(Default)]
struct BodyWriter {
    outline: Vec<u8>,
    data: Vec<u8>,
    /// Where in `data` the bytes change in character.
    cuts: Vec<usize>,
}

/// Shorter stretches do not repay an entropy table of their own.
const MIN_STRETCH: usize = 192;

impl BodyWriter {
    /// Says that the next `len` bytes of data are of one kind.
    fn start_stretch(&mut self, len: usize) {
        let (at, last) = (self.data.len(), self.cuts.last().copied());
        if len >= MIN_STRETCH {
            self.cuts.extend((last != Some(at)).then_some(at));
            self.cuts.push(at + len);
        }
    }

    fn mark(&self) -> [usize; 3] {
        [self.outline.len(), self.data.len(), self.cuts.len()]
    }

    /// Takes back all since `mark`.
    fn rewind(&mut self, [outline, data, cuts]: [usize; 3]) {
        self.outline.truncate(outline);
        self.data.truncate(data);
        self.cuts.truncate(cuts);
    }
}

/// A body being read.
struct BodyReader<'a> {
    outline: Reader<'a>,
    data: Reader<'a>,
}

/// The eight bytes at `at`; zero beyond the end.
#[inline(always)]
fn word_at(bytes: &[u8], at: usize) -> u64 {
    bytes.get(at..at + 8).and_then(<[u8]>::first_chunk).map_or(0, |&word| u64::from_le_bytes(word))
}

/// The low `len` bytes, for 1 to 8.
const fn mask(len: usize) -> u64 {
    u64::MAX >> (64 - 8 * len)
}

/// The rows that have each value of a choice, by ascending value.
fn arms(tags: &[u64]) -> Vec<(u8, Vec<u32>)> {
    let (mut arms, mut places) = (Vec::<(u8, Vec<u32>)>::new(), [0u16; 256]);
    for (row, &tag) in tags.iter().enumerate() {
        let place = &mut places[usize::from(tag as u8)];
        if *place == 0 {
            arms.push((tag as u8, Vec::new()));
            *place = arms.len() as u16;
        }
        arms[usize::from(*place) - 1].1.push(row as u32);
    }
    arms.sort_unstable_by_key(|&(tag, _)| tag);
    arms
}

/// Lets `change` work on some of `all`, as if they lay together.
fn with_rows<T>(all: &mut [u32], rows: &[u32], change: impl FnOnce(&mut [u32]) -> T) -> T {
    let mut some: Vec<u32> = rows.iter().map(|&row| all[row as usize]).collect();
    let result = change(&mut some);
    rows.iter().zip(some).for_each(|(&row, value)| all[row as usize] = value);
    result
}
