//! Each thread's identity within a run, and what happens when it ends.

use crate::{ring, session::Session, totals};
use ringtape_format::{
    batch::{NAME_LEN, Thread},
    text,
};
use ringtape_store::sys::{self, ThreadExitHook};
use std::{
    cell::Cell,
    ffi::c_void,
    sync::{OnceLock, atomic::Ordering::Relaxed},
};

static EXIT_HOOK: OnceLock<ThreadExitHook> = OnceLock::new();

thread_local! {
    /// With the epoch that it is for.
    static IDENTITY: Cell<(u64, Thread)> = const { Cell::new((0, Thread::NONE)) };
    static IS_ENDING: Cell<bool> = const { Cell::new(false) };
}

/// Prepares for threads to give back their rings.
pub fn watch_exits() -> std::io::Result<()> {
    if EXIT_HOOK.get().is_none() {
        sys::stay_loaded();
        let _ = EXIT_HOOK.set(ThreadExitHook::new(on_exit)?);
    }
    Ok(())
}

/// Has this thread's ring and lane given back when it ends.
pub fn release_at_exit() {
    EXIT_HOOK.get().inspect(|hook| hook.arm());
}

extern "C" fn on_exit(_: *mut c_void) {
    // Waiting one round lets other libraries' destructors record first.
    if !IS_ENDING.replace(true) {
        return release_at_exit();
    }
    ring::release();
    totals::release_lane();
}

/// Who this thread is in `session`.
pub fn identity(session: &Session) -> Thread {
    let (epoch, thread) = IDENTITY.get();
    if epoch == session.epoch {
        return thread;
    }
    let serial = session.thread_count.fetch_add(1, Relaxed).wrapping_add(1);
    let thread = Thread { serial, tid: sys::thread_id(), name: name() };
    IDENTITY.set((session.epoch, thread));
    thread
}

fn name() -> [u8; NAME_LEN] {
    let padded = |name: &str| Thread::new(0, text::prefix(name, NAME_LEN).as_bytes()).name;
    if sys::is_main_thread() {
        return padded("main");
    }
    // Asking `std` can allocate on a foreign thread, so it is asked only when it may know more.
    match sys::thread_name() {
        (name, true) if !IS_ENDING.get() => std::thread::current().name().map_or(name, padded),
        (name, _) => name,
    }
}
