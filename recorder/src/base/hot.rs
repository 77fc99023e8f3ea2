//! The words that hot paths of all threads read.

use crossbeam_utils::CachePadded;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// The epochs below it are states of a gate.
const FIRST_EPOCH: u64 = 2;

/// All that a hot path reads beside its site and its thread: one cache line.
pub struct Hot {
    /// Goes up whenever a recording starts or stops, which sends every thread down its slow path.
    pub epoch: AtomicU64,
    /// The coarse clock's last reading, or zero.
    pub published: AtomicU64,
    /// Nanoseconds a tick, times 2³².
    pub scale: AtomicU64,
    pub uses_counter: AtomicBool,
    /// Whether there is a recording, or will be one as soon as a forked child needs it.
    pub is_wanted: AtomicBool,
}

pub static HOT: CachePadded<Hot> = CachePadded::new(Hot {
    epoch: AtomicU64::new(FIRST_EPOCH),
    published: AtomicU64::new(0),
    scale: AtomicU64::new(0),
    uses_counter: AtomicBool::new(false),
    is_wanted: AtomicBool::new(false),
});
