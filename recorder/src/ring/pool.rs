//! Making rings, and passing those of ended threads on.

use crate::space::{Purpose, Space, Words};
use ringtape_format::{
    chunk::{self, Chunk, Place},
    run::Limit,
};
use std::sync::atomic::AtomicU64;

/// The smallest ring, in bytes.
pub const MIN_LEN: usize = 4 * chunk::MIN_LEN;
/// The largest.
pub const MAX_LEN: usize = 1 << (if usize::BITS == 64 { 36 } else { 30 });
/// So many ended threads' rings are left as they are, while the file has room.
const LEFT_ALONE: usize = 3;

/// A ring, and how far it has been written. None of this is read back from the file.
#[derive(Clone, Copy)]
pub struct Ring {
    pub words: Words,
    /// How many chunks it has opened.
    pub generation: u64,
    /// How many numbered records it took before the open chunk.
    pub records: u64,
}

/// Opening a chunk gives up its old records at once, so chunks are a small part of the ring. At
/// 32 KiB, fewer than one in a thousand small events opens one.
fn chunk_len(ring_len: usize) -> usize {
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

impl Ring {
    pub fn len(&self) -> usize {
        size_of_val(self.words)
    }

    pub fn chunk_count(&self) -> u64 {
        (self.len() / chunk_len(self.len())) as u64
    }

    /// The chunk that holds `generation`, which counts from 1.
    pub fn chunk(&self, generation: u64) -> Option<Chunk<'static, AtomicU64>> {
        let index = generation.checked_sub(1)? % self.chunk_count();
        Chunk::new(self.words.chunks(chunk_len(self.len()) / 8).nth(index as usize)?)
    }
}

/// A ring of `len` bytes if possible, else the best there is.
pub fn take(space: &mut Space, len: usize) -> Option<Ring> {
    let fitting = space.idle_rings.iter().position(|ring| ring.len() == len);
    // The last quarter of the room goes to small rings, so that late threads still get one.
    let is_roomy = space.ring_count == 0 || space.room(Purpose::Ring) >= len + space.cap() / 4;
    if let Some(index) = fitting.filter(|_| space.idle_rings.len() > LEFT_ALONE || !is_roomy) {
        return Some(space.idle_rings.remove(index));
    }
    let is_large = len > space.session.config.ring_len();
    let ring = (is_roomy || is_large).then(|| make(space, len)).flatten().or_else(|| {
        let any = (!space.idle_rings.is_empty()).then_some(0);
        fitting.or(any).map(|index| space.idle_rings.remove(index))
    });
    let ring = ring.or_else(|| {
        let share = ring_len(space.room(Purpose::Ring) / 32).min(len);
        make(space, share).or_else(|| make(space, MIN_LEN))
    });
    match ring {
        None => space.session.note_limit(Limit::NoRing),
        Some(ring) if ring.len() < len => space.session.note_limit(Limit::SmallRing),
        Some(_) => {}
    }
    ring
}

fn make(space: &mut Space, len: usize) -> Option<Ring> {
    let (ring, run_tag) = (space.ring_count, space.session.file.run_tag());
    let words = space.grow(Purpose::Ring, len, |words| {
        let pieces = words.chunks(chunk_len(len) / 8);
        let chunks = pieces.len() as u32;
        for (index, chunk) in (0..).zip(pieces.filter_map(Chunk::new)) {
            chunk.format(run_tag, Place { ring, chunks, index });
        }
    })?;
    space.ring_count += 1;
    Some(Ring { words, generation: 0, records: 0 })
}
