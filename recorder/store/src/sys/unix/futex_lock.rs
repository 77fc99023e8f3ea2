//! The kernel's half of a lock whose word is zero or its holder's thread id.

use std::{sync::atomic::AtomicU32, time::Duration};

/// Sleeps until the kernel hands this thread the lock, or for `timeout`. Meanwhile the holder runs
/// with this thread's priority, if that is higher. `None` where the system cannot do that.
pub fn wait_for_lock(word: &AtomicU32, timeout: Duration) -> Option<bool> {
    #[cfg(target_os = "linux")]
    {
        let until = Duration::from_nanos(super::now(crate::sys::Clock::Wall)) + timeout;
        // SAFETY: zeros are a valid `timespec`.
        let mut limit: libc::timespec = unsafe { std::mem::zeroed() };
        (limit.tv_sec, limit.tv_nsec) = (until.as_secs() as _, until.subsec_nanos() as _);
        let operation = libc::FUTEX_LOCK_PI | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: the kernel changes the word atomically, and only reads `limit`.
        if unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, 0, &limit) } == 0 {
            return Some(true);
        }
        (std::io::Error::last_os_error().raw_os_error() == Some(libc::ETIMEDOUT)).then_some(false)
    }
    #[cfg(not(target_os = "linux"))]
    {
        let _ = (word, timeout);
        None
    }
}

/// Gives up a lock that the kernel has marked as waited for.
pub fn hand_lock_on(word: &AtomicU32) {
    #[cfg(target_os = "linux")]
    // SAFETY: the kernel changes the word atomically.
    unsafe {
        let operation = libc::FUTEX_UNLOCK_PI | libc::FUTEX_PRIVATE_FLAG;
        libc::syscall(libc::SYS_futex, word.as_ptr(), operation);
    }
    let _ = word;
}
