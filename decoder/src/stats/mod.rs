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
mod key;
mod labels;
mod locks;
mod names;
mod owner;
mod reading;
mod severe;
mod shortfalls;
pub mod slowest;
mod spans;
mod stacks;
mod statistic;
mod tally;
mod totals;
pub mod why;

pub use {
    conditions::{check_condition, check_spans, has_field_of},
    count::{Count, Counted},
    coverage::{Coverage, CoveredStretch, Hole},
    diff::{Change, Check, ComparedRun, Comparison, Criteria, Verdict},
    distribution::Distribution,
    group_key::{GroupKey, GroupLabel, place_of},
    groups::Group,
    hist::{Bucket, Histogram, Question, Source, Step, Worst, last_spans},
    info::{
        Alike, InFlight, Info, NameCount, Postmortem, Setup, Stuck, ThreadInfo, Unmatched, Waiter,
        unmatched_targets,
    },
    key::Key,
    labels::{SpanLabels, is_about_label, with_typed_labels},
    locks::{Holder, Wait},
    names::{
        Sites, histograms_named, remark_on_spans, shared_names, span_name, unknown_histogram,
        unknown_name,
    },
    owner::Owner,
    ringtape_format::totals::{Figure, bucket::rank},
    severe::{SevereSite, severe_sites},
    shortfalls::{Dropped, shortfalls},
    statistic::Statistic,
    totals::{
        BusySite, Cancelled, Counter, DebugCounter, Gauge, HistogramTotal, Metrics, Polls, Stats,
        intervals,
    },
};
