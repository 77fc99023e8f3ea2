//! Times, which are nanoseconds since 1970, for `serde` and `jiff`.

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use std::fmt;

/// A time that prints and serialises as `2026-01-31T09:15:02.280000000Z`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rfc3339(pub u64);

impl fmt::Display for Rfc3339 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.9}", timestamp(self.0))
    }
}

impl Serialize for Rfc3339 {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

/// A time of a trace as `jiff` has it.
pub fn timestamp(time: u64) -> Timestamp {
    Timestamp::from_nanosecond(time.into()).unwrap_or(Timestamp::MAX)
}
