//! Commands that run other programs.

pub mod bisect;
#[cfg(unix)]
pub mod record;
#[cfg(unix)]
mod witness;

/// How the folders start that `record` makes for its commands, inside the trace folder.
pub const RECORD_FOLDER: &str = "record-";
