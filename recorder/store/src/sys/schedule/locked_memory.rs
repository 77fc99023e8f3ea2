//! The one budget of this process's perf rings.
//!
//! The kernel charges perf rings to the user's count of locked pages, which io_uring and AF_XDP hold
//! against `RLIMIT_MEMLOCK`. So a ring that the kernel would allow may still make the host fail.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// All rings together take at most one part in so many of the limit.
const SHARE: usize = 8;

static TAKEN: AtomicUsize = AtomicUsize::new(0);

/// So many bytes of the budget, until it is dropped.
#[derive(Debug)]
pub struct LockedMemory(usize);

impl LockedMemory {
    /// Takes bytes for a ring of samples, which may use all of the budget.
    pub fn for_samples(bytes: usize) -> Option<Self> {
        Self::take(bytes, budget())
    }

    /// Takes bytes for a thread's records. Those last as long as the thread, so they leave a quarter to
    /// samples.
    pub fn for_records(bytes: usize) -> Option<Self> {
        Self::take(bytes, budget() / 4 * 3)
    }

    fn take(bytes: usize, most: usize) -> Option<Self> {
        let add = |taken: usize| taken.checked_add(bytes).filter(|&sum| sum <= most);
        TAKEN.fetch_update(Relaxed, Relaxed, add).ok().map(|_| Self(bytes))
    }

    /// Resets the budget in a forked child, which inherits no ring. The child must not drop any of its
    /// parent's shares.
    pub fn forget_parent() {
        TAKEN.store(0, Relaxed);
    }
}

impl Drop for LockedMemory {
    fn drop(&mut self) {
        TAKEN.fetch_sub(self.0, Relaxed);
    }
}

fn budget() -> usize {
    usize::try_from(super::locked_memory_limit()).unwrap_or(usize::MAX) / SHARE
}
