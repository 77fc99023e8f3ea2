mod file;
mod futex_lock;
mod guard;
mod literal;
mod memory;
mod modules;
mod process;
mod signal;
mod stack;
mod thread;

pub(crate) use guard::Guard;
pub use {
    file::*, futex_lock::*, literal::*, memory::*, modules::*, process::*, signal::*, stack::*,
    thread::*,
};

use std::io;

/// Whether recording works on this system.
pub const SUPPORTED: bool = true;

fn check(result: libc::c_int) -> io::Result<()> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Puts `errno` back when dropped: the host may be about to read it.
pub struct KeepErrno(libc::c_int);

fn errno() -> *mut libc::c_int {
    #[cfg(target_os = "linux")]
    use libc::__errno_location as location;
    #[cfg(not(target_os = "linux"))]
    use libc::__error as location;
    // SAFETY: the call only returns this thread's address.
    unsafe { location() }
}

impl KeepErrno {
    /// Remembers `errno`.
    pub fn now() -> Self {
        // SAFETY: the address is valid for this thread.
        Self(unsafe { *errno() })
    }
}

impl Drop for KeepErrno {
    fn drop(&mut self) {
        // SAFETY: the address is valid for this thread.
        unsafe { *errno() = self.0 };
    }
}
