//! The recording in progress, as any thread may see it without a lock.

use crate::{Error, config::Config, trigger::Triggers};
use crossbeam_utils::CachePadded;
use ringtape_format::{
    layout::control,
    record::Anchor,
    run::{Limit, RunInfo},
};
use ringtape_store::{control::Control, ring_writer::Shared};
use std::{
    path::PathBuf,
    ptr,
    sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering::*},
};

/// All that a hot path reads beside its site and its thread: one cache line.
pub struct Hot {
    /// Goes up whenever a recording starts or stops, which sends every thread down its slow path.
    pub epoch: AtomicU64,
    /// The coarse clock's last reading, or zero.
    pub published: AtomicU64,
    /// Nanoseconds a tick, times 2³².
    pub scale: AtomicU64,
    pub uses_counter: AtomicBool,
    /// Whether there is a recording, or will be one as soon as a forked child needs it.
    pub is_wanted: AtomicBool,
}

pub static HOT: CachePadded<Hot> = CachePadded::new(Hot {
    epoch: AtomicU64::new(crate::gate::FIRST_EPOCH),
    published: AtomicU64::new(0),
    scale: AtomicU64::new(0),
    uses_counter: AtomicBool::new(false),
    is_wanted: AtomicBool::new(false),
});

static CURRENT: AtomicPtr<Session> = AtomicPtr::new(ptr::null_mut());

/// One run. It is never freed, as a thread may be using it while it ends.
pub struct Session {
    /// [`Hot::epoch`] while it lasts.
    pub epoch: u64,
    pub file: Shared,
    pub path: PathBuf,
    pub run_id: String,
    pub start: Anchor,
    pub config: Config,
    pub triggers: Triggers,
    /// Whether a drain has started, or is watching the folder.
    pub expects_drain: bool,
    /// The drain's beat, plus one, when a thread last gave up on it.
    pub stalled_at: AtomicU64,
    /// Whether the run has said how it ends.
    pub is_dying: AtomicBool,
    pub thread_count: AtomicU32,
    pub lane_count: AtomicU32,
}

impl Session {
    /// The session for a new file, which is to be the next that is [published](publish).
    pub fn new(
        file: Shared,
        path: PathBuf,
        (info, expects_drain): (&RunInfo, bool),
        config: Config,
    ) -> Result<&'static Self, Error> {
        let (stalled_at, is_dying, thread_count, lane_count) = Default::default();
        Ok(Box::leak(Box::new(Self {
            epoch: next_epoch(),
            file,
            path,
            run_id: info.id_text(),
            start: info.start,
            triggers: config.triggers()?,
            config,
            expects_drain,
            stalled_at,
            is_dying,
            thread_count,
            lane_count,
        })))
    }

    pub fn control(&self) -> Control<'static> {
        self.file.control()
    }

    pub fn note_limit(&self, limit: Limit) {
        self.control().note_limit(limit);
    }

    pub fn count_dropped_update(&self) {
        self.control().word(control::DROPPED_UPDATES).fetch_add(1, Relaxed);
    }
}

/// The recording, if there is one. Safe in a signal handler.
#[inline]
#[allow(unsafe_code)]
pub fn existing() -> Option<&'static Session> {
    // SAFETY: only `publish` stores to it, and only what lives for ever.
    unsafe { CURRENT.load(Acquire).as_ref() }
}

/// The recording. A forked child starts its own here, so one that only calls `exec` leaves no file.
#[inline]
pub fn current() -> Option<&'static Session> {
    existing().or_else(|| {
        HOT.is_wanted.load(Acquire).then(crate::fork::resume_in_child)?;
        existing()
    })
}

/// The epoch that the next [`publish`] begins.
fn next_epoch() -> u64 {
    HOT.epoch.load(Relaxed) + 1
}

/// Starts or ends a recording. The caller holds the registry's lock.
pub fn publish(session: Option<&'static Session>) {
    HOT.epoch.store(session.map_or_else(next_epoch, |session| session.epoch), SeqCst);
    CURRENT.store(session.map_or(ptr::null(), ptr::from_ref).cast_mut(), SeqCst);
    HOT.is_wanted.store(session.is_some(), SeqCst);
}
