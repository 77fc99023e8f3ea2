//! Spans with their children, and the slowest ones.

use crate::{
    Breakdown, Run, source,
    spans::{Closed, OpenSpans, with_async_ends},
    stats,
    stream::{Entry, Filter, Matcher, Merge, Record, Value, is_span},
};
use std::{
    collections::VecDeque,
    fmt,
    time::{Duration, SystemTime},
};

/// A span, and the spans that its thread ran inside it. Async spans are tied to others only by
/// [`Record::parent_id`].
///
/// ```
/// # let trace = ringtape_decoder::Trace::open("tests/samples/v1/archive.rtar")?;
/// use ringtape_decoder::Filter;
///
/// for span in trace.spans("match", &Filter::all())? {
///     println!("{}: {:?}, {} children", span.record().message(), span.duration(), span.children().len());
/// }
/// # Ok::<(), ringtape_decoder::ReadError>(())
/// ```
pub struct Span<'t> {
    record: Record<'t>,
    children: Vec<Self>,
}

impl<'t> Span<'t> {
    /// Its start, name, thread and arguments.
    pub fn record(&self) -> &Record<'t> {
        &self.record
    }

    /// `None` if it never ended, or its end is gone or after the filter's range.
    pub fn duration(&self) -> Option<Duration> {
        self.record.entry.duration().map(Duration::from_nanos)
    }

    /// Those directly inside it that the trace still holds, in the order of their ends.
    pub fn children(&self) -> &[Self] {
        &self.children
    }
}

/// A deep recursion must not overflow the stack.
impl Drop for Span<'_> {
    fn drop(&mut self) {
        while let Some(mut child) = self.children.pop() {
            self.children.append(&mut child.children);
        }
    }
}

impl fmt::Debug for Span<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut span = f.debug_struct("Span");
        span.field("record", &self.record).field("children", &self.children.len()).finish()
    }
}

/// The spans of one name that pass a filter, with all that is inside them.
pub(super) struct Trees<'t> {
    trace: &'t source::Trace,
    name: String,
    matcher: Matcher<'t>,
    merge: Merge<'t>,
    /// Only those of the name, and those inside them, are built. `None` once the records have run out.
    open: Option<OpenSpans<'t, Option<Parts<'t>>>>,
    found: VecDeque<Span<'t>>,
}

/// An open span's values, and its children so far.
type Parts<'t> = (Vec<u8>, Vec<Span<'t>>);

impl<'t> Trees<'t> {
    pub fn new(trace: &'t source::Trace, name: String, selection: &Filter) -> Self {
        let all = selection.of_any_site().sites(|_, site| is_span(site));
        let (merge, open) = (with_async_ends(trace, &all), Some(OpenSpans::new(trace, &all)));
        Self {
            trace,
            name,
            matcher: Matcher::new(trace, selection),
            merge,
            open,
            found: VecDeque::new(),
        }
    }
}

impl<'t> Iterator for Trees<'t> {
    type Item = Span<'t>;

    fn next(&mut self) -> Option<Span<'t>> {
        let is_named = |entry: &Entry<'_>| entry.site.is_some_and(|site| site.name == self.name);
        loop {
            // One that fails the filter may hold others that pass.
            while let Some(mut span) = self.found.pop_front() {
                if is_named(&span.record.entry) && self.matcher.matches(&span.record.record()) {
                    return Some(span);
                }
                span.children.drain(..).rev().for_each(|child| self.found.push_front(child));
            }
            let close = |closed: Closed<'t, '_, Option<Parts<'t>>>| {
                let (timing, mut entry) = (closed.timing(), closed.span.entry);
                let Some((payload, children)) = closed.span.data else { return };
                entry.time = entry.began();
                entry.complete(timing);
                let span = Span { record: Record { entry, payload }, children };
                match closed.around.last_mut().and_then(|parent| parent.data.as_mut()) {
                    Some((_, siblings)) => siblings.push(span),
                    None => self.found.push_back(span),
                }
            };
            let open = self.open.as_mut()?;
            let Some(record) = self.merge.next() else {
                self.open.take()?.finish(self.trace, close);
                continue;
            };
            let parent =
                open.of_thread(&record).and_then(<[_]>::last).filter(|_| !record.is_async());
            let is_wanted = parent.is_some_and(|it| it.data.is_some()) || is_named(&record);
            open.follow(
                &record,
                || is_wanted.then(|| (record.payload.to_vec(), Vec::new())),
                close,
            );
        }
    }
}

/// One of the longest spans or timers of a name. It is known even if its records are gone.
///
/// ```
/// # let trace = ringtape_decoder::Trace::open("tests/samples/v1/archive.rtar")?;
/// use ringtape_decoder::Filter;
///
/// let slowest = trace.slowest("match", 2, &Filter::all())?;
/// assert!(slowest[0].duration() >= slowest[1].duration());
/// # Ok::<(), ringtape_decoder::ReadError>(())
/// ```
#[derive(Clone)]
pub struct SlowSpan<'t>(pub(super) stats::SlowSpan<'t>);

impl<'t> SlowSpan<'t> {
    /// When it began.
    pub fn started(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(self.0.start)
    }

    /// How long it took.
    pub fn duration(&self) -> Duration {
        Duration::from_nanos(self.0.duration)
    }

    /// The run that recorded it.
    pub fn run(&self) -> &'t Run {
        self.0.run
    }

    /// The system's id for the thread that it ended on.
    pub fn tid(&self) -> u32 {
        self.0.thread.tid
    }

    /// That thread's name, or its id if it has none.
    pub fn thread(&self) -> &str {
        &self.0.thread.name
    }

    /// Its arguments as text. A timer has none.
    pub fn message(&self) -> String {
        self.0.message()
    }

    /// As [`Record::field`].
    pub fn field(&self, name: &str) -> Option<Value> {
        Value::in_payload(self.0.site?, name, &self.0.payload)
    }

    /// Why it was slow, if that was recorded.
    pub fn breakdown(&self) -> Option<Breakdown> {
        self.0.causes
    }

    /// Whether every longer one is known too. If not, some that are gone may rank above it.
    pub fn is_rank_certain(&self) -> bool {
        self.0.is_rank_certain
    }
}

impl fmt::Debug for SlowSpan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut span = f.debug_struct("SlowSpan");
        span.field("duration", &self.duration())
            .field("message", &self.message())
            .finish_non_exhaustive()
    }
}
