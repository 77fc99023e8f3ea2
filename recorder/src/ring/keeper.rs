//! Saving the stories of the worst spans from a chunk that is about to be overwritten.
//!
//! By then most spans that were among the worst at their ends have been displaced, and cost nothing.

use super::{cursor::shorten_in_ring, open_scopes::OpenScopes, pool::Ring, scout::Scout};
use crate::{
    base::{clock, stack},
    run::{
        Run,
        stories::{Holder, ListedRing, Room, Shelf, StoryPages},
    },
};
use ringtape_format::{
    chunk::{Chunk, ChunkState},
    link::Link,
    story::{
        excerpt::{Restating, Writer},
        select::{self, BEFORE, Copied, Part, Request},
        shelf::{self, Slot, Wanted},
        tree::Tree,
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
pub struct Watch {
    /// It has seen the slots with stamps up to this.
    seen: u64,
    /// The earliest start of a story that wants records which the ring still has, or `u64::MAX`.
    due: u64,
    listed: Option<&'static ListedRing>,
}

impl Watch {
    pub fn new(listed: Option<&'static ListedRing>) -> Self {
        Self { seen: 0, due: u64::MAX, listed }
    }

    /// Tells other threads whose records the ring takes from now on.
    pub fn set_owner(&self, serial: u32) {
        self.listed.inspect(|listed| listed.owner.store(serial, Relaxed));
    }
}

/// The thread that switches chunks.
#[derive(Clone, Copy)]
pub struct ThreadState<'w> {
    pub serial: u32,
    pub scopes: &'w OpenScopes,
    /// Whether it has ever worked for an async span.
    pub has_polled: bool,
}

/// Saves what stories want of the chunk that `ring` has just advanced to.
#[inline(always)]
pub fn save_stories(run: &Run, ring: &mut Ring, thread: ThreadState<'_>) {
    let is_quiet = ring.watch.seen == run.stories.latest_stamp() && ring.watch.due == u64::MAX;
    if (!is_quiet || thread.scopes.is_any_listed()) && ring.generation > ring.chunk_count() {
        save_if_due(run, ring, thread);
    }
}

#[inline(never)]
fn save_if_due(run: &Run, ring: &mut Ring, thread: ThreadState<'_>) -> Option<()> {
    let ThreadState { serial, scopes, has_polled } = thread;
    let (room, chunk) = (run.stories.room()?, ring.upcoming(0)?);
    let numbers = chunk.numbers();
    let has_open = chunk.serial() == serial
        && scopes.listed().any(|it| it.is_span() && numbers.contains(&it.begin.number));
    // The records before a span's beginning may lie in the chunk before that.
    let is_due = ring.watch.seen != run.stories.latest_stamp()
        || ring.watch.due != u64::MAX && ring.watch.due <= ring.upcoming(2)?.start_ticks();
    if !is_due && !has_open {
        return None;
    }
    stack::with_room(|| {
        let (oldest, next) = (Victim::new(ring, 0)?, Victim::new(ring, 1)?);
        let is_first_loss = ring.generation == ring.chunk_count() + 1;
        let look_ups = Cell::new(LOOK_UPS);
        let keeper = Keeper { run, room, oldest, next, is_first_loss, has_polled, look_ups };
        if has_open {
            keeper.save_open_spans(scopes);
        }
        ring.watch = keeper.save_ended_spans(ring.watch);
        Some(())
    })
}

/// One of a ring's oldest chunks.
struct Victim {
    chunk: Chunk<'static, AtomicU64>,
    state: ChunkState,
    /// The counter at the start of the chunk after it.
    end: u64,
}

impl Victim {
    fn new(ring: &Ring, later: usize) -> Option<Self> {
        let (chunk, end) = (ring.upcoming(later)?, ring.upcoming(later + 1)?.start_ticks());
        Some(Self { chunk, state: chunk.state()?, end })
    }

    fn serial(&self) -> u32 {
        self.state.head.thread.serial
    }

    fn overlaps(&self, wanted: &Wanted) -> bool {
        self.state.head.start_ticks <= wanted.until && wanted.from <= self.end
    }

    /// Whether it has any record of the span's own thread from just before its beginning to `last`.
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
    room: &'static Room,
    /// The chunk that is about to be overwritten, and the one after it.
    oldest: Victim,
    next: Victim,
    /// Whether the ring has overwritten nothing yet.
    is_first_loss: bool,
    /// See [`ThreadState::has_polled`].
    has_polled: bool,
    /// How many more chunks of other rings it may look through.
    look_ups: Cell<usize>,
}

impl Keeper<'_> {
    /// Nothing tells yet whether a span that outlasts its ring will be among the worst, so each
    /// keeps its beginning.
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

    /// Returns what the thread knows after that.
    fn save_ended_spans(&self, watch: Watch) -> Watch {
        let mut next = Watch { seen: self.run.stories.latest_stamp(), due: u64::MAX, ..watch };
        let (since, now) = (self.oldest.state.head.start_ticks, clock::precise());
        for shelf in self.room.shelves_wanting(since) {
            for (index, slot) in shelf::slots(shelf.words).enumerate() {
                let found = slot.read();
                // A slot that is being changed must be looked at again.
                if found.is_none() && slot.stamp() != 0 {
                    next.seen = watch.seen;
                }
                // An end that is yet to come is from before the counter jumped back.
                let is_pending =
                    |it: &Wanted| (since..=now.saturating_add(clock::REACH)).contains(&it.until);
                let Some((stamp, wanted)) = found.filter(|(_, it)| is_pending(it)) else {
                    continue;
                };
                if stamp > watch.seen && wanted.from < since && self.may_have_lost(&wanted) {
                    slot.mark_thinned();
                }
                self.save(shelf, index, stamp, wanted);
                if wanted.until >= self.oldest.end {
                    next.due = next.due.min(wanted.from);
                }
            }
        }
        next
    }

    /// Whether records that the ring has overwritten may have been a span's own, or in its tree.
    fn may_have_lost(&self, wanted: &Wanted) -> bool {
        !self.is_first_loss
            && (wanted.is_async && self.has_polled || wanted.span.thread() == self.oldest.serial())
    }

    /// Saves what one story wants of the oldest chunk.
    fn save(&self, shelf: &Shelf, index: usize, stamp: u64, wanted: Wanted) -> Option<()> {
        let last = if wanted.is_async { wanted.span.number } else { wanted.after };
        let (overlaps, has_own) =
            (self.oldest.overlaps(&wanted), self.oldest.has_own(wanted.span, last));
        (overlaps || has_own).then_some(())?;
        let (slot, holder) = (shelf.slot(index)?, Holder::new(shelf, index, stamp));
        let is_among_worst = shelf.is_among_worst(index);
        let quota = self.room.own_quota(is_among_worst);
        let is_whole = match wanted.is_async {
            true => self.copy_tree(slot, holder, wanted, quota),
            false => !has_own || self.copy_to_first_after(holder, wanted, Part::Own, quota),
        };
        if !is_whole {
            slot.mark_thinned();
        }
        let is_other = wanted.is_async || wanted.span.thread() != self.oldest.serial();
        if is_among_worst && overlaps && is_other {
            let quota = self.room.meanwhile_quota();
            self.copy_to_first_after(holder, wanted, Part::Meanwhile, quota);
        }
        Some(())
    }

    /// Returns whether it left nothing out.
    fn copy_tree(
        &self,
        slot: Slot<'static, AtomicU64>,
        holder: Holder,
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
        let tree = Part::Tree(Tree::new(wanted.span, slot, &look_up));
        self.copy(&self.oldest, holder, wanted, tree, quota).is_whole && !scout.has_given_up()
    }

    /// Returns whether it left nothing out. The story has no later turn if it ends between two
    /// chunks, so then the first record after it is saved now.
    fn copy_to_first_after(
        &self,
        holder: Holder,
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

    fn copy(
        &self,
        victim: &Victim,
        holder: Holder,
        wanted: Wanted,
        part: Part<'_, AtomicU64>,
        quota: usize,
    ) -> Copied {
        let holder = holder.part(victim.chunk.place().ring, matches!(part, Part::Meanwhile));
        let (mut pages, spent) = StoryPages::new(self.run, self.room, holder);
        let (chunk_end, to_nanos) = (victim.end, clock::to_nanos);
        let records = Records::new(victim.chunk, &victim.state.head, victim.state.len);
        let request = Request { wanted, part, quota, chunk_end, to_nanos };
        let restating = Restating { to_mono: clock::mono_at, shorten: shorten_in_ring };
        select::copy(&request, records, &mut Writer::new(&mut pages, spent, restating))
    }
}
