//! Keeping a record behind the one that caused it on another thread.
//!
//! Two cores' counters may differ a little, and an event reads its core's counter without waiting for
//! earlier instructions. So a record can be stamped before the beginning of the span that it ends or
//! lies in. It then gets the first time after that beginning.

use super::Merge;
use crate::stream::{Entry, RawKind};

/// How far ahead of a record its cause is looked for, in nanoseconds.
const MAX_SKEW: u64 = 1_000_000;

/// The serial number of the thread and the number of the record that began the span which `entry`
/// ends or lies in, if that is another thread.
#[inline(always)]
pub(super) fn cause_elsewhere(entry: &Entry<'_>) -> Option<(u32, u64)> {
    let (serial, number) = match entry.kind {
        RawKind::End { thread, number, .. } => (thread, number),
        _ => (entry.around.thread(), entry.around.number),
    };
    (serial != entry.thread.serial && serial != 0).then_some((serial, number))
}

impl Merge<'_> {
    /// If the cause of the current record is yet to come: the time of a record that leads up to it.
    pub(super) fn time_to_wait_for(&self, entry: &Entry<'_>) -> Option<u64> {
        let (serial, number) = cause_elsewhere(entry)?;
        let latest = entry.time.saturating_add(MAX_SKEW).min(self.window.1);
        if self.limit > latest {
            return None;
        }
        let queue = &self.queues[*self.by_thread.get(&(entry.run.index, serial))?];
        let time = match queue.cursor.as_ref().filter(|_| queue.is_busy) {
            Some(cursor) if cursor.entry.number <= number => cursor.entry.time,
            None if queue.turns > 0 && queue.position.next <= number => {
                let batches = &queue.thread.batches;
                let holder = batches.get(batches.partition_point(|it| it.reach <= number))?;
                queue.run.time(holder.start)
            }
            _ => return None,
        };
        ((entry.time..latest).contains(&time) && queue.thread.has(number)).then_some(time)
    }
}
