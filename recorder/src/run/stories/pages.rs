//! Sharing out pages among stories, without a lock.
//!
//! A page is free once its story has left its shelf, so displacing a story costs nothing. A thread
//! marks a page as busy while it writes there.

use super::{
    Shelf,
    room::{MAX_SHELVES, StoryRoom},
};
use crate::run::{Run, space::Words};
use ringtape_format::{
    run::Limit,
    story::{
        excerpt::{self, Pages},
        shelf::{self, LONGEST, Slot, Wanted},
    },
};
use std::{
    cmp::Reverse,
    sync::atomic::{AtomicU64, Ordering::*},
};

/// Whose a page is, in one word.
///
/// ```text
/// bits  0..32  the low half of the story's stamp    46..62  the ring that the records are from
///      32..37  its slot                             62      they are another thread's, meanwhile
///      37..46  its shelf                            63      the page is busy
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PageOwner(u64);

const STORY: u64 = (1 << 46) - 1;
const MEANWHILE: u64 = 1 << 62;
const BUSY: u64 = 1 << 63;

const _: () = assert!(shelf::SLOTS <= 1 << 5 && MAX_SHELVES <= 1 << 9);

impl PageOwner {
    pub fn new(shelf: &Shelf, slot: usize, stamp: u64) -> Self {
        Self(u64::from(stamp as u32) | (slot as u64) << 32 | (shelf.index as u64) << 37)
    }

    /// The holder of the same story's own records from one ring, or else what that ring took
    /// `meanwhile`.
    pub fn part(self, ring: u32, meanwhile: bool) -> Self {
        Self(self.0 & STORY | u64::from(ring as u16) << 46 | if meanwhile { MEANWHILE } else { 0 })
    }

    fn slot_index(self) -> usize {
        (self.0 >> 32 & 31) as usize
    }

    fn shelf_index(self) -> usize {
        (self.0 >> 37 & 511) as usize
    }

    fn is_meanwhile(self) -> bool {
        self.0 & MEANWHILE != 0
    }
}

impl StoryRoom {
    fn holders(&self) -> impl Iterator<Item = (usize, PageOwner)> {
        self.holders[..self.page_count()].iter().map(|it| PageOwner(it.load(Relaxed))).enumerate()
    }

    /// The slot of a page's story, unless the story has left its shelf.
    fn slot_of(&self, holder: PageOwner) -> Option<Slot<'static, AtomicU64>> {
        let slot = self.shelf(holder.shelf_index())?.slot(holder.slot_index())?;
        (holder.0 != 0 && slot.stamp() as u32 == holder.0 as u32).then_some(slot)
    }

    /// Gives a page to `new`, unless it is busy or no longer `old`'s.
    fn pass(&self, page: usize, old: PageOwner, new: PageOwner) -> bool {
        old.0 & BUSY == 0
            && self.holders[page].compare_exchange(old.0, new.0, AcqRel, Relaxed).is_ok()
    }

    /// Gives the story of a span the pages that its beginning was saved in while it was open.
    pub(super) fn adopt_beginning(&self, wanted: &Wanted, story: PageOwner) -> Option<()> {
        let shelf = self.open_shelf().filter(|it| self.wanted_until(it.index) >= wanted.from)?;
        let open = shelf::slots(shelf.words).enumerate().find_map(|(index, slot)| {
            let (stamp, _) = slot.read().filter(|(_, it)| it.span.is_same_span(wanted.span))?;
            Some(PageOwner::new(shelf, index, stamp))
        })?;
        for (page, holder) in self.holders().filter(|(_, it)| it.0 & STORY == open.0) {
            self.pass(page, holder, PageOwner(holder.0 & !STORY | story.0));
        }
        self.slot_of(story).map(Slot::mark_thinned)
    }

    /// The page that is missed least when there is no free one, unless `needy` would miss one less.
    #[inline(never)]
    fn choose_victim(&self, needy: PageOwner) -> Option<(usize, PageOwner)> {
        let mut held = [0u16; MAX_SHELVES];
        for (_, holder) in self.holders() {
            held[holder.shelf_index()] = held[holder.shelf_index()].saturating_add(1);
        }
        // The name that holds most gives way, so none can take another's share. Its mildest story goes
        // first.
        let worth = |holder: PageOwner| {
            let (shelf, index) = (self.shelf(holder.shelf_index())?, holder.slot_index());
            let is_wanted = !holder.is_meanwhile() || shelf.is_among_worst(index);
            let duration =
                if LONGEST.contains(&index) { shelf.slot(index)?.duration() } else { u64::MAX };
            Some((is_wanted, Reverse(held[shelf.index]), duration, !holder.is_meanwhile()))
        };
        let idle = self.holders().filter(|(_, holder)| holder.0 & BUSY == 0);
        idle.min_by_key(|&(_, holder)| worth(holder)).filter(|it| worth(it.1) < worth(needy))
    }
}

/// The pages of one part of one story, while a thread adds to it.
pub struct StoryPages<'r> {
    run: &'r Run,
    room: &'static StoryRoom,
    holder: PageOwner,
    /// The page with the most room, of those that earlier chunks have begun.
    begun: Option<usize>,
    busy: Option<usize>,
    is_refused: bool,
}

impl<'r> StoryPages<'r> {
    /// Takes up the pages of `holder`. Also returns how many bytes they hold.
    pub fn new(run: &'r Run, room: &'static StoryRoom, holder: PageOwner) -> (Self, usize) {
        let own = room.holders().filter(|&(_, it)| it == holder);
        let used = own.filter_map(|(page, _)| Some((excerpt::used(room.page(page)?), page)));
        let mut spent = 0;
        let begun = used.inspect(|(used, _)| spent += used).min().map(|(_, page)| page);
        (Self { run, room, holder, begun, busy: None, is_refused: false }, spent)
    }

    fn release(&mut self) {
        if let Some(page) = self.busy.take() {
            self.room.holders[page].store(self.holder.0, Release);
        }
    }

    /// The first free page, so that few pages ever hold stories that are no longer wanted.
    fn claim(&self) -> Option<usize> {
        let (room, busy) = (self.room, PageOwner(self.holder.0 | BUSY));
        let take = |&(page, old): &(usize, PageOwner)| room.pass(page, old, busy);
        let free = room.holders().filter(|&(_, it)| room.slot_of(it).is_none()).find(take);
        let evict = || {
            let victim = room.choose_victim(self.holder).filter(take);
            let loser = victim.map_or(self.holder, |(_, holder)| holder);
            if !loser.is_meanwhile() && loser.shelf_index() > 0 {
                room.slot_of(loser).into_iter().for_each(Slot::mark_thinned);
                self.run.note_limit(Limit::Stories);
            }
            victim
        };
        let (page, _) = free.or_else(evict)?;
        if let Some(words) = room.page(page) {
            excerpt::clear(words);
        }
        Some(page)
    }
}

impl Pages<'static, AtomicU64> for StoryPages<'_> {
    fn next(&mut self) -> Option<Words> {
        self.release();
        let busy = PageOwner(self.holder.0 | BUSY);
        let begun = self.begun.take().filter(|&page| self.room.pass(page, self.holder, busy));
        self.busy = begun.or_else(|| (!self.is_refused).then(|| self.claim())?);
        self.is_refused = self.busy.is_none();
        self.room.page(self.busy?)
    }
}

impl Drop for StoryPages<'_> {
    fn drop(&mut self) {
        self.release();
    }
}
