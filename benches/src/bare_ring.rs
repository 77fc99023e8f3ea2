//! The least that a recorder can do: a call that stores the counter, the values at fixed width and
//! a commit word into shared memory.

use crate::{
    counter,
    workload::{Scattered, Standard, Strings, Workload},
};
use memmap2::{Advice, MmapMut};
use std::{
    fs::File,
    os::fd::AsRawFd,
    sync::atomic::{AtomicU64, Ordering::Release},
};

/// The commit word has the first cache line.
const START: usize = 64;

pub struct BareRing {
    map: MmapMut,
    at: usize,
}

impl BareRing {
    /// One of 1 MiB, to record into.
    pub fn new() -> Self {
        Self::make(&Self::file(), 1 << 20)
    }

    pub fn file() -> File {
        tempfile::tempfile_in("/dev/shm").unwrap()
    }

    /// Allocates `len` bytes in an empty file, maps them and faults them in.
    pub fn make(file: &File, len: usize) -> Self {
        // SAFETY: nothing else has the file, and the first call takes no pointer.
        let map = unsafe {
            assert_eq!(libc::posix_fallocate(file.as_raw_fd(), 0, len as _), 0, "no shared memory");
            MmapMut::map_mut(file).unwrap()
        };
        map.advise(Advice::PopulateWrite).unwrap();
        Self { map, at: START }
    }

    #[inline(never)]
    fn three_words(&mut self, a: u64, b: u64, c: u64) {
        let record = self.take(32);
        // SAFETY: `take` gave 32 bytes.
        unsafe { record.cast::<[u64; 4]>().write_unaligned([counter::read(), a, b, c]) };
        self.commit();
    }

    #[inline(never)]
    fn word_and_strings(&mut self, word: u64, texts: [&str; 3]) {
        let record = self.take(16 + texts.iter().map(|text| 2 + text.len()).sum::<usize>());
        // SAFETY: `take` gave the bytes of the two words, and of each string with its length.
        unsafe {
            record.cast::<[u64; 2]>().write_unaligned([counter::read(), word]);
            let mut at = record.add(16);
            for text in texts {
                at.cast::<u16>().write_unaligned(text.len() as u16);
                at.add(2).copy_from_nonoverlapping(text.as_ptr(), text.len());
                at = at.add(2 + text.len());
            }
        }
        self.commit();
    }

    /// The next `len` bytes, from the start again if they do not fit.
    #[inline(always)]
    fn take(&mut self, len: usize) -> *mut u8 {
        if self.at + len > self.map.len() {
            assert!(START + len <= self.map.len());
            self.at = START;
        }
        let record = self.map.as_mut_ptr().wrapping_add(self.at);
        self.at += len;
        record
    }

    #[inline(always)]
    fn commit(&mut self) {
        // SAFETY: a mapping is aligned, and no record is stored in its first word.
        unsafe { AtomicU64::from_ptr(self.map.as_mut_ptr().cast()) }.store(self.at as u64, Release);
    }
}

/// A workload that a bare ring can take.
pub trait Bare: Workload {
    fn store(values: Self::Values, ring: &mut BareRing);
}

impl Bare for Standard {
    #[inline(always)]
    fn store((a, b, c): Self::Values, ring: &mut BareRing) {
        ring.three_words(a, b, c.to_bits());
    }
}

impl Bare for Scattered {
    #[inline(always)]
    fn store([a, b, c]: Self::Values, ring: &mut BareRing) {
        ring.three_words(a, b, c);
    }
}

impl Bare for Strings {
    #[inline(always)]
    fn store((word, texts): Self::Values, ring: &mut BareRing) {
        ring.word_and_strings(word, texts);
    }
}
