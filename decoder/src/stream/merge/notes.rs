//! What a run tells of beside its threads' records: loss, filters, a fatal signal and open async spans.

use super::{Merge, ThreadQueue};
use crate::{
    source::{Loss, Run},
    stream::{Entry, Filter, RawKind, Record, cursor::ThreadPosition},
};
use ringtape_format::{order::OrderBy, run::EndingKind};

impl<'t> Merge<'t> {
    /// Adds a queue for what no thread's records tell.
    pub(super) fn plan_notes(&mut self, run: &'t Run) {
        let (since, until) = self.window;
        let mut position = self.bookmarked(run, &run.nobody).unwrap_or_default();
        let mut shown = (1, false);
        let shown = self
            .bookmark
            .as_mut()
            .map_or(&mut shown, |it| it.notes.entry(run.index).or_insert((1, false)));
        let note = |kind, mono| Entry::note(kind, run, &run.nobody, mono);
        let mut notes = Vec::new();

        let (gone, dropped) = run.unattributed();
        let losses = [
            (gone, &mut position.next, run.cause_of_gaps()),
            (dropped, &mut position.dropped, Loss::Dropped),
        ];
        for (total, marked, cause) in losses.into_iter().filter(|(total, marked, _)| total > marked)
        {
            notes.push(note(RawKind::Lost { count: total - *marked, cause }, run.info.start.mono));
            *marked = total;
        }
        for (index, change) in run.status.filters.iter().enumerate() {
            if change.number > shown.0 && change.wall <= until {
                let mono =
                    run.info.start.mono.saturating_add(change.wall.saturating_sub(run.start()));
                notes.push(Entry {
                    time: change.wall.min(i64::MAX as u64),
                    ..note(RawKind::Filter { index }, mono)
                });
                shown.0 = change.number;
            }
        }
        if let Some(ending) = run.status.ending.as_ref().filter(|it| it.kind == EndingKind::Signal)
        {
            let thread = run.thread_by_tid(ending.tid).unwrap_or(&run.nobody);
            let signal = Entry::note(RawKind::Signal, run, thread, ending.at.mono);
            if !shown.1 && signal.time <= until {
                notes.push(signal);
                shown.1 = true;
            }
        }
        notes.retain(|note| (since..=until).contains(&note.time));
        notes.order_by_key(|note| note.time);

        self.add_queue(run, position, notes.into_iter().map(Record::from));
    }

    /// Adds a queue for the open async spans whose beginnings are gone.
    pub(super) fn plan_in_flight(&mut self, run: &'t Run, filter: &Filter) {
        let is_shown = |Record { entry, .. }: &Record<'_>| {
            (self.window.0..=self.window.1).contains(&entry.time)
                && !entry.thread.has(entry.number)
                && filter.has_thread(run, entry.thread)
                && entry.site.is_some_and(|site| filter.has_site(run, site))
        };
        let spans = Vec::from_iter(run.open_async().filter(is_shown));
        if !spans.is_empty() {
            self.add_queue(run, ThreadPosition::default(), spans.into_iter());
        }
    }

    fn add_queue(
        &mut self,
        run: &'t Run,
        position: ThreadPosition,
        records: impl Iterator<Item = Record<'t>>,
    ) {
        let queue = self.queues.len();
        self.queues.push(ThreadQueue::new(run, &run.nobody, position));
        let mut cursor = self.take_cursor(queue);
        records.for_each(|record| cursor.enqueue(record));
        self.queues[queue].is_finished = true;
        self.put_back(queue, cursor, false);
    }
}
