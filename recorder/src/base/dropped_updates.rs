//! Counts of dropped updates by metric. Their room is taken when a metric gets its id, as there may
//! be none by the time that an update is dropped.

use super::link::Link;
use ringtape_format::totals::cell::dropped::{self, BLOCK_WORDS, CELLS, IDS};
use std::{
    cell::Cell,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::*},
};

const BLOCKS: usize = (u16::MAX as usize).div_ceil(IDS);

/// The blocks that hold the counts, in the order of their ids.
pub struct DroppedUpdates([Link<[AtomicU64; BLOCK_WORDS]>; BLOCKS]);

/// Which cell of a block this thread counts in. Threads take them in turn.
#[inline]
fn own_cell() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static OWN: Cell<usize> = const { Cell::new(CELLS) });
    if OWN.get() == CELLS {
        OWN.set(NEXT.fetch_add(1, Relaxed) % CELLS);
    }
    OWN.get()
}

impl DroppedUpdates {
    pub const fn new() -> Self {
        Self([const { Link::new() }; BLOCKS])
    }

    /// Makes sure of the block for `id`. `add_block` gets its first id. Callers take turns, under
    /// the catalog's lock.
    pub fn cover(
        &self,
        id: u16,
        add_block: impl FnOnce(u16) -> Option<&'static [AtomicU64]>,
    ) -> Option<()> {
        let link = &self.0[usize::from(id) / IDS];
        if link.get().is_none() {
            link.set(add_block(id - id % IDS as u16)?.first_chunk()?);
        }
        Some(())
    }

    /// Lets go of all blocks.
    pub fn forget(&self) {
        self.0.iter().for_each(Link::clear);
    }

    /// `None` if `id` has no block.
    #[inline]
    pub fn add(&self, id: u16, count: u64) -> Option<()> {
        let block = self.0[usize::from(id) / IDS].get()?;
        block[dropped::place(own_cell(), id.into())].fetch_add(count, SeqCst);
        Some(())
    }

    /// Sets all counts to zero, and gives `take` each id and count that was not.
    pub fn drain(&self, mut take: impl FnMut(u16, u64)) {
        for (first, link) in (0..).step_by(IDS).zip(&self.0) {
            let Some(block) = link.get() else { continue };
            for (id, cell) in (first..first + IDS).flat_map(|id| (0..CELLS).map(move |it| (id, it)))
            {
                let word = &block[dropped::place(cell, id)];
                if word.load(SeqCst) > 0 {
                    take(id as u16, word.swap(0, SeqCst));
                }
            }
        }
    }
}
