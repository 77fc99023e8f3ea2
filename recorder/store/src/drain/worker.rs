//! The drain's loop, inside the program or outside it, and how long it sleeps.

use super::{
    archiver::{RunArchiver, SharedArchive},
    dead_runs,
    trigger::TriggerSaver,
};
use crate::{
    Context, Result,
    control::Control,
    mapping::{Access, Mapping},
    source::{BlockCollector, Reach, RingSource},
    sys,
};
use ringtape_format::{
    layout::{self, control::DRAIN_WAKE},
    word::Word,
};
use std::{
    cell::Cell,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::*},
    },
    time::{Duration, Instant},
};

/// The least and the most time from one round to the next.
const PERIOD: (Duration, Duration) = (Duration::from_micros(50), Duration::from_millis(100));
/// The share of a ring that a round should find filled.
const EASY_LOAD: f64 = 0.125;
/// How often an outside drain asks whether the program lives.
const LIFE_CHECK: Duration = Duration::from_millis(20);

/// The time to the next round, after a round that found `load` filled in `elapsed`.
///
/// A program wakes the drain only when it has slept through a third of a ring, and under `overwrite`
/// never. So the drain keeps pace with the fastest ring, and slows down only gradually, as
/// another burst is likely.
fn next_period(period: Duration, elapsed: Duration, load: f64) -> Duration {
    if load > 2.0 * EASY_LOAD {
        return PERIOD.0;
    }
    let keeps_pace = elapsed.as_secs_f64() * EASY_LOAD / load.max(1e-9);
    Duration::from_secs_f64(keeps_pace.min(period.as_secs_f64() * 1.125)).clamp(PERIOD.0, PERIOD.1)
}

thread_local!(static IS_DRAIN: Cell<bool> = const { Cell::new(false) });

/// Whether this thread is a drain. It records too, if the program's allocator does.
pub fn is_own_thread() -> bool {
    IS_DRAIN.get()
}

pub(super) struct Worker {
    pub source: RingSource,
    pub archiver: Option<RunArchiver>,
    pub saver: Option<TriggerSaver>,
    /// The archive, until it has room for what earlier runs left.
    pub unfinished: Option<SharedArchive>,
    /// Whether this is the program's own drain.
    pub is_inside: bool,
}

#[derive(Default)]
struct WorkerState {
    stop: AtomicBool,
    result: Mutex<Option<Result<()>>>,
}

/// A worker on its own thread.
pub(super) struct WorkerHandle {
    link: Arc<WorkerState>,
    /// The ring file's control words, to wake the worker by.
    wake_words: Option<Mapping>,
}

impl Worker {
    pub fn spawn(mut self) -> Result<WorkerHandle> {
        let (path, link) = (self.source.reader.path().to_owned(), Arc::<WorkerState>::default());
        let file = self.source.reader.file();
        let wake_words = Mapping::new(file, layout::BLOCKS, Access::Write).ok();
        if self.is_inside {
            self.source.reader.set_aside();
        }
        let shared = link.clone();
        let body = move || {
            IS_DRAIN.set(true);
            let result =
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.run(&shared.stop)));
            let broke =
                |_| Err(crate::Error::new(self.source.reader.path(), "made its drain panic"));
            let result = result.unwrap_or_else(broke);
            if let (Err(error), true) = (&result, self.is_inside) {
                error.report();
            }
            drop(self);
            if let Ok(mut slot) = shared.result.lock() {
                *slot = Some(result);
            }
        };
        sys::spawn_helper("ringtape-drain", body).context("start a thread to drain", &path)?;
        Ok(WorkerHandle { link, wake_words })
    }

    fn run(&mut self, stop: &AtomicBool) -> Result<()> {
        let (mut period, mut last_round, mut checked) = (PERIOD.0, Instant::now(), Instant::now());
        let mut load_meter = BlockCollector::default();
        loop {
            let wakes = self.source.reader.control().word(DRAIN_WAKE).acquire();
            let (is_stopped, start) = (stop.load(Acquire), Instant::now());
            let mut seen = Ok(());
            if !self.is_inside && (is_stopped || start - checked >= LIFE_CHECK) {
                (checked, seen) = (start, self.source.reader.refresh());
            }
            let seen = seen.and_then(|()| self.source.update());
            if is_stopped || seen.is_err() || !self.source.reader.is_alive() {
                return seen.and(self.finish());
            }
            if let Some(saver) = &mut self.saver {
                saver.serve(&mut self.source, false);
            }
            let load = match &mut self.archiver {
                Some(archiver) => archiver.serve(&mut self.source),
                None => {
                    let load = load_meter.begin(&self.source, Reach::Full);
                    load_meter.skip();
                    load
                }
            };
            self.finish_dead_runs();
            period = next_period(period, start - std::mem::replace(&mut last_round, start), load);
            let longest_sleep = self
                .archiver
                .as_ref()
                .map_or(period, |archiver| archiver.longest_sleep().max(PERIOD.0));
            if let Some(rest) = period.checked_sub(start.elapsed()) {
                self.archiver.iter().for_each(|archiver| archiver.fall_asleep(&self.source));
                sys::wait(
                    self.source.reader.control().word(DRAIN_WAKE),
                    wakes,
                    rest.min(longest_sleep),
                );
            }
        }
    }

    fn finish_dead_runs(&mut self) {
        let Some(archiver) = self.archiver.as_mut().filter(|it| !it.is_failing()) else { return };
        let Some(archive) = self.unfinished.take() else { return };
        match dead_runs::finish(&archive, None) {
            Err(error) if error.is_lack_of_room() => {
                self.unfinished = Some(archive);
                archiver.fail(&self.source, error);
            }
            Err(error) => error.report(),
            Ok(()) => {}
        }
    }

    /// Saves what is left. The run is whole if it is over.
    fn finish(&mut self) -> Result<()> {
        let Self { source, archiver, saver, is_inside, .. } = self;
        let has_ended = *is_inside && source.reader.control().ending().is_some();
        let is_over = has_ended || !source.reader.is_alive();
        saver.iter_mut().for_each(|saver| saver.serve(source, true));
        let Some(archiver) = archiver.take() else { return Ok(()) };
        let has_said_why = *is_inside && archiver.is_failing();
        let result = archiver.finish(source, is_over, *is_inside);
        if has_said_why { Ok(()) } else { result }
    }
}

impl WorkerHandle {
    /// Wakes the drain to look at the ring file now.
    pub fn wake(&self) {
        self.wake_words
            .iter()
            .for_each(|wake_words| sys::wake(Control::new(wake_words).word(DRAIN_WAKE)));
    }

    /// Tells the drain to save what is there and end.
    pub fn stop(&self) {
        self.link.stop.store(true, Release);
        self.wake();
    }

    /// How the drain has ended, once it has. This needs no thread-local state, which an exit handler
    /// may lack.
    pub fn take_result(&self) -> Option<Result<()>> {
        self.link.result.lock().ok()?.take()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_period_follows_the_rate_of_filling() {
        let settled = |rings_a_second: f64| {
            (0..200).fold(PERIOD.0, |period, _| {
                next_period(period, period, period.as_secs_f64() * rings_a_second)
            })
        };
        assert_eq!(settled(0.0), PERIOD.1);
        assert_eq!(settled(100.0).as_micros().div_ceil(10), 125);
        assert_eq!(settled(1e5), PERIOD.0);
        assert_eq!(next_period(PERIOD.1, PERIOD.1, 0.5), PERIOD.0);
    }
}
