//! How the macros of [`strict`](crate::strict) refuse what would be formatted at the call.
//!
//! A value's own type is refused by method lookup, as in [`placeholder`](super::placeholder), which
//! `cargo check` sees. Its parts, and the types of generic code, are known only when code is made.

use super::{Record, placeholder::choices};
use std::marker::PhantomData;

/// A [`Record`] that is formatted at the call all the same, wholly or in part.
#[doc(hidden)]
pub trait FormatsAtCall {}

/// A type that only `{:?}` can defer.
pub trait Derived {}

impl<T: FormatsAtCall + ?Sized> FormatsAtCall for &T {}
impl<T: FormatsAtCall + ?Sized> FormatsAtCall for &mut T {}
impl<T: Derived + ?Sized> Derived for &T {}
impl<T: Derived + ?Sized> Derived for &mut T {}

/// Nothing implements it: it is there for its message.
#[diagnostic::on_unimplemented(
    message = "`{Self}` would be formatted at the call, which `ringtape::strict` does not allow",
    label = "this is not deferred",
    note = "record its parts, or derive `ringtape::Record` with no `#[record(debug)]` and use `{{:?}}`"
)]
pub trait Deferred {}

choices! {
    /// Under any placeholder but `{:?}`.
    Styled => Debugged;
    /// Under any.
    Debugged => Accepted;
    /// What is left of [`Record`].
    Accepted => Other;
}

/// Any other type.
pub struct Other<'a, T: ?Sized>(PhantomData<&'a T>);

/// Starts the check of a value under `{:?}`.
#[inline]
pub fn debugged<T: ?Sized>(_: &T) -> Debugged<'_, T> {
    Debugged(Accepted(Other(PhantomData)))
}

/// Starts the check of a value under another placeholder.
#[inline]
pub fn styled<T: ?Sized>(value: &T) -> Styled<'_, T> {
    Styled(debugged(value))
}

macro_rules! refusals {
    ($($choice:ident: $($bound:ident)?;)*) => {$(
        impl<T: ?Sized $(+ $bound)?> $choice<'_, T> {
            pub fn ringtape_check(&self) where T: Deferred {}
        }
    )*};
}

refusals!(Styled: Derived; Debugged: FormatsAtCall; Other:;);

impl<T: Record + ?Sized> Accepted<'_, T> {
    #[inline]
    pub fn ringtape_check(&self) {}
}

/// Returns the value, in a program that builds only if all of it is deferred.
#[inline]
pub fn deferred<Carried: Record>(_checked: (), carried: Carried) -> Carried {
    if false {
        Carried::refuse_text::<()>();
    }
    carried
}

/// Fails the build once it is instantiated. The compiler's note names `T`.
pub fn refuse<Never, T: ?Sized>() {
    const {
        let is_allowed = size_of::<Never>() > 0;
        assert!(is_allowed, "a value of a `ringtape::strict` macro would be formatted at the call");
    }
}
