//! A lock for cold paths that may be re-entered by a signal handler or an allocator.

use crossbeam_utils::Backoff;
use std::{
    cell::UnsafeCell,
    marker::PhantomData,
    ops::{Deref, DerefMut},
    sync::atomic::{AtomicUsize, Ordering::*},
    time::Duration,
};

/// Unlike a `Mutex` it knows its holder, is never poisoned, and can be held across `fork`.
pub struct Lock<T> {
    /// Zero, or an address that only the holder has.
    holder: AtomicUsize,
    value: UnsafeCell<T>,
}

// SAFETY: only the holder reaches the value.
unsafe impl<T: Send> Sync for Lock<T> {}

pub struct Guard<'a, T>(&'a Lock<T>, PhantomData<*mut T>);

fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self { holder: AtomicUsize::new(0), value: UnsafeCell::new(value) }
    }

    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        let taken = self.holder.compare_exchange(0, this_thread(), Acquire, Relaxed);
        taken.ok().map(|_| Guard(self, PhantomData))
    }

    pub fn is_held_here(&self) -> bool {
        self.holder.load(Relaxed) == this_thread()
    }

    /// Waits for the lock. `None` if this thread holds it already.
    pub fn lock(&self) -> Option<Guard<'_, T>> {
        let (me, backoff) = (this_thread(), Backoff::new());
        loop {
            match self.holder.compare_exchange(0, me, Acquire, Relaxed) {
                Ok(_) => return Some(Guard(self, PhantomData)),
                Err(holder) if holder == me => return None,
                // Yielding is not enough: a real-time waiter would keep the holder off its core.
                Err(_) if backoff.is_completed() => {
                    let _errno = ringtape_store::sys::KeepErrno::now();
                    std::thread::sleep(Duration::from_micros(100));
                }
                Err(_) => backoff.snooze(),
            }
        }
    }
}

impl Lock<()> {
    /// In a forked child: frees it of a holder that the child does not have.
    pub fn reset(&self) {
        self.holder.store(0, Release);
    }
}

/// A lock that `fork` holds, so that the child finds its value whole.
pub trait HeldAcrossFork: Sync {
    /// Takes it. `Some(false)` if this thread has it already, and `None` if another has.
    fn try_hold(&self) -> Option<bool>;

    /// Returns once it has been free.
    fn wait(&self);

    /// # Safety
    /// This thread's last call was a `try_hold` that took it.
    unsafe fn release(&self);
}

impl<T: Send> HeldAcrossFork for Lock<T> {
    fn try_hold(&self) -> Option<bool> {
        let is_new = self.try_lock().map(std::mem::forget).is_some();
        (is_new || self.is_held_here()).then_some(is_new)
    }

    fn wait(&self) {
        self.lock();
    }

    unsafe fn release(&self) {
        self.holder.store(0, Release);
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this is the only guard.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        self.0.holder.store(0, Release);
    }
}
