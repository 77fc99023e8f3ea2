//! Not overwriting what a drain has yet to save, unless `RINGTAPE_WHEN_FULL` is `overwrite`.

use super::pool::Ring;
use crate::run::{
    Run,
    config::WhenFull,
    drain::{is_coming, wait_for},
};
use ringtape_format::{layout::control::DRAIN_WAKE, run::Limit};
use ringtape_store::{drain, sys};
use std::time::Duration;

/// In `wait` mode: returns when the chunk that `ring` is about to open has been saved.
#[inline(always)]
pub fn make_way(run: &Run, ring: &Ring) {
    if run.config.when_full == WhenFull::Wait && is_coming(run) {
        wait_for_chunk(run, ring);
    }
}

#[cold]
fn wait_for_chunk(run: &Run, ring: &Ring) {
    let Some(first) = ring.first_chunk().filter(|_| !drain::is_own_thread()) else { return };
    let ahead = || u64::from((ring.generation as u32).wrapping_sub(first.drained()));
    let is_saved = || ahead() <= ring.chunk_count();
    if is_saved() {
        if ahead() == ring.chunk_count() / 2 && !ring.is_step() {
            let _errno = sys::KeepErrno::now();
            sys::wake(run.control().word(DRAIN_WAKE));
        }
        return;
    }
    let backoff = crossbeam_utils::Backoff::new();
    let pause = || match backoff.is_completed() {
        true => std::thread::sleep(Duration::from_micros(50)),
        false => backoff.snooze(),
    };
    if !wait_for(run, is_saved, pause) {
        run.note_limit(Limit::DrainStalled);
    }
}
