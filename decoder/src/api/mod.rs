//! Questions about spans and totals.

mod spans;
mod trace;

pub use spans::{SlowSpan, Span};
