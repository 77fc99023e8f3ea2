//! What `#[timed]` does with a function that is not `async`. A macro sees no types, so method
//! lookup tells a returned future from any other value: a method is sought with the most
//! references first.

use super::{
    async_span::AsyncSpan,
    future::{SpanFuture, Work},
    span::Span,
};
use std::{marker::PhantomData, pin::Pin};

/// Has `(&&&Returns::<T>::NEW).ringtape_kind()` give [`Boxed`] or [`Plain`], or fail to compile.
pub struct Returns<T: ?Sized>(PhantomData<T>);

impl<T: ?Sized> Returns<T> {
    /// The one value.
    pub const NEW: Self = Self(PhantomData);

    /// For a type that cannot be named.
    #[inline(always)]
    pub fn of(_: &T) -> Self {
        Self::NEW
    }
}

/// The span of a call. Exactly one of the two is there.
pub type Guards = (Option<Span>, Option<AsyncSpan>);

/// The function returns no future, and its span ends with the call.
#[derive(Clone, Copy)]
pub struct Plain;

/// It returns a `Pin<Box<dyn Future>>`, whose place a box with the span in it can take.
#[derive(Clone, Copy)]
pub struct Boxed;

/// It returns `impl Future`.
#[derive(Clone, Copy)]
pub struct Opaque;

impl Plain {
    /// Whether the span is to be an async one.
    #[inline(always)]
    pub fn is_future(self) -> bool {
        false
    }

    /// Holds the span while the body runs. If it `is_inspected`, only [`end`](Self::end) tells its outcome.
    #[inline(always)]
    pub fn begin(self, (span, _): Guards, is_inspected: bool) -> Option<Span> {
        span.map(|span| if is_inspected { span.in_doubt() } else { span })
    }

    /// `inspect` tells whether `output` is an error.
    #[inline(always)]
    pub fn end<T>(self, span: Option<Span>, output: T, inspect: impl FnOnce(&T) -> bool) -> T {
        let is_error = inspect(&output);
        span.into_iter().for_each(|span| span.end_as(is_error));
        output
    }
}

macro_rules! future_kinds {
    ($($kind:ident)*) => {$(
        impl $kind {
            /// See [`Plain::is_future`].
            #[inline(always)]
            pub fn is_future(self) -> bool {
                true
            }

            /// The body that makes the future is in the span too.
            #[inline(always)]
            pub fn begin(self, (_, span): Guards, _: bool) -> Work {
                Work::begin(span.unwrap_or(AsyncSpan::NONE), true)
            }
        }
    )*};
}

future_kinds!(Boxed Opaque);

impl Opaque {
    /// Gives the span to the future, and `inspect` its output.
    #[inline(always)]
    pub fn end<T, F: Future<Output = T>>(
        self,
        work: Work,
        future: F,
        inspect: fn(&T) -> bool,
    ) -> SpanFuture<F> {
        SpanFuture::new(work.end().0, future, inspect)
    }
}

impl Boxed {
    /// As [`Opaque::end`].
    #[inline(always)]
    pub fn end<F: Future>(
        self,
        work: Work,
        future: F,
        inspect: fn(&F::Output) -> bool,
    ) -> Pin<Box<SpanFuture<F>>> {
        Box::pin(Opaque.end(work, future, inspect))
    }
}

/// See [`Returns`].
pub trait ReturnsBox {
    /// What to do with it.
    #[inline(always)]
    fn ringtape_kind(&self) -> Boxed {
        Boxed
    }
}

macro_rules! boxes {
    ($(($($bound:ident)*))*) => {$(
        impl<T> ReturnsBox for &&Returns<Pin<Box<dyn Future<Output = T> $(+ $bound)* + '_>>> {}
    )*};
}

boxes!(() (Send) (Sync) (Send Sync) (Unpin) (Send Unpin) (Send Sync Unpin));

/// Nothing implements it.
#[diagnostic::on_unimplemented(
    message = "`#[timed]` cannot time the future `{Self}`, as the function must return that very type",
    label = "this future has no room for a span",
    note = "make it an `async fn`, or return `impl Future<Output = …>` or `Pin<Box<dyn Future<Output = …>>>`",
    note = "to time only the call, write `let _span = ringtape::span!(\"name\");` in the function instead"
)]
pub trait HasRoomForSpan {}

/// See [`Returns`].
pub trait ReturnsFuture<F: ?Sized> {
    /// It cannot be called.
    fn ringtape_kind(&self) -> Plain
    where
        F: HasRoomForSpan,
    {
        Plain
    }
}

impl<F: Future + ?Sized> ReturnsFuture<F> for &Returns<F> {}

/// See [`Returns`].
pub trait ReturnsValue {
    /// What to do with it.
    #[inline(always)]
    fn ringtape_kind(&self) -> Plain {
        Plain
    }
}

impl<T: ?Sized> ReturnsValue for Returns<T> {}

/// Has `(&&Returns::of(&value)).ringtape_check()` fail to compile for any future.
pub trait IsFuture<F: ?Sized> {
    /// It cannot be called.
    fn ringtape_check(&self)
    where
        F: HasRoomForSpan,
    {
    }
}

impl<F: Future + ?Sized> IsFuture<F> for &Returns<F> {}

/// See [`IsFuture`].
pub trait IsValue {
    /// It does nothing.
    #[inline(always)]
    fn ringtape_check(&self) {}
}

impl<T: ?Sized> IsValue for Returns<T> {}

/// Calls a closure that may return what it has borrowed.
#[inline(always)]
pub fn once<T>(body: impl FnOnce() -> T) -> T {
    body()
}

/// `?`, for a body that cannot be a closure. `R` is what the function returns.
#[diagnostic::on_unimplemented(
    message = "`?` cannot take `{Self}` in a function that returns `{R}`"
)]
pub trait Try<R> {
    /// What `?` yields.
    type Value;
    /// That, or else what the function is to return.
    fn branch(self) -> Result<Self::Value, R>;
}

impl<T, U, E, F: From<E>> Try<Result<U, F>> for Result<T, E> {
    type Value = T;

    #[inline(always)]
    #[track_caller]
    fn branch(self) -> Result<T, Result<U, F>> {
        match self {
            Ok(value) => Ok(value),
            Err(error) => Err(Err(F::from(error))),
        }
    }
}

impl<T, U> Try<Option<U>> for Option<T> {
    type Value = T;

    #[inline(always)]
    fn branch(self) -> Result<T, Option<U>> {
        self.ok_or(None)
    }
}

/// The span that the closure of [`once`] has begun before all else.
#[inline(always)]
pub fn begun<T>(span: Option<T>) -> T {
    span.expect("the body has run")
}

/// For a function that returns `Pin<Box<impl Future>>`.
#[inline(always)]
pub fn pin<F>(future: F) -> Pin<Box<F>> {
    Box::pin(future)
}
