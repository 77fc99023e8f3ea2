//! The guard of `span!`. Its fast paths call nothing that returns to them, so they save few registers.
//!
//! They see no thread-local either: in a library each look at one is compiled as a call, and a binary
//! shares the library's generic code. So the call site passes the writer, and the guard keeps it.

use super::{
    beginning::debug_as_name,
    causes,
    current::Parent,
    ending::Ending,
    late_fields::{Annotated, GainedFields, LateFields},
    parent_option::AsParent,
    start_option::Start,
    thread_scope::ThreadScope,
    timetable::Call,
};
use crate::{
    api::{
        event::write_at_once,
        totals::{MetricSite, update},
    },
    base::{clock, gate::rarely, hot::HOT, levels::ENABLED, stack},
    metric::lane,
    ring::{Stamp, Writer, WriterHandle, with_writer},
    site::Ticket,
    value::Values,
};
use ringtape_format::{
    causes::Breakdown,
    link::EndDetails,
    record::{KEPT_PAYLOAD, Role},
};
use std::{cell::Cell, mem::MaybeUninit, sync::atomic::Ordering::Relaxed, thread::panicking};

/// Ends a [`span!`](crate::span) when it is dropped. It stays on its thread.
#[must_use = "the span ends when this is dropped; keep it with `let _span = …`"]
pub struct Span {
    /// Written as soon as [`Span::begin_without_metric`] has returned.
    metric: MaybeUninit<&'static MetricSite>,
    scope: ThreadScope,
    /// Written only once the scope is marked as annotated, so that other spans do nothing for it.
    late: Cell<MaybeUninit<GainedFields>>,
    /// Written only if the scope is marked as having a timetable, so that other spans do nothing for
    /// it.
    call: MaybeUninit<Call>,
}

// A panic leaves no late fields half changed: the fields are taken out of the cell meanwhile.
impl std::panic::RefUnwindSafe for Span {}

impl Span {
    #[inline(always)]
    fn new(metric: &'static MetricSite, scope: ThreadScope) -> Self {
        Self::with_metric(MaybeUninit::new(metric), scope)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    #[allow(unsafe_code)]
    fn metric(&self) -> &'static MetricSite {
        // SAFETY: only `begin` sees a span without its metric, and nothing can fail before `begin`
        // writes the metric.
        unsafe { self.metric.assume_init() }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn with_metric(metric: MaybeUninit<&'static MetricSite>, scope: ThreadScope) -> Self {
        let (late, call) = (Cell::new(MaybeUninit::uninit()), MaybeUninit::uninit());
        Self { metric, scope, late, call }
    }

    /// `scope` is marked as having a timetable.
    #[inline(always)]
    fn with_call(metric: &'static MetricSite, scope: ThreadScope, call: Call) -> Self {
        let (late, call) = (Cell::new(MaybeUninit::uninit()), MaybeUninit::new(call));
        Self { metric: MaybeUninit::new(metric), scope, late, call }
    }

    /// When the span's macro ran, with its timetable.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[allow(unsafe_code)]
    fn call(&self) -> Call {
        match self.scope.has_timetable() {
            // SAFETY: a scope that is marked goes only to `with_call`.
            true => unsafe { self.call.assume_init() },
            false => Call::plain(self.scope.start),
        }
    }

    /// Takes the late fields out of the span.
    #[allow(unsafe_code)]
    fn take_late(&self) -> GainedFields {
        let late = self.late.replace(MaybeUninit::new(GainedFields::NONE));
        // SAFETY: a scope is marked only after the cell has been written.
        if self.scope.is_annotated() { unsafe { late.assume_init() } } else { GainedFields::NONE }
    }

    /// While the span is in doubt, its outcome is `unknown`.
    #[inline(always)]
    pub(super) fn set_in_doubt(&mut self, is_in_doubt: bool) {
        self.scope.set_in_doubt(is_in_doubt);
    }

    /// Gives the span the outcome `error`.
    ///
    /// ```
    /// let mut span = ringtape::span!("parse");
    /// if "x".parse::<u8>().is_err() {
    ///     span.fail();
    /// }
    /// ```
    pub fn fail(&mut self) {
        self.scope.fail();
    }
}

#[doc(hidden)]
impl Span {
    #[inline(always)]
    pub fn begin<V: Values + Copy>(
        metric: &'static MetricSite,
        ticket: Ticket<'_>,
        values: V,
    ) -> Self {
        let mut span = Self::begin_without_metric(WriterHandle::of_this_thread(), ticket, values);
        span.metric = MaybeUninit::new(metric);
        span
    }

    /// Begins a span, and returns the whole guard, as in a library a part of a guard would be copied
    /// into place. Passing the metric would cost a register that must be saved.
    #[inline(never)]
    fn begin_without_metric<V: Values + Copy>(
        writer: WriterHandle,
        ticket: Ticket<'_>,
        values: V,
    ) -> Self {
        match ThreadScope::begin_at_once(writer.get(), ticket, values) {
            Some(scope) => Self::with_metric(MaybeUninit::uninit(), scope),
            None => {
                rarely();
                Self::begin_with_calls(ticket, values)
            }
        }
    }

    #[inline(never)]
    fn begin_with_calls<V: Values + Copy>(ticket: Ticket<'_>, values: V) -> Self {
        let scope =
            stack::with_room_in_debug(|| ThreadScope::begin(ticket, values, Stamp::Precise));
        Self::with_metric(MaybeUninit::uninit(), scope)
    }

    /// As [`begin`](Self::begin), with `start:` or `deadline:`.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub fn begin_at<V: Values + Copy>(
        metric: &'static MetricSite,
        ticket: Ticket<'_>,
        values: V,
        call: Call,
    ) -> Self {
        let mut scope = MaybeUninit::uninit();
        let ticks = Self::begin_at_in(&mut scope, ticket, values, call.ticks);
        // SAFETY: both ways through `begin_at_in` write `scope`.
        Self::with_call(metric, unsafe { scope.assume_init() }, Call { ticks, ..call })
    }

    /// Returns the ticks that the span is timed from: `called`, unless a recording has begun or ended
    /// since.
    #[inline(never)]
    fn begin_at_in<V: Values + Copy>(
        scope: &mut MaybeUninit<ThreadScope>,
        ticket: Ticket<'_>,
        values: V,
        called: u64,
    ) -> u64 {
        #[cold]
        #[inline(never)]
        fn with_calls<V: Values + Copy>(
            scope: &mut MaybeUninit<ThreadScope>,
            ticket: Ticket<'_>,
            values: V,
            called: u64,
        ) -> u64 {
            let stamp = Call::plain(called).stamp();
            let begun = stack::with_room_in_debug(|| ThreadScope::begin(ticket, values, stamp));
            let ticks = begun.start;
            scope.write(begun.with_timetable());
            ticks
        }
        let how = (Role::Begin, |_: &Writer| Some(called));
        let begun = write_at_once::<false, _, _>(ticket, values, how, |fresh| {
            scope.write(ThreadScope::open(fresh).with_timetable());
        });
        if begun.is_some() { called } else { with_calls(scope, ticket, values, called) }
    }

    #[inline]
    pub fn unrecorded(metric: &'static MetricSite) -> Self {
        Self::new(metric, ThreadScope::off(update::start_timing(metric, causes::begin_unlisted)))
    }

    #[inline(never)]
    pub fn unrecorded_at(metric: &'static MetricSite, start: impl Start, deadline: u64) -> Self {
        let call = Call::unrecorded(metric, start, deadline, causes::begin_unlisted);
        Self::with_call(metric, ThreadScope::off(call.ticks).with_timetable(), call)
    }

    /// Ends the span. Generic so that it is compiled with its caller, which then calls it directly, and
    /// has it near its own code. Callers would share a copy that this crate made, so this crate never
    /// asks for `true` itself.
    #[inline(never)]
    fn end<const WITH_CALLER: bool>(&self) {
        let writer = self.scope.writer.get();
        let Some(inside) = self.scope.enter(writer) else {
            rarely();
            return self.end_outside_gate::<WITH_CALLER>();
        };
        let Some(ticks) = writer.clocks.precise() else {
            drop(inside);
            return self.end_with_calls();
        };
        let Some(duration) =
            clock::short_elapsed(self.scope.start, ticks, writer.quick_below.get())
        else {
            rarely();
            drop(inside);
            return self.end_with_timetable::<WITH_CALLER>(ticks);
        };
        let is_written =
            self.scope.end_at_once::<false>(writer, &inside, ticks, duration).is_some();
        let lane = writer.lane(&inside);
        drop(inside);
        if !is_written {
            rarely();
            self.end_slowly(ticks);
        } else if lane.record_span_fast(self.metric(), duration).is_none() {
            self.add_slowly(duration);
        }
    }

    /// Ends a span that is filtered out, or whose thread's gate is shut.
    #[inline(never)]
    fn end_outside_gate<const WITH_CALLER: bool>(&self) {
        match self.scope.writer.get().clocks.precise() {
            Some(ticks) => self.end_if_only_timed::<WITH_CALLER>(ticks),
            None => self.end_with_calls(),
        }
    }

    /// The fast path of a span with `start:` or `deadline:`. It hands any other span on.
    #[inline(never)]
    fn end_with_timetable<const WITH_CALLER: bool>(&self, ticks: u64) {
        stack::with_room_in_debug(|| {
            if !self.scope.has_timetable() {
                return self.end_slowly(ticks);
            }
            let Call { ticks: called, timetable } = self.call();
            let ended = with_writer(|writer| {
                let since_call = clock::short_elapsed(called, ticks, writer.quick_below.get())?;
                let duration = timetable.ordinary_duration(since_call)?;
                if duration > HOT.slow_above.load(Relaxed) {
                    return None;
                }
                let inside = self.scope.enter(writer)?;
                self.scope.end_at_once::<true>(writer, &inside, ticks, duration).map(|()| duration)
            });
            let Some(duration) = ended else { return self.end_if_only_timed::<WITH_CALLER>(ticks) };
            if !lane::record_punctual_fast(self.metric(), duration, timetable.deadline()) {
                self.add_slowly(duration - timetable.before);
            }
        })
    }

    /// The fast path of a span that is filtered out. It hands any other span on.
    #[inline(never)]
    fn end_if_only_timed<const WITH_CALLER: bool>(&self, ticks: u64) {
        stack::with_room_in_debug(|| {
            let Call { ticks: called, timetable } = self.call();
            let is_added = self.scope.is_only_timed()
                && clock::is_unwatched()
                && clock::short_elapsed(called, ticks, clock::SHORT)
                    .and_then(|since_call| timetable.ordinary_duration(since_call))
                    .is_some_and(|it| {
                        lane::record_punctual_fast(self.metric(), it, timetable.deadline())
                    });
            if !is_added {
                self.end_slowly(ticks);
            }
        })
    }

    #[inline(never)]
    fn end_with_calls(&self) {
        self.end_slowly(if self.call().ticks == 0 { 0 } else { clock::precise() });
    }

    #[inline(never)]
    fn end_slowly(&self, ticks: u64) {
        stack::with_room_in_debug(|| {
            let called = self.call().ticks;
            let since_call = if called == 0 { 0 } else { clock::elapsed(called, ticks) };
            self.finish(ticks, since_call, self.causes(ticks, since_call).as_ref());
        });
    }

    #[inline]
    fn finish(&self, ticks: u64, since_call: u64, causes: Option<&Breakdown>) {
        let late = self.scope.is_annotated().then(|| self.take_late());
        let mut ending = self.ending(since_call);
        ending.details.outcome = self.scope.outcome() as u32;
        (ending.causes, ending.late) = (causes, late.as_ref());
        ending.finish(&self.scope, ticks);
    }

    /// Where the span's time went, if causes are on and it is slow.
    #[inline]
    fn causes(&self, ticks: u64, since_call: u64) -> Option<Breakdown> {
        let Call { ticks: called, timetable } = self.call();
        let (before, times) = (timetable.before(), (called, ticks));
        let duration = before.saturating_add(since_call);
        let subject = || {
            let site = self.scope.recorded_beginning().map_or(0, |it| it.site);
            let has_missed = duration > timetable.deadline;
            Some(causes::Subject::Span { metric: self.metric(), site, before, has_missed })
        };
        match self.scope.is_off() {
            _ if called == 0 || clock::is_early(called) => None,
            true => causes::end_unlisted(subject, times, before, false),
            false => causes::explain(subject, times, duration, self.scope.is_recorded()),
        }
    }

    /// Adds the duration of a span whose end a fast path has written without adding it to the
    /// histogram.
    #[cold]
    #[inline(never)]
    fn add_slowly(&self, since_call: u64) {
        stack::with_room_in_debug(|| {
            self.ending(since_call).add_to_totals(&self.scope, self.scope.recorded_beginning())
        });
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn ending(&self, since_call: u64) -> Ending<'_> {
        let (metric, call, details) = (self.metric(), self.call(), EndDetails::default());
        Ending { metric, call, since_call, details, causes: None, late: None }
    }
}

impl Annotated for Span {
    #[inline]
    fn is_recorded(&self) -> bool {
        self.scope.is_recorded()
    }

    fn add_fields(&self, fields: &LateFields<'_>) {
        let Some(beginning) = self.scope.recorded_beginning() else { return };
        let mut late = self.take_late();
        let amend = |late: &GainedFields, writer: &Writer| {
            if let Some((site, values)) = late.values(&mut [0; KEPT_PAYLOAD]) {
                writer.scopes.amend(beginning.number, site, values);
            }
        };
        late.add(beginning, |buffer| self.scope.copy_values(buffer), fields, amend);
        self.late.set(MaybeUninit::new(late));
        self.scope.mark_as_annotated();
    }
}

impl AsParent for Span {
    fn as_parent(&self) -> Parent {
        self.scope.recorded_beginning().map_or(Parent::NONE, |it| it.as_parent())
    }
}

impl Drop for Span {
    #[inline(always)]
    fn drop(&mut self) {
        // Asking whether the thread panics may take a call, for which `end` would have to save
        // registers.
        if ENABLED && panicking() {
            self.end_with_calls();
        } else if ENABLED {
            self.end::<true>();
        }
    }
}

debug_as_name!(Span);
