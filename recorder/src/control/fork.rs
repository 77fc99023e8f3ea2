//! Keeping ringtape whole across `fork`.

use super::{
    child_paths, ending,
    lifecycle::{self, STATE, detach},
    panics,
    start::record,
};
use crate::{
    base::{
        clock,
        hot::HOT,
        lock::{self, HeldAcrossFork},
        roster, stderr,
    },
    causes,
    live::settings,
    metric::{debug_counters, lane::IDLE_LANES, shared::SHARED_CELLS},
    ring::{POOL, watched},
    run::{self, Run, catalog::CATALOG, stage::Stage},
    site::switchboard::BOARD,
    watcher::{self, WATCHER},
};
use ringtape_format::filter;
use ringtape_store::sys;
use std::{
    cell::Cell,
    sync::atomic::{AtomicBool, Ordering::*},
};

const LOCK_COUNT: usize = 14;

thread_local!(static HELD: Cell<[bool; LOCK_COUNT]> = const { Cell::new([false; LOCK_COUNT]) });

/// Every lock whose value a child needs, by rank.
fn locks() -> [&'static dyn HeldAcrossFork; LOCK_COUNT] {
    [
        &STATE,
        &debug_counters::CHANGING,
        &settings::CHANGING,
        &panics::PANICS,
        &WATCHER,
        &BOARD,
        &settings::SETTINGS,
        &POOL,
        &IDLE_LANES,
        &SHARED_CELLS,
        &CATALOG,
        &watched::THREADS,
        &lifecycle::LOST_RUN,
        &clock::BASELINE,
    ]
}

/// Has the locks held across each fork from now on.
pub fn watch_forks() {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.swap(true, Relaxed) {
        sys::on_fork(hold_locks, end_fork, start_child);
        lock::note_forks_are_watched();
    }
}

/// Takes all locks before a fork. It never waits with a lock in hand: the holder of another lock may be
/// in a signal handler that wants the lock in hand.
extern "C" fn hold_locks() {
    loop {
        let mut held = [false; LOCK_COUNT];
        let taken = locks().into_iter().zip(&mut held).try_for_each(|(lock, is_held)| {
            lock.try_hold().map(|is_new| *is_held = is_new).ok_or(lock)
        });
        HELD.set(held);
        let Err(busy) = taken else { return lock::set_forking(true) };
        release_locks();
        busy.wait();
    }
}

extern "C" fn end_fork() {
    lock::set_forking(false);
    release_locks();
}

#[allow(unsafe_code)]
fn release_locks() {
    for (lock, _) in locks().into_iter().zip(HELD.take()).filter(|&(_, is_held)| is_held) {
        // SAFETY: `hold_locks` took the lock on this thread.
        unsafe { lock.release() };
    }
}

extern "C" fn start_child() {
    let _errno = sys::KeepErrno::now();
    lock::forget_parent();
    causes::forget_parent();
    roster::leave();
    locks().into_iter().for_each(HeldAcrossFork::inherit);
    stderr::STDERR.inherit();
    end_fork();
    watcher::forget_parent();
    leave_parent();
}

/// In a new child: lets go of all that is the parent's, without allocating.
fn leave_parent() {
    let Some(mut state) = STATE.lock() else { return };
    if let Some(drain) = state.drain.take() {
        drain.forget_in_child();
    }
    if let Some(parent) = run::current() {
        let mut filter = [0; filter::MAX_LEN];
        let len = parent.control().filter(&mut filter).map_or(0, str::len);
        state.inherited = Some((parent, filter, len));
        detach(Some(parent));
        HOT.is_wanted.store(true, SeqCst);
    }
}

/// The recording, for a slow path. A forked child starts its own here, so a child that only calls
/// `exec` leaves no file. A recording whose file has been lost is ended.
#[inline]
pub fn prepare_run() -> Option<&'static Run> {
    match run::current() {
        Some(run) if run.file.is_intact() => {
            if run.stage.is(Stage::SignalOpen) {
                ending::review_open_signal(run);
            }
            return Some(run);
        }
        Some(run) => lifecycle::stop_after_loss(run),
        None if HOT.is_wanted.load(Acquire) => resume_in_child(),
        None => return None,
    }
    run::current()
}

/// Starts a forked child's own recording, with its parent's settings.
#[cold]
#[inline(never)]
fn resume_in_child() {
    let _errno = sys::KeepErrno::now();
    let Some(mut state) = STATE.lock() else { return };
    let Some((parent, filter, len)) = state.inherited.take() else { return };
    let mut config = parent.config.clone();
    if len > 0 {
        config.filter = Some(String::from_utf8_lossy(&filter[..len]).into_owned());
    }
    child_paths::choose(&mut config, parent);
    match record(config, Some(parent)) {
        Ok(drain) => state.drain = drain,
        Err(error) => {
            detach(None);
            stderr::remark(&format_args!("a forked child is not recording: {error}"));
        }
    }
}
