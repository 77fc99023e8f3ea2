//! Waiting for the drain, whether that is the program's own thread or `ringtape record`.

use super::Run;
use crate::base::error::Error;
use ringtape_format::{layout::control::*, run::DrainState, word::Word};
use ringtape_store::sys;
use std::{
    sync::atomic::Ordering::*,
    time::{Duration, Instant},
};

/// Whether a drain is at work, or is about to be.
pub fn is_coming(run: &Run) -> bool {
    let state = run.control().word(DRAIN_STATE).get();
    state == DrainState::Draining as u64 || state == DrainState::Absent as u64 && run.expects_drain
}

/// Calls `pause` until `is_done`, or until the drain has gone or has stood still for too long.
pub fn wait_for(run: &Run, is_done: impl Fn() -> bool, mut pause: impl FnMut()) -> bool {
    let _errno = sys::KeepErrno::now();
    let beat = || run.control().word(DRAIN_BEAT).get().wrapping_add(1);
    let (mut last_beat, mut since) = (beat(), Instant::now());
    sys::wake(run.control().word(DRAIN_WAKE));
    while !is_done() {
        if beat() != last_beat {
            (last_beat, since) = (beat(), Instant::now());
        } else if since.elapsed() > run.config.wait_limit {
            run.stalled_at.store(last_beat, Relaxed);
        }
        if !is_coming(run) || run.stalled_at.load(Relaxed) == beat() {
            return is_done();
        }
        pause();
    }
    true
}

/// How far all that was recorded must have come.
pub enum Goal {
    Flushed,
    Synced,
}

pub fn wait_until(run: &Run, goal: Goal) -> Result<(), Error> {
    let word = |index| run.control().word(index);
    let (asked, done) = match goal {
        Goal::Flushed => (word(FLUSH_ASKED), word(FLUSH_DONE)),
        Goal::Synced => (word(SYNC_ASKED), word(SYNC_DONE)),
    };
    if !is_coming(run) && run.config.archive.is_none() {
        return Ok(());
    }
    let ticket = asked.fetch_add(1, SeqCst).wrapping_add(1);
    let pause = || {
        let seen = done.load(Acquire);
        if seen < ticket {
            sys::wait(done, seen, Duration::from_millis(10));
        }
    };
    let problem = "the archive is not being written: its drain has failed or stalled; \
        the newest events are still in the ring file";
    if wait_for(run, || done.load(Acquire) >= ticket, pause) {
        Ok(())
    } else {
        Err(Error::io(problem))
    }
}
