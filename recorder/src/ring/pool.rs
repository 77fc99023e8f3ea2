//! Making rings, and passing those of ended threads on.

use crate::{
    base::{
        lock::{Lock, Rank},
        memory::List,
    },
    run::{
        Run,
        catalog::CATALOG,
        ring_size::{MIN_LEN, chunk_len, ring_len},
        space::{Purpose, Space, Words},
    },
};
use ringtape_format::{
    chunk::{Chunk, Place},
    run::Limit,
};
use std::sync::atomic::AtomicU64;

/// So many ended threads' rings are left as they are, while the file has room.
const LEFT_ALONE: usize = 3;

/// A ring, and how far it has been written. None of this is read back from the file.
#[derive(Clone, Copy)]
pub struct Ring {
    pub words: Words,
    chunk_words: usize,
    /// The first word of the chunk that is opened next.
    next: usize,
    /// How many chunks it has opened.
    pub generation: u64,
    /// How many numbered records it took before the open chunk.
    pub records: u64,
}

impl Ring {
    pub fn len(&self) -> usize {
        size_of_val(self.words)
    }

    pub fn chunk_count(&self) -> u64 {
        (self.words.len() >> self.chunk_words.trailing_zeros()) as u64
    }

    pub fn first_chunk(&self) -> Option<Chunk<'static, AtomicU64>> {
        Chunk::new(self.words.get(..self.chunk_words)?)
    }

    /// Moves on from a chunk with `count` numbered records, and returns the next.
    #[inline(always)]
    pub fn advance(&mut self, count: u64) -> Option<Chunk<'static, AtomicU64>> {
        let (start, end) = (self.next, self.next + self.chunk_words);
        self.next = if end < self.words.len() { end } else { 0 };
        self.generation += 1;
        self.records += count;
        Chunk::new(self.words.get(start..end)?)
    }
}

/// The rings of ended threads, oldest first, and the epoch that they are from.
pub static POOL: Lock<(List<Ring>, u64)> = Lock::new(Rank::RingPool, (List::new(), 0));

/// Keeps a ring of `run` for another thread.
pub fn give_back(run: &Run, ring: Ring) -> Option<()> {
    let mut pool = POOL.lock().filter(|pool| pool.1 == run.epoch)?;
    pool.0.push(ring)
}

/// A ring of `len` bytes if possible, else the best there is. `None` if nothing could be asked.
pub fn take(run: &Run, len: usize) -> Option<Option<Ring>> {
    let (mut pool, mut catalog) = (POOL.lock()?, CATALOG.lock()?);
    let space = catalog.space_of(run)?;
    if pool.1 != run.epoch {
        *pool = (List::new(), run.epoch);
    }
    Some(choose(&mut pool.0, space, len))
}

fn choose(idle: &mut List<Ring>, space: &mut Space, len: usize) -> Option<Ring> {
    let fitting = idle.iter().position(|ring| ring.len() == len);
    // The last quarter of the room goes to small rings, so that late threads still get one.
    let is_roomy = space.ring_count == 0 || space.room(Purpose::Ring) >= len + space.cap() / 4;
    if let Some(index) = fitting.filter(|_| idle.len() > LEFT_ALONE || !is_roomy) {
        return Some(idle.remove(index));
    }
    let is_large = len > space.run.config.ring_len();
    let ring = (is_roomy || is_large).then(|| make(space, len)).flatten().or_else(|| {
        let any = (!idle.is_empty()).then_some(0);
        fitting.or(any).map(|index| idle.remove(index))
    });
    let ring = ring.or_else(|| {
        let share = ring_len(space.room(Purpose::Ring) / 32).min(len);
        make(space, share).or_else(|| make(space, MIN_LEN))
    });
    match ring {
        None => space.run.note_limit(Limit::NoRing),
        Some(ring) if ring.len() < len => space.run.note_limit(Limit::SmallRing),
        Some(_) => {}
    }
    ring
}

fn make(space: &mut Space, len: usize) -> Option<Ring> {
    let (ring, run_tag) = (space.ring_count, space.run.file.run_tag());
    let words = space.grow(Purpose::Ring, len, |words| {
        let pieces = words.chunks(chunk_len(len) / 8);
        let chunks = pieces.len() as u32;
        for (index, chunk) in (0..).zip(pieces.filter_map(Chunk::new)) {
            chunk.format(run_tag, Place { ring, chunks, index });
        }
    })?;
    space.ring_count += 1;
    Some(Ring { words, chunk_words: chunk_len(len) / 8, next: 0, generation: 0, records: 0 })
}
