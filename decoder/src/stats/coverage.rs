//! How much of its runs a result is about.

use crate::{
    source::{Run, ThreadLog, Trace},
    stream::{Filter, Rfc3339},
};
use ringtape_store::sys;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Extent {
    Run,
    /// A stretch of time that was asked for, or what has survived in the rings.
    Window,
}

/// What a result covers: whole runs, or a part of them. Every result has one.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Coverage {
    covers: Extent,
    since: Rfc3339,
    until: Rfc3339,
    #[serde(skip)]
    has_loss: bool,
}

/// No time at all, for others to [`join`](Coverage::join).
impl Default for Coverage {
    fn default() -> Self {
        Self { covers: Extent::Run, ..Self::of_window((u64::MAX, 0)) }
    }
}

impl Coverage {
    /// That of a figure which is taken from the records that pass a filter.
    pub fn of_records(trace: &Trace, filter: &Filter) -> Self {
        let lacks_records = |run: &Run| run.is_filtered || !is_whole(run, filter);
        let has_loss = trace.is_damaged() || trace.runs.iter().any(lacks_records);
        let is_all = filter.since <= trace.start() && filter.until >= trace.end();
        let covers = if is_all && !has_loss { Extent::Run } else { Extent::Window };
        Self { covers, has_loss, ..Self::of_window(window_of(trace, filter)) }
    }

    /// That of a run's totals, from its start to its end.
    pub fn of_totals(trace: &Trace, run: &Run) -> Self {
        Self { covers: Extent::Run, ..Self::of_window((run.start(), end_of(trace, run))) }
    }

    /// That of a figure which is complete for the time from `since` to `until`.
    pub fn of_window((since, until): (u64, u64)) -> Self {
        let (since, until) = (Rfc3339(since), Rfc3339(until));
        Self { covers: Extent::Window, since, until, has_loss: false }
    }

    /// Whether the result is of whole runs, and lacks nothing.
    pub fn is_whole_run(&self) -> bool {
        self.covers == Extent::Run
    }

    /// Whether the result is taken from records, and some that might have counted are gone.
    pub fn has_loss(&self) -> bool {
        self.has_loss
    }

    /// Its first and its last moment, in nanoseconds since 1970.
    pub fn times(&self) -> (u64, u64) {
        (self.since.0, self.until.0)
    }

    /// The same from the first to the last value that was found. Without any, `since` is after
    /// `until`, and the times stay.
    pub fn found_between(self, (since, until): (u64, u64)) -> Self {
        if since > until {
            return self;
        }
        Self { since: Rfc3339(since), until: Rfc3339(until), ..self }
    }

    /// The same, but not of whole runs if the result `lacks_some` of what they had.
    pub fn partial_if(self, lacks_some: bool) -> Self {
        Self { covers: if lacks_some { Extent::Window } else { self.covers }, ..self }
    }

    /// Widens it by what `other` covers, for a sum of two results.
    pub fn join(&mut self, other: &Self) {
        (self.since, self.until) = (self.since.min(other.since), self.until.max(other.until));
        self.covers = self.covers.max(other.covers);
        self.has_loss |= other.has_loss;
    }
}

/// Whether the files hold all that a run recorded in a window.
pub(super) fn is_whole(run: &Run, window: &Filter) -> bool {
    let is_whole = |it: &ThreadLog| it.dropped == 0 && !run.has_gap(it, window.since, window.until);
    run.unattributed() == (0, 0) && run.threads.iter().all(is_whole)
}

/// When a run's latest totals are from.
pub(super) fn end_of(trace: &Trace, run: &Run) -> u64 {
    trace.end_of(run).max(if run.is_alive() { sys::now(sys::Clock::Wall) } else { 0 })
}

/// The part of a filter's window in which the trace was going.
pub(super) fn window_of(trace: &Trace, filter: &Filter) -> (u64, u64) {
    let end = trace.runs.iter().map(|run| end_of(trace, run)).max().unwrap_or(0);
    let since = filter.since.max(trace.start()).min(filter.until);
    (since, filter.until.min(end).max(since))
}
