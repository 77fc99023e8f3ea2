//! `Condvar`. The `Condvar` of `std` would take the mutex back by itself, where no wait could be
//! recorded.

use super::{LockResult, MutexGuard, WaitTimeoutResult, map};
use std::{
    fmt,
    sync::PoisonError,
    time::{Duration, Instant},
};

/// [`std::sync::Condvar`] for this module's [`Mutex`](super::Mutex). Waiting for a notice is not
/// recorded, but waiting for the mutex afterwards is.
///
/// ```
/// use ringtape::sync::{Condvar, Mutex};
///
/// let (is_ready, changed) = (Mutex::new(true), Condvar::new());
/// drop(changed.wait_while(is_ready.lock().unwrap(), |is_ready| !*is_ready));
/// ```
#[derive(Default)]
pub struct Condvar {
    inner: std::sync::Condvar,
    /// A waiter takes the gate before it releases its mutex, and a notice passes through it. So no
    /// notice falls between that release and the wait.
    gate: std::sync::Mutex<()>,
}

impl Condvar {
    /// As in `std`.
    pub const fn new() -> Self {
        Self { inner: std::sync::Condvar::new(), gate: std::sync::Mutex::new(()) }
    }

    fn gate(&self) -> std::sync::MutexGuard<'_, ()> {
        self.gate.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// As in `std`.
    #[track_caller]
    pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> LockResult<MutexGuard<'a, T>> {
        let (mutex, gate) = (guard.mutex, self.gate());
        drop(guard);
        drop(self.inner.wait(gate));
        mutex.lock()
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
        let (mutex, gate) = (guard.mutex, self.gate());
        drop(guard);
        let result = outcome(self.inner.wait_timeout(gate, time));
        map(mutex.lock(), |guard| (guard, result))
    }

    /// As in `std`.
    #[track_caller]
    pub fn wait_timeout_while<'a, T, F: FnMut(&mut T) -> bool>(
        &self,
        mut guard: MutexGuard<'a, T>,
        time: Duration,
        mut condition: F,
    ) -> LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)> {
        let start = Instant::now();
        let has_timed_out = loop {
            if !condition(&mut guard) {
                break false;
            }
            let Some(left) = time.checked_sub(start.elapsed()) else { break true };
            guard = self.wait_timeout(guard, left)?.0;
        };
        // Only `std` can make the result. With no time left, it is what the condition says.
        let result = self.inner.wait_timeout_while(self.gate(), Duration::ZERO, |()| has_timed_out);
        Ok((guard, outcome(result)))
    }

    /// As in `std`.
    pub fn notify_one(&self) {
        drop(self.gate());
        self.inner.notify_one();
    }

    /// As in `std`.
    pub fn notify_all(&self) {
        drop(self.gate());
        self.inner.notify_all();
    }
}

/// Releases the gate, and keeps how the wait ended.
fn outcome<G>(waited: LockResult<(G, WaitTimeoutResult)>) -> WaitTimeoutResult {
    waited.unwrap_or_else(PoisonError::into_inner).1
}

impl fmt::Debug for Condvar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}
