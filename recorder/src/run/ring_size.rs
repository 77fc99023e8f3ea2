//! The sizes that rings and their chunks can have.

use ringtape_format::chunk;
use ringtape_store::sys;

/// The smallest ring, in bytes.
pub const MIN_LEN: usize = 4 * chunk::MIN_LEN;
/// The largest ring, in bytes.
pub const MAX_LEN: usize = 1 << (if usize::BITS == 64 { 36 } else { 30 });
/// The usual ring, which holds some 40,000 events of three 64-bit numbers.
pub const DEFAULT_LEN: usize = 22 * (64 << 10);

/// Opening a chunk gives up its old records at once, so a chunk is at most a sixteenth of all but the
/// smallest rings. At 64 KiB few events have to open one. Each thread starts a chunk of its own, so
/// chunks grow beyond 64 KiB only in rings that have 128 of them.
pub fn chunk_len(ring_len: usize) -> usize {
    let wanted = (ring_len / 16).min(64 << 10).max(ring_len / 128);
    1 << wanted.clamp(chunk::MIN_LEN, chunk::MAX_LEN).ilog2()
}

/// The length of the ring that a thread gets for `wanted`.
pub fn ring_len(wanted: usize) -> usize {
    let wanted = wanted.clamp(MIN_LEN, MAX_LEN);
    wanted.next_multiple_of(chunk_len(wanted))
}

/// The rings that a late thread fills in turn, before it gets one of the full size. So a thread that
/// records little takes little, and as it keeps them all, a busy one only a third more than its full
/// ring. Each has chunks that are small, and so is shared by several threads in turn.
pub const STEPS: [usize; 3] = [MIN_LEN, DEFAULT_LEN / 16, DEFAULT_LEN / 4];

/// The length of the ring that follows one of `len` bytes, on the way to `full`.
pub fn next_len(len: usize, full: usize) -> usize {
    STEPS.into_iter().find(|&step| step > len).map_or(full, |step| step.min(full))
}

/// How many of a run's first threads get a full ring at once, so that they never wait for a larger.
pub fn first_threads() -> u32 {
    (2 * sys::core_count()).max(8)
}
