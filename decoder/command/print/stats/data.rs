//! `stats` as JSON and CSV.

use super::View;
use crate::print::figures::{
    key_json, number_json, object, owner_json, sum_json, summary_json, times_json,
};
use ringtape_decoder::stats::{
    BusySite, Counter, DebugCounter, Distribution, Gauge, Histogram, Key, Owner, shortfalls,
};
use ringtape_format::totals::Sum;
use serde_json::{Value, json};

#[rustfmt::skip]
pub const COLUMNS: &[&str] = &[
    "kind", "name", "labels", "unit", "covers", "since", "until", "pid", "tid", "thread",
    "total", "rate", "last", "count", "min", "max", "mean", "p50", "p90", "p99", "p999", "p9999",
    "skip", "limit", "file", "line", "events", "bytes", "level", "cancelled", "busy_ns", "blocking", "dropped",
];

/// The members of the JSON object that become rows, and their kinds in CSV.
const KINDS: [(&str, &str); 6] = [
    ("counters", "counter"),
    ("gauges", "gauge"),
    ("histograms", "histogram"),
    ("debug_counters", "debug_counter"),
    ("sites", "site"),
    ("severe_sites", "severe_site"),
];

pub fn as_json(view: &View<'_>) -> Value {
    let metrics = view.metrics();
    let with_dropped = |key: &Key, figures: Value| {
        object([figures, json!({ "dropped": metrics.dropped.get(key).unwrap_or(&0) })])
    };
    let counter = |entry: (&Key, _)| with_dropped(entry.0, counter(entry));
    let gauge = |entry: (&Key, _)| with_dropped(entry.0, gauge(entry));
    let histogram = |entry: (&Key, _)| with_dropped(entry.0, histogram(entry, view.by_thread));
    let dropped = |(key, count)| object([key_json(key), json!({ "dropped": count })]);
    let runs = view.trace.runs.iter();
    let figures = json!({
        "counters": Vec::from_iter(metrics.counters.iter().map(counter)),
        "gauges": Vec::from_iter(metrics.gauges.iter().map(gauge)),
        "histograms": Vec::from_iter(metrics.histograms.iter().map(histogram)),
        "debug_counters": Vec::from_iter(metrics.debug_counters.iter().map(debug_counter)),
        "sites": Vec::from_iter(view.sites.iter().map(|it| site(it, view))),
        "severe_sites": view.severe,
        "dropped_updates": runs.map(|run| run.status.dropped_updates).fold(0, u64::saturating_add),
        "dropped_by_name": Vec::from_iter(metrics.dropped.iter().map(dropped)),
        "warnings": shortfalls(view.trace),
    });
    object([times_json(view.totals.times()), figures])
}

/// One for each figure, and with `--by-thread` one more for each thread's part of it.
pub fn rows(view: &View<'_>) -> Vec<Value> {
    let (all, mut rows) = (as_json(view), Vec::new());
    for (member, kind) in KINDS {
        for item in all[member].as_array().into_iter().flatten() {
            let mut row =
                object([json!({ "kind": kind }), times_json(view.totals.times()), item.clone()]);
            let threads = row["threads"].take();
            let parts = threads.as_array().into_iter().flatten().filter(|_| view.by_thread);
            rows.push(row.clone());
            rows.extend(parts.map(|part| object([row.clone(), part.clone()])));
        }
    }
    rows
}

fn counter((key, counter): (&Key, &Counter)) -> Value {
    let figures = |total: &Sum| json!({ "total": sum_json(total), "rate": counter.rate(total) });
    let thread = |(owner, total): &(Owner, Sum)| object([owner_json(owner), figures(total)]);
    let threads = json!({ "threads": Vec::from_iter(counter.threads.iter().map(thread)) });
    let covers = json!(counter.coverage);
    object([key_json(key), covers, figures(&counter.total), threads])
}

fn gauge((key, gauge): (&Key, &Gauge)) -> Value {
    let [last, min, max] = [gauge.last, gauge.min, gauge.max].map(number_json);
    let figures = json!({ "last": last, "min": min, "max": max });
    object([key_json(key), json!(gauge.coverage), figures])
}

fn histogram((key, histogram): (&Key, &Histogram), by_thread: bool) -> Value {
    let figures = |values: &Distribution| {
        let sum = sum_json(&values.sum);
        let more = json!({ "sum": sum, "unbucketed": values.count - values.bucketed() });
        object([summary_json(values), more])
    };
    let thread =
        |(owner, values): &(Owner, Distribution)| object([owner_json(owner), figures(values)]);
    let threads = || json!({ "threads": Vec::from_iter(histogram.threads.iter().map(thread)) });
    let (polls, mut covers) = (&histogram.polls, json!(histogram.coverage));
    covers["cancelled"] = polls.cancelled.exactly().into();
    if polls.longest.count > 0 {
        (covers["busy_ns"], covers["longest_poll"]) =
            (polls.busy.into(), summary_json(&polls.longest));
        covers["blocking"] = polls.blocking().into();
    }
    object(
        [key_json(key), covers, figures(&histogram.all)].into_iter().chain(by_thread.then(threads)),
    )
}

fn debug_counter(DebugCounter { tag, pid, state }: &DebugCounter) -> Value {
    let (count, skip, limit) = (state.count, state.skip, state.limit);
    json!({ "name": tag, "covers": "run", "pid": pid, "count": count, "skip": skip, "limit": limit })
}

fn site(busy: &BusySite<'_>, view: &View<'_>) -> Value {
    let figures = json!({
        "name": busy.title(),
        "target": busy.site.target,
        "file": busy.site.file,
        "line": busy.site.line,
        "events": busy.events,
        "bytes": busy.bytes,
        "formatted_at_call": busy.formatted(),
    });
    object(
        [figures, json!(view.sites_cover)]
            .into_iter()
            .chain(view.skipped(busy.site).map(|it| json!({ "skipped": it }))),
    )
}
