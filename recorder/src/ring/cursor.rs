//! The place where a thread's next record goes. This is the hot path.

use crate::{
    run::value_types,
    value::{Encoder, Fits, Full, OVERSHOOT},
};
use ringtape_format::{
    chunk::{self, Chunk, ONE_RECORD},
    record::{self, HEAD, MAX_PAYLOAD, Role},
};
use ringtape_store::cache::claim_ahead;
use std::{
    cell::Cell,
    ops::Range,
    ptr,
    sync::atomic::{AtomicPtr, AtomicU8, AtomicU64, Ordering::Relaxed},
};

/// An open chunk. Ring files are never unmapped, so the pointers stay valid for ever.
#[repr(C)]
pub struct Cursor {
    /// What was last committed: records in the high half, bytes in the low.
    state: Cell<u64>,
    body: Cell<*mut u8>,
    /// The chunk's commit word, or null. Atomic, as a signal handler follows it to the chunk's head.
    commit: AtomicPtr<AtomicU64>,
    /// Records start before this offset. [`chunk::SPARE`] more bytes belong to the chunk.
    limit: Cell<usize>,
    /// The number of the chunk's first record. An event does not need this field.
    first: Cell<u64>,
}

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Unaligned(u64);

/// A record that is in the ring.
#[derive(Clone, Copy)]
pub struct Written {
    pub number: u64,
    pub ticks: u64,
    pub values: RingBytes,
}

impl Written {
    pub const NOTHING: Self = Self { number: 0, ticks: 0, values: RingBytes::NONE };
}

/// Bytes in a ring. They are what was written until the ring has gone round.
#[derive(Clone, Copy)]
pub struct RingBytes(&'static [AtomicU8]);

impl RingBytes {
    pub const NONE: Self = Self(&[]);

    /// # Safety
    /// `bytes` outlive the result, only this thread writes them, and [`words`](Self::words) is not used.
    pub unsafe fn beside_ring(bytes: &[AtomicU8]) -> Self {
        // SAFETY: the caller vouches for their lifetime.
        Self(unsafe { &*ptr::from_ref(bytes) })
    }

    pub fn starts_at(self, bytes: &[AtomicU8]) -> bool {
        self.0.as_ptr() == bytes.as_ptr()
    }

    /// Copies the values of a scope of `site`, shortened if they are longer than `buffer`.
    pub fn load(self, site: u16, buffer: &mut [u8]) -> &[u8] {
        // SAFETY: the bytes lie in a chunk that only this thread writes, and it does not do so
        // meanwhile.
        let bytes = unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len()) };
        value_types::fit(site, bytes, buffer)
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.0.len()
    }

    /// The bytes, eight at a time. The last word may go on with any bytes.
    #[inline(always)]
    pub fn words(self) -> impl Iterator<Item = u64> {
        // SAFETY: the bytes lie in a chunk that only this thread writes, and that has `SPARE` bytes
        // after any record's values.
        let word = move |at| unsafe { self.0.as_ptr().cast::<u64>().add(at).read_unaligned() };
        (0..self.0.len().div_ceil(8)).map(word)
    }

    pub fn skip(self, len: usize) -> Self {
        Self(self.0.get(len..).unwrap_or_default())
    }
}

/// Shortens the values of a scope of `site` into `buffer`. They are these `bytes` of the `body` of a
/// chunk in this thread's ring.
pub fn shorten_in_ring(site: u16, body: &[AtomicU64], bytes: Range<usize>, buffer: &mut [u8]) {
    // SAFETY: these are the same bytes, in a ring that is never unmapped.
    let body = unsafe { std::slice::from_raw_parts(body.as_ptr().cast(), size_of_val(body)) };
    RingBytes(body.get(bytes).unwrap_or_default()).load(site, buffer);
}

// A record is read back in whole words.
const _: () = assert!(HEAD + OVERSHOOT + 8 <= chunk::SPARE);

impl Cursor {
    /// A cursor without room.
    pub const fn new() -> Self {
        Self {
            state: Cell::new(0),
            body: Cell::new(ptr::null_mut()),
            commit: AtomicPtr::new(ptr::null_mut()),
            limit: Cell::new(0),
            first: Cell::new(0),
        }
    }

    /// Moves to the start of a chunk that only this thread writes. `first` numbers its first record.
    #[inline(always)]
    pub fn open(&self, chunk: Chunk<'static, AtomicU64>, first: u64) {
        // Both pointers are derived from the whole chunk, as they lead to the rest of it.
        let start = chunk.words().as_ptr().cast_mut();
        self.body.set(start.wrapping_add(chunk::HEAD_WORDS).cast());
        self.commit.store(start.wrapping_add(chunk::COMMIT), Relaxed);
        self.limit.set(size_of_val(chunk.body()).saturating_sub(chunk::SPARE));
        self.state.set(0);
        self.first.set(first);
    }

    /// Leaves the chunk. The next record will have the number `next`.
    pub fn close(&self, next: u64) {
        self.commit.store(ptr::null_mut(), Relaxed);
        self.limit.set(0);
        self.state.set(0);
        self.first.set(next);
    }

    /// The open chunk without its records. Safe in a signal handler.
    #[inline(always)]
    pub fn chunk_head(&self) -> Option<Chunk<'static, AtomicU64>> {
        let commit = ptr::NonNull::new(self.commit.load(Relaxed))?;
        // SAFETY: the commit word lies that far into a chunk's head.
        Chunk::new(unsafe { commit.sub(chunk::COMMIT).cast::<[_; chunk::HEAD_WORDS]>().as_ref() })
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

    #[inline(always)]
    pub fn room(&self) -> usize {
        self.limit.get().saturating_sub(self.len())
    }

    /// The words of the last record, which has `values` bytes after its head. The last word may
    /// reach past its end.
    #[inline(always)]
    pub fn last_record(&self, values: usize) -> Option<impl ExactSizeIterator<Item = u64>> {
        let len = HEAD + values;
        let start = self.body.get().wrapping_add(self.len().checked_sub(len)?).cast::<u64>();
        // SAFETY: these bytes are committed in this thread's chunk, and `SPARE` covers seven more.
        // Volatile, as wider loads would wait longer for the stores that have just been made.
        let word = move |at| unsafe { start.add(at).cast::<Unaligned>().read_volatile() }.0;
        Some((0..len.div_ceil(8)).map(word))
    }

    /// Writes a record and commits it, if it fits.
    #[inline(always)]
    pub fn append(
        &self,
        (site, role): (u16, Role),
        ticks: u64,
        payload: impl FnOnce(&mut Encoder<'_>) -> Fits,
    ) -> Result<Written, Full> {
        let limit = self.limit.get();
        if self.len() >= limit {
            return Err(Full);
        }
        let body = self.body.get();
        // SAFETY: a limit above zero means that there is a chunk, and this is within it.
        let (head, start) = unsafe {
            std::hint::assert_unchecked(!body.is_null());
            (body.add(self.len()), body.add(self.len() + HEAD))
        };
        // Only events can fill lines faster than the processor takes them over by itself.
        if role == Role::Event {
            claim_ahead(body, self.len());
        }
        // SAFETY: the chunk is this thread's, and `SPARE` covers a head and an encoder's overshoot.
        let mut out = unsafe {
            // This half of the head goes first, so that it does not wait in a register.
            head.cast::<u32>().add(1).write_unaligned(ticks as u32);
            Encoder::in_ring(start, body.wrapping_add(limit))
        };
        payload(&mut out)?;
        let len = out.finish().addr() - start.addr();
        if len > MAX_PAYLOAD {
            return Err(Full);
        }
        // SAFETY: the record lies in the chunk. Atomics allow any later change.
        let values = unsafe {
            head.cast::<u32>().write_unaligned(record::head(site, role, len, 0) as u32);
            RingBytes(std::slice::from_raw_parts(start.cast(), len))
        };
        // The state is loaded again, so that it does not wait in a register either.
        let (state, number) = (self.state.get(), self.next_number());
        let state = state + (HEAD + len) as u64 + if role.is_numbered() { ONE_RECORD } else { 0 };
        self.state.set(state);
        // SAFETY: there is a chunk, so `commit` points to its commit word.
        chunk::commit(unsafe { &*self.commit.load(Relaxed) }, state);
        Ok(Written { number, ticks, values })
    }
}
