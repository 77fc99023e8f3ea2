//! Every selected record of a trace, in time order.
//!
//! A batch is loaded when its start comes up, so memory grows with the threads that are active at
//! one moment, and not with the trace.

use super::{
    Entry, Kind, Loss, Record, Run, Selection, ThreadLog, Trace,
    loader::{Loaded, Loader, Orders},
    shares::Share,
    strand::{Position, Strand, Wanted},
};
use ringtape_format::{record::Anchor, run::EndingKind};
use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap, VecDeque},
    ops::Range,
    sync::Arc,
};

/// The most bytes of batches to hold. Beyond it, order is given up.
const MAX_HELD: usize = 512 << 20;

/// How far a trace has been read, so that reading can go on after it has grown.
#[derive(Default)]
pub struct Bookmark {
    /// By run index and serial number. For [`Run::nobody`] it counts the loss that was marked.
    pub(super) threads: HashMap<(usize, u32), Position>,
    /// By run index: the number of the last filter that was shown, and whether the signal was.
    notes: HashMap<usize, (u64, bool)>,
}

/// When to give a thread its next batch, or to mark the loss of one that has none to give.
struct Turn {
    time: u64,
    lane: usize,
    batch: Option<usize>,
}

/// One selected thread.
struct Lane<'t> {
    run: &'t Run,
    thread: &'t ThreadLog,
    position: Position,
    /// The index after that of its last selected batch.
    end: usize,
    /// How many of its turns are yet to come.
    turns: usize,
    /// From its first turn until its last record.
    strand: Option<Box<Strand<'t>>>,
    /// Batches whose turn came while it was busy. Only the first few stay loaded.
    waiting: VecDeque<(usize, Option<Loaded>)>,
    is_busy: bool,
    is_finished: bool,
}

/// Yields begins and ends apart, with `Open` records for scopes that began out of sight.
pub struct Merge<'t> {
    trace: &'t Trace,
    window: (u64, u64),
    /// By run index.
    sites: Vec<Arc<[Wanted<'t>]>>,
    lanes: Vec<Lane<'t>>,
    turns: Vec<Turn>,
    next_turn: usize,
    loader: Loader,
    /// The time and the lane of each busy strand, the current one aside.
    heap: BinaryHeap<Reverse<(u64, usize)>>,
    current: Option<(usize, Box<Strand<'t>>)>,
    /// The current strand goes on while its records are before this.
    limit: u64,
    held: usize,
    is_ordered: bool,
    is_quiet: bool,
    bookmark: Option<Bookmark>,
}

impl<'t> Merge<'t> {
    pub fn new(trace: &'t Trace, selection: &Selection) -> Self {
        Self::plan(trace, selection, None, Share::WHOLE)
    }

    /// Faster, for whoever needs order only within each thread.
    pub fn unordered(trace: &'t Trace, selection: &Selection) -> Self {
        Self { is_ordered: false, ..Self::new(trace, selection) }
    }

    /// As [`Self::unordered`], for one share of the records. Its marks of loss mean nothing.
    pub(super) fn share(trace: &'t Trace, selection: &Selection, share: Share) -> Self {
        let merge = Self::plan(trace, selection, None, share);
        Self { is_ordered: false, is_quiet: share.of > 1, ..merge }
    }

    /// One that reports no progress, as it runs beside another.
    pub(super) fn quiet(trace: &'t Trace, selection: &Selection) -> Self {
        Self { is_quiet: true, ..Self::new(trace, selection) }
    }

    /// Goes on from where [`Self::into_bookmark`] left off.
    pub fn resume(trace: &'t Trace, selection: &Selection, bookmark: Bookmark) -> Self {
        Self::plan(trace, selection, Some(bookmark), Share::WHOLE)
    }

    fn plan(
        trace: &'t Trace,
        selection: &Selection,
        bookmark: Option<Bookmark>,
        share: Share,
    ) -> Self {
        let mut merge = Self {
            trace,
            window: (selection.since, selection.until),
            sites: trace.runs.iter().map(|run| wanted_sites(run, selection)).collect(),
            lanes: Vec::new(),
            turns: Vec::new(),
            next_turn: 0,
            loader: Loader::default(),
            heap: BinaryHeap::new(),
            current: None,
            limit: 0,
            held: 0,
            is_ordered: true,
            is_quiet: false,
            bookmark,
        };
        for run in &trace.runs {
            let threads = run.threads.iter().filter(|thread| selection.has_thread(run, thread));
            threads.for_each(|thread| merge.plan_thread(run, thread, share));
            if share.index == 0 && selection.has_thread(run, &run.nobody) {
                merge.plan_notes(run);
            }
        }
        merge.turns.sort_by_key(|turn| turn.time);
        let place = |turn: &Turn| {
            let Lane { run, thread, .. } = &merge.lanes[turn.lane];
            Some((thread.batches[turn.batch?].place, run.index))
        };
        let unwanted =
            |sites: &Arc<[Wanted<'_>]>| sites.iter().map(|it| matches!(it, Wanted::No)).collect();
        let orders = Orders {
            sources: trace.sources.clone(),
            places: merge.turns.iter().filter_map(place).collect(),
            unwanted: merge.sites.iter().map(unwanted).collect(),
        };
        merge.loader = Loader::new(orders, share.of == 1);
        merge
    }

    fn plan_thread(&mut self, run: &'t Run, thread: &'t ThreadLog, share: Share) {
        let (batches, (since, until)) = (&thread.batches, self.window);
        // The batch in which the window starts, and those that overlap it.
        let before = batches.partition_point(|batch| run.time(batch.start) < since);
        let from = before.checked_sub(1).map_or(0, |at| batches[at].numbers.start);
        let first =
            batches.partition_point(|batch| batch.reach <= from).min(before.saturating_sub(1));
        let end = batches.partition_point(|batch| run.time(batch.start) <= until).max(first);
        let Range { start: first, end } = share.part(first..end, thread.index);
        let position = self.bookmarked(run, thread).unwrap_or(Position {
            next: thread.reach_before(first),
            dropped: first.checked_sub(1).map_or(0, |before| batches[before].dropped),
            mono: batches.first().map_or(run.info.start.mono, |it| it.start),
        });
        let (lane, earlier) = (self.lanes.len(), self.turns.len());
        let unread = (first..end).filter(|&at| batches[at].numbers.end > position.next);
        let turn = |at: usize| Turn { time: run.time(batches[at].start), lane, batch: Some(at) };
        self.turns.extend(unread.map(turn));
        if self.turns.len() == earlier {
            self.turns.push(Turn { time: 0, lane, batch: None });
        }
        self.add_lane(run, thread, position, (end, self.turns.len() - earlier));
    }

    fn bookmarked(&self, run: &Run, thread: &ThreadLog) -> Option<Position> {
        self.bookmark.as_ref()?.threads.get(&(run.index, thread.serial)).copied()
    }

    fn add_lane(
        &mut self,
        run: &'t Run,
        thread: &'t ThreadLog,
        position: Position,
        (end, turns): (usize, usize),
    ) {
        let (strand, waiting, is_busy, is_finished) = Default::default();
        self.lanes.push(Lane {
            run,
            thread,
            position,
            end,
            turns,
            strand,
            waiting,
            is_busy,
            is_finished,
        });
    }

    /// Adds a lane for what no thread's records tell.
    fn plan_notes(&mut self, run: &'t Run) {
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
            notes.push(note(Kind::Lost { count: total - *marked, cause }, run.info.start.mono));
            *marked = total;
        }
        for (index, change) in run.status.filters.iter().enumerate() {
            if change.number > shown.0 && change.wall <= until {
                let mono =
                    run.info.start.mono.saturating_add(change.wall.saturating_sub(run.start()));
                notes.push(Entry {
                    time: change.wall.min(i64::MAX as u64),
                    ..note(Kind::Filter { index }, mono)
                });
                shown.0 = change.number;
            }
        }
        if let Some(ending) = run.status.ending.as_ref().filter(|it| it.kind == EndingKind::Signal)
        {
            let thread = run.thread_by_tid(ending.tid).unwrap_or(&run.nobody);
            let signal = Entry { thread, ..note(Kind::Signal, ending.at.mono) };
            if !shown.1 && signal.time <= until {
                notes.push(signal);
                shown.1 = true;
            }
        }
        notes.retain(|note| (since..=until).contains(&note.time));
        notes.sort_by_key(|note| note.time);

        let lane = self.lanes.len();
        self.add_lane(run, &run.nobody, position, (0, 0));
        let mut strand = self.take_strand(lane);
        notes.into_iter().for_each(|note| strand.enqueue(note.into()));
        self.lanes[lane].is_finished = true;
        self.put_back(lane, strand, false);
    }

    fn take_strand(&mut self, lane: usize) -> Box<Strand<'t>> {
        let Lane { run, thread, position, strand, .. } = &mut self.lanes[lane];
        strand.take().unwrap_or_else(|| {
            let sites = self.sites[run.index].clone();
            Box::new(Strand::new((self.trace, run, thread), sites, self.window, *position))
        })
    }

    /// Files a strand under the time of its next record, which it `has_record` or is yet to find.
    fn put_back(&mut self, index: usize, mut strand: Box<Strand<'t>>, mut has_record: bool) {
        let lane = &mut self.lanes[index];
        while !has_record {
            self.held -= strand.size();
            has_record = strand.advance();
            if !has_record {
                if let Some((batch, loaded)) = lane.waiting.pop_front() {
                    let place = lane.thread.batches[batch].place;
                    strand.start(batch, loaded.unwrap_or_else(|| self.trace.load(place)));
                } else if lane.turns == 0 && !std::mem::replace(&mut lane.is_finished, true) {
                    strand.finish(lane.end, self.bookmark.is_some());
                } else {
                    break;
                }
            }
            self.held += strand.size();
        }
        (lane.is_busy, lane.position) = (has_record, strand.position);
        if has_record {
            self.heap.push(Reverse((strand.entry.time, index)));
        }
        lane.strand = (has_record || !lane.is_finished).then_some(strand);
    }

    /// The next record. It borrows from the merge, so this is not an `Iterator`.
    #[inline(always)]
    #[allow(clippy::should_implement_trait)]
    pub fn next(&mut self) -> Option<Record<'t, '_>> {
        let mut has_record = false;
        if let Some((_, strand)) = &mut self.current {
            has_record = strand.advance();
            if has_record && strand.entry.time < self.limit {
                return self.current.as_ref().map(|(_, strand)| strand.record());
            }
        }
        self.switch(has_record);
        self.current.as_ref().map(|(_, strand)| strand.record())
    }

    /// In a merge without order: see [`Strand::skim`].
    #[inline(always)]
    pub fn skim(&mut self, visit: impl FnMut(u16, &[u8]) -> bool) -> Option<u64> {
        self.current.as_mut().filter(|_| !self.is_ordered)?.1.skim(visit)
    }

    /// As [`Self::next`], with the anchor in force at the record and the counter then.
    pub(crate) fn next_with_counter(&mut self) -> Option<(Record<'t, '_>, (Anchor, u64))> {
        self.next()?;
        self.current.as_ref().map(|(_, strand)| (strand.record(), strand.counter()))
    }

    /// Makes the strand with the earliest record the current one.
    #[inline(never)]
    fn switch(&mut self, has_record: bool) {
        if has_record && self.swap() {
            return;
        }
        if let Some((lane, strand)) = self.current.take() {
            self.held += strand.size();
            self.put_back(lane, strand, has_record);
        }
        while let Some(turn) = self.turns.get(self.next_turn) {
            match self.heap.peek() {
                Some(&Reverse((time, _))) if time < turn.time || !self.is_ordered => break,
                Some(_) if self.held > MAX_HELD => {
                    let remark = "too many threads were busy at once to put all events in order";
                    self.trace.notes.remark(remark.to_owned());
                    self.is_ordered = false;
                }
                _ => self.take_turn(),
            }
        }
        let Some(Reverse((_, lane))) = self.heap.pop() else { return };
        let strand = self.take_strand(lane);
        self.held -= strand.size();
        self.current = Some((lane, strand));
        self.set_limit(lane);
    }

    /// The usual switch, between threads that ran at the same time: no batch starts or ends.
    #[inline]
    fn swap(&mut self) -> bool {
        let next_turn = self.turns.get(self.next_turn).map_or(u64::MAX, |turn| turn.time);
        let Some((lane, strand)) = &mut self.current else { return false };
        let Some(mut first) = self.heap.peek_mut().filter(|it| it.0.0 < next_turn) else {
            return false;
        };
        let other = first.0.1;
        let Some(earlier) = self.lanes[other].strand.take() else { return false };
        first.0 = (strand.entry.time, *lane);
        drop(first);
        self.held = self.held + strand.size() - earlier.size();
        self.lanes[*lane].strand = Some(std::mem::replace(strand, earlier));
        *lane = other;
        self.set_limit(other);
        true
    }

    #[inline]
    fn set_limit(&mut self, lane: usize) {
        // Among equal times, the lower lane goes first.
        let other = self.heap.peek().map(|&Reverse((time, other))| time + u64::from(lane < other));
        let turn = self.turns.get(self.next_turn).map(|turn| turn.time);
        let limit = other.unwrap_or(u64::MAX).min(turn.unwrap_or(u64::MAX));
        self.limit = if self.is_ordered { limit } else { u64::MAX };
    }

    fn take_turn(&mut self) {
        let Turn { lane: index, batch, .. } = self.turns[self.next_turn];
        self.next_turn += 1;
        if !self.is_quiet {
            self.trace.progress.report(self.next_turn, self.turns.len());
        }
        let lane = &mut self.lanes[index];
        lane.turns -= 1;
        if let Some(batch) = batch {
            let loaded = self.loader.next().filter(|_| lane.waiting.is_empty());
            lane.waiting.push_back((batch, loaded));
        }
        if !lane.is_busy {
            let strand = self.take_strand(index);
            self.put_back(index, strand, false);
        }
    }

    /// Where it stands, once it has yielded its last record.
    pub fn into_bookmark(self) -> Bookmark {
        let mut bookmark = self.bookmark.unwrap_or_default();
        let place = |lane: &Lane<'_>| ((lane.run.index, lane.thread.serial), lane.position);
        bookmark.threads.extend(self.lanes.iter().map(place));
        bookmark
    }
}

/// What to do with the records of each site id.
pub(super) fn wanted_sites<'t>(run: &'t Run, selection: &Selection) -> Arc<[Wanted<'t>]> {
    let mut table = Vec::new();
    for site in run.catalog.sites() {
        table.resize(site.id.into(), Wanted::Unknown);
        table.push(if selection.has_site(run, site) { Wanted::Yes(site) } else { Wanted::No });
    }
    table.into()
}
