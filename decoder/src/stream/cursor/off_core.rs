//! The stretches in which a cursor's thread was on no core.

use super::ThreadCursor;
use crate::stream::{Entry, RawKind};
use ringtape_format::{batch::Step, causes::OffCore};

impl ThreadCursor<'_> {
    /// Makes the entry that of a record of such stretches, which ends at the offset `end`, if it is
    /// wanted.
    pub(super) fn show_off_core(&mut self, step: &Step<'_>, end: usize) -> bool {
        let payload = step.record.payload;
        let Some((from, first)) = self.off_core_from.zip(OffCore::all_in(payload).next()) else {
            return false;
        };
        self.advance_ticks(step.ticks);
        let mono = self.now();
        // Batches may share the records between two numbered records.
        let is_new = step.number >= self.position.next && first.start >= from;
        let is_shown =
            is_new && (self.window.0..=self.window.1).contains(&self.entry.run.time(mono));
        if is_shown {
            let note = Entry::note(RawKind::OffCore, self.entry.run, self.entry.thread, mono);
            let around = self.span_around(u64::MAX);
            self.entry = Entry { number: step.number, around, thread_name: self.name, ..note };
            (self.position.mono, self.payload) = (mono, end - payload.len()..end);
            self.off_core_from = Some(first.start.saturating_add(1));
            self.clear_aside();
        }
        is_shown
    }
}
