//! `RwLock` and its guards.

use super::{
    LockResult, TryLockError, TryLockResult, as_in_std,
    holder::{Held, HeldShared, LockHolder, Taker},
    map, taken,
};
use std::{fmt, ops::DerefMut, panic::Location};

/// [`std::sync::RwLock`], which records its waits. Of several readers a wait names one at most.
///
/// ```
/// let routes = ringtape::sync::RwLock::new(vec!["/"]).named("routes");
/// routes.write().unwrap().push("/orders");
/// assert_eq!(routes.read().unwrap().len(), 2);
/// ```
pub struct RwLock<T: ?Sized> {
    holder: LockHolder,
    inner: std::sync::RwLock<T>,
}

/// Releases an [`RwLock`] that is held for reading when it is dropped.
#[must_use = "the lock is released when this is dropped"]
#[clippy::has_significant_drop]
pub struct RwLockReadGuard<'a, T: ?Sized> {
    _shared: HeldShared<'a>,
    inner: std::sync::RwLockReadGuard<'a, T>,
}

/// Releases an [`RwLock`] that is held for writing when it is dropped.
#[must_use = "the lock is released when this is dropped"]
#[clippy::has_significant_drop]
pub struct RwLockWriteGuard<'a, T: ?Sized> {
    // The fields are dropped in this order.
    held: Held<'a, true>,
    inner: std::sync::RwLockWriteGuard<'a, T>,
}

as_in_std!(RwLock: RwLockReadGuard, RwLockWriteGuard);

impl<T: ?Sized> RwLock<T> {
    /// As in `std`.
    #[track_caller]
    #[inline(always)]
    pub fn read(&self) -> LockResult<RwLockReadGuard<'_, T>> {
        let (taker, inner) = (Taker::here(), &self.inner);
        self.reading(taker, self.holder.take::<T, _>(taker, || inner.try_read(), || inner.read()))
    }

    /// As in `std`.
    #[track_caller]
    #[inline]
    pub fn try_read(&self) -> TryLockResult<RwLockReadGuard<'_, T>> {
        Ok(self.reading(
            Taker::here(),
            taken(self.inner.try_read()).ok_or(TryLockError::WouldBlock)?,
        )?)
    }

    /// As in `std`.
    #[track_caller]
    #[inline(always)]
    pub fn write(&self) -> LockResult<RwLockWriteGuard<'_, T>> {
        let (taker, inner) = (Taker::here(), &self.inner);
        self.writing(taker, self.holder.take::<T, _>(taker, || inner.try_write(), || inner.write()))
    }

    /// As in `std`.
    #[track_caller]
    #[inline]
    pub fn try_write(&self) -> TryLockResult<RwLockWriteGuard<'_, T>> {
        Ok(self.writing(
            Taker::here(),
            taken(self.inner.try_write()).ok_or(TryLockError::WouldBlock)?,
        )?)
    }

    #[inline(always)]
    fn reading<'a>(
        &'a self,
        taker: Taker,
        guard: LockResult<std::sync::RwLockReadGuard<'a, T>>,
    ) -> LockResult<RwLockReadGuard<'a, T>> {
        map(guard, |inner| RwLockReadGuard { _shared: self.holder.share(taker), inner })
    }

    #[inline(always)]
    fn writing<'a>(
        &'a self,
        taker: Taker,
        guard: LockResult<std::sync::RwLockWriteGuard<'a, T>>,
    ) -> LockResult<RwLockWriteGuard<'a, T>> {
        map(guard, |inner| RwLockWriteGuard { held: self.holder.hold(taker), inner })
    }
}

impl<'a, T: ?Sized> RwLockWriteGuard<'a, T> {
    /// As in `std`.
    #[track_caller]
    pub fn downgrade(guard: Self) -> RwLockReadGuard<'a, T> {
        let Self { held, inner } = guard;
        let holder = held.0;
        drop(held);
        RwLockReadGuard {
            _shared: holder.share(Taker::here()),
            inner: std::sync::RwLockWriteGuard::downgrade(inner),
        }
    }
}

impl<T: ?Sized> DerefMut for RwLockWriteGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}
