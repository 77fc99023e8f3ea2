//! Taking each record out of the rings once, in blocks that are joined from consecutive chunks.

use super::RingSource;
use crate::{archive::EventBlock, cache, ring_reader::Ring};
use ringtape_format::{
    archive::parts::{Origin, Positions},
    batch::{self, Batch, BatchHead},
    chunk::{self, Chunk, ChunkState},
    record::{self, Anchor, Role, control},
};
use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
};
use zerocopy::IntoBytes;

/// A block takes no more chunks once it has this many bytes and [`ENOUGH_RECORDS`].
const ENOUGH_BYTES: usize = 256 << 10;
/// Each frame states its strings and code tables anew, and costs a query a few reads, which takes
/// about so many records to repay.
const ENOUGH_RECORDS: u64 = 16 << 10;
/// No chunk joins a block that would then be longer.
const MAX_BLOCK: usize = chunk::MAX_LEN;

/// How far a round goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The chunks that their threads have left; a block comes out when it is large enough.
    Full,
    /// Every record that is there.
    All,
}

/// One ring's progress.
#[derive(Default)]
struct RingProgress {
    /// The newest generation that was taken to its end, or is lost.
    done: u64,
    /// The newest generation that was seen.
    newest: u64,
    /// How many of the ring's records were taken or lost.
    taken: u64,
    /// Whether the next chunk may start before `taken`.
    overlaps: bool,
    /// The thread and the count of dropped records that the last block had.
    last_drops: (u32, u64),
    /// The generation of the chunk that was last taken from, and how many of its bytes that had.
    last_read: (u64, usize),
    pending: Option<GrowingBlock>,
}

/// A block that more chunks may join.
struct GrowingBlock {
    block: EventBlock,
    first_generation: u64,
    /// The anchor in force at the block's end, where that is known without a walk.
    anchor: Option<Anchor>,
}

enum Task {
    Take { ring: u32, bytes: Range<usize>, generation: u64, is_full: bool },
    Release { ring: u32 },
}

/// A reader's place in every ring of one file.
#[derive(Default)]
pub struct BlockCollector {
    rings: BTreeMap<u32, RingProgress>,
    tasks: VecDeque<Task>,
    ready: VecDeque<EventBlock>,
    chunk: Vec<u8>,
    spare: Vec<u8>,
    lost: u64,
}

impl BlockCollector {
    /// Starts after the records that `positions` cover.
    pub fn after(positions: &Positions) -> Self {
        let progress = |taken| RingProgress { taken, overlaps: true, ..RingProgress::default() };
        let rings = positions.iter().map(|(&ring, at)| (ring, progress(*at))).collect();
        Self { rings, ..Self::default() }
    }

    /// Plans a round over what the rings hold now, for [`next`](Self::next) to carry out. Returns
    /// the largest share of a ring that was filled since the last round.
    pub fn begin(&mut self, source: &RingSource, reach: Reach) -> f64 {
        self.tasks.clear();
        let mut load = 0f64;
        for (&number, ring) in source.reader.rings() {
            let progress = self.rings.entry(number).or_default();
            let chunks = waiting(source, ring, progress.done.saturating_add(1));
            let newest = chunks.last().map_or(progress.newest, |&(generation, _)| generation);
            let opened =
                newest.saturating_sub(std::mem::replace(&mut progress.newest, newest).max(1));
            load = load.max(opened as f64 / f64::from(ring.chunk_count));
            let tasks = chunks.into_iter().filter_map(|(generation, bytes)| {
                let (ring, bytes, is_full) = (number, bytes.clone(), generation < newest);
                (is_full || reach == Reach::All).then_some(Task::Take {
                    ring,
                    bytes,
                    generation,
                    is_full,
                })
            });
            self.tasks.extend(tasks);
            self.tasks.extend((reach == Reach::All).then_some(Task::Release { ring: number }));
        }
        load
    }

    /// Passes over the round that was planned.
    pub fn skip(&mut self) {
        self.tasks.clear();
        self.rings
            .values_mut()
            .for_each(|progress| progress.done = progress.newest.saturating_sub(1));
    }

    /// The next block of the round.
    pub fn next(&mut self, source: &RingSource) -> Option<EventBlock> {
        while self.ready.is_empty() {
            match self.tasks.pop_front()? {
                Task::Take { ring, bytes, generation, is_full } => {
                    self.take(source, ring, &bytes, generation, is_full);
                }
                Task::Release { ring } => self.release(ring),
            }
        }
        self.ready.pop_front()
    }

    /// A whole round, at the speed of copying.
    pub fn collect(&mut self, source: &RingSource, reach: Reach) -> Vec<EventBlock> {
        self.begin(source, reach);
        let mut blocks: Vec<EventBlock> = std::iter::from_fn(|| self.next(source)).collect();
        blocks.iter_mut().for_each(|block| block.batch.bytes.shrink_to_fit());
        blocks
    }

    /// Gives back a block's memory, for the next.
    pub fn recycle(&mut self, block: EventBlock) {
        self.spare = block.batch.bytes;
    }

    /// How many numbered records all threads had written, as far as the collector has come.
    pub fn written(&self) -> u64 {
        self.rings.values().fold(0, |sum, progress| sum.saturating_add(progress.taken))
    }

    /// How many records were overwritten before the collector came to them.
    pub fn lost(&self) -> u64 {
        self.lost
    }

    /// Lets the program reuse the chunks of `rings` whose records have all been handed out.
    pub fn mark_drained(&self, source: &RingSource, rings: impl std::ops::RangeBounds<u32>) {
        for (number, progress) in self.rings.range(rings).filter(|_| self.ready.is_empty()) {
            let held = progress.pending.as_ref().map(|pending| pending.first_generation - 1);
            let drained = held.unwrap_or(progress.done);
            let first = source.reader.rings().get(number).and_then(|ring| ring.chunks.get(&0));
            let first = first.and_then(|bytes| source.reader.chunk(bytes));
            if let Some(first) =
                first.filter(|first| drained > 0 && first.drained() != drained as u32)
            {
                first.set_drained(drained);
            }
        }
    }

    fn release(&mut self, ring: u32) {
        let pending = self.rings.get_mut(&ring).and_then(|progress| progress.pending.take());
        self.ready.extend(pending.map(|pending| pending.block));
    }

    fn take(
        &mut self,
        source: &RingSource,
        ring: u32,
        bytes: &Range<usize>,
        generation: u64,
        is_full: bool,
    ) {
        let Some(chunk) = source.reader.chunk(bytes) else { return };
        let progress = self.rings.entry(ring).or_default();
        let wanted = chunk.state().filter(|state| progress.wants(generation, state));
        // Most chunks are whole and go on where the last one ended, so one copy is enough.
        let joins = |state: &ChunkState| {
            let copy =
                |bytes: &mut Vec<u8>| chunk.append_to(bytes, cache::borrow).as_ref() == Some(state);
            let pending = progress.pending.as_mut().filter(|_| is_full && !progress.overlaps);
            pending.is_some_and(|pending| pending.join(ring, state, copy))
        };
        if let Some(state) = wanted.filter(joins) {
            self.note_taken(ring, &state, is_full);
        } else if wanted.is_some() {
            self.chunk.clear();
            if let Some(state) = chunk
                .append_to(&mut self.chunk, cache::borrow)
                .filter(|it| progress.wants(generation, it))
            {
                self.add(source, ring, &state);
                self.note_taken(ring, &state, is_full);
            }
        }
        let progress = self.rings.entry(ring).or_default();
        progress.done = if is_full { generation } else { generation - 1 };
        // Chunks are given back once their block is written. A program that waits fills one half
        // of its ring while the other is encoded.
        let chunks = source.reader.rings().get(&ring).map_or(0, |ring| ring.chunk_count);
        let limit = (MAX_BLOCK / bytes.len()).min(chunks as usize / 2) as u64;
        let is_complete = |pending: &GrowingBlock| {
            let Batch { head, bytes } = &pending.block.batch;
            generation - pending.first_generation + 1 >= limit
                || bytes.len() >= ENOUGH_BYTES && head.count >= ENOUGH_RECORDS
        };
        if progress.pending.as_ref().is_some_and(is_complete) {
            self.release(ring);
        }
    }

    /// Adds what is new of the chunk that was copied.
    fn add(&mut self, source: &RingSource, ring: u32, state: &ChunkState) {
        let progress = self.rings.entry(ring).or_default();
        let known =
            if progress.overlaps { progress.taken.saturating_sub(state.ring_first) } else { 0 };
        let (mut head, mut cut) = (state.head, None);
        let (generation, len) = progress.last_read;
        let offset = if generation == state.generation { len } else { 0 };
        if known > 0 || offset > 0 {
            let whole = Batch { head, bytes: std::mem::take(&mut self.chunk) };
            let to_mono = |anchor: &Anchor, ticks| source.moment_of(anchor, ticks).mono;
            // A chunk that cannot be walked goes in whole, for the reader to report.
            cut = whole.starting_at(head.first.saturating_add(known), offset, to_mono).ok();
            self.chunk = whole.bytes;
        }
        let records = cut.as_ref().map_or(&self.chunk, |cut| &cut.bytes);
        head = cut.as_ref().map_or(head, |cut| cut.head);
        let copy = |bytes: &mut Vec<u8>| {
            bytes.extend_from_slice(records);
            true
        };
        let new = ChunkState {
            head,
            len: records.len(),
            ring_first: records_through(state).saturating_sub(head.count),
            ..*state
        };
        if !progress.pending.as_mut().is_some_and(|pending| pending.join(ring, &new, copy)) {
            let mut bytes = std::mem::take(&mut self.spare);
            bytes.extend_from_slice(records);
            let origin = Origin { ring, records: records_through(state) };
            let block = EventBlock { batch: Batch { head, bytes }, origin };
            let anchor = Some(head.anchor).filter(|_| !state.has_anchors);
            let pending = GrowingBlock { block, first_generation: state.generation, anchor };
            self.ready.extend(progress.pending.replace(pending).map(|earlier| earlier.block));
        }
    }

    fn note_taken(&mut self, ring: u32, state: &ChunkState, is_full: bool) {
        let (progress, head) = (self.rings.entry(ring).or_default(), &state.head);
        self.lost = self.lost.saturating_add(state.ring_first.saturating_sub(progress.taken));
        (progress.taken, progress.last_read) =
            (records_through(state), (state.generation, state.len));
        (progress.overlaps, progress.last_drops) = (!is_full, (head.thread.serial, head.dropped));
    }
}

/// How many records a ring has had up to the end of a chunk.
fn records_through(state: &ChunkState) -> u64 {
    state.ring_first.saturating_add(state.head.count)
}

impl RingProgress {
    /// Whether a chunk is of `generation`, and has records, or a count of dropped ones, that were
    /// not taken yet.
    fn wants(&self, generation: u64, state: &ChunkState) -> bool {
        if state.generation != generation {
            return false;
        }
        let end = records_through(state);
        let (thread, dropped) = (state.head.thread.serial, state.head.dropped);
        let has_new_drops = dropped > 0 && self.last_drops != (thread, dropped);
        // Polls have no numbers, and a thread that only enters spans writes nothing else.
        let has_new_bytes = state.len > 0 && (generation, state.len) > self.last_read;
        if self.overlaps && end <= self.taken {
            return end == self.taken && (has_new_drops || has_new_bytes && self.last_read.0 > 0);
        }
        state.head.count > 0 || has_new_drops || has_new_bytes
    }
}

impl GrowingBlock {
    /// Adds the records of a chunk, unless they do not go on from the block's own, or `append` fails.
    fn join(
        &mut self,
        ring: u32,
        state: &ChunkState,
        append: impl FnOnce(&mut Vec<u8>) -> bool,
    ) -> bool {
        let head = &state.head;
        if !self.goes_on_with(head, state.len) {
            return false;
        }
        let Batch { head: joined, bytes } = &mut self.block.batch;
        let before = bytes.len();
        if self.anchor != Some(head.anchor) {
            let parts = [head.anchor.as_bytes()];
            record::push(bytes, control::ANCHOR, Role::Control, head.start_ticks, &parts);
        }
        let start = bytes.len();
        if !append(bytes) {
            bytes.truncate(before);
            return false;
        }
        bytes.drain(start..bytes.len() - batch::without_restated(&bytes[start..]).len());
        (joined.count, joined.dropped) = (joined.count.saturating_add(head.count), head.dropped);
        self.block.origin = Origin { ring, records: records_through(state) };
        self.anchor = Some(head.anchor).filter(|_| !state.has_anchors);
        true
    }

    fn goes_on_with(&self, next: &BatchHead, len: usize) -> bool {
        let Batch { head, bytes } = &self.block.batch;
        (head.thread, head.end()) == (next.thread, next.first)
            && head.start_ticks <= next.start_ticks
            && bytes.len().saturating_add(len) <= MAX_BLOCK
    }
}

/// The generations from `wanted` on that `ring` holds, in order, and where.
fn waiting<'a>(source: &RingSource, ring: &'a Ring, wanted: u64) -> Vec<(u64, &'a Range<usize>)> {
    let generation = |bytes| source.reader.chunk(bytes).map_or(0, Chunk::generation);
    let scan = || {
        let chunks = ring.chunks.values().map(|bytes| (generation(bytes), bytes));
        let mut found: Vec<_> = chunks.filter(|&(generation, _)| generation >= wanted).collect();
        found.sort_by_key(|&(generation, _)| generation);
        found.dedup_by_key(|&mut (generation, _)| generation);
        found
    };
    if !source.reader.is_alive() {
        return scan();
    }
    // In order, so that a chunk which opens meanwhile is not passed over. An idle ring costs two loads.
    let follow = |first: u64| {
        let chunks = (first..=u64::MAX).map_while(|next| Some((next, ring.chunk_of(next)?)));
        chunks.take_while(|&(next, bytes)| generation(bytes) == next).take(ring.chunks.len())
    };
    let found: Vec<_> = follow(wanted).collect();
    if !found.is_empty() {
        return found;
    }
    // The program has lapped the drain. The oldest chunk may be gone by now, but then it is lost
    // anyway.
    let mut found = scan();
    let newest = found.last().map_or(0, |&(generation, _)| generation);
    let oldest = newest.saturating_sub(ring.chunks.len() as u64 - 1).max(wanted);
    found.clear();
    found.extend((oldest..=newest).filter_map(|next| Some((next, ring.chunk_of(next)?))));
    found
}
