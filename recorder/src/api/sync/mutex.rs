//! `Mutex` and its guard.

use super::{
    LockResult, TryLockError, TryLockResult, as_in_std,
    holder::{Held, LockHolder, Taker},
    map, taken,
};
use std::{fmt, ops::DerefMut, panic::Location};

/// [`std::sync::Mutex`], which records its waits.
///
/// ```
/// static ORDERS: ringtape::sync::Mutex<u64> = ringtape::sync::Mutex::new(0).named("orders");
///
/// *ORDERS.lock().unwrap() += 1;
/// ```
pub struct Mutex<T: ?Sized> {
    holder: LockHolder,
    inner: std::sync::Mutex<T>,
}

/// Unlocks a [`Mutex`] when it is dropped.
#[must_use = "the lock is released when this is dropped"]
#[clippy::has_significant_drop]
pub struct MutexGuard<'a, T: ?Sized> {
    // The fields are dropped in this order.
    _held: Held<'a, false>,
    inner: std::sync::MutexGuard<'a, T>,
    /// For a `Condvar` to take the mutex again.
    pub(super) mutex: &'a Mutex<T>,
}

as_in_std!(Mutex: MutexGuard);

impl<T: ?Sized> Mutex<T> {
    /// As in `std`.
    #[track_caller]
    #[inline(always)]
    pub fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        let taker = Taker::here();
        let guard = self.holder.take::<T, _>(taker, || self.inner.try_lock(), || self.inner.lock());
        map(guard, |inner| self.guard(inner, taker))
    }

    /// As in `std`.
    #[track_caller]
    #[inline]
    pub fn try_lock(&self) -> TryLockResult<MutexGuard<'_, T>> {
        let (taker, guard) =
            (Taker::here(), taken(self.inner.try_lock()).ok_or(TryLockError::WouldBlock)?);
        Ok(map(guard, |inner| self.guard(inner, taker))?)
    }

    #[inline(always)]
    fn guard<'a>(&'a self, inner: std::sync::MutexGuard<'a, T>, taker: Taker) -> MutexGuard<'a, T> {
        MutexGuard { _held: self.holder.hold(taker), inner, mutex: self }
    }
}

impl<T: ?Sized> DerefMut for MutexGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}
