//! A thread's name, and what happens when it ends.

use ringtape_format::{
    batch::{NAME_LEN, Thread},
    text,
};
use ringtape_store::sys::{self, ThreadExitHook};
use std::{
    cell::Cell,
    ffi::c_void,
    io,
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

thread_local! {
    static IS_ENDING: Cell<bool> = const { Cell::new(false) };
    static GIVEN_NAME: Cell<Option<[u8; NAME_LEN]>> = const { Cell::new(None) };
}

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

    /// Creates the hook. Until this has been called, [`arm`](Self::arm) does nothing.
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
        let Some(hook) = self.hook.get() else { return false };
        hook.arm(address.cast());
        true
    }
}

/// Whether this thread has begun to run its hooks.
pub fn is_ending() -> bool {
    IS_ENDING.get()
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

/// Hashes of the system's names for threads that are known to own theirs. A later hash may take an
/// earlier hash's place.
static OWNED_NAMES: [AtomicU64; 64] = [const { AtomicU64::new(0) }; 64];

fn padded(name: &str) -> [u8; NAME_LEN] {
    let name = name.split('\0').next().unwrap_or_default();
    Thread::new(0, text::prefix(name, NAME_LEN).as_bytes()).name
}

/// Has [`name`] return `name` on this thread from now on.
pub fn set_name(name: &str) {
    GIVEN_NAME.set(Some(padded(name)));
}

/// This thread's name, padded with zeros. On Linux a new thread has its spawner's name until it sets
/// one, and an inherited name counts as none.
pub fn name() -> [u8; NAME_LEN] {
    if let Some(given) = GIVEN_NAME.get() {
        return given;
    }
    let (system, is_from_std) = sys::thread_name();
    let hash = system[..16]
        .iter()
        .fold(0, |hash: u64, &byte| hash.wrapping_mul(257).wrapping_add(byte.into()));
    let slot = &OWNED_NAMES[hash as usize % OWNED_NAMES.len()];
    let own = if sys::is_main_thread() {
        padded("main")
    } else if is_from_std && !IS_ENDING.get() {
        match std::thread::current().name() {
            // Linux keeps 15 bytes.
            Some(name) if system[14] != 0 || system[0] == 0 => padded(name),
            Some(_) => system,
            None => return [0; NAME_LEN],
        }
    } else {
        // Asking `std` could allocate here, or abort.
        let is_inherited = cfg!(target_os = "linux") && slot.load(Relaxed) == hash;
        return if is_inherited { [0; NAME_LEN] } else { system };
    };
    slot.store(hash, Relaxed);
    own
}
