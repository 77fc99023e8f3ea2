//! Telling the operator of a filter that turned out to match nothing.

use crate::{base::stderr, run::Run, site::switchboard::BOARD};
use ringtape_format::filter;

/// At the end of a run, if its filter is only bare words, and no site that was reached has such a
/// target. Any earlier, one may still come.
pub fn on_unmatched_filter(run: &Run) {
    let buffer = &mut [0; filter::MAX_LEN];
    // Another program may have written over the file.
    let Some(text) = run.control().filter(buffer).filter(|text| filter::check(text).is_ok()) else {
        return;
    };
    let is_bare = filter::turns_others_off(text) && !text.contains('=');
    let is_named = |target: &str| filter::targets(text).any(|it| filter::is_within(target, it));
    let is_unmatched = || {
        BOARD
            .lock()
            .is_some_and(|board| board.targets().next().is_some() && !board.targets().any(is_named))
    };
    // A word that has a remark of its own got that when the filter was set.
    if is_bare && is_unmatched() && filter::remarks(text).next().is_none() {
        stderr::remark(&format_args!(
            "the filter `{text}` turned every site off: it has no level, and names no site's target"
        ));
    }
}
