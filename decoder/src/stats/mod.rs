//! Figures from a trace: its totals, their change over time, its worst spans, and distributions
//! that are taken from its events after the fact.

mod conditions;
mod count;
mod coverage;
mod density;
mod diff;
mod distribution;
mod group_key;
mod groups;
mod hist;
mod info;
mod key;
mod labels;
mod locks;
mod misses;
mod names;
mod owner;
mod reading;
mod severe;
mod shortfalls;
mod sites;
pub mod slowest;
mod spans;
mod stacks;
mod statistic;
mod tally;
mod totals;
pub mod why;

pub(crate) use {
    conditions::check_spans, hist::last_spans, labels::with_typed_labels, names::shared_names,
    severe::severe_sites, shortfalls::Dropped,
};
pub use {
    conditions::{check_condition, has_field_of},
    count::{Count, Counted},
    coverage::{Coverage, CoveredStretch, Hole},
    density::{Density, DensitySlot},
    diff::{Change, Check, Checked, ComparedRun, Comparison, Criteria, Verdict},
    distribution::Distribution,
    group_key::{GroupKey, GroupLabel, place_of},
    groups::Group,
    hist::{Bucket, Histogram, Question, Source, Step, Worst},
    info::{
        Alike, InFlight, Info, NameCount, Overdue, Postmortem, Setup, Stuck, ThreadInfo, Unmatched,
        Waiter, unmatched_targets,
    },
    key::Key,
    labels::{SpanLabels, is_about_label},
    locks::{Holder, Wait},
    names::{histograms_named, remark_on_spans, span_name, unknown_histogram, unknown_name},
    owner::Owner,
    ringtape_format::totals::{Figure, bucket::rank},
    severe::SevereSite,
    shortfalls::shortfalls,
    sites::{SiteTable, Sites},
    statistic::Statistic,
    totals::{
        BusySite, Cancelled, Counter, DebugCounter, Gauge, HistogramTotal, Metrics, Polls,
        SpanEnds, Stats, ThreadPart, intervals,
    },
};
