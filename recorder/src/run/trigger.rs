//! Marking a moment whose surroundings the drain is to save.

use super::Run;
use crate::base::clock;
use ringtape_format::{layout::control, word::Word};
use std::sync::atomic::Ordering::*;

/// Sets the mark. `duration` is that of the span or timer that is the cause, or zero. While the drain
/// has yet to take a mark, later marks fall inside its window, which is named after the longest.
pub fn mark(run: &Run, cause: u64, duration: u64) {
    let [at, longest] =
        [control::TRIGGER_AT, control::TRIGGER_DURATION].map(|it| run.control().word(it));
    let is_first = at.load(Acquire) == 0;
    if is_first || duration > longest.get() {
        run.control().word(control::TRIGGER_CAUSE).set(cause);
        longest.set(duration);
        at.store(clock::monotonic().max(1), Release);
    }
}
