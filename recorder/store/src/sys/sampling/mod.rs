//! Taking the stack of another thread of this process, without disturbing any of its calls.
//!
//! A blocked thread is read from outside. A running one is sampled by the
//! kernel, or else by a timer on its CPU clock.

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod linux;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub use linux::*;

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod absent;
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub use absent::*;

use ringtape_format::{
    backtrace::{Calls, StackEnd},
    stacks::MAX_FRAMES,
};

/// The addresses of the calls on a thread's stack.
pub struct CallStack {
    /// The calls, innermost first.
    pub calls: Calls<MAX_FRAMES>,
    /// Why there are no more calls.
    pub end: StackEnd,
}

/// Where a thread is blocked.
pub struct BlockedThread {
    /// The system call, or nothing if it is in none.
    pub call: String,
    /// The file or socket of that call's descriptor, or nothing.
    pub file: String,
    /// How the thread got there.
    pub stack: CallStack,
}

/// Values that a sampled thread notes of itself, at the moment of a timer's sample.
pub type Witness = [u64; 40];
