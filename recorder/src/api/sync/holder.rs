//! Who holds a lock. Taking a free one costs two stores, which only a waiter reads.
//!
//! The records must show a deadlock, though no waiter wakes to update its own. So a thread that takes
//! a lock while others wait records that, and one that starts to wait records its read locks.

use super::{
    LockResult, taken,
    waits::{self, Name, Seen},
};
use crate::{
    api::nested::Nested,
    base::{clock, gate::rarely, hot::HOT, levels::ENABLED, roster},
    control,
};
use ringtape_format::link::Outcome;
use std::{
    cell::Cell,
    panic::Location,
    ptr,
    sync::{
        TryLockResult,
        atomic::{AtomicPtr, AtomicU32, Ordering::*},
    },
};

pub type Place = &'static Location<'static>;

/// Added to the id of a thread that holds it for reading.
const SHARED: u32 = 1 << 31;
/// How often a waiter looks for a holder that has taken the lock and is about to say so.
const LOOKS: usize = 50;
/// A thread's further read locks are not known.
const MAX_READS: usize = 8;

pub struct Holder {
    pub name: Name,
    place: AtomicPtr<Location<'static>>,
    /// Zero while none is known. Of several readers it is the first.
    thread: AtomicU32,
    waiters: AtomicU32,
}

/// A thread's read locks.
struct Reads {
    /// A bit for each slot.
    in_use: Cell<u32>,
    /// A lock's id, and where it was taken. The last takes all that have no room.
    slots: [Cell<(usize, Option<Place>)>; MAX_READS + 1],
}

thread_local! {
    static READS: Reads = const { Reads { in_use: Cell::new(0), slots: [const { Cell::new((0, None)) }; _] } };
}

#[inline(always)]
fn this_thread() -> u32 {
    #[cold]
    #[inline(never)]
    fn enter() -> u32 {
        let _errno = ringtape_store::sys::KeepErrno::now();
        let id = roster::enter();
        control::watch_forks();
        id
    }
    match roster::own_id() {
        0 if ENABLED => enter(),
        id => id,
    }
}

/// A thread that is about to take a lock.
#[derive(Clone, Copy)]
pub struct Taker {
    thread: u32,
    place: Place,
}

impl Taker {
    #[track_caller]
    #[inline(always)]
    pub fn here() -> Self {
        Self { thread: this_thread(), place: Location::caller() }
    }
}

impl Holder {
    pub const fn new(made_at: Place) -> Self {
        let (thread, waiters) = (AtomicU32::new(0), AtomicU32::new(0));
        Self {
            name: Name { given: "", made_at },
            place: AtomicPtr::new(ptr::null_mut()),
            thread,
            waiters,
        }
    }

    fn id(&self) -> usize {
        ptr::from_ref(self).addr()
    }

    /// The guard from an `attempt`, or else from `block`, whose time is then recorded.
    #[inline(always)]
    pub fn take<G>(
        &self,
        attempt: TryLockResult<G>,
        block: impl FnOnce() -> LockResult<G>,
    ) -> LockResult<G> {
        taken(attempt).unwrap_or_else(|| self.wait(block))
    }

    #[cold]
    #[inline(never)]
    fn wait<G>(&self, block: impl FnOnce() -> G) -> G {
        if !(ENABLED && HOT.is_wanted.load(Relaxed)) {
            return block();
        }
        self.waiters.fetch_add(1, SeqCst);
        let mut reads = [const { Scope::NONE }; MAX_READS];
        READS.with(|Reads { in_use, slots }| {
            for at in (0..MAX_READS).filter(|at| in_use.get() & 1 << at != 0) {
                let (lock, place) = slots[at].get();
                reads[MAX_READS - 1 - at] = Scope(waits::hold(lock, place));
            }
        });
        let span = waits::wait(&self.name, self.id(), self.look());
        let guard = block();
        self.waiters.fetch_sub(1, Relaxed);
        drop(span);
        guard
    }

    #[allow(unsafe_code)]
    fn look(&self) -> Seen {
        for _ in 0..LOOKS {
            let (thread, place) = (self.thread.load(Acquire), self.place.load(Acquire));
            if thread != 0 && thread == self.thread.load(Relaxed) {
                // SAFETY: it was made from a `Place` before `thread` was set.
                let place = unsafe { place.as_ref() };
                return Seen { thread: thread & !SHARED, place, is_shared: thread & SHARED != 0 };
            }
            std::hint::spin_loop();
        }
        Seen { thread: 0, place: None, is_shared: false }
    }

    #[inline(always)]
    fn note(&self, thread: u32, place: Place) {
        self.place.store(ptr::from_ref(place).cast_mut(), Relaxed);
        self.thread.store(thread, Release);
    }

    /// Says who has just taken it for itself alone.
    #[inline(always)]
    pub fn hold(&self, Taker { thread, place }: Taker) -> (Held<'_>, Scope) {
        if ENABLED {
            self.note(thread, place);
            if self.waiters.load(Relaxed) != 0 {
                rarely();
                return (Held(self), Scope(waits::hold(self.id(), Some(place))));
            }
        }
        (Held(self), Scope::NONE)
    }

    /// Says who has just taken it for reading.
    #[inline(always)]
    pub fn share(&self, Taker { thread, place }: Taker) -> Shared<'_> {
        if !ENABLED {
            return Shared { holder: self, thread: 0, bit: 0 };
        }
        let thread = thread | SHARED;
        if self.thread.load(Relaxed) == 0 {
            self.note(thread, place);
        }
        READS.with(|Reads { in_use, slots }| {
            let at = (!in_use.get() | 1 << MAX_READS).trailing_zeros() as usize;
            slots[at].set((self.id(), Some(place)));
            in_use.set(in_use.get() | 1 << at);
            Shared { holder: self, thread, bit: 1 << at }
        })
    }
}

/// Must be dropped before the lock is released.
pub struct Held<'a>(pub &'a Holder);

impl Drop for Held<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if ENABLED {
            self.0.thread.store(0, Relaxed);
        }
    }
}

/// The same for a reader.
pub struct Shared<'a> {
    holder: &'a Holder,
    thread: u32,
    bit: u32,
}

impl Drop for Shared<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if ENABLED {
            if self.holder.thread.load(Relaxed) == self.thread {
                self.holder.thread.store(0, Relaxed);
            }
            READS.with(|reads| reads.in_use.set(reads.in_use.get() & !self.bit));
        }
    }
}

/// The recorded context of a hold, if it has one.
pub struct Scope(Option<Nested>);

impl Scope {
    const NONE: Self = Self(None);
}

impl Drop for Scope {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn end(scope: Nested) {
            scope.end(clock::for_event(), 0, (Outcome::Ok, None));
        }
        if let Some(scope) = self.0.take() {
            end(scope);
        }
    }
}
