//! One lane's part of one histogram, laid out for the fewest instructions.

use super::{
    blocks::Blocks,
    named::Named,
    outliers::{SpanOrigin, Thresholds, write_slot},
    span_parts::SpanParts,
    usual::UsualLimit,
};
use crate::run::{Run, space::Words};
use ringtape_format::{
    totals::{
        bucket::{self, PER_PAGE},
        cell::{Head, Kind, summary, worst},
    },
    word::Word,
};
use std::{cell::Cell, sync::atomic::AtomicU64};

/// How far a value is shifted to give its place in its page, by its highest bit.
const SHIFTS: [u8; 64] = {
    let (mut shifts, mut bit) = ([0; 64], 0);
    while bit < shifts.len() {
        shifts[bit] = bit.saturating_sub(PER_PAGE.ilog2() as usize) as u8;
        bit += 1;
    }
    shifts
};

/// Where one histogram's cells are in the file.
#[repr(C)]
pub struct Cells {
    summary: &'static [AtomicU64; Kind::Summary.words()],
    /// A span is looked at more closely if it took this long. The first span always is, and so is a new
    /// greatest.
    pub notable_from: Cell<u64>,
    /// A copy of [`SHIFTS`], which spares an address.
    shifts: [u8; 64],
    /// The pages of buckets, by a value's highest bit.
    pages: [Cell<Option<&'static [AtomicU64; PER_PAGE]>>; 64],
    worst: Cell<Option<Words>>,
    /// The longest span that found no room among the worst. Only longer ones are kept after it, as a
    /// reader takes a full list to lack nothing that is longer than its shortest.
    longest_missed: Cell<u64>,
    thresholds: Thresholds,
    usual: UsualLimit,
    id: u16,
    pub parts: SpanParts,
    /// This lane's cells of two of the `parts`: the longest polls, and the busy time.
    pub polls: Cell<Option<(&'static Cells, &'static AtomicU64)>>,
}

impl Cells {
    /// A span of up to some milliseconds uses only so many bytes at the start of `Cells`.
    pub const USUAL_LEN: usize = std::mem::offset_of!(Self, pages) + 24 * size_of::<usize>();

    /// The cells are made in place, as an unoptimised build would keep a copy in each frame that they
    /// pass.
    pub fn new(
        run: Option<&Run>,
        blocks: &Blocks,
        id: u16,
        metric: &dyn Named,
    ) -> Option<&'static Self> {
        let summary =
            blocks.add_cell(run, Head::new(Kind::Summary, id), summary::format)?.first_chunk()?;
        let make = |_| Self {
            summary,
            notable_from: Cell::new(0),
            shifts: SHIFTS,
            pages: [const { Cell::new(None) }; 64],
            worst: Cell::new(None),
            longest_missed: Cell::new(0),
            thresholds: Thresholds::new(run, metric.name()),
            usual: UsualLimit::default(),
            id,
            parts: SpanParts::new(),
            polls: Cell::new(None),
        };
        blocks.with_arena(|arena| arena.leak_slice(1, make))?.first()
    }

    pub fn usual_limit(&self) -> u64 {
        // The lower bits all lead to the first page.
        let pages = self.pages[PER_PAGE.ilog2() as usize - 1..].iter().enumerate();
        let pages = pages.filter_map(|(page, counts)| Some((page * PER_PAGE, counts.get()?)));
        let buckets = pages.flat_map(|(first, counts)| (first..).zip(counts.iter().map(Word::get)));
        self.usual.get(self.summary[summary::SUM].get(), buckets)
    }

    /// See [`SpanParts::has_seen_deadline`].
    #[inline(always)]
    pub fn has_seen_deadline(&self, deadline: u64) -> bool {
        self.parts.has_seen_deadline(deadline)
    }

    pub fn figures(&self) -> &[AtomicU64; Kind::Summary.words()] {
        self.summary
    }

    /// Adds a value if its page exists, the sum has room, and the value is no new greatest.
    #[inline(always)]
    pub fn add_fast(&self, value: u64) -> Option<()> {
        let count = self.bucket(value)?;
        summary::add_if_ordinary(self.summary, value)?;
        summary::count(count);
        Some(())
    }

    /// Adds a duration that is not notable, if the page of the previous duration exists.
    #[inline(always)]
    pub fn add_span_fast(&self, duration: u64) -> Option<()> {
        if duration >= self.notable_from.get() {
            return None;
        }
        let figures = self.summary;
        let count = self.bucket(figures[summary::LATEST].get().wrapping_sub(1))?;
        summary::add_below_greatest(figures, duration);
        summary::count(count);
        summary::defer(figures, duration);
        Some(())
    }

    /// The addresses of the histogram's summary, and of the bucket that the next span will add to.
    pub fn span_addresses(&self) -> (usize, usize) {
        let bucket = self.bucket(self.summary[summary::LATEST].get().wrapping_sub(1));
        (self.summary.as_ptr().addr(), bucket.map_or(0, |it| it.as_ptr().addr()))
    }

    /// As [`add_span_fast`](Self::add_span_fast), for a span with polls. It adds all three figures, or
    /// none.
    #[inline(always)]
    pub fn add_polled_fast(&self, duration: u64, (longest, busy): (u64, u64)) -> Option<()> {
        let (polls, total) = self.polls.get()?;
        let count = polls.bucket(longest)?;
        self.add_span_fast(duration)?;
        summary::add(polls.summary, longest);
        summary::count(count);
        super::lane::add(total, busy);
        Some(())
    }

    #[inline(always)]
    fn bucket(&self, value: u64) -> Option<&AtomicU64> {
        let bit = (value | 1).ilog2() as usize;
        Some(&self.pages[bit].get()?[(value >> (self.shifts[bit] % 64)) as usize % PER_PAGE])
    }

    /// Where `value` is counted: in a page that may be new, or else as one without a bucket.
    fn make_bucket(&self, run: Option<&Run>, blocks: &Blocks, value: u64) -> &AtomicU64 {
        let page = bucket::index(value) / PER_PAGE;
        let head = Head { page: page as u8, ..Head::new(Kind::Buckets, self.id) };
        if self.bucket(value).is_none()
            && let Some(cell) = blocks.add_cell(run, head, |_| {})
        {
            for (bit, slot) in self.pages.iter().enumerate() {
                if bucket::index(1 << bit) / PER_PAGE == page {
                    slot.set(cell.first_chunk());
                }
            }
        }
        self.bucket(value).unwrap_or(&self.summary[summary::UNBUCKETED])
    }

    pub fn add(
        &self,
        run: Option<&Run>,
        blocks: &Blocks,
        metric: &dyn Named,
        value: u64,
        span: Option<&SpanOrigin<'_>>,
    ) {
        if span.is_some_and(|span| self.thresholds.offer_story(run, metric.name(), value, span)) {
            self.notable_from.set(0);
        }
        let latest = &self.summary[summary::LATEST];
        let is_deferred = span.is_some() && value < u64::MAX;
        let due = if is_deferred { latest.get().checked_sub(1) } else { Some(value) };
        let count = due.map(|due| self.make_bucket(run, blocks, due));
        summary::add(self.summary, value);
        count.into_iter().for_each(summary::count);
        if is_deferred {
            summary::defer(self.summary, value);
        }
        if let Some(origin) = span.filter(|_| value >= self.notable_from.get()) {
            let floor = self.keep_if_worst(run, blocks, value, origin).unwrap_or(0);
            let floor = floor.max(self.longest_missed.get()).min(self.thresholds.floor());
            let greatest = self.summary[summary::MAX].get();
            self.notable_from.set(floor.min(greatest).saturating_add(1));
        }
        if let Some(span) = span {
            self.thresholds.fire_trigger(run, self.id, value, span);
        }
    }

    /// Returns the duration that a span must now exceed to be kept.
    fn keep_if_worst(
        &self,
        run: Option<&Run>,
        blocks: &Blocks,
        duration: u64,
        origin: &SpanOrigin<'_>,
    ) -> Option<u64> {
        if self.worst.get().is_none() {
            let with_causes = run.and_then(|run| run.causes).map(|_| worst::WITH_CAUSES);
            let words = with_causes.unwrap_or(Kind::Worst.words()) as u16;
            self.worst.set(blocks.add_cell(
                run,
                Head { words, ..Head::new(Kind::Worst, self.id) },
                |_| {},
            ));
        }
        let Some(cell) = self.worst.get().filter(|_| duration >= self.longest_missed.get()) else {
            self.longest_missed.update(|missed| missed.max(duration));
            return None;
        };
        let slots = cell.chunks_exact(worst::WORDS).zip(0..worst::SLOTS);
        let least = || slots.clone().min_by_key(|(slot, _)| slot[worst::DURATION].get());
        if let Some((slot, at)) = least().filter(|(slot, _)| slot[worst::DURATION].get() < duration)
        {
            write_slot(run, slot, worst::causes(cell, at), duration, origin);
        }
        Some(least()?.0[worst::DURATION].get())
    }
}
