//! Figures from a trace: its totals, their change over time, its worst spans, and distributions
//! that are taken from its events after the fact.

mod conditions;
mod count;
mod coverage;
mod diff;
mod distribution;
mod group_key;
mod groups;
mod hist;
mod info;
mod inside;
mod key;
mod labels;
mod locks;
mod names;
mod off_core;
mod owner;
mod reading;
mod request;
mod severe;
mod shortfalls;
mod slowest;
mod statistic;
mod surroundings;
mod tally;
mod totals;
pub mod why;

pub use {
    conditions::{check_condition, check_spans, has_field_of},
    count::{Count, Counted},
    coverage::Coverage,
    diff::{Change, Check, ComparedRun, Comparison, Criteria, Verdict},
    distribution::{Distribution, rank},
    group_key::{GroupKey, GroupLabel, place_of},
    groups::Group,
    hist::{Bucket, Histogram, Question, Source, Step, last_spans},
    info::{
        Alike, Counts, InFlight, Info, Postmortem, Setup, Stuck, ThreadInfo, Unmatched, Waiter,
        unmatched_targets,
    },
    inside::{Children, Inside, Silence},
    key::Key,
    labels::{SpanLabels, with_typed_labels},
    locks::{Holder, LockTime, Wait},
    names::{
        Sites, histograms_named, remark_on_spans, shared_names, span_name, unknown_histogram,
        unknown_name,
    },
    off_core::{Stretch, longest_stretches, off_core},
    owner::Owner,
    request::{Conduct, Request, Row},
    ringtape_format::totals::Figure,
    severe::{SevereSite, severe_sites},
    shortfalls::{Dropped, shortfalls},
    slowest::{SlowSpan, slowest, slowest_recorded},
    statistic::Statistic,
    surroundings::{Activity, History, Surroundings},
    totals::{
        BusySite, Cancelled, Counter, DebugCounter, Gauge, HistogramTotal, Metrics, Polls, Stats,
        intervals,
    },
};
