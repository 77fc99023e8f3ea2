//! The sizes that rings and their chunks can have.

use ringtape_format::chunk;

/// The smallest ring, in bytes.
pub const MIN_LEN: usize = 4 * chunk::MIN_LEN;
/// The largest.
pub const MAX_LEN: usize = 1 << (if usize::BITS == 64 { 36 } else { 30 });

/// Opening a chunk gives up its old records at once, so chunks are a small part of the ring. At
/// 32 KiB, fewer than one in a thousand small events opens one.
pub fn chunk_len(ring_len: usize) -> usize {
    match ring_len {
        0x10_0000.. => 32 << 10,
        0x4_0000.. => 16 << 10,
        _ => chunk::MIN_LEN,
    }
}

/// The length of the ring that a thread gets for `wanted`.
pub fn ring_len(wanted: usize) -> usize {
    let wanted = wanted.clamp(MIN_LEN, MAX_LEN);
    wanted.next_multiple_of(chunk_len(wanted))
}
