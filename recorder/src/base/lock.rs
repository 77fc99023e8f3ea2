//! A lock for cold paths that may be re-entered by a signal handler or an allocator. Waiters sleep in
//! the kernel, and lend the holder their priority.

use ringtape_store::sys;
use std::{
    cell::{Cell, UnsafeCell},
    marker::PhantomData,
    ops::{Deref, DerefMut},
    sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::*, compiler_fence},
    time::Duration,
};

/// How often a waiter looks before it sleeps: most holders are done by then.
const SPINS: usize = 200;
/// A `fork` that has held the locks for so long may be waiting for the waiter: a signal handler has
/// interrupted `malloc`, whose lock `fork` takes after ours.
const STUCK_FORK: Duration = Duration::from_millis(200);

/// The monotonic time since which a `fork` has held all locks, or zero.
static FORKING_SINCE: AtomicU64 = AtomicU64::new(0);
static ARE_FORKS_WATCHED: AtomicBool = AtomicBool::new(false);

/// The order in which locks are taken. An event may need any from the switchboard on.
#[derive(Clone, Copy)]
pub enum Rank {
    /// Each run has its own lock of this rank, so a forked child never needs it.
    CellIndex,
    Lifecycle,
    DebugCounters,
    ChangeOfSettings,
    LastPanic,
    Watcher,
    Switchboard,
    LiveSettings,
    RingPool,
    IdleLanes,
    SharedCells,
    Catalog,
    WatchedThreads,
    LostRun,
    ClockBaseline,
    Stderr,
}

thread_local! {
    /// A bit for the rank of each lock that this thread holds or waits for.
    static RANKS: Cell<u32> = const { Cell::new(0) };
    /// The system's id for this thread, or zero.
    static THREAD_ID: Cell<u32> = const { Cell::new(0) };
}

/// Unlike a `Mutex` it knows its holder, is never poisoned, and can be held across `fork`.
pub struct Lock<T> {
    state: LockState,
    value: UnsafeCell<T>,
}

// SAFETY: only the holder reaches the value.
unsafe impl<T: Send> Sync for Lock<T> {}

pub struct Guard<'a, T>(&'a Lock<T>, PhantomData<*mut T>);

/// What all locks have, whatever their value.
struct LockState {
    /// Zero, or the holder's thread id. The kernel adds a bit while anyone waits.
    holder: AtomicU32,
    rank: Rank,
}

/// How long to wait for a lock.
#[derive(Clone, Copy, PartialEq)]
enum Wait {
    Never,
    UnlessForkIsStuck,
    Always,
}

fn this_thread() -> u32 {
    if THREAD_ID.get() != 0 {
        return THREAD_ID.get();
    }
    // Only a fork handler can correct the kept id in a child.
    let (may_keep, id) = (ARE_FORKS_WATCHED.load(Acquire), sys::thread_id().max(1));
    THREAD_ID.set(if may_keep { id } else { 0 });
    id
}

/// Promises that every forked child calls [`forget_parent`].
pub fn note_forks_are_watched() {
    ARE_FORKS_WATCHED.store(true, Release);
}

/// Says whether this thread holds all locks, for a `fork`.
pub fn set_forking(is_forking: bool) {
    FORKING_SINCE.store(if is_forking { sys::now(sys::Clock::Monotonic) } else { 0 }, Relaxed);
}

/// Forgets the thread's id in a forked child, whose thread has a new id.
pub fn forget_parent() {
    THREAD_ID.set(0);
}

fn is_fork_stuck() -> bool {
    let since = FORKING_SINCE.load(Relaxed);
    since != 0
        && Duration::from_nanos(sys::now(sys::Clock::Monotonic).saturating_sub(since)) >= STUCK_FORK
}

impl LockState {
    fn bit(&self) -> u32 {
        1 << self.rank as u8
    }

    fn is_held_here(&self) -> bool {
        RANKS.get() & self.bit() != 0
    }

    fn take(&self, wait: Wait) -> bool {
        if self.is_held_here() {
            return false;
        }
        let may_wait = wait != Wait::Never && RANKS.get() < self.bit();
        RANKS.set(RANKS.get() | self.bit());
        compiler_fence(SeqCst);
        let is_taken = self.try_take() || may_wait && self.wait(wait);
        if !is_taken {
            RANKS.set(RANKS.get() & !self.bit());
        }
        is_taken
    }

    fn try_take(&self) -> bool {
        self.holder.compare_exchange(0, this_thread(), Acquire, Relaxed).is_ok()
    }

    #[cold]
    fn wait(&self, wait: Wait) -> bool {
        let _errno = sys::KeepErrno::now();
        for _ in 0..SPINS {
            if self.holder.load(Relaxed) == 0 && self.try_take() {
                return true;
            }
            std::hint::spin_loop();
        }
        while wait == Wait::Always || !is_fork_stuck() {
            match sys::wait_for_lock(&self.holder, STUCK_FORK) {
                // The load pairs with the last holder's release.
                Some(true) => return self.holder.load(Acquire) != 0,
                Some(false) => {}
                // Yielding is not enough: a real-time waiter would keep the holder off its core.
                None => std::thread::sleep(Duration::from_micros(100)),
            }
            if self.try_take() {
                return true;
            }
        }
        false
    }

    fn unlock(&self) {
        if self.holder.compare_exchange(this_thread(), 0, Release, Relaxed).is_err() {
            self.holder.fetch_or(0, Release);
            sys::hand_lock_on(&self.holder);
        }
        compiler_fence(SeqCst);
        RANKS.set(RANKS.get() & !self.bit());
    }
}

impl<T> Lock<T> {
    pub const fn new(rank: Rank, value: T) -> Self {
        Self { state: LockState { holder: AtomicU32::new(0), rank }, value: UnsafeCell::new(value) }
    }

    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        self.take(Wait::Never)
    }

    /// Waits for the lock, unless that could deadlock: a signal handler or an allocator may come
    /// here while its thread holds this lock, which gives `None`, or a later one, which only tries.
    /// An event does not wait for a [stuck](STUCK_FORK) `fork` either.
    pub fn lock(&self) -> Option<Guard<'_, T>> {
        let serves_events = self.state.rank as u8 >= Rank::Switchboard as u8;
        self.take(if serves_events { Wait::UnlessForkIsStuck } else { Wait::Always })
    }

    /// As [`lock`](Self::lock), for work that no signal handler does: it waits for any `fork`.
    pub fn lock_patiently(&self) -> Option<Guard<'_, T>> {
        self.take(Wait::Always)
    }

    fn take(&self, wait: Wait) -> Option<Guard<'_, T>> {
        if self.state.take(wait) { Some(Guard(self, PhantomData)) } else { None }
    }
}

/// A lock that `fork` holds, so that the child finds its value whole.
pub trait HeldAcrossFork: Sync {
    /// Takes the lock. `Some(false)` if this thread has it already, and `None` if another has.
    fn try_hold(&self) -> Option<bool>;

    /// Returns once the lock has been free.
    fn wait(&self);

    /// # Safety
    /// This thread's last call was a `try_hold` that took the lock.
    unsafe fn release(&self);

    /// In a forked child: gives the lock to this thread if the parent's had it, and else frees it.
    fn inherit(&self);
}

impl<T: Send> HeldAcrossFork for Lock<T> {
    fn try_hold(&self) -> Option<bool> {
        let is_new = self.state.take(Wait::Never);
        (is_new || self.state.is_held_here()).then_some(is_new)
    }

    fn wait(&self) {
        self.lock_patiently();
    }

    unsafe fn release(&self) {
        self.state.unlock();
    }

    fn inherit(&self) {
        self.state.holder.store(if self.state.is_held_here() { this_thread() } else { 0 }, Release);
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
        self.0.state.unlock();
    }
}
