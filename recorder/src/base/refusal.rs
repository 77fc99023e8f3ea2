//! Remembering that there was no room, so that not every call takes the locks to ask again.

use super::hot::HOT;
use ringtape_store::sys;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A period lasts two to the power of this in nanoseconds, which is 17 ms.
const PERIOD_BITS: u32 = 24;
/// Set in every period's number, which so is neither zero nor any id.
pub const PERIOD_MARK: usize = 1 << (usize::BITS - 1);

/// The number of the present period of this recording. A refusal holds until the number changes.
#[inline]
pub fn period() -> usize {
    (sys::now(sys::Clock::Coarse) >> PERIOD_BITS ^ HOT.epoch.load(Relaxed)) as usize | PERIOD_MARK
}

/// The [`period`] in which room was last refused, or zero.
#[derive(Default)]
pub struct Refusal(AtomicUsize);

impl Refusal {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    pub fn remember(&self) {
        self.0.store(period(), Relaxed);
    }

    /// Whether it is too soon to ask again.
    #[inline]
    pub fn holds(&self) -> bool {
        let refused_in = self.0.load(Relaxed);
        refused_in != 0 && refused_in == period()
    }
}
