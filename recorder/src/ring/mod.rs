//! Each thread's ring: getting one, and writing records into it.

#[allow(unsafe_code)]
mod cursor;
mod open_scopes;
mod pool;
mod writer;

pub use cursor::{Kept, Written};
pub use open_scopes::ScopeKey;
pub use pool::{MAX_LEN, MIN_LEN, Ring, ring_len};
pub use writer::{Stamp, count_dropped, held_len, release, warm, with_writer};
