//! Marking a moment whose surroundings the drain is to save.

use super::Run;
use crate::base::clock;
use ringtape_format::{layout::control, word::Word};
use std::sync::atomic::Ordering::*;

/// While the drain has yet to take a mark, later ones fall inside its window.
pub fn mark(run: &Run, cause: u64) {
    let at = run.control().word(control::TRIGGER_AT);
    if at.load(Acquire) == 0 {
        run.control().word(control::TRIGGER_CAUSE).set(cause);
        at.store(clock::monotonic().max(1), Release);
    }
}
