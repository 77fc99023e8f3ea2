//! Folding a column of numbers: each value is either fresh, or names an earlier fresh value.

use crate::wire::Malformed;
use std::hint::select_unpredictable;

/// The slots of a table, which fits the processor's first cache.
const SLOTS: usize = 8 << 10;
/// How many slots are tried before a value is forgotten, so that no input makes folding slow.
const PROBES: usize = 4;
/// The low bits of a slot hold a code, and the others more bits of its value's hash.
const CODE_BITS: u32 = 22;

/// How many values tell whether a column repeats more than it did.
pub(super) const SAMPLE: usize = 128;

/// A hash table of one column's codes. A value that it has forgotten is fresh again.
struct CodeTable {
    /// The hash table's slots. Zero is empty.
    slots: Box<[u32; SLOTS]>,
    /// The slots that are not empty, so that a short column does not pay for clearing all.
    used: Vec<u16>,
}

impl Default for CodeTable {
    fn default() -> Self {
        Self { slots: vec![0; SLOTS].try_into().expect("it has that length"), used: Vec::new() }
    }
}

impl CodeTable {
    fn clear(&mut self) {
        self.used.drain(..).for_each(|at| self.slots[usize::from(at) % SLOTS] = 0);
    }

    /// The first slot for a hash, and the bits that its slot has above the code.
    #[inline(always)]
    fn place(hash: u64) -> (usize, u32) {
        ((hash >> (64 - SLOTS.ilog2())) as usize, ((hash >> 40) as u32) << CODE_BITS)
    }

    /// The code whose value `is_equal`, given its index. Otherwise 0, and the value with this
    /// hash is noted as the one after `known` others.
    #[inline(always)]
    fn code(&mut self, hash: u64, known: usize, is_equal: impl Fn(usize) -> bool) -> u64 {
        let (first, check) = Self::place(hash);
        let mut free = first;
        for at in (first..first + PROBES).map(|at| at % SLOTS) {
            let code = self.slots[at] ^ check;
            if self.slots[at] == 0 {
                free = at;
                break;
            } else if code >> CODE_BITS == 0 && is_equal(code as usize - 1) {
                return code.into();
            }
        }
        if (known + 1) >> CODE_BITS == 0 {
            self.slots[free] = check | (known as u32 + 1);
            self.used.push(free as u16);
        }
        0
    }
}

/// Folds columns, and keeps its buffers between them. A column's codes are zero for the next fresh
/// value, and else the number of an earlier one, from 1.
#[derive(Default)]
pub(super) struct Dictionary {
    table: CodeTable,
}

impl Dictionary {
    /// The codes and the fresh values, unless more than `most` are fresh.
    pub fn fold_numbers(&mut self, values: &[u64], most: usize) -> Option<[Vec<u64>; 2]> {
        self.table.clear();
        let (mut codes, mut fresh) = (Vec::with_capacity(values.len()), Vec::new());
        for &value in values {
            let code = self.table.code(mix(value), fresh.len(), |index| fresh[index] == value);
            codes.push(code);
            if code == 0 {
                (fresh.len() < most).then(|| fresh.push(value))?;
            }
        }
        Some([codes, fresh])
    }

    /// How many of `values` repeat an earlier one.
    pub fn repeats_among(&mut self, values: &[u64]) -> u32 {
        self.fold_numbers(values, usize::MAX).map_or(0, |[_, fresh]| values.len() - fresh.len())
            as u32
    }
}

/// A hash whose high bits are good.
#[inline(always)]
pub(super) fn mix(value: u64) -> u64 {
    (value ^ value >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// How many fresh values `codes` call for.
pub(super) fn fresh_count(codes: &[u64]) -> usize {
    codes.iter().filter(|&&code| code == 0).count()
}

/// Replaces each of `codes` with its value.
pub(super) fn unfold(codes: &mut [u64], fresh: &[u64]) -> Result<(), Malformed> {
    const UNKNOWN: Malformed = Malformed("a column repeats a value that it does not have");
    let mut used = 0;
    for code in codes {
        used += u64::from(*code == 0);
        let number = select_unpredictable(*code == 0, used, *code);
        let value = usize::try_from(number - 1).ok().and_then(|index| fresh.get(index));
        *code = *value.ok_or(UNKNOWN)?;
    }
    if used == fresh.len() as u64 { Ok(()) } else { Err(UNKNOWN) }
}
