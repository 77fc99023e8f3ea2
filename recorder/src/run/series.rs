//! What a run's lanes share of its histograms with labels, so that thousands of label sets on
//! hundreds of threads stay small.

use super::catalog::{CATALOG, METRIC_IDS};
use crate::base::link::Link;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// How many pairs of a lane and a label set get full cells. Later pairs get compact cells.
const FULL_CELLS: u32 = 4096;
/// So many of a label set's longest spans are kept, whichever lanes they are in.
const KEPT_OF_SERIES: usize = 16;

/// The `N` longest durations so far, in no order. Any thread may add one.
pub struct Longest<const N: usize>([AtomicU64; N]);

impl<const N: usize> Longest<N> {
    pub const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; N])
    }

    fn shortest(&self) -> Option<(&AtomicU64, u64)> {
        self.0.iter().map(|word| (word, word.load(Relaxed))).min_by_key(|&(_, duration)| duration)
    }

    /// What a duration must exceed to be among the longest. The floor never falls.
    pub fn floor(&self) -> u64 {
        self.shortest().map_or(0, |(_, duration)| duration)
    }

    /// Takes a duration in, and returns whether it is among the longest.
    pub fn offer(&self, duration: u64) -> bool {
        while let Some((word, shortest)) = self.shortest().filter(|it| it.1 < duration) {
            if word.compare_exchange(shortest, duration, Relaxed, Relaxed).is_ok() {
                return true;
            }
        }
        false
    }
}

pub struct SharedSeries {
    full_cells: AtomicU32,
    /// The longest spans of each label set, by metric id. Absent until a span has compact cells.
    longest: Link<&'static [Link<Longest<KEPT_OF_SERIES>>]>,
}

impl SharedSeries {
    pub const fn new() -> Self {
        Self { full_cells: AtomicU32::new(0), longest: Link::new() }
    }

    /// Whether one more lane may have full cells for one more label set.
    pub fn take_full_cells(&self) -> bool {
        let one_more = |taken| (taken < FULL_CELLS).then_some(taken + 1);
        self.full_cells.fetch_update(Relaxed, Relaxed, one_more).is_ok()
    }

    /// The longest spans of a metric in all compact cells, once it has been [added](Self::add).
    pub fn longest(&self, id: u16) -> Option<&'static Longest<KEPT_OF_SERIES>> {
        self.longest.get()?.get(usize::from(id))?.get()
    }

    /// Makes room for [`longest`](Self::longest), unless the system has no memory.
    pub fn add(&self, id: u16) -> Option<()> {
        if self.longest(id).is_some() {
            return Some(());
        }
        let arena = &mut CATALOG.lock()?.arena;
        if self.longest.get().is_none() {
            let links = &*arena.leak_slice(METRIC_IDS, |_| Link::new())?;
            self.longest.set(arena.leak(links)?);
        }
        let link = self.longest.get()?.get(usize::from(id))?;
        if link.get().is_none() {
            link.set(arena.leak(Longest::new())?);
        }
        Some(())
    }
}
