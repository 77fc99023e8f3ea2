//! Updating a total: each fast path, and beside it the slow one.

use super::{Amount, Reading, Unit};
use crate::{
    control,
    metric::{histogram::SpanOrigin, lane, named::Named, shared},
};
use ringtape_format::totals::Number;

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
    if let Some(run) = control::prepare_run() {
        lane::count(run, metric, unit, amount);
    }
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
    if let Some(run) = control::prepare_run() {
        lane::record(run, metric, unit, value, span);
    }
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
    if let Some(run) = control::prepare_run() {
        shared::set_gauge(run, metric, unit, value);
    }
}

/// A negative amount is not kept, but it is not lost silently either.
#[cold]
fn refuse() {
    control::prepare_run().inspect(|run| run.count_dropped_update());
}
