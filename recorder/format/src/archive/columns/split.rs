//! Splitting the payloads of one group into columns, as its types say.
//!
//! Every method takes one offset a row, and moves each past the value that it takes. `None` means
//! that some row does not fit the types.

use super::{
    MAX_DEPTH, PADDING, arms, fold, mask, op,
    pieces::BodyWriter,
    predict::{self, NumberWriter},
    runs::{self, ByteRun, RunFolder},
    with_rows, word_at,
};
use crate::{
    schema::{Leaf, Part, Type, TypeId, Types, Variant, tag_len},
    value::CUT,
    wire::packed_len,
};
use std::ops::Range;

/// For each length byte of a packed integer, its mask and the least value that needs that length.
const PACKED: [(u64, u64); 256] = {
    let (mut table, mut len) = ([(0, 1); 256], 1);
    while len <= 8 {
        table[len] = (mask(len), if len == 1 { 0 } else { mask(len - 1) + 1 });
        len += 1;
    }
    table
};

/// The length byte at `at`, and the eight bytes after it.
#[inline(always)]
fn packed_at(bytes: &[u8], at: u32) -> Option<(u8, u64)> {
    let &[len, ref word @ ..] = bytes.get(at as usize..at as usize + 9)?.first_chunk::<9>()?;
    Some((len, u64::from_le_bytes(*word)))
}

/// How deep the walk over types goes, structs and tuples included.
const MAX_TYPE_DEPTH: usize = 4 * MAX_DEPTH;

/// What writing columns of runs keeps between them.
#[derive(Default)]
pub(super) struct RunBuffers {
    folder: RunFolder,
    runs: Vec<ByteRun>,
    text: Vec<u8>,
}

pub(super) struct Splitter<'a> {
    /// The batch, padded.
    pub bytes: &'a [u8],
    pub values: &'a mut Vec<u64>,
    pub numbers: &'a mut NumberWriter,
    pub runs: &'a mut RunBuffers,
    pub out: BodyWriter<'a>,
    /// The leaf whose columns are being written, if it is one number.
    pub number: Option<Leaf>,
    /// How many more values may be visited. Types of no size could multiply without end.
    pub fuel: usize,
    /// How deep in choices and repeats the splitter is.
    pub depth: usize,
}

impl Splitter<'_> {
    pub fn value(&mut self, types: &Types, id: TypeId, at: &mut [u32], depth: usize) -> Option<()> {
        self.fuel = self.fuel.checked_sub(at.len()).filter(|_| depth < MAX_TYPE_DEPTH)?;
        let fields = |this: &mut Self, shape: &Variant, at: &mut [u32]| {
            shape.fields.iter().try_for_each(|&(_, id)| this.value(types, id, at, depth + 1))
        };
        match &types.nodes[id] {
            Type::Leaf(Leaf::Dynamic) => {
                self.choice(at, &|this, tag, at| this.leaf(Leaf::from_tag(tag)?, at))
            }
            Type::Leaf(leaf) => self.leaf(*leaf, at),
            Type::Tuple(ids) => ids.iter().try_for_each(|&id| self.value(types, id, at, depth + 1)),
            Type::Struct(shape) => fields(self, shape, at),
            Type::Sequence(element) => self.repeat(types, *element, at, depth),
            Type::Enum(variants) => {
                let variant = |this: &mut Self, index: usize, at: &mut [u32]| {
                    variants.get(index).map_or(Some(()), |shape| fields(this, shape, at))
                };
                self.choice(at, &|this, low, at| match tag_len(variants.len()) {
                    1 => variant(this, low.into(), at),
                    _ => this.choice(at, &|this, high, at| {
                        variant(this, u16::from_le_bytes([low, high]).into(), at)
                    }),
                })
            }
        }
    }

    fn leaf(&mut self, leaf: Leaf, at: &mut [u32]) -> Option<()> {
        let is_signed = matches!(leaf, Leaf::I8 | Leaf::I16 | Leaf::I32);
        self.number = Some(leaf).filter(|leaf| leaf.parts().len() == 1);
        let fits = leaf.parts().iter().try_for_each(|part| match *part {
            Part::Fixed(len) => {
                self.fixed(len, len.into(), is_signed, at);
                Some(())
            }
            Part::Packed => self.packed(at),
            Part::Run => self.run(at),
        });
        self.number = None;
        fits
    }

    /// A column of `len` bytes, which stays in `values`.
    pub fn fixed(&mut self, op: u8, len: usize, is_signed: bool, at: &mut [u32]) {
        let (bytes, mask) = (self.bytes, mask(len));
        self.values.clear();
        self.values.extend(at.iter().map(|&at| word_at(bytes, at as usize) & mask));
        at.iter_mut().for_each(|at| *at += len as u32);
        if is_signed {
            // The reader drops the high bytes again, and -1 now lies next to 0.
            let sign = mask / 2 + 1;
            self.values.iter_mut().for_each(|value| *value = (*value ^ sign).wrapping_sub(sign));
        }
        self.write_values(op);
    }

    fn start_column(&mut self, op: u8) {
        self.out.memory.start_column();
        self.out.put_u8(op);
    }

    fn write_values(&mut self, op: u8) {
        self.start_column(op);
        match self.number {
            Some(leaf) => self.numbers.write_leaf(leaf, self.values, &mut self.out),
            None => self.numbers.write(self.values, &mut self.out),
        }
    }

    /// A packed integer may have any length that holds it. Writers keep to all eight bytes or to
    /// the fewest; a column that mixes them is split by length.
    fn packed(&mut self, at: &mut [u32]) -> Option<()> {
        self.full_packed(at).or_else(|| self.shortest_packed(at)).or_else(|| {
            self.number = None;
            self.choice(at, &|this, len, at| {
                (1..=8).contains(&len).then(|| this.fixed(len, len.into(), false, at))
            })
        })
    }

    /// A constant column for the length byte 8, and one of eight bytes. `None` changes no offset.
    fn full_packed(&mut self, at: &mut [u32]) -> Option<()> {
        let bytes = self.bytes;
        self.values.resize(at.len(), 0);
        for (&at, value) in at.iter().zip(self.values.iter_mut()) {
            *value = packed_at(bytes, at).filter(|&(len, _)| len == 8)?.1;
        }
        at.iter_mut().for_each(|at| *at += 9);
        self.out.put_u8(1);
        predict::write_constant(8, &mut self.out);
        self.write_values(8);
        Some(())
    }

    /// One column of integers that all have the fewest bytes. `None` changes no offset.
    fn shortest_packed(&mut self, at: &mut [u32]) -> Option<()> {
        let bytes = self.bytes;
        self.values.resize(at.len(), 0);
        let take = |(at, value): (&mut u32, &mut u64)| {
            let (len, word) = packed_at(bytes, *at)?;
            let (mask, least) = PACKED[usize::from(len)];
            *value = Some(word & mask).filter(|&value| value >= least)?;
            *at += 1 + u32::from(len);
            Some(())
        };
        let misfit =
            at.iter_mut().zip(self.values.iter_mut()).map(take).position(|row| row.is_none());
        if let Some(misfit) = misfit {
            let taken = at.iter_mut().zip(&self.values[..misfit]);
            taken.for_each(|(at, &value)| *at -= 1 + packed_len(value) as u32);
            return None;
        }
        self.write_values(op::PACKED);
        Some(())
    }

    fn run(&mut self, at: &mut [u32]) -> Option<()> {
        let bytes = self.bytes;
        let run = |at: &mut u32| {
            let run = ByteRun { start: *at + 2, head: word_at(bytes, *at as usize) as u16 };
            *at = run.start + run.len() as u32;
            run
        };
        self.write_runs(op::RUN, at.len(), |rows, runs| runs.extend(at[rows].iter_mut().map(run)))
    }

    /// Takes all that is left of each record.
    pub fn rest(&mut self, starts: &[u32], ends: &[u32]) {
        let rest =
            |row: usize| ByteRun { start: starts[row], head: (ends[row] - starts[row]) as u16 };
        self.write_runs(op::REST, starts.len(), |rows, runs| runs.extend(rows.map(rest)))
            .expect("records lie within their batch");
    }

    fn write_runs(
        &mut self,
        op: u8,
        rows: usize,
        add: impl FnMut(Range<usize>, &mut Vec<ByteRun>),
    ) -> Option<()> {
        self.start_column(op);
        self.fold_runs(rows, add)?;
        let RunBuffers { runs: fresh, text, .. } = self.runs;
        self.numbers.write_unfolded(self.values, &mut self.out);
        self.values.clear();
        self.values.extend(fresh.iter().map(|run| u64::from(run.head)));
        self.out.put_packed(fresh.len() as u64);
        self.numbers.write(self.values, &mut self.out);
        runs::join(self.bytes, fresh, text);
        self.out.put_packed(text.len() as u64);
        self.out.put_stretch(text);
        Some(())
    }

    /// Has `add` find the runs of some rows at a time, which are then still in the cache. Leaves
    /// the fresh runs, and a code a row in `values`. In a column that hardly repeated lately, all
    /// count as fresh.
    fn fold_runs(
        &mut self,
        rows: usize,
        mut add: impl FnMut(Range<usize>, &mut Vec<ByteRun>),
    ) -> Option<()> {
        let (RunBuffers { folder, runs, .. }, memory) = (&mut *self.runs, &mut *self.out.memory);
        let (choice, mut repeats, mut is_folded) = (memory.choice(), None, true);
        runs.clear();
        self.values.resize(rows, 0);
        folder.start();
        for entries in self.values.chunks_mut(fold::SAMPLE) {
            let first = runs.len();
            add(first..first + entries.len(), runs);
            let limit = (self.bytes.len() - PADDING) as u32;
            if runs[first..]
                .iter()
                .fold(false, |is_out, run| is_out | (run.start + run.len() as u32 > limit))
            {
                return None;
            } else if is_folded {
                folder.look_up(self.bytes, &runs[first..], entries);
            }
            if first == 0 && rows >= 8 * fold::SAMPLE {
                let repeats = *repeats.insert(self.numbers.dictionary.repeats_among(entries));
                is_folded = !memory.has_failed(choice, repeats);
            }
        }
        if !is_folded {
            self.values.fill(0);
            return Some(());
        }
        folder.finish(runs, self.values);
        if let Some(repeats) = repeats.filter(|_| runs.len() > rows - rows / 32) {
            memory.note_failure(choice, repeats);
        }
        Some(())
    }

    /// Writes a list of columns one level down.
    fn nested(&mut self, columns: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        self.depth = Some(self.depth + 1).filter(|&depth| depth <= MAX_DEPTH)?;
        let result = columns(self);
        self.depth -= 1;
        self.out.put_u8(op::END);
        result
    }

    fn choice(&mut self, at: &mut [u32], arm: &Arm<'_, Self>) -> Option<()> {
        self.fixed(op::CHOICE, 1, false, at);
        let arms = arms(self.values);
        self.out.put_packed(arms.len() as u64);
        for (tag, rows) in &arms {
            self.out.put_u8(*tag);
            self.out.put_packed(rows.len() as u64);
        }
        arms.into_iter().try_for_each(|(tag, rows)| {
            with_rows(at, &rows, |at| self.nested(|this| arm(this, tag, at)))
        })
    }

    fn repeat(&mut self, types: &Types, id: TypeId, at: &mut [u32], depth: usize) -> Option<()> {
        self.fixed(op::REPEAT, 2, false, at);
        let mut elements = Vec::new();
        for (row, at) in at.iter_mut().enumerate() {
            for _ in 0..self.values[row] as u16 & !CUT {
                elements.push(*at);
                // A reader counts on every element having a byte.
                *at = self.skip(types, id, *at, depth + 1).filter(|end| end > at)?;
            }
        }
        self.out.put_packed(elements.len() as u64);
        self.nested(|this| match elements.is_empty() {
            true => Some(()),
            false => this.value(types, id, &mut elements, depth + 1),
        })
    }

    /// Where the one value at `at` ends.
    fn skip(&mut self, types: &Types, id: TypeId, at: u32, depth: usize) -> Option<u32> {
        self.fuel = self.fuel.checked_sub(1).filter(|_| depth < MAX_TYPE_DEPTH)?;
        let (bytes, word) = (self.bytes, word_at(self.bytes, at as usize));
        let skip_leaf = |leaf: Leaf, at: u32| {
            leaf.parts().iter().fold(at, |at, part| match *part {
                Part::Fixed(len) => at + u32::from(len),
                Part::Packed => at + 1 + u32::from(word_at(bytes, at as usize) as u8),
                Part::Run => at + 2 + u32::from(word_at(bytes, at as usize) as u16 & !CUT),
            })
        };
        let mut next = |at: u32, id: TypeId| self.skip(types, id, at, depth + 1);
        let end = match &types.nodes[id] {
            Type::Leaf(Leaf::Dynamic) => skip_leaf(Leaf::from_tag(word as u8)?, at + 1),
            Type::Leaf(leaf) => skip_leaf(*leaf, at),
            Type::Tuple(ids) => ids.iter().copied().try_fold(at, next)?,
            Type::Struct(shape) => shape.fields.iter().map(|field| field.1).try_fold(at, next)?,
            Type::Sequence(id) => {
                (0..word as u16 & !CUT).try_fold(at + 2, |at, _| next(at, *id))?
            }
            Type::Enum(variants) => {
                let len = tag_len(variants.len());
                let shape = variants.get((word & mask(len)) as usize);
                let fields = shape.iter().flat_map(|shape| &shape.fields);
                fields.map(|field| field.1).try_fold(at + len as u32, next)?
            }
        };
        ((end as usize) < bytes.len()).then_some(end)
    }
}

/// Writes the columns of the rows that have one tag.
type Arm<'a, S> = dyn Fn(&mut S, u8, &mut [u32]) -> Option<()> + 'a;
