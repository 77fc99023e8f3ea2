//! The slots that list the open async spans, and the holders of locks that are waited for. Any thread
//! may free a slot, so each block has a word of flags, and a thread keeps to one block for as long as
//! the block has room.

use super::{Run, catalog::CATALOG, value_types};
use crate::base::stack;
use crossbeam_utils::CachePadded;
use ringtape_format::{
    in_flight::{self, MAX_VALUES, OpenSpan, SLOT_WORDS, SLOTS},
    layout::control::UNLISTED_SPANS,
    link::Link,
    record::KEPT_PAYLOAD,
    word,
};
use ringtape_store::sys;
use std::cell::Cell;
use std::sync::{
    OnceLock,
    atomic::{AtomicBool, AtomicU64, Ordering::*},
};

const BLOCKS: usize = 4096usize.div_ceil(SLOTS);
/// A slot's number is its block's number times `BITS`, plus its bit in that block's flags.
const BITS: usize = 64;

#[derive(Default)]
struct Block {
    /// A bit for each slot.
    taken: AtomicU64,
    /// Set under the catalog's lock.
    slots: OnceLock<&'static [[AtomicU64; SLOT_WORDS]; SLOTS]>,
}

pub struct InFlightTable {
    blocks: Box<[CachePadded<Block>]>,
    /// Whether the file has had no room for a block.
    is_refused: AtomicBool,
    /// Whether a search has found no free slot, and none has been freed since.
    is_full: AtomicBool,
}

/// Where an open span is listed.
pub enum Listing {
    None,
    /// In a slot, with the flags of the slot's block, and its bit in those flags.
    Slot(Slot, &'static AtomicU64, u8),
    /// The span is only counted, and keeps its shortened values itself.
    Counted([u8; KEPT_PAYLOAD], u8),
}

pub type Slot = &'static [AtomicU64; SLOT_WORDS];

impl InFlightTable {
    pub fn new() -> Self {
        let blocks = (0..BLOCKS).map(|_| CachePadded::default()).collect();
        Self { blocks, is_refused: AtomicBool::new(false), is_full: AtomicBool::new(false) }
    }

    /// All spans that are listed, in no order.
    pub fn spans(&self) -> impl Iterator<Item = OpenSpan> {
        let blocks = self.blocks.iter().filter_map(|block| block.slots.get());
        blocks.flat_map(|slots| slots.iter()).filter_map(in_flight::read)
    }

    /// A free slot and its number. The search starts at the block `from`, which may be any number, and
    /// is left at the block that had room.
    pub fn take_slot(&'static self, run: &Run, from: &Cell<usize>) -> Option<(usize, Slot)> {
        if self.is_full.load(Relaxed) {
            return None;
        }
        for at in (0..BLOCKS).map(|step| (from.get() + step) % BLOCKS) {
            let block = &self.blocks[at];
            if block.slots.get().is_none() {
                self.add_block(run, block);
            }
            if let Some((slot, index)) = block.take_slot() {
                from.set(at);
                return Some((at * BITS + usize::from(index), slot));
            }
        }
        self.is_full.store(true, Relaxed);
        None
    }

    #[inline]
    pub fn slot(&self, number: usize) -> Option<Slot> {
        self.blocks.get(number / BITS)?.slots.get()?.get(number % BITS)
    }

    pub fn free_slot(&self, number: usize) {
        if let Some(slot) = self.slot(number) {
            self.free(slot, &self.blocks[number / BITS].taken, (number % BITS) as u8);
        }
    }

    #[inline(always)]
    fn free(&self, slot: Slot, taken: &AtomicU64, index: u8) {
        in_flight::clear(slot);
        taken.fetch_and(!(1 << index), Release);
        self.note_room();
    }

    /// Lets the next span search for a slot again. It stores only if it must: all threads read the flag.
    #[inline(always)]
    fn note_room(&self) {
        if self.is_full.load(Relaxed) {
            self.is_full.store(false, Relaxed);
        }
    }

    #[cold]
    #[inline(never)]
    fn add_block(&self, run: &Run, block: &Block) -> Option<()> {
        if self.is_refused.load(Relaxed) {
            return None;
        }
        let _errno = sys::KeepErrno::now();
        stack::with_room(|| {
            let mut catalog = CATALOG.lock()?;
            if block.slots.get().is_none() {
                match catalog.space_of(run)?.add_in_flight_block() {
                    Some(words) => _ = block.slots.set(in_flight::slots(words).first_chunk()?),
                    None => self.is_refused.store(true, Relaxed),
                }
            }
            Some(())
        })
    }
}

impl Block {
    /// Takes a free slot, unless the block has none or no room in the file yet.
    #[inline(always)]
    fn take_slot(&'static self) -> Option<(Slot, u8)> {
        let (slots, mut taken) = (self.slots.get()?, self.taken.load(Relaxed));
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

    /// Lists a span, or counts it if no slot is free. `from` is as for [`InFlightTable::take_slot`].
    pub fn new(run: &'static Run, from: &Cell<usize>, span: OpenSpan<&[u8]>) -> Self {
        let OpenSpan { mono, own, parent, values } = span;
        if let Some((number, slot)) = run.in_flight.take_slot(run, from) {
            let values = (values.len(), values.chunks(8).map(word::padded));
            in_flight::fill(slot, OpenSpan { mono, own, parent, values });
            let taken = &run.in_flight.blocks[number / BITS].taken;
            return Self::Slot(slot, taken, (number % BITS) as u8);
        }
        run.control().word(UNLISTED_SPANS).fetch_add(1, Relaxed);
        let mut kept = [0; _];
        let len = value_types::fit(own.site(), values, &mut kept).len();
        Self::Counted(kept, len as u8)
    }

    /// The values of the span, which is of `site`, shortened to fit `buffer`.
    pub fn values<'a>(&'a self, site: u16, buffer: &'a mut [u8; KEPT_PAYLOAD]) -> &'a [u8] {
        match self {
            Self::None => &[],
            Self::Slot(slot, ..) => {
                value_types::fit(site, in_flight::values(slot, &mut [0; MAX_VALUES / 8]), buffer)
            }
            Self::Counted(bytes, len) => &bytes[..usize::from(*len)],
        }
    }

    /// The span, which began in this epoch, has gained fields: `own` has its new site.
    pub fn amend(&self, epoch: u64, own: Link, values: &[u8]) {
        if let (Self::Slot(slot, ..), true) =
            (self, super::current().is_some_and(|run| run.epoch == epoch))
        {
            in_flight::amend(slot, own, values);
        }
    }

    /// The span, which began in this epoch, has ended.
    #[inline(always)]
    pub fn remove(&self, epoch: u64) {
        // A run that is over stays as it was; after a `fork` it is the parent's.
        let Some(run) = super::current().filter(|run| run.epoch == epoch) else { return };
        match *self {
            Self::None => {}
            Self::Slot(slot, taken, index) => run.in_flight.free(slot, taken, index),
            Self::Counted(..) => _ = run.control().word(UNLISTED_SPANS).fetch_sub(1, Relaxed),
        }
    }
}
