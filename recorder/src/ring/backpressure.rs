//! Not overwriting what a drain has yet to save, unless `RINGTAPE_WHEN_FULL` is `overwrite`.

use super::pool::Ring;
use crate::run::{
    Run,
    config::WhenFull,
    drain::{is_coming, wait_for},
};
use ringtape_format::{
    layout::control::{DRAIN_ASLEEP, DRAIN_BEAT, DRAIN_WAKE},
    run::Limit,
    word::Word,
};
use ringtape_store::{drain, sys};
use std::time::Duration;

/// How far a ring has come since the drain last stirred.
#[derive(Clone, Copy, Default)]
pub struct SinceDrainBeat {
    /// The drain's beat then.
    beat: u32,
    /// How many chunks the ring has opened since.
    chunks: u32,
}

/// In `wait` mode: returns when the chunk that `ring` is about to open has been saved.
#[inline(always)]
pub fn make_way(run: &Run, ring: &mut Ring) {
    if run.config.when_full == WhenFull::Wait && is_coming(run) {
        wait_for_chunk(run, ring);
    }
}

/// Whether the drain has just slept through a third of `ring`. One that keeps pace comes by
/// itself after an eighth, and so costs the thread no system call.
fn has_overslept(run: &Run, ring: &mut Ring) -> bool {
    let beat = run.control().word(DRAIN_BEAT).get();
    let chunks =
        if beat as u32 == ring.unheard.beat { ring.unheard.chunks.saturating_add(1) } else { 1 };
    ring.unheard = SinceDrainBeat { beat: beat as u32, chunks };
    beat & DRAIN_ASLEEP != 0 && u64::from(chunks) == (ring.chunk_count() / 3).max(2)
}

#[cold]
fn wait_for_chunk(run: &Run, ring: &mut Ring) {
    let has_overslept = has_overslept(run, ring);
    let Some(first) = ring.first_chunk().filter(|_| !drain::is_own_thread()) else { return };
    let ahead = || u64::from((ring.generation as u32).wrapping_sub(first.drained()));
    let is_saved = || ahead() <= ring.chunk_count();
    if is_saved() {
        if has_overslept && !ring.is_step() {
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
