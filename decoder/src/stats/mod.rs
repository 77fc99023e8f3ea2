//! Figures from a trace: its totals, their change over time, its worst spans, and distributions
//! that are taken from its events after the fact.

mod checks;
mod compare;
mod conditions;
mod distribution;
mod events;
mod inside;
mod intervals;
mod measured;
mod metrics;
mod names;
mod pairs;
mod sites;
mod slowest;
mod subject;
mod surroundings;
mod tally;
mod unmatched;

pub use {
    checks::{Check, Statistic},
    compare::{Compared, Comparison, Verdict},
    conditions::{check_condition, has_field_of},
    distribution::{Distribution, Figure, PERCENTILES, rank, to_hdr},
    events::{field_values, span_durations},
    inside::{Children, Inside, Silence},
    intervals::{Interval, Steps, intervals},
    measured::{Measured, Split},
    metrics::{Counter, Covers, DebugCounter, Gauge, Histogram, Key, Metrics, Owner, shortfalls},
    names::{Sites, histograms_named, shared_names, span_name, unknown_histogram, unknown_name},
    pairs::{Pairing, times_between},
    sites::{BusySite, busiest_sites, coverage},
    slowest::{SlowSpan, slowest, slowest_recorded},
    subject::{Question, Subject, measure},
    surroundings::{Activity, History, Surroundings},
    unmatched::{Unmatched, unmatched_targets, unmatched_triggers},
};
