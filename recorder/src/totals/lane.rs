//! A thread's lane: its own cells of every counter and histogram, so no cache line is contended.

use super::{
    histogram::{Cells, SpanOrigin},
    site::{MetricSite, Named},
};
use crate::{
    gate::Gate,
    memory::{Arena, List},
    registry::{METRIC_IDS, REGISTRY},
    session::{self, HOT, Session},
    space::{self, Words},
    thread,
};
use ringtape_format::{
    catalog::{MetricKind, Unit},
    layout::block,
    run::Limit,
    totals::cell::{Head, Kind},
    word::{self, Word},
};
use ringtape_store::sys;
use std::{
    cell::Cell,
    sync::atomic::{AtomicU64, Ordering::*},
};

/// So many ended threads' lanes are left as they are, so that totals can be told apart by thread.
const LEFT_ALONE: usize = 64;
/// Room that a histogram's first use makes sure of: its worst spans, and twenty powers of two.
const HEADROOM: usize = 12 << 10;
const LARGEST_BLOCK: usize = 64 << 10;

/// What a lane has for one metric.
#[derive(Default)]
struct Entry {
    counter: Cell<Option<&'static AtomicU64>>,
    histogram: Cell<Option<&'static Cells>>,
}

/// By metric id.
struct Table([Entry; METRIC_IDS]);

#[allow(unsafe_code)]
// SAFETY: zeros are `None` for an optional reference, and a `Cell` has the layout of its value.
unsafe impl bytemuck::Zeroable for Table {}

/// One thread has it at a time.
pub struct Lane {
    table: Table,
    arena: Cell<Arena>,
    /// The highest id that the table has an entry for.
    highest: Cell<u16>,
    /// The epoch that the entries and the fields below are for.
    epoch: Cell<u64>,
    number: Cell<u32>,
    owner: Cell<Option<Words>>,
    /// The newest block, and how many of its words are used, the head included.
    block: Cell<Option<Words>>,
    used: Cell<usize>,
}

#[allow(unsafe_code)]
// SAFETY: as for `Table`; an `Arena` is an optional reference too, and the rest are integers.
unsafe impl bytemuck::Zeroable for Lane {}

/// The lanes of ended threads, oldest first.
pub struct IdleLanes(List<&'static Lane>);

#[allow(unsafe_code)]
// SAFETY: a lane is in this list only while no thread has it.
unsafe impl Send for IdleLanes {}

impl IdleLanes {
    pub const fn new() -> Self {
        Self(List::new())
    }
}

struct Local {
    gate: Gate,
    lane: Cell<Option<&'static Lane>>,
}

thread_local!(static LOCAL: Local = const { Local { gate: Gate::new(), lane: Cell::new(None) } });

#[inline(always)]
#[allow(unsafe_code)]
fn with_local<T>(body: impl FnOnce(&Local) -> T) -> T {
    // SAFETY: it lives as long as this thread, and the borrow ends with the call.
    body(unsafe { &*LOCAL.with(std::ptr::from_ref) })
}

/// Runs `update` on a metric's entry, if the thread has a lane in the current recording.
#[inline(always)]
fn update_fast(metric: &impl Named, update: impl FnOnce(&Entry) -> Option<()>) -> bool {
    with_local(|local| {
        let _inside = local.gate.enter_fast()?;
        update(&local.lane.get()?.table.0[usize::from(metric.known_id()) % METRIC_IDS])
    })
    .is_some()
}

#[inline(always)]
pub fn add_count(metric: &impl Named, unit: Unit, amount: u64) {
    if !update_fast(metric, |entry| entry.counter.get().map(|total| add(total, amount))) {
        add_count_slowly(metric, unit, amount);
    }
}

#[inline(always)]
pub fn add(total: &AtomicU64, amount: u64) {
    total.set(total.get().wrapping_add(amount));
}

#[cold]
#[inline(never)]
fn add_count_slowly(metric: &dyn Named, unit: Unit, amount: u64) {
    update_slowly(|session, lane| {
        let id = metric.id(MetricKind::Counter, unit)?;
        let counter = &lane.entry(id).counter;
        if counter.get().is_none() {
            counter.set(lane.add_cell(session, (Kind::Counter, id, 0), |_| {})?.first());
        }
        counter.get().map(|total| add(total, amount))
    });
}

#[inline(always)]
pub fn add_value(metric: &impl Named, unit: Unit, value: u64) {
    if !update_fast(metric, |entry| entry.histogram.get()?.add_fast(value)) {
        add_value_slowly(metric, unit, value, None);
    }
}

/// Adds a duration, unless it is among the worst or more than stores are needed.
#[inline(always)]
pub fn add_span_fast(metric: &MetricSite, duration: u64) -> bool {
    update_fast(metric, |entry| entry.histogram.get()?.add_span_fast(duration))
}

#[inline]
pub fn add_span_slowly(metric: &MetricSite, duration: u64, origin: SpanOrigin<'_>) {
    add_value_slowly(metric, Unit::Nanoseconds, duration, Some(origin));
}

#[cold]
#[inline(never)]
fn add_value_slowly(metric: &dyn Named, unit: Unit, value: u64, span: Option<SpanOrigin<'_>>) {
    update_slowly(|session, lane| {
        let id = metric.id(MetricKind::Histogram, unit)?;
        let histogram = &lane.entry(id).histogram;
        if histogram.get().is_none() {
            lane.make_room(session, HEADROOM);
            let cells = Cells::new(session, lane, (id, metric.name()))?;
            histogram.set(Some(lane.with_arena(|arena| arena.leak(cells))?));
        }
        histogram.get().map(|cells| cells.add(session, lane, value, span))
    });
}

/// Runs `update` with this thread's lane, and counts the update as dropped if it fails.
#[inline(always)]
fn update_slowly(update: impl FnOnce(&'static Session, &Lane) -> Option<()>) {
    if HOT.is_wanted.load(Relaxed)
        && let Some(session) = session::current()
        && with_lane(session, |lane| update(session, lane)).is_none()
    {
        session.count_dropped_update();
    }
}

fn with_lane(session: &Session, body: impl FnOnce(&Lane) -> Option<()>) -> Option<()> {
    let _errno = sys::KeepErrno::now();
    with_local(|local| {
        let inside = local.gate.enter()?;
        let lane = local.lane.get().or_else(|| take_lane(session))?;
        if local.lane.replace(Some(lane)).is_none() || lane.epoch.get() != session.epoch {
            thread::release_at_exit();
            lane.move_in(session)?;
        }
        inside.open_for(session.epoch);
        body(lane)
    })
}

fn take_lane(session: &Session) -> Option<&'static Lane> {
    let mut registry = REGISTRY.lock()?;
    let is_tight =
        registry.space.as_ref().is_none_or(|space| space.totals_room() < 16 * LARGEST_BLOCK);
    let IdleLanes(idle) = &mut registry.idle_lanes;
    match idle.first() {
        Some(oldest)
            if idle.len() > LEFT_ALONE || is_tight || oldest.epoch.get() != session.epoch =>
        {
            Some(idle.remove(0))
        }
        _ => registry.arena.leak_zeroed().map(|lane| &*lane),
    }
}

/// Gives this thread its lane now, with room for its first counters and histograms.
pub fn warm_lane(session: &Session) {
    with_lane(session, |lane| {
        lane.make_room(session, LARGEST_BLOCK / 2);
        lane.with_arena(|arena| arena.warm(32 * size_of::<Cells>()));
        lane.table.0[..256]
            .iter()
            .for_each(|entry| entry.counter.set(std::hint::black_box(entry.counter.get())));
        Some(())
    });
}

/// Passes this thread's lane on. Its totals stay.
pub fn release_lane() {
    with_local(|local| {
        let _inside = local.gate.enter()?;
        let lane = local.lane.take()?;
        REGISTRY.lock()?.idle_lanes.0.push(lane)
    });
}

impl Lane {
    fn entry(&self, id: u16) -> &Entry {
        self.highest.set(self.highest.get().max(id));
        &self.table.0[usize::from(id)]
    }

    fn with_arena<T>(&self, body: impl FnOnce(&mut Arena) -> T) -> T {
        let mut arena = self.arena.take();
        let result = body(&mut arena);
        self.arena.set(arena);
        result
    }

    /// Makes it this thread's, in this recording.
    fn move_in(&self, session: &Session) -> Option<()> {
        if self.epoch.get() != session.epoch {
            for entry in &self.table.0[..=self.highest.take().into()] {
                entry.counter.set(None);
                entry.histogram.set(None);
            }
            self.block.set(None);
            self.number.set(session.lane_count.fetch_add(1, Relaxed).wrapping_add(1));
            self.owner.set(Some(self.add_cell(session, (Kind::Owner, 0, 0), |_| {})?));
            self.epoch.set(session.epoch);
        }
        let (owner, thread) = (self.owner.get()?, thread::identity(session));
        add(&owner[0], 1);
        owner[1].set(thread.ids());
        word::store_bytes(&owner[2..], &thread.name);
        Some(())
    }

    /// Starts a new block unless the newest has `len` bytes free.
    fn make_room(&self, session: &Session, len: usize) -> Option<Words> {
        let block = self.block.get();
        if block.is_some_and(|block| size_of_val(&block[self.used.get()..]) >= len) {
            return block;
        }
        let least = (block::HEAD_WORDS * 8 + len).next_multiple_of(block::ALIGN);
        let wanted = block.map_or(0, |block| size_of_val(block) * 4).min(LARGEST_BLOCK).max(least);
        let block = {
            let mut registry = REGISTRY.lock()?;
            let space = registry.space_of(session)?;
            let mut grow = |len| space.grow_totals(self.number.get(), len);
            grow(wanted).or_else(|| grow(least))?
        };
        space::make_resident(session, block);
        self.block.set(Some(block));
        self.used.set(block::HEAD_WORDS);
        Some(block)
    }

    /// Adds a cell of a kind, a metric and a page. `format` sees its body before readers do.
    pub(super) fn add_cell(
        &self,
        session: &Session,
        cell: (Kind, u16, u8),
        format: impl FnOnce(Words),
    ) -> Option<Words> {
        let Some(block) = self.make_room(session, (1 + cell.0.words()) * 8) else {
            session.note_limit(Limit::Totals);
            return None;
        };
        let (body, used) = append_cell(block, self.used.get(), cell, format)?;
        self.used.set(used);
        Some(body)
    }
}

/// Publishes a cell after the first `used` words of `block`. Returns its body, and the new `used`.
pub fn append_cell(
    block: Words,
    used: usize,
    (kind, metric, page): (Kind, u16, u8),
    format: impl FnOnce(Words),
) -> Option<(Words, usize)> {
    let end = used + 1 + kind.words();
    let (head, body) = block.get(used..end)?.split_first()?;
    head.set(Head { kind: kind as u8, page, words: body.len() as u16, metric }.to_word());
    format(body);
    block[block::USED].store((end - block::HEAD_WORDS) as u64 * 8, Release);
    Some((body, end))
}
