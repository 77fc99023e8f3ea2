//! The compressed pages of one column in one row group, and the chunk that they become.

use super::encodings;
use bytes::Bytes;
use parquet::{
    basic::{Compression, Encoding, PageType, ZstdLevel},
    column::{
        page::{CompressedPage, Page, PageWriter},
        writer::ColumnCloseResult,
    },
    errors::Result,
    file::{
        metadata::ColumnChunkMetaData,
        statistics::Statistics,
        writer::{SerializedPageWriter, TrackedWrite},
    },
    schema::types::ColumnDescPtr,
};
use std::{cell::RefCell, io};
use zstd::zstd_safe::{self, CCtx};

/// Compressing the messages is most of an export's time even at this level.
const ZSTD_LEVEL: i32 = 1;

thread_local! {
    /// What all columns of a thread share: the compressor, and a page before and after it.
    static PRESS: RefCell<(CCtx<'static>, Vec<u8>, Vec<u8>)> = RefCell::default();
}

/// Returns what `write` appends, compressed, and how long it was before.
fn compressed(write: impl FnOnce(&mut Vec<u8>)) -> io::Result<(Bytes, usize)> {
    PRESS.with_borrow_mut(|(compressor, plain, packed)| {
        plain.clear();
        write(plain);
        packed.clear();
        packed.reserve(zstd_safe::compress_bound(plain.len()));
        let failure = |code| io::Error::other(zstd_safe::get_error_name(code));
        compressor.compress(packed, plain, ZSTD_LEVEL).map_err(failure)?;
        Ok((Bytes::copy_from_slice(packed), plain.len()))
    })
}

/// A column of a row group as the file has it.
pub struct ColumnChunk {
    pub bytes: Bytes,
    pub description: ColumnCloseResult,
}

/// Knows the rows of a column, and leaves its values to the caller.
pub struct Pages {
    pub leaf: ColumnDescPtr,
    /// For the page that is open: one for a value, and zero for a null or an empty map.
    definitions: Vec<u8>,
    /// For the open page of a map: zero where a row starts, and one for each of its later entries.
    repetitions: Vec<u8>,
    is_map: bool,
    /// How many rows have started.
    pub rows: usize,
    pub nulls: usize,
    closed: Vec<io::Result<CompressedPage>>,
}

impl Pages {
    pub fn new(leaf: ColumnDescPtr) -> Self {
        let (definitions, repetitions, rows, nulls, closed) = Default::default();
        let is_map = leaf.max_rep_level() > 0;
        Self { leaf, definitions, repetitions, is_map, rows, nulls, closed }
    }

    /// Adds rows that all have one value each, or all have none.
    #[inline]
    pub fn add_rows(&mut self, count: usize, have_values: bool) {
        self.definitions.resize(self.definitions.len() + count, have_values.into());
        if self.is_map {
            self.repetitions.resize(self.definitions.len(), 0);
        }
        self.rows += count;
        self.nulls += if have_values { 0 } else { count };
    }

    /// Adds a value to `row`, which is the last row or a later one. The rows between have none.
    #[inline]
    pub fn add_value(&mut self, row: usize) {
        if row > self.rows {
            self.add_rows(row - self.rows, false);
        }
        self.definitions.push(1);
        if self.is_map {
            self.repetitions.push((row < self.rows).into());
        }
        self.rows = row + 1;
    }

    /// Ends the open page, unless it is empty. `values` appends its values in `encoding`.
    pub fn close(&mut self, encoding: Encoding, values: impl FnOnce(&mut Vec<u8>)) {
        if self.definitions.is_empty() {
            return;
        }
        let page = compressed(|out| {
            if self.is_map {
                encodings::levels(&self.repetitions, out);
            }
            if self.leaf.max_def_level() > 0 {
                encodings::levels(&self.definitions, out);
            }
            values(out);
        });
        self.closed.push(page.map(|(buf, len)| {
            let page = Page::DataPage {
                buf,
                num_values: self.definitions.len() as u32,
                encoding,
                def_level_encoding: Encoding::RLE,
                rep_level_encoding: Encoding::RLE,
                statistics: None,
            };
            CompressedPage::new(page, len)
        }));
        self.definitions.clear();
        self.repetitions.clear();
    }

    /// Ends the first page, whose values are `codes` in a dictionary of `len` plain `entries`.
    pub fn close_coded(&mut self, codes: &[u16], len: usize, entries: impl FnOnce(&mut Vec<u8>)) {
        self.closed.push(compressed(entries).map(|(buf, plain_len)| {
            let (num_values, encoding) = (len as u32, Encoding::PLAIN);
            let page = Page::DictionaryPage { buf, num_values, encoding, is_sorted: false };
            CompressedPage::new(page, plain_len)
        }));
        let width = encodings::width_of(len as u64 - 1).max(1);
        self.close(Encoding::RLE_DICTIONARY, |out| {
            out.push(width as u8);
            encodings::runs(codes, width, out);
        });
    }

    /// Takes the closed pages, and starts the next row group.
    pub fn take_chunk(&mut self, statistics: Statistics) -> Result<ColumnChunk> {
        let mut bytes = TrackedWrite::new(Vec::new());
        let mut writer = SerializedPageWriter::new(&mut bytes);
        let (mut encodings, mut values, mut plain_len) = (vec![Encoding::RLE], 0, 0);
        let mut data_start = 0;
        for page in self.closed.drain(..) {
            let page = page?;
            encodings.push(page.encoding());
            let written = writer.write_page(page)?;
            plain_len += written.uncompressed_size as i64;
            match written.page_type {
                PageType::DICTIONARY_PAGE => data_start = written.bytes_written as i64,
                _ => values += i64::from(written.num_values),
            }
        }
        let bytes = Bytes::from(bytes.into_inner()?);
        let metadata = ColumnChunkMetaData::builder(self.leaf.clone())
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_encodings(encodings)
            .set_num_values(values)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(plain_len)
            .set_dictionary_page_offset((data_start > 0).then_some(0))
            .set_data_page_offset(data_start)
            .set_statistics(statistics)
            .build()?;
        // Indices of pages would stay in memory until the footer.
        let description = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: self.rows as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        (self.rows, self.nulls) = (0, 0);
        Ok(ColumnChunk { bytes, description })
    }
}

/// Whether a dictionary has stopped paying when it has `entries` for so many `values`: it is full, or
/// nearly all of a fair sample was new.
#[inline]
pub fn is_dictionary_wasted(entries: usize, values: usize) -> bool {
    entries >= 1 << 15 || entries >= 1 << 12 && entries * 16 > values * 15
}
