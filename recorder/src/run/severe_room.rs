//! The file's room for severe events: an area for each thread and severity that needs one, and pages
//! that take over the copies of threads that have ended.

use super::{
    site_ends::SiteEnds,
    space::{Purpose, Space, Words},
};
use crate::base::memory::{Arena, List};
use ringtape_format::{
    batch::Thread,
    layout::block,
    run::Limit,
    severe::{
        MOVED, Severity, TURNING_PAGES,
        page::{self, Contents, Page, Refill},
    },
};
use std::sync::atomic::AtomicU64;

/// The most pages for the ended threads' copies of one severity. The first quarter are filled once.
const MAX_SHARED_PAGES: usize = 128;
/// The most bytes for the first and last copies of one area's sites.
const MAX_SAVED_PAGE: usize = 1 << 20;

/// One thread's pages and counts for one severity. None of this is read back from the file.
#[derive(Clone, Copy)]
pub struct Area {
    pub sites: SiteEnds,
    pages: Words,
    /// How many pages all of the area's threads have opened, and how many the latest thread has.
    generation: u64,
    opened: u64,
}

impl Area {
    pub fn new(words: Words, arena: &mut Arena) -> Option<Self> {
        let (counts, pages, saved) = parts_of_area(words);
        Some(Self { sites: SiteEnds::new(counts, saved, arena)?, pages, generation: 0, opened: 0 })
    }

    /// The page that the area's thread opens after `earlier` others.
    fn page(&self, earlier: u64) -> Words {
        let len = self.pages.len() / (1 + TURNING_PAGES as usize);
        let index = earlier.checked_sub(1).map_or(0, |turn| 1 + turn % TURNING_PAGES);
        &self.pages[index as usize * len..][..len]
    }

    /// The page that is overwritten next.
    pub fn next_page(&self) -> Words {
        self.page(self.opened)
    }

    /// Starts the next page, in place of the oldest but the first.
    pub fn open_page(&mut self, thread: &Thread) -> Option<Page<'static, AtomicU64>> {
        let words = self.next_page();
        (self.generation, self.opened) = (self.generation + 1, self.opened + 1);
        Page::open(words, self.generation).name(thread)
    }

    /// The copies of the area's thread, oldest first, each after the entry with the name that the
    /// thread then had.
    fn copies(self) -> impl Iterator<Item = (Words, Words)> + Clone {
        let turning = self.opened.saturating_sub(TURNING_PAGES).max(1)..self.opened;
        (0..self.opened.min(1)).chain(turning).flat_map(move |at| page::copies(self.page(at)))
    }
}

/// One severity's room in one file: the areas and the copies that ended threads have left.
pub struct SevereRoom {
    severity: Severity,
    idle: List<Area>,
    /// The bytes of the areas that were taken from the room for small rings.
    borrowed: usize,
    pages: List<Words>,
    /// The page that is being filled, and its index.
    page: Refill<'static, AtomicU64>,
    index: usize,
    generation: u64,
}

impl SevereRoom {
    pub fn new(severity: Severity) -> Self {
        let (idle, pages, page) = (List::new(), List::new(), Refill::new(Page::NONE));
        Self { severity, idle, borrowed: 0, pages, page, index: 0, generation: 0 }
    }

    /// An area that an ended thread has left.
    pub fn take_idle_area(&mut self) -> Option<Area> {
        Some(Area { opened: 0, ..self.idle.remove(self.idle.len().checked_sub(1)?) })
    }

    /// The words for an [`Area::new`].
    pub fn add_area(&mut self, space: &mut Space, purpose: Purpose) -> Option<Words> {
        // A panic has a backtrace. The usual warning or error has under 300 bytes of values.
        if self.severity == Severity::Panic
            && let Some(large) = self.add_area_of(space, 4 * page::MIN_LEN, purpose)
        {
            return Some(large);
        }
        self.add_area_of(space, page::MIN_LEN, purpose)
    }

    /// A thread without a ring loses its errors too, so areas take little of the room that is left
    /// for late threads' small rings, and none of it ahead of need.
    fn add_area_of(
        &mut self,
        space: &mut Space,
        page_len: usize,
        purpose: Purpose,
    ) -> Option<Words> {
        let len = block::ALIGN + (1 + TURNING_PAGES as usize) * page_len + 2 * page::MIN_LEN;
        let borrows = space.room(Purpose::Ring) < len + space.cap() / 4;
        let is_first_for_errors = self.severity == Severity::Error && self.borrowed == 0;
        let may_borrow = matches!(purpose, Purpose::Severe)
            && (is_first_for_errors || self.borrowed + len <= space.cap() / 16);
        if borrows && !may_borrow {
            return None;
        }
        let run_tag = space.run.file.run_tag();
        let words = space.add_block(purpose, len, |words| {
            let (counts, pages, saved) = parts_of_area(words);
            Contents::Counts.format(counts, run_tag);
            pages.chunks(page_len / 8).for_each(|it| Contents::OwnCopies.format(it, run_tag));
            format_saved_pages(saved, run_tag);
        })?;
        self.borrowed += if borrows { len } else { 0 };
        Some(words)
    }

    /// Moves the copies of a thread that ends to the shared pages, and keeps its area for another.
    pub fn give_back(&mut self, space: &mut Space, area: Area) {
        let last_from = area.copies().count().saturating_sub(MOVED.1);
        let moved = area.copies().enumerate().filter(|&(at, _)| at < MOVED.0 || at >= last_from);
        for (_, (thread, copy)) in moved {
            if self.page.add(thread, copy).is_none() {
                self.page = Refill::new(self.open_page(space).unwrap_or(Page::NONE));
                if self.page.add(thread, copy).is_none() {
                    space.run.note_limit(Limit::Severe);
                    break;
                }
            }
        }
        self.idle.push(area);
    }

    fn open_page(&mut self, space: &mut Space) -> Option<Page<'static, AtomicU64>> {
        let most = (space.cap() / 64 / page::MIN_LEN).clamp(2, MAX_SHARED_PAGES);
        let count = self.pages.len();
        let mut grow = || self.pages.push(add_block(space, Contents::MovedCopies, page::MIN_LEN)?);
        self.index = if self.index + 1 < count {
            self.index + 1
        } else if count < most && grow().is_some() {
            count
        } else {
            count.div_ceil(4)
        };
        self.generation += 1;
        Some(Page::open(self.pages.get(self.index)?, self.generation))
    }
}

pub fn add_block(space: &mut Space, contents: Contents, len: usize) -> Option<Words> {
    let run_tag = space.run.file.run_tag();
    space.add_block(Purpose::Severe, len, |words| contents.format(words, run_tag))
}

/// Two pages of `len` bytes each for the first and last copies of an area's sites.
pub fn add_saved_pages(space: &mut Space, len: usize) -> Option<Words> {
    let (run_tag, most) = (space.run.file.run_tag(), (space.cap() / 64).min(MAX_SAVED_PAGE));
    (len <= most)
        .then(|| space.add_block(Purpose::Severe, 2 * len, |it| format_saved_pages(it, run_tag)))?
}

fn format_saved_pages(both: Words, run_tag: u64) {
    both.chunks(both.len() / 2).for_each(|page| Contents::MovedCopies.format(page, run_tag));
}

/// An area's counts, its thread's pages, and the two pages for its sites' first and last copies.
fn parts_of_area(words: Words) -> (Words, Words, Words) {
    let (counts, pages) = words.split_at(block::ALIGN / 8);
    let (own, saved) = pages.split_at(pages.len() - 2 * page::MIN_LEN / 8);
    (counts, own, saved)
}
