//! What every thread recorded while a span lasted.

use super::{Inside, SlowSpan, Stretch, coverage::end_of, off_core};
use crate::{
    source::{Run, ThreadLog, Trace},
    spans::{Closed, OpenSpans},
    stream::{Filter, Merge, RawKind, Record, RecordRef, Timing},
};
use ringtape_format::locks;
use std::collections::VecDeque;

/// How many records after the span are searched for the ends of spans that outlast it.
const LOOK_AHEAD: usize = 100_000;

/// A span's duration and the times of its records are converted apart, and differ by less.
pub(super) const CLOCK_SLACK: u64 = 1_000_000;

/// How much of a thread's records of that time the files hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum History {
    /// All: if there is none, the thread recorded nothing.
    Whole,
    /// Some, and others may be gone.
    Partial,
    /// None, and it may have had some.
    Gone,
}

impl History {
    pub const fn as_str(self) -> &'static str {
        ["whole", "partial", "gone"][self as usize]
    }
}

/// What one thread did.
pub struct Activity<'t> {
    pub run: &'t Run,
    pub thread: &'t ThreadLog,
    /// Whether the span began on it.
    pub is_own: bool,
    pub history: History,
    /// The spans and contexts that it was in already, outermost first, each at about its start.
    /// That of a span whose end was found is a `Begin` with a duration.
    pub inside: Vec<Record<'t>>,
    /// Its first events and `Begin`s, those with durations where known. The span is left out.
    pub first: Vec<Record<'t>>,
    /// How many came between `first` and `last`.
    pub omitted: u64,
    pub last: VecDeque<Record<'t>>,
    /// How many of the spans that it lists have not been seen to end.
    unended: usize,
}

#[derive(Default)]
pub struct Surroundings<'t> {
    /// The span's own thread first. Threads of all runs that were going then are here.
    pub threads: Vec<Activity<'t>>,
    pub inside: Inside<'t>,
    pub off_core: Vec<Stretch<'t>>,
    /// Whether threads are gone without a trace, so that the list may lack some.
    pub has_unknown_threads: bool,
}

impl<'t> Surroundings<'t> {
    /// Keeps the first and the last records of each thread, `limit` in all.
    pub fn of(trace: &'t Trace, span: &SlowSpan<'t>, limit: usize) -> Self {
        // It reads on past the span, as only a later record tells what a silent thread was in.
        let window = Filter::all().between(span.start, u64::MAX);
        let mut merge = Merge::quiet(trace, &window.clone().threads_that(|_, _| false));
        let (mut all, mut spans) = (Self::default(), OpenSpans::new(trace, &window));
        let was_going = |run: &&Run| {
            run.index == span.run.index
                || run.start() <= span.end() && end_of(trace, run) >= span.start
        };
        for run in trace.runs.iter().filter(was_going) {
            all.has_unknown_threads |= run.unattributed() != (0, 0);
            let tail = trace.tail_reader(run);
            for thread in &run.threads {
                merge.turn_to(run, thread);
                all.threads.push(Activity::new(run, thread, span));
                if let Some(silent) = all.read_thread(&mut merge, &mut spans, span, limit) {
                    silent.inside = tail(thread).open;
                    silent.inside.retain(|it| it.entry.time <= span.end());
                }
            }
        }
        all.threads.sort_by_key(|it| !it.is_own);
        all.inside.finish();
        all.off_core = off_core(trace, span);
        all
    }

    /// Whether the files hold all that the span's own thread recorded meanwhile.
    pub fn is_own_history_whole(&self) -> bool {
        self.own_history() == History::Whole
    }

    pub fn own_history(&self) -> History {
        self.threads.first().filter(|it| it.is_own).map_or(History::Gone, |it| it.history)
    }

    /// Fills in the last of `threads`, and returns it if it has no record from the span's start on.
    /// Each of `spans` has the index of the thread that began it, and its values if it may be a child.
    fn read_thread(
        &mut self,
        merge: &mut Merge<'t>,
        spans: &mut OpenSpans<'t, (usize, Vec<u8>)>,
        span: &SlowSpan<'t>,
        limit: usize,
    ) -> Option<&mut Activity<'t>> {
        let index = self.threads.len() - 1;
        let Activity { run, thread, is_own, .. } = self.threads[index];
        let mut has_lost = thread.dropped > 0 || run.has_gap(thread, span.start, span.end());
        // On its own thread, a span's records bound it better than its times do.
        let own = span.id.filter(|_| is_own && span.is_plain()).map(|id| id.number);
        let end = span.end().saturating_add(if own.is_some_and(|it| thread.has(it)) {
            CLOCK_SLACK
        } else {
            0
        });
        let (mut has_any, mut is_over, mut ahead) = (false, false, 0);
        while let Some(record) = merge.next() {
            let (activity, is_itself) =
                (&mut self.threads[index], span.id.is_some() && record.span_id() == span.id);
            has_any |= record.site.is_some();
            is_over |=
                record.time > end && !is_itself && !matches!(record.kind, RawKind::Open { .. });
            // Nothing tells when records were dropped, so any silence may be a false one.
            if own.is_some_and(|own| record.number >= own) && !is_over && thread.dropped == 0 {
                self.inside.follow(&record);
            }
            match record.kind {
                RawKind::End { .. } => is_over |= is_itself && own.is_some(),
                _ if is_over || is_itself => {}
                RawKind::Lost { .. } => has_lost |= record.number > 0,
                RawKind::Open { began } if began <= span.end() => {
                    let mut open = record.keep();
                    open.entry.time = began;
                    activity.unended += usize::from(record.is_span());
                    activity.inside.push(open);
                }
                RawKind::Open { .. } => {}
                _ if own.is_some_and(|own| record.number < own) => {}
                // A contended lock leaves one at each turn, and they would crowd out all else.
                _ if record.site.is_some_and(locks::is_hold) => {}
                _ => activity.push(&record, limit),
            }
            let values =
                || if own.is_some() && !is_over { record.payload.to_vec() } else { Vec::new() };
            spans.follow(&record, || (index, values()), |closed| self.close(&closed, own));
            ahead += usize::from(is_over);
            if is_over && (self.threads[index].unended == 0 || ahead > LOOK_AHEAD) {
                break;
            }
        }
        let activity = &mut self.threads[index];
        activity.history = match has_lost || run.notes.has_damage() {
            false => History::Whole,
            true if activity.count() == 0 => History::Gone,
            true => History::Partial,
        };
        (!has_any).then_some(activity)
    }

    /// `own` is the number of the slow span's record, if that is of the thread being read.
    fn close(&mut self, closed: &Closed<'t, '_, (usize, Vec<u8>)>, own: Option<u64>) {
        let entry = &closed.span.entry;
        let Some(timing) = closed.timing().filter(|_| entry.is_span()) else { return };
        let (starter, values) = &closed.span.data;
        self.threads[*starter].set_duration(entry.number, timing);
        own.and_then(|own| self.inside.close(closed, values, own));
    }
}

impl<'t> Activity<'t> {
    fn new(run: &'t Run, thread: &'t ThreadLog, span: &SlowSpan<'t>) -> Self {
        let starter = span.id.map_or(span.thread.serial, |id| id.thread);
        let is_own = (run.index, thread.serial) == (span.run.index, starter);
        let (inside, first, omitted, last, unended) = Default::default();
        Self { run, thread, is_own, history: History::Whole, inside, first, omitted, last, unended }
    }

    fn push(&mut self, record: &RecordRef<'t, '_>, limit: usize) {
        self.unended += usize::from(record.is_span());
        if self.first.len() < limit.div_ceil(2) {
            return self.first.push(record.keep());
        }
        self.last.push_back(record.keep());
        if self.last.len() > limit / 2
            && let Some(Record { entry, .. }) = self.last.pop_front()
        {
            self.omitted += 1;
            self.unended -= usize::from(entry.is_span() && entry.duration().is_none());
        }
    }

    /// Gives the span that began with record `number` its duration, if it is listed.
    fn set_duration(&mut self, number: u64, timing: Timing) {
        let (older, newer) = self.last.as_mut_slices();
        for records in [&mut self.inside[..], &mut self.first, older, newer] {
            if let Ok(at) = records.binary_search_by_key(&number, |it| it.entry.number)
                && records[at].entry.is_span()
                && records[at].entry.duration().is_none()
            {
                records[at].entry.complete(Some(timing));
                self.unended -= 1;
            }
        }
    }

    /// Keeps no more than `limit` records: its first and its last ones.
    pub fn shorten(&mut self, limit: usize) {
        let extra = (self.first.len() + self.last.len()).saturating_sub(limit);
        if extra > 0 {
            self.first.extend(self.last.drain(..));
            self.last = self.first.drain(limit.div_ceil(2)..).skip(extra).collect();
            self.omitted += extra as u64;
        }
    }

    /// How many records it has of that time, kept or omitted.
    pub fn count(&self) -> u64 {
        (self.first.len() + self.last.len()) as u64 + self.omitted
    }

    /// All records that were kept, in order.
    pub fn records(&self) -> impl Iterator<Item = RecordRef<'t, '_>> {
        self.first.iter().chain(&self.last).map(Record::record)
    }
}
