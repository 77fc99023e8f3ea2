//! A batch as a table: its records in groups of one site and role, and each group's fields as columns.
//!
//! An archive's frame is stored so, and only the columns that are asked for are read. Any other batch
//! is gathered. Where a method gives `None`, the batch must be left to a cursor, which reports damage.

mod keys;
mod records;
mod select;

pub(crate) use {
    keys::{KnownEntries, RowKeys},
    ringtape_format::archive::columns::Group,
};

use super::{FieldReader, number_test::value_of};
use crate::source::{Batches, FilePlace};
use records::Records;
use ringtape_format::{
    archive::columns::{self, Coded, Field, FrameColumns, Keep, NumberKind, Place},
    batch::{Batch, BatchHead},
    catalog::Site,
    link::EndDetails,
    record::End,
    schema::Leaf,
    value::Value,
};
use std::mem::ManuallyDrop;

/// Buffers that a thread keeps from table to table.
#[derive(Default)]
pub(crate) struct TableRoom {
    records: Records,
    numbers: Vec<u64>,
    coded: Coded,
    places: Vec<Place>,
    passing: Vec<u32>,
}

impl TableRoom {
    /// What `read` makes of a batch of the run with this index: of its stored columns, or else of its
    /// gathered records, up to the number `end` if that is given. `read` must load no other batch.
    pub fn read<T>(
        &mut self,
        batches: &Batches<'_>,
        run: usize,
        place: FilePlace,
        end: Option<u64>,
        mut read: impl FnMut(&mut Table<'_, '_>) -> Option<T>,
    ) -> Option<T> {
        let stored = batches.read_columns(run, place, |frame| {
            Table::of_columns(frame, self).map(|mut table| read(&mut table))
        });
        stored.unwrap_or_else(|| {
            let batch = batches.load(run, place, &[]).ok()??;
            read(&mut Table::of_records(&batch, end.unwrap_or(batch.head.end()), self)?)
        })
    }
}

enum Store<'a, 'f> {
    Columns(&'a mut FrameColumns<'f>),
    Records(&'a Batch),
}

/// A group's *rows* are its records, in order and counted from zero.
pub(crate) struct Table<'a, 'f> {
    store: Store<'a, 'f>,
    room: &'a mut TableRoom,
    pub head: BatchHead,
    pub groups: Vec<Group>,
}

impl<'a, 'f> Table<'a, 'f> {
    /// `None` for a frame that holds plain records.
    pub fn of_columns(frame: &'a mut FrameColumns<'f>, room: &'a mut TableRoom) -> Option<Self> {
        let (head, groups) = (*frame.head(), frame.groups()?);
        Some(Self { store: Store::Columns(frame), room, head, groups })
    }

    /// Of the records before the number `end`, as a chunk may have grown since it was listed.
    pub fn of_records(batch: &'a Batch, end: u64, room: &'a mut TableRoom) -> Option<Self> {
        let head = BatchHead { count: end.checked_sub(batch.head.first)?, ..batch.head };
        let groups = room.records.gather(&head, &batch.bytes)?;
        Some(Self { store: Store::Records(batch), room, head, groups })
    }

    /// The stored column that holds a field's value.
    fn column(&self, group: Group, site: &Site, field: &FieldReader<'_>) -> Option<Field> {
        let Store::Columns(frame) = &self.store else { return None };
        frame.field(group, site, field.index())
    }

    /// Replaces `out` with what `convert` makes of a field's value in each of `rows`. That is called
    /// only for values which those rows have.
    #[inline(always)]
    pub fn map<T: Copy>(
        &mut self,
        Selection { group, site, rows }: Selection<'_>,
        field: &FieldReader<'_>,
        mut convert: impl FnMut(Option<&Value<'_>>) -> T,
        out: &mut Vec<T>,
    ) -> Option<()> {
        out.clear();
        let (Some(column), Store::Columns(frame)) =
            (self.column(group, site, field), &mut self.store)
        else {
            let payloads = self.payloads(group)?;
            out.extend(rows.iter().map(|&row| convert(field.read(payloads.get(row)).as_ref())));
            return Some(());
        };
        let Some(leaf) = number_leaf(column, field) else {
            let coded = &mut self.room.coded;
            frame.coded(column, coded).ok()?;
            let entries = rows.iter().map(|&row| coded.entry(coded.codes[row as usize]));
            out.extend(entries.map(|bytes| convert(field.read_alone(bytes).as_ref())));
            return Some(());
        };
        frame.numbers(column, &mut self.room.numbers).ok()?;
        let numbers = rows.iter().map(|&row| self.room.numbers[row as usize]);
        // A number owns nothing, and the call that drops a value would take longer than all else.
        let value = |leaf, number| ManuallyDrop::new(value_of(leaf, number));
        // A loop for each of the commonest types lets the compiler drop the tests in `convert`.
        match leaf {
            Leaf::U64 => out.extend(numbers.map(|it| convert(value(Leaf::U64, it).as_ref()))),
            Leaf::F64 => out.extend(numbers.map(|it| convert(value(Leaf::F64, it).as_ref()))),
            _ => out.extend(numbers.map(|it| convert(value(leaf, it).as_ref()))),
        }
        Some(())
    }

    /// Replaces `out` with a field's value in each selected row, if the field has a stored column of
    /// integers and none of those values is negative. Returns the value 1 of the field's type then.
    pub fn wholes(
        &mut self,
        selection: Selection<'_>,
        field: &FieldReader<'_>,
        out: &mut Vec<u64>,
    ) -> Option<Value<'static>> {
        let column = self.column(selection.group, selection.site, field)?;
        let (Store::Columns(frame), leaf) = (&mut self.store, number_leaf(column, field)?) else {
            return None;
        };
        let kind = NumberKind::of(leaf).filter(|&kind| kind != NumberKind::Float)?;
        frame.numbers(column, &mut self.room.numbers).ok()?;
        selection.pick(&mut self.room.numbers, out);
        let has_negative = || out.iter().fold(0, |all, number| all | number) >> 63 != 0;
        value_of(leaf, 1).filter(|_| kind == NumberKind::Unsigned || !has_negative())
    }

    /// The whole payloads of a group that ends no spans.
    pub fn payloads(&mut self, group: Group) -> Option<Payloads<'_>> {
        Some(match &mut self.store {
            Store::Columns(frame) => {
                frame.payloads(group, &mut self.room.coded).ok()?;
                Payloads::Coded(&self.room.coded)
            }
            Store::Records(batch) => {
                Payloads::Gathered(self.room.records.rows(group), &batch.bytes)
            }
        })
    }

    /// Replaces `out` with the number of each row's record.
    pub fn record_numbers(&mut self, group: Group, out: &mut Vec<u64>) -> Option<()> {
        out.clear();
        match &mut self.store {
            Store::Columns(frame) => {
                frame.places(group, &mut self.room.places).ok()?;
                out.extend(self.room.places.iter().map(|it| it.number));
            }
            Store::Records(_) => {
                out.extend(self.room.records.rows(group).iter().map(|it| it.number))
            }
        }
        Some(())
    }

    /// Replaces `out` with the span and the duration that each row of a group of ends tells.
    pub fn ends(&mut self, group: Group, out: &mut Vec<End>) -> Option<()> {
        out.clear();
        match &mut self.store {
            Store::Columns(frame) => frame.ends(group, out).ok()?.then_some(()),
            Store::Records(batch) => self.room.records.ends(group, &batch.bytes, out),
        }
    }

    /// Replaces `out` with the details of each row of a group that has [`ends`](Self::ends). It stays
    /// empty if no row has any.
    pub fn end_details(&mut self, group: Group, out: &mut Vec<EndDetails>) -> Option<()> {
        out.clear();
        match &mut self.store {
            Store::Columns(frame) => frame.end_details(group, out).ok(),
            Store::Records(batch) => self.room.records.end_details(group, &batch.bytes, out),
        }
    }

    /// The batch with only the `kept` rows of each group, which ascend; `None` keeps all of a group.
    /// The other numbered records are skipped. Unnumbered ones stay, unless every list is empty.
    pub fn thinned(&mut self, kept: &[Option<Vec<u32>>]) -> Option<Batch> {
        let is_empty = |group: &Group| kept[group.index].as_ref().is_some_and(Vec::is_empty);
        if self.groups.iter().all(is_empty) {
            return Some(columns::skipped(&self.head));
        }
        let keep = |group: Group| kept[group.index].as_deref().map_or(Keep::All, Keep::Rows);
        match &mut self.store {
            Store::Columns(frame) => frame.batch(keep).ok(),
            Store::Records(batch) => Some(self.room.records.thinned(self.head, &batch.bytes, kept)),
        }
    }
}

/// The type of a field's values, if they are the numbers of its column.
fn number_leaf(column: Field, field: &FieldReader<'_>) -> Option<Leaf> {
    let (leaf, _) = column.number.filter(|_| field.is_whole_field())?;
    value_of(leaf, 0).map(|_| leaf)
}

/// Some rows of a group of this site.
#[derive(Clone, Copy)]
pub(crate) struct Selection<'a> {
    pub group: Group,
    pub site: &'a Site,
    pub rows: &'a [u32],
}

impl Selection<'_> {
    /// Replaces `out` with the selected items of `all`, which has one for each row and may be taken.
    fn pick<T: Copy>(self, all: &mut Vec<T>, out: &mut Vec<T>) {
        if self.rows.len() == all.len() && self.rows.is_sorted() {
            return std::mem::swap(all, out);
        }
        let all = &all[..];
        out.clear();
        out.extend(self.rows.iter().map(|&row| all[row as usize]));
    }
}

/// Those of one group.
pub(crate) enum Payloads<'a> {
    Coded(&'a Coded),
    Gathered(&'a [records::Row], &'a [u8]),
}

impl<'a> Payloads<'a> {
    #[inline(always)]
    pub fn get(&self, row: u32) -> &'a [u8] {
        match *self {
            Self::Coded(coded) => coded.entry(coded.codes[row as usize]),
            Self::Gathered(rows, bytes) => rows[row as usize].payload(bytes),
        }
    }
}
