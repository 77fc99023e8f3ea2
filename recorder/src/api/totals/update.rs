//! Updating a total: each fast path, and beside it the slow one.

use super::{Amount, Reading, Unit};
use crate::{
    base::{clock, hot::HOT, levels::ENABLED, stack},
    control,
    metric::{lane, named::Named, outliers::SpanOrigin, shared},
    run::Run,
};
use ringtape_format::{
    catalog::MetricKind,
    totals::{Band, Number},
};
use ringtape_store::sys;
use std::{
    cell::Cell,
    sync::atomic::{AtomicBool, Ordering::*},
};

/// How many spans and timers a thread times before the first recording, which may never come.
const EARLY_TIMINGS: u32 = 1 << 16;

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn count<A: Amount>(metric: &impl Named, amount: A) {
    let Some(amount) = amount.amount() else {
        return drop_update(metric, MetricKind::Counter, A::UNIT);
    };
    if !(amount.0 == Band::WHOLE && lane::count_fast(metric, amount.1)) {
        count_slowly(metric, A::UNIT, amount);
    }
}

#[cold]
#[inline(never)]
fn count_slowly(metric: &impl Named, unit: Unit, amount: (Band, u64)) {
    if !(lane::drop_if_refused(metric, amount.0) || lane::add_to_band_fast(metric, amount)) {
        with_run(metric, |run| lane::count(run, metric, unit, amount));
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn record<A: Amount>(metric: &impl Named, amount: A) {
    let Some(value) = amount.amount() else {
        return drop_update(metric, MetricKind::Histogram, A::UNIT);
    };
    if !(value.0 == Band::WHOLE && lane::record_fast(metric, value.1)) {
        record_slowly(metric, A::UNIT, value);
    }
}

#[cold]
#[inline(never)]
fn record_slowly(metric: &impl Named, unit: Unit, value: (Band, u64)) {
    if !(value.0 == Band::WHOLE && lane::record_compact_fast(metric, value.1)
        || lane::drop_if_refused(metric, value.0)
        || lane::add_to_band_fast(metric, value))
    {
        with_run(metric, |run| lane::record(run, metric, unit, value, None));
    }
}

#[cold]
#[inline(never)]
pub fn record_span_slowly(metric: &impl Named, duration: u64, span: &SpanOrigin<'_>) {
    if !span.has_ended_badly() && lane::record_compact_span_fast(metric, duration)
        || lane::drop_if_refused(metric, Band::WHOLE)
    {
        return;
    }
    let duration = (Band::WHOLE, duration);
    with_run(metric, |run| lane::record(run, metric, Unit::Nanoseconds, duration, Some(span)));
}

/// The start of a span or a timer, or zero if it is not to be timed. `now` gives it in a recording.
#[inline(always)]
pub fn start_timing(metric: &dyn Named, now: impl FnOnce() -> u64) -> u64 {
    if clock::is_wanted() {
        now()
    } else if ENABLED && is_counting() {
        start_early(metric)
    } else {
        0
    }
}

#[cold]
#[inline(never)]
fn start_early(metric: &dyn Named) -> u64 {
    thread_local!(static TIMINGS: Cell<u32> = const { Cell::new(0) });
    if TIMINGS.get() < EARLY_TIMINGS {
        TIMINGS.set(TIMINGS.get() + 1);
        return clock::start_timing();
    }
    drop_update(metric, MetricKind::Histogram, Unit::Nanoseconds);
    0
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn set<R: Reading>(metric: &impl Named, reading: R) {
    let value = reading.reading();
    if !shared::set_gauge_fast(metric, value) {
        set_slowly(metric, R::UNIT, value);
    }
}

#[cold]
#[inline(never)]
fn set_slowly(metric: &dyn Named, unit: Unit, value: Number) {
    let keep_for_later = || {
        control::watch_forks();
        shared::set_gauge_early(metric, unit, value)
    };
    if HOT.is_wanted.load(Relaxed) || !stack::with_room(keep_for_later) {
        with_run(metric, |run| {
            if let Some(run) = run {
                shared::set_gauge(run, metric, unit, value);
            }
        });
    }
}

/// Counts an update that cannot be kept against its metric.
#[cold]
#[inline(never)]
pub fn drop_update(metric: &dyn Named, kind: MetricKind, unit: Unit) {
    with_run(metric, |run| lane::count_dropped_update(run, metric.id(kind, unit)));
}

/// Runs `update` with the recording, or with `None` before the first.
#[inline(never)]
fn with_run(metric: &dyn Named, update: impl FnOnce(Option<&Run>)) {
    if is_counting() {
        if metric.known_id() == 0 {
            stack::look_again();
        }
        stack::with_room(|| {
            let _errno = sys::KeepErrno::now();
            prepare_totals().map(update)
        });
    }
}

/// Whether there is a recording, or the first is yet to come.
#[inline]
pub fn is_counting() -> bool {
    // The flags are read in this order, as a recording is wanted before it ends the early time.
    HOT.is_early.load(Acquire) || HOT.is_wanted.load(Relaxed)
}

/// Where updates go now, if anywhere: into a recording, or into the lanes that wait for the first.
#[inline]
pub fn prepare_totals() -> Option<Option<&'static Run>> {
    let (is_early, run) = (HOT.is_early.load(Acquire), control::prepare_run());
    if is_early && run.is_none() {
        prepare_early_lanes();
    }
    (is_early || run.is_some()).then_some(run)
}

/// Watches for the ends of threads and for forks, as `init` has not done that yet.
fn prepare_early_lanes() {
    static WATCHES_FORKS: AtomicBool = AtomicBool::new(false);
    // The flag is set first, as an allocator that counts may be called from here.
    thread_local!(static IS_PREPARED: Cell<bool> = const { Cell::new(false) });
    if !IS_PREPARED.replace(true) {
        extern "C" fn nothing() {}
        let _ = lane::AT_EXIT.install();
        control::watch_forks();
        if !WATCHES_FORKS.swap(true, Relaxed) {
            sys::on_fork(lane::share_early_lanes, nothing, lane::forget_early_lanes);
        }
    }
}
