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
//!
//! A tag that is not named always executes, and is not counted. `skip` is 0 by default, and a negative
//! one allows all; `count` is −1, and a negative one allows all after the skipped ones. Numbers are
//! decimal, `0x`, `0b`, `0o`, or octal with a leading zero. The counts are exact under threads, survive
//! a crash, and show in `ringtape stats`.

use crate::{
    base::{
        error::{Error, ErrorKind},
        levels::ENABLED,
    },
    control,
    metric::debug_counters::{self, CHANGING},
};
use ringtape_format::debug_counter::{Setting, parse};

fn read_environment() {
    if debug_counters::read_environment() {
        watch_exit();
    }
}

fn watch_exit() {
    if debug_counters::has_work_at_exit() {
        control::watch_exit();
    }
}

/// Adds a counter that skips `skip` executions, then allows `count`. A negative `skip` allows all,
/// and a negative `count` all after the skipped ones. It is an error if the tag is known.
pub fn add(tag: &str, skip: i64, count: i64) -> Result<(), Error> {
    read_environment();
    let _changing = CHANGING.lock().ok_or_else(Error::reentered)?;
    if debug_counters::find(tag).is_some() {
        let problem = format_args!("the debug counter {tag:?} exists already");
        return Err(Error::new(ErrorKind::InvalidSetting, problem));
    }
    debug_counters::apply(tag, &[Setting::Skip(skip), Setting::Count(count)]);
    Ok(())
}

/// Applies `tag-skip=N,tag-count=M,…`, as `RINGTAPE_DEBUG_COUNTER` does: for a program's own flag.
/// After an error, none of the items has been applied.
pub fn configure(settings: &str) -> Result<(), Error> {
    parse(settings).map_err(|problem| Error::new(ErrorKind::InvalidSetting, problem))?;
    read_environment();
    let _changing = CHANGING.lock().ok_or_else(Error::reentered)?;
    debug_counters::apply_all(settings, false);
    Ok(())
}

/// Has the [`report`] printed to stderr at exit, as `RINGTAPE_PRINT_DEBUG_COUNTER` does.
pub fn print_at_exit() {
    read_environment();
    let _changing = CHANGING.lock();
    debug_counters::apply_all("", true);
    watch_exit();
}

/// Counts an execution of `tag`, and says whether it is to happen. An unknown tag always is.
#[inline]
pub fn should_execute(tag: &str) -> bool {
    !ENABLED || count_execution(tag)
}

fn count_execution(tag: &str) -> bool {
    read_environment();
    debug_counters::find(tag).is_none_or(|counter| counter.count(control::prepare_run()))
}

/// Calls `action` if [`should_execute`] says so.
#[inline]
pub fn run<T>(tag: &str, action: impl FnOnce() -> T) -> Option<T> {
    should_execute(tag).then(action)
}

/// Whether any counter, or the report, was asked for.
pub fn is_active() -> bool {
    read_environment();
    debug_counters::is_active()
}

/// A heading, then a line for each counter by name: its tag, and `{count,skip,limit}`.
pub fn report() -> String {
    read_environment();
    debug_counters::report()
}
