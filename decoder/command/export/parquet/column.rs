//! One leaf of the schema, of any type, filled for one row group after another.

use super::{
    numbers::NumberColumn,
    pages::{ColumnChunk, Pages},
    schema::DECIMAL_BYTES,
    strings::StringColumn,
};
use crate::export::fields::Scalar;
use parquet::{basic::Type as Physical, errors::Result, schema::types::ColumnDescPtr};

pub enum Column {
    Numbers(NumberColumn),
    Strings(StringColumn),
}

impl Column {
    pub fn new(leaf: ColumnDescPtr) -> Self {
        match leaf.physical_type() {
            Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY => {
                Self::Strings(StringColumn::new(Pages::new(leaf)))
            }
            _ => Self::Numbers(NumberColumn::new(Pages::new(leaf))),
        }
    }

    /// Adds a value of the column's type to `row`, which is the last row of a map, or a later one.
    /// The rows between are null.
    #[inline(always)]
    pub fn put(&mut self, row: usize, value: Scalar<'_>) {
        match (self, value) {
            (Self::Numbers(column), _) => {
                column.pages.add_value(row);
                column.values.push(bits_of(value));
            }
            (Self::Strings(column), Scalar::Int(value)) => {
                column.put(row, &value.to_be_bytes()[size_of::<i128>() - DECIMAL_BYTES..])
            }
            (Self::Strings(column), _) => column.put(row, bytes_of(value)),
        }
    }

    /// The column as one of texts, which it must be.
    #[inline]
    pub fn texts(&mut self) -> &mut StringColumn {
        let Self::Strings(column) = self else { unreachable!("the column has no texts") };
        column
    }

    /// The column as one of numbers, which it must be.
    #[inline]
    pub fn numbers(&mut self) -> &mut NumberColumn {
        let Self::Numbers(column) = self else { unreachable!("the column has no numbers") };
        column
    }

    /// Fills an empty column of numbers or texts with stretches: each is an index into `values`, and a
    /// number of rows.
    pub fn fill(
        &mut self,
        values: &[Option<Scalar<'_>>],
        stretches: impl Iterator<Item = (usize, usize)>,
    ) {
        match self {
            Self::Strings(column) => {
                column.fill(values.iter().map(|it| it.map(bytes_of)), stretches)
            }
            Self::Numbers(column) => {
                for (index, rows) in stretches {
                    column.pages.add_rows(rows, values[index].is_some());
                    if let Some(value) = values[index] {
                        column.values.resize(column.values.len() + rows, bits_of(value));
                    }
                }
            }
        }
    }

    /// Ends a row group of so many rows.
    pub fn take_chunk(&mut self, rows: usize) -> Result<ColumnChunk> {
        let pad = |pages: &mut Pages| pages.add_rows(rows - pages.rows, false);
        match self {
            Self::Numbers(column) => {
                pad(&mut column.pages);
                column.take_chunk()
            }
            Self::Strings(column) => {
                pad(&mut column.pages);
                column.take_chunk()
            }
        }
    }
}

#[inline]
fn bits_of(value: Scalar<'_>) -> u64 {
    match value {
        Scalar::Int(value) => value as u64,
        Scalar::Float(value) => value.to_bits(),
        Scalar::Bool(value) => value.into(),
        Scalar::Text(_) => unreachable!("a column of numbers gets no text"),
    }
}

#[inline]
fn bytes_of(value: Scalar<'_>) -> &[u8] {
    let Scalar::Text(text) = value else { unreachable!("a column of texts gets nothing else") };
    text.as_bytes()
}
