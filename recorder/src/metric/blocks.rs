//! The room of one lane: its blocks of cells, and private memory for what points to them.

use super::early;
use crate::{
    base::{memory::Arena, refusal::Refusal},
    run::{Run, catalog::CATALOG, space::Words},
};
use ringtape_format::{layout::block, totals::cell::Head, word::Word};
use std::{cell::Cell, sync::atomic::Ordering::*};

pub const LARGEST_BLOCK: usize = 64 << 10;
/// So many of a run's lanes take room ahead of their need. A program may have thousands.
const AMPLE_LANES: u32 = 64;

#[derive(Default)]
pub struct Blocks {
    /// The lane's number.
    pub number: Cell<u32>,
    /// The newest block, and how many of its words are used, the head included.
    newest: Cell<Words>,
    used: Cell<usize>,
    no_block: Refusal,
    arena: Cell<Arena>,
    no_memory: Refusal,
}

impl Blocks {
    /// Starts again with no block, as a new lane of `run`, or of the time before the first.
    pub fn restart(&self, run: Option<&Run>) {
        let next = |run: &Run| run.lane_count.fetch_add(1, Relaxed).wrapping_add(1);
        self.number.set(run.map_or_else(early::next_lane, next));
        self.newest.set(&[]);
        self.used.set(0);
    }

    /// Runs `take`, which fails only if the system has no memory.
    pub fn with_arena<T>(&self, take: impl FnOnce(&mut Arena) -> Option<T>) -> Option<T> {
        if self.no_memory.holds() {
            return None;
        }
        let mut arena = self.arena.take();
        let taken = take(&mut arena);
        self.arena.set(arena);
        if taken.is_none() {
            self.no_memory.remember();
        }
        taken
    }

    /// Whether it has just been refused a block.
    pub fn is_refused(&self) -> bool {
        self.no_block.holds()
    }

    /// Whether it takes room before it needs that.
    pub fn is_ample(&self) -> bool {
        self.number.get() <= AMPLE_LANES
    }

    /// Starts a new block unless the newest has `len` bytes free. The new one may be smaller than
    /// that, but holds any one cell.
    pub fn make_room(&self, run: Option<&Run>, len: usize) -> Option<Words> {
        let newest = self.newest.get();
        if size_of_val(&newest[self.used.get()..]) >= len {
            return Some(newest);
        } else if self.no_block.holds() {
            return None;
        }
        let growth = if self.is_ample() { 4 } else { 2 };
        let asked = (block::HEAD_WORDS * 8 + len).next_multiple_of(block::ALIGN);
        let wanted = (size_of_val(newest) * growth).min(LARGEST_BLOCK).max(asked);
        let added = match run {
            Some(run) => {
                let mut catalog = CATALOG.lock()?;
                let space = catalog.space_of(run)?;
                let mut grow = |len| space.grow_totals(self.number.get(), len);
                let grown = grow(wanted).or_else(|| grow(block::ALIGN));
                if grown.is_none() {
                    space.note_if_capped(block::ALIGN);
                }
                grown
            }
            None => early::add_block(self.number.get(), wanted)?,
        };
        let Some(added) = added else {
            self.no_block.remember();
            return None;
        };
        self.newest.set(added);
        self.used.set(block::HEAD_WORDS);
        Some(added)
    }

    /// Adds a cell, and returns its body. `format` sees that before readers do.
    pub fn add_cell(
        &self,
        run: Option<&Run>,
        head: Head,
        format: impl FnOnce(Words),
    ) -> Option<Words> {
        let block = self.make_room(run, (1 + usize::from(head.words)) * 8)?;
        let (body, used) = append_cell(block, self.used.get(), head, format)?;
        self.used.set(used);
        Some(body)
    }
}

/// Publishes a cell after the first `used` words of `block`. Returns its body, and the new `used`.
pub fn append_cell(
    block: Words,
    used: usize,
    head: Head,
    format: impl FnOnce(Words),
) -> Option<(Words, usize)> {
    let end = used + 1 + usize::from(head.words);
    let (first, body) = block.get(used..end)?.split_first()?;
    first.set(head.to_word());
    format(body);
    block[block::USED].store((end - block::HEAD_WORDS) as u64 * 8, Release);
    Some((body, end))
}
