//! The waits for locks inside a slow span.

use super::{LockTime, SlowSpan, surroundings::open_at};
use crate::{
    Filter, Record, Run, Trace,
    spans::{Tree, Walk, beginning_of, time_around},
    stats::{Wait, locks::has_waits},
};
use ringtape_format::locks;
use std::collections::BTreeMap;

impl<'t> LockTime<'t> {
    /// The time that a span spent waiting for locks. For an async span it has the waits of all that
    /// belongs to the span.
    pub(super) fn of(trace: &'t Trace, span: &SlowSpan<'t>) -> Option<Self> {
        if !has_waits(span.run) {
            return None;
        }
        let window = time_around(span.start, span.duration);
        let waits = match span.id.filter(|_| !span.is_plain()) {
            Some(id) => {
                let tree = Tree::within(trace, id, window, 0, |_, _| {})?;
                tree.nodes.iter().filter_map(|node| read_wait(&node.record)).collect()
            }
            None => on_thread(trace, span, window),
        };
        let total = waits.iter().map(|it| it.duration).fold(0, u64::saturating_add);
        let (count, longest) =
            (waits.len() as u64, waits.into_iter().rev().max_by_key(|it| it.duration)?);
        // The waits of concurrent children may add up to more than the span's duration.
        Some(Self { total: total.min(span.duration), count, longest })
    }

    /// The spans in which the holder spent most of the longest wait, outermost first.
    pub(super) fn holders_spans(&self, trace: &'t Trace, run: &Run) -> Vec<Record<'t>> {
        let Wait { start, duration, ref holder, .. } = self.longest;
        let tid = holder.as_ref().map(|it| it.tid);
        let thread = Filter::all().in_run(run).threads_that(move |_, it| Some(it.tid) == tid);
        let lasts = |Record { entry, .. }: &Record<'_>| {
            let end = entry.time.saturating_add(entry.duration().unwrap_or(u64::MAX));
            end.min(start.saturating_add(duration)).saturating_sub(entry.time.max(start))
                > duration / 2
        };
        // Any span that took over half of the wait was open in its middle.
        let open = open_at(trace, &thread, start.saturating_add(duration / 2));
        let whole = |span: Record<'t>| {
            let first = span.entry.span_id().and_then(|id| beginning_of(trace, id));
            first.map_or(span.clone(), |it| it.record().whole_span(span.timing()))
        };
        open.filter(|it| it.entry.is_span() && lasts(it)).map(whole).collect()
    }
}

fn read_wait<'t>(Record { entry, payload }: &Record<'t>) -> Option<Wait<'t>> {
    Wait::read(entry.run, entry.site?, payload, entry.time, entry.duration()?)
}

/// The waits of a plain span or a timer: from its thread's records, and from the worst waits of the
/// whole run, which outlive those records.
fn on_thread<'t>(trace: &'t Trace, span: &SlowSpan<'t>, window: Filter) -> Vec<Wait<'t>> {
    let (run, serial) = (span.run, span.thread.serial);
    let (totals, mut by_number) = (trace.totals(run), BTreeMap::new());
    let worst =
        totals.lanes.values().flat_map(|lane| lane.histograms.values()).flat_map(|it| &it.worst);
    for kept in worst.filter(|it| it.begin.0 == serial) {
        let Some(site) = run.catalog.site(kept.site) else { continue };
        let start = run.time(kept.end_mono).saturating_sub(kept.duration);
        let wait = Wait::read(run, site, &kept.payload, start, kept.duration);
        by_number.extend(wait.map(|it| (kept.begin.1, it)));
    }
    let thread = window.in_run(run).threads_that(move |_, it| it.serial == serial);
    Walk::quiet(trace, &thread.sites(|_, site| locks::is_wait(site))).for_each(|closed| {
        let whole = closed.whole();
        by_number.extend(read_wait(&whole).map(|it| (whole.entry.number, it)));
    });
    let is_inside = |it: &Wait<'_>| {
        (span.start..=span.end()).contains(&it.start.saturating_add(it.duration / 2))
    };
    by_number
        .split_off(&span.begin.map_or(0, |id| id.number))
        .into_values()
        .filter(is_inside)
        .collect()
}
