//! What `#[timed]` does with a function that is not `async`. A macro sees no types, so method
//! lookup tells a returned future from any other value: a method is sought with the most
//! references first.

use super::{
    future::{SpanFuture, Work},
    plain_span::Span,
};
use std::{marker::PhantomData, pin::Pin};

/// Has `(&&&Returns::<T>::NEW).ringtape_kind()` give [`Boxed`] or [`Plain`], or fail to compile.
pub struct Returns<T: ?Sized>(PhantomData<T>);

impl<T: ?Sized> Returns<T> {
    /// The only value of the type.
    pub const NEW: Self = Self(PhantomData);

    /// The value for a type that cannot be named.
    #[inline(always)]
    pub fn of(_: &T) -> Self {
        Self::NEW
    }
}

/// The function returns no future, and its span ends with the call.
#[derive(Clone, Copy)]
pub struct Plain;

/// The function returns a `Pin<Box<dyn Future>>`, whose place a box with the span in it can take.
#[derive(Clone, Copy)]
pub struct Boxed;

/// The function returns `impl Future`.
#[derive(Clone, Copy)]
pub struct Opaque;

impl Plain {
    /// Whether the span is to be an async one.
    #[inline(always)]
    pub fn is_future(self) -> bool {
        false
    }

    /// `inspect` tells whether `output` is an error.
    #[inline(always)]
    pub fn end<T>(
        self,
        span: &mut Option<Span>,
        _: Work,
        output: T,
        inspect: impl FnOnce(&T) -> bool,
    ) -> T {
        if inspect(&output) {
            span.iter_mut().for_each(Span::fail);
        }
        output
    }
}

impl Opaque {
    /// Gives the span to the future, and `inspect` its output. The body that made it was in the span too.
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
    /// See [`Plain::is_future`].
    #[inline(always)]
    pub fn is_future(self) -> bool {
        true
    }

    /// As [`Opaque::end`].
    #[inline(always)]
    pub fn end<F: Future>(
        self,
        _: &mut Option<Span>,
        work: Work,
        future: F,
        inspect: fn(&F::Output) -> bool,
    ) -> Pin<Box<SpanFuture<F>>> {
        Box::pin(Opaque.end(work, future, inspect))
    }
}

/// Set while a body runs that may return past [`Plain::end`], which leaves the outcome `unknown`.
#[inline(always)]
pub fn set_in_doubt(span: &mut Option<Span>, is_in_doubt: bool) {
    span.iter_mut().for_each(|span| span.set_in_doubt(is_in_doubt));
}

/// See [`Returns`].
pub trait ReturnsBox {
    /// How to time the returned box.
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

/// No type implements this trait, so requiring it gives the error below.
#[diagnostic::on_unimplemented(
    message = "`#[timed]` cannot time the future `{Self}`, as the function must return that very type",
    label = "this future has no room for a span",
    note = "make it an `async fn`, or return `impl Future<Output = …>` or `Pin<Box<dyn Future<Output = …>>>`",
    note = "to time only the call, write `let _span = ringtape::span!(\"name\");` in the function instead"
)]
pub trait HasRoomForSpan {}

/// See [`Returns`].
pub trait ReturnsFuture<F: ?Sized> {
    /// A call of this method does not compile.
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
    /// How to time the returned value.
    #[inline(always)]
    fn ringtape_kind(&self) -> Plain {
        Plain
    }
}

impl<T: ?Sized> ReturnsValue for Returns<T> {}

/// Has `(&&Returns::of(&value)).ringtape_check()` fail to compile for any future.
pub trait IsFuture<F: ?Sized> {
    /// A call of this method does not compile.
    fn ringtape_check(&self)
    where
        F: HasRoomForSpan,
    {
    }
}

impl<F: Future + ?Sized> IsFuture<F> for &Returns<F> {}

/// See [`IsFuture`].
pub trait IsValue {
    /// Does nothing: the value is no future.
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
    /// The value that `?` yields, or else what the function is to return.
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

/// Pins a future in a box, for a function that returns `Pin<Box<impl Future>>`.
#[inline(always)]
pub fn pin<F>(future: F) -> Pin<Box<F>> {
    Box::pin(future)
}
