//! Which spans and polls get their causes: those that are slow, and also unusual for their name.
//! Nothing here runs unless causes are on, or the clock takes a call.

use super::timetable::Call;
use crate::{
    api::totals::MetricSite,
    base::{clock, hot::HOT, stack},
    causes::{self, Slow},
    control,
    metric::{lane, usual::SpanLimits},
    ring::{Stamp, Writer, with_writer},
    run,
};
use ringtape_format::{
    causes::Breakdown,
    record::{Role, control::OFF_CORE},
};
use std::sync::atomic::Ordering::Relaxed;

/// What has just ended.
#[derive(Clone, Copy)]
pub enum Subject {
    Span {
        metric: &'static MetricSite,
        /// Zero unless the span is in a ring.
        site: u16,
        /// The nanoseconds from the span's `start:` to its call.
        before: u64,
        has_missed: bool,
    },
    /// A poll or a stage of an async span.
    Poll { metric: &'static MetricSite, site: u16, call: Call },
}

impl Subject {
    /// The stretch of time to explain, unless it is usual for the name. The watcher is told the limit
    /// of what is usual.
    fn if_unusual(self, slow: Slow) -> Option<Slow> {
        match self {
            Self::Span { metric, site, before, has_missed } => {
                let (limits, duration) = (lane::limits(metric), slow.duration);
                causes::publish_limit(site, false, limits.usual.min(limits.worst_from));
                let is_kept = has_missed || duration >= limits.worst_from;
                let slow =
                    Slow { duration: duration.saturating_sub(before), before, is_kept, ..slow };
                (is_kept || duration > limits.usual).then_some(slow)
            }
            Self::Poll { metric, site, call: Call { ticks, timetable } } => {
                let limits = lane::limits(metric);
                let age = timetable.before().saturating_add(clock::elapsed(ticks, slow.end));
                let is_kept = age > timetable.deadline || age >= limits.worst_from;
                let may_pay = is_kept || age > limits.usual || slow.duration > limits.usual_poll;
                // The histograms know nothing of a span that never ends, or ends on another thread.
                let (pays, guess) = causes::weigh_poll(site, slow, may_pay)?;
                let limit = if limits.usual_poll == 0 { guess } else { limits.usual_poll };
                causes::publish_limit(site, true, limit);
                pays.then_some(Slow { is_kept, ..slow })
            }
        }
    }
}

/// The start of what the thread's scopes do not list: a poll, or a span that is filtered out.
#[inline(always)]
pub fn begin_unlisted() -> u64 {
    #[inline(never)]
    fn with_calls() -> u64 {
        let run = run::current().filter(|run| run.causes.is_some());
        let hold = |run| with_writer(|it| causes::hold(run, &|ticks| it.scopes.start_since(ticks)));
        run.and_then(hold).unwrap_or_else(clock::precise)
    }
    clock::precise_unless_watched().unwrap_or_else(with_calls)
}

/// Ends what [`begin_unlisted`] began, `before` nanoseconds after its `start:`. See [`explain`].
#[inline]
pub fn end_unlisted(
    subject: impl FnOnce() -> Option<Subject>,
    (start, end): (u64, u64),
    before: u64,
    is_recorded: bool,
) -> Option<Breakdown> {
    if HOT.slow_above.load(Relaxed) == u64::MAX {
        return None;
    }
    let parts = explain(subject, (start, end), before + clock::elapsed(start, end), is_recorded);
    causes::let_go(start);
    parts
}

/// Where a span's or a poll's time went, if that time is slow and unusual. `start` and `end` are the
/// ticks of its call and its end, and `duration` is from its `start:` on. `is_recorded` says whether
/// the ring has its start.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn explain(
    subject: impl FnOnce() -> Option<Subject>,
    (start, end): (u64, u64),
    duration: u64,
    is_recorded: bool,
) -> Option<Breakdown> {
    #[cold]
    #[inline(never)]
    fn with_calls(subject: Option<Subject>, slow: Slow, is_recorded: bool) -> Option<Breakdown> {
        let slow = match subject {
            Some(subject) => subject.if_unusual(slow)?,
            None => causes::weigh_poll(0, slow, true)?.0.then_some(slow)?,
        };
        let run = control::prepare_run().filter(|run| run.causes.is_some())?;
        with_writer(|writer| {
            let write = |payload: &[u8]| {
                let head = (OFF_CORE, Role::Control);
                writer.append(run, head, Stamp::At(slow.end), payload, drop);
            };
            let write = (is_recorded && writer.can_append(run)).then_some(&write);
            causes::explain(run, slow, &|ticks| writer.scopes.start_since(ticks), write)
        })
    }
    if duration <= HOT.slow_above.load(Relaxed) {
        return None;
    }
    let slow = Slow { start, end, duration, before: 0, is_kept: false };
    stack::with_room(|| with_calls(subject(), slow, is_recorded))
}

/// Where the time before an async span's call went, if that is long. Whether the span is unusual
/// shows only at its end, in [`is_worth_keeping`].
#[inline(always)]
pub fn explain_before(call: Call, keep: impl FnOnce(Breakdown)) {
    #[cold]
    #[inline(never)]
    fn with_calls(call: Call, keep: impl FnOnce(Breakdown)) -> Option<()> {
        let run = run::current().filter(|run| run.causes.is_some())?;
        let Stamp::At(ticks) = call.stamp() else { return None };
        let before = Some(call.timetable.before()).filter(|&it| it > 0)?;
        let explain = |writer: &Writer| {
            causes::explain_before(run, ticks, before, &|ticks| writer.scopes.start_since(ticks))
        };
        stack::with_room(|| with_writer(explain).map(keep))
    }
    if call.timetable.before > HOT.slow_above.load(Relaxed) {
        with_calls(call, keep);
    }
}

/// Whether an async span that ends in time has an unusual poll in `parts`, or an unusual `duration`.
#[cold]
#[inline(never)]
pub fn is_worth_keeping(parts: &Breakdown, metric: &MetricSite, duration: u64) -> bool {
    let is_unusual = |it: SpanLimits| duration > it.usual || duration >= it.worst_from;
    parts.measured > parts.before.length || is_unusual(lane::limits(metric))
}
