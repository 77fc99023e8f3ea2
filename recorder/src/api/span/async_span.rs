//! The guard of `async_span!`, and how its span begins.

use super::{
    async_state::State,
    beginning::{Beginning, debug_as_name},
    causes,
    current::Parent,
    late_fields::{Annotated, LateFields},
    pool::Pooled,
    start_option::Start,
    timetable::Call,
};
use crate::{
    api::{
        event::{write_at_once, write_slowly, write_with_calls},
        totals::{MetricSite, Unit, update},
    },
    base::{clock, gate::rarely, levels::ENABLED, stack},
    ring::{Stamp, Writer, Written, with_writer},
    run::{self, in_flight::Listing},
    site::Ticket,
    value::Values,
};
use ringtape_format::{catalog::MetricKind, in_flight::MAX_VALUES, link::Outcome, record::Role};
use std::mem::ManuallyDrop;

/// Ends an [`async_span!`](crate::async_span) when it is dropped, on any thread.
///
/// A guard cannot tell why it is dropped, so its outcome is `unknown`, unless it is
/// [finished](Self::finish), [failed](Self::fail) or [given to a future](crate::InSpan::in_span).
#[must_use = "the span ends when this is dropped; keep it with `let _span = …`"]
pub struct AsyncSpan(
    /// Absent unless the span is being timed. Ending the span takes the state out, so no other drop is
    /// compiled in.
    pub(crate) ManuallyDrop<Option<Pooled<State>>>,
);

impl AsyncSpan {
    /// Gives the span the outcome `error`.
    ///
    /// ```
    /// let mut span = ringtape::async_span!("fetch");
    /// if "x".parse::<u8>().is_err() {
    ///     span.fail();
    /// }
    /// ```
    pub fn fail(&mut self) {
        self.conclude(Outcome::Error);
    }

    /// Ends the span with the outcome `ok`, unless it has [failed](Self::fail).
    ///
    /// ```
    /// let span = ringtape::async_span!("fetch");
    /// span.finish();
    /// ```
    pub fn finish(mut self) {
        self.conclude(Outcome::Ok);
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
            return Self::begin_with_calls(metric, ticket, values, Stamp::Precise);
        };
        Self::of_beginning(metric, begun)
    }

    /// As [`begin`](Self::begin), with `start:` or `deadline:`.
    #[inline(never)]
    pub fn begin_at<V: Values + Copy>(
        metric: &'static MetricSite,
        ticket: Ticket<'_>,
        values: V,
        call: Call,
    ) -> Self {
        stack::with_room_in_debug(|| {
            let how = (Role::AsyncBegin, |_: &Writer| Some(call.ticks));
            let begun = write_at_once::<false, _, _>(ticket, values, how, |it| {
                (it.inside.epoch(), it.site, it.written)
            });
            let Some(begun) = begun else {
                rarely();
                return Self::begin_with_calls(metric, ticket, values, call.stamp())
                    .with_timetable(call);
            };
            Self::of_beginning(metric, begun).with_timetable(call)
        })
    }

    #[inline]
    pub fn unrecorded(metric: &'static MetricSite) -> Self {
        Self::only_timed(metric, update::start_timing(metric, clock::precise))
    }

    #[inline(never)]
    pub fn unrecorded_at(metric: &'static MetricSite, start: impl Start, deadline: u64) -> Self {
        stack::with_room_in_debug(|| {
            let call = Call::unrecorded(metric, start, deadline, clock::precise);
            Self::only_timed(metric, call.ticks).with_timetable(call)
        })
    }
}

impl AsyncSpan {
    /// A guard that times nothing.
    pub(crate) const NONE: Self = Self(ManuallyDrop::new(None));

    /// A span that is in no ring. With a `start` of zero it is not even timed.
    #[inline(always)]
    fn only_timed(metric: &'static MetricSite, start: u64) -> Self {
        match start {
            0 => Self::NONE,
            _ => Self::new(metric, || State::new(metric, start, Parent::here(), None)),
        }
    }

    #[inline(always)]
    fn with_timetable(mut self, call: Call) -> Self {
        if let Some(state) = &mut *self.0 {
            state.timetable = Some(call.timetable);
            causes::explain_before(call, |parts| state.add_causes(&parts));
        }
        self
    }

    /// Writes the span's beginning by the slow path.
    #[inline(never)]
    pub(crate) fn begin_with_calls<V: Values + Copy>(
        metric: &'static MetricSite,
        ticket: Ticket<'_>,
        values: V,
        stamp: Stamp,
    ) -> Self {
        stack::with_room_in_debug(|| {
            let how = (Role::AsyncBegin, stamp);
            let begun = write_with_calls(ticket, values, how, |it| {
                (it.inside.epoch(), it.site, it.written)
            })
            .or_else(|| {
                write_slowly(ticket, values, stamp).map(|it| (it.epoch, it.site, it.written))
            });
            begun
                .map_or_else(|| Self::unrecorded(metric), |begun| Self::of_beginning(metric, begun))
        })
    }

    /// The span whose beginning has just been written, in this epoch and for this site.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn of_beginning(metric: &'static MetricSite, begun: (u64, u16, Written)) -> Self {
        let (epoch, site, Written { number, ticks, values }) = begun;
        with_writer(
            #[inline(always)]
            |writer| {
                let beginning = Beginning { epoch, number, thread: writer.serial(), site };
                let parent = Parent { epoch, link: writer.innermost_span() };
                let mut this =
                    Self::new(metric, || State::new(metric, ticks, parent, Some(beginning)));
                if let Some(state) = &mut *this.0 {
                    if values.len() <= MAX_VALUES
                        && let Some(run) = run::current()
                        && run.epoch == epoch
                        && let span =
                            state.to_list(writer, &beginning, (values.len(), values.words()))
                        && let Some(listing) =
                            Listing::at_once(run, writer.in_flight_block.get(), span)
                    {
                        state.listing = listing;
                    } else {
                        rarely();
                        state.list(values);
                    }
                }
                this
            },
        )
    }

    #[inline(always)]
    fn new(metric: &'static MetricSite, state: impl FnOnce() -> State) -> Self {
        let state = Pooled::new(state);
        if state.is_none() {
            update::drop_update(metric, MetricKind::Histogram, Unit::Nanoseconds);
        }
        Self(ManuallyDrop::new(state))
    }

    #[inline]
    pub(crate) fn conclude(&mut self, outcome: Outcome) {
        if let Some(state) = &mut *self.0 {
            state.conclude(outcome);
        }
    }

    #[inline(always)]
    pub(super) fn count_poll(&mut self) {
        if let Some(state) = &mut *self.0 {
            state.count_poll();
        }
    }

    /// Ends the span at a time that has just been read.
    #[inline(always)]
    pub(super) fn end_at<const WITH_CALLER: bool>(&mut self, ticks: u64) {
        if let Some(mut state) = self.0.take() {
            state.end_at::<WITH_CALLER>(ticks);
        }
    }

    #[inline(never)]
    fn end(&mut self) {
        if let Some(mut state) = self.0.take() {
            state.end();
        }
    }
}

impl Annotated for AsyncSpan {
    #[inline]
    fn is_recorded(&self) -> bool {
        self.0.as_ref().is_some_and(|state| state.beginning.is_some())
    }

    fn add_fields(&self, fields: &LateFields<'_>) {
        if let Some(state) = self.0.as_ref() {
            state.add_fields(fields);
        }
    }
}

impl Drop for AsyncSpan {
    #[inline(always)]
    fn drop(&mut self) {
        if ENABLED && self.0.is_some() {
            self.end();
        }
    }
}

debug_as_name!(AsyncSpan);
