//! The hash of tables that hot paths look things up in.

use foldhash::fast::{FixedState, FoldHasher};
use std::hash::{BuildHasher, Hash, Hasher};

#[inline(always)]
pub fn hasher() -> FoldHasher<'static> {
    FixedState::default().build_hasher()
}

#[inline(always)]
pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = hasher();
    value.hash(&mut hasher);
    hasher.finish()
}
