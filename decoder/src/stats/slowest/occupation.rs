//! What a thread did while a span waited for it: in a queue, or before the call.

use super::{as_text, tid};
use crate::{
    Cause, Filter, Record, Run, Trace,
    source::{Stacks, ThreadLog},
    spans::{
        Leg, LegKind, beginning_of,
        paths::{Path, Paths, ROOT},
    },
    stream::{Merge, RawKind, SpanId},
};
use ringtape_format::order::OrderBy;
use serde::{Serialize, Serializer};
use std::cmp::Reverse;

/// Work that took less than one in so many parts of the wait is left out, unless it is a backlog.
const MIN_PART: u64 = 10;
/// Through how many excerpts the search goes back for the start of a poll.
const LOOK_BACK: usize = 64;
/// Deeper spans count as a part of those around them.
const MAX_PATHS: usize = 256;

/// The spans of one name that a thread was in.
#[derive(Serialize)]
pub struct Work<'t> {
    /// The names from the outermost span down to the innermost that has most of its time.
    pub path: Vec<&'t str>,
    /// How many spans or polls at the end of that path the thread had; or 1, if one had nearly all of
    /// their time.
    pub count: u64,
    /// The time of those spans or polls within the wait.
    pub duration_ns: u64,
    /// The longest of those spans.
    pub span_id: SpanId,
    /// That span's message, if its values are known. Not escaped.
    pub message: String,
    /// What took most of that span or poll, if it was slow and the run recorded causes.
    #[serde(serialize_with = "cause_name")]
    pub cause: Option<Cause>,
    /// The stacks that were taken in that span or poll.
    pub stacks: Stacks<'t>,
}

fn cause_name<S: Serializer>(cause: &Option<Cause>, to: S) -> Result<S::Ok, S::Error> {
    cause.map(Cause::as_str).serialize(to)
}

/// What a thread did while a span waited for it.
#[derive(Serialize)]
pub struct Occupation<'t> {
    /// Whether the span was in a queue, or had not been called.
    pub kind: LegKind,
    /// The thread.
    #[serde(rename = "tid", serialize_with = "tid")]
    pub thread: &'t ThreadLog,
    /// When the wait began.
    #[serde(rename = "time_ns", serialize_with = "as_text")]
    pub start: u64,
    /// How long the wait lasted.
    pub duration_ns: u64,
    /// The thread's work, longest first. Spans that went on around the waiting span are not among them.
    pub work: Vec<Work<'t>>,
    /// The thread's last known event before the wait ended.
    pub last_event: Option<Record<'t>>,
    /// Whether the files hold all of the thread's records of that time.
    #[serde(rename = "whole")]
    pub is_whole: bool,
}

/// A plain span or a poll, as far as it lies within the wait.
struct Busy<'t> {
    start: u64,
    end: u64,
    name: &'t str,
    id: SpanId,
    cause: Option<Cause>,
    /// When the work began, which may be before the wait.
    began: u64,
    is_poll: bool,
}

impl<'t> Occupation<'t> {
    /// Reads the thread of a queue, or of the time before a call.
    pub(crate) fn of(trace: &'t Trace, run: &'t Run, wait: &Leg<'t>) -> Self {
        let Leg { kind, thread, start, end, .. } = *wait;
        let begun = thread.batches.partition_point(|it| run.time(it.start) <= start);
        let begun = thread.batches[..begun].iter().rev();
        let is_whole = begun.clone().next().is_some_and(|it| !it.is_excerpt)
            && !(run.is_filtered || thread.dropped > 0 || run.has_gap(thread, start, end));
        let excerpts = begun.clone().take(LOOK_BACK).take_while(|it| it.is_excerpt);
        let since = excerpts.last().or(begun.clone().next()).map_or(start, |it| run.time(it.start));
        let serial = thread.serial;
        let filter = Filter::all().between(since, end).in_run(run).with_polls();
        let mut merge = Merge::quiet(trace, &filter.threads_that(move |_, it| it.serial == serial));

        let (mut all, mut polls, mut last_event) = (Vec::new(), Vec::new(), None);
        while let Some(record) = merge.next() {
            let (began, name, id) = match record.kind {
                RawKind::Event => {
                    last_event = Some(record.keep());
                    continue;
                }
                RawKind::Enter => {
                    polls.push((record.parent_id(), record.time));
                    continue;
                }
                RawKind::Leave => {
                    let id = record.parent_id();
                    let entered = polls.iter().rposition(|it| it.0 == id);
                    let entered = entered.and_then(|at| Some(polls.drain(at..).next()?.1));
                    (entered.or(is_whole.then_some(since)), record.parent_name(), id)
                }
                RawKind::End { .. } if record.is_span() && !record.is_async() => {
                    (Some(record.called()), record.site.map(|it| &*it.name), record.span_id())
                }
                _ => continue,
            };
            if let (Some(began), Some(name), Some(id)) = (began, name, id)
                && record.time > start
            {
                let cause = record.finish.causes.map(|it| it.after_call());
                let (cause, is_poll) =
                    (cause.map(|it| it.verdict(it.measured)), record.kind == RawKind::Leave);
                all.push(Busy {
                    start: began.max(start),
                    end: record.time,
                    name,
                    id,
                    cause,
                    began,
                    is_poll,
                });
            }
        }
        let work = add_up(trace, all, wait);
        Self { kind, thread, start, duration_ns: wait.duration(), work, last_event, is_whole }
    }
}

/// The work that tells of a `wait`. `all` are in the order of their ends.
fn add_up<'t>(trace: &'t Trace, mut all: Vec<Busy<'t>>, wait: &Leg<'_>) -> Vec<Work<'t>> {
    all.reverse();
    // By path: the time, the count, and the longest.
    let mut sums = Vec::<(u64, u64, Option<&Busy<'t>>)>::new();
    let (mut paths, mut around) = (Paths::new(), Vec::<(u64, Path)>::new());
    for busy in &all {
        // The start of a plain span comes from its duration, so it is not exact.
        while around.pop_if(|it| busy.start.midpoint(busy.end) < it.0).is_some() {}
        let path = paths.below_bounded(around.last().map_or(ROOT, |it| it.1), busy.name, MAX_PATHS);
        sums.resize(paths.count(), (0, 0, None));
        if around.iter().all(|it| it.1 != path) {
            let (sum, length) = (&mut sums[path], |it: &Busy<'_>| it.end - it.start.min(it.end));
            let longest = sum.2.filter(|it| length(it) >= length(busy)).or(Some(busy));
            *sum = (sum.0 + length(busy), sum.1 + 1, longest);
            around.push((busy.start, path));
        }
    }
    let (sums, paths) = (&sums, &paths);
    let below = |above: Path| (1..sums.len()).filter(move |&it| paths.above(it) == above);
    let work = |top: Path| {
        let main = |&above: &Path| below(above).find(|&it| sums[it].0 > sums[top].0 / 2);
        let way = Vec::from_iter(std::iter::successors(Some(top), main));
        let (duration_ns, count, longest) = sums[*way.last()?];
        let &Busy { id: span_id, cause, began, end, is_poll, .. } = longest?;
        // One stall among quick spans is told of alone.
        let length = end.saturating_sub(began.max(wait.start));
        let (duration_ns, count) =
            if length > duration_ns / 4 * 3 { (length, 1) } else { (duration_ns, count) };
        let path = way.iter().map(|&it| paths.name(it)).collect();
        let message = beginning_of(trace, span_id).map(|it| it.message()).unwrap_or_default();
        let run = &trace.runs[span_id.run as usize];
        let stacks = run.stacks_in(span_id, (!is_poll).then_some((began, end)));
        // An async span's stacks are those of all its polls.
        let sampled = stacks.0.iter().map(|it| it.duration).fold(0, u64::saturating_add);
        let is_its_own = !is_poll
            || (sampled / 5 * 4..sampled.saturating_mul(2)).contains(&end.saturating_sub(began));
        let stacks = if is_its_own { stacks } else { Stacks::default() };
        Some(Work { path, count, duration_ns, span_id, message, cause, stacks })
    };
    let backlog = below(ROOT).filter(|_| wait.kind == LegKind::Queue).max_by_key(|&it| sums[it].0);
    let is_telling = |&it: &Path| {
        sums[it].0 >= wait.duration() / MIN_PART || Some(it) == backlog && sums[it].1 > 1
    };
    let mut found = Vec::from_iter(below(ROOT).filter(is_telling).filter_map(work));
    found.order_by_key(|it| Reverse(it.duration_ns));
    found
}
