//! A future in its span: `in_span`, and what `#[timed]` makes.

use super::{async_span::AsyncSpan, async_state::State};
use crate::base::levels::ENABLED;
use ringtape_format::link::Outcome;
use std::{
    cell::Cell,
    fmt,
    marker::PhantomData,
    mem::ManuallyDrop,
    pin::Pin,
    task::{Context, Poll},
};

/// Puts a future in a span, on any runtime. With the feature `stream` it takes a `Stream` too.
pub trait InSpan<Kind = OfFuture>: Sized {
    /// A [`SpanFuture`], or a `SpanStream`.
    type Wrapped;

    /// Has all that the future records belong to `span`, which ends when the future does. The span
    /// gets the number and the time of the polls, and is `cancelled` if the future is dropped first.
    /// A stream's span ends after its last item.
    ///
    /// ```
    /// use ringtape::{InSpan, async_span, info};
    ///
    /// let task = async { info!("in the task's span") }.in_span(async_span!("task"));
    /// # drop(task);
    /// ```
    fn in_span(self, span: AsyncSpan) -> Self::Wrapped;
}

/// Keeps the [`InSpan`] of futures apart from that of streams.
pub enum OfFuture {}

impl<F: Future> InSpan for F {
    type Wrapped = SpanFuture<F>;

    #[inline]
    fn in_span(self, span: AsyncSpan) -> SpanFuture<Self> {
        SpanFuture::new(span, self, |_| false)
    }
}

/// What [`in_span`](InSpan::in_span) returns.
#[must_use = "a future does nothing unless it is awaited"]
pub struct SpanFuture<F: Future> {
    /// Pinned. It is taken away only by dropping it in place.
    future: Option<F>,
    span: AsyncSpan,
    /// Sees the output inside the span, and tells whether it is an error.
    inspect: fn(&F::Output) -> bool,
    /// Whether the future is yet to [begin](begin_timed) the span itself.
    awaits_span: bool,
}

impl<F: Future> SpanFuture<F> {
    #[inline(always)]
    pub(super) fn new(span: AsyncSpan, future: F, inspect: fn(&F::Output) -> bool) -> Self {
        Self { future: Some(future), span, inspect, awaits_span: false }
    }
}

/// Wraps a future that calls [`begin_timed`] before all else. Only that future has the span's arguments
/// by then, and a second `async` block around it would double the depth of its type.
#[inline(always)]
pub fn timed<F: Future>(future: F, inspect: fn(&F::Output) -> bool) -> SpanFuture<F> {
    SpanFuture { future: Some(future), span: AsyncSpan::NONE, inspect, awaits_span: ENABLED }
}

thread_local! {
    /// What a future has handed to the [`timed`] that is polling it. The wrapper always empties the
    /// cell again.
    static BEGUN: Cell<ManuallyDrop<Work>> = const { Cell::new(ManuallyDrop::new(Work::NONE)) };
}

/// Enters `span`, and hands it to the [`timed`] around the calling future.
#[inline(always)]
pub fn begin_timed(mut span: AsyncSpan) {
    if let Some(state) = span.0.as_mut().filter(|_| ENABLED) {
        *state.polls.get_mut() = 1;
        state.begin_poll_at_call::<true>();
        BEGUN.set(ManuallyDrop::new(Work { span, on_one_thread: PhantomData }));
    }
}

/// Holds what an outer future has handed over, and puts it back, also if a poll panics.
struct Outer(ManuallyDrop<Work>);

impl Outer {
    #[inline(always)]
    fn set_aside() -> Self {
        Self(BEGUN.replace(ManuallyDrop::new(Work::NONE)))
    }

    /// Returns what the future that was just polled has handed over.
    #[inline(always)]
    fn restore(&mut self) -> Work {
        let outer = std::mem::replace(&mut self.0, ManuallyDrop::new(Work::NONE));
        ManuallyDrop::into_inner(BEGUN.replace(outer))
    }
}

impl Drop for Outer {
    #[inline(always)]
    fn drop(&mut self) {
        self.restore();
    }
}

/// A span that this thread is working for. If the `Work` is dropped, as by a panic, the span ends.
pub struct Work {
    span: AsyncSpan,
    on_one_thread: PhantomData<*const ()>,
}

impl Work {
    /// Work for no span.
    pub const NONE: Self = Self { span: AsyncSpan::NONE, on_one_thread: PhantomData };

    /// Begins to work for `span`. A span that `has_just_begun` needs no second look at the clock.
    #[inline(always)]
    pub fn begin(mut span: AsyncSpan, has_just_begun: bool) -> Self {
        if let Some(state) = &mut *span.0 {
            match has_just_begun {
                true => state.begin_poll_at_call::<true>(),
                false => state.begin_poll::<true>(),
            }
        }
        Self { span, on_one_thread: PhantomData }
    }

    /// Returns the span, and when the work was done.
    #[inline(always)]
    pub(super) fn end(self) -> (AsyncSpan, u64) {
        let mut span = std::mem::replace(&mut ManuallyDrop::new(self).span, AsyncSpan::NONE);
        let ticks = span.0.as_mut().map_or(0, |state| state.end_poll::<true>());
        (span, ticks)
    }

    /// Ends the work and the span, as its future or stream has run to its end.
    #[inline(always)]
    pub(super) fn finish(self, outcome: Outcome) {
        if let Some(state) = ManuallyDrop::new(self).span.0.take() {
            State::finish::<true>(state, outcome);
        }
    }

    /// Puts the span back in its `place`. Returns when the work was done.
    #[inline(always)]
    pub(super) fn end_into(self, place: &mut AsyncSpan) -> u64 {
        let ticks;
        (*place, ticks) = self.end();
        ticks
    }

    /// Ends the span of a future or a stream that is dropped `unfinished`. What its destructors
    /// record belongs to the span.
    #[cold]
    pub(super) fn cancel<T>(span: &mut AsyncSpan, unfinished: &mut Option<T>) {
        let work = Self::begin(std::mem::replace(span, AsyncSpan::NONE), false);
        *unfinished = None;
        let ticks = work.end_into(span);
        span.conclude(Outcome::Cancelled);
        span.end_at::<true>(ticks);
    }

    #[cold]
    #[inline(never)]
    fn end_abruptly(&mut self) {
        if let Some(state) = &mut *self.span.0 {
            let ticks = state.end_poll::<false>();
            state.note_unwinding();
            self.span.end_at::<false>(ticks);
        }
    }
}

impl Drop for Work {
    #[inline(always)]
    fn drop(&mut self) {
        if self.span.0.is_some() {
            self.end_abruptly();
        }
    }
}

impl<F: Future> Future for SpanFuture<F> {
    type Output = F::Output;

    #[inline]
    #[allow(unsafe_code)]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: nothing moves the future: `drop` drops it in place, and this type is `Unpin`
        // only if the future is.
        let (future, span, inspect, awaits_span) = unsafe {
            let Self { future, span, inspect, awaits_span } = self.get_unchecked_mut();
            (Pin::new_unchecked(future), span, *inspect, awaits_span)
        };
        let Some(future) = future.as_pin_mut() else { return Poll::Pending };
        let outer = awaits_span.then(Outer::set_aside);
        // The poll is counted first, as a poll that panics ends the span.
        span.count_poll();
        let mut work = Work::begin(std::mem::replace(span, AsyncSpan::NONE), false);
        let result = future.poll(context);
        let is_error = matches!(&result, Poll::Ready(output) if inspect(output));
        let begun = outer.map_or(Work::NONE, |outer| ManuallyDrop::new(outer).restore());
        if begun.span.0.is_some() {
            (work, *awaits_span) = (begun, false);
        }
        match result {
            Poll::Ready(_) => work.finish(if is_error { Outcome::Error } else { Outcome::Ok }),
            Poll::Pending => _ = work.end_into(span),
        }
        result
    }
}

impl<F: Future> Drop for SpanFuture<F> {
    #[inline]
    fn drop(&mut self) {
        if self.span.0.is_some() {
            Work::cancel(&mut self.span, &mut self.future);
        }
    }
}

impl<F: Future> fmt::Debug for SpanFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SpanFuture").finish_non_exhaustive()
    }
}
