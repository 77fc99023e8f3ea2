//! Keeping ringtape whole across `fork`.

use crate::{
    clock, crash, debug_counter, lifecycle,
    live::{self, echo},
    lock::HeldAcrossFork,
    registry::REGISTRY,
    switchboard::BOARD,
};
use ringtape_store::sys;
use std::{
    cell::Cell,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

const LOCK_COUNT: usize = 8;

thread_local!(static HELD: Cell<[bool; LOCK_COUNT]> = const { Cell::new([false; LOCK_COUNT]) });

/// Every lock whose value a child needs, in the order that they are always taken in.
fn locks() -> [&'static dyn HeldAcrossFork; LOCK_COUNT] {
    [
        &lifecycle::STATE,
        debug_counter::fork_lock(),
        &live::CHANGING,
        &crash::LAST_PANIC,
        &BOARD,
        &REGISTRY,
        &lifecycle::LOST_SESSION,
        clock::fork_lock(),
    ]
}

/// Has the locks held across each fork from now on.
pub fn watch() {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.swap(true, Relaxed) {
        sys::on_fork(hold_locks, release_locks, start_child);
    }
}

/// It never waits with a lock in hand: another's holder may be in a signal handler that wants that one.
extern "C" fn hold_locks() {
    loop {
        let mut held = [false; LOCK_COUNT];
        let taken = locks().into_iter().zip(&mut held).try_for_each(|(lock, is_held)| {
            lock.try_hold().map(|is_new| *is_held = is_new).ok_or(lock)
        });
        HELD.set(held);
        let Err(busy) = taken else { return };
        release_locks();
        busy.wait();
    }
}

#[allow(unsafe_code)]
extern "C" fn release_locks() {
    for (lock, _) in locks().into_iter().zip(HELD.take()).filter(|&(_, is_held)| is_held) {
        // SAFETY: `hold_locks` took it on this thread.
        unsafe { lock.release() };
    }
}

extern "C" fn start_child() {
    let _errno = sys::KeepErrno::now();
    release_locks();
    echo::STDERR.reset();
    lifecycle::leave_parent();
}
