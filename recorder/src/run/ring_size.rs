//! The sizes that rings and their chunks can have.

use ringtape_format::chunk;

/// The smallest ring, in bytes.
pub const MIN_LEN: usize = 4 * chunk::MIN_LEN;
/// The largest.
pub const MAX_LEN: usize = 1 << (if usize::BITS == 64 { 36 } else { 30 });
/// The usual one, which holds some 40,000 events of three 64-bit numbers.
pub const DEFAULT_LEN: usize = 22 * (64 << 10);

/// Opening a chunk gives up its old records at once, so a chunk is at most a sixteenth of all but the
/// smallest rings. Within that, the larger it is, the fewer events have to open one.
pub fn chunk_len(ring_len: usize) -> usize {
    1 << (ring_len / 16).clamp(chunk::MIN_LEN, chunk::MAX_LEN).ilog2()
}

/// The length of the ring that a thread gets for `wanted`.
pub fn ring_len(wanted: usize) -> usize {
    let wanted = wanted.clamp(MIN_LEN, MAX_LEN);
    wanted.next_multiple_of(chunk_len(wanted))
}
