//! The guard of `async_span!`: its parent, its polls, and how it ends.

use super::{
    current::{Parent, Visit},
    event::{write_slowly, write_with_calls},
    scope::{Beginning, add_duration_slowly, debug_as_name},
    slow,
    totals::{MetricSite, parts},
};
use crate::{
    base::{clock, levels::ENABLED, stack},
    metric::{histogram::SpanOrigin, lane},
    ring::{Stamp, Written, with_writer},
    run::{self, in_flight::Listing},
    site::Ticket,
    value::Values,
};
use ringtape_format::{
    causes::Breakdown,
    in_flight::OpenSpan,
    link::{EndDetails, Link, Outcome},
    record::{KEPT_PAYLOAD, Role, control},
};
use std::thread::panicking;
use zerocopy::IntoBytes;

/// Ends an [`async_span!`](crate::async_span) when it is dropped, on any thread.
#[must_use = "the span ends when this is dropped; keep it with `let _span = …`"]
pub struct AsyncSpan {
    metric: &'static MetricSite,
    /// Zero if nothing was recording, and once it has ended.
    start: u64,
    parent: Parent,
    recorded: Option<Recorded>,
    polls: u32,
    /// In ticks: all polls, and the longest.
    busy: u64,
    longest_poll: u64,
    /// Those of its long polls.
    pub(crate) causes: Option<Breakdown>,
    outcome: Outcome,
    /// A span that a destructor begins is no victim of the panic that runs it.
    began_unwinding: bool,
}

/// What a span has that is in a ring.
struct Recorded {
    beginning: Beginning,
    listing: Option<Listing>,
    /// The start of its values, in case it turns out to be one of the worst.
    payload: [u64; KEPT_PAYLOAD / 8],
    payload_len: u8,
}

impl Recorded {
    #[inline(always)]
    fn new((epoch, site, written): (u64, u16, Written), parent: Link) -> Self {
        let Written { number, ticks, values } = written;
        let mut payload = [0; KEPT_PAYLOAD / 8];
        payload.iter_mut().zip(values.words()).for_each(|(to, from)| *to = from);
        with_writer(|writer| {
            let beginning = Beginning { epoch, number, thread: writer.serial(), site };
            let listing = run::current().filter(|run| run.epoch == epoch).map(|run| {
                let (mono, own) = (writer.mono_at(ticks), beginning.link());
                let span = OpenSpan { mono, own, parent, values: (values.len(), values.words()) };
                let mut block = writer.in_flight_block.get();
                let listing = Listing::new(run, &mut block, span);
                writer.in_flight_block.set(block);
                listing
            });
            Self { beginning, listing, payload, payload_len: values.len().min(KEPT_PAYLOAD) as u8 }
        })
    }
}

/// A poll that is going on.
#[derive(Clone, Copy)]
pub struct Poll {
    start: u64,
    pub(crate) visit: Option<Visit>,
}

impl Poll {
    /// Returns when it ended. If it was long, `causes` gets where its time went.
    #[inline(always)]
    pub(crate) fn leave(&self, causes: &mut Option<Breakdown>) -> u64 {
        let ticks = clock::precise_unless_watched().unwrap_or_else(|| self.end_with_calls(causes));
        self.visit.as_ref().inspect(|visit| visit.end(ticks));
        ticks
    }

    #[inline(never)]
    fn end_with_calls(&self, causes: &mut Option<Breakdown>) -> u64 {
        let ticks = clock::precise();
        add_causes(causes, slow::end_unlisted(self.start, ticks, self.visit.is_some()));
        ticks
    }
}

#[inline(always)]
pub fn add_causes(all: &mut Option<Breakdown>, poll: Option<Breakdown>) {
    if let Some(poll) = poll {
        *all = Some(all.map_or(poll, |all| all.plus(poll)));
    }
}

impl AsyncSpan {
    /// Gives it the outcome `error`.
    ///
    /// ```
    /// let mut span = ringtape::async_span!("fetch");
    /// if "x".parse::<u8>().is_err() {
    ///     span.fail();
    /// }
    /// ```
    pub fn fail(&mut self) {
        self.outcome = self.outcome.max(Outcome::Error);
    }
}

#[doc(hidden)]
impl AsyncSpan {
    #[inline(never)]
    pub fn begin<V: Values + Copy>(
        metric: &'static MetricSite,
        ticket: Ticket<'_>,
        values: V,
    ) -> Self {
        let mut span = Self::idle(metric);
        span.start(ticket, values);
        span
    }

    #[inline]
    pub fn unrecorded(metric: &'static MetricSite) -> Self {
        let mut span = Self::idle(metric);
        span.start_unrecorded();
        span
    }
}

impl AsyncSpan {
    /// Begins an idle one in place, as copies of it would take much stack in a debug build.
    #[inline]
    pub(crate) fn start<V: Values + Copy>(&mut self, ticket: Ticket<'_>, values: V) {
        stack::with_room_in_debug(|| {
            let how = (Role::AsyncBegin, Stamp::Precise);
            let begun = write_with_calls(ticket, values, how, |it| {
                (it.inside.epoch(), it.site, it.written)
            })
            .or_else(|| write_slowly(ticket, values).map(|it| (it.epoch, it.site, it.written)));
            match begun {
                Some(begun) => self.note_beginning(begun),
                None => self.start_unrecorded(),
            }
        });
    }

    #[inline(never)]
    fn note_beginning(&mut self, begun: (u64, u16, Written)) {
        self.start = begun.2.ticks;
        self.recorded = Some(Recorded::new(begun, self.parent.link_in(begun.0)));
    }

    #[inline]
    pub(crate) fn start_unrecorded(&mut self) {
        self.start = clock::start_timing();
    }

    /// One that has not begun. It is a child of the span that this thread is in.
    #[inline(always)]
    pub(crate) fn idle(metric: &'static MetricSite) -> Self {
        Self {
            metric,
            start: 0,
            parent: Parent::here(),
            recorded: None,
            polls: 0,
            busy: 0,
            longest_poll: 0,
            causes: None,
            outcome: Outcome::Ok,
            began_unwinding: ENABLED && panicking(),
        }
    }

    /// Whether it has begun in a recording, and not ended.
    #[inline(always)]
    pub(crate) fn is_timing(&self) -> bool {
        ENABLED && self.start != 0
    }

    /// What its children's records name: itself, or its parent if a filter has kept it out.
    #[cfg(feature = "tracing")]
    pub(crate) fn as_parent(&self) -> Parent {
        let own = |it: &Recorded| Parent { epoch: it.beginning.epoch, link: it.beginning.link() };
        self.recorded.as_ref().map_or(self.parent, own)
    }

    /// Has this thread work for it, until [`Poll::leave`].
    #[inline(always)]
    pub(crate) fn enter(&self) -> Poll {
        let start = slow::begin_unlisted();
        let visit = match &self.recorded {
            Some(Recorded { beginning: it, .. }) => {
                let span = (it.epoch, it.link(), self.parent.link);
                Visit::begin(span, control::ENTER, start)
            }
            None => self.enter_parent(start),
        };
        Poll { start, visit }
    }

    #[inline(never)]
    fn enter_parent(&self, ticks: u64) -> Option<Visit> {
        let Parent { epoch, link } = self.parent;
        (!link.is_none() && self.parent != Parent::here()).then_some(())?;
        Visit::begin((epoch, link, Link::NONE), control::INSIDE, ticks)
    }

    /// Counts the time from a poll's start to `end` as busy.
    #[inline(always)]
    pub(crate) fn add_work(&mut self, poll: &Poll, end: u64) {
        let ticks = end.saturating_sub(poll.start);
        self.busy = self.busy.wrapping_add(ticks);
        self.longest_poll = self.longest_poll.max(ticks);
    }

    #[inline(always)]
    pub(crate) fn count_poll(&mut self) {
        self.polls = self.polls.saturating_add(1);
    }

    /// Its future is dropped unfinished.
    pub(crate) fn cancel(&mut self) {
        self.outcome = self.outcome.max(Outcome::Cancelled);
    }

    /// Takes note if a panic is unwinding through it.
    #[inline]
    pub(crate) fn note_unwinding(&mut self) {
        if panicking() && !self.began_unwinding {
            self.outcome = Outcome::Panicked;
        }
    }

    #[inline(never)]
    pub(crate) fn end_at(&mut self, ticks: u64) {
        stack::with_room_in_debug(|| self.write_end(ticks));
    }

    #[inline]
    fn write_end(&mut self, ticks: u64) {
        let duration = clock::elapsed(std::mem::take(&mut self.start), ticks);
        let mut details = EndDetails {
            outcome: self.outcome as u32,
            polls: self.polls,
            busy: clock::to_nanos(self.busy).min(duration),
            longest_poll: clock::to_nanos(self.longest_poll).min(duration),
            parent: Link::NONE,
        };
        let ended = self.recorded.as_ref().filter(|Recorded { beginning, listing, .. }| {
            listing.inspect(|listing| listing.remove());
            details.parent = self.parent.link_in(beginning.epoch);
            let end = (Role::AsyncEnd, ticks, duration);
            let details = match &self.causes {
                Some(causes) => &details.with_causes(causes),
                None => details.as_bytes(),
            };
            with_writer(|writer| beginning.end(writer, end, details, || ())).is_some()
        });
        if !lane::record_span_fast(self.metric, duration) {
            let origin = ended.map_or(SpanOrigin::NONE, |it| {
                it.beginning.origin(&it.payload.as_bytes()[..it.payload_len.into()])
            });
            let causes = self.causes.as_ref();
            add_duration_slowly(self.metric, duration, SpanOrigin { causes, ..origin });
        }
        parts::add(self.metric, duration, &details);
    }

    #[inline(never)]
    fn end(&mut self) {
        let ticks = clock::precise();
        self.note_unwinding();
        self.end_at(ticks);
    }
}

impl Drop for AsyncSpan {
    #[inline(always)]
    fn drop(&mut self) {
        if self.is_timing() {
            self.end();
        }
    }
}

debug_as_name!(AsyncSpan);
