//! Waits for locks, in words and as JSON.

use ringtape_decoder::{
    amount::{self, duration},
    source::Trace,
    stats::{SlowSpan, Stuck, Wait},
};
use serde_json::{Value, json};

/// How many waiters are listed.
const MAX_WAITERS: usize = 8;
/// How many of a holder's spans are named: the innermost.
const MAX_SPANS: usize = 4;

fn wait_text(wait: &Wait<'_>) -> String {
    let holder = wait.holder.as_ref().map(|it| format!(", held by {} at {}", it.name, it.held_at));
    format!("lock {}{}", wait.lock, holder.unwrap_or_default())
}

pub fn wait_json(wait: &Wait<'_>) -> Value {
    let holder = wait.holder.as_ref();
    json!({
        "name": wait.lock,
        "holder": holder.map(|it| &it.name),
        "holder_tid": holder.map(|it| it.tid),
        "held_at": holder.map(|it| &it.held_at),
        "wait_ns": wait.duration,
    })
}

/// What a slow span waited for, and what the holder did meanwhile. Not escaped.
pub fn lock_time_text<'t>(trace: &'t Trace, span: &SlowSpan<'t>) -> Vec<String> {
    let Some(time) = &span.lock else { return Vec::new() };
    let (wait, length) = (&time.longest, duration(time.longest.duration));
    let mut lines = vec![match time.count {
        1 => format!("waited {length} for {}", wait_text(wait)),
        count => format!(
            "waited {} for locks, {count} times; the longest {length} for {}",
            duration(time.total),
            wait_text(wait)
        ),
    }];
    let Some(holder) = &wait.holder else { return lines };
    let spans = wait.holders_spans(trace, span.run);
    let titles =
        spans[spans.len().saturating_sub(MAX_SPANS)..].iter().map(|it| it.record().title());
    let titles = Vec::from_iter(titles);
    lines.extend(
        (!titles.is_empty()).then(|| format!("{} was in {}", holder.name, titles.join(" > "))),
    );
    lines
}

/// A line for each deadlock, and for each of the longest waiters. Not escaped.
pub fn stuck_text(Stuck { waiters, deadlocks }: &Stuck<'_>) -> Vec<String> {
    let mut lines = Vec::from_iter(deadlocks.iter().map(|circle| {
        let names =
            Vec::from_iter(circle.iter().chain(&circle[..1]).map(|&at| waiters[at].thread.label()));
        format!("DEADLOCK: {}", names.join(" waits for "))
    }));
    let mut order = Vec::from_iter(0..waiters.len());
    order.sort_by_key(|at| !deadlocks.iter().flatten().any(|it| it == at));
    for waiter in order.iter().take(MAX_WAITERS).map(|&at| &waiters[at]) {
        let (thread, length) = (waiter.thread.label(), duration(waiter.wait.duration));
        lines
            .push(format!("{thread} has waited at least {length} for {}", wait_text(&waiter.wait)));
    }
    let more = waiters.len().saturating_sub(MAX_WAITERS) as u64;
    lines.extend((more > 0).then(|| format!("and {}", amount::counted(more, "more thread"))));
    lines
}

pub fn stuck_json(Stuck { waiters, deadlocks }: &Stuck<'_>) -> [Value; 2] {
    let waiter = |at: usize| {
        let (thread, wait) = (waiters[at].thread, &waiters[at].wait);
        json!({ "thread": thread.label(), "tid": thread.tid, "lock": wait_json(wait) })
    };
    let circles =
        deadlocks.iter().map(|circle| Value::from_iter(circle.iter().copied().map(waiter)));
    [(0..waiters.len()).map(waiter).collect(), circles.collect()]
}
