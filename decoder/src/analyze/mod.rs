//! Figures from a trace: its totals, their change over time, and its worst spans.

mod distribution;
mod intervals;
mod metrics;
mod slowest;
mod surroundings;

pub use {
    distribution::{Distribution, PERCENTILES, Summary},
    intervals::{Interval, intervals},
    metrics::{Counter, Covers, DebugCounter, Gauge, Histogram, Key, Metrics, Owner, shortfalls},
    slowest::{SlowSpan, slowest},
    surroundings::{Activity, Children, History, Surroundings},
};
