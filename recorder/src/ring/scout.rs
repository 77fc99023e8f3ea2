//! Finding out whether a task that began on another thread lies in an async span's tree.
//!
//! A poll names its span but not that span's parent. Only the chunk that has the span's beginning
//! tells, and the thread which wrote that chunk may never go round its ring. So this thread reads the
//! chunk.

use crate::run::{Run, stories::StoryRoom};
use ringtape_format::{
    chunk::Chunk,
    link::Link,
    story::{
        shelf::{Slot, Wanted},
        tree::{self, Tree},
        walk::Records,
    },
};
use std::{cell::Cell, sync::atomic::AtomicU64, sync::atomic::Ordering::Relaxed};

/// How many stretches of other threads' records one story looks through at one chunk switch.
const STRETCHES: usize = 32;
/// How long a chain of tasks a scout follows, each spawned by the one before it on another thread.
const MAX_DEPTH: usize = 3;

/// A thread's serial, and the numbers of the first record and of that after the last.
type Stretch = (u32, u64, u64);

pub struct Scout<'a> {
    run: &'a Run,
    room: &'a StoryRoom,
    slot: Slot<'static, AtomicU64>,
    wanted: Wanted,
    /// How many more chunks this chunk switch may look through, for all stories.
    walks_left: &'a Cell<usize>,
    /// What has been looked through, or has nothing to tell. Unused entries have the serial 0.
    known: [Cell<Stretch>; STRETCHES],
    depth: Cell<usize>,
    has_given_up: Cell<bool>,
}

impl<'a> Scout<'a> {
    pub fn new(
        run: &'a Run,
        room: &'a StoryRoom,
        slot: Slot<'static, AtomicU64>,
        wanted: Wanted,
        walks_left: &'a Cell<usize>,
    ) -> Self {
        let (known, depth, has_given_up) =
            ([const { Cell::new((0, 0, 0)) }; _], 0.into(), false.into());
        Self { run, room, slot, wanted, walks_left, known, depth, has_given_up }
    }

    /// Whether the tree may have members that the scout has not found.
    pub fn has_given_up(&self) -> bool {
        self.has_given_up.get()
    }

    /// Adds `span` to the slot's members, if it began inside the tree.
    pub fn look_up(&self, span: Link) {
        let used = || self.known.iter().map(Cell::get).take_while(|it| it.0 != 0);
        let has_it = |(thread, first, end): Stretch| {
            thread == span.thread() && (first..end).contains(&span.number)
        };
        if self.room.is_site_of_roots(span.site()) || used().any(has_it) {
            return;
        }
        let has_time = self.walks_left.get() > 0 && self.depth.get() < MAX_DEPTH;
        let Some(entry) = self.known.get(used().count()).filter(|_| has_time) else {
            return self.has_given_up.set(true);
        };
        // A chunk that has been overwritten has added its members to the slot already, and one from
        // before the span has none.
        let earlier =
            self.chunks_of(span.thread()).filter(|it| it.start_ticks() < self.wanted.from);
        let told_below = earlier.map(|it| it.numbers().start).max();
        let told_below =
            told_below.or_else(|| self.chunks_of(span.thread()).map(|it| it.numbers().start).min());
        let told_below = told_below.unwrap_or(u64::MAX);
        entry.set((span.thread(), 0, told_below));
        let chunk = self.chunks_of(span.thread()).find(|it| it.numbers().contains(&span.number));
        if let Some(chunk) = chunk.filter(|_| span.number >= told_below)
            && let Some(state) = chunk.state()
        {
            entry.set((span.thread(), state.head.first, state.head.end()));
            self.walks_left.update(|left| left - 1);
            self.depth.update(|depth| depth + 1);
            let look_up = |span| self.look_up(span);
            let tree = Tree::new(&self.wanted, self.slot, &look_up);
            tree::discover(tree, Records::new(chunk, &state.head, state.len), self.wanted.from);
            self.depth.update(|depth| depth - 1);
        }
    }

    /// The chunks that have records of a thread, in the rings that it took last.
    fn chunks_of(&self, serial: u32) -> impl Iterator<Item = Chunk<'static, AtomicU64>> {
        let rings = self.run.stories.rings().filter(move |it| it.owner.load(Relaxed) == serial);
        let chunks = rings.flat_map(|it| it.words.chunks(it.chunk_words)).filter_map(Chunk::new);
        chunks.filter(move |chunk| chunk.generation() != 0 && chunk.serial() == serial)
    }
}
