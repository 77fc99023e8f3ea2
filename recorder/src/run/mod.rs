//! One open file: its settings, space and catalog, and what any thread may see of it without a lock.

pub mod backtrace;
pub mod catalog;
pub mod config;
pub mod drain;
pub mod early_events;
pub mod in_flight;
pub mod ring_size;
pub mod series;
pub mod severe_room;
pub mod signal_stack;
pub mod site_ends;
pub mod space;
pub mod stage;
pub mod stories;
pub mod trigger;
pub mod value_types;

use crate::base::{
    clock,
    error::Error,
    hot::{EPOCH_STEP, HOT},
    lock::{Lock, Rank},
    thread,
};
use config::Config;
use ringtape_format::{
    batch::Thread,
    causes::Source,
    record::Anchor,
    run::{Limit, RunInfo},
    totals::CellIndex,
    trigger::Triggers,
};
use ringtape_store::{control::Control, folder, ring_writer::Shared, sys};
use std::{
    cell::Cell,
    path::PathBuf,
    ptr,
    sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering::*},
};

static CURRENT: AtomicPtr<Run> = AtomicPtr::new(ptr::null_mut());

// Who this thread is, and in the run of which epoch.
thread_local!(static KNOWN: Cell<(u64, Thread)> = const { Cell::new((0, Thread::NONE)) });

/// One run. It is never freed, as a thread may be using it while it ends.
pub struct Run {
    /// The epoch while the run lasts.
    pub epoch: u64,
    pub file: Shared,
    pub path: PathBuf,
    /// The archive of `ringtape record`, which deletes the ring file once that is saved.
    pub recorded_to: Option<PathBuf>,
    pub run_id: String,
    /// See [`RunInfo::family`].
    pub family: String,
    pub start: Anchor,
    /// Whose rights the process had when the run began.
    pub user: u32,
    pub config: Config,
    pub triggers: Triggers,
    /// Where slow spans get their causes from, if they do.
    pub causes: Option<Source>,
    /// Whether a drain has started, or is watching the folder.
    pub expects_drain: bool,
    /// The drain's beat, plus one, when a thread last gave up on it.
    pub stalled_at: AtomicU64,
    pub stage: stage::AtomicStage,
    pub turns: signal_stack::BacktraceTurns,
    pub has_said_last_words: AtomicBool,
    pub in_flight: in_flight::InFlightTable,
    pub stories: stories::Stories,
    thread_count: AtomicU32,
    /// The threads up to this serial number get full rings at once.
    pub first_threads: AtomicU32,
    pub lane_count: AtomicU32,
    pub series: series::SharedSeries,
    /// The index by which the program reads its totals. Nothing that records takes this lock.
    pub cell_index: Lock<CellIndex<'static, AtomicU64>>,
}

impl Run {
    /// The run for a new file, which is to be the next that is [published](publish).
    pub fn new(
        file: Shared,
        path: PathBuf,
        info: &RunInfo,
        expects_drain: bool,
        causes: Option<Source>,
        config: Config,
    ) -> Result<&'static Self, Error> {
        let (stalled_at, stage, thread_count, lane_count) = Default::default();
        Ok(Box::leak(Box::new(Self {
            epoch: next_epoch(),
            file,
            path,
            recorded_to: config::variable(folder::RECORDED_TO)
                .filter(|_| expects_drain)
                .map(PathBuf::from),
            run_id: info.id_text(),
            family: info.family(),
            start: info.start,
            user: sys::user_id(),
            triggers: config.triggers()?,
            causes,
            config,
            expects_drain,
            stalled_at,
            stage,
            turns: Default::default(),
            has_said_last_words: AtomicBool::new(false),
            in_flight: in_flight::InFlightTable::new(),
            stories: stories::Stories::new(),
            thread_count,
            first_threads: ring_size::first_threads().into(),
            lane_count,
            series: series::SharedSeries::new(),
            cell_index: Lock::new(Rank::CellIndex, CellIndex::default()),
        })))
    }

    pub fn control(&self) -> Control<'static> {
        self.file.control()
    }

    /// Who the calling thread is in this run.
    pub fn thread(&self) -> Thread {
        if KNOWN.get().0 != self.epoch {
            let serial = self.next_serial();
            KNOWN.set((self.epoch, Thread { serial, tid: sys::thread_id(), name: thread::name() }));
        }
        KNOWN.get().1
    }

    pub fn next_serial(&self) -> u32 {
        self.thread_count.fetch_add(1, Relaxed).wrapping_add(1)
    }

    pub fn note_limit(&self, limit: Limit) {
        self.control().note_limit(limit);
    }
}

/// Gives this thread a name, in this run and in later ones.
pub fn rename_thread(name: &str) {
    thread::set_name(name);
    let (epoch, known) = KNOWN.get();
    KNOWN.set((epoch, Thread { name: thread::name(), ..known }));
}

/// The recording, if there is one. Safe in a signal handler.
#[inline]
#[allow(unsafe_code)]
pub fn current() -> Option<&'static Run> {
    // SAFETY: only `publish` stores to `CURRENT`, and only a run that lives for ever.
    unsafe { CURRENT.load(Acquire).as_ref() }
}

/// The epoch that the next [`publish`] begins.
fn next_epoch() -> u64 {
    HOT.epoch.load(Relaxed).wrapping_add(EPOCH_STEP)
}

/// Starts or ends a recording. The caller holds the catalog's lock.
pub fn publish(run: Option<&'static Run>) {
    clock::watch_spans(run.and_then(|run| run.causes.map(|_| run.config.slow_above())));
    HOT.epoch.store(run.map_or_else(next_epoch, |run| run.epoch), SeqCst);
    CURRENT.store(run.map_or(ptr::null(), ptr::from_ref).cast_mut(), SeqCst);
    HOT.is_wanted.store(run.is_some(), SeqCst);
}
