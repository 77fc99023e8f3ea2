//! Figures from a trace: its totals, their change over time, its worst spans, and distributions
//! that are taken from its events after the fact.

mod compare;
mod distribution;
mod events;
mod intervals;
mod metrics;
mod names;
mod pairs;
mod sites;
mod slowest;
mod surroundings;
mod tally;

pub use {
    compare::{Check, Compared, Statistic, compare},
    distribution::{Distribution, PERCENTILES, Summary, rank},
    events::{Measured, Split, field_values, span_durations},
    intervals::{Interval, Steps, intervals},
    metrics::{Counter, Covers, DebugCounter, Gauge, Histogram, Key, Metrics, Owner, shortfalls},
    names::{Sites, histograms_named, span_name, unknown_histogram, unknown_name},
    pairs::{Pairing, times_between},
    sites::{BusySite, busiest_sites, coverage},
    slowest::{SlowSpan, slowest, slowest_recorded},
    surroundings::{Activity, Children, History, Surroundings},
    tally::{Figure, Values},
};
