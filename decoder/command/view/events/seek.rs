//! Finding the place that a key asks for, and counting matches. Any of it may take a scan.

use super::line::EventLine;
use crate::view::{
    job::{Job, Reader},
    row::{Place, SpanKey, Target},
};
use ringtape_decoder::{
    Direction, Filter, Level, Record, Start, Trace, amount, spans::Searched, stream::RawKind,
};

pub enum Sought {
    Progress(f64),
    /// The place was found, with any remark about it.
    Found(Target, Option<String>),
    Missing(String),
}

/// Marks of loss and the recorder's notes pass any filter, and are not what is sought.
fn is_event(record: &Record<'_>) -> bool {
    record.site().is_some() || record.entry.kind == RawKind::Signal
}

/// The nearest `noun` that passes a filter. At the trace's edge it goes on from the other edge.
pub fn next(
    reader: &Reader,
    filter: Filter,
    start: Start,
    direction: Direction,
    noun: &'static str,
) -> Job<Sought> {
    reader.start(move |trace, hand_over| {
        let rounds = [(start, false), (Start::Edge, true)];
        for (from, has_wrapped) in rounds.into_iter().take(if start == Start::Edge { 1 } else { 2 })
        {
            let filter = match (start, direction) {
                (Start::Time(time), Direction::Forwards) if has_wrapped => {
                    filter.clone().between(0, time)
                }
                _ => filter.clone(),
            };
            for item in trace.search(&filter, from, direction) {
                match item {
                    Searched::Found(record) if is_event(&record) => {
                        let edge = if direction == Direction::Forwards { "first" } else { "last" };
                        let note =
                            has_wrapped.then(|| format!("no further {noun}: this is the {edge}"));
                        return hand_over(Sought::Found(Target::events_at(&record), note));
                    }
                    Searched::Found(_) => {}
                    Searched::Progress(share) => hand_over(Sought::Progress(share)),
                }
            }
        }
        hand_over(Sought::Missing(format!("no {noun} among these events")));
    })
}

pub fn next_error(
    reader: &Reader,
    filter: Filter,
    start: Start,
    direction: Direction,
) -> Job<Sought> {
    next(reader, filter.level(Level::Error), start, direction, "error")
}

/// How many records pass a filter so far, and the share of the trace that has been searched.
pub fn count(reader: &Reader, filter: Filter) -> Job<(u64, f64)> {
    reader.start_behind(move |trace, hand_over| {
        let mut count = 0;
        for item in trace.search(&filter, Start::Edge, Direction::Forwards) {
            match item {
                Searched::Found(record) => count += u64::from(is_event(&record)),
                Searched::Progress(share) => hand_over((count, share)),
            }
        }
    })
}

/// What a key asks about the span of a line.
#[derive(Clone, Copy)]
pub enum OfSpan {
    /// The start of the span around the line.
    Parent,
    /// The end of the line's span, or of the span around an event.
    End,
    /// The page of the line's span, or of the span around an event.
    Story,
}

pub fn span(reader: &Reader, line: &EventLine, wanted: OfSpan) -> Job<Sought> {
    let held = line.held.clone();
    reader.start(move |trace, hand_over| {
        let record =
            held.record(trace).ok_or_else(|| "this line is no longer in the trace".to_owned());
        hand_over(record.and_then(|it| of_span(trace, it, wanted)).unwrap_or_else(Sought::Missing));
    })
}

fn of_span<'t>(trace: &'t Trace, record: Record<'t>, wanted: OfSpan) -> Result<Sought, String> {
    let around = || match record.entry.parent_id() {
        None => Err("this line lies in no span".to_owned()),
        Some(id) => trace.span_around(&record).ok_or_else(|| {
            format!(
                "the start of {} [{id}] was overwritten",
                record.entry.parent_name().unwrap_or("the span")
            )
        }),
    };
    let span = match wanted {
        OfSpan::Parent => return Ok(Sought::Found(Target::events_at(&around()?), None)),
        _ if record.entry.is_span() => record.clone(),
        _ => around()?,
    };
    let mut span = [span];
    trace.find_ends(&mut span);
    let key = SpanKey::of(&span[0]).ok_or("the trace has no end of this span")?;
    Ok(match wanted {
        OfSpan::End => {
            let note = format!(
                "{} ended just before this line, after {}",
                key.name,
                amount::duration(key.duration)
            );
            Sought::Found(Target::Events(Place::Time(key.end)), Some(note))
        }
        _ => Sought::Found(Target::Span { key, is_long: false }, None),
    })
}
