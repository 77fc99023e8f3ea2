//! `std::sync`, with locks that record their waits: changing the import is enough.
//!
//! A wait is a span called `lock NAME`, at `info` with the target `ringtape::sync`. It names the thread
//! that held the lock and the line where that took it. `NAME` is what the lock was
//! [`named`](Mutex::named), or else the guarded type and a line: `Vec<u8> at src/book.rs:12`. That is
//! the line that called `new`; if `Default` or the standard library made the lock, it is the line that
//! first took it. A lock that is free, or is freed within a spin of a few microseconds, records nothing.
//!
//! Locks that still come to one name are numbered, as `(2)`; after eight, the rest share `(others)`.
//! Taking a mutex back after a [`Condvar`] is a wait like any other.
//!
//! ```
//! use ringtape::sync::{Arc, Mutex};
//!
//! let book = Arc::new(Mutex::new(vec![7]).named("book"));
//! book.lock().unwrap().push(8);
//! ```

mod condvar;
mod holder;
mod mutex;
mod name;
mod rw_lock;
mod waiters;
mod waits;

#[doc(no_inline)]
pub use std::sync::{
    Arc, Barrier, BarrierWaitResult, LazyLock, LockResult, Once, OnceLock, OnceState, PoisonError,
    TryLockError, TryLockResult, WaitTimeoutResult, Weak, atomic, mpsc,
};
pub use {
    condvar::Condvar,
    mutex::{Mutex, MutexGuard},
    rw_lock::{RwLock, RwLockReadGuard, RwLockWriteGuard},
};

#[inline(always)]
fn map<A, B>(result: LockResult<A>, change: impl FnOnce(A) -> B) -> LockResult<B> {
    match result {
        Ok(guard) => Ok(change(guard)),
        Err(poisoned) => Err(PoisonError::new(change(poisoned.into_inner()))),
    }
}

/// The guard from a `try_lock`, or `None` if locking would block.
#[inline(always)]
fn taken<G>(attempt: TryLockResult<G>) -> Option<LockResult<G>> {
    match attempt {
        Ok(guard) => Some(Ok(guard)),
        Err(TryLockError::Poisoned(poisoned)) => Some(Err(poisoned)),
        Err(TryLockError::WouldBlock) => None,
    }
}

/// All that a lock and its guards pass on to those of `std`.
macro_rules! as_in_std {
    ($lock:ident: $($guard:ident),*) => {
        impl<T> $lock<T> {
            /// As in `std`. The lock is named after its type and the caller's line.
            #[track_caller]
            #[inline]
            pub const fn new(value: T) -> Self {
                let holder = LockHolder::new(Location::caller());
                Self { holder, inner: std::sync::$lock::new(value) }
            }

            /// Gives the lock a name. Locks of one name share a histogram.
            #[must_use]
            pub const fn named(mut self, name: &'static str) -> Self {
                self.holder.origin.given = name;
                self
            }

            /// As in `std`.
            pub fn into_inner(self) -> LockResult<T> {
                self.inner.into_inner()
            }
        }

        impl<T: ?Sized> $lock<T> {
            /// As in `std`.
            pub fn is_poisoned(&self) -> bool {
                self.inner.is_poisoned()
            }

            /// As in `std`.
            pub fn clear_poison(&self) {
                self.inner.clear_poison();
            }

            /// As in `std`.
            pub fn get_mut(&mut self) -> LockResult<&mut T> {
                self.inner.get_mut()
            }
        }

        impl<T: Default> Default for $lock<T> {
            #[track_caller]
            fn default() -> Self {
                let mut lock = Self::new(T::default());
                lock.holder.origin.is_default = true;
                lock
            }
        }

        impl<T> From<T> for $lock<T> {
            #[track_caller]
            fn from(value: T) -> Self {
                Self::new(value)
            }
        }

        impl<T: ?Sized + fmt::Debug> fmt::Debug for $lock<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.inner.fmt(f)
            }
        }

        $(
            impl<T: ?Sized> std::ops::Deref for $guard<'_, T> {
                type Target = T;

                #[inline(always)]
                fn deref(&self) -> &T {
                    &self.inner
                }
            }

            impl<T: ?Sized + fmt::Debug> fmt::Debug for $guard<'_, T> {
                fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                    self.inner.fmt(f)
                }
            }

            impl<T: ?Sized + fmt::Display> fmt::Display for $guard<'_, T> {
                fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                    self.inner.fmt(f)
                }
            }
        )*
    };
}
use as_in_std;
