//! Chunks, the pieces of a ring, and both halves of the protocol that commits records to them.
//!
//! ```text
//!             open                    commit, commit, …            open (a lap later)
//!  unused ──────────► generation g ─────────────────────► full ──────────► generation g + n
//!          generation = 0, fence,    write the bytes, then          as before
//!          head, generation = g      release-store `COMMIT`
//! ```
//!
//! A reader loads the generation and the commit word, copies, and loads the generation again. If
//! it is unchanged, the copy is whole. Death at any store leaves a chunk that is unused, or whose
//! commit word covers whole records only.

use crate::{
    batch::{Batch, BatchHead, NAME_LEN, Thread},
    layout::block,
    record::{Anchor, HEAD, KEPT_PAYLOAD, MAX_OPEN, MAX_PAYLOAD, Open},
    word::{self, Word},
};
use std::sync::atomic::Ordering::Release;

// Words 0 and 1 are the block's head.
const RUN_TAG: usize = 1;
const RING: usize = 2;
const INDEX: usize = 3;
const GENERATION: usize = 4;
/// The index of the commit word.
pub const COMMIT: usize = 5;
const DROPPED: usize = 6;
const HAS_ANCHORS: usize = 7;
const THREAD: usize = 8;
const FIRST: usize = 9;
const RING_FIRST: usize = 10;
const UNLISTED: usize = 11;
const ANCHOR: usize = 12;
const START_TICKS: usize = 15;
const NAME: usize = 16;

/// The words before a chunk's records.
pub const HEAD_WORDS: usize = NAME + NAME_LEN / 8;
/// The smallest chunk, in bytes.
pub const MIN_LEN: usize = 8 << 10;
/// The largest chunk, in bytes.
pub const MAX_LEN: usize = 1 << 20;
/// Room at the end in which no record starts, so that a small record needs no check of its length.
pub const SPARE: usize = 96;
/// The bytes of an anchor, a CPU time and a thread's name, which may come before a record.
pub const CONTROL_RECORDS: usize = 3 * HEAD + size_of::<Anchor>() + 8 + NAME_LEN;

const _: () = {
    let restated = MAX_OPEN * (HEAD + size_of::<Open>() + KEPT_PAYLOAD);
    let restated = restated + HEAD + size_of::<crate::link::Entered>();
    assert!(HEAD_WORDS * 8 + restated + CONTROL_RECORDS + HEAD + MAX_PAYLOAD + SPARE <= MIN_LEN);
};

/// Added to a commit word for each numbered record. Its low half counts bytes.
pub const ONE_RECORD: u64 = 1 << 32;

/// Where a chunk lies in which ring. It never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The ring's number, from 0.
    pub ring: u32,
    /// How many chunks the ring has.
    pub chunks: u32,
    /// Which of the ring's chunks this is. It holds the generations `index + 1`, `index + 1 + chunks`,
    /// ….
    pub index: u32,
}

/// What a chunk holds at one moment, without the records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChunkState {
    /// How many chunks the ring had opened, this one included.
    pub generation: u64,
    /// How many numbered records the ring had taken before this chunk, from all its threads.
    pub ring_first: u64,
    /// How many bytes of records the chunk has. Untrusted: it may exceed the chunk.
    pub len: usize,
    /// Whether any of the records is an anchor or a name.
    pub has_anchors: bool,
    /// The thread, numbers and start of the chunk's records.
    pub head: BatchHead,
}

/// A chunk's words, which another process may change at will.
pub struct Chunk<'a, W>(&'a [W]);

impl<W> Clone for Chunk<'_, W> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<W> Copy for Chunk<'_, W> {}

impl<'a, W: Word> Chunk<'a, W> {
    /// A chunk over `words`, if they can hold its head.
    pub fn new(words: &'a [W]) -> Option<Self> {
        (words.len() >= HEAD_WORDS).then_some(Self(words))
    }

    /// Makes zeroed words an unused chunk.
    pub fn format(self, run_tag: u64, place: Place) {
        self.0[RING].set(u64::from(place.ring) | u64::from(place.chunks) << 32);
        self.0[INDEX].set(place.index.into());
        block::format(self.0, block::CHUNK, run_tag);
    }

    /// The run's tag, as the chunk's head has it now.
    #[inline(always)]
    pub fn run_tag(self) -> u64 {
        self.0[RUN_TAG].get()
    }

    /// Where the chunk lies.
    pub fn place(self) -> Place {
        let ring = self.0[RING].get();
        Place { ring: ring as u32, chunks: (ring >> 32) as u32, index: self.0[INDEX].get() as u32 }
    }

    /// The words that hold records.
    pub fn body(self) -> &'a [W] {
        &self.0[HEAD_WORDS..]
    }

    /// Gives up the old records and starts a batch. `restate` writes the first bytes of the body,
    /// and returns how many.
    #[inline(always)]
    pub fn open(
        self,
        generation: u64,
        ring_first: u64,
        head: &BatchHead,
        restate: impl FnOnce() -> usize,
    ) {
        word::write_guarded(&self.0[GENERATION], generation, || {
            let Anchor { ticks, mono, wall } = head.anchor;
            let (thread, start) = (head.thread.ids(), head.start_ticks);
            let fields = [
                head.dropped,
                0,
                thread,
                head.first,
                ring_first,
                head.unlisted,
                ticks,
                mono,
                wall,
                start,
            ];
            self.0[DROPPED..NAME].iter().zip(fields).for_each(|(word, value)| word.set(value));
            for (word, bytes) in self.0[NAME..HEAD_WORDS].iter().zip(head.thread.name.as_chunks().0)
            {
                word.set(u64::from_le_bytes(*bytes));
            }
            self.0[COMMIT].set(restate() as u64);
        });
    }

    /// The word that [`commit`] stores to.
    pub fn commit_word(self) -> &'a W {
        &self.0[COMMIT]
    }

    /// All words of the chunk, head and body.
    pub fn words(self) -> &'a [W] {
        self.0
    }

    /// Notes how many records the thread has failed to write.
    pub fn set_dropped(self, dropped: u64) {
        self.0[DROPPED].set(dropped);
    }

    /// Notes, before committing such a record, that there is an anchor or a name among the records.
    pub fn set_has_anchors(self) {
        self.0[HAS_ANCHORS].set(1);
    }

    /// The generation the chunk holds, or zero.
    pub fn generation(self) -> u64 {
        self.0[GENERATION].acquire()
    }

    /// The serial of the thread that wrote the chunk. No guard vouches for this, `start_ticks` and
    /// `numbers`, so only the ring's own thread may rely on them.
    #[inline]
    pub fn serial(self) -> u32 {
        self.0[THREAD].get() as u32
    }

    /// The counter at the chunk's start.
    #[inline]
    pub fn start_ticks(self) -> u64 {
        self.0[START_TICKS].get()
    }

    /// The numbers of the chunk's records.
    #[inline]
    pub fn numbers(self) -> std::ops::Range<u64> {
        let first = self.0[FIRST].get();
        first..first.saturating_add(self.0[COMMIT].get() >> 32)
    }

    /// What the chunk holds, unless it is unused or being opened.
    pub fn state(self) -> Option<ChunkState> {
        self.read_with(|_| ()).map(|(state, ())| state)
    }

    /// What the chunk holds and a copy of its records, unless it is unused or was overwritten
    /// meanwhile.
    pub fn read(self) -> Option<(ChunkState, Batch)> {
        let mut bytes = Vec::new();
        let state = self.append_to(&mut bytes, |_| {})?;
        Some((state, Batch { head: state.head, bytes }))
    }

    /// As [`read`](Self::read), but the records go after `bytes`. With `None` rubbish may follow them.
    /// `fetch` is given a word of each cache line that the copy will soon reach.
    pub fn append_to(self, bytes: &mut Vec<u8>, fetch: impl Fn(&W)) -> Option<ChunkState> {
        const LINE: usize = 64;
        const WORDS_AHEAD: usize = 128;
        let copy = |len: usize| {
            let (start, len) = (bytes.len(), len.min(self.body().len() * 8));
            let words = &self.body()[..len.div_ceil(8)];
            bytes.resize(start + len.next_multiple_of(LINE), 0);
            let lines = bytes[start..].as_chunks_mut::<LINE>().0;
            for (line, at) in lines.iter_mut().zip((0..).step_by(LINE / 8)) {
                words.get(at + WORDS_AHEAD).inspect(|word| fetch(word));
                word::load_into(&words[at..], line);
            }
            bytes.truncate(start + len);
        };
        self.read_with(copy).map(|(state, ())| state)
    }

    fn read_with<T>(self, body: impl FnOnce(usize) -> T) -> Option<(ChunkState, T)> {
        let (generation, (state, body)) = word::read_guarded(&self.0[GENERATION], || {
            let commit = self.0[COMMIT].acquire();
            let get = |index: usize| self.0[index].get();
            let mut name = [0; NAME_LEN];
            word::load_into(&self.0[NAME..HEAD_WORDS], &mut name);
            let head = BatchHead {
                thread: Thread::new(get(THREAD), &name),
                first: get(FIRST),
                count: commit >> 32,
                dropped: get(DROPPED),
                unlisted: get(UNLISTED),
                anchor: Anchor { ticks: get(ANCHOR), mono: get(ANCHOR + 1), wall: get(ANCHOR + 2) },
                start_ticks: get(START_TICKS),
            };
            let (len, has_anchors) = (commit as u32 as usize, get(HAS_ANCHORS) != 0);
            let ring_first = get(RING_FIRST);
            (ChunkState { generation: 0, ring_first, len, has_anchors, head }, body(len))
        })?;
        Some((ChunkState { generation, ..state }, body))
    }

    /// In a ring's first chunk: the newest generation that a drain has saved in full. It shares
    /// the word with the index, which is zero there.
    pub fn drained(self) -> u32 {
        (self.0[INDEX].acquire() >> 32) as u32
    }

    /// Sets [`drained`](Self::drained) to the low half of `generation`.
    pub fn set_drained(self, generation: u64) {
        self.0[INDEX].store(generation << 32, Release);
    }
}

/// Publishes the records written so far. `state` is [`ONE_RECORD`] for each, plus all bytes.
#[inline(always)]
pub fn commit<W: Word>(commit_word: &W, state: u64) {
    commit_word.store(state, Release);
}
