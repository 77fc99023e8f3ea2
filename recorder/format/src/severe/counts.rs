//! A block that counts the severe events of each site. A word has a site's id in its low 16 bits, and
//! the count above them. One thread writes it at a time, and a reader adds all blocks up.

use crate::{layout::block::HEAD_WORDS, word::Word};
use std::collections::BTreeMap;

const ONE: u64 = 1 << 16;

/// The index of the first word that a search for `site` looks at. The block's length is a power of
/// two. A search starts in the first half, so it fails only if the second is full.
#[inline(always)]
fn start<W>(block: &[W], site: u16) -> usize {
    HEAD_WORDS + (usize::from(site) & (block.len() / 2).wrapping_sub(1))
}

/// The index of the word of `site`, if it has one.
#[inline(always)]
pub fn find<W: Word>(block: &[W], site: u16) -> Option<usize> {
    search(block, site).map(|(index, _)| index)
}

#[inline(always)]
fn search<W: Word>(block: &[W], site: u16) -> Option<(usize, u64)> {
    let mut index = start(block, site);
    loop {
        match block.get(index)?.get() {
            value if value as u16 == site => return Some((index, value)),
            0 => return None,
            _ => index += 1,
        }
    }
}

/// As [`find`], but a new site gets a word. It fails if the block is crowded.
pub fn enter<W: Word>(block: &[W], site: u16) -> Option<usize> {
    find(block, site).or_else(|| {
        let free = (start(block, site)..block.len()).find(|&index| block[index].get() == 0)?;
        block[free].set(site.into());
        Some(free)
    })
}

/// Counts an event of a site that has been [entered](enter), and returns the index of its word.
#[inline(always)]
pub fn add<W: Word>(block: &[W], site: u16) -> Option<usize> {
    let (index, value) = search(block, site)?;
    block[index].set(value.wrapping_add(ONE));
    Some(index)
}

/// Adds a block's counts to `totals`, by site id.
pub fn read<W: Word>(block: &[W], totals: &mut BTreeMap<u16, u64>) {
    for value in block.iter().skip(HEAD_WORDS).map(W::get).filter(|&value| value >= ONE) {
        let total = totals.entry(value as u16).or_default();
        *total = total.saturating_add(value / ONE);
    }
}
