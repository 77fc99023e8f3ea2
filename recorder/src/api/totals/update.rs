//! Updating a total: each fast path, and beside it the slow one.

use super::{Amount, Reading, Unit};
use crate::{
    base::{hot::HOT, stack},
    control,
    metric::{histogram::SpanOrigin, lane, named::Named, shared},
    run::Run,
};
use ringtape_format::totals::Number;
use std::sync::atomic::Ordering::Relaxed;

#[inline(always)]
pub fn count<A: Amount>(metric: &impl Named, amount: A) {
    let Some(amount) = amount.amount() else { return refuse() };
    if !lane::count_fast(metric, amount) {
        count_slowly(metric, A::UNIT, amount);
    }
}

#[cold]
#[inline(never)]
fn count_slowly(metric: &dyn Named, unit: Unit, amount: u64) {
    with_run(metric, |run| lane::count(run, metric, unit, amount));
}

#[inline(always)]
pub fn record<A: Amount>(metric: &impl Named, amount: A) {
    let Some(value) = amount.amount() else { return refuse() };
    if !lane::record_fast(metric, value) {
        record_slowly(metric, A::UNIT, value, None);
    }
}

#[cold]
#[inline(never)]
pub fn record_slowly(metric: &dyn Named, unit: Unit, value: u64, span: Option<SpanOrigin<'_>>) {
    with_run(metric, |run| lane::record(run, metric, unit, value, span));
}

#[inline(always)]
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
        with_run(metric, |run| shared::set_gauge(run, metric, unit, value));
    }
}

fn with_run(metric: &dyn Named, update: impl FnOnce(&Run)) {
    if HOT.is_wanted.load(Relaxed) {
        if metric.id_cell().load(Relaxed) == 0 {
            stack::look_again();
        }
        stack::with_room(|| control::prepare_run().map(update));
    }
}

/// A negative amount is not kept, but it is not lost silently either.
#[cold]
fn refuse() {
    control::prepare_run().inspect(|run| run.count_dropped_update());
}
