//! The slots that list the open async spans. Any thread may free one, so each block has a word
//! of flags, and a thread keeps to one block for as long as that has room.

use super::{Run, catalog::CATALOG, space::Words};
use crate::base::stack;
use crossbeam_utils::CachePadded;
use ringtape_format::{
    in_flight::{self, OpenSpan, SLOT_WORDS, SLOTS},
    layout::control::UNLISTED_SPANS,
};
use ringtape_store::sys;
use std::sync::{
    OnceLock,
    atomic::{AtomicBool, AtomicU64, Ordering::*},
};

const BLOCKS: usize = 4096usize.div_ceil(SLOTS);

#[derive(Default)]
struct Block {
    /// A bit for each slot.
    taken: AtomicU64,
    /// Set under the catalog's lock.
    words: OnceLock<Words>,
}

pub struct InFlightTable {
    blocks: Box<[CachePadded<Block>]>,
    /// Whether the file has had no room for a block.
    is_refused: AtomicBool,
}

/// Where an open span is listed.
#[derive(Clone, Copy)]
pub struct Listing {
    run: &'static Run,
    /// The indices of its block and slot, unless it is only counted.
    place: Option<(u8, u8)>,
}

impl InFlightTable {
    pub fn new() -> Self {
        let blocks = (0..BLOCKS).map(|_| CachePadded::default()).collect();
        Self { blocks, is_refused: AtomicBool::new(false) }
    }

    /// All that are listed, in no order.
    pub fn spans(&self) -> impl Iterator<Item = OpenSpan> {
        let blocks = self.blocks.iter().filter_map(|block| block.words.get());
        blocks.flat_map(|words| in_flight::slots(words)).filter_map(in_flight::read)
    }

    #[cold]
    #[inline(never)]
    fn add_block(&self, run: &Run, block: &Block) -> Option<Words> {
        (!self.is_refused.load(Relaxed)).then_some(())?;
        let _errno = sys::KeepErrno::now();
        stack::with_room(|| {
            let mut catalog = CATALOG.lock()?;
            if block.words.get().is_none() {
                match catalog.space_of(run)?.add_in_flight_block() {
                    Some(words) => _ = block.words.set(words),
                    None => self.is_refused.store(true, Relaxed),
                }
            }
            block.words.get().copied()
        })
    }

    #[inline]
    fn take_slot(&self, run: &Run, index: usize) -> Option<(u8, &'static [AtomicU64; SLOT_WORDS])> {
        let block = &self.blocks[index];
        let mut taken = block.taken.load(Relaxed);
        while let slot @ ..SLOTS = taken.trailing_ones() as usize {
            let words = block.words.get().copied().or_else(|| self.add_block(run, block))?;
            match block.taken.compare_exchange_weak(taken, taken | 1 << slot, Acquire, Relaxed) {
                Ok(_) => return Some((slot as u8, in_flight::slots(words).get(slot)?)),
                Err(now) => taken = now,
            }
        }
        None
    }
}

impl Listing {
    /// Lists a span, or counts it if no slot is free. The search starts at the block `from`, which
    /// may be any number, and is left at the one that had room.
    #[inline]
    pub fn new(
        run: &'static Run,
        from: &mut usize,
        span: OpenSpan<(usize, impl Iterator<Item = u64>)>,
    ) -> Self {
        let mut blocks = (0..BLOCKS).map(|step| (*from + step) % BLOCKS);
        let found = blocks.find_map(|block| Some((block, run.in_flight.take_slot(run, block)?)));
        let Some((block, (slot, words))) = found else {
            run.control().word(UNLISTED_SPANS).fetch_add(1, Relaxed);
            return Self { run, place: None };
        };
        *from = block;
        in_flight::fill(words, span);
        Self { run, place: Some((block as u8, slot)) }
    }

    /// The span has ended.
    #[inline]
    pub fn remove(self) {
        // A run that is over stays as it was; after a `fork` it is the parent's.
        if super::current().is_none_or(|current| current.epoch != self.run.epoch) {
            return;
        }
        let Some((block, slot)) = self.place else {
            self.run.control().word(UNLISTED_SPANS).fetch_sub(1, Relaxed);
            return;
        };
        let block = &self.run.in_flight.blocks[usize::from(block)];
        let words = block.words.get().copied().unwrap_or_default();
        in_flight::slots(words).get(usize::from(slot)).inspect(|slot| in_flight::clear(slot));
        block.taken.fetch_and(!(1 << slot), Release);
    }
}
