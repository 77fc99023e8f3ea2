//! The run's room for the stories of its worst spans: a shelf for each name, and the pages that hold
//! their records. It grows under the catalog's lock when a name or a ring first appears. Using it
//! takes no lock and no system call.

mod pages;
mod room;

pub use pages::{PageOwner, StoryPages};
pub use room::StoryRoom;

use super::{Run, catalog::CATALOG, space::Words};
use crate::base::{clock, hash::hash, link::Link};
use ringtape_format::{
    link,
    story::shelf::{self, FIRST_FAILED, FIRST_MISSED, LAST_FAILED, LAST_MISSED, Slot, Wanted},
};
use ringtape_store::sys;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering::*};

/// So many of a name's longest spans also keep what other threads recorded meanwhile.
pub const WITH_OTHER_THREADS: usize = 4;
/// Under the coarse clock, events are stamped up to about so many nanoseconds too early.
const COARSE_LAG: u64 = 10_000_000;

/// A recorded span that has just ended.
#[derive(Clone, Copy)]
pub struct EndedSpan {
    /// The epoch of the run that has the span's records.
    pub epoch: u64,
    pub span: link::Link,
    /// A [`clock::precise`] reading, at the span's call.
    pub start: u64,
    /// The nanoseconds from the span's `start:` to its call.
    pub before: u64,
    /// The number of this thread's next record.
    pub after: u64,
    /// For an async span, the span that it began in, which may be none.
    pub parent: Option<link::Link>,
    /// See [`Wanted::is_lent`].
    pub is_lent: bool,
    pub has_failed: bool,
    pub has_missed: bool,
}

/// The spans of one name whose stories are wanted.
pub struct Shelf {
    /// The shelf's position in the [`StoryRoom`].
    pub index: usize,
    pub words: Words,
    name_hash: u64,
}

impl Shelf {
    pub fn slot(&self, index: usize) -> Option<Slot<'static, AtomicU64>> {
        shelf::slot(self.words, index)
    }

    /// Whether the span in a slot is one of the longest [few](WITH_OTHER_THREADS).
    pub fn is_among_worst(&self, index: usize) -> bool {
        shelf::rank(self.words, index).is_some_and(|rank| rank < WITH_OTHER_THREADS)
    }
}

/// A ring, for other threads to look up where a span began.
pub struct ListedRing {
    pub words: Words,
    pub chunk_words: usize,
    /// The serial of the thread that took the ring last.
    pub owner: AtomicU32,
    earlier: Option<&'static ListedRing>,
}

pub struct Stories {
    /// The latest stamp of any slot. It is all that a chunk switch looks at while nothing is wanted.
    latest_stamp: AtomicU64,
    /// The room. It is absent until the first span begins, and in a file that has no room.
    room: Link<StoryRoom>,
    is_prepared: AtomicBool,
    newest_ring: Link<ListedRing>,
    /// How many rings there are that their threads will go round.
    full_rings: AtomicUsize,
}

impl Stories {
    pub const fn new() -> Self {
        Self {
            latest_stamp: AtomicU64::new(0),
            room: Link::new(),
            is_prepared: AtomicBool::new(false),
            newest_ring: Link::new(),
            full_rings: AtomicUsize::new(0),
        }
    }

    #[inline(always)]
    pub fn latest_stamp(&self) -> u64 {
        self.latest_stamp.load(Acquire)
    }

    #[inline]
    pub fn room(&self) -> Option<&'static StoryRoom> {
        self.room.get()
    }

    /// All listed rings, newest first.
    pub fn rings(&self) -> impl Iterator<Item = &'static ListedRing> {
        std::iter::successors(self.newest_ring.get(), |ring| ring.earlier)
    }

    /// Makes the room, when a thread is warmed or else before the run's first span reads the clock. So
    /// no span is billed for it.
    #[inline]
    pub fn prepare(&self, run: &Run) {
        if !self.is_prepared.load(Relaxed) {
            self.make_room(run);
        }
    }

    #[cold]
    fn make_room(&self, run: &Run) -> Option<()> {
        let (_errno, mut catalog) = (sys::KeepErrno::now(), CATALOG.lock()?);
        let (space, arena) = catalog.space_and_arena_of(run)?;
        if !self.is_prepared.load(Relaxed) {
            let room = StoryRoom::new(space, arena, self.full_rings.load(Relaxed));
            if let Some(room) = room {
                self.room.set(room);
            }
            self.is_prepared.store(true, Relaxed);
        }
        Some(())
    }

    /// Lists a new ring, and adds the room that stories need for its records.
    pub fn add_ring(
        &self,
        run: &Run,
        words: Words,
        chunk_words: usize,
    ) -> Option<&'static ListedRing> {
        let mut catalog = CATALOG.lock()?;
        let (space, arena) = catalog.space_and_arena_of(run)?;
        let (owner, earlier) = (AtomicU32::new(0), self.newest_ring.get());
        let ring = &*arena.leak(ListedRing { words, chunk_words, owner, earlier })?;
        self.newest_ring.set(ring);
        if size_of_val(words) >= run.config.ring_len() {
            let rings = self.full_rings.fetch_add(1, Relaxed) + 1;
            if let Some(room) = self.room() {
                room.grow(space, rings);
            }
        }
        Some(ring)
    }

    /// The shelf of a name, unless there is no room for one. `None` if nothing could be asked.
    pub fn shelf_for(&self, run: &Run, name: &str) -> Option<Option<&'static Shelf>> {
        self.prepare(run);
        let name_hash = hash(name);
        let find = || self.room()?.named_shelves().find(|shelf| shelf.name_hash == name_hash);
        if let Some(shelf) = find() {
            return Some(Some(shelf));
        }
        let mut catalog = CATALOG.lock()?;
        let (space, _) = catalog.space_and_arena_of(run)?;
        let rings = self.full_rings.load(Relaxed);
        Some(find().or_else(|| self.room()?.add_shelf(space, name_hash, rings)))
    }

    /// Puts a span on its name's shelf, if it has failed, missed its deadline or is among the longest.
    /// Returns the duration that a span must now exceed to be among the longest.
    pub fn offer(&self, shelf: &'static Shelf, ended: &EndedSpan, duration: u64) -> u64 {
        let Some(room) = self.room() else { return u64::MAX };
        let &EndedSpan {
            span, start, before, after, parent, is_lent, has_failed, has_missed, ..
        } = ended;
        if let Some(parent) = parent {
            room.note_parent(span.site(), !parent.is_none());
        }
        let began = start.saturating_sub(coarse_lag());
        // A story goes back about four seconds before the call, at most.
        let before = clock::to_ticks(before.min(u32::MAX.into())).min(began);
        let (from, until, is_async) = (began - before, clock::precise(), parent.is_some());
        // A duration of zero is that of a span which is still open.
        let duration = duration.max(1);
        let wanted = Wanted { span, duration, from, before, until, after, is_async, is_lent };
        let next_stamp = || self.next_stamp(room, shelf, until);
        let as_first_or_last = |first, last| {
            let index = if shelf.slot(first)?.stamp() == 0 { first } else { last };
            let slot = shelf.slot(index)?;
            let stamp = if index == first { 0 } else { slot.stamp() };
            Some((index, slot.replace(stamp, &wanted, next_stamp)?))
        };
        let failed = has_failed.then(|| as_first_or_last(FIRST_FAILED, LAST_FAILED)).flatten();
        let missed = has_missed.then(|| as_first_or_last(FIRST_MISSED, LAST_MISSED)).flatten();
        let longest = shelf::offer(shelf.words, &wanted, next_stamp);
        if let Some((index, stamp)) = longest.or(failed).or(missed) {
            room.adopt_beginning(&wanted, PageOwner::new(shelf, index, stamp));
        }
        shelf::floor(shelf.words)
    }

    /// Puts a span that is still open on the shelf of such spans. It takes the slot of a span that
    /// `has_ended`, or else the oldest.
    pub fn list_open(
        &self,
        wanted: &Wanted,
        has_ended: impl Fn(link::Link) -> bool,
    ) -> Option<PageOwner> {
        let room = self.room()?;
        let shelf = room.open_shelf()?;
        let age = |slot: Slot<'_, _>| match slot.read() {
            Some((_, earlier)) if has_ended(earlier.span) => 0,
            _ => slot.stamp(),
        };
        let (index, slot) = shelf::slots(shelf.words).enumerate().min_by_key(|it| age(it.1))?;
        let next_stamp = || self.next_stamp(room, shelf, wanted.until);
        Some(PageOwner::new(shelf, index, slot.replace(slot.stamp(), wanted, next_stamp)?))
    }

    /// The stamp for a slot that is busy. A thread that sees it also sees `until` on the shelf.
    fn next_stamp(&self, room: &StoryRoom, shelf: &Shelf, until: u64) -> u64 {
        room.note_wanted_until(shelf, until);
        self.latest_stamp.fetch_add(1, AcqRel) + 1
    }
}

/// The ticks by which a record may be stamped before a span that it came after.
fn coarse_lag() -> u64 {
    if clock::is_coarse() { clock::to_ticks(COARSE_LAG) } else { 0 }
}
