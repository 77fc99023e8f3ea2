//! Counters and histograms from before the first recording.
//!
//! Their lanes are like any other, but in private memory. The recording gets a copy of each block.
//! A thread may be in the middle of an update just then, so it copies its own blocks again when it
//! gives up its lane.
//!
//! What was counted before a fork goes to the first process that starts a recording, which may be a
//! daemon whose parent never does.

use super::shared::SHARED_CELLS;
use crate::{
    base::{dropped_updates::DroppedUpdates, hot::HOT, memory::List, refusal::Refusal},
    run::{
        self, Run,
        catalog::CATALOG,
        space::{Space, Words},
    },
};
use ringtape_format::{
    layout::block,
    totals::{
        FIRST_EARLY_LANE, Totals,
        cell::{Head, Kind, band_summary, counts, dropped, summary},
    },
    word::Word,
};
use ringtape_store::sys;
use std::{
    ptr,
    sync::atomic::{AtomicU32, AtomicU64, Ordering::*},
};

/// The most bytes in all early blocks. A program may never start a recording.
const MAX_LEN: usize = 4 << 20;

static DROPPED: DroppedUpdates = DroppedUpdates::new();

/// The blocks of all early lanes. [`SHARED_CELLS`] guards them.
pub struct EarlyBlocks(List<EarlyBlock>);

#[derive(Clone, Copy)]
struct EarlyBlock {
    lane: u32,
    words: Words,
    /// The block's place in the file, once a place was asked for. The place is empty if there was no
    /// room.
    copy: Option<Words>,
    /// If other processes have the block too: a word that they share, which is set by the process that
    /// takes the block.
    claim: Option<&'static AtomicU64>,
}

impl EarlyBlocks {
    pub const fn new() -> Self {
        Self(List::new())
    }

    /// Takes the blocks that no other process has taken, and gives up the rest.
    fn claim(&mut self) {
        while let Some(word) = self.0.iter().find_map(|it| it.claim) {
            let is_taken = word.swap(1, Relaxed) != 0;
            for block in self.0.iter_mut().filter(|it| it.claim.is_some_and(|it| ptr::eq(it, word)))
            {
                (block.claim, block.copy) = (None, is_taken.then_some(&[][..]));
            }
        }
    }
}

pub fn next_lane() -> u32 {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    FIRST_EARLY_LANE | COUNT.fetch_add(1, Relaxed)
}

fn private_block(len: usize) -> Option<Words> {
    let words = CATALOG.lock()?.arena.leak_slice(len / 8, |_| AtomicU64::new(0))?;
    block::format(words, block::TOTALS, 0);
    Some(words)
}

/// A block of `len` bytes, if there is room. `None` if the thread has interrupted itself.
pub fn add_block(lane: u32, len: usize) -> Option<Option<Words>> {
    let EarlyBlocks(blocks) = &mut SHARED_CELLS.lock()?.early_blocks;
    let used: usize = blocks.iter().map(|it| size_of_val(it.words)).sum();
    let words = (used + len <= MAX_LEN).then(|| private_block(len)).flatten();
    Some(
        words.filter(|words| {
            blocks.push(EarlyBlock { lane, words, copy: None, claim: None }).is_some()
        }),
    )
}

pub fn count_dropped_update(id: u16) {
    static NO_MEMORY: Refusal = Refusal::new();
    if DROPPED.add(id, 1).is_none() && !NO_MEMORY.holds() {
        let Some(mut catalog) = CATALOG.lock() else { return };
        let words =
            |_| Some(&*catalog.arena.leak_slice(dropped::BLOCK_WORDS, |_| AtomicU64::new(0))?);
        if DROPPED.cover(id, words).and_then(|()| DROPPED.add(id, 1)).is_none() {
            NO_MEMORY.remember();
        }
    }
    // A recording that has started meanwhile may have taken the counts already.
    if let Some(run) = run::current() {
        carry_dropped_updates(run);
    }
}

fn carry_dropped_updates(run: &Run) {
    DROPPED.drain(|id, count| run.count_dropped_updates(id, count));
}

/// Copies all early totals into a recording that has just started.
pub fn carry_over(run: &Run) {
    HOT.is_early.store(false, SeqCst);
    copy_blocks(run, |_| true);
    carry_dropped_updates(run);
}

/// Copies the blocks of the lanes whose numbers pass `is_wanted`.
pub fn copy_blocks(run: &Run, is_wanted: impl Fn(u32) -> bool) -> Option<()> {
    let (mut shared, mut catalog) = (SHARED_CELLS.lock()?, CATALOG.lock()?);
    let space = catalog.space_of(run)?;
    shared.early_blocks.claim();
    for block in shared.early_blocks.0.iter_mut().filter(|it| is_wanted(it.lane)) {
        let copy = block.copy.unwrap_or_else(|| block.find_place(space));
        block.copy = Some(copy);
        let used = block.words[block::USED].acquire();
        let contents = block::HEAD_WORDS..block::HEAD_WORDS + used as usize / 8;
        if let Some(to) = copy.get(contents.clone()) {
            to.iter().zip(&block.words[contents]).for_each(|(to, from)| to.set(from.get()));
            copy[block::USED].store(used, Release);
        }
    }
    Some(())
}

impl EarlyBlock {
    /// Finds room for a copy of the block. Without any, the block's updates count as dropped: a
    /// counter's as one, as their number is not known.
    fn find_place(&self, space: &mut Space) -> Words {
        let len = size_of_val(self.words);
        space.grow_totals(self.lane, len).unwrap_or_else(|| {
            space.note_if_capped(len);
            Totals::each_cell(self.words, |Head { kind, metric, .. }, body| {
                let count = match Kind::from_code(kind) {
                    Some(Kind::Buckets | Kind::BandBuckets) => counts::all(body).sum(),
                    Some(Kind::Summary) => {
                        body[summary::UNBUCKETED].get() + body[summary::LATEST].get().min(1)
                    }
                    Some(Kind::BandSummary) => body[band_summary::UNBUCKETED].get(),
                    Some(Kind::Counter | Kind::BandCounter) => 1,
                    _ => 0,
                };
                space.run.count_dropped_updates(metric, count);
            });
            &[]
        })
    }
}

/// Before a fork: offers the child the blocks of these lanes, which nothing writes any more.
pub fn share(lanes: impl Iterator<Item = u32>) -> Option<()> {
    let (EarlyBlocks(blocks), mut word) = (&mut SHARED_CELLS.lock()?.early_blocks, None);
    for lane in lanes {
        for block in blocks.iter_mut().filter(|it| it.lane == lane && it.copy.is_none()) {
            word = word.or_else(sys::shared_word);
            block.claim = word;
        }
    }
    Some(())
}

/// In a forked child: what was not offered to it is the parent's.
pub fn forget() {
    if let Some(mut shared) = SHARED_CELLS.lock() {
        let EarlyBlocks(blocks) = &mut shared.early_blocks;
        while let Some(index) = blocks.iter().rposition(|it| it.claim.is_none()) {
            blocks.remove(index);
        }
    }
    DROPPED.drain(|_, _| {});
}
