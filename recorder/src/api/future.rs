//! A future in its span: `in_span`, and what `#[timed]` makes.

use super::{async_span::AsyncSpan, poll};
use std::{
    borrow::BorrowMut,
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

/// Puts a future in a span, on any runtime.
pub trait InSpan: Future + Sized {
    /// Has all that the future records belong to `span`, which ends when the future does. The span
    /// gets the number and the time of the polls, and is `cancelled` if the future is dropped first.
    ///
    /// ```
    /// use ringtape::{InSpan, async_span, info};
    ///
    /// let task = async { info!("in the task's span") }.in_span(async_span!("task"));
    /// # drop(task);
    /// ```
    fn in_span(self, span: AsyncSpan) -> SpanFuture<Self>;
}

impl<F: Future> InSpan for F {
    #[inline]
    fn in_span(self, span: AsyncSpan) -> SpanFuture<Self> {
        in_span(span, self, |_| false)
    }
}

/// What [`in_span`](InSpan::in_span) returns.
#[must_use = "a future does nothing unless it is awaited"]
pub struct SpanFuture<F: Future>(Polled<F, AsyncSpan>);

struct Polled<F: Future, S: BorrowMut<AsyncSpan>> {
    /// Pinned. It is taken away only by dropping it in place.
    future: Option<F>,
    span: S,
    /// Sees the output inside the span, and tells whether it is an error.
    inspect: fn(&F::Output) -> bool,
    has_just_begun: bool,
}

/// `in_span`, with a look at the output.
#[inline(always)]
fn in_span<F: Future>(
    span: AsyncSpan,
    future: F,
    inspect: fn(&F::Output) -> bool,
) -> SpanFuture<F> {
    SpanFuture(Polled { future: Some(future), span, inspect, has_just_begun: false })
}

/// The same for a span that has just begun, and a future that is awaited at once. The span is not moved.
#[inline(always)]
pub fn timed<F: Future>(
    span: &mut AsyncSpan,
    future: F,
    inspect: fn(&F::Output) -> bool,
) -> impl Future<Output = F::Output> {
    Polled { future: Some(future), span, inspect, has_just_begun: true }
}

/// For a function that returns a future: its body, which `make` runs, is in the span too.
#[inline(always)]
pub fn timed_maker<T, F: Future<Output = T>>(
    mut span: AsyncSpan,
    make: impl FnOnce() -> F,
    inspect: fn(&T) -> bool,
) -> SpanFuture<F> {
    let future = if span.is_timing() { work(&mut span, true, make).0 } else { make() };
    in_span(span, future, inspect)
}

/// Calls a closure that may return what it has borrowed.
#[inline(always)]
pub fn once<T>(body: impl FnOnce() -> T) -> T {
    body()
}

/// Runs `body` for a span. Returns its result, and when it was done.
#[inline(always)]
fn work<T>(span: &mut AsyncSpan, has_just_begun: bool, body: impl FnOnce() -> T) -> (T, u64) {
    let mut poll = poll::Poll::NONE;
    span.enter_quickly::<true>(&mut poll, has_just_begun);
    let on_panic = EndOnPanic(span, &poll);
    let result = body();
    std::mem::forget(on_panic);
    (result, span.leave::<true>(&poll))
}

struct EndOnPanic<'a>(&'a mut AsyncSpan, &'a poll::Poll);

impl Drop for EndOnPanic<'_> {
    #[cold]
    #[inline(never)]
    fn drop(&mut self) {
        let ticks = self.0.leave::<false>(self.1);
        self.0.note_unwinding();
        self.0.end_at::<false>(ticks);
    }
}

impl<F: Future> Future for SpanFuture<F> {
    type Output = F::Output;

    #[inline]
    #[allow(unsafe_code)]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: nothing moves its only field.
        unsafe { self.map_unchecked_mut(|it| &mut it.0) }.poll(context)
    }
}

impl<F: Future, S: BorrowMut<AsyncSpan>> Future for Polled<F, S> {
    type Output = F::Output;

    #[inline]
    #[allow(unsafe_code)]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: nothing moves the future: `drop` drops it in place, and this type is `Unpin`
        // only if the future is.
        let (future, span, inspect, has_just_begun) = unsafe {
            let Self { future, span, inspect, has_just_begun } = self.get_unchecked_mut();
            (Pin::new_unchecked(future), span.borrow_mut(), *inspect, has_just_begun)
        };
        let Some(future) = future.as_pin_mut() else { return Poll::Pending };
        let poll = || {
            let result = future.poll(context);
            (matches!(&result, Poll::Ready(output) if inspect(output)), result)
        };
        if !span.is_timing() {
            return poll().1;
        }
        // First, as a poll that panics ends the span.
        span.count_poll();
        let ((is_error, result), ticks) = work(span, std::mem::take(has_just_begun), poll);
        if is_error {
            span.fail();
        }
        if result.is_ready() {
            span.end_at::<true>(ticks);
        }
        result
    }
}

impl<F: Future, S: BorrowMut<AsyncSpan>> Drop for Polled<F, S> {
    #[inline]
    fn drop(&mut self) {
        if self.span.borrow().is_timing() {
            self.cancel();
        }
    }
}

impl<F: Future, S: BorrowMut<AsyncSpan>> Polled<F, S> {
    /// What the future's destructors record belongs to the span.
    #[cold]
    fn cancel(&mut self) {
        let span = self.span.borrow_mut();
        let ((), ticks) = work(span, false, || self.future = None);
        span.cancel();
        span.end_at::<true>(ticks);
    }
}

impl<F: Future> fmt::Debug for SpanFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SpanFuture").finish_non_exhaustive()
    }
}
