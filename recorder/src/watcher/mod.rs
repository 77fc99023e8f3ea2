//! The watcher: a thread that notices overdue spans and polls, and takes their threads' stacks.
//! It runs only while causes are on.
//!
//! ```text
//! rounds: which work is overdue ──► pursuit: one thread's samples ──► table: slots in the file
//! ```

mod pursuit;
mod rounds;
mod table;

use crate::{
    base::{
        lock::{Lock, Rank},
        watcher_bell,
    },
    ring::watched,
    run::{Run, config::Config},
};
use ringtape_format::{layout::control::STACK_OBSTACLES, run::fact, stacks::Obstacle};
use ringtape_store::sys::{self, CpuTimers, Sandbox};
use std::{sync::atomic::Ordering::Relaxed, thread::JoinHandle, time::Duration};

const DEFAULT_ABOVE: Duration = Duration::from_millis(3);

/// The watcher's thread. The watcher holds the lock while it has a file of `/proc` open, or the
/// loader's lock, so that a forked child inherits neither.
pub static WATCHER: Lock<Option<JoinHandle<()>>> = Lock::new(Rank::Watcher, None);

/// What the watcher of a run is to do.
pub struct WatcherPlan {
    sandbox: Sandbox,
    may_start: bool,
    /// The nanoseconds after which unusual work is overdue, or why no stacks are taken, if that was
    /// not asked for.
    above: Result<u64, Option<Obstacle>>,
}

impl WatcherPlan {
    /// The plan for a run that has causes.
    pub fn new(config: &Config) -> Self {
        let sandbox = Sandbox::of_this_thread();
        let may_start = config.stacks_above.flatten().is_some() || sandbox.allows_threads();
        let above = match config.stacks_above.unwrap_or(Some(DEFAULT_ABOVE)) {
            None => Err(None),
            Some(_) if !sys::CAN_TAKE_STACKS => Err(Some(Obstacle::Platform)),
            Some(_) if !may_start => Err(Some(Obstacle::ThreadMayBeForbidden)),
            Some(above) => Ok(above.as_nanos().min(i64::MAX as u128) as u64),
        };
        Self { sandbox, may_start, above }
    }

    /// The run's fact `stacks_above`, if it has one.
    pub fn fact(&self) -> Option<(String, Vec<u8>)> {
        Some((fact::STACKS_ABOVE.into(), self.above.ok()?.to_string().into()))
    }

    pub fn start(self, run: &'static Run) {
        let Self { sandbox, may_start, above } = self;
        if let Some(obstacle) = above.err().flatten() {
            note(run, obstacle);
        }
        if !may_start {
            return;
        }
        let stacks = above.ok().map(|above| (above, CpuTimers::obstacle(sandbox)));
        let watch = move || {
            let overdue = stacks.map(|(above, obstacle)| {
                let timers = CpuTimers::new(sandbox, obstacle, watched::witness);
                rounds::OverdueThreads::new(
                    above,
                    pursuit::SamplingTools::new(run, sandbox, timers),
                )
            });
            rounds::watch(run, overdue);
        };
        match sys::spawn_helper("ringtape-watch", watch) {
            Ok(thread) => _ = WATCHER.lock().map(|mut watcher| watcher.replace(thread)),
            Err(_) => note(run, Obstacle::NoThread),
        }
    }
}

/// Waits for the watcher of a run that is over.
pub fn join() {
    if let Some(thread) = WATCHER.lock().and_then(|mut watcher| watcher.take()) {
        watcher_bell::ring();
        let _ = thread.join();
    }
}

/// Forgets the parent's watcher in a forked child, which has none until it records.
pub fn forget_parent() {
    std::mem::forget(WATCHER.lock().and_then(|mut watcher| watcher.take()));
    watched::forget_parent();
}

fn note(run: &Run, obstacle: Obstacle) {
    run.control().word(STACK_OBSTACLES).fetch_or(obstacle.bit(), Relaxed);
}
