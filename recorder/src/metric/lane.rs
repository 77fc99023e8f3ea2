//! A thread's lane: its own cells of every counter and histogram, so no cache line is contended.
//!
//! Where a function takes an `Option<&Run>`, `None` is the [time before the first one](early).

use super::{
    blocks::LARGEST_BLOCK,
    early,
    histogram::Cells,
    id_table::IdTable,
    lane_cells::{Lane, epoch_of},
    named::Named,
    outliers::SpanOrigin,
    skips,
    span_parts::SpanParts,
    usual::SpanLimits,
};
use crate::{
    base::{
        gate::Gate,
        hot::{EARLY_EPOCH, HOT},
        lock::{Lock, Rank},
        memory::List,
        refusal::{PERIOD_MARK, Refusal, period},
        thread::AtExit,
    },
    run::{self, Run, catalog::CATALOG},
};
use ringtape_format::{
    catalog::{MetricKind, Unit},
    totals::Band,
    word::Word,
};
use ringtape_store::sys;
use std::{cell::Cell, sync::atomic::AtomicU64};

/// So many ended threads' lanes are left as they are, so that totals can be told apart by thread.
const LEFT_ALONE: usize = 64;

/// The lanes of ended threads, oldest first.
pub struct IdleLanes(List<&'static Lane>);

#[allow(unsafe_code)]
// SAFETY: a lane is in this list only while no thread has it.
unsafe impl Send for IdleLanes {}

pub static IDLE_LANES: Lock<IdleLanes> = Lock::new(Rank::IdleLanes, IdleLanes(List::new()));
pub static AT_EXIT: AtExit = AtExit::new(release_lane);

/// A thread's way to its lane. The first cache line is all that a fast path needs.
#[repr(C, align(64))]
struct LaneAccess {
    gate: Gate,
    /// Copies of the lane's tables, which save a load.
    counters: IdTable<AtomicU64>,
    histograms: IdTable<Cells>,
    lane: Cell<Option<&'static Lane>>,
    no_lane: Refusal,
    /// Updates that have found no room: each with the metric's id cell, its band and the period.
    refused: [Cell<(usize, Band, usize)>; 16],
}

thread_local! {
    static LOCAL: LaneAccess = const {
        LaneAccess {
            gate: Gate::new(),
            counters: IdTable::new(),
            histograms: IdTable::new(),
            lane: Cell::new(None),
            no_lane: Refusal::new(),
            refused: [const { Cell::new((0, Band::WHOLE, 0)) }; _],
        }
    };
}

#[inline(always)]
#[allow(unsafe_code)]
fn with_local<T>(body: impl FnOnce(&LaneAccess) -> T) -> T {
    // SAFETY: the thread-local lives as long as this thread, and the borrow ends with the call.
    body(unsafe { &*LOCAL.with(std::ptr::from_ref) })
}

/// Leads to this thread's lane without a look at its thread-locals, which in a library takes a call.
#[derive(Clone, Copy)]
pub struct LaneHandle(*const LaneAccess);

impl LaneHandle {
    #[inline(always)]
    pub fn of_this_thread() -> Self {
        Self(LOCAL.with(std::ptr::from_ref))
    }

    #[inline(always)]
    #[allow(unsafe_code)]
    fn local(&self) -> &LaneAccess {
        // SAFETY: the thread-local lives as long as its thread, which a pointer cannot leave.
        unsafe { &*self.0 }
    }

    /// The address of what [`record_span_fast`](Self::record_span_fast) reads first.
    #[inline(always)]
    pub fn address(self) -> usize {
        self.0.addr()
    }

    /// As [`record_span_fast`].
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn record_span_fast(self, metric: &impl Named, duration: u64) -> Option<()> {
        let _inside = self.local().gate.enter_fast()?;
        self.local().histograms.get(metric.known_id())?.add_span_fast(duration)
    }

    /// Where the entry of a histogram is in the lane's table, and its cells.
    pub fn find_histogram(self, id: usize) -> Option<(usize, &'static Cells)> {
        let LaneAccess { gate, histograms, .. } = self.local();
        let _inside = gate.enter_fast()?;
        Some((histograms.address(id), histograms.get(id)?))
    }
}

/// Runs `update` if the thread has a lane in the current recording.
#[inline(always)]
fn update_fast(update: impl FnOnce(&LaneAccess) -> Option<()>) -> bool {
    with_local(
        #[inline(always)]
        |local| {
            let _inside = local.gate.enter_fast()?;
            update(local)
        },
    )
    .is_some()
}

/// Adds to a counter, if that takes only stores.
#[inline(always)]
pub fn count_fast(metric: &impl Named, amount: u64) -> bool {
    update_fast(|local| add_if_room(local.counters.get(metric.known_id())?, amount))
}

/// Adds to a word that only this thread changes, unless the sum would not fit.
#[inline(always)]
#[allow(unsafe_code)]
fn add_if_room(total: &AtomicU64, amount: u64) -> Option<()> {
    // The compiler cannot branch on the carry of an addition to atomic memory, and takes twice the
    // instructions.
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the assembly loads and stores one aligned word, as relaxed atomics do.
    unsafe {
        std::arch::asm!(
            "add qword ptr [{total}], {amount}",
            "jc {carried}",
            total = in(reg) total.as_ptr(),
            amount = in(reg) amount,
            carried = label {
                total.set(total.get().wrapping_sub(amount));
                return None;
            },
            options(nostack),
        );
        Some(())
    }
    #[cfg(not(target_arch = "x86_64"))]
    total.get().checked_add(amount).map(|sum| total.set(sum))
}

#[inline(always)]
pub fn add(total: &AtomicU64, amount: u64) {
    total.set(total.get().wrapping_add(amount));
}

/// Adds to one band of a counter or a histogram, if that takes only stores.
#[inline]
pub fn add_to_band_fast(metric: &impl Named, (band, magnitude): (Band, u64)) -> bool {
    update_fast(|local| {
        let lane = local.lane.get()?;
        lane.bands.get(metric.known_id())?.find(band)?.add_fast(&lane.blocks, magnitude)
    })
}

pub fn count(run: Option<&Run>, metric: &dyn Named, unit: Unit, (band, magnitude): (Band, u64)) {
    update(run, metric, (MetricKind::Counter, unit, band), |lane, id| {
        let has_band = lane.bands.get(id.into()).is_some_and(|it| it.find(band).is_some());
        if band != Band::WHOLE || has_band {
            return lane.add_to_band(run, (id, band), magnitude, || None);
        }
        add_if_room(lane.counter(run, id)?, magnitude).or_else(|| {
            lane.add_to_band(run, (id, band), magnitude, || None)?;
            // The counter's word is full, so the band takes all further amounts.
            lane.blocks.with_arena(|arena| lane.counters.entry(id, arena)).map(Cell::take).map(drop)
        })
    });
}

/// This thread's cell of a counter, which is its to add to until the thread or the recording ends.
pub fn counter(run: Option<&Run>, metric: &dyn Named) -> Option<&'static AtomicU64> {
    let id = metric.id(MetricKind::Counter, Unit::Plain)?;
    with_lane(run, |lane| lane.counter(run, id))
}

/// Adds to a histogram, if that takes only stores.
#[inline(always)]
pub fn record_fast(metric: &impl Named, value: u64) -> bool {
    update_fast(|local| local.histograms.get(metric.known_id())?.add_fast(value))
}

/// Adds a duration, unless it is among the worst or more than stores are needed.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn record_span_fast(metric: &impl Named, duration: u64) -> bool {
    update_fast(|local| local.histograms.get(metric.known_id())?.add_span_fast(duration))
}

/// As [`record_fast`], for a histogram whose cells are compact.
#[inline]
pub fn record_compact_fast(metric: &impl Named, value: u64) -> bool {
    update_fast(|local| {
        let lane = local.lane.get()?;
        lane.compact.get(metric.known_id())?.add_fast(&lane.blocks, value)
    })
}

/// As [`record_span_fast`], for a histogram whose cells are compact.
#[inline]
pub fn record_compact_span_fast(metric: &impl Named, duration: u64) -> bool {
    update_fast(|local| {
        let lane = local.lane.get()?;
        lane.compact.get(metric.known_id())?.add_span_fast(&lane.blocks, duration)
    })
}

/// As [`record_span_fast`], for a span that has kept its deadline, if it has one. A new deadline takes
/// the slow path.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn record_punctual_fast(metric: &impl Named, duration: u64, deadline: Option<u64>) -> bool {
    update_fast(|local| {
        let cells = local.histograms.get(metric.known_id())?;
        let is_seen = deadline.is_none_or(|deadline| cells.has_seen_deadline(deadline));
        is_seen.then(|| cells.add_span_fast(duration))?
    })
}

/// As [`record_span_fast`], for a span with polls. It also adds the longest poll, and the time in all
/// polls.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn record_polled_fast(metric: &impl Named, duration: u64, polls: (u64, u64)) -> bool {
    update_fast(
        #[inline(always)]
        |local| local.histograms.get(metric.known_id())?.add_polled_fast(duration, polls),
    )
}

/// Makes [`record_polled_fast`] possible, once this thread has added to the metrics with these ids.
pub fn link_polls(metric: &impl Named, longest: usize, busy: usize) {
    update_fast(|local| {
        let polls = local.histograms.get(longest).zip(local.counters.get(busy));
        local.histograms.get(metric.known_id()).map(|cells| cells.polls.set(polls))
    });
}

/// What a span of `metric` must exceed to stand out on this thread.
pub fn limits(metric: &impl Named) -> SpanLimits {
    let known = with_local(|local| {
        let _inside = local.gate.enter_fast()?;
        local.lane.get()?.limits(metric.known_id())
    });
    known.unwrap_or_default()
}

/// What this thread knows of the totals that go with a histogram, once it has added to that histogram.
#[inline]
pub fn span_parts(metric: &impl Named) -> Option<&'static SpanParts> {
    histogram_cells(metric).map(|cells| &cells.parts).or_else(|| {
        with_local(|local| {
            let (_inside, lane) = (local.gate.enter_fast()?, local.lane.get()?);
            let parts = &lane.compact.get(metric.known_id())?.parts;
            if parts.get().is_none() {
                let _errno = sys::KeepErrno::now();
                parts.set(Some(lane.blocks.with_arena(|arena| arena.leak(SpanParts::new()))?));
            }
            parts.get()
        })
    })
}

/// This thread's cells of a histogram, once it has added to that histogram, unless they are compact.
#[inline(always)]
pub fn histogram_cells(metric: &impl Named) -> Option<&'static Cells> {
    with_local(|local| {
        let _inside = local.gate.enter_fast()?;
        local.histograms.get(metric.known_id())
    })
}

pub fn record(
    run: Option<&Run>,
    metric: &dyn Named,
    unit: Unit,
    (band, magnitude): (Band, u64),
    span: Option<&SpanOrigin<'_>>,
) {
    update(run, metric, (MetricKind::Histogram, unit, band), |lane, id| {
        lane.record(run, (id, metric), (band, magnitude), span)
    });
}

/// Runs `change` with this thread's lane and a metric's id, and counts the update as dropped if it fails.
fn update(
    run: Option<&Run>,
    metric: &dyn Named,
    (kind, unit, band): (MetricKind, Unit, Band),
    change: impl FnOnce(&Lane, u16) -> Option<()>,
) {
    let id = metric.id(kind, unit);
    if id.and_then(|id| with_lane(run, |lane| change(lane, id))).is_some() {
        return;
    }
    count_dropped_update(run, id);
    with_local(|local| {
        let (known, now) = (metric.known_id(), period());
        let has_no_block = || local.lane.get().is_some_and(|lane| lane.blocks.is_refused());
        // Otherwise the thread has only interrupted itself.
        if known != 0
            && !local.gate.is_busy()
            && (known == now || local.no_lane.holds() || has_no_block())
        {
            local.refused[known % local.refused.len()].set((known, band, now));
        }
    });
}

/// Counts an update as dropped, if one like it has just found no room.
#[inline(always)]
pub fn drop_if_refused(metric: &impl Named, band: Band) -> bool {
    let known = metric.known_id();
    let (refused, refused_band, when) =
        with_local(|local| local.refused[known % local.refused.len()].get());
    let is_refused = (refused, refused_band) == (known, band) && when != 0 && when == period();
    if is_refused {
        count_dropped_update(run::current(), Some(known as u16).filter(|_| known < PERIOD_MARK));
    }
    is_refused
}

/// Counts a dropped update against the metric with this id, or else against no name.
#[inline]
pub fn count_dropped_update(run: Option<&Run>, id: Option<u16>) {
    match run {
        Some(run) => run.count_dropped_updates(id.unwrap_or(0), 1),
        None => early::count_dropped_update(id.unwrap_or(0)),
    }
}

fn with_lane<T>(run: Option<&Run>, body: impl FnOnce(&Lane) -> Option<T>) -> Option<T> {
    with_local(|local| {
        let inside = local.gate.enter()?;
        let own = local.lane.get().filter(|lane| lane.epoch.get() == epoch_of(run));
        let lane = own.or_else(|| local.find_lane(run))?;
        inside.open_for(epoch_of(run));
        let result = body(lane);
        local.counters.share(&lane.counters);
        local.histograms.share(&lane.histograms);
        // A recording that has started meanwhile may have copied the lane already.
        if run.is_none() {
            lane.copy_if_early();
        }
        result
    })
}

impl LaneAccess {
    /// Gives this thread a lane of `run`.
    fn find_lane(&self, run: Option<&Run>) -> Option<&'static Lane> {
        if self.no_lane.holds() {
            return None;
        }
        let own = self.lane.get().inspect(|lane| lane.copy_if_early());
        let mut lane = own.or_else(|| take_lane(run))?;
        self.lane.set(Some(lane));
        AT_EXIT.arm();
        if lane.epoch.get() != epoch_of(run) && lane.restart(run).is_none() {
            // There is no room for a new lane, but that of an ended thread has some.
            let (mut idle, _catalog) = (IDLE_LANES.lock()?, CATALOG.lock()?);
            let Some(other) = idle.0.iter_mut().find(|it| it.epoch.get() == epoch_of(run)) else {
                self.no_lane.remember();
                return None;
            };
            std::mem::swap(&mut lane, other);
            self.lane.set(Some(lane));
        }
        add(&lane.owner.get()[0], 1);
        lane.name_owner(run);
        Some(lane)
    }
}

fn take_lane(run: Option<&Run>) -> Option<&'static Lane> {
    let (mut idle, mut catalog) = (IDLE_LANES.lock()?, CATALOG.lock()?);
    let is_tight =
        catalog.space.as_ref().is_none_or(|space| space.totals_room() < 16 * LARGEST_BLOCK);
    let IdleLanes(idle) = &mut *idle;
    match idle.first() {
        Some(oldest)
            if idle.len() > LEFT_ALONE || is_tight || oldest.epoch.get() != epoch_of(run) =>
        {
            Some(idle.remove(0))
        }
        _ => catalog.arena.leak(Lane::default()).map(|lane| &*lane),
    }
}

/// Gives this thread its lane now, with room for its first counters and histograms.
pub fn warm_lane(run: &Run) {
    let _errno = sys::KeepErrno::now();
    with_lane(Some(run), |lane| {
        lane.blocks.make_room(Some(run), LARGEST_BLOCK / 2);
        lane.blocks.with_arena(|arena| {
            arena.warm(32 * size_of::<Cells>());
            lane.counters.entry(0, arena).and(lane.histograms.entry(0, arena))
        })
    });
}

/// Has this thread's lane, if it has one in `run`, take the thread's new name.
pub fn rename(run: &Run) {
    let lane = with_local(|local| local.lane.get()).filter(|lane| lane.epoch.get() == run.epoch);
    if let Some(lane) = lane {
        lane.name_owner(Some(run));
    }
}

/// Passes this thread's lane on. Its totals stay.
fn release_lane() {
    skips::release();
    with_local(|local| {
        let _inside = local.gate.enter()?;
        let lane = local.lane.take()?;
        lane.copy_if_early();
        IDLE_LANES.lock()?.0.push(lane)
    });
}

/// Before a fork: parent and child both go on in new lanes, so either can record the old ones. Other
/// threads' lanes are in use, and stay the parent's.
pub extern "C" fn share_early_lanes() {
    if HOT.is_early.load(std::sync::atomic::Ordering::SeqCst) {
        close_early_lanes(|numbers| _ = early::share(numbers));
    }
}

/// In a forked child: has its early lanes start from nothing.
pub extern "C" fn forget_early_lanes() {
    early::forget();
    close_early_lanes(|_| {});
}

/// Ends this thread's early lane and those of ended threads. `first` sees their numbers.
fn close_early_lanes(first: impl FnOnce(&mut dyn Iterator<Item = u32>)) {
    let _errno = sys::KeepErrno::now();
    skips::release();
    with_local(|local| {
        let (_inside, idle) = (local.gate.enter()?, IDLE_LANES.lock()?);
        let lanes = idle.0.iter().copied().chain(local.lane.get());
        let lanes = lanes.filter(|it| it.epoch.get() == EARLY_EPOCH);
        first(&mut lanes.clone().map(|it| it.blocks.number.get()));
        lanes.for_each(|it| it.epoch.set(0));
        Some(())
    });
}
