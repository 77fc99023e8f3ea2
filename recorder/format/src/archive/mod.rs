//! Archives: a signature, then frames that are only ever appended.
//!
//! ```text
//! frame = head (checksummed) · summary (checksummed, plain) · body (checksummed, compressed)
//! ```
//!
//! Heads and summaries are the index: a reader finds a time without touching a body.

pub mod columns;
pub mod entry;
pub mod frame;
pub mod parts;
pub mod sample;
