//! One slow span, which is known from the totals or from its records.

use super::{Miss, as_text};
use crate::{
    Breakdown, Cause, Outcome, Record, Run, Site, Trace, Value,
    spans::beginning_of,
    stats::{Owner, Wait},
    stream::{
        CAUSE_FIGURES, Entry, Fields, Finish, RawKind, Rfc3339, SpanId, Timetable, Timing,
        before_figures, cause_figures,
    },
};
use ringtape_format::{
    catalog::{Metric, SiteKind},
    totals::WorstSpan,
};
use serde::{Serialize, Serializer};
use std::fmt;

/// The time that a slow span spent waiting for locks.
#[derive(Clone)]
pub struct LockTime<'t> {
    /// The time in all waits: in nanoseconds, and at most the span's duration.
    pub total: u64,
    /// How many waits the span had.
    pub count: u64,
    /// The longest of those waits.
    pub longest: Wait<'t>,
}

/// One of the longest spans or timers of a name.
#[derive(Clone)]
pub struct SlowSpan<'t> {
    /// The run that recorded the span.
    pub run: &'t Run,
    /// The thread that the span ended on.
    pub thread: Owner,
    /// When the span began, in nanoseconds since 1970. With `start:` that is before its
    /// [call](Self::called).
    pub start: u64,
    /// The span's duration in nanoseconds.
    pub duration: u64,
    /// The span's site. Absent for a timer, and for a span that the filter kept out of the ring.
    pub site: Option<&'t Site>,
    /// As [`Entry::own_id`]. Absent if the site is.
    pub id: Option<SpanId>,
    /// Where the span's time went.
    pub causes: Option<Breakdown>,
    /// The span's waits for locks, if any are known.
    pub lock: Option<LockTime<'t>>,
    /// Whether every longer span is known too. If not, some spans that are gone may rank above this
    /// one.
    pub is_rank_certain: bool,
    /// False if the span is not among the longest, and is listed only for its `miss`.
    pub is_ranked: bool,
    /// Set for the first and the last span that missed a deadline, if the filter asks for misses.
    pub miss: Option<Miss>,
    /// Whether the span passed its deadline. `None` if it is not known to have had one.
    pub missed: Option<bool>,
    /// The thread and the number of the record that began the span. Absent if the site is.
    pub(super) begin: Option<SpanId>,
    /// The span's values; only their start if that record is gone.
    pub(super) payload: Vec<u8>,
    /// The labels of the span's totals. They are known for the spans that were kept beside the totals.
    pub(super) labels: &'t [(String, String)],
}

impl<'t> SlowSpan<'t> {
    /// When the span ended.
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.duration)
    }

    fn timetable(&self) -> Timetable {
        self.site.map(|site| Timetable::of(site, &self.payload)).unwrap_or_default()
    }

    /// The nanoseconds from `start:` to the call, if the span has a `start:` and its values are known.
    pub fn before(&self) -> Option<u64> {
        self.timetable().before()
    }

    /// Whether most of the span's time had passed before the call.
    pub fn began_late(&self) -> bool {
        self.before().is_some_and(|it| it > self.duration / 2)
    }

    /// When the span was recorded.
    pub fn called(&self) -> u64 {
        self.start.saturating_add(self.before().unwrap_or(0).min(self.duration))
    }

    /// The nanoseconds from the span's start to its deadline, if it has one and its values are known.
    pub fn deadline(&self) -> Option<u64> {
        self.timetable().deadline()
    }

    /// The verdict, if the span has [figures](Self::causes) or mostly waited for locks.
    pub fn cause(&self) -> Option<Cause> {
        let lock =
            self.lock.as_ref().filter(|it| it.total > self.duration / 2).map(|_| Cause::Lock);
        match self.causes.map(|causes| causes.verdict(self.duration)) {
            // In version 1 a span's figures do not know of locks.
            verdict @ (None | Some(Cause::Blocked)) => lock.or(verdict),
            verdict => verdict,
        }
    }

    /// Whether the span is known to have a place in its thread's stack, as an async span has not.
    pub fn is_plain(&self) -> bool {
        self.site.is_some_and(|site| site.kind == SiteKind::Span)
    }

    /// The span's arguments and labels as text, without its name. Not escaped.
    pub fn message(&self) -> String {
        let mut text = Vec::new();
        if let Some(site) = self.site {
            self.run.write_message(site, &self.payload, &mut text);
        }
        let labels = self.labels.iter().filter(|_| self.site.is_none());
        let labels = Vec::from_iter(labels.map(|(key, value)| format!("{key}={value}")));
        String::from_utf8_lossy(&text).into_owned() + &labels.join(" ")
    }

    /// As [`Record::field`](crate::Record::field).
    pub fn field(&self, name: &str) -> Option<Value> {
        Value::in_payload(self.site?, name, &self.payload)
    }

    /// The span as a record that stands at its call, unless it has no [site](Self::site). That
    /// record knows the duration and the causes, but neither the outcome nor the parent.
    pub fn record(&self) -> Option<Record<'t>> {
        let (begin, kind) = (self.begin?, RawKind::Begin { duration: Some(self.duration) });
        let thread = self.run.thread(begin.thread).unwrap_or(&self.run.nobody);
        let entry = Entry {
            time: self.called(),
            timetable: self.timetable(),
            site: self.site,
            number: begin.number,
            tracing_number: self.id.filter(|&id| id != begin).map_or(0, |id| id.number),
            finish: Finish { outcome: Outcome::Unknown, causes: self.causes, ..Finish::default() },
            ..Entry::note(kind, self.run, thread, 0)
        };
        (thread.serial == begin.thread).then(|| Record { entry, payload: self.payload.clone() })
    }

    /// Whether the recorder has kept the span's story, whole or not.
    pub fn has_story(&self) -> bool {
        self.begin.is_some_and(|id| self.run.story(id.thread, id.number).is_some())
    }

    /// Whether the recorder has kept the span's story, and could not rule out that the story lacks
    /// records.
    pub(super) fn has_marked_story(&self) -> bool {
        let story = self.begin.and_then(|id| self.run.story(id.thread, id.number));
        story.is_some_and(|it| it.is_thinned)
    }

    /// The index of the span's run, and the serial number of the thread that began it.
    pub(super) fn starter(&self) -> (usize, u32) {
        (self.run.index, self.begin.map_or(self.thread.serial, |id| id.thread))
    }

    /// A slow span from a list of worst spans.
    pub(super) fn kept(run: &'t Run, metric: &'t Metric, span: &WorstSpan) -> Self {
        let (site, (thread, number)) =
            (run.catalog.site(span.site).map(|site| &**site), span.begin);
        let begin = site.map(|_| SpanId { run: run.index as u32, thread, number });
        Self {
            run,
            thread: Owner::new(run, &span.thread, 0),
            start: run.time(span.end_mono).saturating_sub(span.duration),
            duration: span.duration,
            site,
            id: begin,
            causes: span.causes,
            lock: None,
            is_rank_certain: true,
            is_ranked: true,
            miss: None,
            missed: site.and_then(|site| {
                let timing = Timing { duration: span.duration, finish: None };
                Timetable::of(site, &span.payload).missed(site, timing)
            }),
            begin,
            payload: span.payload.clone(),
            labels: &metric.labels,
        }
    }

    /// A slow span from the record that ended it.
    pub(super) fn ended(end: &Entry<'t>, payload: &[u8]) -> Self {
        let Entry { run, site, finish: Finish { causes, .. }, .. } = *end;
        Self {
            run,
            thread: Owner::of_entry(end),
            start: end.began(),
            duration: end.duration().unwrap_or(0),
            site,
            id: end.own_id(),
            causes,
            lock: None,
            is_rank_certain: true,
            is_ranked: true,
            miss: None,
            missed: end.missed(),
            begin: end.span_id(),
            payload: payload.to_vec(),
            labels: &[],
        }
    }

    /// Adds the span's exact start and all its values, if the record that began it is there.
    pub(super) fn complete(&mut self, trace: &'t Trace) {
        if let Some(first) = self.begin.and_then(|id| beginning_of(trace, id)) {
            (self.start, self.id) = (first.entry.began(), first.entry.own_id());
            self.missed = self.missed.or(first.entry.deadline().map(|it| self.duration > it));
            // Otherwise the span's latest fields are gone from the ring, and only the totals have them.
            if first.entry.site.map(|it| it.id) == self.site.map(|it| it.id) {
                self.payload = first.payload;
            }
        }
    }
}

impl fmt::Debug for SlowSpan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} for {} ns", self.message(), self.duration)
    }
}

/// A [`SlowSpan`] under the keys that it serialises with.
#[derive(Serialize)]
struct Object<'a> {
    rank_certain: bool,
    duration_ns: u64,
    before_ns: Option<u64>,
    deadline_ns: Option<u64>,
    missed: Option<bool>,
    miss: Option<Miss>,
    time: Rfc3339,
    #[serde(serialize_with = "as_text")]
    time_ns: u64,
    run_id: &'a str,
    pid: u32,
    tid: u32,
    thread: &'a str,
    span_id: Option<SpanId>,
    message: String,
    #[serde(serialize_with = "fields")]
    fields: &'a SlowSpan<'a>,
    cause: Option<&'a str>,
    #[serde(flatten, serialize_with = "figures")]
    causes: Option<Breakdown>,
    cause_source: Option<&'a str>,
    excludes_interrupts: Option<bool>,
    before_cause: Option<&'a str>,
    lock: Option<&'a Wait<'a>>,
    lock_wait_ns: Option<u64>,
}

fn fields<S: Serializer>(span: &SlowSpan<'_>, to: S) -> Result<S::Ok, S::Error> {
    match span.site.and_then(|site| Some((site, site.values(&span.payload).ok()?))) {
        Some((site, values)) => Fields(site, &values, span.run).serialize(to),
        None => to.collect_map(span.labels.iter().map(|(key, value)| (key, value))),
    }
}

fn figures<S: Serializer>(causes: &Option<Breakdown>, to: S) -> Result<S::Ok, S::Error> {
    match causes {
        Some(parts) => to.collect_map(cause_figures(parts).chain(before_figures(parts))),
        None => to.collect_map(CAUSE_FIGURES.map(|key| (key, ()))),
    }
}

impl Serialize for SlowSpan<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let object = Object {
            rank_certain: self.is_rank_certain,
            duration_ns: self.duration,
            before_ns: self.before(),
            deadline_ns: self.deadline(),
            missed: self.missed,
            miss: self.miss,
            time: Rfc3339(self.start),
            time_ns: self.start,
            run_id: &self.run.id,
            pid: self.thread.pid,
            tid: self.thread.tid,
            thread: &self.thread.name,
            span_id: self.id,
            message: self.message(),
            fields: self,
            cause: self.cause().map(Cause::as_str),
            causes: self.causes,
            cause_source: self.causes.map(|it| it.source.as_str()),
            excludes_interrupts: self.causes.map(|it| it.excludes_interrupts),
            before_cause: self
                .causes
                .filter(|it| it.before.length > 0)
                .map(|it| it.before.verdict().as_str()),
            lock: self.lock.as_ref().map(|it| &it.longest),
            lock_wait_ns: self.lock.as_ref().map(|it| it.total),
        };
        object.serialize(to)
    }
}
