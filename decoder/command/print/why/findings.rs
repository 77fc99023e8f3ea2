//! The lines that say what sets the slow spans apart: children, stages, functions, causes and values.

use super::{
    headlines::is_worst,
    wording::{LISTED, condition, listed, percent, value_text},
};
use crate::print::{
    slowest::{causes, legs},
    width,
};
use ringtape_decoder::{
    amount::{count, counted, duration},
    spans::LegKind,
    stats::why::{
        Argument, CauseShare, Child, ENOUGH, FieldHolder, FunctionShare, Holder, LegShare, Pattern,
        QuietThread, SlowNeighbour, Tail, Why,
    },
};

/// A stage or a queue with less of the extra time is not named.
const MIN_LEG_SHARE: f64 = 0.05;

/// How many values of the slowest span the text shows.
const MAX_ARGUMENTS: usize = 8;

/// How many other threads are named for their spans, and how many for their events.
const NEIGHBOURS: usize = 2;
/// How many columns the message of such an event has.
const MAX_MESSAGE: usize = 64;

pub(super) fn findings(answer: &Why, tail: &Tail) -> Vec<String> {
    let conduct = Vec::from_iter(blocking(tail).into_iter().chain(causes(tail)));
    [parts(answer, tail), by_leg(tail), functions(tail), conduct, fields(tail)].concat()
}

fn blocking(tail: &Tail) -> Option<String> {
    let what = match (tail.findings.blocking, tail.count) {
        (0, _) => return None,
        (1, 1) => "it blocked its thread".to_owned(),
        (1, _) => "1 of them blocked its thread".to_owned(),
        (some, _) => format!("{} of them blocked their threads", count(some)),
    };
    Some(format!("{what}, with most of the time in one poll"))
}

/// What other threads did during the slowest span.
pub(super) fn meanwhile(Tail { meanwhile, .. }: &Tail) -> Vec<String> {
    let span = |it: &SlowNeighbour| {
        format!("{} was in {} for {}", it.thread, it.name, duration(it.duration_ns))
    };
    let mut spans = Vec::from_iter(meanwhile.spans.iter().take(NEIGHBOURS).map(span));
    if let more @ 1.. = (meanwhile.spans.len() - spans.len()) as u64 {
        spans.push(format!("{} in such spans", counted(more, "more thread")));
    }
    let spans = (!spans.is_empty()).then(|| format!("meanwhile, {}", spans.join(", and ")));
    let event = |it: &QuietThread| {
        let message = width::abridged(it.message.lines().next().unwrap_or(""), MAX_MESSAGE);
        format!("meanwhile, {} recorded at +{}: {message}", it.thread, duration(it.offset_ns))
    };
    spans.into_iter().chain(meanwhile.events.iter().take(NEIGHBOURS).map(event)).collect()
}

fn parts(answer: &Why, tail: &Tail) -> Vec<String> {
    // The headline of the worst has their whole time, which is nearly all extra unless the rest are slow too.
    let differs = is_worst(answer, tail) && tail.means[1] > tail.means[0] / 100;
    let whole = if differs { "the extra time" } else { "that" };
    let line = |it: &Child| {
        let has_before = || tail.findings.legs.iter().any(|it| it.name.kind == LegKind::Before);
        let place = match (&it.leg, &it.path[..]) {
            (Some(leg), [above @ .., _]) => {
                let place = legs::place(leg.kind, &leg.thread);
                let own = if leg.kind == LegKind::Stage { ", outside any child" } else { "" };
                let inside = if above.is_empty() {
                    String::new()
                } else {
                    format!("in {}, ", above.join(" > "))
                };
                format!("{inside}{place}{own}")
            }
            (_, []) if has_before() => "after the call, outside any child".to_owned(),
            (_, []) => "in its own time, outside any child".to_owned(),
            (_, path) if it.is_own_time => format!("in {}, outside its children", path.join(" > ")),
            (_, path) => format!("in {}", path.join(" > ")),
        };
        let (share, time) = (percent(it.share), duration(it.extra_ns));
        let line = format!("{share} of {whole} is {place} ({time})");
        // The count tells spans that were slow in this part from those that were slow elsewhere.
        let is_one_of_several = is_worst(answer, tail) && tail.findings.parts.len() > 1;
        let tells_apart = is_one_of_several || !tail.findings.legs.is_empty();
        if tells_apart && (1..tail.count).contains(&it.spans) {
            return format!("{line}; it is what made {} of them slow", count(it.spans));
        }
        // A delay at a random moment falls where the span usually is.
        match !it.stands_out && it.usual_share > it.share / 2.0 {
            true => format!("{line}; so is {} of the usual time", percent(it.usual_share)),
            false => line,
        }
    };
    match &tail.findings.parts[..] {
        // Stacks tell where, and more closely.
        [] if !tail.findings.functions.is_empty() => Vec::new(),
        [own]
            if own.path.is_empty()
                && own.usual_share == 1.0
                && !tail.findings.functions.is_empty() =>
        {
            Vec::new()
        }
        [] => vec!["it has no child spans to tell where".to_owned()],
        all => listed(all, line),
    }
}

/// The stages with all that lies in them, and what held the threads that the spans waited for.
fn by_leg(tail: &Tail) -> Vec<String> {
    let all = tail.findings.legs.iter().filter(|it| it.share >= MIN_LEG_SHARE);
    let place = |it: &LegShare| legs::place(it.name.kind, &it.name.thread);
    let shares = all.clone().take(LISTED).map(|it| format!("{} {}", percent(it.share), place(it)));
    let has_stage = all.clone().any(|it| it.name.kind == LegKind::Stage);
    let mut lines = Vec::from_iter(
        has_stage.then(|| format!("by stage: {}", Vec::from_iter(shares).join(", "))),
    );
    for leg in all {
        let (when, thread) = match leg.name.kind {
            LegKind::Before => ("before the call", "their thread"),
            _ => ("while they were queued", &*leg.name.thread),
        };
        let holder = |it: &Holder| {
            let times = (it.count > 1).then(|| format!(" ({} times a wait)", count(it.count)));
            let times = times.or(it.function.as_ref().map(|name| format!(" ({name})")));
            format!(
                "in {}{} for {} of the time",
                it.path.join(" > "),
                times.unwrap_or_default(),
                percent(it.share)
            )
        };
        let held = Vec::from_iter(leg.held_by.iter().take(2).map(holder)).join(", and ");
        let known = (leg.known_for < tail.count)
            .then(|| format!("; seen in {} of them", count(leg.known_for)));
        let known = known.unwrap_or_default();
        if !held.is_empty() {
            lines.push(format!("{when}, {thread} was {held}{known}"));
        } else if leg.known_for > 0 && leg.name.kind == LegKind::Queue {
            lines.push(format!("{when}, {thread} spent little or no time in any span{known}"));
        }
        lines.extend(cause_shares(&leg.causes).map(|shares| format!("{when}, by cause: {shares}")));
    }
    lines
}

fn functions(tail: &Tail) -> Vec<String> {
    listed(&tail.findings.functions, |it: &FunctionShare| {
        let seen =
            (it.spans < tail.count).then(|| format!("; seen in {} of them", count(it.spans)));
        let (share, state) = (percent(it.share), it.state.as_str());
        format!("{share} of the extra time is {state}{}{}", it.place(), seen.unwrap_or_default())
    })
}

/// The values of the slowest span, and the part that has its time unless the shares already show that part.
pub(super) fn slowest(tail: &Tail) -> Option<String> {
    let of_holder = |all: &[Argument]| {
        let shown =
            all.iter().take(MAX_ARGUMENTS).map(|it| condition(&it.field.name, "=", &it.value));
        let more = (all.len() > MAX_ARGUMENTS).then(|| "…".to_owned());
        let values = Vec::from_iter(shown.chain(more)).join(", ");
        match &all[0].field.holder {
            Some(FieldHolder::Child(path)) => {
                format!("is slow in {} with {values}", path.join(" > "))
            }
            _ => format!("has {values}"),
        }
    };
    let all = tail.slowest.chunk_by(|a, b| a.field.holder == b.field.holder).map(of_holder);
    let (parts, has_child) =
        (&tail.findings.parts, tail.slowest.iter().any(|it| it.field.holder.is_some()));
    let is_open = tail.count > 1 && parts.len() > 1 && !has_child;
    let place = tail.slowest_in.as_ref().filter(|_| is_open).map(|path| {
        match (parts.iter().find(|it| it.path == *path).and_then(|it| it.leg.as_ref()), path.len())
        {
            (Some(leg), 1) => {
                format!("has most of its time {}", legs::place(leg.kind, &leg.thread))
            }
            (_, 0) => "is slow in its own time".to_owned(),
            _ => format!("is slow in {}", path.join(" > ")),
        }
    });
    let all = Vec::from_iter(all.chain(place)).join(", and ");
    match (tail.count, duration(tail.max_ns)) {
        (1, _) => (!all.is_empty()).then(|| format!("it {all}")),
        (_, max) if all.is_empty() => Some(format!("the worst takes {max}")),
        (_, max) => Some(format!("the worst, of {max}, {all}")),
    }
}

fn causes(tail: &Tail) -> Option<String> {
    // A span in a queue is on no thread, so that time has no cause.
    let queues = tail.findings.legs.iter().filter(|it| it.name.kind == LegKind::Queue);
    if queues.map(|it| it.share).sum::<f64>() > 0.5 {
        return None;
    }
    cause_shares(&tail.findings.causes).map(|shares| format!("their time by cause: {shares}"))
}

fn cause_shares(shares: &[CauseShare]) -> Option<String> {
    let part = |it: &CauseShare| format!("{} {}", percent(it.share), causes::state(it.cause));
    (!shares.is_empty()).then(|| Vec::from_iter(shares.iter().map(part)).join(", "))
}

fn fields(tail: &Tail) -> Vec<String> {
    let against = |it: &Pattern| {
        let has = condition(&it.field.name, it.value.0.as_str(), &it.value.1);
        let what = match &it.field.holder {
            _ if it.field.is_thread() => format!("began on thread {}", value_text(&it.value.1)),
            None => format!("have {has}"),
            Some(FieldHolder::Child(path)) => format!("have {has} in {}", path.join(" > ")),
            Some(FieldHolder::Around(scope)) => format!("are inside `{scope}` with {has}"),
        };
        let rest = if tail.rest < ENOUGH { "the others that are kept" } else { "the rest" };
        format!("{what}, against {} of {rest}", percent(it.rest_share))
    };
    let proven = |it: &Pattern| {
        let share = if it.tail_share == 1.0 { "all".to_owned() } else { percent(it.tail_share) };
        format!("{share} {}", against(it))
    };
    let shared = |it: &Pattern| {
        let which = match (it.tail_share * tail.count as f64).round() as u64 {
            all if all == tail.count => format!("all {}", count(all)),
            most => format!("{} of the {}", count(most), count(tail.count)),
        };
        let doubt = if tail.count < ENOUGH { "too few to be sure" } else { "that may be chance" };
        format!("{which} {}; {doubt}", against(it))
    };
    let mut lines = listed(&tail.findings.fields, proven);
    lines.extend(listed(&tail.findings.shared, shared));
    if lines.is_empty() && tail.is_compared {
        let among = if tail.count < ENOUGH { " among so few" } else { "" };
        lines.push(format!("no value or thread stands out{among}"));
    }
    lines.extend(tail.findings.bursts.map(|bursts| {
        format!("they come in {}, and a burst counts once for a value", counted(bursts, "burst"))
    }));
    lines
}
