//! Whether there is a recording, and ending it.

use super::{drain, ending, last_words, remarks};
use crate::{
    base::{
        clock,
        lock::{Lock, Rank},
    },
    causes,
    metric::{debug_counters, shared::SHARED_CELLS},
    run::{self, Run, catalog::CATALOG, space::Space},
    site::switchboard::BOARD,
    watcher,
};
use ringtape_format::filter;
use ringtape_store::{drain::Drain, sys};
use std::path::Path;

/// What is said of a ring file that someone else has changed.
const CHANGED: &str = "was cut short or overwritten by another program, so recording has stopped";
/// What is said of a ring file in which a store has faulted, though nobody has changed the file.
const REFUSED: &str = "could not be written, so recording has stopped: its file system has failed, \
    or is full and copies on write; set RINGTAPE_DIR to a folder in memory";

pub struct Lifecycle {
    pub is_initialized: bool,
    pub drain: Option<Drain>,
    /// In a forked child that has yet to record: the parent's recording, and its filter then.
    pub inherited: Option<(&'static Run, [u8; filter::MAX_LEN], usize)>,
    /// After a `shutdown`: the pid, and what that process prints if it goes on to fail.
    pub last_words: Option<(u32, Vec<u8>)>,
}

/// Held while a recording starts or ends. It comes before every other lock.
pub static STATE: Lock<Lifecycle> = Lock::new(
    Rank::Lifecycle,
    Lifecycle { is_initialized: false, drain: None, inherited: None, last_words: None },
);
/// The file that was lost, and what is said of it, until the next `shutdown`.
pub static LOST_RUN: Lock<Option<(&'static Path, &'static str)>> = Lock::new(Rank::LostRun, None);

/// Ends the recording, completes its archive and lets go of its file. Other threads may go on
/// calling the macros, and [`init`](crate::init) may be called again. A program that just exits need not call it.
pub fn shutdown() {
    let Some(mut state) = STATE.lock() else { return };
    (state.is_initialized, state.inherited) = (false, None);
    let run = run::current();
    if let Some(run) = run {
        ending::note_shutdown(run);
        state.last_words = Some((std::process::id(), last_words::save(run)));
        remarks::on_unmatched_filter(run);
    }
    stop_if_lost();
    let _file = detach(run);
    watcher::join();
    causes::release();
    if let Some(drain) = state.drain.take() {
        drain.finish(drain::FINISH_WITHIN);
    }
    if let Some(mut lost) = LOST_RUN.lock() {
        *lost = None;
    }
}

/// Parts all threads from the file of `run`, unless another run has taken its place. Threads that are
/// in the middle of an event when the result is dropped finish it in private memory. Safe in a signal
/// handler.
pub fn detach(run: Option<&Run>) -> Option<Space> {
    let (board, mut shared, mut catalog) = (BOARD.lock()?, SHARED_CELLS.lock()?, CATALOG.lock()?);
    let epoch = |run: Option<&Run>| run.map(|run| run.epoch);
    if epoch(run) != epoch(run::current()) {
        return None;
    }
    run::publish(None);
    clock::stop_ticker();
    board.detach();
    shared.forget();
    catalog.detach()
}

/// Ends a recording whose file is lost, and says why.
#[cold]
pub fn stop_after_loss(run: &'static Run) {
    let _errno = sys::KeepErrno::now();
    if let Some(mut space) = detach(Some(run)) {
        let how = if space.writer.mark_if_refused() { REFUSED } else { CHANGED };
        if let Some(mut lost) = LOST_RUN.lock() {
            *lost = Some((&run.path, how));
        }
        let path = run.path.as_os_str().as_encoded_bytes();
        [b"ringtape: ", path, b" ", how.as_bytes(), b"\n"].into_iter().for_each(sys::write_stderr);
    }
}

/// Ends the recording if its file is lost. Call it after the ending was stored, as that store may have
/// been the first to fault.
fn stop_if_lost() {
    if let Some(run) = run::current().filter(|run| !run.file.is_intact()) {
        stop_after_loss(run);
    }
}

pub fn lost_file() -> Option<(&'static Path, &'static str)> {
    *LOST_RUN.lock_patiently()?
}

pub fn watch_exit() {
    sys::on_exit(|status| {
        debug_counters::at_exit();
        let state = STATE.lock();
        if let Some(run) = run::current() {
            ending::note_exit(run, status);
            remarks::on_unmatched_filter(run);
        } else if let Some((pid, saved)) = state.as_ref().and_then(|it| it.last_words.as_ref())
            && *pid == std::process::id()
            && status.is_some_and(|status| status != 0)
        {
            last_words::print_saved(saved);
        }
        stop_if_lost();
        if let Some(drain) = state.and_then(|mut state| state.drain.take()) {
            drain.finish(drain::FINISH_WITHIN);
        }
    });
}
