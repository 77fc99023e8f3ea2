//! Small boxes without the allocator, for what a span keeps while it is open.
//!
//! A thread takes and frees places in lists of its own. A span may end on another thread than it
//! began on, so surplus places go to a shared stack in batches. Memory is never given back.

use crate::{
    base::{gate::Gate, stack, thread::AtExit},
    run::catalog::CATALOG,
};
use std::{
    cell::Cell,
    marker::PhantomData,
    mem::MaybeUninit,
    ops::{Deref, DerefMut},
    ptr::{self, NonNull},
    sync::atomic::{AtomicPtr, Ordering::*},
};

/// The bytes of a place in each class.
const SIZES: [usize; 2] = [128, 448];
/// How many places go to or come from the other threads at once.
const BATCH: usize = 32;

/// Owns a `T`, as a `Box` does.
pub struct Pooled<T>(NonNull<T>, PhantomData<T>);

// SAFETY: a `Pooled` is the only owner of its value.
unsafe impl<T: Send> Send for Pooled<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Sync> Sync for Pooled<T> {}

/// What a place holds while it is free.
struct Free {
    next: *mut Free,
    /// In the first of a batch on the shared stack: the batch below it.
    below: *mut Free,
}

/// A thread's free places of one class.
struct Cache {
    first: Cell<*mut Free>,
    /// How many more places were freed than taken, since the list was last given away.
    count: Cell<usize>,
}

struct Local {
    gate: Gate,
    caches: [Cache; SIZES.len()],
    is_armed: Cell<bool>,
}

thread_local! {
    static LOCAL: Local = const {
        let caches = [const { Cache::empty() }; _];
        Local { gate: Gate::new(), caches, is_armed: Cell::new(false) }
    };
}

static SHARED: [AtomicPtr<Free>; SIZES.len()] = [const { AtomicPtr::new(ptr::null_mut()) }; _];
static AT_EXIT: AtExit = AtExit::new(give_all_back);

impl<T> Pooled<T> {
    const CLASS: usize = {
        assert!(size_of::<T>() <= SIZES[1] && align_of::<T>() <= 64);
        (size_of::<T>() > SIZES[0]) as usize
    };

    /// Takes a place, and then has `make` fill it. `None` if the system has no memory.
    #[inline(always)]
    pub fn new(make: impl FnOnce() -> T) -> Option<Self> {
        let quickly = LOCAL.with(|local| {
            let _inside = local.gate.enter()?;
            local.caches[Self::CLASS].pop()
        });
        let place = quickly.or_else(|| take_slowly(Self::CLASS))?.cast::<T>();
        // SAFETY: the place is free, and its class is large and aligned enough.
        unsafe { place.write(make()) };
        Some(Self(place, PhantomData))
    }
}

impl<T> Drop for Pooled<T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: `self` owns the value, which nothing uses after this.
        unsafe { self.0.drop_in_place() };
        let place = self.0.cast::<Free>();
        let quickly = LOCAL.with(|local| {
            let (_inside, cache) = (local.gate.enter()?, &local.caches[Self::CLASS]);
            (cache.count.get() < BATCH && local.is_armed.get()).then(|| cache.push(place))
        });
        if quickly.is_none() {
            free_slowly(Self::CLASS, place);
        }
    }
}

impl<T> Deref for Pooled<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: `self` owns the value.
        unsafe { self.0.as_ref() }
    }
}

impl<T> DerefMut for Pooled<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: `self` owns the value.
        unsafe { self.0.as_mut() }
    }
}

impl Cache {
    const fn empty() -> Self {
        Self { first: Cell::new(ptr::null_mut()), count: Cell::new(0) }
    }

    #[inline(always)]
    fn pop(&self) -> Option<NonNull<Free>> {
        let first = NonNull::new(self.first.get())?;
        // SAFETY: a place in a list is free, and belongs to that list alone.
        self.first.set(unsafe { first.as_ref() }.next);
        self.count.set(self.count.get().saturating_sub(1));
        Some(first)
    }

    #[inline(always)]
    fn push(&self, place: NonNull<Free>) {
        // SAFETY: the caller gives up the place, which is large and aligned enough.
        unsafe { (&raw mut (*place.as_ptr()).next).write(self.first.replace(place.as_ptr())) };
        self.count.set(self.count.get() + 1);
    }

    /// Moves all the cache's places to the shared stack, as one batch.
    fn give_away(&self, class: usize) {
        self.count.set(0);
        let Some(batch) = NonNull::new(self.first.replace(ptr::null_mut())) else { return };
        let _ = SHARED[class].fetch_update(Release, Relaxed, |top| {
            // SAFETY: no other thread has the batch until this succeeds.
            unsafe { (&raw mut (*batch.as_ptr()).below).write(top) };
            Some(batch.as_ptr())
        });
    }

    /// Fills an empty cache from the shared stack, or else with `count` new places.
    fn refill(&self, class: usize, count: usize) -> Option<()> {
        // Taking only the top would have to read a place that another thread may have taken since.
        let Some(top) = NonNull::new(SHARED[class].swap(ptr::null_mut(), Acquire)) else {
            let len = count * SIZES[class];
            let bytes = CATALOG.lock()?.arena.leak_slice(len, |_| MaybeUninit::<u8>::zeroed())?;
            bytes.chunks_mut(SIZES[class]).for_each(|place| self.push(NonNull::from(place).cast()));
            return Some(());
        };
        self.first.set(top.as_ptr());
        // SAFETY: the whole stack is this thread's now.
        let mut rest = unsafe { top.as_ref() }.below;
        // Whatever other threads have put on the stack meanwhile goes on top of the rest.
        while !rest.is_null()
            && SHARED[class].compare_exchange(ptr::null_mut(), rest, Release, Relaxed).is_err()
        {
            let mut newer = SHARED[class].swap(ptr::null_mut(), Acquire);
            // SAFETY: those batches are this thread's too.
            while let Some(batch) = unsafe { newer.as_mut() } {
                (newer, rest) = (std::mem::replace(&mut batch.below, rest), batch);
            }
        }
        Some(())
    }
}

/// Runs `body` with this thread's cache and the size of a batch. A thread that has interrupted
/// itself gets a cache for the one call.
fn with_cache<T>(class: usize, body: impl FnOnce(&Cache, usize) -> T) -> T {
    let _errno = ringtape_store::sys::KeepErrno::now();
    stack::with_room(|| {
        LOCAL.with(|local| {
            let Some(_inside) = local.gate.enter() else {
                let cache = Cache::empty();
                let result = body(&cache, 1);
                cache.give_away(class);
                return result;
            };
            if !local.is_armed.replace(true) && AT_EXIT.install().is_ok() {
                AT_EXIT.arm();
            }
            body(&local.caches[class], BATCH)
        })
    })
}

#[cold]
#[inline(never)]
fn take_slowly(class: usize) -> Option<NonNull<Free>> {
    with_cache(class, |cache, count| {
        cache.pop().or_else(|| cache.refill(class, count).and(cache.pop()))
    })
}

#[cold]
#[inline(never)]
fn free_slowly(class: usize, place: NonNull<Free>) {
    with_cache(class, |cache, _| {
        if cache.count.get() >= BATCH {
            cache.give_away(class);
        }
        cache.push(place);
    });
}

fn give_all_back() {
    LOCAL.with(|local| {
        let _inside = local.gate.enter();
        local.is_armed.set(false);
        (0..).zip(&local.caches).for_each(|(class, cache)| cache.give_away(class));
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{collections::HashSet, sync::mpsc, thread};

    #[test]
    fn places_that_other_threads_free_are_used_again() {
        let (sender, receiver) = mpsc::sync_channel::<Pooled<[u64; 10]>>(100);
        let places = thread::scope(|scope| {
            for thread in 0..4 {
                let sender = sender.clone();
                let make = move |step: u64| Pooled::new(|| [step * 4 + thread; 10]).unwrap();
                scope.spawn(move || (0..20_000).for_each(|step| sender.send(make(step)).unwrap()));
            }
            drop(sender);
            let (mut places, mut values) = (HashSet::new(), HashSet::new());
            for value in receiver {
                assert!(*value == [value[0]; 10] && values.insert(value[0]));
                places.insert(value.0.addr());
            }
            places.len()
        });
        assert!(places < 20_000, "{places}");
    }
}
