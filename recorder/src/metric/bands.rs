//! One lane's cells for the values that are negative, fractional, or too large for a sum of 64 bits.

use super::{blocks::Blocks, pages::PageList};
use crate::run::{Run, space::Words};
use ringtape_format::{
    totals::{
        Band,
        cell::{
            Head, Kind, band_summary,
            counts::{self, Count},
            wide_sum,
        },
    },
    word::Word,
};
use std::{iter::successors, sync::atomic::AtomicU64};

/// Where one metric's cells of one band are. A metric's bands form a list.
pub struct BandCells {
    band: Band,
    older: Option<&'static BandCells>,
    /// A counter's sum, or a histogram's summary.
    body: Words,
    /// A histogram's pages, with the head that they start from. A counter has none.
    pages: Option<(PageList, Head)>,
}

impl BandCells {
    /// Adds the cell of a counter, or that of a histogram if the bits that its counts start with are
    /// given.
    pub fn new(
        run: Option<&Run>,
        blocks: &Blocks,
        id: u16,
        band: Band,
        count_bits: Option<usize>,
        older: Option<&'static Self>,
    ) -> Option<&'static Self> {
        let head = |kind| Head { band: band.code(), ..Head::new(kind, id) };
        let body = match count_bits {
            None => blocks.add_cell(run, head(Kind::BandCounter), |_| {})?,
            Some(_) => blocks.add_cell(run, head(Kind::BandSummary), band_summary::format)?,
        };
        let pages = count_bits.map(|bits| {
            (PageList::default(), Head { words: bits as u16, ..head(Kind::BandBuckets) })
        });
        Some(blocks.with_arena(|arena| arena.leak(Self { band, older, body, pages }))?)
    }

    /// The cells of `band`, among these cells and the older ones.
    #[inline]
    pub fn find(&'static self, band: Band) -> Option<&'static Self> {
        successors(Some(self), |it| it.older).find(|it| it.band == band)
    }

    /// Adds a magnitude, unless that takes a new page or is a histogram's greatest value in the band.
    #[inline]
    pub fn add_fast(&self, blocks: &Blocks, magnitude: u64) -> Option<()> {
        let is_greatest = || match self.band.is_negative() {
            true => magnitude < self.body[band_summary::MIN].get(),
            false => magnitude > self.body[band_summary::MAX].get(),
        };
        match &self.pages {
            Some(_) if is_greatest() => return None,
            Some((pages, _)) => self.count(pages.count(blocks, magnitude)?, magnitude),
            None => wide_sum::add(self.body, magnitude),
        }
        Some(())
    }

    pub fn add(&self, run: Option<&Run>, blocks: &Blocks, magnitude: u64) {
        let Some((pages, head)) = &self.pages else { return wide_sum::add(self.body, magnitude) };
        let count = pages.make_count(run, blocks, *head, magnitude);
        self.count(count.unwrap_or(counts::whole(&self.body[band_summary::UNBUCKETED])), magnitude);
    }

    #[inline]
    fn count(&self, count: Count<'_, AtomicU64>, magnitude: u64) {
        band_summary::add(self.body, magnitude);
        count.add_one();
    }
}
