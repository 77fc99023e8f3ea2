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
mod sites;
pub mod slowest;
mod spans;
mod stacks;
mod statistic;
mod tally;
mod totals;
pub mod why;

pub(crate) use conditions::check_spans;
pub use conditions::{check_condition, has_field_of};
pub use count::{Count, Counted};
pub use coverage::{Coverage, CoveredStretch, Hole};
pub use diff::{Change, Check, ComparedRun, Comparison, Criteria, Verdict};
pub use distribution::Distribution;
pub use group_key::{GroupKey, GroupLabel, place_of};
pub use groups::Group;
pub(crate) use hist::last_spans;
pub use hist::{Bucket, Histogram, Question, Source, Step, Worst};
pub use info::{
    Alike, InFlight, Info, NameCount, Postmortem, Setup, Stuck, ThreadInfo, Unmatched, Waiter,
    unmatched_targets,
};
pub use key::Key;
pub(crate) use labels::with_typed_labels;
pub use labels::{SpanLabels, is_about_label};
pub use locks::{Holder, Wait};
pub use names::{histograms_named, remark_on_spans, unknown_histogram, unknown_name};
pub(crate) use names::{shared_names, span_name};
pub use owner::Owner;
pub use ringtape_format::totals::{Figure, bucket::rank};
pub use severe::SevereSite;
pub(crate) use severe::severe_sites;
pub(crate) use shortfalls::Dropped;
pub use shortfalls::shortfalls;
pub use sites::{SiteTable, Sites};
pub use statistic::Statistic;
pub use totals::{
    BusySite, Cancelled, Counter, DebugCounter, Gauge, HistogramTotal, Metrics, Polls, Stats,
    intervals,
};
