//! Shared memory as 64-bit words.
//!
//! The protocols are generic over [`Word`], so the code that ships is the code that tests run
//! under `loom` and stop after every store.

use std::sync::atomic::{self, AtomicU64, Ordering};

/// One aligned word that other threads and processes may change at any moment.
pub trait Word {
    /// A relaxed load.
    fn get(&self) -> u64;
    /// An atomic store.
    fn store(&self, value: u64, order: Ordering);
    /// Stores what `change` makes of the value, in one relaxed step. Returns whether it made any.
    fn try_change(&self, change: impl Fn(u64) -> Option<u64>) -> bool;
    /// A memory fence.
    fn fence(order: Ordering);

    /// An acquire load that read-only memory allows: there, only relaxed loads are defined.
    #[inline(always)]
    fn acquire(&self) -> u64 {
        let value = self.get();
        Self::fence(Ordering::Acquire);
        value
    }

    /// Stores `value` if `test` accepts what it replaces, in one relaxed step.
    #[inline(always)]
    fn set_if(&self, value: u64, test: impl Fn(u64) -> bool) {
        self.try_change(|old| test(old).then_some(value));
    }

    /// A relaxed store.
    #[inline(always)]
    fn set(&self, value: u64) {
        self.store(value, Ordering::Relaxed);
    }
}

impl Word for AtomicU64 {
    #[inline(always)]
    fn get(&self) -> u64 {
        self.load(Ordering::Relaxed)
    }

    #[inline(always)]
    fn store(&self, value: u64, order: Ordering) {
        AtomicU64::store(self, value, order);
    }

    #[inline(always)]
    fn try_change(&self, change: impl Fn(u64) -> Option<u64>) -> bool {
        self.fetch_update(Ordering::Relaxed, Ordering::Relaxed, change).is_ok()
    }

    #[inline(always)]
    fn fence(order: Ordering) {
        atomic::fence(order);
    }
}

/// Up to eight bytes as a word, with zeros after them.
#[inline]
pub fn padded(bytes: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(word)
}

/// Fills `words` with `bytes`, then with zeros. Bytes that do not fit are left out.
pub fn store_bytes<W: Word>(words: &[W], bytes: &[u8]) {
    let mut pieces = bytes.chunks(8);
    for word in words {
        let mut padded = [0; 8];
        if let Some(piece) = pieces.next() {
            padded[..piece.len()].copy_from_slice(piece);
        }
        word.set(u64::from_le_bytes(padded));
    }
}

/// Copies as many words as fit into `out`.
pub fn load_into<W: Word>(words: &[W], out: &mut [u8]) {
    for (bytes, word) in out.as_chunks_mut().0.iter_mut().zip(words) {
        *bytes = word.get().to_le_bytes();
    }
}

/// A copy of the first `len` bytes of `words`, or of all if there are fewer.
pub fn load_bytes<W: Word>(words: &[W], len: usize) -> Vec<u8> {
    let words = &words[..len.div_ceil(8).min(words.len())];
    let copy: Vec<u64> = words.iter().map(W::get).collect();
    let bytes: &[u8] = bytemuck::cast_slice(&copy);
    bytes[..len.min(bytes.len())].to_vec()
}

/// Rewrites `body` so that [`read_guarded`] sees all of the change or none: `version` is zero
/// meanwhile. There must be one writer.
#[inline]
pub fn write_guarded<W: Word>(version: &W, new_version: u64, body: impl FnOnce()) {
    version.set(0);
    W::fence(Ordering::Release);
    body();
    version.store(new_version, Ordering::Release);
}

/// The version and the result of `body`, unless a [`write_guarded`] overlapped or none came yet.
#[inline]
pub fn read_guarded<W: Word, T>(version: &W, body: impl FnOnce() -> T) -> Option<(u64, T)> {
    let before = version.acquire();
    if before == 0 {
        return None;
    }
    let result = body();
    W::fence(Ordering::Acquire);
    (version.get() == before).then_some((before, result))
}
