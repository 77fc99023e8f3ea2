//! What a thread did between the start that a span was given and the call that began the span.
//!
//! That time mostly begins in the middle of a sleep, and whether the thread slept on or was woken and
//! got no core is the very question. So a sleep counts only as far as the accounts tell them apart.

use super::{
    accounts::{Accounts, Sums},
    precision::Precision,
    window::{Window, overlap, visit_stretches},
};
use ringtape_format::causes::{BeforeCall, Cause};
use ringtape_store::sys::KernelRecords;
use std::ops::Range;

/// Splits `time`, which is on the monotonic clock, by the kernel's records. The `window` lies around
/// the thread's last sleep in it.
pub fn from_records(
    records: &KernelRecords,
    window: Option<&Window>,
    time: Range<u64>,
) -> BeforeCall {
    let (mut off, mut preempted, mut blocked, mut woken) = (0, 0, 0, 0);
    let known_from = time.start.max(records.opened_at());
    let seen_from = visit_stretches(records, known_from, |stretch, _| {
        let inside = overlap(stretch, &time);
        off += inside;
        if stretch.cause == Cause::Preempted {
            preempted += inside;
        } else if let Some(window) = window.filter(|window| window.has(stretch)) {
            blocked += inside;
            // The wait is the end of the stretch, so it is the first to lie inside.
            woken += window.woken_in(stretch.length).min(inside);
        }
    });
    let woken = woken.max(window.map_or(0, |window| window.woken_in(blocked)));
    let most_woken = window.and_then(|window| window.woken).map_or(blocked, |woken| woken.most);
    BeforeCall {
        length: time.end - time.start,
        running: time.end.saturating_sub(seen_from).saturating_sub(off),
        runnable: preempted + woken,
        blocked: blocked.saturating_sub(most_woken.max(woken)),
    }
}

/// Splits `time`, which is on the monotonic clock, by the accounts, as far as it lies between two
/// readings.
pub fn from_accounts(
    before: &Accounts,
    after: &Accounts,
    precision: Precision,
    time: Range<u64>,
) -> BeforeCall {
    let inside = time.end.min(after.mono).saturating_sub(time.start.max(before.mono));
    let sums = Sums::between(before, after, precision);
    let outside = sums.all - inside;
    let blocked = if after.waited_since(before).is_some() { sums.blocked } else { 0 };
    let [running, mut runnable, mut blocked] =
        [sums.running, sums.runnable, blocked].map(|part| (part, part.saturating_sub(outside)));
    // The call was on a core, so a stretch that is too long to lie after the call ended before the
    // call.
    if sums.is_single && after.mono.saturating_sub(time.end) < sums.runnable + sums.blocked {
        // The thread slept, waited and ran in this order, and `time` has the end of that sequence.
        let off = inside.saturating_sub(sums.all - sums.runnable - sums.blocked);
        runnable.1 = runnable.0.min(off);
        blocked.1 = blocked.0.min(off - runnable.1);
    }
    let length = time.end - time.start;
    BeforeCall { length, running: running.1, runnable: runnable.1, blocked: blocked.1 }
}

#[cfg(test)]
mod tests {
    use super::{super::accounts::tests::*, *};
    use ringtape_store::sys::ThreadUsage;

    /// A thread works for 1 ms, sleeps, and calls 5 ms after the span's start and 15 ms in all.
    fn verdict(waited: Option<u64>, blocks: u64) -> Cause {
        let usage = ThreadUsage { blocks, ..Default::default() };
        let (before, after) = readings([15_000, 1000], waited, usage);
        from_accounts(&before, &after, EXACT, 10_000_000..15_000_000).verdict()
    }

    #[test]
    fn a_late_wake_up_is_told_from_a_long_sleep_or_else_is_unknown() {
        assert_eq!(verdict(Some(4900), 1), Cause::Preempted);
        assert_eq!(verdict(Some(10), 1), Cause::Blocked);
        assert_eq!(verdict(None, 1), Cause::Unknown);
        assert_eq!(verdict(Some(4900), 2), Cause::Unknown);
    }
}
