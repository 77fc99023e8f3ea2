//! The words that hot paths of all threads read.

use crossbeam_utils::CachePadded;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};

/// From one epoch to the next. An epoch is added to an address, so no two may lie close together, or
/// near zero: multiples of the golden ratio keep as far apart as any can.
pub const EPOCH_STEP: u64 = 0x9e37_79b9_7f4a_7c15;
/// The epoch before the first recording.
pub const EARLY_EPOCH: u64 = EPOCH_STEP;

/// One cache line. An event needs it only for the coarse clock.
pub struct Hot {
    /// Changes whenever a recording starts or stops, which sends every thread down its slow path.
    pub epoch: AtomicU64,
    /// The coarse clock's last reading, or zero.
    pub published: AtomicU64,
    /// Nanoseconds a tick, times 2³².
    pub scale: AtomicU64,
    /// Spans of more nanoseconds than this get their cause recorded. All ones if none do.
    pub slow_above: AtomicU64,
    /// Which clock events read, and which spans and timers.
    pub event_source: AtomicU8,
    pub timing_source: AtomicU8,
    /// The source of spans and timers while causes are off. While they are on, a source that takes a
    /// call.
    pub unwatched_source: AtomicU8,
    /// Whether there is a recording, or will be one as soon as a forked child needs it.
    pub is_wanted: AtomicBool,
    /// Whether the first recording is yet to start. Totals are kept for it meanwhile.
    pub is_early: AtomicBool,
}

pub static HOT: CachePadded<Hot> = CachePadded::new(Hot {
    epoch: AtomicU64::new(EARLY_EPOCH),
    published: AtomicU64::new(0),
    scale: AtomicU64::new(0),
    slow_above: AtomicU64::new(u64::MAX),
    unwatched_source: AtomicU8::new(0),
    event_source: AtomicU8::new(0),
    timing_source: AtomicU8::new(0),
    is_wanted: AtomicBool::new(false),
    is_early: AtomicBool::new(true),
});
