//! A stream in its span.

use super::{
    async_span::AsyncSpan,
    future::{InSpan, Work},
};
use futures_core::Stream;
use ringtape_format::link::Outcome;
use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

/// Keeps the [`InSpan`] of streams apart from that of futures.
pub enum OfStream {}

impl<S: Stream> InSpan<OfStream> for S {
    type Wrapped = SpanStream<S>;

    #[inline]
    fn in_span(self, span: AsyncSpan) -> SpanStream<S> {
        SpanStream { stream: Some(self), span }
    }
}

/// What [`in_span`](InSpan::in_span) makes of a stream.
#[must_use = "a stream does nothing unless it is polled"]
pub struct SpanStream<S> {
    /// Pinned. It is taken away only by dropping it in place.
    stream: Option<S>,
    span: AsyncSpan,
}

impl<S: Stream> Stream for SpanStream<S> {
    type Item = S::Item;

    #[inline]
    #[allow(unsafe_code)]
    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<S::Item>> {
        // SAFETY: nothing moves the stream: `drop` drops it in place, and this type is `Unpin` only
        // if the stream is.
        let (stream, span) = unsafe {
            let Self { stream, span } = self.get_unchecked_mut();
            (Pin::new_unchecked(stream), span)
        };
        let Some(stream) = stream.as_pin_mut() else { return Poll::Ready(None) };
        // The poll is counted first, as a poll that panics ends the span.
        span.count_poll();
        let work = Work::begin(std::mem::replace(span, AsyncSpan::NONE), false);
        let result = stream.poll_next(context);
        match result {
            Poll::Ready(None) => work.finish(Outcome::Ok),
            _ => _ = work.end_into(span),
        }
        result
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.stream.as_ref().map_or((0, Some(0)), S::size_hint)
    }
}

impl<S> Drop for SpanStream<S> {
    #[inline]
    fn drop(&mut self) {
        if self.span.0.is_some() {
            Work::cancel(&mut self.span, &mut self.stream);
        }
    }
}

impl<S> fmt::Debug for SpanStream<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SpanStream").finish_non_exhaustive()
    }
}
