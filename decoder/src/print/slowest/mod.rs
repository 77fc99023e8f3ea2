//! `slowest` in each format.

pub mod causes;
pub mod request;
pub mod text;

use super::{
    figures::{Format, Sheet, object},
    json::{self, Json},
    lines::JsonLines,
    locks, terminal, time,
};
use crate::{
    source::Trace,
    stats::{Activity, Children, Request, Silence, SlowSpan, Surroundings},
    stream::{OwnedRecord, named_values},
};
use ringtape_format::text::escape;
use serde_json::{Value, json};
use std::{
    collections::BTreeMap,
    io::{self, Write},
};

#[rustfmt::skip]
const COLUMNS: &[&str] = &[
    "rank", "name", "duration_ns", "time", "run_id", "pid", "tid", "thread", "message", "history",
    "rank_certain", "cause", "running_ns", "runnable_ns", "blocked_ns", "unaccounted_ns",
    "uncertain_ns", "page_faults", "major_faults", "switches", "core_changes",
];

/// Prints each span with up to `events` records of each thread. Returns whether text had to show
/// that a span's own records are gone.
pub fn print(
    trace: &Trace,
    (name, is_narrowed): (&str, bool),
    spans: &[SlowSpan<'_>],
    events: usize,
    format: Format,
) -> io::Result<bool> {
    let around = |span| Surroundings::of(trace, span, events);
    let mut objects = spans.iter().zip(1..).map(|(span, rank)| {
        let request = Request::of(trace, span);
        let own = json!({
            "span_id": span.id.map(|id| id.to_string()),
            "lock": span.lock.as_ref().map(|it| locks::wait_json(&it.longest)),
            "lock_wait_ns": span.lock.as_ref().map(|it| it.total),
        });
        let plain = as_json(name, rank, span, &around(span));
        object([plain, own].into_iter().chain(request.as_ref().map(request::as_json)))
    });
    let (mut out, mut has_gaps) = (terminal::stdout(), false);
    let mut is_unexplained = false;
    match format {
        Format::Json => objects.try_for_each(|it| json::line(&mut out, &it))?,
        Format::Csv => {
            let mut sheet = Sheet::new(&mut out, COLUMNS)?;
            objects.try_for_each(|it| sheet.row(&it)).and_then(|()| sheet.flush())?;
        }
        Format::Text if spans.is_empty() => {}
        Format::Text => {
            text::write_list(trace, name, spans, is_narrowed, &mut out)?;
            for (span, rank) in spans.iter().zip(1..) {
                text::write_title(name, rank, span, &mut out)?;
                for line in locks::lock_time_text(trace, span) {
                    writeln!(out, "  {}", escape(&line))?;
                }
                if let Some(request) = Request::of(trace, span) {
                    has_gaps |= request.has_gaps;
                    let polls = request.tree.nodes.iter().map(|it| it.entry().finish.longest_poll);
                    is_unexplained |= causes::would_explain(span, polls.max().unwrap_or(0));
                    text::write_stretches(trace, span, &mut out)?;
                    request::write(trace, &request, &mut out)?;
                } else {
                    let around = around(span);
                    has_gaps |= span.site.is_some() && !around.is_own_history_whole();
                    is_unexplained |= causes::is_unexplained(span, &around.inside.children);
                    text::write_surroundings(trace, span, &around, &mut out)?;
                }
            }
        }
    }
    out.flush()?;
    if is_unexplained {
        causes::advise();
    }
    Ok(has_gaps)
}

fn as_json(name: &str, rank: usize, span: &SlowSpan<'_>, around: &Surroundings<'_>) -> Value {
    let mut lines = JsonLines::new();
    let mut records = |all: &mut dyn Iterator<Item = &OwnedRecord<'_>>| {
        Value::from_iter(all.map(|it| lines.value(&it.record())))
    };
    let thread = |it: &Activity<'_>| {
        json!({
            "pid": it.run.info.pid,
            "tid": it.thread.tid,
            "thread": it.thread.label(),
            "own": it.is_own,
            "history": it.history.as_str(),
            "inside": records(&mut it.inside.iter()),
            "events": records(&mut it.first.iter().chain(&it.last)),
            "omitted": it.omitted,
        })
    };
    let head = json!({
        "rank": rank,
        "rank_certain": span.is_rank_certain,
        "name": name,
        "duration_ns": span.duration,
        "time": time::rfc_3339(span.start),
        "time_ns": span.start.to_string(),
        "run_id": span.run.id,
        "pid": span.thread.pid,
        "tid": span.thread.tid,
        "thread": span.thread.name,
        "message": span.message(),
        "fields": fields(span),
    });
    let rest = json!({
        "history": around.own_history().as_str(),
        "children": children(&around.inside.children),
        "longest_children": Vec::from_iter(around.inside.longest.iter().map(record)),
        "longest_silence": around.inside.silence.as_ref().map(silence),
        "threads": Vec::from_iter(around.threads.iter().map(thread)),
        "unknown_threads": around.has_unknown_threads,
    });
    object([head, causes::as_json(span, &around.off_core), rest])
}

fn record(record: &OwnedRecord<'_>) -> Value {
    JsonLines::new().value(&record.record())
}

fn children(all: &[Children<'_>]) -> Value {
    let one = |it: &Children<'_>| {
        json!({
            "name": it.name,
            "count": it.count,
            "total_ns": it.total,
            "max_ns": it.max(),
            "longest": record(&it.longest),
            "children": children(&it.inner),
        })
    };
    all.iter().map(one).collect()
}

fn silence(Silence { after, duration }: &Silence<'_>) -> Value {
    json!({ "duration_ns": duration, "time_ns": after.entry.time.to_string(), "after": record(after) })
}

fn fields(span: &SlowSpan<'_>) -> Value {
    let mut text = Vec::new();
    json::append(&mut text, &BTreeMap::from_iter(span.labels.iter().cloned()));
    if let Some(site) = span.site
        && let Ok(values) = site.values(&span.payload)
    {
        let named = named_values(site, &values).map(|(name, value)| (name, Json(value, span.run)));
        text.clear();
        json::append(&mut text, &BTreeMap::from_iter(named));
    }
    serde_json::from_slice(&text).unwrap_or_default()
}
