//! A thread's account of its waits for a core. It lies in a file, and a thread that records opens
//! none: it asks the watcher for a descriptor, and does without until that has come.

use crate::base::watcher_bell;
use ringtape_store::sys::{self, CoreWaitFile};
use std::sync::{
    Mutex,
    atomic::{
        AtomicBool, AtomicU32,
        Ordering::{Acquire, Relaxed, Release, SeqCst},
    },
};

/// The threads take at most one in so many of the descriptors that the process may have.
const DESCRIPTOR_SHARE: u64 = 16;

struct AccountSlot {
    /// The id of the thread that has the slot, or zero.
    tid: AtomicU32,
    is_wanted: AtomicBool,
    /// Only the exit of the slot's thread ever waits for this lock.
    file: Mutex<Option<(CoreWaitFile, CoreWaitReading)>>,
}

static SLOTS: [AccountSlot; 256] = [const {
    AccountSlot {
        tid: AtomicU32::new(0),
        is_wanted: AtomicBool::new(false),
        file: Mutex::new(None),
    }
}; _];
static IS_ANY_WANTED: AtomicBool = AtomicBool::new(false);

/// What a thread's account showed, in nanoseconds.
#[derive(Clone, Copy)]
pub struct CoreWaitReading {
    pub waited: u64,
    /// What the account showed when the file was opened, and when that was on the monotonic clock.
    pub at_first: u64,
    pub first_mono: u64,
}

/// A thread's hold on a slot.
pub struct CoreWaits(&'static AccountSlot);

impl CoreWaits {
    /// Takes a slot for this thread. Unless the thread `may_open` a file, as in `init`, the
    /// watcher fills it.
    pub fn new(may_open: bool) -> Option<Self> {
        let (tid, most) = (sys::thread_id(), sys::descriptor_limit() / DESCRIPTOR_SHARE);
        let mut slots = SLOTS.iter().take(most.try_into().unwrap_or(usize::MAX));
        let slot =
            slots.find(|slot| slot.tid.compare_exchange(0, tid, Acquire, Relaxed).is_ok())?;
        if may_open {
            slot.open()
        } else {
            slot.request()
        }
        Some(Self(slot))
    }

    /// Whether [`read`](Self::read) may have an answer.
    pub fn is_open(&self) -> bool {
        self.0.file.try_lock().is_ok_and(|file| file.is_some())
    }

    pub fn read(&self) -> Option<CoreWaitReading> {
        let mut opened = self.0.file.try_lock().ok()?;
        let (file, first) = opened.as_ref()?;
        let reading = file.read().map(|waited| CoreWaitReading { waited, ..*first });
        if reading.is_none() {
            // The host has closed the descriptor.
            *opened = None;
            drop(opened);
            self.0.request();
        }
        reading
    }
}

impl Drop for CoreWaits {
    fn drop(&mut self) {
        if let Ok(mut file) = self.0.file.lock() {
            *file = None;
            self.0.tid.store(0, Release);
        }
    }
}

impl AccountSlot {
    fn request(&self) {
        self.is_wanted.store(true, SeqCst);
        IS_ANY_WANTED.store(true, SeqCst);
        watcher_bell::ring();
    }

    fn open(&self) {
        // With the lock held, the slot cannot pass to another thread.
        let Ok(mut opened) = self.file.lock() else { return };
        let tid = self.tid.load(Acquire);
        if tid != 0
            && let Some(file) = CoreWaitFile::open(tid)
            && let Some(waited) = file.read()
        {
            let first_mono = sys::now(sys::Clock::Monotonic);
            *opened = Some((file, CoreWaitReading { waited, at_first: waited, first_mono }));
        }
    }
}

/// For the watcher: opens the files that threads have asked for.
pub fn open_requested_accounts() {
    if IS_ANY_WANTED.load(SeqCst) && IS_ANY_WANTED.swap(false, SeqCst) {
        SLOTS.iter().filter(|slot| slot.is_wanted.swap(false, SeqCst)).for_each(AccountSlot::open);
    }
}

/// In a forked child: closes the files of its parent's threads. A slot that was locked at the fork
/// stays taken.
pub fn forget_parent() {
    for slot in
        SLOTS.iter().filter(|slot| slot.tid.load(Relaxed) != 0 || slot.is_wanted.load(Relaxed))
    {
        slot.is_wanted.store(false, Relaxed);
        let is_free = slot.file.try_lock().map(|mut file| *file = None).is_ok();
        slot.tid.store(if is_free { 0 } else { u32::MAX }, Relaxed);
    }
}
