//! `slowest` in each format.

pub mod causes;
pub mod request;
pub mod screen;
pub mod text;

use super::{
    figures::{Format, Sheet, object},
    json, locks, terminal, time,
};
use ringtape_decoder::stream::Json;
use ringtape_decoder::{
    source::Trace,
    stats::{Activity, Children, Request, Silence, SlowSpan, Surroundings},
    stream::{Record, named_values},
};
use ringtape_format::text::escape;
use screen::Room;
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

/// What the user has asked to see. Text fits the rest to one screen.
#[derive(Clone, Copy)]
pub struct Asked {
    /// Whether every span is wanted in detail.
    pub each_span: bool,
    /// How many records of each thread.
    pub events: Option<usize>,
}

/// Prints the spans. Returns whether text had to show that a span's own records are gone.
pub fn print(
    trace: &Trace,
    (name, is_narrowed): (&str, bool),
    spans: &[SlowSpan<'_>],
    asked: Asked,
    format: Format,
) -> io::Result<bool> {
    let around = |span| Surroundings::of(trace, span, asked.events.unwrap_or(screen::EVENTS));
    let mut objects = spans.iter().zip(1..).map(|(span, rank)| {
        let request = Request::of(trace, span);
        let own = json!({
            "span_id": span.id.map(|id| id.to_string()),
            "lock": span.lock.as_ref().map(|it| &it.longest),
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
            let mut list = Vec::new();
            text::write_list(trace, name, spans, is_narrowed, &mut list)?;
            out.write_all(&list)?;
            let is_fitted = !asked.each_span && asked.events.is_none();
            let mut left = screen::LINES.saturating_sub(screen::lines(&list));
            let room = if is_fitted { left } else { screen::LINES };
            for (span, rank) in spans.iter().zip(1..) {
                let it = Details::of(trace, (name, rank), span, asked.events, room)?;
                if is_fitted && rank > 1 && screen::lines(&it.text) > left {
                    writeln!(out, "\n`-n {}` shows each of them like this", spans.len())?;
                    break;
                }
                left = left.saturating_sub(screen::lines(&it.text));
                has_gaps |= it.has_gaps;
                is_unexplained |= it.is_unexplained;
                out.write_all(&it.text)?;
            }
        }
    }
    out.flush()?;
    if is_unexplained {
        causes::advise();
    }
    Ok(has_gaps)
}

/// One span as text.
#[derive(Default)]
struct Details {
    text: Vec<u8>,
    /// Whether records of its own are gone.
    has_gaps: bool,
    /// Whether causes would have told more.
    is_unexplained: bool,
}

impl Details {
    /// Without a number of `events`, it shows as many as `lines` have room for.
    fn of<'t>(
        trace: &'t Trace,
        (name, rank): (&str, usize),
        span: &SlowSpan<'t>,
        events: Option<usize>,
        lines: usize,
    ) -> io::Result<Self> {
        let mut all = Self::default();
        let out = &mut all.text;
        text::write_title(name, rank, span, out)?;
        for line in locks::lock_time_text(trace, span) {
            writeln!(out, "  {}", escape(&line))?;
        }
        if let Some(request) = Request::of(trace, span) {
            all.has_gaps = request.has_gaps;
            let polls = request.tree.nodes.iter().map(|it| it.entry().finish.longest_poll);
            all.is_unexplained = causes::would_explain(span, polls.max().unwrap_or(0));
            text::write_stretches(trace, span, out)?;
            request::write(trace, &request, out)?;
            return Ok(all);
        }
        let mut around = Surroundings::of(trace, span, events.unwrap_or(screen::EVENTS));
        all.has_gaps = span.site.is_some() && !around.is_own_history_whole();
        all.is_unexplained = causes::is_unexplained(span, &around.inside.children);
        let head = out.len();
        for room in events.map_or(Room::SHRINKING.into(), |events| vec![Room::all(events)]) {
            out.truncate(head);
            for it in &mut around.threads {
                it.shorten(if it.is_own { room.own_events } else { room.events });
            }
            text::write_surroundings(trace, span, (&around, room), out)?;
            if screen::lines(out) <= lines {
                break;
            }
        }
        Ok(all)
    }
}

fn as_json(name: &str, rank: usize, span: &SlowSpan<'_>, around: &Surroundings<'_>) -> Value {
    let records =
        |all: &mut dyn Iterator<Item = &Record<'_>>| Value::from_iter(all.map(|it| json!(it)));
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

fn record(record: &Record<'_>) -> Value {
    json!(record)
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
