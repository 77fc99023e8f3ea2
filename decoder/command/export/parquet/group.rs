//! One row group, gathered column by column.

use super::COLUMNS;
use crate::export::fields::Scalar;
use parquet::{
    column::writer::{ColumnWriter, ColumnWriterImpl},
    data_type::{ByteArray, DataType},
    errors::Result,
    file::writer::SerializedFileWriter,
};
use std::io::Write;

/// A group is full at this many rows, or at about this many bytes.
const MAX_ROWS: usize = 120_000;
const MAX_BYTES: usize = 32 << 20;

/// Twenty digits hold every `i64` and every `u64`, so a field is in one map whatever its value.
const DECIMAL_BYTES: usize = 9;
const MAPS: [(&str, &str); 4] = [
    ("ints", "fixed_len_byte_array(9) value (DECIMAL(20,0))"),
    ("floats", "double value"),
    ("bools", "boolean value"),
    ("strings", "binary value (STRING)"),
];

/// The part of the schema that follows [`COLUMNS`].
pub fn map_schemas() -> String {
    let schema = |(name, value)| {
        let entry = format!("required binary key (STRING); required {value};");
        format!("required group {name} (MAP) {{ repeated group key_value {{ {entry} }} }}")
    };
    MAPS.map(schema).join(" ")
}

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Null,
    /// An integer, a boolean, or the bits of a float.
    Number(u64),
    Bytes(&'a [u8]),
}

impl<'a> Cell<'a> {
    /// Null if it is empty.
    pub fn text(text: &'a str) -> Self {
        if text.is_empty() { Self::Null } else { Self::Bytes(text.as_bytes()) }
    }

    pub fn number(number: Option<u64>) -> Self {
        number.map_or(Self::Null, Self::Number)
    }
}

/// The values of one leaf of the schema.
#[derive(Default)]
struct Column {
    /// Each value, or where it ends in `bytes`.
    numbers: Vec<u64>,
    bytes: Vec<u8>,
    /// One for a value; zero for a null or an empty map.
    definitions: Vec<i16>,
}

impl Column {
    /// Returns about how much memory the cell takes.
    #[inline]
    fn push(&mut self, cell: Cell<'_>) -> usize {
        self.definitions.push(i16::from(!matches!(cell, Cell::Null)));
        match cell {
            Cell::Null => return 2,
            Cell::Number(number) => self.numbers.push(number),
            Cell::Bytes(bytes) => {
                self.bytes.extend_from_slice(bytes);
                self.numbers.push(self.bytes.len() as u64);
                return 10 + bytes.len();
            }
        }
        10
    }

    fn write(mut self, repetitions: Option<&[i16]>, to: &mut ColumnWriter<'_>) -> Result<()> {
        let (bytes, mut start) = (ByteArray::from(std::mem::take(&mut self.bytes)), 0);
        let mut slice = |end: u64| {
            let start = std::mem::replace(&mut start, end as usize);
            bytes.slice(start, end as usize - start)
        };
        match to {
            ColumnWriter::BoolColumnWriter(to) => self.convert(repetitions, to, |it| it != 0),
            ColumnWriter::DoubleColumnWriter(to) => self.convert(repetitions, to, f64::from_bits),
            ColumnWriter::Int64ColumnWriter(to) => {
                self.convert(repetitions, to, |it| it.try_into().unwrap_or(i64::MAX))
            }
            ColumnWriter::ByteArrayColumnWriter(to) => self.convert(repetitions, to, slice),
            ColumnWriter::FixedLenByteArrayColumnWriter(to) => {
                self.convert(repetitions, to, |end| slice(end).into())
            }
            _ => unreachable!("the schema has no other type"),
        }
    }

    fn convert<T: DataType>(
        &self,
        repetitions: Option<&[i16]>,
        to: &mut ColumnWriterImpl<'_, T>,
        value: impl FnMut(u64) -> T::T,
    ) -> Result<()> {
        let values = Vec::from_iter(self.numbers.iter().copied().map(value));
        to.write_batch(&values, Some(&self.definitions), repetitions).map(drop)
    }
}

#[derive(Default)]
struct Map {
    keys: Column,
    values: Column,
    /// Zero where a row starts, and one for each of its later entries.
    repetitions: Vec<i16>,
    /// How many rows have started.
    rows: usize,
}

impl Map {
    /// Gives an empty map to those of the first `rows` that have none.
    fn pad(&mut self, rows: usize) {
        let len = self.repetitions.len() + rows.saturating_sub(self.rows);
        self.keys.definitions.resize(len, 0);
        self.values.definitions.resize(len, 0);
        self.repetitions.resize(len, 0);
        self.rows = self.rows.max(rows);
    }
}

#[derive(Default)]
pub struct Group {
    /// One for each of [`COLUMNS`], from the first row on.
    columns: Vec<Column>,
    maps: [Map; MAPS.len()],
    pub rows: usize,
    bytes: usize,
}

impl Group {
    #[inline]
    pub fn add_row(&mut self, cells: [Cell<'_>; COLUMNS.len()]) {
        self.columns.resize_with(COLUMNS.len(), Column::default);
        for (column, cell) in self.columns.iter_mut().zip(cells) {
            self.bytes += column.push(cell);
        }
        self.rows += 1;
    }

    /// Adds a field to the last row.
    pub fn add_field(&mut self, name: &str, value: Scalar<'_>) {
        let [ints, floats, bools, strings] = &mut self.maps;
        let decimal;
        let (map, cell) = match value {
            Scalar::Int(value) => {
                decimal = value.to_be_bytes();
                (ints, Cell::Bytes(&decimal[decimal.len() - DECIMAL_BYTES..]))
            }
            Scalar::Float(value) => (floats, Cell::Number(value.to_bits())),
            Scalar::Bool(value) => (bools, Cell::Number(value.into())),
            Scalar::Text(text) => (strings, Cell::Bytes(text.as_bytes())),
        };
        map.pad(self.rows - 1);
        map.repetitions.push(i16::from(map.rows == self.rows));
        map.rows = self.rows;
        self.bytes += map.keys.push(Cell::Bytes(name.as_bytes())) + map.values.push(cell);
    }

    pub fn is_full(&self) -> bool {
        self.rows >= MAX_ROWS || self.bytes >= MAX_BYTES
    }

    pub fn write(self, file: &mut SerializedFileWriter<impl Write + Send>) -> Result<()> {
        let mut group = file.next_row_group()?;
        let mut write = |column: Column, repetitions: Option<&[i16]>| {
            let mut to = group.next_column()?.expect("the schema has a leaf for each column");
            column.write(repetitions, to.untyped())?;
            to.close()
        };
        self.columns.into_iter().try_for_each(|column| write(column, None))?;
        for mut map in self.maps {
            map.pad(self.rows);
            write(map.keys, Some(&map.repetitions))?;
            write(map.values, Some(&map.repetitions))?;
        }
        group.close().map(drop)
    }
}
