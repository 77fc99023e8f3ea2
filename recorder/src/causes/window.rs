//! What the kernel's records and a thread's accounts together tell of the time between two readings.
//!
//! A record shows when a thread blocked and when it got a core again, but not when it was woken.
//! The accounts have the waits for a core after all wake-ups, but only as a sum.

use super::accounts::{Accounts, Waited};
use ringtape_format::causes::{Cause, OffCore};
use ringtape_store::sys::KernelRecords;
use std::ops::Range;

/// A wait for a core is told apart from the sleep before it, if it is one part in so many of both.
const NOTABLE_WAIT: u64 = 8;

/// The thread's stretch off the core of this number, and whether it ended on another core.
pub fn stretch(records: &KernelRecords, number: u64) -> Option<(OffCore, bool)> {
    let (out, back) = (records.switch(2 * number)?, records.switch(2 * number + 1)?);
    let (start, length) = (out.time, back.time.checked_sub(out.time)?);
    let cause = if out.is_preempted { Cause::Preempted } else { Cause::Blocked };
    (out.is_out && !back.is_out)
        .then_some((OffCore { start, length, cause }, out.core != back.core))
}

/// Shows `visit` the stretches that ended after `time`, newest first. Returns the time from which none
/// is overwritten, which is `time` if `visit` has seen all.
pub fn visit_stretches(
    records: &KernelRecords,
    time: u64,
    mut visit: impl FnMut(&OffCore, bool),
) -> u64 {
    let mut seen_from = u64::MAX;
    for number in (0..records.switch_count() / 2).rev() {
        let Some((stretch, has_moved)) = stretch(records, number) else {
            return seen_from.max(time);
        };
        if stretch.end() <= time {
            break;
        }
        visit(&stretch, has_moved);
        seen_from = stretch.start;
    }
    time
}

pub fn overlap(stretch: &OffCore, time: &Range<u64>) -> u64 {
    stretch.end().min(time.end).saturating_sub(stretch.start.max(time.start))
}

/// The time between two readings of the accounts. Times are in nanoseconds, on the monotonic clock.
pub struct Window {
    time: Range<u64>,
    /// The time in the stretches that began by blocking.
    pub blocked: u64,
    pub preempted: u64,
    /// How much of `blocked` was waiting for a core after a wake-up, if the accounts tell.
    pub woken: Option<Waited>,
}

impl Window {
    /// `None` if some of the window's stretches are overwritten.
    pub fn between(records: &KernelRecords, before: &Accounts, after: &Accounts) -> Option<Self> {
        let (time, mut blocked, mut preempted) = (before.mono..after.mono, 0, 0);
        let seen_from = visit_stretches(records, time.start, |stretch, _| {
            let sum = if stretch.cause == Cause::Blocked { &mut blocked } else { &mut preempted };
            *sum += overlap(stretch, &time);
        });
        let woken = after.waited_since(before).map(|Waited { least, most }| Waited {
            least: least.saturating_sub(preempted),
            most: most.saturating_sub(preempted),
        });
        (seen_from == time.start).then_some(Self { time, blocked, preempted, woken })
    }

    pub fn has(&self, stretch: &OffCore) -> bool {
        overlap(stretch, &self.time) > stretch.length / 2
    }

    /// How much is sure to have been waiting for a core, of some `part` of [`blocked`](Self::blocked).
    pub fn woken_in(&self, part: u64) -> u64 {
        let woken = self.woken.map_or(0, |woken| woken.least);
        woken.saturating_sub(self.blocked.saturating_sub(part)).min(part)
    }

    /// One of the window's stretches, and separately that stretch's wait for a core after the wake-up.
    /// Where such waits took most of the time but cannot be placed, the cause is unknown.
    pub fn divide(&self, stretch: OffCore) -> [Option<OffCore>; 2] {
        if stretch.cause != Cause::Blocked {
            return [Some(stretch), None];
        }
        let waited = Some(self.woken_in(stretch.length));
        let waited = waited.filter(|&it| it > stretch.length / NOTABLE_WAIT).unwrap_or(0);
        let woken = self.woken_in(self.blocked);
        let (length, unplaced) = (stretch.length - waited, woken - waited);
        let is_in_doubt = woken > self.blocked / 2 && unplaced > length / 2;
        let cause = if is_in_doubt { Cause::Unknown } else { Cause::Blocked };
        let wait =
            OffCore { start: stretch.start + length, length: waited, cause: Cause::Preempted };
        [OffCore { length, cause, ..stretch }, wait].map(|part| (part.length > 0).then_some(part))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Cause::*;

    /// The parts of a stretch of this length, among others that began by blocking.
    fn parts(length: u64, blocked: u64, woken: u64) -> Vec<(Cause, u64)> {
        let woken = Some(Waited { least: woken, most: woken });
        let window = Window { time: 0..blocked, blocked, preempted: 0, woken };
        let parts = window.divide(OffCore { start: 0, length, cause: Blocked });
        parts.into_iter().flatten().map(|it| (it.cause, it.length)).collect()
    }

    #[test]
    fn a_stretch_is_not_called_blocked_where_its_span_waited_for_a_core() {
        assert_eq!(parts(266, 266, 255), [(Blocked, 11), (Preempted, 255)]);
        assert_eq!(parts(266, 266, 2), [(Blocked, 266)]);
        assert_eq!(parts(40, 400, 300), [(Unknown, 40)]);
        assert_eq!(parts(40, 40_000, 300), [(Blocked, 40)]);
    }
}
