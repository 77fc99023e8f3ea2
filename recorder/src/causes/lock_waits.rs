//! A thread's latest waits for locks, so that a slow span's breakdown can say how much of it they took.

use super::OpenSince;

const LEN: usize = 48;

/// When each wait began, and how long it took, in ticks. Oldest first.
pub struct LockWaits {
    waits: [(u64, u64); LEN],
    len: usize,
}

impl LockWaits {
    pub const fn new() -> Self {
        Self { waits: [(0, 0); LEN], len: 0 }
    }

    /// Adds a wait. When the list is full, two old waits become one. No open span began between them,
    /// so each span still has both or neither.
    pub fn push(&mut self, start: u64, end: u64, open: OpenSince<'_>) {
        if self.len == LEN {
            let is_in_one_span =
                |pair: &[(u64, u64)]| open(pair[0].0).is_none_or(|it| it > pair[1].0);
            let first = self.waits.windows(2).position(is_in_one_span).unwrap_or(0);
            self.waits[first].1 += self.waits[first + 1].1;
            self.waits.copy_within(first + 2.., first + 1);
            self.len -= 1;
        }
        self.waits[self.len] = (start, end.saturating_sub(start));
        self.len += 1;
    }

    /// The ticks in the waits that began from `start` on.
    pub fn since(&self, start: u64) -> u64 {
        self.waits[..self.len].iter().filter(|wait| wait.0 >= start).map(|wait| wait.1).sum()
    }
}
