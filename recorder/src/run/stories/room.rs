//! How much room stories get, and how it grows.

use super::{Shelf, WITH_OTHER_THREADS};
use crate::{
    base::memory::Arena,
    run::space::{Purpose, Space, Words},
};
use ringtape_format::{
    layout::block,
    run::Limit,
    severe::page::Contents,
    story::{
        excerpt::{PAGE_ROOM, PAGE_WORDS},
        select::OVERDRAFT,
        shelf::SLOTS,
    },
};
use std::sync::{
    OnceLock,
    atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering::*},
};

/// By default stories take at most this share of the file's cap, and so many bytes.
const DEFAULT_SHARE: usize = 16;
const DEFAULT_MOST: usize = 16 << 20;
/// The most bytes of pages, as finding a free page takes a look at each.
const MOST: usize = 256 << 20;
/// The most shelves. They take up to a sixth of the room.
pub(super) const MAX_SHELVES: usize = 512;
/// Pages are added in blocks of so many.
const BLOCK_PAGES: usize = 16;
const BLOCK_LEN: usize = BLOCK_PAGES * PAGE_WORDS * 8;
const SHELF_LEN: usize = block::ALIGN;

const _: () = assert!(BLOCK_LEN.is_multiple_of(block::ALIGN));

/// The pages of a story's own records in one ring: of one of the very worst spans, and of any other.
const WORST_PAGES: usize = 6;
const OWN_PAGES: usize = 2;
/// The pages of what another thread recorded meanwhile.
const MEANWHILE_PAGES: usize = 2;
/// The first pages serve so many names, so that most programs add none while a span is open.
const FIRST_NAMES: usize = 3;

const BEGAN_ALONE: u8 = 1;
const BEGAN_IN_SPAN: u8 = 2;

pub struct StoryRoom {
    /// The first shelf has the spans that are still open, and each other shelf has the spans of one
    /// name.
    shelves: &'static [OnceLock<Shelf>],
    /// By shelf: the counter at the latest offer. The values lie side by side, as threads look at all
    /// of them.
    wanted_until: &'static [AtomicU64],
    shelf_count: AtomicUsize,
    /// The blocks of the first shelves, which are added ahead of need.
    first_shelves: [Option<Words>; 1 + FIRST_NAMES],
    blocks: &'static [OnceLock<Words>],
    /// By page: its [`PageOwner`](super::PageOwner), or zero.
    pub(super) holders: &'static [AtomicU64],
    page_count: AtomicUsize,
    /// The pages that all names need for their usual quotas.
    needed: AtomicUsize,
    /// Whether the user has chosen the room's size. Then all of it is used.
    is_set: bool,
    /// By an async span's site: how the spans that were offered began.
    beginnings: &'static [AtomicU8],
}

impl StoryRoom {
    pub(super) fn new(space: &mut Space, arena: &mut Arena, rings: usize) -> Option<&'static Self> {
        let set = space.run.config.outliers_size.map(|size| size.min(MOST as u64) as usize);
        let len = set.unwrap_or(DEFAULT_MOST.min(space.cap() / DEFAULT_SHARE));
        let shelves = (len / 6 / SHELF_LEN).min(MAX_SHELVES);
        let blocks = Some((len - shelves * SHELF_LEN) / BLOCK_LEN).filter(|&blocks| blocks > 0)?;
        let room = Self {
            shelves: arena.leak_slice(shelves, |_| OnceLock::new())?,
            wanted_until: arena.leak_slice(shelves, |_| AtomicU64::new(0))?,
            shelf_count: AtomicUsize::new(0),
            first_shelves: std::array::from_fn(|at| {
                (at < shelves).then(|| add_block(space, Contents::Shelf, SHELF_LEN))?
            }),
            blocks: arena.leak_slice(blocks, |_| OnceLock::new())?,
            holders: arena.leak_slice(blocks * BLOCK_PAGES, |_| AtomicU64::new(0))?,
            page_count: AtomicUsize::new(0),
            needed: AtomicUsize::new(1),
            is_set: set.is_some(),
            beginnings: arena.leak_slice(4096, |_| AtomicU8::new(0))?,
        };
        let room = &*arena.leak(room)?;
        room.add_shelf(space, 0, rings).map(|_| room)
    }

    /// Adds a shelf for a name. The caller holds the catalog's lock.
    pub(super) fn add_shelf(
        &'static self,
        space: &mut Space,
        name_hash: u64,
        rings: usize,
    ) -> Option<&'static Shelf> {
        let index = self.shelf_count.load(Relaxed);
        let ready = self.first_shelves.get(index).copied().flatten();
        let add = || add_block(space, Contents::Shelf, SHELF_LEN);
        let words = self.shelves.get(index).and_then(|_| ready.or_else(add));
        let Some(words) = words else {
            // A file without room for any story says nothing: it was made small on purpose.
            if index > 0 {
                space.run.note_limit(Limit::Stories);
            }
            return None;
        };
        let shelf = self.shelves[index].get_or_init(|| Shelf { index, words, name_hash });
        self.shelf_count.store(index + 1, Release);
        self.grow(space, rings);
        Some(shelf)
    }

    /// Adds the pages that all names need with so many rings. The caller holds the catalog's lock.
    pub(super) fn grow(&self, space: &mut Space, rings: usize) {
        let own = SLOTS * OWN_PAGES + WITH_OTHER_THREADS * (WORST_PAGES - OWN_PAGES);
        let of_name = own + rings * WITH_OTHER_THREADS * MEANWHILE_PAGES;
        let names = self.shelf_count.load(Relaxed).saturating_sub(1);
        self.needed.store(names.max(1) * of_name, Relaxed);
        let wished =
            if self.is_set { usize::MAX } else { SLOTS + names.max(FIRST_NAMES) * of_name };
        for block in &self.blocks[self.page_count() / BLOCK_PAGES..] {
            let has_enough = self.page_count() >= wished;
            let added = (!has_enough).then(|| add_block(space, Contents::Excerpts, BLOCK_LEN));
            let Some(words) = added.flatten() else { return };
            block.get_or_init(|| words);
            self.page_count.fetch_add(BLOCK_PAGES, Release);
        }
    }

    pub(super) fn page_count(&self) -> usize {
        self.page_count.load(Acquire)
    }

    pub(super) fn page(&self, index: usize) -> Option<Words> {
        let block = self.blocks.get(index / BLOCK_PAGES)?.get()?;
        block.chunks_exact(PAGE_WORDS).nth(index % BLOCK_PAGES)
    }

    pub(super) fn shelf(&self, index: usize) -> Option<&'static Shelf> {
        self.shelves.get(index)?.get()
    }

    pub(super) fn open_shelf(&self) -> Option<&'static Shelf> {
        self.shelf(0)
    }

    pub(super) fn named_shelves(&self) -> impl Iterator<Item = &'static Shelf> {
        self.shelves.iter().skip(1).map_while(OnceLock::get)
    }

    /// The shelves of names that may want records from the counter value `since` on.
    pub fn shelves_wanting(&self, since: u64) -> impl Iterator<Item = &'static Shelf> {
        let named = 1..self.shelf_count.load(Acquire);
        named.filter(move |&at| self.wanted_until(at) >= since).filter_map(|at| self.shelf(at))
    }

    pub(super) fn wanted_until(&self, shelf: usize) -> u64 {
        self.wanted_until[shelf].load(Relaxed)
    }

    pub(super) fn note_wanted_until(&self, shelf: &Shelf, until: u64) {
        self.wanted_until[shelf.index].fetch_max(until, Relaxed);
    }

    /// The bytes that a story's own records in one ring may take.
    pub fn own_quota(&self, is_among_worst: bool) -> usize {
        self.quota(if is_among_worst { WORST_PAGES } else { OWN_PAGES })
    }

    /// The bytes that what another thread recorded meanwhile may take.
    pub fn meanwhile_quota(&self) -> usize {
        self.quota(MEANWHILE_PAGES)
    }

    /// All quotas shrink alike where there is too little room. They grow into half of a room that
    /// the user has chosen, and leave the rest to later names.
    fn quota(&self, usual: usize) -> usize {
        let share = usual * self.page_count() / self.needed.load(Relaxed);
        let most = if self.is_set { usual.max(share / 2) } else { usual };
        share.clamp(1, most) * PAGE_ROOM - OVERDRAFT
    }

    pub(super) fn note_parent(&self, site: u16, has_parent: bool) {
        let bit = if has_parent { BEGAN_IN_SPAN } else { BEGAN_ALONE };
        let known = self.beginnings.get(usize::from(site));
        known.filter(|it| it.load(Relaxed) & bit == 0).map(|it| it.fetch_or(bit, Relaxed));
    }

    /// Whether async spans of this site have been offered, and none of them had a parent.
    pub fn is_site_of_roots(&self, site: u16) -> bool {
        self.beginnings.get(usize::from(site)).is_some_and(|it| it.load(Relaxed) == BEGAN_ALONE)
    }
}

/// Stories take none of the room that is left for late threads' small rings.
fn add_block(space: &mut Space, contents: Contents, len: usize) -> Option<Words> {
    let run_tag = space.run.file.run_tag();
    if space.room(Purpose::Ring) < len + space.cap() / 4 {
        return None;
    }
    space.add_block(Purpose::Ring, len, |words| contents.format(words, run_tag))
}
