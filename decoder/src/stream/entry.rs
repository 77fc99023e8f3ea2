//! A record without its values: its kind, its time, its thread and its span.

use super::{Finish, SpanId, Timetable, Timing};
use crate::source::{Loss, Run, ThreadLog};
use ringtape_format::{
    catalog::{Site, SiteKind},
    level,
    link::Link,
};

/// What a record is. Whether a scope is a span, an async span or a context is in [`Site::kind`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RawKind {
    /// An event or a row.
    Event,
    /// A scope begins. Only [`spans`](crate::spans) fills in the duration, of a span that ends.
    Begin {
        /// The span's duration in nanoseconds.
        duration: Option<u64>,
    },
    /// A scope is open where a thread's records start or resume, and its `Begin` is not among
    /// them. It has only the start of its values.
    Open {
        /// About when the scope was opened: see [`Entry::called`].
        began: u64,
    },
    /// A scope ends. It has the start of the values. An async span has none, or its late fields
    /// if its `Begin` is gone.
    End {
        /// The serial number of the thread that began the scope.
        thread: u32,
        /// The number of the record that began the scope.
        number: u64,
        /// The span's duration in nanoseconds.
        duration: u64,
    },
    /// A poll or a [stage](super::RecordRef::is_stage) of the span that it lies in begins. Only a filter
    /// `with_polls` has these.
    Enter,
    /// Such a poll ends; a slow poll has its causes in [`Entry::finish`]. A `Leave` that is made up to
    /// stand for a whole stage has its words as its payload.
    Leave,
    /// A record whose payload has [stretches](ringtape_format::causes::OffCore) in which the thread was
    /// on no core. It comes no later than the end of the slow span that they lie in. Only a filter
    /// `with_off_core` has these.
    OffCore,
    /// Records of the thread are missing here. A mark that stands for several has its words as its payload.
    Lost {
        /// How many records are missing.
        count: u64,
        /// Why the records are missing.
        cause: Loss,
    },
    /// The filter changed.
    Filter {
        /// The filter's place in the run's `status.filters`.
        index: usize,
    },
    /// A fatal signal came: see the run's `status.ending`.
    Signal,
}

/// A record without its values.
#[derive(Clone, Copy)]
pub struct Entry<'t> {
    /// What the record is.
    pub kind: RawKind,
    /// The record's time, in nanoseconds since 1970.
    pub time: u64,
    /// The same moment on the run's monotonic clock, which is the one to subtract.
    pub mono: u64,
    /// The run that recorded the record.
    pub run: &'t Run,
    /// The thread that recorded the record.
    pub thread: &'t ThreadLog,
    /// The name that the thread had then, which may be empty. Not escaped.
    pub thread_name: &'t str,
    /// The record's site. Absent for `Lost`, `Filter` and `Signal`.
    pub site: Option<&'t Site>,
    /// The record's number in its thread. For `Open`, that of the record that began the scope.
    pub number: u64,
    /// How many spans and contexts are open around the record, not counting its own.
    pub depth: u32,
    /// The process's CPU time in nanoseconds, or zero if none was recorded.
    pub cpu: u64,
    /// For an event: whether it was read from its copy, as the records around it are gone.
    pub is_copy: bool,
    /// For a span without a duration: whether its end may be among the records that are gone. If not,
    /// it never ended.
    pub is_end_lost: bool,
    /// The innermost span around the record, not counting its own.
    pub around: Link,
    /// How the span ended. Meaningful only where the record has a duration.
    pub finish: Finish,
    /// For a span: its time before the call, and its deadline.
    pub timetable: Timetable,
    /// If not zero, the number by which the children of the span that this record begins know that
    /// span: see [`SpanId::thread`].
    pub tracing_number: u64,
}

impl<'t> Entry<'t> {
    /// A record that no site recorded.
    pub fn note(kind: RawKind, run: &'t Run, thread: &'t ThreadLog, mono: u64) -> Self {
        let time = run.time(mono);
        let (site, number, depth, cpu, around, finish, tracing_number) = Default::default();
        Self {
            kind,
            time,
            mono,
            run,
            thread,
            thread_name: &thread.name,
            is_copy: false,
            is_end_lost: false,
            site,
            number,
            depth,
            cpu,
            around,
            finish,
            timetable: Timetable::default(),
            tracing_number,
        }
    }

    /// The id of the record's span as people and other records know it, if it begins, restates or ends
    /// one.
    #[inline]
    pub fn own_id(&self) -> Option<SpanId> {
        let id = self.span_id().filter(|_| self.is_span())?;
        Some(match self.tracing_number {
            0 => id,
            number => SpanId { thread: 0, number, ..id },
        })
    }

    /// The [`own_id`](Self::own_id) of the innermost span around the record.
    #[inline]
    pub fn parent_id(&self) -> Option<SpanId> {
        SpanId::of_link(self.run, self.around)
    }

    /// The name of the innermost span around the record, which may be known even if its records are
    /// gone.
    pub fn parent_name(&self) -> Option<&'t str> {
        self.run.catalog.site(self.around.site()).map(|site| &*site.name)
    }

    /// Whether the record that began the span around the record is not in the files.
    pub fn is_parent_gone(&self) -> bool {
        self.parent_id().is_some_and(|id| id.thread != 0 && !id.has_start_in(self.run))
    }

    /// How the record's span ended, where that is known.
    #[inline]
    pub fn timing(&self) -> Option<Timing> {
        self.duration().map(|duration| Timing { duration, finish: Some(self.finish) })
    }

    /// Makes the record the `Begin` of a span that has ended so.
    #[inline]
    pub fn complete(&mut self, timing: Option<Timing>) {
        self.kind = RawKind::Begin { duration: timing.map(|it| it.duration) };
        self.finish = timing.and_then(|it| it.finish).unwrap_or_default();
    }

    /// The record's thread's name then, or its id if it had none. Not escaped.
    pub fn thread_label(&self) -> String {
        self.thread.label_as(self.thread_name)
    }

    /// The scope that the record begins, restates or ends.
    #[inline]
    pub fn span_id(&self) -> Option<SpanId> {
        let (thread, number) = match self.kind {
            RawKind::Begin { .. } | RawKind::Open { .. } => (self.thread.serial, self.number),
            RawKind::End { thread, number, .. } => (thread, number),
            _ => return None,
        };
        Some(SpanId { run: self.run.index as u32, thread, number })
    }

    /// Whether the record belongs to a timed span, async or not.
    #[inline]
    pub fn is_span(&self) -> bool {
        self.site.is_some_and(is_span)
    }

    /// Whether the record begins or restates a scope.
    pub fn opens(&self) -> bool {
        matches!(self.kind, RawKind::Begin { .. } | RawKind::Open { .. })
    }

    /// Whether the record belongs to an async span.
    #[inline]
    pub fn is_async(&self) -> bool {
        self.site.is_some_and(|site| site.kind == SiteKind::AsyncSpan)
    }

    /// When the record's span began, even if it stands elsewhere; for other records, their time. With
    /// `start:` that is before the [call](Self::called).
    pub fn began(&self) -> u64 {
        match self.kind {
            RawKind::End { duration, .. } => self.time.saturating_sub(duration),
            _ => self.called().saturating_sub(self.before().unwrap_or(0)),
        }
    }

    /// When the program opened the record's span, which is where the span stands among other records.
    #[inline]
    pub fn called(&self) -> u64 {
        match self.kind {
            RawKind::Open { began } => began,
            RawKind::End { duration, .. } => {
                self.time.saturating_sub(duration.saturating_sub(self.before().unwrap_or(0)))
            }
            _ => self.time,
        }
    }

    /// As [`Timetable::before`].
    #[inline]
    pub fn before(&self) -> Option<u64> {
        self.timetable.before()
    }

    /// As [`Timetable::deadline`].
    #[inline]
    pub fn deadline(&self) -> Option<u64> {
        self.timetable.deadline()
    }

    /// Whether the record's span passed its deadline. `None` unless it had one, and has ended.
    #[inline]
    pub fn missed(&self) -> Option<bool> {
        self.timetable.missed(self.site?, self.timing()?)
    }

    /// The word that JSON has for the record's kind, such as `span`.
    pub fn kind_name(&self) -> &'static str {
        match self.kind {
            RawKind::Lost { .. } => "lost",
            RawKind::Filter { .. } => "filter",
            RawKind::Signal => "signal",
            RawKind::OffCore => "off_core",
            _ if self.is_span() => "span",
            _ => "event",
        }
    }

    /// How many records are missing here, if the record is a mark of loss.
    pub fn lost(&self) -> Option<u64> {
        if let RawKind::Lost { count, .. } = self.kind { Some(count) } else { None }
    }

    /// The word that stands for the record's level in text, such as `WARN` or `LOST`.
    pub fn level_word(&self) -> &'static str {
        match (self.site, self.kind) {
            (Some(site), _) => level::capitals(site.level),
            (None, RawKind::Lost { .. }) => "LOST",
            (None, RawKind::Signal) => "DEATH",
            (None, _) => "NOTE",
        }
    }

    /// Whether the record's title may have a backtrace.
    pub fn has_backtrace(&self) -> bool {
        self.site.map_or(self.kind == RawKind::Signal, Site::has_backtrace)
    }

    /// A span's duration, where it is known.
    pub fn duration(&self) -> Option<u64> {
        match self.kind {
            RawKind::Begin { duration } => duration,
            RawKind::End { duration, .. } => Some(duration),
            _ => None,
        }
    }
}

/// Whether a site's records are those of a timed span, async or not.
#[inline]
pub fn is_span(site: &Site) -> bool {
    matches!(site.kind, SiteKind::Span | SiteKind::AsyncSpan)
}
