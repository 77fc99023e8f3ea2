//! A thread's name, and what happens when it ends.

use ringtape_format::{
    batch::{NAME_LEN, Thread},
    text,
};
use ringtape_store::sys::{self, ThreadExitHook};
use std::{cell::Cell, ffi::c_void, io, sync::OnceLock};

thread_local!(static IS_ENDING: Cell<bool> = const { Cell::new(false) });

/// Gives back what a thread holds when it ends, after other libraries' destructors have recorded.
pub struct AtExit {
    hook: OnceLock<ThreadExitHook>,
    release: fn(),
}

/// Marks the address that a hook is armed with for its second call.
const SECOND_ROUND: usize = 1;

impl AtExit {
    pub const fn new(release: fn()) -> Self {
        Self { hook: OnceLock::new(), release }
    }

    /// Until this has been called, [`arm`](Self::arm) does nothing.
    pub fn install(&self) -> io::Result<()> {
        if self.hook.get().is_none() {
            sys::stay_loaded();
            let _ = self.hook.set(ThreadExitHook::new(on_exit)?);
        }
        Ok(())
    }

    /// Has `release` called when this thread ends. Returns whether it will be.
    pub fn arm(&'static self) -> bool {
        self.arm_for(if IS_ENDING.get() { SECOND_ROUND } else { 0 })
    }

    fn arm_for(&'static self, round: usize) -> bool {
        let address = std::ptr::from_ref(self).map_addr(|address| address | round);
        self.hook.get().inspect(|hook| hook.arm(address.cast())).is_some()
    }
}

#[allow(unsafe_code)]
extern "C" fn on_exit(armed_with: *mut c_void) {
    // SAFETY: only `arm_for` arms this hook, with the address of a static and the round.
    let at_exit =
        unsafe { &*armed_with.map_addr(|address| address & !SECOND_ROUND).cast::<AtExit>() };
    IS_ENDING.set(true);
    match armed_with.addr() & SECOND_ROUND {
        // The system calls the destructors that are armed again once more, after all the others.
        0 => _ = at_exit.arm_for(SECOND_ROUND),
        _ => (at_exit.release)(),
    }
}

/// This thread's name, padded with zeros.
pub fn name() -> [u8; NAME_LEN] {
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
