//! The marks that a cursor makes where records are gone.

use super::ThreadCursor;
use crate::{
    source::Loss,
    stream::{Entry, Kind, wanted::Wanted},
};
use ringtape_format::batch::{Cursor, Step};

impl ThreadCursor<'_> {
    /// Marks what is missing after the batches before `index`, which were the last to be read.
    pub fn finish(&mut self, index: usize, is_following: bool) {
        let (run, thread) = (self.entry.run, self.entry.thread);
        match thread.batches.get(index) {
            _ if self.is_past => {}
            Some(_) if is_following => {}
            Some(next) => self.lose_up_to(next.numbers.start, run.cause_of_gaps()),
            None => {
                self.lose_up_to(thread.written, run.cause_of_gaps());
                self.note_dropped(thread.dropped);
            }
        }
    }

    pub(super) fn damaged(&mut self, index: usize, problem: &str) {
        let thread = self.entry.thread;
        let listed = &thread.batches[index];
        self.trace.notes.damage(self.trace.path(listed.place), problem);
        self.lose_up_to(listed.numbers.start, self.entry.run.cause_of_gaps());
        // Another file may hold the same records.
        let next = thread.batches.get(index + 1).map_or(u64::MAX, |next| next.numbers.start);
        self.lose_up_to(listed.numbers.end.min(next), Loss::Damaged);
    }

    pub(super) fn lose_up_to(&mut self, number: u64, cause: Loss) {
        let next = self.position.next;
        if number > next {
            self.mark(Kind::Lost { count: number - next, cause });
            self.unseen_from.get_or_insert(next);
            self.position.next = number;
        }
    }

    pub(super) fn note_dropped(&mut self, total: u64) {
        if total > self.position.dropped {
            self.mark(Kind::Lost { count: total - self.position.dropped, cause: Loss::Dropped });
            self.position.dropped = total;
        }
    }

    fn mark(&mut self, kind: Kind) {
        let mut entry = Entry::note(kind, self.entry.run, self.entry.thread, self.position.mono);
        (entry.number, entry.time) = (self.position.next, entry.time.min(self.window.1));
        entry.thread_name = self.name;
        if entry.time >= self.window.0 {
            self.enqueue(entry.into());
        }
    }

    #[cold]
    pub(super) fn skip_unknown(&mut self, step: &Step<'_>, mut after: Cursor, bytes: &[u8]) {
        // One mark serves all such records in a row.
        let mut ahead = after;
        while let Ok(Some(Step { record, number, .. })) = ahead.next(bytes)
            && (record.role.is_numbered() && number < self.end)
            && matches!(self.sites.get(usize::from(record.site)), None | Some(Wanted::Unknown))
        {
            after = ahead;
        }
        self.entry.run.report_damage("the catalog lacks the call site of some events");
        (self.position.mono, self.position.next) = (self.now(), step.number);
        let unseen_from = self.unseen_from;
        self.lose_up_to(after.number, Loss::Damaged);
        (self.cursor, self.unseen_from) = (after, unseen_from);
    }
}
