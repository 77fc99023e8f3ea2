//! Every selected record of a trace, in time order.
//!
//! A batch is loaded when its start comes up, so memory grows with the threads that are active at
//! one moment, and not with the trace.

mod causal;
mod notes;

use super::{
    Filter, RecordRef,
    cursor::{ThreadCursor, ThreadPosition, overrun},
    loader::Loader,
    sieve::Order,
    wanted::wanted_sites,
};
use crate::{
    cancel, parallel,
    source::{Loaded, Run, ThreadLog, Trace},
};
use ringtape_format::{catalog::SiteKind, record::Anchor};
use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap, VecDeque},
    ops::Range,
};

/// The most bytes of batches to hold. Beyond it, order is given up.
const MAX_HELD: usize = 512 << 20;
/// How many records in a row may wait for others. In a damaged file they could wait for each other.
const MAX_WAITS: usize = 64;

/// A share has at least so many batches, or planning it would take longer than reading it.
const MIN_BATCHES: usize = 32;
/// Several shares for each core, so that all finish at about the same time.
const SHARES_A_CORE: usize = 16;

/// How far a trace has been read, so that reading can go on after it has grown.
#[derive(Default)]
pub struct Bookmark {
    /// Each thread's position, by run index and serial number. For [`Run::nobody`] it counts the loss
    /// that was marked.
    threads: HashMap<(usize, u32), ThreadPosition>,
    /// By run index: the number of the last filter that was shown, and whether the signal was.
    notes: HashMap<usize, (u64, bool)>,
}

impl Bookmark {
    /// The number of a thread's first record that has not been read.
    pub fn next(&self, run: usize, serial: u32) -> Option<u64> {
        self.threads.get(&(run, serial)).map(|position| position.next)
    }
}

/// One of several stretches of every thread's batches.
#[derive(Clone, Copy)]
struct BatchShare {
    index: usize,
    of: usize,
}

impl BatchShare {
    const WHOLE: Self = Self { index: 0, of: 1 };

    /// Threads take the shares in different turns, so that those with one batch are spread too.
    fn turn(self, thread: usize) -> usize {
        (self.index + thread) % self.of
    }

    fn part(self, all: Range<usize>, thread: usize) -> Range<usize> {
        let turn = self.turn(thread);
        let bound = |turn: usize| all.start + all.len() * turn / self.of;
        bound(turn)..bound(turn + 1)
    }
}

impl Trace {
    /// Has `read` go through merges that together have each selected record once, in no order and with
    /// meaningless marks of loss. Each core works on a state of its own, and the states are returned.
    pub fn read_in_shares<'t, S: Send>(
        &'t self,
        filter: &Filter,
        new: impl Fn() -> S + Sync,
        read: impl Fn(&mut S, Merge<'t>) + Sync,
    ) -> Vec<S> {
        let threads = || self.runs.iter().flat_map(|run| &run.threads);
        let batches: usize = threads().map(|thread| thread.batches.len()).sum();
        let most = SHARES_A_CORE * parallel::cores();
        let of = (batches / MIN_BATCHES.max(threads().count())).clamp(1, most);
        let states = parallel::run(0..of, of, new, |state, index| {
            let merge = Merge::plan(self, filter, None, BatchShare { index, of });
            self.progress.report(index, of);
            read(state, Merge { is_ordered: false, is_quiet: of > 1, ..merge });
            true
        });
        self.progress.report(of, of);
        states
    }
}

/// When to give a thread its next batch, or to mark the loss of one that has none to give.
struct Turn {
    time: u64,
    queue: usize,
    batch: Option<usize>,
}

/// One selected thread.
struct ThreadQueue<'t> {
    run: &'t Run,
    thread: &'t ThreadLog,
    position: ThreadPosition,
    /// The index after that of the thread's last selected batch.
    end: usize,
    /// Whether what is missing after that batch is for this merge to tell.
    has_end: bool,
    /// How many of the thread's turns are yet to come.
    turns: usize,
    /// The thread's cursor, from its first turn until its last record.
    cursor: Option<Box<ThreadCursor<'t>>>,
    /// Batches whose turn came while the thread was busy. Only the first few stay loaded.
    waiting: VecDeque<(usize, Option<Loaded>)>,
    is_busy: bool,
    is_finished: bool,
}

impl<'t> ThreadQueue<'t> {
    fn new(run: &'t Run, thread: &'t ThreadLog, position: ThreadPosition) -> Self {
        let (end, turns, cursor, waiting, is_busy, is_finished) = Default::default();
        Self {
            run,
            thread,
            position,
            end,
            has_end: true,
            turns,
            cursor,
            waiting,
            is_busy,
            is_finished,
        }
    }

    /// The order for the thread's batch at this index.
    fn order(&self, at: usize) -> Order {
        let (thread, batches) = (self.thread, &self.thread.batches);
        let next = batches.get(at + 1).map_or(thread.written, |it| it.numbers.start);
        let dropped = |at: usize| batches.get(at).map_or(thread.dropped, |it| it.dropped);
        let earlier = at.checked_sub(1).map_or(0, dropped);
        let precedes_loss = next != batches[at].numbers.end || dropped(at + 1) != earlier;
        Order { place: batches[at].place, run: self.run.index, precedes_loss }
    }
}

/// Yields begins and ends apart, with `Open` records for scopes that began out of sight.
pub struct Merge<'t> {
    trace: &'t Trace,
    filter: Filter,
    window: (u64, u64),
    queues: Vec<ThreadQueue<'t>>,
    /// The queue of each run index and serial number.
    by_thread: foldhash::HashMap<(usize, u32), usize>,
    turns: Vec<Turn>,
    next_turn: usize,
    loader: Loader<'t>,
    /// The time and the queue of each busy cursor, the current one aside.
    heap: BinaryHeap<Reverse<(u64, usize)>>,
    current: Option<(usize, Box<ThreadCursor<'t>>)>,
    /// The current cursor goes on while its records are before this.
    limit: u64,
    held: usize,
    is_ordered: bool,
    is_quiet: bool,
    /// Whether a record may lie outside the spans of the filter, or have its cause on another thread.
    checks_records: bool,
    bookmark: Option<Bookmark>,
}

impl<'t> Merge<'t> {
    /// A merge of the records that pass a filter.
    pub fn new(trace: &'t Trace, filter: &Filter) -> Self {
        Self::plan(trace, filter, None, BatchShare::WHOLE)
    }

    /// A faster merge, for whoever needs order only within each thread.
    pub fn unordered(trace: &'t Trace, filter: &Filter) -> Self {
        Self { is_ordered: false, ..Self::new(trace, filter) }
    }

    /// A merge that reports no progress, as it runs beside another.
    pub fn quiet(trace: &'t Trace, filter: &Filter) -> Self {
        Self { is_quiet: true, ..Self::new(trace, filter) }
    }

    /// Goes on from where [`Self::into_bookmark`] left off.
    pub fn resume(trace: &'t Trace, filter: &Filter, bookmark: Bookmark) -> Self {
        Self::plan(trace, filter, Some(bookmark), BatchShare::WHOLE)
    }

    fn plan(
        trace: &'t Trace,
        filter: &Filter,
        bookmark: Option<Bookmark>,
        share: BatchShare,
    ) -> Self {
        let sites = Vec::from_iter(trace.runs.iter().map(|run| wanted_sites(run, filter)));
        let has_async = |run: &Run| run.catalog.sites().any(|it| it.kind == SiteKind::AsyncSpan);
        let mut merge = Self {
            trace,
            filter: filter.clone(),
            window: (filter.since, filter.until),
            loader: Loader::new(trace, filter, sites),
            queues: Vec::new(),
            by_thread: Default::default(),
            turns: Vec::new(),
            next_turn: 0,
            heap: BinaryHeap::new(),
            current: None,
            limit: 0,
            held: 0,
            is_ordered: true,
            is_quiet: false,
            checks_records: !filter.within.is_empty() || trace.runs.iter().any(has_async),
            bookmark,
        };
        for run in &trace.runs {
            let threads = run.threads.iter().filter(|thread| filter.has_thread(run, thread));
            threads.for_each(|thread| merge.plan_thread(run, thread, share));
            if share.index == 0 && filter.has_thread(run, &run.nobody) {
                merge.plan_notes(run);
            }
            if share.index == 0 && merge.bookmark.is_none() {
                merge.plan_in_flight(run, filter);
            }
        }
        merge.order_batches(share.of == 1);
        merge
    }

    /// Drops what the merge has left, and goes on with one thread. Unlike a new merge, this takes no
    /// longer in a trace of many threads.
    pub fn turn_to(&mut self, run: &'t Run, thread: &'t ThreadLog) {
        (self.queues, self.by_thread, self.turns, self.heap, self.current) = Default::default();
        (self.next_turn, self.held) = (0, 0);
        self.plan_thread(run, thread, BatchShare::WHOLE);
        self.order_batches(true);
    }

    fn order_batches(&mut self, may_load_ahead: bool) {
        self.turns.sort_by_key(|turn| turn.time);
        let order = |turn: &Turn| Some(self.queues[turn.queue].order(turn.batch?));
        self.loader.order(self.turns.iter().filter_map(order).collect(), may_load_ahead);
    }

    fn plan_thread(&mut self, run: &'t Run, thread: &'t ThreadLog, share: BatchShare) {
        let (batches, (since, until)) = (&thread.batches, self.window);
        // The batch in which the window starts, and those that overlap it.
        let earliest = since.saturating_sub(overrun(run));
        let before = batches.partition_point(|batch| run.time(batch.start) < earliest);
        let from = before.checked_sub(1).map_or(0, |at| batches[at].numbers.start);
        let first =
            batches.partition_point(|batch| batch.reach <= from).min(before.saturating_sub(1));
        let end = batches.partition_point(|batch| run.time(batch.start) <= until).max(first);
        let Range { start: first, end } = share.part(first..end, thread.index);
        let first_copy = |numbers| thread.copies_in(numbers).next().map(|it| run.mono_of(it));
        let starts = first_copy(0..u64::MAX).into_iter().chain(batches.first().map(|it| it.start));
        let position = self.bookmarked(run, thread).unwrap_or(ThreadPosition {
            next: thread.reach_before(first),
            dropped: first.checked_sub(1).map_or(0, |before| batches[before].dropped),
            mono: starts.min().unwrap_or(run.info.start.mono),
        });
        let (queue, earlier) = (self.queues.len(), self.turns.len());
        self.by_thread.insert((run.index, thread.serial), queue);
        let has_polls = self.filter.has_polls;
        let unread = (first..end).filter(|&at| batches[at].goes_beyond(position.next, has_polls));
        // The severe events in the gap before a batch come with it.
        let turn = |at: usize| {
            let (batch, floor) =
                (&batches[at], at.checked_sub(1).map_or(0, |it| batches[it].start));
            let copy = first_copy(thread.reach_before(at).max(position.next)..batch.numbers.start);
            let mono = copy.map_or(batch.start, |mono| mono.clamp(floor, batch.start));
            Turn { time: run.time(mono), queue, batch: Some(at) }
        };
        self.turns.extend(unread.map(turn));
        if self.turns.len() == earlier {
            self.turns.push(Turn { time: 0, queue, batch: None });
        }
        let turns = self.turns.len() - earlier;
        // The gap after any other share is the one before the next.
        let has_end = share.turn(thread.index) + 1 == share.of;
        self.queues.push(ThreadQueue {
            end,
            has_end,
            turns,
            ..ThreadQueue::new(run, thread, position)
        });
    }

    fn bookmarked(&self, run: &Run, thread: &ThreadLog) -> Option<ThreadPosition> {
        self.bookmark.as_ref()?.threads.get(&(run.index, thread.serial)).copied()
    }

    fn take_cursor(&mut self, queue: usize) -> Box<ThreadCursor<'t>> {
        let ThreadQueue { run, thread, position, cursor, .. } = &mut self.queues[queue];
        cursor.take().unwrap_or_else(|| {
            let sites = self.loader.sites(run.index);
            let mut cursor =
                ThreadCursor::new(self.trace, run, thread, sites, self.window, *position);
            cursor.wants_polls = self.filter.has_polls;
            cursor.restates_all = self.filter.restates_all;
            cursor.off_core_from = self.filter.has_off_core.then_some(0);
            Box::new(cursor.only_named(self.filter.name_tests(thread)))
        })
    }

    /// Files a cursor under the time of its next record, which it `has_record` or is yet to find.
    fn put_back(&mut self, index: usize, mut cursor: Box<ThreadCursor<'t>>, mut has_record: bool) {
        let queue = &mut self.queues[index];
        while !has_record {
            self.held -= cursor.size();
            has_record = cursor.advance();
            if !has_record {
                if let Some((batch, loaded)) = queue.waiting.pop_front() {
                    let loaded = loaded.unwrap_or_else(|| self.loader.load(&queue.order(batch)));
                    cursor.start(batch, loaded);
                } else if queue.turns == 0 && !std::mem::replace(&mut queue.is_finished, true) {
                    if queue.has_end {
                        cursor.finish(queue.end, self.bookmark.is_some());
                    }
                } else {
                    break;
                }
            }
            self.held += cursor.size();
        }
        (queue.is_busy, queue.position) = (has_record, cursor.position);
        if has_record {
            self.heap.push(Reverse((cursor.entry.time, index)));
        }
        queue.cursor = (has_record || !queue.is_finished).then_some(cursor);
    }

    /// The next record. It borrows from the merge, so this is not an `Iterator`.
    #[inline(always)]
    #[allow(clippy::should_implement_trait)]
    pub fn next(&mut self) -> Option<RecordRef<'t, '_>> {
        self.step();
        if self.checks_records
            && let Some((_, cursor)) = &self.current
            && (!self.filter.within.is_empty() || causal::cause_elsewhere(&cursor.entry).is_some())
        {
            self.step_until_due();
        }
        self.current.as_ref().map(|(_, cursor)| cursor.record())
    }

    #[inline(always)]
    fn step(&mut self) {
        let mut has_record = false;
        if let Some((_, cursor)) = &mut self.current {
            has_record = cursor.advance();
            if has_record && cursor.entry.time < self.limit {
                return;
            }
        }
        self.switch(has_record);
    }

    /// Goes on to a record that lies in the spans of the filter, and whose cause has come.
    #[inline(never)]
    fn step_until_due(&mut self) {
        let mut waits = 0;
        while let Some((_, cursor)) = &self.current {
            if !self.filter.within.iter().all(|members| members.has(&cursor.entry)) {
                self.step();
            } else if let Some(time) =
                self.time_to_wait_for(&cursor.entry).filter(|_| waits < MAX_WAITS)
            {
                self.current.iter_mut().for_each(|(_, cursor)| cursor.postpone(time));
                self.switch(true);
                waits += 1;
            } else {
                return;
            }
        }
    }

    /// As [`Self::next`], with the anchor in force at the record and the counter then.
    pub(crate) fn next_with_counter(&mut self) -> Option<(RecordRef<'t, '_>, (Anchor, u64))> {
        self.next()?;
        self.current.as_ref().map(|(_, cursor)| (cursor.record(), cursor.counter()))
    }

    /// Makes the cursor with the earliest record the current one.
    #[inline(never)]
    fn switch(&mut self, has_record: bool) {
        if has_record && self.swap() {
            return;
        }
        if let Some((queue, cursor)) = self.current.take() {
            self.held += cursor.size();
            self.put_back(queue, cursor, has_record);
        }
        while let Some(turn) = self.turns.get(self.next_turn) {
            match self.heap.peek() {
                Some(&Reverse((time, _))) if time < turn.time || !self.is_ordered => break,
                _ if cancel::is_requested() => (self.turns, self.heap) = Default::default(),
                Some(_) if self.held > MAX_HELD => {
                    let remark = "too many threads were busy at once to put all events in order";
                    self.trace.notes.remark(remark.to_owned());
                    self.is_ordered = false;
                }
                _ => self.take_turn(),
            }
        }
        let Some(Reverse((_, queue))) = self.heap.pop() else { return };
        let cursor = self.take_cursor(queue);
        self.held -= cursor.size();
        self.current = Some((queue, cursor));
        self.set_limit(queue);
    }

    /// The usual switch, between threads that ran at the same time: no batch starts or ends.
    #[inline]
    fn swap(&mut self) -> bool {
        let next_turn = self.turns.get(self.next_turn).map_or(u64::MAX, |turn| turn.time);
        let Some((queue, cursor)) = &mut self.current else { return false };
        let Some(mut first) = self.heap.peek_mut().filter(|it| it.0.0 < next_turn) else {
            return false;
        };
        let other = first.0.1;
        let Some(earlier) = self.queues[other].cursor.take() else { return false };
        first.0 = (cursor.entry.time, *queue);
        drop(first);
        self.held = self.held + cursor.size() - earlier.size();
        self.queues[*queue].cursor = Some(std::mem::replace(cursor, earlier));
        *queue = other;
        self.set_limit(other);
        true
    }

    #[inline]
    fn set_limit(&mut self, queue: usize) {
        // Among equal times, the lower queue goes first.
        let other = self.heap.peek().map(|&Reverse((time, other))| time + u64::from(queue < other));
        let turn = self.turns.get(self.next_turn).map(|turn| turn.time);
        let limit = other.unwrap_or(u64::MAX).min(turn.unwrap_or(u64::MAX));
        self.limit = if self.is_ordered { limit } else { u64::MAX };
    }

    fn take_turn(&mut self) {
        let Turn { queue: index, batch, .. } = self.turns[self.next_turn];
        self.next_turn += 1;
        if !self.is_quiet {
            self.trace.progress.report(self.next_turn, self.turns.len());
        }
        let queue = &mut self.queues[index];
        queue.turns -= 1;
        if let Some(batch) = batch {
            let loaded = self.loader.next().filter(|_| queue.waiting.is_empty());
            queue.waiting.push_back((batch, loaded));
        }
        if !queue.is_busy {
            let cursor = self.take_cursor(index);
            self.put_back(index, cursor, false);
        }
    }

    /// Changes the times that the next [`Self::turn_to`] reads.
    pub(crate) fn set_window(&mut self, since: u64, until: u64) {
        self.window = (since, until);
    }

    /// Where the merge stands, once it has yielded its last record.
    pub fn into_bookmark(self) -> Bookmark {
        let mut bookmark = self.bookmark.unwrap_or_default();
        let place =
            |queue: &ThreadQueue<'_>| ((queue.run.index, queue.thread.serial), queue.position);
        bookmark.threads.extend(self.queues.iter().map(place));
        bookmark
    }
}
