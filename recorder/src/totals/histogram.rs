//! One lane's part of one histogram.

use super::lane::{Lane, add};
use crate::{clock, session::Session, space::Words, thread, trigger};
use ringtape_format::{
    totals::{
        bucket::{self, PAGES, PER_PAGE},
        cell::{Kind, summary, worst},
    },
    word::{self, Word},
};
use std::{cell::Cell, sync::atomic::AtomicU64};

/// Where a span began, and the start of its values.
#[derive(Clone, Copy)]
pub struct SpanOrigin<'a> {
    pub site: u16,
    pub thread: u32,
    pub number: u64,
    pub payload: &'a [u8],
}

impl SpanOrigin<'_> {
    /// Of a timer, or of a span that is not in the ring.
    pub const NONE: Self = Self { site: 0, thread: 0, number: 0, payload: &[] };
}

/// Where its cells are in the file.
#[repr(C)]
pub struct Cells {
    summary: &'static [AtomicU64; 5],
    /// A span is looked at more closely if it took longer than this.
    notable_above: Cell<u64>,
    pages: [Cell<Option<&'static [AtomicU64; PER_PAGE]>>; PAGES],
    worst: Cell<Option<Words>>,
    trigger_above: u64,
    id: u16,
}

impl Cells {
    pub fn new(session: &Session, lane: &Lane, (id, name): (u16, &str)) -> Option<Self> {
        let format = |body: Words| body[summary::MIN].set(u64::MAX);
        Some(Self {
            summary: lane.add_cell(session, (Kind::Summary, id, 0), format)?.first_chunk()?,
            notable_above: Cell::new(0),
            pages: [const { Cell::new(None) }; PAGES],
            worst: Cell::new(None),
            trigger_above: session.triggers.threshold(name),
            id,
        })
    }

    #[inline(always)]
    pub fn is_notable(&self, duration: u64) -> bool {
        duration > self.notable_above.get()
    }

    /// Adds a value if its page exists.
    #[inline(always)]
    pub fn add_fast(&self, value: u64) -> Option<()> {
        let index = bucket::index(value);
        let page = self.pages.get(index / PER_PAGE)?.get()?;
        self.add_to(&page[index % PER_PAGE], value);
        Some(())
    }

    /// The count goes last, so that whatever is counted lies between the extremes.
    #[inline(always)]
    fn add_to(&self, count: &AtomicU64, value: u64) {
        let [min, max, sum, sum_high, _] = self.summary;
        if value < min.get() {
            min.set(value);
        }
        if value > max.get() {
            max.set(value);
        }
        let (low, carries) = sum.get().overflowing_add(value);
        sum.set(low);
        if carries {
            add(sum_high, 1);
        }
        add(count, 1);
    }

    pub fn add(&self, session: &Session, lane: &Lane, value: u64, span: Option<SpanOrigin<'_>>) {
        let page = bucket::index(value) / PER_PAGE;
        if self.pages[page].get().is_none() {
            let cell = lane.add_cell(session, (Kind::Buckets, self.id, page as u8), |_| {});
            self.pages[page].set(cell.and_then(<[AtomicU64]>::first_chunk));
        }
        if self.add_fast(value).is_none() {
            self.add_to(&self.summary[summary::UNBUCKETED], value);
        }
        if let Some(origin) = span.filter(|_| self.is_notable(value)) {
            let floor = self.keep_if_worst(session, lane, value, origin).unwrap_or(u64::MAX);
            self.notable_above.set(floor.min(self.trigger_above));
            if value > self.trigger_above {
                trigger::mark(session, self.id.into());
            }
        }
    }

    /// Returns the duration that a span must now exceed to be kept.
    fn keep_if_worst(
        &self,
        session: &Session,
        lane: &Lane,
        duration: u64,
        origin: SpanOrigin<'_>,
    ) -> Option<u64> {
        if self.worst.get().is_none() {
            self.worst.set(lane.add_cell(session, (Kind::Worst, self.id, 0), |_| {}));
        }
        let slots = self.worst.get()?.chunks_exact(worst::WORDS);
        let least = || slots.clone().min_by_key(|slot| slot[worst::DURATION].get());
        if let Some(slot) = least().filter(|slot| slot[worst::DURATION].get() < duration) {
            let (SpanOrigin { site, payload, .. }, thread) = (origin, thread::identity(session));
            word::write_guarded(&slot[worst::DURATION], duration, || {
                slot[worst::END_MONO].set(clock::monotonic());
                slot[worst::THREAD].set(thread.ids());
                let (len, serial) = (payload.len() as u64, u64::from(origin.thread));
                slot[worst::ORIGIN].set(u64::from(site) | len << 16 | serial << 32);
                slot[worst::BEGIN].set(origin.number);
                word::store_bytes(&slot[worst::NAME], &thread.name);
                word::store_bytes(&slot[worst::PAYLOAD], payload);
            });
        }
        Some(least()?[worst::DURATION].get())
    }
}
