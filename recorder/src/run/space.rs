//! Sharing out the ring file among rings, totals and the catalog.

use super::Run;
use crate::base::memory::List;
use ringtape_format::{layout::block, run::Limit, word::Word};
use ringtape_store::{
    ring_writer::{NoRoom, RingWriter},
    sys,
};
use std::sync::atomic::AtomicU64;

/// Room for the longest entry.
pub const CATALOG_BLOCK: usize = 64 << 10;
/// How long a full file system is left alone, in nanoseconds.
const RETRY_AFTER: u64 = 100_000_000;

pub type Words = &'static [AtomicU64];

/// What room is wanted for. The less vital leave some for the more vital.
#[derive(Clone, Copy)]
pub enum Purpose {
    Ring,
    Totals,
    Catalog,
}

/// The right to grow the file of a recording, and what has been handed out.
pub struct Space {
    pub run: &'static Run,
    writer: RingWriter,
    /// The length that the file system last refused, and when to ask for as much again.
    refused: (usize, u64),
    /// The newest catalog block, and how many bytes it holds.
    catalog: (Words, usize),
    pub ring_count: u32,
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
            totals: List::new(),
            totals_left: usize::try_from(run.config.totals_size.unwrap_or(half))
                .unwrap_or(usize::MAX),
            ended_threads: 0,
        }
    }

    pub fn descriptor(&self) -> Option<i32> {
        self.writer.descriptor()
    }

    pub fn cap(&self) -> usize {
        self.writer.cap()
    }

    /// How many more bytes the cap allows for `purpose`.
    pub fn room(&self, purpose: Purpose) -> usize {
        let held_back = match purpose {
            Purpose::Ring => self.cap() / 8,
            Purpose::Totals => self.cap() / 32,
            Purpose::Catalog => 0,
        };
        self.writer.room().saturating_sub(held_back)
    }

    /// Adds `len` zeroed bytes, which `format` makes into blocks.
    pub fn grow(
        &mut self,
        purpose: Purpose,
        len: usize,
        format: impl FnOnce(Words),
    ) -> Option<Words> {
        let now = || sys::now(sys::Clock::Monotonic);
        let (refused_len, retry_at) = self.refused;
        if len > self.room(purpose) || len >= refused_len && now() < retry_at {
            return None;
        }
        let result = self.writer.grow(len, format);
        if matches!(result, Err(NoRoom::Space)) {
            self.run.note_limit(Limit::Space);
            self.refused = (len, now() + RETRY_AFTER);
        }
        result.ok()
    }

    /// How many more bytes totals may take.
    pub fn totals_room(&self) -> usize {
        self.totals_left.min(self.room(Purpose::Totals))
    }

    /// Adds a block of totals for `lane`.
    pub fn grow_totals(&mut self, lane: u32, len: usize) -> Option<Words> {
        let left = self.totals_left.checked_sub(len)?;
        self.totals.reserve(1)?;
        let run_tag = self.run.file.run_tag();
        let words = self.grow(Purpose::Totals, len, |words| {
            words[block::LANE].set(lane.into());
            block::format(words, block::TOTALS, run_tag);
        })?;
        self.totals_left = left;
        self.totals.push(words).map(|()| words)
    }

    /// Publishes one catalog entry.
    pub fn append_entry(&mut self, entry: &[u8]) -> Option<()> {
        if block::HEAD_WORDS * 8 + self.catalog.1 + entry.len() > size_of_val(self.catalog.0) {
            let run_tag = self.run.file.run_tag();
            let format = |words| block::format(words, block::CATALOG, run_tag);
            self.catalog = (self.grow(Purpose::Catalog, CATALOG_BLOCK, format)?, 0);
            make_resident(self.run, self.catalog.0);
        }
        block::append(self.catalog.0, self.catalog.1, entry);
        self.catalog.1 += entry.len();
        Some(())
    }
}

/// Faults in words that no other thread writes yet, so that no later store has to.
pub fn make_resident(run: &Run, words: Words) {
    if !sys::populate(words) {
        words.iter().step_by(block::ALIGN / 8).for_each(|word| word.set(word.get()));
    }
    if run.config.mlock && sys::lock_in_memory(words).is_err() {
        run.note_limit(Limit::NotLocked);
    }
}
