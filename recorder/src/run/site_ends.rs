//! The first and the last copy of each site in one area, which outlive the pages that they were
//! written to. So one rare error is not evicted by a flood of another.
//!
//! An event only notes where its copy lies. Before a page is overwritten, the copies in it that are
//! still a site's first or last move to a page of their own.

use super::space::Words;
use crate::base::memory::Arena;
use ringtape_format::{
    layout::block::HEAD_WORDS,
    severe::{
        counts,
        page::{self, Page, Refill},
    },
    word::Word,
};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// Where a site's first and last copy end: the low half of each address, or zero.
#[derive(Default)]
pub struct CopyMarks {
    first: AtomicU32,
    last: AtomicU32,
}

impl CopyMarks {
    #[inline(always)]
    pub fn set_last(&self, page: Page<'_, AtomicU64>) {
        self.last.store(page.end_address() as u32, Relaxed);
    }

    fn both(&self) -> [&AtomicU32; 2] {
        [&self.first, &self.last]
    }
}

/// One area's sites. None of this is read back from the file but the ids and the copies' lengths.
#[derive(Clone, Copy)]
pub struct SiteEnds {
    /// The counts by site. They go on counting for the area's next thread.
    pub counts: Words,
    /// The marks, one for each word of `counts`.
    pub marks: &'static [CopyMarks],
    /// The marks before the first index, and from the second on, are unused.
    used: (usize, usize),
    /// The page that copies move to, and the one that takes its place when it is full.
    pages: [Words; 2],
    filling: Refill<'static, AtomicU64>,
    generation: u64,
}

impl SiteEnds {
    /// `pages` are two pages of one length.
    pub fn new(counts: Words, pages: Words, arena: &mut Arena) -> Option<Self> {
        let marks = arena.leak_slice(counts.len(), |_| CopyMarks::default())?;
        let (used, filling) = ((counts.len(), 0), Refill::new(Page::NONE));
        let mut ends = Self { counts, marks, used, pages: halves(pages), filling, generation: 0 };
        ends.swap_pages();
        Some(ends)
    }

    /// Counts an event of `site`, whose copy is the last in `page`. It fails if the counts are crowded.
    pub fn add(&mut self, site: u16, page: Page<'_, AtomicU64>) -> Option<()> {
        let marks = self.enter(site)?;
        if marks.first.load(Relaxed) == 0 {
            marks.first.store(page.end_address() as u32, Relaxed);
        }
        marks.set_last(page);
        counts::add(self.counts, site).map(drop)
    }

    fn enter(&mut self, site: u16) -> Option<&'static CopyMarks> {
        let index = counts::enter(self.counts, site)?;
        self.used = (self.used.0.min(index), self.used.1.max(index + 1));
        self.marks.get(index)
    }

    /// Goes on in a larger block of counts. Readers add the old block's counts to the new block's.
    pub fn move_counts(&mut self, counts: Words, arena: &mut Arena) -> Option<()> {
        let old = *self;
        let marks = arena.leak_slice(counts.len(), |_| CopyMarks::default())?;
        *self = Self { counts, marks, used: (counts.len(), 0), ..old };
        let sites = old.counts.iter().map(|word| word.get() as u16).zip(old.marks).skip(HEAD_WORDS);
        for (site, from) in sites.filter(|&(site, _)| site != 0) {
            let pairs = self.enter(site)?.both().into_iter().zip(from.both());
            pairs.for_each(|(to, from)| to.store(from.load(Relaxed), Relaxed));
        }
        Some(())
    }

    /// Whether `page` has a copy that must be saved before it is overwritten.
    #[inline]
    pub fn has_any_in(&self, page: Words) -> bool {
        let (start, len) = (page.as_ptr().addr() as u32 + 1, size_of_val(page) as u32);
        let is_inside = |mark: &AtomicU32| mark.load(Relaxed).wrapping_sub(start) < len;
        let used = self.marks.get(self.used.0..self.used.1).unwrap_or_default();
        used.iter().any(|marks| is_inside(&marks.last) || is_inside(&marks.first))
    }

    /// Saves the first and last copies that `page` has. `add_pages` gives two more pages, of so many
    /// bytes each. Without them it saves what fits, and fails.
    #[cold]
    pub fn save(&mut self, page: Words, add_pages: &dyn Fn(usize) -> Option<Words>) -> Option<()> {
        while self.move_from(page).is_none() {
            self.swap_pages();
            // Half a page and the longest copy must be free, or each turn would swap the two pages
            // again.
            let len = size_of_val(self.pages[0]);
            if self.filling.room() < len / 2 + 512 {
                let Some(larger) = add_pages(2 * len) else { return self.move_from(page) };
                let full = self.pages[0];
                self.pages = halves(larger);
                self.refill_from(full);
            }
        }
        Some(())
    }

    /// Leaves behind the copies that later ones have replaced as their sites' last.
    fn swap_pages(&mut self) {
        self.pages.reverse();
        self.refill_from(self.pages[1]);
    }

    fn refill_from(&mut self, full: Words) {
        self.generation += 1;
        self.filling = Refill::new(Page::open(self.pages[0], self.generation));
        self.move_from(full);
    }

    fn move_from(&mut self, page: Words) -> Option<()> {
        for (thread, copy) in page::copies(page) {
            let index = counts::find(self.counts, copy[0].get() as u16);
            let marks = index.and_then(|index| self.marks.get(index)).into_iter();
            let end = copy.as_ptr_range().end.addr() as u32;
            let here = marks.flat_map(CopyMarks::both).filter(|mark| mark.load(Relaxed) == end);
            if here.clone().next().is_some() {
                let moved = self.filling.add(thread, copy)?.end_address() as u32;
                here.for_each(|mark| mark.store(moved, Relaxed));
            }
        }
        Some(())
    }
}

fn halves(words: Words) -> [Words; 2] {
    words.split_at(words.len() / 2).into()
}
