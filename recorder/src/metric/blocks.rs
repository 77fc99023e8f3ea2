//! The room of one lane: its blocks of cells, and private memory for what points to them.

use super::{early, id_table::IdTable};
use crate::{
    base::{memory::Arena, refusal::Refusal},
    run::{Run, catalog::CATALOG, space::Words},
};
use ringtape_format::{layout::block, totals::cell::Head, word::Word};
use std::{cell::Cell, num::NonZeroU32, sync::atomic::Ordering::*};

pub const LARGEST_BLOCK: usize = 64 << 10;
/// So many of a run's lanes take room ahead of their need. A program may have thousands.
const AMPLE_LANES: u32 = 64;

/// The words of the largest block.
const BLOCK_WORDS: u32 = LARGEST_BLOCK as u32 / 8;

/// Where the body of a cell starts among a lane's blocks, in half the room of a pointer.
#[derive(Clone, Copy)]
pub struct CellPlace(NonZeroU32);

#[derive(Default)]
pub struct Blocks {
    /// The lane's number.
    pub number: Cell<u32>,
    /// The newest block, and how many of its words are used, the head included.
    newest: Cell<Words>,
    used: Cell<usize>,
    /// The blocks that have any [`CellPlace`], numbered from 1, and the last number that was given.
    numbered: IdTable<Words>,
    last_number: Cell<u16>,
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
        self.numbered.clear();
        self.last_number.set(0);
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

    /// Whether the lane has just been refused a block.
    pub fn is_refused(&self) -> bool {
        self.no_block.holds()
    }

    /// Whether the lane takes room ahead of its need.
    pub fn is_ample(&self) -> bool {
        self.number.get() <= AMPLE_LANES
    }

    /// Starts a new block unless the newest has `len` bytes free. The new block may be smaller than
    /// `len`, but holds any one cell.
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

    /// Adds a cell, and returns its body. `format` sees the body before readers do.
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

    /// Adds a cell of zeros, and returns its place.
    pub fn place_cell(&self, run: Option<&Run>, head: Head) -> Option<CellPlace> {
        let block = self.make_room(run, (1 + usize::from(head.words)) * 8)?;
        let last = self.numbered.get(self.last_number.get().into());
        if last.is_none_or(|&last| !std::ptr::eq(last, block)) {
            let number = self.last_number.get().checked_add(1)?;
            self.with_arena(|arena| {
                self.numbered.entry(number, arena)?.set(Some(arena.leak(block)?));
                Some(())
            })?;
            self.last_number.set(number);
        }
        let place = u32::from(self.last_number.get()) * BLOCK_WORDS + self.used.get() as u32 + 1;
        self.add_cell(run, head, |_| {})?;
        NonZeroU32::new(place).map(CellPlace)
    }

    /// The `len` words at a place.
    #[inline(always)]
    pub fn words(&self, CellPlace(place): CellPlace, len: usize) -> Option<Words> {
        let block = self.numbered.get((place.get() / BLOCK_WORDS) as usize)?;
        block.get((place.get() % BLOCK_WORDS) as usize..)?.get(..len)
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
