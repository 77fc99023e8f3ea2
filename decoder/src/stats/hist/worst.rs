//! When a distribution's greatest values came.

use crate::{
    amount::Amount,
    source::{Run, Trace},
    stats::{Figure, Key, Owner},
    stream::{Filter, Rfc3339},
};
use ringtape_format::{batch::Thread, catalog::MetricKind, order::OrderBy};
use serde::Serialize;

/// How many of them a histogram names.
pub(super) const LISTED: usize = 3;

/// One of the greatest values of a [`Histogram`](super::Histogram).
#[derive(Clone, Debug, Serialize)]
pub struct Worst {
    /// Exact.
    pub value: Amount,
    /// When it was recorded. For a duration, that is its end.
    pub time: Rfc3339,
    /// Whether the value is the duration of a span or timer, so that `time` is known to be its end.
    #[serde(skip)]
    pub is_end: bool,
    /// Who recorded it.
    #[serde(flatten)]
    pub thread: Owner,
}

impl Worst {
    pub(super) fn new(value: Figure, time: u64, thread: Owner) -> Self {
        Self { value: value.into(), time: Rfc3339(time), is_end: false, thread }
    }

    pub(super) fn keep_listed(all: &mut Vec<Self>) {
        all.order_by(|a, b| {
            b.value.as_f64().total_cmp(&a.value.as_f64()).then(a.time.cmp(&b.time))
        });
        all.truncate(LISTED);
    }

    /// Those of some histograms from `since` to `until`, on the threads of a filter. The recorder
    /// keeps only each lane's worst of the whole run, so this has none that an unknown value may exceed.
    pub(super) fn of_totals(
        trace: &Trace,
        filter: &Filter,
        keys: &[Key],
        (since, until): (u64, u64),
    ) -> Vec<Self> {
        let (mut all, mut unknown_up_to) = (Vec::new(), f64::NEG_INFINITY);
        let has_any = |run: &&Run| run.start() <= until && trace.end_of(run) >= since;
        for run in trace.runs.iter().filter(has_any) {
            let metrics =
                run.catalog.metrics.values().filter(|it| it.kind == MetricKind::Histogram);
            let ids =
                Vec::from_iter(metrics.filter(|it| keys.contains(&Key::of(it))).map(|it| it.id));
            for lane in trace.totals(run).lanes.values() {
                for peak in ids.iter().filter_map(|id| lane.peaks.get(id)) {
                    let other = Thread { serial: peak.serial, tid: peak.tid, ..Thread::NONE };
                    let thread =
                        if peak.serial == lane.thread.serial { &lane.thread } else { &other };
                    let owner =
                        Some(Owner::new(run, thread, 0)).filter(|it| it.is_in(trace, filter));
                    all.extend(owner.map(|it| Self::new(peak.figure(), run.time(peak.mono), it)));
                }
                let pairs = lane.histogram_pairs(None).filter(|it| ids.contains(&it.0));
                for (_, band, histogram, _) in pairs.filter(|it| it.2.count() > 0) {
                    let worst = &histogram.worst;
                    let is_selected = |thread| Owner::new(run, thread, 0).is_in(trace, filter);
                    if histogram.count() > worst.len() as u64 && is_selected(&lane.thread) {
                        let greatest =
                            if band.is_negative() { histogram.min } else { histogram.max };
                        let shortest = worst.iter().map(|it| it.duration).min();
                        let least = histogram.unlisted_up_to.or(shortest).unwrap_or(greatest);
                        unknown_up_to = unknown_up_to.max(band.figure(least).as_f64());
                    }
                    all.extend(worst.iter().filter(|it| is_selected(&it.thread)).map(|it| {
                        let owner = Owner::new(run, &it.thread, 0);
                        Self {
                            is_end: true,
                            ..Self::new(band.figure(it.duration), run.time(it.end_mono), owner)
                        }
                    }));
                }
            }
        }
        let is_all = filter.since == 0 && filter.until == u64::MAX;
        all.retain(|it| {
            it.value.as_f64() >= unknown_up_to && (is_all || (since..=until).contains(&it.time.0))
        });
        Self::keep_listed(&mut all);
        all
    }
}
