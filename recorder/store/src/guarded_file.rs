//! Files that a drain holds inside someone else's program, which may at any moment fork, or close
//! their descriptors and reuse the numbers.
//!
//! Each descriptor is checked right before it is used. As the program runs meanwhile, it is also
//! moved to a high number: the system gives out the lowest free one, so the program would have to
//! open about a thousand files between the check and the use to get it.

use crate::sys;
use std::{
    fs::{self, File, TryLockError},
    io,
    mem::ManuallyDrop,
    ops::Deref,
    path::Path,
    sync::atomic::{AtomicU64, Ordering::*},
    time::{Duration, Instant},
};

/// How often something is tried whose descriptor is closed under it.
const ATTEMPTS: usize = 8;

/// Each holds a descriptor in its low half and a trace of its file's identity above, or zero.
/// A drain needs one for its ring file, and two for its archive while that rotates.
static SLOTS: [AtomicU64; 8] = [const { AtomicU64::new(0) }; 8];

/// Lists a descriptor for [`close_inherited`] while it lives.
struct CloseOnFork(Option<&'static AtomicU64>);

impl CloseOnFork {
    fn new(file: &File) -> Self {
        let is_free = |entry| {
            move |slot: &&AtomicU64| slot.compare_exchange(0, entry, Release, Relaxed).is_ok()
        };
        Self(entry(file).and_then(|entry| SLOTS.iter().find(is_free(entry))))
    }
}

impl Drop for CloseOnFork {
    fn drop(&mut self) {
        if let Some(slot) = self.0 {
            slot.store(0, Release);
        }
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
        let file = ManuallyDrop::new(file);
        if entry(&file) == Some(listed) {
            drop(ManuallyDrop::into_inner(file));
        }
    }
}

/// A file that is never closed once its number is someone else's. Dereferencing does not check
/// that, so whatever changes the file goes through [`with`](Self::with).
pub(crate) struct GuardedFile {
    file: ManuallyDrop<File>,
    id: (u64, u64),
    listed: Option<CloseOnFork>,
    is_locked: bool,
}

impl GuardedFile {
    /// Leaves `file` at its number.
    pub fn new(file: File) -> io::Result<Self> {
        let id = sys::file_id(&file.metadata()?);
        Ok(Self::with_id(file, id))
    }

    fn with_id(file: File, id: (u64, u64)) -> Self {
        Self { file: ManuallyDrop::new(file), id, listed: None, is_locked: false }
    }

    /// What `open` makes of `path`, [set aside](Self::set_aside).
    pub fn open(path: &Path, open: impl Fn(&Path) -> io::Result<File>) -> io::Result<Self> {
        for _ in 0..ATTEMPTS {
            // The number may be the program's already, so only the path tells which file is ours.
            let file = ManuallyDrop::new(open(path)?);
            let id = sys::file_id(&fs::metadata(path)?);
            let mut guarded = Self::with_id(ManuallyDrop::into_inner(file), id);
            guarded.set_aside();
            if guarded.is_ours() {
                return Ok(guarded);
            }
        }
        Err(io::Error::other("the program keeps closing its descriptor"))
    }

    /// Moves it to a high number if one is free, and has it closed in forked children.
    pub fn set_aside(&mut self) {
        if self.is_ours() {
            if let Ok(copy) = sys::copy_to_high_number(&self.file) {
                *self = Self::with_id(copy, self.id);
            }
            self.listed = Some(CloseOnFork::new(&self.file));
        }
    }

    pub fn id(&self) -> (u64, u64) {
        self.id
    }

    fn is_ours(&self) -> bool {
        self.metadata().is_ok_and(|now| sys::file_id(&now) == self.id)
    }

    /// Takes the lock that shows a live writer, unless another has it. Readers hold a shared one
    /// for a moment, to ask.
    pub fn lock(&mut self) -> io::Result<bool> {
        self.lock_unless(sys::is_held)
    }

    fn lock_unless(&mut self, is_hopeless: fn(&File) -> bool) -> io::Result<bool> {
        let start = Instant::now();
        while !self.is_locked {
            match self.try_lock() {
                Ok(()) => self.is_locked = true,
                Err(TryLockError::Error(error)) => return Err(error),
                Err(_) if is_hopeless(self) || start.elapsed() > Duration::from_secs(1) => break,
                Err(_) => std::thread::sleep(Duration::from_micros(200)),
            }
        }
        Ok(self.is_locked)
    }

    /// Lets `work` use the file. If its descriptor has gone, it is opened again at `path`.
    pub fn with<T>(
        &mut self,
        path: &Path,
        mut work: impl FnMut(&File) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut attempt = |this: &mut Self| {
            if !this.is_ours() {
                this.reopen(path).map_err(|cause| {
                    let problem = "the program closed its descriptor, and it does not open again";
                    io::Error::new(cause.kind(), format!("{problem}: {cause}"))
                })?;
            }
            work(this)
        };
        for _ in 1..ATTEMPTS {
            match attempt(self) {
                Err(error) if error.kind() != io::ErrorKind::WouldBlock && !self.is_ours() => {}
                result => return result,
            }
        }
        attempt(self)
    }

    fn reopen(&mut self, path: &Path) -> io::Result<()> {
        let mut new = Self::open(path, |path| sys::open_existing(path, true))?;
        if new.id != self.id {
            return Err(io::Error::other("another file has its name"));
        }
        // The old lock lasts until the program's `close` returns.
        if self.is_locked && !new.lock_unless(|_| false)? {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        // The new descriptor may have the old one's number, which would then pass for ours.
        std::mem::replace(self, new).abandon();
        Ok(())
    }

    fn abandon(mut self) {
        self.listed = None;
        std::mem::forget(self);
    }
}

impl Deref for GuardedFile {
    type Target = File;

    fn deref(&self) -> &File {
        &self.file
    }
}

impl Drop for GuardedFile {
    fn drop(&mut self) {
        self.listed = None;
        // Closing alone would keep the lock: a child that another thread is spawning shares the lock.
        if self.is_locked && self.is_ours() {
            let _ = self.unlock();
        }
        if self.is_ours() {
            // SAFETY: the file is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
    }
}
