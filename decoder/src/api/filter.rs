//! Which records a question is about.

use super::error::ReadError;
use crate::{
    Level,
    stream::{Grep, Selection},
};
use std::{
    fmt,
    ops::{Bound, RangeBounds},
    time::SystemTime,
};

/// Chooses records as the options of `ringtape cat` do. Each call narrows it. Marks of loss and the
/// recorder's notes pass all but its times and threads.
///
/// ```
/// # let trace = ringtape_decoder::Trace::open("tests/samples/v1/archive.rtar")?;
/// use ringtape_decoder::Filter;
///
/// let filter = Filter::all().matching("id=2")?.grep("^match")?;
/// let messages = Vec::from_iter(trace.select(&filter)?.map(|record| record.message()));
/// assert_eq!(messages, ["the filter is now trace_poll", "order 2"]);
/// # Ok::<(), ringtape_decoder::ReadError>(())
/// ```
#[derive(Clone)]
pub struct Filter(pub(super) Selection);

impl Filter {
    /// Everything.
    pub fn all() -> Self {
        Self(Selection::all())
    }

    /// Only a range of time. Reading seeks to it, and does not scan.
    pub fn during(self, times: impl RangeBounds<SystemTime>) -> Self {
        let nanos = |bound: Bound<&SystemTime>, unbounded: u64, inward: i64| {
            let (Bound::Included(time) | Bound::Excluded(time)) = bound else { return unbounded };
            let nanos = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos();
            let step = if matches!(bound, Bound::Excluded(_)) { inward } else { 0 };
            u64::try_from(nanos).unwrap_or(u64::MAX).saturating_add_signed(step)
        };
        let (since, until) =
            (nanos(times.start_bound(), 0, 1), nanos(times.end_bound(), u64::MAX, -1));
        Self(self.0.between(since, until))
    }

    /// Only this level and those more severe.
    pub fn level(self, level: Level) -> Self {
        Self(self.0.at_level(level))
    }

    /// Only what a recorder's filter, such as `info,net=trace`, would let through.
    pub fn targets(self, filter: &str) -> Result<Self, ReadError> {
        ringtape_format::filter::check(filter).map_err(ReadError::invalid)?;
        Ok(Self(self.0.allowed_by(filter)))
    }

    /// Only these threads, by name or id. A `*` in a name matches anything.
    pub fn threads(self, names: impl IntoIterator<Item: AsRef<str>>) -> Result<Self, ReadError> {
        self.0.on_threads(names).map(Self).map_err(ReadError::of)
    }

    /// Only records for which a condition holds, written as for `--where`: `id=4711`,
    /// `order.price>=100`, `duration>2ms`, `path~^/api`.
    pub fn matching(self, condition: &str) -> Result<Self, ReadError> {
        Ok(Self(self.0.matching(condition.parse().map_err(ReadError::invalid)?)))
    }

    /// Only messages that match a regular expression, or contain it as text. It replaces any
    /// earlier pattern.
    pub fn grep(self, pattern: &str) -> Result<Self, ReadError> {
        Ok(Self(self.0.with_grep(Some(Grep::new(pattern, false).map_err(ReadError::of)?))))
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Filter").finish_non_exhaustive()
    }
}
