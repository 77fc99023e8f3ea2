//! Waits for locks, in words.

use ringtape_decoder::{
    amount::{self, duration},
    stats::{Stuck, Wait, Waiter, slowest::Story},
};
use ringtape_format::order::OrderBy;

/// How many waiters are listed.
const MAX_WAITERS: usize = 8;
/// How many of a holder's spans are named: the innermost.
const MAX_SPANS: usize = 4;

fn wait_text(wait: &Wait<'_>) -> String {
    let holder = wait.holder.as_ref().map(|it| format!(", held by {} at {}", it.name, it.held_at));
    format!("lock {}{}", wait.lock, holder.unwrap_or_default())
}

/// What a slow span waited for, and what the holder did meanwhile. Not escaped.
pub fn lock_time_text(story: &Story<'_, '_>) -> Vec<String> {
    let Some(time) = &story.span.lock else { return Vec::new() };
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
    let spans = &story.holder_spans;
    let titles =
        spans[spans.len().saturating_sub(MAX_SPANS)..].iter().map(|it| it.record().title());
    let titles = Vec::from_iter(titles);
    lines.extend(
        (!titles.is_empty()).then(|| format!("{} was in {}", holder.name, titles.join(" > "))),
    );
    lines
}

/// A line for each deadlock, and for each of the longest waiters. Not escaped.
pub fn stuck_text(Stuck { lock_waits, deadlocks }: &Stuck<'_>) -> Vec<String> {
    let mut lines = Vec::from_iter(deadlocks.iter().map(|circle| {
        let names = Vec::from_iter(circle.iter().chain(&circle[..1]).map(|it| &*it.thread));
        format!("DEADLOCK: {}", names.join(" waits for "))
    }));
    let mut waiters = Vec::from_iter(lock_waits);
    waiters.order_by_key(|waiter| !deadlocks.iter().flatten().any(|it| it.tid == waiter.tid));
    for Waiter { thread, wait, .. } in waiters.iter().take(MAX_WAITERS) {
        let length = duration(wait.duration);
        lines.push(format!("{thread} has waited at least {length} for {}", wait_text(wait)));
    }
    let more = waiters.len().saturating_sub(MAX_WAITERS) as u64;
    lines.extend((more > 0).then(|| format!("and {}", amount::counted(more, "more thread"))));
    lines
}
