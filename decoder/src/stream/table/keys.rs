//! The key that each row of a table is grouped under.

use super::{Selection, Store, Table, TableRoom};
use crate::stream::FieldReader;
use ringtape_format::value::Value;

/// The places of the entries of one site's dictionaries, from earlier tables.
#[derive(Default)]
pub(crate) struct KnownEntries {
    /// By their [`short_key`], which is compared without a call.
    short: foldhash::HashMap<u128, u32>,
    long: foldhash::HashMap<Box<[u8]>, u32>,
}

/// The length of up to 15 bytes, and those bytes.
#[inline(always)]
fn short_key(bytes: &[u8]) -> Option<u128> {
    let len = bytes.len();
    // Two pieces that may overlap cover any length, with no loop whose end is mispredicted.
    let (first, last) = match len {
        4..8 => (
            u32::from_le_bytes(*bytes.first_chunk()?).into(),
            u32::from_le_bytes(*bytes.last_chunk()?).into(),
        ),
        8..16 => (
            u64::from_le_bytes(*bytes.first_chunk()?),
            u64::from_le_bytes(*bytes.last_chunk()?) >> 8,
        ),
        0..4 => (bytes.iter().fold(0, |all, &byte| all << 8 | u64::from(byte)), 0),
        _ => return None,
    };
    Some(u128::from(last << 8 | len as u64) << 64 | u128::from(first))
}

impl KnownEntries {
    pub fn len(&self) -> usize {
        self.short.len() + self.long.len()
    }

    #[inline(always)]
    fn place(&mut self, bytes: &[u8], new: impl FnOnce() -> u32) -> u32 {
        match short_key(bytes) {
            Some(key) => *self.short.entry(key).or_insert_with(new),
            None => match self.long.get(bytes) {
                Some(&place) => place,
                None => *self.long.entry(bytes.into()).or_insert(new()),
            },
        }
    }
}

/// For some rows, the *places* of their keys: numbers that the caller gives them.
#[derive(Default)]
pub(crate) struct RowKeys {
    /// By row: an index into `places`.
    pub codes: Vec<u32>,
    places: Vec<u32>,
}

impl RowKeys {
    pub fn clear(&mut self) {
        self.codes.clear();
        self.places.clear();
    }

    /// Adds `count` rows with one key.
    pub fn push(&mut self, place: u32, count: usize) {
        self.codes.extend(std::iter::repeat_n(self.places.len() as u32, count));
        self.places.push(place);
    }

    /// The place of each row.
    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = u32> {
        let places = &self.places[..];
        self.codes.iter().map(|&code| places[code as usize])
    }

    /// Tells `add` of places, and how many rows have them. A place may come twice. It counts in `room`.
    #[inline(always)]
    pub fn count(&self, room: &mut Vec<u32>, mut add: impl FnMut(u32, u64)) {
        room.clear();
        room.resize(self.places.len(), 0);
        let counts = &mut room[..];
        self.codes.iter().for_each(|&code| counts[code as usize] += 1);
        self.places.iter().zip(counts).for_each(|(&place, count)| add(place, (*count).into()));
    }
}

impl Table<'_, '_> {
    /// Replaces `out` with the number that `place` gives a field's value in each selected row. It asks
    /// once for each entry of a dictionary, also for those of other rows, unless that is `known`.
    pub fn keys(
        &mut self,
        selection: Selection<'_>,
        field: &FieldReader<'_>,
        known: &mut KnownEntries,
        mut place: impl FnMut(Option<Value<'_>>) -> u32,
        out: &mut RowKeys,
    ) -> Option<()> {
        let Selection { group, site, rows } = selection;
        out.clear();
        let (Some(column), Store::Columns(frame)) =
            (self.column(group, site, field), &mut self.store)
        else {
            let payloads = self.payloads(group)?;
            out.places.extend(rows.iter().map(|&row| place(field.read(payloads.get(row)))));
            out.codes.extend(0..rows.len() as u32);
            return Some(());
        };
        let TableRoom { coded, .. } = &mut *self.room;
        frame.coded(column, coded).ok()?;
        if coded.len() > group.rows / 2 {
            let entries = rows.iter().map(|&row| coded.entry(coded.codes[row as usize]));
            out.places.extend(entries.map(|bytes| place(field.read_alone(bytes))));
            out.codes.extend(0..rows.len() as u32);
            return Some(());
        }
        let entries = (0..coded.len() as u32).map(|code| coded.entry(code));
        out.places
            .extend(entries.map(|bytes| known.place(bytes, || place(field.read_alone(bytes)))));
        selection.pick(&mut coded.codes, &mut out.codes);
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::short_key;
    use std::collections::HashSet;

    #[test]
    fn short_keys_differ_in_every_byte_and_length() {
        let mut all = vec![vec![]];
        for len in 1..16 {
            all.push(vec![0; len]);
            all.extend(
                (0..len).map(|at| Vec::from_iter((0..len).map(|it| u8::from(it == at) << 7))),
            );
        }
        let keys = HashSet::<u128>::from_iter(all.iter().map(|it| short_key(it).unwrap()));
        assert_eq!((keys.len(), short_key(&[0; 16])), (all.len(), None));
    }
}
