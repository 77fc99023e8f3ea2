//! Cells that all threads share: gauges and debug counters. Each fills a cache line.

use super::{lane::append_cell, named::Named};
use crate::{
    base::lock::{Lock, Rank},
    run::{
        Run,
        catalog::{CATALOG, METRIC_IDS},
        space::Words,
    },
};
use ringtape_format::{
    catalog::{MetricKind, Unit},
    layout::block,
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

pub struct SharedCells {
    /// The newest block, and how many of its words are used.
    block: Words,
    used: usize,
    /// The highest id that has a cell.
    highest: u16,
}

pub static SHARED_CELLS: Lock<SharedCells> =
    Lock::new(Rank::SharedCells, SharedCells { block: &[], used: 0, highest: 0 });

#[inline(always)]
#[allow(unsafe_code)]
fn known_cell(id: usize) -> Option<&'static Body> {
    // SAFETY: it is null or points into a ring file, and those are never unmapped.
    unsafe { CELLS[id % METRIC_IDS].load(Acquire).as_ref() }
}

/// Sets a gauge, if it has its cell.
#[inline]
pub fn set_gauge_fast(metric: &impl Named, value: Number) -> bool {
    known_cell(metric.known_id()).map(|cell| gauge::set(cell, value)).is_some()
}

pub fn set_gauge(run: &Run, metric: &dyn Named, unit: Unit, value: Number) {
    let _errno = ringtape_store::sys::KeepErrno::now();
    let id = metric.id(MetricKind::Gauge, unit);
    match id.and_then(|id| shared_cell(run, Kind::Gauge, id, gauge::format)) {
        Some(cell) => gauge::set(cell, value),
        None => run.count_dropped_update(),
    }
}

/// A metric's cell in this recording. If it is new, `format` sees it before readers do.
pub fn shared_cell(
    run: &Run,
    kind: Kind,
    id: u16,
    format: impl FnOnce(Words),
) -> Option<&'static Body> {
    if let Some(cell) = known_cell(id.into()) {
        return Some(cell);
    }
    let mut shared = SHARED_CELLS.lock()?;
    if let Some(cell) = known_cell(id.into()) {
        return Some(cell);
    }
    let mut catalog = CATALOG.lock()?;
    let space = catalog.space_of(run)?;
    if shared.used == shared.block.len() {
        let Some(block) = space.grow_totals(0, block::ALIGN) else {
            space.note_if_capped(block::ALIGN);
            return None;
        };
        (shared.block, shared.used) = (block, block::HEAD_WORDS);
    }
    let body;
    (body, shared.used) = append_cell(shared.block, shared.used, (kind, id, 0), format)?;
    shared.highest = shared.highest.max(id);
    CELLS[usize::from(id)].store(body.as_ptr().cast_mut().cast(), Release);
    known_cell(id.into())
}

impl SharedCells {
    /// For when a recording ends.
    pub fn forget(&mut self) {
        CELLS[..=self.highest.into()].iter().for_each(|cell| cell.store(ptr::null_mut(), Relaxed));
        *self = Self { block: &[], used: 0, highest: 0 };
    }
}
