//! Debug counters: run only some executions of an action, to find the one that breaks something.
//!
//! ```
//! use ringtape::debug_counter;
//!
//! debug_counter::configure("rewrite-skip=1,rewrite-count=2")?; // or RINGTAPE_DEBUG_COUNTER
//! let ran: Vec<bool> = (0..4).map(|_| debug_counter::should_execute("rewrite")).collect();
//! assert_eq!(ran, [false, true, true, false]);
//! # Ok::<(), ringtape::Error>(())
//! ```
//!
//! `ringtape bisect TAG -- CMD` does the search.

use crate::{
    Error, ErrorKind, config, lifecycle,
    live::echo,
    lock::{HeldAcrossFork, Lock},
    registry::REGISTRY,
    session,
    site::ENABLED,
    totals,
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

/// They form a list that only grows, so asking takes no lock.
struct Counter {
    tag: String,
    count: AtomicI64,
    skip: AtomicI64,
    limit: AtomicI64,
    metric: AtomicU16,
    next: OnceLock<&'static Counter>,
}

static FIRST: OnceLock<&'static Counter> = OnceLock::new();
static CHANGING: Lock<()> = Lock::new(());
static HAS_READ_ENVIRONMENT: AtomicBool = AtomicBool::new(false);
static PRINTS_AT_EXIT: AtomicBool = AtomicBool::new(false);
/// A file that `ringtape bisect` learns the counts from.
static MARKS: OnceLock<PathBuf> = OnceLock::new();

pub(crate) fn fork_lock() -> &'static dyn HeldAcrossFork {
    &CHANGING
}

fn counters() -> impl Iterator<Item = &'static Counter> {
    std::iter::successors(FIRST.get().copied(), |counter| counter.next.get().copied())
}

fn find(tag: &str) -> Option<&'static Counter> {
    counters().find(|counter| counter.tag == tag)
}

/// The caller holds [`CHANGING`].
fn apply(tag: &str, settings: &[Setting]) {
    let counter = find(tag).unwrap_or_else(|| {
        let (count, skip, metric, next) = Default::default();
        let counter = Counter { tag: tag.into(), count, skip, limit: (-1).into(), metric, next };
        let link = counters().last().map_or(&FIRST, |last| &last.next);
        link.get_or_init(|| Box::leak(Box::new(counter)))
    });
    for setting in settings {
        match *setting {
            Setting::Skip(skip) => counter.skip.store(skip, Relaxed),
            Setting::Count(limit) => counter.limit.store(limit, Relaxed),
        }
    }
    counter.publish();
}

/// Applies settings that [`parse`] has passed. The caller holds [`CHANGING`].
fn apply_all(settings: &str, print: bool) {
    parse(settings).into_iter().flatten().for_each(|(tag, setting)| apply(tag, &[setting]));
    if let Some(path) = config::variable("RINGTAPE_DEBUG_COUNTER_MARK") {
        MARKS.get_or_init(|| path.into());
        lifecycle::watch_exit();
    }
    if print {
        PRINTS_AT_EXIT.store(true, Relaxed);
        lifecycle::watch_exit();
    }
}

fn read_environment() {
    if ENABLED
        && !HAS_READ_ENVIRONMENT.load(Acquire)
        && let Some(_changing) = CHANGING.lock()
        && !HAS_READ_ENVIRONMENT.load(Acquire)
    {
        match config::debug_counter_variables() {
            Ok(config) => apply_all(&config.debug_counter, config.print_debug_counter),
            Err(error) => echo::remark(&error),
        }
        HAS_READ_ENVIRONMENT.store(true, Release);
    }
}

/// For `init`, which has read the variables itself.
pub(crate) fn set_up(config: &crate::Config) {
    let _changing = CHANGING.lock();
    apply_all(&config.debug_counter, config.print_debug_counter);
    HAS_READ_ENVIRONMENT.store(true, Release);
}

/// Copies all counters into a new recording.
pub(crate) fn publish_all() {
    counters().for_each(|counter| _ = counter.publish());
}

impl Counter {
    /// Keeps its figures in the file, where they survive a crash.
    fn publish(&self) -> Option<()> {
        let session = session::existing()?;
        if self.metric.load(Relaxed) == 0 {
            let kind = (MetricKind::DebugCounter, Unit::Plain);
            self.metric.store(REGISTRY.lock()?.metric(kind, &self.tag, &[])?, Relaxed);
        }
        let cell =
            totals::shared_cell(session, Kind::DebugCounter, self.metric.load(Relaxed), |_| {})?;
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

/// Adds a counter that skips `skip` executions, then allows `count`. A negative `skip` allows all,
/// and a negative `count` all after the skipped ones. It is an error if the tag is known.
pub fn add(tag: &str, skip: i64, count: i64) -> Result<(), Error> {
    read_environment();
    let _changing = CHANGING.lock().ok_or_else(Error::reentered)?;
    if find(tag).is_some() {
        let problem = format_args!("the debug counter {tag:?} exists already");
        return Err(Error::new(ErrorKind::InvalidSetting, problem));
    }
    apply(tag, &[Setting::Skip(skip), Setting::Count(count)]);
    Ok(())
}

/// Applies `tag-skip=N,tag-count=M,…`, as `RINGTAPE_DEBUG_COUNTER` does: for a program's own flag.
/// After an error, none of the items has been applied.
pub fn configure(settings: &str) -> Result<(), Error> {
    parse(settings).map_err(|problem| Error::new(ErrorKind::InvalidSetting, problem))?;
    read_environment();
    let _changing = CHANGING.lock().ok_or_else(Error::reentered)?;
    apply_all(settings, false);
    Ok(())
}

/// Has the [`report`] printed to stderr at exit, as `RINGTAPE_PRINT_DEBUG_COUNTER` does.
pub fn print_at_exit() {
    read_environment();
    let _changing = CHANGING.lock();
    apply_all("", true);
}

/// Counts an execution of `tag`, and says whether it is to happen. An unknown tag always is.
#[inline]
pub fn should_execute(tag: &str) -> bool {
    !ENABLED || count_execution(tag)
}

fn count_execution(tag: &str) -> bool {
    read_environment();
    let Some(counter) = find(tag) else { return true };
    let count = counter.count.fetch_add(1, Relaxed) + 1;
    session::current().and_then(|_| counter.publish());
    if count.count_ones() == 1 {
        counter.mark(count);
    }
    executes(count, counter.skip.load(Relaxed), counter.limit.load(Relaxed))
}

/// Calls `action` if [`should_execute`] says so.
#[inline]
pub fn run<T>(tag: &str, action: impl FnOnce() -> T) -> Option<T> {
    should_execute(tag).then(action)
}

/// Whether any counter, or the report, was asked for.
pub fn is_active() -> bool {
    read_environment();
    FIRST.get().is_some() || PRINTS_AT_EXIT.load(Relaxed)
}

/// A heading, then a line for each counter by name: its tag, and `{count,skip,limit}`.
pub fn report() -> String {
    read_environment();
    let mut sorted: Vec<_> = counters().collect();
    sorted.sort_by_key(|counter| &counter.tag);
    let mut report = "DebugCounter counters:\n".to_owned();
    for Counter { tag, count, skip, limit, .. } in sorted {
        let [count, skip, limit] = [count, skip, limit].map(|figure| figure.load(Relaxed));
        let tag = ringtape_format::text::escape(tag);
        let _ = writeln!(report, "{tag:<32}: {{{count},{skip},{limit}}}");
    }
    report
}

pub(crate) fn at_exit() {
    counters().for_each(|counter| counter.mark(counter.count.load(Relaxed)));
    if PRINTS_AT_EXIT.load(Relaxed) {
        echo::write(report().as_bytes());
    }
}
