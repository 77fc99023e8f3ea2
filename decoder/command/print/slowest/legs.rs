//! A span's stages, its queues and its time before the call, in words. Nothing here is escaped.

use super::causes;
use ringtape_decoder::{
    Cause,
    amount::{count, duration},
    spans::{Leg, LegKind},
    stats::slowest::{Occupation, Work},
};
use ringtape_format::text;

/// How many bytes of another record's message a line has.
const MAX_MESSAGE: usize = 60;
/// How many kinds of work a line names for one wait.
const MAX_WORK: usize = 2;

/// Where the time of a leg is: `on matcher`, `in the queue to matcher` or `before the call`.
pub fn place(kind: LegKind, thread: &str) -> String {
    let thread = if thread == "*" { "unnamed threads" } else { thread };
    match kind {
        LegKind::Before => "before the call".to_owned(),
        LegKind::Queue => format!("in the queue to {thread}"),
        LegKind::Stage => format!("on {thread}"),
    }
}

pub fn place_of(leg: &Leg<'_>) -> String {
    place(leg.kind, &leg.thread.label_as(leg.thread_name))
}

/// A leg's line in a tree.
pub fn title(leg: &Leg<'_>) -> String {
    format!("({}{})", place_of(leg), mostly(leg.cause))
}

fn mostly(cause: Option<Cause>) -> String {
    let known = cause.filter(|&it| it != Cause::Unknown);
    known.map(|it| format!(", mostly {}", causes::state(it))).unwrap_or_default()
}

fn first_line(message: &str) -> String {
    text::abridged(message.lines().next().unwrap_or(""), MAX_MESSAGE).into_owned()
}

/// What a thread did while a span waited for it.
pub fn occupation(wait: &Occupation<'_>) -> Option<String> {
    let (thread, is_queue) = (wait.thread.label(), wait.kind == LegKind::Queue);
    let when = match is_queue {
        true => format!("while it was queued for {}", duration(wait.duration_ns)),
        false => "before the call".to_owned(),
    };
    let work = |it: &Work<'_>| {
        let (time, path, id) = (duration(it.duration_ns), it.path.join(" > "), it.span_id);
        let blame = it.stacks.by_function().into_iter().next();
        let why =
            blame.map_or(mostly(it.cause), |it| format!(", {}{}", it.state.as_str(), it.place()));
        match it.count {
            1 if it.message.is_empty() => format!("{time} in {path} [{id}]{why}"),
            1 => format!("{time} in {path}: {} [{id}]{why}", first_line(&it.message)),
            many => format!("{time} in {path} ({} times)", count(many)),
        }
    };
    let work = Vec::from_iter(wait.work.iter().take(MAX_WORK).map(work));
    let clue = wait.last_event.as_ref().map(|it| first_line(&it.record().title()));
    match (work.is_empty(), wait.is_whole) {
        (false, _) => Some(format!("{when}, {thread} spent {}", work.join(", and "))),
        _ if !is_queue => None,
        (_, is_whole) => {
            let (span, event) =
                if is_whole { ("span", "event") } else { ("span that is kept", "kept event") };
            let clue = clue.map(|it| format!("; its last {event}: {it}")).unwrap_or_default();
            Some(format!("{when}, {thread} spent little or no time in any {span}{clue}"))
        }
    }
}
