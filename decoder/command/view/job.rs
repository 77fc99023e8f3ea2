//! Reading on other threads, so that keys are answered meanwhile.

use crate::{Error, Result};
use crossbeam_channel::{Receiver, Sender, TryRecvError};
use ringtape_decoder::{Cancel, Trace};
use std::{
    cell::OnceCell,
    io,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::Instant,
};

/// The stack of a reading thread. Values may nest 640 deep.
const STACK: usize = 16 << 20;
#[cfg(target_os = "linux")]
const NICENESS: i32 = 5;
/// A job is repeated for a running program only after so many times its own length, which leaves
/// most of a core to that program.
pub const REST: u32 = 4;

thread_local!(static PERCENT: OnceCell<Arc<AtomicUsize>> = const { OnceCell::new() });

/// Hears how far the job of this thread has come.
fn note_progress(done: usize, total: usize) {
    let percent = (done * 100).checked_div(total).unwrap_or(0).min(99);
    PERCENT.with(|slot| slot.get().map(|it| it.store(percent, Relaxed)));
}

/// The trace as of one moment, and the means to read it.
#[derive(Clone)]
pub struct Reader {
    pub trace: Arc<Trace>,
    /// How often the trace has been replaced by a later reading.
    pub edition: u64,
    waker: Sender<()>,
    /// Why the system refused a thread for a job, if it has.
    refusal: Arc<OnceLock<io::Error>>,
}

fn shared(mut trace: Trace) -> Arc<Trace> {
    trace.on_progress(note_progress);
    Arc::new(trace)
}

impl Reader {
    /// `waker` is told whenever a job has something new.
    pub fn new(trace: Trace, waker: Sender<()>) -> Self {
        Self { trace: shared(trace), edition: 0, waker, refusal: Arc::default() }
    }

    /// Fails once a job has got no thread: a screen without its results would pass for an empty one.
    pub fn check_threads(&self) -> Result<()> {
        let failure =
            |error| Error::new(format!("cannot start a thread to read the trace: {error}"));
        self.refusal.get().map(failure).map_or(Ok(()), Err)
    }

    /// Jobs that have begun keep the trace that they have.
    pub fn replace(&mut self, trace: Trace) {
        (self.trace, self.edition) = (shared(trace), self.edition + 1);
    }

    /// As [`Self::start`], for a scan that is to make way for the reads that keys ask for.
    pub fn start_behind<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Trace, &dyn Fn(T)) + Send + 'static,
    ) -> Job<T> {
        self.start(|trace, hand_over| {
            // Only on Linux is niceness a thread's own. If it is refused, keys are only answered later.
            #[cfg(target_os = "linux")]
            let _ = rustix::process::nice(NICENESS);
            work(trace, hand_over);
        })
    }

    /// Has another thread do `work`, which hands over its results through the function that it gets.
    pub fn start<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Trace, &dyn Fn(T)) + Send + 'static,
    ) -> Job<T> {
        let (sender, results) = crossbeam_channel::unbounded();
        let (cancel, percent) = (Cancel::default(), Arc::new(AtomicUsize::new(0)));
        let (Self { trace, waker, edition, .. }, switch, slot) =
            (self.clone(), cancel.clone(), percent.clone());
        let run = move || {
            PERCENT.with(|it| _ = it.set(slot));
            let wake = || _ = waker.try_send(());
            let hand_over = |result| sender.send(result).into_iter().for_each(|()| wake());
            // Nobody listens to a job that was cancelled.
            let _ = switch.run(|| work(&trace, &hand_over));
            drop(sender);
            wake();
        };
        let thread = thread::Builder::new().name("reader".into()).stack_size(STACK);
        if let Err(error) = thread.spawn(run) {
            let _ = self.refusal.set(error);
        }
        Job { results, cancel, percent, edition, started: Instant::now(), rested: None }
    }
}

/// A read on another thread. Dropping it cancels the read.
pub struct Job<T> {
    results: Receiver<T>,
    cancel: Cancel,
    percent: Arc<AtomicUsize>,
    edition: u64,
    started: Instant,
    /// Once the job has ended and all its results are taken: from when it may be repeated.
    rested: Option<Instant>,
}

impl<T> Job<T> {
    /// The job's next result, if it has come.
    pub fn take(&mut self) -> Option<T> {
        let result = self.results.try_recv();
        if matches!(result, Err(TryRecvError::Disconnected)) {
            self.rested.get_or_insert_with(|| Instant::now() + self.started.elapsed() * REST);
        }
        result.ok()
    }

    /// The edition of the trace that the job reads.
    pub fn edition(&self) -> u64 {
        self.edition
    }

    pub fn is_running(&self) -> bool {
        self.rested.is_none()
    }

    /// Whether it is time to repeat the job, for a later trace than it has read.
    pub fn is_outdated(&self, reader: &Reader) -> bool {
        // The last trace of a program that has ended is not kept waiting.
        let is_due = |rested| rested <= Instant::now() || !reader.trace.is_alive();
        self.edition != reader.edition && self.rested.is_some_and(is_due)
    }

    /// How much of the job's present pass over the trace is done.
    pub fn percent(&self) -> usize {
        self.percent.load(Relaxed)
    }
}

impl<T> Drop for Job<T> {
    fn drop(&mut self) {
        self.cancel.request();
    }
}
