//! A thread's lane: its own cells of every counter and histogram, so no cache line is contended.

use super::{
    histogram::{Cells, SpanOrigin},
    named::Named,
    skips,
    table::Table,
};
use crate::{
    base::{
        gate::Gate,
        lock::{Lock, Rank},
        memory::{Arena, List},
        thread::AtExit,
    },
    run::{Run, catalog::CATALOG, space::Words},
};
use ringtape_format::{
    catalog::{MetricKind, Unit},
    layout::block,
    totals::cell::{Head, Kind},
    word::{self, Word},
};
use ringtape_store::sys;
use std::{
    cell::Cell,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::*},
};

/// So many ended threads' lanes are left as they are, so that totals can be told apart by thread.
const LEFT_ALONE: usize = 64;
/// Room that a histogram's first use makes sure of: its worst spans, and twenty powers of two.
const HEADROOM: usize = 12 << 10;
const LARGEST_BLOCK: usize = 64 << 10;

/// One thread has it at a time.
#[derive(Default)]
pub struct Lane {
    counters: Table<AtomicU64>,
    histograms: Table<Cells>,
    arena: Cell<Arena>,
    /// The epoch that the tables and the fields below are for.
    epoch: Cell<u64>,
    number: Cell<u32>,
    owner: Cell<Words>,
    /// The newest block, and how many of its words are used, the head included.
    block: Cell<Words>,
    used: Cell<usize>,
}

/// The lanes of ended threads, oldest first.
pub struct IdleLanes(List<&'static Lane>);

#[allow(unsafe_code)]
// SAFETY: a lane is in this list only while no thread has it.
unsafe impl Send for IdleLanes {}

pub static IDLE_LANES: Lock<IdleLanes> = Lock::new(Rank::IdleLanes, IdleLanes(List::new()));
pub static AT_EXIT: AtExit = AtExit::new(release_lane);

struct Local {
    gate: Gate,
    /// Copies of the lane's, which save a load.
    counters: Table<AtomicU64>,
    histograms: Table<Cells>,
    lane: Cell<Option<&'static Lane>>,
}

thread_local! {
    static LOCAL: Local = const {
        Local { gate: Gate::new(), counters: Table::new(), histograms: Table::new(), lane: Cell::new(None) }
    };
}

#[inline(always)]
#[allow(unsafe_code)]
fn with_local<T>(body: impl FnOnce(&Local) -> T) -> T {
    // SAFETY: it lives as long as this thread, and the borrow ends with the call.
    body(unsafe { &*LOCAL.with(std::ptr::from_ref) })
}

/// Runs `update` if the thread has a lane in the current recording.
#[inline(always)]
fn update_fast(update: impl FnOnce(&Local) -> Option<()>) -> bool {
    with_local(|local| {
        let _inside = local.gate.enter_fast()?;
        update(local)
    })
    .is_some()
}

/// Adds to a counter, if that takes only stores.
#[inline(always)]
pub fn count_fast(metric: &impl Named, amount: u64) -> bool {
    update_fast(|local| local.counters.get(metric.known_id()).map(|total| add(total, amount)))
}

#[inline(always)]
pub fn add(total: &AtomicU64, amount: u64) {
    total.set(total.get().wrapping_add(amount));
}

pub fn count(run: &Run, metric: &dyn Named, unit: Unit, amount: u64) {
    update(run, |lane| lane.counter(run, metric, unit).map(|total| add(total, amount)));
}

/// This thread's cell of a counter, which is its to add to until the thread or the recording ends.
pub fn counter(run: &Run, metric: &dyn Named) -> Option<&'static AtomicU64> {
    with_lane(run, |lane| lane.counter(run, metric, Unit::Plain))
}

/// Adds to a histogram, if that takes only stores.
#[inline(always)]
pub fn record_fast(metric: &impl Named, value: u64) -> bool {
    update_fast(|local| local.histograms.get(metric.known_id())?.add_fast(value))
}

/// Adds a duration, unless it is among the worst or more than stores are needed.
#[inline(always)]
pub fn record_span_fast(metric: &impl Named, duration: u64) -> bool {
    update_fast(|local| local.histograms.get(metric.known_id())?.add_span_fast(duration))
}

/// The same for a span with polls: the longest of those, and the time in all.
#[inline(always)]
pub fn record_polled_fast(metric: &impl Named, duration: u64, polls: (u64, u64)) -> bool {
    update_fast(|local| local.histograms.get(metric.known_id())?.add_polled_fast(duration, polls))
}

/// Opens that way, once this thread has added to the metrics with these ids.
pub fn link_polls(metric: &impl Named, longest: usize, busy: usize) {
    update_fast(|local| {
        let polls = local.histograms.get(longest).zip(local.counters.get(busy));
        local.histograms.get(metric.known_id()).map(|cells| cells.polls.set(polls))
    });
}

/// See [`Cells::part_ids`]. `None` until this thread has added to the histogram.
#[inline(always)]
pub fn part_ids(metric: &impl Named) -> Option<&'static [AtomicUsize; 3]> {
    with_local(|local| {
        let _inside = local.gate.enter_fast()?;
        Some(&local.histograms.get(metric.known_id())?.part_ids)
    })
}

pub fn record(run: &Run, metric: &dyn Named, unit: Unit, value: u64, span: Option<SpanOrigin<'_>>) {
    update(run, |lane| {
        let id = metric.id(MetricKind::Histogram, unit)?;
        let histogram = lane.with_arena(|arena| lane.histograms.entry(id, arena))?;
        if histogram.get().is_none() {
            lane.make_room(run, HEADROOM);
            let cells = Cells::new(run, lane, (id, metric.name()))?;
            histogram.set(Some(lane.with_arena(|arena| arena.leak(cells))?));
        }
        histogram.get().map(|cells| cells.add(run, lane, value, span))
    });
}

/// Runs `change` with this thread's lane, and counts the update as dropped if it fails.
fn update(run: &Run, change: impl FnOnce(&Lane) -> Option<()>) {
    if with_lane(run, change).is_none() {
        run.count_dropped_update();
    }
}

fn with_lane<T>(run: &Run, body: impl FnOnce(&Lane) -> Option<T>) -> Option<T> {
    let _errno = sys::KeepErrno::now();
    with_local(|local| {
        let inside = local.gate.enter()?;
        let lane = local.lane.get().or_else(|| take_lane(run))?;
        if local.lane.replace(Some(lane)).is_none() || lane.epoch.get() != run.epoch {
            AT_EXIT.arm();
            lane.move_in(run)?;
        }
        inside.open_for(run.epoch);
        let result = body(lane);
        local.counters.share(&lane.counters);
        local.histograms.share(&lane.histograms);
        result
    })
}

fn take_lane(run: &Run) -> Option<&'static Lane> {
    let (mut idle, mut catalog) = (IDLE_LANES.lock()?, CATALOG.lock()?);
    let is_tight =
        catalog.space.as_ref().is_none_or(|space| space.totals_room() < 16 * LARGEST_BLOCK);
    let IdleLanes(idle) = &mut *idle;
    match idle.first() {
        Some(oldest) if idle.len() > LEFT_ALONE || is_tight || oldest.epoch.get() != run.epoch => {
            Some(idle.remove(0))
        }
        _ => catalog.arena.leak(Lane::default()).map(|lane| &*lane),
    }
}

/// Gives this thread its lane now, with room for its first counters and histograms.
pub fn warm_lane(run: &Run) {
    with_lane(run, |lane| {
        lane.make_room(run, LARGEST_BLOCK / 2);
        lane.with_arena(|arena| arena.warm(32 * size_of::<Cells>()));
        lane.with_arena(|arena| {
            lane.counters.entry(0, arena).and(lane.histograms.entry(0, arena))
        })?;
        Some(())
    });
}

/// Has this thread's lane, if it has one in `run`, take the thread's new name.
pub fn rename(run: &Run) {
    let lane = with_local(|local| local.lane.get()).filter(|lane| lane.epoch.get() == run.epoch);
    lane.inspect(|lane| lane.name_owner(run));
}

/// Passes this thread's lane on. Its totals stay.
fn release_lane() {
    skips::release();
    with_local(|local| {
        let _inside = local.gate.enter()?;
        let lane = local.lane.take()?;
        IDLE_LANES.lock()?.0.push(lane)
    });
}

impl Lane {
    fn with_arena<T>(&self, body: impl FnOnce(&mut Arena) -> T) -> T {
        let mut arena = self.arena.take();
        let result = body(&mut arena);
        self.arena.set(arena);
        result
    }

    /// Makes it this thread's, in this recording.
    fn move_in(&self, run: &Run) -> Option<()> {
        if self.epoch.get() != run.epoch {
            self.counters.clear();
            self.histograms.clear();
            self.block.set(&[]);
            self.used.set(0);
            self.number.set(run.lane_count.fetch_add(1, Relaxed).wrapping_add(1));
            self.owner.set(self.add_cell(run, (Kind::Owner, 0, 0), |_| {})?);
            self.epoch.set(run.epoch);
        }
        add(&self.owner.get()[0], 1);
        self.name_owner(run);
        Some(())
    }

    fn name_owner(&self, run: &Run) {
        let (owner, thread) = (self.owner.get(), run.thread());
        owner[1].set(thread.ids());
        word::store_bytes(&owner[2..], &thread.name);
    }

    #[inline(always)]
    fn counter(&self, run: &Run, metric: &dyn Named, unit: Unit) -> Option<&'static AtomicU64> {
        let id = metric.id(MetricKind::Counter, unit)?;
        let counter = self.with_arena(|arena| self.counters.entry(id, arena))?;
        if counter.get().is_none() {
            counter.set(self.add_cell(run, (Kind::Counter, id, 0), |_| {})?.first());
        }
        counter.get()
    }

    /// Starts a new block unless the newest has `len` bytes free.
    fn make_room(&self, run: &Run, len: usize) -> Option<Words> {
        let block = self.block.get();
        if size_of_val(&block[self.used.get()..]) >= len {
            return Some(block);
        }
        let least = (block::HEAD_WORDS * 8 + len).next_multiple_of(block::ALIGN);
        let wanted = (size_of_val(block) * 4).min(LARGEST_BLOCK).max(least);
        let block = {
            let mut catalog = CATALOG.lock()?;
            let space = catalog.space_of(run)?;
            let mut grow = |len| space.grow_totals(self.number.get(), len);
            let grown = grow(wanted).or_else(|| grow(least));
            if grown.is_none() {
                space.note_if_capped(least);
            }
            grown?
        };
        self.block.set(block);
        self.used.set(block::HEAD_WORDS);
        Some(block)
    }

    /// Adds a cell of a kind, a metric and a page. `format` sees its body before readers do.
    pub(super) fn add_cell(
        &self,
        run: &Run,
        cell: (Kind, u16, u8),
        format: impl FnOnce(Words),
    ) -> Option<Words> {
        self.add_long_cell(run, (cell, cell.0.words()), format)
    }

    /// The same with a body of so many words.
    pub(super) fn add_long_cell(
        &self,
        run: &Run,
        cell: ((Kind, u16, u8), usize),
        format: impl FnOnce(Words),
    ) -> Option<Words> {
        let block = self.make_room(run, (1 + cell.1) * 8)?;
        let (body, used) = append_long_cell(block, self.used.get(), cell, format)?;
        self.used.set(used);
        Some(body)
    }
}

/// Publishes a cell after the first `used` words of `block`. Returns its body, and the new `used`.
pub fn append_cell(
    block: Words,
    used: usize,
    cell: (Kind, u16, u8),
    format: impl FnOnce(Words),
) -> Option<(Words, usize)> {
    append_long_cell(block, used, (cell, cell.0.words()), format)
}

fn append_long_cell(
    block: Words,
    used: usize,
    ((kind, metric, page), words): ((Kind, u16, u8), usize),
    format: impl FnOnce(Words),
) -> Option<(Words, usize)> {
    let end = used + 1 + words;
    let (head, body) = block.get(used..end)?.split_first()?;
    head.set(Head { kind: kind as u8, page, words: body.len() as u16, metric }.to_word());
    format(body);
    block[block::USED].store((end - block::HEAD_WORDS) as u64 * 8, Release);
    Some((body, end))
}
