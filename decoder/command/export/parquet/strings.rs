//! A column of texts or decimals. It starts with a dictionary, and goes on in plain pages once that
//! stops paying. So a long column takes only the memory of its compressed pages.

use super::pages::{ColumnChunk, Pages, is_dictionary_wasted};
use crate::export::fields::FieldName;
use foldhash::HashMap;
use parquet::{
    basic::{Encoding, Type as Physical},
    data_type::ByteArray,
    errors::Result,
    file::statistics::Statistics,
};

/// A page or a dictionary is full at about this size.
const PAGE_BYTES: usize = 512 << 10;
/// Bounds stay in memory until the footer, so longer ones are left out.
const MAX_BOUND: usize = 64;

pub struct StringColumn {
    pub pages: Pages,
    /// Whether each value has its length in front.
    is_text: bool,
    /// Whether values still go into the dictionary.
    is_coded: bool,
    known: HashMap<Box<[u8]>, u16>,
    codes: Vec<u16>,
    /// The codes of [`FieldName`]s, by serial number.
    name_codes: Vec<Option<u16>>,
    /// The dictionary's entries, or after that the values of the open page.
    plain: Vec<u8>,
}

impl StringColumn {
    pub fn new(pages: Pages) -> Self {
        let (known, codes, name_codes, plain) = Default::default();
        let is_text = pages.leaf.physical_type() == Physical::BYTE_ARRAY;
        Self { pages, is_text, is_coded: true, known, codes, name_codes, plain }
    }

    /// As [`Pages::add_value`].
    #[inline]
    pub fn put(&mut self, row: usize, value: &[u8]) {
        // A page ends only between rows.
        if row >= self.pages.rows && self.is_full() {
            self.close_page();
        }
        self.pages.add_value(row);
        if self.is_coded {
            let code = self.code(value);
            self.codes.push(code);
        } else {
            self.append(value);
        }
    }

    /// As [`put`](Self::put), and looks each name up only once.
    #[inline]
    pub fn put_name(&mut self, row: usize, name: FieldName<'_>) {
        if let Some(&Some(code)) = self.name_codes.get(name.serial) {
            self.pages.add_value(row);
            return self.codes.push(code);
        }
        self.put(row, name.text.as_bytes());
        if self.is_coded {
            self.name_codes.resize(self.name_codes.len().max(name.serial + 1), None);
            self.name_codes[name.serial] = self.codes.last().copied();
        }
    }

    /// Fills an empty column with stretches of rows that each have one of `values`, which are looked up
    /// only once. There may be up to 65,536 values.
    pub fn fill<'v>(
        &mut self,
        values: impl Iterator<Item = Option<&'v [u8]>>,
        stretches: impl Iterator<Item = (usize, usize)>,
    ) {
        let codes = Vec::from_iter(values.map(|value| Some(self.code(value?))));
        for (index, rows) in stretches {
            self.pages.add_rows(rows, codes[index].is_some());
            if let Some(code) = codes[index] {
                self.codes.resize(self.codes.len() + rows, code);
            }
        }
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.plain.len() >= PAGE_BYTES
            || self.is_coded && is_dictionary_wasted(self.known.len(), self.codes.len())
    }

    #[inline]
    fn code(&mut self, value: &[u8]) -> u16 {
        self.known.get(value).copied().unwrap_or_else(|| {
            let code = self.known.len() as u16;
            self.known.insert(value.into(), code);
            self.append(value);
            code
        })
    }

    #[inline]
    fn append(&mut self, value: &[u8]) {
        if self.is_text {
            self.plain.extend_from_slice(&(value.len() as u32).to_le_bytes());
        }
        self.plain.extend_from_slice(value);
    }

    #[inline(never)]
    fn close_page(&mut self) {
        let plain = |out: &mut Vec<u8>| out.extend_from_slice(&self.plain);
        match self.known.len() {
            0 => self.pages.close(Encoding::PLAIN, plain),
            len => self.pages.close_coded(&self.codes, len, plain),
        }
        self.is_coded = false;
        self.known.clear();
        self.codes.clear();
        self.name_codes.clear();
        self.plain.clear();
    }

    pub fn take_chunk(&mut self) -> Result<ColumnChunk> {
        let nulls = Some(self.pages.nulls as u64);
        // The dictionary has either all values or none.
        let bounds = self.known.keys().min().zip(self.known.keys().max());
        let bounds = bounds.filter(|(least, most)| least.len().max(most.len()) <= MAX_BOUND);
        let (least, most) = bounds.unzip();
        let [least, most] = [least, most].map(|bound| bound.map(|it| ByteArray::from(it.to_vec())));
        let statistics = match self.is_text {
            true => Statistics::byte_array(least, most, None, nulls, false),
            false => Statistics::fixed_len_byte_array(None, None, None, nulls, false),
        };
        self.close_page();
        self.is_coded = true;
        self.pages.take_chunk(statistics)
    }
}
