//! The stretches in which a slow span's thread was on no core.

use super::{SlowSpan, as_text, cause_name, tid};
use crate::{
    source::{ThreadLog, Trace},
    spans::time_around,
    stream::{Merge, RawKind},
};
use ringtape_format::{
    causes::{Cause, OffCore},
    order::OrderBy,
};
use serde::Serialize;
use std::{cmp::Reverse, ops::Range};

/// A stretch of time in which a thread was on no core.
#[derive(Clone, Copy, Serialize)]
pub struct Stretch<'t> {
    /// Whether the thread was blocked or preempted.
    #[serde(serialize_with = "cause_name")]
    pub cause: Cause,
    /// When the stretch began.
    #[serde(rename = "time_ns", serialize_with = "as_text")]
    pub time: u64,
    /// How long the stretch lasted.
    #[serde(rename = "duration_ns")]
    pub duration: u64,
    /// The thread.
    #[serde(rename = "tid", serialize_with = "tid")]
    pub thread: &'t ThreadLog,
}

/// The stretches in a span, or in the polls of an async span, as far as the rings still have them. In
/// order.
pub(super) fn off_core<'t>(trace: &'t Trace, span: &SlowSpan<'t>) -> Vec<Stretch<'t>> {
    let has_switches = span.causes.is_some_and(|it| it.switches > 0);
    let Some(id) = span.begin.filter(|_| has_switches) else { return Vec::new() };
    let (run, is_plain) = (span.run, span.is_plain());
    let window = time_around(span.start, span.duration).between(span.start, u64::MAX);
    let filter = if is_plain { window.on_thread_of(id) } else { window.in_run_of(id) };
    let mut merge = Merge::quiet(trace, &filter.with_polls().with_off_core());
    // By the thread's index: when it worked for the span.
    let mut work = vec![Vec::<Range<u64>>::new(); run.threads.len()];
    let mut all = Vec::new();
    while let Some(record) = merge.next() {
        let Some(work) = work.get_mut(record.thread.index) else { continue };
        match record.kind {
            RawKind::Enter if record.parent_id() == Some(id) => work.push(record.time..span.end()),
            RawKind::Leave if record.parent_id() == Some(id) => {
                work.last_mut().into_iter().for_each(|poll| poll.end = record.time);
            }
            RawKind::OffCore => all.extend(OffCore::all_in(record.payload).map(|it| Stretch {
                thread: record.thread,
                time: run.time(it.start),
                duration: it.length,
                cause: it.cause,
            })),
            _ => {}
        }
    }
    all.retain(|it| {
        let (middle, polls) = (it.time.saturating_add(it.duration / 2), &work[it.thread.index]);
        let poll = polls.get(polls.partition_point(|poll| poll.end <= middle));
        let whole = span.start..span.end();
        (if is_plain { Some(&whole) } else { poll }).is_some_and(|time| time.contains(&middle))
    });
    all.order_by_key(|it| it.time);
    all
}

/// The `count` longest stretches, in order.
pub fn longest_stretches<'t>(all: &[Stretch<'t>], count: usize) -> Vec<Stretch<'t>> {
    let mut longest = all.to_vec();
    longest.order_by_key(|it| Reverse(it.duration));
    longest.truncate(count);
    longest.order_by_key(|it| it.time);
    longest
}
