//! The slots that list the open async spans. Any thread may free one, so each block has a word
//! of flags, and a thread keeps to one block for as long as that has room.

use super::{Run, catalog::CATALOG, space::Words};
use crate::base::stack;
use crossbeam_utils::CachePadded;
use ringtape_format::{
    in_flight::{self, OpenSpan, SLOT_WORDS, SLOTS},
    layout::control::UNLISTED_SPANS,
    record::KEPT_PAYLOAD,
};
use ringtape_store::sys;
use std::cell::Cell;
use std::sync::{
    OnceLock,
    atomic::{AtomicBool, AtomicU64, Ordering::*},
};
use zerocopy::IntoBytes;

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
pub enum Listing {
    None,
    /// With the flags of its block, and its bit in those.
    Slot(Slot, &'static AtomicU64, u8),
    /// It is only counted, and keeps the start of its values itself.
    Counted([u64; KEPT_PAYLOAD / 8], u8),
}

type Slot = &'static [AtomicU64; SLOT_WORDS];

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
}

impl Block {
    /// Takes a free slot, unless it has none or no room in the file yet.
    #[inline(always)]
    fn take_slot(&'static self) -> Option<(Slot, u8)> {
        let (slots, mut taken) = (in_flight::slots(self.words.get()?), self.taken.load(Relaxed));
        loop {
            let index = taken.trailing_ones() as usize;
            let slot = slots.get(index)?;
            match self.taken.compare_exchange_weak(taken, taken | 1 << index, Acquire, Relaxed) {
                Ok(_) => return Some((slot, index as u8)),
                Err(now) => taken = now,
            }
        }
    }
}

impl Listing {
    /// Lists a span in this block, if that has a free slot.
    #[inline(always)]
    pub fn at_once(
        run: &'static Run,
        block: usize,
        span: OpenSpan<(usize, impl Iterator<Item = u64>)>,
    ) -> Option<Self> {
        let block = run.in_flight.blocks.get(block)?;
        let (slot, index) = block.take_slot()?;
        in_flight::fill(slot, span);
        Some(Self::Slot(slot, &block.taken, index))
    }

    /// Lists a span, or counts it if no slot is free. The search starts at the block `from`, which
    /// may be any number, and is left at the one that had room.
    pub fn new(
        run: &'static Run,
        from: &Cell<usize>,
        span: OpenSpan<(usize, impl Iterator<Item = u64>)>,
    ) -> Self {
        for at in (0..BLOCKS).map(|step| (from.get() + step) % BLOCKS) {
            let block = &run.in_flight.blocks[at];
            if block.words.get().is_none() {
                run.in_flight.add_block(run, block);
            }
            if let Some((slot, index)) = block.take_slot() {
                from.set(at);
                in_flight::fill(slot, span);
                return Self::Slot(slot, &block.taken, index);
            }
        }
        run.control().word(UNLISTED_SPANS).fetch_add(1, Relaxed);
        let ((len, words), mut kept) = (span.values, [0; _]);
        kept.iter_mut().zip(words).for_each(|(to, word)| *to = word);
        Self::Counted(kept, len.min(KEPT_PAYLOAD) as u8)
    }

    /// The start of the span's values.
    pub fn values<'a>(&'a self, buffer: &'a mut [u64; KEPT_PAYLOAD / 8]) -> &'a [u8] {
        match self {
            Self::None => &[],
            Self::Slot(slot, ..) => in_flight::values(slot, buffer),
            Self::Counted(words, len) => &words.as_bytes()[..usize::from(*len)],
        }
    }

    /// The span, which began in this epoch, has ended.
    #[inline(always)]
    pub fn remove(&self, epoch: u64) {
        // A run that is over stays as it was; after a `fork` it is the parent's.
        let Some(run) = super::current().filter(|run| run.epoch == epoch) else { return };
        match *self {
            Self::None => {}
            Self::Slot(slot, taken, index) => {
                in_flight::clear(slot);
                taken.fetch_and(!(1 << index), Release);
            }
            Self::Counted(..) => _ = run.control().word(UNLISTED_SPANS).fetch_sub(1, Relaxed),
        }
    }
}
