//! How much a run has said of its ending. Signal handlers on any thread take turns by it.

use std::sync::atomic::{AtomicU8, Ordering::*};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Running,
    /// A fatal signal is with the program's own handler.
    SignalOpen,
    /// A later crash, in another library's destructor, still gets its say.
    Exited,
    /// Only the first ending is kept: `fatal!`, for one, goes on to abort.
    Ended,
}

/// A thread is changing the words of the ending.
const BUSY: u8 = u8::MAX;
/// How often that is waited for. It may be the thread that this one has interrupted.
const TRIES: usize = 1000;

#[derive(Default)]
pub struct AtomicStage(AtomicU8);

impl AtomicStage {
    #[inline]
    pub fn is(&self, stage: Stage) -> bool {
        self.0.load(Relaxed) == stage as u8
    }

    /// If the stage is one of `from`, runs `write` alone, and goes on to the stage that it returns.
    pub fn change(&self, from: &[Stage], write: impl FnOnce() -> Stage) {
        for _ in 0..TRIES {
            let now = self.0.load(Relaxed);
            if now == BUSY {
                std::thread::yield_now();
            } else if !from.iter().any(|&stage| stage as u8 == now) {
                return;
            } else if self.0.compare_exchange(now, BUSY, Acquire, Relaxed).is_ok() {
                return self.0.store(write() as u8, Release);
            }
        }
    }
}
