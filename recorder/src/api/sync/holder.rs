//! Who holds a lock. Taking a free one costs two stores, which only a waiter reads.
//!
//! The trace must show a deadlock, though no waiter wakes to update its own record. So a thread that
//! takes a lock while others wait notes that in the file, and one that starts to wait records its
//! read locks.

use super::{
    LockResult,
    name::{LockName, LockOrigin, SourcePlace, path_end},
    taken,
    waiters::Waiters,
    waits::{self, SeenHolder},
};
use crate::{
    api::span::thread_scope::ThreadScope,
    base::{clock, gate::rarely, hot::HOT, levels::ENABLED, roster, stack},
    causes, control,
    ring::with_writer,
};
use crossbeam_utils::Backoff;
use ringtape_format::hold::{self, Hold};
use std::{
    any::type_name,
    cell::Cell,
    panic::Location,
    ptr,
    sync::{
        TryLockResult,
        atomic::{AtomicPtr, AtomicU32, Ordering::*},
    },
};

/// How often a thread backs off and tries again before it records a wait, which costs more than most
/// holds take.
const SPINS: usize = 7;
/// Added to the id of a thread that holds the lock for reading.
const SHARED: u32 = 1 << 31;
/// How often a waiter looks for a holder that has taken the lock and is about to say so.
const LOOKS: usize = 50;
/// How many read locks of a thread are tracked. Further ones are not known.
const MAX_READS: usize = 8;

pub struct LockHolder {
    pub origin: LockOrigin,
    /// Where the lock was first taken, and where last. Null until then.
    first_place: AtomicPtr<Location<'static>>,
    place: AtomicPtr<Location<'static>>,
    /// The holder's thread id, or zero while none is known. Of several readers it names the first.
    thread: AtomicU32,
    waiters: Waiters,
}

/// A thread's read locks.
struct Reads {
    /// A bit for each slot.
    in_use: Cell<u32>,
    /// A lock's id, and where it was taken. The last slot takes all locks that have no room.
    slots: [Cell<(usize, Option<SourcePlace>)>; MAX_READS + 1],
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
    place: SourcePlace,
}

impl Taker {
    #[track_caller]
    #[inline(always)]
    pub fn here() -> Self {
        Self { thread: this_thread(), place: Location::caller() }
    }
}

impl LockHolder {
    pub const fn new(made_at: SourcePlace) -> Self {
        Self {
            origin: LockOrigin { given: "", made_at, is_default: false },
            first_place: AtomicPtr::new(ptr::null_mut()),
            place: AtomicPtr::new(ptr::null_mut()),
            thread: AtomicU32::new(0),
            waiters: Waiters::new(),
        }
    }

    fn id(&self) -> usize {
        ptr::from_ref(self).addr()
    }

    /// The guard from an `attempt`, or else from `block`, whose time is then recorded. The lock
    /// guards a `T`.
    #[inline(always)]
    pub fn take<T: ?Sized, G>(
        &self,
        taker: Taker,
        attempt: impl Fn() -> TryLockResult<G>,
        block: impl FnOnce() -> LockResult<G>,
    ) -> LockResult<G> {
        taken(attempt()).unwrap_or_else(|| self.wait(type_name::<T>(), taker.place, attempt, block))
    }

    #[cold]
    #[inline(never)]
    fn wait<G>(
        &self,
        guarded_type: &'static str,
        here: SourcePlace,
        attempt: impl Fn() -> TryLockResult<G>,
        block: impl FnOnce() -> LockResult<G>,
    ) -> LockResult<G> {
        if !(ENABLED && HOT.is_wanted.load(Relaxed)) {
            return block();
        }
        let backoff = Backoff::new();
        for _ in 0..SPINS {
            backoff.spin();
            // Only a load, until the lock looks free: an attempt takes the line from its holder.
            if self.thread.load(Relaxed) == 0
                && let Some(guard) = taken(attempt())
            {
                return guard;
            }
        }
        self.waiters.enter();
        let _reads = record_reads();
        let seen = self.look();
        let name = LockName::of(
            self.origin,
            guarded_type,
            load(&self.first_place).unwrap_or(here),
            self.id(),
        );
        let span = waits::wait(&name, self.id(), seen);
        let start = (HOT.slow_above.load(Relaxed) != u64::MAX).then(clock::precise);
        let guard = block();
        self.waiters.leave();
        if let Some(start) = start {
            with_writer(|it| causes::note_lock_wait(start, &|ticks| it.scopes.start_since(ticks)));
        }
        drop(span);
        guard
    }

    fn look(&self) -> SeenHolder {
        for _ in 0..LOOKS {
            let (thread, place) = (self.thread.load(Acquire), load(&self.place));
            if thread != 0 && thread == self.thread.load(Relaxed) {
                return SeenHolder {
                    thread: thread & !SHARED,
                    place,
                    is_shared: thread & SHARED != 0,
                };
            }
            std::hint::spin_loop();
        }
        SeenHolder { thread: 0, place: None, is_shared: false }
    }

    #[inline(always)]
    fn note(&self, thread: u32, place: SourcePlace) {
        let place = ptr::from_ref(place).cast_mut();
        if self.first_place.load(Relaxed).is_null() {
            rarely();
            self.first_place.store(place, Relaxed);
        }
        self.place.store(place, Relaxed);
        self.thread.store(thread, Release);
    }

    /// Says who has just taken the lock for itself alone.
    #[inline(always)]
    pub fn hold<const HAS_READERS: bool>(&self, taker: Taker) -> Held<'_, HAS_READERS> {
        if ENABLED {
            self.note(taker.thread, taker.place);
            if self.waiters.are_any() {
                rarely();
                self.note_in_file(taker);
            }
        }
        Held(self)
    }

    /// Under contention this runs at each acquisition, so it writes the place only if that is new.
    #[inline(never)]
    fn note_in_file(&self, Taker { thread: tid, place }: Taker) {
        let (Some(slot), key) = (self.waiters.slot(), ptr::from_ref(place).addr() as u64) else {
            return;
        };
        if hold::is_at(slot, key) {
            return hold::set_thread(slot, tid);
        }
        rarely();
        Hold { lock: self.id() as u64, tid, file: path_end(place), line: place.line() }
            .write(slot, key);
    }

    /// Says who has just taken the lock for reading.
    #[inline(always)]
    pub fn share(&self, Taker { thread, place }: Taker) -> HeldShared<'_> {
        if !ENABLED {
            return HeldShared { holder: self, thread: 0, bit: 0 };
        }
        let thread = thread | SHARED;
        if self.thread.load(Relaxed) == 0 {
            self.note(thread, place);
        }
        READS.with(|Reads { in_use, slots }| {
            let at = (!in_use.get() | 1 << MAX_READS).trailing_zeros() as usize;
            slots[at].set((self.id(), Some(place)));
            in_use.set(in_use.get() | 1 << at);
            HeldShared { holder: self, thread, bit: 1 << at }
        })
    }
}

#[allow(unsafe_code)]
fn load(place: &AtomicPtr<Location<'static>>) -> Option<SourcePlace> {
    // SAFETY: the pointer is null, or was made from a `SourcePlace`.
    unsafe { place.load(Acquire).as_ref() }
}

/// Begins a context for each of this thread's read locks. They end innermost first.
fn record_reads() -> [ReadContext; MAX_READS] {
    let mut reads = [const { ReadContext(None) }; MAX_READS];
    READS.with(|Reads { in_use, slots }| {
        for at in (0..MAX_READS).filter(|at| in_use.get() & 1 << at != 0) {
            let (lock, place) = slots[at].get();
            reads[MAX_READS - 1 - at] = ReadContext(waits::hold(lock, place));
        }
    });
    reads
}

/// The note of a lock's exclusive holder. It must be dropped before the lock is released.
pub struct Held<'a, const HAS_READERS: bool>(pub &'a LockHolder);

impl<const HAS_READERS: bool> Drop for Held<'_, HAS_READERS> {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn leave_to_readers(waiters: &Waiters) {
            if let Some(slot) = waiters.slot() {
                hold::set_thread(slot, 0);
            }
        }
        if ENABLED {
            self.0.thread.store(0, Relaxed);
            // Readers do not write to the slot, so the writer must not stay in it.
            if HAS_READERS && self.0.waiters.are_any() {
                leave_to_readers(&self.0.waiters);
            }
        }
    }
}

/// As [`Held`], for a reader.
pub struct HeldShared<'a> {
    holder: &'a LockHolder,
    thread: u32,
    bit: u32,
}

impl Drop for HeldShared<'_> {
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

/// The recorded context of a read lock, if it has one.
struct ReadContext(Option<ThreadScope>);

impl Drop for ReadContext {
    fn drop(&mut self) {
        if let Some(scope) = self.0.take() {
            stack::with_room_in_debug(|| scope.end(clock::for_event(), 0, &[]));
        }
    }
}
