//! Every call to the operating system that `std` does not wrap.
//!
//! `unix` serves Linux and macOS. Elsewhere the same names exist, and say that they are unsupported.
//!
//! It calls `libc` and not `rustix`: signal and fork handlers need `libc` in any case, and every
//! program that records builds this crate's dependencies.

#[cfg(any(target_os = "linux", target_os = "macos"))]
mod unix;
#[cfg(any(target_os = "linux", target_os = "macos"))]
pub use unix::*;

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
mod unsupported;
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub use unsupported::*;

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod unwind;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub use unwind::{module_around, walk_stack};

mod sampling;
mod schedule;
pub use {sampling::*, schedule::*};

use std::fs::File;

/// Finds no frame: there is no unwinder for signal handlers on this system.
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub fn walk_stack(_: &FatalSignal, _: VisitFrame<'_>) -> bool {
    false
}

/// Finds no module: there is no unwinder for signal handlers on this system.
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub fn module_around(_: u64) -> Option<LoadedModule<'static>> {
    None
}

/// Hears an address inside a call. Returns whether to go on.
pub type VisitFrame<'a> = &'a mut dyn FnMut(u64) -> bool;

/// What holds a file.
#[derive(Clone, Copy, Debug)]
pub struct FileSystem {
    /// The file system's size in bytes, or zero if it has no limit.
    pub size: u64,
    /// How many of those bytes any user may still take.
    pub free: u64,
    /// Whether the file system is memory, which the kernel never writes back.
    pub in_memory: bool,
}

/// A signal that is about to end the process. Only its handler makes one, and lends it.
#[derive(Debug)]
pub struct FatalSignal {
    /// The signal's number.
    pub number: i32,
    /// The signal's name, such as `SIGSEGV`.
    pub name: &'static str,
    /// The address that the signal is about, or zero.
    pub address: u64,
    /// The instruction that the signal interrupted, or zero.
    pub instruction: u64,
    /// Whether the signal came of the thread's stack being used up.
    pub is_stack_overflow: bool,
    /// Which fatal signals were blocked there, a bit for each number.
    pub blocked: u64,
    /// The handler's `ucontext_t`, or null.
    #[allow(dead_code, reason = "not every system has an unwinder")]
    context: *const std::ffi::c_void,
}

/// Hears of fatal signals, inside the handler.
#[derive(Clone, Copy)]
pub struct SignalObserver {
    /// A signal is about to end the process.
    pub fatal: fn(&FatalSignal),
    /// A signal goes to an earlier handler, which may return, end the process, or jump back into the
    /// program. The flag says whether that handler could end the process by a signal that goes
    /// unobserved.
    pub passed_on: fn(&FatalSignal, bool),
    /// That handler has returned, and the program goes on.
    pub survived: fn(),
}

/// An executable or shared library in this process.
pub struct LoadedModule<'a> {
    /// What was added to the addresses in the module's file.
    pub bias: u64,
    /// The addresses that the module takes.
    pub range: std::ops::Range<u64>,
    /// The module's build id, or nothing.
    pub build_id: &'a [u8],
    /// The module's path; empty for the executable.
    pub path: &'a [u8],
}

/// The process's use of memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemoryUse {
    /// Bytes in memory now.
    pub resident: u64,
    /// The most bytes that were ever in memory.
    pub peak: u64,
    /// Page faults that needed no I/O.
    pub minor_faults: u64,
    /// Page faults that needed I/O.
    pub major_faults: u64,
}

/// A clock of the system.
#[derive(Clone, Copy, Debug)]
pub enum Clock {
    /// Never steps.
    Monotonic,
    /// As `Monotonic`, but only good to a few milliseconds, and several times quicker to read.
    Coarse,
    /// Since 1970.
    Wall,
    /// CPU time of the whole process.
    Cpu,
}

/// Whether another open file holds the exclusive lock, which is how a writer shows that it lives.
pub fn is_held(file: &File) -> bool {
    match file.try_lock_shared() {
        Ok(()) => {
            let _ = file.unlock();
            false
        }
        Err(error) => matches!(error, std::fs::TryLockError::WouldBlock),
    }
}
