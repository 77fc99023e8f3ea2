//! Cells that all threads share: gauges and debug counters. Each fills a cache line.

use super::{
    blocks::append_cell,
    early::{self, EarlyBlocks},
    named::Named,
};
use crate::{
    base::{
        lock::{Lock, Rank},
        memory::List,
        refusal::Refusal,
    },
    run::{
        Run,
        catalog::{CATALOG, Catalog, METRIC_IDS},
        space::Words,
    },
};
use ringtape_format::{
    catalog::{MetricKind, Unit},
    layout::block,
    totals::{
        Number,
        cell::{Head, Kind, gauge},
    },
    word::Word,
};
use std::{
    ptr,
    sync::atomic::{AtomicPtr, AtomicU64, Ordering::*},
};

type Body = [AtomicU64; 7];

/// The shared cells, by metric id. While there is no recording, only gauges that wait for one have a
/// cell.
static CELLS: [AtomicPtr<Body>; METRIC_IDS] =
    [const { AtomicPtr::new(ptr::null_mut()) }; METRIC_IDS];

pub struct SharedCells {
    /// The newest block, and how many of its words are used.
    block: Words,
    used: usize,
    /// The highest id that has a cell.
    highest: u16,
    /// The gauges that were set while nothing was recording, and their cells in private memory.
    early: List<(u16, &'static Body)>,
    pub(super) early_blocks: EarlyBlocks,
}

static NO_ROOM: Refusal = Refusal::new();

pub static SHARED_CELLS: Lock<SharedCells> = Lock::new(
    Rank::SharedCells,
    SharedCells {
        block: &[],
        used: 0,
        highest: 0,
        early: List::new(),
        early_blocks: EarlyBlocks::new(),
    },
);

#[inline(always)]
#[allow(unsafe_code)]
fn known_cell(id: usize) -> Option<&'static Body> {
    // SAFETY: the pointer is null or points into a ring file or an arena, and those are never unmapped.
    unsafe { CELLS.get(id)?.load(Acquire).as_ref() }
}

/// Sets a gauge, if it has its cell.
#[inline]
pub fn set_gauge_fast(metric: &impl Named, value: Number) -> bool {
    known_cell(metric.known_id()).map(|cell| gauge::set(cell, value)).is_some()
}

pub fn set_gauge(run: &Run, metric: &dyn Named, unit: Unit, value: Number) {
    let id = metric.id(MetricKind::Gauge, unit);
    match id.and_then(|id| shared_cell(run, Kind::Gauge, id, gauge::format)) {
        Some(cell) => gauge::set(cell, value),
        None => run.count_dropped_updates(id.unwrap_or(0), 1),
    }
}

/// Sets a gauge while nothing is recording, for the next recording to start with. Returns `false` if
/// one has started meanwhile.
pub fn set_gauge_early(metric: &dyn Named, unit: Unit, value: Number) -> bool {
    let _errno = ringtape_store::sys::KeepErrno::now();
    let id = metric.id(MetricKind::Gauge, unit);
    let (Some(id), Some(mut shared)) = (id, SHARED_CELLS.lock()) else { return true };
    let Some(mut catalog) = CATALOG.lock() else { return true };
    if catalog.space.is_some() {
        return false;
    }
    let cell = known_cell(id.into()).or_else(|| {
        let cell = &*catalog.arena.leak(Body::default())?;
        gauge::format(cell);
        shared.early.push((id, cell))?;
        Some(shared.publish(id, cell))
    });
    if let Some(cell) = cell {
        gauge::set(cell, value);
    }
    true
}

/// Moves the gauges that were set before a new recording into it, and all other early totals.
pub fn publish_early_totals(run: &Run) -> Option<()> {
    early::carry_over(run);
    let (mut shared, mut catalog) = (SHARED_CELLS.lock()?, CATALOG.lock()?);
    for &(id, early) in std::mem::replace(&mut shared.early, List::new()).iter() {
        let copy = |body: Words| body.iter().zip(early).for_each(|(to, from)| to.set(from.get()));
        if shared.add(run, &mut catalog, (Kind::Gauge, id), copy).is_none() {
            CELLS[usize::from(id)].store(ptr::null_mut(), Relaxed);
            run.count_dropped_updates(id, 1);
        }
    }
    Some(())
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
    } else if NO_ROOM.holds() {
        return None;
    }
    let mut shared = SHARED_CELLS.lock()?;
    if let Some(cell) = known_cell(id.into()) {
        return Some(cell);
    }
    shared.add(run, &mut *CATALOG.lock()?, (kind, id), format)
}

impl SharedCells {
    fn add(
        &mut self,
        run: &Run,
        catalog: &mut Catalog,
        (kind, id): (Kind, u16),
        format: impl FnOnce(Words),
    ) -> Option<&'static Body> {
        let space = catalog.space_of(run)?;
        if self.used == self.block.len() {
            let Some(block) = space.grow_totals(0, block::ALIGN) else {
                space.note_if_capped(block::ALIGN);
                NO_ROOM.remember();
                return None;
            };
            (self.block, self.used) = (block, block::HEAD_WORDS);
        }
        let body;
        (body, self.used) = append_cell(self.block, self.used, Head::new(kind, id), format)?;
        Some(self.publish(id, body.first_chunk()?))
    }

    fn publish(&mut self, id: u16, cell: &'static Body) -> &'static Body {
        self.highest = self.highest.max(id);
        CELLS[usize::from(id)].store(ptr::from_ref(cell).cast_mut(), Release);
        cell
    }

    /// Forgets all cells, when a recording ends or has failed to start.
    pub fn forget(&mut self) {
        CELLS[..=self.highest.into()].iter().for_each(|cell| cell.store(ptr::null_mut(), Relaxed));
        (self.block, self.used, self.highest) = (&[], 0, 0);
        for index in 0..self.early.len() {
            let (id, cell) = self.early[index];
            self.publish(id, cell);
        }
    }
}
