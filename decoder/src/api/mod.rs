//! The public face of the library. It is kept for ever, so it shows nothing of the file format.

mod breakdown;
mod error;
mod filter;
mod record;
mod run;
mod spans;
mod totals;
mod trace;

pub use {
    breakdown::Breakdown,
    error::{OpenError, ReadError},
    filter::Filter,
    record::{CallSite, Kind, Polls, Record, Value},
    run::{Run, Thread},
    spans::{SlowSpan, Span},
    totals::{Histogram, Total, TotalValue, Unit},
    trace::{Follower, Trace},
};
