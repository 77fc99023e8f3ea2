//! Descriptors inside someone else's program, which may fork, or close them and reuse the numbers.

use crate::sys;
use std::{
    fs::File,
    io,
    ops::Deref,
    sync::atomic::{AtomicU64, Ordering::*},
};

/// Each holds a descriptor in its low half and a trace of its file's identity above, or zero.
/// A drain needs one for its ring file, and two for its archive while that rotates.
static SLOTS: [AtomicU64; 8] = [const { AtomicU64::new(0) }; 8];

/// Lists a descriptor for [`close_inherited`] while it lives.
pub(crate) struct CloseOnFork(Option<&'static AtomicU64>);

impl CloseOnFork {
    pub fn new(file: &File) -> Self {
        let is_free = |entry| {
            move |slot: &&AtomicU64| slot.compare_exchange(0, entry, Release, Relaxed).is_ok()
        };
        Self(entry(file).and_then(|entry| SLOTS.iter().find(is_free(entry))))
    }
}

impl Drop for CloseOnFork {
    fn drop(&mut self) {
        self.0.inspect(|slot| slot.store(0, Release));
    }
}

#[cfg(unix)]
fn entry(file: &File) -> Option<u64> {
    let (device, inode) = sys::file_id(&file.metadata().ok()?);
    let number = u64::try_from(std::os::fd::AsRawFd::as_raw_fd(file)).ok()?;
    Some(number | (inode ^ device.rotate_left(16)) << 32)
}

#[cfg(not(unix))]
fn entry(_: &File) -> Option<u64> {
    None
}

/// In a forked child: closes the drain's descriptors, and so lets go of its parent's locks.
pub(crate) fn close_inherited() {
    #[cfg(unix)]
    for listed in SLOTS.iter().map(|slot| slot.swap(0, Acquire)).filter(|&listed| listed != 0) {
        // SAFETY: its owner is a thread that the child does not have, and it is closed only if it
        // is still the same file.
        let file: File = unsafe { std::os::fd::FromRawFd::from_raw_fd(listed as i32) };
        let file = std::mem::ManuallyDrop::new(file);
        if entry(&file) == Some(listed) {
            drop(std::mem::ManuallyDrop::into_inner(file));
        }
    }
}

/// A file that is closed in a forked child, and never closed once its number is someone else's.
pub(crate) struct GuardedFile {
    file: Option<File>,
    id: (u64, u64),
    listed: Option<CloseOnFork>,
}

impl GuardedFile {
    pub fn new(file: File) -> io::Result<Self> {
        let file = sys::above_stdio(file)?;
        let id = sys::file_id(&file.metadata()?);
        Ok(Self { listed: Some(CloseOnFork::new(&file)), file: Some(file), id })
    }

    pub fn id(&self) -> (u64, u64) {
        self.id
    }

    /// The file's length, if the descriptor is still its.
    pub fn len_if_ours(&self) -> Option<u64> {
        self.metadata().ok().filter(|now| sys::file_id(now) == self.id).map(|now| now.len())
    }
}

impl Deref for GuardedFile {
    type Target = File;

    fn deref(&self) -> &File {
        self.file.as_ref().expect("it is taken only when dropped")
    }
}

impl Drop for GuardedFile {
    fn drop(&mut self) {
        self.listed = None;
        match self.len_if_ours() {
            // Closing alone would keep the lock: a child that another thread is spawning shares the lock.
            Some(_) => _ = self.unlock(),
            None => std::mem::forget(self.file.take()),
        }
    }
}
