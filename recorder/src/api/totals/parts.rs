//! The totals that go with the histogram of a span: its polls, and the ways in which it ended.

use super::{MetricSite, Unit, update};
use crate::{
    base::{refusal::PERIOD_MARK, stack},
    metric::{lane, named::Named, span_parts::SpanParts},
    run::catalog::CATALOG,
};
use ringtape_format::{
    catalog::MetricKind,
    link::{EndDetails, Outcome},
};
use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

/// A metric with the name and labels of a histogram.
struct CompanionMetric<'a> {
    /// The span's histogram, which has its id already.
    histogram: &'a MetricSite,
    kind: MetricKind,
    id: &'a AtomicUsize,
}

impl Named for CompanionMetric<'_> {
    #[inline(always)]
    fn id_cell(&self) -> &AtomicUsize {
        self.id
    }

    fn register(&self, _: MetricKind, _: Unit) -> Option<u16> {
        CATALOG.lock()?.metric_like(self.histogram.known_id() as u16, self.kind)
    }

    fn has_labels(&self) -> bool {
        self.histogram.has_labels()
    }

    fn name(&self) -> &str {
        ""
    }
}

/// Tells readers that the count of cancelled spans beside the histogram of `metric` may be short.
#[inline(always)]
pub fn note_unknown_outcome(metric: &MetricSite) {
    #[cold]
    #[inline(never)]
    fn register(metric: &MetricSite) {
        let (id, kind) = (&metric.unknown_outcomes, MetricKind::UnknownOutcomes);
        if (1..PERIOD_MARK).contains(&metric.known_id()) {
            let part = CompanionMetric { histogram: metric, kind, id };
            let _errno = ringtape_store::sys::KeepErrno::now();
            stack::with_room(|| part.id(kind, Unit::Nanoseconds));
        }
    }
    if !(1..PERIOD_MARK).contains(&metric.unknown_outcomes.load(Relaxed)) {
        register(metric);
    }
}

/// Adds a span whose duration has just gone into the histogram of `metric`.
#[inline(always)]
pub fn add(
    metric: &MetricSite,
    duration: u64,
    details: &EndDetails,
    deadline: Option<u64>,
    is_refused: bool,
) {
    if details.outcome != Outcome::Ok as u32
        || details.polls > 0
        || deadline.is_some()
        || is_refused
    {
        add_each(metric, duration, details, deadline, is_refused);
    }
}

#[inline(never)]
fn add_each(
    metric: &MetricSite,
    duration: u64,
    details: &EndDetails,
    deadline: Option<u64>,
    is_refused: bool,
) -> Option<()> {
    let (parts, duration) = (lane::span_parts(metric)?, Duration::from_nanos(duration));
    let part = |kind| CompanionMetric { histogram: metric, kind, id: parts.id(kind) };
    if details.missed() {
        update::record(&part(MetricKind::Missed), duration);
    }
    match details.outcome() {
        Outcome::Cancelled => update::record(&part(MetricKind::Cancelled), duration),
        Outcome::Error | Outcome::Panicked => update::count(&part(MetricKind::Failed), 1u64),
        Outcome::Unknown => note_unknown_outcome(metric),
        _ => {}
    }
    if is_refused {
        update::count(&part(MetricKind::RefusedStarts), 1u64);
    }
    if let Some(deadline) = deadline.filter(|&deadline| !parts.has_seen_deadline(deadline)) {
        note_deadline(parts, [MetricKind::Missed, MetricKind::Deadlines].map(part), deadline);
    }
    if details.polls > 0 {
        let [longest, busy] = [MetricKind::LongestPolls, MetricKind::Busy].map(part);
        update::record(&longest, Duration::from_nanos(details.longest_poll));
        update::count(&busy, Duration::from_nanos(details.busy));
        lane::link_polls(metric, longest.known_id(), busy.known_id());
    }
    Some(())
}

/// Widens the range of a name's deadlines. Its misses get their place in the catalog now, so that a
/// reader can tell none from no deadline.
#[cold]
fn note_deadline(parts: &SpanParts, [missed, deadlines]: [CompanionMetric<'_>; 2], deadline: u64) {
    let _errno = ringtape_store::sys::KeepErrno::now();
    stack::with_room(|| missed.id(missed.kind, Unit::Nanoseconds));
    update::set(&deadlines, Duration::from_nanos(deadline));
    parts.note_deadline(deadline);
}
