//! What other threads did during a slow span. That is the only clue to a span without children,
//! such as a call into a library that waits for a lock of its own.

use super::sample::SampledSpan;
use crate::{Filter, Record, Trace, spans::paths::ROOT, stats::slowest::Activity, stream::RawKind};
use ringtape_format::order::OrderBy;
use serde::Serialize;
use std::cmp::Reverse;

/// During a span of fewer nanoseconds, other threads have too little time to tell anything.
const MIN_DURATION: u64 = 1_000_000;
/// How many records of each thread are looked at: its first and its last during the span.
const RECORDS: usize = 128;
/// Two spans end together if their ends differ by less than this part of the slow one.
const TOGETHER: u64 = 10;
/// A quiet thread has recorded fewer than one in so many of the records of the slow span's thread.
const QUIET: u64 = 100;

/// What other threads did during a span. These are coincidences in time, and need not be causes.
#[derive(Debug, Default, Serialize)]
pub struct Meanwhile {
    /// The spans that lasted for most of its time and ended with it, the longest first.
    pub spans: Vec<SlowNeighbour>,
    /// The first event in that time of each thread that seldom records, the earliest first.
    pub events: Vec<QuietThread>,
}

/// A span of another thread that was slow at the same time.
#[derive(Debug, Serialize)]
pub struct SlowNeighbour {
    /// The name of its thread, or else the id. Not escaped.
    pub thread: String,
    /// Its own name. Not escaped.
    pub name: String,
    /// How long it took.
    pub duration_ns: u64,
}

/// An event of a thread that seldom records.
#[derive(Debug, Serialize)]
pub struct QuietThread {
    /// The name of the thread, or else its id. Not escaped.
    pub thread: String,
    /// The event's message. Not escaped.
    pub message: String,
    /// How long after the slow span's start it came.
    pub offset_ns: u64,
}

impl Meanwhile {
    /// Empty unless `span` is a plain one that has most of its time outside any child.
    pub(super) fn of(trace: &Trace, span: &SampledSpan<'_>) -> Self {
        let own_time = span.parts.iter().find(|it| it.0 == ROOT).map_or(0, |it| it.1);
        if span.is_async || span.duration < MIN_DURATION || own_time <= span.duration / 2 {
            return Self::default();
        }
        let ((run, own), times) = (span.thread, (span.start, span.end));
        let others = Filter::all().threads_that(move |its_run, it| {
            its_run.index == run
                && it.index != own
                && its_run.may_have_recorded(it, times.0, times.1)
        });
        let threads = Activity::during(trace, &others, times, RECORDS);
        let mut spans = Vec::from_iter(threads.iter().filter_map(|it| slow_neighbour(it, span)));
        spans.order_by_key(|it| Reverse(it.duration_ns));
        let written = trace.runs[run].threads.get(own).map_or(0, |it| it.written);
        let quiet = threads.iter().filter(|it| it.thread.written < written / QUIET);
        let mut events = Vec::from_iter(quiet.filter_map(|it| {
            let event = it.events.iter().find(|it| it.entry.kind == RawKind::Event)?.record();
            let offset_ns = event.time.saturating_sub(span.start);
            Some(QuietThread { thread: event.thread_label(), message: event.message(), offset_ns })
        }));
        events.order_by_key(|it| it.offset_ns);
        Self { spans, events }
    }
}

/// The innermost plain span of a thread that has most of the time of `slow`, and ends with it.
fn slow_neighbour(thread: &Activity<'_>, slow: &SampledSpan<'_>) -> Option<SlowNeighbour> {
    let neighbour = |Record { entry, .. }: &Record<'_>| {
        let duration_ns = entry.duration().filter(|_| !entry.is_async())?;
        let end = entry.began().saturating_add(duration_ns);
        let overlap = end.min(slow.end).saturating_sub(entry.time.max(slow.start));
        let name = entry.site?.name.clone();
        (overlap > slow.duration / 2 && end.abs_diff(slow.end) < slow.duration / TOGETHER)
            .then(|| SlowNeighbour { thread: entry.thread_label(), name, duration_ns })
    };
    thread.inside.iter().chain(&thread.events).rev().find_map(neighbour)
}
