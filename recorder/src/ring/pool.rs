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
        space::{self, Purpose, Space, Words},
    },
};
use ringtape_format::{chunk::Chunk, run::Limit};
use ringtape_store::{ring_writer::HollowRing, sys};
use std::sync::atomic::AtomicU64;

/// So many ended threads' rings are left as they are, while the file has room.
const LEFT_ALONE: usize = 3;
/// While memory is being locked, no other thread can map any.
const LOCKED_AT_ONCE: usize = 2 << 20;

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

/// A ring that has been chosen under the locks.
enum Chosen {
    Idle(Ring),
    New(HollowRing),
}

/// A ring of `len` bytes if possible, else the best there is. `None` if nothing could be asked.
pub fn take(run: &Run, len: usize) -> Option<Option<Ring>> {
    Some(match choose_under_locks(run, len)? {
        Some(Chosen::Idle(ring)) => Some(ring),
        Some(Chosen::New(hollow)) => fill(run, hollow),
        None => None,
    })
}

fn choose_under_locks(run: &Run, len: usize) -> Option<Option<Chosen>> {
    let (mut pool, mut catalog) = (POOL.lock()?, CATALOG.lock()?);
    let space = catalog.space_of(run)?;
    if pool.1 != run.epoch {
        *pool = (List::new(), run.epoch);
    }
    let chosen = choose(&mut pool.0, space, len);
    let words = match &chosen {
        Some(Chosen::Idle(ring)) => ring.words,
        Some(Chosen::New(hollow)) => hollow.words(),
        None => &[],
    };
    // These two advise a greater cap, which is no cure for a refusal.
    if size_of_val(words) < len && (!space.was_refused || space.room(Purpose::Ring) < len) {
        run.note_limit(if words.is_empty() { Limit::NoRing } else { Limit::SmallRing });
    }
    Some(chosen)
}

fn choose(idle: &mut List<Ring>, space: &mut Space, len: usize) -> Option<Chosen> {
    let fitting = idle.iter().position(|ring| ring.len() == len);
    // The last quarter of the room goes to small rings, so that late threads still get one.
    let is_roomy = space.ring_count == 0 || space.room(Purpose::Ring) >= len + space.cap() / 4;
    let is_reused = fitting.is_some() && (idle.len() > LEFT_ALONE || !is_roomy);
    let is_large = len > space.run.config.ring_len();
    if !is_reused
        && (is_roomy || is_large)
        && let Some(hollow) = space.add_ring(len)
    {
        return Some(Chosen::New(hollow));
    }
    if !idle.is_empty() {
        return Some(Chosen::Idle(idle.remove(fitting.unwrap_or(0))));
    }
    let share = ring_len(space.room(Purpose::Ring) / 32).min(len);
    space.add_ring(share).or_else(|| space.add_ring(MIN_LEN)).map(Chosen::New)
}

/// Backs a new ring and faults it in, a slice at a time, while other threads go on. If the file
/// system fills meanwhile, the ring stays unused.
fn fill(run: &Run, mut hollow: HollowRing) -> Option<Ring> {
    let (words, len) = (hollow.words(), size_of_val(hollow.words()));
    while let Some(slice) = hollow.next_slice() {
        if !sys::populate(slice.words) {
            CATALOG.lock()?.space_of(run)?.back(slice, len)?;
        }
    }
    words.chunks(LOCKED_AT_ONCE / 8).for_each(|slice| space::keep_in_memory(run, slice));
    Some(Ring { words, chunk_words: chunk_len(len) / 8, next: 0, generation: 0, records: 0 })
}
