//! The address ranges in which a `SIGBUS` is ours to absorb. Nothing here uses the allocator.

use super::memory::replace_with_anonymous;
use std::{
    io, ptr,
    sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::*},
};

/// So many are made at a time.
const BATCH: usize = 64;

/// One guarded range. Entries are reused and never freed, so a handler may walk them.
pub(crate) struct Guard {
    is_taken: AtomicBool,
    start: AtomicUsize,
    /// Zero while the entry is free.
    len: AtomicUsize,
    /// The first range of the same mapping, which may be this one. They are lost together.
    first: AtomicPtr<Guard>,
    /// Only the first's counts.
    is_lost: AtomicBool,
    next: AtomicPtr<Guard>,
}

static GUARDS: AtomicPtr<Guard> = AtomicPtr::new(ptr::null_mut());

fn follow(link: &AtomicPtr<Guard>) -> Option<&'static Guard> {
    // SAFETY: links lead only to entries that are never freed, and are stored with release.
    unsafe { link.load(Acquire).as_ref() }
}

fn guards() -> impl Iterator<Item = &'static Guard> {
    std::iter::successors(follow(&GUARDS), |guard| follow(&guard.next))
}

fn add_free_guards() -> io::Result<()> {
    let memory = std::mem::ManuallyDrop::new(memmap2::MmapRaw::from(memmap2::MmapMut::map_anon(
        BATCH * size_of::<Guard>(),
    )?));
    // SAFETY: the memory is never freed, and zeros are valid for atomics.
    for guard in unsafe { &*memory.as_mut_ptr().cast::<[Guard; BATCH]>() } {
        let _ = GUARDS.fetch_update(AcqRel, Acquire, |head| {
            guard.next.store(head, Release);
            Some(ptr::from_ref(guard).cast_mut())
        });
    }
    Ok(())
}

impl Guard {
    /// Guards a range, as a further part of `first` if that is given.
    ///
    /// # Safety
    /// The range stays mapped until [`give_back`](Self::give_back), and all its users cope with
    /// its contents changing.
    pub unsafe fn take(
        (start, len): (*mut u8, usize),
        first: Option<&'static Self>,
    ) -> io::Result<&'static Self> {
        let is_won = |it: &&Self| !it.is_taken.load(Relaxed) && !it.is_taken.swap(true, Acquire);
        loop {
            if let Some(guard) = guards().find(is_won) {
                guard.is_lost.store(false, Relaxed);
                guard.first.store(ptr::from_ref(first.unwrap_or(guard)).cast_mut(), Release);
                guard.start.store(start.expose_provenance(), Relaxed);
                guard.len.store(len, Release);
                return Ok(guard);
            }
            add_free_guards()?;
        }
    }

    /// Stops guarding the range.
    pub fn give_back(&self) {
        self.len.store(0, SeqCst);
        self.is_taken.store(false, Release);
    }

    /// The start and length of this first range, and of each further part.
    pub fn parts(&self) -> impl Iterator<Item = (*mut u8, usize)> {
        guards().filter_map(move |guard| {
            let len = guard.len.load(Acquire);
            (len > 0 && ptr::eq(guard.first.load(Relaxed), self))
                .then(|| (ptr::with_exposed_provenance_mut(guard.start.load(Relaxed)), len))
        })
    }

    /// Swaps in zeroed private memory for all its parts.
    pub fn replace(&self) -> bool {
        // SAFETY: whoever took the guards has promised that this is harmless.
        let fails = |&(start, len): &_| unsafe { replace_with_anonymous(start, len).is_err() };
        self.parts().filter(fails).count() == 0
    }

    /// Marks it lost. Returns whether that is news.
    pub fn lose(&self) -> bool {
        !self.is_lost.swap(true, SeqCst)
    }

    #[inline]
    pub fn is_lost(&self) -> bool {
        self.is_lost.load(Relaxed)
    }
}

/// Makes a fault at `address` harmless, if it is in a guarded range. Safe in a signal handler.
pub(super) fn absorb_fault(address: usize) -> bool {
    let holds = |guard: &&Guard| {
        let len = guard.len.load(Acquire);
        address.wrapping_sub(guard.start.load(Relaxed)) < len
    };
    guards().find(holds).and_then(|guard| follow(&guard.first)).is_some_and(|first| {
        first.lose();
        first.replace()
    })
}
