//! Takes what a program and its dependencies send to the `log`, `tracing` and `metrics` crates.
//!
//! Each bridge is behind the feature with its crate's name. None starts a recording: call
//! [`init`](crate::init) too, before or after. The filter, `ringtape set`, echo, handlers and
//! [`capture`](crate::test::capture) treat bridged events as they treat all others.

#[cfg(feature = "metrics")]
mod metrics;
#[cfg(any(feature = "log", feature = "tracing"))]
mod records;
mod table;

#[cfg(feature = "metrics")]
pub use metrics::install_metrics;
#[cfg(feature = "log")]
pub use records::log::install_log;
#[cfg(feature = "tracing")]
pub use records::tracing::{TracingLayer, tracing_layer};
