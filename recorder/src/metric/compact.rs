//! One lane's part of one histogram, laid out for the least room. Label sets get these cells once a
//! run has very many full ones.
//!
//! Their counts start narrow. A span gets a slot only if it is among the longest of its label set on
//! all threads, or of its name in its lane; the summary says how long the others were at most.

use super::{
    blocks::{Blocks, CellPlace},
    outliers::{SpanOrigin, Thresholds, write_slot},
    pages::PageList,
    span_parts::SpanParts,
    usual::UsualLimit,
};
use crate::{
    base::hash::hash,
    run::{Run, series::Longest, space::Words},
};
use ringtape_format::{
    causes::Breakdown,
    totals::cell::{Head, Kind, counts, summary, worst},
    word::Word,
};
use std::{cell::Cell, iter::successors, sync::atomic::AtomicU64};

const SUMMARY_WORDS: usize = summary::UNLISTED + 1;

/// What the compact cells of one name share in one lane. A lane's names form a list.
pub struct NameInLane {
    hash: u64,
    thresholds: Thresholds,
    longest: Longest<{ worst::SLOTS }>,
    older: Option<&'static NameInLane>,
}

impl NameInLane {
    /// The entry for `name` in the list that starts at `newest`. A missing entry is added.
    pub fn of(
        run: &Run,
        blocks: &Blocks,
        newest: &Cell<Option<&'static Self>>,
        name: &str,
    ) -> Option<&'static Self> {
        let (hash, older) = (hash(name), newest.get());
        successors(older, |it| it.older).find(|it| it.hash == hash).or_else(|| {
            let (thresholds, longest) = (Thresholds::new(Some(run), name), Longest::new());
            newest.set(Some(
                blocks.with_arena(|arena| arena.leak(Self { hash, thresholds, longest, older }))?,
            ));
            newest.get()
        })
    }
}

/// Where one compact histogram's cells are in the file.
#[repr(C)]
pub struct CompactCells {
    summary: &'static [AtomicU64; SUMMARY_WORDS],
    /// A span is looked at more closely if it took this long. The first span always is, and so is a
    /// span of over four seconds.
    pub notable_from: Cell<u32>,
    /// Where the peak is kept. Absent unless the histogram has values that are no spans.
    peak: Cell<Option<CellPlace>>,
    pages: PageList,
    slots: [Cell<Option<CellPlace>>; worst::SLOTS],
    name: &'static NameInLane,
    usual: UsualLimit,
    /// Absent until a span has polls, a deadline or a bad end.
    pub parts: Cell<Option<&'static SpanParts>>,
}

const _: () = assert!(size_of::<CompactCells>() <= 128);

impl CompactCells {
    pub fn new(
        run: &Run,
        blocks: &Blocks,
        id: u16,
        name: &'static NameInLane,
    ) -> Option<&'static Self> {
        let head = Head { words: SUMMARY_WORDS as u16, ..Head::new(Kind::Summary, id) };
        let summary = blocks.add_cell(Some(run), head, summary::format)?.first_chunk()?;
        let (notable_from, peak, pages, slots, usual, parts) = Default::default();
        let cells = Self { summary, notable_from, peak, pages, slots, name, usual, parts };
        Some(blocks.with_arena(|arena| arena.leak(cells))?)
    }

    /// The part of the histogram's summary that full cells have too.
    #[inline(always)]
    pub fn figures(&self) -> &[AtomicU64; Kind::Summary.words()] {
        self.summary.first_chunk().expect("a compact summary is the longer")
    }

    /// The histogram's cell for a [`Peak`](ringtape_format::totals::Peak), which is made at the first
    /// call.
    pub fn peak(&self, run: Option<&Run>, blocks: &Blocks, id: u16) -> Option<Words> {
        self.peak
            .update(|place| place.or_else(|| blocks.place_cell(run, Head::new(Kind::Peak, id))));
        blocks.words(self.peak.get()?, Kind::Peak.words())
    }

    pub fn usual_limit(&self, blocks: &Blocks) -> u64 {
        self.usual.get(self.summary[summary::SUM].get(), self.pages.buckets(blocks))
    }

    /// Tells readers that the worst spans lack a span of this length. Call it before the span is
    /// counted, or leaves its slot.
    #[inline(always)]
    fn note_unlisted(&self, duration: u64) {
        let bound = &self.summary[summary::UNLISTED];
        bound.set(bound.get().max(duration));
    }

    /// Adds a value if its count and the sum have room, and the value is no new greatest.
    #[inline]
    pub fn add_fast(&self, blocks: &Blocks, value: u64) -> Option<()> {
        let count = self.pages.count(blocks, value)?;
        summary::add_if_ordinary(self.figures(), value)?;
        self.note_unlisted(value);
        count.add_one();
        Some(())
    }

    /// Adds a duration that is not notable, if its count has room.
    #[inline]
    pub fn add_span_fast(&self, blocks: &Blocks, duration: u64) -> Option<()> {
        if duration >= self.notable_from.get().into() {
            return None;
        }
        let count = self.pages.count(blocks, duration)?;
        summary::add(self.figures(), duration);
        self.note_unlisted(duration);
        count.add_one();
        Some(())
    }

    pub fn add(
        &self,
        run: &Run,
        blocks: &Blocks,
        (id, name): (u16, &str),
        value: u64,
        span: Option<&SpanOrigin<'_>>,
    ) {
        let thresholds = &self.name.thresholds;
        if let Some(span) = span {
            thresholds.offer_story(Some(run), name, value, span);
        }
        let head = Head { words: counts::NARROWEST as u16, ..Head::new(Kind::Buckets, id) };
        let count = self.pages.make_count(Some(run), blocks, head, value);
        summary::add(self.figures(), value);
        if span.and_then(|span| self.keep_if_worst(run, blocks, id, value, span)).is_none() {
            self.note_unlisted(value);
        }
        count.unwrap_or(counts::whole(&self.summary[summary::UNBUCKETED])).add_one();
        if let Some(span) = span {
            thresholds.fire_trigger(Some(run), id, value, span);
        }
    }

    /// `None` unless the span now has a slot.
    fn keep_if_worst(
        &self,
        run: &Run,
        blocks: &Blocks,
        id: u16,
        duration: u64,
        span: &SpanOrigin<'_>,
    ) -> Option<()> {
        let of_series =
            blocks.with_arena(|_| run.series.add(id)).and_then(|()| run.series.longest(id))?;
        let is_wanted = of_series.offer(duration) | self.name.longest.offer(duration);
        let floor = of_series.floor().min(self.name.longest.floor());
        let ordinary = u32::try_from(floor.min(self.name.thresholds.floor()));
        self.notable_from.set(ordinary.unwrap_or(u32::MAX).saturating_add(1));
        if !is_wanted {
            return None;
        }
        let words = worst::WORDS + run.causes.map_or(0, |_| Breakdown::WORDS);
        let kept = |slot: &[AtomicU64]| slot[worst::DURATION].get();
        let slots = self.slots.iter().filter_map(|place| blocks.words(place.get()?, words));
        let shortest = slots.min_by_key(|slot| kept(slot));
        let new_slot = || {
            let free = self.slots.iter().find(|place| place.get().is_none())?;
            let head = Head { words: words as u16, ..Head::new(Kind::WorstSlot, id) };
            free.set(blocks.place_cell(Some(run), head));
            blocks.words(free.get()?, words)
        };
        let slot = shortest.filter(|slot| kept(slot) < floor).or_else(new_slot);
        let slot = slot.or(shortest.filter(|slot| kept(slot) < duration))?;
        self.note_unlisted(kept(slot));
        // Whoever misses the old span sees the bound that covers it.
        AtomicU64::fence(std::sync::atomic::Ordering::Release);
        let (slot, causes) = slot.split_at(worst::WORDS);
        write_slot(Some(run), slot, causes, duration, span);
        Some(())
    }
}
