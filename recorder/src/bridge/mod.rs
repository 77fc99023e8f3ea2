//! Takes what a program and its dependencies send to the `log`, `tracing` and `metrics` crates.
//!
//! Each bridge is behind the feature with its crate's name. None starts a recording: call
//! [`init`](crate::init) too, before or after. The filter, `ringtape set`, echo, handlers and
//! [`capture`](crate::test::capture) treat bridged events as they treat all others.
//!
//! # Limits
//!
//! A bridge keeps each name for the life of the process, so it bounds how many there can be.
//!
//! | what | limit | beyond it |
//! |---|---|---|
//! | combinations of line, level, target and field names | 2,000 for one line, 32,768 in all | the record is kept under the target `ringtape::bridge`, with its real target, file and line as fields and its own fields as text. The filter still goes by the real target. Such a call takes a lock. A span leaves an event and its histogram |
//! | sets of labels | 2,000 for one name, 8,192 in all | updates go to the name's series with the one label `overflow="true"`; `absolute` values are counted as dropped |
//! | names with such a series | 1,024 | updates are counted as dropped |
//!
//! The same happens to an item whose names take more than 8 KiB, and when those of all take 4 MiB.

#[cfg(feature = "metrics")]
mod metrics;
#[cfg(any(feature = "log", feature = "tracing"))]
mod records;

#[cfg(feature = "metrics")]
pub use metrics::install_metrics;
#[cfg(feature = "log")]
pub use records::log::install_log;
#[cfg(feature = "tracing")]
pub use records::tracing::{TracingLayer, tracing_layer};
