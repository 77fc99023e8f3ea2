//! Cells that all threads share: gauges and debug counters. Each fills a cache line.

use super::{lane::append_cell, site::Named};
use crate::{
    registry::{METRIC_IDS, REGISTRY},
    session::{self, HOT, Session},
    space::{self, Words},
};
use ringtape_format::{
    catalog::{MetricKind, Unit},
    layout::block,
    run::Limit,
    totals::{
        Number,
        cell::{Kind, gauge},
    },
};
use std::{
    ptr,
    sync::atomic::{AtomicPtr, AtomicU64, Ordering::*},
};

type Body = [AtomicU64; 7];

/// By metric id. Null while there is no recording.
static CELLS: [AtomicPtr<Body>; METRIC_IDS] =
    [const { AtomicPtr::new(ptr::null_mut()) }; METRIC_IDS];

/// The newest block of shared cells, and how many of its words are used.
#[derive(Default)]
pub struct SharedCells(Words, usize);

#[inline(always)]
#[allow(unsafe_code)]
fn known_cell(id: u16) -> Option<&'static Body> {
    // SAFETY: it is null or points into a ring file, and those are never unmapped.
    unsafe { CELLS[usize::from(id) % METRIC_IDS].load(Acquire).as_ref() }
}

#[inline]
pub fn set_gauge(metric: &impl Named, unit: Unit, value: Number) {
    match known_cell(metric.known_id()) {
        Some(cell) => gauge::set(cell, value),
        None if HOT.is_wanted.load(Relaxed) => set_gauge_slowly(metric, unit, value),
        None => {}
    }
}

#[cold]
#[inline(never)]
fn set_gauge_slowly(metric: &dyn Named, unit: Unit, value: Number) {
    let _errno = ringtape_store::sys::KeepErrno::now();
    let Some(session) = session::current() else { return };
    let id = metric.id(MetricKind::Gauge, unit);
    match id.and_then(|id| shared_cell(session, Kind::Gauge, id, gauge::format)) {
        Some(cell) => gauge::set(cell, value),
        None => session.count_dropped_update(),
    }
}

/// A metric's cell in this recording. If it is new, `format` sees it before readers do.
pub fn shared_cell(
    session: &Session,
    kind: Kind,
    id: u16,
    format: impl FnOnce(Words),
) -> Option<&'static Body> {
    if let Some(cell) = known_cell(id) {
        return Some(cell);
    }
    let mut registry = REGISTRY.lock()?;
    let space = registry.space_of(session)?;
    if let Some(cell) = known_cell(id) {
        return Some(cell);
    }
    if space.shared_cells.1 == space.shared_cells.0.len() {
        let Some(block) = space.grow_totals(0, block::ALIGN) else {
            session.note_limit(Limit::Totals);
            return None;
        };
        space::make_resident(session, block);
        space.shared_cells = SharedCells(block, block::HEAD_WORDS);
    }
    let SharedCells(block, used) = &mut space.shared_cells;
    let body;
    (body, *used) = append_cell(block, *used, (kind, id, 0), format)?;
    CELLS[usize::from(id)].store(body.as_ptr().cast_mut().cast(), Release);
    known_cell(id)
}

/// When a recording ends. The caller holds the registry's lock.
pub fn forget_shared_cells(metric_count: usize) {
    CELLS[..=metric_count].iter().for_each(|cell| cell.store(ptr::null_mut(), Relaxed));
}
