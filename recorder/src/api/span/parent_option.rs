//! `parent:`: from what a program names to the span that a record is to lie in.
//!
//! `(&&&Named(&value)).ringtape_parent()` takes the first of three kinds that fits: one of our spans, a
//! span or an id of `tracing`, and else no span, as the trace has none of another library.

use super::{async_span::AsyncSpan, current::Parent};

/// What stands after `parent:`.
pub struct Named<'a, T: ?Sized>(pub &'a T);

/// One of our spans, or a value that leads to such a span.
pub trait AsParent {
    /// The span that this value's children lie in.
    fn as_parent(&self) -> Parent;
}

impl AsParent for AsyncSpan {
    fn as_parent(&self) -> Parent {
        self.0.as_ref().map_or(Parent::NONE, |state| state.as_parent())
    }
}

impl<T: AsParent> AsParent for Option<T> {
    fn as_parent(&self) -> Parent {
        self.as_ref().map_or(Parent::NONE, T::as_parent)
    }
}

macro_rules! pointers {
    ($($pointer:ty),*) => {$(
        impl<T: AsParent + ?Sized> AsParent for $pointer {
            fn as_parent(&self) -> Parent {
                T::as_parent(self)
            }
        }
    )*};
}

pointers!(&T, &mut T, Box<T>, std::rc::Rc<T>, std::sync::Arc<T>);

/// The first choice of `parent:`: one of our spans.
pub trait Ours {
    /// The span that the value names.
    fn ringtape_parent(&self) -> Parent;
}

impl<T: AsParent + ?Sized> Ours for &&Named<'_, T> {
    #[inline]
    fn ringtape_parent(&self) -> Parent {
        self.0.as_parent()
    }
}

/// The second choice of `parent:`: a span or an id of `tracing`. The bridge implements it.
pub trait OfTracing {
    /// The span that the value names.
    fn ringtape_parent(&self) -> Parent;
}

/// The last choice of `parent:`: any other value, which names no span.
pub trait Foreign {
    /// No span.
    #[inline]
    fn ringtape_parent(&self) -> Parent {
        Parent::NONE
    }
}

impl<T: ?Sized> Foreign for Named<'_, T> {}
