//! The slots of the stacks in the file: which sample goes where, and which make way when all are taken.

use super::note;
use crate::{
    base::clock,
    ring::watched::{self, ThreadId},
    run::{Run, backtrace::Backtrace, catalog::CATALOG},
};
use ringtape_format::{
    backtrace::StackEnd,
    link::Link,
    stacks::{self, BLOCK_LEN, MAX_FILE_LEN, Obstacle, SLOT_WORDS, SampledStack, ThreadState},
    story::shelf::{self, Slot as ShelfSlot},
    value::StackFrame,
};
use ringtape_store::sys::{BlockedThread, CallStack};
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::atomic::AtomicU64,
};

/// Stacks take at most this share of the file's cap, and so many bytes.
const FILE_SHARE: usize = 32;
const MOST: usize = 4 << 20;
/// The most distinct stacks of one span.
const PER_SPAN: usize = 16;
/// When no slot is free, one in so many is freed, as choosing them takes a look at all.
const FREED_SHARE: usize = 16;

type Slot = &'static [AtomicU64; SLOT_WORDS];
/// A span's thread and number.
type Key = (u32, u64);

fn key(span: Link) -> Key {
    (span.thread(), span.number)
}

/// Where a thread was at one moment.
#[derive(Clone, PartialEq)]
pub struct StackSample {
    thread: ThreadId,
    state: ThreadState,
    frames: Vec<StackFrame>,
    end: StackEnd,
    call: String,
    file: String,
}

impl StackSample {
    pub fn running(thread: ThreadId, stack: &CallStack) -> Self {
        let frames = Backtrace::of(stack.calls.addresses()).frames().collect();
        let (call, file) = Default::default();
        Self { thread, state: ThreadState::Running, frames, end: stack.end, call, file }
    }

    pub fn blocked(
        thread: ThreadId,
        BlockedThread { call, mut file, stack }: BlockedThread,
    ) -> Self {
        if file.len() > MAX_FILE_LEN {
            let kept = file.ceil_char_boundary(file.len() - MAX_FILE_LEN + "…".len());
            file.replace_range(..kept, "…");
        }
        Self { state: ThreadState::Blocked, call, file, ..Self::running(thread, &stack) }
    }
}

/// A slot that is taken, and a copy of what it holds.
struct TakenSlot {
    slot: Slot,
    stamp: u64,
    span: Link,
    sample: StackSample,
    samples: u64,
    time: u64,
    /// When the last sample was, in ticks.
    seen: u64,
}

impl TakenSlot {
    fn store(&self, now: u64) {
        let StackSample { thread: ThreadId { serial, tid }, state, frames, end, call, file } =
            self.sample.clone();
        let &Self { stamp, span, samples, time, .. } = self;
        let (first, last) = (now, now);
        let stack = SampledStack {
            stamp,
            span,
            serial,
            tid,
            state,
            first,
            last,
            samples,
            time,
            call,
            file,
            frames,
            end,
        };
        stacks::fill(self.slot, &stack);
    }
}

pub struct StackSlots {
    run: &'static Run,
    spans: BTreeMap<Key, Vec<TakenSlot>>,
    free: Vec<Slot>,
    /// The bytes of all blocks.
    len: usize,
    last_stamp: u64,
}

impl StackSlots {
    pub fn new(run: &'static Run) -> Self {
        Self { run, spans: BTreeMap::new(), free: Vec::new(), len: 0, last_stamp: 0 }
    }

    /// Enters a sample of `span` that stands for `time` nanoseconds.
    pub fn add(&mut self, span: Link, sample: &StackSample, time: u64) {
        let (now, seen) = (clock::monotonic(), clock::precise());
        let entries = self.spans.get_mut(&key(span)).map_or(&mut [][..], |entries| entries);
        let known = entries.iter().position(|entry| entry.sample == *sample);
        let lightest = (0..entries.len()).min_by_key(|&at| entries[at].time);
        if let Some(at) = known.or(lightest.filter(|_| entries.len() >= PER_SPAN)) {
            let entry = &mut entries[at];
            (entry.samples, entry.time, entry.seen) = (entry.samples + 1, entry.time + time, seen);
            // Of the two stacks, one gets the time of both, by a chance that keeps its expected time
            // ("unbiased space saving"). A blocked thread's stack always does: it may hang there.
            let chance = seen.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 8;
            let wins = sample.state == ThreadState::Blocked || chance % entry.time.max(1) < time;
            if known.is_none() && wins {
                entry.sample = sample.clone();
                entry.store(now);
            } else {
                stacks::set_counts(entry.slot, now, entry.samples, entry.time);
            }
        } else if let Some(slot) = self.take_slot() {
            self.last_stamp += 1;
            let (stamp, sample) = (self.last_stamp, sample.clone());
            let entry = TakenSlot { slot, stamp, span, sample, samples: 1, time, seen };
            entry.store(now);
            self.spans.entry(key(span)).or_default().push(entry);
        } else {
            note(self.run, Obstacle::NoRoom);
        }
    }

    fn take_slot(&mut self) -> Option<Slot> {
        if self.free.is_empty() && self.grow().is_none() {
            self.free_least_wanted();
        }
        self.free.pop()
    }

    fn grow(&mut self) -> Option<()> {
        let block = {
            let mut catalog = CATALOG.lock()?;
            let space = catalog.space_of(self.run)?;
            (self.len < MOST.min(space.cap() / FILE_SHARE)).then(|| space.add_stacks_block())??
        };
        self.len += BLOCK_LEN;
        self.free.extend(stacks::slots(block).iter().rev());
        Some(())
    }

    /// Frees slots, which keep what they hold until they are used again.
    fn free_least_wanted(&mut self) {
        let worth = self.worth();
        let mut ranked = Vec::new();
        for (key, entries) in &mut self.spans {
            entries.sort_by_key(|entry| Reverse(entry.time));
            let of_span = entries.iter().enumerate();
            ranked.extend(of_span.map(|(at, entry)| (worth(entry, at), *key, entry.stamp)));
        }
        ranked.sort_unstable();
        for &(_, key, stamp) in &ranked[..ranked.len().div_ceil(FREED_SHARE)] {
            let Some(entries) = self.spans.get_mut(&key) else { continue };
            self.free.extend(entries.extract_if(.., |it| it.stamp == stamp).map(|it| it.slot));
        }
        self.free.reverse();
        self.spans.retain(|_, entries| !entries.is_empty());
    }

    /// How much an entry would be missed, given its position by time among its span's.
    fn worth(&self) -> impl Fn(&TakenSlot, usize) -> StackWorth + use<> {
        let mut open = Vec::new();
        watched::collect(self.run, &mut open, |_, _| true);
        let open = open.iter().map(|(_, work)| work.span);
        let open = open.chain(self.run.in_flight.spans().map(|span| span.own));
        let mut ranks = BTreeMap::from_iter(open.map(|span| (key(span), 0)));
        let mut stories = Vec::new();
        let shelves = self.run.stories.room().into_iter().flat_map(|room| room.shelves_wanting(0));
        for shelf in shelves {
            for (index, slot) in shelf::slots(shelf.words).map(ShelfSlot::read).enumerate() {
                let Some((_, story)) = slot else { continue };
                ranks
                    .entry(key(story.span))
                    .or_insert(shelf::rank(shelf.words, index).unwrap_or(0));
                stories.push(story.from..=story.until);
            }
        }
        let seen = BTreeSet::from_iter(self.spans.values().flatten().map(|entry| entry.seen));
        let during = stories.into_iter().filter(|it| !it.is_empty()).flat_map(|it| seen.range(it));
        let during = BTreeSet::from_iter(during.copied());
        move |entry, position| match ranks.get(&key(entry.span)) {
            Some(rank) => StackWorth::Wanted(Reverse((rank + 1) * (position + 1))),
            None if during.contains(&entry.seen) => StackWorth::DuringStory(entry.time),
            None => StackWorth::Past(entry.seen),
        }
    }
}

/// How much an entry would be missed. The least is freed first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum StackWorth {
    /// An entry that no story wants. The oldest is freed first.
    Past(u64),
    /// The entry was taken during a story, whose tree may have its span. The lightest is freed first.
    DuringStory(u64),
    /// The entry's span is open or has a story. The lesser stacks of each name's milder spans are freed
    /// first.
    Wanted(Reverse<usize>),
}
