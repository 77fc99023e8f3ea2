//! Where records are gone: the marks that a cursor makes, and the severe events that are left there.

use super::ThreadCursor;
use crate::{
    source::Loss,
    stream::{Entry, RawKind, Record, wanted::Wanted},
};
use ringtape_format::{
    batch::{Cursor, Step},
    link::Link,
    severe::EventCopy,
};

impl<'t> ThreadCursor<'t> {
    /// Marks what is missing after the batches before `index`, which were the last to be read.
    pub fn finish(&mut self, index: usize, is_following: bool) {
        let (run, thread) = (self.entry.run, self.entry.thread);
        let next = thread.batches.get(index);
        let gap = self.position.next..next.map_or(thread.written, |it| it.numbers.start);
        let until = self.window.1;
        let is_due = |copy: &&EventCopy| run.time(run.mono_of(copy)) <= until;
        let goes_on = || thread.copies_in(gap.clone()).next_back().is_some_and(|it| !is_due(&it));
        match next {
            _ if self.is_past => {}
            // A mark waits for the record after it, as the next look may find more copies before that.
            _ if is_following && (next.is_some() || goes_on()) => {
                let last = thread.copies_in(gap).take_while(is_due).last();
                self.lose_up_to(last.map_or(0, |it| it.context.number + 1), run.cause_of_gaps());
            }
            Some(next) => self.cross_gap(next.numbers.start, run.cause_of_gaps(), next.start),
            None => {
                self.lose_up_to(thread.written, run.cause_of_gaps());
                if !self.is_past {
                    self.note_dropped(thread.dropped);
                }
            }
        }
    }

    pub(super) fn damaged(&mut self, index: usize, problem: &str) {
        let thread = self.entry.thread;
        let listed = &thread.batches[index];
        self.trace.notes.damage(self.trace.path(listed.place), problem);
        self.cross_gap(listed.numbers.start, self.entry.run.cause_of_gaps(), listed.start);
        self.lose_up_to(self.sole_end(index), Loss::Damaged);
    }

    /// Handles a batch that left a live ring before it was loaded. The next batch will show the gap,
    /// but too late for the severe events in it.
    pub(super) fn overwritten(&mut self, index: usize) {
        let gone = self.position.next..self.sole_end(index);
        if let Some(last) = self.entry.thread.copies_in(gone).next_back() {
            self.lose_up_to(last.context.number + 1, self.entry.run.cause_of_gaps());
        }
    }

    /// Where a batch ends, or another file's begins to hold the same records.
    fn sole_end(&self, index: usize) -> u64 {
        let batches = &self.entry.thread.batches;
        let next = batches.get(index + 1).map_or(u64::MAX, |next| next.numbers.start);
        batches[index].numbers.end.min(next)
    }

    fn lose_up_to(&mut self, number: u64, cause: Loss) {
        self.cross_gap(number, cause, 0);
    }

    /// Moves on to the record `end`, and to the monotonic time at which records `resume`. A mark has
    /// the time of what follows it, even after the window. Copies that are not wanted do not divide it, and are no loss.
    pub(super) fn cross_gap(&mut self, end: u64, cause: Loss, resume: u64) {
        let (run, thread) = (self.entry.run, self.entry.thread);
        // The number of the first record that is lost and not yet marked, and how many are.
        let mut lost = None;
        for copy in thread.copies_in(self.position.next..end) {
            if self.is_past {
                return;
            } else if copy.site != 0 && run.catalog.site(copy.site).is_none() {
                run.report_damage("the catalog lacks the call site of some events");
                continue;
            }
            let number = copy.context.number;
            let later = thread.batches.partition_point(|it| it.numbers.start <= number);
            let ceiling = thread.batches.get(later).map_or(u64::MAX, |it| it.start);
            self.position.mono = run.mono_of(copy).min(ceiling).max(self.position.mono);
            self.pass_lost(number, &mut lost);
            if let Some(record) = self.record_of(copy) {
                self.mark_lost(lost.take(), cause);
                self.is_past = record.entry.time > self.window.1;
                let is_shown = !self.is_past && record.entry.time >= self.window.0;
                self.queue.extend(is_shown.then_some(record));
            }
            self.position.next += u64::from(!self.is_past);
        }
        if !self.is_past {
            self.position.mono = self.position.mono.max(resume);
            self.pass_lost(end, &mut lost);
            self.mark_lost(lost, cause);
        }
    }

    fn pass_lost(&mut self, end: u64, lost: &mut Option<(u64, u64)>) {
        let next = self.position.next;
        if end > next {
            lost.get_or_insert((next, 0)).1 += end - next;
            self.unseen_from.get_or_insert(if self.restates_all { 0 } else { next });
            self.position.next = end;
        }
    }

    fn mark_lost(&mut self, lost: Option<(u64, u64)>, cause: Loss) {
        if let Some((first, count)) = lost {
            self.mark(RawKind::Lost { count, cause }, first);
        }
    }

    /// The event in a copy, at the cursor's time, if it is wanted.
    pub fn record_of(&self, copy: &EventCopy) -> Option<Record<'t>> {
        let site = match self.sites.get(usize::from(copy.site))? {
            Wanted::Yes(site) => site,
            Wanted::If(tests) if tests.pass(&copy.payload) => tests.site,
            _ => return None,
        };
        let note =
            Entry::note(RawKind::Event, self.entry.run, self.entry.thread, self.position.mono);
        let (number, depth, cpu) = (copy.context.number, copy.context.depth, copy.context.cpu);
        let around = Link::new(copy.context.span_thread, copy.context.span_number, 0);
        let (site, thread_name) = (Some(site), self.name_at_copy(number)?);
        let entry = Entry { site, number, depth, cpu, around, thread_name, is_copy: true, ..note };
        Some(Record { entry, payload: copy.payload.clone() })
    }

    pub(super) fn note_dropped(&mut self, total: u64) {
        if total > self.position.dropped {
            let count = total - self.position.dropped;
            self.mark(RawKind::Lost { count, cause: Loss::Dropped }, self.position.next);
            self.position.dropped = total;
        }
    }

    fn mark(&mut self, kind: RawKind, number: u64) {
        let mut entry = Entry::note(kind, self.entry.run, self.entry.thread, self.position.mono);
        (entry.number, entry.thread_name) = (number, self.name);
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
