//! The totals that go with the histogram of an async span: its cancellations and its polls.

use super::{MetricSite, Unit, update};
use crate::{
    base::{refusal::PERIOD_MARK, stack},
    metric::{lane, named::Named},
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
struct Part<'a> {
    histogram: u16,
    kind: MetricKind,
    id: &'a AtomicUsize,
}

impl Named for Part<'_> {
    #[inline(always)]
    fn id_cell(&self) -> &AtomicUsize {
        self.id
    }

    fn register(&self, _: MetricKind, _: Unit) -> Option<u16> {
        CATALOG.lock()?.metric_like(self.histogram, self.kind)
    }

    fn name(&self) -> &str {
        ""
    }
}

/// Tells readers that the count of cancelled spans beside the histogram of `metric` may be short.
#[inline]
pub fn note_unknown_outcome(metric: &MetricSite) {
    let (id, kind) = (&metric.unknown_outcomes, MetricKind::UnknownOutcomes);
    if !(1..PERIOD_MARK).contains(&id.load(Relaxed))
        && (1..PERIOD_MARK).contains(&metric.known_id())
    {
        let part = Part { histogram: metric.known_id() as u16, kind, id };
        let _errno = ringtape_store::sys::KeepErrno::now();
        stack::with_room(|| part.id(kind, Unit::Nanoseconds));
    }
}

/// Adds a span whose duration has just gone into the histogram of `metric`.
#[inline]
pub fn add(metric: &MetricSite, duration: u64, details: &EndDetails) -> Option<()> {
    let is_cancelled = details.outcome == Outcome::Cancelled as u32;
    (is_cancelled || details.polls > 0).then_some(())?;
    let [cancelled, longest_polls, busy] = lane::part_ids(metric)?;
    let part = |kind, id| Part { histogram: metric.known_id() as u16, kind, id };
    if is_cancelled {
        update::record(&part(MetricKind::Cancelled, cancelled), Duration::from_nanos(duration));
    }
    if details.polls > 0 {
        let longest = Duration::from_nanos(details.longest_poll);
        update::record(&part(MetricKind::LongestPolls, longest_polls), longest);
        update::count(&part(MetricKind::Busy, busy), Duration::from_nanos(details.busy));
        lane::link_polls(metric, longest_polls.load(Relaxed), busy.load(Relaxed));
    }
    Some(())
}
