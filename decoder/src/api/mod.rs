//! Questions about spans and totals.

mod spans;
mod totals;
mod trace;

pub use {
    spans::{SlowSpan, Span},
    totals::{Histogram, Total, TotalValue},
};
