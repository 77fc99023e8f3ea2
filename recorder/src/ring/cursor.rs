//! The place where a thread's next record goes. This is the hot path.

use crate::encode::{Encoder, Fits, Full};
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
    /// No record ends after it. [`chunk::SPARE`] more bytes belong to the chunk.
    end: Cell<*mut u8>,
    commit: Cell<&'static AtomicU64>,
    /// The number of the chunk's first record.
    first: Cell<u64>,
}

/// A record that is in the ring.
#[derive(Clone, Copy)]
pub struct Written {
    pub number: u64,
    pub ticks: u64,
    pub values: Kept,
}

/// Bytes in a ring. They are what was written until the ring has gone round.
#[derive(Clone, Copy)]
pub struct Kept(&'static [AtomicU8]);

impl Kept {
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

static NOWHERE: AtomicU64 = AtomicU64::new(0);

impl Cursor {
    /// One without room.
    pub const fn new() -> Self {
        Self {
            state: Cell::new(0),
            body: Cell::new(ptr::null_mut()),
            end: Cell::new(ptr::null_mut()),
            commit: Cell::new(&NOWHERE),
            first: Cell::new(0),
        }
    }

    /// Moves to the start of a chunk that only this thread writes. `first` numbers its first record.
    pub fn open(&self, chunk: Chunk<'static, AtomicU64>, first: u64) {
        let body = chunk.body().as_ptr().cast_mut().cast::<u8>();
        self.body.set(body);
        self.end.set(body.wrapping_add(size_of_val(chunk.body()).saturating_sub(chunk::SPARE)));
        self.commit.set(chunk.commit_word());
        self.state.set(0);
        self.first.set(first);
    }

    /// Leaves the chunk. The next record will have the number `next`.
    pub fn close(&self, next: u64) {
        self.body.set(ptr::null_mut());
        self.end.set(ptr::null_mut());
        self.commit.set(&NOWHERE);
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
        self.end.get().addr() - self.body.get().addr() - self.len()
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
        let head = self.body.get().wrapping_add(self.len());
        let start = head.wrapping_add(HEAD);
        // SAFETY: the chunk is this thread's, and `SPARE` covers what an encoder overshoots. With
        // no chunk, `start` is past `end`, and an encoder stores nothing.
        let mut out = unsafe { Encoder::in_ring(start, self.end.get()) };
        payload(&mut out)?;
        let len = out.finish()?.addr() - start.addr();
        if len > MAX_PAYLOAD {
            return Err(Full);
        }
        // SAFETY: the head and the values lie before `end`. Atomics allow any later change.
        let values = unsafe {
            head.cast::<u64>().write_unaligned(record::head(site, role, len, ticks));
            Kept(std::slice::from_raw_parts(start.cast(), len))
        };
        let state = state + (HEAD + len) as u64 + if role.is_numbered() { ONE_RECORD } else { 0 };
        self.state.set(state);
        chunk::commit(self.commit.get(), state);
        Ok(Written { number, ticks, values })
    }
}
