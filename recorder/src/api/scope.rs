//! Guards: spans, contexts and timers.
//!
//! A span's fast paths call nothing that returns to them, so that they save few registers.

use super::{
    event::dispatch,
    switch::resolve,
    totals::{MetricSite, Unit, update},
};
use crate::{
    base::{clock, levels::ENABLED},
    live::event::Recorded,
    metric::{histogram::SpanOrigin, lane},
    ring::{ScopeKey, Stamp, with_writer},
    site::Site,
    value::{Values, signature},
};
use ringtape_format::record::{End, KEPT_PAYLOAD, Role};
use std::{fmt, marker::PhantomData};
use zerocopy::IntoBytes;

/// The record that began a scope. The epoch is zero if there is none.
#[derive(Clone, Copy)]
struct Beginning {
    epoch: u64,
    number: u64,
    /// A span is bound by its stores, so these share one: from the lowest bits, the site, the scope's
    /// key, whether live output is indented until it ends, and the thread.
    ids: u64,
}

impl Beginning {
    const INDENTS: u64 = 1 << 24;
    const NONE: Self = Self::of(&Recorded::NOT);

    #[inline(always)]
    const fn of(recorded: &Recorded) -> Self {
        let &Recorded { epoch, site, thread, scope, written } = recorded;
        let ids = site as u64 | (scope.0 as u64) << 16 | (thread as u64) << 32;
        Self { epoch, number: written.number, ids }
    }

    #[inline(always)]
    fn site(&self) -> u16 {
        self.ids as u16
    }

    #[inline(always)]
    fn scope(&self) -> ScopeKey {
        ScopeKey((self.ids >> 16) as u8)
    }

    #[inline(always)]
    fn indent(&self) -> u8 {
        (self.ids >> 24) as u8
    }

    #[inline(always)]
    fn thread(&self) -> u32 {
        (self.ids >> 32) as u32
    }

    #[inline(always)]
    fn indenting(recorded: &Recorded) -> Self {
        with_writer(|writer| writer.depth.set(writer.depth.get().wrapping_add(1)));
        let plain = Self::of(recorded);
        Self { ids: plain.ids | Self::INDENTS, ..plain }
    }

    #[inline(always)]
    fn outdent(&self) {
        with_writer(|writer| {
            writer.depth.set(writer.depth.get().wrapping_sub(self.indent().into()))
        });
    }

    /// Writes the record that ends it, if that takes only stores.
    #[inline(always)]
    fn end_fast(&self, role: Role, ticks: u64, duration: u64) -> Option<()> {
        with_writer(|writer| {
            let inside = writer.enter_fast().filter(|inside| inside.epoch() == self.epoch)?;
            writer.append_fast(&inside, (self.site(), role), ticks, |out| {
                let end = End { thread: self.thread(), begin: self.number, duration };
                out.fixed::<{ size_of::<End>() }>(zerocopy::transmute!(end))
            })?;
            self.close(role);
            Some(())
        })
    }

    /// As [`end_fast`](Self::end_fast), whatever it takes.
    #[inline(always)]
    fn end(&self, role: Role, ticks: u64, duration: u64) -> Option<()> {
        let fast = self.end_fast(role, ticks, duration);
        fast.or_else(|| (self.epoch != 0).then(|| self.end_slowly(role, ticks, duration))?)
    }

    #[cold]
    #[inline(never)]
    fn end_slowly(&self, role: Role, ticks: u64, duration: u64) -> Option<()> {
        let run = crate::control::prepare_run().filter(|run| run.epoch == self.epoch)?;
        let end = End { thread: self.thread(), begin: self.number, duration };
        let content = (Stamp::At(ticks), end.as_bytes());
        with_writer(|writer| writer.append(run, (self.site(), role), content, |_| self.close(role)))
    }

    /// The caller is inside the thread's gate.
    #[inline(always)]
    fn close(&self, role: Role) {
        if role == Role::End {
            with_writer(|writer| writer.scopes.close(self.scope()));
        }
    }

    fn origin<'a>(&self, payload: &'a [u8]) -> SpanOrigin<'a> {
        SpanOrigin { site: self.site(), thread: self.thread(), number: self.number, payload }
    }
}

/// Writes the record that begins a scope, if that takes only stores.
#[inline(always)]
fn begin_fast<V: Values>(
    site: &Site,
    values: V,
    role: Role,
    now: impl FnOnce() -> Option<u64>,
) -> Option<Recorded> {
    with_writer(|writer| {
        let id = site.fast_id(signature::<V>())?;
        let inside = writer.enter_fast()?;
        let written = writer.append_fast(&inside, (id, role), now()?, |out| values.encode(out))?;
        let scope =
            if role == Role::Begin { writer.scopes.open(id, written) } else { ScopeKey::UNLISTED };
        Some(Recorded { epoch: inside.epoch(), site: id, thread: writer.serial(), scope, written })
    })
}

#[cold]
#[inline(never)]
fn begin_slowly<V: Values>(site: &Site, values: V) -> Recorded {
    let recorded = dispatch(site, &values, signature::<V>(), resolve(site));
    recorded.filter(|recorded| recorded.epoch != 0).unwrap_or_else(|| {
        let mut unrecorded = Recorded::NOT;
        unrecorded.written.ticks = clock::start_timing();
        unrecorded
    })
}

fn add_span_slowly(metric: &MetricSite, duration: u64, origin: SpanOrigin<'_>) {
    update::record_slowly(metric, Unit::Nanoseconds, duration, Some(origin));
}

/// Ends a [`span!`](crate::span) when it is dropped. It stays on its thread.
#[must_use = "the span ends when this is dropped; keep it with `let _span = …`"]
pub struct Span {
    metric: &'static MetricSite,
    /// Zero if nothing was recording.
    start: u64,
    beginning: Beginning,
    on_one_thread: PhantomData<*const ()>,
}

#[doc(hidden)]
impl Span {
    #[inline(never)]
    pub fn begin<V: Values + Copy>(metric: &'static MetricSite, site: &Site, values: V) -> Self {
        match begin_fast(site, values, Role::Begin, clock::trusted_counter) {
            Some(recorded) => Self::new(metric, &recorded),
            None => Self::begin_slowly(metric, site, values),
        }
    }

    #[cold]
    #[inline(never)]
    fn begin_slowly<V: Values>(metric: &'static MetricSite, site: &Site, values: V) -> Self {
        Self::new(metric, &begin_slowly(site, values))
    }

    #[inline(always)]
    fn new(metric: &'static MetricSite, recorded: &Recorded) -> Self {
        let (start, beginning) = (recorded.written.ticks, Beginning::indenting(recorded));
        Self { metric, start, beginning, on_one_thread: PhantomData }
    }

    #[inline]
    pub fn unrecorded(metric: &'static MetricSite) -> Self {
        let (start, beginning) = (clock::start_timing(), Beginning::NONE);
        Self { metric, start, beginning, on_one_thread: PhantomData }
    }

    #[inline(never)]
    fn end(&self) {
        self.beginning.outdent();
        let Some(ticks) = clock::trusted_counter() else { return self.end_at(None) };
        let Some(duration) = clock::short_elapsed(self.start, ticks) else {
            return self.end_at(Some(ticks));
        };
        match self.beginning.end_fast(Role::End, ticks, duration) {
            Some(()) => self.add(duration, true),
            None => self.end_at(Some(ticks)),
        }
    }

    #[inline(never)]
    fn end_at(&self, ticks: Option<u64>) {
        if self.start != 0 {
            let ticks = ticks.unwrap_or_else(clock::precise);
            let duration = clock::elapsed(self.start, ticks);
            self.add(duration, self.beginning.end(Role::End, ticks, duration).is_some());
        }
    }

    #[inline(never)]
    fn add(&self, duration: u64, is_recorded: bool) {
        if !lane::record_span_fast(self.metric, duration) {
            self.add_slowly(duration, is_recorded);
        }
    }

    #[cold]
    #[inline(never)]
    fn add_slowly(&self, duration: u64, is_recorded: bool) {
        let (beginning, buffer) = (&self.beginning, &mut [0; KEPT_PAYLOAD]);
        let values =
            || with_writer(|writer| writer.scopes.values(beginning.scope(), beginning.number));
        let origin =
            if is_recorded { beginning.origin(values().load(buffer)) } else { SpanOrigin::NONE };
        add_span_slowly(self.metric, duration, origin);
    }
}

impl Drop for Span {
    #[inline(always)]
    fn drop(&mut self) {
        if ENABLED {
            self.end();
        }
    }
}

/// Ends an [`async_span!`](crate::async_span) when it is dropped, on any thread.
#[must_use = "the span ends when this is dropped; keep it with `let _span = …`"]
pub struct AsyncSpan {
    metric: &'static MetricSite,
    /// Zero if nothing was recording.
    start: u64,
    beginning: Beginning,
    /// The start of its values, in case it turns out to be one of the worst.
    payload: [u8; KEPT_PAYLOAD],
    payload_len: u8,
}

#[doc(hidden)]
impl AsyncSpan {
    #[inline(never)]
    pub fn begin<V: Values + Copy>(metric: &'static MetricSite, site: &Site, values: V) -> Self {
        let fast = begin_fast(site, values, Role::AsyncBegin, clock::trusted_counter);
        let recorded = fast.unwrap_or_else(|| begin_slowly(site, values));
        let mut payload = [0; KEPT_PAYLOAD];
        let payload_len = recorded.written.values.load(&mut payload).len() as u8;
        let (start, beginning) = (recorded.written.ticks, Beginning::of(&recorded));
        Self { metric, start, beginning, payload, payload_len }
    }

    #[inline]
    pub fn unrecorded(metric: &'static MetricSite) -> Self {
        let (start, beginning) = (clock::start_timing(), Beginning::NONE);
        Self { metric, start, beginning, payload: [0; KEPT_PAYLOAD], payload_len: 0 }
    }

    #[inline(never)]
    fn end(&self) {
        let ticks = clock::precise();
        let duration = clock::elapsed(self.start, ticks);
        let ended = self.beginning.end(Role::AsyncEnd, ticks, duration);
        if !lane::record_span_fast(self.metric, duration) {
            let origin = self.beginning.origin(&self.payload[..self.payload_len.into()]);
            add_span_slowly(self.metric, duration, ended.map_or(SpanOrigin::NONE, |()| origin));
        }
    }
}

impl Drop for AsyncSpan {
    #[inline(always)]
    fn drop(&mut self) {
        if ENABLED && self.start != 0 {
            self.end();
        }
    }
}

/// Ends a [`context!`](crate::context) when it is dropped. It stays on its thread.
#[must_use = "the context ends when this is dropped; keep it with `let _context = …`"]
pub struct Context(Beginning, PhantomData<*const ()>);

#[doc(hidden)]
impl Context {
    #[inline(never)]
    pub fn begin<V: Values + Copy>(site: &Site, values: V) -> Self {
        let fast = begin_fast(site, values, Role::Begin, || Some(clock::for_event(clock::counter)));
        Self(Beginning::indenting(&fast.unwrap_or_else(|| begin_slowly(site, values))), PhantomData)
    }

    #[inline(always)]
    pub fn unrecorded() -> Self {
        Self(Beginning::NONE, PhantomData)
    }

    #[inline(never)]
    fn end(&self) {
        self.0.outdent();
        self.0.end(Role::End, clock::for_event(clock::precise), 0);
    }
}

impl Drop for Context {
    #[inline(always)]
    fn drop(&mut self) {
        if self.0.indent() != 0 {
            self.end();
        }
    }
}

/// Adds the time since [`timer!`](crate::timer) to a histogram when it is dropped, on any thread.
#[must_use = "the timer stops when this is dropped; keep it with `let _timer = …`"]
pub struct Timer {
    metric: &'static MetricSite,
    /// Zero if nothing was recording.
    start: u64,
}

#[doc(hidden)]
impl Timer {
    #[inline]
    pub fn start(metric: &'static MetricSite) -> Self {
        Self { metric, start: clock::start_timing() }
    }

    #[inline(never)]
    fn stop(&self) {
        let duration = clock::elapsed(self.start, clock::precise());
        if !lane::record_span_fast(self.metric, duration) {
            add_span_slowly(self.metric, duration, SpanOrigin::NONE);
        }
    }
}

impl Drop for Timer {
    #[inline(always)]
    fn drop(&mut self) {
        if ENABLED && self.start != 0 {
            self.stop();
        }
    }
}

macro_rules! debug_as_name {
    ($($guard:ident)*) => {$(
        impl fmt::Debug for $guard {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($guard)).finish_non_exhaustive()
            }
        }
    )*};
}

debug_as_name!(Span AsyncSpan Context Timer);
