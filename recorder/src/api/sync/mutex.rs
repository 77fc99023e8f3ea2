//! `Mutex` and its guard.

use super::{
    LockResult, TryLockError, TryLockResult, as_in_std,
    holder::{Held, Holder, Scope, Taker},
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
    holder: Holder,
    inner: std::sync::Mutex<T>,
}

/// Unlocks a [`Mutex`] when it is dropped.
#[must_use = "the lock is released when this is dropped"]
#[clippy::has_significant_drop]
pub struct MutexGuard<'a, T: ?Sized> {
    // They are dropped in this order.
    held: Held<'a>,
    inner: std::sync::MutexGuard<'a, T>,
    _scope: Scope,
}

as_in_std!(Mutex: MutexGuard);

impl<T: ?Sized> Mutex<T> {
    /// As in `std`.
    #[track_caller]
    #[inline(always)]
    pub fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        let (taker, guard) =
            (Taker::here(), self.holder.take(self.inner.try_lock(), || self.inner.lock()));
        map(guard, |inner| MutexGuard::new(&self.holder, inner, taker))
    }

    /// As in `std`.
    #[track_caller]
    #[inline]
    pub fn try_lock(&self) -> TryLockResult<MutexGuard<'_, T>> {
        let (taker, guard) =
            (Taker::here(), taken(self.inner.try_lock()).ok_or(TryLockError::WouldBlock)?);
        Ok(map(guard, |inner| MutexGuard::new(&self.holder, inner, taker))?)
    }
}

impl<'a, T: ?Sized> MutexGuard<'a, T> {
    #[inline(always)]
    pub(super) fn new(
        holder: &'a Holder,
        inner: std::sync::MutexGuard<'a, T>,
        taker: Taker,
    ) -> Self {
        let (held, _scope) = holder.hold(taker);
        Self { held, inner, _scope }
    }

    /// The guard of `std`, with no holder noted.
    pub(super) fn into_parts(self) -> (&'a Holder, std::sync::MutexGuard<'a, T>) {
        (self.held.0, self.inner)
    }
}

impl<T: ?Sized> DerefMut for MutexGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}
