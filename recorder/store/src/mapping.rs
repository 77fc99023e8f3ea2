//! Shared mappings that survive their file being cut short.
//!
//! Every mapping is listed where the `SIGBUS` handler finds it. A fault inside one swaps in
//! anonymous memory and marks it lost: the access then succeeds, and reads zeros.

use crate::sys::{self, Guard};
use memmap2::{MmapOptions, MmapRaw};
use std::{
    fs::File,
    io,
    ops::Range,
    ptr, slice,
    sync::atomic::{AtomicU8, AtomicU64},
};

/// Whether a mapping may be stored to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Relaxed loads only: see [`Word::acquire`](ringtape_format::word::Word::acquire).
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
    /// Maps the first `len` bytes of `file`.
    pub fn new(file: &File, len: usize, access: Access) -> io::Result<Self> {
        let map = match access {
            // There, not even a relaxed load of a word is defined on read-only memory. Until a page
            // is stored to, Linux keeps a private mapping of it current.
            Access::Read if cfg!(target_pointer_width = "32") => {
                // SAFETY: no reference to the bytes is made.
                unsafe { MmapOptions::new().len(len).no_reserve_swap().map_copy(file)? }.into()
            }
            Access::Read => MmapOptions::new().len(len).map_raw_read_only(file)?,
            Access::Write => MmapOptions::new().len(len).map_raw(file)?,
        };
        // SAFETY: `drop` gives the guard back first, and the words are only used as atomics.
        Ok(Self { guard: unsafe { Guard::take((map.as_mut_ptr(), len), None)? }, map })
    }

    /// Maps further `bytes` of the same file for ever, at other addresses, without the allocator.
    /// They start at a page. If `confirm` then fails, they are unmapped again.
    pub(crate) fn add_part<E>(
        &'static self,
        (file, bytes): (&File, Range<usize>),
        unmappable: E,
        confirm: impl FnOnce() -> Result<(), E>,
    ) -> Result<&'static [AtomicU64], E> {
        let mut options = MmapOptions::new();
        let Ok(map) = options.offset(bytes.start as u64).len(bytes.len()).map_raw(file) else {
            return Err(unmappable);
        };
        confirm()?;
        let range = (map.as_mut_ptr(), map.len());
        // SAFETY: from here on it is never unmapped, and is only used as atomics.
        unsafe {
            Guard::take(range, Some(self.guard)).or(Err(unmappable))?;
            std::mem::forget(map);
            Ok(slice::from_raw_parts(range.0.cast(), range.1 / 8))
        }
    }

    /// The words of its first part and of each further one. They may overlap in the file.
    pub(crate) fn parts(&'static self) -> impl Iterator<Item = &'static [AtomicU64]> {
        // SAFETY: none of them is ever unmapped.
        self.guard
            .parts()
            .map(|(start, len)| unsafe { slice::from_raw_parts(start.cast(), len / 8) })
    }

    /// How many bytes it has, without further parts.
    #[inline]
    pub fn usable(&self) -> usize {
        self.map.len()
    }

    /// The words in a range of bytes, if it is aligned and usable.
    #[inline]
    pub fn words(&self, bytes: Range<usize>) -> Option<&[AtomicU64]> {
        let len = bytes.end.checked_sub(bytes.start)?;
        (bytes.start.is_multiple_of(8) && bytes.end <= self.usable()).then(|| {
            // SAFETY: the range is mapped while `self` lives and is aligned, and atomics allow
            // any bytes and any outside change.
            unsafe { slice::from_raw_parts(self.map.as_ptr().add(bytes.start).cast(), len / 8) }
        })
    }

    /// Whether an access has faulted, as after the file was cut short, so that it now holds zeros.
    #[inline]
    pub fn is_lost(&self) -> bool {
        self.guard.is_lost()
    }

    /// Parts from a file that someone else has taken over.
    pub(crate) fn lose(&self) {
        if self.guard.lose() {
            self.detach();
        }
    }

    /// Lets go of the file but keeps the addresses, which other threads may be storing to.
    pub(crate) fn detach(&self) {
        self.guard.replace();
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
        self.guard.give_back();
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
        // SAFETY: the range is ours for ever, and is only used through atomics.
        unsafe {
            if self.guard.is_none() {
                self.guard = Some(Guard::take((start, len), None)?);
            }
            sys::replace_with_file(start, len, file, offset)
        }
    }

    /// Backs the bytes with zeroed private memory again.
    pub fn detach(&self) {
        if let Some(guard) = self.guard {
            guard.replace();
        }
    }
}

/// Zeroed private memory that is never freed and costs nothing until touched. It does not use the
/// allocator, so it is safe in one, and in a signal handler.
pub fn reserve_private(len: usize) -> io::Result<&'static mut [u8]> {
    let mut map =
        std::mem::ManuallyDrop::new(MmapOptions::new().len(len).no_reserve_swap().map_anon()?);
    // SAFETY: the mapping is never dropped, and this is the only reference to it.
    Ok(unsafe { slice::from_raw_parts_mut(map.as_mut_ptr(), len) })
}
