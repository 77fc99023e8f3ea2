//! Making rings, and passing those of ended threads on.

use super::{backpressure::SinceDrainBeat, keeper::StoryWatch};
use crate::{
    base::{
        lock::{Lock, Rank},
        memory::List,
    },
    run::{
        Run,
        catalog::CATALOG,
        ring_size::{MIN_LEN, STEPS, chunk_len, ring_len},
        space::{self, Purpose, Space, Words},
    },
};
use ringtape_format::{chunk::Chunk, run::Limit};
use ringtape_store::{ring_writer::HollowRing, sys};
use std::sync::atomic::AtomicU64;

/// So many ended threads' full rings are left as they are, while the file has room.
const LEFT_ALONE: usize = 3;
/// So many bytes of ended threads' small rings are left as they are too: 4,096 threads that each filled
/// one chunk.
const HISTORY: usize = 32 << 20;
/// The most bytes that one call locks. While memory is being locked, no other thread can map any.
const LOCKED_AT_ONCE: usize = 2 << 20;

/// A ring, and how far it has been written. None of this is read back from the file.
#[derive(Clone, Copy)]
pub struct Ring {
    pub words: Words,
    chunk_words: usize,
    /// The first word of the chunk that is opened next.
    next: usize,
    /// How many chunks the ring has opened.
    pub generation: u64,
    /// How many numbered records the ring took before the open chunk.
    pub records: u64,
    /// The generation after which the ring's thread wants a larger ring. `u64::MAX` for the thread's
    /// last ring.
    pub outgrown_at: u64,
    /// What the ring's thread knows of the stories that want the ring's records.
    pub watch: StoryWatch,
    pub unheard: SinceDrainBeat,
}

/// The ring that a thread asks for.
#[derive(Clone, Copy)]
pub struct Wish {
    pub len: usize,
    /// The thread has no use for a ring of this length or less.
    pub above: usize,
    /// Whether the thread will move on to a larger ring when this ring is full.
    pub is_step: bool,
}

impl Ring {
    /// Whether the next chunk is to be in a larger ring.
    #[inline(always)]
    pub fn is_outgrown(&self) -> bool {
        self.generation >= self.outgrown_at
    }

    /// Whether the ring's thread will leave the ring before it has gone round.
    pub fn is_step(&self) -> bool {
        self.outgrown_at != u64::MAX
    }

    /// Readies the ring for the thread that wished for it. A step ends before it overwrites anything,
    /// or else before it overwrites its own records.
    fn handed_out(self, run: &Run, wish: Wish) -> Self {
        let is_step = wish.is_step && (wish.len..run.config.ring_len()).contains(&self.len());
        let lap_start = if self.has_unused_chunks() { 0 } else { self.generation };
        Self {
            outgrown_at: if is_step { lap_start + self.chunk_count() } else { u64::MAX },
            ..self
        }
    }

    fn has_unused_chunks(&self) -> bool {
        self.generation < self.chunk_count()
    }

    pub fn len(&self) -> usize {
        size_of_val(self.words)
    }

    pub fn chunk_count(&self) -> u64 {
        (self.words.len() >> self.chunk_words.trailing_zeros()) as u64
    }

    pub fn first_chunk(&self) -> Option<Chunk<'static, AtomicU64>> {
        Chunk::new(self.words.get(..self.chunk_words)?)
    }

    /// After [`advance`](Self::advance): whether that call returned the ring's first chunk.
    #[inline(always)]
    pub fn is_at_lap_start(&self) -> bool {
        self.next == self.chunk_words
    }

    /// After [`advance`](Self::advance): the chunk that is overwritten `later` turns after the chunk
    /// that `advance` returned.
    #[inline]
    pub fn upcoming(&self, later: usize) -> Option<Chunk<'static, AtomicU64>> {
        let len = self.words.len();
        let start = (self.next + len + later * self.chunk_words - self.chunk_words) % len;
        Chunk::new(self.words.get(start..start + self.chunk_words)?)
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
enum ChosenRing {
    Idle(Ring),
    New(HollowRing),
}

/// The ring of the `wish` if possible, else the best there is. `None` if nothing could be asked.
pub fn take(run: &Run, wish: Wish) -> Option<Option<Ring>> {
    let ring = match choose_under_locks(run, wish)? {
        Some(ChosenRing::Idle(ring)) => Some(ring),
        Some(ChosenRing::New(hollow)) => fill(run, hollow),
        None => None,
    };
    Some(ring.map(|ring| ring.handed_out(run, wish)))
}

fn choose_under_locks(run: &Run, wish: Wish) -> Option<Option<ChosenRing>> {
    let (mut pool, mut catalog) = (POOL.lock()?, CATALOG.lock()?);
    let space = catalog.space_of(run)?;
    if pool.1 != run.epoch {
        *pool = (List::new(), run.epoch);
    }
    let chosen = choose(&mut pool.0, space, wish);
    let len = match &chosen {
        Some(ChosenRing::Idle(ring)) => ring.len(),
        Some(ChosenRing::New(hollow)) => size_of_val(hollow.words()),
        None => wish.above,
    };
    // These two limits advise a greater cap, which is no cure for a refusal.
    if len < wish.len && (!space.was_refused || space.room(Purpose::Ring) < wish.len) {
        run.note_limit(if len == 0 { Limit::NoRing } else { Limit::SmallRing });
    }
    Some(chosen)
}

fn choose(idle: &mut List<Ring>, space: &mut Space, wish: Wish) -> Option<ChosenRing> {
    // The last quarter of the room goes to small rings, so that late threads still get one.
    let is_roomy = space.ring_count == 0
        || wish.is_step && wish.len == MIN_LEN
        || space.room(Purpose::Ring) >= wish.len + space.cap() / 4;
    if let Some(index) = ring_to_reuse(idle, space, wish, is_roomy) {
        return Some(ChosenRing::Idle(idle.remove(index)));
    }
    let may_add = is_roomy || wish.len > space.run.config.ring_len();
    if may_add && let Some(hollow) = space.add_ring(wish.len) {
        return Some(ChosenRing::New(hollow));
    }
    next_best(idle, space, wish)
}

/// The index of an idle ring of the wished length, unless its records should stay.
fn ring_to_reuse(idle: &[Ring], space: &Space, wish: Wish, is_roomy: bool) -> Option<usize> {
    let full_len = space.run.config.ring_len();
    let steps = idle.iter().map(Ring::len).filter(|len| *len < full_len && STEPS.contains(len));
    let has_enough_history = match wish.is_step {
        true => steps.sum::<usize>() >= HISTORY.min(space.cap() / 4),
        false => idle.len() - steps.count() > LEFT_ALONE,
    };
    let fits = |ring: &Ring| ring.len() == wish.len;
    let unused = idle.iter().position(|it| wish.is_step && fits(it) && it.has_unused_chunks());
    unused.or_else(|| idle.iter().position(fits).filter(|_| has_enough_history || !is_roomy))
}

/// The best ring there is, when no ring of the wished length can be added.
fn next_best(idle: &mut List<Ring>, space: &mut Space, wish: Wish) -> Option<ChosenRing> {
    let share = ring_len(space.room(Purpose::Ring) / 32).min(wish.len);
    let at_least = |least: usize| idle.iter().position(|it| it.len() >= least.max(wish.above + 1));
    let fitting = idle.iter().position(|ring| ring.len() == wish.len);
    let mut index = fitting.or(at_least(share));
    if index.is_none() {
        for len in [share, MIN_LEN] {
            if len > wish.above
                && let Some(hollow) = space.add_ring(len)
            {
                return Some(ChosenRing::New(hollow));
            }
        }
        index = at_least(0);
    }
    Some(ChosenRing::Idle(idle.remove(index?)))
}

/// Backs a new ring and faults it in, a slice at a time, while other threads go on. If the file
/// system fills meanwhile, the ring stays unused. No lock of ours is held, and the kernel's own
/// are free between slices.
fn fill(run: &Run, mut hollow: HollowRing) -> Option<Ring> {
    let (words, len) = (hollow.words(), size_of_val(hollow.words()));
    while let Some(slice) = hollow.next_slice() {
        if !sys::populate(slice.words) {
            CATALOG.lock()?.space_of(run)?.back(slice, len)?;
        }
    }
    words.chunks(LOCKED_AT_ONCE / 8).for_each(|slice| space::keep_in_memory(run, slice));
    let chunk_words = chunk_len(len) / 8;
    let watch = StoryWatch::new(run.stories.add_ring(run, words, chunk_words));
    let outgrown_at = u64::MAX;
    Some(Ring {
        words,
        chunk_words,
        next: 0,
        generation: 0,
        records: 0,
        outgrown_at,
        watch,
        unheard: SinceDrainBeat::default(),
    })
}
