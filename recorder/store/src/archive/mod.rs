//! Archive files: making frames, appending them, rotating, and finding them again.

mod appender;
#[allow(unsafe_code)]
pub(crate) mod descriptors;
mod frames;
mod scan;
mod scribe;
pub mod segments;
mod writer;

pub use frames::{Frame, Unpacker};
pub use scan::{Found, Scanner, is_archive};
pub use scribe::{Block, Scribe};
pub use writer::{Archive, Rotation};
pub(crate) use writer::{Past, is_settled};

/// How archives' names end.
pub const EXTENSION: &str = "rtar";
