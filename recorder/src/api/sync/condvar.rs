//! `Condvar`, as that of `std` takes only its own guards.

use super::{LockResult, MutexGuard, WaitTimeoutResult, holder::Taker, map};
use std::{fmt, time::Duration};

/// [`std::sync::Condvar`] for this module's [`Mutex`](super::Mutex). Its waits are not recorded.
///
/// ```
/// use ringtape::sync::{Condvar, Mutex};
///
/// let (is_ready, changed) = (Mutex::new(true), Condvar::new());
/// drop(changed.wait_while(is_ready.lock().unwrap(), |is_ready| !*is_ready));
/// ```
#[derive(Default)]
pub struct Condvar(std::sync::Condvar);

impl Condvar {
    /// As in `std`.
    pub const fn new() -> Self {
        Self(std::sync::Condvar::new())
    }

    /// As in `std`.
    #[track_caller]
    pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> LockResult<MutexGuard<'a, T>> {
        let (taker, (holder, inner)) = (Taker::here(), guard.into_parts());
        map(self.0.wait(inner), |inner| MutexGuard::new(holder, inner, taker))
    }

    /// As in `std`.
    #[track_caller]
    pub fn wait_while<'a, T, F: FnMut(&mut T) -> bool>(
        &self,
        mut guard: MutexGuard<'a, T>,
        mut condition: F,
    ) -> LockResult<MutexGuard<'a, T>> {
        while condition(&mut guard) {
            guard = self.wait(guard)?;
        }
        Ok(guard)
    }

    /// As in `std`.
    #[track_caller]
    pub fn wait_timeout<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        time: Duration,
    ) -> LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)> {
        let (taker, (holder, inner)) = (Taker::here(), guard.into_parts());
        map(self.0.wait_timeout(inner, time), |(inner, result)| {
            (MutexGuard::new(holder, inner, taker), result)
        })
    }

    /// As in `std`.
    #[track_caller]
    pub fn wait_timeout_while<'a, T, F: FnMut(&mut T) -> bool>(
        &self,
        guard: MutexGuard<'a, T>,
        time: Duration,
        condition: F,
    ) -> LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)> {
        let (taker, (holder, inner)) = (Taker::here(), guard.into_parts());
        map(self.0.wait_timeout_while(inner, time, condition), |(inner, result)| {
            (MutexGuard::new(holder, inner, taker), result)
        })
    }

    /// As in `std`.
    pub fn notify_one(&self) {
        self.0.notify_one();
    }

    /// As in `std`.
    pub fn notify_all(&self) {
        self.0.notify_all();
    }
}

impl fmt::Debug for Condvar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
