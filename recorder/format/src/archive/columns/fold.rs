//! Folding repeats: each value is either fresh, or names an earlier fresh one.

use crate::wire::Malformed;

const SLOT_BITS: u32 = 12;

/// A cache of recent values. It may forget one, which is then fresh again, so no input makes it slow.
#[derive(Default)]
pub(super) struct Dictionary {
    /// Pairs of codes, the newer first. Those of earlier columns fail the comparison.
    slots: Vec<[u32; 2]>,
}

/// A column with its repeats folded.
pub(super) struct Folded<T> {
    /// Zero for the next fresh value, else the number of an earlier one, from 1.
    pub codes: Vec<u64>,
    pub fresh: Vec<T>,
}

impl Dictionary {
    pub fn fold<T: Copy + PartialEq>(
        &mut self,
        values: impl Iterator<Item = T>,
        hash: impl Fn(T) -> u64,
    ) -> Folded<T> {
        self.slots.resize(1 << SLOT_BITS, [0; 2]);
        let mut fresh = Vec::new();
        let code = |value: T| {
            let slot = &mut self.slots[(hash(value) >> (64 - SLOT_BITS)) as usize];
            let holds = |&code: &u32| fresh.get((code as usize).wrapping_sub(1)) == Some(&value);
            slot.iter().copied().find(holds).map(u64::from).unwrap_or_else(|| {
                fresh.push(value);
                *slot = [fresh.len() as u32, slot[0]];
                0
            })
        };
        Folded { codes: values.map(code).collect(), fresh }
    }
}

/// A hash whose high bits are good.
#[inline(always)]
pub(super) fn mix(value: u64) -> u64 {
    (value ^ value >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// As [`mix`], for bytes.
#[inline]
pub(super) fn mix_bytes(bytes: &[u8]) -> u64 {
    let last = match bytes.last_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => bytes.iter().fold(1, |word, &byte| word << 8 | u64::from(byte)),
    };
    let words = bytes.as_chunks().0.iter();
    words.fold(mix(last), |hash, &word| mix(hash ^ u64::from_le_bytes(word)))
}

/// How many fresh values `codes` call for.
pub(super) fn fresh_count(codes: &[u64]) -> usize {
    codes.iter().filter(|&&code| code == 0).count()
}

/// Replaces each of `codes` with its value.
pub(super) fn unfold(codes: &mut [u64], fresh: &[u64]) -> Result<(), Malformed> {
    let mut used = 0;
    for code in codes {
        used += u64::from(*code == 0);
        let number = if *code == 0 { used } else { *code };
        let value = usize::try_from(number - 1).ok().and_then(|index| fresh.get(index));
        *code = *value.ok_or(Malformed("a column repeats a value that it does not have"))?;
    }
    Ok(())
}
