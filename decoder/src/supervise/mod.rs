//! Commands that run other programs.

pub mod bisect;
#[cfg(unix)]
pub mod record;

/// How the folders start that `record` makes for its commands, inside the trace folder.
pub const RECORD_FOLDER: &str = "record-";
