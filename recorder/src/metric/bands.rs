//! One lane's cells for the values that are negative, fractional, or too large for a sum of 64 bits.

use super::blocks::Blocks;
use crate::run::{Run, space::Words};
use ringtape_format::totals::{
    Band,
    bucket::{self, PAGES, PER_PAGE},
    cell::{Head, Kind, band_summary, summary, wide_sum},
};
use ringtape_format::word::Word;
use std::{cell::Cell, iter::successors, sync::atomic::AtomicU64};

type Pages = [Cell<Option<&'static [AtomicU64; PER_PAGE]>>; PAGES];

/// Where one metric's cells of one band are. A metric's bands form a list.
pub struct BandCells {
    band: Band,
    older: Option<&'static BandCells>,
    /// A counter's sum, or a histogram's summary.
    body: Words,
    /// Only a histogram has these.
    pages: Option<&'static Pages>,
    head: Head,
}

impl BandCells {
    /// Adds a cell of this `kind`, which is that of a counter or of a summary.
    pub fn new(
        run: Option<&Run>,
        blocks: &Blocks,
        (kind, id, band): (Kind, u16, Band),
        older: Option<&'static Self>,
    ) -> Option<&'static Self> {
        let head = Head { band: band.code(), ..Head::new(kind, id) };
        let (body, pages) = match kind {
            Kind::BandCounter => (blocks.add_cell(run, head, |_| {})?, None),
            _ => (
                blocks.add_cell(run, head, band_summary::format)?,
                Some(&*blocks.with_arena(|arena| arena.leak([const { Cell::new(None) }; PAGES]))?),
            ),
        };
        Some(blocks.with_arena(|arena| arena.leak(Self { band, older, body, pages, head }))?)
    }

    /// Those of `band`, among this and the older ones.
    #[inline]
    pub fn find(&'static self, band: Band) -> Option<&'static Self> {
        successors(Some(self), |it| it.older).find(|it| it.band == band)
    }

    /// Adds a magnitude, unless that takes a new page or is a histogram's greatest value in the band.
    #[inline]
    pub fn add_fast(&self, magnitude: u64) -> Option<()> {
        let is_greatest = || match self.band.is_negative() {
            true => magnitude < self.body[band_summary::MIN].get(),
            false => magnitude > self.body[band_summary::MAX].get(),
        };
        (self.pages.is_none() || !is_greatest()).then(|| self.add_to_page(magnitude))?
    }

    #[inline]
    fn add_to_page(&self, magnitude: u64) -> Option<()> {
        match self.pages {
            Some(pages) => {
                let index = bucket::index(magnitude);
                self.count(&pages[index / PER_PAGE].get()?[index % PER_PAGE], magnitude);
            }
            None => wide_sum::add(self.body, magnitude),
        }
        Some(())
    }

    pub fn add(&self, run: Option<&Run>, blocks: &Blocks, magnitude: u64) {
        let page = bucket::index(magnitude) / PER_PAGE;
        if let Some(slot) = self.pages.map(|pages| &pages[page]).filter(|it| it.get().is_none()) {
            let Head { metric, band, .. } = self.head;
            let head = Head { page: page as u8, band, ..Head::new(Kind::BandBuckets, metric) };
            slot.set(blocks.add_cell(run, head, |_| {}).and_then(<[AtomicU64]>::first_chunk));
        }
        if self.add_to_page(magnitude).is_none() {
            self.count(&self.body[band_summary::UNBUCKETED], magnitude);
        }
    }

    #[inline]
    fn count(&self, bucket: &AtomicU64, magnitude: u64) {
        band_summary::add(self.body, magnitude);
        summary::count(bucket);
    }
}
