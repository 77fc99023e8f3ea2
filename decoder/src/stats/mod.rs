//! Figures from a trace: its totals, their change over time, its worst spans, and distributions
//! that are taken from its events after the fact.

mod checks;
mod compare;
mod conditions;
mod counts;
mod coverage;
mod distribution;
mod events;
mod group_key;
mod groups;
mod info;
mod inside;
mod intervals;
mod labels;
mod locks;
mod measured;
mod metrics;
mod names;
mod off_core;
mod pairs;
mod reading;
mod request;
mod severe;
mod shortfalls;
mod sites;
mod slowest;
mod subject;
mod surroundings;
mod tally;
pub mod why;

pub use {
    checks::{Check, Statistic},
    compare::{Compared, Comparison, Verdict},
    conditions::{check_condition, check_spans, has_field_of},
    counts::{Counted, count_by},
    coverage::Coverage,
    distribution::{Distribution, PERCENTILES, rank, to_hdr},
    group_key::{GroupKey, place_of},
    groups::{Group, Grouped},
    info::{
        Alike, Counts, InFlight, Info, Postmortem, Setup, Stuck, ThreadInfo, Unmatched, Waiter,
        unmatched_targets,
    },
    inside::{Children, Inside, Silence},
    intervals::{Interval, Steps, intervals},
    labels::{SpanLabels, with_typed_labels},
    locks::{Holder, LockTime, Wait},
    measured::{Measured, Split},
    metrics::{Cancelled, Counter, DebugCounter, Gauge, Histogram, Key, Metrics, Owner, Polls},
    names::{Sites, histograms_named, shared_names, span_name, unknown_histogram, unknown_name},
    off_core::{Stretch, longest_stretches, off_core},
    request::{Conduct, Request, Row},
    ringtape_format::totals::Figure,
    severe::{SevereSite, severe_sites},
    shortfalls::{Dropped, shortfalls},
    sites::{BusySite, busiest_sites},
    slowest::{SlowSpan, slowest, slowest_recorded},
    subject::{Question, Subject, last_spans, measure},
    surroundings::{Activity, History, Surroundings},
};
