//! A column of booleans, integers or floats. It is one page, whose encoding is chosen from all its values.

use super::{
    encodings,
    pages::{ColumnChunk, Pages, is_dictionary_wasted},
};
use foldhash::HashMap;
use parquet::{
    basic::{Encoding, SortOrder, Type as Physical},
    errors::Result,
    file::statistics::{Statistics, ValueStatistics},
};

pub struct NumberColumn {
    pub pages: Pages,
    /// The bits of each value as a `u64`, an `i64` or an `f64`.
    pub values: Vec<u64>,
    codes: Vec<u16>,
}

impl NumberColumn {
    pub fn new(pages: Pages) -> Self {
        Self { pages, values: Vec::new(), codes: Vec::new() }
    }

    /// Adds a row for each value.
    #[inline]
    pub fn extend(&mut self, values: impl ExactSizeIterator<Item = u64>) {
        self.pages.add_rows(values.len(), true);
        self.values.extend(values);
    }

    pub fn take_chunk(&mut self) -> Result<ColumnChunk> {
        let physical = self.pages.leaf.physical_type();
        let is_integer = matches!(physical, Physical::INT32 | Physical::INT64);
        let bits = if physical == Physical::INT32 { 32 } else { 64 };
        let range = self.range();
        let spread = range.map_or(0, |(least, most)| encodings::width_of(most.wrapping_sub(least)));
        let suits_deltas = is_integer && spread > 0 && spread <= bits / 4 * 3;
        let rises = suits_deltas && mostly_rises(&self.values);
        let wants_codes = !rises && physical != Physical::BOOLEAN && !self.values.is_empty();
        if let Some(entries) = wants_codes.then(|| self.make_codes()).flatten() {
            let write = |out: &mut Vec<u8>| write_plain(&entries, physical, out);
            self.pages.close_coded(&self.codes, entries.len(), write);
        } else if suits_deltas {
            let write = |out: &mut Vec<u8>| encodings::deltas(&self.values, bits, out);
            self.pages.close(Encoding::DELTA_BINARY_PACKED, write);
        } else {
            self.pages.close(Encoding::PLAIN, |out| write_plain(&self.values, physical, out));
        }
        let statistics = self.statistics(range);
        self.values.clear();
        self.pages.take_chunk(statistics)
    }

    /// The least and the greatest value. There are none if a value is NaN, as readers differ on its
    /// place.
    fn range(&self) -> Option<(u64, u64)> {
        let leaf = &self.pages.leaf;
        if matches!(leaf.physical_type(), Physical::FLOAT | Physical::DOUBLE) {
            // This key is its own inverse, and orders as `total_cmp` does.
            let key = |bits: u64| bits ^ ((bits as i64 >> 63) as u64 >> 1);
            let (least, most) = extremes(self.values.iter().map(|&it| key(it) as i64))?;
            let range = [least, most].map(|it| key(it as u64));
            (!range.iter().any(|&it| f64::from_bits(it).is_nan())).then_some(range.into())
        } else if leaf.sort_order() == SortOrder::SIGNED {
            let (least, most) = extremes(self.values.iter().map(|&it| it as i64))?;
            Some((least as u64, most as u64))
        } else {
            extremes(self.values.iter().copied())
        }
    }

    /// Fills `codes` and returns their dictionary, unless too few values repeat.
    fn make_codes(&mut self) -> Option<Vec<u64>> {
        let (mut entries, mut known) = (Vec::new(), HashMap::default());
        self.codes.clear();
        for run in self.values.chunk_by(u64::eq) {
            let code = *known.entry(run[0]).or_insert_with(|| {
                entries.push(run[0]);
                (entries.len() - 1) as u16
            });
            self.codes.extend(std::iter::repeat_n(code, run.len()));
            if is_dictionary_wasted(entries.len(), self.codes.len()) {
                return None;
            }
        }
        (entries.len() * 2 <= self.values.len()).then_some(entries)
    }

    fn statistics(&self, range: Option<(u64, u64)>) -> Statistics {
        let (least, most) = range.unzip();
        let nulls = Some(self.pages.nulls as u64);
        macro_rules! of {
            ($convert:expr) => {
                ValueStatistics::new(least.map($convert), most.map($convert), None, nulls, false)
            };
        }
        let nans = range.map(|_| 0);
        match self.pages.leaf.physical_type() {
            Physical::BOOLEAN => of!(|it| it != 0).into(),
            Physical::INT32 => of!(|it| it as i32).into(),
            Physical::FLOAT => of!(|it| f64::from_bits(it) as f32).with_nan_count(nans).into(),
            Physical::DOUBLE => of!(f64::from_bits).with_nan_count(nans).into(),
            _ => of!(|it| it as i64).into(),
        }
    }
}

/// Whether the values mostly rise, as times do. Their steps are then smaller than their codes would be.
fn mostly_rises(values: &[u64]) -> bool {
    let steps = values.iter().zip(&values[1..]).map(|(from, to)| to.wrapping_sub(*from) as i64);
    let count = |(up, down), step| (up + usize::from(step > 0), down + usize::from(step < 0));
    let (up, down) = steps.fold((0, 0), count);
    up >= 2 * down
}

fn extremes<T: Copy + Ord>(mut values: impl Iterator<Item = T>) -> Option<(T, T)> {
    let first = values.next()?;
    Some(values.fold((first, first), |(least, most), it| (least.min(it), most.max(it))))
}

fn write_plain(values: &[u64], physical: Physical, out: &mut Vec<u8>) {
    let all = values.iter().copied();
    match physical {
        Physical::BOOLEAN => encodings::pack(values, 1, 8, out),
        Physical::INT32 => out.extend(all.flat_map(|it| (it as u32).to_le_bytes())),
        Physical::FLOAT => out.extend(all.flat_map(|it| (f64::from_bits(it) as f32).to_le_bytes())),
        _ => out.extend(all.flat_map(u64::to_le_bytes)),
    }
}
