//! The place where a thread's next record goes. This is the hot path.

use crate::value::{Encoder, Fits, Full, OVERSHOOT};
use ringtape_format::{
    chunk::{self, Chunk, ONE_RECORD},
    record::{self, HEAD, KEPT_PAYLOAD, MAX_PAYLOAD, Role},
};
use std::{
    cell::Cell,
    ptr,
    sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed},
};

/// An open chunk. Ring files are never unmapped, so the pointers stay valid for ever.
pub struct Cursor {
    /// What was last committed: records in the high half, bytes in the low.
    state: Cell<u64>,
    body: Cell<*mut u8>,
    /// Records start before this offset. [`chunk::SPARE`] more bytes belong to the chunk.
    limit: Cell<u32>,
    /// The number of the chunk's first record.
    first: Cell<u64>,
}

/// A record that is in the ring.
#[derive(Clone, Copy)]
pub struct Written {
    pub number: u64,
    pub ticks: u64,
    pub values: RingBytes,
}

/// Bytes in a ring. They are what was written until the ring has gone round.
#[derive(Clone, Copy)]
pub struct RingBytes(&'static [AtomicU8]);

impl RingBytes {
    pub const NONE: Self = Self(&[]);

    /// Copies their start.
    pub fn load(self, buffer: &mut [u8; KEPT_PAYLOAD]) -> &[u8] {
        buffer.iter_mut().zip(self.0).for_each(|(to, from)| *to = from.load(Relaxed));
        &buffer[..self.0.len().min(KEPT_PAYLOAD)]
    }

    pub fn skip(self, len: usize) -> Self {
        Self(self.0.get(len..).unwrap_or_default())
    }
}

const _: () = assert!(HEAD + OVERSHOOT <= chunk::SPARE);

impl Cursor {
    /// One without room.
    pub const fn new() -> Self {
        Self {
            state: Cell::new(0),
            body: Cell::new(ptr::null_mut()),
            limit: Cell::new(0),
            first: Cell::new(0),
        }
    }

    /// Moves to the start of a chunk that only this thread writes. `first` numbers its first record.
    pub fn open(&self, chunk: Chunk<'static, AtomicU64>, first: u64) {
        // It is derived from the whole chunk, as it also leads to the commit word.
        self.body.set(chunk.words().as_ptr().wrapping_add(chunk::HEAD_WORDS).cast_mut().cast());
        self.limit.set(size_of_val(chunk.body()).saturating_sub(chunk::SPARE) as u32);
        self.state.set(0);
        self.first.set(first);
    }

    /// Leaves the chunk. The next record will have the number `next`.
    pub fn close(&self, next: u64) {
        self.body.set(ptr::null_mut());
        self.limit.set(0);
        self.state.set(0);
        self.first.set(next);
    }

    /// How many numbered records the chunk has.
    #[inline(always)]
    pub fn count(&self) -> u64 {
        self.state.get() >> 32
    }

    #[inline(always)]
    pub fn next_number(&self) -> u64 {
        self.first.get() + self.count()
    }

    /// How many bytes the chunk holds.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.state.get() as u32 as usize
    }

    pub fn room(&self) -> usize {
        (self.limit.get() as usize).saturating_sub(self.len())
    }

    /// Writes a record and commits it, if it fits.
    #[inline(always)]
    pub fn append(
        &self,
        (site, role): (u16, Role),
        ticks: u64,
        payload: impl FnOnce(&mut Encoder<'_>) -> Fits,
    ) -> Result<Written, Full> {
        let (state, number) = (self.state.get(), self.next_number());
        let (body, limit) = (self.body.get(), self.limit.get());
        if state as u32 >= limit {
            return Err(Full);
        }
        // SAFETY: a limit above zero means that there is a chunk, and this is within it.
        let (head, start) = unsafe {
            std::hint::assert_unchecked(!body.is_null());
            (body.add(self.len()), body.add(self.len() + HEAD))
        };
        // SAFETY: the chunk is this thread's, and `SPARE` covers a head and an encoder's overshoot.
        let mut out = unsafe {
            // This half of the head goes first, so that it does not wait in a register.
            head.cast::<u32>().add(1).write_unaligned(ticks as u32);
            Encoder::in_ring(start, body.wrapping_add(limit as usize))
        };
        payload(&mut out)?;
        let len = out.finish().addr() - start.addr();
        if len > MAX_PAYLOAD {
            return Err(Full);
        }
        // SAFETY: the record and the commit word lie in the chunk. Atomics allow any later change.
        let (values, commit) = unsafe {
            head.cast::<u32>().write_unaligned(record::head(site, role, len, 0) as u32);
            let commit = &*body.cast::<AtomicU64>().sub(chunk::HEAD_WORDS - chunk::COMMIT);
            (RingBytes(std::slice::from_raw_parts(start.cast(), len)), commit)
        };
        let state = state + (HEAD + len) as u64 + if role.is_numbered() { ONE_RECORD } else { 0 };
        self.state.set(state);
        chunk::commit(commit, state);
        Ok(Written { number, ticks, values })
    }
}
