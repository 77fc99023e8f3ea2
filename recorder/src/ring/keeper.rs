//! Saving the stories of the worst spans from a chunk that is about to be overwritten.
//!
//! By then most spans that were among the worst at their ends have been displaced, and cost nothing.

use super::{cursor::shorten_in_ring, open_scopes::OpenScopes, pool::Ring, scout::Scout};
use crate::{
    base::{clock, stack},
    run::{
        Run,
        stories::{ListedRing, PageOwner, Shelf, StoryPages, StoryRoom},
    },
};
use ringtape_format::{
    chunk::{Chunk, ChunkState},
    link::Link,
    story::{
        excerpt::{Restating, Writer},
        select::{self, BEFORE, Copied, Part, Request},
        shelf::{self, Slot, Wanted},
        tree::{self, Tree},
        walk::Records,
    },
};
use std::{
    cell::Cell,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

/// How many chunks of other rings one chunk switch may look through.
const LOOK_UPS: usize = 64;

/// What a ring's thread knows of the stories that want its records.
#[derive(Clone, Copy)]
pub struct StoryWatch {
    /// The thread has seen the slots with stamps up to this.
    seen: u64,
    /// The generation at which a story may want the chunk that is overwritten, or `u64::MAX`.
    due: u64,
    listed: Option<&'static ListedRing>,
}

impl StoryWatch {
    pub fn new(listed: Option<&'static ListedRing>) -> Self {
        Self { seen: 0, due: u64::MAX, listed }
    }

    /// Notes whose records the ring takes from now on.
    pub fn set_owner(&self, serial: u32) {
        if let Some(listed) = self.listed {
            listed.owner.store(serial, Relaxed);
        }
    }
}

/// The thread that switches chunks.
#[derive(Clone, Copy)]
pub struct SwitchingThread<'w> {
    pub serial: u32,
    /// The number of the first record in the chunk that it leaves, and its next number.
    pub recent: (u64, u64),
    /// The thread's next number at the start of the ring's last lap, and at the start of this lap.
    pub laps: &'w Cell<[u64; 2]>,
    pub scopes: &'w OpenScopes,
    /// Whether the thread has ever worked for an async span.
    pub has_polled: bool,
}

/// Saves what stories want of the chunk that `ring` has just advanced to. Most often that is nothing,
/// and then this function reads no chunk, as the oldest chunk has long left the caches.
#[inline(always)]
pub fn save_stories(run: &Run, ring: &mut Ring, thread: SwitchingThread<'_>) {
    if ring.is_at_lap_start() {
        thread.laps.update(|[_, this_lap]| [this_lap, thread.recent.1]);
    }
    let (StoryWatch { seen, due, .. }, [last_lap, this_lap]) = (ring.watch, thread.laps.get());
    let is_due = seen != run.stories.latest_stamp() || due <= ring.generation;
    let old = last_lap..this_lap.min(thread.recent.0);
    let may_have_open = thread.scopes.is_any_listed() && thread.scopes.has_span_among(old);
    if (is_due || may_have_open) && ring.generation > ring.chunk_count() {
        save_with_calls(run, ring, thread, is_due);
    }
}

#[cold]
#[inline(never)]
fn save_with_calls(
    run: &Run,
    ring: &mut Ring,
    thread: SwitchingThread<'_>,
    is_due: bool,
) -> Option<()> {
    let SwitchingThread { serial, scopes, has_polled, .. } = thread;
    let (room, chunk) = (run.stories.room()?, ring.upcoming(0)?);
    let has_open = chunk.serial() == serial && scopes.has_span_among(chunk.numbers());
    if !is_due && !has_open {
        return None;
    }
    stack::with_room(|| {
        let (oldest, next) = (OldChunk::new(ring, 0)?, OldChunk::new(ring, 1)?);
        let is_first_loss = ring.generation == ring.chunk_count() + 1;
        let look_ups = Cell::new(LOOK_UPS);
        let keeper = Keeper { run, room, oldest, next, is_first_loss, has_polled, look_ups };
        if has_open {
            keeper.save_open_spans(scopes);
        }
        let earliest;
        (ring.watch.seen, earliest) = keeper.save_ended_spans(ring.watch.seen);
        ring.watch.due = earliest.map_or(u64::MAX, |from| generation_that_loses(ring, from));
        Some(())
    })
}

/// The generation at which to look again for a story that starts at the counter value `from`. It is no
/// later than when `ring` overwrites the chunk before the one that has `from`, as the records before a
/// span's beginning may lie there.
fn generation_that_loses(ring: &Ring, from: u64) -> u64 {
    let (mut early, mut late) = (1, ring.chunk_count() as usize - 2);
    while early < late {
        let middle = early.midpoint(late);
        match ring.upcoming(middle + 2).is_none_or(|chunk| from <= chunk.start_ticks()) {
            true => late = middle,
            false => early = middle + 1,
        }
    }
    ring.generation + early as u64
}

/// One of a ring's oldest chunks.
struct OldChunk {
    chunk: Chunk<'static, AtomicU64>,
    state: ChunkState,
    /// The counter at the start of the next chunk.
    end: u64,
}

impl OldChunk {
    #[inline(never)]
    fn new(ring: &Ring, later: usize) -> Option<Self> {
        let (chunk, end) = (ring.upcoming(later)?, ring.upcoming(later + 1)?.start_ticks());
        Some(Self { chunk, state: chunk.state()?, end })
    }

    fn serial(&self) -> u32 {
        self.state.head.thread.serial
    }

    fn records(&self) -> Records<'_, AtomicU64> {
        Records::new(self.chunk, &self.state.head, self.state.len)
    }

    fn overlaps(&self, wanted: &Wanted) -> bool {
        self.state.head.start_ticks <= wanted.until && wanted.from <= self.end
    }

    /// Whether the chunk has any record of the span's own thread from just before its beginning to
    /// `last`.
    fn has_own(&self, span: Link, last: u64) -> bool {
        let head = &self.state.head;
        self.serial() == span.thread()
            && head.first <= last
            && span.number.saturating_sub(BEFORE) < head.end()
    }
}

/// One chunk switch's work.
struct Keeper<'r> {
    run: &'r Run,
    room: &'static StoryRoom,
    /// The chunk that is about to be overwritten, and the one after it.
    oldest: OldChunk,
    next: OldChunk,
    /// Whether the ring has overwritten nothing yet.
    is_first_loss: bool,
    /// See [`SwitchingThread::has_polled`].
    has_polled: bool,
    /// How many more chunks of other rings this chunk switch may look through.
    look_ups: Cell<usize>,
}

impl Keeper<'_> {
    /// Nothing tells yet whether a span that outlasts its ring will be among the worst, so each such
    /// span keeps its beginning.
    #[inline(never)]
    fn save_open_spans(&self, scopes: &OpenScopes) {
        let (head, serial) = (&self.oldest.state.head, self.oldest.serial());
        let has_ended = |span: Link| {
            span.thread() == serial && scopes.listed().all(|it| it.begin.number != span.number)
        };
        for scope in scopes.listed().filter(|it| it.is_span()) {
            let (from, until) = (scope.begin.ticks, clock::precise());
            let span = Link::new(serial, scope.begin.number, scope.site());
            let wanted = Wanted { span, from, until, after: u64::MAX, ..Wanted::default() };
            if (head.first..head.end()).contains(&span.number)
                && let Some(holder) = self.run.stories.list_open(&wanted, has_ended)
            {
                let duration = clock::to_nanos(until.saturating_sub(from));
                let quota = self.room.own_quota(false);
                self.copy(&self.oldest, holder, Wanted { duration, ..wanted }, Part::Own, quota);
            }
        }
    }

    /// Takes the latest stamp that the thread had `seen`. Returns the latest stamp that it has seen
    /// now, and the earliest start of a story that wants later chunks.
    #[inline(never)]
    fn save_ended_spans(&self, seen: u64) -> (u64, Option<u64>) {
        let (mut seen_now, mut earliest) = (self.run.stories.latest_stamp(), None::<u64>);
        let (since, now) = (self.oldest.state.head.start_ticks, clock::precise());
        for shelf in self.room.shelves_wanting(since) {
            for (index, slot) in shelf::slots(shelf.words).enumerate() {
                let found = slot.read();
                // A slot that is being changed must be looked at again.
                if found.is_none() && slot.stamp() != 0 {
                    seen_now = seen;
                }
                // An end that is yet to come is from before the counter jumped back.
                let is_pending =
                    |it: &Wanted| (since..=now.saturating_add(clock::REACH)).contains(&it.until);
                let Some((stamp, wanted)) = found.filter(|(_, it)| is_pending(it)) else {
                    continue;
                };
                let began = wanted.from.saturating_add(wanted.before);
                if stamp > seen && began < since && self.may_have_lost(&wanted) {
                    slot.mark_thinned();
                }
                self.save(shelf, index, stamp, wanted);
                if wanted.until >= self.oldest.end {
                    earliest = Some(earliest.map_or(wanted.from, |it| it.min(wanted.from)));
                }
            }
        }
        (seen_now, earliest)
    }

    /// Whether records that the ring has overwritten may have been a span's own, or in its tree.
    fn may_have_lost(&self, wanted: &Wanted) -> bool {
        !self.is_first_loss
            && (wanted.has_tree() && self.has_polled
                || wanted.span.thread() == self.oldest.serial())
    }

    /// Saves what one story wants of the oldest chunk.
    fn save(&self, shelf: &Shelf, index: usize, stamp: u64, wanted: Wanted) -> Option<()> {
        let last = if wanted.is_async { wanted.span.number } else { wanted.after };
        let (overlaps, has_own) =
            (self.oldest.overlaps(&wanted), self.oldest.has_own(wanted.span, last));
        if !overlaps && !has_own {
            return None;
        }
        let (slot, holder) = (shelf.slot(index)?, PageOwner::new(shelf, index, stamp));
        let is_among_worst = shelf.is_among_worst(index);
        let quota = self.room.own_quota(is_among_worst);
        let is_own_plain = !wanted.is_async && wanted.span.thread() == self.oldest.serial();
        if is_own_plain && wanted.is_lent {
            // Other threads know a closure's span only by its link, so they must learn the members.
            let tree = Tree::new(&wanted, slot, &drop);
            tree::discover(tree, self.oldest.records(), wanted.from);
        }
        let is_whole = match wanted.has_tree() && !is_own_plain {
            true => self.copy_tree(slot, holder, wanted, quota),
            false => !has_own || self.copy_to_first_after(holder, wanted, Part::Own, quota),
        };
        if !is_whole {
            slot.mark_thinned();
        }
        // What the span's own thread did before the call lies outside the span too.
        let is_other = !is_own_plain || wanted.before > 0;
        if is_among_worst && overlaps && is_other {
            let quota = self.room.meanwhile_quota();
            self.copy_to_first_after(holder, wanted, Part::Meanwhile, quota);
        }
        Some(())
    }

    /// Copies the records of an async span's tree. Returns whether nothing was left out.
    #[inline(never)]
    fn copy_tree(
        &self,
        slot: Slot<'static, AtomicU64>,
        holder: PageOwner,
        wanted: Wanted,
        quota: usize,
    ) -> bool {
        let scout = Scout::new(self.run, self.room, slot, wanted, &self.look_ups);
        let look_up = |span: Link| {
            // This thread's earlier chunks have told their members already.
            if span.thread() != self.oldest.serial() {
                scout.look_up(span);
            }
        };
        let tree = Part::Tree(Tree::new(&wanted, slot, &look_up));
        self.copy(&self.oldest, holder, wanted, tree, quota).is_whole && !scout.has_given_up()
    }

    /// Copies one part of a story, and returns whether nothing was left out. The story has no later
    /// turn if it ends between two chunks, so then the first record after it is saved now.
    fn copy_to_first_after(
        &self,
        holder: PageOwner,
        wanted: Wanted,
        part: Part<'_, AtomicU64>,
        quota: usize,
    ) -> bool {
        let Copied { is_whole, goes_on } = self.copy(&self.oldest, holder, wanted, part, quota);
        if goes_on && wanted.until < self.oldest.end && self.next.serial() == self.oldest.serial() {
            self.copy(&self.next, holder, wanted, part, quota);
        }
        is_whole
    }

    #[inline(never)]
    fn copy(
        &self,
        victim: &OldChunk,
        holder: PageOwner,
        wanted: Wanted,
        part: Part<'_, AtomicU64>,
        quota: usize,
    ) -> Copied {
        let holder = holder.part(victim.chunk.place().ring, matches!(part, Part::Meanwhile));
        let (mut pages, spent) = StoryPages::new(self.run, self.room, holder);
        let (chunk_end, to_nanos) = (victim.end, clock::to_nanos);
        let request = Request { wanted, part, quota, chunk_end, to_nanos };
        let restating = Restating { to_mono: clock::mono_at, shorten: shorten_in_ring };
        select::copy(&request, victim.records(), &mut Writer::new(&mut pages, spent, restating))
    }
}
