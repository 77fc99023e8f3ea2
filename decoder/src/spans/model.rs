//! Spans and contexts as stretches of time, each with its beginning, its end and its parents.

use crate::{
    source::ThreadLog,
    stream::{Entry, Finish, RawKind, Record, RecordRef, Timing},
};

/// What is known of a span or a context beside its first record.
pub struct Span<T = ()> {
    /// When the span was [called](Entry::called). What is inside it lies between this and its end.
    pub start: u64,
    /// For how long the span was its thread's innermost, inside the window and outside any gap. For an
    /// async span, all of its time inside the window.
    pub(super) self_time: u64,
    /// The span's children that do not lie on top of it in a thread's stack.
    pub branches: Branches,
    /// Which of its parent's branches the span is, from 1. Zero if it is no branch, or the parent was
    /// not open.
    pub branch: u32,
    /// The payload of the span's first record.
    pub(crate) values: Vec<u8>,
    /// What the [`Visitor`] keeps about the span.
    pub(crate) data: T,
}

/// The children of a span that do not lie on top of it in a thread's stack: async ones, and those in
/// its polls.
#[derive(Clone, Copy, Default)]
pub struct Branches {
    /// How many branches have begun.
    pub count: u32,
    pub(super) open: u32,
    /// For how long any branch was open, up to `since`.
    covered: u64,
    since: u64,
}

impl Branches {
    fn covered_at(&self, time: u64) -> u64 {
        self.covered + if self.open > 0 { time.saturating_sub(self.since) } else { 0 }
    }

    pub(super) fn set_open(&mut self, open: u32, time: u64) {
        (self.covered, self.since, self.open) = (self.covered_at(time), time.max(self.since), open);
    }
}

/// How a span closes.
#[derive(Clone, Copy)]
pub enum Ending<'t> {
    /// The span's end was read.
    On {
        /// The thread that ended the span.
        thread: &'t ThreadLog,
        /// What the recorder measured.
        duration: u64,
        /// The span's outcome, polls and causes.
        finish: Finish,
    },
    /// The span was open when the run ended, or still is.
    Never,
    /// The span's end may be among records that are gone. It closes when it was last known to be open.
    Lost,
    /// The span was open at the end of the window, and closes there.
    Later,
}

/// When and how a span closes.
pub(super) type Close<'t> = (u64, Ending<'t>);

/// A span or a context that has not closed.
pub(crate) struct Open<'t, T> {
    /// The record that began the span; if that is gone, the first record that told of the span.
    pub entry: Entry<'t>,
    pub span: Span<T>,
}

/// A span or a context of which no more will be read.
pub struct Closed<'t, T = ()> {
    /// The record that began the span; if that is gone, the first record that told of the span.
    pub entry: Entry<'t>,
    /// The span's start and its branches.
    pub span: Span<T>,
    /// When the span closes.
    pub end: u64,
    /// How the span closes.
    pub ending: Ending<'t>,
    /// Whether the span was its thread's innermost when it closed. Such spans of one thread never
    /// overlap in part, and none starts at the same time as a span inside it.
    pub nests: bool,
}

impl<'t, T> Closed<'t, T> {
    /// A span that has no place in its thread's stack. Its self time counts from `since` on.
    pub(super) fn unstacked(open: Open<'t, T>, close: Close<'t>, since: u64) -> Self {
        let (Open { entry, span }, (end, ending)) = (open, close);
        let span = Span { self_time: end.saturating_sub(span.start.max(since)), ..span };
        Self { entry, end: end.max(span.start), span, ending, nests: false }
    }

    /// When the span began, which with `start:` is before its call.
    pub fn began(&self) -> u64 {
        self.span.start.saturating_sub(self.entry.before().unwrap_or(0))
    }

    /// The span's first record.
    #[inline]
    pub(crate) fn record(&self) -> RecordRef<'t, '_> {
        RecordRef { entry: &self.entry, payload: &self.span.values }
    }

    /// The span as one record, which stands at its call and has its duration.
    pub(crate) fn whole(&self) -> Record<'t> {
        self.record().whole_span(self.timing())
    }

    /// The record that ended the span, if that was read.
    pub(crate) fn last_entry(&self) -> Option<Entry<'t>> {
        let (Ending::On { thread, duration, finish }, id) = (self.ending, self.entry.span_id()?)
        else {
            return None;
        };
        let kind = RawKind::End { thread: id.thread, number: id.number, duration };
        let has_moved = thread.serial != self.entry.thread.serial;
        let thread_name = if has_moved { &thread.name } else { self.entry.thread_name };
        Some(Entry { kind, thread, thread_name, time: self.end, finish, ..self.entry })
    }

    /// The span's self time, less the time in which any of its branches was open.
    pub(crate) fn own_time(&self) -> u64 {
        let Span { start, self_time, branches, .. } = self.span;
        let whole = if self.entry.is_async() { self_time } else { self.end.saturating_sub(start) };
        if branches.count == 0 {
            self_time
        } else {
            self_time.min(whole.saturating_sub(branches.covered_at(self.end)))
        }
    }

    /// What the recorder measured, if the end was read.
    #[inline]
    pub(crate) fn timing(&self) -> Option<Timing> {
        let Ending::On { duration, finish, .. } = self.ending else { return None };
        Some(Timing { duration, finish: Some(finish) })
    }
}

impl<'t> RecordRef<'t, '_> {
    /// Any record of a scope as its `Begin`, at its call and on the thread that began it.
    pub(crate) fn whole_span(&self, timing: Option<Timing>) -> Record<'t> {
        let mut whole = self.keep();
        if let Some(id) = self.span_id() {
            (whole.entry.time, whole.entry.number) = (self.called(), id.number);
            if let Some(thread) =
                self.run.thread(id.thread).filter(|it| it.serial != self.thread.serial)
            {
                (whole.entry.thread, whole.entry.thread_name) = (thread, &thread.name);
            }
            whole.entry.complete(timing);
        }
        whole
    }
}
