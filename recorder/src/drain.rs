//! The program's side of a drain, whether that is its own thread or `ringtape record`.

use crate::{Config, Error, ErrorKind, WhenFull, ring::Ring, session::Session};
use ringtape_format::{
    layout::control::*,
    run::{DrainState, Limit, RunInfo},
    word::Word,
};
use ringtape_store::{
    archive::Rotation,
    drain::{self, ArchiveSettings, Prepared, Settings, TriggerSettings},
    sys,
};
use std::{
    path::Path,
    sync::atomic::Ordering::*,
    time::{Duration, Instant},
};

/// How long an exit waits for the archive to be completed. The rest stays in the ring file.
pub const FINISH_WITHIN: Duration = Duration::from_secs(10);

/// Opens what the program's own drain needs, if it is to have one. `folder` has the ring file.
pub fn prepare(
    config: &Config,
    folder: &Path,
    info: &mut RunInfo,
) -> Result<Option<Prepared>, Error> {
    if config.archive.is_some() && !cfg!(feature = "archive") {
        let problem = "RINGTAPE_ARCHIVE is set, but this program was built without ringtape's \
            `archive` feature; add the feature, or run the program under `ringtape record`";
        return Err(Error::new(ErrorKind::Unsupported, problem));
    }
    let &Config {
        rotate_size: size,
        rotate_age: age,
        archive_max_size: max_size,
        totals_interval,
        ..
    } = config;
    let rotation = Rotation { size, age, max_size };
    let archive =
        config.archive.clone().map(|path| ArchiveSettings { path, rotation, totals_interval });
    let triggers = (!config.trigger.is_empty()).then(|| {
        let beside_archive = config.archive.as_deref().and_then(Path::parent);
        let folder = config.trigger_dir.as_deref().or(beside_archive).unwrap_or(folder);
        let defaults = TriggerSettings::new(folder.to_owned());
        TriggerSettings {
            max_files: config.trigger_files.unwrap_or(defaults.max_files),
            ..defaults
        }
    });
    let is_needed = archive.is_some() || triggers.is_some();
    is_needed
        .then(|| drain::prepare(&Settings { archive, triggers }, info).map_err(Error::io))
        .transpose()
}

/// Whether a drain is at work, or is about to be.
fn is_coming(session: &Session) -> bool {
    let state = session.control().word(DRAIN_STATE).get();
    state == DrainState::Draining as u64
        || state == DrainState::Absent as u64 && session.expects_drain
}

/// Calls `pause` until `is_done`, or until the drain has gone or has stood still for too long.
fn wait_for(session: &Session, is_done: impl Fn() -> bool, mut pause: impl FnMut()) -> bool {
    let _errno = sys::KeepErrno::now();
    let beat = || session.control().word(DRAIN_BEAT).get().wrapping_add(1);
    let (mut last_beat, mut since) = (beat(), Instant::now());
    sys::wake(session.control().word(DRAIN_WAKE));
    while !is_done() {
        if beat() != last_beat {
            (last_beat, since) = (beat(), Instant::now());
        } else if since.elapsed() > session.config.wait_limit {
            session.stalled_at.store(last_beat, Relaxed);
        }
        if !is_coming(session) || session.stalled_at.load(Relaxed) == beat() {
            return is_done();
        }
        pause();
    }
    true
}

/// In `wait` mode: returns when the chunk that `ring` is about to open has been saved.
#[inline]
pub fn make_way(session: &Session, ring: &Ring) {
    if session.config.when_full == WhenFull::Wait && is_coming(session) {
        wait_for_chunk(session, ring);
    }
}

#[cold]
fn wait_for_chunk(session: &Session, ring: &Ring) {
    let Some(first) = ring.chunk(1).filter(|_| !drain::is_own_thread()) else { return };
    let ahead = || u64::from((ring.generation as u32).wrapping_sub(first.drained()));
    let is_saved = || ahead() <= ring.chunk_count();
    if is_saved() {
        if ahead() == ring.chunk_count() / 2 {
            let _errno = sys::KeepErrno::now();
            sys::wake(session.control().word(DRAIN_WAKE));
        }
        return;
    }
    let backoff = crossbeam_utils::Backoff::new();
    let pause = || match backoff.is_completed() {
        true => std::thread::sleep(Duration::from_micros(50)),
        false => backoff.snooze(),
    };
    if !wait_for(session, is_saved, pause) {
        session.note_limit(Limit::DrainStalled);
    }
}

/// How far all that was recorded must have come.
pub enum Goal {
    Flushed,
    Synced,
}

pub fn wait_until(session: &Session, goal: Goal) -> Result<(), Error> {
    let word = |index| session.control().word(index);
    let (asked, done) = match goal {
        Goal::Flushed => (word(FLUSH_ASKED), word(FLUSH_DONE)),
        Goal::Synced => (word(SYNC_ASKED), word(SYNC_DONE)),
    };
    if !is_coming(session) && session.config.archive.is_none() {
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
    wait_for(session, || done.load(Acquire) >= ticket, pause)
        .then_some(())
        .ok_or_else(|| Error::io(problem))
}
