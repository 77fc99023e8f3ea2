//! Each thread's ring: getting one, and writing records into it.

mod backpressure;
#[allow(unsafe_code)]
mod cursor;
mod keeper;
#[allow(unsafe_code)]
mod open_scopes;
mod pool;
mod writer;

pub use cursor::Written;
pub use open_scopes::OpenScope;
pub use pool::POOL;
pub use writer::{
    AT_EXIT, Stamp, Writer, count_dropped, held_len, note_new_name, warm, with_writer,
};
