//! Each thread's ring: getting one, and writing records into it.

mod backpressure;
#[allow(unsafe_code)]
mod cursor;
mod open_scopes;
mod pool;
mod writer;

pub use cursor::{RingBytes, Written};
pub use open_scopes::ScopeKey;
pub use pool::POOL;
pub use writer::{AT_EXIT, Stamp, count_dropped, held_len, warm, with_writer};
