//! Guards: spans, contexts and timers.

use crate::{
    clock,
    encode::{Values, signature},
    event::{Recorded, dispatch},
    ring::{ScopeKey, Stamp, with_writer},
    session,
    site::{ENABLED, Site},
    totals::{self, MetricSite, SpanOrigin},
};
use ringtape_format::record::{End, KEPT_PAYLOAD, Role};
use std::{fmt, marker::PhantomData};
use zerocopy::IntoBytes;

/// The record that began a scope. The epoch is zero if there is none.
#[derive(Clone, Copy)]
struct Beginning {
    epoch: u64,
    number: u64,
    thread: u32,
    site: u16,
    scope: ScopeKey,
}

impl Beginning {
    const NONE: Self = Self::of(&Recorded::NOT);

    #[inline(always)]
    const fn of(recorded: &Recorded) -> Self {
        let &Recorded { epoch, site, thread, scope, written } = recorded;
        Self { epoch, number: written.number, thread, site, scope }
    }

    /// Writes the record that ends it, and calls `then` inside the thread's gate.
    #[inline(always)]
    fn end<T>(&self, role: Role, ticks: u64, duration: u64, then: impl Fn() -> T) -> Option<T> {
        let end = End { thread: self.thread, begin: self.number, duration };
        let fast = with_writer(|writer| {
            let inside = writer.enter_fast().filter(|inside| inside.epoch() == self.epoch)?;
            writer.append_fast(&inside, (self.site, role), ticks, |out| out.raw(end.as_bytes()))?;
            Some(then())
        });
        fast.or_else(
            || if self.epoch == 0 { None } else { self.end_slowly(role, ticks, end, &then) },
        )
    }

    #[cold]
    #[inline(never)]
    fn end_slowly<T>(&self, role: Role, ticks: u64, end: End, then: &dyn Fn() -> T) -> Option<T> {
        let session = session::existing().filter(|session| session.epoch == self.epoch)?;
        let content = (Stamp::At(ticks), end.as_bytes());
        with_writer(|writer| writer.append(session, (self.site, role), content, |_| then()))
    }
}

/// Writes the record that begins a scope. `now` may use the counter.
#[inline(always)]
fn begin<V: Values>(site: &Site, values: &V, role: Role, now: impl FnOnce() -> u64) -> Recorded {
    let fast = with_writer(|writer| {
        let id = site.fast_id(signature::<V>())?;
        let inside = writer.enter_fast()?;
        let written = writer.append_fast(&inside, (id, role), now(), |out| values.encode(out))?;
        let scope =
            if role == Role::Begin { writer.scopes.open(id, written) } else { ScopeKey::UNLISTED };
        Some(Recorded { epoch: inside.epoch(), site: id, thread: writer.serial(), scope, written })
    });
    fast.unwrap_or_else(|| begin_slowly(site, values, signature::<V>()))
}

#[cold]
#[inline(never)]
fn begin_slowly(site: &Site, values: &dyn Values, signature: usize) -> Recorded {
    let recorded = dispatch(site, values, signature, site.resolve());
    recorded.filter(|recorded| recorded.epoch != 0).unwrap_or_else(|| {
        let mut unrecorded = Recorded::NOT;
        unrecorded.written.ticks = clock::start_timing();
        unrecorded
    })
}

#[inline(always)]
fn indent(by: i32) {
    with_writer(|writer| writer.depth.set(writer.depth.get().saturating_add_signed(by)));
}

/// Ends a [`span!`](crate::span) when it is dropped. It stays on its thread.
#[must_use = "the span ends when this is dropped; keep it with `let _span = …`"]
pub struct Span {
    metric: &'static MetricSite,
    /// Zero if nothing was recording.
    start: u64,
    beginning: Beginning,
    is_on: bool,
    on_one_thread: PhantomData<*const ()>,
}

#[doc(hidden)]
impl Span {
    #[inline(never)]
    pub fn begin<V: Values>(metric: &'static MetricSite, site: &Site, values: &V) -> Self {
        let recorded = begin(site, values, Role::Begin, clock::precise);
        indent(1);
        let (start, beginning) = (recorded.written.ticks, Beginning::of(&recorded));
        Self { metric, start, beginning, is_on: true, on_one_thread: PhantomData }
    }

    #[inline]
    pub fn unrecorded(metric: &'static MetricSite) -> Self {
        let (start, beginning) = (clock::start_timing(), Beginning::NONE);
        Self { metric, start, beginning, is_on: false, on_one_thread: PhantomData }
    }

    #[inline(never)]
    fn end(&self) {
        indent(-i32::from(self.is_on));
        if self.start == 0 {
            return;
        }
        let (Beginning { number, thread, site, scope, .. }, ticks) =
            (self.beginning, clock::precise());
        let duration = clock::elapsed(self.start, ticks);
        let close = || with_writer(|writer| writer.scopes.close(scope));
        let values = self.beginning.end(Role::End, ticks, duration, close);
        totals::add_span(self.metric, duration, |payload| match values {
            Some(values) => SpanOrigin { site, thread, number, payload: values.load(payload) },
            None => SpanOrigin::NONE,
        });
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
    pub fn begin<V: Values>(metric: &'static MetricSite, site: &Site, values: &V) -> Self {
        let recorded = begin(site, values, Role::AsyncBegin, clock::precise);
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
        let (Beginning { number, thread, site, .. }, ticks) = (self.beginning, clock::precise());
        let duration = clock::elapsed(self.start, ticks);
        let ended = self.beginning.end(Role::AsyncEnd, ticks, duration, || ());
        totals::add_span(self.metric, duration, |payload| {
            *payload = self.payload;
            let payload = &payload[..self.payload_len.into()];
            ended.map_or(SpanOrigin::NONE, |()| SpanOrigin { site, thread, number, payload })
        });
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
pub struct Context(Option<Beginning>, PhantomData<*const ()>);

#[doc(hidden)]
impl Context {
    #[inline(never)]
    pub fn begin<V: Values>(site: &Site, values: &V) -> Self {
        let recorded = begin(site, values, Role::Begin, || clock::for_event(clock::counter));
        indent(1);
        Self(Some(Beginning::of(&recorded)), PhantomData)
    }

    #[inline(always)]
    pub fn unrecorded() -> Self {
        Self(None, PhantomData)
    }

    #[inline(never)]
    fn end(beginning: &Beginning) {
        indent(-1);
        let close = || with_writer(|writer| writer.scopes.close(beginning.scope));
        beginning.end(Role::End, clock::for_event(clock::precise), 0, close);
    }
}

impl Drop for Context {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.iter().for_each(Self::end);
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
        totals::add_span(self.metric, duration, |_| SpanOrigin::NONE);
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
