//! The guard of `async_span!`: its parent, and how it begins and ends.

use super::{
    current::Parent,
    event::{write_at_once, write_slowly, write_with_calls},
    scope::{Beginning, add_duration_slowly, debug_as_name},
    totals::{MetricSite, parts, update},
};
use crate::{
    base::{clock, gate::rarely, levels::ENABLED, stack},
    metric::{histogram::SpanOrigin, lane},
    ring::{Stamp, Writer, Written, with_writer},
    run::{self, in_flight::Listing},
    site::Ticket,
    value::Values,
};
use ringtape_format::{
    causes::Breakdown,
    in_flight::{MAX_VALUES, OpenSpan},
    link::{EndDetails, Link, Outcome},
    record::{KEPT_PAYLOAD, Role},
};
use std::thread::panicking;
use zerocopy::IntoBytes;

/// Ends an [`async_span!`](crate::async_span) when it is dropped, on any thread.
#[must_use = "the span ends when this is dropped; keep it with `let _span = …`"]
pub struct AsyncSpan {
    metric: &'static MetricSite,
    /// Zero if nothing was recording, and once it has ended.
    pub(super) start: u64,
    pub(super) parent: Parent,
    /// Absent unless it is in a ring.
    pub(super) beginning: Option<Beginning>,
    /// It has the values, in case the span turns out to be one of the worst.
    listing: Listing,
    pub(super) polls: u32,
    /// In ticks: all polls, and the longest.
    pub(super) busy: u64,
    pub(super) longest_poll: u64,
    /// Those of its long polls.
    pub(crate) causes: Option<Breakdown>,
    outcome: Outcome,
    /// A span that a destructor begins is no victim of the panic that runs it.
    began_unwinding: bool,
}

/// The epoch and the site of a beginning that has just been written, and its record.
type Begun = (u64, u16, Written);

/// That beginning, and what its listing is to hold.
#[inline(always)]
fn describe(
    writer: &Writer,
    (epoch, site, written): Begun,
    parent: Parent,
) -> (Beginning, OpenSpan<(usize, impl Iterator<Item = u64> + use<>)>) {
    let Written { number, ticks, values } = written;
    let beginning = Beginning { epoch, number, thread: writer.serial(), site };
    let (mono, own, parent) = (writer.mono_at(ticks), beginning.link(), parent.link_in(epoch));
    (beginning, OpenSpan { mono, own, parent, values: (values.len(), values.words()) })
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
        let now = |writer: &Writer| writer.clocks.precise();
        let Some(begun) =
            write_at_once::<false, _, _>(ticket, values, (Role::AsyncBegin, now), |it| {
                (it.inside.epoch(), it.site, it.written)
            })
        else {
            rarely();
            return Self::begin_with_calls(metric, ticket, values);
        };
        with_writer(|writer| {
            let parent = Parent { epoch: begun.0, link: writer.innermost_span() };
            let (beginning, span) = describe(writer, begun, parent);
            let fits = span.values.0 <= MAX_VALUES;
            let run = run::current().filter(|run| run.epoch == begun.0 && fits);
            match run.and_then(|run| Listing::at_once(run, writer.in_flight_block.get(), span)) {
                Some(listing) => Self::new(metric, begun.2.ticks, parent, Some(beginning), listing),
                None => Self::list_with_calls(metric, begun),
            }
        })
    }

    #[inline(never)]
    fn begin_with_calls<V: Values + Copy>(
        metric: &'static MetricSite,
        ticket: Ticket<'_>,
        values: V,
    ) -> Self {
        let mut span = Self::idle(metric);
        span.start(ticket, values);
        span
    }

    #[cold]
    #[inline(never)]
    fn list_with_calls(metric: &'static MetricSite, begun: Begun) -> Self {
        let mut span = Self::idle(metric);
        span.note_beginning(begun);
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
    fn note_beginning(&mut self, begun: Begun) {
        with_writer(|writer| {
            let (beginning, span) = describe(writer, begun, self.parent);
            (self.start, self.beginning) = (begun.2.ticks, Some(beginning));
            if let Some(run) = run::current().filter(|run| run.epoch == beginning.epoch) {
                let (OpenSpan { mono, own, parent, .. }, buffer) = (span, &mut [0; MAX_VALUES]);
                let values = begun.2.values.load(beginning.site, buffer);
                let span = OpenSpan { mono, own, parent, values };
                self.listing = Listing::new(run, &writer.in_flight_block, span);
            }
        });
    }

    #[inline]
    pub(crate) fn start_unrecorded(&mut self) {
        self.start = update::start_timing(self.metric, clock::precise);
    }

    /// One that has not begun. It is a child of the span that this thread is in.
    #[inline(always)]
    pub(crate) fn idle(metric: &'static MetricSite) -> Self {
        Self::new(metric, 0, Parent::here(), None, Listing::None)
    }

    #[inline(always)]
    fn new(
        metric: &'static MetricSite,
        start: u64,
        parent: Parent,
        beginning: Option<Beginning>,
        listing: Listing,
    ) -> Self {
        let (outcome, began_unwinding) = (Outcome::Ok, ENABLED && panicking());
        Self {
            metric,
            start,
            parent,
            beginning,
            listing,
            polls: 0,
            busy: 0,
            longest_poll: 0,
            causes: None,
            outcome,
            began_unwinding,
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
        self.beginning.map_or(self.parent, |it| Parent { epoch: it.epoch, link: it.link() })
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

    /// Generic for the reason that `Span::end` is.
    #[inline(never)]
    pub(crate) fn end_at<const WITH_CALLER: bool>(&mut self, ticks: u64) {
        let duration = clock::elapsed(self.start, ticks);
        if clock::is_early(self.start) {
            // Its polls were timed by a clock whose rate is not that of the recording's.
            (self.polls, self.causes) = (0, None);
        }
        let details = EndDetails {
            outcome: self.outcome as u32,
            polls: self.polls,
            busy: clock::to_nanos(self.busy).min(duration),
            longest_poll: clock::to_nanos(self.longest_poll).min(duration),
            parent: self.beginning.as_ref().map_or(Link::NONE, |it| self.parent.link_in(it.epoch)),
        };
        let is_recorded = self.beginning.as_ref().is_some_and(|beginning| {
            let at_once =
                |writer: &Writer| beginning.end_async_at_once(writer, (ticks, duration), &details);
            self.causes.is_none() && with_writer(at_once).is_some()
                || self.write_end(beginning, (ticks, duration), details)
        });
        let is_added = match (self.outcome, self.polls) {
            (Outcome::Cancelled, _) => false,
            (_, 0) => lane::record_span_fast(self.metric, duration),
            _ => lane::record_polled_fast(
                self.metric,
                duration,
                (details.longest_poll, details.busy),
            ),
        };
        if !is_added {
            self.add_slowly(duration, details, is_recorded);
        }
        self.start = 0;
        self.beginning.as_ref().inspect(|it| self.listing.remove(it.epoch));
    }

    #[inline(never)]
    fn write_end(
        &self,
        beginning: &Beginning,
        (ticks, duration): (u64, u64),
        details: EndDetails,
    ) -> bool {
        stack::with_room_in_debug(|| {
            let details = match &self.causes {
                Some(causes) => &details.with_causes(causes),
                None => details.as_bytes(),
            };
            let end = (Role::AsyncEnd, ticks, duration);
            with_writer(|writer| beginning.end(writer, end, details, || ())).is_some()
        })
    }

    #[inline(never)]
    fn add_slowly(&self, duration: u64, details: EndDetails, is_recorded: bool) {
        stack::with_room_in_debug(|| {
            if !lane::record_span_fast(self.metric, duration) {
                let buffer = &mut [0; KEPT_PAYLOAD];
                let beginning = self.beginning.as_ref().filter(|_| is_recorded);
                let origin = beginning.map_or(SpanOrigin::unrecorded(self.start), |it| {
                    it.origin(self.start, self.listing.values(it.site, buffer))
                });
                add_duration_slowly(
                    self.metric,
                    duration,
                    SpanOrigin { causes: self.causes.as_ref(), ..origin },
                );
            }
            parts::add(self.metric, duration, &details);
        });
    }

    #[inline(never)]
    fn end(&mut self) {
        let ticks = clock::precise();
        self.note_unwinding();
        self.end_at::<false>(ticks);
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
