//! `start:` and `deadline:`: what a span knows of its time, beyond the clock at its call.

use super::start_option::Start;
use crate::{
    api::totals::{MetricSite, update},
    base::{clock, stack},
    control,
    ring::{Stamp, with_writer},
};
use ringtape_format::catalog::REFUSED_START;
use std::time::Duration;

/// The two options of a span. Both figures are in nanoseconds, as a beginning records them.
#[derive(Clone, Copy)]
pub struct Timetable {
    /// From the caller's start to the call, or [`REFUSED_START`].
    pub before: u64,
    /// From the start, or [`NO_DEADLINE`].
    pub deadline: u64,
}

/// The deadline of a span that has none. No duration exceeds it.
pub const NO_DEADLINE: u64 = u64::MAX;

impl Timetable {
    /// The timetable of a span without either option.
    pub(crate) const NONE: Self = Self { before: 0, deadline: NO_DEADLINE };

    #[inline(always)]
    pub(crate) fn is_refused(self) -> bool {
        self.before == REFUSED_START
    }

    /// How much of the span's duration lies before its call.
    #[inline(always)]
    pub(crate) fn before(self) -> u64 {
        if self.is_refused() { 0 } else { self.before }
    }

    #[inline(always)]
    pub(crate) fn deadline(self) -> Option<u64> {
        Some(self.deadline).filter(|&deadline| deadline != NO_DEADLINE)
    }

    /// The duration of a span that ends so long after its call, unless it has missed its deadline or
    /// its start was refused. Such spans have more to count than a duration.
    #[inline(always)]
    pub(crate) fn ordinary_duration(self, since_call: u64) -> Option<u64> {
        let duration = self.before.saturating_add(since_call);
        (duration <= self.deadline && !self.is_refused()).then_some(duration)
    }
}

/// What `deadline:` takes.
#[diagnostic::on_unimplemented(
    message = "`deadline:` takes a `Duration`, not `{Self}`",
    label = "how long the span may take, from its start"
)]
pub trait Deadline {
    /// The deadline in nanoseconds, for `Timetable::deadline`.
    fn nanos(self) -> u64;
}

#[diagnostic::do_not_recommend]
impl Deadline for Duration {
    #[inline(always)]
    fn nanos(self) -> u64 {
        // The totals keep deadlines in a gauge, whose values are signed.
        self.as_nanos().min(i64::MAX as u128) as u64
    }
}

/// The moment at which a span's macro ran.
#[derive(Clone, Copy)]
pub struct Call {
    /// A [`clock::precise`] reading, an [early](clock::is_early) one, or zero if nothing is timed.
    pub(crate) ticks: u64,
    /// What the span's options come to at that moment.
    pub timetable: Timetable,
}

impl Call {
    /// The call of a span without `start:` or `deadline:`.
    #[inline(always)]
    pub(crate) fn plain(ticks: u64) -> Self {
        Self { ticks, timetable: Timetable::NONE }
    }

    /// Now, for a span whose beginning is about to be written with this very reading. So the time
    /// before the call and the time after it add up, whatever the writing takes.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn now(start: impl Start, deadline: u64) -> Self {
        let ticks = with_writer(|writer| writer.span_ticks_at_once());
        let quickly = ticks.and_then(|ticks| Some((ticks, start.before_at_once(ticks)?)));
        let (ticks, before) = quickly.unwrap_or_else(|| measure_with_calls(start));
        Self { ticks, timetable: Timetable { before, deadline } }
    }

    /// Now, for a span that is filtered out. `read` gives the ticks in a recording.
    #[inline(always)]
    pub(super) fn unrecorded(
        metric: &MetricSite,
        start: impl Start,
        deadline: u64,
        read: impl FnOnce() -> u64,
    ) -> Self {
        let ticks = update::start_timing(metric, read);
        let before = match ticks {
            0 => 0,
            _ => start.before_at_once(ticks).unwrap_or_else(|| start.before(ticks)),
        };
        Self { ticks, timetable: Timetable { before, deadline } }
    }

    /// The time for the beginning's record. A call that came while nothing was recording has none.
    #[inline(always)]
    pub(super) fn stamp(self) -> Stamp {
        if self.ticks == 0 || clock::is_early(self.ticks) {
            Stamp::Precise
        } else {
            Stamp::At(self.ticks)
        }
    }
}

/// The ticks of a call, and the nanoseconds before it.
#[cold]
#[inline(never)]
fn measure_with_calls(start: impl Start) -> (u64, u64) {
    stack::with_room(|| {
        if let Some(run) = control::prepare_run() {
            with_writer(|writer| writer.prepare_span(run));
        }
        let ticks = clock::start_timing();
        (ticks, start.before_at_once(ticks).unwrap_or_else(|| start.before(ticks)))
    })
}
