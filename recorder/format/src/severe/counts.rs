//! A block that counts the severe events of each site. A word has a site's id in its low 16 bits, and
//! the count above them. One thread writes it at a time, and a reader adds all blocks up.

use crate::{layout::block::HEAD_WORDS, word::Word};
use std::collections::BTreeMap;

const ONE: u64 = 1 << 16;

/// Counts an event of `site`. It fails if the block, whose length is a power of two, is crowded.
#[inline(always)]
pub fn add<W: Word>(block: &[W], site: u16) -> Option<()> {
    // A search starts in the first half, so it fails only if the second is full.
    let start = HEAD_WORDS + (usize::from(site) & (block.len() / 2).wrapping_sub(1));
    for word in block.get(start..)? {
        let value = word.get();
        if value as u16 == site || value == 0 {
            word.set((value | u64::from(site)).wrapping_add(ONE));
            return Some(());
        }
    }
    None
}

/// Adds a block's counts to `totals`, by site id.
pub fn read<W: Word>(block: &[W], totals: &mut BTreeMap<u16, u64>) {
    for value in block.iter().skip(HEAD_WORDS).map(W::get).filter(|&value| value != 0) {
        let total = totals.entry(value as u16).or_default();
        *total = total.saturating_add(value / ONE);
    }
}
