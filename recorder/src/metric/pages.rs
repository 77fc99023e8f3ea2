//! A short list of a histogram's pages of [`counts`], which widen as they fill.

use super::blocks::{Blocks, CellPlace};
use crate::run::{Run, space::Words};
use ringtape_format::totals::{
    bucket::{self, PAGES, PER_PAGE},
    cell::{
        Head,
        counts::{self, Count, NARROWEST, WIDEST},
    },
};
use std::{cell::Cell, iter::successors, sync::atomic::AtomicU64};

/// The lowest bit of each byte of a word.
const EACH_BYTE: u64 = u64::MAX / 0xff;
/// A tag has one more than its page in these bits, and above them how often its width was doubled.
const PAGE_BITS: u32 = 6;
const PAGE_MASK: u64 = (1 << PAGE_BITS) - 1;

/// Cells in the order in which they were added. Only the last cell of each page still counts.
#[derive(Default)]
pub struct PageList {
    /// A byte for each of `places`, the first lowest; zero for those that are not used.
    tags: Cell<u64>,
    places: [Cell<Option<CellPlace>>; 8],
    later: Cell<Option<&'static PageList>>,
}

impl PageList {
    #[inline(always)]
    fn lists(&self) -> impl Iterator<Item = &Self> + Clone {
        successors(Some(self), |list| list.later.get())
    }

    /// The highest bit of each tag that is of `page`. No branch depends on which tags those are.
    #[inline(always)]
    fn matches(&self, page: usize) -> u64 {
        let differences =
            self.tags.get() & (PAGE_MASK * EACH_BYTE) ^ ((page as u64 + 1) * EACH_BYTE);
        !(differences + 0x7f * EACH_BYTE) & (0x80 * EACH_BYTE)
    }

    #[inline(always)]
    fn cell(&self, blocks: &Blocks, index: usize) -> Option<Words> {
        let doublings = (self.tags.get() >> (8 * index)) as u8 >> PAGE_BITS;
        blocks.words(self.places[index].get()?, NARROWEST << doublings)
    }

    #[inline(always)]
    fn last_cell(&self, blocks: &Blocks, page: usize) -> Option<Words> {
        let found =
            self.lists().filter_map(|list| Some((list, list.matches(page).checked_ilog2()?)));
        found.last().and_then(|(list, bit)| list.cell(blocks, bit as usize / 8))
    }

    /// Where `value` is counted, if that count exists and has room.
    #[inline(always)]
    pub fn count(&self, blocks: &Blocks, value: u64) -> Option<Count<'static, AtomicU64>> {
        let index = bucket::index(value);
        let count = counts::at(self.last_cell(blocks, index / PER_PAGE)?, index % PER_PAGE);
        (!count.is_full()).then_some(count)
    }

    /// As [`count`](Self::count), but in a new cell if need be. `head` is that of a page's first cell,
    /// but for its page.
    pub fn make_count(
        &self,
        run: Option<&Run>,
        blocks: &Blocks,
        head: Head,
        value: u64,
    ) -> Option<Count<'static, AtomicU64>> {
        self.count(blocks, value).or_else(|| {
            let page = bucket::index(value) / PER_PAGE;
            let width =
                self.last_cell(blocks, page).map_or(head.words.into(), |full| 2 * full.len());
            let mut list = self.lists().last().filter(|_| width <= WIDEST)?;
            if list.places.iter().all(|place| place.get().is_some()) {
                list.later.set(Some(blocks.with_arena(|arena| arena.leak(Self::default()))?));
                list = list.later.get()?;
            }
            let index = list.places.iter().position(|place| place.get().is_none())?;
            let head = Head { page: page as u8, words: width as u16, ..head };
            list.places[index].set(Some(blocks.place_cell(run, head)?));
            let tag = (page as u64 + 1) | u64::from((width / NARROWEST).ilog2()) << PAGE_BITS;
            list.tags.update(|tags| tags | tag << (8 * index));
            self.count(blocks, value)
        })
    }

    /// What the bucket with this index has counted, in all cells of its page.
    fn total(&self, blocks: &Blocks, bucket: usize) -> u64 {
        let mut total = 0u64;
        for list in self.lists() {
            let mut matches = list.matches(bucket / PER_PAGE);
            while matches != 0 {
                let cell = list.cell(blocks, matches.trailing_zeros() as usize / 8);
                total = total
                    .wrapping_add(cell.map_or(0, |it| counts::at(it, bucket % PER_PAGE).get()));
                matches &= matches - 1;
            }
        }
        total
    }

    /// The index and the count of each bucket that has a page, in order.
    pub fn buckets(&self, blocks: &Blocks) -> impl Iterator<Item = (usize, u64)> + Clone {
        let pages = (0..PAGES).filter(|&page| self.last_cell(blocks, page).is_some());
        let buckets = pages.flat_map(|page| page * PER_PAGE..(page + 1) * PER_PAGE);
        buckets.map(|bucket| (bucket, self.total(blocks, bucket)))
    }
}
