//! What every thread recorded while a span lasted.

use super::{Inside, SlowSpan, inside::InsideTally};
use crate::{
    source::{Run, ThreadLog, Trace},
    spans::{
        Around, Closed, Visitor, find_ends,
        paths::{Path, ROOT},
        slack, walk_threads,
    },
    stats::{Owner, coverage::end_of},
    stream::{Entry, Filter, RawKind, Record, RecordRef, SpanId},
};
use ringtape_format::locks;
use serde::Serialize;
use std::collections::VecDeque;

/// A thread that ended so many nanoseconds before a span, or the span's own duration, is still listed.
const LATELY: u64 = 10_000_000;

/// How much of a thread's records of that time the files hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum History {
    /// All records: if there is none, the thread recorded nothing.
    Whole,
    /// Some records, and others may be gone.
    Partial,
    /// No records, and the thread may have had some.
    #[default]
    Gone,
}

impl History {
    /// The word that JSON has for this state.
    pub const fn as_str(self) -> &'static str {
        ["whole", "partial", "gone"][self as usize]
    }
}

/// What one thread did. Its spans have their durations, if the files hold their ends.
#[derive(Serialize)]
pub struct Activity<'t> {
    /// The thread's ids and name.
    #[serde(flatten)]
    pub owner: Owner,
    /// The thread's run.
    #[serde(skip)]
    pub run: &'t Run,
    /// The thread in that run.
    #[serde(skip)]
    pub thread: &'t ThreadLog,
    /// Whether the slow span began on this thread.
    #[serde(rename = "own")]
    pub is_own: bool,
    /// Whether the thread had ended before the slow span began.
    #[serde(rename = "ended_before")]
    pub has_ended: bool,
    /// Whether records of that time are gone, or a snapshot's filter may have left some out.
    pub history: History,
    /// The spans and contexts that the thread was in already, outermost first, each at about its start.
    pub inside: Vec<Record<'t>>,
    /// The thread's first and its last events and spans. The slow span is left out.
    pub events: Vec<Record<'t>>,
    /// How many events came between the two [halves](Self::halves) of `events`.
    pub omitted: u64,
    /// The thread's last record before the slow span began, which may end a span. Absent on that span's
    /// own thread, and if a nearer record may be gone.
    pub before: Option<Record<'t>>,
    /// The thread's first record after the slow span ended. It is absent in the same cases as `before`.
    pub after: Option<Record<'t>>,
}

impl<'t> Activity<'t> {
    /// The thread's events before and after those that are omitted.
    pub fn halves(&self) -> (&[Record<'t>], &[Record<'t>]) {
        self.events.split_at(self.events.len().div_ceil(2))
    }

    /// Keeps no more than `limit` events: its first and its last ones.
    pub fn shorten(&mut self, limit: usize) {
        if self.events.len() > limit {
            self.omitted +=
                self.events.drain(limit.div_ceil(2)..self.events.len() - limit / 2).len() as u64;
        }
    }

    /// How many events the thread has of that time, kept or omitted.
    pub fn count(&self) -> u64 {
        self.events.len() as u64 + self.omitted
    }
}

/// What the threads of all runs did while a span lasted.
#[derive(Default, Serialize)]
pub struct Surroundings<'t> {
    /// The history of the span's own thread.
    pub history: History,
    /// Where the span's own time went.
    #[serde(flatten)]
    pub inside: Inside<'t>,
    /// The threads, the span's own first. Threads that had long ended, or not yet begun, are left out.
    pub threads: Vec<Activity<'t>>,
    /// Whether threads are gone without a trace, so that the list may lack some.
    #[serde(rename = "unknown_threads")]
    pub has_unknown_threads: bool,
    /// Whether another thread recorded something inside the span, or inside a span that its thread
    /// began later.
    #[serde(skip)]
    pub(super) has_helpers: bool,
}

impl<'t> Surroundings<'t> {
    /// Keeps the first and the last records of each thread, `limit` in all.
    pub(super) fn of(trace: &'t Trace, span: &SlowSpan<'t>, limit: usize) -> Self {
        let was_going = |run: &Run| {
            run.index == span.run.index
                || run.start() <= span.end() && end_of(trace, run) >= span.start
        };
        let going = Vec::from_iter(trace.runs.iter().map(was_going));
        let has_unknown_threads =
            trace.runs.iter().any(|run| going[run.index] && run.unattributed() != (0, 0));
        let (own, end) = (span.starter(), span.end());
        let lately = span.start.saturating_sub(span.duration.max(LATELY));
        let threads = Filter::all().threads_that(move |run, it| {
            going[run.index]
                && (run.may_have_recorded(it, lately, end) || (run.index, it.serial) == own)
        });
        // What the span's own thread did before the call does not lie in the span.
        let read = |is_own: bool, since| {
            let is_wanted =
                move |run: &Run, it: &ThreadLog| ((run.index, it.serial) == own) == is_own;
            let threads = threads.clone().threads_that(is_wanted);
            Self::during(trace, &threads, (since, end), Some(span), limit)
        };
        let mut all = read(true, span.called());
        let others = read(false, span.start);
        all.threads.extend(others.threads);
        all.has_helpers = others.has_helpers;
        let history =
            all.threads.first().filter(|it| it.is_own).map_or(History::Gone, |it| it.history);
        Self { history, has_unknown_threads, ..all }
    }

    fn during(
        trace: &'t Trace,
        threads: &Filter,
        times: (u64, u64),
        span: Option<&SlowSpan<'t>>,
        limit: usize,
    ) -> Self {
        // Reading goes on past the end, as only a later record tells what a silent thread was in.
        let window = threads.clone().between(times.0, u64::MAX);
        let mut all = Self::default();
        for reader in walk_threads(trace, &window, |run, it, before| {
            ThreadReader::new(run, it, before, times, span, limit)
        }) {
            let ThreadReader { mut activity, last, own, has_lost, is_helper, .. } = reader;
            all.has_helpers |= is_helper;
            activity.events.extend(last);
            activity.history = match has_lost || activity.run.notes.has_damage() {
                false => History::Whole,
                true if activity.count() == 0 => History::Gone,
                true => History::Partial,
            };
            all.threads.push(activity);
            all.inside = own.map_or(all.inside, |(_, tally)| tally.finish());
        }
        let records =
            all.threads.iter_mut().flat_map(|it| it.inside.iter_mut().chain(&mut it.events));
        find_ends(
            trace,
            records.map(|it| &mut it.entry),
            times.1.saturating_sub(slack(times.1 - times.0)),
        );
        all
    }
}

impl<'t> Activity<'t> {
    /// What some threads did between two times, with up to `limit` records of each.
    pub(crate) fn during(
        trace: &'t Trace,
        threads: &Filter,
        times: (u64, u64),
        limit: usize,
    ) -> Vec<Self> {
        Surroundings::during(trace, threads, times, None, limit).threads
    }
}

/// The spans and contexts that some threads were in at one moment.
pub(super) fn open_at<'t>(
    trace: &'t Trace,
    threads: &Filter,
    time: u64,
) -> impl Iterator<Item = Record<'t>> {
    Activity::during(trace, threads, (time, time), 0).into_iter().flat_map(|it| it.inside)
}

/// Reads one thread's [`Activity`].
struct ThreadReader<'t> {
    activity: Activity<'t>,
    /// The events after the first half of `limit`.
    last: VecDeque<Record<'t>>,
    limit: usize,
    start: u64,
    end: u64,
    /// The record that began the slow span.
    slow: Option<SpanId>,
    /// If that is a plain span of this thread: the record's number, and what lies inside the span.
    own: Option<(u64, InsideTally<'t>)>,
    has_lost: bool,
    is_over: bool,
    /// See [`Surroundings::has_helpers`].
    is_helper: bool,
}

impl<'t> ThreadReader<'t> {
    fn new(
        run: &'t Run,
        thread: &'t ThreadLog,
        before: Option<Record<'t>>,
        (start, end): (u64, u64),
        span: Option<&SlowSpan<'t>>,
        limit: usize,
    ) -> Self {
        let starter = span.map(SlowSpan::starter);
        let (is_own, slow) =
            (starter == Some((run.index, thread.serial)), span.and_then(|it| it.begin));
        let own =
            slow.filter(|_| is_own && span.is_some_and(SlowSpan::is_plain)).map(|id| id.number);
        let (history, inside, events, omitted, after) = Default::default();
        let before = before.filter(|_| !is_own);
        let owner = Owner::of_log(run, thread);
        Self {
            activity: Activity {
                owner,
                run,
                thread,
                is_own,
                has_ended: !is_own && !run.may_have_recorded(thread, start, u64::MAX),
                history,
                inside,
                events,
                omitted,
                before,
                after,
            },
            last: VecDeque::new(),
            limit,
            start,
            // On its own thread, a span's records bound it better than its times do.
            end: end
                .saturating_add(own.filter(|&it| thread.has(it)).map_or(0, |_| slack(end - start))),
            slow,
            own: own.map(|number| (number, InsideTally::new())),
            has_lost: thread.dropped > 0 || run.is_filtered || run.has_gap(thread, start, end),
            is_over: false,
            is_helper: false,
        }
    }

    fn push(&mut self, record: &RecordRef<'t, '_>) {
        if self.activity.events.len() < self.limit.div_ceil(2) {
            return self.activity.events.push(record.keep());
        }
        self.last.push_back(record.keep());
        if self.last.len() > self.limit / 2 {
            self.last.pop_front();
            self.activity.omitted += 1;
        }
    }
}

impl<'t> Visitor<'t> for ThreadReader<'t> {
    /// The path of a span inside the slow span.
    type Data = Option<Path>;

    fn see(&mut self, record: &RecordRef<'t, '_>, _: &mut Around<'t, Self::Data>) -> bool {
        let is_itself = self.slow.is_some() && record.span_id() == self.slow;
        self.is_over |=
            record.time > self.end && !is_itself && !matches!(record.kind, RawKind::Open { .. });
        if let Some((parent, slow)) = record.parent_id().zip(self.slow) {
            self.is_helper |= (parent.run, parent.thread) == (slow.run, slow.thread)
                && parent.number >= slow.number;
        }
        let is_next = || record.number == 0 || record.thread.has(record.number - 1);
        if self.is_over
            && !self.activity.is_own
            && record.site.is_some()
            && record.time > self.end
            && is_next()
        {
            self.activity.after.get_or_insert_with(|| record.keep());
        }
        let own = self.own.as_ref().map(|it| it.0);
        // Nothing tells when records were dropped or filtered out, so any silence may be false.
        if let Some((own, tally)) = &mut self.own
            && record.number >= *own
            && !self.is_over
            && record.thread.dropped == 0
            && !record.run.is_filtered
        {
            tally.see(record);
        }
        match record.kind {
            RawKind::End { .. } => self.is_over |= is_itself && own.is_some(),
            RawKind::Open { began } if began <= self.end && !is_itself => {
                let entry = &Entry { time: began, ..*record.entry };
                let scope = RecordRef { entry, ..*record };
                // A span that began meanwhile is restated because its beginning lies in a gap.
                match own.map_or(began <= self.start, |own| record.number < own) {
                    true => self.activity.inside.push(scope.keep()),
                    false => self.push(&scope),
                }
            }
            _ if self.is_over || is_itself => {}
            RawKind::Lost { .. } => self.has_lost |= record.number > 0,
            RawKind::Open { .. } => {}
            _ if own.is_some_and(|own| record.number < own) => {}
            // A contended lock leaves a hold at each turn, and the holds would crowd out all else.
            _ if record.site.is_some_and(locks::is_hold) => {}
            _ => self.push(record),
        }
        !record.is_async()
    }

    fn begin(
        &mut self,
        record: &RecordRef<'t, '_>,
        around: &mut Around<'t, Self::Data>,
    ) -> Self::Data {
        let (_, tally) = self.own.as_mut().filter(|_| record.is_span())?;
        if record.span_id() == self.slow {
            return Some(ROOT);
        }
        tally.begin(around.innermost(record)?.data?, &record.site?.name)
    }

    fn end(&mut self, closed: &mut Closed<'t, Self::Data>, _: &mut Around<'t, Self::Data>) {
        let Some((timing, id)) =
            closed.timing().filter(|_| closed.entry.is_span()).zip(closed.entry.span_id())
        else {
            return;
        };
        let (older, newer) = self.last.as_mut_slices();
        for records in [&mut self.activity.inside[..], &mut self.activity.events, older, newer] {
            if let Ok(at) = records.binary_search_by_key(&id.number, |it| it.entry.number) {
                records[at].entry.complete(Some(timing));
            }
        }
        if let Some(((_, tally), path)) =
            self.own.as_mut().zip(closed.span.data.filter(|&it| it != ROOT))
        {
            tally.end(path, closed, timing.duration);
        }
    }

    fn is_done(&self) -> bool {
        self.is_over
    }
}
