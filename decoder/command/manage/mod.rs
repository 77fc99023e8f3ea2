//! Trace files as files: finding them, changing a live one's filter, and deleting finished ones.

pub mod clean;
pub mod find;
pub mod set;
