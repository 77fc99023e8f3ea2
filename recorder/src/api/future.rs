//! A future in its span: `in_span`, and what `#[timed]` makes.

use super::async_span::{self, AsyncSpan};
use std::{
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
        timed(span, self, |_| false)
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
}

/// `in_span`, with a look at the output.
#[inline(always)]
pub fn timed<F: Future>(
    span: AsyncSpan,
    future: F,
    inspect: fn(&F::Output) -> bool,
) -> SpanFuture<F> {
    SpanFuture { future: Some(future), span, inspect }
}

/// For a function that returns a future: its body, which `make` runs, is in the span too.
#[inline(always)]
pub fn timed_maker<T, F: Future<Output = T>>(
    mut span: AsyncSpan,
    make: impl FnOnce() -> F,
    inspect: fn(&T) -> bool,
) -> SpanFuture<F> {
    let future = if span.is_timing() { Work::begin(&mut span).run(make) } else { make() };
    timed(span, future, inspect)
}

/// Calls a closure that may return what it has borrowed.
#[inline(always)]
pub fn once<T>(body: impl FnOnce() -> T) -> T {
    body()
}

/// The time that a thread spends on a span. It ends however the thread leaves.
struct Work<'a> {
    span: &'a mut AsyncSpan,
    poll: async_span::Poll,
}

impl<'a> Work<'a> {
    #[inline(always)]
    fn begin(span: &'a mut AsyncSpan) -> Self {
        Self { poll: span.enter(), span }
    }

    #[inline(always)]
    fn run<T>(self, body: impl FnOnce() -> T) -> T {
        let result = body();
        self.end();
        result
    }

    /// Returns when that was.
    #[inline(always)]
    fn end(self) -> u64 {
        std::mem::ManuallyDrop::new(self).leave()
    }

    #[inline(always)]
    fn leave(&mut self) -> u64 {
        let ticks = self.poll.leave(&mut self.span.causes);
        self.span.add_work(&self.poll, ticks);
        ticks
    }
}

/// Only a panic drops it.
impl Drop for Work<'_> {
    #[cold]
    #[inline(never)]
    fn drop(&mut self) {
        let ticks = self.leave();
        self.span.note_unwinding();
        self.span.end_at(ticks);
    }
}

impl<F: Future> Future for SpanFuture<F> {
    type Output = F::Output;

    #[inline]
    #[allow(unsafe_code)]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: nothing moves the future: `drop` drops it in place, and this type is `Unpin`
        // only if the future is.
        let (future, span, inspect) = unsafe {
            let Self { future, span, inspect } = self.get_unchecked_mut();
            (Pin::new_unchecked(future), span, *inspect)
        };
        let Some(future) = future.as_pin_mut() else { return Poll::Pending };
        let work = if span.is_timing() { Some(Work::begin(span)) } else { None };
        let result = future.poll(context);
        let is_error = matches!(&result, Poll::Ready(output) if inspect(output));
        if let Some(ticks) = work.map(Work::end) {
            span.count_poll();
            if is_error {
                span.fail();
            }
            if result.is_ready() {
                span.end_at(ticks);
            }
        }
        result
    }
}

impl<F: Future> Drop for SpanFuture<F> {
    #[inline]
    fn drop(&mut self) {
        if self.span.is_timing() {
            self.cancel();
        }
    }
}

impl<F: Future> SpanFuture<F> {
    /// What the future's destructors record belongs to the span.
    #[cold]
    fn cancel(&mut self) {
        let work = Work::begin(&mut self.span);
        self.future = None;
        let ticks = work.end();
        self.span.cancel();
        self.span.end_at(ticks);
    }
}

impl<F: Future> fmt::Debug for SpanFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SpanFuture").finish_non_exhaustive()
    }
}
