//! The debug counters of this process, and their copies in the file.

use super::shared::shared_cell;
use crate::{
    base::{
        chain::Chain,
        levels::ENABLED,
        lock::{Lock, Rank},
        stderr,
    },
    run::{
        self, Run,
        catalog::CATALOG,
        config::{self, Config},
    },
};
use ringtape_format::{
    catalog::{MetricKind, Unit},
    debug_counter::{Setting, executes, parse},
    totals::cell::Kind,
    word::Word,
};
use std::{
    fmt::Write as _,
    io::Write as _,
    path::PathBuf,
    sync::{
        OnceLock,
        atomic::{AtomicBool, AtomicI64, AtomicU16, Ordering::*},
    },
};

pub struct Counter {
    tag: String,
    count: AtomicI64,
    skip: AtomicI64,
    limit: AtomicI64,
    metric: AtomicU16,
}

static COUNTERS: Chain<Counter> = Chain::new();
pub static CHANGING: Lock<()> = Lock::new(Rank::DebugCounters, ());
static HAS_READ_ENVIRONMENT: AtomicBool = AtomicBool::new(false);
static PRINTS_AT_EXIT: AtomicBool = AtomicBool::new(false);
/// A file that `ringtape bisect` learns the counts from.
static MARKS: OnceLock<PathBuf> = OnceLock::new();

pub fn find(tag: &str) -> Option<&'static Counter> {
    COUNTERS.find(|counter| counter.tag == tag)
}

/// Applies `settings` to the counter `tag`, which is made if it is new. The caller holds [`CHANGING`].
pub fn apply(tag: &str, settings: &[Setting]) {
    let counter = find(tag).unwrap_or_else(|| {
        let (count, skip, metric) = Default::default();
        let counter = Counter { tag: tag.into(), count, skip, limit: (-1).into(), metric };
        COUNTERS.add_boxed(counter, |known| known.tag == tag)
    });
    for setting in settings {
        match *setting {
            Setting::Skip(skip) => counter.skip.store(skip, Relaxed),
            Setting::Count(limit) => counter.limit.store(limit, Relaxed),
        }
    }
    if let Some(run) = run::current() {
        counter.publish(run);
    }
}

/// Applies settings that [`parse`] has passed. The caller holds [`CHANGING`].
pub fn apply_all(settings: &str, print: bool) {
    parse(settings).into_iter().flatten().for_each(|(tag, setting)| apply(tag, &[setting]));
    if let Some(path) = config::variable("RINGTAPE_DEBUG_COUNTER_MARK")
        && !path.to_str().is_some_and(ringtape_format::typed::is_off)
    {
        MARKS.get_or_init(|| path.into());
    }
    if print {
        PRINTS_AT_EXIT.store(true, Relaxed);
    }
}

/// Applies the variables, once. Returns whether this call did.
pub fn read_environment() -> bool {
    if ENABLED
        && !HAS_READ_ENVIRONMENT.load(Acquire)
        && let Some(_changing) = CHANGING.lock()
        && !HAS_READ_ENVIRONMENT.load(Acquire)
    {
        match config::debug_counter_variables() {
            Ok(config) => apply_all(&config.debug_counter, config.print_debug_counter),
            Err(error) => stderr::remark(&error),
        }
        HAS_READ_ENVIRONMENT.store(true, Release);
        return true;
    }
    false
}

/// Applies the settings from `init`, which has read the variables itself.
pub fn set_up(config: &Config) {
    let _changing = CHANGING.lock();
    apply_all(&config.debug_counter, config.print_debug_counter);
    HAS_READ_ENVIRONMENT.store(true, Release);
}

/// Copies all counters into a new recording.
pub fn publish_all(run: &Run) {
    COUNTERS.iter().for_each(|counter| _ = counter.publish(run));
}

impl Counter {
    /// Counts an execution, and says whether it is to happen.
    pub fn count(&self, run: Option<&Run>) -> bool {
        let count = self.count.fetch_add(1, Relaxed) + 1;
        if let Some(run) = run {
            self.publish(run);
        }
        if count.count_ones() == 1 {
            self.mark(count);
        }
        executes(count, self.skip.load(Relaxed), self.limit.load(Relaxed))
    }

    /// Keeps the counter's figures in the file, where they survive a crash.
    fn publish(&self, run: &Run) -> Option<()> {
        if self.metric.load(Relaxed) == 0 {
            let kind = (MetricKind::DebugCounter, Unit::Plain);
            self.metric.store(CATALOG.lock()?.metric(kind, &self.tag, &[])?, Relaxed);
        }
        let cell = shared_cell(run, Kind::DebugCounter, self.metric.load(Relaxed), |_| {})?;
        cell[0].fetch_max(self.count.load(Relaxed) as u64, Relaxed);
        cell[1].set(self.skip.load(Relaxed) as u64);
        cell[2].set(self.limit.load(Relaxed) as u64);
        Some(())
    }

    fn mark(&self, count: i64) {
        if let Some(path) = MARKS.get()
            && let Ok(mut file) = std::fs::File::options().append(true).open(path)
        {
            let _ = file.write_all(format!("{count} {}\n", self.tag).as_bytes());
        }
    }
}

pub fn is_active() -> bool {
    COUNTERS.iter().next().is_some() || PRINTS_AT_EXIT.load(Relaxed)
}

pub fn report() -> String {
    let mut sorted: Vec<_> = COUNTERS.iter().collect();
    sorted.sort_by_key(|counter| &counter.tag);
    let mut report = "DebugCounter counters:\n".to_owned();
    for Counter { tag, count, skip, limit, .. } in sorted {
        let [count, skip, limit] = [count, skip, limit].map(|figure| figure.load(Relaxed));
        let tag = ringtape_format::text::escape(tag);
        let _ = writeln!(report, "{tag:<32}: {{{count},{skip},{limit}}}");
    }
    report
}

pub fn has_work_at_exit() -> bool {
    MARKS.get().is_some() || PRINTS_AT_EXIT.load(Relaxed)
}

pub fn at_exit() {
    COUNTERS.iter().for_each(|counter| counter.mark(counter.count.load(Relaxed)));
    if PRINTS_AT_EXIT.load(Relaxed) {
        stderr::write(report().as_bytes());
    }
}
