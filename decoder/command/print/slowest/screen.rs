//! How much `slowest` shows when it is not told: what fits one screen.

use crate::print::width;
use ringtape_decoder::{
    Record,
    stats::slowest::{Activity, SlowSpan},
};
use ringtape_format::level::Level;
use std::cmp::Reverse;

pub const LINES: usize = 38;
/// The defaults of `-n` and `--events`.
pub const SPANS: usize = 5;
pub const EVENTS: usize = 20;
/// A record so many nanoseconds from a span is near it, however short the span.
const NEAR: u64 = 100_000_000;

/// How much of a span's surroundings is shown.
#[derive(Clone, Copy)]
pub struct ScreenRoom {
    pub own_events: usize,
    /// How many other threads have their events shown. The rest are only named.
    pub threads: usize,
    /// How many events of each of those threads are shown.
    pub events: usize,
    /// How many columns the line of an event has.
    pub columns: usize,
}

impl ScreenRoom {
    /// Ever smaller rooms. Each is tried in turn, until the text fits.
    pub const SHRINKING: [Self; 5] = [
        Self::fitted(EVENTS, usize::MAX, EVENTS),
        Self::fitted(EVENTS, 4, 4),
        Self::fitted(10, 2, 4),
        Self::fitted(6, 1, 4),
        Self::fitted(4, 1, 2),
    ];

    const fn fitted(own_events: usize, threads: usize, events: usize) -> Self {
        Self { own_events, threads, events, columns: width::SCREEN }
    }

    /// So many `events` of every thread, each of them whole.
    pub const fn all(events: usize) -> Self {
        Self { own_events: events, threads: usize::MAX, events, columns: usize::MAX }
    }

    /// Takes out the other threads for which there is no room, and returns them. Room goes to the
    /// holder of the lock that the span waited for, then to those that warned, then to the
    /// busiest, and then to those that recorded something just before or after.
    pub fn leave_out<'a, 't>(
        &self,
        span: &SlowSpan<'t>,
        threads: &mut Vec<&'a Activity<'t>>,
    ) -> Vec<&'a Activity<'t>> {
        let room = self.threads.saturating_add(threads.iter().filter(|it| it.is_own).count());
        if threads.len() <= room {
            return Vec::new();
        }
        let holder = span.lock.as_ref().and_then(|it| it.longest.holder.as_ref());
        threads.sort_by_cached_key(|it| {
            let holds = holder.is_some_and(|holder| holder.tid == it.thread.tid);
            let warns =
                it.events.iter().filter_map(|it| it.site()).any(|it| it.level <= Level::Warn);
            Reverse((it.is_own, holds, warns, it.count(), nearest(span, it).map(Reverse)))
        });
        threads.split_off(room)
    }
}

/// How long before or after a span a record was, if that is near enough to be worth a line.
pub fn distance(span: &SlowSpan<'_>, record: &Record<'_>) -> Option<u64> {
    let time = record.entry.time;
    let distance = time.abs_diff(time.clamp(span.start, span.end()));
    (distance <= span.duration.saturating_mul(10).max(NEAR)).then_some(distance)
}

/// The [`distance`] of a thread's nearest record outside a span.
pub fn nearest(span: &SlowSpan<'_>, thread: &Activity<'_>) -> Option<u64> {
    thread.before.iter().chain(&thread.after).filter_map(|it| distance(span, it)).min()
}

pub fn lines(text: &[u8]) -> usize {
    text.iter().filter(|&&byte| byte == b'\n').count()
}
