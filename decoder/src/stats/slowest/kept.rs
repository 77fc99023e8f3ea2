//! The worst spans that are kept beside the totals, and how long those may be that they leave out.

use super::{SlowSpan, is_span_named};
use crate::{
    Filter, Run, Trace,
    stats::{Dropped, coverage::is_whole, labels::decide, spans::Chosen, totals::SampleTimes},
    stream::{Finish, Matcher, SPAN_FIGURES, Timing},
};
use ringtape_format::{
    catalog::{MetricKind, SiteKind},
    order::OrderBy,
    record::KEPT_PAYLOAD,
    totals::Lane,
};

#[derive(Default)]
pub(super) struct Kept<'t> {
    /// The chosen spans among them.
    pub spans: Vec<SlowSpan<'t>>,
    /// No chosen span that the lists lack is longer.
    pub floor: u64,
    /// No chosen span that both the lists and the records lack is longer.
    pub certain_from: u64,
}

impl<'t> Kept<'t> {
    /// The lists as they were at the end of the window.
    pub fn of(trace: &'t Trace, chosen: &Chosen) -> Self {
        let (mut all, filter) = (Self::default(), &chosen.filter);
        let asks = filter.tests_values() || filter.tests_sites_or_text();
        let matcher = asks.then(|| Matcher::new(trace, filter));
        trace.runs.iter().for_each(|run| all.add(trace, run, chosen, matcher.as_ref()));
        // The inner calls of a recursion go.
        all.spans.order_by_key(|span| (span.is_plain(), span.begin));
        all.spans.dedup_by(|inner, outer| {
            let thread = |it: &SlowSpan<'_>| it.begin.map(|id| (id.run, id.thread));
            outer.is_plain() && thread(inner) == thread(outer) && inner.end() <= outer.end()
        });
        all
    }

    fn add(
        &mut self,
        trace: &'t Trace,
        run: &'t Run,
        chosen: &Chosen,
        matcher: Option<&Matcher<'_>>,
    ) {
        let Chosen { name, filter } = chosen;
        let moments = SampleTimes::new(trace, run);
        let after = moments.times.partition_point(|&time| time < filter.until);
        let totals = moments.read(after.clamp(1, moments.times.len() - 1)).totals;
        let metrics = run.catalog.metrics.values();
        let named = metrics.filter(|it| it.kind == MetricKind::Histogram && it.name == *name);
        let lanes = named.flat_map(|it| {
            totals
                .lanes
                .values()
                .filter_map(move |lane| Some((it, lane, lane.histograms.get(&it.id)?)))
        });
        // Only an async span may count for another thread than that of its lane.
        let has_async =
            run.catalog.sites().any(|it| it.kind == SiteKind::AsyncSpan && is_span_named(it, name));
        let may_be_chosen = |lane: &Lane| {
            let only =
                run.thread(lane.thread.serial).filter(|it| lane.threads == 1 && !it.is_renamed());
            has_async || only.is_none_or(|thread| filter.has_thread(run, thread))
        };
        let (mut floor, mut has_any, mut is_recorded) = (0, false, true);
        for (metric, lane, histogram) in lanes {
            has_any = true;
            if filter.conditions().iter().any(|it| decide(&metric.labels, it) == Some(false)) {
                continue;
            }
            for span in histogram.worst.iter().map(|span| SlowSpan::kept(run, metric, span)) {
                is_recorded &= span.site.is_some();
                match span.passes(trace, filter, matcher) {
                    Some(true) => self.spans.push(span),
                    Some(false) => {}
                    None => floor = span.duration.saturating_add(1).max(floor),
                }
            }
            if may_be_chosen(lane) {
                floor = floor.max(histogram.unlisted_bound());
            }
        }
        let has_spans = run.catalog.sites().any(|site| is_span_named(site, name));
        if has_spans && (!has_any || Dropped::of(trace, run).touches(|key| key.name == *name)) {
            floor = u64::MAX;
        }
        self.floor = self.floor.max(floor);
        if run.is_filtered || !is_recorded || !is_whole(run, filter) {
            let of_stories = run.floor_of_stories(name).filter(|_| is_recorded && floor < u64::MAX);
            self.certain_from = self.certain_from.max(floor.min(of_stories.unwrap_or(u64::MAX)));
        }
    }
}

impl SlowSpan<'_> {
    /// Whether a span from a list passes a filter. `None` if the list keeps too little of it to tell.
    fn passes(
        &self,
        trace: &Trace,
        filter: &Filter,
        matcher: Option<&Matcher<'_>>,
    ) -> Option<bool> {
        // A span counts for the thread that began it.
        let has_thread = match self.begin.and_then(|id| self.run.thread(id.thread)) {
            Some(thread) if thread.serial == self.thread.serial => {
                filter.has_thread_as(self.run, thread, &self.thread.name)
            }
            Some(thread) => filter.has_thread(self.run, thread),
            None => self.thread.is_in(trace, filter),
        };
        if !(has_thread && (filter.since..=filter.until).contains(&self.end())) {
            return Some(false);
        } else if !filter.within.is_empty() && !self.begin.is_some_and(|id| filter.is_within(id)) {
            // What a span lay in is known only while its records are there.
            return self.begin.filter(|id| id.has_start_in(self.run)).map(|_| false);
        }
        // The lists have the causes, but nothing else of how a span ended.
        let asks_for_ends =
            filter.conditions().iter().any(|it| SPAN_FIGURES[3..].contains(&it.field()));
        let finish = (!asks_for_ends).then(|| Finish { causes: self.causes, ..Finish::default() });
        let timing = Some(Timing { duration: self.duration, finish });
        let by_values = |matcher: &Matcher<'_>| {
            self.site.is_some_and(|it| matcher.matches_values(self.run, it, &self.payload, timing))
        };
        let by_labels = !filter.tests_sites_or_text()
            && filter.conditions().iter().all(|it| decide(self.labels, it) == Some(true));
        let is_cut = filter.tests_values() && self.payload.len() >= KEPT_PAYLOAD;
        let passes = by_labels || matcher.is_none_or(by_values);
        (passes || !(is_cut || asks_for_ends)).then_some(passes)
    }
}
