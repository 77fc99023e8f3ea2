//! What every thread recorded while a span lasted.

use super::{SlowSpan, metrics::end_of};
use crate::{
    source::{Run, ThreadLog, Trace},
    stream::{Kind, Merge, OwnedRecord, Record, Selection, SpanId},
};
use ringtape_format::catalog::SiteKind;
use std::collections::{HashMap, HashSet, VecDeque};

/// How many records after the span are searched for the ends of spans that outlast it.
const LOOK_AHEAD: usize = 100_000;

/// A span's duration and the times of its records are converted apart, and differ by less.
const CLOCK_SLACK: u64 = 1_000_000;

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
    pub inside: Vec<OwnedRecord<'t>>,
    /// Its first events and `Begin`s, those with durations where known. The span is left out.
    pub first: Vec<OwnedRecord<'t>>,
    /// How many came between `first` and `last`.
    pub omitted: u64,
    pub last: VecDeque<OwnedRecord<'t>>,
}

/// The spans of one name directly inside the slow one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Children<'t> {
    pub name: &'t str,
    pub count: u64,
    pub total: u64,
    pub longest: u64,
}

pub struct Surroundings<'t> {
    /// The span's own thread first. Threads of all runs that were going then are here.
    pub threads: Vec<Activity<'t>>,
    /// By total time, greatest first. Some may be missing unless the own thread's history is whole.
    pub children: Vec<Children<'t>>,
    /// Whether threads are gone without a trace, so that the list may lack some.
    pub has_unknown_threads: bool,
    /// The durations of the spans that were seen to end.
    durations: HashMap<SpanId, u64>,
    /// The listed spans that were not.
    unended: HashSet<SpanId>,
}

impl<'t> Surroundings<'t> {
    /// Keeps the first and the last records of each thread, `limit` in all.
    pub fn of(trace: &'t Trace, span: &SlowSpan<'t>, limit: usize) -> Self {
        let (threads, children, durations, unended) = Default::default();
        let mut all = Self { threads, children, has_unknown_threads: false, durations, unended };
        let was_going = |run: &&Run| {
            run.index == span.run.index
                || run.start() <= span.end() && end_of(trace, run) >= span.start
        };
        for run in trace.runs.iter().filter(was_going) {
            all.has_unknown_threads |= run.unattributed() != (0, 0);
            for (thread, tail) in run.threads.iter().zip(trace.tails(run)) {
                let activity = all.read_thread(trace, (run, thread), span, tail.open, limit);
                all.threads.push(activity);
            }
        }
        for it in &mut all.threads {
            for OwnedRecord { entry, .. } in
                it.inside.iter_mut().chain(&mut it.first).chain(&mut it.last)
            {
                if let Some(&duration) = entry.span_id().and_then(|id| all.durations.get(&id)) {
                    entry.kind = Kind::Begin { duration: Some(duration) };
                }
            }
        }
        all.threads.sort_by_key(|it| !it.is_own);
        all.children.sort_by_key(|it| std::cmp::Reverse(it.total));
        all
    }

    /// Whether the files hold all that the span's own thread recorded meanwhile.
    pub fn is_own_history_whole(&self) -> bool {
        self.own_history() == History::Whole
    }

    pub fn own_history(&self) -> History {
        self.threads.first().filter(|it| it.is_own).map_or(History::Gone, |it| it.history)
    }

    fn read_thread(
        &mut self,
        trace: &'t Trace,
        (run, thread): (&'t Run, &'t ThreadLog),
        span: &SlowSpan<'t>,
        never_ended: Vec<OwnedRecord<'t>>,
        limit: usize,
    ) -> Activity<'t> {
        let (index, serial) = (run.index, thread.serial);
        let is_own =
            index == span.run.index && serial == span.id.map_or(span.thread.serial, |id| id.thread);
        let (inside, first, last) = Default::default();
        let history = History::Whole;
        let mut activity =
            Activity { run, thread, is_own, history, inside, first, omitted: 0, last };
        let mut has_lost = thread.dropped > 0 || run.has_gap(thread, span.start, span.end());
        // On its own thread, a span's records bound it better than its times do.
        let own =
            span.id.filter(|_| is_own && span.site.is_some_and(|it| it.kind == SiteKind::Span));
        let has_begin = own.is_some_and(|own| thread.has(own.number));
        let end = span.end().saturating_add(if has_begin { CLOCK_SLACK } else { 0 });
        let (mut has_any, mut is_over, mut ahead, mut child) = (false, false, 0, None);

        // It reads on past the span, as only a later record tells what a silent thread was in.
        let selection = Selection::all().between(span.start, u64::MAX);
        let selection = selection.threads(move |run, it| (run.index, it.serial) == (index, serial));
        let mut merge = Merge::new(trace, &selection);
        let mut waiting = HashSet::new();
        while let Some(record) = merge.next() {
            let id = record.span_id();
            has_any |= record.site.is_some();
            if id.is_some() && id == span.id {
                is_over |= own.is_some() && matches!(record.kind, Kind::End { .. });
                continue;
            }
            let is_late = record.time > end && !matches!(record.kind, Kind::Open { .. });
            is_over |= is_late;
            match (record.kind, id) {
                (Kind::End { duration, .. }, Some(id)) => {
                    if waiting.remove(&id) | self.unended.remove(&id)
                        || !is_over && id.thread != serial
                    {
                        self.durations.insert(id, duration);
                    }
                    if child.take_if(|child| *child == id).is_some() && !is_over {
                        self.add_child(&record, duration);
                    }
                }
                _ if is_over => {}
                (Kind::Lost { .. }, _) => has_lost |= record.number > 0,
                (Kind::Open { began }, _) if began <= span.end() => {
                    waiting.extend(id.filter(|_| record.is_span()));
                    let mut open = record.keep();
                    open.entry.time = began;
                    activity.inside.push(open);
                }
                (Kind::Open { .. }, _) => {}
                _ if own.is_some_and(|own| record.number < own.number) => {}
                _ => {
                    waiting.extend(id.filter(|_| record.is_span()));
                    if own.is_some() && record.site.is_some_and(|it| it.kind == SiteKind::Span) {
                        child = child.or(id);
                    }
                    if let Some(id) = activity.push(&record, limit) {
                        waiting.remove(&id);
                        self.durations.remove(&id);
                    }
                }
            }
            ahead += usize::from(is_over);
            if is_over && (waiting.is_empty() || ahead > LOOK_AHEAD) {
                break;
            }
        }
        self.unended.extend(waiting);
        if !has_any {
            activity.inside = never_ended;
            activity.inside.retain(|it| it.entry.time <= span.end());
        }
        activity.history = match has_lost || trace.notes.has_damage() {
            false => History::Whole,
            true if activity.count() == 0 => History::Gone,
            true => History::Partial,
        };
        activity
    }

    fn add_child(&mut self, record: &Record<'t, '_>, duration: u64) {
        let name = record.site.map_or("", |site| &site.name);
        let at = self.children.iter().position(|it| it.name == name).unwrap_or_else(|| {
            self.children.push(Children { name, count: 0, total: 0, longest: 0 });
            self.children.len() - 1
        });
        let children = &mut self.children[at];
        children.count += 1;
        children.total = children.total.saturating_add(duration);
        children.longest = children.longest.max(duration);
    }
}

impl<'t> Activity<'t> {
    /// Adds a record. Returns the span that it has pushed out, if any.
    fn push(&mut self, record: &Record<'t, '_>, limit: usize) -> Option<SpanId> {
        if self.first.len() < limit.div_ceil(2) {
            self.first.push(record.keep());
            return None;
        }
        self.last.push_back(record.keep());
        let gone = (self.last.len() > limit / 2).then(|| self.last.pop_front())??;
        self.omitted += 1;
        gone.entry.span_id()
    }

    /// How many records it has of that time, kept or omitted.
    pub fn count(&self) -> u64 {
        (self.first.len() + self.last.len()) as u64 + self.omitted
    }

    /// All records that were kept, in order.
    pub fn records(&self) -> impl Iterator<Item = Record<'t, '_>> {
        self.first.iter().chain(&self.last).map(OwnedRecord::record)
    }
}
