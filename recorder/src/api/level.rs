//! A level that is known only at run time, which may be another crate's.
//!
//! Method lookup tries ringtape's own first, so an expression such as `text.parse()?` has that type.

use ringtape_format::level::Level;
use std::ops::Deref;

/// A level of another crate.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `ringtape::Level`",
    note = "a level of `log` or `tracing` needs ringtape's feature of that name"
)]
pub trait ForeignLevel: Copy {
    /// The same level of ringtape.
    fn level(self) -> Level;
}

pub struct Own<T>(Foreign<T>);
pub struct Foreign<T>(T);

/// Starts the lookup.
#[inline(always)]
pub fn level_of<T>(level: T) -> Own<T> {
    Own(Foreign(level))
}

impl Own<Level> {
    #[inline(always)]
    pub fn ringtape_level(&self) -> Level {
        self.0.0
    }
}

impl<T> Deref for Own<T> {
    type Target = Foreign<T>;

    #[inline(always)]
    fn deref(&self) -> &Foreign<T> {
        &self.0
    }
}

impl<T> Foreign<T> {
    #[inline(always)]
    pub fn ringtape_level(&self) -> Level
    where
        T: ForeignLevel,
    {
        self.0.level()
    }
}
