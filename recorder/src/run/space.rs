//! Sharing out the ring file among rings, totals and the catalog.

use super::{Run, ring_size::chunk_len};
use crate::base::memory::List;
use ringtape_format::{
    chunk::{Chunk, Place},
    layout::block,
    run::Limit,
    severe::page::Contents,
    word::Word,
};
use ringtape_store::{
    ring_writer::{Extent, Grown, HollowRing, RingWriter},
    sys,
};
use std::sync::atomic::AtomicU64;

/// Room for the longest entry.
pub const CATALOG_BLOCK: usize = 64 << 10;
/// How long a full file system is left alone, in nanoseconds.
const RETRY_AFTER: u64 = 100_000_000;

pub type Words = &'static [AtomicU64];

/// What room is wanted for. The less vital purposes leave some room for the more vital.
#[derive(Clone, Copy)]
pub enum Purpose {
    Ring,
    Totals,
    Severe,
    Catalog,
}

/// The right to grow the file of a recording, and what has been handed out.
pub struct Space {
    pub run: &'static Run,
    pub writer: RingWriter,
    /// The length that the system last refused, and when to ask for as much again.
    refused: (usize, u64),
    /// The newest catalog block, and how many bytes it holds.
    catalog: (Words, usize),
    pub ring_count: u32,
    /// Whether anything but the cap has been in the way.
    pub was_refused: bool,
    /// Each block of totals.
    pub totals: List<Words>,
    totals_left: usize,
    pub ended_threads: usize,
}

impl Space {
    pub fn new(run: &'static Run, writer: RingWriter) -> Self {
        let half = writer.cap() as u64 / 2;
        Self {
            run,
            writer,
            refused: (usize::MAX, 0),
            catalog: (&[], 0),
            ring_count: 0,
            was_refused: false,
            totals: List::new(),
            totals_left: usize::try_from(run.config.totals_size.unwrap_or(half))
                .unwrap_or(usize::MAX),
            ended_threads: 0,
        }
    }

    pub fn cap(&self) -> usize {
        self.writer.cap()
    }

    /// How many more bytes the cap allows for `purpose`.
    pub fn room(&self, purpose: Purpose) -> usize {
        let held_back = match purpose {
            Purpose::Ring => self.cap() / 8,
            Purpose::Totals | Purpose::Severe => self.cap() / 32,
            Purpose::Catalog => 0,
        };
        self.writer.room().saturating_sub(held_back)
    }

    /// Whether `len` more bytes are worth asking for.
    fn may_grow(&self, purpose: Purpose, len: usize) -> bool {
        let (refused_len, retry_at) = self.refused;
        len <= self.room(purpose)
            && (len < refused_len || sys::now(sys::Clock::Monotonic) >= retry_at)
    }

    fn or_note<T>(&mut self, len: usize, grown: Grown<T>) -> Option<T> {
        if let Err(limit) = grown {
            self.run.note_limit(limit);
            self.refused = (len, sys::now(sys::Clock::Monotonic) + RETRY_AFTER);
            self.was_refused = true;
        }
        grown.ok()
    }

    /// Adds `len` zeroed bytes, which `format` makes into a block.
    pub(super) fn add_block(
        &mut self,
        purpose: Purpose,
        len: usize,
        format: impl FnOnce(Words),
    ) -> Option<Words> {
        if !self.may_grow(purpose, len) {
            return None;
        }
        let grown = self.writer.add_block(len, format);
        self.or_note(len, grown).inspect(|words| keep_in_memory(self.run, words))
    }

    /// Adds a ring of `len` bytes. Backing it takes long, and needs no lock.
    pub fn add_ring(&mut self, len: usize) -> Option<HollowRing> {
        if !self.may_grow(Purpose::Ring, len) {
            return None;
        }
        let (ring, run_tag, chunk_len) = (self.ring_count, self.run.file.run_tag(), chunk_len(len));
        let grown = self.writer.add_ring(len, chunk_len, |words| {
            let chunks = (len / chunk_len) as u32;
            for (index, words) in (0..).zip(words.chunks(chunk_len / 8)) {
                if let Some(chunk) = Chunk::new(words) {
                    chunk.format(run_tag, Place { ring, chunks, index });
                }
            }
        });
        self.ring_count += u32::from(grown.is_ok());
        self.or_note(len, grown)
    }

    /// Backs a slice of a ring of `ring_len` bytes that could not be populated.
    pub fn back(&mut self, slice: Extent, ring_len: usize) -> Option<()> {
        let backed = self.writer.back(slice);
        self.or_note(ring_len, backed)
    }

    /// How many more bytes totals may take.
    pub fn totals_room(&self) -> usize {
        self.totals_left.min(self.room(Purpose::Totals))
    }

    /// Notes the cap on totals if that is why `len` bytes were not added. Other causes are noted.
    pub fn note_if_capped(&self, len: usize) {
        if len > self.totals_left {
            self.run.note_limit(Limit::Totals);
        } else if len > self.totals_room() {
            self.run.note_limit(Limit::TotalsInFile);
        }
    }

    /// Adds a block of totals for `lane`.
    pub fn grow_totals(&mut self, lane: u32, len: usize) -> Option<Words> {
        let left = self.totals_left.checked_sub(len)?;
        self.totals.reserve(1)?;
        let run_tag = self.run.file.run_tag();
        let words = self.add_block(Purpose::Totals, len, |words| {
            words[block::LANE].set(lane.into());
            block::format(words, block::TOTALS, run_tag);
        })?;
        self.totals_left = left;
        self.totals.push(words).map(|()| words)
    }

    /// Adds a block of slots for open async spans.
    pub fn add_in_flight_block(&mut self) -> Option<Words> {
        let run_tag = self.run.file.run_tag();
        let format = |words| block::format(words, block::IN_FLIGHT, run_tag);
        self.add_block(Purpose::Totals, ringtape_format::in_flight::BLOCK_LEN, format)
    }

    /// Adds a block of slots for stacks. Like stories, stacks leave room for late threads' rings.
    pub fn add_stacks_block(&mut self) -> Option<Words> {
        let (run_tag, len) = (self.run.file.run_tag(), ringtape_format::stacks::BLOCK_LEN);
        if self.room(Purpose::Ring) < len + self.cap() / 8 {
            return None;
        }
        self.add_block(Purpose::Ring, len, |words| Contents::Stacks.format(words, run_tag))
    }

    /// Publishes one catalog entry.
    pub fn append_entry(&mut self, entry: &[u8]) -> Option<()> {
        if block::HEAD_WORDS * 8 + self.catalog.1 + entry.len() > size_of_val(self.catalog.0) {
            let run_tag = self.run.file.run_tag();
            let format = |words| block::format(words, block::CATALOG, run_tag);
            self.catalog = (self.add_block(Purpose::Catalog, CATALOG_BLOCK, format)?, 0);
        }
        block::append(self.catalog.0, self.catalog.1, entry);
        self.catalog.1 += entry.len();
        Some(())
    }
}

/// Locks backed words in memory, if the run asks for that.
pub fn keep_in_memory(run: &Run, words: Words) {
    if run.config.mlock && sys::lock_in_memory(words).is_err() {
        run.note_limit(Limit::NotLocked);
    }
}
