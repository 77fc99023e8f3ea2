//! How threads and runs end, which takes reading their last batches.

use super::{
    Filter, Tail,
    cursor::{ThreadCursor, ThreadPosition},
    wanted::{Wanted, wanted_sites},
};
use crate::{
    parallel,
    source::{ListedBatch, Run, ThreadLog, Trace},
};
use std::sync::{Arc, MutexGuard, OnceLock, PoisonError};

impl Trace {
    /// How the history of each of a run's threads ends, in the order of [`Run::threads`].
    pub fn tails<'t>(&'t self, run: &'t Run) -> impl Iterator<Item = Tail<'t>> {
        run.threads.iter().map(self.tail_reader(run))
    }

    /// Tells how the history of any of a run's threads ends.
    pub fn tail_reader<'t>(&'t self, run: &'t Run) -> impl Fn(&'t ThreadLog) -> Tail<'t> {
        let sites = wanted_sites(run, &Filter::all());
        move |thread| self.read_tail(run, thread, &sites).0
    }

    /// How a thread's history ends, and the monotonic time of its last record.
    fn read_tail<'t>(
        &'t self,
        run: &'t Run,
        thread: &'t ThreadLog,
        sites: &Arc<[Wanted<'t>]>,
    ) -> (Tail<'t>, u64) {
        let all = thread.batches.iter().enumerate().rev();
        let mut latest = all.filter(|(_, it)| it.numbers.end == it.reach && !it.numbers.is_empty());
        let read = |(index, listed): (usize, &ListedBatch)| {
            let position =
                ThreadPosition { next: listed.numbers.start, ..ThreadPosition::default() };
            let mut cursor =
                ThreadCursor::new(self, run, thread, sites.clone(), (0, u64::MAX), position);
            cursor.start(index, self.load(run, listed.place));
            (cursor.tail(), cursor.position.mono)
        };
        let last = latest.next();
        let (mut tail, mono) = last.map(read).unwrap_or_default();
        // The last batch may hold nothing but the ends of spans. What lies before a gap is not last.
        let mut first = last.map_or(0, |(_, it)| it.numbers.start);
        let adjoins = |(_, it): &(usize, &ListedBatch)| {
            it.numbers.end >= std::mem::replace(&mut first, it.numbers.start)
        };
        tail.last =
            tail.last.or_else(|| latest.take_while(adjoins).take(3).find_map(|it| read(it).0.last));
        // The thread's ring may have passed to another thread.
        let reach = thread.reach_before(thread.batches.len());
        if reach.checked_sub(1).is_some_and(|last| thread.is_in_excerpt(last)) {
            // A story tells nothing of how its thread went on.
            tail = Tail { last: tail.last.filter(|_| reach == thread.written), ..Tail::default() };
        }
        let Some(copy) = thread.copies_in(reach..u64::MAX).next_back() else { return (tail, mono) };
        let position =
            ThreadPosition { mono: run.mono_of(copy).max(mono), ..ThreadPosition::default() };
        if copy.context.number + 1 == thread.written {
            let all = (0, u64::MAX);
            let cursor = ThreadCursor::new(self, run, thread, sites.clone(), all, position);
            tail.last = cursor.record_of(copy).or(tail.last);
        }
        (tail, position.mono)
    }

    /// The time of the last thing that is known of the trace.
    pub fn end(&self) -> u64 {
        self.time_last_records(&self.runs);
        self.runs.iter().map(|run| self.end_of(run)).max().unwrap_or(0)
    }

    /// Brings [`ThreadLog::last_mono`] up to date in some runs, on all cores.
    fn time_last_records(&self, runs: &[Run]) {
        let reach = |thread: &ThreadLog| {
            let copied = thread.copies.last_key_value().map_or(0, |(number, _)| number + 1);
            thread.reach_before(thread.batches.len()).max(copied)
        };
        let sites = Vec::from_iter(runs.iter().map(|_| OnceLock::new()));
        let threads =
            runs.iter().zip(&sites).flat_map(|run| run.0.threads.iter().map(move |it| (run, it)));
        let stale = threads.filter(|(_, thread)| last_mono(thread).0 != reach(thread));
        parallel::run(
            stale,
            usize::MAX,
            || (),
            |(), ((run, sites), thread)| {
                let sites = sites.get_or_init(|| wanted_sites(run, &Filter::all()));
                let mono = self.read_tail(run, thread, sites).1;
                *last_mono(thread) = (reach(thread), mono);
                true
            },
        );
    }

    /// The time of the last thing that is known of a run.
    pub fn end_of(&self, run: &Run) -> u64 {
        self.time_last_records(std::slice::from_ref(run));
        let ending = run.status.ending.as_ref().map(|ending| ending.at.mono);
        let others = ending.into_iter().chain(run.samples.last().map(|sample| sample.mono));
        let latest = run.threads.iter().map(|thread| last_mono(thread).1).chain(others);
        let latest = latest.fold(run.stacks.last_sign, u64::max);
        let filter = run.status.filters.last().map_or(0, |it| it.wall.min(i64::MAX as u64));
        run.time(latest).max(run.start()).max(filter)
    }

    /// Narrows a filter to little more than its `wanted` last items, of which `count` tells how
    /// many a filter has. Also returns how many at its start are too many.
    pub fn seek_last(
        &self,
        filter: &Filter,
        wanted: u64,
        count: impl Fn(&Filter) -> u64,
    ) -> (Filter, u64) {
        let (mut records, mut starts) =
            (wanted.saturating_add(1), self.batch_starts(filter, u64::MAX));
        loop {
            let since = starts.take_last(records);
            let part = filter.clone().between(since.unwrap_or(0), u64::MAX);
            let found = count(&part);
            if found > wanted || since.is_none() {
                return (part, found.saturating_sub(wanted));
            }
            records = records.saturating_mul(8);
        }
    }

    /// When the batches of a filter's threads start, in its window and up to `until`.
    pub(crate) fn batch_starts(&self, filter: &Filter, until: u64) -> BatchStarts {
        let mut starts = Vec::new();
        for run in &self.runs {
            let threads = run.threads.iter().filter(|thread| filter.has_thread(run, thread));
            let start = |it: &ListedBatch| (run.time(it.start), it.numbers.end - it.numbers.start);
            starts.extend(threads.flat_map(|thread| &thread.batches).map(start));
        }
        starts.retain(|&(time, _)| time > filter.since && time <= filter.until.min(until));
        starts.sort_unstable();
        BatchStarts(starts)
    }
}

fn last_mono(thread: &ThreadLog) -> MutexGuard<'_, (u64, u64)> {
    thread.last_mono.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Times in order, each with how many records a batch that starts then has, of any sites.
pub(crate) struct BatchStarts(Vec<(u64, u64)>);

impl BatchStarts {
    /// Removes the last batches with at least `count` records, and returns when the first of them
    /// starts; `None` if there are not that many.
    pub fn take_last(&mut self, mut count: u64) -> Option<u64> {
        loop {
            let (time, records) = self.0.pop()?;
            count = count.saturating_sub(records);
            if count == 0 && self.0.last().is_none_or(|before| before.0 < time) {
                return Some(time);
            }
        }
    }
}
