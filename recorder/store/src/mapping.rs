//! Shared mappings that survive their file being cut short.
//!
//! Every mapping is listed where the `SIGBUS` handler finds it. A fault inside one swaps in
//! anonymous memory and marks it lost: the access then succeeds, and reads zeros.

use crate::sys;
use memmap2::{MmapOptions, MmapRaw};
use std::{
    fs::File,
    io,
    ops::Range,
    ptr,
    sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU64, AtomicUsize, Ordering::*},
};

/// One guarded address range. Entries are reused and never freed, so a handler may walk them.
struct Guard {
    taken: AtomicBool,
    start: AtomicUsize,
    /// How much may be touched. Zero while the entry is free.
    len: AtomicUsize,
    lost: AtomicBool,
    next: AtomicPtr<Guard>,
}

static GUARDS: AtomicPtr<Guard> = AtomicPtr::new(ptr::null_mut());

fn guards() -> impl Iterator<Item = &'static Guard> {
    // SAFETY: the list holds only leaked boxes, published with a release store.
    let follow = |link: &AtomicPtr<Guard>| unsafe { link.load(Acquire).as_ref() };
    std::iter::successors(follow(&GUARDS), move |guard| follow(&guard.next))
}

impl Guard {
    fn take(start: *mut u8, len: usize) -> &'static Guard {
        let guard =
            guards().find(|guard| !guard.taken.swap(true, Acquire)).unwrap_or_else(Self::add);
        guard.lost.store(false, Relaxed);
        guard.start.store(start.expose_provenance(), Relaxed);
        guard.len.store(len, Release);
        guard
    }

    fn add() -> &'static Guard {
        let (start, len, lost, next) = Default::default();
        let guard =
            Box::leak(Box::new(Guard { taken: AtomicBool::new(true), start, len, lost, next }));
        let link = ptr::from_ref::<Guard>(guard).cast_mut();
        let _ = GUARDS.fetch_update(Release, Relaxed, |first| {
            guard.next.store(first, Relaxed);
            Some(link)
        });
        guard
    }

    /// Swaps in zeroed private memory.
    fn replace(&self) -> bool {
        let start = ptr::with_exposed_provenance_mut(self.start.load(Relaxed));
        // SAFETY: the range is a live mapping of ours, and all its users cope with any contents.
        unsafe { sys::replace_with_anonymous(start, self.len.load(Acquire)).is_ok() }
    }
}

/// Makes a fault at `address` harmless, if it is in one of our mappings. Safe in a signal handler.
#[cfg(unix)]
pub(crate) fn absorb_fault(address: usize) -> bool {
    let holds = |guard: &&Guard| {
        let len = guard.len.load(Acquire);
        address.wrapping_sub(guard.start.load(Relaxed)) < len
    };
    guards().find(holds).is_some_and(|guard| {
        guard.lost.store(true, SeqCst);
        guard.replace()
    })
}

/// Whether a mapping may be stored to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Loads only: a store is a fault.
    Read,
    /// Loads and stores.
    Write,
}

/// A file in memory, shared with other processes.
pub struct Mapping {
    map: MmapRaw,
    guard: &'static Guard,
}

impl Mapping {
    /// Maps the first `len` bytes of `file`, with addresses to grow to `capacity`.
    pub fn new(file: &File, len: usize, capacity: usize, access: Access) -> io::Result<Self> {
        let mut options = MmapOptions::new();
        options.len(capacity.max(len));
        let map = match access {
            Access::Read => options.map_raw_read_only(file)?,
            Access::Write => options.map_raw(file)?,
        };
        Ok(Self { guard: Guard::take(map.as_mut_ptr(), len), map })
    }

    /// How many bytes may be touched.
    pub fn usable(&self) -> usize {
        self.guard.len.load(Acquire)
    }

    /// How far it can grow.
    pub fn capacity(&self) -> usize {
        self.map.len()
    }

    /// Lets the first `len` bytes be touched, now that the file has them.
    pub(crate) fn grow(&self, len: usize) {
        self.guard.len.fetch_max(len.min(self.capacity()), SeqCst);
    }

    /// The words in a range of bytes, if it is aligned and usable.
    #[inline]
    pub fn words(&self, bytes: Range<usize>) -> Option<&[AtomicU64]> {
        let len = bytes.end.checked_sub(bytes.start)?;
        (bytes.start.is_multiple_of(8) && bytes.end <= self.usable()).then(|| {
            // SAFETY: the range is mapped while `self` lives and is aligned, and atomics allow
            // any bytes and any outside change.
            unsafe {
                std::slice::from_raw_parts(self.map.as_ptr().add(bytes.start).cast(), len / 8)
            }
        })
    }

    /// Whether the file was cut short under it, so that it now holds zeros.
    #[inline]
    pub fn is_lost(&self) -> bool {
        self.guard.lost.load(Relaxed)
    }

    /// Parts from a file that someone else has taken over.
    pub(crate) fn lose(&self) {
        if !self.guard.lost.swap(true, SeqCst) {
            self.guard.replace();
        }
    }

    /// Lets go of the file but keeps the usable addresses, which other threads may be storing to.
    /// The mapping must not grow afterwards.
    pub(crate) fn detach(&'static self) {
        self.guard.replace();
        let kept = self.usable().next_multiple_of(sys::page_size());
        if kept < self.capacity() {
            // SAFETY: nothing beyond `usable` was handed out, and a `'static` mapping is never
            // dropped, so this part is not unmapped twice.
            unsafe { sys::unmap(self.map.as_mut_ptr().add(kept), self.capacity() - kept) };
        }
    }

    /// Takes a range out of this process's resident set. Its contents stay in the file.
    pub fn release(&self, bytes: Range<usize>) {
        #[cfg(unix)]
        if bytes.start < bytes.end && bytes.end <= self.usable() {
            let advice = memmap2::UncheckedAdvice::DontNeed;
            // SAFETY: a shared mapping reads the same afterwards, and a lost one is zeros anyway.
            let _ = unsafe { self.map.unchecked_advise_range(advice, bytes.start, bytes.len()) };
        }
        let _ = bytes;
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        self.guard.len.store(0, SeqCst);
        self.guard.taken.store(false, Release);
    }
}

/// Bytes at addresses that never change, backed by whichever file is being recorded to.
pub struct Window {
    bytes: &'static [AtomicU8],
    guard: Option<&'static Guard>,
}

impl Window {
    /// `len` zeroed private bytes. It does not use the allocator.
    pub fn new(len: usize) -> io::Result<Self> {
        let memory = reserve_private(len)?;
        // SAFETY: the memory is ours alone for ever, and `AtomicU8` has the layout of `u8`.
        Ok(Self { bytes: unsafe { &*(ptr::from_mut(memory) as *const [AtomicU8]) }, guard: None })
    }

    /// The bytes.
    pub fn bytes(&self) -> &'static [AtomicU8] {
        self.bytes
    }

    /// Backs the bytes with `file` from `offset` on.
    pub(crate) fn attach(&mut self, file: &File, offset: usize) -> io::Result<()> {
        let (start, len) = (self.bytes.as_ptr().cast_mut().cast(), self.bytes.len());
        self.guard.get_or_insert_with(|| Guard::take(start, len));
        // SAFETY: the range is ours, and is only used through atomics that allow any contents.
        unsafe { sys::replace_with_file(start, len, file, offset) }
    }

    /// Backs the bytes with zeroed private memory again.
    pub fn detach(&self) {
        self.guard.map(Guard::replace);
    }
}

/// Zeroed private memory that is never freed and costs nothing until touched. It does not use the
/// allocator, so it is safe in one, and in a signal handler.
pub fn reserve_private(len: usize) -> io::Result<&'static mut [u8]> {
    let mut map =
        std::mem::ManuallyDrop::new(MmapOptions::new().len(len).no_reserve_swap().map_anon()?);
    // SAFETY: the mapping is never dropped, and this is the only reference to it.
    Ok(unsafe { std::slice::from_raw_parts_mut(map.as_mut_ptr(), len) })
}
