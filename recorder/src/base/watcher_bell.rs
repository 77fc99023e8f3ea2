//! How the watcher thread sleeps, and how others wake it. The watcher keeps its own time while spans
//! are being begun, so only the first span after a pause pays for a system call.

use ringtape_store::sys;
use std::{
    sync::atomic::{AtomicU8, AtomicU64, Ordering::*},
    time::Duration,
};

/// A span has begun since the watcher last asked.
const ACTIVE: u8 = 0;
const QUIET: u8 = 1;
/// The watcher no longer looks for new spans.
const IDLE: u8 = 2;

static STATE: AtomicU8 = AtomicU8::new(QUIET);
static RINGS: AtomicU64 = AtomicU64::new(0);

/// Wakes the watcher. Safe in a signal handler.
pub fn ring() {
    let _errno = sys::KeepErrno::now();
    sys::wake(&RINGS);
}

/// A thread that begins spans or polls calls this at least every few milliseconds.
#[inline]
pub fn note_activity() {
    if STATE.load(Relaxed) != ACTIVE && STATE.swap(ACTIVE, SeqCst) == IDLE {
        ring();
    }
}

/// For the watcher, at long intervals. After two calls without activity it [is idle](is_idle).
pub fn age_activity() {
    let _ = STATE.fetch_update(SeqCst, SeqCst, |state| (state != IDLE).then_some(state + 1));
}

/// Whether the next span will ring.
pub fn is_idle() -> bool {
    STATE.load(SeqCst) == IDLE
}

/// How often the bell has rung.
pub fn count() -> u64 {
    RINGS.load(SeqCst)
}

/// Sleeps for `timeout`, or until the bell has rung more often than `count`.
pub fn wait(count: u64, timeout: Duration) {
    sys::wait(&RINGS, count, timeout);
}
