//! A lock for cold paths that may be re-entered by a signal handler or an allocator.

use crossbeam_utils::Backoff;
use std::{
    cell::{Cell, UnsafeCell},
    marker::PhantomData,
    ops::{Deref, DerefMut},
    sync::atomic::{AtomicUsize, Ordering::*, compiler_fence},
    time::Duration,
};

/// The order in which locks are taken.
#[derive(Clone, Copy)]
pub enum Rank {
    Lifecycle,
    DebugCounters,
    ChangeOfSettings,
    LastPanic,
    Switchboard,
    LiveSettings,
    RingPool,
    IdleLanes,
    SharedCells,
    Catalog,
    LostRun,
    ClockBaseline,
    Stderr,
}

thread_local! {
    /// A bit for the rank of each lock that this thread holds or waits for.
    static RANKS: Cell<u32> = const { Cell::new(0) };
}

/// Unlike a `Mutex` it knows its holder, is never poisoned, and can be held across `fork`.
pub struct Lock<T> {
    /// Zero, or an address that only the holder has.
    holder: AtomicUsize,
    rank: Rank,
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
    pub const fn new(rank: Rank, value: T) -> Self {
        Self { holder: AtomicUsize::new(0), rank, value: UnsafeCell::new(value) }
    }

    fn bit(&self) -> u32 {
        1 << self.rank as u8
    }

    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        self.take(false)
    }

    /// Waits for the lock, unless that could deadlock: a signal handler or an allocator may come
    /// here while its thread holds this lock, which gives `None`, or a later one, which only tries.
    pub fn lock(&self) -> Option<Guard<'_, T>> {
        self.take(RANKS.get() < self.bit())
    }

    fn is_held_here(&self) -> bool {
        RANKS.get() & self.bit() != 0
    }

    fn take(&self, may_wait: bool) -> Option<Guard<'_, T>> {
        if self.is_held_here() {
            return None;
        }
        RANKS.set(RANKS.get() | self.bit());
        compiler_fence(SeqCst);
        let backoff = Backoff::new();
        while self.holder.compare_exchange(0, this_thread(), Acquire, Relaxed).is_err() {
            if !may_wait {
                RANKS.set(RANKS.get() & !self.bit());
                return None;
            }
            // Yielding is not enough: a real-time waiter would keep the holder off its core.
            if backoff.is_completed() {
                let _errno = ringtape_store::sys::KeepErrno::now();
                std::thread::sleep(Duration::from_micros(100));
            }
            backoff.snooze();
        }
        Some(Guard(self, PhantomData))
    }

    fn unlock(&self) {
        self.holder.store(0, Release);
        compiler_fence(SeqCst);
        RANKS.set(RANKS.get() & !self.bit());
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
        self.unlock();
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
        self.0.unlock();
    }
}
