//! The records of `ringtape::sync`: a span for each wait, and a context for each lock that a waiting
//! thread reads. See also [`hold`](crate::hold).

use crate::catalog::{Site, SiteKind};

/// The target of waits and of holds.
pub const TARGET: &str = "ringtape::sync";
/// The name of a wait is this prefix, and then the name of its lock.
pub const NAME_PREFIX: &str = "lock ";

/// The lock's address.
pub const LOCK_ID: &str = "lock_id";
/// `file:line` where the holder took the lock; `?` if that is not known.
pub const HELD_AT: &str = "held_at";
/// A field of a wait: the system's id for the holder when the wait began, or zero.
pub const HOLDER_TID: &str = "holder_tid";
/// A field of a wait: whether the lock was held for reading, perhaps by other threads too.
pub const SHARED: &str = "shared";
/// A field of a wait: the holder's name.
pub const HOLDER: &str = "holder";

/// Whether a site is that of the waits for a lock.
pub fn is_wait(site: &Site) -> bool {
    site.kind == SiteKind::Span && site.target == TARGET
}

/// Whether a site is that of the holds of locks.
pub fn is_hold(site: &Site) -> bool {
    site.kind == SiteKind::Context && site.target == TARGET
}
